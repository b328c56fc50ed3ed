//! What ForeSight learns from a launch's probes.

use foresight_models::counters::Counter;
use foresight_models::gpu::{Clocks, Setting};
use foresight_models::model::{Evidence, Target};
use foresight_models::profile::{Launch, Metric, Probe, Smaller};
use foresight_models::registry;
use proptest::prelude::*;

use crate::launches::{Sketch, h100};

fn own(launch: &Launch, metric: Metric) -> f64 {
    launch.counters.get(metric).unwrap()
}

/// The time and DRAM's traffic on an H100 with one parameter changed, each over the launch's own.
fn growth(launch: &Launch, parameter: &str, value: f64) -> (f64, f64) {
    let gpu = h100().with(&[Setting::new(parameter, value)]).unwrap();
    let target = Target::new(&gpu, Clocks::Boost);
    let model = registry::by_name("foresight").unwrap();
    let read = model
        .prepare(&Evidence::from_profile(launch, h100()))
        .unwrap();
    (
        read.predict(&target).unwrap().time_ns / own(launch, Metric::DurationNs),
        read.counters(&target).get(Counter::DramBytes).unwrap()
            / own(launch, Metric::DramReadBytes),
    )
}

fn waiting() -> Launch {
    let sketch = Sketch {
        loads: 0.01,
        long_scoreboard: 60.0,
        ..Sketch::default()
    };
    sketch.launch()
}

#[test]
fn a_launch_that_is_no_slower_on_a_sixth_of_the_sms_only_waits() {
    let mut launch = waiting();
    assert!(growth(&launch, "sm_count", 44.0).0 > 2.8);
    let time_ns = 1.02 * own(&launch, Metric::DurationNs);
    launch.probes = vec![Probe::new(Smaller::SmCount(22), time_ns)];
    let (slowdown, _) = growth(&launch, "sm_count", 44.0);
    assert!((0.95..1.1).contains(&slowdown), "{slowdown}");
}

#[test]
fn a_probe_far_faster_than_the_launch_is_left_out() {
    let mut launch = waiting();
    let unprobed = growth(&launch, "sm_count", 44.0);
    let time_ns = 0.3 * own(&launch, Metric::DurationNs);
    launch.probes = vec![Probe::new(Smaller::SmCount(22), time_ns)];
    assert_eq!(growth(&launch, "sm_count", 44.0), unprobed);
}

#[test]
fn a_stream_is_as_slow_on_few_sms_as_its_probe_says() {
    for probed in [1.05, 1.5, 2.0] {
        let mut launch = crate::foresight::streaming();
        let time_ns = probed * own(&launch, Metric::DurationNs);
        launch.probes = vec![Probe::new(Smaller::SmCount(22), time_ns)];
        // With as many links to L2 as the probe's SMs had.
        let text = "base = 'h100'\nphysical_sm_count = 22\n[parameters]\nsm_count = 22";
        let gpu = foresight_models::gpu::Gpu::from_toml(text, "card").unwrap();
        let model = registry::by_name("foresight").unwrap();
        let read = model
            .prepare(&Evidence::from_profile(&launch, h100()))
            .unwrap();
        let predicted = read.predict(&Target::new(&gpu, Clocks::Boost)).unwrap();
        assert!(
            (predicted.time_ns / time_ns - 1.0).abs() < 0.1,
            "{probed}: {}",
            predicted.time_ns / time_ns
        );
    }
}

#[test]
fn misses_follow_the_probes_of_l2_and_grow_on_beyond_them() {
    let mut launch = waiting();
    let read_bytes = own(&launch, Metric::DramReadBytes) / 8.0;
    launch.counters.set(Metric::DramReadBytes, read_bytes);
    let probe = |mib: u64, factor: f64| {
        let mut probe = Probe::new(Smaller::L2Bytes(mib << 20), 1.0);
        probe.dram_read_bytes = Some(factor * read_bytes);
        probe
    };
    launch.probes = vec![probe(30, 1.0), probe(20, 3.0)];
    let [at_40, at_25, at_20, at_5] =
        [40.0, 25.0, 20.0, 5.0].map(|mib| growth(&launch, "l2_mib", mib).1);
    assert!(
        (at_40 - 1.0).abs() < 1e-6 && (at_20 - 3.0).abs() < 1e-6,
        "{at_40} {at_20}"
    );
    assert!(
        1.0 < at_25 && at_25 < 3.0 && 3.0 < at_5 && at_5 <= 8.0,
        "{at_25} {at_5}"
    );
}

proptest! {
    #[test]
    fn no_probe_spoils_the_time_on_the_source_or_makes_one_infinite(
        size in any::<u32>(),
        time_ns in prop_oneof![Just(0.0), Just(-1.0), 1.0..1e15],
    ) {
        let mut launch = waiting();
        let sizes = [
            Smaller::SmCount(size % 200),
            Smaller::WarpsPerSm(size % 100),
            Smaller::CarveOutBytes(size),
            Smaller::L2Bytes(size.into()),
        ];
        launch.probes = Vec::from_iter(sizes.map(|smaller| {
            let mut probe = Probe::new(smaller, time_ns);
            (probe.l2_read_bytes, probe.dram_read_bytes) = (Some(time_ns), Some(time_ns));
            probe
        }));
        prop_assert!((growth(&launch, "sm_count", 132.0).0 - 1.0).abs() < 1e-6);
        prop_assert!(growth(&launch, "sm_count", 40.0).0.is_finite());
    }
}
