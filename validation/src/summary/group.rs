//! The accuracy of every model on one group of cases.

use std::collections::{BTreeMap, BTreeSet};

use foresight_models::correlation;
use foresight_models::gpu::catalog::NINE;
use foresight_workloads::recorded::{Match, TruthKind};
use rayon::prelude::*;
use serde::Serialize;

use crate::resample::{Observation, Sample};
use crate::{CaseResult, Outcome, stats};

/// What weighs the same in a mean error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Weight {
    Case,
    Gpu,
}

impl Weight {
    pub(crate) fn observe(self, case: &CaseResult, value: f64) -> Observation<'_> {
        let stratum = if self == Self::Gpu {
            &*case.key.gpu
        } else {
            ""
        };
        Observation {
            set: &case.key.set,
            program: &case.program,
            stratum,
            value,
        }
    }
}

/// What some cases are made of. Every figure carries one, so that nothing is mixed unlabelled.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Makeup {
    /// How many there are.
    pub cases: usize,
    /// Their targets.
    pub gpus: BTreeSet<String>,
    /// Their workload sets.
    pub sets: BTreeSet<String>,
    /// Their kinds of truth.
    pub truths: BTreeSet<TruthKind>,
    /// Their kinds of match.
    pub matches: BTreeSet<Match>,
}

impl Makeup {
    pub(super) fn of(cases: &[&CaseResult]) -> Self {
        let distinct = |field: fn(&CaseResult) -> &String| {
            let mut names = BTreeSet::new();
            names.extend(cases.iter().map(|case| field(case)));
            names.into_iter().cloned().collect()
        };
        Self {
            cases: cases.len(),
            gpus: distinct(|case| &case.key.gpu),
            sets: distinct(|case| &case.key.set),
            truths: cases.iter().filter_map(|case| case.key.truth).collect(),
            matches: cases
                .iter()
                .filter_map(|case| Some(case.truth.as_ref()?.matching))
                .collect(),
        }
    }
}

/// Some cases, and how each model did on them.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// A GPU, a set, or a few words.
    pub name: String,
    pub(crate) weight: Weight,
    /// What the cases are.
    #[serde(flatten)]
    pub makeup: Makeup,
    /// One for each model, in the run's order.
    pub scores: Vec<Score>,
}

/// How one model did on a group.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The model's name.
    pub model: String,
    /// The cases that it gave a time for.
    pub predicted: usize,
    /// The cases that it had the input for, and gave no time.
    pub failed: usize,
    /// Absent if the model predicted nothing, or, in a mean of GPUs, nothing on one of them.
    pub accuracy: Option<Accuracy>,
}

/// Errors, as percentages of the truth. Only the MAPE and its interval weigh GPUs
/// alike in a mean of GPUs; the rest weigh cases alike.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// How many programs the cases are of.
    pub programs: usize,
    /// The mean absolute error.
    pub mape_percent: f64,
    /// A 95% bootstrap interval over programs.
    pub mape_interval_percent: Option<(f64, f64)>,
    /// The median absolute error.
    pub median_percent: f64,
    /// The 90th percentile of the absolute errors.
    pub p90_percent: f64,
    /// The mean signed error: positive if predictions are too slow.
    pub bias_percent: f64,
    /// The correlation of predicted with true times.
    pub pearson: Option<f64>,
    /// Of the times' logarithms, which the longest kernels do not dominate.
    pub pearson_log: Option<f64>,
    /// Of the times' ranks.
    pub spearman: Option<f64>,
    /// How many truths lie in the model's 90% interval.
    pub coverage_percent: Option<f64>,
    /// The geometric mean of that interval's high end over its low end.
    pub interval_ratio: Option<f64>,
}

impl Group {
    pub(super) fn new(
        name: impl Into<String>,
        weight: Weight,
        cases: &[&CaseResult],
        models: &[String],
    ) -> Self {
        let makeup = Makeup::of(cases);
        let score = |(model, name): (usize, &String)| {
            let predicted: Vec<_> = cases
                .iter()
                .copied()
                .filter(|case| case.predicted(model).is_some())
                .collect();
            let is_complete = weight == Weight::Case || Makeup::of(&predicted).gpus == makeup.gpus;
            Score {
                model: name.clone(),
                predicted: predicted.len(),
                failed: cases
                    .iter()
                    .filter(|case| matches!(case.outcomes[model], Outcome::Failed(_)))
                    .count(),
                accuracy: is_complete
                    .then(|| Accuracy::of(&predicted, model, weight))
                    .flatten(),
            }
        };
        let scores = models.par_iter().enumerate().map(score).collect();
        Self {
            name: name.into(),
            weight,
            makeup,
            scores,
        }
    }

    /// One group for each value of `key`, in its order, called by `name` of its first case.
    pub(crate) fn split<'a, K: Ord>(
        cases: &[&'a CaseResult],
        models: &[String],
        key: impl Fn(&'a CaseResult) -> K,
        name: impl Fn(&CaseResult) -> String,
    ) -> Vec<Self> {
        let mut parts: BTreeMap<K, Vec<_>> = BTreeMap::new();
        for case in cases {
            parts.entry(key(case)).or_default().push(*case);
        }
        parts
            .values()
            .map(|part| Self::new(name(part[0]), Weight::Case, part, models))
            .collect()
    }

    /// The accuracy of the model called `model`.
    pub fn accuracy(&self, model: &str) -> Option<&Accuracy> {
        self.scores
            .iter()
            .find(|score| score.model == model)?
            .accuracy
            .as_ref()
    }
}

pub(super) fn only<'a>(
    cases: &[&'a CaseResult],
    keep: impl Fn(&CaseResult) -> bool,
) -> Vec<&'a CaseResult> {
    cases.iter().copied().filter(|case| keep(case)).collect()
}

/// The nine in their usual order, then any other by name.
pub(super) fn gpu_order(case: &CaseResult) -> (usize, &str) {
    let gpu = case.key.gpu.as_str();
    (
        NINE.iter()
            .position(|name| *name == gpu)
            .unwrap_or(NINE.len()),
        gpu,
    )
}

impl Accuracy {
    fn of(cases: &[&CaseResult], model: usize, weight: Weight) -> Option<Self> {
        let pairs = || {
            cases
                .iter()
                .filter_map(|case| Some((case.predicted(model)?, case.truth.as_ref()?.time_ns)))
        };
        let errors = || {
            cases
                .iter()
                .filter_map(|case| Some((*case, case.error_percent(model)?)))
        };
        let sample = Sample::new(errors().map(|(case, error)| weight.observe(case, error.abs())))?;
        let mut absolute: Vec<_> = errors().map(|(_, error)| error.abs()).collect();
        let (predicted, truth): (Vec<_>, Vec<_>) = pairs()
            .map(|(predicted, truth)| (predicted.time_ns, truth))
            .unzip();
        let logs = |times: &[f64]| times.iter().map(|time| time.ln()).collect::<Vec<_>>();
        let intervals = pairs().filter_map(|(predicted, _)| predicted.interval_ns);
        let covered = pairs().filter_map(|(predicted, truth)| predicted.covers(truth));
        Some(Self {
            programs: sample.programs(),
            mape_percent: sample.mean(),
            mape_interval_percent: sample.bootstrap_interval(),
            median_percent: stats::quantile(&mut absolute, 0.5)?,
            p90_percent: stats::quantile(&mut absolute, 0.9)?,
            bias_percent: stats::mean(errors().map(|(_, error)| error))?,
            pearson: correlation::pearson(&predicted, &truth),
            pearson_log: correlation::pearson(&logs(&predicted), &logs(&truth)),
            spearman: correlation::spearman(&predicted, &truth),
            coverage_percent: stats::mean(covered.map(|is| 100.0 * f64::from(is))),
            interval_ratio: stats::geometric_mean(intervals.map(|(low, high)| high / low)),
        })
    }
}
