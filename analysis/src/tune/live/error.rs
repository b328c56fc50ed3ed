//! Why tuning could not go on.

use std::io;
use std::path::{Path, PathBuf};

use foresight_jobs::process::ProcessError;
use foresight_jobs::slurm::SlurmError;
use foresight_runners::codelet;
use foresight_runners::hardware::HardwareError;

use super::evaluation::Fault;
use crate::tune::space::SpaceError;

/// Why tuning could not go on. A candidate that fails is no error, unless it is the original.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum TuningError {
    #[error("{}: {problem}", file.display())]
    Invalid { file: PathBuf, problem: String },
    #[error("times from {0} and {1} cannot be compared: choose cards of one kind with --devices")]
    UnlikeCards(String, String),
    #[error("{}: {error}", file.display())]
    File { file: PathBuf, error: io::Error },
    /// The card, the codelet or the job could not be used.
    #[error("{0}")]
    NoVerdict(String),
    #[error("{0}")]
    Application(String),
    #[error("the original itself failed ({0}): {1}{advice}", advice = advice(*.0))]
    Original(Fault, String),
    #[error(transparent)]
    Space(#[from] SpaceError),
    #[error(transparent)]
    Workload(#[from] HardwareError),
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error(transparent)]
    Slurm(#[from] SlurmError),
    #[error(transparent)]
    Codelet(#[from] codelet::Error),
}

impl TuningError {
    /// Whether the user's files or arguments are at fault, and not the run.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::Invalid { .. }
                | Self::Slurm(SlurmError::NoSuchGpu(_))
                | Self::UnlikeCards(..)
                | Self::Process(ProcessError::CannotRun { .. })
        ) || matches!(self, Self::Codelet(error) if error.is_bad_input())
    }

    pub(super) fn file(file: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |error| Self::File {
            file: file.into(),
            error,
        }
    }

    pub(super) fn invalid(file: &Path, problem: String) -> Self {
        let file = file.into();
        Self::Invalid { file, problem }
    }

    pub(super) fn no_verdict(error: impl ToString) -> Self {
        Self::NoVerdict(error.to_string())
    }
}

fn advice(fault: Fault) -> &'static str {
    match fault {
        Fault::Wrong => ". If its output varies from run to run, give it a tolerance",
        Fault::Hung => ". Raise --time-limit",
        _ => "",
    }
}
