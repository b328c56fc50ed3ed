//! Candidates to check and time, and what comes of that.

use std::fmt;
use std::path::PathBuf;

use foresight_cuda::Shape;
use foresight_jobs::Digest;
use foresight_runners::codelet::{Codelet, Overrides, Tolerance};
use foresight_workloads::manifest::Workload;
use serde::{Deserialize, Serialize};

/// All that tuning may change about a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LaunchSettings {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) dynamic_shared_bytes: u32,
    /// The share of L1 that is preferred as shared memory; none leaves it to the driver.
    pub(crate) carve_out_percent: Option<u32>,
    /// For each thread; none keeps the code as it was compiled.
    pub(crate) max_registers: Option<u32>,
}

impl LaunchSettings {
    /// A launch with no dynamic shared memory, of the code as it was compiled.
    pub(super) fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            grid,
            block,
            dynamic_shared_bytes: 0,
            carve_out_percent: None,
            max_registers: None,
        }
    }

    /// The launch as it was recorded.
    pub(super) fn of(codelet: &Codelet) -> Self {
        let launch = codelet.launch();
        Self {
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            carve_out_percent: launch.carve_out_percent,
            ..Self::new(launch.grid, launch.block)
        }
    }

    pub(super) fn shape(&self) -> Shape {
        Shape {
            grid: self.grid,
            block: self.block,
            shared_bytes: self.dynamic_shared_bytes,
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
pub(super) enum Subject {
    Launches(Recorded, Vec<LaunchSettings>),
    /// Builds of one workload, and the size to run.
    Builds(Vec<Workload>, String),
}

/// Some candidates of one kernel, to be checked and timed in turn on one card.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Evaluation {
    /// Says what it is to whoever reads the journal.
    pub(super) label: String,
    pub(super) subject: Subject,
    pub(super) rounds: usize,
    pub(super) retries_failure: bool,
    /// A codelet's launch that is slower is timed only once.
    pub(super) cut_off_ns: Option<f64>,
}

impl Evaluation {
    /// Launches of `codelet`, whose output may be off by `tolerance`, or else by the codelet's own.
    pub(super) fn launches(
        codelet: &Codelet,
        tolerance: Option<Tolerance>,
        settings: Vec<LaunchSettings>,
    ) -> Self {
        let recorded = Recorded {
            path: std::path::absolute(codelet.path()).unwrap_or_else(|_| codelet.path().into()),
            digest: codelet.digest().into(),
            tolerance: tolerance.or(codelet.tolerance()),
        };
        Self::new(Subject::Launches(recorded, settings))
    }

    /// Builds of a kernel workload at `size`, each checked against its reference kernel.
    pub(super) fn builds(workloads: Vec<Workload>, size: &str) -> Self {
        Self::new(Subject::Builds(workloads, size.into()))
    }

    fn new(subject: Subject) -> Self {
        Self {
            label: String::new(),
            subject,
            rounds: 1,
            retries_failure: false,
            cut_off_ns: None,
        }
    }

    pub(super) fn labelled(self, label: String) -> Self {
        Self { label, ..self }
    }

    /// Times each candidate so many times, in alternation.
    pub(super) fn in_rounds(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    pub(super) fn cut_off_at(self, ns: f64) -> Self {
        let cut_off_ns = Some(ns).filter(|ns| ns.is_finite());
        Self { cut_off_ns, ..self }
    }

    /// Runs again even if the journal says that it failed.
    pub(super) fn retrying_failure(self) -> Self {
        Self {
            retries_failure: true,
            ..self
        }
    }

    pub(super) fn timings(&self) -> usize {
        self.rounds
            * match &self.subject {
                Subject::Launches(_, settings) => settings.len(),
                Subject::Builds(workloads, _) => workloads.len(),
            }
    }

    /// A digest of all that decides the verdict on `gpu`. Journals hold these, so it cannot change.
    pub(super) fn key(&self, gpu: &str) -> String {
        let candidates = match &self.subject {
            Subject::Launches(recorded, settings) => {
                serde_json::json!([recorded.digest, recorded.tolerance, settings])
            }
            Subject::Builds(workloads, size) => {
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
    /// Its output differs.
    Wrong,
    /// It faulted, or its worker died.
    Crashed,
    /// It outlasted the time limit.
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

/// What came of a [`Evaluation`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    /// Every output was right. For each round, each candidate's time.
    TimesNs(Vec<Vec<f64>>),
    /// With the details.
    Failed(Fault, String),
}

/// A line of the journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Measurement {
    pub gpu: String,
    pub label: String,
    pub time_limit_s: f64,
    pub verdict: Verdict,
    /// How long it held a card, a worker's start included.
    pub cost_s: f64,
}
