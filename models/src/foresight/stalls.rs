//! Splits a warp's measured stalls into what is the same on every GPU and what is queueing.
//!
//! Each step takes what the ones before it left: [`Observed::new`], [`fit_demands`],
//! [`fit_queues`], [`launch_scale`] and [`shrink_to_fit`].

use super::kernel::Kernel;
use super::network::{Group, PerStation, Station};
use super::observed::{EmptySlots, MAX_MEASURED_LOAD, Observed};
use super::placement::Placement;
use super::queueing::Queueing;
use crate::quantity::{Cycles, Ns};

/// What a launch's profile says about it on any GPU. Times are for each warp instruction.
#[derive(Debug, Clone, Copy)]
pub(super) struct Split {
    /// Stalls of fixed latency, reused as they are.
    pub fixed_cycles: Cycles,
    pub fetch_ns: Ns,
    pub constants_ns: Ns,
    /// The share of those two that only the first wave of blocks has.
    pub cold_share: f64,
    pub sleep_ns: Ns,
    /// How long a warp's slot is empty between blocks.
    pub gap_cycles: Cycles,
    pub queueing: Queueing,
    /// Factors on the demands, for what this launch's pattern makes of each unit's rate.
    pub demand_scale: PerStation<f64>,
    /// The time for which a shared unit idles as the launch starts and ends, however long that is.
    pub ramp_ns: PerStation<Ns>,
    /// The source's demands, with both.
    pub demand_ns: PerStation<Ns>,
    /// Time at barriers, over the time that a warp spends on anything else.
    pub barrier_ratio: f64,
    /// The same for a slot that is empty since its warp has ended before others.
    pub idle_ratio: f64,
    /// The share of a warp's own time that is spent in the queues of L2 and DRAM.
    pub shared_share: f64,
    /// The waits that the model accounts for on the source.
    pub waits_ns: PerStation<Ns>,
    /// The mean number of warps on an active SM, and of active SMs.
    pub warps: f64,
    pub sms: f64,
    pub period_ns: Ns,
}

impl Split {
    pub(super) fn new(mut seen: Observed, placement: &Placement) -> Self {
        let (demand_scale, ramp_ns) = fit_demands(&mut seen);
        let mut queueing = fit_queues(&seen);
        let slots = seen.empty_slots(placement);
        queueing.launch_scale = launch_scale(&seen, slots);

        // At least half of the stalls on dependencies are of fixed latency.
        let (measured, clock_ghz) = (seen.measured, seen.machine.clock_ghz);
        let least_fixed_ns = measured.dependencies / 2.0;
        let working_ns = measured.total() - measured.barrier;
        let unqueued_ns =
            measured.fetch + measured.constants + measured.sleep + seen.latency_ns(queueing);
        let queueing = shrink_to_fit(&seen, queueing, working_ns - unqueued_ns - least_fixed_ns);

        let waits_ns = seen.waits(queueing);
        let explained_ns = unqueued_ns + waits_ns.sum(Group::STALLS);
        let early_ns = slots.idle_ns - slots.gap_ns - waits_ns[Station::Launch];
        Self {
            fixed_cycles: (working_ns - explained_ns).max(least_fixed_ns) * clock_ghz,
            fetch_ns: measured.fetch,
            constants_ns: measured.constants,
            cold_share: cold_share(&seen, placement),
            sleep_ns: measured.sleep,
            gap_cycles: slots.gap_ns * clock_ghz,
            queueing,
            demand_scale,
            ramp_ns,
            demand_ns: seen.machine.demand_ns,
            shared_share: (waits_ns.sum(Group::SHARED_MEMORY) / working_ns).min(1.0),
            barrier_ratio: measured.barrier / working_ns,
            idle_ratio: early_ns.or_zero() / working_ns,
            waits_ns,
            warps: seen.warps,
            sms: seen.sms,
            period_ns: seen.period_ns,
        }
    }
}

/// Makes the demands agree with the measured time, and gives the factors on them and their ramps. No unit can have
/// been more than full, and one with a long queue was fuller than its counters say.
fn fit_demands(seen: &mut Observed) -> (PerStation<f64>, PerStation<Ns>) {
    let counted_ns = seen.machine.demand_ns;
    let loaded_ns = seen.network(Queueing::unscaled(0.0)).demand_ns;
    let full_ns = MAX_MEASURED_LOAD * seen.period_ns;
    let capped = PerStation::from_fn(|station| (full_ns / loaded_ns[station]).min(1.0));
    seen.machine.demand_ns = counted_ns.times(&capped);
    if seen.machine.narrow_fp64 {
        // That unit sits behind the queues to memory, and its stalls are booked with theirs.
        seen.measured.move_to_pipes(seen.saturation(Group::FP64));
    }
    let [stretch, ramp] = seen.stretch();
    let scale = capped.times(&stretch);
    seen.machine.demand_ns = counted_ns.times(&scale);
    let steady = PerStation::from_fn(|station| scale[station] / ramp[station]);
    let ramp_ns =
        PerStation::from_fn(|station| counted_ns[station] * (scale[station] - steady[station]));
    (steady, ramp_ns)
}

/// Scales the queues of each group of units to its measured stall. What is then left is a backlog.
fn fit_queues(seen: &Observed) -> Queueing {
    let bare = seen.waits(Queueing::unscaled(0.0));
    let mut queueing = Queueing::unscaled(seen.trips(&bare, seen.saturation(Group::MEMORY)));
    queueing.pipe_scale = seen.scale(seen.measured.pipes, bare.sum(Group::PIPES), 1.0);
    let units_ns = seen.unit_queue(&bare);
    queueing.unit_scale = seen.scale(units_ns, bare.sum(Group::SM_UNITS), 1.0);
    let memory_ns = seen.measured.memory - seen.latency_ns(queueing);
    queueing.memory_scale = seen.memory_scale(queueing, memory_ns);

    let waits_ns = seen.waits(queueing);
    let unexplained_ns =
        units_ns + memory_ns - waits_ns.sum(Group::SM_UNITS) - waits_ns.sum(Group::MEMORY);
    queueing.backlog = seen.backlog(queueing, unexplained_ns);
    queueing
}

/// The factor on the queue for new blocks. The nearer the launcher is to full, the more of the
/// slots' idle time is spent in that queue, and never more than all of it.
fn launch_scale(seen: &Observed, EmptySlots { idle_ns, gap_ns }: EmptySlots) -> f64 {
    const LEAST: f64 = 0.1;
    let modelled_ns = seen.waits(Queueing::unscaled(0.0))[Station::Launch];
    let modelled_ns = modelled_ns.max(Ns(f64::MIN_POSITIVE));
    let awaited_ns = (idle_ns - gap_ns) * seen.saturation(Group::LAUNCH);
    let most = (idle_ns / modelled_ns).max(1e-6);
    (awaited_ns / modelled_ns).max(LEAST).min(most)
}

/// Shrinks all queues alike until their waits take no more than `room_ns`.
fn shrink_to_fit(seen: &Observed, mut queueing: Queueing, room_ns: Ns) -> Queueing {
    // A wait is not quite in proportion to its scale.
    const STEPS: usize = 3;
    for _ in 0..STEPS {
        queueing.shrink((room_ns / seen.waits(queueing).sum(Group::STALLS)).clamp(0.1, 1.0));
    }
    queueing
}

/// The share of the stalls on instructions and constants that is the first wave's cold start.
fn cold_share(seen: &Observed, placement: &Placement) -> f64 {
    let Kernel { warps, work, .. } = seen.kernel;
    let first_warps = warps / placement.fills(seen.kernel);
    let cold_ns =
        seen.c.cold_start_misses * seen.machine.latencies.dram_ns * first_warps / work.instructions;
    (cold_ns / (seen.measured.fetch + seen.measured.constants).max(Ns(1e-9))).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::super::{ForeSight, Variant};
    use super::*;
    use crate::gpu::catalog;
    use crate::model::Evidence;
    use crate::profile::Profile;
    use crate::work::Readings;

    /// Runs `check` on each launch of a real export.
    fn for_each_launch(check: impl Fn(Observed, &Placement)) {
        let export = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/fixtures/ncu/h100-raw.csv"
        );
        let model = ForeSight::new(Variant::Full);
        for launch in &Profile::open(export.as_ref()).unwrap().launches {
            let evidence = Evidence::from_profile(launch, catalog::get("h100").unwrap());
            let read = model.calibrate(&evidence).unwrap();
            let (at, readings) = (&read.at_source, Readings(&launch.counters));
            let c = &read.tuning.constants;
            let seen = Observed::new(&read.kernel, readings, at.machine, &at.placement, 1.0, c);
            check(seen, &at.placement);
        }
    }

    #[test]
    fn the_observed_stalls_fill_the_active_cycles_of_no_more_sms_than_there_are() {
        for_each_launch(|seen, placement| {
            let cycles = seen.period_ns * seen.machine.clock_ghz * seen.kernel.work.instructions;
            assert!(cycles / seen.kernel.active_cycles > 1.0 - 1e-9);
            assert!((1.0..=placement.sms).contains(&seen.sms));
        });
    }

    #[test]
    fn a_unit_whose_rate_was_underestimated_is_full_and_no_more() {
        for_each_launch(|mut seen, _| {
            seen.machine.demand_ns[Station::Issue] = 3.0 * seen.period_ns;
            assert!(fit_demands(&mut seen).0[Station::Issue] < 0.34);
            let (_, busiest_ns) = seen
                .network(Queueing::unscaled(0.0))
                .demand_ns
                .max(Group::ALL);
            assert!((busiest_ns / seen.period_ns - MAX_MEASURED_LOAD).abs() < 1e-9);
        });
    }

    #[test]
    fn latency_is_within_the_stall_on_memory_and_a_longer_stall_on_pipes_is_a_longer_queue() {
        for_each_launch(|mut seen, _| {
            seen.measured.pipes = Ns::ZERO;
            let short = fit_queues(&seen);
            assert!(seen.latency_ns(short) <= seen.measured.memory * (1.0 + 1e-9));
            seen.measured.pipes = 10.0 * seen.period_ns;
            assert!(fit_queues(&seen).pipe_scale > short.pipe_scale);
        });
    }

    #[test]
    fn slots_wait_for_blocks_no_longer_than_they_are_empty() {
        for_each_launch(|seen, _| {
            let modelled_ns = seen.waits(Queueing::unscaled(0.0))[Station::Launch];
            for idle_ns in [0.01, 1.0, 100.0].map(|factor| factor * modelled_ns) {
                let gap_ns = Ns::ZERO;
                let scale = launch_scale(&seen, EmptySlots { idle_ns, gap_ns });
                assert!(0.0 < scale && scale * modelled_ns <= idle_ns * (1.0 + 1e-9));
            }
        });
    }

    #[test]
    fn queues_shrink_to_their_room_and_do_not_grow_into_it() {
        for_each_launch(|seen, _| {
            let queueing = fit_queues(&seen);
            let waits_ns = |queueing| seen.waits(queueing).sum(Group::STALLS);
            let fitted = |share: f64| {
                let room_ns = share * waits_ns(queueing);
                waits_ns(shrink_to_fit(&seen, queueing, room_ns)) / waits_ns(queueing)
            };
            assert!((fitted(0.5) - 0.5).abs() < 0.02, "{}", fitted(0.5));
            assert_eq!(fitted(2.0), 1.0);
        });
    }
}
