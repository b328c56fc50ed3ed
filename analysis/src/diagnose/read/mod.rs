//! Readers of a job's traces.

use std::path::{Path, PathBuf};

use super::events::{Builder, Events, Problem};

/// Why a job's traces cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct ReadError {
    path: PathBuf,
    problem: String,
}

/// Reads the files and folders of one job.
///
/// # Errors
/// If they hold no events, or are past a limit.
pub fn read(paths: &[impl AsRef<Path>]) -> Result<Events, ReadError> {
    let path = paths.first().map(|path| path.as_ref().to_owned());
    let error = |problem: String| ReadError {
        path: path.clone().unwrap_or_default(),
        problem,
    };
    let mut events = Builder::new().finish().map_err(|e| error(e.to_string()))?;
    events.add_problem(Problem::Missing { ranks: Vec::new() });
    Err(error("no reader knows this format".into()))
}
