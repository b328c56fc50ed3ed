//! `foresight sol`.

mod subjects;

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use foresight_models::foresight::{ForeSight, Variant};
use foresight_models::gpu::{Clocks, Gpu, Setting, catalog};
use foresight_models::model::{Refusal, Target};
use foresight_models::profile::demangle;
use foresight_models::speed_of_light::Compulsory;
use foresight_workloads::recorded::FULL_SIZE;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::predict::reason;
use crate::Outcome;
use crate::output::{Format, print_rows, significant};
use crate::profiles::KernelFilter;
use subjects::{Launch, Subjects};

const NAMES: [&str; 4] = ["id", "workload", "kernel", "gpu"];
const FIGURES: [&str; 9] = [
    "bytes",
    "least_ns",
    "bound",
    "time_ns",
    "fraction",
    "bottleneck",
    "relieved_ns",
    "next_bottleneck",
    "note",
];
const MAX_RELIEF: f64 = 1000.0;
const UNPROFILED: &str =
    "no profile, so each buffer is taken to move once and no operation is counted: give --profile";
const TOO_FAST: &str = "the prediction is under the least time: it errs low, or this GPU's caches spare some of these bytes";

/// Show how near each launch comes to the least time that its bytes and operations allow, and what is in the way.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight sol profile.csv
  foresight sol 'scan-*' --gpu h100,h200
  foresight sol gemm-fp32 --gpu a10 --relief 4
  foresight sol mine.toml --profile mine.profile --gpu all --format csv")]
pub struct Args {
    /// A profile of any kind, or workloads: a name, a glob, a set or a manifest (*.toml).
    #[arg(value_name = "PROFILE_OR_WORKLOAD")]
    subject: String,
    /// The GPUs: catalog names, TOML files, or `all` [default: the one that was profiled].
    #[arg(
        long = "gpu",
        alias = "gpus",
        value_name = "GPU",
        value_delimiter = ','
    )]
    gpus: Vec<String>,
    /// The GPU's clocks: `base` (locked, as ncu does by default) or `boost` (free-running).
    #[arg(long, default_value_t)]
    clocks: Clocks,
    /// Change a parameter of every GPU; `foresight gpus GPU` lists them.
    #[arg(long = "set", value_name = "NAME=VALUE", value_delimiter = ',')]
    settings: Vec<Setting>,
    /// How many times as fast the bottleneck is made, from 1 to 1000.
    #[arg(long, value_name = "FACTOR", default_value_t = 2.0, value_parser = relief)]
    relief: f64,
    /// The size of the workloads.
    #[arg(long, default_value = FULL_SIZE)]
    size: String,
    /// The workloads' profile, in place of the recorded one.
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// The GPU that the profile was taken on, if the file does not say or the catalog lacks it.
    #[arg(long, value_name = "GPU")]
    source: Option<String>,
    #[command(flatten)]
    filter: KernelFilter,
}

fn relief(text: &str) -> Result<f64> {
    let factor = text.parse()?;
    ensure!(
        (1.0..=MAX_RELIEF).contains(&factor),
        "give a factor from 1 to {MAX_RELIEF}"
    );
    Ok(factor)
}

pub fn run(args: &Args, format: Format) -> Outcome {
    let subjects = Subjects::open(args)?;
    let named = match args.gpus.is_empty() {
        true => subjects.source(args)?,
        false => catalog::resolve(&args.gpus)?,
    };
    let gpus = named.iter().map(|gpu| gpu.with(&args.settings));
    let gpus: Vec<_> = gpus.collect::<Result<_, _>>()?;
    let mut cases = Vec::new();
    for gpu in &gpus {
        let launches = subjects.launches(Some(gpu), args)?.into_iter().enumerate();
        cases.extend(launches.map(|(place, launch)| (place, launch, gpu)));
    }
    args.filter.ensure_any(cases.len(), &args.subject)?;
    cases.sort_by_key(|&(place, ..)| place);

    let answers: Vec<_> = (cases.par_iter())
        .map(|(_, launch, gpu)| figures(launch, gpu, args))
        .collect();
    let rows = cases.iter().zip(&answers);
    let rows = rows.map(|((_, launch, gpu), figures)| {
        let kernel = match format {
            Format::Table => demangle(launch.kernel),
            _ => launch.kernel.into(),
        };
        let mut row = vec![json!(launch.id), json!(launch.workload)];
        row.extend([json!(kernel), json!(gpu.name)]);
        row.extend(figures.clone().unwrap_or_else(|refusal| {
            let why = match refusal {
                Refusal::MissingMetrics(_) => "the profile lacks metrics".into(),
                other => other.to_string(),
            };
            with_note(Vec::new(), Some(why))
        }));
        row
    });
    print_rows(&[&NAMES[..], &FIGURES].concat(), rows, format)?;

    let refusals: Vec<_> = answers.iter().filter_map(|a| a.as_ref().err()).collect();
    let (subject, reason) = (&args.subject, reason(&refusals));
    match refusals.len() {
        0 => {}
        all if all == answers.len() => {
            return Err(anyhow!("{subject}: no launch could be analysed: {reason}").into());
        }
        some => eprintln!("warning: {subject}: {some} rows have no figures: {reason}"),
    }
    Ok(())
}

/// The values of [`FIGURES`].
fn figures(launch: &Launch, gpu: &Gpu, args: &Args) -> Result<Vec<Value>, Refusal> {
    let target = Target::new(gpu, args.clocks);
    let evidence = launch.evidence.clone().transpose()?;
    let compulsory = match (evidence, launch.buffers) {
        (Some(evidence), None) => Compulsory::of(evidence.profiled()?)?,
        (Some(evidence), Some(buffers)) => {
            Compulsory::of(evidence.profiled()?)?.within(buffers.at_most)
        }
        (None, Some(buffers)) => Compulsory::moving(buffers.once),
        (None, None) => return Err(Refusal::BadInput("no profile: give --profile".into())),
    };
    let (footprint, least) = (compulsory.footprint(), compulsory.least(&target));
    let bytes = (footprint.read_bytes + footprint.written_bytes) as u64;
    let ns = |time_ns| significant(time_ns, 6);
    let mut values = vec![json!(bytes), ns(least.time_ns), json!(least.unit)];
    let Some(evidence) = evidence else {
        return Ok(with_note(values, Some(UNPROFILED.into())));
    };
    let [now, relieved] =
        ForeSight::new(Variant::Full).relieved(&evidence, &target, args.relief)?;
    values.extend([
        ns(now.time_ns),
        significant(least.time_ns / now.time_ns, 3),
        json!(now.bottleneck),
        ns(relieved.time_ns),
        json!(relieved.bottleneck),
    ]);
    let doubt = (now.time_ns < least.time_ns).then(|| TOO_FAST.into());
    Ok(with_note(values, doubt.or(now.note())))
}

fn with_note(mut values: Vec<Value>, note: Option<String>) -> Vec<Value> {
    values.resize(FIGURES.len() - 1, Value::Null);
    values.push(json!(note));
    values
}
