//! Runs a program whose launches the injected library gives other shapes.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use serde::Deserialize;

use super::inject::Injection;
use super::{Error, Options, protocol};
use crate::process::Job;
use crate::tuning::LaunchSettings;

/// Launches of `kernel` that are as `from` become as `to`, with the code of `cubin` if it is given.
pub(crate) struct Change<'a> {
    pub kernel: &'a str,
    pub from: LaunchSettings,
    pub to: LaunchSettings,
    pub cubin: Option<PathBuf>,
}

/// A process's launches of one kernel in one shape.
#[derive(Debug, Deserialize)]
pub(crate) struct KernelTotal {
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub launches: u64,
    pub time_ns: u64,
}

pub(crate) struct Reshaper {
    injection: Injection,
    rules: PathBuf,
}

impl Reshaper {
    pub fn new(changes: &[Change]) -> Result<Self, Error> {
        let injection = Injection::bare()?;
        let mut rules = String::new();
        for (index, change) in changes.iter().enumerate() {
            let mut cubin = String::new();
            if let Some(path) = &change.cubin {
                cubin = format!("{index}.cubin");
                injection.install(&cubin, &fs::read(path).map_err(Error::file(path))?)?;
            }
            let [from, to] = [change.from, change.to].map(|settings| {
                let numbers = [
                    &settings.grid[..],
                    &settings.block,
                    &[settings.dynamic_shared_bytes],
                ];
                Vec::from_iter(numbers.concat().iter().map(u32::to_string)).join(" ")
            });
            let carve_out = change
                .to
                .carve_out_percent
                .map(|percent| percent.to_string());
            let (kernel, carve_out) = (change.kernel, carve_out.unwrap_or_default());
            rules += &format!("{kernel}\t{from}\t{to}\t{carve_out}\t{cubin}\n");
        }
        let rules = injection.install("shapes", rules.as_bytes())?;
        Ok(Self { injection, rules })
    }

    pub fn job(&self, command: &[OsString]) -> Job {
        let options = Options {
            command: command.into(),
            ..Options::default()
        };
        (self.injection.job(&options)).env(protocol::RESHAPE, &self.rules)
    }

    /// As [`job`](Self::job), and it runs one kernel at a time and notes the totals.
    pub fn traced_job(&self, command: &[OsString]) -> Job {
        self.job(command).env(protocol::RESHAPE_TRACED, "1")
    }

    pub fn kernel_totals(&self) -> Vec<KernelTotal> {
        let lines = self.reported(protocol::KERNELS_EXTENSION).join("\n");
        let total = |line| serde_json::from_str(line).ok();
        lines.lines().filter_map(total).collect()
    }

    /// Why a process could not make some change.
    pub fn problem(&self) -> Option<String> {
        self.reported(protocol::PROBLEM_EXTENSION).pop()
    }

    fn reported(&self, extension: &str) -> Vec<String> {
        let entries = fs::read_dir(self.injection.folder()).into_iter().flatten();
        let paths = entries.flatten().map(|entry| entry.path());
        let wanted = paths.filter(|path| path.extension() == Some(extension.as_ref()));
        wanted.flat_map(fs::read_to_string).collect()
    }
}
