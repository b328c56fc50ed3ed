//! A launch's counters on the target: those that were measured, moved as its traffic and its
//! resident blocks do.

use super::launch::Calibrated;
use super::setting::Setting;
use crate::counters::{Counter, Counters};
use crate::gpu::Gpu;
use crate::quantity::Bytes;

impl Calibrated<'_> {
    pub(super) fn counters_under(&self, setting: &Setting, gpu: &Gpu, time_ns: f64) -> Counters {
        let (measured, work) = (
            Counters::measured(self.profiled.launch, self.profiled.source),
            &self.kernel.work,
        );
        let (was, is) = (&self.at_source.traffic, &setting.traffic);
        // A level's misses, as a share of what it is asked, grow by the bytes that it passes on.
        let hits = |counter, asked: [Bytes; 2], more_misses: Bytes| {
            let misses = (1.0 - measured.get(counter)? / 100.0) * asked[0] + more_misses;
            Some(100.0 * (1.0 - misses / asked[1].max(Bytes::ONE)).clamp(0.0, 1.0))
                .filter(|_| asked[0] > Bytes::ZERO)
        };
        let of_l1 = [self.kernel.load_bytes + work.l2_write_bytes; 2];
        let l1 = hits(
            Counter::L1HitPercent,
            of_l1,
            is.l2_read_bytes - was.l2_read_bytes,
        );
        let of_l2 = [was, is].map(|traffic| traffic.l2_read_bytes + work.l2_write_bytes);
        let l2 = hits(
            Counter::L2HitPercent,
            of_l2,
            is.dram_read_bytes - was.dram_read_bytes,
        );
        let p = &gpu.parameters;
        let fuller = setting.placement.resident() / self.at_source.placement.resident()
            * f64::from(self.source.parameters.max_warps_per_sm)
            / f64::from(p.max_warps_per_sm);
        let occupancy = measured.get(Counter::OccupancyPercent);
        Counters::from_iter([
            (Counter::L1HitPercent, l1),
            (Counter::L2HitPercent, l2),
            (Counter::DramBytes, Some(is.dram_bytes().0)),
            (Counter::WarpInstructions, Some(work.instructions)),
            (
                Counter::OccupancyPercent,
                occupancy.map(|percent| (percent * fuller).min(100.0)),
            ),
        ])
        .with_ipc(p.sm_count, time_ns * setting.machine.clock_ghz.0)
    }
}
