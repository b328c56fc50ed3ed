//! From a launch's demands and its habits of queueing to the network of one SM.

use super::constants::Constants;
use super::machine::Latencies;
use super::network::{Group, Network, PerStation, Station};
use crate::quantity::{Ghz, Ns};

/// The stations in memory are never quite full: requests back up into the SMs before that.
const MAX_MEMORY_LOAD: f64 = 0.995;
/// Blocks are launched at even intervals, so few wait until the launcher is full.
const LAUNCH_BURST: f64 = 0.1;
/// The share by which a load's latency grows when the links from L2 are half busy: `calibrate`'s curve on an H100.
const LINK_KNEE: f64 = 0.02;
/// The hottest L2 slice has one queue for all SMs, of which each has only a part.
const HOT_SLICE_SHARE: f64 = 0.1;

/// A launch on one GPU: demands for each warp instruction, those of shared units being for the
/// whole GPU.
#[derive(Debug, Clone, Copy)]
pub(super) struct Machine {
    pub demand_ns: PerStation<Ns>,
    pub latencies: Latencies,
    pub clock_ghz: Ghz,
    pub schedulers: f64,
    pub narrow_fp64: bool,
    /// What starting blocks takes of one SM, however few others want blocks too.
    pub sm_launch_ns: Ns,
}

/// How a launch's warps queue, beside the model's average launch.
#[derive(Debug, Clone, Copy)]
pub(super) struct Queueing {
    /// Times that a warp waits out a load's whole latency, for each instruction.
    pub trips: f64,
    pub pipe_scale: f64,
    pub unit_scale: f64,
    pub memory_scale: PerStation<f64>,
    pub launch_scale: f64,
    /// The further burst of stations at which more warps wait than their own queues hold.
    pub backlog: PerStation<f64>,
}

impl Queueing {
    pub(crate) fn unscaled(trips: f64) -> Self {
        Self {
            trips,
            pipe_scale: 1.0,
            unit_scale: 1.0,
            memory_scale: PerStation::from_fn(|_| 1.0),
            launch_scale: 1.0,
            backlog: PerStation::default(),
        }
    }

    pub(super) fn shrink(&mut self, factor: f64) {
        self.pipe_scale *= factor;
        self.unit_scale *= factor;
        self.backlog.scale(Group::STALLS, factor);
        self.memory_scale.scale(Group::MEMORY, factor);
    }

    /// The network of one SM that runs `warps` warps while `sms` SMs share the memory system.
    pub(super) fn network(
        &self,
        machine: &Machine,
        warps: f64,
        sms: f64,
        c: &Constants,
    ) -> Network {
        let warps = warps.max(1.0);
        let mut n = Network {
            demand_ns: machine.demand_ns,
            ..Network::default()
        };
        // A warp stays with its scheduler, so fewer warps than schedulers leave pipes unused.
        let schedulers = machine.schedulers.min(warps);
        n.demand_ns
            .scale(Group::PIPES, machine.schedulers / schedulers);
        if machine.narrow_fp64 {
            // That unit is the whole SM's.
            n.demand_ns[Station::Fp64] = machine.demand_ns[Station::Fp64];
        }
        n.demand_ns.scale(Group::SHARED, sms);
        n.demand_ns[Station::Launch] = n.demand_ns[Station::Launch].max(machine.sm_launch_ns);

        // Schweitzer's approximation where `burst` is 1. Whatever it is, a full station has all
        // the other customers waiting.
        let mut finite = |group: Group, servers: f64, burst: f64| {
            let customers = warps / servers;
            // No more can be ahead of a warp than there are.
            let burst = burst.min(customers);
            for station in group.stations() {
                n.service_ns[station] =
                    burst * servers * (1.0 - 1.0 / customers) * n.demand_ns[station];
                n.seen[station] = (1.0 - burst / customers).max(0.0);
            }
        };
        finite(Group::PIPES, schedulers, c.pipe_burst * self.pipe_scale);
        finite(Group::SM_UNITS, 1.0, c.unit_burst * self.unit_scale);

        // In memory a warp has several requests at once, and each of its trips grows with the load.
        let l = &machine.latencies;
        let latency_ns = self.trips * l.load_ns();
        let burst = c.memory_burst * warps.sqrt();
        let knees = [
            (Station::PortRead, 1.0, c.dram_knee * l.beyond_l1),
            (Station::PortWrite, 1.0, c.dram_knee * l.beyond_l1),
            (Station::Link, 1.0, LINK_KNEE * l.beyond_l1),
            (Station::L2, 1.0, c.l2_knee * l.beyond_l1),
            (Station::HotSlice, HOT_SLICE_SHARE, c.l2_knee * l.beyond_l1),
            (Station::Dram, 1.0, c.dram_knee * l.beyond_l2),
            (Station::Host, 1.0, c.dram_knee * l.from_host),
        ];
        for (station, share, knee) in knees {
            n.service_ns[station] = self.memory_scale[station]
                * share
                * (burst * n.demand_ns[station] + knee * latency_ns);
            n.seen[station] = MAX_MEMORY_LOAD;
        }
        for station in Group::PAST_PIPES.stations() {
            n.service_ns[station] += self.backlog[station] * n.demand_ns[station];
        }
        n.service_ns[Station::Launch] =
            self.launch_scale * LAUNCH_BURST * n.demand_ns[Station::Launch];
        n.seen[Station::Launch] = MAX_MEMORY_LOAD;
        n
    }
}
