//! The like-for-like table: other people's kernels, on whole cards, that every model predicted.

use foresight_models::registry;
use foresight_runners::simulator::Simulator;
use foresight_workloads::manifest::SUITE;
use serde::Serialize;

use super::group::{Group, Weight, gpu_order, only};
use super::traced::most_detailed;
use crate::{CaseResult, Outcome};

/// This project wrote these sets' kernels, and chose their sizes to be cheap to simulate.
const OWN_SETS: [&str; 2] = [SUITE, "micro"];

/// Every model's error on the core set.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CoreSet {
    /// The plain mean of the GPUs' figures.
    pub mean: Group,
    /// Each GPU that has a case.
    pub by_gpu: Vec<Group>,
    /// For each of those, its cases that some built-in model refused, and that are in no figure here.
    pub left_out: Vec<usize>,
    /// Each program, on all its GPUs.
    pub by_program: Vec<Group>,
}

/// Of the scored cases on whole cards, those of the core set that all built-in models of the run
/// predicted, and those that one of them refused. A user's model does not narrow them.
pub(crate) fn cases<'a>(whole: &[&'a CaseResult], models: &[String]) -> [Vec<&'a CaseResult>; 2] {
    let is_built_in = |name: &str| {
        registry::by_name(name).is_some() || Simulator::TOOLS.iter().any(|tool| tool.name() == name)
    };
    let built_in: Vec<_> = (0..models.len())
        .filter(|&model| is_built_in(&models[model]))
        .collect();
    let others = only(whole, |case| {
        !OWN_SETS.contains(&&*case.key.set)
            && (built_in.iter()).all(|&model| case.outcomes[model] != Outcome::NotApplicable)
    });
    let traced = most_detailed(&others, models)
        .unwrap_or_default()
        .1
        .into_iter();
    let (shared, refused) = traced.partition(|case| {
        built_in
            .iter()
            .all(|&model| case.predicted(model).is_some())
    });
    [shared, refused]
}

impl CoreSet {
    pub(super) fn of([shared, refused]: &[Vec<&CaseResult>; 2], models: &[String]) -> Option<Self> {
        let by_gpu = Group::split(shared, models, gpu_order, |case| case.key.gpu.clone());
        let left_out = |gpu: &Group| only(refused, |case| case.key.gpu == gpu.name).len();
        let mean_name = match by_gpu.len() {
            0 => return None,
            1 => "mean of 1 GPU".into(),
            count => format!("mean of {count} GPUs"),
        };
        Some(Self {
            mean: Group::new(mean_name, Weight::Gpu, shared, models),
            left_out: by_gpu.iter().map(left_out).collect(),
            by_gpu,
            by_program: Group::split(
                shared,
                models,
                |case| (&case.key.set, &case.program),
                |case| format!("{}/{}", case.key.set, case.program),
            ),
        })
    }
}
