//! `foresight predict`.

pub(super) mod input;
mod rows;
mod summary;
mod timeline;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use foresight_analysis::summary::{Summary, Total};
use foresight_models::counters::Counters;
use foresight_models::foresight::ROUGH_ESTIMATE;
use foresight_models::model::{Explanation, Model, Prediction, Refusal, Target};
use foresight_models::profile::Metric;
use foresight_models::{ncu, registry};
use foresight_runners::simulator::Simulator;
use rayon::prelude::*;

use crate::executor::ExecutorFlags;
use crate::output::Format;
use crate::profiles::KernelFilter;
use crate::simulators::SimulatorFlags;
use crate::targets::{Card, TargetFlags};
use crate::{Failure, Outcome};
use input::{Input, Subject};
use summary::Totalled;

/// Predict the time of each launch in a profile or trace on other GPUs.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight predict profile.csv --gpu a100,l4
  foresight predict profile.csv --gpu l40s,rtx5090,b200 --summary --html answer.html
  foresight predict profile.csv --gpu source --set dram_gbps=1000:5000:500 --summary
  foresight predict run.ncu-rep --gpu all --kernel gemm --format csv
  foresight predict profile.csv --gpu h200 --set sm_count=80 --explain
  foresight predict run.profile --timeline run.json.gz --gpu h200
  foresight predict traces/kernelslist.g --gpu h100,a100")]
#[command(group(clap::ArgGroup::new("summarised").args(["summary", "html"]).multiple(true)))]
pub(crate) struct Args {
    /// An ncu CSV export, an .ncu-rep report, a profile file, or the kernelslist.g of a trace.
    file: PathBuf,
    /// The target GPUs: catalog names, TOML files, profiles of other cards, `all`, or `source` for
    /// the profiled card as each launch found it.
    #[arg(
        long = "gpu",
        alias = "gpus",
        value_name = "GPU",
        value_delimiter = ',',
        required = true
    )]
    gpus: Vec<String>,
    /// The models to predict with [default: foresight, or interval for a trace].
    #[arg(
        long = "model",
        alias = "models",
        value_name = "MODEL",
        value_delimiter = ','
    )]
    models: Vec<String>,
    #[command(flatten)]
    targets: TargetFlags,
    /// The GPU that the profile was taken on, if the file does not say or the catalog lacks it.
    #[arg(long, value_name = "GPU")]
    source: Option<String>,
    /// A program, library, cubin or PTX that holds the kernels, where the profile lacks their code
    /// for the targets. May be repeated.
    #[arg(long, value_name = "FILE")]
    code: Vec<PathBuf>,
    /// Predict this whole run instead: a trace from torch.profiler or `foresight profile --timeline`,
    /// or the file of `nsys export --type sqlite`.
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// How long the timeline's run takes with no profiler, which slows the host.
    #[arg(long, value_name = "SECONDS", requires = "timeline", value_parser = crate::job::positive)]
    untraced: Option<f64>,
    #[command(flatten)]
    filter: KernelFilter,
    /// Project each traced launch from the blocks in the middle of its grid that hold this many warps.
    #[arg(long, value_name = "WARPS", num_args = 0..=1, default_missing_value = super::trace::DEFAULT_SAMPLE_WARPS)]
    sample: Option<std::num::NonZeroU64>,
    /// Also show the stall stack on source and target, and what was reused or recomputed; with
    /// --timeline, show instead the time of each class of kernels; with --summary, each kernel.
    #[arg(long)]
    explain: bool,
    /// Also show the hit rates, DRAM bytes, instructions, IPC and occupancy that each model expects.
    #[arg(long, conflicts_with_all = ["timeline", "summary"])]
    counters: bool,
    #[command(flatten)]
    summary: summary::Flags,
    #[command(flatten)]
    simulators: SimulatorFlags,
    #[command(flatten)]
    executor: ExecutorFlags,
}

/// What one model says about one launch on one GPU.
struct Answer<'a> {
    subject: &'a Subject<'a>,
    card: &'a Card,
    model: &'a str,
    prediction: Result<Prediction, Refusal>,
    explanation: Option<Explanation>,
    counters: Counters,
    /// For a summary, the measured time and what limited it.
    source: Option<Prediction>,
}

impl Args {
    /// What a summary of `what` begins with. The file's folder is nobody else's business.
    fn summary<'a>(
        &'a self,
        what: &str,
        source_ns: Option<f64>,
        totals: Vec<Total<'a>>,
    ) -> Summary<'a> {
        let file = self.timeline.as_ref().unwrap_or(&self.file);
        Summary {
            subject: format!("{what} {}", file.file_name().unwrap_or_default().display()),
            source_ns,
            left_out: 0,
            swept: self.targets.swept(),
            totals,
        }
    }
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    let (gpus, clocks) = (args.targets.cards(&args.gpus)?, args.targets.clocks);
    (args.simulators).check_targets(gpus.len(), !gpus[0].config.settings().is_empty())?;
    if args.summary.is_wanted() && args.models.len() > 1 {
        return Err(anyhow!("a summary is by one model: give one --model").into());
    }
    let executor = args.executor.open()?;
    let simulators: Vec<_> = (args.models.iter())
        .filter_map(|name| Some(args.simulators.find(SimulatorFlags::tool(name)?, &executor)))
        .collect::<Result<_, _>>()?;
    let model = |name: &str| model(name, &simulators);
    let mut models: Vec<_> = args
        .models
        .iter()
        .map(|name| model(name))
        .collect::<Result<_>>()?;
    let mut input = Input::open(args)?;
    input.add_code(&args.code, gpus.iter().filter_map(Card::described))?;
    if models.is_empty() {
        models.push(model(input.default_model())?);
    }
    if let Some(path) = &args.timeline {
        return timeline::run(path, &input, &models, &gpus, args, format);
    }
    let subjects = input.subjects();
    args.filter
        .ensure_any(subjects.len(), args.file.display())?;
    let targets = || {
        (gpus.iter().filter_map(Card::described))
            .map(|gpu| Target::new(gpu, clocks))
            .collect()
    };
    let traces: Vec<_> = (subjects.iter())
        .filter_map(|subject| Some((subject.evidence.as_ref().ok()?.traced().ok()?, targets())))
        .collect();
    for simulator in &simulators {
        simulator.simulate_all(&traces).map_err(Failure::run)?;
    }
    let answers: Vec<_> = subjects
        .par_iter()
        .flat_map_iter(|subject| answer(subject, &models, &gpus, args))
        .collect();
    let totalled = Totalled::new(&answers, gpus.len() * models.len());
    if args.summary.is_wanted() && totalled.count() > 0 {
        let totals =
            (gpus.iter().enumerate()).map(|(place, card)| summary::total(card, totalled.at(place)));
        let launches = match totalled.count() {
            1 => "the launch of".into(),
            count => format!("the {count} launches of"),
        };
        let summary = Summary {
            left_out: totalled.left_out,
            ..args.summary(&launches, totalled.source_ns(), totals.collect())
        };
        args.summary.give(summary, args.explain, format)?;
    }
    if !args.summary.summary {
        rows::print(&answers, &totalled, args, format)?;
    }
    let tool_failed = |answer: &Answer| matches!(answer.prediction, Err(Refusal::ToolFailed(_)));
    conclude(&answers, args).map_err(|error| match answers.iter().any(tool_failed) {
        true => Failure::run(error),
        false => error.into(),
    })
}

fn model<'a>(name: &str, simulators: &'a [Simulator]) -> Result<&'a dyn Model> {
    let mut simulators = simulators.iter().map(|simulator| simulator as &dyn Model);
    let simulator = simulators.find(|simulator| simulator.name() == name.trim());
    simulator
        .or(registry::by_name(name.trim()))
        .with_context(|| {
            let mut known: Vec<_> = registry::all().iter().map(|model| model.name()).collect();
            known.extend(Simulator::TOOLS.map(|tool| tool.name()));
            format!("unknown model `{name}`: use one of {}", known.join(", "))
        })
}

/// Each model reads the launch once, for all the GPUs.
fn answer<'a>(
    subject: &'a Subject,
    models: &[&'a dyn Model],
    gpus: &'a [Card],
    args: &Args,
) -> Vec<Answer<'a>> {
    let prepare =
        |model: &&'a dyn Model| model.prepare(subject.evidence.as_ref().map_err(Clone::clone)?);
    let predictors: Vec<_> = models.iter().map(prepare).collect();
    let measured = || {
        let profiled = subject.evidence.as_ref().ok()?.profile?;
        let as_run = profiled.as_run().ok()?;
        let predicted = predictors[0]
            .as_ref()
            .ok()?
            .predict(&Target::new(&as_run, args.targets.clocks));
        let time_ns = profiled.launch.counters.get(Metric::DurationNs)?;
        Some(Prediction::new(
            time_ns,
            predicted.map_or("unknown", |one| one.bottleneck),
        ))
    };
    let source = args.summary.is_wanted().then(measured).flatten();
    let mut answers = Vec::with_capacity(gpus.len() * models.len());
    for card in gpus {
        let evidence = subject.evidence.as_ref().map_err(Clone::clone);
        let gpu = evidence.and_then(|evidence| card.gpu(evidence));
        for (model, predictor) in models.iter().zip(&predictors) {
            let mut counters = Counters::default();
            let (prediction, explanation) = match (predictor, &gpu) {
                (Ok(predictor), Ok(gpu)) => {
                    let target = Target::new(gpu, args.targets.clocks);
                    if args.counters {
                        counters = predictor.counters(&target);
                    }
                    let explanation = args.explain.then(|| predictor.explain(&target));
                    (predictor.predict(&target), explanation.flatten())
                }
                (Err(refusal), _) | (_, Err(refusal)) => (Err(refusal.clone()), None),
            };
            answers.push(Answer {
                subject,
                card,
                model: model.name(),
                prediction,
                explanation,
                counters,
                source,
            });
        }
    }
    answers
}

/// Warns of what has no prediction, and fails if nothing has one.
fn conclude(answers: &[Answer], args: &Args) -> Result<()> {
    let is_unexplained =
        |answer: &&Answer| answer.prediction.is_ok() && answer.explanation.is_none();
    if args.explain
        && !args.summary.summary
        && let Some(answer) = answers.iter().find(is_unexplained)
    {
        eprintln!(
            "warning: the model `{}` has no stall stack to show",
            answer.model
        );
    }
    let is_rough = |answer: &Answer| {
        answer
            .prediction
            .as_ref()
            .is_ok_and(|one| one.caveat == Some(ROUGH_ESTIMATE))
    };
    if answers.iter().any(is_rough) {
        eprintln!(
            "warning: {} lacks counters, so its times are rough estimates, with about three times the error. For better ones:\n  {}",
            args.file.display(),
            ncu::collect_command()
        );
    }
    let refusals: Vec<_> = answers
        .iter()
        .filter_map(|answer| answer.prediction.as_ref().err())
        .collect();
    if refusals.is_empty() {
        return Ok(());
    }
    let (file, reason) = (args.file.display(), reason(&refusals));
    if refusals.len() == answers.len() {
        return Err(anyhow!("{file}: no launch could be predicted: {reason}"));
    }
    eprintln!(
        "warning: {file}: {} of {} rows have no time: {reason}",
        refusals.len(),
        answers.len()
    );
    Ok(())
}

/// All the missing metrics with their fix, or else the first refusal.
pub(super) fn reason(refusals: &[&Refusal]) -> String {
    let mut missing = BTreeSet::new();
    for refusal in refusals {
        if let Refusal::MissingMetrics(metrics) = refusal {
            missing.extend(metrics.iter().copied());
        }
    }
    if missing.is_empty() {
        return refusals
            .first()
            .map(ToString::to_string)
            .unwrap_or_default();
    }
    format!(
        "{}\nCollect them with:\n  {}\nA report that has them is exported with:\n  ncu --import REPORT {} > profile.csv",
        Refusal::MissingMetrics(missing.into_iter().collect()),
        ncu::collect_command(),
        ncu::EXPORT_ARGUMENTS.join(" ")
    )
}
