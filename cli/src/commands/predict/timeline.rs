//! `predict --timeline`: a whole run, phase by phase.

use std::path::Path;

use anyhow::anyhow;
use foresight_analysis::nsys::open_timeline;
use foresight_models::gpu::Clocks;
use foresight_models::model::{Model, Prediction, Target};
use foresight_models::timeline::{Breakdown, Class, Composer, Spent};
use foresight_reports::Table;
use serde_json::{Value, json};

use super::input::Input;
use super::{Args, summary};
use crate::Outcome;
use crate::output::{Format, Print};
use crate::targets::Card;

const COLUMNS: [&str; 13] = [
    "gpu",
    "model",
    "phase",
    "time_ns",
    "low_ns",
    "high_ns",
    "busy_ns",
    "gaps_ns",
    "host_ns",
    "recorded_ns",
    "bottleneck",
    "note",
    "evidence",
];
/// What an untraced run can take, as a share of the traced one.
const UNTRACED_SHARES: std::ops::Range<f64> = 0.1..1.5;
const PART_COLUMNS: [&str; 6] = ["gpu", "model", "phase", "part", "time_ns", "recorded_ns"];

pub(super) fn run(
    path: &Path,
    input: &Input,
    models: &[&dyn Model],
    gpus: &[Card],
    args: &Args,
    format: Format,
) -> Outcome {
    let timeline =
        open_timeline(path)?.with_untraced_ns(args.untraced.map(|seconds| seconds * 1e9));
    let (joined, recorded) = (input.join(&timeline, path)?, timeline.measured());
    let recorded_s = recorded.total().time_ns() / 1e9;
    if let Some(seconds) = args
        .untraced
        .filter(|s| !UNTRACED_SHARES.contains(&(s / recorded_s)))
    {
        let problem = anyhow!(
            "--untraced {seconds} is far from the {recorded_s:.3} s of {}: it is in seconds, and of the same run",
            path.display()
        );
        return Err(problem.into());
    }
    let columns: &[&str] = if args.explain {
        &PART_COLUMNS
    } else {
        &COLUMNS
    };
    let titles = columns.iter().map(|name| format.title(name));
    let is_sweep = !args.targets.swept().is_empty();
    let mut rows = Table::with_columns(titles.chain(is_sweep.then_some("config")));
    let composers = Vec::from_iter(models.iter().map(|model| joined.prepare(*model, None)));
    let (mut refusals, mut totals) = (Vec::new(), Vec::new());
    for card in gpus {
        // The run was at free clocks, whatever its profile was at.
        let (gpu, clocks) = match (card.described(), joined.source()) {
            (Some(gpu), _) => (gpu.clone(), args.targets.clocks),
            (None, Some(source)) => (source.with(card.config.settings())?, Clocks::Boost),
            (None, None) => return Err(anyhow!("no kernel of the run has a profile").into()),
        };
        let (target, name) = (Target::new(&gpu, clocks), card.name());
        for (model, composer) in models.iter().zip(&composers) {
            let mut push = |phase: &str, mut cells: Vec<Value>| {
                if !args.explain {
                    cells.push(json!(card.evidence()));
                }
                cells.resize(columns.len() - 3, Value::Null);
                let head = [json!(name), json!(model.name()), json!(phase)];
                rows.push(
                    head.into_iter()
                        .chain(cells)
                        .chain([json!(card.config.to_string())]),
                );
            };
            let composed = composer.as_ref().map_err(Clone::clone);
            let composed = composed.and_then(|composer| Ok((composer, composer.compose(&target)?)));
            let whole_run = |composer: &Composer, spent: &Spent| {
                let mut predicted = spent.prediction();
                predicted.operator_level = composer.operator_level(&target);
                predicted
            };
            match &composed {
                Ok((composer, predicted)) => {
                    for (phase, spent, was) in phases(predicted, &recorded) {
                        let tails = match args.explain {
                            true => parts(&spent, &was, format),
                            false => vec![whole(whole_run(composer, &spent), &spent, &was, format)],
                        };
                        tails.into_iter().for_each(|tail| push(phase, tail));
                    }
                }
                Err(refusal) => {
                    let note = [vec![Value::Null; 8], vec![json!(refusal.to_string())]].concat();
                    push("total", if args.explain { Vec::new() } else { note });
                    refusals.push(format!("{} on {name}: {refusal}", model.name()));
                }
            }
            if args.summary.is_wanted() {
                let timed = composed.and_then(|(composer, predicted)| {
                    Ok((
                        whole_run(composer, &predicted.total()),
                        composer.kernels(&target)?.collect(),
                    ))
                });
                totals.push(summary::total(card, timed));
            }
        }
    }
    if refusals.len() == gpus.len() * models.len() {
        return Err(anyhow!(refusals.join("\n")).into());
    }
    for refusal in refusals {
        eprintln!("warning: {refusal}");
    }
    if args.summary.is_wanted() {
        let summary = args.summary("the run of", Some(recorded.total().time_ns()), totals);
        args.summary.give(summary, args.explain, format)?;
    }
    if args.summary.summary {
        return Ok(());
    }
    rows.print(format)
}

/// Each phase and then the whole run, as predicted and as recorded.
fn phases(predicted: &Breakdown, recorded: &Breakdown) -> Vec<(&'static str, Spent, Spent)> {
    let each = recorded
        .phases()
        .map(|(phase, was)| (phase.name(), predicted.phase(phase).clone(), was.clone()));
    each.chain([("total", predicted.total(), recorded.total())])
        .collect()
}

fn whole(predicted: Prediction, spent: &Spent, was: &Spent, format: Format) -> Vec<Value> {
    let (low_ns, high_ns) = predicted.interval_ns.unwrap_or_default();
    let times = [
        predicted.time_ns,
        low_ns,
        high_ns,
        spent.busy_ns(),
        spent.gaps_ns,
        spent.host_ns,
        was.time_ns(),
    ];
    (times.into_iter().map(|ns| format.time(Some(ns))))
        .chain([json!(predicted.bottleneck), json!(predicted.note())])
        .collect()
}

fn parts(spent: &Spent, was: &Spent, format: Format) -> Vec<Vec<Value>> {
    let classes =
        Class::ALL.map(|class| (class.name(), spent.class_ns(class), was.class_ns(class)));
    let idle = [
        ("gaps", spent.gaps_ns, was.gaps_ns),
        ("host", spent.host_ns, was.host_ns),
    ];
    let row = |(part, ns, was_ns): (&str, f64, f64)| {
        vec![
            json!(part),
            format.time(Some(ns)),
            format.time(Some(was_ns)),
        ]
    };
    classes.into_iter().chain(idle).map(row).collect()
}
