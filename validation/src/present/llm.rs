//! The report's sections on whole LLM jobs.

use std::collections::BTreeSet;

use foresight_reports::units::{duration, signed};
use foresight_reports::{Cell, Column, Section, Table};
use foresight_workloads::recorded::origins;

use super::tables::{by_group, columns, named};
use crate::llm::{RUNS_SET, SET};
use crate::summary::llm::{Inference, JobErrors, RunErrors, Runs, configuration, requests};
use crate::{CaseResult, FORESIGHT, Results, Validation};

/// The paper's figure is from the abstract of arXiv 2611.13762.
const RUNS_METHOD: &str = "vLLM 0.20 with random weights. Each job's timeline and profiles were taken on the H200, and are composed as \
    `foresight predict --timeline --untraced` does, with the job's time there. The truth is the job's time on the host's clock, \
    untraced: the median of three runs, or one run on a partition of the H200. \
    No constant is fitted to these runs, but the rules for tracing were chosen with them in view. \
    They count in no figure of kernels. The ForeSight paper (arXiv 2611.13762) reports 2.0% for vLLM: its figure, on its own jobs.";
/// From the abstracts of arXiv 2611.13762 and arXiv 2601.14910.
const INFERENCE_METHOD: &str = "Whole jobs, as `foresight llm` composes them from rescaled operator profiles. They count in no other \
    figure of this report. The host costs of 2024's engines are fitted to these times, each GPU's without that GPU. The constants of \
    today's engine were chosen on the measured jobs, so those are in sample. For comparison, the \
    ForeSight paper reports 2.0% from profiles of the engine itself, and PipeWeave (arXiv 2601.14910) 8.5%: their figures, on their own jobs.";
/// The parts that take enough of the time for their errors to matter, and their headings.
const SHOWN: [(&str, &str); 7] = [
    ("prefill", "prefill"),
    ("decode", "decode"),
    ("products", "GEMM"),
    ("attention", "attention"),
    ("norms", "norms"),
    ("other", "other"),
    ("gaps", "gaps"),
];

pub(super) fn sections(run: &Validation) -> [Section; 3] {
    let all = by_group(
        "MAPE (%) of whole LLM jobs from end to end. They count in no figure of kernels.",
        "Set",
        named(&run.summary.by_llm_set),
    );
    let mut runs = Section::new("LLM inference from a real run");
    if let Some(score) = &run.runs {
        let caption = "Each run's total time. A workload is named for its batch × prompt × output.";
        let titles = ["Target", "Workload", "Measured"];
        let each = job_table(&run.results, RUNS_SET, caption, &titles, |case| {
            vec![configuration(case), case.key.workload.clone()]
        });
        runs = (runs
            .marked_up(RUNS_METHOD)
            .table(runs_table(score).named("llm-runs")))
        .folded_table("Every run", each.named("llm-each-run"));
    }
    let mut inference = Section::new("LLM inference with no GPU");
    if let Some(score) = &run.inference {
        let caption =
            "Each job's total time. Equal requests are written as batch × (prompt + output).";
        let titles = ["GPU", "Model", "Requests", "Published"];
        let each = job_table(&run.results, SET, caption, &titles, |case| {
            [&case.key.gpu, &case.key.workload, requests(case)]
                .map(String::from)
                .into()
        });
        inference = (inference
            .marked_up(INFERENCE_METHOD)
            .table(inference_table(score).named("llm-published")))
        .folded_table("Every job", each.named("llm-each-job"));
        let cited: BTreeSet<_> = run
            .results
            .llm_jobs
            .iter()
            .map(CaseResult::origin)
            .collect();
        for origin in cited.into_iter().filter_map(|name| origins().get(name)) {
            let (title, citation, method) = (&origin.title, &origin.citation, &origin.method);
            inference = inference.marked_up(format!("{title}: {citation}. {method}"));
        }
    }
    [
        Section::new("LLM jobs").table(all.named("llm-sets")),
        runs,
        inference,
    ]
}

/// ForeSight on each job of `set`. `titles` are those of the `labels`, and then of the true time.
fn job_table(
    results: &Results,
    set: &str,
    caption: &str,
    titles: &[&str],
    labels: fn(&CaseResult) -> Vec<String>,
) -> Table {
    let (text, truth) = titles.split_at(titles.len() - 1);
    let mut table = Table::new(caption, columns(text, &[truth[0], "Predicted", "Error"]));
    let figures = |case: &CaseResult| {
        let model = results.place(FORESIGHT)?;
        Some([
            duration(case.truth.as_ref()?.time_ns),
            duration(case.predicted(model)?.time_ns),
            signed(case.error_percent(model)?, 1) + "%",
        ])
    };
    for case in results.llm_jobs.iter().filter(|case| case.key.set == set) {
        if let Some(figures) = figures(case) {
            table.push(labels(case).into_iter().chain(figures).map(Cell::new));
        }
    }
    table
}

/// The errors by configuration, with the signed error of each phase and class.
pub(super) fn runs_table(runs: &Runs) -> Table {
    let part = |(name, title)| match name {
        "prefill" | "products" => Column::number(title).starting_group(),
        _ => Column::number(title),
    };
    let totals = columns(&["Target"], &["Cases", "MAPE", "Bias", "Worst"]);
    let mut table = Table::new(
        "Error of the end-to-end time, and signed error of each part's summed time against a traced run, less its waits for the host.",
        totals.into_iter().chain(SHOWN.map(part)),
    );
    let row = |RunErrors { errors, parts }: &RunErrors, is_sum| {
        let head = [
            errors.name.clone(),
            errors.cases.to_string(),
            format!("{:.1}%", errors.mape_percent),
        ];
        let parts = SHOWN
            .iter()
            .map_while(|(name, _)| Some(parts.get(name)?.error_percent()));
        let errors = ([errors.bias_percent, errors.worst_percent]
            .into_iter()
            .chain(parts))
        .map(|percent| signed(percent, 1) + "%");
        let texts = head.into_iter().chain(errors);
        Vec::from_iter(texts.map(|text| Cell::new(text).strong(is_sum)))
    };
    for errors in &runs.by_configuration {
        table.push(row(errors, false));
    }
    table.push(row(&runs.overall, true));
    if let Some(own) = &runs.own_source {
        table.push_note(row(own, false).into_iter().take(5));
    }
    let ns = |name| {
        runs.overall
            .parts
            .get(name)
            .map_or(0.0, |part| part.measured_ns)
    };
    if !runs.overall.parts.is_empty() {
        let share =
            |(name, _)| format!("{:.0}%", 100.0 * ns(name) / (ns("prefill") + ns("decode")));
        let head = ["share of the time", "", "", "", ""].map(String::from);
        table.push_note(head.into_iter().chain(SHOWN.map(share)).map(Cell::new));
    }
    table
}

/// The errors by GPU and model, by publisher, and over all.
pub(super) fn inference_table(inference: &Inference) -> Table {
    let figures = [
        "Jobs",
        "MAPE",
        "Bias",
        "Worst",
        "In interval",
        "Prefill MAPE",
        "Decode step MAPE",
    ];
    let mut table = Table::new(
        "Error of the end-to-end time.",
        columns(&["Group", "Truth"], &figures),
    );
    let row = |group: &JobErrors, is_sum| {
        let percent = |value: Option<f64>| value.map_or(String::new(), |x| format!("{x:.1}%"));
        [
            group.errors.name.clone(),
            group.truth.clone(),
            group.errors.cases.to_string(),
            percent(Some(group.errors.mape_percent)),
            signed(group.errors.bias_percent, 1) + "%",
            signed(group.errors.worst_percent, 0) + "%",
            format!("{:.0}%", group.covered_percent),
            percent(group.prefill_mape_percent),
            percent(group.decode_step_mape_percent),
        ]
        .map(|text| Cell::new(&text).strong(is_sum && !text.is_empty()))
    };
    for group in &inference.by_gpu_and_model {
        table.push(row(group, false));
    }
    for group in inference.by_origin.iter().chain([&inference.overall]) {
        table.push(row(group, true));
    }
    table
}
