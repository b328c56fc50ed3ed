use std::fmt::Write;
use std::num::NonZeroU64;

use super::*;
use crate::gpu::{Setting, catalog};
use crate::trace::{Header, Record, WholeLaunch};

const LAUNCH_BLOCKS: u64 = 40_000;

/// `blocks` of one warp, each of which does `opcode` on the line that `line` gives it.
fn trace(blocks: u32, opcode: &str, line: fn(u32) -> u32, of: Option<WholeLaunch>) -> Trace {
    let mut header = Header::new("k", [blocks, 1, 1], [32, 1, 1]);
    header.sample_of = of;
    let mut text = header.to_string();
    for block in 0..blocks {
        let address = 0x1000_0000 + 128 * line(block);
        writeln!(
            text,
            "#BEGIN_TB\nthread block = {block},0,0\nwarp = 0\ninsts = 2"
        )
        .unwrap();
        writeln!(text, "0 ffffffff 0 {opcode} 1 R2 4 1 {address:#x} 4 0").unwrap();
        text += "10 ffffffff 0 EXIT 0 0 0\n#END_TB\n";
    }
    Trace::from_bytes("k.traceg", text.into_bytes())
}

fn launch(blocks: u64) -> Option<WholeLaunch> {
    Some(WholeLaunch {
        blocks,
        warp_instructions: 2 * blocks,
    })
}

/// 100 SMs that hold 4 blocks each.
fn gpu() -> Gpu {
    let settings = [("sm_count", 100), ("max_blocks_per_sm", 4)];
    let settings = settings.map(|(name, value)| Setting::new(name, value));
    catalog::get("a100").unwrap().with(&settings).unwrap()
}

fn plan(trace: &Trace) -> Result<Projection, Refusal> {
    Sample::of(trace).unwrap().unwrap().projection(&gpu())
}

fn stream(blocks: u32, of: u64) -> Projection {
    plan(&trace(blocks, "STG.E", |block| block, launch(of))).unwrap()
}

fn shape(projection: &Projection) -> Vec<(u32, u64)> {
    let runs = projection.runs().iter();
    runs.map(|run| (run.gpu.parameters.sm_count, run.blocks))
        .collect()
}

#[test]
fn a_long_launch_takes_its_start_and_then_what_a_further_wave_adds() {
    let projection = stream(64, LAUNCH_BLOCKS);
    assert_eq!(shape(&projection), [(2, 32), (2, 64)]);
    // Four and eight waves of the launch's hundred.
    let time_ns = projection.time_ns(&[5400.0, 5800.0]).unwrap();
    assert!((time_ns - 15_000.0).abs() < 1e-6, "{time_ns}");
}

#[test]
fn a_short_launch_takes_as_long_as_the_sms_that_its_sample_fills() {
    let projection = stream(64, 950);
    assert_eq!(shape(&projection), [(6, 60)]);
    assert!((projection.time_ns(&[7000.0]).unwrap() - 7000.0).abs() < 1e-6);
}

#[test]
fn a_part_has_its_share_of_the_bandwidths_and_writes_back_as_the_launch_does() {
    let (projection, whole) = (stream(64, 4_000_000), gpu().parameters);
    let part = projection.runs()[1].gpu.parameters;
    assert!((part.dram_gbps * 50.0 / whole.dram_gbps - 1.0).abs() < 1e-9);
    assert!((part.block_launch_ns / 50.0 / whole.block_launch_ns - 1.0).abs() < 1e-9);
    // The launch's 488 MiB are far more than L2 holds, so the run's L2 holds one wave's 8 lines.
    assert_eq!(part.l2_mib * f64::from(1 << 20), 8.0 * 128.0);
}

#[test]
fn counts_are_the_launchs_and_rates_the_longer_runs() {
    let run = |bytes: f64, hits: f64| {
        let counters = Counters::default().with(Counter::DramBytes, bytes);
        counters.with(Counter::L2HitPercent, hits)
    };
    let counters = stream(64, LAUNCH_BLOCKS).counters(&[run(3200.0, 10.0), run(6400.0, 30.0)]);
    assert_eq!(counters.get(Counter::DramBytes).map(f64::round), Some(4e6));
    assert_eq!(counters.get(Counter::L2HitPercent), Some(30.0));
    assert_eq!(counters.get(Counter::WarpInstructions), None);
}

#[test]
fn a_sample_that_cannot_stand_for_its_launch_is_refused_with_the_cure() {
    let why = |result: Result<Projection, Refusal>| result.unwrap_err().to_string();
    let own_line = |block| block;
    let small = trace(7, "STG.E", own_line, launch(LAUNCH_BLOCKS));
    assert!(why(plan(&small)).contains("take one of 32 warps"));
    let heavier = WholeLaunch {
        blocks: LAUNCH_BLOCKS,
        warp_instructions: 3 * LAUNCH_BLOCKS,
    };
    assert!(why(plan(&trace(64, "STG.E", own_line, Some(heavier)))).contains("longer blocks"));

    let atomics = |line| {
        let projection = plan(&trace(64, "RED.E.ADD", line, launch(LAUNCH_BLOCKS)));
        projection.unwrap().time_ns(&[5400.0, 5800.0])
    };
    assert!(atomics(own_line).is_ok());
    assert!(
        atomics(|_| 0)
            .unwrap_err()
            .to_string()
            .contains("whole launch")
    );

    let error = Sample::of(&trace(64, "STG.E", own_line, launch(10))).unwrap_err();
    assert!(error.to_string().contains("-launch blocks"), "{error}");
}

#[test]
fn a_sample_of_a_trace_is_its_middle_blocks_in_a_row() {
    let whole = trace(10, "STG.E", |block| block, None);
    let warps = |count| NonZeroU64::new(count).unwrap();
    assert_eq!(whole.sampled(warps(10)).unwrap(), whole);
    let sample = whole.sampled(warps(4)).unwrap();
    let mut reader = sample.open().unwrap();
    assert_eq!(
        (reader.header().grid, reader.header().sample_of),
        ([4, 1, 1], launch(10))
    );
    let (mut places, mut lines) = (Vec::new(), Vec::new());
    while let Some(record) = reader.next_record().unwrap() {
        match record {
            Record::Block([x, ..]) => places.push(x),
            Record::Instruction(one) => lines.extend(one.addresses.first().map(|at| at / 128 % 16)),
            Record::Warp { .. } => {}
        }
    }
    assert_eq!((places, lines), (vec![0, 1, 2, 3], vec![3, 4, 5, 6]));
}
