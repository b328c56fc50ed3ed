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

use std::collections::{BTreeSet, HashMap};
use std::error::Error;

use foresight_models::foresight::ForeSight;
use foresight_models::foresight::fitting::{FOLDS, Values, fold_of};
use foresight_models::gpu::catalog::NINE;
use foresight_validation::{Case, Role, embedded_cases};
use foresight_workloads::manifest::SUITE;
use foresight_workloads::recorded::{FULL_SIZE, ladder};
use rayon::prelude::*;

use interval::Miss;
use problem::{Problem, is_ours};

/// The fold and the GPU that a set of numbers leaves out.
type Omission<'a> = (usize, Option<&'a str>);

/// Sets that test the form of the model as well as its constants.
const UNSEEN: [&str; 2] = ["unseen", "networks"];

/// The origins of times that test the model on cases which no fit has seen.
const UNFITTED: [&str; 4] = ["core", "accel-sim-isca20", "ncu-samples", "nv-dvfs"];

/// The cases that the intervals are fitted to.
fn known_cases() -> Vec<Case<'static>> {
    let mut cases = embedded_cases();
    cases.retain(|case| [Role::Scored, Role::Apart].contains(&case.role()));
    cases.retain(|case| !UNSEEN.contains(&case.subject.set));
    cases.retain(|case| {
        case.truth
            .is_some_and(|time| !UNFITTED.contains(&&*time.origin))
    });
    // Setting L2 aside also slows writes, as a smaller L2 would not.
    cases.retain(|case| (case.config.settings().iter()).all(|one| one.parameter == "sm_count"));
    // Its spinning launches count instructions that are no demand on any unit.
    cases.retain(|case| (case.subject.set, case.subject.program()) != (SUITE, ladder::PROGRAM));
    cases
}

/// Whether the constants are fitted to a known case. The other cards stay unfitted. Near repeats are
/// left out for speed: a partition from the other card, and small launches and operators from both.
fn is_fitted(case: &Case) -> bool {
    let subject = case.subject;
    let is_repeat = match case.config.settings() {
        [_, ..] if case.gpu.name != subject.source.name => true,
        _ => subject.size() != FULL_SIZE && subject.source.name == "h200",
    };
    let is_further =
        subject.is_partition() || (subject.set, &*subject.source.name) == ("hecbench", "h100");
    !is_repeat && NINE.contains(&&*case.gpu.name) && (case.role() == Role::Scored || is_further)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (known, unknowns) = (known_cases(), unknowns::all()?);
    let cases = Vec::from_iter(known.iter().filter(|case| is_fitted(case)));
    let starts = unknowns::values(&unknowns, &vec![0.0; unknowns.len()]);
    let fold = |case: &Case| fold_of(case.subject.program());
    let gpus: BTreeSet<_> = cases.iter().map(|case| case.gpu.name.as_str()).collect();
    let without = |(left_out, gpu): Omission, is_wanted: fn(&str) -> bool| {
        let is_kept = |case: &&Case| {
            fold(case) != left_out && Some(&*case.gpu.name) != gpu && is_wanted(&case.gpu.name)
        };
        Problem::new(cases.iter().copied().filter(is_kept).collect(), &unknowns)
    };

    // The fold after the last has no programs. A set starts from one that saw none of what it leaves
    // out: that of the same programs on our own cards.
    let by_gpu = (gpus.iter()).flat_map(|&gpu| (0..FOLDS).map(move |fold| (fold, Some(gpu))));
    let omissions: Vec<Omission> = (0..=FOLDS).map(|fold| (fold, None)).chain(by_gpu).collect();
    let first_of =
        |(fold, gpu): Omission<'_>| (fold, gpu.filter(|gpu| is_ours(gpu)).map(String::from));
    let firsts = omissions.par_iter().with_max_len(1);
    let firsts: HashMap<_, _> = (firsts.filter(|(_, gpu)| gpu.is_none_or(is_ours)))
        .map(|&omission| (first_of(omission), without(omission, is_ours).solve(None)))
        .collect();
    let fit_without = |(index, &omission): (usize, &Omission)| {
        let found = without(omission, |_| true).solve(firsts.get(&first_of(omission)));
        let mut values = unknowns::values(&unknowns, &found.position);
        // A card that has never been seen gets nothing from its siblings either.
        let is_own = |name: &str| omission.1.is_some() && name.split('.').next() == omission.1;
        values.extend(starts.clone().into_iter().filter(|(name, _)| is_own(name)));
        eprintln!("fitted set {} of {}", index + 1, omissions.len());
        values
    };
    let each = omissions.par_iter().enumerate().with_max_len(1);
    let mut sets: Vec<Values> = each.map(fit_without).collect();
    let mut without_gpu = sets.split_off(FOLDS + 1);

    let models: Vec<_> = sets.iter().map(ForeSight::with_values).collect();
    let misses = known
        .iter()
        .flat_map(|case| Miss::of(&models[fold(case)], case));
    let misses = Vec::from_iter(misses);
    for (left_out, values) in sets.iter_mut().enumerate() {
        let kept = misses
            .iter()
            .filter(|miss| fold_of(miss.program) != left_out);
        let weights = interval::weights(&Vec::from_iter(kept));
        for values in without_gpu
            .chunks_mut(FOLDS)
            .flat_map(|folds| folds.get_mut(left_out))
        {
            values.extend(weights.clone());
        }
        values.extend(weights);
    }
    store::write(&starts, &sets)?;
    store::write_without_gpu(gpus.iter().copied().zip(without_gpu.chunks(FOLDS)))?;
    let stored = sets[FOLDS]
        .iter()
        .map(|(name, &value)| (name.clone(), store::rounded(value)));
    store::write_loss(Problem::new(cases, &unknowns).loss(&stored.collect()))
}

#[test]
fn the_stored_fit_is_that_of_todays_equations_and_times() {
    let fits = foresight_models::foresight::fitting::fits().iter();
    let values = fits.map(|(name, fit)| (name.clone(), fit.all)).collect();
    let known = known_cases();
    let loss =
        Problem::new(known.iter().filter(|case| is_fitted(case)).collect(), &[]).loss(&values);
    let stored: f64 = include_str!("loss.txt").trim().parse().unwrap();
    assert!(
        (loss / stored - 1.0).abs() < 1e-4,
        "the loss was {stored} and is {loss}: run this example"
    );
}
