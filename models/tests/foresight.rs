//! ForeSight and the baselines against closed forms, and by their properties.

use crate::launches::{H100_GHZ, H100_SMS, Sketch, h100, issue_bound};
use foresight_models::foresight::ROUGH_ESTIMATE;
use foresight_models::foresight::fitting::{FOLDS, fits, fold_of, priors};
use foresight_models::gpu::{Clocks, Gpu, Setting, catalog};
use foresight_models::model::{Evidence, Prediction, Profiled, Refusal, Target, Treatment};
use foresight_models::profile::{Launch, Metric};
use foresight_models::registry;
use proptest::prelude::*;

fn changed(gpu: &Gpu, parameter: &str, value: f64) -> Gpu {
    gpu.with(&[Setting::new(parameter, value)]).unwrap()
}

fn predict_with(model: &str, launch: &Launch, gpu: &Gpu) -> Result<Prediction, Refusal> {
    let model = registry::by_name(model).unwrap();
    model
        .prepare(&Evidence::from_profile(launch, h100()))?
        .predict(&Target::new(gpu, Clocks::Boost))
}

fn predict(launch: &Launch, gpu: &Gpu) -> Prediction {
    predict_with("foresight", launch, gpu).unwrap()
}

fn measured_ns(launch: &Launch) -> f64 {
    launch.counters.get(Metric::DurationNs).unwrap()
}

#[track_caller]
fn assert_slowdown(launch: &Launch, gpu: &Gpu, expected: f64, bottleneck: &str) {
    let predicted = predict(launch, gpu);
    let slowdown = predicted.time_ns / measured_ns(launch);
    assert!(
        (slowdown / expected - 1.0).abs() < 0.03,
        "{slowdown} times as long, not {expected}"
    );
    assert_eq!(predicted.bottleneck, bottleneck);
}

/// Reads 512 bytes for every four instructions, at the most that the H100's DRAM gives.
pub(crate) fn streaming() -> Launch {
    let p = &h100().parameters;
    let instructions_per_cycle = p.dram_gbps * p.dram_efficiency / H100_GHZ / H100_SMS / 128.0;
    let long_scoreboard = 64.0 / instructions_per_cycle - 4.0;
    Sketch {
        loads: 0.25,
        load_bytes: 512.0,
        long_scoreboard,
        ..Sketch::default()
    }
    .launch()
}

/// One block, every instruction of which waits for DRAM.
fn pointer_chase() -> Launch {
    let long_scoreboard = h100().parameters.dram_latency_cycles;
    Sketch {
        blocks: 1.0,
        loads: 1.0,
        load_bytes: 32.0,
        long_scoreboard,
        ..Sketch::default()
    }
    .launch()
}

#[test]
fn a_bandwidth_bound_kernel_takes_its_bytes_over_the_bandwidth() {
    let halved = changed(h100(), "dram_gbps", h100().parameters.dram_gbps / 2.0);
    assert_slowdown(&streaming(), &halved, 2.0, "dram");
    assert_slowdown(
        &streaming(),
        &changed(h100(), "sm_count", 120.0),
        1.0,
        "dram",
    );
}

#[test]
fn a_latency_bound_kernel_follows_the_latency_and_nothing_else() {
    let p = &h100().parameters;
    assert_slowdown(
        &pointer_chase(),
        &changed(h100(), "dram_latency_cycles", 2.0 * p.dram_latency_cycles),
        2.0,
        "latency",
    );
    assert_slowdown(
        &pointer_chase(),
        &changed(h100(), "dram_gbps", p.dram_gbps / 2.0),
        1.0,
        "latency",
    );
    assert_slowdown(
        &pointer_chase(),
        &changed(h100(), "sm_count", 1.0),
        1.0,
        "latency",
    );
}

#[test]
fn an_issue_bound_kernel_follows_the_sm_count_and_the_clock() {
    let launch = issue_bound().launch();
    assert_slowdown(&launch, &changed(h100(), "sm_count", 33.0), 4.0, "issue");
    assert_slowdown(
        &launch,
        &changed(h100(), "boost_clock_mhz", 990.0),
        2.0,
        "issue",
    );
}

#[test]
fn a_narrower_pipe_becomes_the_bottleneck() {
    // A quarter of the instructions, at 8 cycles each where the issue port takes 1.
    let launch = Sketch {
        fp64: 0.25,
        ..issue_bound()
    }
    .launch();
    assert_slowdown(&launch, &changed(h100(), "fp64_lanes", 16.0), 2.0, "fp64");
}

#[test]
fn time_goes_up_in_whole_waves() {
    let one_block_an_sm = Sketch {
        blocks: 132.0,
        shared_kib: 120.0,
        instructions_per_warp: 1e6,
        wait: 9.0,
        ..Sketch::default()
    };
    for (sm_count, waves) in [(131.0, 2.0), (66.0, 2.0), (65.0, 3.0), (16.0, 9.0)] {
        assert_slowdown(
            &one_block_an_sm.launch(),
            &changed(h100(), "sm_count", sm_count),
            waves,
            "latency",
        );
    }
}

#[test]
fn clusters_use_only_whole_groups_of_sms() {
    let mut launch = Sketch {
        blocks: 120.0,
        shared_kib: 120.0,
        instructions_per_warp: 1e6,
        wait: 9.0,
        ..Sketch::default()
    }
    .launch();
    let partition = changed(h100(), "sm_count", 62.0);
    assert_slowdown(&launch, &partition, 2.0, "latency");
    launch.counters.set(Metric::ClusterSize, 8.0);
    assert_slowdown(&launch, &partition, 3.0, "latency");
}

#[test]
fn a_kernel_bound_by_one_l2_slice_does_not_need_many_sms() {
    let mut launch = Sketch {
        long_scoreboard: 2000.0,
        ..Sketch::default()
    }
    .launch();
    launch.counters.set(Metric::L2AtomicPct, 97.0 / 80.0);
    launch.counters.set(Metric::L2AtomicPctMax, 97.0);
    let partition = changed(h100(), "sm_count", 32.0);
    assert_slowdown(&launch, &partition, 1.0, "l2-slice");

    // Per-unit counters tell the same where the export has no maximum.
    launch.counters.set(Metric::L2AtomicPctMax, f64::NAN);
    assert!(predict(&launch, &partition).time_ns > 3.0 * measured_ns(&launch));
    let one_hot_slice = (0..80).map(|slice| f64::from(slice == 7)).collect();
    launch
        .units
        .insert("lts__d_atomic_input_cycles_active".into(), one_hot_slice);
    assert_slowdown(&launch, &partition, 1.0, "l2-slice");
}

/// A persistent `wgmma` GEMM with one block on each SM, in clusters of two.
fn persistent_product() -> Launch {
    let sketch = Sketch {
        blocks: 132.0,
        shared_kib: 200.0,
        instructions_per_warp: 1e6,
        wait: 9.0,
        ..Sketch::default()
    };
    let mut launch = sketch.launch();
    launch.counters.set(Metric::GmmaInstructionsPct, 2.0);
    launch.counters.set(Metric::ClusterSize, 2.0);
    launch
}

#[test]
fn tiles_that_are_taken_with_atomics_are_dealt_out_to_a_partitions_sms() {
    let (mut launch, partition) = (persistent_product(), changed(h100(), "sm_count", 112.0));
    launch.counters.set(Metric::L2AtomicSectors, 0.0);
    assert_slowdown(&launch, &partition, 2.0, "latency");
    // Each of 66 clusters does 100 tiles; 56 clusters do 118 and then start the other ten.
    launch.counters.set(Metric::L2AtomicSectors, 66.0 * 99.0);
    assert_slowdown(&launch, &partition, 1.19, "latency");
}

#[test]
fn a_wgmma_product_that_streams_its_weights_follows_dram_on_an_older_card() {
    let mut launch = persistent_product();
    let a100 = catalog::get("a100").unwrap();
    let [from, to] =
        [h100(), a100].map(|gpu| gpu.parameters.dram_gbps * gpu.parameters.dram_efficiency);
    launch
        .counters
        .set(Metric::DramReadBytes, 0.99 * from * measured_ns(&launch));
    assert_slowdown(&launch, a100, from / to, "dram");
}

#[test]
fn a_small_partition_has_only_its_gpcs_links_to_l2() {
    let p = &h100().parameters;
    let instructions_per_cycle = 0.99 * p.l2_gbps / H100_GHZ / H100_SMS / 128.0;
    let long_scoreboard = 64.0 / instructions_per_cycle - 4.0;
    let mut launch = Sketch {
        loads: 0.25,
        load_bytes: 512.0,
        long_scoreboard,
        ..Sketch::default()
    }
    .launch();
    launch.counters.set(Metric::DramReadBytes, 0.0);
    assert_slowdown(&launch, &changed(h100(), "sm_count", 96.0), 1.0, "l2-link");
    let quarter = predict(&launch, &changed(h100(), "sm_count", 16.0));
    assert!(quarter.time_ns > 3.95 * measured_ns(&launch), "{quarter:?}");
}

#[test]
fn a_block_that_does_not_fit_is_refused_by_parameter() {
    let launch = Sketch {
        shared_kib: 120.0,
        ..Sketch::default()
    }
    .launch();
    let refusal = predict_with("foresight", &launch, catalog::get("t4").unwrap()).unwrap_err();
    assert!(
        refusal.to_string().contains("shared_kib_per_sm"),
        "{refusal}"
    );
}

#[test]
fn wgmma_on_a_t4_is_a_labelled_estimate_with_a_wider_interval() {
    let mut launch = Sketch {
        shared_kib: 200.0,
        wait: 9.0,
        ..Sketch::default()
    }
    .launch();
    launch.counters.set(Metric::TensorPct, 90.0);
    launch.counters.set(Metric::GmmaInstructionsPct, 2.0);
    let [t4, h200] = ["t4", "h200"].map(|name| predict(&launch, catalog::get(name).unwrap()));
    assert_eq!(
        (t4.operator_level, h200.operator_level),
        (Some("the target has no wgmma"), None)
    );
    assert_eq!(t4.bottleneck, "tensor");
    let width = |p: Prediction| p.interval_ns.map(|(low, high)| high / low).unwrap();
    assert!(width(t4) > width(h200));
}

#[test]
fn a_missing_metric_leaves_a_rough_estimate_or_is_named() {
    let mut launch = streaming();
    launch.counters.set(Metric::StallWait, f64::NAN);
    assert_eq!(predict(&launch, h100()).caveat, Some(ROUGH_ESTIMATE));
    launch.counters.set(Metric::DurationNs, f64::NAN);
    assert_eq!(
        predict_with("foresight", &launch, h100()),
        Err(Refusal::MissingMetrics(vec![
            Metric::DurationNs,
            Metric::StallWait
        ]))
    );
}

#[test]
fn a_rough_interval_allows_that_a_kernel_of_doubles_is_all_fp64() {
    let narrow = changed(h100(), "fp64_lanes", 2.0);
    let slowdown = |kernel: &str| {
        let mut launch = issue_bound().launch();
        launch.kernel = kernel.into();
        for metric in [Metric::StallWait, Metric::Fp64Pct] {
            launch.counters.set(metric, f64::NAN);
        }
        predict(&launch, &narrow).interval_ns.unwrap().1 / measured_ns(&launch)
    };
    let [floats, doubles] = ["_Z1kPf", "_Z1kPd"].map(slowdown);
    assert!(floats < 8.0 && doubles > 16.0, "{floats} {doubles}");
}

#[test]
fn the_stall_stack_reuses_fixed_latency_and_recomputes_the_queue() {
    let (launch, halved) = (
        streaming(),
        changed(h100(), "dram_gbps", h100().parameters.dram_gbps / 2.0),
    );
    let predictor = registry::by_name("foresight")
        .unwrap()
        .prepare(&Evidence::from_profile(&launch, h100()))
        .unwrap();
    let stalls = predictor
        .explain(&Target::new(&halved, Clocks::Boost))
        .unwrap()
        .stalls;
    let fixed = stalls
        .iter()
        .find(|stall| stall.treatment == Treatment::Reused)
        .unwrap();
    assert!((fixed.target_cycles / fixed.source_cycles.unwrap() - 1.0).abs() < 1e-9);
    let source: f64 = stalls.iter().filter_map(|stall| stall.source_cycles).sum();
    let target: f64 = stalls.iter().map(|stall| stall.target_cycles).sum();
    let measured = 4.0 + launch.counters.get(Metric::StallLongScoreboard).unwrap();
    assert!(
        (source / measured - 1.0).abs() < 0.02,
        "{source} cycles explained of {measured}"
    );
    assert!(
        (target / source - 2.0).abs() < 0.06,
        "{target} cycles against {source}"
    );
}

#[test]
fn the_roofline_is_bytes_over_the_pins_and_the_bottleneck_model_scales_the_measured_time() {
    let (launch, a100) = (streaming(), catalog::get("a100").unwrap());
    let bytes = launch.counters.get(Metric::DramReadBytes).unwrap();
    let roofline = predict_with("roofline", &launch, a100).unwrap();
    assert_eq!(
        roofline.time_ns,
        a100.parameters.launch_overhead_ns + bytes / a100.parameters.dram_gbps
    );
    let scaled = predict_with("bottleneck", &launch, a100).unwrap().time_ns / measured_ns(&launch);
    assert!((scaled - h100().parameters.dram_gbps / a100.parameters.dram_gbps).abs() < 1e-9);
}

#[test]
fn the_catalog_holds_what_was_fitted_and_every_constant_is_fitted() {
    for (name, fit) in fits() {
        if let Some((gpu, parameter)) = name.split_once('.').filter(|(gpu, _)| *gpu != "interval") {
            assert_eq!(
                catalog::get(gpu).unwrap().parameters.get(parameter),
                Some(fit.all),
                "{name}"
            );
        }
    }
    for prior in priors() {
        assert_eq!(
            fits()[prior.name].start,
            prior.start,
            "run the fit again for {}",
            prior.name
        );
    }
}

#[test]
fn a_held_out_program_is_predicted_with_its_folds_constants() {
    let launch = streaming();
    let time_ns = |program: Option<&str>| {
        let mut evidence = Evidence::from_profile(&launch, h100());
        evidence.held_out_program = program;
        let predictor = registry::by_name("foresight")
            .unwrap()
            .prepare(&evidence)
            .unwrap();
        predictor
            .predict(&Target::new(catalog::get("a10").unwrap(), Clocks::Base))
            .unwrap()
            .time_ns
    };
    let names: Vec<_> = (0..200).map(|index| format!("program{index}")).collect();
    let in_fold = |fold| {
        names
            .iter()
            .filter(move |name| fold_of(name) == fold)
            .map(|name| time_ns(Some(name)))
    };
    for fold in 0..FOLDS {
        let first = in_fold(fold).next().unwrap();
        assert!(in_fold(fold).all(|time| time == first));
        assert_ne!(first, time_ns(None));
    }
}

prop_compose! {
    /// Never more than one instruction a cycle for each scheduler.
    fn any_launch()(
        (blocks, shared_kib, length) in (0.0..14f64, 0.0..60f64, 2.0..12f64),
        (wait, not_selected, memory, barrier) in (15.0..30f64, 0.0..9f64, 0.0..6f64, 0.0..20f64),
        (fma, fp64, loads, load_bytes) in (0.0..0.6f64, 0.0..0.3f64, 0.0..0.1f64, 1.0..128f64),
    ) -> Launch {
        let (blocks, instructions_per_warp, long_scoreboard) = (blocks.exp().ceil(), length.exp(), memory.exp());
        Sketch { blocks, shared_kib, instructions_per_warp, wait, not_selected, long_scoreboard, barrier, fma, fp64, loads, load_bytes }.launch()
    }
}

fn any_gpu() -> impl Strategy<Value = &'static Gpu> {
    (0..catalog::all().len()).prop_map(|index| &catalog::all()[index])
}

proptest! {
    #[test]
    fn the_source_gives_back_the_measured_time(launch in any_launch()) {
        let as_run = Profiled { launch: &launch, source: h100() }.as_run().unwrap();
        let ratio = predict(&launch, &as_run).time_ns / measured_ns(&launch);
        prop_assert!((ratio - 1.0).abs() < 1e-6, "{ratio}");
        // So does the catalog's card, unless the made-up counters pass its peak.
        let is_possible = predict_with("roofline", &launch, h100()).unwrap().time_ns < measured_ns(&launch);
        let ratio = predict(&launch, h100()).time_ns / measured_ns(&launch);
        prop_assert!(!is_possible || (ratio - 1.0).abs() < 1e-6, "{ratio}");
    }

    #[test]
    fn more_bandwidth_or_clock_is_never_slower(launch in any_launch(), gpu in any_gpu(), factor in 1.0..3f64) {
        let before = predict(&launch, gpu).time_ns;
        for parameter in ["dram_gbps", "l2_gbps", "sm_read_bytes_per_cycle", "boost_clock_mhz", "fp32_clock_mhz"] {
            let faster = changed(gpu, parameter, gpu.parameters.get(parameter).unwrap() * factor);
            let after = predict(&launch, &faster).time_ns;
            prop_assert!(after <= before * (1.0 + 1e-6), "{parameter}: {before} became {after}");
        }
    }

    #[test]
    fn any_counters_give_a_finite_time_or_a_refusal(
        mut launch in any_launch(),
        gpu in any_gpu(),
        damage in prop::collection::vec((0..Metric::ALL.len(), prop_oneof![Just(0.0), -1.0..101.0, any::<f64>()]), 0..12),
    ) {
        for (metric, value) in damage {
            launch.counters.set(Metric::ALL[metric], value);
        }
        for model in ["foresight", "roofline", "bottleneck"] {
            if let Ok(Prediction { time_ns, interval_ns, .. }) = predict_with(model, &launch, gpu) {
                let (low, high) = interval_ns.unwrap_or((time_ns, time_ns));
                prop_assert!(0.0 < low && low <= time_ns && time_ns <= high && high.is_finite(), "{model}: {low} {time_ns} {high}");
            }
        }
    }
}
