//! How much of a recorded run each codelet stands for, and so how much of a search it gets.

use std::num::NonZeroUsize;

use foresight_runners::codelet::Codelet;

use super::evaluation::LaunchSettings;
use super::run::{Options, original_ns};
use super::tuner::Tuner;

/// A search of fewer candidates is hardly one.
const LEAST_BUDGET: usize = 16;

/// A codelet's part in its program's run.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Weight {
    /// The time of all the launches that it stands for; 0 if it cannot be timed.
    pub time_ns: f64,
    /// The most candidates to try for it.
    pub budget: NonZeroUsize,
}

/// Times each codelet as it was recorded. The heaviest gets the whole budget of `options`.
pub fn weigh(tuner: &Tuner, codelets: &[&Codelet], options: &Options) -> Vec<Weight> {
    let time_ns = |codelet: &&Codelet| {
        let is_alike = |other: &&&Codelet| {
            other.launch().kernel == codelet.launch().kernel
                && LaunchSettings::of(other) == LaunchSettings::of(codelet)
        };
        // Each of several recordings of one shape counts all its launches.
        let alike = codelets.iter().filter(is_alike).count() as f64;
        let launches = (codelet.launch().count).map_or(1.0, |count| count as f64 / alike);
        // Its search will say why.
        original_ns(tuner, codelet, options).unwrap_or(0.0) * launches
    };
    share_out(
        &Vec::from_iter(codelets.iter().map(time_ns)),
        options.budget,
    )
}

/// If what a search leaves ungained falls as 1 / candidates, the least is left in all when each
/// kernel's candidates go with the square root of its time.
fn share_out(times_ns: &[f64], most: NonZeroUsize) -> Vec<Weight> {
    let heaviest_ns = times_ns.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let weight = |&time_ns: &f64| {
        let budget = (most.get() as f64 * (time_ns / heaviest_ns).sqrt()).round() as usize;
        let budget = NonZeroUsize::new(budget.max(LEAST_BUDGET)).map_or(most, |own| own.min(most));
        Weight { time_ns, budget }
    };
    times_ns.iter().map(weight).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarter_of_the_time_gets_half_the_budget_and_none_gets_more_than_was_given() {
        let budgets = |most| {
            let weights = share_out(&[1.0, 4.0, 1e-6, 0.0], NonZeroUsize::new(most).unwrap());
            Vec::from_iter(weights.iter().map(|weight| weight.budget.get()))
        };
        assert_eq!(budgets(200), [100, 200, 16, 16]);
        assert_eq!(budgets(5), [5; 4]);
    }
}
