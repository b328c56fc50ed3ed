//! The interval model: a launch's time from its instruction trace, after the method of GCoM
//! (Lee et al., ISCA 2022). docs/methods.md describes it.
//!
//! One pass over the trace makes a `digest`: representative warps (`clusters`) and a `sample` of
//! the requests to memory. For each GPU the sample runs through the caches (`hierarchy`), the
//! representatives are cut into `intervals`, and those of the SM that finishes last (`placement`)
//! compete for its sub-cores and its way to memory (`sm`).

mod cache;
mod clusters;
mod digest;
mod footprint;
mod hierarchy;
mod intervals;
mod launch;
mod machine;
mod memory;
mod opcode;
mod placement;
mod registers;
mod sample;
mod sm;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use digest::{Digest, LOCAL_FRAMES};
use launch::TracedLaunch;

use crate::counters::Counters;
use crate::foresight::fitting;
use crate::model::{
    Evidence, Explanation, Model, Prediction, Predictor, Refusal, Stall, Target, Treatment,
};
use crate::sampling::Sample;
use crate::trace::{Trace, TraceError};

/// The model called `interval`.
#[derive(Debug, Clone, Copy, Default)]
pub struct IntervalModel;

impl Model for IntervalModel {
    fn name(&self) -> &str {
        "interval"
    }

    fn prepare<'a>(&'a self, evidence: &Evidence<'a>) -> Result<Box<dyn Predictor + 'a>, Refusal> {
        let trace = evidence.traced()?;
        let input = match Sample::of(trace).map_err(bad_input)? {
            Some(sample) => Input::Sample(Box::new(sample), Mutex::default()),
            None => Input::Whole(digest(trace, LOCAL_FRAMES)?),
        };
        let fold = evidence.held_out_program.map(fitting::fold_of);
        Ok(Box::new(Prepared { input, fold }))
    }
}

fn bad_input(error: TraceError) -> Refusal {
    Refusal::BadInput(error.to_string())
}

fn digest(trace: &Trace, local_frames: u64) -> Result<Arc<Digest>, Refusal> {
    let digest = Digest::of(trace, local_frames).map_err(bad_input)?;
    if digest.clusters.representatives.is_empty() {
        let problem = format!("{}: the trace holds no instruction", trace.name());
        return Err(Refusal::BadInput(problem));
    }
    Ok(Arc::new(digest))
}

enum Input {
    Whole(Arc<Digest>),
    /// With the digests of its runs so far, by their blocks and resident warps. Many GPUs have the same runs.
    Sample(Box<Sample>, Mutex<HashMap<(u64, u64), Arc<Digest>>>),
}

struct Prepared {
    input: Input,
    /// The fold of cross-validation that leaves the launch's program out.
    fold: Option<usize>,
}

impl Prepared {
    fn launch(&self, target: &Target) -> Result<TracedLaunch, Refusal> {
        let (sample, digests) = match &self.input {
            Input::Whole(digest) => return TracedLaunch::on(digest, target, self.fold),
            Input::Sample(sample, digests) => (sample, digests),
        };
        let projection = sample.projection(target.gpu)?;
        let mut runs = Vec::new();
        for run in projection.runs() {
            let digests = || digests.lock().unwrap_or_else(PoisonError::into_inner);
            let key = (run.blocks, run.resident_warps);
            let known = digests().get(&key).cloned();
            let digest = known.map_or_else(|| digest(&run.trace, run.resident_warps), Ok)?;
            digests().insert(key, digest.clone());
            let part = Target::new(&run.gpu, target.clocks);
            runs.push(TracedLaunch::on(&digest, &part, self.fold)?);
        }
        let times: Vec<_> = runs.iter().map(|run| run.time_ns).collect();
        let counters: Vec<_> = runs.iter().map(|run| run.counters.clone()).collect();
        Ok(TracedLaunch {
            time_ns: projection.time_ns(&times)?,
            counters: projection.counters(&counters),
            ..runs.swap_remove(times.len() - 1)
        })
    }
}

impl Predictor for Prepared {
    fn predict(&self, target: &Target) -> Result<Prediction, Refusal> {
        let launch = self.launch(target)?;
        let mut prediction = Prediction::new(launch.time_ns, launch.bottleneck);
        prediction.operator_level = launch.lacks;
        prediction.sampled = matches!(self.input, Input::Sample(..));
        Ok(prediction)
    }

    fn counters(&self, target: &Target) -> Counters {
        let with_ipc = |launch: TracedLaunch| {
            let cycles = launch.time_ns * launch.clock_ghz;
            (launch.counters).with_ipc(target.gpu.parameters.sm_count, cycles)
        };
        self.launch(target).map(with_ipc).unwrap_or_default()
    }

    fn explain(&self, target: &Target) -> Option<Explanation> {
        let stack = self.launch(target).ok()?.stack;
        let layers = [
            ("base", stack.base),
            ("compute_data", stack.compute_data),
            ("compute_structural", stack.compute_structural),
            ("memory_data", stack.memory_data),
            ("memory_structural", stack.memory_structural),
            ("idle", stack.idle),
        ];
        let stalls = layers.map(|(cause, cycles)| Stall {
            cause,
            treatment: Treatment::Recomputed,
            source_cycles: None,
            target_cycles: cycles / stack.base.max(1.0),
        });
        Some(Explanation {
            stalls: stalls.into(),
        })
    }
}

/// The place, among a trace's warps in the file's order, of the warp that stands for the cluster
/// with the most instructions.
///
/// # Errors
/// If the trace cannot be read.
pub fn representative_warp(trace: &Trace) -> Result<u64, TraceError> {
    let warps = Digest::of(trace, LOCAL_FRAMES)?.clusters.representatives;
    let largest = warps
        .iter()
        .max_by_key(|warp| warp.members * warp.features.instructions);
    Ok(largest.map_or(0, |warp| warp.position))
}
