//! A launch with its work dealt out anew, as a tuner would launch it.
//!
//! The instructions stay as profiled. What changes is how many threads an SM holds, what that and the
//! carve-out leave of L1, how well a warp's accesses fill sectors, what spills, and how long a block is.

use super::code::Build;
use super::kernel::Kernel;
use super::launch::Calibrated;
use crate::gpu::Gpu;
use crate::model::Target;
use crate::profile::Code;
use crate::quantity::{Bytes, Ns};
use crate::work::{Readings, SECTOR, WARP, WAVEFRONT};

/// One way to launch a kernel.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Shape<'a> {
    /// In the grid.
    pub blocks: u64,
    /// A block's threads along each axis.
    pub block: [u32; 3],
    /// For each block. Only the difference between two shapes counts, so the static part may be left out.
    pub shared_bytes: u32,
    /// The share of the largest carve-out that is preferred; none leaves it to the driver.
    pub carve_out_percent: Option<u32>,
    /// The kernel under a register limit. Both shapes' must be from one compiler.
    pub code: Option<&'a Code>,
}

impl Shape<'_> {
    /// With the driver's carve-out and the profiled code.
    pub fn new(blocks: u64, block: [u32; 3]) -> Self {
        Self {
            blocks,
            block,
            shared_bytes: 0,
            carve_out_percent: None,
            code: None,
        }
    }

    fn threads(&self) -> u32 {
        (self.block.iter()).fold(1, |all, &count| all.saturating_mul(count.max(1)))
    }

    /// The threads of a warp that are neighbours in memory, if the first axis runs along it.
    fn row_threads(&self) -> f64 {
        f64::from(self.block[0].max(1)).min(WARP)
    }

    /// The driver takes the least carve-out that is no smaller than the preference, nor than a block.
    /// For a kernel with no shared memory it keeps room for what it reserves in every slot.
    fn carve_out_bytes(&self, kernel: &Kernel, gpu: &Gpu) -> Option<Bytes> {
        let share = f64::from(self.carve_out_percent?) / 100.0;
        let blocks = match kernel.work.block.shared_bytes {
            0 => gpu.parameters.max_blocks_per_sm,
            _ => 1,
        };
        let needed =
            Bytes(kernel.work.block.allocated_shared_bytes(gpu) as f64) * f64::from(blocks);
        let least = (share * f64::from(gpu.parameters.shared_kib_per_sm) * Bytes::KIB).max(needed);
        let mut sizes = (gpu.parameters.carve_outs_kib()).map(|kib| f64::from(kib) * Bytes::KIB);
        sizes.find(|&size| size >= least)
    }
}

impl Calibrated<'_> {
    /// The time with the shape `to`, of a launch that was profiled with `from`.
    pub(super) fn reshaped_ns(&self, from: &Shape, to: &Shape, target: &Target) -> Option<Ns> {
        let (mut launch, was) = (self.clone(), &self.kernel.work);
        let mut build = self.build_of(from, to, target.gpu);
        build.kernel.reshape(from, to, target.gpu);
        let size = f64::from(to.threads()) / f64::from(from.threads());
        launch.curves.resize_blocks(size);
        let mut setting = launch.setting_of(Some(&build), target).ok()?;

        // A warp waits at a barrier for the slowest of n, which is √(2 ln n) deviations late.
        let [before, after] = [was.block, build.kernel.work.block].map(|block| block.warps());
        if before > 1 {
            let lateness = f64::from(after).log(before.into()).sqrt();
            setting.follow_ratio += self.split.barrier_ratio * (lateness - 1.0);
        }
        // The tail is one block's time. Over a thread's many passes, their differences average out.
        launch.lone_period_ns /= size * build.kernel.passes.sqrt();
        let work = &mut launch.kernel.work;
        (work.blocks, work.block) = (build.kernel.work.blocks, build.kernel.work.block);
        let start_up_ns = was.duration_ns - self.body_ns;
        Some(start_up_ns + launch.body(&setting).time_ns).filter(|ns| ns.0.is_finite())
    }

    fn build_of(&self, from: &Shape, to: &Shape, gpu: &Gpu) -> Build {
        let own = Build {
            kernel: self.kernel,
            written_bytes: self.at_source.written_bytes,
            spills: None,
        };
        match from.code.zip(to.code).filter(|(from, to)| from != to) {
            Some((from, to)) => own.limited(Readings(&self.profiled.launch.counters), from, to),
            None => *self.builds.on(gpu.compute_capability).unwrap_or(&own),
        }
    }
}

impl Kernel {
    fn reshape(&mut self, from: &Shape, to: &Shape, gpu: &Gpu) {
        let threads = |shape: &Shape| shape.blocks.max(1) as f64 * f64::from(shape.threads());
        self.passes = threads(from) / threads(to);
        self.work.blocks = to.blocks.max(1) as f64;
        let block = &mut self.work.block;
        block.threads = to.threads();
        block.shared_bytes =
            (block.shared_bytes.saturating_add(to.shared_bytes)).saturating_sub(from.shared_bytes);
        self.warps = self.work.blocks * f64::from(block.warps());
        self.carve_out_bytes = to.carve_out_bytes(self, gpu);
        self.change_rows(from.row_threads(), to.row_threads());
    }

    /// Each row of a warp touches a line and a sector of its own, however little of them it needs. A
    /// thread is taken to access a word. The rest of the sector goes to another block, and so SM.
    fn change_rows(&mut self, from: f64, to: f64) {
        const WORD: Bytes = Bytes(4.0);
        let waste = |threads: f64, unit: Bytes| (unit / (threads * WORD)).max(1.0);
        let lines = self.loads * (waste(to, WAVEFRONT) - waste(from, WAVEFRONT));
        self.l1_wavefronts = (self.l1_wavefronts + lines).max(self.loads);
        let more = waste(to, SECTOR) / waste(from, SECTOR);
        // Accesses that are scattered already get no worse.
        let more = more.min((self.loads * WARP * SECTOR / self.load_bytes).max(1.0));
        self.load_bytes *= more;
        self.move_through_l2(
            self.work.l2_read_bytes * more,
            self.work.l2_write_bytes * more,
        );
    }
}
