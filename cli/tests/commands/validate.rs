//! The `validate` program, as a user runs it.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::process::Command;

use foresight_models::gpu::catalog::{self, NINE};
use serde_json::Value;
use tempfile::tempdir;

use crate::{Run, command, foresight, results};

const KEY: [&str; 10] = [
    "set", "workload", "kernel", "size", "source", "gpu", "config", "clocks", "truth", "model",
];

/// Runs in `folder`, on recorded data even where there is a card or a simulator.
fn validate(folder: impl AsRef<Path>, arguments: &str) -> Run {
    let mut command = command(env!("CARGO_BIN_EXE_validate"), folder.as_ref(), arguments);
    command
        .env("CUDA_VISIBLE_DEVICES", "")
        .arg("--no-simulators");
    command.output().unwrap().into()
}

#[track_caller]
fn succeed(folder: impl AsRef<Path>, arguments: &str) -> Run {
    validate(folder, arguments).ends(0, "")
}

fn summary(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("summary.json")).unwrap()).unwrap()
}

#[test]
fn the_main_job_runs_in_an_empty_folder_and_its_mean_follows_from_its_rows() {
    let folder = tempdir().unwrap();
    let table = succeed(&folder, "--gpus all").stdout;
    assert!(
        table.contains("mean of the nine") && table.contains("same kernel only"),
        "{table}"
    );
    let out = folder.path().join("results");
    assert!(
        fs::read_to_string(out.join("report.html"))
            .unwrap()
            .contains("<svg")
    );

    let rows = results(&out);
    let keys: BTreeSet<_> = rows
        .iter()
        .map(|row| KEY.map(|column| &row[column]))
        .collect();
    assert_eq!(keys.len(), rows.len(), "a key names one row");

    let score = &summary(&out)["mean"]["scores"][0];
    let mape = |gpu: &str| {
        let counts = |row: &&HashMap<String, String>| {
            [
                ("gpu", gpu),
                ("config", ""),
                ("role", "scored"),
                ("status", "ok"),
            ]
            .iter()
            .all(|(column, value)| row[*column] == *value)
                && score["model"] == row["model"]
                && !row["set"].starts_with("llm")
        };
        let time =
            |row: &HashMap<String, String>, column: &str| row[column].parse::<f64>().unwrap();
        let errors: Vec<_> = rows
            .iter()
            .filter(counts)
            .map(|row| (time(row, "predicted_ns") / time(row, "truth_ns") - 1.0).abs())
            .collect();
        100.0 * errors.iter().sum::<f64>() / errors.len() as f64
    };
    let mean = NINE.map(mape).iter().sum::<f64>() / 9.0;
    assert!((mean - score["accuracy"]["mape_percent"].as_f64().unwrap()).abs() < 1e-9);
}

#[test]
fn two_runs_differ_only_in_their_timings() {
    let folder = tempdir().unwrap();
    let run = |out: &str| {
        succeed(&folder, &format!("--gpus a10,h200 --out {out}"));
        let (mut rows, mut summary) = (
            results(&folder.path().join(out)),
            summary(&folder.path().join(out)),
        );
        rows.iter_mut()
            .for_each(|row| drop(row.remove("model_time_ns")));
        summary["speed"].take();
        (rows, summary)
    };
    assert!(run("first") == run("second"));
}

#[test]
fn models_workloads_and_gpus_narrow_the_run_and_json_goes_to_standard_output() {
    let folder = tempdir().unwrap();
    let args = "--gpus t4,T4 --models roofline --workloads pytorch/relu-* --format json";
    let printed = succeed(&folder, args).json();
    assert_eq!(
        (&printed[0]["gpu"], &printed[0]["predicted"]),
        (&"t4".into(), &3.into())
    );
    let rows = results(&folder.path().join("results"));
    let roles = Vec::from_iter(rows.iter().map(|row| (&*row["source"], &*row["role"])));
    assert_eq!(
        roles,
        [
            ("h100", "scored"),
            ("h100.probed", "apart"),
            ("h200.probed", "apart")
        ]
        .repeat(3)
    );
    assert!(
        rows.iter()
            .all(|row| row["model"] == "roofline" && row["workload"].starts_with("relu-"))
    );
}

#[test]
fn a_users_gpu_with_no_truth_gets_predictions_and_no_error_figure() {
    let folder = tempdir().unwrap();
    let mut gpu = catalog::get("a100").unwrap().clone();
    gpu.name = "mine".into();
    fs::write(folder.path().join("mine.toml"), gpu.to_toml()).unwrap();
    succeed(&folder, "--gpus mine.toml --workloads accuracy");
    let out = folder.path().join("results");
    let rows = results(&out);
    assert!(
        !rows.is_empty()
            && rows
                .iter()
                .all(|row| row["truth_ns"].is_empty() && !row["predicted_ns"].is_empty())
    );
    assert!(summary(&out)["mean"].is_null());
}

#[test]
fn bad_input_exits_with_2_and_names_what_is_wrong() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    for (args, named) in [
        ("--gpus b9000", "b9000"),
        ("--models oracle", "roofline"),
        ("--workloads accuracy,nothing*", "nothing*"),
        ("--workloads [", "pattern"),
        ("--gpus t4 --workloads accuracy", "no case"),
        ("--out file", "--out"),
    ] {
        validate(&folder, args).assert_refused(named);
    }
}

#[test]
fn a_users_own_profile_and_times_are_scored_and_a_time_with_no_profile_is_named() {
    let folder = tempdir().unwrap();
    let mut profile = foresight_workloads::recorded::profiles()[0].profile.clone();
    profile.launches.truncate(1);
    profile.launches[0].workload = "own".into();
    profile.save(&folder.path().join("own.profile")).unwrap();
    let times =
        "set,workload,gpu,time_ns\nlab,own,H200,50000\nlab,unprofiled,h200,7\nlab,own,b200,9\n";
    fs::write(folder.path().join("times.csv"), times).unwrap();

    let args = "--profile lab=own.profile --truth times.csv --workloads lab --no-hardware";
    validate(&folder, args)
        .ends(0, "times.csv, line 3: lab/unprofiled on h200")
        .ends(0, "line 4: lab/own on b200");
    let rows = results(&folder.path().join("results"));
    let is_own = |row: &HashMap<String, String>| {
        row["gpu"] == "h200" && row["truth_ns"] == "50000" && row["origin"] == "times.csv"
    };
    assert!(!rows.is_empty() && rows.iter().all(is_own));

    fs::write(
        folder.path().join("times.csv"),
        format!("{times}lab,own,b200,10\n"),
    )
    .unwrap();
    validate(&folder, args).ends(2, "is timed twice");
}

#[test]
fn runs_of_one_gpu_each_merge_into_the_run_of_both_and_a_labs_other_truth_is_flagged() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let times = "set,workload,gpu,time_ns,clocks,truth\npytorch,relu-16384x2560,t4,7000,unknown,published\n";
    fs::write(folder.join("times.csv"), times).unwrap();
    for words in [
        "t4,l4 --out both",
        "t4 --out a",
        "l4 --out b",
        "t4 --out c --truth times.csv",
    ] {
        succeed(folder, &format!("--workloads pytorch --gpus {words}"));
    }
    foresight(folder, "merge a b a/results.csv --strict").ends(0, "");
    let [merged, both] = ["merged", "both"].map(|run| summary(&folder.join(run)));
    let first_score = |summary: &Value| summary["mean"]["scores"][0].clone();
    assert_eq!(first_score(&merged), first_score(&both));
    assert_eq!(merged["provenance"]["times"], both["provenance"]["times"]);

    foresight(folder, "merge a b c --strict").ends(1, "relu-16384x2560 on t4 disagree");
    let report = fs::read_to_string(folder.join("merged/report.html")).unwrap();
    assert!(report.contains("Truths that differ by over 5%: 1."));
    foresight(folder, "merge a b --out ./a").ends(2, "");
}

#[test]
fn bash_completes_commands_and_options_but_not_the_hidden_command() {
    let folder = tempdir().unwrap();
    let completed = |program: &str, typed: &str| {
        let script = foresight(&folder, &format!("completions bash {program}")).stdout;
        fs::write(folder.path().join("script"), script).unwrap();
        let ask = format!(
            ". ./script; COMP_WORDS=({program} {typed}); COMP_CWORD=1; _{program} {program} {typed} {program}; echo ${{COMPREPLY[@]}}"
        );
        let output = Command::new("bash")
            .current_dir(&folder)
            .args(["-c", &ask])
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(completed("foresight", "val"), "validate\n");
    assert_eq!(completed("foresight", "tas"), "\n");
    assert_eq!(completed("validate", "--exec"), "--executor\n");
}

const SMALL_RUN: &str = "--gpus t4 --workloads relu-*";

#[test]
fn a_spreadsheet_of_predictions_gets_a_column_and_a_row_with_no_case_is_named() {
    let folder = tempdir().unwrap();
    let run = |table: &str, args: &str| {
        fs::write(folder.path().join("mine.csv"), table).unwrap();
        validate(
            &folder,
            &format!("{args} --predictions mine=mine.csv --models mine"),
        )
    };
    let table =
        "\u{feff}Workload;GPU;Predicted ns\r\nrelu-16384x2560;T4;1500000,5\r\nrelu-1x1;t4;9\r\n";
    run(table, SMALL_RUN).ends(0, "mine.csv, line 3: relu-1x1 on t4");
    let rows = results(&folder.path().join("results"));
    assert!(
        matches!(&rows[..], [row] if row["model"] == "mine" && row["predicted_ns"] == "1500000.5"),
        "{rows:?}"
    );

    run("workload,gpu,predicted_ns\nace,a10,9\n", "--gpus a10").ends(2, "fits several launches");
}

#[test]
fn a_model_may_be_a_command_with_arguments() {
    let script = r#"test -f "$2" && echo "{\"predictions\": [{\"id\": 0, \"time_ns\": $1}]}""#;
    let folder = crate::folder(&[("my model.sh", script)]);
    let arguments = format!("validate {SMALL_RUN} --models mine");
    let mut command = crate::command(env!("CARGO_BIN_EXE_foresight"), folder.path(), &arguments);
    let output = command
        .args(["--model-command", "mine=sh 'my model.sh' 1234"])
        .output();
    crate::Run::from(output.unwrap()).ends(0, "");
    let rows = crate::results(&folder.path().join("results"));
    assert_eq!(rows[0]["predicted_ns"], "1234");
}

#[test]
#[ignore = "needs Python"]
fn the_example_program_gets_a_column() {
    let folder = tempdir().unwrap();
    let model = "--model-command bandwidth=$ROOT/scripts/example_model.py --models bandwidth";
    succeed(&folder, &format!("{SMALL_RUN} {model}"));
    let score = &summary(&folder.path().join("results"))["mean"]["scores"][0];
    // These kernels stream, so bandwidth alone is nearly right.
    assert!(
        score["predicted"] == 3 && score["accuracy"]["mape_percent"].as_f64().unwrap() < 30.0,
        "{score}"
    );
}

#[test]
fn a_set_that_stands_apart_is_printed_when_it_is_all_there_is() {
    let options = "--workloads networks --gpus h200 --models foresight --format csv";
    let said = validate(tempdir().unwrap(), options);
    assert_eq!(said.column("gpu"), ["networks from h200"]);
}
