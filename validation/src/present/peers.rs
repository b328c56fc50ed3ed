//! The models beside the simulators: on the same launches, and timed on one machine.

use std::collections::BTreeSet;

use foresight_reports::charts::{Axis, Plot};
use foresight_reports::svg::colour;
use foresight_reports::units::{duration, number, signed};
use foresight_reports::{Cell, Column, Figure, Section, Table};
use foresight_runners::simulator::Simulator;
use foresight_runners::tools::Tool;

use super::tables::{NOTHING, by_group, columns, named, speed_ratios};
use crate::summary::peer_speed::{LaunchCost, PeerSpeed};
use crate::summary::speed::SpeedRatio;
use crate::summary::traced::most_detailed;
use crate::{CaseResult, Outcome, Summary, Validation};

/// Two panels fill the page's width.
const PANEL: (f64, f64) = (550.0, 330.0);
const MIB: f64 = (1 << 20) as f64;

pub(super) fn section(run: &Validation, recorded: &[SpeedRatio]) -> Section {
    let section = Section::new("Beside the simulators");
    if run.summary.traced.is_empty() {
        return section;
    }
    let section = section
        .table(accuracy(&run.summary).named("traced"))
        .marked_up(versions(run))
        .figure(super::core_set::by_program(run).named("by-program"))
        .folded_table(
            "Each launch’s times",
            launches(run).named("traced-launches"),
        );
    match &run.peer_speed {
        None => section,
        Some(speed) => section
            .table(ratios(speed, recorded).named("peer-speed"))
            .table(sampling(speed).named("sampling"))
            .figure(cost_against_size(speed, &run.summary.models).named("cost"))
            .table(growth(speed).named("cost-growth")),
    }
}

pub(super) fn accuracy(summary: &Summary) -> Table {
    by_group(
        "MAPE (%) on all launches that were both traced and profiled, this project’s own small kernels among them. A figure \
         with its own n is of fewer cases, and is not comparable with the others.",
        "Cases of",
        named(&summary.traced),
    )
}

/// Which builds were compared, and how their traces were changed.
fn versions(run: &Validation) -> String {
    let describe = |tool: Tool| {
        let mut origins = run.provenance.models.iter();
        let (name, origin) = origins.find(|(name, _)| *name == tool.name())?;
        let model = run.results.place(name)?;
        let cases = run.results.cases.iter();
        let notes: BTreeSet<_> = cases
            .filter_map(|case| case.predicted(model))
            .flat_map(|predicted| predicted.note.split("; "))
            .filter(|note| !note.is_empty())
            .map(|note| format!("; {note}"))
            .collect();
        Some(format!("{name} is {origin}{}. ", crate::joined(&notes, "")))
    };
    let tools = Simulator::TOOLS.into_iter();
    let described: String = tools.filter_map(describe).collect();
    match described.is_empty() {
        true => described,
        false => described + RECORDED_SIMULATORS,
    }
}

const RECORDED_SIMULATORS: &str = "The recorded results are of Accel-Sim 1, which predates Hopper; Accel-Sim 2 was not \
    compared. Each configuration is the nearest that its authors tuned, changed where the GPU’s description differs from their card.";

fn launches(run: &Validation) -> Table {
    let models = &run.results.models;
    let scored: Vec<_> = run.results.scored().collect();
    let cases = most_detailed(&scored, models).unwrap_or_default().1;
    let columns = ["Launch", "Target", "Truth"].map(Column::text);
    let times = ["True time"].into_iter().chain(models.iter().map(|m| &**m));
    let mut table = Table::new(
        "Each model’s time for each launch of the first row above, and its signed error.",
        columns.into_iter().chain(times.map(Column::number)),
    );
    for case in cases {
        let (key, Some(truth)) = (&case.key, &case.truth) else {
            continue;
        };
        let labels = [
            Cell::new(format!("{}/{}", key.set, key.workload)).detail(&key.size),
            Cell::new(format!("{} {}", key.gpu, key.config)).detail(format!("from {}", key.source)),
            Cell::new(key.truth.map_or("", |truth| truth.as_str())),
            Cell::new(duration(truth.time_ns)),
        ];
        let predictions = (0..models.len()).map(|model| prediction(case, model));
        table.push(labels.into_iter().chain(predictions));
    }
    table
}

fn prediction(case: &CaseResult, model: usize) -> Cell {
    match (&case.outcomes[model], case.error_percent(model)) {
        (Outcome::Predicted(predicted), Some(error)) => {
            Cell::new(duration(predicted.time_ns)).detail(signed(error, 0) + "%")
        }
        (Outcome::Failed(_), _) => Cell::new("failed"),
        _ => Cell::new(NOTHING),
    }
}

pub(super) fn ratios(speed: &PeerSpeed, ratios: &[SpeedRatio]) -> Table {
    let caption = format!(
        "How many times faster A is than B, as a geometric mean over the launches and configurations that both predicted. Every \
         model’s CPU time was recorded on one core of one machine ({}). Collection is the wall time of profiling the launch for \
         foresight, and of tracing it for the others, on the GPU’s machine.",
        speed.machine
    );
    speed_ratios(&caption, ratios)
}

pub(super) fn sampling(speed: &PeerSpeed) -> Table {
    let mut table = Table::new(
        "The error of sampling: each model on a sample of a trace, against itself on the whole trace. The traces are short enough \
         to simulate whole, so a full-size launch gains much more speed.",
        columns(
            &["Model"],
            &["Cases", "Refused", "MAPE, %", "Worst, %", "Faster by"],
        ),
    );
    for one in &speed.sampling {
        let cells = [
            one.model.clone(),
            one.cases.to_string(),
            one.refused.to_string(),
            format!("{:.1}", one.mape_percent),
            signed(one.worst_percent, 1),
            number(one.speed_up) + "×",
        ];
        table.push(cells.map(Cell::new));
    }
    table
}

/// Of a model's costs, which come by rising size.
fn ends(costs: &[&LaunchCost], figure: impl Fn(&LaunchCost) -> Option<String>) -> Cell {
    let ends = [costs.first(), costs.last()].map(|cost| figure(cost?));
    match ends {
        [Some(first), Some(last)] => Cell::new(format!("{first} → {last}")),
        _ => Cell::new(NOTHING),
    }
}

pub(super) fn growth(speed: &PeerSpeed) -> Table {
    let numbers = ["Warp instructions", "CPU time", "Exponent", "Memory, MiB"];
    let mut table = Table::new(
        "Cost from the smallest to the largest size of one workload, predicting the H100. CPU time goes as warp instructions to the \
         power of the exponent. Memory is known for a model that runs as a process of its own.",
        (["Model", "Workload"].map(Column::text).into_iter()).chain(numbers.map(Column::number)),
    );
    for growth in &speed.growth {
        let sizes: Vec<_> = speed
            .costs
            .iter()
            .filter(|cost| growth.is_of(cost))
            .collect();
        table.push([
            Cell::new(&growth.model),
            Cell::new(format!("{}/{}", growth.set, growth.workload)),
            ends(&sizes, |cost| Some(number(cost.warp_instructions as f64))),
            ends(&sizes, |cost| Some(duration(cost.model_ns))),
            Cell::new(format!("{:.2}", growth.exponent)),
            ends(&sizes, |cost| Some(number(cost.peak_memory_bytes? / MIB))),
        ]);
    }
    table
}

fn cost_against_size(speed: &PeerSpeed, models: &[String]) -> Figure {
    let mut figure = Figure::new(
        "Each model’s CPU time against the size of the launch, predicting the H100. A line joins the sizes of one workload.",
    );
    let mut shown = Vec::new();
    for (model, name) in models.iter().enumerate() {
        let costs: Vec<_> = speed.costs.iter().filter(|c| c.model == *name).collect();
        if !costs.is_empty() {
            figure.key(name, colour(model));
            shown.push((colour(model), costs));
        }
    }
    let all = || shown.iter().flat_map(|(_, costs)| costs.iter().copied());
    if all().next().is_none() {
        return figure;
    }
    let first: fn(&LaunchCost) -> f64 = |cost| cost.model_ns;
    for (title, time_ns) in [
        ("First prediction", first),
        ("Each further configuration", |cost| cost.further_ns),
    ] {
        let point = |cost: &LaunchCost| (cost.warp_instructions as f64 / 1e3, time_ns(cost));
        let mut plot = Plot::new(
            PANEL.0,
            PANEL.1,
            Axis::log(
                "Thousands of warp instructions",
                all().map(|c| point(c).0),
                number,
            ),
            Axis::log(
                "CPU time",
                all().flat_map(|c| [c.model_ns, c.further_ns]),
                duration,
            ),
        );
        for (colour, costs) in &shown {
            for growth in speed.growth.iter().filter(|g| g.model == costs[0].model) {
                let sizes = costs.iter().filter(|cost| growth.is_of(cost));
                plot.line(sizes.map(|cost| point(cost)), colour);
            }
            for cost in costs {
                let (launch, time) = (format!("{}/{}", cost.workload, cost.size), time_ns(cost));
                let hover = format!("{}, {launch}: {}", cost.model, duration(time));
                plot.marker(point(cost), colour, true, &hover);
            }
        }
        figure.panel(title, "", &plot.finish());
    }
    figure
}
