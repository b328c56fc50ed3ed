//! What a simulation gives.

use std::io;
use std::path::PathBuf;

use foresight_jobs::Failure;
use foresight_models::counters::Counters;
use foresight_models::gpu::Gpu;
use foresight_models::model::{Prediction, Refusal};
use foresight_models::trace::TraceError;
use serde::{Deserialize, Serialize};

use super::adapt;
use crate::process::{ProcessError, Usage};

/// What a simulator reported, as the cache keeps it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    pub cycles: f64,
    pub clock_mhz: f64,
    /// Whether the cycles hold a launch latency of the simulator's own.
    pub includes_start_up: bool,
    pub build: String,
    pub adapted_to: Option<adapt::Generation>,
    pub usage: Usage,
    #[serde(default)]
    pub counters: Counters,
}

/// One launch as a simulator predicts it, and what that cost.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Simulation {
    /// The simulated cycles, and the GPU's start-up unless they hold one.
    pub time_ns: f64,
    pub cycles: f64,
    /// Those that the simulator prints.
    pub counters: Counters,
    /// Whether it is projected from some of the launch's blocks.
    pub sampled: bool,
    /// The simulator's revision as it prints it; empty if it prints none.
    pub build: String,
    /// How the trace was changed for the simulator, if it was.
    pub adaptation: Option<&'static str>,
    /// The simulator's own process. Checking and adapting the trace are not counted.
    pub usage: Usage,
    pub cached: bool,
    pub log: PathBuf,
}

impl Simulation {
    pub(super) fn new(run: Run, gpu: &Gpu, cached: bool, log: PathBuf) -> Self {
        let start_up_ns = match run.includes_start_up {
            true => 0.0,
            false => gpu.parameters.launch_overhead_ns,
        };
        let time_ns = run.cycles / run.clock_mhz * 1e3 + start_up_ns;
        let all_cycles = time_ns * run.clock_mhz / 1e3;
        Self {
            time_ns,
            cycles: run.cycles,
            counters: run.counters.with_ipc(gpu.parameters.sm_count, all_cycles),
            sampled: false,
            build: run.build,
            adaptation: run.adapted_to.map(adapt::Generation::label),
            usage: run.usage,
            cached,
            log,
        }
    }

    /// With its labels. Neither simulator names a bottleneck.
    pub fn prediction(&self) -> Prediction {
        let mut prediction = Prediction::new(self.time_ns, "");
        (prediction.caveat, prediction.sampled) = (self.adaptation, self.sampled);
        prediction
    }
}

impl std::fmt::Display for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:.0} cycles in {:.2} s ({:.2} s of CPU, {} MiB){}; log in {}",
            self.cycles,
            self.usage.wall.as_secs_f64(),
            self.usage.cpu.as_secs_f64(),
            self.usage.peak_memory_bytes >> 20,
            if self.cached { ", from the cache" } else { "" },
            self.log.display()
        )
    }
}

/// Why a launch was not simulated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SimulatorError {
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The sample cannot stand for its launch.
    #[error(transparent)]
    Sample(#[from] Refusal),
    /// The launch is beyond the simulator or the target.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Failed(String),
    #[error("interrupted")]
    Interrupted,
    #[error("cannot write the simulation's files: {0}: set FORESIGHT_CACHE to a folder with room")]
    Io(#[from] io::Error),
}

impl From<Failure> for SimulatorError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unsupported(why) => Self::Unsupported(why),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<ProcessError> for SimulatorError {
    fn from(error: ProcessError) -> Self {
        match error {
            ProcessError::Interrupted => Self::Interrupted,
            other => Self::Failed(format!("did not finish: {other}")),
        }
    }
}
