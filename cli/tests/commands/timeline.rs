//! `foresight predict --timeline`.

use foresight_workloads::recorded::runs;

use crate::{Run, assert_near, folder, run, run_in};

const PROFILE: &str = "$DATA/inference/runs/source.profile.xz";
const TIMELINE: &str = "--timeline $DATA/inference/runs/Llama-3-8B-8x1024x32.json.xz";

fn predict(options: &str) -> Run {
    run(&format!("predict {PROFILE} {TIMELINE} {options}"))
}

fn untraced_ns(gpu: &str) -> f64 {
    let is_it = |run: &&runs::MeasuredRun| {
        (&*run.workload, &*run.gpu, run.sm_count) == ("Llama-3-8B-8x1024x32", gpu, None)
    };
    runs::measured().iter().find(is_it).unwrap().total_ns
}

#[test]
fn the_time_of_an_untraced_run_sets_the_hosts_pace() {
    let seconds = untraced_ns("h200") / 1e9;
    let run = predict(&format!("--gpu source --untraced {seconds}"));
    assert_near(run.numbers("time_ns")[2], seconds * 1e9, 1e-3);
    assert!(run.numbers("recorded_ns")[2] > 1.05 * seconds * 1e9);
    predict("--gpu source --untraced 348").assert_refused("is in seconds");
}

#[test]
fn a_run_has_a_row_for_each_phase_and_one_for_their_sum() {
    let run = predict("--gpu h200,h100");
    assert_eq!(run.column("phase")[..3], ["prefill", "decode", "total"]);
    assert_eq!(run.column("bottleneck")[..2], ["tensor", "dram"]);
    let times = run.numbers("time_ns");
    assert_eq!(run.stderr, "");
    assert_near(times[5], times[3] + times[4], 1e-6);
    assert_near(times[2], untraced_ns("h200"), 0.05);
    assert_near(times[5], untraced_ns("h100"), 0.05);
    let parts = predict("--gpu h100 --explain");
    assert_near(parts.numbers("time_ns").iter().sum(), 2.0 * times[5], 1e-6);
}

#[test]
fn a_gpu_that_would_run_other_kernels_is_labelled() {
    assert!(predict("--gpu a100-80gb").column("note")[2].starts_with("operator-level"));
}

#[test]
fn kernels_with_no_profile_are_warned_of_and_too_many_are_refused() {
    let run = predict("--gpu h200 --skip-kernel silu");
    assert!(
        run.status == Some(0)
            && run
                .stderr
                .contains("most of it in \"triton_poi_fused_mul_silu"),
        "{}",
        run.stderr
    );
    predict("--gpu h200 --skip-kernel nvjet").assert_refused("has no profile");
}

#[test]
fn a_trace_and_an_ncu_export_are_joined_if_they_are_of_one_card() {
    let export = include_str!("../../../models/tests/fixtures/ncu/h100-raw.csv");
    let trace = |card: &str| {
        format!(
            r#"{{"deviceProperties": [{{"id": 0, "name": "{card}"}}], "traceEvents": [
            {{"cat": "kernel", "name": "void ns::triad<4>(float*)", "ts": 10, "dur": 5, "args": {{"device": 0}}}}]}}"#
        )
    };
    let folder = folder(&[
        ("run.csv", export),
        ("same.json", &trace("NVIDIA H100 80GB HBM3")),
        ("other.json", &trace("NVIDIA L4")),
    ]);
    let with = |timeline| {
        run_in(
            &folder,
            &format!("predict run.csv --gpu t4 --timeline {timeline}"),
        )
    };
    assert!(with("same.json").numbers("time_ns")[1] > 10e3);
    with("other.json").assert_refused("record both on one card");
    with("run.csv").assert_refused("give the JSON trace");
}

#[test]
fn a_timeline_that_profile_wrote_on_an_h100_is_read() {
    // A prefill and two decode steps of a Llama, marked by labels.
    let stem = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/timeline-v1");
    let run = run(&format!(
        "predict {stem}.profile.gz --timeline {stem}.json.gz --gpu h200"
    ));
    assert_eq!(run.column("phase"), ["prefill", "decode", "total"]);
    assert!(run.numbers("time_ns")[1] < run.numbers("recorded_ns")[1]);
}
