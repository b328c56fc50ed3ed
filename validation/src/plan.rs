//! The plan of a run: which cases there are.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use foresight_models::gpu::{Gpu, GpuError, catalog};
use foresight_models::profile::demangle;
use foresight_workloads::recorded::{self, Config, MeasuredTime, RecordedProfile, TruthClocks};
use serde::Serialize;

use crate::{Case, Selection, Subject};

/// Every case of the embedded data, on every GPU of the catalog.
pub fn embedded_cases() -> Vec<Case<'static>> {
    Selection::new(catalog::all().to_vec(), &[])
        .and_then(|all| Plan::new(recorded::profiles(), recorded::times(), &all))
        .expect("the tests plan the embedded data")
        .cases
}

/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    #[error("bad workload pattern: {0}")]
    Pattern(#[from] globset::Error),
    #[error(
        "no workload matches `{pattern}`: give a workload's name, SET/NAME, or one of the sets {sets}; `*` stands for any text"
    )]
    NoWorkload { pattern: String, sets: String },
    #[error("two different GPUs are called `{0}`: change `name` in the file of one")]
    SameName(String),
    #[error("unknown model `{name}`: use one of {known}")]
    UnknownModel { name: String, known: String },
    #[error(
        "no case is left: the chosen workloads have no time on the chosen GPUs. Choose more of either"
    )]
    NoCases,
    #[error(
        "{0} has no time for these workloads and GPUs: choose more of either, or set it up to run now"
    )]
    NoReference(String),
    #[error(transparent)]
    Gpu(#[from] GpuError),
    #[error(transparent)]
    Slurm(#[from] foresight_runners::slurm::SlurmError),
}

/// A time that no profiled launch belongs to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Unmatched {
    pub set: String,
    pub workload: String,
    pub kernel: String,
    pub size: String,
}

/// The cases of a run, sorted by key.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan<'a> {
    pub cases: Vec<Case<'a>>,
    pub unmatched: Vec<Unmatched>,
}

impl<'a> Plan<'a> {
    /// Pairs each selected time with its launch in the profiles of every source GPU. Of two times
    /// of one case the later is taken, and of two profiles the earlier.
    /// A GPU with no time at all gets every launch, unscored.
    ///
    /// # Errors
    /// If a pattern matches no workload, or a time is of an impossible configuration.
    pub fn new(
        profiles: impl IntoIterator<Item = &'a RecordedProfile>,
        times: impl IntoIterator<Item = &'a MeasuredTime>,
        selection: &Selection,
    ) -> Result<Self, PlanError> {
        let mut subjects: Vec<_> = profiles.into_iter().flat_map(subjects_of).collect();
        selection.check_patterns(&subjects)?;
        subjects.retain(|subject| selection.includes(subject.set, subject.workload()));
        let index = Index::new(&subjects);

        let mut configurations = HashMap::new();
        let mut timed_gpus = HashSet::new();
        let (mut cases, mut unmatched) = (Vec::new(), Vec::new());
        for time in times {
            timed_gpus.extend(selection.gpu(&time.gpu).map(|gpu| gpu.name.as_str()));
            let Some(gpu) = selection
                .gpu(&time.gpu)
                .filter(|_| selection.includes(&time.set, &time.workload))
            else {
                continue;
            };
            let configuration = (&time.gpu, time.config.to_string());
            if !configurations.contains_key(&configuration) {
                configurations.insert(
                    configuration.clone(),
                    Arc::new(gpu.with(time.config.settings())?),
                );
            }
            let found = index.subjects_of(time);
            if found.is_empty() {
                let MeasuredTime {
                    set,
                    workload,
                    kernel,
                    size,
                    ..
                } = time.clone();
                unmatched.push(Unmatched {
                    set,
                    workload,
                    kernel,
                    size,
                });
            }
            cases.extend(found.into_iter().map(|subject| Case {
                subject,
                gpu: Arc::clone(&configurations[&configuration]),
                config: time.config.clone(),
                clocks: time.clocks,
                truth: Some(time),
            }));
        }
        for gpu in selection
            .gpus()
            .iter()
            .filter(|gpu| !timed_gpus.contains(gpu.name.as_str()))
        {
            cases.extend(unscored_cases(&subjects, gpu));
        }

        unmatched.sort();
        unmatched.dedup();
        let mut by_key = BTreeMap::new();
        by_key.extend(cases.into_iter().map(|case| (case.key(), case)));
        Ok(Self {
            cases: by_key.into_values().collect(),
            unmatched,
        })
    }
}

fn subjects_of(recorded: &RecordedProfile) -> impl Iterator<Item = Subject<'_>> {
    recorded.profile.launches.iter().map(|launch| Subject {
        set: &recorded.set,
        launch,
        source: &recorded.source,
        clocks: recorded.clocks,
    })
}

fn unscored_cases<'a>(subjects: &[Subject<'a>], gpu: &Gpu) -> impl Iterator<Item = Case<'a>> {
    let gpu = Arc::new(gpu.clone());
    subjects.iter().map(move |&subject| Case {
        subject,
        gpu: Arc::clone(&gpu),
        config: Config::default(),
        clocks: TruthClocks::Boost,
        truth: None,
    })
}

/// Launches by set, workload and size, and then by source GPU.
struct Index<'a>(HashMap<[&'a str; 3], BTreeMap<&'a str, Launches<'a>>>);

/// One workload's launches at one size on one source GPU. An application's export has thousands.
#[derive(Default)]
struct Launches<'a> {
    all: Vec<Subject<'a>>,
    /// The first launch of each name, as written and demangled.
    by_name: OnceCell<HashMap<Cow<'a, str>, usize>>,
}

impl<'a> Index<'a> {
    fn new(subjects: &[Subject<'a>]) -> Self {
        let mut index = Self(HashMap::new());
        for subject in subjects {
            let launch = [subject.set, subject.workload(), subject.size()];
            let sources = index.0.entry(launch).or_default();
            let launches = sources.entry(&subject.source.name).or_default();
            launches.all.push(*subject);
        }
        index
    }

    /// The launch that `time` is of, from each source that has it.
    fn subjects_of(&self, time: &'a MeasuredTime) -> Vec<Subject<'a>> {
        let sources = self.0.get(&[&*time.set, &*time.workload, &*time.size]);
        let launches = sources.into_iter().flat_map(BTreeMap::values);
        launches
            .filter_map(|launches| launches.named(&time.kernel))
            .collect()
    }
}

impl<'a> Launches<'a> {
    fn named(&self, kernel: &str) -> Option<Subject<'a>> {
        if let [only] = self.all[..]
            && (kernel.is_empty() || kernel == only.launch.kernel)
        {
            return Some(only);
        }
        let by_name = self.by_name.get_or_init(|| {
            // Of two entries the later stands, so the earliest launch and the written name come last.
            let names = || self.all.iter().map(|s| &*s.launch.kernel).enumerate().rev();
            let demangled = names().map(|(index, name)| (demangle(name).into(), index));
            demangled
                .chain(names().map(|(index, name)| (name.into(), index)))
                .collect()
        });
        let index = (by_name.get(kernel)).or_else(|| by_name.get(&*demangle(kernel)));
        index.map(|&index| self.all[index])
    }
}
