//! One launch, calibrated on its source and solved on any target.

use super::Variant;
use super::caches::{Pressure, Traffic};
use super::clock::{Activity, Governor};
use super::constants::Constants;
use super::fitted::Tuning;
use super::kernel::Kernel;
use super::machine::{Card, has_narrow_fp64};
use super::network::{Group, Network, PerStation, Station};
use super::observed::Observed;
use super::placement::Placement;
use super::queueing::Machine;
use super::stalls::Split;
use crate::gpu::{Gpu, Parameters};
use crate::model::{Profiled, Refusal, Target};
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
    pub written_bytes: Bytes,
    pressure: Pressure,
    pub at_source: Setting,
    /// The measured time, less start-up.
    pub body_ns: Ns,
    /// What the waves of equal blocks come to on the source.
    pub balanced_ns: Ns,
    /// The period of a block that has the source GPU to itself.
    lone_period_ns: Ns,
    /// What the square of the waves' time leaves of the square of the measured time, as a share.
    pub tail_power: f64,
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
        let mut machine =
            source.machine(&kernel, &placement, &sm_cycles, &traffic, work.clock_ghz, c);
        let seen = Observed::new(&kernel, readings, machine, &placement, active_sms, c);
        let split = Split::new(seen, &placement);
        machine.demand_ns = machine.demand_ns.times(&split.demand_scale);

        let written_bytes = work.written_bytes(source.gpu);
        let delay = Delay {
            fixed: split.fixed_cycles / work.clock_ghz + split.sleep_ns,
            pipes: Ns::ZERO,
            fetch: split.fetch_ns + split.constants_ns,
            loads: split.queueing.trips * machine.latencies.load_ns(),
        };
        let mut this = Self {
            profiled,
            kernel,
            source,
            tuning,
            split,
            variant,
            governor,
            written_bytes,
            pressure: Pressure::new(&kernel, written_bytes, source.gpu, &placement, c),
            at_source: Setting {
                machine,
                placement,
                traffic,
                delay,
                follow_ratio: split.barrier_ratio + split.idle_ratio,
            },
            body_ns,
            balanced_ns: Ns::ZERO,
            lone_period_ns: Ns::ZERO,
            tail_power: 0.0,
        };
        this.balanced_ns = this.waves(&this.at_source).0;
        this.shorten_delays();
        this.lone_period_ns = this.lone_period_ns(&this.at_source);
        this.tail_power = (1.0 - (this.balanced_ns / body_ns).powi(2)).max(0.0);
        Ok(this)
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
        self.at_source.delay.loads *= factor;
        self.at_source.delay.fixed =
            self.split.fixed_cycles / self.kernel.work.clock_ghz + self.split.sleep_ns;
        self.balanced_ns = self.waves(&self.at_source).0;
    }

    pub(super) fn setting(&self, target: &Target) -> Result<Setting, Refusal> {
        let (kernel, c) = (&self.kernel, &self.tuning.constants);
        check_memory(kernel.work.memory_bytes, target.gpu)?;
        let card = Card::new(
            target.gpu,
            self.tuning.parameters(target.gpu),
            target.clocks,
        );
        let sm_count = card.parameters.sm_count;
        let mut placement = Placement::new(kernel, card.gpu, sm_count)?;
        if self.is_resized_for(card.gpu) {
            placement = placement.resized(kernel, self.source.gpu.physical_sm_count, card.gpu);
        }
        let pressure = Pressure::new(kernel, self.written_bytes, card.gpu, &placement, c);
        let traffic = Traffic::under(kernel, self.written_bytes, &self.pressure, &pressure, c);
        let sm_cycles = card.sm_cycles(kernel, self.source.gpu, &traffic, c);
        let activity = Activity::new(
            &sm_cycles,
            placement.sms / f64::from(card.gpu.physical_sm_count),
            kernel.work.tensor.power(card.gpu),
        );
        let clock_ghz =
            self.governor
                .clock_ghz(card.gpu, &card.parameters, target.clocks, activity);
        let mut machine = card.machine(kernel, &placement, &sm_cycles, &traffic, clock_ghz, c);
        machine.demand_ns = machine.demand_ns.times(&self.split.demand_scale);

        // Slots that stayed empty only because the grid had run out are filled in further waves.
        let source_fills = self.at_source.placement.fills(kernel);
        let refilled = (c.drain_share / source_fills).min(1.0)
            * (1.0 - source_fills / placement.fills(kernel)).max(0.0);
        let follow_ratio = self.split.barrier_ratio + self.split.idle_ratio * (1.0 - refilled);
        Ok(Setting {
            machine,
            placement,
            traffic,
            delay: self.delay(&card, &machine, source_fills / placement.fills(kernel)),
            follow_ratio,
        })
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
    fn delay(&self, card: &Card, machine: &Machine, first_wave: f64) -> Delay {
        let (work, split, c) = (&self.kernel.work, &self.split, &self.tuning.constants);
        let (from, to) = (&self.source.parameters, &card.parameters);
        // A scheduler's share of a unit takes a warp's instruction in this many cycles.
        let passes = |lanes: f64, schedulers: u32| WARP * f64::from(schedulers) / lanes;
        let longer = |from_lanes, to_lanes| {
            passes(to_lanes, to.schedulers_per_sm) - passes(from_lanes, from.schedulers_per_sm)
        };
        let pipe_cycles =
            c.fp64_exposure * work.fp64 * (to.fp64_latency_cycles - from.fp64_latency_cycles)
                + c.fp32_exposure * work.fma * longer(from.fp32_lanes, to.fp32_lanes)
                + c.lsu_exposure * work.lsu * longer(from.lsu_lanes, to.lsu_lanes);
        let (was, is) = (&self.at_source.machine.latencies, &machine.latencies);
        Delay {
            fixed: split.fixed_cycles / machine.clock_ghz + split.sleep_ns,
            pipes: Cycles(pipe_cycles / work.instructions).max(-0.75 * split.fixed_cycles)
                / machine.clock_ghz,
            // Instructions come from L2, and constants, being cold, from DRAM.
            fetch: (split.fetch_ns * (is.l2_ns / was.l2_ns)
                + split.constants_ns * (is.dram_ns / was.dram_ns))
                * (1.0 + split.cold_share * (first_wave - 1.0)),
            loads: split.queueing.trips * is.load_ns(),
        }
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
        let mut network = split.queueing.network(&setting.machine, customers, sms, c);
        network.service_ns[Station::Launch] /= stretch;
        network.service_ns.scale(
            Group::SHARED_MEMORY,
            (1.0 + c.queue_skew * follow_ratio) / stretch,
        );
        let delay_ns =
            setting.delay.total() + split.gap_cycles / setting.machine.clock_ghz / stretch;
        let period_ns = match self.variant {
            Variant::Full | Variant::NoUnits | Variant::DefaultSet | Variant::UnfittedGpu => {
                network.period_ns(customers, delay_ns)
            }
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

    fn lone_period_ns(&self, setting: &Setting) -> Ns {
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

    /// The launch's time on `setting`, less start-up. What equal blocks leave unexplained on the
    /// source is the longest block, which runs on a nearly empty GPU and does not get shorter with
    /// more SMs; the more balanced work there is, the more of it is hidden.
    pub(super) fn body(&self, setting: &Setting) -> Body {
        let (balanced_ns, steady) = self.waves(setting);
        let balanced = balanced_ns / self.balanced_ns.max(self.body_ns);

        let (growth, tail_share) = if self.tail_power > 0.0 {
            let tail_power =
                self.tail_power * (self.lone_period_ns(setting) / self.lone_period_ns).powi(2);
            let power = balanced.powi(2) + tail_power;
            (power.sqrt(), tail_power / power)
        } else {
            (balanced, 0.0)
        };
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
