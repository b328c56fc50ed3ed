//! What sampling costs each model in accuracy and saves it in time, from the recorded checks.

use std::collections::BTreeMap;

use foresight_workloads::recorded::{Simulated, SimulatedTime};
use serde::Serialize;

use crate::stats::{error_percent, geometric_mean, mean};

/// One model on samples, against itself on the whole traces.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct SamplingError {
    pub(crate) model: String,
    pub(crate) cases: usize,
    /// The further cases whose sample was refused.
    pub(crate) refused: usize,
    pub(crate) mape_percent: f64,
    pub(crate) worst_percent: f64,
    /// The geometric mean of the whole run's CPU time over the sampled one's.
    pub(crate) speed_up: f64,
}

impl SamplingError {
    /// `checks` are pairs of a whole and a sampled result.
    pub(crate) fn all(checks: &[[Simulated; 2]]) -> Vec<Self> {
        let mut by_model = BTreeMap::<_, Vec<_>>::new();
        for [whole, sampled] in checks {
            if let Ok(time) = &whole.result {
                let pairs = by_model.entry(&whole.model).or_default();
                pairs.push(sampled.result.as_ref().ok().map(|sampled| [time, sampled]));
            }
        }
        let of = |(model, pairs): (&String, Vec<Option<[&SimulatedTime; 2]>>)| {
            let both = || pairs.iter().flatten();
            let errors = || both().map(|[whole, part]| error_percent(part.time_ns, whole.time_ns));
            Some(Self {
                model: model.clone(),
                cases: both().count(),
                refused: pairs.len() - both().count(),
                mape_percent: mean(errors().map(f64::abs))?,
                worst_percent: errors().max_by(|a, b| a.abs().total_cmp(&b.abs()))?,
                speed_up: geometric_mean(
                    both().map(|[whole, part]| whole.model_ns / part.model_ns),
                )?,
            })
        };
        by_model.into_iter().filter_map(of).collect()
    }
}
