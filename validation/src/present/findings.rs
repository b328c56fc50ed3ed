//! What a run found, in the few sentences that open the report.

use std::collections::BTreeSet;

use foresight_reports::Section;
use foresight_reports::units::{number, signed};

use super::names::{target, workload};
use super::ratios::Ratios;
use crate::summary::peer_speed::SAMPLED;
use crate::summary::traced::most_detailed;
use crate::summary::{Accuracy, Comparison, Group, MEAN_SCOPE};
use crate::{Validation, joined};

/// They are about the run's first model.
pub(super) fn section(run: &Validation) -> Section {
    let section = Section::new("Findings");
    let Some(model) = run.summary.models.first() else {
        return section;
    };
    let paragraphs = [
        vec![like_for_like(run), speed(run, model)],
        vec![
            headline(run, model),
            unfitted(run, model),
            range(run, model),
            coverage(run, model),
        ],
        vec![nearest(run, model), winners(run, model)],
        vec![llm_jobs(run), worst(run), failures(run)],
    ];
    let paragraph = |sentences: Vec<_>| Vec::from_iter(sentences.into_iter().flatten()).join(" ");
    paragraphs
        .map(paragraph)
        .into_iter()
        .fold(section, Section::text)
}

/// The mean of the GPUs, or failing that the first group that `model` has a figure for.
fn main_figure<'a>(run: &'a Validation, model: &str) -> Option<(&'a Group, &'a Accuracy)> {
    let summary = &run.summary;
    let mut groups = summary
        .mean
        .iter()
        .chain(&summary.by_gpu)
        .chain(&summary.by_configuration);
    groups.find_map(|group| Some((group, group.accuracy(model)?)))
}

fn headline(run: &Validation, model: &str) -> Option<String> {
    let Some((group, accuracy)) = main_figure(run, model) else {
        return (!run.results.cases.is_empty()).then(|| {
            format!(
                "{model} predicted no kernel whose true time is known, so it has no error figure."
            )
        });
    };
    let interval = accuracy
        .mape_interval_percent
        .map(|(low, high)| format!(", 95% interval {low:.1} to {high:.1}"));
    let beside = (run.summary.mean_same_kernel.as_ref())
        .filter(|same| group.makeup.matches.len() > 1 && same.makeup.cases < group.makeup.cases)
        .and_then(|same| same.accuracy(model))
        .map(|same| {
            format!(
                " Where the same kernel ran on both GPUs, it is {:.1}%.",
                same.mape_percent
            )
        });
    Some(format!(
        "{model} is {:.1}% off {} times (mean absolute error, {}, n = {}{}).{}",
        accuracy.mape_percent,
        joined(&group.makeup.truths, " and "),
        group.name,
        group.scores[0].predicted,
        interval.unwrap_or_default(),
        beside.unwrap_or_default()
    ))
}

fn unfitted(run: &Validation, model: &str) -> Option<String> {
    let (ablation, (main, _)) = (run.ablation.as_ref()?, main_figure(run, model)?);
    let group = ablation.groups.iter().find(|it| it.name == main.name)?;
    let percent = group.accuracy("foresight-unfitted-gpu")?.mape_percent;
    (model == ablation.models[0]).then(|| {
        format!("With each GPU’s own times left out of the fit as well, it is {percent:.1}% off.")
    })
}

fn range(run: &Validation, model: &str) -> Option<String> {
    let groups = run.summary.by_gpu.iter();
    let mut gpus: Vec<_> = groups
        .filter_map(|gpu| Some((gpu.accuracy(model)?.mape_percent, &gpu.name)))
        .collect();
    gpus.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(least, best), .., (most, worst)] = gpus[..] else {
        return None;
    };
    Some(format!(
        "By GPU it runs from {least:.1}% on {best} to {most:.1}% on {worst}."
    ))
}

fn coverage(run: &Validation, model: &str) -> Option<String> {
    let covered = main_figure(run, model)?.1.coverage_percent?;
    Some(format!(
        "Its 90% intervals hold {covered:.0}% of the true times."
    ))
}

/// The paired tests of `model`, which comes first in each.
fn tests<'a>(run: &'a Validation, model: &'a str) -> impl Iterator<Item = &'a Comparison> {
    (run.summary.comparisons.iter()).filter(move |pair| pair.models[0] == model)
}

/// The most accurate of the models that share the most cases with `model`.
fn nearest(run: &Validation, model: &str) -> Option<String> {
    let pairs = tests(run, model).filter(|pair| pair.scope == MEAN_SCOPE);
    let pair = pairs.min_by(|a, b| {
        (b.makeup.cases.cmp(&a.makeup.cases)).then(a.mape_percent[1].total_cmp(&b.mape_percent[1]))
    })?;
    let verdict = match &pair.better {
        Some(better) => format!("a paired test favours {better}"),
        None => "a paired test cannot tell them apart".into(),
    };
    Some(format!(
        "Of the models that share the most cases with it, the best is {}: {:.1}% against {model}’s {:.1}% (n = {}), and {verdict}.",
        pair.models[1], pair.mape_percent[1], pair.mape_percent[0], pair.makeup.cases
    ))
}

fn winners(run: &Validation, model: &str) -> Option<String> {
    let lost = tests(run, model).filter(|pair| pair.better.as_ref() == Some(&pair.models[1]));
    let lost: BTreeSet<_> = lost
        .map(|pair| {
            format!(
                "{} ({}, n = {})",
                pair.models[1], pair.scope, pair.makeup.cases
            )
        })
        .collect();
    (!lost.is_empty()).then(|| {
        format!(
            "Significantly more accurate than {model}: {}.",
            joined(&lost, ", ")
        )
    })
}

/// Every model on the core set, the best first.
fn like_for_like(run: &Validation) -> Option<String> {
    let mean = &run.summary.core_set.as_ref()?.mean;
    let mut scores: Vec<_> = (mean.scores.iter())
        .filter(|score| score.predicted == mean.makeup.cases)
        .filter_map(|score| Some((score.accuracy.as_ref()?.mape_percent, &score.model)))
        .collect();
    scores.sort_by(|a, b| a.0.total_cmp(&b.0));
    let each = scores
        .iter()
        .map(|(mape, model)| format!("{model} {mape:.1}%"));
    Some(format!(
        "On the core set, which every model predicted, the errors against {} times are: {} ({}, n = {}).",
        joined(&mean.makeup.truths, " and "),
        Vec::from_iter(each).join(", "),
        mean.name,
        mean.makeup.cases
    ))
}

/// `model` beside the most detailed of those that read traces, whole and sampled.
fn speed(run: &Validation, model: &str) -> Option<String> {
    let (models, scored) = (&run.results.models, Vec::from_iter(run.results.scored()));
    let peer = &models[most_detailed(&scored, models)?.0];
    let ratios = Ratios::of(run);
    let sentence = |(label, how): (&str, &str)| {
        let ratio = ratios.between(model, &format!("{peer}{label}"))?;
        let collected = (ratio.with_collection).map(|times| {
            format!(
                ", and {}× with profiling and tracing counted",
                number(times)
            )
        });
        Some(format!(
            "{model} is {}× as fast as {peer} {how} for the model alone{}.",
            number(ratio.model_alone),
            collected.unwrap_or_default()
        ))
    };
    let each = [("", "on whole launches"), (SAMPLED, "on samples")].map(sentence);
    each.into_iter().flatten().reduce(|a, b| a + " " + &b)
}

fn llm_jobs(run: &Validation) -> Option<String> {
    let runs = (run.runs.iter()).map(|it| (&it.overall.errors, "from a profiled run"));
    let jobs = (run.inference.iter()).map(|it| (&it.overall.errors, "with no GPU"));
    let figures: Vec<_> = (runs.chain(jobs))
        .map(|(errors, how)| {
            format!(
                "{:.1}% off {how} (n = {})",
                errors.mape_percent, errors.cases
            )
        })
        .collect();
    (!figures.is_empty()).then(|| {
        format!(
            "On whole LLM jobs, foresight is {}.",
            figures.join(", and ")
        )
    })
}

fn worst(run: &Validation) -> Option<String> {
    let worst = run.worst.first()?;
    Some(format!(
        "The largest error of {} on a kernel is {}%, on {}, {}.",
        worst.model,
        signed(worst.error_percent, 0),
        workload(&worst.case),
        target(&worst.case)
    ))
}

fn failures(run: &Validation) -> Option<String> {
    let failures = &run.summary.failures;
    let of = |model: &String| match failures.iter().filter(|it| it.model == *model).count() {
        0 => None,
        count => Some(format!("{count} of {model}")),
    };
    let counts: Vec<_> = run.summary.models.iter().filter_map(of).collect();
    (!counts.is_empty()).then(|| format!("Predictions that failed: {}.", counts.join(", ")))
}
