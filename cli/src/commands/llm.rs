//! `foresight llm`.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::anyhow;
use foresight_models::gpu::{Clocks, Setting, catalog};
use foresight_models::llm::{
    Decoder, Distribution, Estimate, Latency, LlmError, Memory, Operator, Phase, Schedule, Traffic,
};
use foresight_models::model::Target;
use foresight_reports::Table;
use foresight_workloads::recorded::inference;
use serde_json::{Value, json};

use crate::Outcome;
use crate::job::{JobFlags, Steady, batch, positive, share};
use crate::output::{Format, Print, significant};

/// What only a job with an end has.
const JOB_COLUMNS: [&str; 5] = ["prefill_s", "decode_step_s", "total_s", "low_s", "high_s"];
const LATENCY_COLUMNS: [&str; 8] = [
    "ttft_s",
    "ttft_p50_s",
    "ttft_p90_s",
    "ttft_p99_s",
    "tpot_s",
    "tpot_p50_s",
    "tpot_p90_s",
    "tpot_p99_s",
];
const LAST_COLUMNS: [&str; 9] = [
    "tokens_per_s",
    "bottleneck",
    "weights_gib",
    "kv_gib",
    "kv_room_gib",
    "fits",
    "peak_batch",
    "note",
    "evidence",
];
const PART_COLUMNS: [&str; 7] = [
    "gpu",
    "part",
    "prefill_s",
    "decode_step_s",
    "rescaled_from",
    "total_s",
    "bottleneck",
];

/// A row's cells by their columns, of which some are shown.
type Cells = HashMap<&'static str, Value>;

/// Predict the time of LLM inference from a model's config.json, with no GPU.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight llm --config config.json --gpu h100,l40 --batch 16 --prompt 1024 --output 256
  foresight llm --config config.json --gpu h200 --tp 4 --dtype fp8 --concurrency 64 --prompt 1024 --output 256
  foresight llm --config config.json --gpu all --requests lengths.csv --format csv
  foresight llm --config config.json --gpu h20 --batch 8 --prompt 4096 --output 128 --explain")]
pub(crate) struct Args {
    /// The Hugging Face config.json of a decoder, or the folder that holds it.
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The target GPUs: catalog names, TOML files, or `all`.
    #[arg(
        long = "gpu",
        alias = "gpus",
        value_name = "GPU",
        value_delimiter = ',',
        required = true
    )]
    gpus: Vec<String>,
    /// Change a parameter of every target; `foresight gpus GPU` lists them.
    #[arg(long = "set", value_name = "NAME=VALUE", value_delimiter = ',')]
    settings: Vec<Setting>,
    /// The target's clocks: `base` (locked) or `boost` (free-running).
    #[arg(long, default_value_t)]
    clocks: Clocks,
    /// Show instead where the time goes, and which profile each part is rescaled from.
    #[arg(long)]
    explain: bool,
    /// Put a server under the load of this many clients, each of which always has a request open.
    #[arg(long, value_name = "N", value_parser = batch(), group = "steady", requires_all = ["prompt", "output"], conflicts_with = "requests")]
    concurrency: Option<u32>,
    /// Put a server under the load of this many requests a second, which come at random.
    #[arg(long, value_name = "R", value_parser = positive, group = "steady", requires_all = ["prompt", "output"], conflicts_with = "requests")]
    rate: Option<f64>,
    /// The share by which outputs under such a load vary either way; 0 for a benchmark's equal ones.
    #[arg(long, value_name = "SHARE", value_parser = share, default_value_t = Traffic::SPREAD, requires = "steady")]
    spread: f64,
    #[command(flatten)]
    job: JobFlags,
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    let mut decoder = Decoder::from_file(&args.config)?;
    let spread = args.spread;
    let clients = args
        .concurrency
        .map(|count| Steady::Clients { count, spread });
    let steady = clients.or(args
        .rate
        .map(|per_second| Steady::Rate { per_second, spread }));
    let (traffic, engine) = args.job.read(&mut decoder, steady, None)?;
    let operators = inference::library().prepare()?;
    let middle = match (steady, traffic.is_load()) {
        (Some(_), _) => LATENCY_COLUMNS.to_vec(),
        (None, true) => [&JOB_COLUMNS[..], &["first_token_s"], &LATENCY_COLUMNS].concat(),
        (None, false) => [&JOB_COLUMNS[..], &["first_token_s"]].concat(),
    };
    let columns = match args.explain {
        true => PART_COLUMNS.to_vec(),
        false => [&["gpu"], &middle[..], &LAST_COLUMNS].concat(),
    };
    let mut rows = Table::with_columns(columns.iter().copied());
    let (gpus, mut refusals) = (catalog::resolve(&args.gpus)?, Vec::new());
    for gpu in &gpus {
        let (name, gpu) = (&gpu.name, gpu.with(&args.settings)?);
        let mut push = |mut cells: Cells| {
            cells.extend([("gpu", json!(name)), ("evidence", json!(gpu.evidence()))]);
            rows.push(
                columns
                    .iter()
                    .map(|column| cells.remove(column).unwrap_or_default()),
            );
        };
        let rates = operators.rates(&Target::new(&gpu, args.clocks))?;
        let (schedule, latency) = match Schedule::serve(&decoder, &traffic, &engine, &rates) {
            Err(LlmError::DoesNotFit(why)) => {
                push([("fits", json!(false)), ("note", json!(why))].into());
                refusals.push(format!("{name}: {why}"));
                continue;
            }
            served => served?,
        };
        let (estimate, memory) = (schedule.estimate(&rates), schedule.memory());
        let note = note(&memory, &latency);
        if let Some(note) = &note {
            eprintln!("warning: {name}: {note}");
        }
        if args.explain {
            parts(&estimate).for_each(push);
            continue;
        }
        let mut cells = job(&estimate, &memory);
        cells.insert("note", json!(note));
        if traffic.is_load() {
            let times = [latency.ttft, latency.tpot]
                .into_iter()
                .flat_map(distribution);
            cells.extend(LATENCY_COLUMNS.into_iter().zip(times));
            cells.insert("first_token_s", cells["ttft_s"].clone());
        }
        push(cells);
    }
    if refusals.len() == gpus.len() {
        return Err(anyhow!(refusals.join("\n")).into());
    }
    for refusal in refusals {
        eprintln!("warning: {refusal}");
    }
    rows.print(format)
}

fn seconds(ns: f64) -> Value {
    significant(ns / 1e9, 5)
}

fn distribution(times: Option<Distribution>) -> [Value; 4] {
    let cells = |times: Distribution| {
        let [median, high, highest] = times.percentiles_ns;
        [times.mean_ns, median, high, highest].map(seconds)
    };
    times.map(cells).unwrap_or_default()
}

fn job(estimate: &Estimate, memory: &Memory) -> Cells {
    let total = estimate.total();
    let predicted = total.prediction();
    let (low_ns, high_ns) = predicted.interval_ns.unzip();
    let with_idle = |ns: f64| seconds(ns + estimate.idle_ns);
    let tokens_per_s = total.tokens / (predicted.time_ns + estimate.idle_ns) * 1e9;
    Cells::from([
        ("prefill_s", seconds(estimate.prefill.time_ns())),
        (
            "decode_step_s",
            json!(estimate.decode_step_ns().map(seconds)),
        ),
        ("total_s", with_idle(predicted.time_ns)),
        ("low_s", json!(low_ns.map(with_idle))),
        ("high_s", json!(high_ns.map(with_idle))),
        ("first_token_s", seconds(estimate.first_token_ns)),
        ("tokens_per_s", significant(tokens_per_s, 4)),
        ("bottleneck", json!(predicted.bottleneck)),
        ("weights_gib", significant(memory.weights_gib, 3)),
        ("kv_gib", significant(memory.kv_gib, 3)),
        ("kv_room_gib", significant(memory.kv_room_gib, 3)),
        ("fits", json!(memory.fits)),
        ("peak_batch", json!(memory.peak_batch)),
    ])
}

fn note(memory: &Memory, latency: &Latency) -> Option<String> {
    if latency.is_overloaded {
        return Some("requests come faster than they are served, so their wait has no end: lower --rate, or raise --batch".into());
    }
    (!memory.fits).then(|| {
        format!(
            "the KV cache does not fit, so requests take turns: at most {} at once, with {} pre-empted and prefilled again",
            memory.peak_batch, memory.preemptions
        )
    })
}

/// The job's bottleneck is that of the part with the largest total.
fn parts(estimate: &Estimate) -> impl Iterator<Item = Cells> {
    let row =
        move |part: &str, ns: &dyn Fn(&Phase) -> f64, profile: Option<&str>, bottleneck: &str| {
            Cells::from([
                ("part", json!(part)),
                ("prefill_s", seconds(ns(&estimate.prefill))),
                (
                    "decode_step_s",
                    seconds(ns(&estimate.decode) / estimate.decode.passes),
                ),
                ("rescaled_from", json!(profile)),
                ("total_s", seconds(ns(&estimate.total()))),
                ("bottleneck", json!(bottleneck)),
            ])
        };
    let other = |part, ns: &dyn Fn(&Phase) -> f64| row(part, ns, None, part);
    let rest = [
        other("start-up", &|phase| phase.start_up_ns),
        other("collectives", &|phase| phase.collectives_ns),
        other("host", &|phase| phase.host_ns),
    ];
    let operator = move |(operator, profile): (Operator, _)| {
        let bottleneck = estimate.prefill.bottleneck(operator);
        row(
            operator.name(),
            &|phase| phase.operator_ns(operator),
            Some(profile),
            bottleneck,
        )
    };
    Operator::stand_ins().map(operator).chain(rest)
}
