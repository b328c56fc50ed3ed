//! The scan ladder: how near each algorithm comes to a copy, and how each model does on its launches.

use foresight_models::profile::Metric;
use foresight_workloads::manifest::SUITE;
use foresight_workloads::recorded::{self, TracedLaunch, ladder};
use serde::Serialize;

use super::group::Group;
use crate::{CaseResult, Results, Role};

/// What a run shows of the ladder.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Ladder {
    /// As recorded, on the GPUs whose ladder the run scores.
    pub(crate) speeds: Vec<RungSpeed>,
    /// Each launch's cases, on whole cards and on partitions.
    pub(crate) accuracy: Vec<Group>,
    pub(crate) instructions: Vec<Instructions>,
}

/// One whole scan beside the copy of the same run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct RungSpeed {
    pub(crate) gpu: &'static str,
    pub(crate) element: &'static str,
    pub(crate) rung: &'static str,
    pub(crate) elements: u64,
    pub(crate) time_ns: f64,
    pub(crate) percent_of_copy: f64,
    pub(crate) cub: &'static str,
}

/// A traced launch's warp instructions, as each recording counted them.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Instructions {
    pub(crate) workload: &'static str,
    pub(crate) traced: u64,
    /// By source GPU.
    pub(crate) profiled: Vec<(&'static str, f64)>,
}

impl Ladder {
    /// `None` if the run scores none of its launches.
    pub(crate) fn of(results: &Results) -> Option<Self> {
        let is_of_ladder = |case: &&CaseResult| {
            case.role == Role::Scored && case.key.set == SUITE && case.program == ladder::PROGRAM
        };
        let cases: Vec<_> = results.cases.iter().filter(is_of_ladder).collect();
        let mut speeds = speeds();
        speeds.retain(|speed| cases.iter().any(|case| case.key.gpu == speed.gpu));
        let is_scored = |launch: &&TracedLaunch| {
            let mut keys = cases.iter().map(|case| &case.key);
            keys.any(|key| (&key.set, &key.workload) == (&launch.set, &launch.workload))
        };
        let traced = recorded::traces().iter().filter(is_scored);
        (!cases.is_empty()).then(|| Self {
            speeds,
            accuracy: Group::split(
                &cases,
                &results.models,
                |case| (case.key.truth, &case.key.workload),
                |case| case.key.workload.clone(),
            ),
            instructions: traced.map(instructions).collect(),
        })
    }
}

fn speeds() -> Vec<RungSpeed> {
    let runs = ladder::times()
        .chunk_by(|a, b| (&a.gpu, &a.element, a.elements) == (&b.gpu, &b.element, b.elements));
    let beside_copy = |run: &'static [ladder::RungTime]| {
        let copy = run.iter().find(|time| time.rung == ladder::DEVICE_COPY)?;
        Some(run.iter().map(|time| RungSpeed {
            gpu: &time.gpu,
            element: &time.element,
            rung: &time.rung,
            elements: time.elements,
            time_ns: time.time_ns,
            percent_of_copy: 100.0 * copy.time_ns / time.time_ns,
            cub: &time.cub,
        }))
    };
    runs.filter_map(beside_copy).flatten().collect()
}

fn instructions(traced: &'static TracedLaunch) -> Instructions {
    let profiles =
        (recorded::profiles().iter()).filter(|p| p.set == traced.set && p.tag.is_empty());
    let count = |recorded: &'static recorded::RecordedProfile| {
        let mut launches = recorded.profile.launches.iter();
        let launch =
            launches.find(|l| (&l.workload, &l.size) == (&traced.workload, &traced.size))?;
        let count = launch.counters.get(Metric::WarpInstructions)?;
        Some((&*recorded.source.name, count))
    };
    Instructions {
        workload: &traced.workload,
        traced: traced.warp_instructions,
        profiled: profiles.filter_map(count).collect(),
    }
}
