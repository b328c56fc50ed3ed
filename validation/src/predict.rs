//! Runs a [`Model`] on cases, and times it. It is given no truth.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use foresight_models::model::{Evidence, Model, Refusal, Target};
use foresight_models::timeline::Timeline;
use foresight_workloads::recorded;
use rayon::prelude::*;

use crate::{Case, CaseResult, Cost, Outcome, Predicted, Results, Subject};

/// A call shorter than this is timed again: one reading would be mostly cache misses.
const RETIME_BELOW: Duration = Duration::from_micros(100);
const RETIMINGS: usize = 2;

/// Is told the number of predictions in each batch as it ends.
pub(crate) type Progress<'a> = &'a (dyn Fn(usize) + Sync);

/// Has every model predict every case from its profile, on all cores. `progress` is told of each
/// batch of predictions as it ends: there are `cases × models` in all.
pub fn run(cases: &[Case], models: &[&dyn Model], progress: &(dyn Fn(usize) + Sync)) -> Results {
    let mut results = Results {
        cases: cases.par_iter().map(CaseResult::of).collect(),
        ..Results::default()
    };
    for &model in models {
        results.add_model(model.name(), on_profiles(model, cases, progress));
    }
    results
}

/// A model reads each launch once for all its targets.
pub(crate) fn on_profiles(model: &dyn Model, cases: &[Case], progress: Progress) -> Vec<Outcome> {
    let subject = |case: &Case| case.subject.identity();
    in_batches(cases, subject, progress, |batch| {
        let targets: Vec<_> = batch.iter().map(|case| case.target()).collect();
        let subject = batch[0].subject;
        if subject.program_among.is_some()
            && let Some(timeline) = recorded::timeline(subject.set, subject.workload())
        {
            return composed(model, &subject, &timeline, &targets);
        }
        let mut by_target = vec![Vec::new(); targets.len()];
        for one in subject.launches() {
            let outcomes = on_targets(model, &one.evidence(), one.launch.collection_ns, &targets);
            (by_target.iter_mut().zip(outcomes)).for_each(|(all, outcome)| all.push(outcome));
        }
        by_target.into_iter().map(Outcome::of_launches).collect()
    })
}

/// A whole program's time on each target, from its `timeline`.
fn composed(
    model: &dyn Model,
    program: &Subject,
    timeline: &Timeline,
    targets: &[Target],
) -> Vec<Outcome> {
    let launches = program.launches();
    let joined = timeline.join(launches.iter().filter_map(|one| one.evidence().profile));
    let composer = joined.prepare(model, Some(program.program()));
    let compose = |target| match composer
        .as_ref()
        .map_err(Refusal::clone)
        .and_then(|composer| composer.compose(target))
    {
        Ok(spent) => Predicted::from(spent.total().prediction()).into(),
        Err(refusal) => refused(&refusal),
    };
    targets.iter().map(compose).collect()
}

/// One outcome for each case. Cases with one `key` are predicted together, and the batches on all cores.
pub(crate) fn in_batches<'a, K: Hash + Eq>(
    cases: &[Case<'a>],
    key: impl Fn(&Case<'a>) -> K,
    progress: Progress,
    predict: impl Fn(&[&Case<'a>]) -> Vec<Outcome> + Sync,
) -> Vec<Outcome> {
    let mut batches: HashMap<_, Vec<usize>> = HashMap::new();
    for (place, case) in cases.iter().enumerate() {
        batches.entry(key(case)).or_default().push(place);
    }
    let mut batches: Vec<_> = batches.into_values().collect();
    batches.sort_unstable();
    let predict = |places: Vec<usize>| {
        let outcomes = predict(&Vec::from_iter(places.iter().map(|&place| &cases[place])));
        progress(places.len());
        places.into_iter().zip(outcomes)
    };
    let mut outcomes: Vec<_> = batches.into_par_iter().flat_map_iter(predict).collect();
    outcomes.sort_unstable_by_key(|(place, _)| *place);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// What `model` makes of `evidence`, whose collection took `collection_ns`, and what that costs.
pub(crate) fn on_targets(
    model: &dyn Model,
    evidence: &Evidence,
    collection_ns: Option<f64>,
    targets: &[Target],
) -> Vec<Outcome> {
    let (predictor, prepare_ns) = match timed(|| model.prepare(evidence)) {
        (Ok(predictor), prepare_ns) => (predictor, prepare_ns),
        (Err(refusal), _) => return vec![refused(&refusal); targets.len()],
    };
    let predict = |target| match timed(|| predictor.predict(target)) {
        (Err(refusal), _) => refused(&refusal),
        (Ok(prediction), predict_ns) => Outcome::from(Predicted {
            cost: Cost {
                model_ns: prepare_ns + predict_ns,
                further_ns: predict_ns,
                collection_ns,
                recorded: false,
            },
            counters: predictor.counters(target),
            ..prediction.into()
        }),
    };
    targets.iter().map(predict).collect()
}

/// Whether a trace is what `model` asks for when it is given nothing.
pub(crate) fn reads_traces(model: &dyn Model) -> bool {
    let nothing = Evidence::default();
    model.prepare(&nothing).err() == nothing.traced().err()
}

fn refused(refusal: &Refusal) -> Outcome {
    match refusal {
        Refusal::NoInput(_) => Outcome::NotApplicable,
        other => Outcome::Failed(other.to_string()),
    }
}

/// The result of `work`, and its least duration in nanoseconds.
fn timed<T>(work: impl Fn() -> T) -> (T, f64) {
    let once = || {
        let start = Instant::now();
        let result = std::hint::black_box(work());
        (result, start.elapsed())
    };
    let (result, mut least) = once();
    if least < RETIME_BELOW {
        least = (0..RETIMINGS).map(|_| once().1).fold(least, Duration::min);
    }
    (result, least.as_nanos().max(1) as f64)
}
