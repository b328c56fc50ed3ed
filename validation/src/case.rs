//! A case: one launch, from one source GPU to one configuration.

use std::sync::Arc;

use foresight_models::counters::Counters;
use foresight_models::gpu::catalog::NINE;
use foresight_models::gpu::{Clocks, Gpu};
use foresight_models::model::{Evidence, Target};
use foresight_models::profile::{Launch, Metric};
use foresight_workloads::recorded::{
    Config, FULL_SIZE, MeasuredTime, TruthClocks, TruthKind, program_of,
};
use serde::Serialize;

/// Published FP8 GEMMs ran in another library than ours. On the source GPU that is the only
/// difference, so these rows measure it and not a model.
const FLOOR: (&str, &str) = ("fp8gemm", "h100");

/// Sets that count in no figure of the nine: those that are there for other cards, and whole networks.
pub(crate) const SETS_APART: [&str; 5] = [
    "autotune",
    "bf16gemm",
    "kernelbench",
    "ncu-samples",
    "networks",
];

/// How results name a profile's card: `h200`, or `h200.32-sms` for a further profile from it.
pub(crate) fn source_name(gpu: &Gpu, tag: &str) -> String {
    match tag {
        "" => gpu.name.clone(),
        tag => format!("{}.{tag}", gpu.name),
    }
}

/// A profiled launch. It holds no truth, so it is all that a model may be shown.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Subject<'a> {
    /// The workload set.
    pub set: &'a str,
    /// The launch and its counters; of a whole program, its longest launch.
    pub launch: &'a Launch,
    /// Set for a whole program: the launches of its profile, among which are its own.
    pub(crate) program_among: Option<&'a [Launch]>,
    /// The GPU that it was profiled on.
    pub source: &'a Gpu,
    /// What tells its profile from the set's own on that GPU, if it is a further one.
    pub tag: &'a str,
    /// The clocks that it was profiled at, if they are known.
    pub clocks: Option<Clocks>,
}

impl<'a> Subject<'a> {
    /// The workload's name.
    pub fn workload(&self) -> &'a str {
        &self.launch.workload
    }

    /// The name of the workload's size.
    pub fn size(&self) -> &'a str {
        match self.launch.size.as_str() {
            "" => FULL_SIZE,
            size => size,
        }
    }

    /// The unit of resampling and of cross-validation.
    pub fn program(&self) -> &'a str {
        program_of(self.set, self.workload())
    }

    /// The launch, or each launch of a whole program.
    pub fn launches(&self) -> Vec<Self> {
        let Some(launches) = self.program_among else {
            return vec![*self];
        };
        let each = launches.iter().map(|launch| Self {
            launch,
            program_among: None,
            ..*self
        });
        each.filter(|one| (one.workload(), one.size()) == (self.workload(), self.size()))
            .collect()
    }

    /// The SMs that it was profiled on.
    fn sm_count(&self) -> u32 {
        let (own, card) = (
            self.launch.counters.get(Metric::LaunchSmCount),
            self.source.parameters.sm_count,
        );
        own.filter(|&own| own >= 1.0)
            .map_or(card, |own| card.min(own as u32))
    }

    /// Whether it was profiled on only some of its card's SMs.
    pub fn is_partition(&self) -> bool {
        self.sm_count() < self.source.parameters.sm_count
    }

    /// Whether `time` is worth predicting from it. A further profile is for whole cards, and one
    /// from a partition for its own card.
    pub(crate) fn is_for(&self, time: &MeasuredTime) -> bool {
        self.tag.is_empty()
            || time.config.settings().is_empty()
                && (!self.is_partition() || time.gpu == self.source.name)
    }

    /// What tells it from any other subject.
    pub(crate) fn identity(&self) -> (*const Launch, bool) {
        (self.launch, self.program_among.is_some())
    }

    /// What a model reads, with the launch's program held out of any fit.
    pub fn evidence(&self) -> Evidence<'a> {
        let mut evidence = Evidence::from_profile(self.launch, self.source);
        evidence.held_out_program = Some(self.program());
        evidence
    }
}

/// Something to predict, and the time to score the prediction against.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Case<'a> {
    /// What a model is shown.
    pub subject: Subject<'a>,
    /// The kernel as the truth spells it.
    pub(crate) kernel: &'a str,
    /// The target GPU, with `config` applied.
    pub gpu: Arc<Gpu>,
    /// What was changed on the target GPU.
    pub config: Config,
    /// The target's clocks.
    pub clocks: TruthClocks,
    /// Absent for a GPU that nobody has measured.
    pub truth: Option<&'a MeasuredTime>,
    /// The launch's counters on the target: those of its time, or else of a profile taken there.
    pub(crate) true_counters: Counters,
}

impl Case<'_> {
    /// What a model is asked for.
    pub fn target(&self) -> Target<'_> {
        Target::new(&self.gpu, self.clocks.predicted_at())
    }

    /// Whether the case counts.
    pub fn role(&self) -> Role {
        // A profile at unknown clocks may have been taken at the target's.
        let is_source = self.gpu.name == self.subject.source.name
            && self
                .subject
                .clocks
                .is_none_or(|clocks| clocks == self.clocks.predicted_at())
            && self.gpu.parameters.sm_count == self.subject.sm_count()
            && self
                .config
                .settings()
                .iter()
                .all(|setting| setting.parameter == "sm_count");
        let is_apart = !self.subject.tag.is_empty()
            || SETS_APART.contains(&self.subject.set) && NINE.contains(&&*self.gpu.name)
            || (self.config.settings().iter()).any(|setting| setting.parameter == "l2_mib");
        match self.truth {
            None => Role::NoTruth,
            Some(truth)
                if truth.truth == TruthKind::Published
                    && self.subject.tag.is_empty()
                    && (self.subject.set, &*self.gpu.name) == FLOOR =>
            {
                Role::Floor
            }
            Some(_) if is_source => Role::OwnSource,
            Some(_) if is_apart => Role::Apart,
            Some(_) => Role::Scored,
        }
    }

    /// Its key in `results.csv`.
    pub fn key(&self) -> CaseKey {
        let subject = &self.subject;
        CaseKey {
            set: subject.set.into(),
            workload: subject.workload().into(),
            kernel: self.kernel.into(),
            size: subject.size().into(),
            source: source_name(subject.source, subject.tag),
            gpu: self.gpu.name.clone(),
            config: self.config.to_string(),
            clocks: self.clocks,
            truth: self.truth.map(|truth| truth.truth),
        }
    }
}

/// Whether a case counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It counts in error figures.
    Scored,
    /// It is scored in a table of its own, and counts in no mean: it is from a further profile, of a
    /// smaller L2, or of a set that is not for the nine.
    Apart,
    /// The target is the configuration that was profiled, so the answer is in the profile.
    OwnSource,
    /// It shows the least error that its set allows.
    Floor,
    /// There is no time to compare with.
    NoTruth,
}

impl Role {
    pub(crate) const ALL: [Self; 5] = [
        Self::Scored,
        Self::Apart,
        Self::OwnSource,
        Self::Floor,
        Self::NoTruth,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Scored => "scored",
            Self::Apart => "apart",
            Self::OwnSource => "own-source",
            Self::Floor => "floor",
            Self::NoTruth => "no-truth",
        }
    }
}

/// What tells one case from another, in any run.
#[expect(missing_docs, reason = "the fields are the columns of `results.csv`")]
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct CaseKey {
    pub set: String,
    pub workload: String,
    /// As the truth spells it: empty for a workload's only kernel.
    pub kernel: String,
    pub size: String,
    pub source: String,
    pub gpu: String,
    pub config: String,
    pub clocks: TruthClocks,
    pub truth: Option<TruthKind>,
}
