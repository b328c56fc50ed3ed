//! What the measured stalls say about each queue, at the load that the source was under.

use super::constants::Constants;
use super::kernel::Kernel;
use super::measured::Measured;
use super::network::{Group, Network, PerStation, Station};
use super::placement::Placement;
use super::queueing::{Machine, Queueing};
use crate::profile::Metric;
use crate::quantity::{Cycles, Ns};
use crate::work::{Readings, WAVEFRONT};

/// The most that a unit is taken to be used on the source. Above it, its rate was underestimated.
pub(super) const MAX_MEASURED_LOAD: f64 = 0.99;
/// Upper bounds on the unloaded part of `short_scoreboard`: a shared-memory or special-function
/// result for each such instruction, and three special registers for each warp.
const SHORT_LATENCY_CYCLES: Cycles = Cycles(30.0);
const WARP_START_CYCLES: Cycles = Cycles(120.0);

/// The source at the load that was measured.
pub(super) struct Observed<'a> {
    pub kernel: &'a Kernel,
    pub measured: Measured,
    pub machine: Machine,
    pub warps: f64,
    pub sms: f64,
    pub period_ns: Ns,
    pub c: &'a Constants,
}

/// For each warp instruction, the time for which a warp's slot is empty.
#[derive(Debug, Clone, Copy)]
pub(super) struct EmptySlots {
    pub idle_ns: Ns,
    /// The part of it that is between two blocks.
    pub gap_ns: Ns,
}

impl<'a> Observed<'a> {
    /// `mean_sms` is the number of SMs that were active on average.
    pub(super) fn new(
        kernel: &'a Kernel,
        readings: Readings,
        machine: Machine,
        placement: &Placement,
        mean_sms: f64,
        c: &'a Constants,
    ) -> Self {
        let mut measured = Measured::of(readings, machine.clock_ghz);
        let warps = readings.count(Metric::ActiveWarps).max(1.0);
        let counted_ns =
            kernel.active_cycles / kernel.work.instructions / machine.clock_ghz * warps;
        // Time in states that no stall counts follows the rest, as that at barriers does.
        measured.barrier += (counted_ns - measured.total()).or_zero();
        let period_ns = measured.total() / warps;
        // The SMs cannot have overlapped more than the units that they share allow.
        let when_full = MAX_MEASURED_LOAD * period_ns / machine.demand_ns.max(Group::SHARED).1;
        let overlapping = kernel.overlapping_sms.min(when_full).min(placement.sms);
        Self {
            kernel,
            measured,
            machine,
            warps,
            sms: overlapping.max(mean_sms),
            period_ns,
            c,
        }
    }

    /// The time for which a warp waits out the latency of its loads.
    pub(super) fn latency_ns(&self, queueing: Queueing) -> Ns {
        queueing.trips * self.machine.latencies.load_ns()
    }

    pub(super) fn network(&self, queueing: Queueing) -> Network {
        queueing.network(&self.machine, self.warps, self.sms, self.c)
    }

    pub(super) fn waits(&self, queueing: Queueing) -> PerStation<Ns> {
        self.network(queueing).waits_ns(self.period_ns)
    }

    /// Near 0 until the busiest station of `group` is nearly full, and 1 when it is.
    pub(crate) fn saturation(&self, group: Group) -> f64 {
        let (_, demand_ns) = self.network(Queueing::unscaled(0.0)).demand_ns.max(group);
        nearness(demand_ns / self.period_ns)
    }

    /// The factor on a modelled queue that gives the measured one. Short queues say little.
    pub(super) fn scale(&self, measured_ns: Ns, modelled_ns: Ns, headroom: f64) -> f64 {
        let trust_ns = self.c.queue_trust_warps * self.period_ns;
        let most = self.c.max_queue_scale.max(1.0);
        ((measured_ns + trust_ns) / (modelled_ns + trust_ns)).clamp(0.25 / most, most * headroom)
    }

    /// The stall that the queues leave, over the latency of a load. When memory is saturated the
    /// stall says nothing about latency, and the count of loads has to stand in.
    pub(crate) fn trips(&self, bare: &PerStation<Ns>, saturation: f64) -> f64 {
        let (kernel, memory_ns) = (self.kernel, self.measured.memory);
        let load_ns = self.machine.latencies.load_ns();
        let queued_ns = bare.sum(Group::MEMORY);
        let growth_ns = self.waits(Queueing::unscaled(1.0)).sum(Group::MEMORY) - queued_ns;
        let from_stall =
            (memory_ns - queued_ns.max(self.measured.throttle)).or_zero() / (load_ns + growth_ns);
        // A warp that loads at all waits at least once.
        let first_trips = kernel.warps.min(kernel.loads);
        let from_stall = from_stall
            .max((first_trips / kernel.work.instructions).min(memory_ns / (load_ns + growth_ns)));
        // Each load in flight holds registers, the more the wider it is.
        let registers = f64::from(kernel.work.block.registers_per_thread.max(16)) / 32.0;
        let words = (kernel.load_bytes / kernel.loads.max(1.0) / WAVEFRONT).clamp(1.0, 4.0);
        let in_flight =
            self.c.loads_in_flight * registers.powf(self.c.flight_by_registers) / words.sqrt();
        let trips = first_trips + (kernel.loads - first_trips) / in_flight.max(1.0);
        let from_loads = (trips / kernel.work.instructions).min(memory_ns / load_ns);
        let blend =
            from_stall.max(1e-9).powf(1.0 - saturation) * from_loads.max(1e-9).powf(saturation);
        let one_at_a_time =
            (kernel.loads + kernel.warps + kernel.atomic_sectors) / kernel.work.instructions;
        blend.min(one_at_a_time * self.c.latency_slack.powf(1.0 - saturation))
    }

    /// The part of the stalls on the SM's shared units that latency does not account for.
    pub(crate) fn unit_queue(&self, bare: &PerStation<Ns>) -> Ns {
        let work = &self.kernel.work;
        let exposure = self.c.short_exposure.powf(self.saturation(Group::MEMORY));
        let cycles = (work.lsu + work.sfu) * SHORT_LATENCY_CYCLES * exposure
            + self.kernel.warps * WARP_START_CYCLES;
        let latency_ns = cycles / work.instructions / self.machine.clock_ghz;
        self.measured.units
            - (self.measured.units - bare.sum(Group::SM_UNITS))
                .or_zero()
                .min(latency_ns)
    }

    /// Factors on the queues in memory that give `measured_ns` of waiting. A longer wait than the
    /// model's is put down to the busiest station alone: it must not appear at the others when
    /// they come under load.
    pub(crate) fn memory_scale(&self, queueing: Queueing, measured_ns: Ns) -> PerStation<f64> {
        let network = self.network(queueing);
        let waits_ns = network.waits_ns(self.period_ns);
        let excess_ns = measured_ns - waits_ns.sum(Group::MEMORY);
        if self.kernel.uses_tma {
            // Warps that wait for TMA spin on a barrier, which says nothing about memory's queues.
            return PerStation::from_fn(|_| self.c.prefetched_queue_share);
        }
        let all = self
            .scale(measured_ns, waits_ns.sum(Group::MEMORY), 1.0)
            .min(1.0);
        let mut scale = PerStation::from_fn(|_| all);
        if excess_ns > Ns::ZERO {
            let (busiest, _) = network.demand_ns.max(Group::MEMORY);
            scale[busiest] = self.scale(waits_ns[busiest] + excess_ns, waits_ns[busiest], 4.0);
        }
        scale
    }

    /// What a busy unit cannot take backs up into the queues before it, where it is booked under
    /// their names. Stalls that are still unexplained go to the busiest unit, the more so the
    /// busier it is.
    pub(crate) fn backlog(&self, queueing: Queueing, unexplained_ns: Ns) -> PerStation<f64> {
        let network = self.network(queueing);
        let shares = self.backlog_shares(&network);
        PerStation::from_fn(|station| {
            let demand_ns = network.demand_ns[station];
            let load = (demand_ns / self.period_ns).min(1.0);
            let wait_for_unit_burst_ns = demand_ns * load / (1.0 - network.seen[station] * load);
            unexplained_ns.or_zero() * shares[station] / wait_for_unit_burst_ns.max(Ns(1e-30))
        })
    }

    /// The share of the unexplained stalls that is queueing at each station.
    fn backlog_shares(&self, network: &Network) -> PerStation<f64> {
        let busiest_ns = network.demand_ns.max(Group::STALLS).1;
        let mut shares =
            PerStation::from_fn(|station| nearness(network.demand_ns[station] / busiest_ns));
        let queued = (busiest_ns / self.period_ns).min(1.0);
        shares.scale(Group::STALLS, queued / shares.sum(Group::STALLS));
        shares
    }

    /// Factors on the demands of shared units. A long queue shows that a unit is fuller than its
    /// counters say, since the launch's pattern does not get the unit's best rate. The second factors
    /// are the part of the first that is the launch's start and end.
    pub(super) fn stretch(&self) -> [PerStation<f64>; 2] {
        let bare = self.waits(Queueing::unscaled(0.0));
        let queueing = Queueing::unscaled(self.trips(&bare, self.saturation(Group::MEMORY)));
        let network = self.network(queueing);
        let explained_ns =
            self.latency_ns(queueing) + network.waits_ns(self.period_ns).sum(Group::MEMORY);
        let excess = (self.measured.memory - explained_ns).or_zero()
            / (self.measured.total() - self.measured.barrier);
        let shares = self.backlog_shares(&network);
        let total = shares.sum(Group::STALLS);
        let active_ns = self.period_ns * self.kernel.work.instructions / self.sms;
        let ramp = 1.0 + self.c.ramp_latencies * self.machine.latencies.dram_ns / active_ns;
        let mut ramps = PerStation::from_fn(|_| 1.0);
        let all = PerStation::from_fn(|station| match station {
            Station::Link | Station::L2 | Station::HotSlice | Station::Dram | Station::Host
                if shares[station] > 1e-4 =>
            {
                let to_full = MAX_MEASURED_LOAD * self.period_ns / network.demand_ns[station];
                let steady = ramp.min(to_full);
                ramps[station] = steady.max(1.0);
                steady
                    * (to_full / steady)
                        .powf((self.c.backlog_stretch * excess * shares[station] / total).min(1.0))
            }
            _ => 1.0,
        });
        [all, ramps]
    }

    pub(crate) fn empty_slots(&self, placement: &Placement) -> EmptySlots {
        let (kernel, slots) = (self.kernel, placement.slots);
        let blocks = kernel.work.blocks / placement.sms;
        // Over a few waves the last, partly empty one lowers the mean.
        let resident = if blocks > 4.0 * slots {
            slots
        } else {
            (blocks / (blocks / slots).ceil()).max(1.0)
        };
        let idle_ns = (resident * f64::from(kernel.work.block.warps()) - self.warps).max(0.0)
            * self.period_ns;
        let gap_cycles = Cycles(self.c.block_gap_cycles) * f64::from(blocks > slots);
        let gap_ns = gap_cycles / self.machine.clock_ghz * kernel.warps / kernel.work.instructions;
        EmptySlots {
            idle_ns,
            gap_ns: idle_ns.min(gap_ns),
        }
    }
}

/// Near 0 until `ratio` comes close to 1, and 1 from there on.
fn nearness(ratio: f64) -> f64 {
    ratio.min(1.0).powi(4)
}
