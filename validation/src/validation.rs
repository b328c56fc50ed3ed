//! A finished run.

use std::collections::{BTreeMap, HashSet};

use foresight_models::model::Explanation;
use foresight_models::registry;
use rayon::prelude::*;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::models::Skipped;
use crate::present::MAX_BROWSED_CASES;
use crate::provenance::{Provenance, Unmeasured};
use crate::summary::ladder::Ladder;
use crate::summary::llm::{Inference, Runs};
use crate::summary::merged::Merged;
use crate::summary::peer_speed::PeerSpeed;
use crate::summary::{Comparison, Group, other_paths};
use crate::{Case, CaseKey, FORESIGHT, Results, Role, Summary, Unmatched, run};

/// The version of `summary.json`.
pub(crate) const SUMMARY_VERSION: u32 = 1;
/// How many of the worst cases are shown.
const WORST_CASES: usize = 9;

/// All that a run found. As JSON it is `summary.json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Validation {
    pub(crate) version: u32,
    pub(crate) foresight_version: &'static str,
    /// The simulator that stands in for hardware, if one does.
    pub(crate) reference: Option<String>,
    /// The figures.
    #[serde(flatten)]
    pub summary: Summary,
    pub(crate) worst: Vec<Worst>,
    /// The first model's stall stack for each case that the report lists.
    #[serde(skip)]
    pub(crate) stalls: Vec<Option<Explanation>>,
    pub(crate) ablation: Option<Ablation>,
    /// What the models cost on the traced launches, as recorded on one machine.
    pub(crate) peer_speed: Option<PeerSpeed>,
    pub(crate) runs: Option<Runs>,
    pub(crate) inference: Option<Inference>,
    pub(crate) ladder: Option<Ladder>,
    pub(crate) skipped: Vec<Skipped>,
    /// The times that are of no profiled launch.
    pub unmatched: Vec<Unmatched>,
    pub(crate) unmeasured: Vec<Unmeasured>,
    pub(crate) provenance: Provenance,
    /// For each GPU, a digest of the keys of its scored whole-card cases. Like runs have equal ones.
    pub(crate) case_digests: BTreeMap<String, String>,
    /// Set if this is several runs joined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) merged: Option<Merged>,
    /// What the figures are worked out from.
    #[serde(skip)]
    pub results: Results,
}

impl Validation {
    /// All that follows from `results`. `explain` gives the first model's stall stack for a case's index.
    pub(crate) fn of(
        results: Results,
        provenance: Provenance,
        explain: impl Fn(usize) -> Option<Explanation> + Sync,
    ) -> Self {
        let listed = results.cases.len().min(MAX_BROWSED_CASES);
        Self {
            version: SUMMARY_VERSION,
            foresight_version: env!("CARGO_PKG_VERSION"),
            reference: None,
            summary: Summary::of(&results),
            stalls: (0..listed).into_par_iter().map(&explain).collect(),
            worst: Worst::of(&results, explain),
            ablation: None,
            peer_speed: None,
            runs: Runs::of(&results),
            inference: Inference::of(&results),
            ladder: Ladder::of(&results),
            skipped: Vec::new(),
            unmatched: Vec::new(),
            unmeasured: Vec::new(),
            provenance,
            case_digests: case_digests(&results),
            merged: None,
            results,
        }
    }
}

fn case_digests(results: &Results) -> BTreeMap<String, String> {
    let mut digests: BTreeMap<_, Sha256> = BTreeMap::new();
    for key in results.scored().map(|case| &case.key) {
        if key.config.is_empty() {
            let digest = digests.entry(&key.gpu).or_default();
            digest.update(serde_json::to_vec(key).unwrap_or_default());
        }
    }
    let short = |digest: Sha256| format!("{:.16x}", digest.finalize());
    (digests
        .into_iter()
        .map(|(gpu, digest)| (gpu.clone(), short(digest))))
    .collect()
}

/// A case that the run's first model got badly wrong.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Worst {
    #[serde(flatten)]
    pub(crate) case: CaseKey,
    pub(crate) kernel_name: String,
    pub(crate) model: String,
    pub(crate) truth_ns: f64,
    pub(crate) predicted_ns: f64,
    pub(crate) error_percent: f64,
    pub(crate) bottleneck: String,
    #[serde(flatten)]
    pub(crate) explanation: Option<Explanation>,
}

impl Worst {
    /// The largest errors, one to a program so that one cause does not fill the list.
    /// `explain` is given a case's index.
    pub(crate) fn of(
        results: &Results,
        explain: impl Fn(usize) -> Option<Explanation>,
    ) -> Vec<Self> {
        let mut errors: Vec<_> = (results.cases.iter().enumerate())
            .filter(|(_, case)| case.role == Role::Scored)
            .filter_map(|(index, case)| Some((case.error_percent(0)?, index, case)))
            .collect();
        errors.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        let mut seen = HashSet::new();
        errors.retain(|(_, _, case)| seen.insert((&case.key.set, &case.program)));
        let worst = errors.into_iter().take(WORST_CASES);
        let worst = worst.filter_map(|(error_percent, index, case)| {
            let predicted = case.predicted(0)?;
            Some(Self {
                case: case.key.clone(),
                kernel_name: case.kernel_name.clone(),
                model: results.models[0].clone(),
                truth_ns: case.truth.as_ref()?.time_ns,
                predicted_ns: predicted.time_ns,
                error_percent,
                bottleneck: predicted.bottleneck.clone(),
                explanation: explain(index),
            })
        });
        worst.collect()
    }
}

/// ForeSight beside variants of itself that each lack one of its ideas.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Ablation {
    pub(crate) models: Vec<String>,
    /// The means of GPUs, each GPU, and then each set by kind of truth.
    pub(crate) groups: Vec<Group>,
    /// Away from the whole cards of the nine.
    pub(crate) other_paths: Vec<Group>,
    /// The whole model against each variant.
    pub(crate) comparisons: Vec<Comparison>,
}

impl Ablation {
    pub(crate) fn of(cases: &[Case]) -> Option<Self> {
        let variants = [&[registry::by_name(FORESIGHT)?], registry::ablations()].concat();
        let results = run(cases, &variants, &|_| {});
        let summary = Summary::of(&results);
        Some(Self {
            other_paths: other_paths(&results),
            groups: summary
                .means()
                .chain(&summary.by_gpu)
                .chain(&summary.by_set)
                .cloned()
                .collect(),
            comparisons: summary
                .comparisons
                .into_iter()
                .filter(|pair| pair.models[0] == FORESIGHT)
                .collect(),
            models: summary.models,
        })
    }
}
