//! `foresight plan`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use foresight_analysis::plan::Service;
use foresight_analysis::prices::Prices;
use foresight_models::gpu::catalog;
use foresight_models::llm::{Decoder, Request};
use foresight_reports::Table;
use serde_json::json;

use crate::job::{EngineFlags, positive, tokens, warn_of_long_requests};
use crate::output::{self, Format, Print, significant};
use crate::{Failure, Outcome};

const COLUMNS: [&str; 11] = [
    "gpu",
    "gpus",
    "tp",
    "pp",
    "ep",
    "concurrency",
    "ttft_s",
    "tpot_s",
    "tokens_per_s_per_gpu",
    "cost_per_million_tokens",
    "evidence",
];

/// Find the cheapest GPU, layout and batch that serve an LLM within limits on its latency.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight plan --config config.json --prompt 2048 --output 256 --max-ttft 1 --max-tpot 0.05 --prices prices.csv
  foresight plan --config config.json --prompt 512 --output 512 --max-tpot 0.02 --gpu h20,h200 --html plan.html")]
pub(crate) struct Args {
    /// The model's Hugging Face config.json, or the folder that holds it.
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The tokens of the mean prompt.
    #[arg(long, value_name = "TOKENS", value_parser = tokens())]
    prompt: u32,
    /// The tokens of the mean output.
    #[arg(long, value_name = "TOKENS", value_parser = tokens())]
    output: u32,
    /// The limit on the mean time to a first token.
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    max_ttft: Option<f64>,
    /// The limit on the mean time for each later token.
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    max_tpot: Option<f64>,
    /// A CSV file with the columns gpu and price_per_hour. Without it, the order is by throughput.
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// Catalog names, TOML files, or `all` [default: those of --prices, or else the whole catalog].
    #[arg(
        long = "gpu",
        alias = "gpus",
        value_name = "GPU",
        value_delimiter = ','
    )]
    gpus: Vec<String>,
    /// The most GPUs for one copy of the model.
    #[arg(long, value_name = "N", default_value_t = 16)]
    max_gpus: u32,
    /// Write a page that plots throughput against latency.
    #[arg(long, value_name = "PAGE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineFlags,
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    let mut decoder = Decoder::from_file(&args.config)?;
    let request = Request {
        prompt_tokens: args.prompt,
        output_tokens: args.output,
    };
    warn_of_long_requests(&decoder, &[request]);
    let prices = args.prices.as_deref().map(Prices::open).transpose()?;
    let gpus = match (&args.gpus[..], &prices) {
        ([], Some(prices)) => {
            let priced = BTreeSet::from_iter(prices.gpus()).into_iter();
            let gpus: Result<Vec<_>, _> = priced.map(|name| catalog::get(name).cloned()).collect();
            gpus.context("--prices: correct its `gpu`, or name the GPUs to search with --gpu")?
        }
        ([], None) => catalog::all().into(),
        (names, _) => catalog::resolve(names)?,
    };
    if gpus.is_empty() {
        return Err(anyhow!("--prices names no GPU: give a row for each").into());
    }
    let ns = |limit: Option<f64>| limit.map_or(f64::INFINITY, |seconds| seconds * 1e9);
    let service = Service {
        engine: args.engine.read(&mut decoder),
        decoder: &decoder,
        request,
        max_ttft_ns: ns(args.max_ttft),
        max_tpot_ns: ns(args.max_tpot),
        max_gpus: args.max_gpus,
    };
    let found = service.plan(&gpus, &prices.unwrap_or_default())?;
    let Some(best) = found.first() else {
        return Err(Failure::run(anyhow!(
            "no GPU holds the model and keeps to the limits, even for one request at a time: raise a limit or --max-gpus, or try --dtype"
        )));
    };
    if let Some(path) = &args.html {
        let name = args
            .config
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        output::save_page(path, &service.page(&name, &found))?;
    }
    let mut rows = Table::with_columns(COLUMNS);
    for one in &found {
        let (layout, load) = (one.layout, one.best);
        let counts = [
            layout.gpus(),
            layout.tp,
            layout.pp,
            layout.ep,
            load.concurrency,
        ]
        .map(|count| json!(count));
        let figures = [
            load.ttft_ns / 1e9,
            load.tpot_ns / 1e9,
            load.tokens_per_s_per_gpu,
        ]
        .map(|value| significant(value, 4));
        let cost = one.cost_per_million_tokens.map(|cost| significant(cost, 3));
        rows.push(
            [json!(one.gpu.name)]
                .into_iter()
                .chain(counts)
                .chain(figures)
                .chain([json!(cost), json!(one.gpu.evidence())]),
        );
    }
    rows.print(format)?;
    match format {
        Format::Table => output::print_line(&best.verdict()),
        _ => Ok(()),
    }
}
