//! Models that read traces. The user's simulators run now. Others answer from the record, and our
//! own run now where it has nothing.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use foresight_jobs::process;
use foresight_jobs::slurm::SlurmError;
use foresight_models::gpu::catalog;
use foresight_models::model::{Evidence, Explanation, Model, Target};
use foresight_models::trace::Trace;
use foresight_runners::simulator::{Simulator, SimulatorError};
use foresight_workloads::recorded::{self, Config, Simulated, TracedLaunch};

use crate::predict::{Progress, in_batches, on_targets};
use crate::text::distinct;
use crate::{Case, Cost, Outcome, Predicted, Subject, joined};

/// What predicts an embedded trace in this run.
pub(crate) enum Live {
    Model(&'static dyn Model),
    /// With `whole_card_only`, the user's own configuration is in use, which describes no
    /// partition, and no part for a sample to run on.
    Simulator {
        simulator: Box<Simulator>,
        whole_card_only: bool,
    },
    Nothing,
}

pub(crate) struct Traced {
    live: Live,
    records: Vec<&'static Simulated>,
    /// The revisions that the live simulator has printed.
    builds: Mutex<BTreeSet<String>>,
}

fn traced(subject: &Subject) -> Option<&'static TracedLaunch> {
    let wanted = [
        subject.set,
        subject.workload(),
        &subject.launch.kernel,
        subject.size(),
    ];
    let launch = recorded::traces().iter().find(|launch| launch.is(wanted));
    launch.filter(|_| subject.program_among.is_none())
}

impl Traced {
    pub(crate) fn new(name: &str, live: Live) -> Self {
        let records = recorded::simulations().iter();
        Self {
            live,
            records: records.filter(|record| record.model == name).collect(),
            builds: Mutex::default(),
        }
    }

    pub(crate) fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    /// The simulator, if it is to be run on `case`.
    fn simulator(&self, case: &Case) -> Option<&Simulator> {
        let Live::Simulator {
            simulator,
            whole_card_only,
        } = &self.live
        else {
            return None;
        };
        let needs_part = !case.config.settings().is_empty() || traced(&case.subject)?.is_sample;
        (!(*whole_card_only && needs_part)).then_some(&**simulator)
    }

    /// Has a simulator work on all the cases at once, here or on its cluster, so that
    /// [`predict`](Self::predict) finds the results.
    pub(crate) fn simulate_ahead(&self, cases: &[Case]) -> Result<(), SlurmError> {
        let Live::Simulator { simulator, .. } = &self.live else {
            return Ok(());
        };
        let mut work: Vec<(&Trace, Vec<Target>)> = Vec::new();
        for case in cases.iter().filter(|case| self.simulator(case).is_some()) {
            match (
                traced(&case.subject).and_then(TracedLaunch::trace),
                work.last_mut(),
            ) {
                (Some(trace), Some((last, all))) if std::ptr::eq(trace, *last) => {
                    all.push(case.target())
                }
                (Some(trace), _) => work.push((trace, vec![case.target()])),
                (None, _) => {}
            }
        }
        simulator.simulate_all(&work)
    }

    /// A traced launch is a case from each source GPU, and is predicted once for them all.
    pub(crate) fn predict(&self, cases: &[Case], progress: Progress) -> Vec<Outcome> {
        let launch = |case: &Case| traced(&case.subject).map(|launch| &launch.file);
        in_batches(cases, launch, progress, |batch| {
            let Some(launch) = traced(&batch[0].subject) else {
                return vec![Outcome::NotApplicable; batch.len()];
            };
            let first_alike = |case: &&Case| {
                batch
                    .iter()
                    .take_while(|other| {
                        (&other.gpu.name, &other.config, other.target().clocks)
                            != (&case.gpu.name, &case.config, case.target().clocks)
                    })
                    .count()
            };
            let firsts: Vec<_> = batch.iter().map(first_alike).collect();
            let places = distinct(firsts.iter().copied());
            let unlike: Vec<_> = places.iter().map(|&place| batch[place]).collect();
            let outcomes = self.on_launch(launch, &unlike);
            let outcome = |first| outcomes[places.partition_point(|place| place < first)].clone();
            firsts.iter().map(outcome).collect()
        })
    }

    fn on_launch(&self, launch: &TracedLaunch, cases: &[&Case]) -> Vec<Outcome> {
        let one = |case: &&Case| match (&self.live, launch.trace()) {
            (Live::Simulator { .. }, Some(trace)) => {
                (self.simulator(case)).map_or(Outcome::NotApplicable, |simulator| {
                    self.simulate(simulator, trace, launch, &case.target())
                        .unwrap_or_else(failed)
                })
            }
            _ => self.recall(launch, &case.target(), &case.config),
        };
        let mut outcomes: Vec<_> = cases.iter().map(one).collect();
        let mut open: Vec<_> = outcomes.iter_mut().zip(cases).collect();
        open.retain(|(outcome, _)| **outcome == Outcome::NotApplicable);
        if let (Live::Model(model), Some(trace), [_, ..]) = (&self.live, launch.trace(), &open[..])
        {
            let targets: Vec<_> = open.iter().map(|(_, case)| case.target()).collect();
            let evidence = evidence(trace, &cases[0].subject);
            let now = on_targets(*model, &evidence, launch.collection_ns, &targets);
            (open.into_iter().zip(now)).for_each(|((outcome, _), now)| *outcome = now);
        }
        outcomes
    }

    /// The cost is the simulator's own, also when its result comes from the cache.
    fn simulate(
        &self,
        simulator: &Simulator,
        trace: &Trace,
        launch: &TracedLaunch,
        target: &Target,
    ) -> Result<Outcome, SimulatorError> {
        let loaded = simulator.load(trace)?;
        let simulation = loaded.simulate(target)?;
        let cpu_ns = simulation.usage.cpu.as_nanos().max(1) as f64;
        self.builds
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(simulation.build.clone());
        Ok(Outcome::from(Predicted {
            counters: simulation.counters.clone(),
            release: simulation.build.clone(),
            configuration: loaded.configuration(target).origin,
            cost: Cost {
                model_ns: cpu_ns,
                further_ns: cpu_ns,
                collection_ns: launch.collection_ns,
                recorded: false,
            },
            ..simulation.prediction().into()
        }))
    }

    fn recall(&self, launch: &TracedLaunch, target: &Target, config: &Config) -> Outcome {
        // A record is of the catalog's description, and says nothing of a user's of the same name.
        let described = catalog::get(&target.gpu.name).and_then(|gpu| gpu.with(config.settings()));
        let is_catalogs = described.is_ok_and(|gpu| gpu.parameters == target.gpu.parameters);
        let is_of_target = |record: &Simulated| {
            (&record.gpu, &record.config, record.clocks)
                == (&target.gpu.name, config, target.clocks)
        };
        let record = self
            .records
            .iter()
            .find(|record| is_catalogs && record.is_of(launch) && is_of_target(record));
        match record.map(|record| (record, &record.result)) {
            None => Outcome::NotApplicable,
            Some((_, Err(reason))) => Outcome::Failed(reason.clone()),
            Some((record, Ok(time))) => Outcome::from(Predicted {
                time_ns: time.time_ns,
                bottleneck: time.bottleneck.clone(),
                counters: time.counters.clone(),
                release: match self.live {
                    Live::Model(_) => String::new(),
                    _ => record.build.clone(),
                },
                configuration: record.configuration.clone(),
                note: time.note.clone(),
                cost: Cost {
                    model_ns: time.model_ns,
                    further_ns: time.further_ns,
                    collection_ns: launch.collection_ns,
                    recorded: true,
                },
                interval_ns: None,
            }),
        }
    }
}

fn evidence<'a>(trace: &'a Trace, subject: &Subject<'a>) -> Evidence<'a> {
    let mut evidence = Evidence::from_trace(trace);
    evidence.held_out_program = Some(subject.program());
    evidence
}

fn failed(error: SimulatorError) -> Outcome {
    // A failure is noted and the next case begun, which Ctrl-C must not allow.
    process::exit_if_interrupted();
    Outcome::Failed(error.to_string())
}

impl Traced {
    pub(crate) fn explain(&self, case: &Case) -> Option<Explanation> {
        let Live::Model(model) = self.live else {
            return None;
        };
        let evidence = evidence(traced(&case.subject)?.trace()?, &case.subject);
        model.prepare(&evidence).ok()?.explain(&case.target())
    }

    /// Where the predictions came from. A simulator's revision is known after the run.
    pub(crate) fn origin(&self) -> String {
        let distinct = |field: fn(&Simulated) -> &String| {
            let values = self.records.iter().map(|record| field(record));
            joined(&values.filter(|value| !value.is_empty()).collect(), "; ")
        };
        let (build, machine) = (distinct(|it| &it.build), distinct(|it| &it.machine));
        let builds = self.builds.lock().unwrap_or_else(PoisonError::into_inner);
        match self.live {
            Live::Nothing => format!("recorded: {build}, timed on {machine}"),
            Live::Model(_) if self.has_records() => format!(
                "recorded, timed on {machine}, and run now on the embedded traces for any other target"
            ),
            Live::Model(_) => "run now on the embedded traces".into(),
            Live::Simulator { .. } => format!(
                "the user's own, on the embedded traces: {}",
                joined(&builds, "; ")
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use foresight_models::gpu::{Clocks, Setting};

    use super::*;

    const RECORDS: &str =
        "model,set,workload,size,gpu,config,time_ns,model_ns,further_ns,failure,build,machine
sim,s,w,full,h100,,5000,9,9,,v1,cpu
sim,s,w,full,h100,sm_count=64,,,,it aborted,v1,cpu
";

    #[test]
    fn a_record_answers_only_for_its_own_model_launch_and_description() {
        let mut model = Traced::new("sim", Live::Nothing);
        assert!(!model.has_records());
        let records = Simulated::read(RECORDS.as_bytes(), "made up").unwrap();
        model.records = records.leak().iter().collect();
        let ask = |workload: &str, gpu: &str, edits: &[Setting], config: &Config| {
            let gpu = catalog::get(gpu).unwrap().with(edits).unwrap();
            let gpu = gpu.with(config.settings()).unwrap();
            let launch = TracedLaunch {
                set: "s".into(),
                workload: workload.into(),
                size: "full".into(),
                ..TracedLaunch::default()
            };
            model.recall(&launch, &Target::new(&gpu, Clocks::Boost), config)
        };
        let whole = Config::default();
        assert!(
            matches!(ask("w", "h100", &[], &whole), Outcome::Predicted(p) if p.time_ns == 5000.0 && p.cost.recorded)
        );
        assert_eq!(
            ask("w", "h100", &[], &Config::partition(64)),
            Outcome::Failed("it aborted".into())
        );
        assert_eq!(ask("w", "t4", &[], &whole), Outcome::NotApplicable);
        assert_eq!(ask("untraced", "h100", &[], &whole), Outcome::NotApplicable);
        assert_eq!(
            ask("w", "h100", &[Setting::new("l2_mib", 8)], &whole),
            Outcome::NotApplicable
        );
    }
}
