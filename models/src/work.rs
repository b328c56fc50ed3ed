//! What a launch asks of each hardware unit, in terms that do not depend on the GPU.
//!
//! Profilers give most loads as a percentage of the source GPU's peak. Multiplying that peak back
//! in gives instructions and bytes, which another GPU's rates can then divide.

use crate::gpu::Gpu;
use crate::model::{Profiled, Refusal};
use crate::occupancy::{BlockShape, THREADS_PER_WARP};
use crate::profile::{Counters, Metric};

pub(crate) const SECTOR_BYTES: f64 = 32.0;
pub(crate) const WARP: f64 = THREADS_PER_WARP as f64;
/// A wavefront is one pass through the L1's 32 banks of 4 bytes.
pub(crate) const WAVEFRONT_BYTES: f64 = 128.0;
pub(crate) const MIB: f64 = 1024.0 * 1024.0;
/// The share of L2 that is dirty when a streaming write ends: an H100 ends 22 MB short in 50 MiB.
pub(crate) const DIRTY_SHARE: f64 = 0.45;

/// No counter of a real launch comes near this; larger ones would overflow the models.
const MAX_COUNTER: f64 = 1e24;

/// One launch's work, summed over the GPU. Pipes are counted in warp instructions.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Work {
    pub duration_ns: f64,
    /// The SM clock during the launch.
    pub clock_ghz: f64,
    /// The SMs that the launch could use: fewer than the card's under a green context.
    pub sm_count: u32,
    pub blocks: f64,
    pub block: BlockShape,
    pub instructions: f64,
    pub alu: f64,
    /// FP32 and integer multiply-adds, those that take two passes counted twice.
    pub fma: f64,
    pub fp16: f64,
    pub fp64: f64,
    pub sfu: f64,
    pub lsu: f64,
    /// Tensor work as the FP16 FLOPs that would keep the source's pipe as busy.
    pub tensor_flops: f64,
    pub tensor_int8_ops: f64,
    pub tensor_fp64_flops: f64,
    pub l1_wavefronts: f64,
    pub l2_read_bytes: f64,
    pub l2_write_bytes: f64,
    pub dram_read_bytes: f64,
    pub dram_write_bytes: f64,
}

/// Counters read as non-negative numbers, a missing one as zero.
#[derive(Clone, Copy)]
pub(crate) struct Readings<'a>(pub &'a Counters);

impl Readings<'_> {
    pub fn get(self, metric: Metric) -> Option<f64> {
        self.0
            .get(metric)
            .map(|value| value.clamp(0.0, MAX_COUNTER))
    }

    pub fn count(self, metric: Metric) -> f64 {
        self.get(metric).unwrap_or(0.0)
    }

    /// A percentage of peak as a share. Counters from different passes can put it just above 1.
    pub fn share(self, metric: Metric) -> f64 {
        (self.count(metric) / 100.0).min(1.0)
    }
}

impl Work {
    pub fn of(profiled: Profiled) -> Result<Self, Refusal> {
        let counters = &profiled.launch.counters;
        check(counters)?;
        let c = Readings(counters);
        let p = &profiled.source.parameters;
        let duration_ns = c.count(Metric::DurationNs);
        // Averages are over all the card's SMs, also when the launch had only some.
        let active_cycles = c.count(Metric::SmCyclesActive) * f64::from(p.sm_count);
        let elapsed_cycles = c.count(Metric::SmCyclesElapsed) * f64::from(p.sm_count);
        let pipe = |metric, lanes: f64| c.share(metric) * active_cycles * lanes / WARP;

        let tensor_fp64 = c.share(Metric::TensorFp64Pct);
        let tensor_int = c.share(Metric::TensorIntPct);
        let tensor_half = (c.share(Metric::TensorPct) - tensor_fp64 - tensor_int)
            .max(c.share(Metric::TensorHalfPct));
        let (l2_read_bytes, l2_write_bytes) = l2_bytes(c);
        let (dram_read_bytes, dram_write_bytes) =
            dram_bytes(c, profiled.source, l2_read_bytes, l2_write_bytes);
        let launch_sms = c.get(Metric::LaunchSmCount).filter(|&count| count >= 1.0);
        Ok(Self {
            duration_ns,
            clock_ghz: clock_ghz(c)?,
            sm_count: launch_sms.map_or(p.sm_count, |count| p.sm_count.min(count as u32)),
            blocks: c.count(Metric::GridSize).ceil(),
            block: BlockShape {
                threads: c.count(Metric::BlockSize).round() as u32,
                registers_per_thread: c.count(Metric::RegistersPerThread).round() as u32,
                shared_bytes: (c.count(Metric::StaticSharedBytes)
                    + c.count(Metric::DynamicSharedBytes))
                .round() as u32,
            },
            instructions: c.count(Metric::WarpInstructions),
            alu: pipe(Metric::AluPct, p.int_lanes),
            fma: pipe(Metric::FmaPct, p.fp32_lanes).max(pipe(Metric::FmaBusyPct, p.fp32_lanes)),
            // An FP16 instruction works on two values a thread.
            fp16: pipe(Metric::Fp16Pct, p.fp16_lanes / 2.0)
                .max(pipe(Metric::FmaFp16Pct, p.fp16_lanes / 2.0)),
            fp64: pipe(Metric::Fp64Pct, p.fp64_lanes),
            sfu: pipe(Metric::SfuPct, p.sfu_lanes),
            lsu: pipe(Metric::LsuPct, p.lsu_lanes),
            tensor_flops: tensor_half * active_cycles * p.tensor_fp16_flops,
            tensor_int8_ops: tensor_int * active_cycles * p.tensor_int8_ops,
            tensor_fp64_flops: tensor_fp64 * active_cycles * p.tensor_fp64_flops,
            l1_wavefronts: c.share(Metric::L1WavefrontsPct) * elapsed_cycles * p.l1_bytes_per_cycle
                / WAVEFRONT_BYTES,
            l2_read_bytes,
            l2_write_bytes,
            dram_read_bytes,
            dram_write_bytes,
        })
    }

    /// The distinct bytes that the launch writes: those that reached DRAM, and those still dirty.
    pub fn written_bytes(&self, source: &Gpu) -> f64 {
        // A profiler's own writes are about 2 MB, so only more than that show that L2 overflowed.
        let overflowed = ((self.dram_write_bytes - 2e6) / 6e6).clamp(0.1, 1.0);
        let dirty = DIRTY_SHARE * source.parameters.l2_mib * MIB * overflowed;
        self.dram_write_bytes + (self.l2_write_bytes - self.dram_write_bytes).clamp(0.0, dirty)
    }

    /// The cycles for which the launch would keep one SM's tensor cores busy on `gpu`. A data
    /// type that they lack is done on the plain pipes.
    pub fn tensor_cycles(&self, gpu: &Gpu) -> f64 {
        let p = &gpu.parameters;
        // A multiply-add is two operations, and an integer lane does four on INT8 (`dp4a`).
        self.tensor_flops / p.tensor_fp16_flops.max(2.0 * p.fp16_lanes)
            + self.tensor_int8_ops / p.tensor_int8_ops.max(8.0 * p.int_lanes)
            + self.tensor_fp64_flops / p.tensor_fp64_flops.max(2.0 * p.fp64_lanes)
    }
}

fn check(counters: &Counters) -> Result<(), Refusal> {
    const POSITIVE: [Metric; 6] = [
        Metric::DurationNs,
        Metric::SmCyclesElapsed,
        Metric::SmCyclesActive,
        Metric::GridSize,
        Metric::BlockSize,
        Metric::WarpInstructions,
    ];
    let missing = counters.missing();
    if !missing.is_empty() {
        return Err(Refusal::MissingMetrics(missing));
    }
    for metric in POSITIVE {
        let value = counters.get(metric).unwrap_or(0.0);
        if !(1e-3..MAX_COUNTER).contains(&value) {
            let name = metric.name();
            return Err(Refusal::BadInput(format!(
                "{name} is {value}, which no launch has: profile it again"
            )));
        }
    }
    Ok(())
}

fn clock_ghz(c: Readings) -> Result<f64, Refusal> {
    let counted = c.count(Metric::SmCyclesElapsed) / c.count(Metric::DurationNs);
    let ghz = c
        .get(Metric::SmClockHz)
        .filter(|&hz| hz > 0.0)
        .map_or(counted, |hz| hz / 1e9);
    if !(0.01..20.0).contains(&ghz) {
        return Err(Refusal::BadInput(format!(
            "the SM clock comes to {ghz:.3e} GHz, which no GPU has: check the export's row of units"
        )));
    }
    Ok(ghz)
}

/// Bytes that the SMs read from and wrote to L2.
fn l2_bytes(c: Readings) -> (f64, f64) {
    let sectors = |metric| c.get(metric).map(|count| count * SECTOR_BYTES);
    let updates =
        (c.count(Metric::L2AtomicSectors) + c.count(Metric::L2ReductionSectors)) * SECTOR_BYTES;
    let written = c
        .get(Metric::PortWriteBytes)
        .or(sectors(Metric::L2WriteSectors).map(|bytes| bytes + updates));
    let written = written.unwrap_or(0.0);
    let read = c
        .get(Metric::PortReadBytes)
        .or(sectors(Metric::L2ReadSectors));
    let all = (c.count(Metric::L2Sectors) - c.count(Metric::L2FabricSectors)) * SECTOR_BYTES;
    (read.unwrap_or((all - written).max(0.0)), written)
}

/// Bytes read from and written to DRAM. A lone total is split as the L2's traffic is.
fn dram_bytes(c: Readings, source: &Gpu, l2_read_bytes: f64, l2_write_bytes: f64) -> (f64, f64) {
    if let (Some(read), Some(written)) =
        (c.get(Metric::DramReadBytes), c.get(Metric::DramWriteBytes))
    {
        return (read, written);
    }
    let gbps = c.get(Metric::DramBytesPerSecond).map(|rate| rate / 1e9);
    let total = gbps.unwrap_or(c.share(Metric::DramPct) * source.parameters.dram_gbps)
        * c.count(Metric::DurationNs);
    let written = total * l2_write_bytes / (l2_read_bytes + l2_write_bytes).max(1.0);
    (total - written, written)
}
