//! Tuning on a GPU: the launch of a recorded kernel, or the defines of a workload with source.

mod candidates;
mod launches;
mod page;
mod rematch;

use std::num::NonZeroUsize;

use foresight_models::profile::Profile;
use foresight_runners::codelet::{Codelet, Tolerance};
use foresight_runners::hardware::HardwareError;
use foresight_runners::tuning::{Fault, LaunchSettings, Question, Tuner, TuningError, Verdict};
use foresight_workloads::manifest::Tunable;

pub use launches::Choices;
pub use page::page;
pub use rematch::Rematch;

use super::{Outcome, Search, Space, SpaceError, Trial};
use candidates::Candidates;
use launches::Facts;

/// How many of the fastest candidates may fail to beat the original before it is kept.
const FINALISTS: usize = 3;
/// A kernel that leaves work out is no slower. One that is this much slower has done it.
const LOOPING_SLOWDOWN: f64 = 1.25;
/// The first probe may be no slower only because the original has far too many blocks.
const PROBES: usize = 3;

/// How to search.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The most candidates to try for one kernel.
    pub budget: NonZeroUsize,
    pub seed: u64,
    /// How many are chosen at once; by default as many as keep the cards busy.
    pub batch: Option<NonZeroUsize>,
    pub choices: Choices,
    /// In place of a codelet's own.
    pub tolerance: Option<Tolerance>,
    /// ForeSight's prediction is the prior for each kernel whose original launch is in it.
    pub profile: Option<Profile>,
    /// Is told the kernel's name, and how many of how many candidates have been tried.
    pub progress: fn(&str, usize, usize),
}

impl Options {
    pub fn new(budget: NonZeroUsize) -> Self {
        Self {
            budget,
            seed: 0,
            batch: None,
            choices: Choices::default(),
            tolerance: None,
            profile: None,
            progress: |_, _, _| {},
        }
    }
}

/// Why a kernel was not tuned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LiveError {
    #[error(transparent)]
    Tuning(#[from] TuningError),
    #[error(transparent)]
    Space(#[from] SpaceError),
    #[error(transparent)]
    Workload(#[from] HardwareError),
    #[error("the original itself failed ({0}): {1}{cure}", cure = cure(*.0))]
    Original(Fault, String),
}

fn cure(fault: Fault) -> &'static str {
    match fault {
        Fault::Wrong => ". If its output varies from run to run, give it a tolerance",
        Fault::Hung => ". Raise --time-limit",
        _ => "",
    }
}

/// A candidate that beat the original when both were measured again.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Winner {
    pub candidate: usize,
    pub launch: LaunchSettings,
    pub rematch: Rematch,
}

/// What came of tuning one kernel.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tuned {
    pub name: String,
    /// Mangled.
    pub kernel: String,
    pub space: Space,
    /// The original's number in the space, and its first time.
    pub original: usize,
    pub original_ns: f64,
    pub trials: Vec<Trial>,
    /// Each candidate that failed, in the search or when measured again, with the details.
    pub failures: Vec<(usize, Fault, String)>,
    /// The finalists that did not fail.
    pub rematches: Vec<(usize, Rematch)>,
    pub winner: Option<Winner>,
    pub has_prior: bool,
    /// What was left out of the search, and why.
    pub warnings: Vec<&'static str>,
    /// The time for which cards were held, in earlier runs too.
    pub cost_s: f64,
}

/// Searches the launch settings of a recorded kernel.
///
/// # Errors
/// If the original launch fails, or the tuner can give no answer.
pub fn tune_codelet(
    tuner: &Tuner,
    codelet: &Codelet,
    options: &Options,
) -> Result<Tuned, LiveError> {
    let (launch, original) = (codelet.launch(), LaunchSettings::of(codelet));
    let is_chosen = !(options.choices.threads.is_empty() && options.choices.blocks.is_empty());
    let fixed_shape = if launch.cluster.is_some() {
        Some("it is launched in clusters, so its shape is kept")
    } else if !codelet.changes_memory() && !is_chosen {
        Some("it changes no memory, so no other shape can be checked: record another --occurrence")
    } else {
        None
    };
    let mut facts = Facts {
        original,
        max_threads: launch.max_threads_per_block,
        limitable_registers: codelet.has_ptx().then_some(launch.registers_per_thread),
        may_reshape: fixed_shape.is_none(),
        sm_count: tuner.gpu().parameters.sm_count,
        loops_over_blocks: false,
        loops_over_threads: false,
    };
    let question = |launch, what: &str| {
        let question = Question::launches(codelet, options.tolerance, vec![launch]);
        question.labelled(format!("{}: {what}", codelet.name()))
    };
    let mut run = Run::new(tuner, options);
    let original_ns = run.time_original(question(original, "the original"))?;
    if options.choices.blocks.is_empty() {
        let start = (original, original_ns);
        let narrow = run.probe(
            start,
            |from| facts.fewer_blocks(from),
            |probe| question(probe, "a probe with fewer blocks"),
        )?;
        let thin = run.probe(
            narrow.unwrap_or(start),
            |from| facts.fewer_threads(from),
            |probe| question(probe, "a probe with fewer threads"),
        )?;
        (facts.loops_over_blocks, facts.loops_over_threads) = (narrow.is_some(), thin.is_some());
    }
    let launches = facts.candidates(&options.choices);
    let candidates = Candidates::recorded(codelet, options.tolerance, launches)?;
    let mut tuned = run.search(codelet.name(), candidates, original_ns)?;
    tuned.warnings.extend(fixed_shape);
    if !options.choices.registers.is_empty() && !codelet.has_ptx() {
        tuned
            .warnings
            .push("it has no PTX, so its registers cannot be limited");
    }
    Ok(tuned)
}

/// Searches the values that a manifest lists under `[tune]`, at one of its sizes.
///
/// # Errors
/// If it has no such size, its own values fail, or the tuner can give no answer.
pub fn tune_source(
    tuner: &Tuner,
    tunable: &Tunable,
    size: &str,
    options: &Options,
) -> Result<Tuned, LiveError> {
    let candidates = Candidates::source(tunable, size)?;
    let mut run = Run::new(tuner, options);
    let original_ns = run.time_original(candidates.question(&[candidates.original]))?;
    run.search(&tunable.original().name, candidates, original_ns)
}

/// One kernel's use of a tuner.
struct Run<'a> {
    tuner: &'a Tuner,
    options: &'a Options,
    cost_s: f64,
    failures: Vec<(usize, Fault, String)>,
}

impl<'a> Run<'a> {
    fn new(tuner: &'a Tuner, options: &'a Options) -> Self {
        Self {
            tuner,
            options,
            cost_s: 0.0,
            failures: Vec::new(),
        }
    }

    fn ask_one(&mut self, question: Question) -> Result<Verdict, TuningError> {
        let answer = self.tuner.ask(&[question])?.remove(0);
        self.cost_s += answer.cost_s;
        Ok(answer.verdict)
    }

    fn time_original(&mut self, question: Question) -> Result<f64, LiveError> {
        match self.ask_one(question.retrying_failure())? {
            Verdict::Failed(fault, detail) => Err(LiveError::Original(fault, detail)),
            timed => Ok(first_time_ns(&timed).unwrap_or(f64::NAN)),
        }
    }

    /// Shrinks a launch until it is wrong, or slower than the one before and so must be doing all
    /// the work. Gives that one and its time.
    fn probe(
        &mut self,
        (mut launch, mut time_ns): (LaunchSettings, f64),
        shrunk: impl Fn(LaunchSettings) -> Option<LaunchSettings>,
        question: impl Fn(LaunchSettings) -> Question,
    ) -> Result<Option<(LaunchSettings, f64)>, TuningError> {
        for _ in 0..PROBES {
            let Some(smaller) = shrunk(launch) else { break };
            let Some(ns) = first_time_ns(&self.ask_one(question(smaller))?) else {
                break;
            };
            if ns >= LOOPING_SLOWDOWN * time_ns {
                return Ok(Some((smaller, ns)));
            }
            (launch, time_ns) = (smaller, ns);
        }
        Ok(None)
    }

    fn search(
        mut self,
        name: &str,
        candidates: Candidates,
        original_ns: f64,
    ) -> Result<Tuned, LiveError> {
        let options = self.options;
        let predicted = (options.profile.as_ref())
            .and_then(|profile| candidates.predicted_ns(profile, self.tuner.gpu()));
        let mut search = Search::new(&candidates.space, options.seed);
        if let Some(predicted) = &predicted {
            search = search.with_prior(|candidate| predicted[candidate]);
        }
        let width = NonZeroUsize::new(self.tuner.width()).unwrap_or(NonZeroUsize::MIN);
        let (mut tried, all) = (0, options.budget.get().min(candidates.space.size()));
        search.try_run(all, options.batch.unwrap_or(width), |batch| {
            let outcomes = self.evaluate(&candidates, batch);
            tried += batch.len();
            (options.progress)(name, tried, all);
            outcomes
        })?;
        let trials = search.trials().to_vec();
        let rematches = self.rematches(&candidates, &trials, original_ns)?;
        let won = rematches.last().filter(|(_, rematch)| rematch.is_won());
        Ok(Tuned {
            name: name.into(),
            winner: won.map(|&(candidate, rematch)| Winner {
                candidate,
                launch: candidates.launches[candidate],
                rematch,
            }),
            kernel: candidates.kernel,
            space: candidates.space,
            original: candidates.original,
            original_ns,
            trials,
            failures: self.failures,
            rematches,
            has_prior: predicted.is_some(),
            warnings: Vec::from_iter(
                (options.profile.is_some() && predicted.is_none()).then_some(
                    "it had no prior: the profile has no such launch that ForeSight can predict",
                ),
            ),
            cost_s: self.cost_s,
        })
    }

    fn evaluate(
        &mut self,
        candidates: &Candidates,
        batch: &[usize],
    ) -> Result<Vec<Outcome>, TuningError> {
        let questions: Vec<_> = batch
            .iter()
            .map(|&one| candidates.question(&[one]))
            .collect();
        let answers = self.tuner.ask(&questions)?;
        let mut outcomes = Vec::new();
        for (&candidate, answer) in batch.iter().zip(answers) {
            if candidate != candidates.original {
                self.cost_s += answer.cost_s;
            }
            outcomes.push(match answer.verdict {
                Verdict::Failed(fault, detail) => {
                    self.failures.push((candidate, fault, detail));
                    Outcome::Failed(fault.to_string())
                }
                timed => Outcome::TimeMs(first_time_ns(&timed).unwrap_or(f64::NAN) / 1e6),
            });
        }
        Ok(outcomes)
    }

    /// Measures the fastest candidates again, until one beats the original.
    fn rematches(
        &mut self,
        candidates: &Candidates,
        trials: &[Trial],
        original_ns: f64,
    ) -> Result<Vec<(usize, Rematch)>, TuningError> {
        let timed = |trial: &Trial| Some((trial.candidate, trial.outcome.time_ms()? * 1e6));
        let mut fastest: Vec<_> = trials.iter().filter_map(timed).collect();
        fastest.retain(|&(_, ns)| rematch::is_worthwhile(original_ns, ns));
        fastest.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut rematches: Vec<(usize, Rematch)> = Vec::new();
        for (candidate, _) in fastest {
            if rematches.len() == FINALISTS || rematches.iter().any(|(_, one)| one.is_won()) {
                break;
            }
            let question = candidates.question(&[candidates.original, candidate]);
            match self.ask_one(question.in_rounds(rematch::ROUNDS))? {
                Verdict::TimesNs(rounds) => rematches.push((candidate, Rematch::new(&rounds))),
                Verdict::Failed(fault, detail) => {
                    let detail = format!("when measured again: {detail}");
                    self.failures.push((candidate, fault, detail));
                }
            }
        }
        Ok(rematches)
    }
}

fn first_time_ns(verdict: &Verdict) -> Option<f64> {
    match verdict {
        Verdict::TimesNs(rounds) => rounds.first()?.first().copied(),
        Verdict::Failed(..) => None,
    }
}
