//! `report.html`.

use std::collections::BTreeSet;

use foresight_reports::{Page, Section, Table};

use super::ratios::Ratios;
use super::{
    cases, charts, core_set, counters, findings, ladder, llm, merged, origins, peers, stalls,
    tables,
};
use crate::summary::ladder::Ladder;
use crate::{Validation, joined};

/// From the abstract of arXiv 2611.13762.
const PAPERS_FIGURES: &str = "For comparison, the ForeSight paper (arXiv 2611.13762) reports 8.3% over nine GPUs, against 14.1% for its \
    best baseline. Those are the paper's figures, on its own workloads and cards, and no result of this tool.";

const RATIOS_OF_THIS_RUN: &str = "How many times faster A is than B, as a geometric mean over the cases that both predicted. Two models \
    whose ratio was recorded on one machine are under “Beside the simulators”, and not here.";

/// `report.html`.
pub fn page(run: &Validation) -> Page {
    let summary = &run.summary;
    let title = match &run.reference {
        None => "GPU performance models against measured times".into(),
        Some(simulator) => format!("GPU performance models against times simulated by {simulator}"),
    };
    let [llm_jobs, llm_runs, llm_inference] = llm::sections(run);
    let ratios = Ratios::of(run);
    Page::new(title, subtitle(run))
        .with(findings::section(run))
        .with(core_set::section(run))
        .with(accuracy(run))
        .with(merged::section(run.merged.as_ref()))
        .with(
            Section::new("Predicted against measured")
                .text(if run.results.scored().next().is_some() {
                    "Point at a dot for its kernel."
                } else {
                    ""
                })
                .figure(charts::scatter_by_model(run).named("scatter"))
                .figure(charts::scatter_by_gpu(run).named("scatter-on")),
        )
        .with(
            Section::new("Error distribution")
                .figure(charts::error_distribution(run).named("errors"))
                .table(tables::statistics(summary).named("statistics")),
        )
        .with(
            Section::new("Accuracy against speed")
                .figure(charts::accuracy_against_speed(run).named("accuracy-against-speed"))
                .table(tables::costs(&summary.speed).named("model-times"))
                .table(
                    tables::speed_ratios(RATIOS_OF_THIS_RUN, &ratios.of_run).named("speed-ratios"),
                ),
        )
        .with(peers::section(run, &ratios.recorded))
        .with(counters::section(run))
        .with(
            Section::new("Worst cases")
                .figure(stalls::figure(&run.worst))
                .table(cases::worst(&run.worst)),
        )
        .with(breakdown(run))
        .with(ablation(run))
        .with(Section::new("Error bars").table(tables::coverage(summary).named("coverage")))
        .with(ladder::section(run.ladder.as_ref()))
        .with(llm_jobs)
        .with(llm_runs)
        .with(llm_inference)
        .with(cases::missing(run))
        .with(cases::all(run))
        .with(origins::section(&run.provenance))
}

/// The tables that hold no time taken in this run, each with a short name. One for which the run
/// has no case is empty.
pub fn named_tables(run: &Validation) -> Vec<(&'static str, Table)> {
    fn of<T>(figures: &Option<T>, table: fn(&T) -> Table) -> Table {
        figures.as_ref().map(table).unwrap_or_default()
    }
    let summary = &run.summary;
    vec![
        ("core-set", core_set::table(run)),
        ("counters", counters::table(summary)),
        ("sampling", of(&run.peer_speed, peers::sampling)),
        ("headline", tables::headline(summary)),
        ("by-gpu", tables::by_gpu(summary)),
        ("by-set", tables::by_set(summary)),
        ("ablation", of(&run.ablation, tables::ablation)),
        ("other-paths", of(&run.ablation, tables::other_paths)),
        ("traced", peers::accuracy(summary)),
        (
            "peer-speed",
            of(&run.peer_speed, |speed| peers::ratios(speed, &speed.ratios)),
        ),
        ("runs", of(&run.runs, llm::runs_table)),
        ("llm", of(&run.inference, llm::inference_table)),
        ("ladder", of(&run.ladder, Ladder::speed_table)),
    ]
}

fn subtitle(run: &Validation) -> String {
    let cases = &run.results.cases;
    let scored = || run.results.scored();
    let programs: BTreeSet<_> = scored()
        .map(|case| (&case.key.set, &case.program))
        .collect();
    format!(
        "Scored cases: {} of {}. Programs: {}. GPUs: {}. Written by foresight {}.",
        scored().count(),
        cases.len(),
        programs.len(),
        run.provenance.gpus.len(),
        run.foresight_version
    )
}

fn accuracy(run: &Validation) -> Section {
    let gpus = run.provenance.gpus.iter();
    let unscored: BTreeSet<_> = gpus
        .map(|gpu| &gpu.name)
        .filter(|&name| run.summary.by_gpu.iter().all(|group| group.name != *name))
        .collect();
    let no_figure = format!(
        "No error figure for {}: no whole-card time is known but for the one that was profiled, if that. Predictions are in results.csv.",
        joined(&unscored, ", ")
    );
    Section::new("Accuracy")
        .table(tables::accuracy(run).named("accuracy"))
        .text(if unscored.is_empty() {
            String::new()
        } else {
            no_figure
        })
        .marked_up(if run.summary.mean.is_some() && run.reference.is_none() {
            PAPERS_FIGURES
        } else {
            ""
        })
        .figure(charts::mape_by_gpu(run).named("mape-by-gpu"))
}

fn breakdown(run: &Validation) -> Section {
    let summary = &run.summary;
    Section::new("Breakdown")
        .table(tables::by_set(summary).named("by-set"))
        .table(tables::apart(summary).named("apart"))
        .table(tables::like_for_like(summary).named("like-for-like"))
        .table(tables::by_configuration(summary).named("partitions"))
        .folded_table(
            "By GPU and set",
            tables::by_gpu_and_set(summary).named("by-gpu-and-set"),
        )
        .folded_table(
            "Paired tests of every two models",
            tables::comparisons(&summary.comparisons).named("paired-tests"),
        )
        .folded_table(
            "Cases whose target is their source",
            tables::own_source(summary).named("own-source"),
        )
}

fn ablation(run: &Validation) -> Section {
    let section = Section::new("Ablation");
    match &run.ablation {
        Some(ablation) => section
            .table(tables::ablation(ablation).named("ablation"))
            .table(tables::other_paths(ablation).named("other-paths"))
            .table(tables::comparisons(&ablation.comparisons).named("ablation-tests")),
        None => section,
    }
}
