//! `foresight trace`.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use foresight_reports::Table;
use foresight_runners::tools::Tool;
use foresight_runners::tracer::{Traced, Tracer, TracerError};
use serde_json::json;

use crate::output::{Format, Print};
use crate::{Failure, Outcome};

/// Eight waves of eight SMs.
pub(crate) const DEFAULT_SAMPLE_WARPS: &str = "4096";

/// Record a program's instruction traces with Accel-Sim's tracer, for `interval`, `gcom` and `accel-sim`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight trace --out traces --launches 3-5 -- ./app input.txt
  foresight trace --out traces --profiler-range -- foresight run nbody --size small
  foresight trace --out traces --sample -- python train.py
  foresight predict traces/kernelslist.g --gpu a100")]
pub(crate) struct Args {
    /// The folder for kernelslist.g and the traces.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// tracer_tool.so, or the folder of the Accel-Sim that it was built in [env: FORESIGHT_TRACER].
    #[arg(long, value_name = "PATH")]
    tracer: Option<PathBuf>,
    /// Trace only these launches, counted from 1.
    #[arg(long, value_name = "FIRST[-LAST]", value_parser = launches)]
    launches: Option<RangeInclusive<u32>>,
    /// Trace only between the program's calls of cuProfilerStart and cuProfilerStop.
    #[arg(long, conflicts_with = "launches")]
    profiler_range: bool,
    /// Keep only the blocks in the middle of each grid that hold this many warps.
    #[arg(long, value_name = "WARPS", num_args = 0..=1, default_missing_value = DEFAULT_SAMPLE_WARPS)]
    sample: Option<NonZeroU64>,
    /// End the program after this long, and keep the launches that it finished.
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// The program and its arguments.
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn launches(text: &str) -> Result<RangeInclusive<u32>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("give one launch or a range, counted from 1, as in 3-5".into()),
    }
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    let mut tracer = Tracer::new(Tool::Tracer.find(args.tracer.as_deref())?);
    tracer.launches = args.launches.clone();
    tracer.profiler_range = args.profiler_range;
    tracer.sample_warps = args.sample;
    tracer.time_limit = args.timeout.map(Duration::from_secs);
    let traced = tracer
        .trace(&args.command, &args.out)
        .map_err(|error| match error {
            TracerError::Usage(_) => error.into(),
            _ => Failure::run(error),
        })?;
    rows(&traced).print(format)?;
    let failures: Vec<_> = traced.failures.iter().map(ToString::to_string).collect();
    match (traced.launches.len(), failures.join("\n")) {
        (0, none) if none.is_empty() => Err(Failure::run(anyhow!(
            "no launch was traced: check that the program runs a kernel in the chosen range, and that nvdisasm is in PATH"
        ))),
        (_, none) if none.is_empty() => Ok(()),
        (kept, failures) => Err(Failure::run(anyhow!(
            "{failures}\nwhole traces kept in {}: {kept}",
            args.out.display()
        ))),
    }
}

fn rows(traced: &Traced) -> Table {
    let mut rows = Table::with_columns([
        "kernel",
        "warp_instructions",
        "collection_ns",
        "file",
        "sample_of",
    ]);
    for launch in &traced.launches {
        rows.push([
            json!(launch.kernel),
            json!(launch.warp_instructions),
            json!(launch.collection.as_nanos() as u64),
            json!(launch.file),
            json!(launch.sample_of.map(|whole| whole.warp_instructions)),
        ]);
    }
    rows
}
