//! What a worker is asked about candidates, and what comes of it.

use std::fmt;
use std::path::PathBuf;

use foresight_workloads::manifest::Workload;
use serde::{Deserialize, Serialize};

use crate::codelet::{Codelet, Overrides, Tolerance};
use crate::digest::Digest;

/// All that tuning may change about a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LaunchSettings {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// The share of L1 that is preferred as shared memory; none leaves it to the driver.
    pub carve_out_percent: Option<u32>,
    /// For each thread; none keeps the code as it was compiled.
    pub max_registers: Option<u32>,
}

impl LaunchSettings {
    /// A launch with no dynamic shared memory, of the code as it was compiled.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            grid,
            block,
            dynamic_shared_bytes: 0,
            carve_out_percent: None,
            max_registers: None,
        }
    }

    /// The launch as it was recorded.
    pub fn of(codelet: &Codelet) -> Self {
        let launch = codelet.launch();
        Self {
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            carve_out_percent: launch.carve_out_percent,
            ..Self::new(launch.grid, launch.block)
        }
    }

    pub(super) fn overrides(&self) -> Overrides {
        Overrides {
            grid: Some(self.grid),
            block: Some(self.block),
            dynamic_shared_bytes: Some(self.dynamic_shared_bytes),
            carve_out_percent: self.carve_out_percent,
            max_registers: self.max_registers,
        }
    }
}

/// A codelet as a worker finds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Recorded {
    pub path: PathBuf,
    pub digest: String,
    pub tolerance: Option<Tolerance>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Candidates {
    Launches(Recorded, Vec<LaunchSettings>),
    /// Builds of one workload, and the size to run.
    Builds(Vec<Workload>, String),
}

/// Some candidates of one kernel, to be checked and timed in turn on one card.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Question {
    /// Says what is asked to whoever reads the journal.
    pub(super) label: String,
    pub(super) candidates: Candidates,
    pub(super) rounds: usize,
    pub(super) retries_failure: bool,
}

impl Question {
    /// Launches of `codelet`, whose output may be off by `tolerance`, or else by the codelet's own.
    pub fn launches(
        codelet: &Codelet,
        tolerance: Option<Tolerance>,
        settings: Vec<LaunchSettings>,
    ) -> Self {
        let recorded = Recorded {
            path: std::path::absolute(codelet.path()).unwrap_or_else(|_| codelet.path().into()),
            digest: codelet.digest().into(),
            tolerance: tolerance.or(codelet.tolerance()),
        };
        Self::new(Candidates::Launches(recorded, settings))
    }

    /// Builds of a kernel workload at `size`, each checked against its reference kernel.
    pub fn builds(workloads: Vec<Workload>, size: &str) -> Self {
        Self::new(Candidates::Builds(workloads, size.into()))
    }

    fn new(candidates: Candidates) -> Self {
        Self {
            label: String::new(),
            candidates,
            rounds: 1,
            retries_failure: false,
        }
    }

    #[must_use]
    pub fn labelled(self, label: String) -> Self {
        Self { label, ..self }
    }

    /// Times each candidate so many times, in alternation.
    #[must_use]
    pub fn in_rounds(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    /// Asks again even if the journal says that it failed.
    #[must_use]
    pub fn retrying_failure(self) -> Self {
        Self {
            retries_failure: true,
            ..self
        }
    }

    pub(super) fn timings(&self) -> usize {
        self.rounds
            * match &self.candidates {
                Candidates::Launches(_, settings) => settings.len(),
                Candidates::Builds(workloads, _) => workloads.len(),
            }
    }

    /// A digest of all that decides the answer on `gpu`. Journals hold these, so it cannot change.
    pub(super) fn key(&self, gpu: &str) -> String {
        let candidates = match &self.candidates {
            Candidates::Launches(recorded, settings) => {
                serde_json::json!([recorded.digest, recorded.tolerance, settings])
            }
            Candidates::Builds(workloads, size) => {
                workloads.iter().map(|build| build.hash(size)).collect()
            }
        };
        let identity = serde_json::json!([gpu, self.rounds, candidates]);
        Digest::default().and(identity.to_string()).file_name()
    }
}

/// The ways in which a candidate fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fault {
    Wrong,
    Crashed,
    Hung,
    /// It does not compile, or the driver does not launch it.
    Refused,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Wrong => "wrong output",
            Self::Crashed => "crashed",
            Self::Hung => "hung",
            Self::Refused => "did not compile or launch",
        })
    }
}

/// What came of a [`Question`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Every output was right. For each round, each candidate's time.
    TimesNs(Vec<Vec<f64>>),
    /// With the details.
    Failed(Fault, String),
}

/// A verdict and its cost.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    pub verdict: Verdict,
    /// How long it held a card, a worker's start included.
    pub cost_s: f64,
}
