//! Where a launch's blocks go on a GPU: which SMs, how many at once, in how many waves.

use super::constants::Constants;
use super::kernel::{Kernel, Matrix};
use crate::gpu::Gpu;
use crate::model::Refusal;
use crate::quantity::Cycles;

#[derive(Debug, Clone, Copy)]
pub(super) struct Placement {
    /// The SMs that get a block.
    pub sms: f64,
    /// The blocks that an SM can hold.
    pub slots: f64,
    /// The blocks that the busiest SM runs in all.
    most_blocks: f64,
    /// Whether the work is dealt out evenly, and not in the blocks that were profiled.
    even: bool,
}

/// A stretch of a launch in which the same number of blocks run side by side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wave {
    /// The blocks that the busiest SM gets through.
    pub blocks: f64,
    /// The blocks that it holds at once.
    pub resident: f64,
    /// As many SMs with that many blocks would load the shared units alike.
    pub sms: f64,
    /// The SMs that have any block, over `sms`.
    pub spread: f64,
}

impl Wave {
    /// One block with the GPU to itself.
    pub(super) const LONE: Self = Self {
        blocks: 1.0,
        resident: 1.0,
        sms: 1.0,
        spread: 1.0,
    };
}

impl Placement {
    /// The launch as it was profiled, on `sm_count` of `gpu`'s SMs.
    pub(super) fn new(kernel: &Kernel, gpu: &Gpu, sm_count: u32) -> Result<Self, Refusal> {
        let slots = match kernel.work.block.blocks_per_sm(gpu) {
            Ok(slots) => slots,
            // A library has smaller tiles for a smaller SM.
            Err(_) if kernel.matrix != Matrix::No => 1,
            Err(parameter) => {
                return Err(Refusal::CannotRun(format!(
                    "one block needs more than its `{parameter}`"
                )));
            }
        };
        let slots = kernel.carve_out_bytes.map_or(slots, |bytes| {
            let held = (bytes.0 as u64).checked_div(kernel.work.block.allocated_shared_bytes(gpu));
            held.map_or(slots, |held| slots.min(held as u32))
        });
        let blocks = kernel.work.blocks;
        let sms = f64::from(cluster_sms(kernel, gpu, sm_count, slots)?).min(blocks);
        if let Some(tiles) = kernel.queued_tiles {
            return Ok(Self::queued(kernel, tiles, sms, blocks - sms));
        }
        if kernel.shares_work {
            return Ok(Self {
                sms,
                slots: f64::from(slots).min((blocks / sms).ceil()),
                most_blocks: blocks / sms,
                even: true,
            });
        }
        Ok(Self {
            sms,
            slots: slots.into(),
            most_blocks: (blocks / sms).ceil(),
            even: false,
        })
    }

    /// `tiles` dealt out to the clusters on `sms` SMs. The `late_blocks` that find no room start
    /// when the queue is empty, and still do their first tile.
    fn queued(kernel: &Kernel, tiles: f64, sms: f64, late_blocks: f64) -> Self {
        let size = f64::from(kernel.cluster_blocks);
        let (running, late) = ((sms / size).floor().max(1.0), late_blocks / size);
        let rounds = ((tiles - late) / running).ceil() + (late / running).ceil();
        Self {
            sms,
            slots: 1.0,
            most_blocks: rounds * kernel.work.blocks / size / tiles,
            even: true,
        }
    }

    /// The same work in a grid that the host has sized to the SMs of `gpu`, where it was sized to
    /// the `source_sms` of the source.
    pub(super) fn resized(self, kernel: &Kernel, source_sms: u32, gpu: &Gpu) -> Self {
        let (blocks, sms) = (kernel.work.blocks, f64::from(gpu.parameters.sm_count));
        match kernel.queued_tiles {
            Some(tiles) => Self::queued(kernel, tiles, sms, 0.0),
            None => Self {
                sms,
                slots: self.slots.min(blocks / f64::from(source_sms)),
                most_blocks: blocks / sms,
                even: true,
            },
        }
    }

    /// The blocks that are on the busiest SM at once.
    pub(super) fn resident(&self) -> f64 {
        if self.even {
            self.slots
        } else {
            self.slots.min(self.most_blocks)
        }
    }

    /// The least time between the starts of two blocks on one SM. With empty blocks an H100 takes
    /// 66 cycles where an SM has 16 slots, and 105 where it has 32.
    pub(crate) fn launch_cycles(&self) -> Cycles {
        Cycles(27.0 + 2.44 * self.slots)
    }

    /// How many times the grid fills the GPU, and at least once.
    pub(super) fn fills(&self, kernel: &Kernel) -> f64 {
        (kernel.work.blocks / (self.sms * self.slots)).max(1.0)
    }

    /// The full waves and then the last one, which may be partly empty.
    pub(super) fn waves(&self, kernel: &Kernel, c: &Constants) -> [Wave; 2] {
        if self.even {
            let all = Wave {
                blocks: self.most_blocks,
                resident: self.slots,
                sms: self.sms,
                spread: 1.0,
            };
            return [Wave { blocks: 0.0, ..all }, all];
        }
        let full = (self.most_blocks / self.slots).ceil() - 1.0;
        let blocks = (self.most_blocks - full * self.slots).max(1.0);
        let left = kernel.work.blocks - full * self.slots * self.sms;
        let sms = (left / blocks).clamp(1.0, self.sms.max(1.0));
        // Blocks end at different times, so the last ones start while earlier ones still run.
        let overlap = if full > 0.0 {
            c.wave_overlap.min(1.0)
        } else {
            0.0
        };
        [
            Wave {
                blocks: full * self.slots,
                resident: self.slots,
                sms: self.sms,
                spread: 1.0,
            },
            Wave {
                blocks,
                resident: blocks * (self.slots / blocks).powf(overlap),
                sms,
                spread: (left.min(self.sms) / sms).max(1.0),
            },
        ]
    }
}

/// The SMs that clusters can use. A cluster lies within one GPC, so with one block to an SM each
/// GPC leaves over the SMs that do not make up a whole one.
fn cluster_sms(kernel: &Kernel, gpu: &Gpu, sm_count: u32, slots: u32) -> Result<u32, Refusal> {
    let size = kernel.cluster_blocks;
    if size == 1 || !gpu.compute_capability.has_clusters() {
        return Ok(sm_count);
    }
    if size > sm_count.saturating_mul(slots) {
        return Err(Refusal::CannotRun(format!(
            "a cluster of {size} blocks needs a larger `sm_count`"
        )));
    }
    if slots > 1 {
        return Ok(sm_count);
    }
    // SMs come in pairs, and a partition is made of groups that hold the largest portable cluster.
    let gpcs = gpu.parameters.gpc_count;
    let whole = if size <= 2 || sm_count < gpu.physical_sm_count {
        sm_count
    } else {
        let (least, larger_gpcs) = (sm_count / gpcs, sm_count % gpcs);
        (least / size * (gpcs - larger_gpcs) + (least + 1) / size * larger_gpcs) * size
    };
    Ok((whole / size * size).max(size))
}
