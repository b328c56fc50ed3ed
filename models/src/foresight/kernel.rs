//! What ForeSight infers about a launch from its counters, before any target is known.

use std::f64::consts::SQRT_2;

use super::constants::Constants;
use super::units::Units;
use crate::gpu::{Gpu, Parameters};
use crate::model::Profiled;
use crate::profile::Metric;
use crate::quantity::{Bytes, BytesPerCycle, Cycles, Gbps, Ghz};
use crate::work::{Instruction, Readings, SECTOR, Unit, WARP, WAVEFRONT, Work};

/// The output of one block of a tensor-core GEMM, in 16-bit values. Its accumulators take from a quarter to
/// half of an SM's registers, as 128 × 128 or 128 × 256, and this is the geometric mean.
pub(super) const TILE_BYTES: Bytes = Bytes(128.0 * 128.0 * SQRT_2 * 2.0);

/// Cycles of the SM's crossbar port for a request that carries no data: `calibrate`'s copy on small partitions.
const REQUEST_CYCLES: f64 = 1.25;

/// Addresses are hashed, and chance alone leaves the busiest channel up to this far above the mean.
const CHANNEL_NOISE: f64 = 1.15;

/// How a kernel comes by its launch shape, and so what it would be on another card.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Matrix {
    /// Not a GEMM.
    No,
    /// Register-tiled FP32: most instructions are multiply-adds on tiles from shared memory.
    Fp32,
    /// On the tensor cores, with `mma`.
    Tensor,
    /// On the tensor cores, with `wgmma` or `tcgen05`.
    Asynchronous,
}

/// A launch's work and habits. Counts are totals over the GPU.
#[derive(Debug, Clone, Copy)]
pub(super) struct Kernel {
    pub work: Work,
    pub warps: f64,
    /// A thread's work, over what it had when it was profiled.
    pub passes: f64,
    /// The shared memory that an SM is made to keep; none where it keeps what its blocks need.
    pub carve_out_bytes: Option<Bytes>,
    /// Cycles in which an SM held a warp.
    pub active_cycles: Cycles,
    pub cluster_blocks: u32,
    pub matrix: Matrix,
    /// Whether it is a GEMM that keeps the tensor cores as busy as a library's does.
    pub is_dense_gemm: bool,
    pub uses_tma: bool,
    /// The tiles that a persistent matrix kernel's clusters take from a queue, if it has one.
    pub queued_tiles: Option<f64>,
    /// Whether its blocks evened their work out between them, as those that take it from a queue do.
    pub shares_work: bool,
    /// Cycles in which a scheduler picked a warp and could not dispatch it.
    pub dispatch_stalls: f64,
    /// Multiply-adds that took the half of the FP32 pipe that also does integers.
    pub fma_heavy: f64,
    /// Cycles of the address unit, which on Hopper also serves constant loads.
    pub address_cycles: Cycles,
    /// Wavefronts through the L1's data stage or its write-back, whichever are more.
    pub l1_wavefronts: f64,
    /// Warp instructions that load global or local memory.
    pub loads: f64,
    /// Bytes that those loads asked of L1.
    pub load_bytes: Bytes,
    /// Atomics that wait for an answer, in sectors.
    pub atomic_sectors: f64,
    /// Cycles in which SMs sent a request or a sector to the crossbar, 32 bytes wide.
    pub port_write_cycles: Cycles,
    pub l2: L2Load,
    /// What the hottest DRAM channel moves beyond the mean. More channels do not share it out.
    pub channel_excess_bytes: Bytes,
    /// The SMs that are active while a given one is; 0 if the counters do not tell.
    pub overlapping_sms: f64,
    /// From 0 for contiguous accesses to 1 for lone sectors that each go to DRAM.
    pub scatter: f64,
}

/// Busy cycles of L2 slices.
#[derive(Debug, Clone, Copy)]
pub(super) struct L2Load {
    pub tags: SliceLoad,
    pub input: SliceLoad,
    pub atomics: SliceLoad,
    /// The bytes that L2 sends for each that an SM receives: below 1 where a read is multicast.
    pub output_share: f64,
    /// The share of the traffic that only passes between the source's partitions.
    pub fabric_share: f64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct SliceLoad {
    /// Over all slices.
    pub total_cycles: Cycles,
    /// What the hottest slice has beyond the mean. More slices do not share it out.
    pub excess_cycles: Cycles,
}

impl Kernel {
    /// `p` describes the source as the launch ran on it.
    pub(super) fn of(
        profiled: Profiled,
        work: Work,
        p: &Parameters,
        constants: &Constants,
        per_unit: bool,
    ) -> Self {
        let c = Readings(&profiled.launch.counters);
        let active_cycles = Cycles(c.count(Metric::SmCyclesActive)) * f64::from(p.sm_count);
        let elapsed_cycles = Cycles(c.count(Metric::SmCyclesElapsed)) * f64::from(p.sm_count);

        // TMA's copies go past L1, whose hit rate is then that of a few other loads.
        let uses_tma = c.count(Metric::TmaPct) > 0.0;
        let missed = (1.0 - c.share(Metric::L1HitPct) * f64::from(!uses_tma)).max(0.01);
        let l1_bytes = c
            .get(Metric::L1Sectors)
            .map_or(work.l2_read_bytes / missed, |sectors| sectors * SECTOR);
        let load_bytes = (l1_bytes - work.l2_write_bytes)
            .max(0.1 * l1_bytes)
            .max(work.l2_read_bytes)
            + Bytes::ONE;
        // Without a count, a load is taken to be 8 bytes a thread.
        let counted_loads = c
            .get(Metric::GlobalLoadRequests)
            .map(|global| global + c.count(Metric::LocalLoadRequests));
        let writeback =
            c.share(Metric::L1WritebackPct) * elapsed_cycles * BytesPerCycle(p.l1_bytes_per_cycle)
                / WAVEFRONT;
        let data_cycles = Cycles(work.l2_write_bytes / SECTOR);
        let port_write_cycles = c.get(Metric::PortRequestsPct).map_or(data_cycles, |_| {
            let cycles = c.share(Metric::PortRequestsPct) * elapsed_cycles;
            let requests = (cycles - data_cycles).or_zero();
            cycles + (REQUEST_CYCLES - 1.0) * requests
        });
        let units = Units {
            launch: profiled.launch,
            per_unit,
        };
        let l2 = L2Load::of(&work, p, units);
        let hottest_channel =
            units.hottest(Metric::DramPct, Metric::DramPctMax, "dram__cycles_active");
        let cluster_blocks = (c.count(Metric::ClusterSize) as u32).max(1);
        let matrix = matrix(&work, p, elapsed_cycles);
        Self {
            work,
            warps: work.blocks * f64::from(work.block.warps()),
            passes: 1.0,
            carve_out_bytes: None,
            active_cycles,
            cluster_blocks,
            matrix,
            is_dense_gemm: is_dense_gemm(&work, profiled.source, elapsed_cycles),
            queued_tiles: queued_tiles(c, &work, matrix, cluster_blocks.into()),
            shares_work: shares_work(c, &work, profiled.source, active_cycles),
            uses_tma,
            dispatch_stalls: c.count(Metric::StallDispatchStall).min(1.0) * work.instructions,
            fma_heavy: c.share(Metric::FmaHeavyPct) * elapsed_cycles.0 * p.fp32_lanes / 2.0 / WARP,
            address_cycles: c.share(Metric::AduPct) * active_cycles,
            l1_wavefronts: work.l1_wavefronts.max(writeback),
            loads: counted_loads.unwrap_or(work.lsu.min(l1_bytes / (Bytes(8.0) * WARP))),
            load_bytes,
            atomic_sectors: c.count(Metric::L2AtomicSectors),
            port_write_cycles,
            l2,
            channel_excess_bytes: (hottest_channel - CHANNEL_NOISE * c.share(Metric::DramPct))
                .max(0.0)
                * work.duration_ns
                * Gbps(p.dram_gbps)
                / f64::from(p.dram_channels),
            overlapping_sms: units.overlap() * f64::from(p.sm_count),
            scatter: scatter(c, &work, &l2, constants),
        }
    }

    /// How `gpu` issues the MMAs. A library has a GEMM for each kind of tensor core.
    pub(crate) fn instruction_on(&self, source: &Gpu, gpu: &Gpu) -> Instruction {
        let is_other = gpu.compute_capability.major != source.compute_capability.major;
        if is_other && self.is_dense_gemm {
            Instruction::Asynchronous
        } else {
            self.work.tensor.instruction
        }
    }
}

/// Attention is told from a GEMM by its exponentials.
fn is_dense_gemm(work: &Work, source: &Gpu, elapsed_cycles: Cycles) -> bool {
    const TENSOR_LOAD: f64 = 0.6;
    const SFU_LOAD: f64 = 0.03;
    let sfu_cycles = Cycles(work.sfu * WARP / source.parameters.sfu_lanes);
    work.tensor.cycles(source, work.tensor.instruction)[Unit::Tensor] > TENSOR_LOAD * elapsed_cycles
        && sfu_cycles < SFU_LOAD * elapsed_cycles
}

fn matrix(work: &Work, p: &Parameters, elapsed_cycles: Cycles) -> Matrix {
    // A library's GEMM keeps the pipe busier than this, unless it has too few tiles for the SMs.
    const FP32_LOAD: f64 = 0.4;
    let used_cycles =
        elapsed_cycles * (work.blocks.min(work.sm_count.into()) / f64::from(p.sm_count));
    // An 8 × 8 tile of accumulators with its operands needs about 100 registers.
    const TILE_REGISTERS: u32 = 96;
    let fma_share = work.fma / work.instructions;
    if work.tensor.instruction == Instruction::Asynchronous {
        Matrix::Asynchronous
    } else if work.tensor.has_mma() {
        Matrix::Tensor
    } else if fma_share > 0.6
        && Cycles(work.fma * WARP / p.fp32_lanes) > FP32_LOAD * used_cycles
        && work.block.registers_per_thread >= TILE_REGISTERS
        && work.block.shared_bytes >= 4096
    {
        Matrix::Fp32
    } else {
        Matrix::No
    }
}

/// Equal blocks would leave many SMs idle in a last wave that is nearly empty. If all were active to
/// the end all the same, the late blocks found little left to do.
fn shares_work(c: Readings, work: &Work, source: &Gpu, active_cycles: Cycles) -> bool {
    const UNEVEN_BELOW: f64 = 0.9;
    let (sms, slots) = (
        f64::from(work.sm_count),
        work.block.blocks_per_sm(source).unwrap_or(1),
    );
    let if_equal = work.blocks / sms / (work.blocks / sms).ceil();
    let longest = c
        .get(Metric::SmCyclesActiveMax)
        .filter(|&cycles| cycles > 0.0);
    work.blocks > sms * f64::from(slots)
        && if_equal < UNEVEN_BELOW
        && longest
            .is_some_and(|longest| 1.0 - active_cycles.0 / sms / longest < (1.0 - if_equal) / 4.0)
}

/// A cluster starts on a tile of its own, and takes each further one with an atomic. Where those
/// were not counted, the size of the output stands in.
fn queued_tiles(c: Readings, work: &Work, matrix: Matrix, cluster_blocks: f64) -> Option<f64> {
    let sms = f64::from(work.sm_count);
    let is_persistent = matrix == Matrix::Asynchronous && (0.85 * sms..=sms).contains(&work.blocks);
    let clusters = work.blocks / cluster_blocks;
    let tiles = match c.get(Metric::L2AtomicSectors) {
        Some(taken) => clusters + taken,
        None => work.l2_write_bytes / TILE_BYTES / cluster_blocks,
    };
    Some(tiles.ceil()).filter(|&tiles| is_persistent && tiles > 2.0 * clusters)
}

/// Few sectors for each tag lookup mean lone sectors. They cost DRAM a row each only if they miss,
/// and hits in L1 show that a thread goes on to their neighbours.
fn scatter(c: Readings, work: &Work, l2: &L2Load, constants: &Constants) -> f64 {
    let contiguous = constants.contiguous_sectors.max(1.1);
    let sectors_per_lookup = c.count(Metric::L2Sectors) / l2.tags.total_cycles.0.max(1.0);
    let lone = ((contiguous - sectors_per_lookup) / (contiguous - 1.0)).clamp(0.0, 1.0);
    let missed = (work.dram_read_bytes + work.dram_write_bytes)
        / (work.l2_read_bytes + work.l2_write_bytes).max(Bytes::ONE);
    let reads = work.l2_read_bytes / (work.l2_read_bytes + work.l2_write_bytes).max(Bytes::ONE);
    lone * missed.min(1.0) * (1.0 - c.share(Metric::L1HitPct) * reads)
}

impl L2Load {
    fn of(work: &Work, p: &Parameters, units: Units) -> Self {
        let c = Readings(&units.launch.counters);
        let cycles = c
            .get(Metric::L2CyclesElapsed)
            .map_or(work.duration_ns * Ghz::from_mhz(p.l2_clock_mhz), Cycles);
        let load = |mean: Metric, most: Metric, counter: &str| {
            let hottest = units.hottest(mean, most, counter);
            SliceLoad {
                total_cycles: c.share(mean) * cycles * f64::from(p.l2_slices),
                excess_cycles: (hottest - c.share(mean)).max(0.0) * cycles,
            }
        };
        Self {
            tags: load(Metric::L2TagPct, Metric::L2TagPctMax, "lts__t_tag_requests"),
            input: load(
                Metric::L2InputPct,
                Metric::L2InputPctMax,
                "lts__xbar2lts_cycles_active",
            ),
            atomics: load(
                Metric::L2AtomicPct,
                Metric::L2AtomicPctMax,
                "lts__d_atomic_input_cycles_active",
            ),
            output_share: (c
                .get(Metric::L2ReadSectors)
                .zip(c.get(Metric::PortReadBytes)))
            .map_or(1.0, |(sent, received)| {
                (sent * SECTOR / Bytes(received.max(1.0))).min(1.0)
            }),
            fabric_share: (c.count(Metric::L2FabricSectors) / c.count(Metric::L2Sectors).max(1.0))
                .min(0.5),
        }
    }
}
