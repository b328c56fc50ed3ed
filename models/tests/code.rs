//! What ForeSight makes of a kernel's code for the target.

use foresight_models::gpu::{Clocks, catalog};
use foresight_models::model::{Evidence, Prediction, Target};
use foresight_models::profile::{Class, Code, Launch, Metric};
use foresight_models::registry;

use crate::launches::{Sketch, h100};

fn on(gpu: &str, launch: &Launch) -> Prediction {
    let model = registry::by_name("foresight").unwrap();
    let read = model
        .prepare(&Evidence::from_profile(launch, h100()))
        .unwrap();
    read.predict(&Target::new(catalog::get(gpu).unwrap(), Clocks::Boost))
        .unwrap()
}

fn code(architecture: &str, registers: u32, stack_bytes: u32, mix: &[(Class, f64)]) -> Code {
    let mut code = Code::new(architecture.parse().unwrap(), registers, stack_bytes, 0);
    code.mix.extend(mix.iter().copied());
    code
}

fn with(launch: &Launch, code: &[Code]) -> Launch {
    let mut launch = launch.clone();
    launch.code = code.into();
    launch
}

const PLAIN: [(Class, f64); 1] = [(Class::Fp32, 100.0)];

#[test]
fn twice_the_registers_halve_the_warps_of_a_launch_that_waits() {
    let sketch = Sketch {
        wait: 100.0,
        ..Sketch::default()
    };
    let time_ns = |registers| {
        let codes = [
            code("8.0", registers, 0, &PLAIN),
            code("9.0", 32, 0, &PLAIN),
        ];
        on("a100", &with(&sketch.launch(), &codes)).time_ns
    };
    assert!((time_ns(64) / time_ns(32) - 2.0).abs() < 0.05);
}

#[test]
fn a_stub_that_only_traps_is_no_code() {
    let launch = Sketch::default().launch();
    let stub = [code("8.0", 4, 0, &[(Class::Other, 3.0)])];
    assert_eq!(on("a100", &with(&launch, &stub)), on("a100", &launch));
}

#[test]
fn work_that_moves_to_the_special_function_pipe_is_counted_there_however_far_a_loop_is_unrolled() {
    let mut launch = Sketch {
        not_selected: 12.0,
        ..Sketch::default()
    }
    .launch();
    launch.counters.set(Metric::SfuPct, 80.0);
    let mix = |unrolled: f64, sfu: f64| {
        [
            (Class::Alu, unrolled * (100.0 - sfu)),
            (Class::Sfu, unrolled * sfu),
        ]
    };
    let predict = |unrolled, sfu| {
        let codes = [
            code("8.0", 32, 0, &mix(unrolled, sfu)),
            code("9.0", 32, 0, &mix(1.0, 10.0)),
        ];
        on("a100", &with(&launch, &codes))
    };
    let (same, moved) = (predict(1.0, 10.0), predict(1.0, 20.0));
    assert!((1.5..2.0).contains(&(moved.time_ns / same.time_ns)));
    assert_eq!((moved.bottleneck, moved), ("sfu", predict(4.0, 20.0)));
}

/// All but a twentieth of its loads are from a stack that no cache holds.
fn spilling() -> (Launch, [(Class, f64); 2]) {
    let mut launch = Sketch {
        loads: 0.2,
        long_scoreboard: 120.0,
        ..Sketch::default()
    }
    .launch();
    let loads = 0.2 * launch.counters.get(Metric::WarpInstructions).unwrap();
    launch
        .counters
        .set(Metric::GlobalLoadRequests, 0.05 * loads);
    launch.counters.set(Metric::LocalLoadRequests, 0.95 * loads);
    launch.counters.set(Metric::LocalStoreRequests, 0.0);
    (launch, [(Class::Fp32, 100.0), (Class::LocalLoad, 23.0)])
}

#[test]
fn spills_go_where_the_targets_code_has_none_and_without_it_the_interval_spans_both() {
    let (launch, mix) = spilling();
    let source = code("9.0", 32, 4000, &mix);
    let unknown = on("a100", &launch);
    let same = on(
        "a100",
        &with(&launch, &[code("8.0", 32, 4000, &mix), source.clone()]),
    );
    assert_eq!(same.time_ns, unknown.time_ns);
    for codes in [
        &[code("8.0", 32, 0, &PLAIN), source][..],
        &[code("8.0", 32, 0, &PLAIN)],
    ] {
        let free_ns = on("a100", &with(&launch, codes)).time_ns;
        assert!(free_ns < same.time_ns / 3.0);
        assert!(unknown.interval_ns.unwrap().0 <= free_ns && free_ns < same.interval_ns.unwrap().0);
    }
    let (low_ns, high_ns) = on("h200", &launch).interval_ns.unwrap();
    assert!(
        high_ns < 2.0 * low_ns,
        "the same architecture runs the same code"
    );
}

#[test]
fn spills_that_only_the_target_has_cost_it_time() {
    let launch = Sketch::default().launch();
    let time_ns = |target| {
        on(
            "a100",
            &with(&launch, &[target, code("9.0", 32, 0, &PLAIN)]),
        )
        .time_ns
    };
    let (_, mix) = spilling();
    assert!(time_ns(code("8.0", 32, 4000, &mix)) > 3.0 * time_ns(code("8.0", 32, 0, &PLAIN)));
}
