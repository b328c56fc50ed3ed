//! The page's section on kernels.

use foresight_reports::charts::{Axis, Plot};
use foresight_reports::svg::colour;
use foresight_reports::units::{duration, number, percent};
use foresight_reports::{Cell, Column, Figure, Section, Table};

use super::{ROWS_SHOWN, cut_note};
use crate::diagnose::verdict::{counted, short};
use crate::diagnose::{Diagnosis, KernelSpread};

const HISTOGRAMS_SHOWN: usize = 6;
const CORRELATIONS_SHOWN: usize = 15;
/// Where an empty bin is drawn on the logarithmic axis.
const FOOT: f64 = 0.1;

pub(super) fn section(diagnosis: &Diagnosis) -> Section {
    Section::new("Kernels")
        .table(imbalance(diagnosis))
        .figure(histograms(&diagnosis.histograms))
        .folded_table("Correlations between kernels", correlations(diagnosis))
}

fn imbalance(diagnosis: &Diagnosis) -> Table {
    let count = diagnosis.kernels.len();
    let mut table = Table::new(
        format!(
            "{}, by the time lost{}. Each launch's mean and maximum over the ranks are summed.",
            counted(count, "kernel"),
            cut_note(count)
        ),
        [Column::prose("Kernel")]
            .into_iter()
            .chain(["Launches", "Mean", "Maximum", "Lost", "Imbalance"].map(Column::number)),
    );
    for kernel in diagnosis.kernels.iter().take(ROWS_SHOWN) {
        table.push([
            Cell::new(short(&kernel.kernel)),
            Cell::new(kernel.launches),
            Cell::new(duration(kernel.mean_ns)),
            Cell::new(duration(kernel.max_ns)),
            Cell::new(duration((kernel.max_ns - kernel.mean_ns).max(0.0))),
            Cell::new(percent(kernel.imbalance_fraction)),
        ]);
    }
    table
}

fn histograms(spreads: &[KernelSpread]) -> Figure {
    let mut figure = Figure::new(
        "The longest kernels: each rank's time in each iteration, over the median rank's.",
    );
    let filled = spreads.iter().filter(|spread| !spread.counts.is_empty());
    let shown = filled.take(HISTOGRAMS_SHOWN);
    let edge = |spread: &KernelSpread, bin: usize| (bin as f64 - 0.5).max(0.0) * spread.bin_width;
    let reach = |spread: &KernelSpread| edge(spread, spread.counts.len());
    let right = shown.clone().map(reach).fold(2.0, f64::max);
    for spread in shown {
        let heights = spread.counts.iter().map(|&count| (count as f64).max(FOOT));
        let y = Axis::log("count", heights.clone().chain([FOOT]), whole);
        let mut plot = Plot::new(360.0, 200.0, Axis::linear("ratio", right, number), y);
        let outline = heights
            .enumerate()
            .flat_map(|(bin, y)| [(edge(spread, bin), y), (edge(spread, bin + 1), y)]);
        plot.line(outline.chain([(reach(spread), 0.0)]), colour(0));
        figure.panel(short(&spread.kernel), "", &plot.finish());
    }
    figure
}

fn whole(count: f64) -> String {
    number(count.floor())
}

fn correlations(diagnosis: &Diagnosis) -> Table {
    let mut table = Table::new(
        "Whether the ranks that are slow in one kernel are slow in another, the strongest first. Near 1 points to the ranks, and near 0 to a kernel's own input.",
        [
            Column::prose("Kernel"),
            Column::prose("Other kernel"),
            Column::number("Correlation"),
        ],
    );
    for pair in diagnosis.correlations.iter().take(CORRELATIONS_SHOWN) {
        table.push([
            Cell::new(short(&pair.kernel)),
            Cell::new(short(&pair.other_kernel)),
            Cell::new(format!("{:.2}", pair.correlation)),
        ]);
    }
    table
}
