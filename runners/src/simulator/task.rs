//! The task of simulating one launch with one configuration.

use std::fs;
use std::io::{self, Write};
use std::path::{PathBuf, absolute};
use std::time::Duration;

use foresight_files::atomic;
use foresight_jobs::{Failure, Task, Worker};
use foresight_models::model::{Model, Target};
use foresight_models::trace::Trace;
use serde::{Deserialize, Serialize};

use super::{Loaded, Options, Run, Simulator, SimulatorError};
use crate::process;

/// The copy, in a simulation's folder, of a trace that is in no file.
const STAGED_TRACE: &str = "trace";

#[derive(Serialize, Deserialize)]
pub(super) struct SimulationTask<'a> {
    pub key: String,
    input: Input<'a>,
    gpu: String,
    configuration: String,
}

/// The simulator and the trace.
#[derive(Serialize, Deserialize)]
enum Input<'a> {
    #[serde(skip)]
    Loaded(&'a Loaded<'a>),
    Files(Files),
}

/// All that a node needs to load them.
#[derive(Serialize, Deserialize)]
struct Files {
    tool: String,
    program: PathBuf,
    own_configuration: Vec<PathBuf>,
    time_limit: Option<Duration>,
    cache: PathBuf,
    trace: PathBuf,
}

impl<'a> SimulationTask<'a> {
    pub(super) fn new(loaded: &'a Loaded<'a>, target: &Target) -> Self {
        let configuration = loaded.configuration(target).text;
        Self {
            key: loaded.key(&configuration),
            input: Input::Loaded(loaded),
            gpu: target.gpu.name.clone(),
            configuration,
        }
    }

    /// The same task, with its input in files.
    pub(super) fn for_node(self) -> io::Result<Self> {
        let Input::Loaded(Loaded {
            simulator, trace, ..
        }) = self.input
        else {
            return Ok(self);
        };
        let staged = simulator.store().task_folder(&self.key).join(STAGED_TRACE);
        if trace.path().is_none() && !staged.exists() {
            let mut bytes = trace.stored_bytes().map_err(io::Error::other)?;
            fs::create_dir_all(staged.with_file_name(""))?;
            atomic::write(&staged, |out| io::copy(&mut bytes, out).map(drop))?;
        }
        let own_configuration = simulator.options.configuration.iter().map(absolute);
        let input = Input::Files(Files {
            tool: simulator.name().into(),
            program: simulator.program.clone(),
            own_configuration: own_configuration.collect::<Result<_, _>>()?,
            time_limit: simulator.options.time_limit,
            cache: absolute(simulator.cache())?,
            trace: absolute(trace.path().unwrap_or(&staged))?,
        });
        Ok(Self { input, ..self })
    }

    fn simulate(&self, loaded: &Loaded) -> Result<Run, Failure> {
        let run = loaded.run(&self.configuration, &self.gpu);
        // The executor would first wait for the tasks that wait for another run.
        process::exit_if_interrupted();
        run.map_err(|error| match error {
            SimulatorError::Unsupported(why) => Failure::Unsupported(why),
            other => Failure::of(other),
        })
    }

    fn simulate_files(&self, files: &Files) -> Result<Run, Failure> {
        let mut tools = Simulator::TOOLS.into_iter();
        let tool = tools.find(|tool| tool.name() == files.tool);
        let options = Options {
            path: Some(files.program.clone()),
            configuration: files.own_configuration.clone(),
            time_limit: files.time_limit,
            cache: Some(files.cache.clone()),
            progress: Some(|message| _ = writeln!(io::stderr(), "{message}")),
            ..Options::default()
        };
        let tool = tool.ok_or(Failure::of("the job names no simulator"))?;
        let simulator = Simulator::find(tool, options).map_err(Failure::of)?;
        let trace = Trace::from_file(files.trace.clone());
        let loaded = simulator.load(&trace).map_err(Failure::of)?;
        if loaded.key(&self.configuration) != self.key {
            let problem = "the node must see the same simulator and trace as the submitter";
            return Err(Failure::of(problem));
        }
        let run = self.simulate(&loaded)?;
        _ = fs::remove_file(simulator.store().task_folder(&self.key).join(STAGED_TRACE));
        Ok(run)
    }
}

impl Task for SimulationTask<'_> {
    const KIND: &'static str = "simulation";
    type Output = Run;
    type State = ();

    /// The simulator is a process of its own already.
    fn time_limit(&self) -> Option<Duration> {
        None
    }

    fn run(&self, (): &mut (), _: &mut Worker) -> Result<Run, Failure> {
        match &self.input {
            Input::Loaded(loaded) => self.simulate(loaded),
            Input::Files(files) => self.simulate_files(files),
        }
    }

    fn key(&self) -> String {
        self.key.clone()
    }
}
