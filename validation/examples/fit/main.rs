//! Fits ForeSight's constants to the embedded times: once to all programs, once for each fold with
//! that fold's programs left out, and once for each fold and GPU with both left out. It rewrites
//! `models/src/foresight/fitted*.json`, the fitted parameters in `models/gpus`, and `loss.txt` here.
//!
//! ```text
//! cargo run --release -p foresight-validation --example fit
//! ```

mod interval;
mod least_squares;
mod problem;
mod store;
mod unknowns;

use std::collections::BTreeSet;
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

/// The origins of times that test the model on cases which no fit has seen.
const UNFITTED: [&str; 3] = ["core", "accel-sim-isca20", "nv-dvfs"];

fn fitted_cases() -> Vec<Case<'static>> {
    let mut cases = embedded_cases();
    cases.retain(|case| case.role() == Role::Scored && case.subject.set != UNSEEN);
    cases.retain(|case| {
        case.truth
            .is_some_and(|time| !UNFITTED.contains(&&*time.origin))
    });
    // Its spinning launches count instructions that are no demand on any unit.
    cases.retain(|case| (case.subject.set, case.subject.program()) != (SUITE, ladder::PROGRAM));
    cases
}

fn main() -> Result<(), Box<dyn Error>> {
    let (cases, unknowns) = (fitted_cases(), unknowns::all()?);
    let starts = unknowns::values(&unknowns, &vec![0.0; unknowns.len()]);
    let fold = |case: &Case| fold_of(case.subject.program());
    let gpus: BTreeSet<_> = cases.iter().map(|case| case.gpu.name.as_str()).collect();

    // The fold after the last has no programs. Every set starts from the priors, so that none
    // learns from another about what it leaves out.
    let by_gpu = (gpus.iter()).flat_map(|&gpu| (0..FOLDS).map(move |fold| (fold, Some(gpu))));
    let omissions: Vec<_> = (0..=FOLDS).map(|fold| (fold, None)).chain(by_gpu).collect();
    let fit_without = |(index, &(left_out, gpu)): (usize, &(usize, Option<&str>))| {
        let is_kept = |case: &&Case| fold(case) != left_out && Some(&*case.gpu.name) != gpu;
        let mut values = Problem::new(cases.iter().filter(is_kept).collect(), &unknowns).solve();
        // A card that has never been seen gets nothing from its siblings either.
        let is_own = |name: &str| gpu.is_some() && name.split('.').next() == gpu;
        values.extend(starts.clone().into_iter().filter(|(name, _)| is_own(name)));
        eprintln!("fitted set {} of {}", index + 1, omissions.len());
        values
    };
    let each = omissions.par_iter().enumerate().with_max_len(1);
    let mut sets: Vec<Values> = each.map(fit_without).collect();
    let mut without_gpu = sets.split_off(FOLDS + 1);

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
        let weights = interval::weights(&kept);
        for values in without_gpu
            .chunks_mut(FOLDS)
            .flat_map(|folds| folds.get_mut(left_out))
        {
            values.extend(weights.clone());
        }
        values.extend(weights);
    }
    store::write(&starts, &sets)?;
    store::write_without_gpu(gpus.into_iter().zip(without_gpu.chunks(FOLDS)))?;
    let stored = sets[FOLDS]
        .iter()
        .map(|(name, &value)| (name.clone(), store::rounded(value)));
    store::write_loss(Problem::new(cases.iter().collect(), &unknowns).loss(&stored.collect()))
}

#[test]
fn the_stored_fit_is_that_of_todays_equations_and_times() {
    let fits = foresight_models::foresight::fitting::fits().iter();
    let values = fits.map(|(name, fit)| (name.clone(), fit.all)).collect();
    let loss = Problem::new(fitted_cases().iter().collect(), &[]).loss(&values);
    let stored: f64 = include_str!("loss.txt").trim().parse().unwrap();
    assert!(
        (loss / stored - 1.0).abs() < 1e-4,
        "the loss was {stored} and is {loss}: run this example"
    );
}
