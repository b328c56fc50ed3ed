//! Timelines against closed-form answers, with a model in which every kernel follows the clock.

use foresight_models::gpu::{Clocks, Setting, catalog};
use foresight_models::model::{Evidence, Model, Prediction, Predictor, Profiled, Refusal, Target};
use foresight_models::profile::{Launch, Metric, Profile};
use foresight_models::timeline::{Breakdown, Class, Phase, Timeline};
use proptest::prelude::*;
use serde_json::{Value, json};

struct ByClock;

impl Model for ByClock {
    fn name(&self) -> &str {
        "by-clock"
    }

    fn prepare<'a>(&'a self, _: &Evidence<'a>) -> Result<Box<dyn Predictor + 'a>, Refusal> {
        Ok(Box::new(Self))
    }
}

impl Predictor for ByClock {
    fn predict(&self, target: &Target) -> Result<Prediction, Refusal> {
        Ok(Prediction::new(
            1e7 / target.gpu.parameters.boost_clock_mhz,
            "issue",
        ))
    }
}

fn event(category: &str, name: &str, id: u32, (start, end): (u32, u32), stream: u32) -> Value {
    json!({"cat": category, "name": name, "ts": 1_700_000_000_u64 + u64::from(start), "dur": end - start,
        "args": {"correlation": id, "stream": stream}})
}

fn kernel(id: u32, span: (u32, u32)) -> Value {
    event("kernel", "k", id, span, 7)
}

fn call(name: &str, id: u32, span: (u32, u32)) -> Value {
    event("cuda_runtime", name, id, span, 0)
}

fn timeline(events: &[Value]) -> Timeline {
    Timeline::read(json!({"traceEvents": events}).to_string().as_bytes(), "t").unwrap()
}

/// A real launch under the name `k`, which moves `bytes` each way.
fn launch(bytes: f64) -> Launch {
    let export = include_bytes!("fixtures/ncu/h100-raw.csv");
    let mut launch = Profile::read(&export[..], "").unwrap().launches.remove(0);
    launch.kernel = "k".into();
    for metric in [
        Metric::PortWriteBytes,
        Metric::DramReadBytes,
        Metric::DramWriteBytes,
    ] {
        launch.counters.set(metric, bytes);
    }
    launch
}

fn composed(events: &[Value], launch: &Launch, setting: Setting) -> Breakdown {
    let (timeline, source) = (timeline(events), catalog::get("h100").unwrap());
    let joined = timeline.join([Profiled { launch, source }]);
    let target = source.with(&[setting]).unwrap();
    let composer = joined.prepare(&ByClock, None).unwrap();
    composer
        .compose(&Target::new(&target, Clocks::Boost))
        .unwrap()
}

/// The busy, gap and host microseconds of a run whose kernels each take `factor` times as long.
fn scaled(events: &[Value], factor: f64) -> [f64; 3] {
    let total = composed(
        events,
        &launch(0.0),
        Setting::new("boost_clock_mhz", 1980.0 / factor),
    )
    .total();
    [total.busy_ns(), total.gaps_ns, total.host_ns].map(|ns| ns.round() / 1e3)
}

#[test]
fn queued_kernels_scale_and_the_gaps_between_them_do_not() {
    let events = [
        call("cudaGraphLaunch", 1, (0, 5)),
        kernel(1, (10, 110)),
        kernel(1, (113, 213)),
    ];
    // Tracing added 0.16 us to the gap.
    assert_eq!(scaled(&events, 2.0), [400.0, 2.84, 10.0]);
    assert_eq!(scaled(&events, 0.5), [100.0, 2.84, 10.0]);
}

fn total_us(events: &[Value], factor: f64) -> f64 {
    scaled(events, factor).iter().sum::<f64>().round()
}

#[test]
fn a_graph_that_tracing_made_slow_to_launch_holds_nothing_up() {
    let events = [
        call("cudaGraphLaunch", 1, (0, 1012)),
        kernel(1, (1017, 1117)),
        call("cudaLaunchKernel", 2, (1212, 1217)),
        kernel(2, (1222, 1322)),
    ];
    assert_eq!(timeline(&events).measured().total().time_ns(), 1322e3);
    assert_eq!(total_us(&events, 1.0), 322.0);
}

#[test]
fn a_run_that_begins_with_a_wait_lasts_until_its_last() {
    let events = [
        call("cudaStreamSynchronize", 1, (0, 10)),
        call("cudaLaunchKernel", 2, (50, 55)),
        kernel(2, (60, 160)),
        call("cudaEventSynchronize", 3, (70, 160)),
        call("cudaStreamSynchronize", 4, (190, 200)),
    ];
    assert_eq!([1.0, 2.0].map(|by| total_us(&events, by)), [190.0, 290.0]);
    assert_eq!(total_us(&events[1..], 1.0), 110.0);
}

#[test]
fn another_threads_wait_for_a_step_does_not_hold_up_the_launch_of_the_next() {
    // The host takes 150 us for a step of 100. The other thread waits while it prepares the next.
    let step = |i: u32| {
        let at = 150 * i;
        [
            call("cudaLaunchKernel", 2 * i, (at, at + 5)),
            kernel(2 * i, (at + 10, at + 109)),
            call("cudaEventSynchronize", 99, (at + 20, at + 112)),
            call("cudaLaunchKernel", 2 * i + 1, (at + 60, at + 65)),
            kernel(2 * i + 1, (at + 109, at + 110)),
        ]
    };
    let events = Vec::from_iter((0..10).flat_map(step));
    assert_eq!(total_us(&events, 1.0), 9.0 * 150.0 + 110.0);
    // Steps of 300 us follow each other, with the host a step ahead.
    assert_eq!(scaled(&events, 3.0), [3000.0, 18.0, 10.0]);
}

#[test]
fn an_untraced_time_speeds_the_host_up_until_the_source_takes_that_long() {
    let events = [
        call("cudaLaunchKernel", 1, (0, 5)),
        kernel(1, (10, 60)),
        call("cudaLaunchKernel", 2, (990, 995)),
        kernel(2, (1000, 1050)),
    ];
    let (launch, source) = (launch(0.0), catalog::get("h100").unwrap());
    let time_us = |untraced_us: f64| {
        let timeline = timeline(&events).with_untraced_ns(Some(untraced_us * 1e3));
        let joined = timeline.join([Profiled {
            launch: &launch,
            source,
        }]);
        let composer = joined.prepare(&ByClock, None).unwrap();
        let run = composer.compose(&Target::new(source, Clocks::Boost));
        (run.unwrap().total().time_ns() / 1e4).round() * 10.0
    };
    assert_eq!([550.0, 2000.0, 100.0].map(time_us), [550.0, 1050.0, 300.0]);
}

#[test]
fn a_host_bound_stretch_gains_nothing_from_a_faster_gpu_and_hides_a_slower_one() {
    let events = [
        call("cudaLaunchKernel", 1, (0, 5)),
        kernel(1, (10, 60)),
        call("cudaLaunchKernel", 2, (100, 105)),
        kernel(2, (110, 160)),
    ];
    assert_eq!(scaled(&events, 0.5), [50.0, 2.0, 83.0]);
    assert_eq!(scaled(&events, 4.0), [400.0, 2.0, 10.0]);
}

#[test]
fn a_gpu_bound_stretch_becomes_host_bound_on_a_gpu_that_catches_up() {
    let events = [
        call("cudaLaunchKernel", 1, (0, 5)),
        kernel(1, (10, 210)),
        call("cudaLaunchKernel", 2, (100, 105)),
        kernel(2, (211, 411)),
    ];
    assert_eq!(scaled(&events, 0.25), [100.0, 1.0, 59.0]);
}

#[test]
fn the_hosts_work_after_a_wait_moves_with_what_it_waited_for() {
    let run = |wait: &[Value]| {
        let first = [call("cudaLaunchKernel", 1, (0, 5)), kernel(1, (10, 110))];
        let second = [
            call("cudaLaunchKernel", 3, (200, 205)),
            kernel(3, (210, 310)),
        ];
        [0.5, 3.0].map(|factor| {
            scaled(&[&first, wait, &second].concat(), factor)
                .iter()
                .sum::<f64>()
        })
    };
    assert_eq!(
        run(&[call("cudaStreamSynchronize", 2, (6, 115))]),
        [210.0, 710.0]
    );
    let copy = event("gpu_memcpy", "Memcpy DtoH", 2, (111, 113), 7);
    assert_eq!(
        run(&[call("cudaMemcpyAsync", 2, (6, 115)), copy]),
        [210.0, 710.0]
    );
    assert_eq!(run(&[]), [260.0, 612.0]);
}

#[test]
fn a_host_that_a_full_queue_held_up_keeps_pace_with_a_faster_gpu() {
    // Each launch after the first 600 returns when the kernel 600 before it has ended.
    let mut events = Vec::new();
    for i in 0..3000 {
        let span = if i < 600 {
            (i, i + 1)
        } else {
            (100 * (i - 600) + 612, 100 * (i - 600) + 711)
        };
        events.extend([
            call("cudaLaunchKernel", i, span),
            kernel(i, (100 * i + 610, 100 * i + 710)),
        ]);
    }
    assert_eq!(scaled(&events, 0.5)[0], 150e3);
    assert!(scaled(&events, 0.5)[2] < 1e3);
}

#[test]
fn kernels_that_overlap_are_counted_once() {
    let early = [kernel(1, (0, 100)), kernel(2, (90, 150))];
    assert_eq!(scaled(&early, 2.0), [300.0, 0.0, 0.0]);
    let beside = [
        kernel(1, (0, 100)),
        event("kernel", "k", 2, (0, 60), 8),
        kernel(3, (101, 151)),
    ];
    assert_eq!(scaled(&beside, 2.0), [300.0, 1.0, 0.0]);
}

#[test]
fn a_kernel_that_read_from_a_warm_l2_slows_where_l2_is_too_small() {
    let events = [kernel(1, (0, 100)), kernel(2, (100, 200))];
    let busy_ns = |mib| {
        composed(&events, &launch(6e6), Setting::new("l2_mib", mib))
            .total()
            .busy_ns()
    };
    assert!((busy_ns(100.0) / 200e3 - 1.0).abs() < 0.01);
    assert!(busy_ns(4.0) > 230e3, "{}", busy_ns(4.0));
}

#[test]
fn with_no_marks_an_engines_pass_decodes_if_its_attention_is_in_a_graph() {
    // A graph with no attention, attention by itself, sampling; then a whole pass in a graph, and sampling.
    let phases = |attention: &str| {
        let events = [
            call("cudaGraphLaunch", 1, (0, 1)),
            kernel(1, (10, 20)),
            call("cudaLaunchKernel", 2, (1, 2)),
            event("kernel", attention, 2, (20, 40), 7),
            event("gpu_memcpy", "Memcpy DtoH", 3, (40, 41), 7),
            kernel(4, (41, 43)),
            call("cudaGraphLaunch", 5, (3, 4)),
            event("kernel", attention, 5, (43, 50), 7),
            event("gpu_memcpy", "Memcpy DtoH", 6, (50, 51), 7),
            kernel(7, (51, 52)),
        ];
        let run = timeline(&events).measured();
        Vec::from_iter((run.phases()).map(|(phase, spent)| (phase.name(), spent.busy_ns() / 1e3)))
    };
    assert_eq!(
        phases("paged_attention"),
        [("prefill", 31.0), ("decode", 11.0)]
    );
    // Such as a vision model's, with no KV cache.
    assert_eq!(phases("flash_fwd"), [("eager", 25.0), ("graphs", 17.0)]);
}

#[test]
fn phases_follow_the_marks_and_a_kernel_with_no_profile_keeps_its_time() {
    let events = [
        call("cudaGraphLaunch", 1, (0, 1)),
        kernel(1, (1, 11)),
        event("user_annotation", "prefill", 0, (2, 3), 0),
        call("cudaLaunchKernel", 2, (4, 5)),
        event("user_annotation", "decode", 0, (6, 8), 0),
        call("cudaLaunchKernel", 3, (7, 8)),
        kernel(2, (11, 111)),
        event("kernel", "sgemm", 3, (111, 141), 7),
    ];
    let run = composed(&events, &launch(0.0), Setting::new("boost_clock_mhz", 990));
    let phases: Vec<_> = run
        .phases()
        .map(|(phase, spent)| (phase, spent.busy_ns()))
        .collect();
    assert_eq!(
        phases,
        [
            (Phase::Prefill, 200e3),
            (Phase::Decode, 30e3),
            (Phase::Graphs, 20e3)
        ]
    );
    assert_eq!(
        [
            run.total().unprofiled_ns,
            run.total().class_ns(Class::Gemms)
        ],
        [30e3; 2]
    );
}

#[test]
fn a_file_that_is_no_timeline_is_refused_with_the_cause() {
    let on = |device: u32| json!({"cat": "kernel", "name": "k", "ts": 1, "dur": 1, "args": {"device": device}});
    for (text, said) in [
        ("".into(), "empty or cut off"),
        ("{\"traceEvents\":[{\"cat\"".into(), "empty or cut off"),
        ("ID,Kernel".into(), "give the JSON trace"),
        ("7".into(), "a Chrome trace"),
        ("{}".into(), "no kernel"),
        ("{\"foresightTimeline\":2}".into(), "upgrade"),
        (
            "[\n{\"cat\":\"kernel\",\"name\":\"k\",\"ts\":1,\"dur\":-1}]".into(),
            "`dur` must be a time in microseconds, and is -1 at line 2",
        ),
        (json!([on(0), on(1)]).to_string(), "2 GPUs"),
    ] {
        let error = Timeline::read(text.as_bytes(), "t.json")
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("t.json: ") && error.contains(said),
            "{error}"
        );
    }
}

#[test]
#[ignore = "needs FORESIGHT_SHARED"]
fn a_training_trace_of_an_older_pytorch_is_read() {
    let shared = std::path::PathBuf::from(
        std::env::var_os("FORESIGHT_SHARED").expect("set FORESIGHT_SHARED"),
    );
    let total = Timeline::open(&shared.join("ranks/kineto/rank-0.json.gz"))
        .unwrap()
        .measured()
        .total();
    assert!(
        total.class_ns(Class::Gemms) > 0.0 && total.host_ns > 0.0,
        "{total:?}"
    );
}

proptest! {
    #[test]
    fn any_trace_played_as_recorded_ends_when_it_did(
        launches in prop::collection::vec((0..300_u32, 1..20_u32, 0..200_u32, 1..90_u32, 0..3_u32), 1..30),
        waits in prop::collection::vec((0..600_u32, 0..200_u32), 0..8),
    ) {
        let mut events = Vec::from_iter(waits.iter().map(|&(at, long)| call("cudaDeviceSynchronize", 99, (at, at + long))));
        for (id, &(at, launching, queued, running, stream)) in (0..).zip(&launches) {
            events.push(call("cudaLaunchKernel", id, (at, at + launching)));
            events.push(event("kernel", "k", id, (at + queued, at + queued + running), stream));
        }
        let first = launches.iter().min_by_key(|launch| launch.0 + launch.2).unwrap().0;
        let last = launches.iter().map(|launch| launch.0 + launch.2 + launch.3).max().unwrap();
        let returns = waits.iter().map(|(at, long)| at + long);
        let (first, last) = match returns.clone().min().filter(|&returned| returned < first) {
            Some(returned) => (returned, returns.fold(last, u32::max)),
            None => (first, last),
        };
        prop_assert_eq!(timeline(&events).measured().total().time_ns(), f64::from(last - first) * 1e3);
        prop_assert!(scaled(&events, 0.3).iter().all(|us| *us >= 0.0 && us.is_finite()));
    }
}
