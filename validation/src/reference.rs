//! A simulator's predictions, standing in for the truth.

use foresight_models::gpu::Clocks;
use foresight_workloads::recorded::{
    self, Config, MeasuredTime, RecordedProfile, TracedLaunch, TruthClocks, TruthKind,
};

use crate::models::Source;
use crate::provenance::Unmeasured;
use crate::{Outcome, Plan, PlanError, Selection};

/// The simulated times that a run is scored against.
pub(crate) struct Reference {
    pub(crate) model: String,
    pub(crate) origin: String,
    pub(crate) times: Vec<MeasuredTime>,
    pub(crate) failures: Vec<Unmeasured>,
}

impl Reference {
    /// Asks a model for every traced launch, on every selected GPU and every recorded configuration.
    pub(crate) fn of<'a>(
        (model, source): (String, Source),
        profiles: impl IntoIterator<Item = &'a RecordedProfile>,
        selection: &Selection,
    ) -> Result<Self, PlanError> {
        let launches = recorded::traces().iter();
        let wanted: Vec<_> = launches
            .flat_map(|launch| wanted(launch, &model, selection))
            .collect();
        let profiles: Vec<_> = profiles.into_iter().collect();
        let mut cases = Plan::new(profiles, &wanted, [], selection)?.cases;
        cases.retain(|case| case.truth.is_some());
        source.simulate_ahead(&cases)?;
        let (mut times, mut failures) = (Vec::new(), Vec::new());
        let outcomes = source.predict(&cases, &|_| {});
        for (t, outcome) in cases.iter().filter_map(|case| case.truth).zip(outcomes) {
            match outcome {
                Outcome::Predicted(predicted) => times.push(MeasuredTime {
                    time_ns: predicted.time_ns,
                    counters: predicted.counters,
                    ..t.clone()
                }),
                Outcome::Failed(reason) => {
                    let launch = [&*t.set, &t.workload, &t.size];
                    failures.push(Unmeasured::new(&t.gpu, launch, &t.config, &reason));
                }
                Outcome::NotApplicable => {}
            }
        }
        if times.is_empty() {
            return Err(PlanError::NoReference(model));
        }
        Ok(Self {
            model,
            origin: source.origin(),
            times,
            failures: crate::text::distinct(failures),
        })
    }
}

/// The times to ask `model` for, as yet with no duration.
fn wanted(launch: &TracedLaunch, model: &str, selection: &Selection) -> Vec<MeasuredTime> {
    let records = (recorded::simulations().iter())
        .filter(|record| record.model == model && record.is_of(launch))
        .map(|record| (&record.gpu, record.config.clone(), record.clocks));
    let whole = (selection.gpus().iter()).map(|gpu| (&gpu.name, Config::default(), Clocks::Boost));
    let time = |(gpu, config, clocks): (&String, Config, Clocks)| MeasuredTime {
        set: launch.set.clone(),
        workload: launch.workload.clone(),
        // The others are their workloads' only launches.
        kernel: Some(launch.kernel.clone())
            .filter(|_| launch.is_sample)
            .unwrap_or_default(),
        size: launch.size.clone(),
        clocks: match clocks {
            Clocks::Base => TruthClocks::Base,
            Clocks::Boost => TruthClocks::Boost,
        },
        gpu: gpu.clone(),
        config,
        truth: TruthKind::Simulated,
        timer: model.into(),
        origin: model.into(),
        ..MeasuredTime::default()
    };
    whole.chain(records).map(time).collect()
}
