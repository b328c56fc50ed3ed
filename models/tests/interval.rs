//! The interval model against answers that can be worked out by hand. Most tests double some part
//! of a generated kernel and check the cycles that this adds, so that start-up cancels.

use std::fmt::Write;

use foresight_models::counters::Counter;
use foresight_models::gpu::{Clocks, Gpu, Setting, catalog};
use foresight_models::interval::{IntervalModel, representative_warp};
use foresight_models::model::{Evidence, Model, Prediction, Refusal, Target};
use foresight_models::trace::{Header, Trace};
use proptest::prelude::*;

/// A Hopper of one SM at 1 GHz, so that a cycle is a nanosecond, with round figures.
fn gpu(changes: &[(&str, f64)]) -> Gpu {
    let round = [
        ("sm_count", 1.0),
        ("base_clock_mhz", 1000.0),
        ("boost_clock_mhz", 1000.0),
        ("tensor_boost_clock_mhz", 1000.0),
        ("l2_clock_mhz", 1000.0),
        ("alu_latency_cycles", 4.0),
        ("shared_latency_cycles", 20.0),
        ("l1_latency_cycles", 30.0),
        ("l2_latency_cycles", 200.0),
        ("dram_latency_cycles", 600.0),
        ("l2_partitions", 1.0),
        ("l2_gbps", 100_000.0),
        ("dram_gbps", 100_000.0),
        ("dram_efficiency", 1.0),
        ("dram_scatter_slowdown", 3.0),
        ("sm_read_bytes_per_cycle", 64.0),
        ("sm_write_bytes_per_cycle", 32.0),
        ("block_launch_ns", 0.001),
    ];
    let settings: Vec<_> = (round.iter().chain(changes))
        .map(|&(name, value)| Setting::new(name, value))
        .collect();
    catalog::get("h100").unwrap().with(&settings).unwrap()
}

/// A launch in which `code(block, warp)` gives each warp's lines from the destinations to the
/// addresses. Equal lines are one site, as in a loop.
fn kernel(blocks: u32, warps: u32, code: impl Fn(u32, u32) -> Vec<String>) -> Trace {
    let mut text = Header::new("k", [blocks, 1, 1], [32 * warps, 1, 1]).to_string();
    for block in 0..blocks {
        writeln!(text, "#BEGIN_TB\nthread block = {block},0,0").unwrap();
        for warp in 0..warps {
            let lines = code(block, warp);
            writeln!(text, "warp = {warp}\ninsts = {}", lines.len()).unwrap();
            for line in lines {
                let immediate = if line.contains("DEPBAR.LE") { "" } else { "0" };
                writeln!(text, "0 ffffffff {line} {immediate}").unwrap();
            }
        }
        text += "#END_TB\n";
    }
    Trace::from_bytes("generated", text.into_bytes())
}

fn repeat(lines: &[&str], times: u32) -> Vec<String> {
    lines
        .repeat(times as usize)
        .into_iter()
        .map(Into::into)
        .collect()
}

fn predict(trace: &Trace, gpu: &Gpu) -> Result<Prediction, Refusal> {
    let predictor = IntervalModel.prepare(&Evidence::from_trace(trace))?;
    predictor.predict(&Target::new(gpu, Clocks::Boost))
}

/// Checks the cycles that each repetition adds between `count` of them and twice as many.
#[track_caller]
fn assert_cost(gpu: &Gpu, count: u32, expected: f64, trace: impl Fn(u32) -> Trace) {
    let time = |count| predict(&trace(count), gpu).unwrap().time_ns;
    let cost = (time(2 * count) - time(count)) / f64::from(count);
    assert!(
        (cost / expected - 1.0).abs() < 0.03,
        "{cost} cycles, not {expected}"
    );
}

const CHAINED_FMA: &str = "1 R1 FFMA 1 R1 0";
const FREE_FMA: &str = "1 R2 FFMA 1 R1 0";

/// A load of one whole line, whose address is the last load's result.
fn chase(line: u32) -> String {
    format!("1 R2 LDG.E 1 R2 4 1 {:#x} 4", u64::from(line) * 128)
}

#[test]
fn a_dependent_instruction_costs_its_latency_and_an_independent_one_a_cycle() {
    for (line, cycles) in [(CHAINED_FMA, 4.0), (FREE_FMA, 1.0)] {
        assert_cost(&gpu(&[]), 100, cycles, |n| {
            kernel(1, 1, |_, _| repeat(&[line], n))
        });
    }
}

#[test]
fn warps_hide_latency_until_their_sub_core_issues_every_cycle() {
    for (warps, cycles) in [(4, 4.0), (16, 4.0), (32, 8.0)] {
        assert_cost(&gpu(&[]), 640, cycles, |n| {
            kernel(1, warps, |_, _| repeat(&[CHAINED_FMA], n))
        });
    }
}

#[test]
fn a_sub_core_cannot_borrow_the_issue_slots_of_another() {
    let on_sub_core_0 = |n| {
        kernel(1, 16, |_, warp| {
            repeat(&[FREE_FMA], n * u32::from(warp % 4 == 0))
        })
    };
    assert_cost(&gpu(&[]), 640, 4.0, on_sub_core_0);
}

#[test]
fn a_pipe_takes_a_warps_threads_over_its_lanes() {
    let trace = |n| kernel(1, 8, |_, _| repeat(&["1 R2 DFMA 1 R4 0"], n));
    assert_cost(&gpu(&[("fp64_lanes", 2.0)]), 64, 8.0 * 32.0 / 2.0, trace);
    assert_eq!(
        predict(&trace(64), &gpu(&[])).unwrap().bottleneck,
        "latency"
    );
    assert_eq!(predict(&trace(6400), &gpu(&[])).unwrap().bottleneck, "fp64");
}

#[test]
fn hopper_issues_every_cycle_only_if_fp16_and_integer_work_take_two_pipes_in_turn() {
    for (pair, cycles) in [
        (["HFMA2", "HFMA2"], 4.0),
        (["HFMA2", "HFMA2.MMA"], 2.0),
        (["LOP3", "IADD3"], 4.0),
        (["LOP3", "VIADD"], 2.0),
    ] {
        let [first, second] = pair.map(|opcode| format!("1 R2 {opcode} 1 R1 0"));
        assert_cost(&gpu(&[]), 320, cycles, |n| {
            kernel(1, 4, |_, _| repeat(&[&first, &second], n))
        });
    }
}

#[test]
fn chained_matrix_products_are_as_far_apart_as_the_compiler_puts_them() {
    for (shape, cycles) in [("1688", 16.0), ("16816", 24.0)] {
        let line = format!("1 R8 HMMA.{shape}.F32 3 R0 R4 R8 0");
        assert_cost(&gpu(&[]), 50, cycles, |n| {
            kernel(1, 1, |_, _| repeat(&[&line], n))
        });
    }
}

#[test]
fn a_warpgroup_product_costs_its_flops_over_the_tensor_rate() {
    let trace = |n| {
        kernel(1, 4, |_, _| {
            repeat(&["1 R24 HGMMA.64x128x16.F32 1 R24 0"], n)
        })
    };
    let flops = 2.0 * 64.0 * 128.0 * 16.0;
    assert_cost(
        &gpu(&[("tensor_fp16_flops", 4096.0)]),
        64,
        flops / 4096.0,
        trace,
    );
    let ampere = catalog::get("a100").unwrap();
    assert!(predict(&trace(1), ampere).unwrap().operator_level.is_some());
    assert!(
        predict(&trace(1), &gpu(&[]))
            .unwrap()
            .operator_level
            .is_none()
    );
}

#[test]
fn shared_memory_takes_a_cycle_for_each_word_asked_of_one_bank() {
    for (access, stride, passes) in [
        ("1 R2 LDS 1 R1 4", 0, 1),
        ("1 R2 LDS 1 R1 4", 4, 1),
        ("1 R2 LDS 1 R1 4", 8, 2),
        ("1 R2 LDS 1 R1 4", 128, 32),
        ("1 R2 LDS 1 R1 4", 132, 1),
        ("1 R4 LDS.128 1 R1 16", 16, 4),
        ("1 R4 LDS.128 1 R1 16", 0, 2),
        ("1 R4 LDSM.16.M88.2 1 R1 2", 16, 2),
        ("1 R4 LDSM.16.M88.4 1 R1 2", 128, 32),
        ("1 R2 ATOMS.ADD 1 R1 4", 0, 32),
    ] {
        let line = format!("{access} 1 0x400 {stride}");
        assert_cost(&gpu(&[]), 50, 8.0 * f64::from(passes), |n| {
            kernel(1, 8, |_, _| repeat(&[&line], n))
        });
    }
}

#[test]
fn a_pointer_chase_costs_the_latency_of_the_level_that_holds_its_ring() {
    let small = gpu(&[
        ("l1_kib_per_sm", 16.0),
        ("shared_kib_per_sm", 8.0),
        ("l2_mib", 0.125),
    ]);
    for (lines, cycles) in [(16, 30.0), (400, 200.0), (3000, 600.0)] {
        assert_cost(&small, 3000, cycles, |n| {
            kernel(1, 1, |_, _| (0..n).map(|i| chase(i % lines)).collect())
        });
    }
}

#[test]
fn a_hit_on_a_line_that_is_still_on_its_way_waits_as_long() {
    assert_cost(&gpu(&[]), 100, 600.0, |n| {
        kernel(1, 8, |_, _| (0..n).map(chase).collect())
    });
}

#[test]
fn every_register_of_a_wide_result_and_a_shuffles_result_are_waited_for() {
    let wide = ["1 R4 LDS.128 1 R7 16 1 0x0 0"];
    assert_cost(&gpu(&[]), 50, 20.0 + 1.0, |n| {
        kernel(1, 1, |_, _| repeat(&wide, n))
    });
    assert_cost(&gpu(&[]), 50, 20.0, |n| {
        kernel(1, 1, |_, _| repeat(&["0 SHFL.BFLY 2 R3 R3 0"], n))
    });
}

/// Each warp reads 64 lines of its own, with `stride` bytes between its threads.
fn stream(blocks: u32, stride: u32) -> Trace {
    kernel(blocks, 8, |block, warp| {
        let first = (block * 8 + warp) * 64;
        let load = |i| {
            format!(
                "1 R2 LDG.E 1 R1 4 1 {:#x} {stride}",
                (first + i) * 32 * stride
            )
        };
        (0..64).map(load).collect()
    })
}

#[test]
fn a_stream_runs_at_the_rate_of_the_narrowest_unit_on_its_way() {
    let block_bytes = 8.0 * 64.0 * 128.0;
    assert_cost(&gpu(&[]), 32, block_bytes / 64.0, |blocks| {
        stream(blocks, 4)
    });
    // Four SMs get half of one of the eight GPCs' links to L2.
    for (parameter, gbps, unit) in [("dram_gbps", 50.0, "dram"), ("l2_gbps", 16.0 * 50.0, "l2")] {
        let narrow = gpu(&[("sm_count", 4.0), (parameter, gbps)]);
        assert_cost(&narrow, 32, block_bytes / 50.0, |blocks| stream(blocks, 4));
        assert_eq!(predict(&stream(32, 4), &narrow).unwrap().bottleneck, unit);
    }
}

#[test]
fn a_lone_word_costs_64_bytes_of_dram_also_when_the_requests_are_sampled() {
    let narrow = gpu(&[("dram_gbps", 8.0)]);
    assert_cost(&narrow, 32, 8.0 * 64.0 * 32.0 * 64.0 / 8.0, |blocks| {
        stream(blocks, 128)
    });
}

#[test]
fn lone_sectors_in_different_rows_of_dram_pay_the_scatter_slowdown() {
    let narrow = gpu(&[("dram_gbps", 8.0)]);
    // The first of a warp's 32 requests has nothing to be far from.
    let lines = 8.0 * 64.0 * (1.0 + 31.0 * 3.0);
    assert_cost(&narrow, 2, lines * 64.0 / 8.0, |blocks| {
        stream(blocks, 4096)
    });
}

#[test]
fn writes_reach_dram_only_once_l2_is_full() {
    let store = |line: u32| format!("0 STG.E 1 R1 4 1 {:#x} 4", line * 128);
    let trace = |n| kernel(1, 1, |_, _| (0..n).map(store).collect());
    assert_cost(&gpu(&[("dram_gbps", 1.0)]), 4000, 4.0, trace);
    assert_cost(
        &gpu(&[("dram_gbps", 1.0), ("l2_mib", 0.125)]),
        4000,
        128.0,
        trace,
    );
}

#[test]
fn a_sector_that_stays_partly_written_is_read_and_written_back_and_one_that_fills_up_is_not() {
    let gpu = gpu(&[("dram_gbps", 1.0), ("dram_turnaround_loss", 0.0)]);
    let stores = |words_a_sector: u32| {
        move |count| {
            kernel(count, 1, |block, _| {
                let store = |word| format!("0 STG.E 1 R2 4 1 {:#x} 32", block * 1024 + word * 4);
                (0..words_a_sector).map(store).collect()
            })
        }
    };
    // One word could fill an eighth of the sectors.
    assert_cost(&gpu, 64, 2.0 * 1024.0 * 7.0 / 8.0, stores(1));
    assert_cost(&gpu, 64, 8.0 * 32.0, stores(8));
}

#[test]
fn atomics_on_one_word_gain_nothing_from_more_sms() {
    let trace = kernel(16, 8, |_, _| {
        repeat(&["0 RED.E.ADD.STRONG.GPU 1 R2 4 1 0x1000 0"], 64)
    });
    let on = |sms| predict(&trace, &gpu(&[("sm_count", sms)])).unwrap();
    assert!((on(16.0).time_ns / on(4.0).time_ns - 1.0).abs() < 0.02);
    assert!(on(16.0).time_ns > 16.0 * 8.0 * 64.0 * 32.0);
    assert_eq!(on(16.0).bottleneck, "l2");
}

#[test]
fn a_barrier_makes_each_phase_as_long_as_its_slowest_warp() {
    let taking_turns = |between: &'static str| {
        move |n: u32| {
            kernel(1, 2, |_, warp| {
                let (work, pause) = (repeat(&[CHAINED_FMA], n), repeat(&[between], 1));
                if warp == 0 {
                    [work, pause, vec![FREE_FMA.into()]]
                } else {
                    [vec![], pause, work]
                }
                .concat()
            })
        }
    };
    assert_cost(&gpu(&[]), 200, 4.0, taking_turns("0 NOP 0 0"));
    assert_cost(&gpu(&[]), 200, 8.0, taking_turns("0 BAR.SYNC 0 0"));
}

#[test]
fn copies_in_flight_overlap_as_far_as_the_wait_allows() {
    for (pending, cycles) in [(0, 600.0), (1, 300.0)] {
        let stage = |i: u32| {
            let copy = format!("0 LDGSTS.E.BYPASS 1 R1 4 1 {:#x} 4", i * 128);
            [
                copy,
                "0 LDGDEPBAR 0 0".into(),
                format!("0 DEPBAR.LE 0 0 {pending}"),
            ]
        };
        assert_cost(&gpu(&[]), 50, cycles, |n| {
            kernel(1, 1, |_, _| (0..n).flat_map(stage).collect())
        });
    }
}

#[test]
fn one_block_more_than_a_wave_costs_a_whole_wave() {
    let four = gpu(&[("sm_count", 4.0), ("max_blocks_per_sm", 1.0)]);
    for (blocks, waves) in [(4, 1.0), (5, 2.0), (8, 2.0)] {
        assert_cost(&four, 100, 4.0 * waves, |n| {
            kernel(blocks, 1, |_, _| repeat(&[CHAINED_FMA], n))
        });
    }
}

#[test]
fn one_long_warp_among_hundreds_of_lengths_decides_the_time() {
    let length = |block: u32, n| if block == 777 { n } else { 1 + block % 300 };
    let trace = |n| kernel(1000, 1, |block, _| repeat(&[CHAINED_FMA], length(block, n)));
    assert_cost(&gpu(&[("sm_count", 100.0)]), 20_000, 4.0, trace);
}

#[test]
fn a_warp_or_a_grid_longer_than_what_is_kept_still_counts_in_full() {
    let load = ["1 R2 LDS 1 R2 4 1 0x0 4"];
    assert_cost(&gpu(&[]), 250_000, 20.0, |n| {
        kernel(1, 1, |_, _| repeat(&load, n))
    });
    let slow = gpu(&[("fp64_lanes", 0.25)]);
    assert_cost(&slow, 100_000, 128.0, |n| {
        kernel(n, 1, |_, _| repeat(&["1 R2 DFMA 0 0"], 1))
    });
}

#[test]
fn the_stack_has_six_parts_that_add_up_to_a_warps_cycles() {
    let code = |_, _| {
        (0..500)
            .flat_map(|i| [chase(i), "1 R2 IADD3 1 R2 0".into()])
            .collect()
    };
    let (trace, gpu) = (kernel(1, 1, code), gpu(&[]));
    let predictor = IntervalModel
        .prepare(&Evidence::from_trace(&trace))
        .unwrap();
    let stalls = predictor
        .explain(&Target::new(&gpu, Clocks::Boost))
        .unwrap()
        .stalls;
    let expected = [
        ("base", 1.0),
        ("compute_data", 2.0),
        ("compute_structural", 0.0),
        ("memory_data", 299.5),
        ("memory_structural", 0.5),
        ("idle", 0.0),
    ];
    assert_eq!(stalls.len(), expected.len());
    for (stall, (cause, cycles)) in stalls.iter().zip(expected) {
        assert_eq!(stall.cause, cause);
        assert!((stall.target_cycles - cycles).abs() < 0.05, "{stall:?}");
    }
}

#[test]
fn the_representative_warp_is_of_the_kind_that_does_most_of_the_work() {
    let trace = kernel(4, 2, |block, _| {
        repeat(&[FREE_FMA], if block == 0 { 2 } else { 50 })
    });
    assert_eq!(representative_warp(&trace), Ok(2));
}

#[test]
fn what_cannot_be_predicted_is_refused_with_the_reason() {
    let refusal = |trace: &Trace, gpu: &Gpu| predict(trace, gpu).unwrap_err().to_string();
    let none = IntervalModel.prepare(&Evidence::default()).err();
    assert!(matches!(none, Some(Refusal::NoInput(_))));
    assert!(refusal(&kernel(1, 1, |_, _| vec![]), &gpu(&[])).contains("no instruction"));
    assert!(
        refusal(&kernel(1, 1, |_, _| repeat(&["?"], 1)), &gpu(&[])).contains("generated, line 18")
    );
    let wide = kernel(1, 32, |_, _| repeat(&[FREE_FMA], 1));
    assert!(refusal(&wide, &gpu(&[("max_warps_per_sm", 16.0)])).contains("max_warps_per_sm"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn any_code_on_any_configuration_takes_a_finite_time(
        code in prop::collection::vec((0..10usize, 0..4u8, any::<u64>(), any::<i16>()), 1..30),
        parameter in prop::sample::select(foresight_models::gpu::Parameters::ALL),
        at_max: bool,
    ) {
        const OPCODES: [&str; 10] = [
            "LDG.E.128", "ST.E.U8", "ATOMG.E.64", "LDS.64", "STL.128",
            "BAR.SYNC", "MEMBAR.SC.GPU", "IMMA.16832", "TEX", "BRA",
        ];
        let line = |&(opcode, register, base, stride): &(usize, u8, u64, i16)| {
            format!("1 R{register} {} 1 R1 4 1 {base:#x} {stride}", OPCODES[opcode])
        };
        let trace = kernel(3, 3, |_, warp| code.iter().skip(warp as usize).map(line).collect());
        let value = if at_max { parameter.max } else { parameter.min };
        let Ok(gpu) = gpu(&[]).with(&[Setting::new(parameter.name, value)]) else {
            return Ok(());
        };
        match predict(&trace, &gpu) {
            Ok(Prediction { time_ns, .. }) => {
                prop_assert!(time_ns.is_finite() && time_ns > gpu.parameters.launch_overhead_ns);
            }
            Err(refusal) => prop_assert!(matches!(refusal, Refusal::CannotRun(_))),
        }
    }
}

#[test]
fn three_fresh_operands_take_the_two_register_banks_one_and_a_half_cycles() {
    let fresh = ["1 R20 FFMA 3 R1 R2 R3 0", "1 R21 FFMA 3 R4 R5 R6 0"];
    assert_cost(&gpu(&[]), 500, 3.0, |n| {
        kernel(1, 1, |_, _| repeat(&fresh, n))
    });
    let reused = ["1 R20 FFMA 3 R1 R2 R3 0", "1 R21 FFMA 3 R1 R2 R6 0"];
    assert_cost(&gpu(&[]), 500, 2.0, |n| {
        kernel(1, 1, |_, _| repeat(&reused, n))
    });
}

#[test]
fn a_load_of_sixteen_lines_waits_for_the_slowest() {
    let load = |i: u32| format!("1 R2 LDG.E 1 R2 4 1 {:#x} 64", i * 2048);
    // The SM's port takes 16 cycles for them.
    let cycles = 200.0 * (1.0 + 0.035 * 3.0) + 400.0 * (1.0 + 0.12 * 3.0) + 15.0;
    assert_cost(&gpu(&[]), 50, cycles, |n| {
        kernel(1, 1, |_, _| (0..n).map(load).collect())
    });
}

#[test]
fn half_lines_whose_other_halves_a_neighbour_reads_are_not_scattered() {
    let tiles = |blocks| {
        kernel(blocks, 2, |block, warp| {
            let load = |i: u32| {
                let address = u64::from(block * 16 + i) * 32 * 4096 + u64::from(warp) * 64;
                format!("1 R2 LDG.E 1 R1 4 1 {address:#x} 4096")
            };
            (0..16).map(load).collect()
        })
    };
    assert_cost(
        &gpu(&[("dram_gbps", 8.0)]),
        4,
        16.0 * 32.0 * 128.0 / 8.0,
        tiles,
    );
}

#[test]
fn a_sample_gives_the_whole_traces_time_and_counters_and_says_that_it_is_one() {
    let gpu = gpu(&[
        ("sm_count", 16.0),
        ("max_blocks_per_sm", 2.0),
        ("dram_gbps", 100.0),
    ]);
    let (whole, target) = (stream(1000, 4), Target::new(&gpu, Clocks::Boost));
    let sample = whole.sampled(256.try_into().unwrap()).unwrap();
    let [whole, sample] = [&whole, &sample].map(|trace| {
        let predictor = IntervalModel.prepare(&Evidence::from_trace(trace)).unwrap();
        (
            predictor.predict(&target).unwrap(),
            predictor.counters(&target),
        )
    });
    assert!(
        (sample.0.time_ns / whole.0.time_ns - 1.0).abs() < 0.02,
        "{sample:?}, {whole:?}"
    );
    assert_eq!(
        [whole.0.note(), sample.0.note()],
        [None, Some("sampled".into())]
    );
    for (_, counters) in [whole, sample] {
        let get = |counter| counters.get(counter).unwrap();
        assert_eq!(get(Counter::WarpInstructions).round(), 512_000.0);
        assert!((get(Counter::DramBytes) / (512_000.0 * 128.0) - 1.0).abs() < 0.02);
        assert!(get(Counter::L1HitPercent) < 2.0);
    }
}
