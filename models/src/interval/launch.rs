//! A whole launch's time on one GPU: the last SM's, and what all SMs share.

use super::digest::Digest;
use super::hierarchy::{self, Outcome};
use super::intervals::Timeline;
use super::machine::Machine;
use super::memory::{Demands, Memory, Unit, sum};
use super::opcode::Pipe;
use super::placement::Share;
use super::sm::{Sm, Stack, Timing};
use crate::counters::{Counter, Counters};
use crate::model::{Refusal, Target};

/// A unit that is busy for less than this share of the time is not called the bottleneck.
const SATURATED: f64 = 0.5;

/// From cold caches the first access finds no translation, and the last two levels of the page table
/// come from DRAM, one after the other. This is an estimate.
const PAGE_WALK_READS: f64 = 2.0;

pub(super) struct TracedLaunch {
    pub time_ns: f64,
    pub clock_ghz: f64,
    /// All but the IPC.
    pub counters: Counters,
    pub bottleneck: &'static str,
    /// What the GPU lacks to run this very code.
    pub lacks: Option<&'static str>,
    pub stack: Stack,
}

impl TracedLaunch {
    pub(super) fn on(
        digest: &Digest,
        target: &Target,
        fold: Option<usize>,
    ) -> Result<Self, Refusal> {
        let mut machine = Machine::new(digest, target, fold)?;
        let outcomes = hierarchy::simulate(digest, &machine);
        let mut run = Run::on(digest, &machine, &outcomes);
        let physical_sms = f64::from(target.gpu.physical_sm_count) / target.gpu.parts;
        let capped_ghz = run.power_capped_ghz(&machine, physical_sms);
        if capped_ghz < machine.clock_ghz {
            machine.clock_ghz = capped_ghz;
            run = Run::on(digest, &machine, &outcomes);
        }
        // Before its first instruction that needs them, an SM fetches the kernel's arguments.
        let mut cycles = machine.l2_latency_cycles() + run.cycles;
        if digest.code.iter().any(|code| code.lines > 0) {
            cycles += PAGE_WALK_READS * (machine.l2_latency_cycles() + machine.miss_cycles());
        }
        let time_ns = machine.p.launch_overhead_ns + cycles / machine.clock_ghz;
        Ok(Self {
            time_ns,
            clock_ghz: machine.clock_ghz,
            counters: hierarchy::counters(digest, &outcomes)
                .with(Counter::WarpInstructions, digest.warp_instructions as f64)
                .with(Counter::OccupancyPercent, run.occupancy_percent(&machine)),
            bottleneck: run.bottleneck(time_ns * machine.clock_ghz),
            lacks: digest
                .code
                .iter()
                .find_map(|code| machine.lacks(code.operation.kind)),
            stack: run.timing.stack,
        })
    }
}

struct Run {
    cycles: f64,
    timing: Timing,
    /// The last SM's whole work over what was timed.
    scale: f64,
    /// The whole GPU's demands, and the time that it takes to start all blocks.
    traffic: Demands,
    launch_cycles: f64,
}

impl Run {
    fn on(digest: &Digest, machine: &Machine, outcomes: &[Outcome]) -> Self {
        let clusters = &digest.clusters;
        let memory = Memory::new(machine, digest, outcomes);
        let timeline = |warp| Timeline::of(warp, digest, machine, &memory);
        let timelines: Vec<_> = clusters.representatives.iter().map(timeline).collect();
        let share = Share::of(clusters, &timelines, machine, digest.header.blocks());

        let traffic = memory.all_traffic();
        let warps = share
            .blocks
            .iter()
            .flat_map(|&block| clusters.warps_of(block));
        let own = sum(warps.map(|(_, cluster)| timelines[cluster].demands));
        // A shared unit gives this SM its part of the traffic, and no less than an even part.
        let slowdown =
            std::array::from_fn(|unit| match own[unit] * share.warp_share * share.scale {
                own if unit < Unit::FIRST_SHARED || own == 0.0 => 1.0,
                own => (traffic[unit] / own).min(machine.sms.into()),
            });

        let timing = Sm::new(machine, clusters, &timelines, &share, slowdown).run();
        let launch_cycles = digest.header.blocks() as f64 * machine.block_launch_cycles();
        let shared = traffic[Unit::FIRST_SHARED..].iter().copied();
        Self {
            cycles: shared
                .fold(launch_cycles, f64::max)
                .max(timing.cycles * share.scale),
            timing,
            scale: share.scale,
            traffic,
            launch_cycles,
        }
    }

    /// Power goes as activity × f³, so a card that holds some clock with a pipe always busy holds
    /// that clock over the cube root of the pipe's use. SMs outside a partition draw no power.
    fn power_capped_ghz(&self, machine: &Machine, physical_sms: f64) -> f64 {
        let share_of_card = f64::from(machine.sms) / physical_sms;
        let capped_mhz = |pipe: Pipe, dense_mhz: f64| {
            let busy = self.timing.pipe_cycles[pipe as usize] * self.scale / self.cycles;
            dense_mhz / (busy * share_of_card).cbrt()
        };
        let fp32_mhz = capped_mhz(Pipe::Fp32, machine.p.fp32_clock_mhz);
        fp32_mhz.min(capped_mhz(Pipe::Tensor, machine.p.tensor_clock_mhz)) / 1e3
    }

    fn occupancy_percent(&self, machine: &Machine) -> f64 {
        let warps = self.timing.warp_cycles / self.timing.cycles;
        (100.0 * warps / f64::from(machine.p.max_warps_per_sm)).min(100.0)
    }

    fn bottleneck(&self, whole_cycles: f64) -> &'static str {
        let timing = &self.timing;
        let in_sm = [("issue", timing.issue_cycles)]
            .into_iter()
            .chain(Pipe::NAMES.into_iter().zip(timing.pipe_cycles))
            .chain(
                Unit::NAMES
                    .into_iter()
                    .zip(timing.unit_cycles)
                    .take(Unit::FIRST_SHARED),
            )
            .map(|(name, cycles)| (name, cycles * self.scale));
        let shared = Unit::NAMES
            .into_iter()
            .zip(self.traffic)
            .skip(Unit::FIRST_SHARED);
        let loads = in_sm.chain(shared).chain([("launch", self.launch_cycles)]);
        let busiest = loads.max_by(|a, b| a.1.total_cmp(&b.1));
        busiest
            .filter(|load| load.1 >= SATURATED * whole_cycles)
            .map_or("latency", |load| load.0)
    }
}
