//! Replays codelets in worker processes, so that a fault, a hang or a clash of addresses costs one.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use foresight_cuda::{Context, Device};
use foresight_jobs::{Failure, Kind, Local, Task, Worker};
use serde::{Deserialize, Serialize};

use super::memory::Support;
use super::{Codelet, Comparison, Error, Overrides, Replayer, Tolerance};
use crate::bench::{TIME_LIMIT, Timing};
use crate::hardware::Partition;

pub(crate) const TASK: Kind = Kind::of::<ReplayTask>();

/// How to replay codelets.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Replay {
    /// The card's number.
    pub device: u32,
    /// Otherwise each launch is made once, and only checked.
    pub is_timed: bool,
    /// Otherwise a launch with a wrong result is not timed.
    pub times_wrong_results: bool,
    /// In place of each codelet's own.
    pub tolerance: Option<Tolerance>,
    /// What to change in each launch.
    pub overrides: Overrides,
    /// For each codelet, its loading included.
    pub time_limit: Duration,
}

impl Default for Replay {
    fn default() -> Self {
        Self {
            device: 0,
            is_timed: true,
            times_wrong_results: false,
            tolerance: None,
            overrides: Overrides::default(),
            time_limit: TIME_LIMIT,
        }
    }
}

/// A launch that ran to its end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replayed {
    /// Its memory against the recording's.
    pub comparison: Comparison,
    /// None if it was only checked, or was wrong.
    pub timing: Option<Timing>,
}

/// Replays each codelet, and hands `report` what came of it, or why nothing did.
///
/// They run in a copy of this program, whose `main` must start with
/// [`serve_if_worker`](crate::hardware::serve_if_worker).
///
/// # Errors
/// Only if no worker can be started, or on Ctrl-C.
pub fn replay(
    codelets: &[Codelet],
    replay: &Replay,
    report: &mut dyn FnMut(&Codelet, Result<Replayed, String>),
) -> Result<(), Error> {
    let task = |codelet: &Codelet| ReplayTask(codelet.path().into(), replay.clone());
    let tasks: Vec<_> = codelets.iter().map(task).collect();
    Local::new([replay.device]).run_unstored(&tasks, &mut |done| {
        let result = done.result.map_err(|failure| failure.to_string());
        report(&codelets[done.index], result);
    })?;
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct ReplayTask(PathBuf, Replay);

impl Task for ReplayTask {
    const KIND: &str = "replay";
    type Output = Replayed;
    type State = Loader;

    fn time_limit(&self) -> Option<Duration> {
        Some(self.1.time_limit)
    }

    fn run(&self, loader: &mut Loader, worker: &mut Worker) -> Result<Replayed, Failure> {
        loader.replay(&self.0, Partition::default(), &self.1, worker)
    }
}

/// What a worker keeps on its card: the last codelet, and what the next can use again.
#[derive(Default)]
pub struct Loader {
    replayer: Option<Replayer>,
    support: Option<Rc<Support>>,
    context: Option<Context>,
}

impl Loader {
    /// Puts the codelet at `path` on the worker's card in place of the last, unless it is the last.
    ///
    /// # Errors
    /// Asks for a new worker where that may help.
    pub fn load(&mut self, path: &Path, worker: &mut Worker) -> Result<&mut Replayer, Failure> {
        let last = self.replayer.take();
        if let Some(same) = last.filter(|last| last.codelet().path() == path) {
            return Ok(self.replayer.insert(same));
        }
        let context = match &mut self.context {
            Some(context) => context,
            none => {
                let context = Device::get(worker.slot).and_then(|card| Context::new(&card));
                none.insert(context.map_err(Failure::of)?)
            }
        };
        let codelet = Codelet::open(path).map_err(Failure::of)?;
        // An earlier codelet may have left something in the way, such as a smaller heap.
        let is_first = self.support.is_none();
        match Replayer::new(context, &mut self.support, codelet) {
            Ok(replayer) => Ok(self.replayer.insert(replayer)),
            Err(error) if !is_first || matches!(error, Error::AddressTaken { .. }) => {
                Err(Failure::Retry(error.to_string()))
            }
            Err(error) => {
                worker.is_spoilt = true;
                Err(Failure::of(error))
            }
        }
    }

    /// Loads a codelet and replays it, on some or all of the card.
    pub(crate) fn replay(
        &mut self,
        path: &Path,
        partition: Partition,
        how: &Replay,
        worker: &mut Worker,
    ) -> Result<Replayed, Failure> {
        let replayer = self.load(path, worker)?;
        replayer.set_tolerance(how.tolerance.or(replayer.codelet().tolerance()));
        let replayed = (replayer.set_partition(partition)).and_then(|()| how.run(replayer));
        worker.is_spoilt = replayed.is_err() && replayer.has_faulted();
        replayed.map_err(Failure::of)
    }
}

impl Replay {
    fn run(&self, replayer: &mut Replayer) -> Result<Replayed, Error> {
        let deserves_time = |found: &Comparison| self.times_wrong_results || found.passes();
        let first = replayer.check(&self.overrides)?;
        if !self.is_timed || !deserves_time(&first) {
            return Ok(Replayed {
                comparison: first,
                timing: None,
            });
        }
        let (timing, last) = replayer.sample(&self.overrides)?;
        let comparison = if first.passes() { last } else { first };
        Ok(Replayed {
            timing: deserves_time(&comparison).then_some(timing),
            comparison,
        })
    }
}
