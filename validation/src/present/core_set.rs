//! The table that a report leads with, and its programs one by one.

use std::collections::BTreeSet;

use foresight_reports::charts::ranked_bars;
use foresight_reports::svg::colour;
use foresight_reports::{Cell, Figure, Section, Table};

use super::tables::{NOTHING, columns, mape};
use crate::summary::{CoreSet, Group};
use crate::{Predicted, Validation, joined};

/// Four panels fill the page's width.
const PANEL_WIDTH: f64 = 270.0;
/// It has times, and none that a simulator can be set against.
const NOT_SIMULATED: &str = "h20";
const WHY_NOT: &str =
    " The H20’s only recorded kernel times are of wgmma, which neither simulator reads.";

pub(super) fn section(run: &Validation) -> Section {
    Section::new("Like for like").table(table(run).named("core-set"))
}

pub(super) fn table(run: &Validation) -> Table {
    let Some(core) = &run.summary.core_set else {
        return Table::default();
    };
    let shown = shown(core);
    let names = shown.iter().map(|&model| &*run.summary.models[model]);
    let numbers: Vec<_> = ["Kernels", "Programs"].into_iter().chain(names).collect();
    let mut table = Table::new(
        "MAPE (%) on the core set: other people’s kernels, drawn by a rule, on whole cards. Within a row every built-in model \
         predicted every kernel, and one that any of them refused is left out for all. The models that read traces are given a \
         sample of each launch, traced on Hopper.".to_owned() + if is_unsimulated(run, core) { WHY_NOT } else { "" },
        columns(&["GPU", "Truth", "Match"], &numbers),
    );
    let all_left_out = core.left_out.iter().sum();
    let gpus = core.by_gpu.iter().zip(core.left_out.iter().copied());
    for (group, left_out) in gpus.chain([(&core.mean, all_left_out)]) {
        if group.name == core.mean.name && is_unsimulated(run, core) {
            let why = Cell::new(NOT_SIMULATED).detail("only wgmma");
            let empty = std::iter::repeat_n(Cell::new(NOTHING), 4 + shown.len());
            table.push([why].into_iter().chain(empty));
        }
        table.push(row(group, left_out, &shown));
    }
    let release: fn(&Predicted) -> String = |predicted| revisions(&predicted.release);
    let configuration = |predicted: &Predicted| predicted.configuration.clone();
    for (heading, field) in [("Release", release), ("Configuration from", configuration)] {
        let cell = |&model: &usize| {
            let values = run
                .results
                .scored()
                .filter_map(|case| case.predicted(model));
            let values: BTreeSet<_> = values
                .map(field)
                .filter(|value| !value.is_empty())
                .collect();
            joined(&values, ", ").replace(", authors' ", ", ")
        };
        let cells: Vec<_> = shown.iter().map(cell).collect();
        if cells.iter().any(|cell| !cell.is_empty()) {
            let labels = [heading, "", "", "", ""].map(String::from);
            table.push_note(labels.into_iter().chain(cells).map(Cell::new));
        }
    }
    table
}

/// The places of the models that predicted any of it.
fn shown(core: &CoreSet) -> Vec<usize> {
    let scores = &core.mean.scores;
    (0..scores.len())
        .filter(|&model| scores[model].predicted > 0)
        .collect()
}

fn is_unsimulated(run: &Validation, core: &CoreSet) -> bool {
    let has = |groups: &[Group]| groups.iter().any(|gpu| gpu.name == NOT_SIMULATED);
    has(&run.summary.by_gpu) && !has(&core.by_gpu)
}

fn row(group: &Group, left_out: usize, shown: &[usize]) -> Vec<Cell> {
    let mut kernels = Cell::new(group.makeup.cases);
    if left_out > 0 {
        kernels = kernels.detail(format!("{left_out} refused"));
    }
    let programs = group
        .scores
        .iter()
        .filter_map(|score| score.accuracy.as_ref());
    let mut cells = vec![
        Cell::new(&group.name),
        Cell::new(joined(&group.makeup.truths, " + ")),
        Cell::new(joined(&group.makeup.matches, " + ")),
        kernels,
        Cell::new(programs.map(|it| it.programs).max().unwrap_or_default()),
    ];
    cells.extend(
        shown
            .iter()
            .map(|&model| mape(group, &group.scores[model], false)),
    );
    cells
}

/// `c4d00b5 + fa235ebc`, of the names that Accel-Sim and GPGPU-Sim give their builds.
fn revisions(release: &str) -> String {
    let commits = release.split_whitespace().filter_map(|build| {
        let commit = build.rsplit("commit-").next()?;
        commit.split("_modified").next()
    });
    Vec::from_iter(commits).join(" + ")
}

pub(super) fn by_program(run: &Validation) -> Figure {
    let mut figure = Figure::new(
        "Each model’s MAPE on each program of the core set, over all its GPUs. Each panel has its own scale.",
    );
    for group in run
        .summary
        .core_set
        .iter()
        .flat_map(|core| &core.by_program)
    {
        let bars = group
            .scores
            .iter()
            .enumerate()
            .filter_map(|(model, score)| {
                let mape = score.accuracy.as_ref()?.mape_percent;
                Some((
                    score.model.clone(),
                    mape,
                    colour(model),
                    format!("{mape:.0}%"),
                ))
            });
        let bars = ranked_bars(PANEL_WIDTH, &group.name, &Vec::from_iter(bars));
        figure.panel(&group.name, format!("n = {}", group.makeup.cases), &bars);
    }
    figure
}
