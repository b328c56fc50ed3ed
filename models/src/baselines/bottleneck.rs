//! Scaling by the busiest unit.

use super::{Load, busiest, labelled, roofs};
use crate::gpu::Gpu;
use crate::model::{Evidence, Model, Prediction, Predictor, Refusal, Target};
use crate::quantity::{BytesPerCycle, Cycles, Gbps, Ghz, Ns};
use crate::work::{WARP, WAVEFRONT, Work, check_memory};

/// The measured time, scaled by the load on the target's busiest unit over that on the source's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bottleneck;

struct Scaled {
    work: Work,
    source_load_ns: Ns,
}

impl Model for Bottleneck {
    fn name(&self) -> &str {
        "bottleneck"
    }

    fn prepare<'a>(&'a self, evidence: &Evidence<'a>) -> Result<Box<dyn Predictor + 'a>, Refusal> {
        let profiled = evidence.profiled()?;
        let work = Work::of(profiled)?;
        let (_, source_load_ns) =
            busiest_unit(&work, &profiled.as_run()?, work.sm_count, work.clock_ghz);
        Ok(Box::new(Scaled {
            work,
            source_load_ns,
        }))
    }
}

impl Predictor for Scaled {
    fn predict(&self, target: &Target) -> Result<Prediction, Refusal> {
        let gpu = target.gpu;
        check_memory(self.work.memory_bytes, gpu)?;
        let clock_ghz = Ghz::from_mhz(gpu.clock_mhz(target.clocks));
        let (unit, load_ns) = busiest_unit(&self.work, gpu, gpu.parameters.sm_count, clock_ghz);
        let time_ns = self.work.duration_ns * (load_ns / self.source_load_ns);
        // Counters near the ends of a float's range leave no ratio.
        if !time_ns.0.is_normal() {
            return Err(Refusal::contradiction());
        }
        Ok(labelled(time_ns, unit, &self.work, gpu))
    }
}

fn busiest_unit(work: &Work, gpu: &Gpu, sm_count: u32, clock_ghz: Ghz) -> Load {
    let p = &gpu.parameters;
    let ns = |cycles: Cycles| cycles / (f64::from(sm_count) * clock_ghz);
    let others = [
        (
            "issue",
            ns(Cycles(work.instructions / f64::from(p.schedulers_per_sm))),
        ),
        ("sfu", ns(Cycles(work.sfu * WARP / p.sfu_lanes))),
        ("lsu", ns(Cycles(work.lsu * WARP / p.lsu_lanes))),
        (
            "l1",
            ns(work.l1_wavefronts * WAVEFRONT / BytesPerCycle(p.l1_bytes_per_cycle)),
        ),
        (
            "l2",
            (work.l2_read_bytes + work.l2_write_bytes) / Gbps(p.l2_gbps),
        ),
    ];
    busiest(
        roofs(work, gpu, sm_count, clock_ghz)
            .into_iter()
            .chain(others),
    )
}
