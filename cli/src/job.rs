//! The LLM job that a command is given.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::value_parser;
use foresight_models::llm::{DataType, Decoder, Engine, HostCosts, Layout, Request, Traffic};
use foresight_workloads::recorded::inference;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum EngineName {
    /// Today's vLLM, and engines like it, whose host works while the GPU runs.
    #[default]
    #[value(alias = "trtllm")]
    Vllm,
    /// SGLang, which also stops decoding while it has prompts.
    Sglang,
    /// The engines of 2024, whose host holds up each pass.
    #[value(name = "vllm-2024")]
    Vllm2024,
}

#[derive(clap::Args)]
#[group(id = "engine_flags")]
#[command(next_help_heading = "Engine")]
pub(crate) struct EngineFlags {
    /// The type of the weights: bf16, fp8, int8, fp4 or int4 [default: the checkpoint's].
    #[arg(long, value_name = "TYPE")]
    dtype: Option<DataType>,
    /// The type of the KV cache [default: the checkpoint's, or else bf16].
    #[arg(long, value_name = "TYPE")]
    kv_dtype: Option<DataType>,
    /// Whose scheduling and host costs are taken.
    #[arg(long, value_enum, default_value_t)]
    engine: EngineName,
    /// Leave out the host's time altogether.
    #[arg(long)]
    no_host: bool,
    /// The share of the GPU's memory that the engine takes.
    #[arg(long, value_name = "SHARE", default_value_t = Engine::default().memory_share)]
    memory_share: f64,
    /// The most tokens in one forward pass.
    #[arg(long, value_name = "TOKENS", value_parser = tokens(), default_value_t = Engine::default().chunk_tokens)]
    chunk: u32,
}

#[derive(clap::Args)]
#[group(id = "job", args = ["batch", "prompt", "output", "requests", "tp", "pp", "ep"])]
#[command(next_help_heading = "Requests and layout")]
pub(crate) struct JobFlags {
    /// The number of requests. With --requests or under load, the most that run at once [default: 256, or the concurrency].
    #[arg(long, value_parser = batch())]
    batch: Option<u32>,
    /// The tokens of each request's prompt.
    #[arg(long, value_name = "TOKENS", value_parser = tokens(), conflicts_with = "requests")]
    prompt: Option<u32>,
    /// The tokens that each request generates.
    #[arg(long, value_name = "TOKENS", value_parser = tokens(), conflicts_with = "requests")]
    output: Option<u32>,
    /// A CSV file with the columns `prompt` and `output` in tokens, and maybe `arrival_s`: one request a row.
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
    /// Tensor parallelism: the GPUs that split each layer.
    #[arg(long, value_name = "N", default_value_t = 1)]
    tp: u32,
    /// Pipeline parallelism: the stages that split the layers.
    #[arg(long, value_name = "N", default_value_t = 1)]
    pp: u32,
    /// Expert parallelism: the groups that the experts are dealt out to. Above --tp it adds GPUs.
    #[arg(long, value_name = "N", default_value_t = 1)]
    ep: u32,
    #[command(flatten)]
    engine: EngineFlags,
}

/// How requests come to a server in a steady state.
#[derive(Clone, Copy)]
pub(crate) enum Steady {
    Clients { count: u32, spread: f64 },
    Rate { per_second: f64, spread: f64 },
}

pub(crate) fn tokens() -> impl clap::builder::TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=i64::from(Request::MAX_TOKENS))
}

pub(crate) fn batch() -> impl clap::builder::TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=i64::from(Engine::MAX_BATCH))
}

pub(crate) fn positive(text: &str) -> Result<f64, &'static str> {
    let value = text
        .parse()
        .ok()
        .filter(|value: &f64| *value > 0.0 && value.is_finite());
    value.ok_or("give a number above zero")
}

pub(crate) fn share(text: &str) -> Result<f64, &'static str> {
    let value = text
        .parse()
        .ok()
        .filter(|value| (0.0..=1.0).contains(value));
    value.ok_or("give a share from 0 to 1")
}

impl EngineFlags {
    /// The engine. `decoder` gets the types that it is served in.
    pub(crate) fn read(&self, decoder: &mut Decoder) -> Engine {
        self.dtype
            .inspect(|&kind| decoder.precision.set_weights(kind));
        decoder.precision.kv = self.kv_dtype.unwrap_or(decoder.precision.kv);
        let mut engine = Engine::default();
        engine.memory_share = self.memory_share;
        engine.chunk_tokens = self.chunk;
        engine.prefills_first = matches!(self.engine, EngineName::Sglang);
        engine.host = match self.engine {
            _ if self.no_host => HostCosts::HIDDEN,
            EngineName::Vllm | EngineName::Sglang => HostCosts::VLLM,
            EngineName::Vllm2024 => HostCosts::FITTED,
        };
        engine
    }
}

impl JobFlags {
    /// The requests and the engine that serves `decoder`. `usual` is the batch and the request whose
    /// lengths stand where no flag gives one.
    pub(crate) fn read(
        &self,
        decoder: &mut Decoder,
        steady: Option<Steady>,
        usual: Option<(u32, Request)>,
    ) -> Result<(Traffic, Engine)> {
        let mut engine = self.engine.read(decoder);
        engine.layout = Layout {
            tp: self.tp,
            pp: self.pp,
            ep: self.ep,
        };
        let (usual_batch, usual) = usual.unzip();
        let lengths = (self.prompt.or(usual.map(|request| request.prompt_tokens)))
            .zip(self.output.or(usual.map(|request| request.output_tokens)));
        let request = lengths.map(|(prompt_tokens, output_tokens)| Request {
            prompt_tokens,
            output_tokens,
        });
        let (traffic, max_batch) = match (
            &self.requests,
            steady,
            request,
            self.batch.or(usual_batch),
        ) {
            (Some(path), ..) => (read_requests(path)?, engine.max_batch),
            (_, Some(Steady::Clients { count, spread }), Some(mean), _) => {
                (Traffic::concurrent(count, mean, spread), count)
            }
            (_, Some(Steady::Rate { per_second, spread }), Some(mean), _) => {
                (Traffic::at_rate(per_second, mean, spread), engine.max_batch)
            }
            (_, None, Some(request), Some(batch)) => {
                (Traffic::at_once(vec![request; batch as usize]), batch)
            }
            _ => bail!(
                "the requests are not given: give --batch, --prompt and --output, or --requests FILE"
            ),
        };
        engine.max_batch = self.batch.unwrap_or(max_batch);
        // The lengths of a steady state vary about those that were given.
        warn_of_long_requests(
            decoder,
            steady.map_or(traffic.requests(), |_| request.as_slice()),
        );
        Ok((traffic, engine))
    }
}

fn read_requests(path: &Path) -> Result<Traffic> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| name.clone())?;
    Ok(inference::read_requests(file, &name)?)
}

pub(crate) fn warn_of_long_requests(decoder: &Decoder, requests: &[Request]) {
    let longest = requests.iter().map(|request| request.tokens()).max();
    if let Some((longest, most)) = longest.zip(decoder.max_positions)
        && longest > most.into()
    {
        eprintln!(
            "warning: a request has {longest} tokens and the model is made for {most}: an engine would refuse it unless told otherwise"
        );
    }
}
