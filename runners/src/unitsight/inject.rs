//! Runs a program with the collecting library injected.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use foresight_cuda::Library;

use super::journal::Journal;
use super::plan::Plan;
use super::{Error, Options, protocol};
use crate::process::{Job, ProcessError, Scratch};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/injection.so"));
const LIBRARY_NAME: &str = "libforesight_injection.so";

/// A scratch folder that holds the library and its plans, and then what it collects.
pub(crate) struct Injection {
    scratch: Scratch,
    cupti: PathBuf,
    timed_runs: Option<usize>,
    is_tracing: bool,
    batch: usize,
}

/// What a program left behind. Its images last as long as the [`Injection`].
pub(crate) struct Run {
    pub journal: Journal,
    pub program_error: Option<String>,
    /// By its time limit or an interrupt.
    pub was_stopped: bool,
}

impl Injection {
    fn new(timed_runs: Option<usize>) -> Result<Self, Error> {
        let found = Library::Cupti.load()?.path();
        let injection = Self {
            scratch: Scratch::new("unitsight").map_err(Error::file(std::env::temp_dir()))?,
            // The program may run in another folder. A bare name stays for the loader to find.
            cupti: match found.parent() {
                Some(folder) if folder != Path::new("") => {
                    std::path::absolute(found).map_err(Error::file(found))?
                }
                _ => found.into(),
            },
            timed_runs,
            is_tracing: false,
            batch: 1,
        };
        injection.install(LIBRARY_NAME, LIBRARY)?;
        Ok(injection)
    }

    /// The library alone, whose mode the caller sets in the job's environment.
    pub(crate) fn bare() -> Result<Self, Error> {
        Self::new(None)
    }

    pub(crate) fn timing(runs: usize) -> Result<Self, Error> {
        Self::new(Some(runs))
    }

    pub(crate) fn tracing() -> Result<Self, Error> {
        Ok(Self {
            is_tracing: true,
            ..Self::new(None)?
        })
    }

    /// Up to `batch` launches are replayed together.
    pub(crate) fn counting(plans: &[Plan], batch: usize, probes: bool) -> Result<Self, Error> {
        let injection = Self {
            batch,
            ..Self::new(None)?
        };
        for plan in plans {
            let name = |extension| format!("{}.{extension}", plan.chip);
            let metrics = plan.metrics.join("\n");
            injection.install(&name(protocol::CONFIG_EXTENSION), &plan.schedule.config)?;
            injection.install(&name(protocol::METRICS_EXTENSION), metrics.as_bytes())?;
            if let Some(schedule) = plan.probe.as_ref().filter(|_| probes) {
                injection.install(&name(protocol::PROBE_CONFIG_EXTENSION), &schedule.config)?;
            }
            if let Some((_, schedule)) = &plan.tensor {
                injection.install(&name(protocol::TENSOR_CONFIG_EXTENSION), &schedule.config)?;
            }
        }
        Ok(injection)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.scratch
    }

    /// How many launches have had their counters read so far.
    pub(crate) fn images(&self) -> usize {
        let is_image =
            |path: &PathBuf| path.extension() == Some(protocol::IMAGE_EXTENSION.as_ref());
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(is_image).count()
    }

    /// Writes a file that may be run.
    pub(crate) fn install(&self, name: &str, bytes: &[u8]) -> Result<PathBuf, Error> {
        let path = self.folder().join(name);
        fs::write(&path, bytes)
            .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o700)))
            .map_err(Error::file(&path))?;
        Ok(path)
    }

    /// The program of `options`, with the library's settings in its environment.
    pub(crate) fn job(&self, options: &Options) -> Job {
        let (program, arguments) = options.command.split_first().unzip();
        let limit = options.max_launches.map(|limit| limit.to_string());
        let job = Job::new(program.cloned().unwrap_or_default());
        let mut job = options
            .apply(job.args(arguments.unwrap_or_default()))
            .env("CUDA_INJECTION64_PATH", self.folder().join(LIBRARY_NAME))
            .env(protocol::FOLDER, self.folder())
            .env(protocol::CUPTI, &self.cupti)
            .env(protocol::KERNELS, options.kernels.join("\n"))
            .env(protocol::SKIP, options.skip.join("\n"))
            .env(protocol::BATCH, self.batch.to_string())
            .env(protocol::LIMIT, limit.unwrap_or_default());
        if options.every_launch {
            job = job.env(protocol::EVERY_LAUNCH, "1");
        }
        if self.is_tracing {
            job = job.env(protocol::TIMELINE, "1");
        }
        match self.timed_runs {
            Some(runs) => job.env(protocol::TIMED_RUNS, runs.to_string()),
            None => job,
        }
    }

    pub(crate) fn run(&self, options: &Options) -> Result<Run, Error> {
        let ended = self.job(options).pass_stdin().succeed();
        let was_stopped = matches!(
            ended,
            Err(ProcessError::TimedOut { .. } | ProcessError::Interrupted)
        );
        let program_error = ending(ended)?;
        let mut journal = Journal::read(self.folder())?;
        // Each process of the program keeps to the limit by itself.
        let limit = options.max_launches.unwrap_or(usize::MAX);
        journal.launches.truncate(limit);
        Ok(Run {
            journal,
            program_error,
            was_stopped,
        })
    }
}

impl Options {
    /// `job` with these options' folder, environment and time limit.
    pub(super) fn apply(&self, mut job: Job) -> Job {
        for (name, value) in &self.environment {
            job = job.env(name, value);
        }
        if let Some(folder) = &self.folder {
            job = job.in_folder(folder);
        }
        match self.time_limit {
            Some(limit) => job.time_limit(limit),
            None => job,
        }
    }
}

/// A program that starts and then fails may still have left results.
pub(crate) fn ending<T>(ended: Result<T, ProcessError>) -> Result<Option<String>, Error> {
    match ended {
        Err(error @ ProcessError::CannotRun { .. }) => Err(error.into()),
        ended => Ok(ended.err().map(|error| error.to_string())),
    }
}
