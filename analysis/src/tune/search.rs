//! The search: which candidates to try next, and what came of those tried.

use std::convert::Infallible;
use std::num::NonZeroUsize;

use foresight_models::correlation::ranks;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::covariance::Covariance;
use super::posterior::Posterior;
use super::space::Space;

/// Candidates are drawn at random until this many have an outcome.
const FIRST_SAMPLE: usize = 16;
/// The covariance is fitted again when the model's points have grown by this factor.
const REFIT_GROWTH: f64 = 1.3;
/// The most trials in a fit, and the most candidates weighed at once. They bound a step's cost.
const MAX_FITTED: usize = 256;
const MAX_POOL: usize = 32_768;

/// What came of trying a candidate.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// It ran, and was right.
    TimeMs(f64),
    /// With the reason: it did not compile, crashed, hung, gave a wrong result.
    Failed(String),
}

impl Outcome {
    /// None for a failure.
    pub fn time_ms(&self) -> Option<f64> {
        match self {
            Self::TimeMs(time_ms) => Some(*time_ms),
            Self::Failed(_) => None,
        }
    }
}

/// One evaluation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// Its number in the space.
    pub candidate: usize,
    /// What came of it.
    pub outcome: Outcome,
}

/// A search for the fastest candidate of a space. The same seed and outcomes give the same search.
pub struct Search<'a> {
    space: &'a Space,
    /// Every candidate, in the order in which they are drawn at random.
    shuffled: Vec<usize>,
    is_taken: Vec<bool>,
    /// Proposed, with no outcome yet.
    pending: Vec<usize>,
    trials: Vec<Trial>,
    /// Each candidate's predicted score; all 0 with no prior.
    prior: Vec<f64>,
    covariance: Covariance<'a>,
    posterior: Option<Posterior>,
    /// The number of the posterior's points at which it is made anew.
    refit_at: usize,
}

impl<'a> Search<'a> {
    /// With nothing tried yet.
    pub fn new(space: &'a Space, seed: u64) -> Self {
        let mut shuffled: Vec<_> = (0..space.size()).collect();
        shuffled.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        Self {
            space,
            shuffled,
            is_taken: vec![false; space.size()],
            pending: Vec::new(),
            trials: Vec::new(),
            prior: vec![0.0; space.size()],
            covariance: Covariance::new(space),
            posterior: None,
            refit_at: 0,
        }
    }

    /// Takes a model's predicted times, where it has them, as the prior mean. Only their order
    /// counts. The predicted best is tried first, and the first sample leans towards the better ones.
    /// The prior is then trusted as far as the outcomes agree with it.
    pub fn with_prior(mut self, predicted_ms: impl Fn(usize) -> Option<f64>) -> Self {
        let predict = |&c: &usize| Some((c, predicted_ms(c).filter(|ms| ms.is_finite())?));
        let (known, times): (Vec<_>, Vec<_>) = self.shuffled.iter().filter_map(predict).unzip();
        for (candidate, score) in known.into_iter().zip(normal_scores(&times)) {
            self.prior[candidate] = score;
        }
        // Each candidate's score is guessed as its prior and as much again of noise.
        let noise = normal_scores(&Vec::from_iter((0..self.space.size()).map(|at| at as f64)));
        let guess = |(&candidate, noise): (&usize, f64)| (candidate, self.prior[candidate] + noise);
        let mut guesses = Vec::from_iter(self.shuffled.iter().zip(noise).map(guess));
        let prior = |guess: &(usize, f64)| self.prior[guess.0];
        if let Some(best) = (guesses.iter_mut()).min_by(|a, b| prior(a).total_cmp(&prior(b))) {
            best.1 = f64::NEG_INFINITY;
        }
        guesses.sort_by(|a, b| a.1.total_cmp(&b.1));
        self.shuffled = guesses.into_iter().map(|guess| guess.0).collect();
        self
    }

    /// Searches until `budget` candidates have been tried, or all. `evaluate` is given up to `batch`
    /// candidates that it may try at once, and returns their outcomes in that order; one that it
    /// leaves out has failed.
    pub fn run(
        &mut self,
        budget: usize,
        batch: NonZeroUsize,
        mut evaluate: impl FnMut(&[usize]) -> Vec<Outcome>,
    ) {
        let Ok(()) = self.try_run::<Infallible>(budget, batch, false, |batch| Ok(evaluate(batch)));
    }

    /// As [`run`](Self::run), until `evaluate` gives an error, which it means to if it `may_stop`.
    pub(super) fn try_run<E>(
        &mut self,
        budget: usize,
        batch: NonZeroUsize,
        may_stop: bool,
        mut evaluate: impl FnMut(&[usize]) -> Result<Vec<Outcome>, E>,
    ) -> Result<(), E> {
        // A budget that covers the space leaves nothing to choose.
        let is_exhaustive = budget >= self.space.size() && !may_stop;
        let mut untried = self.untried().collect::<Vec<_>>().into_iter();
        loop {
            let count = batch.get().min(budget.saturating_sub(self.trials.len()));
            let candidates = if is_exhaustive {
                untried.by_ref().take(count).collect()
            } else {
                self.propose(count)
            };
            if candidates.is_empty() {
                return Ok(());
            }
            let mut outcomes = evaluate(&candidates)?.into_iter();
            for candidate in candidates {
                let missing = || Outcome::Failed("no outcome".into());
                self.record(candidate, outcomes.next().unwrap_or_else(missing));
            }
        }
    }

    /// The trials, in the order made.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// The fastest candidate and its time; none while all have failed.
    pub fn best(&self) -> Option<(usize, f64)> {
        let timed = |trial: &Trial| Some((trial.candidate, trial.outcome.time_ms()?));
        self.trials
            .iter()
            .filter_map(timed)
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub(crate) fn space(&self) -> &'a Space {
        self.space
    }

    fn untried(&self) -> impl Iterator<Item = usize> {
        self.shuffled.iter().copied().filter(|&c| !self.is_taken[c])
    }

    fn record(&mut self, candidate: usize, outcome: Outcome) {
        let outcome = match outcome {
            Outcome::TimeMs(ms) if !(ms.is_finite() && ms > 0.0) => {
                Outcome::Failed(format!("a time of {ms} ms"))
            }
            other => other,
        };
        self.is_taken[candidate] = true;
        self.pending.retain(|&other| other != candidate);
        self.trials.push(Trial { candidate, outcome });
    }

    /// Up to `count` new candidates. Each lowers the variance about it, which spreads the batch.
    fn propose(&mut self, count: usize) -> Vec<usize> {
        let is_modelled = self.trials.len() >= FIRST_SAMPLE && self.best().is_some();
        let scores = is_modelled.then(|| Scores::new(&self.trials, &self.prior));
        while self.pending.len() < count {
            let next = match &scores {
                Some(scores) => self.most_promising(scores),
                None => self.untried().next(),
            };
            let Some(next) = next else { break };
            self.is_taken[next] = true;
            self.pending.push(next);
        }
        self.pending.clone()
    }

    /// The untried candidate of the greatest expected improvement.
    fn most_promising(&mut self, scores: &Scores) -> Option<usize> {
        let fresh = self
            .posterior
            .take()
            .filter(|p| p.points.len() < self.refit_at);
        let mut posterior = fresh.unwrap_or_else(|| self.refit(scores));
        let means = posterior.means(|candidate| scores.residuals[candidate]);
        let normal = Normal::standard();
        let mut best: Option<(usize, f64)> = None;
        for ((&candidate, mean), variance) in
            posterior.pool.iter().zip(means).zip(&posterior.variances)
        {
            if self.is_taken[candidate] {
                continue;
            }
            let gain = scores.best - f64::from(mean) - scores.trust * self.prior[candidate];
            let deviation = variance.max(1e-12).sqrt();
            let z = gain / deviation;
            let improvement = gain * normal.cdf(z) + deviation * normal.pdf(z);
            if best.is_none_or(|(_, most)| improvement > most) {
                best = Some((candidate, improvement));
            }
        }
        let (candidate, _) = best?;
        posterior.add(&self.covariance, candidate);
        self.posterior = Some(posterior);
        Some(candidate)
    }

    fn refit(&mut self, scores: &Scores) -> Posterior {
        let mut ranked: Vec<_> = self.trials.iter().collect();
        ranked.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        let ranked = thin(
            ranked.iter().map(|trial| trial.candidate).collect(),
            MAX_FITTED,
        );
        let residuals: Vec<_> = ranked.iter().filter_map(|&c| scores.residuals[c]).collect();
        self.covariance.fit(&ranked, &residuals);

        let mut pool: Vec<_> = self.untried().collect();
        if pool.len() > MAX_POOL {
            pool.sort_by_cached_key(|&candidate| self.space.differences(candidate, ranked[0]));
        }
        let mut posterior = Posterior::new(&self.covariance, thin(pool, MAX_POOL));
        let latest = self.pending.iter().rev().take(MAX_FITTED);
        for &point in ranked.iter().chain(latest) {
            posterior.add(&self.covariance, point);
        }
        self.refit_at = (posterior.points.len() as f64 * REFIT_GROWTH) as usize;
        posterior
    }
}

/// The outcomes as the model sees them.
struct Scores {
    /// By candidate: its score less the prior mean.
    residuals: Vec<Option<f64>>,
    best: f64,
    /// The prior's weight: the slope of the scores on it, from 0 to 1.
    trust: f64,
}

impl Scores {
    fn new(trials: &[Trial], prior: &[f64]) -> Self {
        let scores = normal_scores(&trials.iter().map(cost).collect::<Vec<_>>());
        let candidates = || trials.iter().map(|trial| trial.candidate);
        let centre = candidates().map(|c| prior[c]).sum::<f64>() / trials.len() as f64;
        let spread: f64 = candidates().map(|c| (prior[c] - centre).powi(2)).sum();
        let agreement: f64 = candidates()
            .zip(&scores)
            .map(|(c, s)| (prior[c] - centre) * s)
            .sum();
        let trust = (agreement / spread.max(1e-9)).clamp(0.0, 1.0);
        let mut residuals = vec![None; prior.len()];
        for (candidate, score) in candidates().zip(&scores) {
            residuals[candidate] = Some(score + trust * (centre - prior[candidate]));
        }
        let best = scores.into_iter().fold(f64::MAX, f64::min) + trust * centre;
        Self {
            residuals,
            best,
            trust,
        }
    }
}

/// A failure ranks behind every time.
fn cost(trial: &Trial) -> f64 {
    trial.outcome.time_ms().unwrap_or(f64::INFINITY)
}

/// The normal quantile of each value's rank, ties sharing theirs. On this scale a gain of 0.1% among
/// the fastest is not drowned by candidates that are 100 times slower.
fn normal_scores(values: &[f64]) -> Vec<f64> {
    let score = |rank: f64| Normal::standard().inverse_cdf((rank - 0.5) / values.len() as f64);
    ranks(values).into_iter().map(score).collect()
}

/// At most `most` items: half of them the first, and half spread evenly over the rest.
fn thin(items: Vec<usize>, most: usize) -> Vec<usize> {
    if items.len() <= most {
        return items;
    }
    let half = most / 2;
    let (first, rest) = items.split_at(half);
    let spread = (0..half).map(|i| rest[i * rest.len() / half]);
    first.iter().copied().chain(spread).collect()
}
