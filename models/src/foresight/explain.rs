//! The stall stack on source and target.

use super::launch::Calibrated;
use super::network::{Group, PerStation};
use super::setting::Setting;
use crate::model::{Explanation, Stall, Treatment};
use crate::quantity::Ns;

/// Queues of fewer cycles than this on both GPUs are left out.
const SHOWN_CYCLES: f64 = 0.005;

impl Calibrated<'_> {
    pub(crate) fn stall_stack(&self, setting: &Setting) -> Explanation {
        let (_, steady) = self.waves(setting);
        let mut waits_ns = steady.network.waits_ns(steady.period_ns);
        // A full station holds all the warps that are nowhere else.
        let (busiest, _) = steady.network.demand_ns.max(Group::ALL);
        let unplaced_ns = (steady.queued_ns - waits_ns.sum(Group::ALL)).or_zero();
        waits_ns[busiest] += unplaced_ns;

        let source = self.layers(&self.at_source, &self.split.waits_ns);
        let target = self.layers(setting, &waits_ns);
        let stalls = source.zip(target).map(
            |((cause, treatment, source_cycles), (_, _, target_cycles))| Stall {
                cause,
                treatment,
                source_cycles: Some(source_cycles),
                target_cycles,
            },
        );
        let is_shown = |stall: &Stall| {
            stall
                .target_cycles
                .abs()
                .max(stall.source_cycles.unwrap_or(0.0))
                >= SHOWN_CYCLES
        };
        Explanation {
            stalls: stalls.filter(is_shown).collect(),
        }
    }

    fn layers(
        &self,
        setting: &Setting,
        waits_ns: &PerStation<Ns>,
    ) -> impl Iterator<Item = (&'static str, Treatment, f64)> {
        let delay = &setting.delay;
        // A slot that waits for a block holds no warp, so it is no stall.
        let queues = Group::STALLS.stations().map(|station| {
            (
                station.queue_name(),
                Treatment::Recomputed,
                waits_ns[station],
            )
        });
        let barrier_ns = self.split.barrier_ratio * (delay.total() + waits_ns.sum(Group::STALLS));
        [
            (
                "fixed latency",
                Treatment::Reused,
                delay.fixed + delay.pipes.min(Ns::ZERO),
            ),
            ("slower pipes", Treatment::Recomputed, delay.pipes.or_zero()),
            ("instruction fetch", Treatment::Recomputed, delay.fetch),
            ("load latency", Treatment::Recomputed, delay.loads),
        ]
        .into_iter()
        .chain(queues)
        .chain([("barrier", Treatment::Recomputed, barrier_ns)])
        .map(|(cause, treatment, ns)| (cause, treatment, (ns * setting.machine.clock_ghz).0))
    }
}
