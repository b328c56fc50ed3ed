//! A launch's predicted time in other shapes.

use foresight_models::foresight::{ForeSight, Shape, Variant};
use foresight_models::gpu::Clocks;
use foresight_models::model::{Evidence, Target};
use foresight_models::profile::{Class, Code, Launch, Metric};

use crate::launches::{H100_SMS, Sketch, h100, issue_bound};

fn profiled(launch: &Launch) -> Shape<'static> {
    let blocks = launch.counters.get(Metric::GridSize).unwrap();
    Shape::new(blocks as u64, [256, 1, 1])
}

/// The same threads in other blocks.
fn regrouped(launch: &Launch, block: [u32; 3]) -> Shape<'static> {
    let threads = u64::from(block[0] * block[1]);
    Shape::new(profiled(launch).blocks * 256 / threads, block)
}

fn slowdown(launch: &Launch, from: Shape, to: Shape) -> Option<f64> {
    let (model, target) = (
        ForeSight::new(Variant::Full),
        Target::new(h100(), Clocks::Boost),
    );
    let reshaped_ns = model.reshaped_ns(&Evidence::from_profile(launch, h100()), from, target);
    Some(reshaped_ns.unwrap()(&to)? / launch.counters.get(Metric::DurationNs).unwrap())
}

#[track_caller]
fn assert_slowdown(launch: &Launch, to: Shape, expected: f64) {
    let found = slowdown(launch, profiled(launch), to).unwrap();
    assert!((found / expected - 1.0).abs() < 0.06, "{found}");
}

/// Its time goes with the warps that an SM holds.
fn waiting() -> Sketch {
    Sketch {
        wait: 100.0,
        ..Sketch::default()
    }
}

#[test]
fn a_launch_takes_its_own_time_as_profiled_and_twice_that_on_half_the_sms() {
    let mut launch = issue_bound().launch();
    let tenths = |to| slowdown(&launch, profiled(&launch), to).map(|ratio| (10.0 * ratio).round());
    assert_eq!(tenths(profiled(&launch)), Some(10.0));
    // With half as many warps to choose from, a scheduler now and then finds none ready.
    let on_half = tenths(Shape::new(H100_SMS as u64 / 2, [1024, 1, 1]));
    assert!(matches!(on_half, Some(20.0..=22.0)), "{on_half:?}");
    let mut too_large = profiled(&launch);
    too_large.shared_bytes = 1 << 20;
    assert_eq!(tenths(too_large), None);
    launch.counters.set(Metric::RegistersPerThread, 128.0);
    let too_wide = Shape::new(H100_SMS as u64, [1024, 1, 1]);
    assert_eq!(slowdown(&launch, profiled(&launch), too_wide), None);
}

#[test]
fn the_limit_on_blocks_and_a_small_carve_out_each_take_warps_away() {
    let launch = waiting().launch();
    assert_slowdown(&launch, regrouped(&launch, [64, 1, 1]), 1.0);
    assert_slowdown(&launch, regrouped(&launch, [32, 1, 1]), 2.0);
    let mut shape = regrouped(&launch, [64, 1, 1]);
    shape.carve_out_percent = Some(0);
    assert_slowdown(&launch, shape, 1.0);
    // The driver adds 1 KiB to each block's, so 8 KiB hold four.
    shape.shared_bytes = 1024;
    assert_slowdown(&launch, shape, 8.0);
}

#[test]
fn a_tail_is_no_shorter_in_larger_blocks() {
    let one_wave = Sketch {
        blocks: H100_SMS * 8.0,
        ..waiting()
    };
    let mut launch = one_wave.launch();
    for metric in [Metric::DurationNs, Metric::SmCyclesElapsed] {
        let value = launch.counters.get(metric).unwrap();
        launch.counters.set(metric, 3.0 * value);
    }
    assert_slowdown(&launch, regrouped(&launch, [1024, 1, 1]), 1.0);
}

#[test]
fn rows_too_short_to_fill_a_sector_slow_a_stream() {
    let launch = Sketch {
        loads: 0.25,
        long_scoreboard: 20.0,
        ..Sketch::default()
    }
    .launch();
    let with_rows = |x| {
        slowdown(
            &launch,
            profiled(&launch),
            regrouped(&launch, [x, 256 / x, 1]),
        )
    };
    let [whole, sector, word] = [32, 8, 1].map(|x| with_rows(x).unwrap());
    assert!(
        whole < 1.01 && whole < sector && 4.0 * sector < word,
        "{whole} {sector} {word}"
    );
}

#[test]
fn a_register_limit_gains_by_its_warps_and_loses_by_its_spills() {
    let code = |registers, spills: f64| {
        let mut code = Code::new(h100().compute_capability, registers, spills as u32 * 4, 0);
        let mix = [Class::LocalLoad, Class::LocalStore].map(|class| (class, spills));
        code.mix
            .extend([(Class::Fp32, 100.0)].into_iter().chain(mix));
        code
    };
    let half_full = Sketch {
        shared_kib: 50.0,
        ..waiting()
    };
    // As if registers, and not shared memory, had held it to four blocks.
    let mut launch = half_full.launch();
    launch.counters.set(Metric::RegistersPerThread, 64.0);
    launch.counters.set(Metric::StaticSharedBytes, 0.0);
    launch.counters.set(Metric::DynamicSharedBytes, 0.0);
    let (free, clean, spilling) = (code(64, 0.0), code(32, 0.0), code(32, 100.0));
    let with = |code| {
        let mut shape = profiled(&launch);
        shape.code = Some(code);
        shape
    };
    let limited = |code| slowdown(&launch, with(&free), with(code)).unwrap();
    assert!((limited(&clean) - 0.5).abs() < 0.03, "{}", limited(&clean));
    assert!(limited(&spilling) > 1.5, "{}", limited(&spilling));
}
