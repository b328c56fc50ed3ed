//! How near the models' counters are to the hardware's.

use foresight_models::correlation;
use foresight_models::counters::Counter;
use serde::Serialize;

use crate::{CaseResult, stats};

/// One counter, on the cases where the hardware's is known.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct CounterScores {
    pub(crate) counter: Counter,
    pub(crate) scope: &'static str,
    pub(crate) cases: usize,
    /// In the order of the run's models; absent for one that does not give the counter.
    pub(crate) scores: Vec<Option<CounterScore>>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct CounterScore {
    pub(crate) cases: usize,
    /// Of a percentage, the mean absolute difference in points. Of any other counter, the median
    /// absolute error in percent: a launch that hardly touches DRAM would rule a mean.
    pub(crate) error: f64,
    /// Of the values, or of their logarithms where the counter is no percentage.
    pub(crate) pearson: Option<f64>,
}

/// The hardware's value, unless the case's profile is of that very card and so holds it.
fn truth(case: &CaseResult, counter: Counter) -> Option<f64> {
    let value = case.truth.as_ref()?.counters.get(counter)?;
    (case.key.source != case.key.gpu && (counter.is_percent() || value > 0.0)).then_some(value)
}

/// The hardware's value and the model's.
pub(crate) fn pair(case: &CaseResult, model: usize, counter: Counter) -> Option<(f64, f64)> {
    truth(case, counter).zip(case.predicted(model)?.counters.get(counter))
}

impl CounterScores {
    /// Each counter that any model gives for any of `cases`.
    pub(super) fn all(scope: &'static str, cases: &[&CaseResult], models: usize) -> Vec<Self> {
        let of = |counter| Self {
            counter,
            scope,
            cases: cases.iter().filter_map(|case| truth(case, counter)).count(),
            scores: (0..models)
                .map(|model| score(cases, model, counter))
                .collect(),
        };
        let all = Counter::ALL.into_iter().map(of);
        all.filter(|of| of.scores.iter().any(Option::is_some))
            .collect()
    }
}

fn score(cases: &[&CaseResult], model: usize, counter: Counter) -> Option<CounterScore> {
    let pairs: Vec<_> = cases
        .iter()
        .filter_map(|case| pair(case, model, counter))
        .collect();
    let each = pairs.iter().copied();
    let (error, (truths, values)): (_, (Vec<_>, Vec<_>)) = if counter.is_percent() {
        let differences = each.clone().map(|(truth, value)| (value - truth).abs());
        (stats::mean(differences)?, each.unzip())
    } else {
        let errors = each
            .clone()
            .map(|(truth, value)| stats::error_percent(value, truth).abs());
        let logs = each
            .filter(|pair| pair.1 > 0.0)
            .map(|(truth, value)| (truth.ln(), value.ln()));
        (
            stats::quantile(&mut Vec::from_iter(errors), 0.5)?,
            logs.unzip(),
        )
    };
    Some(CounterScore {
        cases: pairs.len(),
        error,
        pearson: correlation::pearson(&values, &truths),
    })
}
