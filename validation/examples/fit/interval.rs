//! The weights of the 90% interval, by quantile regression on cross-validated errors.

use foresight_models::foresight::ForeSight;
use foresight_models::foresight::fitting::{EXTRAPOLATIONS, Extrapolation, Values};
use foresight_models::model::{Evidence, Model};
use foresight_validation::Case;

use crate::problem::{self, is_ours};

const COVERAGE: f64 = 0.9;
/// Repeated runs of one launch differ by about this much, so no interval is narrower.
const LEAST_HALF_WIDTH: f64 = 0.01;
const ROUNDS: usize = 200;

/// How far off a prediction was, and how far the model reached for it.
pub(crate) struct Miss<'a> {
    pub program: &'a str,
    /// Cases that err alike: a set from one kind of profile, on our own cards or others, whole or in part.
    group: (&'a str, &'a str, [bool; 3]),
    log_error: f64,
    extrapolation: Extrapolation,
}

impl<'a> Miss<'a> {
    /// That of a case, and where it has other architectures' code, that of its profile without.
    pub(crate) fn of(model: &ForeSight, case: &Case<'a>) -> Vec<Self> {
        let codes = &case.subject.launch.code;
        // Spills widen an interval by themselves.
        let is_plain_too = codes.len() > 1 && codes.iter().all(|code| code.stack_bytes == 0);
        let is_plain_too = is_plain_too && case.subject.launch.probes.is_empty();
        let ways = [true, false]
            .into_iter()
            .filter(|&has_code| has_code || is_plain_too);
        ways.filter_map(|has_code| Self::one(model, case, has_code))
            .collect()
    }

    /// A whole program reaches as far as its launches do, weighted by their times.
    fn one(model: &ForeSight, case: &Case<'a>, has_code: bool) -> Option<Self> {
        let (subject, target) = (case.subject, case.target());
        let (mut time_ns, mut extrapolation) = (0.0, Extrapolation::default());
        for one in subject.launches() {
            let mut launch = one.launch.clone();
            launch.code.retain(|_| has_code);
            let evidence = Evidence::from_profile(&launch, subject.source);
            let own_ns = model
                .prepare(&evidence)
                .ok()?
                .predict(&target)
                .ok()?
                .time_ns;
            let reaches = model.extrapolation(&evidence, &target).ok()?;
            (extrapolation.iter_mut().zip(reaches)).for_each(|(sum, reach)| *sum += own_ns * reach);
            time_ns += own_ns;
        }
        let kinds = [
            has_code,
            is_ours(&case.gpu.name),
            case.config.settings().is_empty(),
        ];
        Some(Self {
            program: subject.program(),
            group: (subject.set, subject.tag, kinds),
            log_error: (time_ns / case.truth?.time_ns).ln().abs(),
            extrapolation: extrapolation.map(|sum| sum / time_ns),
        })
    }

    fn half_width(&self, weights: &Extrapolation) -> f64 {
        weights
            .iter()
            .zip(&self.extrapolation)
            .map(|(weight, reach)| weight * reach)
            .sum()
    }
}

/// Weights, none negative, under which [`COVERAGE`] of the misses lie within their half-width.
/// The pinball loss is minimised in one weight at a time, which a weighted quantile does exactly.
pub(crate) fn weights(misses: &[&Miss]) -> Values {
    let counts = problem::weights(misses, |miss| miss.group);
    let mut weights = [LEAST_HALF_WIDTH; EXTRAPOLATIONS.len()];
    for round in 0..ROUNDS {
        for index in 0..weights.len() {
            let reaching =
                (misses.iter().zip(&counts)).filter(|(miss, _)| miss.extrapolation[index] > 0.0);
            let needed = |(miss, count): (&&Miss, &f64)| {
                let reach = miss.extrapolation[index];
                (
                    weights[index] + (miss.log_error - miss.half_width(&weights)) / reach,
                    reach * count,
                )
            };
            let least = if index == 0 { LEAST_HALF_WIDTH } else { 0.0 };
            let best = quantile(reaching.map(needed).collect()).max(least);
            // Short steps at first, so that the first weight does not take all the error.
            let step = (round + 1) as f64 / ROUNDS as f64;
            weights[index] += step * (best - weights[index]);
        }
    }
    EXTRAPOLATIONS
        .iter()
        .map(|name| format!("interval.{name}"))
        .zip(weights)
        .collect()
}

/// The value below which [`COVERAGE`] of the weight lies.
fn quantile(mut weighted: Vec<(f64, f64)>) -> f64 {
    weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = COVERAGE * weighted.iter().map(|(_, weight)| weight).sum::<f64>();
    let reached = weighted.iter().find(|(_, weight)| {
        left -= weight;
        left <= 0.0
    });
    reached.map_or(0.0, |&(value, _)| value)
}
