//! Fits ForeSight's constants to the embedded times: once to all programs, and once for each fold
//! with that fold's programs left out. It rewrites `models/src/foresight/fitted.json` and the
//! fitted parameters in `models/gpus`.
//!
//! ```text
//! cargo run --release -p foresight-validation --example fit
//! ```

mod interval;
mod least_squares;
mod problem;
mod store;
mod unknowns;

use std::error::Error;

use foresight_models::foresight::ForeSight;
use foresight_models::foresight::fitting::{FOLDS, Values, fold_of};
use foresight_validation::{Case, Role, embedded_cases};
use foresight_workloads::manifest::SUITE;
use foresight_workloads::recorded::ladder;
use rayon::prelude::*;

use interval::Miss;
use problem::Problem;

/// The set that tests the form of the model as well as its constants.
const UNSEEN: &str = "unseen";

fn main() -> Result<(), Box<dyn Error>> {
    let mut cases = embedded_cases();
    cases.retain(|case| case.role() == Role::Scored && case.subject.set != UNSEEN);
    // Its spinning launches count instructions that are no demand on any unit.
    cases.retain(|case| (case.subject.set, case.subject.program()) != (SUITE, ladder::PROGRAM));
    let unknowns = unknowns::all()?;
    let fold = |case: &Case| fold_of(case.subject.program());

    // The set after the last fold leaves nothing out. Every set starts from the priors, so that
    // none learns about its fold from another.
    let fit_without = |left_out: usize| {
        let kept = cases.iter().filter(|case| fold(case) != left_out).collect();
        let values = Problem::new(kept, &unknowns).solve();
        eprintln!("fitted set {} of {}", left_out + 1, FOLDS + 1);
        values
    };
    let mut sets: Vec<Values> = (0..=FOLDS).into_par_iter().map(fit_without).collect();

    let models: Vec<_> = sets.iter().map(ForeSight::with_values).collect();
    let misses: Vec<_> = cases
        .iter()
        .filter_map(|case| Some((fold(case), Miss::of(&models[fold(case)], case)?)))
        .collect();
    for (left_out, values) in sets.iter_mut().enumerate() {
        let kept: Vec<_> = misses
            .iter()
            .filter(|(fold, _)| *fold != left_out)
            .map(|(_, miss)| miss)
            .collect();
        values.extend(interval::weights(&kept));
    }
    store::write(
        &unknowns::values(&unknowns, &vec![0.0; unknowns.len()]),
        &sets,
    )
}
