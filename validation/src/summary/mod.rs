//! The figures of a run. The rules of evidence decide here which cases enter which figure.

mod compare;
mod group;
mod speed;
pub(crate) mod traced;

use foresight_models::gpu::catalog::NINE;
use foresight_workloads::recorded::{Match, TruthKind};
use rayon::prelude::*;
use serde::Serialize;

pub use compare::{Comparison, SIGNIFICANCE_LEVEL};
pub use group::{Accuracy, Group, Makeup, Score, Weight};
pub use speed::{ModelSpeed, Speed, SpeedRatio};

use crate::{CaseKey, CaseResult, Outcome, Results, Role};

/// Every figure that a run reports.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub models: Vec<String>,
    /// The plain mean of the GPUs' figures in `by_gpu`, over those of the nine that were scored.
    pub mean: Option<Group>,
    /// The same, on cases where one kernel ran on both GPUs.
    pub mean_same_kernel: Option<Group>,
    /// The same, on times that others published.
    pub mean_published: Option<Group>,
    /// Whole cards only: a partition is another configuration, and there are many to a card.
    pub by_gpu: Vec<Group>,
    pub by_truth: Vec<Group>,
    pub by_set: Vec<Group>,
    /// Whole cards, with no kinds of truth or match mixed.
    pub by_gpu_and_set: Vec<Group>,
    /// Partitions and other changed configurations, by source and target.
    pub by_configuration: Vec<Group>,
    /// Cases that stay out of every figure above: sets' floors, and targets that are their source.
    pub floors: Vec<Group>,
    pub own_source: Vec<Group>,
    /// Ever fewer cases, each shared by more models.
    pub like_for_like: Vec<Group>,
    /// The cases that the models which read traces were given.
    pub traced: Vec<Group>,
    pub comparisons: Vec<Comparison>,
    pub failures: Vec<Failure>,
    pub speed: Speed,
}

/// A case that a model should have predicted and did not.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    #[serde(flatten)]
    pub case: CaseKey,
    pub model: String,
    pub reason: String,
}

impl Summary {
    pub fn of(results: &Results) -> Self {
        let models = &results.models;
        let all: Vec<_> = results.cases.iter().collect();
        let scored = only(&all, |case| case.role == Role::Scored);
        let whole = only(&scored, |case| case.key.config.is_empty());
        let changed = only(&scored, |case| !case.key.config.is_empty());
        let nine = only(&whole, |case| NINE.contains(&&*case.key.gpu));

        let levels = compare::Level::all(&scored, models.len());

        let mean = |name: &str, cases: &[&CaseResult]| {
            (!cases.is_empty()).then(|| Group::new(name, Weight::Gpu, cases, models))
        };
        let gpu_and_set = |cases: &[&CaseResult]| {
            let name = |case: &CaseResult| format!("{} on {}", case.key.set, case.key.gpu);
            Group::split(
                cases,
                models,
                |case| (gpu_order(case), &case.key.set, kinds(case)),
                name,
            )
        };
        let truth_name =
            |case: &CaseResult| case.key.truth.map_or("", TruthKind::as_str).to_owned();
        let Makeup { gpus, truths, .. } = Makeup::of(&nine);
        // That name is kept for the figure against hardware.
        let mean_name = match gpus.len() {
            count if count == NINE.len() && !truths.contains(&TruthKind::Simulated) => {
                "mean of the nine".into()
            }
            1 => "mean of 1 GPU".into(),
            count => format!("mean of {count} GPUs"),
        };
        Self {
            models: models.clone(),
            mean: mean(&mean_name, &nine),
            mean_same_kernel: mean(
                "same kernel only",
                &only(&nine, |case| kinds(case).1 == Some(Match::Kernel)),
            ),
            mean_published: mean(
                "published only",
                &only(&nine, |case| case.key.truth == Some(TruthKind::Published)),
            ),
            by_gpu: Group::split(&whole, models, gpu_order, |case| case.key.gpu.clone()),
            by_truth: Group::split(&scored, models, kinds, truth_name),
            by_set: Group::split(
                &scored,
                models,
                |case| (&case.key.set, kinds(case)),
                |case| case.key.set.clone(),
            ),
            by_gpu_and_set: gpu_and_set(&whole),
            by_configuration: by_configuration(&changed, models),
            floors: gpu_and_set(&only(&all, |case| case.role == Role::Floor)),
            own_source: gpu_and_set(&only(&all, |case| case.role == Role::OwnSource)),
            like_for_like: levels.iter().map(|level| level.group(models)).collect(),
            traced: traced::groups(&scored, models),
            comparisons: comparisons(&nine, &scored, models),
            failures: failures(results),
            speed: Speed::of(&all, &levels, models),
        }
    }

    /// All partitions together, by kind of match.
    pub fn partitions(&self) -> impl Iterator<Item = &Group> {
        self.by_truth
            .iter()
            .filter(|group| group.makeup.truths.contains(&TruthKind::Partition))
    }

    /// The mean of the GPUs, and those that stand beside it.
    pub fn means(&self) -> impl Iterator<Item = &Group> {
        [&self.mean, &self.mean_same_kernel, &self.mean_published]
            .into_iter()
            .flatten()
    }
}

fn only<'a>(cases: &[&'a CaseResult], keep: impl Fn(&CaseResult) -> bool) -> Vec<&'a CaseResult> {
    cases.iter().copied().filter(|case| keep(case)).collect()
}

/// The nine in their usual order, then any other by name.
fn gpu_order(case: &CaseResult) -> (usize, &str) {
    let gpu = case.key.gpu.as_str();
    (
        NINE.iter()
            .position(|name| *name == gpu)
            .unwrap_or(NINE.len()),
        gpu,
    )
}

fn kinds(case: &CaseResult) -> (Option<TruthKind>, Option<Match>) {
    (
        case.key.truth,
        case.truth.as_ref().map(|truth| truth.matching),
    )
}

fn by_configuration(cases: &[&CaseResult], models: &[String]) -> Vec<Group> {
    let name = |CaseResult { key, .. }: &CaseResult| {
        format!("{} {} from {}", key.gpu, key.config, key.source)
    };
    // By length first, so that sm_count=80 comes before sm_count=112.
    Group::split(
        cases,
        models,
        |case| {
            (
                gpu_order(case),
                &case.key.source,
                case.key.config.len(),
                &case.key.config,
            )
        },
        name,
    )
}

/// Every pair of models, on whole cards with GPUs weighing alike, and on each kind of truth.
fn comparisons(nine: &[&CaseResult], scored: &[&CaseResult], models: &[String]) -> Vec<Comparison> {
    let mut scopes = vec![("mean of GPUs", Weight::Gpu, nine.to_vec())];
    for truth in Makeup::of(scored).truths {
        scopes.push((
            truth.as_str(),
            Weight::Case,
            only(scored, |case| case.key.truth == Some(truth)),
        ));
    }
    let compare = |pair| {
        scopes.iter().filter_map(move |(scope, weight, cases)| {
            Comparison::new(scope, *weight, cases, models, pair)
        })
    };
    compare::pairs(models.len())
        .into_par_iter()
        .flat_map_iter(compare)
        .collect()
}

fn failures(results: &Results) -> Vec<Failure> {
    let mut failures = Vec::new();
    for case in &results.cases {
        for (model, outcome) in results.models.iter().zip(&case.outcomes) {
            if let Outcome::Failed(reason) = outcome {
                failures.push(Failure {
                    case: case.key.clone(),
                    model: model.clone(),
                    reason: reason.clone(),
                });
            }
        }
    }
    failures
}
