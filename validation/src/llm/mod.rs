//! ForeSight's predictions of whole LLM jobs. They are cases like any other, but count in no
//! figure of kernels.

mod dimensions;
mod host_costs;
mod job;
mod timeline;

use std::collections::BTreeMap;

use foresight_models::llm::HostCosts;
use rayon::prelude::*;

#[cfg(test)]
pub(crate) use host_costs::least_deviations;
use job::Input;
pub(crate) use job::{LlmCase, RUNS_SET, SET, embedded};

use crate::results::{Outcome, Part, Predicted};

/// Each case's outcome and its parts' times; and, if any job is predicted from dimensions, the
/// host costs that fit every GPU.
pub(crate) fn predict(cases: &[LlmCase]) -> (Vec<(Outcome, Vec<Part>)>, Option<HostCosts>) {
    let (mut by_gpu, mut by_workload) = (BTreeMap::new(), BTreeMap::new());
    for (place, case) in cases.iter().enumerate() {
        match case.input {
            Input::Dimensions(job) => by_gpu
                .entry(&job.gpu)
                .or_insert(Vec::new())
                .push((place, job)),
            Input::Timeline(run) => by_workload
                .entry(&run.workload)
                .or_insert(Vec::new())
                .push((place, run)),
        }
    }
    let compose = |(workload, runs): (&String, Vec<_>)| {
        let (places, runs): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        places.into_iter().zip(timeline::predict(workload, &runs))
    };
    let mut predicted: Vec<_> = by_workload.into_par_iter().flat_map_iter(compose).collect();

    let published = (!by_gpu.is_empty()).then(dimensions::Published::new);
    for ((gpu, jobs), published) in by_gpu.into_iter().zip(published.iter().cycle()) {
        let host = published.host_costs(Some(gpu));
        predicted.extend(
            jobs.into_iter()
                .map(|(place, job)| (place, published.predict(job, host))),
        );
    }

    predicted.sort_by_key(|(place, _)| *place);
    let outcome = |(_, result)| match result {
        Ok((prediction, parts)) => (Predicted::from(prediction).into(), parts),
        Err(reason) => (Outcome::Failed(reason), Vec::new()),
    };
    let host_costs = published.map(|published| published.host_costs(None));
    (predicted.into_iter().map(outcome).collect(), host_costs)
}
