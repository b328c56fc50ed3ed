//! A rough estimate, from an export that has a launch's time and few of its counters.
//!
//! The time is taken as the Euclidean sum of the times for which the SMs, L1, L2 and DRAM were busy,
//! and of a wait that makes up the rest. Each part is scaled by its unit's speed on the target.

use super::launch::body_ns;
use crate::gpu::{Clocks, Gpu, Parameters};
use crate::model::{Prediction, Predictor, Profiled, Refusal, Target};
use crate::occupancy::BlockShape;
use crate::profile::{Counters, Launch, Metric, demangle};
use crate::quantity::{Bytes, Gbps, Ns};
use crate::work::{Readings, check_memory};

/// What every such prediction is labelled with.
pub const ROUGH_ESTIMATE: &str = "rough estimate: the export lacks counters";

/// The logarithm of the 90% interval's ends over the estimate is a floor and a share of the
/// logarithm of the change in time. Its upper end also has a share of what the target's slowest
/// pipe could cost. All three are fitted to the embedded profiles, cut down by [`default_set`].
const INTERVAL_FLOOR: f64 = 0.15;
const INTERVAL_BY_CHANGE: f64 = 0.3;
const INTERVAL_BY_PIPE: f64 = 0.5;

type Rate = fn(&Parameters) -> f64;

/// The pipes that differ most between GPUs, and their rates.
const PIPES: [(&str, Metric, Rate); 3] = [
    ("fp32", Metric::FmaPct, |p| p.fp32_lanes),
    ("fp64", Metric::Fp64Pct, |p| p.fp64_lanes),
    ("tensor", Metric::TensorPct, |p| {
        p.tensor_fp16_flops.max(2.0 * p.fp32_lanes)
    }),
];
/// What ncu's `sm__throughput` is the greatest of, beside the issue slots.
const SM_PIPES: [Metric; 10] = {
    use Metric::*;
    [
        AluPct, FmaPct, FmaBusyPct, Fp16Pct, Fp64Pct, SfuPct, LsuPct, AduPct, UniformPct, TensorPct,
    ]
};

/// A launch of which little is known.
pub(super) struct Rough {
    counters: Counters,
    /// Whether the kernel takes doubles, and no counter says how busy they keep their pipe.
    may_be_fp64: bool,
    /// At the launch's own clock, if that is known.
    source: Gpu,
    duration_ns: Ns,
    body_ns: Ns,
    /// The share of the body for which each unit was busy.
    sm: Option<f64>,
    l1: f64,
    l2: f64,
    dram: f64,
}

/// The SMs', L1's and L2's throughput as ncu's Speed Of Light section has it, in per cent.
fn throughputs(c: Readings) -> [Option<f64>; 3] {
    use Metric::*;
    let most = |metrics: &[Metric]| {
        metrics
            .iter()
            .filter_map(|&one| c.get(one))
            .reduce(f64::max)
    };
    let active = c.get(SmCyclesActive).zip(c.get(SmCyclesElapsed));
    let active = active.map_or(1.0, |(active, elapsed)| {
        (active / elapsed.max(1.0)).min(1.0)
    });
    let elapsed = |pct: f64| pct * active;
    let pipes = most(&SM_PIPES)
        .map(elapsed)
        .into_iter()
        .chain(c.get(IssuePct));
    [
        c.get(SmThroughputPct).or(pipes.reduce(f64::max)),
        (c.get(L1ThroughputPct).map(elapsed)).or(most(&[
            L1WavefrontsPct,
            L1WritebackPct,
            PortRequestsPct,
        ])),
        (c.get(L2ThroughputPct)).or(most(&[L2TagPct, L2OutputPct, L2InputPct])),
    ]
}

/// `launch` as ncu's default set would have it: throughputs, occupancy and the launch's shape.
pub(super) fn default_set(launch: &Launch) -> Launch {
    use Metric::*;
    const KEPT: [Metric; 11] = [
        DurationNs,
        SmCyclesElapsed,
        SmClockHz,
        GridSize,
        BlockSize,
        RegistersPerThread,
        StaticSharedBytes,
        DynamicSharedBytes,
        LaunchSmCount,
        ActiveWarps,
        DramBytesPerSecond,
    ];
    let c = Readings(&launch.counters);
    let units = [SmThroughputPct, L1ThroughputPct, L2ThroughputPct];
    let values = KEPT.map(|metric| (metric, c.get(metric))).into_iter();
    let values = values.chain(units.into_iter().zip(throughputs(c)));
    Launch {
        kernel: launch.kernel.clone(),
        counters: values
            .filter_map(|(metric, value)| Some((metric, value?)))
            .collect(),
        ..Launch::default()
    }
}

impl Profiled<'_> {
    /// Whether the launch lacks what ForeSight needs, and has enough for a rough estimate: its
    /// duration, and the load on DRAM or on the SMs.
    pub fn is_rough(&self) -> bool {
        Rough::of(*self).is_some()
    }
}

impl Rough {
    pub(super) fn of(profiled: Profiled) -> Option<Self> {
        let Err(Refusal::MissingMetrics(_)) = profiled.launch.check() else {
            return None;
        };
        let (c, source) = (
            Readings(&profiled.launch.counters),
            profiled.at_counted_clock(),
        );
        let p = &source.parameters;
        let duration_ns = Ns(c.get(Metric::DurationNs).filter(|&ns| ns >= 1.0)?);
        let body_ns = body_ns(duration_ns, p);
        let share = |pct: f64| (pct / 100.0 * (duration_ns / body_ns)).min(1.0);
        let counted = c
            .get(Metric::DramBytesPerSecond)
            .map(|rate| rate / 1e7 / p.dram_gbps);
        let dram = counted
            .or(c.get(Metric::DramPct))
            .map(|pct| share(pct / p.dram_efficiency));
        let [sm, l1, l2] = throughputs(c).map(|pct| pct.map(share));
        (sm.is_some() || dram.is_some()).then(|| Self {
            counters: c.0.clone(),
            may_be_fp64: c.get(Metric::Fp64Pct).is_none()
                && demangle(&profiled.launch.kernel).contains("double"),
            duration_ns,
            body_ns,
            sm,
            l1: l1.unwrap_or(0.0),
            l2: l2.unwrap_or(0.0),
            dram: dram.unwrap_or(0.0),
            source,
        })
    }

    /// The busiest SM's share of the work, and the waves of blocks if the block's shape is known.
    fn spread(&self, gpu: &Gpu) -> (f64, Option<f64>) {
        let (c, sms) = (Readings(&self.counters), f64::from(gpu.parameters.sm_count));
        let Some(blocks) = c.get(Metric::GridSize).filter(|&blocks| blocks >= 1.0) else {
            return (sms.recip(), None);
        };
        let shape = (c
            .get(Metric::BlockSize)
            .zip(c.get(Metric::RegistersPerThread)))
        .map(|(threads, registers)| BlockShape {
            threads: (threads as u32).max(1),
            registers_per_thread: registers as u32,
            shared_bytes: (c.count(Metric::StaticSharedBytes) + c.count(Metric::DynamicSharedBytes))
                as u32,
        });
        let most = (blocks / sms).ceil();
        // A library has smaller tiles for a smaller SM.
        let waves = |shape: BlockShape| match shape.blocks_per_sm(gpu).unwrap_or(1) {
            1 => most,
            slots => (blocks / sms / f64::from(slots)).max(1.0),
        };
        (most / blocks, shape.map(waves))
    }
}

impl Predictor for Rough {
    fn predict(&self, target: &Target) -> Result<Prediction, Refusal> {
        let (gpu, from, to) = (target.gpu, &self.source.parameters, &target.gpu.parameters);
        check_memory(
            Bytes(Readings(&self.counters).count(Metric::MemoryInUseBytes)),
            gpu,
        )?;
        let powered = f64::from(to.sm_count) / f64::from(gpu.physical_sm_count);
        let capped_mhz = to.fp32_clock_mhz / (self.sm.unwrap_or(0.5) * powered).cbrt();
        let clock = from.boost_clock_mhz / gpu.clock_mhz(target.clocks).min(capped_mhz);
        let l2_gbps = match target.clocks {
            Clocks::Base => to.l2_gbps * to.base_l2_clock_mhz / to.l2_clock_mhz,
            Clocks::Boost => to.l2_gbps,
        };
        let dram_gbps = |p: &Parameters| Gbps(p.dram_gbps * p.dram_efficiency);

        // Each of these is a time on the target over that on the source.
        let ((share, waves), (own_share, own_waves)) =
            (self.spread(gpu), self.spread(&self.source));
        let sms = share / own_share;
        let wait = (waves.zip(own_waves)).map_or(sms, |(waves, own)| (sms * waves / own).sqrt());
        let slower = |rate: Rate| rate(from) / rate(to);
        let sm = self.sm.unwrap_or(0.0);
        let known = |&(name, metric, rate): &(&'static str, Metric, Rate)| {
            let busy = (self.counters.get(metric)? / 100.0).clamp(0.0, sm);
            Some((name, busy * slower(rate)))
        };
        // The busiest pipe is taken to be half as sensitive to the FP32 lanes as they are themselves.
        let unknown = ("sm", sm * slower(|p| p.fp32_lanes).sqrt());
        let pipes = PIPES.iter().filter_map(known);
        let (pipe, busiest) = pipes.fold(unknown, |a, b| if b.1 > a.1 { b } else { a });

        let busy: f64 = [sm, self.l1, self.l2, self.dram]
            .map(|share| share * share)
            .iter()
            .sum();
        let parts = [
            (pipe, busiest * sms * clock),
            ("l1", self.l1 * sms * clock),
            ("l2", self.l2 * from.l2_gbps / l2_gbps),
            ("dram", self.dram * (dram_gbps(from) / dram_gbps(to))),
            ("latency", (1.0 - busy).max(0.0).sqrt() * wait * clock),
        ];
        let growth = (parts.iter().map(|part| part.1 * part.1).sum::<f64>() / busy.max(1.0)).sqrt();
        let overhead = to.launch_overhead_ns / from.launch_overhead_ns.max(1.0);
        let Ns(time_ns) = self.body_ns * growth + (self.duration_ns - self.body_ns) * overhead;

        let uncounted = PIPES
            .iter()
            .filter(|pipe| self.counters.get(pipe.1).is_none());
        let slowest = uncounted.fold(1.0, |most, pipe| slower(pipe.2).max(most));
        let width = INTERVAL_FLOOR + INTERVAL_BY_CHANGE * growth.ln().abs();
        let by_pipe = INTERVAL_BY_PIPE * self.sm.unwrap_or(1.0 - self.dram) * slowest.ln();
        let (low_ns, high_ns) = (time_ns / width.exp(), time_ns * (width + by_pipe).exp());
        let Ns(fp64_ns) = self.body_ns * (sm * slower(|p| p.fp64_lanes) * sms * clock);
        let high_ns = high_ns.max(fp64_ns * f64::from(self.may_be_fp64) * INTERVAL_FLOOR.exp());
        if !(low_ns > 0.0 && high_ns.is_finite()) {
            return Err(Refusal::contradiction());
        }
        let (bottleneck, _) = parts
            .into_iter()
            .fold(parts[0], |a, b| if b.1 > a.1 { b } else { a });
        Ok(Prediction {
            interval_ns: Some((low_ns, high_ns)),
            caveat: Some(ROUGH_ESTIMATE),
            ..Prediction::new(time_ns, bottleneck)
        })
    }

    fn memory_gib(&self) -> f64 {
        Bytes(Readings(&self.counters).count(Metric::MemoryInUseBytes)) / Bytes::GIB
    }
}
