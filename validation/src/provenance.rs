//! Where a run's numbers come from.

use std::collections::{BTreeMap, BTreeSet};

use foresight_models::gpu::Gpu;
use foresight_workloads::recorded::{
    self, Config, MeasuredTime, Origin, RecordedProfile, TruthKind,
};
use serde::{Deserialize, Serialize};

use crate::Case;
use crate::case::source_name;

/// The GPUs, times and profiles behind a run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Provenance {
    pub(crate) gpus: Vec<GpuTimes>,
    pub(crate) times: Vec<TimesUsed>,
    pub(crate) profiles: Vec<ProfilesUsed>,
    /// Where each model's predictions come from, with a simulator's revision.
    pub(crate) models: BTreeMap<String, String>,
}

/// When a time was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum When {
    MeasuredNow,
    Recorded,
    /// Never: it is the reference simulator's.
    Simulated,
}

/// A GPU of the run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct GpuTimes {
    pub(crate) name: String,
    pub(crate) title: String,
    /// Empty if it has no truth.
    pub(crate) when: BTreeSet<When>,
    /// Each parameter of its description: name, value and source.
    #[serde(skip)]
    pub(crate) parameters: Vec<(String, f64, String)>,
}

/// The times of one origin and kind.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct TimesUsed {
    pub(crate) origin: String,
    #[serde(flatten)]
    pub(crate) citation: Option<Origin>,
    pub(crate) truth: TruthKind,
    pub(crate) when: When,
    pub(crate) cases: usize,
    pub(crate) gpus: BTreeSet<String>,
    pub(crate) sets: BTreeSet<String>,
    pub(crate) timers: BTreeSet<String>,
    /// Cards with their drivers and toolkits, as far as those are known.
    pub(crate) cards: BTreeSet<String>,
}

/// The profiles of one set on one source GPU.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProfilesUsed {
    pub(crate) set: String,
    pub(crate) source: String,
    pub(crate) collector: String,
    /// Whether it came with this tool, and not from the user.
    pub(crate) is_embedded: bool,
    pub(crate) launches: usize,
    pub(crate) launches_with_per_unit_counters: usize,
}

/// A time that was to be taken for this run, and was not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unmeasured {
    pub(crate) gpu: String,
    /// The workload, size and configuration.
    pub(crate) what: String,
    pub(crate) reason: String,
}

impl Unmeasured {
    pub(crate) fn new(
        gpu: &str,
        [set, workload, size]: [&str; 3],
        config: &Config,
        reason: &str,
    ) -> Self {
        let what = format!("{set}/{workload} {size} {config}");
        Self {
            gpu: gpu.into(),
            what: what.trim_end().into(),
            reason: reason.into(),
        }
    }
}

impl When {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::MeasuredNow => "measured now",
            Self::Recorded => "recorded",
            Self::Simulated => "simulated",
        }
    }
}

impl GpuTimes {
    /// When its times were taken, in words.
    pub(crate) fn when_in_words(&self) -> &'static str {
        match (self.when.first(), self.when.len()) {
            (None, _) => "none",
            (Some(when), 1) => when.as_str(),
            _ => "now + recorded",
        }
    }
}

impl Provenance {
    /// `measured` has the times that were taken for this run.
    pub(crate) fn of(
        cases: &[Case],
        gpus: &[Gpu],
        profiles: &[&RecordedProfile],
        measured: &[MeasuredTime],
        models: BTreeMap<String, String>,
    ) -> Self {
        let mut by_origin: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for time in cases.iter().filter_map(|case| case.truth) {
            let is_new = measured.as_ptr_range().contains(&std::ptr::from_ref(time));
            let when = match (time.truth, is_new) {
                (TruthKind::Simulated, _) => When::Simulated,
                (_, true) => When::MeasuredNow,
                (_, false) => When::Recorded,
            };
            by_origin
                .entry((time.truth, when, &time.origin))
                .or_default()
                .push(time);
        }
        let times: Vec<_> = by_origin
            .iter()
            .map(|((_, when, _), times)| TimesUsed::of(times, *when))
            .collect();
        let describe = |gpu: &Gpu| {
            let parameter = |(name, source): (&String, &String)| {
                Some((name.clone(), gpu.parameters.get(name)?, source.clone()))
            };
            GpuTimes {
                name: gpu.name.clone(),
                title: gpu.title.clone(),
                when: times
                    .iter()
                    .filter(|used| {
                        used.gpus
                            .iter()
                            .any(|name| name.eq_ignore_ascii_case(&gpu.name))
                    })
                    .map(|used| used.when)
                    .collect(),
                parameters: gpu.sources.iter().filter_map(parameter).collect(),
            }
        };
        Self {
            gpus: gpus.iter().map(describe).collect(),
            times,
            profiles: profiles_used(cases, profiles),
            models,
        }
    }

    pub(crate) fn gpu(&self, name: &str) -> Option<&GpuTimes> {
        self.gpus.iter().find(|gpu| gpu.name == name)
    }
}

impl TimesUsed {
    fn of(times: &[&MeasuredTime], when: When) -> Self {
        let distinct = |field: fn(&MeasuredTime) -> String| {
            times
                .iter()
                .map(|time| field(time))
                .filter(|text| !text.is_empty())
                .collect()
        };
        Self {
            origin: times[0].origin.clone(),
            citation: recorded::origins().get(&times[0].origin).cloned(),
            truth: times[0].truth,
            when,
            cases: times.len(),
            gpus: distinct(|time| time.gpu.clone()),
            sets: distinct(|time| time.set.clone()),
            timers: distinct(|time| time.timer.clone()),
            cards: distinct(card),
        }
    }
}

fn card(time: &MeasuredTime) -> String {
    let parts = [
        ("", &time.card),
        ("driver ", &time.driver),
        ("CUDA ", &time.toolkit),
    ];
    let known: Vec<_> = parts
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(word, value)| format!("{word}{value}"))
        .collect();
    known.join(", ")
}

fn profiles_used(cases: &[Case], profiles: &[&RecordedProfile]) -> Vec<ProfilesUsed> {
    let used: BTreeSet<_> = cases
        .iter()
        .map(|case| std::ptr::from_ref(case.subject.launch))
        .collect();
    let describe = |recorded: &RecordedProfile| {
        let launches = || {
            recorded
                .profile
                .launches
                .iter()
                .filter(|&launch| used.contains(&std::ptr::from_ref(launch)))
        };
        ProfilesUsed {
            set: recorded.set.clone(),
            is_embedded: recorded::profiles()
                .as_ptr_range()
                .contains(&std::ptr::from_ref(recorded)),
            source: source_name(&recorded.source, &recorded.tag),
            collector: recorded.profile.collector.clone(),
            launches: launches().count(),
            launches_with_per_unit_counters: launches()
                .filter(|launch| !launch.units.is_empty())
                .count(),
        }
    };
    profiles
        .iter()
        .copied()
        .map(describe)
        .filter(|used| used.launches > 0)
        .collect()
}
