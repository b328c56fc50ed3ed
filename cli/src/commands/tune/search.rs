//! The searches of several kernels on a GPU, and what they leave.

use std::time::Instant;

use foresight_analysis::tune::live::{self, Options, Shapes, Tuned, Tuner, Weight};
use foresight_models::profile::demangle;
use foresight_reports::Table;
use foresight_reports::units::{duration, percent};
use foresight_runners::codelet::Codelet;
use foresight_runners::process;
use foresight_workloads::manifest::Tunable;
use serde_json::{Value, json};

use super::{Args, failure};
use crate::Failure;
use crate::output::{save_page, significant};

/// On a cluster, so many kernels are searched side by side.
const QUEUED_SEARCHES: usize = 16;

pub(super) enum Target {
    Codelet(Box<Codelet>),
    Source(Box<Tunable>),
}

impl Target {
    /// The same for a kernel that the command line names twice.
    pub(super) fn identity(&self, size: &str) -> (String, String) {
        let content = match self {
            Self::Codelet(codelet) => codelet.digest().into(),
            Self::Source(tunable) => tunable.original().hash(size),
        };
        (self.name().into(), content)
    }

    fn codelet(&self) -> Option<&Codelet> {
        match self {
            Self::Codelet(codelet) => Some(codelet),
            Self::Source(_) => None,
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Codelet(codelet) => codelet.name(),
            Self::Source(tunable) => &tunable.original().name,
        }
    }
}

/// Each target with what came of it, in the order given.
pub(super) struct Searched<'a> {
    results: Vec<(&'a Target, Result<Tuned, String>)>,
    wall_s: f64,
}

/// Searches the heaviest codelets first, and at the greatest length.
pub(super) fn run<'a>(
    args: &Args,
    tuner: &Tuner,
    targets: &'a [Target],
    options: &Options,
) -> Searched<'a> {
    let started = Instant::now();
    let weights = weigh(tuner, targets, options);
    let tune = |place: usize| {
        let target = &targets[place];
        let tuned = match (target, weights[place]) {
            (Target::Codelet(codelet), Some(weight)) => {
                live::tune_weighed(tuner, codelet, options, weight)
            }
            (Target::Codelet(codelet), None) => live::tune_codelet(tuner, codelet, options),
            (Target::Source(tunable), _) => {
                live::tune_source(tuner, tunable, &args.live.on_card.size, options)
            }
        };
        process::exit_if_interrupted();
        report(target.name(), &tuned);
        tuned.map_err(|error| error.to_string())
    };
    let mut order = Vec::from_iter(0..targets.len());
    let time_ns = |place: usize| weights[place].map_or(0.0, |weight| weight.time_ns);
    order.sort_by(|&a, &b| time_ns(b).total_cmp(&time_ns(a)));
    let mut results = Vec::from_iter(
        targets
            .iter()
            .map(|target| (target, Err("the search panicked".into()))),
    );
    for some in order.chunks(if tuner.is_queued() {
        QUEUED_SEARCHES
    } else {
        1
    }) {
        std::thread::scope(|scope| {
            let searches = some
                .iter()
                .map(|&place| (place, scope.spawn(move || tune(place))));
            for (place, search) in Vec::from_iter(searches) {
                if let Ok(result) = search.join() {
                    results[place].1 = result;
                }
            }
        });
    }
    let wall_s = started.elapsed().as_secs_f64();
    Searched { results, wall_s }
}

/// Each codelet's weight, which is also said.
fn weigh(tuner: &Tuner, targets: &[Target], options: &Options) -> Vec<Option<Weight>> {
    let codelets = Vec::from_iter(targets.iter().filter_map(Target::codelet));
    let weights = live::weigh(tuner, &codelets, options);
    process::exit_if_interrupted();
    let all_ns: f64 = weights.iter().map(|weight| weight.time_ns).sum();
    if all_ns > 0.0 {
        eprintln!(
            "at their replayed times, the codelets' launches make up {} of the recorded run",
            duration(all_ns)
        );
        for (
            codelet,
            Weight {
                time_ns, budget, ..
            },
        ) in codelets.iter().zip(&weights)
        {
            let (name, share) = (codelet.name(), percent(time_ns / all_ns));
            eprintln!("{name}: {share} of that, and up to {budget} candidates");
        }
    }
    let mut weights = weights.into_iter();
    let own = |target: &Target| target.codelet().and_then(|_| weights.next());
    targets.iter().map(own).collect()
}

impl Searched<'_> {
    pub(super) fn untuned(&self) -> usize {
        let failed = self.results.iter().filter(|(_, result)| result.is_err());
        failed.count()
    }

    pub(super) fn rows(&self) -> Table {
        let mut rows = Table::with_columns(COLUMNS);
        for (target, result) in &self.results {
            rows.push(row(target, result));
        }
        rows
    }

    /// Writes the winning shapes and the page. A run that tuned nothing leaves an earlier one's.
    pub(super) fn save(&self, args: &Args, tuner: &Tuner) -> Result<Shapes, Failure> {
        let (mut shapes, mut tuned, mut untuned) = (tuner.shapes(), Vec::new(), Vec::new());
        for (target, result) in &self.results {
            match result {
                Ok(one) => {
                    if let Some((codelet, winner)) = target.codelet().zip(one.winner.as_ref()) {
                        shapes.add(codelet, winner.launch);
                    }
                    tuned.push(one.clone());
                }
                Err(problem) => untuned.push((target.name().to_owned(), problem.clone())),
            }
        }
        if !tuned.is_empty() {
            shapes.save().map_err(failure)?;
            let usual = args.live.on_card.out.join("tuning.html");
            let path = args.html.as_ref().unwrap_or(&usual);
            let subject = format!("on {}, seed {}", tuner.gpu().name, args.seed);
            save_page(path, &live::page(&subject, &tuned, &untuned))?;
            let (measured, wall_s) = (tuner.measured(), self.wall_s);
            eprintln!(
                "{measured} new measurements in {wall_s:.1} s; the page is {}",
                path.display()
            );
        }
        Ok(shapes)
    }
}

fn report(name: &str, tuned: &Result<Tuned, live::TuningError>) {
    match tuned {
        Err(error) => eprintln!("{name}: not tuned: {error}"),
        Ok(tuned) => {
            for warning in &tuned.warnings {
                eprintln!("warning: {name}: {warning}");
            }
            let ending = tuned
                .winner
                .as_ref()
                .map_or("the original is kept".into(), |winner| {
                    let parameters = tuned.space.describe(winner.candidate);
                    format!(
                        "{:.3} times as fast with {parameters}",
                        winner.confirmation.speed_up()
                    )
                });
            eprintln!(
                "{name}: {} candidates tried, and {ending}",
                tuned.trials.len()
            );
        }
    }
}

const COLUMNS: [&str; 13] = [
    "name",
    "kernel",
    "evaluations",
    "failed",
    "candidates",
    "original_time_ms",
    "best_time_ms",
    "speed_up",
    "tuning_s",
    "parameters",
    "problem",
    "near_best_evaluation",
    "rank_correlation",
];

fn row(target: &Target, result: &Result<Tuned, String>) -> [Value; COLUMNS.len()] {
    let tuned = match result {
        Ok(tuned) => tuned,
        Err(problem) => {
            return COLUMNS.map(|column| match column {
                "name" => json!(target.name()),
                "problem" => json!(problem),
                _ => Value::Null,
            });
        }
    };
    let (best, original_ns, best_ns) = match &tuned.winner {
        Some(winner) => (
            winner.candidate,
            winner.confirmation.original_ns,
            winner.confirmation.candidate_ns,
        ),
        None => (tuned.original, tuned.original_ns, tuned.original_ns),
    };
    [
        json!(tuned.name),
        json!(demangle(&tuned.kernel)),
        json!(tuned.trials.len()),
        json!(tuned.failures.len()),
        json!(tuned.space.size()),
        significant(original_ns / 1e6, 5),
        significant(best_ns / 1e6, 5),
        significant(original_ns / best_ns, 4),
        significant(tuned.cost_s, 3),
        json!(tuned.space.describe(best)),
        Value::Null,
        json!(tuned.near_best_evaluation()),
        (tuned.rank_correlation()).map_or(Value::Null, |value| significant(value, 3)),
    ]
}
