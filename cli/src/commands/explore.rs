//! `foresight explore`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foresight_analysis::explore::{
    CostModel, Design, Exploration, Goal, Job, Limits, Point, Space, Values, explore, study,
};
use foresight_models::foresight::{ForeSight, Variant};
use foresight_models::gpu::{ComputeCapability, Gpu, catalog};
use foresight_models::llm::Decoder;
use foresight_models::model::Model;
use foresight_reports::Table;
use serde_json::{Value, json};

use super::predict::input::Input;
use crate::Outcome;
use crate::job::JobFlags;
use crate::output::{self, Format, Print, significant};
use crate::profiles::KernelFilter;

const FIGURES: [&str; 11] = [
    "area_mm2",
    "power_w",
    "cost_usd",
    "time_s",
    "low_s",
    "high_s",
    "speedup",
    "perf_per_cost",
    "perf_per_cost_low",
    "perf_per_cost_high",
    "bottleneck",
];
static MODEL: ForeSight = ForeSight::new(Variant::Full);

/// Sweep a GPU's design, and list the configurations on the performance/cost frontier.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight explore --base h20 --html h20.html
  foresight explore --base h20 --config config.json --batch 64 --prompt 2048 --output 512 --max-power 500
  foresight explore --base h100 --profile run.profile --sms 64:160:8 --l2 25,50,100 --format csv
  foresight explore --print-costs > costs.toml")]
pub(crate) struct Args {
    /// The GPU to start from: a catalog name or a TOML file.
    #[arg(long, aliases = ["gpu", "gpus"], value_name = "GPU", required_unless_present = "print_costs")]
    base: Option<String>,
    /// A TOML file of changes to the cost model.
    #[arg(long, value_name = "FILE")]
    costs: Option<PathBuf>,
    /// Print the built-in cost model, with its sources, and stop.
    #[arg(long, conflicts_with_all = ["base", "costs"])]
    print_costs: bool,
    /// Also write the result as a page.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// List instead the best configuration under each change to the cost model.
    #[arg(long)]
    sensitivity: bool,
    /// The config.json of the LLM to serve [default: Llama-3-8B, on 32 × (1024 + 256) tokens].
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The part of the LLM job whose time counts.
    #[arg(long, value_enum, default_value_t)]
    phase: Phase,
    /// Time instead the launches of a profile, each once.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["config", "phase", "job", "engine_flags"])]
    profile: Option<PathBuf>,
    /// With --profile, time this whole run of the program.
    #[arg(long, value_name = "FILE", requires = "profile")]
    timeline: Option<PathBuf>,
    /// The GPU that the profile was taken on, if the file does not say.
    #[arg(long, value_name = "GPU", requires = "profile")]
    source: Option<String>,
    #[command(flatten)]
    filter: KernelFilter,
    #[command(flatten)]
    axes: Axes,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Phase {
    #[default]
    Total,
    Prefill,
    /// The mean decode step.
    Decode,
}

#[derive(clap::Args)]
#[command(
    next_help_heading = "Sweep (numbers and FROM:TO:STEP, with commas; a default also has the base's value)"
)]
struct Axes {
    /// SMs [default: 48:168:6].
    #[arg(long, value_name = "VALUES")]
    sms: Option<Values>,
    /// Dense FP16 tensor FLOPs a cycle in one SM [default: 512,1024,2048,4096].
    #[arg(long, value_name = "VALUES")]
    tensor: Option<Values>,
    /// L2, in MiB [default: 20:80:10].
    #[arg(long, value_name = "VALUES")]
    l2: Option<Values>,
    /// Memory stacks [default: 1:6].
    #[arg(long, value_name = "VALUES")]
    stacks: Option<Values>,
    /// The bandwidth of one stack, in GB/s [default: 500,670,800].
    #[arg(long, value_name = "VALUES")]
    stack_gbps: Option<Values>,
    /// The size of one stack, in GiB [default: 16,24].
    #[arg(long, value_name = "VALUES")]
    stack_gib: Option<Values>,
    /// The SMs' boost clock, in MHz [default: 1380:1980:150].
    #[arg(long, value_name = "VALUES")]
    clock: Option<Values>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// The most that a GPU may cost to make.
    #[arg(long, value_name = "USD", value_parser = positive)]
    max_cost: Option<f64>,
    /// The largest die; the cost model's `max_die_mm2` holds too.
    #[arg(long, value_name = "MM2", value_parser = positive)]
    max_area: Option<f64>,
    /// The most power under dense tensor work; `inf` for no limit.
    #[arg(long, value_name = "WATTS", value_parser = positive, default_value_t = Limits::default().max_power_w)]
    max_power: f64,
    /// The longest that the job, or its --phase, may take.
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    max_latency: Option<f64>,
    /// The longest mean decode step of an LLM job.
    #[arg(long, value_name = "SECONDS", value_parser = positive, conflicts_with = "profile")]
    max_step: Option<f64>,
    /// The least memory; an LLM's weights and KV cache must fit too.
    #[arg(long, value_name = "GIB", value_parser = positive)]
    min_memory: Option<f64>,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| *number > 0.0)
        .ok_or("give a number above 0")
}

impl LimitFlags {
    fn read(&self) -> Limits {
        let (mut limits, most) = (Limits::default(), |limit: Option<f64>| {
            limit.unwrap_or(f64::INFINITY)
        });
        limits.max_cost_usd = most(self.max_cost);
        limits.max_die_mm2 = most(self.max_area);
        limits.max_power_w = self.max_power;
        limits.max_time_ns = most(self.max_latency) * 1e9;
        limits.max_decode_step_ns = most(self.max_step) * 1e9;
        limits.min_memory_gib = self.min_memory.unwrap_or(0.0);
        limits
    }
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    let Some(base) = &args.base else {
        return output::print(|out| out.write_all(CostModel::BUILT_IN.as_bytes()));
    };
    let base = base_gpu(base)?;
    let costs = args
        .costs
        .as_deref()
        .map(CostModel::from_file)
        .transpose()?;
    if costs.is_none() && base.compute_capability != ComputeCapability::HOPPER {
        eprintln!(
            "warning: the built-in cost model is that of a Hopper chip with stacked memory: give --costs one for `{}`",
            base.name
        );
    }
    let Axes {
        sms,
        tensor,
        l2,
        stacks,
        stack_gbps,
        stack_gib,
        clock,
    } = &args.axes;
    let space = Space::new(
        &base,
        [sms, tensor, l2, stacks, stack_gbps, stack_gib, clock].map(Clone::clone),
    )?;
    let (costs, limits) = (costs.unwrap_or_default(), args.limits.read());
    let (found, job) = with_job(args, &base, |job, name| {
        eprintln!("timing {name} on {} configurations", space.designs());
        Ok((explore(&space, job, &costs, &limits)?, name))
    })?;
    let Some(verdict) = found.verdict() else {
        return Err(anyhow!(
            "no configuration is feasible, so loosen a limit or widen the sweep. {}",
            found.counts()
        )
        .into());
    };
    if args.sensitivity {
        shifts(&found)
    } else {
        frontier(&found)
    }
    .print(format)?;
    eprintln!("{}\n{verdict}", found.counts());
    match &args.html {
        Some(path) => output::save_page(path, &found.page(&job)),
        None => Ok(()),
    }
}

fn base_gpu(name: &str) -> Result<Gpu> {
    match <[Gpu; 1]>::try_from(catalog::resolve(&[name])?) {
        Ok([gpu]) => Ok(gpu),
        Err(_) => bail!("a sweep starts from one GPU: give --base one name"),
    }
}

/// Gives `sweep` the job, which may borrow from files that are read here, and a few words for it.
fn with_job<T>(
    args: &Args,
    base: &Gpu,
    sweep: impl FnOnce(&Job, String) -> Result<T>,
) -> Result<T> {
    let Some(path) = &args.profile else {
        ensure!(
            args.filter.is_empty(),
            "--kernel and --skip-kernel choose a profile's launches: give --profile"
        );
        let (job, name) = llm_job(args)?;
        return sweep(&job, name);
    };
    let (mut input, name) = (
        Input::profile(path, args.source.as_deref(), &args.filter)?,
        path.display(),
    );
    input.add_code(&[], [base])?;
    if let Some(trace) = &args.timeline {
        let timeline = foresight_analysis::nsys::open_timeline(trace)?;
        let joined = input.join(&timeline, trace)?;
        return sweep(
            &Job::timeline(joined.prepare(&MODEL, None)?),
            format!("the run in {}", trace.display()),
        );
    }
    let subjects = input.subjects();
    args.filter.ensure_any(subjects.len(), &name)?;
    let mut launches = Vec::new();
    for subject in subjects {
        let prepared = subject
            .evidence
            .and_then(|evidence| MODEL.prepare(&evidence));
        launches.push(prepared.with_context(|| {
            format!(
                "{name}: launch {} cannot be predicted, so leave it out with --skip-kernel",
                subject.id
            )
        })?);
    }
    let name = format!("the {} launches of {name}", launches.len());
    sweep(&Job::launches(launches), name)
}

fn llm_job(args: &Args) -> Result<(Job<'static>, String)> {
    let (mut decoder, model) = match &args.config {
        Some(path) => (Decoder::from_file(path)?, path.display().to_string()),
        None => (study::usual_decoder(), study::USUAL_MODEL.into()),
    };
    let (traffic, engine) = args
        .job
        .read(&mut decoder, None, Some(study::USUAL_BATCH))?;
    anyhow::ensure!(
        !traffic.is_load(),
        "a design is timed on requests that all wait from the start: leave out `arrival_s`"
    );
    let requests = traffic.requests();
    let (goal, part) = match args.phase {
        Phase::Total => (Goal::Total, ""),
        Phase::Prefill => (Goal::Prefill, "the prefill of "),
        Phase::Decode => (Goal::Decode, "the mean decode step of "),
    };
    let lengths = match requests {
        [first, rest @ ..] if rest.iter().all(|other| other == first) => {
            format!(
                "{} × ({} + {}) tokens",
                requests.len(),
                first.prompt_tokens,
                first.output_tokens
            )
        }
        _ => format!("{} requests", requests.len()),
    };
    Ok((
        Job::llm(&decoder, requests, &engine, goal)?,
        format!("{part}{model}, {lengths}"),
    ))
}

fn cells(point: &Point) -> Vec<Value> {
    let (bill, (low_ns, high_ns), (low, high)) =
        (point.bill, point.interval_ns, point.gain_interval());
    let mut cells = Vec::from(point.design.values().map(|value| significant(value, 7)));
    cells.extend([bill.die_mm2, bill.power_w, bill.usd()].map(|value| significant(value, 6)));
    cells.extend([point.time_ns, low_ns, high_ns].map(|ns| significant(ns / 1e9, 6)));
    cells.extend([point.speedup, point.gain, low, high].map(|ratio| significant(ratio, 4)));
    cells.push(json!(point.bottleneck));
    cells
}

fn frontier(found: &Exploration) -> Table {
    let mut rows = Table::with_columns(Design::NAMES.into_iter().chain(FIGURES).chain(["note"]));
    for point in &found.frontier {
        let note = (Some(*point) == found.winner).then_some("best");
        rows.push([cells(point), vec![json!(note)]].concat());
    }
    let Point {
        bill,
        time_ns,
        bottleneck,
        ..
    } = found.base;
    eprintln!(
        "base: {:.0} mm², {:.0} W, ${:.0}, {} s, bound by {bottleneck}",
        bill.die_mm2,
        bill.power_w,
        bill.usd(),
        significant(time_ns / 1e9, 6)
    );
    rows
}

fn shifts(found: &Exploration) -> Table {
    let mut rows = Table::with_columns(
        ["entry", "value"]
            .into_iter()
            .chain(Design::NAMES)
            .chain(FIGURES),
    );
    let unchanged = [(json!("none"), Value::Null, found.winner)];
    let changed = found
        .shifts
        .iter()
        .map(|shift| (json!(shift.entry), json!(shift.value), shift.winner));
    for (entry, value, winner) in unchanged.into_iter().chain(changed) {
        let none = vec![Value::Null; Design::NAMES.len() + FIGURES.len()];
        rows.push([vec![entry, value], winner.as_ref().map_or(none, cells)].concat());
    }
    rows
}
