//! `foresight tune` of a workload with source, on cards where some candidates go wrong.

use std::collections::BTreeSet;

use foresight_models::profile::{Launch, Metric, Profile};
use foresight_workloads::recorded;
use serde_json::Value;

use super::lab::{Lab, ended, run};
use crate::Run;

/// What each number of warps does is in `fake_tuned_card.c`.
pub(super) fn lab(warps: impl IntoIterator<Item = u32>) -> Lab {
    let mut lab = Lab::new();
    lab.set("FORESIGHT_TIMER", "cuda-events");
    lab.write("card.c", include_str!("../../data/fake_card.c"));
    lab.write("tuned.c", include_str!("../../data/fake_tuned_card.c"));
    lab.shell(
        "cc -w -shared -fPIC card.c -o libnvrtc.so.13 && \
         cc -w -shared -fPIC tuned.c -Wl,--no-as-needed -L. -l:libnvrtc.so.13 -o libcuda.so",
    );
    lab.write("saxpy.cu", "");
    let warps = Vec::from_iter(warps);
    lab.write(
        "saxpy.toml",
        format!(
            r#"
kernel = {{ source = "saxpy.cu", entry = "saxpy", reference = "foresight_reference", grid = [4], block = ["WARPS * 32"], args = ["y"] }}
buffers.y = {{ type = "f32", count = 1024, role = "output" }}
defines.WARPS = 8
tune.WARPS = {warps:?}"#
        ),
    );
    lab
}

pub(super) const TUNE: &str = "tune saxpy.toml --format json";

pub(super) fn row(said: &Run) -> Value {
    said.json()[0].clone()
}

/// The cards, or the numbers of warps, that were launched since the last look.
fn launched(lab: &Lab, column: usize) -> BTreeSet<u32> {
    let field = |line: &str| line.split(' ').nth(column).unwrap().parse().unwrap();
    let launched = lab.read("launches").lines().map(field).collect();
    lab.write("launches", "");
    launched
}

#[test]
fn wrong_crashed_hung_and_lucky_candidates_are_recorded_and_never_win() {
    let lab = lab([1, 2, 3, 4, 5, 19, 20, 30, 31, 64]);
    let row = row(&run(&mut lab.foresight(&format!("{TUNE} --time-limit 3"))));
    assert_eq!(row["parameters"], "WARPS=20", "{row}");
    assert_eq!([&row["candidates"], &row["failed"]], [10, 6]);
    let times = ["original_time_ms", "best_time_ms", "speed_up"].map(|column| &row[column]);
    assert_eq!(times, [0.17, 0.05, 3.4]);

    let (journal, page) = (
        lab.read("tuning/journal.jsonl"),
        lab.read("tuning/tuning.html"),
    );
    for (label, verdict) in [
        ("WARPS=1", "hung"),
        ("WARPS=2", "SIGABRT"),
        ("WARPS=3", "crashed"),
        ("WARPS=4", "wrong"),
        ("WARPS=5", "refused"),
        ("against WARPS=31", "wrong"),
    ] {
        let line = journal.lines().find(|l| l.contains(&format!("{label}\"")));
        assert!(line.unwrap().contains(verdict), "{line:?}");
    }
    for shown in [
        "<svg",
        "when measured again",
        "0 of 7",
        "7 of 7",
        "3.400×",
        "The winner is WARPS=20",
    ] {
        assert!(page.contains(shown), "{shown}");
    }
}

#[test]
fn where_every_other_candidate_fails_the_original_is_kept_and_a_failing_original_is_an_error() {
    let lab = lab(2..=5);
    let kept = row(&run(&mut lab.foresight(TUNE)));
    assert_eq!(kept["parameters"], "WARPS=8");
    assert_eq!(
        (&kept["speed_up"], &kept["failed"]),
        (&1.0.into(), &4.into())
    );

    lab.shell("sed -i 's/WARPS = 8/WARPS = 4/' saxpy.toml");
    let said = ended(lab.foresight(TUNE).spawn().unwrap(), 1);
    assert!(
        row(&said)["problem"]
            .as_str()
            .unwrap()
            .contains("the original itself failed")
    );
}

#[test]
fn a_killed_search_resumes_without_repeats_and_ends_as_an_unbroken_one() {
    for signal in ["KILL", "INT"] {
        let lab = lab(1..=29);
        let tune = format!("{TUNE} --budget 29 --time-limit 500");
        lab.stop_at_hang(&mut lab.foresight(&tune), signal, || true);
        let before = launched(&lab, 1);
        assert!(before.len() > 3, "{before:?}");
        lab.shell("touch mended; printf '{\"key\":\"cut sh' >> tuning/journal.jsonl");

        let mut resumed = row(&run(&mut lab.foresight(&tune)));
        let repeated = &(&launched(&lab, 1) & &before) - &[8, 20].into();
        assert_eq!(repeated, [1].into(), "only the one that was cut off");
        assert_eq!(row(&run(&mut lab.foresight(&tune))), resumed);
        assert_eq!(launched(&lab, 1), [].into());

        let mut unbroken = row(&run(&mut lab.foresight(&format!("{tune} --out other"))));
        (resumed["tuning_s"], unbroken["tuning_s"]) = Default::default();
        assert_eq!(resumed, unbroken);
    }
}

#[test]
fn a_hung_candidate_is_tried_again_only_with_a_longer_limit() {
    let lab = lab([1]);
    let failed = |limit_s| {
        let mut tune = lab.foresight(&format!("{TUNE} --time-limit {limit_s}"));
        row(&run(&mut tune))["failed"].clone()
    };
    assert_eq!(failed(3), 1);
    lab.write("mended", "");
    assert_eq!([failed(3), failed(60)], [1, 0]);
}

#[test]
fn batches_are_spread_over_the_cards_and_the_model_finds_the_fastest_within_its_budget() {
    let lab = lab(6..=29);
    let mut tune = lab.foresight(&format!("{TUNE} --devices 0,1 --budget 20"));
    let said = run(tune.arg("saxpy.toml"));
    assert_eq!(
        said.stdout.matches("WARPS").count(),
        1,
        "named twice, tuned once"
    );
    let row = row(&said);
    assert_eq!(
        (&row["parameters"], &row["evaluations"]),
        (&"WARPS=20".into(), &20.into())
    );
    assert_eq!(launched(&lab, 0), [0, 1].into());
}

#[test]
fn a_version_1_journal_is_resumed_with_no_launch_and_a_later_or_damaged_one_is_refused() {
    let (lab, journal) = (
        lab([4, 20]),
        include_str!("../../data/tuning-journal-v1.jsonl"),
    );
    lab.shell("mkdir tuning");
    lab.write("tuning/journal.jsonl", journal);
    let row = row(&run(&mut lab.foresight(TUNE)));
    assert_eq!(
        (&row["parameters"], &row["failed"]),
        (&"WARPS=20".into(), &1.into())
    );
    assert_eq!(launched(&lab, 1), [].into());

    for (text, fix) in [
        (journal.replace("\"version\":1", "\"version\":2"), "upgrade"),
        (journal.replacen("verdict", "v", 1), "line 2 is damaged"),
        ("my notes".into(), "another folder"),
        (
            journal.to_owned() + &"x".repeat(17 << 20),
            "limit of 16 MiB",
        ),
    ] {
        lab.write("tuning/journal.jsonl", &text);
        lab.run("tune saxpy.toml").ends(2, fix);
        assert_eq!(lab.read("tuning/journal.jsonl"), text);
    }
}

#[test]
fn each_mistake_on_the_command_line_is_given_its_fix() {
    let lab = lab([20]);
    lab.shell("touch cache.json; mkdir empty");
    let many = format!("saxpy.toml --threads {0}1 --blocks {0}1", "1,".repeat(64));
    for (words, status, fix) in [
        (many.as_str(), 2, "list fewer values"),
        ("nothing", 2, "`foresight record` makes codelets"),
        ("triad", 2, "no [tune] table"),
        ("cache.json", 2, "--space"),
        ("empty", 2, "codelet"),
        ("saxpy.toml --size huge", 2, "use one of full"),
        ("saxpy.toml --out saxpy.cu", 2, "another folder"),
        ("saxpy.toml --devices 2", 1, "there is no device 2"),
        ("saxpy.toml --runs 3", 2, "cannot be used with"),
        ("--space cache.json --devices 0", 2, "cannot be used with"),
        (
            "--space cache.json --tolerance 0.1",
            2,
            "cannot be used with",
        ),
        ("--apply empty", 2, "<PROGRAM>"),
        ("--apply empty -- true", 2, "--out folder"),
    ] {
        lab.run(&format!("tune {words}")).ends(status, fix);
    }
}

#[test]
fn a_worker_that_is_terminated_from_outside_leaves_no_verdict_on_its_candidate() {
    let lab = lab([1]);
    let tune = lab.foresight(&format!("{TUNE} --time-limit 500")).spawn();
    lab.shell(&format!("kill {}", lab.wait_for_hang()));
    assert!(ended(tune.unwrap(), 1).stderr.contains("SIGTERM"));
    assert!(!lab.read("tuning/journal.jsonl").contains("WARPS=1"));
}

#[test]
fn with_a_profile_the_first_candidate_is_the_one_that_foresight_predicts_fastest() {
    let is_issue_bound = |launch: &Launch| launch.workload == "pipe-fp32" && launch.size == "full";
    let mut profiles = recorded::profiles().iter().map(|one| &one.profile);
    let has_it = |profile: &&Profile| profile.launches.iter().any(is_issue_bound);
    let mut profile = profiles.find(has_it).unwrap().clone();
    profile.launches.retain(is_issue_bound);
    let launch = &mut profile.launches[0];
    launch.kernel = "saxpy(float *)".into();
    let [blocks, threads] =
        [Metric::GridSize, Metric::BlockSize].map(|m| launch.counters.get(m).unwrap());

    // Every other grid leaves most of the SMs idle.
    let lab = lab([]);
    profile.save(&lab.path("profile")).unwrap();
    let manifest = lab
        .read("saxpy.toml")
        .replace("[4]", "[\"BLOCKS\"]")
        .replace("tune.WARPS = []", "");
    let manifest = manifest.replace("WARPS = 8", &format!("WARPS = {}", threads / 32.0));
    let small = Vec::from_iter(1..40);
    let defines = format!("defines.BLOCKS = {blocks}\ntune.BLOCKS = {small:?}");
    lab.write("saxpy.toml", manifest + &defines);
    for seed in 0..3 {
        let words = format!("{TUNE} --profile profile --budget 1 --seed {seed}");
        let said = run(&mut lab.foresight(&words));
        assert!(!said.stderr.contains("no prior"), "{said:?}");
        let row = row(&said);
        assert!(row["near_best_evaluation"] == 1 && row["rank_correlation"].is_null());
    }
    let journal = lab.read("tuning/journal.jsonl");
    assert_eq!(journal.matches("BLOCKS=").count(), 1, "{journal}");
}
