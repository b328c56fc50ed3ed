//! The launch settings that are worth trying for a recorded kernel.
//!
//! The right output does not prove that a smaller launch does all the work: what it leaves out
//! may have changed nothing in the one launch that was recorded. So a candidate has as many
//! threads as the original along each axis, unless the kernel is shown to loop over its work.

use std::collections::BTreeSet;

use super::evaluation::LaunchSettings;
use foresight_models::occupancy::THREADS_PER_WARP;

/// CUDA's limits on a launch.
const MAX_GRID: [u64; 3] = [i32::MAX as u64, 65535, 65535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
/// The dynamic shared memory that a block may take without asking.
const FREE_SHARED_BYTES: u32 = 48 << 10;

const THREADS: [u32; 15] = [
    1, 2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 768, 1024,
];
const BLOCKS_PER_SM: [u64; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64];
const CARVE_OUT_PERCENTS: [u32; 3] = [0, 50, 100];
/// The most registers that let an SM of 65,536 hold 64, 48, 40, 36, 32, 28, 24, 20, 16, 12 and 8 warps.
const REGISTER_STEPS: [u32; 11] = [32, 40, 48, 56, 64, 72, 80, 96, 128, 168, 255];
const REGISTERS_PER_BLOCK: u64 = 1 << 16;
/// A thread's registers are allocated in these.
const REGISTER_UNIT: u32 = 8;
/// A probe has at most this fraction of the blocks.
const PROBE_DIVISOR: u32 = 4;

/// Values to search in place of the usual ones. Threads and blocks are along the first axis.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choices {
    /// Of a block.
    pub threads: Vec<u32>,
    /// Of the grid.
    pub blocks: Vec<u32>,
    /// Shares of L1 to prefer as shared memory.
    pub carve_out_percents: Vec<u32>,
    /// Limits for each thread.
    pub registers: Vec<u32>,
}

/// What is known of a recorded kernel.
#[derive(Debug, Clone, Copy)]
pub(super) struct Facts {
    pub original: LaunchSettings,
    pub max_threads: u32,
    /// Its registers for each thread, if it has PTX to compile with another number.
    pub limitable_registers: Option<u32>,
    /// False for clusters, and for a launch that changes no memory and so cannot be checked.
    pub may_reshape: bool,
    pub sm_count: u32,
    /// Whether it does all its work with any number of blocks, and with any number of threads.
    pub loops_over_blocks: bool,
    pub loops_over_threads: bool,
    /// The axes along which it is wrong when the same threads come in other blocks.
    pub fixed_sides: [bool; 3],
}

impl Facts {
    /// A launch with so few blocks that a kernel which still does all the work must be slower.
    pub(super) fn fewer_blocks(&self, mut probe: LaunchSettings) -> Option<LaunchSettings> {
        let [x, y, z] = probe.grid;
        let on_half_the_sms = self.sm_count / 2 / y.saturating_mul(z).max(1);
        probe.grid[0] = (x / PROBE_DIVISOR).min(on_half_the_sms).max(1);
        (self.may_reshape && x > 1).then_some(probe)
    }

    /// The same with half the threads, since a launch on so few SMs is long already.
    pub(super) fn fewer_threads(&self, mut launch: LaunchSettings) -> Option<LaunchSettings> {
        let x = launch.block[0];
        launch.block[0] = x / 2;
        (self.may_reshape && x > 1).then_some(launch)
    }

    /// The original's threads in blocks that are half as long along `axis`, and twice as long.
    pub(super) fn regrouped(&self, axis: usize) -> Vec<LaunchSettings> {
        let side = self.original.block[axis];
        let regrouped = |side| {
            let (mut grid, mut block) = (self.original.grid.map(u64::from), self.original.block);
            block[axis] = side;
            let fits = side <= MAX_BLOCK[axis] && threads(block) <= self.max_threads.into();
            (grid[axis], _) = (self.covering(axis, block)).filter(|&(_, exact)| exact && fits)?;
            self.shaped(grid, block)
        };
        let sides = (self.may_reshape && side > 1).then_some([side / 2, side.saturating_mul(2)]);
        sides.into_iter().flatten().filter_map(regrouped).collect()
    }

    /// Every candidate, the original among them.
    pub(super) fn candidates(&self, choices: &Choices) -> Vec<LaunchSettings> {
        let carve_outs = chosen(&choices.carve_out_percents, CARVE_OUT_PERCENTS).map(Some);
        let carve_outs = BTreeSet::from_iter(carve_outs.chain([self.original.carve_out_percent]));
        let mut limits = BTreeSet::from([None]);
        if let Some(registers) = self.limitable_registers {
            // With under half of its registers a kernel does little but spill. With more, it spills
            // less than its launch bounds made it, or has more loads in flight.
            let allocated = registers.next_multiple_of(REGISTER_UNIT);
            let is_near = |step: &u32| {
                (registers / 2..registers).contains(step)
                    || (allocated + 1..=2 * allocated).contains(step)
            };
            let steps = REGISTER_STEPS.into_iter().filter(is_near);
            limits.extend(chosen(&choices.registers, steps).map(Some));
        }
        let mut all = BTreeSet::from([self.original]);
        for mut candidate in self.shapes(choices) {
            for (&carve_out, &limit) in carve_outs
                .iter()
                .flat_map(|c| limits.iter().map(move |l| (c, l)))
            {
                (candidate.carve_out_percent, candidate.max_registers) = (carve_out, limit);
                let registers = limit.map_or(0, |most| most.next_multiple_of(REGISTER_UNIT));
                let fits = u64::from(registers) * threads(candidate.block) <= REGISTERS_PER_BLOCK;
                if fits || !choices.registers.is_empty() {
                    all.insert(candidate);
                }
            }
        }
        all.into_iter().collect()
    }

    fn shapes(&self, choices: &Choices) -> Vec<LaunchSettings> {
        let is_chosen = !(choices.threads.is_empty() && choices.blocks.is_empty());
        let mut shapes = Vec::from_iter((!is_chosen || !self.may_reshape).then_some(self.original));
        for block in self.blocks(choices).filter(|_| self.may_reshape) {
            let across = |axis| self.covering(axis, block).filter(|&(_, is_exact)| is_exact);
            let (Some((y, _)), Some((z, _))) = (across(1), across(2)) else {
                continue;
            };
            for x in self.block_counts(block, y * z, choices) {
                shapes.extend(self.shaped([x, y, z], block));
            }
        }
        shapes
    }

    /// Blocks of whole warps, along the axes that the original uses.
    fn blocks(&self, choices: &Choices) -> impl Iterator<Item = [u32; 3]> {
        let original = self.original.block;
        let along = |axis: usize| match axis {
            0 if !choices.threads.is_empty() => {
                BTreeSet::from_iter(choices.threads.iter().copied())
            }
            1.. if original[axis] == 1 || self.fixed_sides[axis] => {
                BTreeSet::from([original[axis]])
            }
            _ => {
                let usual = THREADS
                    .into_iter()
                    .filter(|&count| count <= MAX_BLOCK[axis]);
                usual.chain([original[axis]]).collect()
            }
        };
        let [xs, ys, zs] = [0, 1, 2].map(along);
        let mut blocks = Vec::new();
        for (&x, &y) in xs.iter().flat_map(|x| ys.iter().map(move |y| (x, y))) {
            blocks.extend(zs.iter().map(|&z| [x, y, z]));
        }
        let (most, is_chosen) = (u64::from(self.max_threads), !choices.threads.is_empty());
        blocks.into_iter().filter(move |&block| {
            let is_whole = threads(block).is_multiple_of(THREADS_PER_WARP.into());
            block == original || (1..=most).contains(&threads(block)) && (is_whole || is_chosen)
        })
    }

    /// The blocks that hold the original's threads along `axis`, and whether they hold no more.
    fn covering(&self, axis: usize, block: [u32; 3]) -> Option<(u64, bool)> {
        let extent = u64::from(self.original.grid[axis]) * u64::from(self.original.block[axis]);
        let width = u64::from(block[axis]);
        let blocks = extent.div_ceil(width);
        (blocks <= MAX_GRID[axis]).then_some((blocks, extent.is_multiple_of(width)))
    }

    /// The grid's first axis, where its others hold `across` blocks.
    fn block_counts(&self, block: [u32; 3], across: u64, choices: &Choices) -> Vec<u64> {
        if !choices.blocks.is_empty() {
            return choices.blocks.iter().map(|&count| count.into()).collect();
        }
        let Some((covering, is_exact)) = self.covering(0, block) else {
            return Vec::new();
        };
        let keeps_threads = block[0] == self.original.block[0];
        let mut counts = Vec::new();
        if is_exact && (keeps_threads || !self.fixed_sides[0]) || !choices.threads.is_empty() {
            counts.push(covering);
        }
        if self.loops_over_threads {
            counts.push(self.original.grid[0].into());
        }
        if self.loops_over_blocks && (self.loops_over_threads || keeps_threads) {
            let by_sm =
                BLOCKS_PER_SM.map(|each| (each * u64::from(self.sm_count)).div_ceil(across));
            let by_work = [1, 2, 4, 8, 16, 32].map(|times| covering * times / 4);
            counts.extend(by_sm.into_iter().chain(by_work));
        }
        counts
    }

    /// Dynamic shared memory grows with the block, and never shrinks.
    fn shaped(&self, grid: [u64; 3], block: [u32; 3]) -> Option<LaunchSettings> {
        let was = self.original.dynamic_shared_bytes;
        let grown = (u64::from(was) * threads(block)).div_ceil(threads(self.original.block).max(1));
        let shared_bytes = u32::try_from(grown).ok()?.max(was);
        let fits = (0..3).all(|axis| (1..=MAX_GRID[axis]).contains(&grid[axis]));
        let mut shaped = self.original;
        (shaped.grid, shaped.block) = (grid.map(|count| count as u32), block);
        shaped.dynamic_shared_bytes = shared_bytes;
        (fits && shared_bytes <= was.max(FREE_SHARED_BYTES)).then_some(shaped)
    }
}

pub(super) fn threads(block: [u32; 3]) -> u64 {
    (block.iter()).fold(1, |all, &count| all.saturating_mul(count.into()))
}

fn chosen(given: &[u32], usual: impl IntoIterator<Item = u32>) -> impl Iterator<Item = u32> {
    let usual = usual.into_iter().filter(|_| given.is_empty());
    given.iter().copied().chain(usual)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn facts(grid: [u32; 3], block: [u32; 3]) -> Facts {
        Facts {
            original: LaunchSettings::new(grid, block),
            max_threads: 1024,
            limitable_registers: None,
            may_reshape: true,
            sm_count: 132,
            loops_over_blocks: false,
            loops_over_threads: false,
            fixed_sides: [false; 3],
        }
    }

    fn shapes(facts: &Facts, choices: &Choices) -> BTreeSet<(u32, u32)> {
        let candidates = facts.candidates(choices).into_iter();
        candidates.map(|one| (one.grid[0], one.block[0])).collect()
    }

    proptest! {
        #[test]
        fn a_kernel_that_does_not_loop_keeps_its_threads_along_every_axis(
            grid in [1..=u32::MAX / 2, 1..=65535_u32, 1..=3_u32],
            block in [1..=64_u32, 1..=4_u32, 1..=4_u32],
            shared_bytes in 0..100_000_u32,
        ) {
            let mut facts = facts(grid, block);
            facts.original.dynamic_shared_bytes = shared_bytes;
            let extents = |one: &LaunchSettings| {
                [0, 1, 2].map(|axis| u64::from(one.grid[axis]) * u64::from(one.block[axis]))
            };
            let candidates = facts.candidates(&Choices::default());
            prop_assert!(candidates.contains(&facts.original));
            for candidate in candidates {
                prop_assert_eq!(extents(&candidate), extents(&facts.original));
                prop_assert!(threads(candidate.block) <= 1024 && candidate.grid[1] <= 65535);
                prop_assert!(candidate.dynamic_shared_bytes >= shared_bytes);
            }
        }
    }

    #[test]
    fn only_a_kernel_that_loops_is_given_fewer_threads() {
        let (mut facts, usual) = (facts([1000, 1, 1], [256, 1, 1]), Choices::default());
        assert!(!shapes(&facts, &usual).contains(&(132, 256)));
        facts.loops_over_blocks = true;
        let with_tiles = shapes(&facts, &usual);
        assert!(with_tiles.contains(&(132, 256)) && !with_tiles.contains(&(132, 128)));
        facts.loops_over_threads = true;
        assert!(shapes(&facts, &usual).contains(&(132, 96)));
        facts.may_reshape = false;
        assert_eq!(shapes(&facts, &usual), [(1000, 256)].into());
    }

    #[test]
    fn chosen_threads_round_the_grid_up_and_limits_need_ptx() {
        let mut facts = facts([7, 1, 1], [256, 1, 1]);
        let choices = Choices {
            threads: vec![1000, 2048],
            ..Choices::default()
        };
        assert_eq!(shapes(&facts, &choices), [(2, 1000), (7, 256)].into());
        let limits = |facts: &Facts| {
            let candidates = facts.candidates(&Choices::default()).into_iter();
            BTreeSet::from_iter(candidates.filter_map(|one| one.max_registers))
        };
        assert_eq!(limits(&facts), [].into());
        facts.limitable_registers = Some(166);
        assert_eq!(limits(&facts), [96, 128, 255].into());
        let too_many_threads = facts.candidates(&choices);
        assert!(
            too_many_threads
                .iter()
                .all(|one| one.max_registers.is_none())
        );
        facts.limitable_registers = Some(30);
        assert_eq!(limits(&facts), [40, 48, 56, 64].into());
    }

    #[test]
    fn a_side_that_cannot_be_regrouped_is_kept_and_the_others_vary() {
        let mut facts = facts([6, 5, 1], [16, 16, 1]);
        let probes = |axis| Vec::from_iter(facts.regrouped(axis).iter().map(|one| one.grid));
        assert_eq!(probes(0), [[12, 5, 1], [3, 5, 1]]);
        assert_eq!((probes(1), probes(2)), (vec![[6, 10, 1]], vec![]));
        facts.fixed_sides[0] = true;
        let candidates = facts.candidates(&Choices::default());
        let blocks = BTreeSet::from_iter(candidates.iter().map(|one| one.block));
        assert_eq!(blocks, [2, 4, 8, 16].map(|y| [16, y, 1]).into());
    }
}
