//! The plan of a run: which cases there are.

mod launches;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use foresight_models::counters::Counters;
use foresight_models::gpu::{Clocks, Gpu, catalog};
use foresight_models::profile::Launch;
use foresight_workloads::recorded::{
    self, Config, Match, MeasuredTime, RecordedProfile, TruthClocks, TruthKind,
};
use serde::Serialize;

use crate::case::SETS_APART;
use crate::llm::{self, LlmCase};
use crate::{Case, PlanError, Selection, Subject};

/// Every case of the embedded data, on every GPU of the catalog.
pub fn embedded_cases() -> Vec<Case<'static>> {
    Selection::new(catalog::all().to_vec(), &[])
        .and_then(|all| Plan::new(recorded::profiles(), recorded::times(), [], &all))
        .expect("the tests plan the embedded data")
        .cases
}

/// A time that no profiled launch belongs to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are the columns of a times file")]
pub struct Unmatched {
    pub set: String,
    pub workload: String,
    pub kernel: String,
    pub size: String,
}

/// The cases of a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan<'a> {
    /// The kernels, sorted by key.
    pub cases: Vec<Case<'a>>,
    pub(crate) llm_jobs: Vec<LlmCase<'a>>,
    /// The times that are of no profiled launch.
    pub unmatched: Vec<Unmatched>,
    /// Times that a later own one replaced, each with that one.
    pub replaced: Vec<[&'a MeasuredTime; 2]>,
}

impl<'a> Plan<'a> {
    /// Pairs each selected time with its launch in the profiles of every source GPU; of two
    /// profiles the earlier is taken. An `own` time replaces any recorded or earlier one of the same
    /// launch on the same target, whatever they call the kernel and their kind of truth.
    /// A GPU with no time, or only those of the sets for other cards, gets every other launch, unscored.
    ///
    /// # Errors
    /// If a pattern matches no workload, a time is of an impossible configuration, or an own time
    /// fits unlike launches.
    pub fn new(
        profiles: impl IntoIterator<Item = &'a RecordedProfile>,
        recorded: impl IntoIterator<Item = &'a MeasuredTime>,
        own: impl IntoIterator<Item = &'a MeasuredTime>,
        selection: &Selection,
    ) -> Result<Self, PlanError> {
        let (mut subjects, mut index) = (Vec::new(), launches::Index::default());
        for (place, profile) in profiles.into_iter().enumerate() {
            for subject in subjects_of(profile) {
                index.add(place, &profile.profile.launches, subject);
                subjects.push(subject);
            }
        }
        let mut names: Vec<_> = subjects.iter().map(|s| (s.set, s.workload())).collect();
        for MeasuredTime { set, workload, .. } in llm::embedded().map(|job| job.truth) {
            names.extend([(llm::SET, &**workload), (set, workload)]);
        }
        selection.check_patterns(&names)?;
        let mut llm_jobs: Vec<LlmCase> =
            llm::embedded().filter(|job| job.is_in(selection)).collect();
        subjects.retain(|subject| selection.includes(subject.set, subject.workload()));

        let (mut configurations, mut timed) = (HashMap::new(), HashSet::new());
        let (mut cases, mut own_cases) = (Vec::new(), HashMap::new());
        let (mut unmatched, mut replaced) = (BTreeSet::new(), Vec::new());
        let recorded = recorded.into_iter().map(|time| (time, false));
        for (time, is_own) in recorded.chain(own.into_iter().map(|time| (time, true))) {
            if is_own && let Some(job) = llm_jobs.iter_mut().find(|job| job.is_timed_by(time)) {
                replaced.push([std::mem::replace(&mut job.truth, time), time]);
                continue;
            }
            let Some(gpu) = selection.gpu(&time.gpu) else {
                continue;
            };
            let own_set = SETS_APART.contains(&&*time.set).then_some(&*time.set);
            timed.insert((&gpu.name, own_set));
            if !selection.includes(&time.set, &time.workload) {
                continue;
            }
            let gpu = match configurations.entry((&gpu.name, time.config.to_string())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Arc::new(gpu.with(time.config.settings())?)),
            };
            let found = match index.find(time) {
                Err(unlike) if is_own => {
                    return Err(PlanError::UnlikeLaunches {
                        origin: time.origin.clone(),
                        case: format!("{}/{} on {}", time.set, time.workload, time.gpu),
                        choices: launches::choices(&unlike),
                    });
                }
                found => found.unwrap_or_default(),
            };
            if found.is_empty() {
                unmatched.insert(Unmatched {
                    set: time.set.clone(),
                    workload: time.workload.clone(),
                    kernel: time.kernel.clone(),
                    size: time.size.clone(),
                });
            }
            let true_counters = true_counters(time, &found);
            for subject in found {
                let case = Case {
                    subject,
                    kernel: &time.kernel,
                    gpu: Arc::clone(gpu),
                    config: time.config.clone(),
                    clocks: time.clocks,
                    truth: Some(time),
                    true_counters: true_counters.clone(),
                };
                if !is_own {
                    cases.push(case);
                } else if let Some(earlier) = own_cases.insert(identity(&case), case) {
                    replaced.extend(earlier.truth.map(|earlier| [earlier, time]));
                }
            }
        }
        // The recorded spelling stays in the key, so that runs with and without the own time pair up.
        cases.retain(|recorded| {
            let own = own_cases.get_mut(&identity(recorded));
            own.map(|own| own.kernel = recorded.kernel).is_none()
        });
        cases.extend(own_cases.into_values());
        for gpu in selection.gpus() {
            if !timed.contains(&(&gpu.name, None)) {
                let is_untimed =
                    |case: &Case| !timed.contains(&(&gpu.name, Some(case.subject.set)));
                cases.extend(unscored_cases(&subjects, gpu).filter(is_untimed));
            }
        }

        llm_jobs.sort_by_cached_key(LlmCase::key);
        let mut by_key = BTreeMap::new();
        by_key.extend(cases.into_iter().map(|case| (case.key(), case)));
        Ok(Self {
            cases: by_key.into_values().collect(),
            llm_jobs,
            unmatched: unmatched.into_iter().collect(),
            replaced,
        })
    }

    /// The times that the cases are scored against.
    pub fn truths(&self) -> impl Iterator<Item = &'a MeasuredTime> {
        let kernels = self.cases.iter().filter_map(|case| case.truth);
        kernels.chain(self.llm_jobs.iter().map(|job| job.truth))
    }
}

/// What a case is, apart from how its time names it. There is one `Gpu` for each configuration.
fn identity(case: &Case) -> ((*const Launch, bool), *const Gpu, Clocks) {
    let clocks = case.clocks.predicted_at();
    (case.subject.identity(), Arc::as_ptr(&case.gpu), clocks)
}

/// `profiled` has the launch from each source GPU, of which one may be the time's own.
fn true_counters(time: &MeasuredTime, profiled: &[Subject]) -> Counters {
    let is_on_target = |subject: &&Subject| {
        subject.source.name == time.gpu
            && subject.tag.is_empty()
            && subject.clocks == Some(time.clocks.predicted_at())
            && subject.program_among.is_none()
    };
    let is_wanted = time.counters.is_empty() && time.config.settings().is_empty();
    let is_wanted =
        is_wanted && (time.truth, time.matching) == (TruthKind::Measured, Match::Kernel);
    match profiled.iter().find(is_on_target).filter(|_| is_wanted) {
        Some(&Subject { launch, source, .. }) => Counters::measured(launch, source),
        None => time.counters.clone(),
    }
}

fn subjects_of(recorded: &RecordedProfile) -> impl Iterator<Item = Subject<'_>> {
    recorded.profile.launches.iter().map(|launch| Subject {
        set: &recorded.set,
        launch,
        program_among: None,
        source: &recorded.source,
        tag: &recorded.tag,
        clocks: recorded.clocks,
    })
}

fn unscored_cases<'a>(subjects: &[Subject<'a>], gpu: &Gpu) -> impl Iterator<Item = Case<'a>> {
    let gpu = Arc::new(gpu.clone());
    let own = subjects.iter().filter(|subject| subject.tag.is_empty());
    own.map(move |&subject| Case {
        subject,
        kernel: &subject.launch.kernel,
        gpu: Arc::clone(&gpu),
        config: Config::default(),
        clocks: TruthClocks::Boost,
        truth: None,
        true_counters: Counters::default(),
    })
}
