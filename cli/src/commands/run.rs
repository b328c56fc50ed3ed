//! `foresight run`.

use anyhow::anyhow;
use foresight_cuda::Device;
use foresight_reports::Table;
use foresight_runners::bench::Bench;
use foresight_runners::hardware::{kernel_at, run_program};
use foresight_workloads::manifest::{self, Kind, Workload};
use foresight_workloads::recorded::FULL_SIZE;
use serde_json::json;

use crate::output::{Format, Print};
use crate::{Failure, Outcome};

/// Launch workloads' kernels once each and check their outputs, for a profiler or a tracer to watch.
#[derive(clap::Args)]
#[command(
    after_help = "Every kernel that only sets up or checks has a name that starts with `foresight_`.

Examples:
  foresight run triad 'reuse-*' --size small
  foresight profile --out mine.profile -- foresight run mine.toml
  ncu --profile-from-start off --clock-control none foresight run gemm-fp32 --sms 64"
)]
pub(crate) struct Args {
    /// Names or globs in the suite, manifests (*.toml), or one program as SET/NAME [default: suite]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// The sizes to run; the suite has `small` and `full`.
    #[arg(long = "size", value_name = "SIZE", value_delimiter = ',', default_value = FULL_SIZE)]
    sizes: Vec<String>,
    /// Run on a partition of this many SMs.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sms: Option<u32>,
    /// The card's number.
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    let workloads = manifest::select(&args.workloads)?;
    if let [
        Workload {
            name,
            kind: Kind::Program(program),
            ..
        },
    ] = &workloads[..]
        && args.sms.is_none()
    {
        return run_program(program).map_err(|why| Failure::run(anyhow!("{name}: {why}")));
    }
    let mut launches = Vec::new();
    for size in &args.sizes {
        for workload in &workloads {
            launches.push((workload, size, &kernel_at(workload, size)?.0.entry));
        }
    }
    let bench = Device::get(args.device)
        .and_then(|device| Bench::new(&device))
        .map_err(Failure::run)?;
    let stream = bench.stream(args.sms).map_err(Failure::run)?;

    let mut rows = Table::with_columns(["workload", "size", "kernel", "sm_count", "result"]);
    let mut failed = 0;
    for &(workload, size, kernel) in &launches {
        let outcome = match bench.has_faulted() {
            true => Err("not run, since an earlier kernel faulted".into()),
            false => bench
                .run(workload, size, &stream)
                .map_err(|error| error.to_string()),
        };
        failed += usize::from(outcome.is_err());
        let result = outcome.err().unwrap_or("ok".into());
        rows.push([
            json!(workload.name),
            json!(size),
            json!(kernel),
            json!(stream.sm_count()),
            json!(result),
        ]);
    }
    rows.print(format)?;
    match failed {
        0 => Ok(()),
        _ => Err(Failure::run(anyhow!(
            "{failed} of {} launches failed",
            launches.len()
        ))),
    }
}
