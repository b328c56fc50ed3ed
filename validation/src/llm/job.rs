//! The embedded LLM jobs, as cases.

use std::collections::HashMap;
use std::sync::LazyLock;

use foresight_models::gpu::catalog;
use foresight_workloads::recorded::inference::{self, PublishedJob};
use foresight_workloads::recorded::runs::{self, MeasuredRun};
use foresight_workloads::recorded::{
    Config, FULL_SIZE, Match, MeasuredTime, TruthClocks, TruthKind,
};

use crate::{CaseKey, CaseResult, Role, Selection};

/// The set of jobs that are predicted from a model's dimensions. The name of every set of jobs
/// begins with it, and as a pattern it selects them all.
pub(crate) const SET: &str = "llm";
/// The set of jobs that are composed from a timeline and its profiles.
pub(crate) const RUNS_SET: &str = "llm-runs";

/// The origin of the jobs that this project timed.
const OUR_VLLM: &str = "vllm";

/// What a job is predicted from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Input {
    Dimensions(&'static PublishedJob),
    Timeline(&'static MeasuredRun),
}

/// A whole job on one configuration, and its time from end to end.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LlmCase<'a> {
    pub(super) input: Input,
    pub(crate) truth: &'a MeasuredTime,
}

/// Every embedded job, with its recorded time.
pub(crate) fn embedded() -> impl Iterator<Item = LlmCase<'static>> {
    static JOBS: LazyLock<Vec<(Input, MeasuredTime)>> = LazyLock::new(|| {
        let published = inference::published().iter();
        let mut jobs: Vec<_> = (published.map(|job| (Input::Dimensions(job), published_time(job))))
            .chain((runs::measured().iter()).map(|run| (Input::Timeline(run), measured_time(run))))
            .collect();
        // A job that was timed again is a case of its own.
        let mut counts = HashMap::new();
        for (_, t) in &mut jobs {
            let job = format!("{} {} {} {} {}", t.set, t.workload, t.size, t.gpu, t.config);
            if let repeat @ 2.. = *counts.entry(job).and_modify(|n| *n += 1).or_insert(1) {
                t.size += &format!("#{repeat}");
            }
        }
        jobs
    });
    JOBS.iter().map(|(input, truth)| LlmCase {
        input: *input,
        truth,
    })
}

fn published_time(job: &PublishedJob) -> MeasuredTime {
    MeasuredTime {
        set: SET.into(),
        workload: job.model.clone(),
        // `8 × (1024 + 32)` is `8x1024x32`.
        size: (job.label.replace([' ', '(', ')'], "")).replace(['×', '+'], "x"),
        gpu: job.gpu.clone(),
        clocks: TruthClocks::Unknown,
        truth: if job.origin == OUR_VLLM {
            TruthKind::Measured
        } else {
            TruthKind::Published
        },
        matching: Match::Operator,
        time_ns: job.total_s * 1e9,
        timer: "host".into(),
        origin: job.origin.clone(),
        ..MeasuredTime::default()
    }
}

fn measured_time(run: &MeasuredRun) -> MeasuredTime {
    MeasuredTime {
        set: RUNS_SET.into(),
        workload: run.workload.clone(),
        size: FULL_SIZE.into(),
        gpu: run.gpu.clone(),
        config: run.sm_count.map(Config::partition).unwrap_or_default(),
        truth: (run.sm_count).map_or(TruthKind::Measured, |_| TruthKind::Partition),
        time_ns: run.total_ns,
        timer: "host".into(),
        origin: RUNS_SET.into(),
        ..MeasuredTime::default()
    }
}

impl LlmCase<'_> {
    /// A changed description of a GPU does not select it, since the catalog's is what is predicted.
    /// All the nine select the published jobs of every GPU.
    pub(crate) fn is_in(&self, selection: &Selection) -> bool {
        let MeasuredTime {
            set, workload, gpu, ..
        } = self.truth;
        let has_gpu = selection
            .gpu(gpu)
            .is_some_and(|own| catalog::get(gpu).is_ok_and(|gpu| gpu == own));
        let has_all = (catalog::NINE.iter()).all(|name| selection.gpu(name).is_some());
        (has_gpu || (has_all && matches!(self.input, Input::Dimensions(_))))
            && (selection.includes(set, workload) || selection.includes(SET, workload))
    }

    /// Whether `time` is of this job.
    pub(crate) fn is_timed_by(&self, time: &MeasuredTime) -> bool {
        let own = self.truth;
        (&own.set, &own.workload, &own.size) == (&time.set, &time.workload, &time.size)
            && own.gpu.eq_ignore_ascii_case(&time.gpu)
            && own.config == time.config
            && own.clocks.predicted_at() == time.clocks.predicted_at()
    }

    pub(crate) fn key(&self) -> CaseKey {
        let (source, gpu) = match self.input {
            Input::Dimensions(job) => ("", &job.gpu),
            Input::Timeline(run) => (&*runs::source().name, &run.gpu),
        };
        CaseKey {
            set: self.truth.set.clone(),
            workload: self.truth.workload.clone(),
            kernel: String::new(),
            size: self.truth.size.clone(),
            source: source.into(),
            gpu: gpu.clone(),
            config: self.truth.config.to_string(),
            clocks: self.truth.clocks,
            truth: Some(self.truth.truth),
        }
    }

    /// The case with no outcomes yet. Its program is the language model.
    pub(crate) fn result(&self) -> CaseResult {
        let (label, program, is_source) = match self.input {
            Input::Dimensions(job) => (&*job.label, &*job.model, false),
            Input::Timeline(run) => {
                let program = run.workload.rsplit_once('-').unwrap_or_default().0;
                ("", program, run.is_on_source())
            }
        };
        CaseResult {
            key: self.key(),
            kernel_name: label.into(),
            program: program.into(),
            role: if is_source {
                Role::OwnSource
            } else {
                Role::Scored
            },
            truth: Some(self.truth.into()),
            outcomes: Vec::new(),
            parts: Vec::new(),
        }
    }
}
