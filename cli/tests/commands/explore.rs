//! `foresight explore`.

use std::fs;

use foresight_analysis::explore::study;

use crate::{Run, assert_near, folder, run, run_in};

const FEW: &str = "--sms 60,132 --tensor 1024,4096 --l2 50 --stacks 3,6 --stack-gbps 670 --stack-gib 16 --clock 1600";

fn best(run: &Run, column: &str) -> f64 {
    run.numbers(column)[run
        .column("note")
        .iter()
        .position(|note| note == "best")
        .unwrap()]
}

#[test]
fn with_no_option_it_is_the_study_and_each_dearer_row_is_faster() {
    let folder = tempfile::tempdir().unwrap();
    let run = run_in(&folder, "explore --base h20 --html page.html");
    assert_near(
        best(&run, "perf_per_cost"),
        study::h20().winner.unwrap().gain,
        1e-3,
    );
    assert!(run.numbers("cost_usd").is_sorted() && run.numbers("speedup").is_sorted());
    assert!(run.numbers("power_w").iter().all(|watts| *watts <= 700.0));
    assert!(run.stderr.contains("infeasible"), "{}", run.stderr);
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(
        [
            "<svg",
            "<details><summary>Designs on the frontier",
            "Bottleneck",
            "memory_usd_per_gib"
        ]
        .iter()
        .all(|part| page.contains(part))
    );
}

#[test]
fn the_base_takes_the_time_that_llm_gives_it() {
    let job =
        "--config $DATA/inference/models/Qwen2.5-14B.json --batch 8 --prompt 2000 --output 100";
    let llm = run(&format!("llm --gpu h20 {job}"));
    for (phase, column) in [
        ("total", "total_s"),
        ("prefill", "prefill_s"),
        ("decode", "decode_step_s"),
    ] {
        let found = run(&format!("explore --base h20 {job} {FEW} --phase {phase}"));
        assert_near(
            best(&found, "time_s") * best(&found, "speedup"),
            llm.numbers(column)[0],
            2e-3,
        );
    }
}

#[test]
fn a_profile_and_a_timeline_are_swept_like_an_llm() {
    let copy = "$DATA/profiles/pytorch/h100.profile.gz --kernel elementwise";
    let whole = "$DATA/inference/runs/source.profile.xz --timeline $DATA/inference/runs/Llama-3-8B-8x1024x32.json.xz";
    for (input, share) in [(copy, 1.0), (whole, 0.5)] {
        let found = run(&format!("explore --base h20 --profile {input} {FEW}"));
        // A timeline's rows are its phases and then their sum.
        let predicted_ns: f64 = run(&format!("predict {input} --gpu h20"))
            .numbers("time_ns")
            .iter()
            .sum();
        assert_near(
            best(&found, "time_s") * best(&found, "speedup"),
            share * predicted_ns / 1e9,
            2e-3,
        );
    }
}

#[test]
fn the_printed_costs_change_nothing_and_dearer_memory_moves_the_winner() {
    let printed = run("explore --print-costs").stdout;
    let folder = folder(&[
        ("same.toml", &*printed),
        ("free.toml", "memory_usd_per_gib = 0"),
        ("dear.toml", "memory_usd_per_gib = 500"),
    ]);
    let with = |costs: &str| run_in(&folder, &format!("explore --base h20 {FEW} {costs}"));
    assert_eq!(with("--costs same.toml").stdout, with("").stdout);
    assert_eq!(
        ["--costs free.toml", "--costs dear.toml"].map(|costs| best(&with(costs), "stacks")),
        [6.0, 3.0]
    );
    assert!(
        with("--sensitivity")
            .column("entry")
            .contains(&"wafer_usd".into())
    );
}

#[test]
fn bad_sweeps_are_refused_with_the_cause() {
    for (options, said) in [
        ("--max-cost 1", "no configuration is feasible"),
        ("--sms 0", "`sm_count` has 0"),
        ("--stacks 2.5", "whole numbers"),
        ("--sms 9:1", "rising range"),
        ("--sms 1:4000 --l2 1:4000", "the limit is"),
        ("--max-power nan", "above 0"),
        ("--batch 4096 --prompt 8000", "smaller batch"),
        ("--output 1 --phase decode", "no request has a decode step"),
        ("--costs absent.toml", "absent.toml"),
        ("--profile absent.csv --batch 2", "cannot be used with"),
    ] {
        run(&format!("explore --base h20 {options}")).assert_refused(said);
    }
    run("explore --base all").assert_refused("one GPU");
}
