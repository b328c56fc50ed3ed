//! The work of a job as the dense matrix that [`statistics`](super::statistics) takes.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::cube::Cube;
use super::imbalance::KernelImbalance;
use super::statistics::{Matrix, StatisticsError, Step};

/// Kernels past the longest so many count as one.
const MAX_KERNELS: usize = 1024;
/// The matrix may have so many cells for each event, and so many in any case.
const CELLS_AN_EVENT: usize = 2;
const LEAST_CELLS: usize = 1 << 22;
/// So many ranks are filled in together.
const TILE_RANKS: usize = 512;

/// The matrix, and the name of each of its kernels, the longest first. A step is one kernel's
/// launches in one iteration or, if most ranks would then have no value in most steps, in all.
pub(super) fn of<'a>(
    cube: &Cube,
    kernels: &'a [KernelImbalance],
) -> Result<(Matrix, Vec<&'a str>), StatisticsError> {
    let ranks = cube.ranks();
    let max_steps = (CELLS_AN_EVENT * cube.events.len()).max(LEAST_CELLS) / ranks;
    let kept = MAX_KERNELS.min(max_steps - 1);
    let mut longest: Vec<_> = kernels.iter().collect();
    longest.sort_by(|a, b| b.max_ns.total_cmp(&a.max_ns));
    let mut kernel_of = vec![kept as u32; cube.events.names().len()];
    let mut names = Vec::new();
    for (kernel, index) in longest.iter().take(kept).zip(0..) {
        kernel_of[kernel.name as usize] = index;
        names.push(kernel.kernel.as_str());
    }
    names.extend((kernels.len() > kept).then_some("(other kernels)"));

    let mut layout = Layout::new(cube, &kernel_of, true);
    if layout.steps.len() > max_steps {
        layout = Layout::new(cube, &kernel_of, false);
    }
    let mut work_ns = vec![f32::NAN; layout.steps.len() * ranks];
    let mut tiles: Vec<_> = (0..ranks.div_ceil(TILE_RANKS))
        .map(|_| Vec::new())
        .collect();
    for step in work_ns.chunks_mut(ranks) {
        for (tile, cells) in tiles.iter_mut().zip(step.chunks_mut(TILE_RANKS)) {
            tile.push(cells);
        }
    }
    tiles
        .into_par_iter()
        .enumerate()
        .for_each(|(tile, mut steps)| {
            // A cell is summed in double precision, since it may hold millions of launches.
            let mut sums_ns = vec![0.0; steps.len()];
            for (offset, rank) in (tile * TILE_RANKS..ranks).take(TILE_RANKS).enumerate() {
                // A part of an iteration would make the rank look fast, and the others slow.
                let cut = cube.cut_iteration(rank);
                let whole = cube
                    .work(rank)
                    .filter(|&launch| Some(cube.slot(launch).iteration) != cut);
                whole.for_each(|launch| {
                    let step = layout.step_of[launch.slot as usize] as usize;
                    let before_ns = if steps[step][offset].is_nan() {
                        0.0
                    } else {
                        sums_ns[step]
                    };
                    sums_ns[step] = before_ns + launch.duration_ns;
                    steps[step][offset] = sums_ns[step] as f32;
                });
            }
        });
    Ok((Matrix::new(ranks, layout.steps, work_ns)?, names))
}

struct Layout {
    steps: Vec<Step>,
    /// By slot.
    step_of: Vec<u32>,
}

impl Layout {
    fn new(cube: &Cube, kernel_of: &[u32], by_iteration: bool) -> Self {
        let (mut steps, mut known) = (Vec::new(), BTreeMap::new());
        let mut step_of = vec![0; cube.slots.len()];
        for (slot, step) in cube
            .slots
            .iter()
            .zip(&mut step_of)
            .filter(|(slot, _)| !slot.is_call)
        {
            let iteration = if by_iteration { slot.iteration } else { 0 };
            let kernel = kernel_of[slot.name as usize];
            *step = *known.entry((iteration, kernel)).or_insert_with(|| {
                steps.push(Step { iteration, kernel });
                steps.len() as u32 - 1
            });
        }
        Self { steps, step_of }
    }
}
