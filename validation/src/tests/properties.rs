//! ForeSight's properties, on every recorded launch.

use foresight_models::gpu::{Clocks, Gpu, Setting, catalog};
use foresight_models::model::{Evidence, Predictor, Target};
use foresight_models::profile::{Launch, Metric};
use foresight_models::registry;
use foresight_workloads::recorded;

/// Calls `check` with each launch, its source and its predictor.
fn each_launch(mut check: impl FnMut(&Launch, &Gpu, &dyn Predictor)) {
    let model = registry::by_name("foresight").unwrap();
    // One from a partition, or under a clock lock, is not of the source as `time_ns` takes it.
    let all = recorded::profiles().iter();
    for recorded in all.filter(|one| one.tag != "32-sms" && one.clocks == Some(Clocks::Boost)) {
        for launch in &recorded.profile.launches {
            let evidence = Evidence::from_profile(launch, &recorded.source);
            check(
                launch,
                &recorded.source,
                model.prepare(&evidence).unwrap().as_ref(),
            );
        }
    }
}

fn time_ns(predictor: &dyn Predictor, gpu: &Gpu) -> Option<f64> {
    let predicted = predictor.predict(&Target::new(gpu, Clocks::Boost));
    predicted.ok().map(|prediction| prediction.time_ns)
}

#[test]
fn the_source_gives_back_the_measured_time() {
    let mut wrong = Vec::new();
    each_launch(|launch, source, predictor| {
        // A power cap that happens to hold the clock at its base looks like a lock.
        let base_hz = source.parameters.base_clock_mhz * 1e6;
        let is_at_base = (launch.counters.get(Metric::SmClockHz))
            .is_some_and(|hz| (hz / base_hz - 1.0).abs() < 0.002);
        let measured_ns = launch.counters.get(Metric::DurationNs).unwrap();
        let clocks = if is_at_base {
            Clocks::Base
        } else {
            Clocks::Boost
        };
        let ratio = predictor
            .predict(&Target::new(source, clocks))
            .unwrap()
            .time_ns
            / measured_ns;
        if (ratio - 1.0).abs() > 1e-6 {
            wrong.push((launch.workload.clone(), ratio));
        }
    });
    assert_eq!(wrong, []);
}

#[test]
fn more_bandwidth_or_clock_is_never_slower() {
    let mut slower = Vec::new();
    for gpu in ["t4", "a100", "h200"].map(|name| catalog::get(name).unwrap()) {
        let parameters = [
            "dram_gbps",
            "l2_gbps",
            "sm_read_bytes_per_cycle",
            "boost_clock_mhz",
            "tensor_clock_mhz",
        ];
        let faster = parameters.map(|name| {
            let setting = Setting::new(name, 1.1 * gpu.parameters.get(name).unwrap());
            (name, gpu.with(&[setting]).unwrap())
        });
        each_launch(|launch, _, predictor| {
            let before = time_ns(predictor, gpu).map(|ns| ns * (1.0 + 1e-6));
            for (parameter, faster) in &faster {
                if time_ns(predictor, faster) > before {
                    slower.push((gpu.name.as_str(), *parameter, launch.workload.clone()));
                }
            }
        });
    }
    assert_eq!(slower, []);
}
