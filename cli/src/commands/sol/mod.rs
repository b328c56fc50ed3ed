//! `foresight sol`.

mod subjects;

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use foresight_models::foresight::{ForeSight, Variant};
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
use crate::targets::{Card, SOURCE, TargetFlags};
use subjects::{Analysed, Subjects};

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

/// Show how near each launch comes to the least time that its bytes and operations allow, and what is in the way.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight sol profile.csv
  foresight sol 'scan-*' --gpu h100,h200
  foresight sol gemm-fp32 --gpu a10 --relief 4
  foresight sol mine.toml --profile mine.profile --gpu all --format csv")]
pub(crate) struct Args {
    /// A profile of any kind, or workloads: a name, a glob, a set or a manifest (*.toml).
    #[arg(value_name = "PROFILE_OR_WORKLOAD")]
    subject: String,
    /// The GPUs: catalog names, TOML files, or `all` [default: `source`, the profiled card as each launch found it].
    #[arg(
        long = "gpu",
        alias = "gpus",
        value_name = "GPU",
        value_delimiter = ','
    )]
    gpus: Vec<String>,
    #[command(flatten)]
    targets: TargetFlags,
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

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    if !args.targets.swept().is_empty() {
        return Err(
            anyhow!("--set: give one value here, or sweep with `foresight predict`").into(),
        );
    }
    let gpus = match args.gpus.is_empty() {
        true => args.targets.cards(&[SOURCE])?,
        false => args.targets.cards(&args.gpus)?,
    };
    let subjects = Subjects::open(args, &gpus)?;
    // A workload that has no profile is set on the card of those that have one.
    let source = gpus.iter().find(|card| card.described().is_none());
    let described = |card: &Card| Card::new(Some(subjects.source(args)?), card.config.clone());
    let profiled_card = source.map(described).transpose()?;
    let mut cases = Vec::new();
    for card in &gpus {
        let launches = subjects.launches(card.described(), args)?;
        cases.extend(launches.into_iter().enumerate().map(|(place, launch)| {
            let is_unprofiled = launch.evidence.is_none() && card.described().is_none();
            let stand_in = profiled_card.as_ref().filter(|_| is_unprofiled);
            (place, launch, stand_in.unwrap_or(card))
        }));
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
        let profiled = launch.evidence.iter().flatten().find_map(|one| one.profile);
        let own_name = profiled.filter(|_| args.gpus.is_empty());
        let name = own_name.map_or(gpu.name(), |profiled| &profiled.source.name);
        row.extend([json!(kernel), json!(name)]);
        row.extend(figures.clone().unwrap_or_else(|refusal| {
            let why = match refusal {
                Refusal::MissingMetrics(_) => "the profile lacks metrics".into(),
                other => other.to_string(),
            };
            with_note(Vec::new(), Some(why))
        }));
        row.push(json!(gpu.evidence()));
        row
    });
    print_rows(
        &[&NAMES[..], &FIGURES, &["evidence"]].concat(),
        rows,
        format,
    )?;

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
fn figures(launch: &Analysed, card: &Card, args: &Args) -> Result<Vec<Value>, Refusal> {
    let (model, evidence) = (
        ForeSight::new(Variant::Full),
        launch.evidence.clone().transpose()?,
    );
    let gpu = card.gpu(&evidence.unwrap_or_default())?;
    let target = Target::new(&gpu, args.targets.clocks);
    let compulsory = match (evidence, launch.buffers) {
        (Some(evidence), None) => model.compulsory(&evidence, &target)?,
        (Some(evidence), Some(buffers)) => model
            .compulsory(&evidence, &target)?
            .within(buffers.at_most),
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
    let [now, relieved] = model.relieved(&evidence, &target, args.relief)?;
    values.extend([
        ns(now.time_ns),
        significant(least.time_ns / now.time_ns, 3),
        json!(now.bottleneck),
        ns(relieved.time_ns),
        json!(relieved.bottleneck),
    ]);
    Ok(with_note(values, now.note()))
}

fn with_note(mut values: Vec<Value>, note: Option<String>) -> Vec<Value> {
    values.resize(FIGURES.len() - 1, Value::Null);
    values.push(json!(note));
    values
}
