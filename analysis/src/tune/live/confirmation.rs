//! The rule by which a candidate beats the original.
//!
//! The least of many noisy times flatters its candidate, so both are timed again, in alternation.

use foresight_runners::bench::quantile;

use super::candidates::Candidates;
use super::error::TuningError;
use super::evaluation::LaunchSettings;
use crate::tune::Trial;

/// A candidate that is no faster wins all of these by chance once in 128 times.
pub(super) const ROUNDS: usize = 7;
/// How many of the fastest candidates may fail to beat the original before it is kept.
const FINALISTS: usize = 3;
/// Less than this is not worth a change.
const MIN_SPEED_UP: f64 = 1.01;

/// The original and one candidate, timed in turn on one card.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Confirmation {
    /// The original's median.
    pub original_ns: f64,
    /// The candidate's median.
    pub candidate_ns: f64,
    pub(crate) rounds: usize,
    pub(crate) rounds_won: usize,
}

impl Confirmation {
    /// Each round has the original's time and then the candidate's.
    pub(super) fn new(rounds: &[Vec<f64>]) -> Self {
        let median = |side: usize| {
            let times = rounds.iter().filter_map(|round| round.get(side).copied());
            quantile(times, 0.5).unwrap_or(f64::NAN)
        };
        let is_won = |round: &&Vec<f64>| matches!(round[..], [was, is] if 0.0 < is && is < was);
        Self {
            original_ns: median(0),
            candidate_ns: median(1),
            rounds: rounds.len(),
            rounds_won: rounds.iter().filter(is_won).count(),
        }
    }

    /// How many times as fast as the original the candidate is.
    pub fn speed_up(&self) -> f64 {
        self.original_ns / self.candidate_ns
    }

    pub(crate) fn is_won(&self) -> bool {
        self.rounds_won == self.rounds && is_worthwhile(self.original_ns, self.candidate_ns)
    }
}

fn is_worthwhile(original_ns: f64, candidate_ns: f64) -> bool {
    original_ns >= MIN_SPEED_UP * candidate_ns
}

/// Has `confirm` time the fastest candidates again, until one beats the original. A winner comes last.
pub(super) fn finalists(
    candidates: &Candidates,
    trials: &[Trial],
    original_ns: f64,
    mut confirm: impl FnMut(usize) -> Result<Option<Confirmation>, TuningError>,
) -> Result<Vec<(usize, Confirmation)>, TuningError> {
    let timed = |trial: &Trial| Some((trial.candidate, trial.outcome.time_ms()? * 1e6));
    let mut fastest: Vec<_> = trials.iter().filter_map(timed).collect();
    fastest.retain(|&(_, ns)| is_worthwhile(original_ns, ns));
    fastest.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut finalists = Vec::new();
    for (candidate, _) in fastest {
        let Some(confirmation) = confirm(candidate)? else {
            continue;
        };
        finalists.push((candidate, confirmation));
        if confirmation.is_won() {
            finalists.extend(plainer(candidates, candidate, confirmation, confirm)?);
            break;
        }
        if finalists.len() == FINALISTS {
            break;
        }
    }
    Ok(finalists)
}

/// The winner without its carve-out or its register limit, where those are not worth a change.
fn plainer(
    candidates: &Candidates,
    winner: usize,
    won: Confirmation,
    mut confirm: impl FnMut(usize) -> Result<Option<Confirmation>, TuningError>,
) -> Result<Option<(usize, Confirmation)>, TuningError> {
    let undoings: [fn(&mut LaunchSettings, &LaunchSettings); 2] = [
        |launch, original| launch.carve_out_percent = original.carve_out_percent,
        |launch, original| launch.max_registers = original.max_registers,
    ];
    let launches = &candidates.launches;
    let (original, mut kept, mut plainest) =
        (launches[candidates.original], launches[winner], None);
    for undo in undoings {
        let mut launch = kept;
        undo(&mut launch, &original);
        let is_new = launch != kept && launch != original;
        let Some(candidate) = launches.iter().position(|one| is_new && *one == launch) else {
            continue;
        };
        let is_as_good =
            |one: &Confirmation| one.is_won() && won.speed_up() < MIN_SPEED_UP * one.speed_up();
        if let Some(confirmation) = confirm(candidate)?.filter(is_as_good) {
            (kept, plainest) = (launch, Some((candidate, confirmation)));
        }
    }
    Ok(plainest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_win_takes_every_round_and_a_gain_of_one_percent() {
        let wins = |times: [f64; 3]| Confirmation::new(&times.map(|ns| vec![100.0, ns])).is_won();
        assert!(wins([98.0, 99.0, 99.9]));
        assert!(!wins([50.0, 50.0, 100.0]));
        assert!(!wins([99.5, 99.5, 90.0]));
        assert!(!wins([0.0, 0.0, f64::NAN]));
    }
}
