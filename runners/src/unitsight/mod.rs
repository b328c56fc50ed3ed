//! UnitSight: a profiler that gives each SM's, sub-partition's, L2 slice's and DRAM channel's
//! counter values, where NVIDIA's tools give their sum, mean, least and greatest.
//!
//! A library injected into the program collects counter data images (`injection/`); they are
//! decoded here afterwards.

mod decode;
mod error;
mod fallback;
mod image;
pub(crate) mod inject;
mod journal;
mod plan;
#[path = "../../injection/protocol.rs"]
pub(crate) mod protocol;
mod records;
mod recover;
pub mod reshape;
mod survey;
mod timeline;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use foresight_cuda::metrics;
use foresight_models::profile::Profile;

pub use error::Error;
pub use fallback::profile_with_ncu;
pub use image::{is_image, read_image};
pub use plan::UNIT_METRICS;
pub use timeline::{Traced, trace};

use inject::Injection;
use plan::Plan;

/// The variable in which a program labels its launches: `WORKLOAD/SIZE`, or `-` to leave them out.
pub const LABEL_VARIABLE: &str = protocol::LABEL;

/// What is kept of a counter whose units cannot be recovered.
pub const ROLLUPS: [&str; 4] = ["sum", "avg", "min", "max"];

/// Setting up the passes then costs a launch a fifth as much as running them.
pub const DEFAULT_BATCH: usize = 64;
/// The counters of each launch in a batch take 3 MB of the host's memory.
pub const MAX_BATCH: usize = 256;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// A program to run, and which of its launches to measure.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The program, then its arguments.
    pub command: Vec<OsString>,
    /// Variables to set for it.
    pub environment: Vec<(OsString, OsString)>,
    /// The folder to run it in, if not ours.
    pub folder: Option<PathBuf>,
    /// It is ended after this long.
    pub time_limit: Option<Duration>,
    /// If not empty, only kernels whose mangled name contains one of these.
    pub kernels: Vec<String>,
    /// No kernel whose mangled name contains one of these.
    pub skip: Vec<String>,
    /// The most launches to measure.
    pub max_launches: Option<usize>,
    /// Otherwise a launch is left out if one with the same kernel, shape and label came before.
    pub every_launch: bool,
    /// A folder in which to keep each launch's counter data image.
    pub keep_images: Option<PathBuf>,
}

/// What was measured, even if the program then failed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Collected<T> {
    /// The result.
    pub measured: T,
    /// Launches that were chosen and could not be measured, each with its reason.
    pub failures: Vec<String>,
    /// What is missing from the result, or doubtful in it.
    pub warnings: Vec<String>,
    /// Why the program did not run to a successful end.
    pub program_error: Option<String>,
}

/// Counters that are known to be readable.
pub struct Profiler {
    /// The most launches that are replayed together, up to [`MAX_BATCH`]. With 1, each is replayed
    /// before it runs: that is slower, but a program that is killed loses none.
    pub batch: usize,
    /// Whether each launch is also replayed on smaller machines.
    pub probes: bool,
    /// Is told how a long collection goes, and what slowed it.
    pub progress: fn(&str),
    /// One for each attached chip.
    plans: Vec<Plan>,
    first_card: survey::Survey,
}

impl Profiler {
    /// Plans the passes, and proves on the first card that counters can be read.
    ///
    /// An extra metric is recovered for each unit if it is a base name, and collected as one value
    /// if it has a rollup such as `.sum`.
    ///
    /// # Errors
    /// If CUPTI, a card or the permission is missing, or no card has one of `extra_metrics`.
    pub fn open(extra_metrics: &[String]) -> Result<Self, Error> {
        let chips = metrics::attached_chips()?;
        Ok(Self {
            batch: DEFAULT_BATCH,
            probes: true,
            progress: |_| {},
            plans: Plan::for_chips(&chips, extra_metrics)?,
            first_card: survey::run(&chips, None)?,
        })
    }

    /// The further passes of a launch that uses the tensor pipe.
    pub fn tensor_passes(&self) -> usize {
        let plans = self.plans.iter().flat_map(|plan| &plan.tensor);
        plans
            .map(|(_, schedule)| schedule.passes)
            .max()
            .unwrap_or(0)
    }

    /// The passes that every launch takes.
    pub fn passes(&self) -> usize {
        let passes = self.plans.iter().map(|plan| plan.schedule.passes);
        passes.max().unwrap_or(0)
    }

    /// Runs a program and profiles its launches. A program that dies while some wait for their
    /// replay is run a second time, without batches.
    ///
    /// # Errors
    /// If the program cannot be started, or its results cannot be read.
    pub fn profile(&self, options: &Options) -> Result<Collected<Profile>, Error> {
        // A run's images last as long as its injection.
        let run_in_batches = |batch| {
            let injection = Injection::counting(&self.plans, batch, self.probes)?;
            let (images, work) = (|| injection.images(), || injection.run(options));
            let run = || with_progress(PROGRESS_INTERVAL, images, self.progress, work);
            let (run, recovered) = decode::alongside(&injection, &self.plans, run)?;
            Ok::<_, Error>((run, recovered, injection))
        };
        let mut best = run_in_batches(self.batch.clamp(1, MAX_BATCH))?;
        if best.0.journal.lost > 0 && !best.0.was_stopped {
            (self.progress)(
                "the program ended abruptly while launches waited for their replay: \
                running it again, with each replayed at once",
            );
            let again = run_in_batches(1)?;
            if again.0.journal.launches.len() > best.0.journal.launches.len() {
                best = again;
            }
        }
        let (run, recovered, _injection) = best;
        for note in run.journal.notes() {
            (self.progress)(&note);
        }
        let mut collected = decode::profile(run, recovered, options.keep_images.as_deref())?;
        let chips: Vec<_> = self.plans.iter().map(|plan| plan.chip.clone()).collect();
        let decode::Decoded { mut profile, uuids } = collected.measured;
        for (device, uuid) in profile.devices.iter_mut().zip(&uuids) {
            let places = if *uuid == self.first_card.uuid {
                self.first_card.places.clone()
            } else {
                let survey = survey::run(&chips, Some(uuid));
                survey.map_or_else(|error| Err(error.to_string()), |survey| survey.places)
            };
            match places {
                Ok(places) => device.sm_places = places,
                Err(reason) => {
                    let warning = format!("the SMs of {} are not mapped: {reason}", device.name);
                    collected.warnings.push(warning);
                }
            }
        }
        Ok(Collected {
            measured: profile,
            failures: collected.failures,
            warnings: collected.warnings,
            program_error: collected.program_error,
        })
    }
}

/// Does `work`, and at each `interval` tells `progress` of the `launches` so far, if there are more.
fn with_progress<T>(
    interval: Duration,
    launches: impl Fn() -> usize + Send,
    progress: impl Fn(&str) + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (started, (working, ended)) = (Instant::now(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut told = 0;
            while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let (count, seconds) = (launches(), started.elapsed().as_secs());
                if count > std::mem::replace(&mut told, count) {
                    progress(&format!("launches profiled in {seconds} s: {count}"));
                }
            }
        });
        let _working = working;
        work()
    })
}

/// Reads one counter on the first card.
///
/// # Errors
/// [`Error::Permission`] if the driver keeps counters from this user, or whatever else is missing.
pub fn check_counters() -> Result<(), Error> {
    survey::run(&metrics::attached_chips()?, None).map(drop)
}

/// A launch's times on the GPU, each from the same memory and from cold caches.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TimedLaunch {
    /// Its number among all the launches of its process.
    pub id: u64,
    /// Mangled.
    pub kernel: String,
    /// The value of [`LABEL_VARIABLE`] at the launch.
    pub label: String,
    /// One for each run.
    pub times_ns: Vec<f64>,
}

/// Runs a program and times each chosen launch `runs` times. It needs no permission for counters.
///
/// # Errors
/// If CUPTI is missing, or the program cannot be started.
pub fn time(options: &Options, runs: usize) -> Result<Collected<Vec<TimedLaunch>>, Error> {
    let injection = Injection::timing(runs.max(1))?;
    let run = injection.run(options)?;
    let timed = |launch: journal::Replayed| TimedLaunch {
        id: launch.id,
        kernel: launch.kernel,
        label: launch.label,
        times_ns: launch.times_ns,
    };
    Ok(Collected {
        failures: run
            .journal
            .failures
            .iter()
            .map(ToString::to_string)
            .collect(),
        warnings: run.journal.warnings(),
        measured: run.journal.launches.into_iter().map(timed).collect(),
        program_error: run.program_error,
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn progress_is_told_only_when_there_is_some_and_ends_with_the_work() {
        let counts = Mutex::new([0, 4, 4, 9].into_iter());
        let launches = || counts.lock().unwrap().next().unwrap_or(9);
        let (sender, lines) = mpsc::channel();
        let progress = move |line: &str| sender.send(line.to_owned()).unwrap();
        let work = || [(); 2].map(|()| lines.recv().unwrap());
        let [first, second] = with_progress(Duration::from_millis(1), launches, progress, work);
        assert!(first.ends_with(": 4") && second.ends_with(": 9"));
        assert!(lines.recv().is_err());
    }
}
