//! One launch, calibrated on its source and solved on any target.

use super::Variant;
use super::caches::{MissCurves, Traffic};
use super::clock::{Activity, Governor};
use super::code::{Build, Builds};
use super::constants::Constants;
use super::fitted::Tuning;
use super::kernel::Kernel;
use super::machine::{Card, has_narrow_fp64};
use super::network::{Group, Network, PerStation, Station};
use super::observed::Observed;
use super::placement::Placement;
use super::queueing::{Machine, Queueing};
use super::stalls::Split;
use super::tail::Tail;
use crate::gpu::{Clocks, Gpu, Parameters};
use crate::model::{Profiled, Refusal, Target};
use crate::profile::Metric;
use crate::quantity::{Bytes, Cycles, Ghz, Ns};
use crate::work::{AsRun, Readings, WARP, Work, check_memory};

/// A launch's duration less start-up. Of a very short one, some is still taken to be work.
pub(super) fn body_ns(duration_ns: Ns, source: &Parameters) -> Ns {
    const LEAST_SHARE: f64 = 0.3;
    (duration_ns - Ns(source.launch_overhead_ns)).max(LEAST_SHARE * duration_ns)
}

/// A launch on one configuration, with all that a wave needs to be solved.
#[derive(Debug, Clone, Copy)]
pub(super) struct Setting {
    pub machine: Machine,
    pub placement: Placement,
    pub traffic: Traffic,
    pub delay: Delay,
    /// Times that a warp waits out a load's whole latency, for each profiled instruction.
    pub trips: f64,
    /// The distinct bytes that the launch writes.
    pub written_bytes: Bytes,
    /// A warp's time at barriers and its slot's idle time, over the rest.
    pub follow_ratio: f64,
}

/// What a warp waits for even on an empty GPU, for each instruction.
#[derive(Debug, Clone, Copy)]
pub(super) struct Delay {
    pub fixed: Ns,
    /// What the target's slower pipes add to dependent instructions.
    pub pipes: Ns,
    pub fetch: Ns,
    pub loads: Ns,
}

impl Delay {
    pub(super) fn total(&self) -> Ns {
        self.fixed + self.pipes + self.fetch + self.loads
    }
}

/// A launch that has been solved on its source GPU.
#[derive(Clone)]
pub(super) struct Calibrated<'a> {
    pub profiled: Profiled<'a>,
    pub kernel: Kernel,
    pub source: Card<'a>,
    pub tuning: &'a Tuning,
    pub split: Split,
    variant: Variant,
    governor: Governor,
    /// On the source.
    activity: Activity,
    curves: MissCurves,
    pub builds: Builds<'a>,
    pub at_source: Setting,
    /// The measured time, less start-up.
    pub body_ns: Ns,
    /// What the waves of equal blocks come to on the source.
    pub balanced_ns: Ns,
    /// The period of a block that has the source GPU to itself.
    pub lone_period_ns: Ns,
    pub tail: Tail,
    /// Whether probes have corrected it.
    pub is_probed: bool,
}

impl<'a> Calibrated<'a> {
    pub(super) fn new(
        profiled: Profiled<'a>,
        tuning: &'a Tuning,
        variant: Variant,
        steady_slowdown: Option<f64>,
    ) -> Result<Self, Refusal> {
        let c = &tuning.constants;
        let readings = Readings(&profiled.launch.counters);
        let (work, described) = (Work::of(profiled)?, tuning.parameters(profiled.source));
        let ran = AsRun::of(readings, &work, &described);
        let source = Card {
            gpu: profiled.source,
            parameters: ran.parameters(&described),
            is_locked: true,
            link_share: profiled.source.crossbar_share(work.sm_count),
        };
        let per_unit = variant != Variant::NoUnits;
        let kernel = Kernel::of(profiled, work, &source.parameters, c, per_unit);
        let placement = Placement::new(&kernel, source.gpu, work.sm_count).map_err(|_| {
            Refusal::BadInput(format!(
                "the launch does not fit on {}: name the GPU that it ran on",
                source.gpu.name
            ))
        })?;
        let body_ns = body_ns(work.duration_ns, &source.parameters);
        let active_sms =
            (kernel.active_cycles / work.clock_ghz / body_ns).clamp(1.0, placement.sms);

        let traffic = Traffic::measured(&kernel);
        let sm_cycles = source.sm_cycles(&kernel, source.gpu, &traffic, c);
        let duty = sm_cycles.max(Group::CORE).1 / (body_ns * (placement.sms * work.clock_ghz));
        let powered_share = placement.sms / f64::from(source.gpu.physical_sm_count);
        let activity = Activity::new(&sm_cycles, powered_share, work.tensor.power(source.gpu));
        let governor = Governor::new(&kernel, &described, &ran, activity, duty, steady_slowdown);
        let machine = source.machine(&kernel, &placement, &sm_cycles, &traffic, work.clock_ghz, c);
        let seen = Observed::new(&kernel, readings, machine, &placement, active_sms, c);
        let split = Split::new(seen, &placement);
        let machine = Machine {
            demand_ns: split.demand_ns,
            ..machine
        };

        let written_bytes = work.written_bytes(source.gpu);
        let delay = Delay {
            fixed: split.fixed_cycles / work.clock_ghz + split.sleep_ns,
            pipes: Ns::ZERO,
            fetch: split.fetch_ns + split.constants_ns,
            loads: split.queueing.trips * machine.latencies.load_ns(),
        };
        let (mut probes, mut codes) = (&profiled.launch.probes[..], &profiled.launch.code[..]);
        match variant {
            Variant::NoProbes => probes = &[],
            Variant::NoCode => codes = &[],
            _ => {}
        }
        let own = Build {
            kernel,
            written_bytes,
            spills: None,
        };
        let mut this = Self {
            profiled,
            kernel,
            source,
            tuning,
            split,
            variant,
            governor,
            activity,
            curves: MissCurves::new(&own, probes, source.gpu, &placement, c),
            builds: Builds::new(profiled, codes, &own, c),
            at_source: Setting {
                machine,
                placement,
                traffic,
                delay,
                trips: split.queueing.trips,
                written_bytes,
                follow_ratio: split.barrier_ratio + split.idle_ratio,
            },
            body_ns,
            balanced_ns: Ns::ZERO,
            lone_period_ns: Ns::ZERO,
            tail: Tail::new(1.0, c),
            is_probed: false,
        };
        this.balanced_ns = this.waves(&this.at_source).0;
        this.shorten_delays();
        this.lone_period_ns = this.lone_period_ns(&this.at_source);
        this.tail = Tail::new((this.balanced_ns / body_ns).max(this.even_share()), c);
        this.learn_from(probes);
        Ok(this)
    }

    /// The share of the time for which the SMs were active, beside the longest of them. A launch has
    /// no more of a tail than that leaves.
    fn even_share(&self) -> f64 {
        // Beyond so much, time in which no SM is active lies between waves, and goes with them.
        const ENDS_NS: Ns = Ns(1500.0);
        let (c, clock_ghz) = (
            Readings(&self.profiled.launch.counters),
            self.kernel.work.clock_ghz,
        );
        let longest_ns = c
            .get(Metric::SmCyclesActiveMax)
            .map_or(self.body_ns, |most| Cycles(most) / clock_ghz + ENDS_NS);
        self.kernel.active_cycles
            / clock_ghz
            / self.at_source.placement.sms
            / longest_ns.min(self.body_ns)
    }

    /// The stalls are means over full and nearly empty waves. Where the waves then come to more
    /// than was measured, some of what looked like latency was queueing in the full ones.
    fn shorten_delays(&mut self) {
        if self.balanced_ns <= self.body_ns {
            return;
        }
        let mut halved = self.at_source;
        halved.delay.loads /= 2.0;
        halved.delay.fixed /= 2.0;
        let saved_ns = self.balanced_ns - self.waves(&halved).0;
        let excess_ns = self.balanced_ns - self.body_ns;
        let factor = 1.0 - 0.5 * excess_ns / saved_ns.max(excess_ns);
        self.split.queueing.trips *= factor;
        self.split.fixed_cycles *= factor;
        self.at_source.trips *= factor;
        self.at_source.delay.loads *= factor;
        self.at_source.delay.fixed =
            self.split.fixed_cycles / self.kernel.work.clock_ghz + self.split.sleep_ns;
        self.balanced_ns = self.waves(&self.at_source).0;
    }

    pub(super) fn setting(&self, target: &Target) -> Result<Setting, Refusal> {
        check_memory(self.kernel.work.memory_bytes, target.gpu)?;
        let build = self.builds.on(target.gpu.compute_capability);
        self.setting_of(build, target)
    }

    /// Without its spills, if it has some and its code for the target is unknown.
    pub(super) fn unspilled(&self, target: &Target) -> Option<Setting> {
        let build = self.builds.unspilled(target.gpu.compute_capability)?;
        self.setting_of(Some(build), target).ok()
    }

    /// With `build` in place of the profiled code.
    fn setting_of(&self, build: Option<&Build>, target: &Target) -> Result<Setting, Refusal> {
        let card = Card::new(
            target.gpu,
            self.tuning.parameters(target.gpu),
            target.clocks,
        );
        let kernel = build.map_or(&self.kernel, |build| &build.kernel);
        let mut placement = Placement::new(kernel, card.gpu, card.parameters.sm_count)?;
        if self.is_resized_for(card.gpu) {
            placement = placement.resized(kernel, self.source.gpu.physical_sm_count, card.gpu);
        }
        let clock_ghz = |activity| {
            (self.governor).clock_ghz(card.gpu, &card.parameters, target.clocks, activity)
        };
        Ok(self.placed(build, &card, placement, clock_ghz))
    }

    /// On `card`, which is the source or some of its SMs, with no more than `slots` blocks on each.
    pub(super) fn on_source(&self, card: &Card, slots: u32) -> Result<Setting, Refusal> {
        let mut placement = Placement::new(&self.kernel, card.gpu, card.parameters.sm_count)?;
        placement.slots = placement.slots.min(slots.into());
        // Fewer SMs lift a clock that the power cap held back.
        let described = self.tuning.parameters(card.gpu);
        let free_ghz =
            |activity| (self.governor).clock_ghz(card.gpu, &described, Clocks::Boost, activity);
        let clock_ghz =
            |activity| self.kernel.work.clock_ghz * (free_ghz(activity) / free_ghz(self.activity));
        Ok(self.placed(None, card, placement, clock_ghz))
    }

    fn placed(
        &self,
        build: Option<&Build>,
        card: &Card,
        placement: Placement,
        clock_ghz: impl Fn(Activity) -> Ghz,
    ) -> Setting {
        let c = &self.tuning.constants;
        let mut kernel = build.map_or(&self.kernel, |build| &build.kernel);
        let written_bytes = build.map_or(self.at_source.written_bytes, |build| build.written_bytes);
        let pressure = self.curves.pressure(kernel, card.gpu, &placement, c);
        let mut traffic = self.curves.traffic(kernel, written_bytes, &pressure, c);
        let (mut trips, mut spilling) = (self.split.queueing.trips, None);
        if let Some(spills) = build.and_then(|build| build.spills) {
            let kernel_with_spills = spilling.insert(*kernel);
            spills.add_to(kernel_with_spills, &mut traffic, &placement, &pressure);
            let instructions = self.kernel.work.instructions;
            trips = trips.min(kernel.loads / instructions)
                + spills.loads / c.loads_in_flight / instructions;
            kernel = kernel_with_spills;
        }
        let sm_cycles = card.sm_cycles(kernel, self.source.gpu, &traffic, c);
        let clock_ghz = clock_ghz(Activity::new(
            &sm_cycles,
            placement.sms / f64::from(card.gpu.physical_sm_count),
            kernel.work.tensor.power(card.gpu),
        ));
        let mut machine = card.machine(kernel, &placement, &sm_cycles, &traffic, clock_ghz, c);
        machine.demand_ns = machine.demand_ns.times(&self.demand_scale(card.gpu));
        // All times are for each instruction that was profiled.
        let length = kernel.work.instructions / self.kernel.work.instructions;
        machine.demand_ns.scale(Group::ALL, length);
        machine.sm_launch_ns *= length;
        for station in Group::SHARED_MEMORY.stations() {
            machine.demand_ns[station] += self.split.ramp_ns[station];
        }

        // Slots that stayed empty only because the grid had run out are filled in further waves.
        let source_fills = self.at_source.placement.fills(kernel);
        let first_wave = source_fills / placement.fills(kernel);
        let refilled = (c.drain_share / source_fills).min(1.0) * (1.0 - first_wave).max(0.0);
        let mut delay = self.delay(card, &machine, first_wave, trips);
        delay.fixed *= length;
        delay.fetch *= length;
        Setting {
            machine,
            placement,
            traffic,
            delay,
            trips,
            written_bytes,
            follow_ratio: self.split.barrier_ratio + self.split.idle_ratio * (1.0 - refilled),
        }
    }

    /// A pattern that misses a shared unit's best rate does so less surely under another address hash.
    fn demand_scale(&self, gpu: &Gpu) -> PerStation<f64> {
        let mut scale = self.split.demand_scale;
        if gpu.compute_capability != self.source.gpu.compute_capability {
            for station in Group::SHARED_MEMORY.stations() {
                if scale[station] > 1.0 {
                    scale[station] = scale[station].powf(self.tuning.constants.stretch_persistence);
                }
            }
        }
        scale
    }

    /// A grid of a whole number of blocks for each SM was sized by a host that asked for the SM
    /// count, and would ask again on another card. A partition still reports the whole card's.
    pub(crate) fn is_resized_for(&self, gpu: &Gpu) -> bool {
        let card_sms = self.source.gpu.physical_sm_count;
        let per_sm = self.kernel.work.blocks / f64::from(card_sms);
        gpu.physical_sm_count != card_sms
            && per_sm.fract() == 0.0
            && per_sm <= self.at_source.placement.slots
    }

    /// `first_wave` is the first wave's share of the launch, over its share on the source.
    fn delay(&self, card: &Card, machine: &Machine, first_wave: f64, trips: f64) -> Delay {
        let (work, split, c) = (&self.kernel.work, &self.split, &self.tuning.constants);
        let (from, to) = (&self.source.parameters, &card.parameters);
        // A scheduler's share of a unit takes a warp's instruction in this many cycles.
        let passes = |lanes: f64, schedulers: u32| WARP * f64::from(schedulers) / lanes;
        let longer = |from_lanes, to_lanes| {
            passes(to_lanes, to.schedulers_per_sm) - passes(from_lanes, from.schedulers_per_sm)
        };
        let pipe_cycles = c.pipe_exposure
            * (work.fp64 * (to.fp64_latency_cycles - from.fp64_latency_cycles)
                + work.fma * longer(from.fp32_lanes, to.fp32_lanes)
                + work.lsu * longer(from.lsu_lanes, to.lsu_lanes));
        let (was, is) = (&self.at_source.machine.latencies, &machine.latencies);
        Delay {
            fixed: split.fixed_cycles / machine.clock_ghz + split.sleep_ns,
            pipes: Cycles(pipe_cycles / work.instructions).max(-0.75 * split.fixed_cycles)
                / machine.clock_ghz,
            // Instructions come from L2, and constants, being cold, from DRAM.
            fetch: (self.fetch_ns(card.gpu) * (is.l2_ns / was.l2_ns)
                + split.constants_ns * (is.dram_ns / was.dram_ns))
                * (1.0 + split.cold_share * (first_wave - 1.0)),
            loads: trips * is.load_ns(),
        }
    }

    /// The stall on instruction fetch that the launch would have on `gpu`, at the source's latency.
    fn fetch_ns(&self, gpu: &Gpu) -> Ns {
        // What branches cause. A longer stall is that of code that streams through the caches.
        const BRANCH_CYCLES: Cycles = Cycles(0.5);
        // The first wave misses on all of its code, whatever the caches.
        let steady_ns =
            self.split.fetch_ns * (1.0 - self.at_source.placement.fills(&self.kernel).recip());
        let streaming_ns = (steady_ns - BRANCH_CYCLES / self.kernel.work.clock_ghz).or_zero();
        let cost = |gpu: &Gpu| gpu.compute_capability.long_code_cost();
        self.split.fetch_ns - streaming_ns * (1.0 - (cost(gpu) / cost(self.source.gpu)).min(1.0))
    }

    /// The time between two instructions of an SM that holds `blocks` blocks while `sms` SMs do
    /// the same, with each station's demand and wait.
    pub(super) fn solve(&self, setting: &Setting, blocks: f64, sms: f64) -> Solved {
        let (split, c) = (&self.split, &self.tuning.constants);
        // Warps at a barrier and empty slots queue nowhere, and wait the longer the slower the rest are.
        // Queues in memory hold up one warp more than the next, and so count the most.
        let follow_ratio = setting.follow_ratio / (1.0 + (c.queue_skew - 1.0) * split.shared_share);
        let stretch = 1.0 + follow_ratio;
        let customers = blocks * f64::from(self.kernel.work.block.warps()) / stretch;
        let queueing = Queueing {
            trips: setting.trips,
            ..split.queueing
        };
        let mut network = queueing.network(&setting.machine, customers, sms, c);
        network.service_ns[Station::Launch] /= stretch;
        network.service_ns.scale(
            Group::SHARED_MEMORY,
            (1.0 + c.queue_skew * follow_ratio) / stretch,
        );
        let delay_ns =
            setting.delay.total() + split.gap_cycles / setting.machine.clock_ghz / stretch;
        let period_ns = match self.variant {
            Variant::FrozenQueues => {
                let clock_ratio = self.kernel.work.clock_ghz / setting.machine.clock_ghz;
                (delay_ns + split.waits_ns.sum(Group::ALL) * clock_ratio) / customers
            }
            Variant::ScaledStalls => {
                let measured =
                    split
                        .queueing
                        .network(&self.at_source.machine, split.warps, split.sms, c);
                split.period_ns
                    * (network.demand_ns.max(Group::ALL).1 / measured.demand_ns.max(Group::ALL).1)
            }
            _ => network.period_ns(customers, delay_ns),
        };
        Solved {
            network,
            period_ns,
            queued_ns: customers * period_ns - delay_ns,
        }
    }

    /// The time of a grid of equal blocks, and the solution of the wave that takes most of it.
    pub(super) fn waves(&self, setting: &Setting) -> (Ns, Solved) {
        let work = &self.kernel.work;
        let [full, last] = setting
            .placement
            .waves(&self.kernel, &self.tuning.constants);
        let block_instructions = work.instructions / work.blocks;
        let tail = self.solve(setting, last.resident, last.sms);
        let last_ns = last.blocks * block_instructions * tail.period_ns;
        if full.blocks == 0.0 {
            return (last_ns, tail);
        }
        let steady = self.solve(setting, full.resident, full.sms);
        (
            last_ns + full.blocks * block_instructions * steady.period_ns,
            steady,
        )
    }

    pub(super) fn lone_period_ns(&self, setting: &Setting) -> Ns {
        self.solve(
            &Setting {
                follow_ratio: self.at_source.follow_ratio,
                ..*setting
            },
            1.0,
            1.0,
        )
        .period_ns
    }

    /// The launch's time on `setting`, less start-up.
    pub(super) fn body(&self, setting: &Setting) -> Body {
        let (balanced_ns, steady) = self.waves(setting);
        let lone = || self.lone_period_ns(setting) / self.lone_period_ns;
        let (growth, tail_share) = self.tail.growth(balanced_ns / self.balanced_ns, lone);
        Body {
            time_ns: self.body_ns * growth,
            steady,
            tail_share,
        }
    }
}

/// The network of one wave, solved.
#[derive(Debug, Clone, Copy)]
pub(super) struct Solved {
    pub network: Network,
    pub period_ns: Ns,
    /// A warp's wait at all stations together.
    pub queued_ns: Ns,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Body {
    pub time_ns: Ns,
    pub steady: Solved,
    /// The part that the longest block accounts for.
    pub tail_share: f64,
}

impl Card<'_> {
    fn machine(
        &self,
        kernel: &Kernel,
        placement: &Placement,
        sm_cycles: &PerStation<Cycles>,
        traffic: &Traffic,
        clock_ghz: Ghz,
        c: &Constants,
    ) -> Machine {
        let shared_ns = self.shared_ns(kernel, traffic, c);
        let share = kernel.work.instructions.recip();
        Machine {
            demand_ns: PerStation::from_fn(|station| {
                (sm_cycles[station] / clock_ghz + shared_ns[station]) * share
            }),
            latencies: self.latencies(kernel, traffic, clock_ghz, c),
            clock_ghz,
            schedulers: self.parameters.schedulers_per_sm.into(),
            narrow_fp64: has_narrow_fp64(&self.parameters),
            sm_launch_ns: placement.launch_cycles() * kernel.work.blocks / clock_ghz * share,
        }
    }
}
