//! UnitSight's durations beside `measure`'s. `--nocapture` shows the figures.

use foresight_models::profile::{Launch, Metric};
use foresight_workloads::recorded::{Config, profiles, times};

#[test]
fn a_short_launch_lasts_about_as_long_in_its_profile_as_when_it_is_timed() {
    let is_own = |set: &str, tag: &str| set == "suite" && tag.is_empty();
    for recorded in profiles().iter().filter(|one| is_own(&one.set, &one.tag)) {
        let excess_ns = |launch: &Launch| {
            let timed = times().iter().find(|time| {
                (&time.set, &time.gpu) == (&recorded.set, &recorded.source.name)
                    && (&time.workload, &time.size) == (&launch.workload, &launch.size)
                    && time.config == Config::default()
            })?;
            let profiled_ns = launch.counters.get(Metric::DurationNs)?;
            (timed.time_ns < 20e3).then_some(profiled_ns - timed.time_ns)
        };
        let mut all = Vec::from_iter(recorded.profile.launches.iter().filter_map(excess_ns));
        all.sort_by(f64::total_cmp);
        let (gpu, count, median_ns) = (&recorded.source.name, all.len(), all[all.len() / 2]);
        let long = all.iter().filter(|&&ns| ns > 1e3).count();
        println!(
            "{gpu}: {count} launches under 20 µs, longer by a median of {median_ns} ns, and {long} by over 1 µs"
        );
        assert!(count > 40 && median_ns.abs() < 400.0);
    }
}
