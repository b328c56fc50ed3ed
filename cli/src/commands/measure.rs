//! `foresight measure`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use foresight_files::atomic;
use foresight_models::gpu::catalog;
use foresight_reports::Table;
use foresight_runners::codelet;
use foresight_runners::hardware::{self, Card, Request, Store};
use foresight_workloads::recorded::{MeasuredTime, write_times};
use indicatif::ProgressBar;
use serde_json::json;

use crate::output::{self, Format, Print};
use crate::{Failure, Outcome};

/// Time workloads on an attached card, from cold caches, and check their outputs.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight measure --size full --out times.csv
  foresight measure 'gemm-*' --sms all,32,64
  foresight measure 'reuse-*' --l2-mib all,25
  HECBENCH=~/HeCBench foresight measure hecbench --time-limit 600")]
pub(crate) struct Args {
    /// Names or globs in the suite, sets, SET/GLOB, manifests (*.toml), or codelets [default: suite]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// The sizes to time [default: all of each workload's]
    #[arg(long = "size", value_name = "SIZE", value_delimiter = ',')]
    sizes: Vec<String>,
    /// Partitions' SM counts, and `all` for the whole card.
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "all", value_parser = sm_count)]
    sms: Vec<SmCount>,
    /// Sizes of L2 in MiB, and `all` for the whole of it. Each goes with each count of SMs.
    #[arg(long, alias = "l2", value_name = "MIB", value_delimiter = ',', default_value = "all", value_parser = l2_bytes)]
    l2_mib: Vec<L2Bytes>,
    /// The card's number.
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    /// A GPU file that describes the card, if the catalog does not.
    #[arg(long, alias = "gpus", value_name = "FILE")]
    gpu: Option<String>,
    /// Seconds after which a case counts as hung.
    #[arg(long, value_name = "S", default_value_t = Request::default().time_limit.as_secs(),
          value_parser = clap::value_parser!(u64).range(1..=604_800))]
    time_limit: u64,
    /// Also write the times as a CSV file that `validate` reads.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep each time in this folder as it is taken, and take none again that is there.
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

/// `None` is the whole card. The alias keeps clap from reading `Option` as an optional value.
type SmCount = Option<u32>;

fn sm_count(text: &str) -> Result<SmCount, String> {
    match text.parse() {
        Ok(count @ 1..) => Ok(Some(count)),
        _ if text == "all" => Ok(None),
        _ => Err("give a count of SMs, or `all`".into()),
    }
}

type L2Bytes = Option<u64>;

fn l2_bytes(text: &str) -> Result<L2Bytes, String> {
    match text.parse::<f64>() {
        Ok(mib @ 0.125..=1e6) => Ok(Some((mib * f64::from(1 << 20)) as u64)),
        _ if text == "all" => Ok(None),
        _ => Err("give a size in MiB, or `all`".into()),
    }
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    let workloads = codelet::select(&args.workloads)?;
    let request = Request {
        sizes: args.sizes.clone(),
        sm_counts: args.sms.clone(),
        l2_bytes: args.l2_mib.clone(),
        time_limit: Duration::from_secs(args.time_limit),
    };
    request.check(&workloads)?;
    let own = catalog::resolve(args.gpu.as_slice())?;
    let card = Card::get(args.device, &own).map_err(Failure::run)?;
    if let Some(warning) = &card.warning {
        eprintln!("warning: {warning}");
    }

    let (mut times, mut failures) = (Vec::new(), 0);
    let progress = ProgressBar::new_spinner();
    let mut report = |outcome: hardware::Outcome| match outcome {
        Ok(time) => {
            progress.set_message(format!("{} times, now {}", times.len() + 1, time.workload));
            times.push(time);
        }
        Err(failure) => {
            progress.suspend(|| eprintln!("failed: {failure}"));
            failures += 1;
        }
    };
    let finished = match args.store.as_deref().map(Store::new) {
        Some(mut store) => {
            store.warn = |message| eprintln!("warning: {message}");
            (store.measure(&card, &workloads, &request, &mut report)).map(drop)
        }
        None => hardware::measure(&card, &workloads, &request, &mut report),
    };
    progress.finish_and_clear();

    // Printed first, so that a file that cannot be written loses nothing.
    let printed = print(&times, format);
    if let Some(out) = args.out.as_ref().filter(|_| !times.is_empty()) {
        output::written(out, atomic::write(out, |to| write_times(&times, to)))?;
    }
    printed?;
    finished.map_err(Failure::run)?;
    match failures {
        0 => Ok(()),
        _ => Err(Failure::run(anyhow!(
            "{failures} of {} cases failed",
            failures + times.len()
        ))),
    }
}

fn print(times: &[MeasuredTime], format: Format) -> Outcome {
    if format == Format::Csv {
        return output::print(|out| write_times(times, out));
    }
    let mut rows = Table::with_columns([
        "set",
        "workload",
        "kernel",
        "size",
        "gpu",
        "config",
        "time_ns",
        "spread",
        "clock_mhz",
        "timer",
    ]);
    for time in times {
        rows.push([
            json!(time.set),
            json!(time.workload),
            json!(time.kernel),
            json!(time.size),
            json!(time.gpu),
            json!(time.config.to_string()),
            json!(time.time_ns),
            json!(time.spread),
            json!(time.clock_mhz),
            json!(time.timer),
        ]);
    }
    rows.print(format)
}
