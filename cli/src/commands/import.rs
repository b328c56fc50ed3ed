//! `foresight import`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foresight_files::text;
use foresight_models::ncu;
use foresight_models::profile::{Launch, Profile};
use foresight_reports::Table;
use foresight_runners::code;
use serde_json::json;

use crate::Outcome;
use crate::output::{Format, Print, written};
use crate::profiles::KernelFilter;

/// Convert Nsight Compute exports and reports to one compact profile file.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight import run.ncu-rep --out run.profile.gz
  foresight import exports/*.csv --workload-from file --size full --out suite.profile.gz")]
pub(crate) struct Args {
    /// ncu CSV exports, .ncu-rep reports or profile files.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The profile file to write; a name ending in .gz gets it compressed.
    #[arg(long, value_name = "PROFILE")]
    out: PathBuf,
    #[command(flatten)]
    filter: KernelFilter,
    /// A program, library, cubin or PTX that holds the kernels, whose code the profile is to keep.
    /// May be repeated.
    #[arg(long, value_name = "FILE")]
    code: Vec<PathBuf>,
    /// Record every launch as this workload's.
    #[arg(long, value_name = "NAME", conflicts_with = "workload_from")]
    workload: Option<String>,
    /// Take each launch's workload from somewhere else.
    #[arg(long, value_enum, value_name = "PLACE")]
    workload_from: Option<WorkloadPlace>,
    /// Record every launch as this size of its workload.
    #[arg(long, value_name = "NAME")]
    size: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WorkloadPlace {
    /// The file's name without its extension.
    File,
    /// A kernel name of the form WORKLOAD/kernel, as `ncu --print-nvtx-rename kernel` writes it.
    Kernel,
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    let mut merged = Profile::default();
    let mut rows = Table::with_columns(["file", "launches", "incomplete", "device"]);
    let mut any_incomplete = false;
    for file in &args.files {
        let mut profile = args.filter.open(file)?;
        for launch in &mut profile.launches {
            args.label(launch, file)?;
        }
        let is_incomplete = |launch: &&Launch| !launch.counters.missing().is_empty();
        let incomplete = profile.launches.iter().filter(is_incomplete).count();
        any_incomplete |= incomplete > 0;
        let devices: Vec<_> = profile
            .devices
            .iter()
            .map(|device| device.name.as_str())
            .collect();
        rows.push([
            json!(file.display().to_string()),
            json!(profile.launches.len()),
            json!(incomplete),
            json!(devices.join(", ")),
        ]);
        merged.append(profile);
    }
    args.filter.ensure_any(merged.launches.len(), "the input")?;
    for warning in code::attach(&mut merged, &args.code)? {
        eprintln!("warning: {warning}");
    }
    written(&args.out, merged.save(&args.out))?;
    if any_incomplete {
        eprintln!(
            "warning: the incomplete launches lack metrics that ForeSight needs. Collect them with:\n  {}",
            ncu::collect_command()
        );
    }
    rows.print(format)
}

impl Args {
    fn label(&self, launch: &mut Launch, file: &Path) -> Result<()> {
        if let Some(size) = &self.size {
            launch.size.clone_from(size);
        }
        match (self.workload_from, &self.workload) {
            (Some(WorkloadPlace::File), _) => {
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                let name = text::uncompressed_name(&name);
                launch.workload = name.rsplit_once('.').map_or(name, |(stem, _)| stem).into();
            }
            (Some(WorkloadPlace::Kernel), _) => {
                let (workload, kernel) = launch.kernel.split_once('/').with_context(|| {
                    format!(
                        "{}: the name of launch {} is not WORKLOAD/kernel: use --workload, or --workload-from file",
                        file.display(),
                        launch.id
                    )
                })?;
                (launch.workload, launch.kernel) = (workload.into(), kernel.into());
            }
            (None, Some(workload)) => launch.workload.clone_from(workload),
            (None, None) => {}
        }
        Ok(())
    }
}
