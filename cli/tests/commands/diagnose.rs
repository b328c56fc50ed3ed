//! `foresight diagnose`, as a user runs it.

use std::fmt::Write;
use std::fs;

use foresight_workloads::recorded::runs;
use serde_json::json;
use tempfile::TempDir;

use crate::{Run, foresight};

const RUNS: &str = "$DATA/inference/runs";
const KERNEL: &str = "=gemm<b>";

/// A folder with a job of 64 ranks in four racks, where the `slow` ranks take 1.5 times as long.
fn job(slow: &[u32]) -> TempDir {
    let mut events = String::from("rank,iteration,kernel,start_ns,duration_ns\n");
    let mut topology = String::from("rank,xname\n");
    for rank in 0..64 {
        writeln!(topology, "{rank},x40{}0c{}s0b0n0", rank / 16, rank % 16 / 4).unwrap();
        for step in 0..20 {
            let (kernel, usual_ns) = [(KERNEL, 8_000), ("halo", 2_000)][step % 2];
            let duration_ns = usual_ns * if slow.contains(&rank) { 3 } else { 2 };
            writeln!(
                events,
                "{rank},{},{kernel},{},{duration_ns}",
                step / 2,
                step * 30_000
            )
            .unwrap();
        }
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("events.csv"), events).unwrap();
    fs::write(folder.path().join("xnames.csv"), topology).unwrap();
    folder
}

fn diagnose(folder: &TempDir, arguments: &str) -> Run {
    foresight(
        folder,
        &format!("diagnose {arguments}").replace("$RUNS", RUNS),
    )
}

const SLOW: [u32; 6] = [16, 17, 18, 20, 25, 31];

#[test]
fn the_json_is_one_object_with_the_saving_and_the_outliers() {
    let run = diagnose(
        &job(&SLOW),
        "events.csv --topology xnames.csv --format json",
    );
    let found = run.json();
    assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""));
    assert_eq!(found["ranks"], 64);
    assert_eq!(found["saving_fraction"], 1.0 - (2.0 + 6.0 / 64.0) / 3.0);
    assert_eq!(found["outlier_ranks"], json!(SLOW));
    assert_eq!(found["outlier_racks"], json!(["x4010"]));
    assert_eq!(found["iterations"].as_array().unwrap().len(), 10);
}

#[test]
fn a_healthy_run_has_empty_lists() {
    let found = diagnose(&job(&[]), "events.csv --topology xnames.csv --format json").json();
    assert_eq!(found["saving_fraction"], 0.0);
    assert_eq!(
        [&found["outlier_ranks"], &found["outlier_racks"]],
        [&json!([]); 2]
    );
}

#[test]
fn a_trace_that_is_cut_within_an_iteration_is_named_and_makes_no_other_rank_slow() {
    let launch = |index: usize| {
        let (start_us, step) = (index * 100, index / 40);
        json!({"ph": "X", "name": "k", "ts": start_us, "dur": 90, "args": {"step": step}})
    };
    let trace = json!({"traceEvents": Vec::from_iter((0..80).map(launch))}).to_string();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rank-0.json"), &trace).unwrap();
    fs::write(
        folder.path().join("rank-1.json"),
        &trace[..trace.len() * 6 / 10],
    )
    .unwrap();
    let run = diagnose(
        &folder,
        ". --barriers iterations --show ranks --format json",
    );
    assert!(run.stderr.contains("rank 1 is cut off"), "{}", run.stderr);
    assert_eq!(run.json()[0]["slowdown"], 1.0);
    let found = diagnose(&folder, ". --barriers iterations --format json").json();
    assert_eq!(
        (&found["saving_fraction"], &found["cut_off_ranks"]),
        (&json!(0.0), &json!([1]))
    );
}

#[test]
fn the_verdict_names_the_ranks_and_the_rack_and_lists_the_savings_in_order() {
    let verdict = diagnose(&job(&SLOW), "events.csv --topology xnames.csv --fix 16-18").stdout;
    let mut rest = verdict.as_str();
    for text in [
        "64 ranks, 10 iterations, 2 kernels",
        "would save 30.2%",
        "6 ranks are slow: 16-18, 20, 25, 31",
        "cluster in rack x4010",
        "33.3%    200 µs  fix all 6 slow ranks",
        "balance all kernels",
        "0.0%    300 µs  fix ranks 16-18",
    ] {
        rest = rest
            .split_once(text)
            .unwrap_or_else(|| panic!("no {text} in {verdict}"))
            .1;
    }
}

#[test]
fn csv_is_one_row_or_the_table_asked_for_and_every_column_is_filled() {
    let folder = job(&SLOW);
    let csv = |more| {
        diagnose(
            &folder,
            &format!("events.csv --topology xnames.csv --format csv{more}"),
        )
        .stdout
    };
    let summary = csv(String::new());
    assert!(summary.starts_with("ranks,saving_fraction,outlier_ranks,outlier_racks,"));
    assert!(summary.contains(",16 17 18 20 25 31,x4010,"), "{summary}");
    for (table, rows) in [
        ("savings", 4),
        ("outliers", 6),
        ("topology", 9),
        ("kernels", 2),
        ("iterations", 10),
        ("ranks", 64),
        ("correlations", 1),
    ] {
        let text = csv(format!(" --show {table}"));
        assert_eq!(text.lines().count(), rows + 1, "{text}");
        let mut cells = text.lines().flat_map(|line| line.split(','));
        assert!(
            cells.all(|cell| !cell.is_empty() && !cell.starts_with('=')),
            "{text}"
        );
    }
}

#[test]
fn the_page_has_both_maps_and_the_savings_and_keeps_names_as_text() {
    let folder = job(&SLOW);
    diagnose(
        &folder,
        "events.csv --topology xnames.csv --html page.html --export events.arrow",
    );
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    for text in [
        "rank 25, 1 outlier: 1.50×",
        "rank 25, iteration 9: 1.43×",
        "fix all 6 slow ranks",
        r#"<div class="narrow"><svg viewBox="0 0 360 "#,
        "=gemm&lt;b&gt;",
    ] {
        assert!(page.contains(text), "{text}");
    }
    assert!(!page.contains(KERNEL));
    assert!(
        fs::read(folder.path().join("events.arrow"))
            .unwrap()
            .starts_with(b"ARROW1")
    );
}

#[test]
fn a_real_run_moved_to_an_h100_takes_about_its_measured_time() {
    let run = diagnose(
        &job(&[]),
        "$RUNS/Llama-3-8B-8x1024x32.json.xz --profile $RUNS/source.profile.xz --gpu h100 --whole-run --format json",
    );
    let measured_ns = |gpu: &str| {
        let mut all = runs::measured().iter();
        let found = all.find(|run| {
            (&*run.workload, &*run.gpu, run.sm_count) == ("Llama-3-8B-8x1024x32", gpu, None)
        });
        found.unwrap().total_ns
    };
    let found = run.json();
    let moved = found["savings"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&moved["cure"], &moved["subject"]),
        (&json!("move"), &json!("h100"))
    );
    let error = moved["saving_fraction"].as_f64().unwrap()
        - (1.0 - measured_ns("h100") / measured_ns("h200"));
    assert!(error.abs() < 0.05, "{moved}");
}

#[test]
fn bad_input_is_refused_with_its_place_and_status_2() {
    let folder = job(&[]);
    for (arguments, text) in [
        ("absent.csv", "absent.csv"),
        ("events.csv --topology absent.csv", "absent.csv"),
        ("events.csv --fix 64", "rank 64 is not in the traces"),
        ("events.csv --fix 9-3", "3-9"),
        ("events.csv --fix 0-4000000000", "at most"),
        ("events.csv --gpu h200", "--profile"),
        (
            "events.csv --gpu h200 --profile $RUNS/source.profile.xz",
            "100% of the work has no profile",
        ),
        ("events.csv --iteration-marker step", "no named ranges"),
    ] {
        let run = diagnose(&folder, arguments);
        assert_eq!(
            (run.status, run.stdout.as_str()),
            (Some(2), ""),
            "{arguments}"
        );
        assert!(run.stderr.contains(text), "{}", run.stderr);
    }
}
