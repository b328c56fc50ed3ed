//! One kernel's tuning: the original, the probes, the search and the confirmation runs.

use std::num::NonZeroUsize;
use std::time::Duration;

use foresight_models::profile::Profile;
use foresight_runners::codelet::{Codelet, Tolerance};
use foresight_workloads::manifest::Tunable;

use super::candidates::Candidates;
use super::confirmation::{self, Confirmation};
use super::error::TuningError;
use super::evaluation::{Evaluation, Fault, LaunchSettings, Verdict};
use super::launches::{Choices, Facts};
use super::prior::Prior;
use super::tuner::Tuner;
use super::weights::Weight;
use crate::tune::search::{Outcome, Search, Trial};
use crate::tune::space::Space;

/// A kernel that leaves work out is no slower. One that is this much slower has done it.
const LOOPING_SLOWDOWN: f64 = 1.25;
/// The first probe may be no slower only because the original has far too many blocks.
const PROBES: usize = 3;
/// A candidate that is this much slower than the original is timed only once, and so is a probe that
/// is this much slower than it need be.
const HOPELESS_SLOWDOWN: f64 = 1.3;
pub(super) const NEAR_BEST: f64 = 1.02;
const ORIGINAL: &str = "the original";

/// How to search.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The most candidates to try for one kernel.
    pub budget: NonZeroUsize,
    /// No candidate is begun once those before it have held cards for this long. Probes and
    /// confirmation runs come on top.
    pub search_time: Option<Duration>,
    /// The same seed gives the same search.
    pub seed: u64,
    /// How many are chosen at once; by default as many as keep the cards busy.
    pub batch: Option<NonZeroUsize>,
    /// For a codelet.
    pub choices: Choices,
    /// Leaves out register limits that only a new build of the program could have.
    pub only_applicable: bool,
    /// In place of a codelet's own.
    pub tolerance: Option<Tolerance>,
    /// ForeSight's prediction is the prior for each kernel whose original launch is in it.
    pub profile: Option<Profile>,
    /// Is told the kernel's name, and how many of how many candidates have been tried.
    pub progress: fn(&str, usize, usize),
}

impl Options {
    /// The usual search, of at most `budget` candidates.
    pub fn new(budget: NonZeroUsize) -> Self {
        Self {
            budget,
            search_time: None,
            only_applicable: false,
            seed: 0,
            batch: None,
            choices: Choices::default(),
            tolerance: None,
            profile: None,
            progress: |_, _, _| {},
        }
    }
}

/// A candidate that beat the original when both were measured again.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Winner {
    /// Its number in the space.
    pub candidate: usize,
    /// How it is launched.
    pub launch: LaunchSettings,
    /// Its times against the original's.
    pub confirmation: Confirmation,
}

/// What came of tuning one kernel.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tuned {
    /// The codelet's or the workload's.
    pub name: String,
    /// Mangled.
    pub kernel: String,
    /// The candidates.
    pub space: Space,
    /// The original's number in the space.
    pub original: usize,
    /// Its first time.
    pub original_ns: f64,
    /// The time of all the launches that it stands for; 0 if it was not weighed.
    pub weight_ns: f64,
    /// In the order made.
    pub trials: Vec<Trial>,
    /// Each candidate that failed, in the search or when measured again, with the details.
    pub failures: Vec<(usize, Fault, String)>,
    /// The finalists that did not fail.
    pub confirmations: Vec<(usize, Confirmation)>,
    /// None if the original is kept.
    pub winner: Option<Winner>,
    pub(crate) prior: Option<Prior>,
    /// What was left out of the search, and why.
    pub warnings: Vec<&'static str>,
    /// The time for which cards were held, in earlier runs too.
    pub cost_s: f64,
}

impl Tuned {
    /// Between the prior's times and the measured ones, over the candidates that were tried.
    pub fn rank_correlation(&self) -> Option<f64> {
        self.prior.as_ref()?.rank_correlation(&self.trials)
    }

    /// The first evaluation, counted from 1, that came within 2% of the fastest.
    pub fn near_best_evaluation(&self) -> Option<usize> {
        let times_ms = || self.trials.iter().map(|trial| trial.outcome.time_ms());
        let near_ms = NEAR_BEST * times_ms().flatten().reduce(f64::min)?;
        Some(1 + times_ms().position(|ms| ms.is_some_and(|ms| ms <= near_ms))?)
    }
}

/// Searches the launch settings of a recorded kernel.
///
/// # Errors
/// If the original launch fails, or the tuner can give no verdict.
pub fn tune_codelet(
    tuner: &Tuner,
    codelet: &Codelet,
    options: &Options,
) -> Result<Tuned, TuningError> {
    tune_weighed(tuner, codelet, options, Weight::whole(options))
}

/// As [`tune_codelet`], for as long as its `weight` allows.
///
/// # Errors
/// As that.
pub fn tune_weighed(
    tuner: &Tuner,
    codelet: &Codelet,
    options: &Options,
    weight: Weight,
) -> Result<Tuned, TuningError> {
    let (launch, original) = (codelet.launch(), LaunchSettings::of(codelet));
    let is_chosen = !(options.choices.threads.is_empty() && options.choices.blocks.is_empty());
    let fixed_shape = if launch.cluster.is_some() {
        Some("it is launched in clusters, so its shape is kept")
    } else if !codelet.changes_memory() && !is_chosen {
        Some("it changes no memory, so no other shape can be checked: record another --occurrence")
    } else {
        None
    };
    let keeps_code = if !codelet.has_ptx() {
        Some("it has no PTX, so its registers cannot be limited")
    } else if options.only_applicable && codelet.shares_variables() {
        Some("it uses its module's variables, so only `tune CODELET` tries register limits")
    } else {
        None
    };
    let mut facts = Facts {
        original,
        max_threads: launch.max_threads_per_block,
        limitable_registers: keeps_code.is_none().then_some(launch.registers_per_thread),
        may_reshape: fixed_shape.is_none(),
        sm_count: tuner.gpu().parameters.sm_count,
        loops_over_blocks: false,
        loops_over_threads: false,
        fixed_sides: [false; 3],
    };
    let evaluation = |launch, what| launching(codelet, options, launch, what);
    let mut run = Run::new(tuner, options, weight);
    let original_ns = run.time_original(evaluation(original, ORIGINAL))?;
    if options.choices.blocks.is_empty() {
        let start = (original, original_ns);
        let narrow = run.probe(
            start,
            |from| facts.fewer_blocks(from),
            |probe| evaluation(probe, "a probe with fewer blocks"),
        )?;
        let thin = run.probe(
            narrow.unwrap_or(start),
            |from| facts.fewer_threads(from),
            |probe| evaluation(probe, "a probe with fewer threads"),
        )?;
        (facts.loops_over_blocks, facts.loops_over_threads) = (narrow.is_some(), thin.is_some());
    }
    for axis in (0..3).filter(|_| !is_chosen) {
        let probes = facts.regrouped(axis).into_iter();
        let probes = probes.map(|probe| {
            let probe = evaluation(probe, "a probe with other blocks");
            probe.cut_off_at(HOPELESS_SLOWDOWN * original_ns)
        });
        facts.fixed_sides[axis] = run.all_fail(probes)?;
    }
    let launches = facts.candidates(&options.choices);
    let is_reshaped = launches.iter().any(|one| one.shape() != original.shape());
    let limited_by_probes = if run.has_slow_probe {
        Some(
            "a probe outlasted --time-limit, so fewer shapes were tried: raise that if the kernel is only slow",
        )
    } else if !is_reshaped && facts.fixed_sides.contains(&true) {
        Some("it goes wrong in the other shapes that were probed, so its own is kept")
    } else {
        None
    };
    let candidates = Candidates::recorded(codelet, options.tolerance, launches)?;
    let mut tuned = run.search(codelet.name(), candidates, original_ns)?;
    tuned.warnings.extend(fixed_shape.or(limited_by_probes));
    if !options.choices.registers.is_empty() || codelet.has_ptx() {
        tuned.warnings.extend(keeps_code);
    }
    Ok(tuned)
}

fn launching(
    codelet: &Codelet,
    options: &Options,
    launch: LaunchSettings,
    what: &str,
) -> Evaluation {
    let evaluation = Evaluation::launches(codelet, options.tolerance, vec![launch]);
    evaluation.labelled(format!("{}: {what}", codelet.name()))
}

/// Each codelet's time as it was recorded, if it has one. Its search finds that in the journal, or
/// else says why there is none.
pub(super) fn originals_ns(
    tuner: &Tuner,
    codelets: &[&Codelet],
    options: &Options,
) -> Vec<Option<f64>> {
    let original =
        |codelet: &&Codelet| launching(codelet, options, LaunchSettings::of(codelet), ORIGINAL);
    match tuner.measure(codelets.iter().map(original).collect()) {
        Ok(all) => all.iter().map(|one| first_time_ns(&one.verdict)).collect(),
        Err(_) => vec![None; codelets.len()],
    }
}

/// Searches the values that a manifest lists under `[tune]`, at one of its sizes.
///
/// # Errors
/// If it has no such size, its own values fail, or the tuner can give no verdict.
pub fn tune_source(
    tuner: &Tuner,
    tunable: &Tunable,
    size: &str,
    options: &Options,
) -> Result<Tuned, TuningError> {
    let candidates = Candidates::source(tunable, size)?;
    let mut run = Run::new(tuner, options, Weight::whole(options));
    let original_ns = run.time_original(candidates.evaluation(&[candidates.original]))?;
    run.search(&tunable.original().name, candidates, original_ns)
}

/// One kernel's use of a tuner.
struct Run<'a> {
    tuner: &'a Tuner,
    options: &'a Options,
    weight: Weight,
    cost_s: f64,
    failures: Vec<(usize, Fault, String)>,
    /// A probe is meant to be slow, so one that was ended may not have hung.
    has_slow_probe: bool,
}

impl<'a> Run<'a> {
    fn new(tuner: &'a Tuner, options: &'a Options, weight: Weight) -> Self {
        Self {
            tuner,
            options,
            weight,
            cost_s: 0.0,
            failures: Vec::new(),
            has_slow_probe: false,
        }
    }

    fn measure_one(&mut self, evaluation: Evaluation) -> Result<Verdict, TuningError> {
        let measurement = self.tuner.measure(vec![evaluation])?.remove(0);
        self.cost_s += measurement.cost_s;
        Ok(measurement.verdict)
    }

    fn time_original(&mut self, evaluation: Evaluation) -> Result<f64, TuningError> {
        match self.measure_one(evaluation.retrying_failure())? {
            Verdict::Failed(fault, detail) => Err(TuningError::Original(fault, detail)),
            timed => Ok(first_time_ns(&timed).unwrap_or(f64::NAN)),
        }
    }

    /// Shrinks a launch until it is wrong, or slower than the one before and so must be doing all
    /// the work. Gives that one and its time.
    fn probe(
        &mut self,
        (mut launch, mut time_ns): (LaunchSettings, f64),
        shrunk: impl Fn(LaunchSettings) -> Option<LaunchSettings>,
        evaluation: impl Fn(LaunchSettings) -> Evaluation,
    ) -> Result<Option<(LaunchSettings, f64)>, TuningError> {
        for _ in 0..PROBES {
            let Some(smaller) = shrunk(launch) else { break };
            let cut_off_ns = HOPELESS_SLOWDOWN * LOOPING_SLOWDOWN * time_ns;
            let verdict = self.measure_one(evaluation(smaller).cut_off_at(cut_off_ns))?;
            self.has_slow_probe |= matches!(verdict, Verdict::Failed(Fault::Hung, _));
            let Some(ns) = first_time_ns(&verdict) else {
                break;
            };
            if ns >= LOOPING_SLOWDOWN * time_ns {
                return Ok(Some((smaller, ns)));
            }
            (launch, time_ns) = (smaller, ns);
        }
        Ok(None)
    }

    /// Whether there are `probes`, and none is right.
    fn all_fail(&mut self, probes: impl Iterator<Item = Evaluation>) -> Result<bool, TuningError> {
        let mut has_failed = false;
        for probe in probes {
            has_failed = matches!(self.measure_one(probe)?, Verdict::Failed(..));
            if !has_failed {
                break;
            }
        }
        Ok(has_failed)
    }

    fn search(
        mut self,
        name: &str,
        candidates: Candidates,
        original_ns: f64,
    ) -> Result<Tuned, TuningError> {
        let options = self.options;
        let prior = (options.profile.as_ref())
            .and_then(|profile| Prior::of(&candidates, profile, self.tuner.gpu()));
        let mut search = Search::new(&candidates.space, options.seed);
        if let Some(prior) = &prior {
            search = search.with_prior(|candidate| prior.time_ns(candidate));
        }
        let width = NonZeroUsize::new(self.tuner.width()).unwrap_or(NonZeroUsize::MIN);
        let (mut tried, all) = (0, self.weight.budget.get().min(candidates.space.size()));
        let end_s = (self.weight.search_time).map(|time| self.cost_s + time.as_secs_f64());
        let batch = options.batch.unwrap_or(width);
        let ended = search.try_run(all, batch, end_s.is_some(), |batch| {
            if tried > 0 && end_s.is_some_and(|end_s| self.cost_s >= end_s) {
                return Err(None);
            }
            let outcomes = self.evaluate(&candidates, batch, HOPELESS_SLOWDOWN * original_ns);
            tried += batch.len();
            (options.progress)(name, tried, all);
            outcomes.map_err(Some)
        });
        if let Err(Some(error)) = ended {
            return Err(error);
        }
        let trials = search.trials().to_vec();
        let confirm = |candidate| self.confirm(&candidates, candidate);
        let confirmations = confirmation::finalists(&candidates, &trials, original_ns, confirm)?;
        let won = confirmations
            .last()
            .filter(|(_, confirmation)| confirmation.is_won());
        Ok(Tuned {
            name: name.into(),
            winner: won.map(|&(candidate, confirmation)| Winner {
                candidate,
                launch: candidates.launches[candidate],
                confirmation,
            }),
            kernel: candidates.kernel,
            space: candidates.space,
            original: candidates.original,
            original_ns,
            weight_ns: self.weight.time_ns,
            trials,
            failures: self.failures,
            confirmations,
            warnings: Vec::from_iter((options.profile.is_some() && prior.is_none()).then_some(
                "it had no prior: the profile has no such launch that ForeSight can predict",
            )),
            prior,
            cost_s: self.cost_s,
        })
    }

    fn evaluate(
        &mut self,
        candidates: &Candidates,
        batch: &[usize],
        cut_off_ns: f64,
    ) -> Result<Vec<Outcome>, TuningError> {
        let evaluations: Vec<_> = batch
            .iter()
            .map(|&one| candidates.evaluation(&[one]).cut_off_at(cut_off_ns))
            .collect();
        let measurements = self.tuner.measure(evaluations)?;
        let mut outcomes = Vec::new();
        for (&candidate, measurement) in batch.iter().zip(measurements) {
            if candidate != candidates.original {
                self.cost_s += measurement.cost_s;
            }
            outcomes.push(match measurement.verdict {
                Verdict::Failed(fault, detail) => {
                    self.failures.push((candidate, fault, detail));
                    Outcome::Failed(fault.to_string())
                }
                timed => Outcome::TimeMs(first_time_ns(&timed).unwrap_or(f64::NAN) / 1e6),
            });
        }
        Ok(outcomes)
    }

    /// Times `candidate` in turn with the original, unless it fails.
    fn confirm(
        &mut self,
        candidates: &Candidates,
        candidate: usize,
    ) -> Result<Option<Confirmation>, TuningError> {
        let evaluation = candidates.evaluation(&[candidates.original, candidate]);
        match self.measure_one(evaluation.in_rounds(confirmation::ROUNDS))? {
            Verdict::TimesNs(rounds) => Ok(Some(Confirmation::new(&rounds))),
            Verdict::Failed(fault, detail) => {
                let detail = format!("when measured again: {detail}");
                self.failures.push((candidate, fault, detail));
                Ok(None)
            }
        }
    }
}

fn first_time_ns(verdict: &Verdict) -> Option<f64> {
    match verdict {
        Verdict::TimesNs(rounds) => rounds.first()?.first().copied(),
        Verdict::Failed(..) => None,
    }
}
