//! What a run says on a terminal.

use foresight_reports::{Export, Table};
use serde_json::{Value, json};

use crate::summary::llm::Errors;
use crate::summary::{Group, Score};
use crate::{Validation, joined};

/// The table of errors, in the shape that suits `export`.
pub fn table(validation: &Validation, export: Export) -> Table {
    match export {
        _ if validation.results.cases.is_empty() => llm(validation),
        Export::Terminal => compact(validation),
        _ => detailed(validation),
    }
}

/// The GPUs, their means, and what the means leave out. Cases that stand apart are shown if there are no others.
fn groups(validation: &Validation) -> impl Iterator<Item = (&Group, [Value; 5])> {
    let summary = &validation.summary;

    let is_all_apart = summary.by_gpu.is_empty() && summary.partitions().next().is_none();
    let groups = summary
        .by_gpu
        .iter()
        .chain(summary.means())
        .chain(summary.partitions())
        .chain(summary.apart.iter().filter(move |_| is_all_apart));
    groups.map(|group| {
        let when = validation
            .provenance
            .gpu(&group.name)
            .map(|gpu| gpu.when_in_words());
        let Group { name, makeup, .. } = group;
        (
            group,
            [
                json!(name),
                json!(when),
                json!(joined(&makeup.truths, "+")),
                json!(joined(&makeup.matches, "+")),
                json!(makeup.cases),
            ],
        )
    })
}

/// A row a GPU and a column a model.
fn compact(validation: &Validation) -> Table {
    let models = validation.summary.models.iter().map(String::as_str);
    let mut rows = Table::with_columns(
        ["MAPE", "times", "truth", "match", "cases"]
            .into_iter()
            .chain(models),
    );
    for (group, labels) in groups(validation) {
        let cell = |score: &Score| match &score.accuracy {
            Some(accuracy) if score.predicted == group.makeup.cases => {
                format!("{:5.1}%", accuracy.mape_percent)
            }
            Some(accuracy) => format!("{:5.1}% n={}", accuracy.mape_percent, score.predicted),
            None if score.predicted == 0 && score.failed > 0 => "failed".into(),
            None => "     -".into(),
        };
        rows.push(
            labels
                .into_iter()
                .chain(group.scores.iter().map(|score| json!(cell(score))))
                .collect::<Vec<_>>(),
        );
    }
    rows
}

/// A row a GPU and model.
fn detailed(validation: &Validation) -> Table {
    let labels = [
        "gpu",
        "times",
        "truth",
        "match",
        "cases",
        "model",
        "predicted",
        "failed",
    ];
    let figures = [
        "mape_percent",
        "mape_low_percent",
        "mape_high_percent",
        "median_percent",
        "p90_percent",
        "bias_percent",
    ];
    let mut rows = Table::with_columns(labels.into_iter().chain(figures));
    for (group, labels) in groups(validation) {
        for score in &group.scores {
            let figures = score.accuracy.as_ref().map_or([None; 6], |a| {
                let (low, high) = a.mape_interval_percent.unzip();
                [
                    Some(a.mape_percent),
                    low,
                    high,
                    Some(a.median_percent),
                    Some(a.p90_percent),
                    Some(a.bias_percent),
                ]
            });
            let counts = [
                json!(score.model),
                json!(score.predicted),
                json!(score.failed),
            ];
            rows.push([&labels[..], &counts, &figures.map(|figure| json!(figure))].concat());
        }
    }
    rows
}

/// The end-to-end errors, for a run of the set `llm` alone.
fn llm(validation: &Validation) -> Table {
    let mut rows = Table::with_columns(["group", "truth", "cases", "mape_percent", "bias_percent"]);
    let mut push = |errors: &Errors, truth: &str| {
        let percents = [errors.mape_percent, errors.bias_percent];
        let [mape, bias] = percents.map(|percent| json!((percent * 100.0).round() / 100.0));
        rows.push([
            json!(errors.name),
            json!(truth),
            json!(errors.cases),
            mape,
            bias,
        ]);
    };
    if let Some(runs) = &validation.runs {
        let groups = runs.by_configuration.iter().chain([&runs.overall]);
        groups.for_each(|group| push(&group.errors, "measured"));
    }
    if let Some(jobs) = &validation.inference {
        let groups = jobs.by_gpu_and_model.iter().chain([&jobs.overall]);
        groups.for_each(|group| push(&group.errors, &group.truth));
    }
    rows
}

/// The lines that go below the table: the errors of LLM jobs, and what is missing.
pub fn notes(validation: &Validation) -> Vec<String> {
    let mut notes = Vec::new();
    for gpu in validation
        .provenance
        .gpus
        .iter()
        .filter(|gpu| gpu.when.is_empty() && !validation.results.cases.is_empty())
    {
        notes.push(format!(
            "note: {} has no true time for these workloads, so it has no error figure",
            gpu.name
        ));
    }
    if let Some(runs) = validation.runs.as_ref().map(|score| &score.overall.errors) {
        notes.push(format!(
            "LLM inference from a real run, end to end: MAPE {:.1}% on {} measured runs, which are in no other figure",
            runs.mape_percent, runs.cases
        ));
    }
    if let Some(llm) = validation
        .inference
        .as_ref()
        .map(|score| &score.overall.errors)
    {
        notes.push(format!(
            "LLM inference with no GPU, end to end: MAPE {:.1}% on {} jobs, which are in no other figure",
            llm.mape_percent, llm.cases
        ));
    }
    for skipped in &validation.skipped {
        let shown = if skipped.is_recorded {
            "shows recorded results"
        } else {
            "is skipped"
        };
        notes.push(format!(
            "note: {} {shown}: {}",
            skipped.model, skipped.reason
        ));
    }
    for failure in &validation.unmeasured {
        notes.push(format!(
            "warning: no time on {} for {}: {}",
            failure.gpu, failure.what, failure.reason
        ));
    }
    let failures = validation.summary.failures.len();
    if failures > 0 {
        notes.push(format!(
            "note: failed predictions: {failures}. The report and results.csv give the reasons"
        ));
    }
    notes
}
