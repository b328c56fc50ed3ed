//! The figures of a run. The rules of evidence decide here which cases enter which figure.

mod compare;
pub(crate) mod core_set;
pub(crate) mod counters;
mod group;
pub(crate) mod ladder;
pub(crate) mod llm;
pub(crate) mod merged;
pub(crate) mod peer_speed;
pub(crate) mod sampling;
pub(crate) mod speed;
pub(crate) mod traced;

use foresight_models::gpu::catalog::NINE;
use foresight_workloads::recorded::{Match, TruthKind};
use rayon::prelude::*;
use serde::Serialize;

pub(crate) use compare::{Comparison, SIGNIFICANCE_LEVEL};
pub use core_set::CoreSet;
use counters::CounterScores;
pub(crate) use group::Weight;
pub use group::{Accuracy, Group, Makeup, Score};
use group::{gpu_order, only};
use speed::Speed;

use crate::{CaseKey, CaseResult, Outcome, Results, Role};

/// The scope of the paired tests on whole cards.
pub(crate) const MEAN_SCOPE: &str = "mean of GPUs";

/// Every figure that a run reports.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// In the order of every group's scores.
    pub models: Vec<String>,
    /// The plain mean of the GPUs' figures in `by_gpu`, over those of the nine that were scored.
    pub mean: Option<Group>,
    /// The same, on cases where one kernel ran on both GPUs.
    pub mean_same_kernel: Option<Group>,
    /// The same, on times that others published.
    pub mean_published: Option<Group>,
    /// Whole cards only: a partition is another configuration, and there are many to a card.
    pub by_gpu: Vec<Group>,
    /// By kind of truth and of match.
    pub by_truth: Vec<Group>,
    /// By workload set and kind of truth.
    pub by_set: Vec<Group>,
    /// Whole cards, with no kinds of truth or match mixed.
    pub by_gpu_and_set: Vec<Group>,
    /// Partitions and other changed configurations, by source and target.
    pub by_configuration: Vec<Group>,
    /// Whole LLM jobs, by set and kind of truth.
    pub by_llm_set: Vec<Group>,
    /// Cases of [`Role::Apart`], by set and source. They stay out of every figure above.
    pub apart: Vec<Group>,
    /// Sets' floors, which do too.
    pub floors: Vec<Group>,
    /// Targets that are their source. They too stay out of every figure above.
    pub own_source: Vec<Group>,
    /// Ever fewer cases, each shared by more models.
    pub like_for_like: Vec<Group>,
    /// The cases that the models which read traces were given.
    pub traced: Vec<Group>,
    /// Absent if no model that reads traces took part.
    pub core_set: Option<CoreSet>,
    /// On the core set, and then on all scored cases.
    pub(crate) counters: Vec<CounterScores>,
    pub(crate) comparisons: Vec<Comparison>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) speed: Speed,
}

/// A case that a model should have predicted and did not.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Failure {
    #[serde(flatten)]
    pub(crate) case: CaseKey,
    pub(crate) model: String,
    pub(crate) reason: String,
}

impl Summary {
    /// Works out every figure.
    pub fn of(results: &Results) -> Self {
        let models = &results.models;
        let all: Vec<_> = results.cases.iter().collect();
        let scored = only(&all, |case| case.role == Role::Scored);
        let whole = only(&scored, |case| case.key.config.is_empty());
        let changed = only(&scored, |case| !case.key.config.is_empty());
        let nine = only(&whole, |case| NINE.contains(&&*case.key.gpu));

        let core = core_set::cases(&whole, models);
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
        let by_set = |cases: &[&CaseResult]| {
            Group::split(
                cases,
                models,
                |case| (&case.key.set, kinds(case)),
                |case| case.key.set.clone(),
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
            by_set: by_set(&scored),
            by_llm_set: by_set(&Vec::from_iter(
                results
                    .llm_jobs
                    .iter()
                    .filter(|job| job.role == Role::Scored),
            )),
            by_gpu_and_set: gpu_and_set(&whole),
            by_configuration: by_configuration(&changed, models),
            apart: apart(&only(&all, |case| case.role == Role::Apart), models),
            floors: gpu_and_set(&only(&all, |case| case.role == Role::Floor)),
            own_source: gpu_and_set(&only(&all, |case| case.role == Role::OwnSource)),
            like_for_like: levels.iter().map(|level| level.group(models)).collect(),
            traced: traced::groups(&scored, models),
            core_set: CoreSet::of(&core, models),
            counters: [("core set", &core[0]), ("all cases", &scored)]
                .into_iter()
                .flat_map(|(scope, cases)| CounterScores::all(scope, cases, models.len()))
                .collect(),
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

fn kinds(case: &CaseResult) -> (Option<TruthKind>, Option<Match>) {
    (
        case.key.truth,
        case.truth.as_ref().map(|truth| truth.matching),
    )
}

/// Each set from each source, with a smaller L2 by itself.
fn apart(cases: &[&CaseResult], models: &[String]) -> Vec<Group> {
    let has_less_l2 = |case: &CaseResult| case.key.config.contains("l2_mib");
    let name = |case: &CaseResult| {
        let less = if has_less_l2(case) {
            ", smaller L2"
        } else {
            ""
        };
        format!("{} from {}{less}", case.key.set, case.key.source)
    };
    Group::split(cases, models, |case| (has_less_l2(case), name(case)), name)
}

/// The cases away from the whole cards of the nine: partitions by their source, those that stand
/// apart, and each set on the other cards.
pub(crate) fn other_paths(results: &Results) -> Vec<Group> {
    let (all, models) = (Vec::from_iter(&results.cases), &results.models);
    let scored = only(&all, |case| case.role == Role::Scored);
    let partitions = only(&scored, |case| case.key.truth == Some(TruthKind::Partition));
    let source = |case: &CaseResult| format!("partitions from {}", case.key.source);
    let mut groups = Group::split(&partitions, models, source, source);
    groups.extend(apart(&only(&all, |case| case.role == Role::Apart), models));

    let others = only(&scored, |case| !NINE.contains(&&*case.key.gpu));
    let set = |case: &CaseResult| format!("{} on other cards", case.key.set);
    let card = |case: &CaseResult| format!("{} on {}", case.key.set, case.key.gpu);
    for whole in Group::split(&others, models, set, set) {
        let own = only(&others, |case| set(case) == whole.name);
        groups.extend(
            [whole]
                .into_iter()
                .chain(Group::split(&own, models, card, card)),
        );
    }
    groups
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
    let mut scopes = vec![(MEAN_SCOPE, Weight::Gpu, nine.to_vec())];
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
    for case in results.all() {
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
