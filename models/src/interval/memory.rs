//! What a transfer costs on its way from an SM to DRAM, in SM cycles.

use super::clusters::Step;
use super::digest::Digest;
use super::hierarchy::{self, Outcome};
use super::machine::Machine;
use super::opcode::{Access, Direction, Kind};
use crate::work::{SECTOR_BYTES, WARP, WAVEFRONT_BYTES};

/// A texture unit filters four threads' samples a cycle.
const TEXTURE_PASSES: f64 = 8.0;

/// The slowest of n lines takes longer than one by this share of the latency × (√n − 1), for a hit
/// in L2 and for what a miss adds. `scripts/interval/latency_tail.cu` measured it on an H100, up
/// to 32 lines. A spread has an end, so no more count than twice that.
const L2_TAIL: f64 = 0.035;
const DRAM_TAIL: f64 = 0.12;
const TAIL_LINES: f64 = 64.0;

/// A load from another block's shared memory, on an H800 (Luo et al., IPDPS 2024).
const REMOTE_SHARED_CYCLES: f64 = 180.0;

/// A unit on the way to memory. The first three belong to an SM, the others to the whole GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    L1,
    /// The SM's port to the crossbar, for requests and written data.
    Outbound,
    Inbound,
    /// The slices' intake of requests and written data, and their output of data.
    L2Input,
    L2Output,
    /// The L2 slice that has the most atomics to do.
    AtomicSlice,
    Dram,
}

impl Unit {
    pub(crate) const COUNT: usize = 7;
    pub(crate) const FIRST_SHARED: usize = Self::L2Input as usize;
    pub(super) const NAMES: [&str; Self::COUNT] =
        ["l1", "crossbar", "crossbar", "l2", "l2", "l2", "dram"];
}

/// The cycles for which something keeps each [`Unit`] busy.
pub(super) type Demands = [f64; Unit::COUNT];

pub(super) fn sum(demands: impl Iterator<Item = Demands>) -> Demands {
    let add = |total: Demands, more: Demands| std::array::from_fn(|unit| total[unit] + more[unit]);
    demands.fold(Demands::default(), add)
}

/// One GPU's memory system under one launch.
pub(super) struct Memory<'a> {
    machine: &'a Machine,
    digest: &'a Digest,
    outcomes: &'a [Outcome],
    /// The share of all atomics that the busiest slice gets.
    atomic_skew: f64,
    dram_bytes_per_cycle: f64,
}

impl<'a> Memory<'a> {
    pub(super) fn new(machine: &'a Machine, digest: &'a Digest, outcomes: &'a [Outcome]) -> Self {
        let p = &machine.p;
        let mut slices = vec![0; p.l2_slices as usize];
        for (group, packets) in digest.atomic_packets.iter().enumerate() {
            slices[group % p.l2_slices as usize] += packets;
        }
        let busiest = slices.iter().copied().max().unwrap_or(0);
        let total = |share: fn(&Outcome) -> f64| hierarchy::sectors(digest, outcomes, share);
        let (read, written) = (total(|o| o.dram_reads), total(|o| o.dram_writes));
        // The bus turns round most often when reads and writes are equal in number.
        let mixing = 4.0 * read * written / (read + written).max(1.0).powi(2);
        let efficiency = p.dram_efficiency * (1.0 - p.dram_turnaround_loss * mixing);
        Self {
            machine,
            digest,
            outcomes,
            atomic_skew: busiest as f64 / slices.iter().sum::<u64>().max(1) as f64,
            dram_bytes_per_cycle: p.dram_gbps * efficiency / machine.clock_ghz,
        }
    }

    /// The unloaded latency of a step that goes through the load/store path, and its demands.
    /// With it, its warp has asked for `lines` since it last waited.
    pub(super) fn transfer(&self, step: Step, lines: u32) -> (f64, Demands) {
        let (p, site) = (&self.machine.p, step.site as usize);
        let (mut demands, mut passes) = (Demands::default(), f64::from(step.passes).max(1.0));
        let latency = match self.digest.code[site].operation.kind {
            Kind::Memory(access) if step.lines > 0 => {
                demands = self.traffic(site, access, step.lines.into(), step.packets.into());
                match access.direction {
                    Direction::Store => p.l1_latency_cycles,
                    _ => self.latency(&self.outcomes[site], lines),
                }
            }
            Kind::Memory(_) if self.digest.code[site].is_remote => REMOTE_SHARED_CYCLES,
            Kind::Texture => {
                passes = TEXTURE_PASSES;
                self.machine.l2_latency_cycles()
            }
            Kind::Fence => self.machine.l2_latency_cycles(),
            _ => p.shared_latency_cycles,
        };
        let array_cycles = passes * WAVEFRONT_BYTES / p.l1_bytes_per_cycle;
        demands[Unit::L1 as usize] = array_cycles.max(WARP / p.lsu_lanes);
        (latency, demands)
    }

    /// What the whole launch demands beyond L1.
    pub(crate) fn all_traffic(&self) -> Demands {
        let sites = self.digest.code.iter().enumerate();
        sum(sites.filter_map(|(site, code)| match code.operation.kind {
            Kind::Memory(access) => {
                Some(self.traffic(site, access, code.lines as f64, code.packets as f64))
            }
            _ => None,
        }))
    }

    fn traffic(&self, site: usize, access: Access, lines: f64, packets: f64) -> Demands {
        let (p, code, outcome) = (
            &self.machine.p,
            &self.digest.code[site],
            &self.outcomes[site],
        );
        let (requests, sectors) = (lines * outcome.lines_to_l2, packets * outcome.sectors_to_l2);
        // A slice takes a request or a written sector a cycle from the crossbar.
        let (read, written, slice_cycles) = match access.direction {
            Direction::Load => (sectors, 0.0, requests),
            _ => (0.0, sectors, sectors),
        };
        let input_cycles = slice_cycles / f64::from(p.l2_slices);
        let output_cycles = read * SECTOR_BYTES * p.l2_clock_mhz / (self.machine.l2_gbps * 1e3);
        let l2_cycle = self.machine.cycles_per_l2_cycle();
        let scattered =
            code.scattered_lines as f64 / code.lines.max(1) as f64 * (1.0 - outcome.completed);
        // Repeated packets of an atomic touch no more sectors.
        let dram_sectors = packets * code.sectors as f64 / code.packets.max(1) as f64
            * (outcome.dram_reads + outcome.dram_writes)
            * (1.0 + scattered * (p.dram_scatter_slowdown - 1.0));

        let mut demands = Demands::default();
        let mut demand = |unit: Unit, cycles| demands[unit as usize] = cycles;
        let write_cycles = written * SECTOR_BYTES / p.sm_write_bytes_per_cycle;
        demand(Unit::Outbound, requests.max(write_cycles));
        demand(
            Unit::Inbound,
            read * SECTOR_BYTES / p.sm_read_bytes_per_cycle,
        );
        demand(Unit::L2Input, input_cycles * l2_cycle);
        demand(Unit::L2Output, output_cycles * l2_cycle);
        demand(
            Unit::Dram,
            dram_sectors * SECTOR_BYTES / self.dram_bytes_per_cycle,
        );
        if access.direction == Direction::Atomic {
            // A slice does a packet of 32-bit atomics in one of its cycles.
            let cycles = packets * f64::from(access.registers) * self.atomic_skew;
            demand(Unit::AtomicSlice, cycles * l2_cycle);
        }
        demands
    }

    /// A warp waits for the slowest of its `lines`, and their latencies vary.
    fn latency(&self, outcome: &Outcome, lines: u32) -> f64 {
        let (p, l2) = (&self.machine.p, self.machine.l2_latency_cycles());
        let miss = self.machine.miss_cycles();
        let beyond_l1 = f64::from(lines) * outcome.lines_to_l2;
        let tail = beyond_l1.clamp(1.0, TAIL_LINES).sqrt() - 1.0;
        let (l2, miss) = (l2 * (1.0 + L2_TAIL * tail), miss * (1.0 + DRAM_TAIL * tail));
        let by_level = [p.l1_latency_cycles, l2, l2 + miss / 2.0, l2 + miss];
        let weighted = by_level.iter().zip(outcome.waits_for);
        weighted.map(|(cycles, share)| cycles * share).sum()
    }
}
