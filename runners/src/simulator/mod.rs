//! The user's own Accel-Sim and GCoM, as models that read a trace.
//!
//! Each launch is simulated by itself, from cold caches, in a scratch folder. The result, the log
//! and the configuration are kept in the cache under a digest of the tool, the trace and the
//! configuration.

mod accel_sim;
mod adapt;
mod batch;
mod gate;
mod gcom;
mod machine;
mod model;
mod result;
mod sampled;
mod settings;
mod task;

use std::collections::HashMap;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foresight_files::text;
use foresight_jobs::settings::{MAX_BYTES, cache_folder};
use foresight_jobs::slurm::Cluster;
use foresight_jobs::{Digest, Done, Executor, Failure, Kind, Local, Store};
use foresight_models::gpu::Gpu;
use foresight_models::model::{Model, Target};
use foresight_models::sampling::Sample;
use foresight_models::trace::{Compression, Header, Record, Trace, TraceError};

use crate::process::{self, Job, Scratch, Usage};
use crate::tools::{Tool, ToolError};
use result::Run;
pub use result::{Simulation, SimulatorError};
pub use settings::Configuration;
use task::SimulationTask;

/// The task that simulates one launch.
pub const TASK: Kind = Kind::of::<SimulationTask>();

/// The folder's name holds the version of its format and of the way that traces are adapted, so
/// two releases never read each other's entries.
const CACHE_FOLDER: &str = "simulations-v1";
const CONFIGURATION: &str = "config";
const LOG: &str = "log";

/// How a simulator is found and run.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The program or its folder, as given on the command line.
    pub path: Option<PathBuf>,
    /// The user's own configuration files, in place of the one derived for each target.
    pub configuration: Vec<PathBuf>,
    /// The limit on each simulation.
    pub time_limit: Option<Duration>,
    /// In place of [`cache_folder`].
    pub cache: Option<PathBuf>,
    /// The most simulators at once on this machine. There are never more than cores.
    pub jobs: Option<NonZeroUsize>,
    /// The memory that they may take together. It is never more than is free.
    pub memory_bytes: Option<u64>,
    /// Where [`Simulator::simulate_all`] runs them, in place of this machine.
    pub cluster: Option<Cluster>,
    /// Told of each simulation as it starts and ends.
    pub progress: Option<fn(&str)>,
}

/// What differs between the simulators.
trait Backend: Send + Sync {
    fn tool(&self) -> Tool;

    /// The files that decide its results.
    fn binaries(&self) -> Vec<&Path>;

    /// The configuration that stands for a machine.
    fn configure(&self, machine: &machine::Machine) -> Configuration;

    /// Runs one launch, and leaves the output in the session's log.
    fn run(&self, session: &Session) -> Result<Run, SimulatorError>;
}

/// An installed simulator.
pub struct Simulator {
    backend: Box<dyn Backend>,
    program: PathBuf,
    digest: Digest,
    own_configuration: Option<String>,
    options: Options,
    /// What the batches came to, by key. The cache keeps no failure, which must not run again for that.
    ended: Mutex<HashMap<String, Ended>>,
}

impl Simulator {
    /// The tools that are simulators. Their names are the models' names.
    pub const TOOLS: [Tool; 2] = [Tool::AccelSim, Tool::Gcom];

    /// # Errors
    /// If the tool is not set up, is no simulator, or its files or the user's cannot be read.
    pub fn find(tool: Tool, options: Options) -> Result<Self, ToolError> {
        let program = tool.find(options.path.as_deref())?;
        let backend: Box<dyn Backend> = match tool {
            Tool::AccelSim => Box::new(accel_sim::AccelSim::new(program.clone())),
            Tool::Gcom => Box::new(gcom::Gcom::new(program.clone())),
            Tool::Tracer => return Err(unusable(&program, "the tracer is not a simulator")),
        };
        let mut digest = Digest::default();
        for binary in backend.binaries() {
            digest = std::fs::File::open(binary)
                .and_then(|file| digest.and_stream(file))
                .map_err(|error| unusable(binary, error))?;
        }
        let read = |file: &PathBuf| {
            text::read_small(file, MAX_BYTES).map_err(|error| unusable(file, error))
        };
        let files: Vec<_> = (options.configuration.iter().map(read)).collect::<Result<_, _>>()?;
        Ok(Self {
            backend,
            program,
            digest,
            ended: Mutex::default(),
            own_configuration: (!files.is_empty()).then(|| files.join("\n")),
            options,
        })
    }

    /// Reads a trace through, so that a faulty one is refused before hours are spent on it.
    ///
    /// # Errors
    /// Names the file and line of a fault.
    pub fn load(&self, trace: &Trace) -> Result<Loaded<'_>, SimulatorError> {
        let (header, warp_instructions) = checked(trace)?.unzip();
        let sample = header.as_ref().map(|_| Sample::of(trace)).transpose()?;
        Ok(Loaded {
            simulator: self,
            trace: trace.clone(),
            sample: sample.flatten().map(Arc::new),
            header,
            warp_instructions: warp_instructions.unwrap_or_default(),
            digest: self.digest.and_stream(trace.stored_bytes()?)?,
        })
    }

    fn cache(&self) -> PathBuf {
        (self.options.cache.clone()).unwrap_or_else(cache_folder)
    }

    fn store(&self) -> Store<Run> {
        let mut store = Store::of_folders(&self.cache().join(CACHE_FOLDER));
        store.warn = self.options.progress.unwrap_or(|_| {});
        store
    }

    fn ended(&self) -> MutexGuard<'_, HashMap<String, Ended>> {
        self.ended.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn report(&self, message: std::fmt::Arguments) {
        if let Some(progress) = self.options.progress {
            progress(&format!("{}: {message}", self.name()));
        }
    }
}

/// The header and the warp instructions of a trace that reads to its end. Accel-Sim 2's format is
/// passed on unread.
fn checked(trace: &Trace) -> Result<Option<(Header, u64)>, TraceError> {
    if trace.compression()? == Compression::Zstd {
        return Ok(None);
    }
    let mut reader = trace.open()?;
    let mut warp_instructions = 0;
    while let Some(record) = reader.next_record()? {
        warp_instructions += u64::from(matches!(record, Record::Instruction(_)));
    }
    Ok(Some((reader.header().clone(), warp_instructions)))
}

fn unusable(path: &Path, problem: impl ToString) -> ToolError {
    ToolError::Misplaced {
        origin: path.display().to_string(),
        problem: problem.to_string(),
    }
}

/// A simulator with a checked trace.
#[derive(Clone)]
pub struct Loaded<'a> {
    simulator: &'a Simulator,
    trace: Trace,
    sample: Option<Arc<Sample>>,
    /// Absent for a trace that only the simulator can read.
    header: Option<Header>,
    warp_instructions: u64,
    digest: Digest,
}

/// A simulator's result and whether an earlier run had left it, or why there is none.
type Ended = Result<(Run, bool), Failure>;

impl Loaded<'_> {
    /// The configuration that the simulator is given for `target`.
    pub fn configuration(&self, target: &Target) -> Configuration {
        let Simulator {
            backend,
            own_configuration,
            ..
        } = self.simulator;
        let own = own_configuration.clone().map(|text| Configuration {
            text,
            origin: "the user's own".into(),
        });
        own.unwrap_or_else(|| {
            let code = self.header.as_ref().map(|header| header.binary_version);
            backend.configure(&machine::Machine::new(target, code))
        })
    }

    /// Runs the simulator, unless the cache has its result. A sample is projected to its launch.
    ///
    /// # Errors
    /// If the launch does not fit the target, or the simulator fails or outlasts its limit.
    pub fn simulate(&self, target: &Target) -> Result<Simulation, SimulatorError> {
        match self.projection(target.gpu)? {
            Some(projection) => self.project(&projection, target),
            None => self.simulate_whole(target),
        }
    }

    fn simulate_whole(&self, target: &Target) -> Result<Simulation, SimulatorError> {
        self.check_fit(target.gpu)?;
        let task = SimulationTask::new(self, target);
        let ended = || self.simulator.ended().get(&task.key).cloned();
        let result = ended().or_else(|| {
            let mut result = None;
            let store = self.simulator.store();
            _ = Local::new([0]).run(std::slice::from_ref(&task), &store, &mut |done| {
                result = Some(self.conclude(target.gpu, &task.key, done));
            });
            result
        });
        let result = result.ok_or(SimulatorError::Interrupted)?;
        let (run, cached) = result?;
        Ok(Simulation::new(
            run,
            target.gpu,
            cached,
            self.log(&task.key),
        ))
    }

    /// The key of its result in the cache.
    fn key(&self, configuration: &str) -> String {
        self.digest.and(configuration).file_name()
    }

    fn log(&self, key: &str) -> PathBuf {
        self.simulator.store().task_folder(key).join(LOG)
    }

    /// Tells the user how a task ended.
    fn conclude(&self, gpu: &Gpu, key: &str, done: Done<Run>) -> Ended {
        let ending = match done.result.clone() {
            Ok(run) => Simulation::new(run, gpu, done.was_stored, self.log(key)).to_string(),
            Err(failure) => format!("no result: {failure}"),
        };
        let (trace, gpu) = (self.trace.name(), &gpu.name);
        (self.simulator).report(format_args!("{trace} on {gpu}: {ending}"));
        done.result.map(|run| (run, done.was_stored))
    }

    fn check_fit(&self, gpu: &Gpu) -> Result<(), SimulatorError> {
        match (&self.header, &self.simulator.own_configuration) {
            (Some(header), None) => {
                (header.block_shape().blocks_per_sm(gpu))
                    .map(drop)
                    .map_err(|limit| {
                        SimulatorError::Unsupported(format!("one block needs more than `{limit}`"))
                    })
            }
            _ => Ok(()),
        }
    }

    /// Runs the simulator on this machine once there is room, and keeps its log and configuration.
    fn run(&self, configuration: &str, gpu: &str) -> Result<Run, SimulatorError> {
        let Simulator {
            backend, options, ..
        } = self.simulator;
        let bytes = gate::expected_bytes(backend.tool(), self.warp_instructions);
        let _pass = gate::GATE.enter(
            bytes,
            gate::Load::allowed(options.jobs, options.memory_bytes),
        );
        let trace = self.trace.name();
        (self.simulator).report(format_args!("simulating {trace} on {gpu}"));
        let folder = (self.simulator.store()).task_folder(&self.key(configuration));
        // Adapted traces are large, so they go on the cache's disk.
        let scratch = Scratch::within(&folder, "job")?;
        check_room(&scratch)?;
        std::fs::write(scratch.join(CONFIGURATION), configuration)?;
        let result = backend.run(&Session {
            folder: &scratch,
            trace: &self.trace,
            header: self.header.as_ref(),
            warp_instructions: self.warp_instructions,
            configuration,
            options,
        });
        if result.is_err() {
            // On a full disk a simulator's own words, if any got out, hide the cause.
            check_room(&scratch)?;
        }
        for name in [CONFIGURATION, LOG] {
            _ = std::fs::rename(scratch.join(name), folder.join(name));
        }
        result.map_err(|error| match error {
            SimulatorError::Failed(problem) => SimulatorError::Failed(format!(
                "{} {problem}; see {}",
                self.simulator.name(),
                folder.join(LOG).display()
            )),
            error => error,
        })
    }
}

/// Fails if `folder` has no room for even a short log.
fn check_room(folder: &Path) -> io::Result<()> {
    let probe = folder.join("room");
    std::fs::write(&probe, [0; 1 << 16])?;
    std::fs::remove_file(probe)
}

/// One simulation in its scratch folder, which holds [`CONFIGURATION`].
struct Session<'a> {
    folder: &'a Scratch,
    trace: &'a Trace,
    header: Option<&'a Header>,
    warp_instructions: u64,
    configuration: &'a str,
    options: &'a Options,
}

impl Session<'_> {
    const NO_RESULT: &'static str = "gave no result";

    /// Names `file`, in the folder, as the only launch.
    fn list(&self, file: &str) -> io::Result<()> {
        std::fs::write(self.folder.join("kernelslist.g"), format!("{file}\n"))
    }

    /// Runs `job` to its end. Neither simulator's exit status tells success, so `parse` decides.
    fn execute<T>(
        &self,
        job: Job,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<(T, Usage), SimulatorError> {
        let log = self.folder.join(LOG);
        let job = job.in_folder(&**self.folder).log_to(&log);
        let finished = job.time_limit(self.options.time_limit).run()?;
        // A line that a full disk has cut short could end within a number.
        let bytes = std::fs::read(&log)?;
        let whole_lines = bytes.iter().rposition(|&byte| byte == b'\n').unwrap_or(0);
        match parse(&String::from_utf8_lossy(&bytes[..whole_lines])) {
            Some(result) => Ok((result, finished.usage)),
            None => Err(SimulatorError::Failed(format!(
                "{} ({}): {}",
                Self::NO_RESULT,
                finished.status,
                process::log_tail(&log)
            ))),
        }
    }
}

/// A count or a clock in a simulator's text, which may as well be `nan` or 0.
fn positive(text: &str) -> Option<f64> {
    let number = text.trim().parse().ok();
    number.filter(|number: &f64| number.is_finite() && *number > 0.0)
}

#[cfg(test)]
mod tests;
