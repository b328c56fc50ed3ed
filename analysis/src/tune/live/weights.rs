//! How much of a recorded run each codelet stands for, and so how much of a search it gets.

use std::num::NonZeroUsize;
use std::time::Duration;

use foresight_runners::codelet::Codelet;

use super::evaluation::LaunchSettings;
use super::run::{Options, originals_ns};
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
    /// Its part of the time for all searches.
    pub search_time: Option<Duration>,
}

impl Weight {
    /// Of a kernel that is searched alone.
    pub(super) fn whole(options: &Options) -> Self {
        Self {
            time_ns: 0.0,
            budget: options.budget,
            search_time: options.search_time,
        }
    }
}

/// Times each codelet as it was recorded. The heaviest gets the whole budget of `options`, as does one
/// that cannot be timed.
pub fn weigh(tuner: &Tuner, codelets: &[&Codelet], options: &Options) -> Vec<Weight> {
    let time_ns = |(codelet, launch_ns): (&&Codelet, Option<f64>)| {
        let is_alike = |other: &&&Codelet| {
            other.launch().kernel == codelet.launch().kernel
                && LaunchSettings::of(other) == LaunchSettings::of(codelet)
        };
        // Each of several recordings of one shape counts all its launches.
        let alike = codelets.iter().filter(is_alike).count() as f64;
        let launches = (codelet.launch().count).map_or(1.0, |count| count as f64 / alike);
        launch_ns.unwrap_or(0.0) * launches
    };
    let timed = codelets.iter().zip(originals_ns(tuner, codelets, options));
    share_out(&Vec::from_iter(timed.map(time_ns)), options)
}

/// If what a search leaves ungained falls as 1 / candidates, the least is left in all when each
/// kernel's candidates go with the square root of its time.
fn share_out(times_ns: &[f64], options: &Options) -> Vec<Weight> {
    let heaviest_ns = times_ns.iter().copied().fold(0.0, f64::max);
    let part = |&time_ns: &f64| match time_ns > 0.0 {
        true => (time_ns / heaviest_ns).sqrt(),
        false => 1.0,
    };
    let (most, all_parts) = (options.budget, times_ns.iter().map(part).sum::<f64>());
    let weight = |&time_ns: &f64| {
        let part = part(&time_ns);
        let budget = (most.get() as f64 * part).round() as usize;
        let budget = NonZeroUsize::new(budget.max(LEAST_BUDGET)).map_or(most, |own| own.min(most));
        Weight {
            time_ns,
            budget,
            search_time: (options.search_time).map(|all| all.mul_f64(part / all_parts)),
        }
    };
    times_ns.iter().map(weight).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarter_of_the_time_gets_half_the_budget_and_none_gets_more_than_was_given() {
        let budgets = |most| {
            let options = Options::new(NonZeroUsize::new(most).unwrap());
            let weights = share_out(&[1.0, 4.0, 1e-6, 0.0], &options);
            Vec::from_iter(weights.iter().map(|weight| weight.budget.get()))
        };
        assert_eq!(budgets(200), [100, 200, 16, 200]);
        assert_eq!(budgets(5), [5; 4]);

        let mut options = Options::new(NonZeroUsize::MIN);
        options.search_time = Some(Duration::from_secs(12));
        let seconds = |weight: &Weight| weight.search_time.unwrap().as_secs_f64().round();
        let weights = share_out(&[1.0, 4.0], &options);
        assert_eq!(Vec::from_iter(weights.iter().map(seconds)), [4.0, 8.0]);
    }
}
