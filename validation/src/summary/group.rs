//! The accuracy of every model on one group of cases.

use std::collections::{BTreeMap, BTreeSet};

use foresight_workloads::recorded::{Match, TruthKind};
use rayon::prelude::*;
use serde::Serialize;

use crate::stats::{self, Observation, Sample};
use crate::{CaseResult, Outcome};

/// What weighs the same in a mean error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Weight {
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
    pub cases: usize,
    pub gpus: BTreeSet<String>,
    pub sets: BTreeSet<String>,
    pub truths: BTreeSet<TruthKind>,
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
    pub name: String,
    pub weight: Weight,
    #[serde(flatten)]
    pub makeup: Makeup,
    /// One for each model, in the run's order.
    pub scores: Vec<Score>,
}

/// How one model did on a group.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    pub model: String,
    pub predicted: usize,
    pub failed: usize,
    /// Absent if the model predicted nothing, or, in a mean of GPUs, nothing on one of them.
    pub accuracy: Option<Accuracy>,
}

/// Errors, as percentages of the truth. Only the MAPE and its interval follow the group's
/// [`Weight`]; the rest weigh cases alike.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    pub programs: usize,
    pub mape_percent: f64,
    /// A 95% bootstrap interval over programs.
    pub mape_interval_percent: Option<(f64, f64)>,
    pub median_percent: f64,
    pub p90_percent: f64,
    /// The mean signed error: positive if predictions are too slow.
    pub bias_percent: f64,
    pub pearson: Option<f64>,
    /// Of the times' logarithms, which the longest kernels do not dominate.
    pub pearson_log: Option<f64>,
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
        let intervals =
            || pairs().filter_map(|(predicted, truth)| Some((predicted.interval_ns?, truth)));
        let covered = intervals().map(|((low, high), truth)| {
            if (low..=high).contains(&truth) {
                100.0
            } else {
                0.0
            }
        });
        Some(Self {
            programs: sample.programs(),
            mape_percent: sample.mean(),
            mape_interval_percent: sample.bootstrap_interval(),
            median_percent: stats::quantile(&mut absolute, 0.5)?,
            p90_percent: stats::quantile(&mut absolute, 0.9)?,
            bias_percent: stats::mean(errors().map(|(_, error)| error))?,
            pearson: stats::pearson(&predicted, &truth),
            pearson_log: stats::pearson(&logs(&predicted), &logs(&truth)),
            spearman: stats::spearman(&predicted, &truth),
            coverage_percent: stats::mean(covered),
            interval_ratio: stats::geometric_mean(intervals().map(|((low, high), _)| high / low)),
        })
    }
}
