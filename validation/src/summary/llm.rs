//! ForeSight's errors on whole LLM jobs, as `runs` and `inference` of `summary.json` have them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foresight_models::llm::HostCosts;
use foresight_workloads::recorded::origins;
use serde::Serialize;

use crate::llm::{RUNS_SET, SET};
use crate::results::Part;
use crate::stats::{error_percent, mean};
use crate::{CaseResult, FORESIGHT, Results, Role};

/// A job that ForeSight predicted.
#[derive(Clone, Copy)]
struct Scored<'a> {
    case: &'a CaseResult,
    total: Part,
    covered: bool,
}

fn scored<'a>(results: &'a Results, set: &str) -> Vec<Scored<'a>> {
    let score = |case: &'a CaseResult| {
        let predicted = case.predicted(results.place(FORESIGHT)?)?;
        let truth_ns = case.truth.as_ref()?.time_ns;
        Some(Scored {
            case,
            total: Part {
                name: "total",
                truth_ns,
                predicted_ns: predicted.time_ns,
            },
            covered: predicted.covers(truth_ns) == Some(true),
        })
    };
    let jobs = results.llm_jobs.iter().filter(|case| case.key.set == set);
    jobs.filter_map(score).collect()
}

fn grouped<'a, K: Ord>(
    jobs: &[Scored<'a>],
    key: impl Fn(&'a CaseResult) -> K,
) -> BTreeMap<K, Vec<Scored<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for job in jobs {
        groups.entry(key(job.case)).or_default().push(*job);
    }
    groups
}

/// The errors of some jobs' total times.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Errors {
    pub(crate) name: String,
    pub(crate) cases: usize,
    pub(crate) mape_percent: f64,
    pub(crate) bias_percent: f64,
    pub(crate) worst_percent: f64,
}

impl Errors {
    fn of(name: String, jobs: &[Scored]) -> Option<Self> {
        let errors = || jobs.iter().map(|job| job.total.error_percent());
        Some(Self {
            name,
            cases: jobs.len(),
            mape_percent: mean(errors().map(f64::abs))?,
            bias_percent: mean(errors())?,
            worst_percent: errors().max_by(|a, b| a.abs().total_cmp(&b.abs()))?,
        })
    }
}

/// The jobs that are composed from a real run.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Runs {
    /// Over every case but those whose target is their source.
    pub(crate) overall: RunErrors,
    pub(crate) by_configuration: Vec<RunErrors>,
    /// The source itself: what is left of tracing and of the noise between runs, with the host's pace set there.
    pub(crate) own_source: Option<RunErrors>,
    pub(crate) cases: Vec<ComposedRun>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct RunErrors {
    #[serde(flatten)]
    pub(crate) errors: Errors,
    /// Each part's times, summed over the cases.
    pub(crate) parts: BTreeMap<&'static str, Nanoseconds>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct ComposedRun {
    workload: String,
    gpu: String,
    sm_count: Option<u32>,
    total: Nanoseconds,
    covered: bool,
    parts: BTreeMap<&'static str, Nanoseconds>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub(crate) struct Nanoseconds {
    pub(crate) measured_ns: f64,
    predicted_ns: f64,
}

impl Nanoseconds {
    fn sums<'a>(parts: impl IntoIterator<Item = &'a Part>) -> BTreeMap<&'static str, Self> {
        let mut sums = BTreeMap::<_, Self>::new();
        for part in parts {
            let sum = sums.entry(part.name).or_default();
            sum.measured_ns += part.truth_ns;
            sum.predicted_ns += part.predicted_ns;
        }
        sums
    }

    pub(crate) fn error_percent(&self) -> f64 {
        error_percent(self.predicted_ns, self.measured_ns)
    }
}

fn sm_count(case: &CaseResult) -> Option<u32> {
    case.key.config.strip_prefix("sm_count=")?.parse().ok()
}

/// `h200, 80 SMs`.
pub(crate) fn configuration(case: &CaseResult) -> String {
    let sms = sm_count(case).map(|count| format!(", {count} SMs"));
    case.key.gpu.clone() + &sms.unwrap_or_default()
}

impl Runs {
    pub(crate) fn of(results: &Results) -> Option<Self> {
        let all = scored(results, RUNS_SET);
        let (others, own): (Vec<_>, Vec<_>) =
            all.iter().partition(|job| job.case.role == Role::Scored);
        let errors = |name, jobs: &[Scored]| {
            Some(RunErrors {
                errors: Errors::of(name, jobs)?,
                parts: Nanoseconds::sums(jobs.iter().flat_map(|job| &job.case.parts)),
            })
        };
        let groups = grouped(&others, |case| (&case.key.gpu, sm_count(case).map(Reverse)));
        let run = |job: &Scored| ComposedRun {
            workload: job.case.key.workload.clone(),
            gpu: job.case.key.gpu.clone(),
            sm_count: sm_count(job.case),
            total: Nanoseconds {
                measured_ns: job.total.truth_ns,
                predicted_ns: job.total.predicted_ns,
            },
            covered: job.covered,
            parts: Nanoseconds::sums(&job.case.parts),
        };
        Some(Self {
            overall: errors("all".into(), &others)?,
            by_configuration: (groups.values())
                .filter_map(|jobs| errors(configuration(jobs[0].case), jobs))
                .collect(),
            own_source: (own.first())
                .and_then(|job| errors(format!("{}, the source", job.case.key.gpu), &own)),
            cases: all.iter().map(run).collect(),
        })
    }
}

/// The jobs that are predicted from their models' dimensions.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Inference {
    pub(crate) overall: JobErrors,
    pub(crate) by_origin: Vec<JobErrors>,
    pub(crate) by_gpu_and_model: Vec<JobErrors>,
    /// The fit to every GPU, which no figure here uses.
    pub(crate) host_costs: Option<HostCosts>,
    jobs: Vec<EstimatedJob>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct JobErrors {
    #[serde(flatten)]
    pub(crate) errors: Errors,
    jobs: usize,
    /// The kinds of truth among them.
    pub(crate) truth: String,
    pub(crate) covered_percent: f64,
    /// Over the jobs whose phases were published.
    pub(crate) prefill_mape_percent: Option<f64>,
    pub(crate) decode_step_mape_percent: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
struct EstimatedJob {
    origin: String,
    model: String,
    gpu: String,
    requests: String,
    total: Seconds,
    prefill: Option<Seconds>,
    decode_step: Option<Seconds>,
    covered: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
struct Seconds {
    published_s: f64,
    predicted_s: f64,
}

/// A job's requests in a few words. Results that were read back have only its size.
pub(crate) fn requests(case: &CaseResult) -> &str {
    match case.kernel_name.as_str() {
        "" => &case.key.size,
        label => label,
    }
}

impl Inference {
    pub(crate) fn of(results: &Results) -> Option<Self> {
        let all = scored(results, SET);
        let part = |job: &Scored, name| job.case.parts.iter().find(|p| p.name == name).copied();
        let errors = |name, jobs: &[Scored]| {
            let parts = |name| jobs.iter().filter_map(move |job| part(job, name));
            let mape = |name| mean(parts(name).map(|part| part.error_percent().abs()));
            let truths = jobs.iter().filter_map(|job| job.case.key.truth);
            Some(JobErrors {
                truth: crate::joined(&BTreeSet::from_iter(truths), " + "),
                errors: Errors::of(name, jobs)?,
                jobs: jobs.len(),
                covered_percent: mean(jobs.iter().map(|job| 100.0 * f64::from(job.covered)))?,
                prefill_mape_percent: mape("prefill"),
                decode_step_mape_percent: mape("decode_step"),
            })
        };
        let by = |name: fn(&CaseResult) -> String| {
            let groups = grouped(&all, name).into_iter();
            groups
                .filter_map(|(name, jobs)| errors(name, &jobs))
                .collect()
        };
        let seconds = |part: Part| Seconds {
            published_s: part.truth_ns / 1e9,
            predicted_s: part.predicted_ns / 1e9,
        };
        let job = |job: &Scored| EstimatedJob {
            origin: job.case.origin().into(),
            model: job.case.key.workload.clone(),
            gpu: job.case.key.gpu.clone(),
            requests: requests(job.case).into(),
            total: seconds(job.total),
            prefill: part(job, "prefill").map(seconds),
            decode_step: part(job, "decode_step").map(seconds),
            covered: job.covered,
        };
        Some(Self {
            overall: errors("all jobs".into(), &all)?,
            by_origin: by(|case| {
                let cited = origins().get(case.origin());
                cited.map_or(case.origin(), |origin| &origin.title).into()
            }),
            by_gpu_and_model: by(|case| format!("{}, {}", case.key.gpu, case.key.workload)),
            host_costs: None,
            jobs: all.iter().map(job).collect(),
        })
    }
}
