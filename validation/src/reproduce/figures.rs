//! Our side of each claim.

use foresight_reports::units::number;
use foresight_workloads::recorded::published::{self, AuthorsRun};
use foresight_workloads::recorded::{self, Simulated};

use super::claim::{DesignGain, Ours};
use crate::stats::error_percent;
use crate::summary::Group;
use crate::{CaseResult, FORESIGHT, Validation};

/// The mean absolute value of signed errors, and their number.
fn mape(errors: impl Iterator<Item = f64>) -> Option<(f64, usize)> {
    let (sum, count) = errors.fold((0.0, 0), |(sum, n), error| (sum + error.abs(), n + 1));
    (count > 0).then(|| (sum / count as f64, count))
}

fn counted(errors: impl Iterator<Item = f64>, model: &'static str, things: &str) -> Option<Ours> {
    let (value, count) = mape(errors)?;
    let detail = format!("{count} {things}");
    Some(Ours {
        model,
        value,
        detail,
    })
}

pub(super) fn in_group(group: Option<&Group>, model: &'static str) -> Option<Ours> {
    let score = group?.scores.iter().find(|score| score.model == model)?;
    let accuracy = score.accuracy.as_ref()?;
    let mut detail = format!("{} cases", score.predicted);
    if score.failed > 0 {
        detail += &format!(" and {} failed", score.failed);
    }
    if let Some((low, high)) = accuracy.mape_interval_percent {
        detail += &format!(", 95% interval {low:.1} to {high:.1}");
    }
    let value = accuracy.mape_percent;
    Some(Ours {
        model,
        value,
        detail,
    })
}

pub(super) fn mean_of_the_nine(run: &Validation) -> Option<Ours> {
    let mut ours = in_group(run.summary.mean.as_ref(), FORESIGHT)?;
    let same_kernel = in_group(run.summary.mean_same_kernel.as_ref(), FORESIGHT)?;
    ours.detail += &format!("; same kernel only {:.1}%", same_kernel.value);
    Some(ours)
}

/// A baseline's error, and ForeSight's on the same cases as a share of that.
pub(super) type Lead = (Ours, f64);

/// Of each baseline's name, error, and ForeSight's error beside it, the one that comes nearest.
fn narrowest(baselines: impl Iterator<Item = (&'static str, f64, f64, usize)>) -> Option<Lead> {
    let leads = baselines.map(|(model, value, own, cases)| {
        let detail = format!("against {own:.1}% for ForeSight, {cases} cases");
        (
            Ours {
                model,
                value,
                detail,
            },
            own / value,
        )
    });
    leads.max_by(|a, b| a.1.total_cmp(&b.1))
}

/// In a mean of GPUs.
pub(super) fn lead(mean: Option<&Group>, baselines: [&'static str; 2]) -> Option<Lead> {
    let mean = mean?;
    let own = mean.accuracy(FORESIGHT)?.mape_percent;
    narrowest(baselines.into_iter().filter_map(|name| {
        Some((
            name,
            mean.accuracy(name)?.mape_percent,
            own,
            mean.makeup.cases,
        ))
    }))
}

pub(super) fn on_set(run: &Validation, set: &str) -> Option<Ours> {
    let own = run.results.place(FORESIGHT)?;
    let cases = run.results.scored().filter(|case| case.key.set == set);
    counted(
        cases.filter_map(|case| case.error_percent(own)),
        FORESIGHT,
        "cases",
    )
}

pub(super) fn whole_runs(run: &Validation) -> Option<Ours> {
    let all = &run.runs.as_ref()?.overall.errors;
    Some(Ours {
        model: FORESIGHT,
        value: all.mape_percent,
        detail: format!("{} runs", all.cases),
    })
}

pub(super) fn llm_jobs(run: &Validation, keep: impl Fn(&CaseResult) -> bool) -> Option<Ours> {
    let own = run.results.place(FORESIGHT)?;
    let jobs = run.results.llm_jobs.iter().filter(|job| keep(job));
    counted(
        jobs.filter_map(|job| job.error_percent(own)),
        FORESIGHT,
        "jobs",
    )
}

/// With collection counted, which is the lower of the two ratios.
pub(super) fn speed_over(run: &Validation, peer: &str) -> Option<Ours> {
    let mut ratios = run.peer_speed.as_ref()?.ratios.iter();
    let ratio = ratios.find(|ratio| ratio.models == [FORESIGHT, peer])?;
    Some(Ours {
        model: FORESIGHT,
        value: ratio.with_collection?,
        detail: format!(
            "profiling and tracing counted, {} cases; the models alone {}×",
            ratio.cases_with_collection,
            number(ratio.model_alone)
        ),
    })
}

pub(super) fn gain(study: DesignGain) -> Option<Ours> {
    let (value, (least, most)) = study.ours?;
    Some(Ours {
        model: FORESIGHT,
        value,
        detail: format!("{least:.2} to {most:.2} under other costs"),
    })
}

pub(super) fn gcom_against_accel_sim() -> Option<Ours> {
    let of =
        |model| (recorded::simulations().iter()).filter(move |r: &&Simulated| r.model == model);
    let error = |gcom: &Simulated| {
        let reference = of("accel-sim").find(|other| other.is_beside(gcom))?;
        let [predicted, truth] = [gcom, reference].map(|one| one.result.as_ref().ok());
        Some(error_percent(predicted?.time_ns, truth?.time_ns))
    };
    counted(of("gcom").filter_map(error), "gcom", "cases")
}

fn authors_error(run: &AuthorsRun) -> f64 {
    error_percent(run.simulated_cycles, run.hardware_cycles)
}

/// The error of Accel-Sim's authors, from the rows of their own table.
pub(super) fn authors_table() -> Option<Ours> {
    let runs = published::accel_sim_runs();
    counted(runs.iter().map(authors_error), "accel-sim", "runs")
}

/// ForeSight's error on those of the runs that it predicted, with theirs on the same.
pub(super) fn beside_authors(run: &Validation) -> Option<Ours> {
    let (own, runs) = (run.results.place(FORESIGHT)?, published::accel_sim_runs());
    let both = |case: &CaseResult| {
        let theirs = runs.iter().find(|run| run.workload == case.key.workload)?;
        Some((authors_error(theirs), case.error_percent(own)?))
    };
    let cases = || {
        run.results
            .scored()
            .filter(|case| case.origin() == published::ORIGIN)
    };
    let (theirs, _) = mape(cases().filter_map(both).map(|errors| errors.0))?;
    let ours = cases().filter_map(both).map(|errors| errors.1);
    counted(
        ours,
        FORESIGHT,
        &format!("runs, on which theirs is {theirs:.1}%"),
    )
}
