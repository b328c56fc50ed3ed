//! What a launch asks of each hardware unit, in terms that do not depend on the GPU.
//!
//! Profilers give most loads as a percentage of the source GPU's peak. Multiplying that peak back
//! in gives instructions and bytes, which another GPU's rates can then divide.

mod as_run;
mod tensor;

pub(crate) use as_run::{AsRun, SAME_CLOCK};
pub(crate) use tensor::{Instruction, TensorType, TensorWork, Unit};

use crate::gpu::{Gpu, PARTITION_GROUP_SMS, Parameters};
use crate::model::{Profiled, Refusal};
use crate::occupancy::{BlockShape, THREADS_PER_WARP};
use crate::profile::{Counters, Launch, Metric};
use crate::quantity::{Bytes, BytesPerCycle, Cycles, Ghz, Ns};

pub(crate) const SECTOR_BYTES: f64 = 32.0;
pub(crate) const WARP: f64 = THREADS_PER_WARP as f64;
/// A wavefront is one pass through the L1's 32 banks of 4 bytes.
pub(crate) const WAVEFRONT_BYTES: f64 = 128.0;
pub(crate) const SECTOR: Bytes = Bytes(SECTOR_BYTES);
pub(crate) const WAVEFRONT: Bytes = Bytes(WAVEFRONT_BYTES);
/// Lookups in an L2 of two partitions for each sector that DRAM gives: half come through the other.
const PARTITIONED_LOOKUPS: f64 = 1.5;
/// The share of L2 that is dirty when a streaming write ends: an H100 ends 22 MB short in 50 MiB.
pub(crate) const DIRTY_SHARE: f64 = 0.45;

/// No counter of a real launch comes near this; larger ones would overflow the models.
const MAX_COUNTER: f64 = 1e24;

/// One launch's work, summed over the GPU. Pipes are counted in warp instructions.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Work {
    pub duration_ns: Ns,
    /// The SM clock during the launch.
    pub clock_ghz: Ghz,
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
    pub tensor: TensorWork,
    pub l1_wavefronts: f64,
    pub l2_read_bytes: Bytes,
    pub l2_write_bytes: Bytes,
    pub dram_read_bytes: Bytes,
    pub dram_write_bytes: Bytes,
    /// Bytes of the host's memory, which go over the link.
    pub host_read_bytes: Bytes,
    pub host_write_bytes: Bytes,
    /// The device memory that the program held; 0 if that is not known.
    pub memory_bytes: Bytes,
}

/// Counters read as non-negative numbers, a missing one as zero.
#[derive(Clone, Copy)]
pub(crate) struct Readings<'a>(pub &'a Counters);

impl Readings<'_> {
    pub(crate) fn get(self, metric: Metric) -> Option<f64> {
        self.0
            .get(metric)
            .map(|value| value.clamp(0.0, MAX_COUNTER))
    }

    pub(crate) fn count(self, metric: Metric) -> f64 {
        self.get(metric).unwrap_or(0.0)
    }

    /// The SMs of `card` that the launch could use.
    fn sm_count(self, card: &Parameters) -> u32 {
        let own = self
            .get(Metric::LaunchSmCount)
            .filter(|&count| count >= 1.0);
        own.map_or(card.sm_count, |count| card.sm_count.min(count as u32))
    }

    /// A percentage of peak as a share. Counters from different passes can put it just above 1.
    pub(crate) fn share(self, metric: Metric) -> f64 {
        (self.count(metric) / 100.0).min(1.0)
    }
}

impl Work {
    pub(crate) fn of(profiled: Profiled) -> Result<Self, Refusal> {
        profiled.launch.check()?;
        let c = Readings(&profiled.launch.counters);
        let p = &profiled.source.parameters;
        let duration_ns = Ns(c.count(Metric::DurationNs));
        // Averages are over all the card's SMs, also when the launch had only some.
        let active_cycles = c.count(Metric::SmCyclesActive) * f64::from(p.sm_count);
        let elapsed_cycles = Cycles(c.count(Metric::SmCyclesElapsed)) * f64::from(p.sm_count);
        let pipe = |metric, lanes: f64| c.share(metric) * active_cycles * lanes / WARP;

        let (l2_read_bytes, l2_write_bytes) = l2_bytes(c);
        // On a Jetson all memory is the host's, and no link leads to it.
        let is_linked = !profiled.source.compute_capability.is_tegra();
        let host_bytes = |metric| c.count(metric) * SECTOR * f64::from(is_linked);
        let (host_read_bytes, host_write_bytes) = (
            host_bytes(Metric::HostReadSectors),
            host_bytes(Metric::HostWriteSectors),
        );
        let device_bytes = (
            (l2_read_bytes - host_read_bytes).or_zero(),
            (l2_write_bytes - host_write_bytes).or_zero(),
        );
        let (dram_read_bytes, dram_write_bytes) = dram_bytes(c, profiled.source, device_bytes)?;
        Ok(Self {
            duration_ns,
            clock_ghz: own_clock_ghz(c, p)?,
            sm_count: c.sm_count(p),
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
            tensor: TensorWork::of(profiled, Cycles(active_cycles)),
            l1_wavefronts: c.share(Metric::L1WavefrontsPct)
                * elapsed_cycles
                * BytesPerCycle(p.l1_bytes_per_cycle)
                / WAVEFRONT,
            l2_read_bytes,
            l2_write_bytes,
            dram_read_bytes,
            dram_write_bytes,
            host_read_bytes,
            host_write_bytes,
            // ncu also counts pinned and managed memory, of which a card can reach more than it has.
            memory_bytes: Bytes(c.count(Metric::MemoryInUseBytes)).min(p.dram_gib * Bytes::GIB),
        })
    }

    /// The distinct bytes that the launch writes: those that reached DRAM, and those still dirty.
    pub(crate) fn written_bytes(&self, source: &Gpu) -> Bytes {
        // A profiler's own writes are about 2 MB, so only more than that show that L2 overflowed.
        let overflowed = ((self.dram_write_bytes - Bytes(2e6)) / Bytes(6e6)).clamp(0.1, 1.0);
        let dirty = DIRTY_SHARE * source.parameters.l2_mib * Bytes::MIB * overflowed;
        let unwritten = self.l2_write_bytes - self.host_write_bytes - self.dram_write_bytes;
        self.dram_write_bytes + unwritten.or_zero().min(dirty)
    }

    /// The bytes of the busier direction of the link to the host.
    pub(crate) fn host_bytes(&self) -> Bytes {
        self.host_read_bytes.max(self.host_write_bytes)
    }
}

/// Refuses a program that holds more device memory than `gpu` has.
pub(crate) fn check_memory(bytes: Bytes, gpu: &Gpu) -> Result<(), Refusal> {
    let (needed, has) = (bytes / Bytes::GIB, gpu.parameters.dram_gib);
    if needed <= has {
        return Ok(());
    }
    Err(Refusal::CannotRun(format!(
        "the program held {needed:.1} GiB of memory, and the card has {has}. If it sizes a pool to its card, as vLLM and JAX \
         do, raise `dram_gib` with --set"
    )))
}

impl Launch {
    /// Checks that the launch has what the models cannot do without.
    ///
    /// # Errors
    /// If the profiler got no values, or a required metric is missing or impossible.
    pub fn check(&self) -> Result<(), Refusal> {
        const POSITIVE: [Metric; 6] = [
            Metric::DurationNs,
            Metric::SmCyclesElapsed,
            Metric::SmCyclesActive,
            Metric::GridSize,
            Metric::BlockSize,
            Metric::WarpInstructions,
        ];
        if self.has_failed {
            return Err(Refusal::BadInput(
                "ncu got no values for the launch, as when it faults or is cut off by a display's time limit: see \
                 ncu's own messages, and profile it again"
                    .into(),
            ));
        }
        let missing = self.counters.missing();
        if !missing.is_empty() {
            return Err(Refusal::MissingMetrics(missing));
        }
        for metric in POSITIVE {
            let value = self.counters.get(metric).unwrap_or(0.0);
            if !(1e-3..MAX_COUNTER).contains(&value) {
                let name = metric.name();
                return Err(Refusal::BadInput(format!(
                    "{name} is {value}, which no launch has: profile it again"
                )));
            }
        }
        Ok(())
    }
}

fn clock_ghz(c: Readings) -> Result<Ghz, Refusal> {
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
    Ok(Ghz(ghz))
}

/// The clock of the SMs that the launch had. The counted one is the mean of all GPCs, but tensor work
/// slows only those that run it. A partition's idle ones stay at the boost clock.
fn own_clock_ghz(c: Readings, p: &Parameters) -> Result<Ghz, Refusal> {
    let mean = clock_ghz(c)?;
    let idle =
        1.0 - f64::from(c.sm_count(p).div_ceil(PARTITION_GROUP_SMS)) / f64::from(p.gpc_count);
    if idle <= 0.0 || c.sm_count(p) == p.sm_count || c.count(Metric::TensorPct) == 0.0 {
        return Ok(mean);
    }
    let busy = (mean.0 - idle * p.boost_clock_mhz / 1e3) / (1.0 - idle);
    // Under a lock all are alike, and an SM's own cycles show that.
    let least = c.count(Metric::SmCyclesActiveMax) / c.count(Metric::DurationNs);
    Ok(Ghz(busy.max(least).max(0.5 * mean.0).min(mean.0)))
}

/// Bytes that the SMs read from and wrote to L2.
fn l2_bytes(c: Readings) -> (Bytes, Bytes) {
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
    (
        Bytes(read.unwrap_or((all - written).max(0.0))),
        Bytes(written),
    )
}

/// Bytes read from and written to DRAM, given those that the SMs asked of L2. A lone total is split
/// as L2's traffic is. A Jetson has no DRAM counters, and L2's misses stand in.
fn dram_bytes(
    c: Readings,
    source: &Gpu,
    (l2_read_bytes, l2_write_bytes): (Bytes, Bytes),
) -> Result<(Bytes, Bytes), Refusal> {
    let p = &source.parameters;
    let counted = c
        .get(Metric::DramReadBytes)
        .map(Bytes)
        .zip(c.get(Metric::DramWriteBytes).map(Bytes));
    let from_rate = || {
        let peak = c
            .get(Metric::DramPeakBytesPerSecond)
            .unwrap_or(p.dram_gbps * 1e9);
        let from_share = c
            .get(Metric::DramPct)
            .map(|_| c.share(Metric::DramPct) * peak);
        let rate = c.get(Metric::DramBytesPerSecond).or(from_share)?;
        let total = Bytes(rate / 1e9 * c.count(Metric::DurationNs));
        let written = total * (l2_write_bytes / (l2_read_bytes + l2_write_bytes).max(Bytes::ONE));
        Some((total - written, written))
    };
    // A write counts as a hit, and goes to DRAM once L2 has no room for it.
    let from_misses = || {
        let missed = 1.0 - c.get(Metric::L2HitPct).map(|_| c.share(Metric::L2HitPct))?;
        let lookups = if p.l2_partitions > 1 {
            PARTITIONED_LOOKUPS
        } else {
            1.0
        };
        let read = c.count(Metric::L2Sectors) * SECTOR * missed / lookups;
        let written = (l2_write_bytes - DIRTY_SHARE * p.l2_mib * Bytes::MIB).or_zero();
        Some((read.min(l2_read_bytes), written))
    };
    let lacking = || Refusal::MissingMetrics(vec![Metric::L2HitPct, Metric::DramReadBytes]);
    counted
        .or_else(from_rate)
        .or_else(from_misses)
        .ok_or_else(lacking)
}
