//! Whole runs of an LLM engine, composed from their timelines and profiles on the H100, against
//! their measured times on other configurations. They count in no figure of kernels, and in no fit.

mod present;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use foresight_models::foresight::{ForeSight, Variant};
use foresight_models::gpu::{Clocks, Setting, catalog};
use foresight_models::model::Target;
use foresight_models::timeline::{Breakdown, Class, Composer, Phase};
use foresight_workloads::recorded::runs::{self, MeasuredRun, PARTS};
use rayon::prelude::*;
use serde::Serialize;

use crate::Selection;
use crate::inference::SET;

/// How well whole runs are predicted.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Runs {
    /// Over every case but those whose target is their source.
    pub overall: Errors,
    pub by_configuration: Vec<Errors>,
    /// The source itself: what tracing and the noise between two runs add to every error.
    pub own_source: Option<Errors>,
    pub cases: Vec<Case>,
}

/// One workload on one configuration.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Case {
    pub workload: String,
    pub gpu: String,
    /// The SMs of a partition.
    pub sm_count: Option<u32>,
    pub total: Times,
    /// Whether the measured total lies in the predicted interval.
    pub covered: bool,
    /// Each phase, each class of operations and the idle time, against a traced run.
    pub parts: BTreeMap<&'static str, Times>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Times {
    pub measured_ns: f64,
    pub predicted_ns: f64,
}

impl Times {
    fn error_percent(self) -> f64 {
        100.0 * (self.predicted_ns / self.measured_ns - 1.0)
    }
}

/// The errors of some cases' total times.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Errors {
    pub name: String,
    pub cases: usize,
    pub mape_percent: f64,
    pub bias_percent: f64,
    pub worst_percent: f64,
    /// Each part's times, summed over the cases.
    pub parts: BTreeMap<&'static str, Times>,
}

impl Runs {
    /// The score on every embedded run.
    pub fn all() -> Self {
        Self::on(|_| true).expect("some runs are embedded")
    }

    /// The score on the selected runs, if any are.
    pub(crate) fn of(selection: &Selection) -> Option<Self> {
        Self::on(|run| {
            crate::inference::has_own(selection, &run.gpu) && selection.includes(SET, &run.workload)
        })
    }

    fn on(is_wanted: impl Fn(&MeasuredRun) -> bool) -> Option<Self> {
        let wanted: Vec<_> = runs::measured()
            .iter()
            .filter(|run| is_wanted(run))
            .collect();
        let workloads: BTreeSet<_> = wanted.iter().map(|run| run.workload.as_str()).collect();
        let score =
            |workload| score(workload, &wanted).expect("the tests predict every embedded run");
        let cases: Vec<_> = workloads.into_par_iter().flat_map_iter(score).collect();
        let (own, others): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.is_own_source());
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for &case in &others {
            let fewer = case.sm_count.map(std::cmp::Reverse);
            groups.entry((&case.gpu, fewer)).or_default().push(case);
        }
        let by_configuration = groups
            .values()
            .filter_map(|cases| Errors::of(cases[0].configuration(), cases));
        Some(Self {
            overall: Errors::of("all".into(), &others)?,
            by_configuration: by_configuration.collect(),
            own_source: Errors::of("h100, the source".into(), &own),
            cases: cases.clone(),
        })
    }
}

fn score(workload: &str, wanted: &[&MeasuredRun]) -> Result<Vec<Case>, Box<dyn Error>> {
    static MODEL: ForeSight = ForeSight::new(Variant::Full);
    let timeline = runs::timeline(workload).ok_or("there is no timeline")?;
    let joined = timeline.join(runs::launches(workload));
    let composer = joined.prepare(&MODEL, None)?;
    let own = wanted.iter().filter(|run| run.workload == workload);
    own.map(|run| Case::of(run, &composer)).collect()
}

fn parts_ns(predicted: &Breakdown) -> [f64; PARTS.len()] {
    let total = predicted.total();
    let [prefill, decode] = [Phase::Prefill, Phase::Decode].map(|phase| {
        let spent = predicted.phase(phase);
        spent.busy_ns() + spent.gaps_ns
    });
    let [products, attention, norms, other, copies] = Class::ALL.map(|class| total.class_ns(class));
    [
        prefill,
        decode,
        products,
        attention,
        norms,
        other,
        copies,
        total.gaps_ns,
        total.host_ns,
    ]
}

impl Case {
    fn of(run: &MeasuredRun, composer: &Composer) -> Result<Self, Box<dyn Error>> {
        let partition = Vec::from_iter(run.sm_count.map(|count| Setting::new("sm_count", count)));
        let gpu = catalog::get(&run.gpu)?.with(&partition)?;
        let predicted = composer.compose(&Target::new(&gpu, Clocks::Boost))?;
        let total = predicted.total().prediction();
        let times = |(measured_ns, predicted_ns)| Times {
            measured_ns,
            predicted_ns,
        };
        let parts = run
            .parts_ns
            .into_iter()
            .zip(parts_ns(&predicted))
            .map(times);
        Ok(Self {
            workload: run.workload.clone(),
            gpu: run.gpu.clone(),
            sm_count: run.sm_count,
            total: times((run.total_ns, total.time_ns)),
            covered: total
                .interval_ns
                .is_some_and(|(low, high)| (low..=high).contains(&run.total_ns)),
            parts: PARTS.into_iter().zip(parts).collect(),
        })
    }

    fn is_own_source(&self) -> bool {
        self.gpu == runs::source().name && self.sm_count.is_none()
    }

    fn configuration(&self) -> String {
        match self.sm_count {
            Some(count) => format!("{}, {count} SMs", self.gpu),
            None => self.gpu.clone(),
        }
    }
}

impl Errors {
    fn of(name: String, cases: &[&Case]) -> Option<Self> {
        let errors = || cases.iter().map(|case| case.total.error_percent());
        let sum = |part| Times {
            measured_ns: cases.iter().map(|case| case.parts[part].measured_ns).sum(),
            predicted_ns: cases.iter().map(|case| case.parts[part].predicted_ns).sum(),
        };
        Some(Self {
            name,
            cases: cases.len(),
            mape_percent: errors().map(f64::abs).sum::<f64>() / cases.len() as f64,
            bias_percent: errors().sum::<f64>() / cases.len() as f64,
            worst_percent: errors().max_by(|a, b| a.abs().total_cmp(&b.abs()))?,
            parts: PARTS.into_iter().map(|part| (part, sum(part))).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_are_predicted_no_worse_than_documented_and_the_source_stays_out_of_it() {
        let Runs {
            overall,
            own_source,
            cases,
            ..
        } = Runs::all();
        assert_eq!(cases.len(), runs::measured().len());
        assert_eq!(overall.cases + own_source.unwrap().cases, cases.len());
        assert!(overall.mape_percent <= 2.4, "{overall:?}");
    }

    #[test]
    fn on_its_source_a_run_takes_the_time_that_was_traced() {
        for case in Runs::on(|_| true)
            .unwrap()
            .cases
            .iter()
            .filter(|case| case.is_own_source())
        {
            for (part, times) in &case.parts {
                assert!(
                    (times.predicted_ns - times.measured_ns).abs() < 10.0,
                    "{part} of {case:?}"
                );
            }
        }
    }
}
