//! One launch, calibrated on its source and solved under any setting.

use super::Variant;
use super::caches::{MissCurves, Traffic};
use super::clock::{Activity, Governor};
use super::code::{Build, Builds};
use super::fitted::Tuning;
use super::kernel::Kernel;
use super::machine::Card;
use super::network::{Group, Network, Station};
use super::observed::Observed;
use super::placement::{Placement, Wave};
use super::queueing::{Machine, Queueing};
use super::setting::{Delay, Setting};
use super::stalls::Split;
use super::tail::Tail;
use crate::gpu::Parameters;
use crate::model::{Profiled, Refusal};
use crate::profile::Metric;
use crate::quantity::{Cycles, Ns};
use crate::work::{AsRun, Readings, Work};

/// A launch's duration less start-up. Of a very short one, some is still taken to be work.
pub(super) fn body_ns(duration_ns: Ns, source: &Parameters) -> Ns {
    const LEAST_SHARE: f64 = 0.3;
    (duration_ns - Ns(source.launch_overhead_ns)).max(LEAST_SHARE * duration_ns)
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
    pub governor: Governor,
    /// On the source.
    pub activity: Activity,
    pub curves: MissCurves,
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
            curves: MissCurves::new(&kernel, written_bytes, probes, source.gpu, &placement, c),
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

    /// The time between two instructions of the busiest SM in `wave`, with each station's demand and wait.
    fn solve(&self, setting: &Setting, wave: Wave) -> Solved {
        let (split, c) = (&self.split, &self.tuning.constants);
        // Warps at a barrier and empty slots queue nowhere, and wait the longer the slower the rest are.
        // Queues in memory hold up one warp more than the next, and so count the most.
        let follow_ratio = setting.follow_ratio / (1.0 + (c.queue_skew - 1.0) * split.shared_share);
        let stretch = 1.0 + follow_ratio;
        let customers = wave.resident * f64::from(self.kernel.work.block.warps()) / stretch;
        let mut queueing = Queueing {
            trips: setting.trips,
            ..split.queueing
        };
        // Every SM that has a block has its backlog there, also one with fewer than the busiest.
        queueing.backlog.scale(Group::SHARED_MEMORY, wave.spread);
        let mut network = queueing.network(&setting.machine, customers, wave.sms, c);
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
        let tail = self.solve(setting, last);
        let last_ns = last.blocks * block_instructions * tail.period_ns;
        if full.blocks == 0.0 {
            return (last_ns, tail);
        }
        let steady = self.solve(setting, full);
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
            Wave::LONE,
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
