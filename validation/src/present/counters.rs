//! The models' counters against the hardware's, which show why a time is wrong.

use foresight_models::counters::Counter;
use foresight_reports::charts::{Axis, Plot};
use foresight_reports::svg::colour;
use foresight_reports::units::number;
use foresight_reports::{Cell, Figure, Section, Table};

use super::charts::{PANEL, evenly_spaced, percent};
use super::names::{target, workload};
use super::tables::{NOTHING, columns};
use crate::summary::counters::{CounterScore, CounterScores, pair};
use crate::{Summary, Validation};

/// The most points of one model in a panel.
const MAX_POINTS: usize = 150;

pub(super) fn section(run: &Validation) -> Section {
    Section::new("Counters")
        .table(table(&run.summary).named("counters"))
        .figure(scatter(run).named("counters-against-hardware"))
}

/// The places of the models that give any counter.
fn shown(summary: &Summary) -> Vec<usize> {
    let gives = |&model: &usize| summary.counters.iter().any(|of| of.scores[model].is_some());
    (0..summary.models.len()).filter(gives).collect()
}

pub(super) fn table(summary: &Summary) -> Table {
    let shown = shown(summary);
    let names = shown.iter().map(|&model| &*summary.models[model]);
    let mut table = Table::new(
        "Each model’s counters against the true ones, where those are known and are not in the model’s own profile. The error \
         of a percentage is the mean difference in points, and that of a count is the median error. r is their correlation, of \
         logarithms for a count. A figure with its own n is of fewer cases.",
        columns(
            &["Counter", "Cases of"],
            &Vec::from_iter(["Cases"].into_iter().chain(names)),
        ),
    );
    for of in &summary.counters {
        let labels = [of.counter.title(), of.scope, &of.cases.to_string()].map(Cell::new);
        let cell = |&model: &usize| match &of.scores[model] {
            Some(score) => error(of, score),
            None => Cell::new(NOTHING),
        };
        table.push(labels.into_iter().chain(shown.iter().map(cell)));
    }
    table
}

fn error(of: &CounterScores, score: &CounterScore) -> Cell {
    let unit = if of.counter.is_percent() {
        " points"
    } else {
        "%"
    };
    let details = [
        score.pearson.map(|r| format!("r = {r:.2}")),
        (score.cases < of.cases).then(|| format!("n = {}", score.cases)),
    ];
    let cell = Cell::new(format!("{:.1}{unit}", score.error));
    details.into_iter().flatten().fold(cell, Cell::detail)
}

fn scatter(run: &Validation) -> Figure {
    let mut figure = Figure::new(format!(
        "Each model’s counters against the true ones. A panel draws at most {MAX_POINTS} cases of a model, spaced evenly by error \
         and with both extremes. Point at a dot for its kernel."
    ));
    let (models, shown) = (&run.summary.models, shown(&run.summary));
    for &model in &shown {
        figure.key(&models[model], colour(model));
    }
    for counter in Counter::ALL {
        let (title, scale) = match counter {
            Counter::DramBytes => ("DRAM traffic, MB", 1e-6),
            Counter::WarpInstructions => ("Warp instructions, millions", 1e-6),
            _ => (counter.title(), 1.0),
        };
        let mut dots = Vec::new();
        for &model in &shown {
            let cases = run.results.scored();
            let mut points: Vec<_> = cases
                .filter_map(|case| Some((pair(case, model, counter)?, case)))
                .collect();
            let error = |(truth, value): (f64, f64)| (value - truth) / truth.max(1.0);
            points.sort_by(|a, b| error(a.0).total_cmp(&error(b.0)));
            dots.extend(
                evenly_spaced(&points, MAX_POINTS).map(|&((truth, value), case)| {
                    ((truth * scale, value * scale), model, &case.key)
                }),
            );
        }
        if dots.is_empty() {
            continue;
        }
        let axis = |title| match counter.is_percent() {
            true => Axis::linear(title, 100.0, percent),
            false => Axis::log(title, dots.iter().map(|dot| dot.0.0), number),
        };
        let mut plot = Plot::new(PANEL.0, PANEL.1, axis("True"), axis("Predicted"));
        plot.diagonal(1.0);
        for &((truth, value), model, key) in &dots {
            let (launch, figures) = (workload(key), [value, truth].map(number).join(" against "));
            let hover = format!("{}\n{launch}, {}\n{figures}", models[model], target(key));
            plot.dot((truth, value), colour(model), &hover);
        }
        figure.panel(title, "", &plot.finish());
    }
    figure
}
