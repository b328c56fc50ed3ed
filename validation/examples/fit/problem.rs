//! What the fit minimises: the cases' errors, and each unknown's distance from its start.

use std::collections::HashMap;

use foresight_models::foresight::fitting::Values;
use foresight_models::foresight::{ForeSight, Variant};
use foresight_models::model::Model;
use foresight_validation::Case;
use nalgebra::DMatrix;

use crate::least_squares::{self, Found, Near};
use crate::unknowns::{self, Unknown};

/// Below this relative error the loss is quadratic, and above it linear, as MAPE is.
const SMALL_ERROR: f64 = 0.03;
/// Errors well above this have a cause that the model lacks, and should not bend its constants.
const LARGE_ERROR: f64 = 0.4;
/// Moving an unknown by one spread costs as much as this much error on one case.
const PRIOR_WEIGHT: f64 = 0.3;
/// A group counts as the square root of its cases, times that of this typical number.
const TYPICAL_GROUP_CASES: f64 = 100.0;
const STEPS: usize = 14;

/// Whether the target is one of the cards that we measure. Theirs are most of the cases.
pub(crate) fn is_ours(gpu: &str) -> bool {
    ["h100", "h200"].contains(&gpu)
}

/// Each case's weight, by the size of its `group`.
pub(crate) fn weights<T, G: Eq + std::hash::Hash>(
    cases: &[T],
    group: impl Fn(&T) -> G,
) -> Vec<f64> {
    let mut sizes = HashMap::new();
    for case in cases {
        *sizes.entry(group(case)).or_insert(0.0) += 1.0;
    }
    let weight = |case| f64::sqrt(TYPICAL_GROUP_CASES / sizes[&group(case)]);
    cases.iter().map(weight).collect()
}

pub(crate) struct Problem<'a> {
    /// Those on our own cards come first, and those of one launch follow each other.
    cases: Vec<&'a Case<'a>>,
    weights: Vec<f64>,
    unknowns: &'a [Unknown],
}

fn launch<'a>(case: &Case<'a>) -> impl Ord + use<'a> {
    let subject = case.subject;
    let profile = (subject.set, &subject.source.name, subject.tag);
    (
        !is_ours(&case.gpu.name),
        profile,
        subject.workload(),
        subject.launch.id,
    )
}

impl<'a> Problem<'a> {
    pub(crate) fn new(mut cases: Vec<&'a Case<'a>>, unknowns: &'a [Unknown]) -> Self {
        cases.sort_by_key(|case| launch(case));
        // A second profile of a whole card has the first's times, and shares its weight.
        let group = |case: &&'a Case| {
            (
                case.subject.set,
                &case.gpu.name,
                case.subject.is_partition(),
            )
        };
        Self {
            weights: weights(&cases, group),
            cases,
            unknowns,
        }
    }

    /// Starts from `first`, the solution for just its cases on our own cards, if there is one. Their
    /// derivatives are then not taken again.
    pub(crate) fn solve(&self, first: Option<&Found>) -> Found {
        let dimensions = self.unknowns.len();
        let (start, known) = match first {
            Some(Found { position, slopes }) => (
                position.clone(),
                slopes.rows(0, slopes.nrows() - dimensions).into_owned(),
            ),
            None => (vec![0.0; dimensions], DMatrix::zeros(0, dimensions)),
        };
        least_squares::minimise(start, STEPS, &known, |position, near| {
            let values = unknowns::values(self.unknowns, position);
            let mut residuals = self.residuals(&values, near, known.nrows());
            residuals.extend(position.iter().map(|spreads| PRIOR_WEIGHT * spreads));
            residuals
        })
    }

    /// The cases' part of what is minimised.
    pub(crate) fn loss(&self, values: &Values) -> f64 {
        self.residuals(values, None, 0)
            .iter()
            .map(|root| root * root)
            .sum()
    }

    /// A derivative leaves out the first `known` cases.
    fn residuals(&self, values: &Values, near: Near, known: usize) -> Vec<f64> {
        let [full, plain] = [Variant::Full, Variant::NoProbes]
            .map(|variant| ForeSight::with_values(values).with_variant(variant));
        let unchanged = |index: usize, case: &Case| {
            let (moved, before) = near?;
            let mut gpus = self.unknowns[moved].members.iter().map(|member| member.gpu);
            let touches = gpus.any(|gpu| gpu.is_none_or(|gpu| gpu == case.gpu.name));
            (index < known || !touches).then(|| before[index])
        };
        let mut residuals = Vec::with_capacity(self.cases.len() + self.unknowns.len());
        for cases in self
            .cases
            .chunk_by(|a, b| std::ptr::eq(a.subject.launch, b.subject.launch))
        {
            // Most users' profiles are ncu's, so one card's own are fitted without their probes.
            let subject = cases[0].subject;
            let is_plain = subject.source.name == "h100" && subject.tag.is_empty();
            let model = if is_plain { &plain } else { &full };
            let predictor = std::cell::LazyCell::new(|| model.prepare(&subject.evidence()).ok());
            for case in cases {
                let index = residuals.len();
                let fresh = || {
                    let predicted = predictor.as_ref()?.predict(&case.target()).ok()?;
                    Some(
                        loss_root((predicted.time_ns / case.truth?.time_ns).ln())
                            * self.weights[index].sqrt(),
                    )
                };
                residuals.push(unchanged(index, case).or_else(fresh).unwrap_or(0.0));
            }
        }
        residuals
    }
}

/// The signed square root of an error's loss.
fn loss_root(error: f64) -> f64 {
    error / (error.hypot(SMALL_ERROR) * (1.0 + error.abs() / LARGE_ERROR)).sqrt()
}
