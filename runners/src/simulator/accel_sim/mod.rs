//! Accel-Sim (Khairy et al., ISCA 2020), a cycle-level simulator.

mod config;

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use foresight_models::counters::{Counter, Counters};
use foresight_models::trace::{Compression, Trace};

use super::adapt::{self, Generation};
use super::machine::{Machine, SECTOR_BYTES};
use super::settings::{Configuration, Tuned};
use super::{Backend, CONFIGURATION, Run, Session, SimulatorError};
use crate::process::Job;
use crate::tools::Tool;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

pub(super) struct AccelSim {
    program: PathBuf,
    /// GPGPU-Sim, where the build has made it a shared library.
    library: Option<PathBuf>,
    tuned: Vec<Tuned>,
}

impl AccelSim {
    pub(super) fn new(program: PathBuf) -> Self {
        // The program is gpu-simulator/bin/KIND/accel-sim.out.
        let tuned = program.ancestors().nth(3).map(config::tuned);
        Self {
            library: gpgpu_sim_library(&program),
            tuned: tuned.unwrap_or_default(),
            program,
        }
    }

    /// Accel-Sim hands the trace's path to a shell, so every path that it sees is a plain one of ours.
    fn launch(&self, session: &Session, file: &str) -> Result<Run, SimulatorError> {
        session.list(file)?;
        let args = ["-config", CONFIGURATION, "-trace", "./kernelslist.g"];
        let mut job = Job::new(&self.program).args(args);
        if let Some(folder) = self.library.as_deref().and_then(Path::parent) {
            let mut folders = folder.as_os_str().to_owned();
            if let Some(others) = std::env::var_os(LIBRARY_PATH).filter(|path| !path.is_empty()) {
                folders.push(":");
                folders.push(others);
            }
            job = job.env(LIBRARY_PATH, folders);
        }
        let (run, usage) = session.execute(job, parse)?;
        Ok(Run { usage, ..run })
    }
}

impl Backend for AccelSim {
    fn tool(&self) -> Tool {
        Tool::AccelSim
    }

    fn binaries(&self) -> Vec<&Path> {
        let all = [Some(self.program.as_path()), self.library.as_deref()];
        all.into_iter().flatten().collect()
    }

    fn configure(&self, machine: &Machine) -> Configuration {
        config::configure(machine, &self.tuned)
    }

    /// The trace is first offered as it is, since Accel-Sim 2 reads Hopper's.
    fn run(&self, session: &Session) -> Result<Run, SimulatorError> {
        copy_companions(session)?;
        let untouched = self.launch(session, stage(session.trace, session.folder)?);
        let (Err(SimulatorError::Failed(problem)), Some(header)) = (&untouched, session.header)
        else {
            return untouched;
        };
        let adapted_to = Generation::Ampere.if_older_than(header);
        let too_new = adapted_to.is_some() && problem.contains("unsupported binary version");
        let misread = adapt::has_newer_layout(header) && problem.contains(Session::NO_RESULT);
        if !too_new && !misread {
            return untouched;
        }
        const ADAPTED: &str = "kernel-adapted.traceg";
        let out = BufWriter::new(File::create(session.folder.join(ADAPTED))?);
        adapt::copy(session.trace.open()?, adapted_to, out)?;
        let run = self.launch(session, ADAPTED)?;
        Ok(Run { adapted_to, ..run })
    }
}

/// Accel-Sim's `setup_environment.sh` would put this on the library path.
fn gpgpu_sim_library(program: &Path) -> Option<PathBuf> {
    let below = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let kind = program.parent()?.file_name()?;
    below(program.ancestors().nth(3)?.join("gpgpu-sim/lib"))
        .flat_map(|compiler| below(compiler.path()))
        .map(|toolkit| toolkit.path().join(kind).join("libcudart.so"))
        .filter(|library| library.is_file())
        .max_by_key(|library| library.metadata().and_then(|file| file.modified()).ok())
}

/// A user's configuration names its interconnect and power files by relative paths.
fn copy_companions(session: &Session) -> io::Result<()> {
    let is_companion =
        |word: &&str| (word.ends_with(".icnt") || word.ends_with(".xml")) && !word.contains('/');
    for name in session
        .configuration
        .split_whitespace()
        .filter(is_companion)
    {
        let mut beside = session.options.configuration.iter();
        if let Some(file) =
            beside.find_map(|own| Some(own.with_file_name(name)).filter(|f| f.is_file()))
        {
            fs::copy(file, session.folder.join(name))?;
        }
    }
    Ok(())
}

/// Puts the trace in `folder` under the name that tells Accel-Sim its compression.
fn stage(trace: &Trace, folder: &Path) -> Result<&'static str, SimulatorError> {
    let name = match trace.compression()? {
        Compression::Xz => "kernel-1.traceg.xz",
        Compression::Zstd if trace.name().ends_with(".tracez") => "kernel-1.tracez",
        Compression::Zstd => "kernel-1.traceg.zst",
        Compression::Plain => "kernel-1.traceg",
        _ => {
            let name = "kernel-1.traceg";
            io::copy(&mut trace.text()?, &mut File::create(folder.join(name))?)?;
            return Ok(name);
        }
    };
    match trace.path() {
        Some(path) => std::os::unix::fs::symlink(std::path::absolute(path)?, folder.join(name))?,
        None => drop(io::copy(
            &mut trace.stored_bytes()?,
            &mut File::create(folder.join(name))?,
        )?),
    }
    Ok(name)
}

/// The result of a log that closes properly and has the cycles of exactly one whole kernel.
pub(super) fn parse(log: &str) -> Option<Run> {
    let words_after = |start: &'static str| {
        let rests = log.lines().filter_map(move |line| line.strip_prefix(start));
        rests.filter_map(|rest| rest.split_whitespace().next())
    };
    let [cycles] = words_after("gpu_sim_cycle =").collect::<Vec<_>>()[..] else {
        return None;
    };
    if !log.contains("exit detected") || log.contains("break due to reaching the maximum") {
        return None;
    }
    let sm_clock = words_after("-gpgpu_clock_domains ")
        .next()?
        .split(':')
        .next()?;
    let builds = log.split("[build ").skip(1).take(2);
    let builds: Vec<_> = builds
        .filter_map(|rest| Some(rest.split_once(']')?.0))
        .collect();
    Some(Run {
        cycles: super::positive(cycles)?,
        clock_mhz: super::positive(sm_clock)?,
        includes_start_up: words_after("-gpgpu_kernel_launch_latency ").any(|cycles| cycles != "0"),
        build: builds.join(" "),
        adapted_to: None,
        usage: Default::default(),
        counters: counters(log),
    })
}

/// The figures that Accel-Sim's correlator sets against the same counters.
fn counters(log: &str) -> Counters {
    let figure = |name: &str| {
        let mut lines = log.lines().rev();
        let value = lines.find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(" = "))?;
        value.trim_end_matches('%').parse::<f64>().ok()
    };
    let hits = |cache: &str| {
        let count = |what| figure(&format!("{cache}_total_cache_{what}"));
        Some(100.0 * (1.0 - count("misses")? / count("accesses")?))
    };
    let sectors = figure("total dram reads").zip(figure("total dram writes"));
    let bytes = sectors.map(|(read, written)| (read + written) * f64::from(SECTOR_BYTES));
    Counters::from_iter([
        (Counter::L1HitPercent, hits("L1D")),
        (Counter::L2HitPercent, hits("L2")),
        (Counter::DramBytes, bytes),
        (Counter::WarpInstructions, figure("gpgpu_n_tot_w_icount")),
        (Counter::OccupancyPercent, figure("gpu_occupancy")),
    ])
}
