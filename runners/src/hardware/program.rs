//! Times the kernels of a whole program, through the library that UnitSight injects.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Duration;
use std::{env, fs};

use foresight_cuda::Device;
use foresight_workloads::manifest::Program;

use super::error::HardwareError;
use crate::bench::{Sample, Timing, summarise};
use crate::process::{Job, Scratch};
use crate::unitsight::{self, Options, TimedLaunch};

/// Replays of each launch. The program cannot be asked for more once its median proves unstable.
const RUNS: usize = 9;
const TIMER: &str = "unitsight";

/// Each kernel's name and time.
type Timings = Vec<(String, Timing)>;

/// The times, and the things that went wrong.
pub(super) fn time(
    program: &Program,
    device: &Device,
    limit: Duration,
) -> Result<(Timings, Vec<String>), HardwareError> {
    let scratch = Scratch::new("program")?;
    let mut options = match staged(program, &scratch) {
        Ok(options) => options,
        Err(reason) => return Ok((Vec::new(), vec![reason])),
    };
    options.time_limit = Some(limit);
    options
        .environment
        .push(("CUDA_VISIBLE_DEVICES".into(), device.visible_name()?.into()));

    let collected = match unitsight::time(&options, RUNS) {
        Ok(collected) => collected,
        Err(error) => return Ok((Vec::new(), vec![error.to_string()])),
    };
    let mut problems: Vec<_> = collected
        .failures
        .into_iter()
        .chain(collected.program_error)
        .collect();
    // A part of an operation must not pass for the whole.
    let launches = if program.operator && !problems.is_empty() {
        &[][..]
    } else {
        &collected.measured
    };
    let timings = timings(launches, program.operator);
    if timings.is_empty() && problems.is_empty() {
        problems.push("the program launched no kernel to time".into());
    }
    Ok((timings, problems))
}

/// Runs a program once, for a profiler or a tracer that watches this process's children.
///
/// # Errors
/// Says why it could not be started, or how it failed.
pub fn run_program(program: &Program) -> Result<(), String> {
    let scratch = Scratch::new("program").map_err(|error| error.to_string())?;
    let Options {
        command, folder, ..
    } = staged(program, &scratch)?;
    let job = Job::new(&command[0]).args(&command[1..]);
    let ran = job.in_folder(folder.unwrap_or_default()).succeed();
    ran.map(drop).map_err(|error| error.to_string())
}

/// How to start `program`, with its script written to `scratch`.
fn staged(program: &Program, scratch: &Scratch) -> Result<Options, String> {
    let script = scratch.join("script");
    let text = program.script.as_deref().unwrap_or_default();
    fs::write(&script, text).map_err(|error| error.to_string())?;
    let variable = |name: &str| match name {
        "SCRIPT" if program.script.is_some() => Some(script.clone().into()),
        _ => env::var_os(name),
    };
    options(program, &variable)
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

fn options(program: &Program, variable: Variables) -> Result<Options, String> {
    let folder = std::path::absolute(
        program
            .base
            .join(expand(&program.folder, variable)?)
            .join("."),
    );
    let folder = folder.map_err(|error| error.to_string())?;
    if !folder.is_dir() {
        return Err(format!("there is no folder {}", folder.display()));
    }
    let words = program.command.iter().map(|word| expand(word, variable));
    let mut command = words.collect::<Result<Vec<_>, _>>()?;
    // A path to the program starts from its folder, as in a shell; a bare name is looked up in PATH.
    if let Some(path) = command
        .first_mut()
        .filter(|name| name.as_encoded_bytes().contains(&b'/'))
    {
        *path = folder.join(&path).into();
    }
    Ok(Options {
        command,
        folder: Some(folder),
        kernels: program.kernels.clone(),
        every_launch: program.operator,
        ..Options::default()
    })
}

/// `text` with each `${NAME}` replaced. A value stays one word, and is not expanded again.
fn expand(mut text: &str, variable: Variables) -> Result<OsString, String> {
    let mut expanded = OsString::new();
    while let Some((before, after)) = text.split_once("${") {
        let (name, rest) = after
            .split_once('}')
            .ok_or(format!("`${{{after}` lacks its `}}`"))?;
        expanded.push(before);
        expanded.push(variable(name).ok_or(format!("set the environment variable {name}"))?);
        text = rest;
    }
    expanded.push(text);
    Ok(expanded)
}

fn timings(launches: &[TimedLaunch], operator: bool) -> Timings {
    let timing = |times_ns: &[f64]| {
        let samples: Vec<_> = times_ns
            .iter()
            .map(|&time_ns| Sample {
                time_ns,
                clock_mhz: None,
            })
            .collect();
        summarise(TIMER, &samples)
    };
    let launches = launches.iter().filter(|launch| !launch.times_ns.is_empty());
    if operator {
        let add =
            |sums: Vec<f64>, times: Vec<f64>| sums.iter().zip(times).map(|(a, b)| a + b).collect();
        let sums = launches.map(|launch| launch.times_ns.clone()).reduce(add);
        return Vec::from_iter(sums.map(|sums| (String::new(), timing(&sums))));
    }
    let mut seen = BTreeSet::new();
    let firsts = launches.filter(|launch| seen.insert(&launch.kernel));
    firsts
        .map(|launch| (launch.kernel.clone(), timing(&launch.times_ns)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_replaced_once_and_a_missing_one_is_named() {
        let variable = |name: &str| (name == "A").then(|| "x ${A}".into());
        assert_eq!(
            expand("${A}/$B/${A}", &variable),
            Ok("x ${A}/$B/x ${A}".into())
        );
        assert_eq!(
            expand("${B}", &variable),
            Err("set the environment variable B".into())
        );
        assert!(expand("${A", &variable).is_err());
    }

    #[test]
    fn a_programs_path_starts_from_its_folder_beside_the_manifest() {
        let base = tempfile::tempdir().unwrap();
        fs::create_dir(base.path().join("build")).unwrap();
        let program = Program {
            command: vec!["./main".into(), "in/put".into()],
            folder: "build".into(),
            base: base.path().into(),
            script: None,
            kernels: Vec::new(),
            operator: false,
        };
        let command = options(&program, &|_| None).unwrap().command;
        assert_eq!(
            std::path::Path::new(&command[0]),
            base.path().join("build/main")
        );
        assert_eq!(command[1], "in/put");
    }

    #[test]
    fn a_program_gives_each_kernels_first_launch_and_an_operator_gives_the_sum() {
        let launches = [("a", 10.0), ("b", 200.0), ("a", 3000.0)].map(|(kernel, ns)| TimedLaunch {
            id: 0,
            kernel: kernel.into(),
            label: String::new(),
            times_ns: vec![ns; 3],
        });
        let times = |operator| {
            let timings = timings(&launches, operator).into_iter();
            Vec::from_iter(timings.map(|(kernel, timing)| (kernel, timing.time_ns)))
        };
        assert_eq!(times(false), [("a".into(), 10.0), ("b".into(), 200.0)]);
        assert_eq!(times(true), [(String::new(), 3210.0)]);
    }
}
