//! LLM inference against published end-to-end times. These jobs count in no figure of kernels.
//!
//! The engine's host costs are fitted to the same times, so each GPU is predicted with costs that
//! were fitted without it.

mod fit;
mod present;

use std::collections::{BTreeMap, BTreeSet};

use foresight_models::gpu::{Clocks, Setting, catalog};
use foresight_models::llm::{Engine, Estimate, HostCosts, LlmError, Rates, Schedule};
use foresight_models::model::Target;
use foresight_workloads::recorded::inference::{self, PublishedJob};
use foresight_workloads::recorded::runs;
use serde::Serialize;

use crate::Selection;

/// The set's name in `--workloads`, whose workloads are the models and the measured runs.
pub const SET: &str = "llm";

/// Catalog figures that were fitted to a GPU's own published jobs. It is scored with these values
/// from before the fit.
const UNFITTED: [(&str, &str, f64); 1] = [("rtx6000ada", "tensor_clock_mhz", 1440.0)];

/// How well LLM jobs are predicted.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Inference {
    pub overall: Errors,
    pub by_origin: Vec<Errors>,
    pub by_gpu_and_model: Vec<Errors>,
    /// The fit to every GPU, which no figure here uses.
    pub host_costs: HostCosts,
    pub jobs: Vec<Job>,
}

/// One job's published and predicted times.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Job {
    pub origin: String,
    pub model: String,
    pub gpu: String,
    pub requests: String,
    pub total: Times,
    pub prefill: Option<Times>,
    pub decode_step: Option<Times>,
    /// Whether the published total lies in the predicted interval.
    pub covered: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Times {
    pub published_s: f64,
    pub predicted_s: f64,
}

impl Times {
    fn error_percent(self) -> f64 {
        100.0 * (self.predicted_s / self.published_s - 1.0)
    }
}

/// The errors of some jobs: of their total times, unless a field says otherwise.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Errors {
    pub name: String,
    pub jobs: usize,
    pub mape_percent: f64,
    pub bias_percent: f64,
    pub worst_percent: f64,
    pub covered_percent: f64,
    /// Over the jobs whose phases were published.
    pub prefill_mape_percent: Option<f64>,
    pub decode_step_mape_percent: Option<f64>,
}

impl Inference {
    /// The score on every published job.
    pub fn all() -> Self {
        Self::on(|_| true).expect("some jobs are embedded")
    }

    /// The score on the selected jobs, if any are. A selection of all the nine means every GPU.
    pub(crate) fn of(selection: &Selection) -> Option<Self> {
        let is_whole = catalog::NINE
            .iter()
            .all(|name| selection.gpu(name).is_some());
        Self::on(|job| {
            (is_whole || has_own(selection, &job.gpu)) && selection.includes(SET, &job.model)
        })
    }

    fn on(is_wanted: impl Fn(&PublishedJob) -> bool) -> Option<Self> {
        let gpus: BTreeSet<_> = inference::published()
            .iter()
            .filter(|job| is_wanted(job))
            .map(|job| &job.gpu)
            .collect();
        if gpus.is_empty() {
            return None;
        }
        let cases = Case::all().expect("the tests predict every embedded job");
        let mut jobs = Vec::new();
        for gpu in gpus {
            let (own, others): (Vec<_>, Vec<_>) =
                cases.iter().partition(|case| case.job.gpu == *gpu);
            let host = fit::host_costs(others);
            jobs.extend(
                own.iter()
                    .filter(|case| is_wanted(case.job))
                    .map(|case| case.scored(host)),
            );
        }
        let title = |job: &Job| {
            foresight_workloads::recorded::origins()[&job.origin]
                .title
                .clone()
        };
        Some(Self {
            overall: Errors::of("all jobs".into(), &jobs.iter().collect::<Vec<_>>()),
            by_origin: Errors::by(&jobs, title),
            by_gpu_and_model: Errors::by(&jobs, |job| format!("{}, {}", job.gpu, job.model)),
            host_costs: fit::host_costs(&cases),
            jobs,
        })
    }
}

/// The workloads of [`SET`], with repeats.
pub(crate) fn workloads<'a>() -> impl Iterator<Item = &'a str> {
    let models = inference::published().iter().map(|job| job.model.as_str());
    models.chain(runs::measured().iter().map(|run| run.workload.as_str()))
}

/// Whether the catalog GPU `name` is selected. A changed description is not what is predicted
/// here, so its name must not select it.
pub(crate) fn has_own(selection: &Selection, name: &str) -> bool {
    selection
        .gpu(name)
        .is_some_and(|gpu| catalog::get(name).is_ok_and(|own| own == gpu))
}

/// A published job, ready to be predicted with any host costs.
struct Case {
    job: &'static PublishedJob,
    dram_gib: f64,
    rates: Rates,
    /// The estimate with none.
    bare: Estimate,
}

impl Case {
    fn all() -> Result<Vec<Self>, Box<dyn std::error::Error>> {
        let operators = inference::library().prepare()?;
        let case = |job: &'static PublishedJob| {
            let own = UNFITTED.iter().filter(|(gpu, ..)| *gpu == job.gpu);
            let unfitted: Vec<_> = own
                .map(|&(_, name, value)| Setting::new(name, value))
                .collect();
            let gpu = &catalog::get(&job.gpu)?.with(&unfitted)?;
            let (dram_gib, rates) = (
                gpu.parameters.dram_gib,
                operators.rates(&Target::new(gpu, Clocks::Boost))?,
            );
            let bare = estimate(job, dram_gib, &rates, HostCosts::HIDDEN)?;
            Ok(Self {
                job,
                dram_gib,
                rates,
                bare,
            })
        };
        inference::published().iter().map(case).collect()
    }

    fn scored(&self, host: HostCosts) -> Job {
        let job = self.job;
        let estimate = estimate(job, self.dram_gib, &self.rates, host)
            .expect("it fitted with other host costs");
        let times = |published_s, ns: f64| Times {
            published_s,
            predicted_s: ns / 1e9,
        };
        let total = estimate.total().prediction();
        Job {
            origin: job.origin.clone(),
            model: job.model.clone(),
            gpu: job.gpu.clone(),
            requests: job.label.clone(),
            total: times(job.total_s, total.time_ns),
            prefill: job.prefill_s.map(|s| times(s, estimate.prefill.time_ns())),
            decode_step: job
                .decode_step_s
                .zip(estimate.decode_step_ns())
                .map(|(s, ns)| times(s, ns)),
            covered: total
                .interval_ns
                .is_some_and(|(low, high)| (low..=high).contains(&(job.total_s * 1e9))),
        }
    }
}

fn estimate(
    job: &PublishedJob,
    dram_gib: f64,
    rates: &Rates,
    host: HostCosts,
) -> Result<Estimate, LlmError> {
    let mut engine = Engine::default();
    engine.host = host;
    Ok(Schedule::new(&job.decoder, &job.requests, &engine, dram_gib)?.estimate(rates))
}

impl Errors {
    fn by(jobs: &[Job], name: impl Fn(&Job) -> String) -> Vec<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for job in jobs {
            groups.entry(name(job)).or_default().push(job);
        }
        groups
            .into_iter()
            .map(|(name, jobs)| Self::of(name, &jobs))
            .collect()
    }

    fn of(name: String, jobs: &[&Job]) -> Self {
        let mean = |value: &dyn Fn(&Job) -> Option<f64>| {
            let values: Vec<_> = jobs.iter().filter_map(|job| value(job)).collect();
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let of_all = |value: fn(&Job) -> f64| mean(&|job| Some(value(job))).unwrap_or_default();
        let errors = jobs.iter().map(|job| job.total.error_percent());
        Self {
            name,
            jobs: jobs.len(),
            mape_percent: of_all(|job| job.total.error_percent().abs()),
            bias_percent: of_all(|job| job.total.error_percent()),
            worst_percent: errors
                .max_by(|a, b| a.abs().total_cmp(&b.abs()))
                .unwrap_or_default(),
            covered_percent: of_all(|job| 100.0 * f64::from(job.covered)),
            prefill_mape_percent: mean(&|job| Some(job.prefill?.error_percent().abs())),
            decode_step_mape_percent: mean(&|job| Some(job.decode_step?.error_percent().abs())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_jobs_are_predicted_within_the_goal() {
        let overall = Inference::all().overall;
        assert_eq!(overall.jobs, inference::published().len());
        assert!(overall.mape_percent <= 8.5, "{overall:?}");
    }

    #[test]
    fn the_built_in_host_costs_are_as_good_as_a_new_fit() {
        let cases = Case::all().unwrap();
        let mape = |host| {
            let jobs: Vec<_> = cases.iter().map(|case| case.scored(host)).collect();
            Errors::of(String::new(), &jobs.iter().collect::<Vec<_>>()).mape_percent
        };
        let fitted = fit::host_costs(&cases);
        assert!(
            mape(HostCosts::FITTED) < mape(fitted) + 0.5,
            "set HostCosts::FITTED to {fitted:?}"
        );
    }

    #[test]
    fn a_gpu_is_predicted_with_the_costs_of_the_other_gpus() {
        let cases = Case::all().unwrap();
        let without = fit::host_costs(cases.iter().filter(|case| case.job.gpu != "gh200"));
        let first = cases.iter().find(|case| case.job.gpu == "gh200").unwrap();
        assert_ne!(without, fit::host_costs(&cases));
        assert!(Inference::all().jobs.contains(&first.scored(without)));
    }

    #[test]
    fn only_the_selected_gpus_and_workloads_are_scored() {
        let score = |gpu: &str, patterns: &[String]| {
            Inference::of(&Selection::new(catalog::resolve(&[gpu]).unwrap(), patterns).unwrap())
        };
        assert_eq!(score("h20", &[]).unwrap().overall.jobs, 2);
        assert_eq!(
            score("all", &[]).unwrap().overall.jobs,
            inference::published().len()
        );
        assert_eq!(score("t4", &[]), None);
        assert_eq!(score("all", &["hecbench".into()]), None);
    }
}
