//! How a launch's traffic changes with the capacity of L1 and L2.
//!
//! Probes give points on each cache's miss curve, and a target between two of them is interpolated.
//! Counters hold no reuse distances, so beyond the points some of a cache's hits are taken to be at a
//! short distance, which any cache covers, and the others at the distance of what the resident blocks
//! touch. Only the ratio of the hits kept on the target and at the nearest point is used, so equal
//! caches under an equal load give back the measured traffic.

use super::constants::Constants;
use super::kernel::{Kernel, Matrix};
use super::placement::Placement;
use crate::gpu::Gpu;
use crate::profile::{Probe, Smaller};
use crate::quantity::Bytes;
use crate::work::{DIRTY_SHARE, SECTOR, WARP};

const LINE_BYTES: Bytes = Bytes(128.0);
/// The smallest carve-out of shared memory, and the least that is left to L1.
const MIN_CARVE_OUT_BYTES: Bytes = Bytes(8192.0);
/// Copies that a partitioned L2 holds of a line: one for its home, and one for a far reader.
const PARTITION_COPIES: f64 = 1.6;
/// Beyond the probes, a smaller L2 is taken to multiply DRAM's traffic by no more than this.
const MAX_REFETCH: f64 = 10.0;

/// Bytes that pass each level.
#[derive(Debug, Clone, Copy)]
pub(super) struct Traffic {
    pub l2_read_bytes: Bytes,
    pub dram_read_bytes: Bytes,
    pub dram_write_bytes: Bytes,
}

/// How hard a launch presses on one cache.
#[derive(Debug, Clone, Copy)]
struct Load {
    /// In proportion to the footprint over the capacity.
    fullness: f64,
    /// The hits that survive for each that always does.
    kept: f64,
}

/// How hard a launch presses on one GPU's caches.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pressure {
    l1: Load,
    l2: Load,
    /// What shared memory leaves of it.
    pub l1_bytes: Bytes,
    l2_bytes: Bytes,
    /// What L2 holds, a line that it has twice counted once.
    pub distinct_l2_bytes: Bytes,
}

/// A cache's misses under some load, as a multiple of the launch's own.
#[derive(Debug, Clone, Copy)]
struct Point {
    load: Load,
    misses: f64,
}

/// What is known of a launch's misses.
#[derive(Debug, Clone)]
pub(super) struct MissCurves {
    /// Each starts with the launch itself, and goes on to fuller caches.
    l1: Vec<Point>,
    l2: Vec<Point>,
    /// What the blocks that were resident on the source touch, and how many they were.
    touched_bytes: Bytes,
    resident: f64,
    l2_bytes: Bytes,
}

/// `far` hits for each near one are at the distance, and go as it passes the capacity.
fn kept(distance: f64, far: f64) -> f64 {
    1.0 + far / (1.0 + distance * distance)
}

fn l1_bytes(gpu: &Gpu, carve_out_bytes: Bytes) -> Bytes {
    let all = f64::from(gpu.parameters.l1_kib_per_sm) * Bytes::KIB;
    (all - carve_out_bytes.max(MIN_CARVE_OUT_BYTES)).max(MIN_CARVE_OUT_BYTES)
}

fn l1_load(kernel: &Kernel, resident: f64, l1_bytes: Bytes, c: &Constants) -> Load {
    let work = &kernel.work;
    let read = work.l2_read_bytes / (work.blocks * kernel.passes) * resident;
    // A load of more than 4 sectors is uncoalesced: each thread walks along a line of its own.
    let sectors = (kernel.load_bytes / SECTOR / kernel.loads.max(1.0)).clamp(1.0, WARP);
    let uncoalesced = ((sectors - 4.0) / (WARP - 4.0)).max(0.0);
    let lines = resident * f64::from(work.block.warps()) * sectors * uncoalesced * LINE_BYTES;
    Load {
        fullness: resident / l1_bytes.0,
        kept: kept(c.l1_reach * read / l1_bytes, 1.0)
            * kept((c.line_reach * lines / l1_bytes).powi(2), 1.0),
    }
}

fn l2_load(fullness: f64, c: &Constants) -> Load {
    Load {
        fullness,
        kept: kept(c.l2_reach * fullness, c.l2_far_hits),
    }
}

impl MissCurves {
    pub(super) fn new(
        kernel: &Kernel,
        written_bytes: Bytes,
        probes: &[Probe],
        source: &Gpu,
        placement: &Placement,
        c: &Constants,
    ) -> Self {
        let work = &kernel.work;
        let resident = (placement.sms * placement.resident()).min(work.blocks);
        let mut curves = Self {
            l1: Vec::new(),
            l2: Vec::new(),
            touched_bytes: (work.dram_read_bytes + written_bytes) * resident / work.blocks,
            resident,
            l2_bytes: source.parameters.l2_mib * Bytes::MIB,
        };
        let own = curves.pressure(kernel, source, placement, c);
        let point = |load, misses| Point { load, misses };
        curves.l1.push(point(own.l1, 1.0));
        curves.l2.push(point(own.l2, 1.0));
        // Fewer misses in a smaller cache are noise.
        let growth = |probed: Option<f64>, own: Bytes| {
            let probed = probed.filter(|bytes| bytes.is_finite())?;
            Some((Bytes(probed) / own.max(Bytes::ONE)).max(1.0))
        };
        for probe in probes {
            let (curve, next) = match probe.smaller {
                Smaller::CarveOutBytes(bytes) => {
                    let bytes = l1_bytes(source, Bytes(bytes.into()));
                    let load = l1_load(kernel, placement.resident(), bytes, c);
                    let reads = growth(probe.l2_read_bytes, work.l2_read_bytes);
                    (&mut curves.l1, reads.map(|reads| point(load, reads)))
                }
                Smaller::L2Bytes(bytes @ 1..) => {
                    let load = l2_load(own.l2.fullness * (own.l2_bytes / Bytes(bytes as f64)), c);
                    let reads = growth(probe.dram_read_bytes, work.dram_read_bytes);
                    (&mut curves.l2, reads.map(|reads| point(load, reads)))
                }
                _ => continue,
            };
            let last = curve[curve.len() - 1].load.fullness;
            curve.extend(next.filter(|next| next.load.fullness > last));
        }
        curves
    }

    /// For blocks that have `size` times as many threads, and so touch that much more.
    pub(super) fn resize_blocks(&mut self, size: f64) {
        self.resident /= size;
        (self.l1.iter_mut()).for_each(|point| point.load.fullness /= size);
    }

    pub(super) fn pressure(
        &self,
        kernel: &Kernel,
        gpu: &Gpu,
        placement: &Placement,
        c: &Constants,
    ) -> Pressure {
        let (work, p, resident) = (&kernel.work, &gpu.parameters, placement.resident());
        let shared_bytes = (kernel.carve_out_bytes)
            .unwrap_or_else(|| resident * Bytes(work.block.allocated_shared_bytes(gpu) as f64));
        let (l1_bytes, l2_bytes) = (l1_bytes(gpu, shared_bytes), p.l2_mib * Bytes::MIB);
        let distinct_l2_bytes = match p.l2_partitions {
            ..=1 => l2_bytes,
            _ => l2_bytes / PARTITION_COPIES,
        };
        // Blocks that run together are neighbours in a grid, and share its rows and columns. A GEMM's
        // go through them in step, so that more blocks need no more of L2.
        let more = match kernel.matrix {
            Matrix::No => ((placement.sms * resident).min(work.blocks) / self.resident).sqrt(),
            _ => 1.0,
        };
        Pressure {
            l1: l1_load(kernel, resident, l1_bytes, c),
            l2: l2_load(self.touched_bytes * more / distinct_l2_bytes, c),
            l1_bytes,
            l2_bytes,
            distinct_l2_bytes,
        }
    }

    /// The traffic under `pressure`. Losing a share of the hits multiplies a level's misses by
    /// (accesses / misses) to the power of that share.
    pub(super) fn traffic(
        &self,
        kernel: &Kernel,
        written_bytes: Bytes,
        pressure: &Pressure,
        c: &Constants,
    ) -> Traffic {
        let work = &kernel.work;
        let grown = |misses: Bytes, accesses: Bytes, most: f64, lost: f64| {
            if lost == 0.0 {
                misses
            } else {
                misses
                    * (accesses / misses.max(Bytes::ONE))
                        .clamp(1.0, most.max(1.0))
                        .powf(lost)
            }
        };
        let (growth, lost) = read_off(&self.l1, pressure.l1);
        let l2_read_bytes = (work.l2_read_bytes * growth).min(kernel.load_bytes);
        let l2_read_bytes = grown(l2_read_bytes, kernel.load_bytes, f64::MAX, lost.max(0.0));

        let (growth, lost) = read_off(&self.l2, pressure.l2);
        let dram_read_bytes = if lost >= 0.0 {
            let device_bytes = l2_read_bytes - work.host_read_bytes;
            grown(
                work.dram_read_bytes * growth,
                device_bytes,
                MAX_REFETCH,
                lost,
            )
        } else {
            // Which misses were compulsory is unknown; hits in L1 or L2 are the sign of reuse.
            grown(
                work.dram_read_bytes,
                kernel.load_bytes * kernel.l2.output_share,
                3.0,
                lost.max(-1.0) * c.l2_recovery,
            )
        };
        let flushed = (DIRTY_SHARE * (self.l2_bytes - pressure.l2_bytes))
            .min(written_bytes - work.dram_write_bytes);
        let written = (work.dram_write_bytes + flushed).or_zero();
        Traffic {
            l2_read_bytes,
            dram_read_bytes,
            dram_write_bytes: grown(
                written,
                work.l2_write_bytes - work.host_write_bytes,
                MAX_REFETCH,
                lost.max(0.0),
            ),
        }
    }
}

/// The misses at `load` as far as `curve` shows them, and the share of its hits lost beyond that.
fn read_off(curve: &[Point], load: Load) -> (f64, f64) {
    let next = curve.partition_point(|point| point.load.fullness <= load.fullness);
    let from = curve[next.saturating_sub(1)];
    match curve.get(next).filter(|_| next > 0) {
        Some(to) => {
            let way =
                (load.fullness - from.load.fullness) / (to.load.fullness - from.load.fullness);
            (from.misses + way * (to.misses - from.misses), 0.0)
        }
        None => (from.misses, 1.0 - load.kept / from.load.kept),
    }
}

impl Traffic {
    pub(super) fn measured(kernel: &Kernel) -> Self {
        let work = &kernel.work;
        Self {
            l2_read_bytes: work.l2_read_bytes,
            dram_read_bytes: work.dram_read_bytes,
            dram_write_bytes: work.dram_write_bytes,
        }
    }

    pub(super) fn dram_bytes(&self) -> Bytes {
        self.dram_read_bytes + self.dram_write_bytes
    }
}
