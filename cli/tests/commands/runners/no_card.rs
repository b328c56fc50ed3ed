//! The commands that use a card, where there is none.

use super::lab::{Lab, run};
use crate::Run;

fn without_a_card(words: &str) -> Run {
    let mut lab = Lab::new();
    lab.set("CUDA_VISIBLE_DEVICES", "");
    lab.run(words)
}

#[test]
fn without_a_card_each_command_fails_with_the_fix() {
    for name in ["run", "measure", "calibrate"] {
        let said = without_a_card(name).ends(1, "").stderr;
        let fixes = ["install NVIDIA's driver", "CUDA_VISIBLE_DEVICES"];
        assert!(fixes.iter().any(|fix| said.contains(fix)), "{said}");
    }
}

#[test]
fn bad_input_is_refused_before_a_card_is_looked_for() {
    for (words, expected) in [
        ("run nothing", "no workload matches `nothing`"),
        ("run copy --size huge", "no size `huge`"),
        ("run hecbench/sort --sms 16", "a whole program"),
        ("measure --size full,huge", "no size `huge`"),
        ("measure --sms 0", "a count of SMs"),
        ("measure missing.toml", "missing.toml"),
    ] {
        without_a_card(words).ends(2, expected);
    }
}

fn row(run: &Run, column: &str, value: &str) -> serde_json::Value {
    run.json()[run
        .column(column)
        .iter()
        .position(|cell| cell == value)
        .unwrap()]
    .clone()
}

#[test]
fn doctor_succeeds_without_a_card_and_says_what_to_fix_first() {
    let run = without_a_card("doctor").ends(0, "");
    assert_eq!(row(&run, "check", "driver")["status"], "missing");
    assert_eq!(
        row(&run, "check", "counters")["detail"],
        "fix `driver` first"
    );
}

#[test]
fn workloads_lists_each_sizes_launch() {
    let full = row(
        &without_a_card("workloads tail-wave --launches"),
        "size",
        "full",
    );
    assert_eq!([&full["grid"], &full["runs"]], ["544x1x1", "tail_wave"]);
}

#[test]
fn validate_keeps_its_name_through_a_link_and_says_when_foresight_is_not_beside_it() {
    let (lab, validate) = (Lab::new(), env!("CARGO_BIN_EXE_validate"));
    run(lab.command("ln").args(["-s", validate, "link"]));
    let help = lab.shell("./link --help; ./link --version").stdout;
    assert!(
        help.contains("Usage: validate [OPTIONS]") && help.contains("\nvalidate 0."),
        "{help}"
    );
    run(lab.command("cp").args([validate, "alone"]));
    let alone = lab.command("./alone").output().unwrap();
    Run::from(alone).ends(2, "keep `validate` and `foresight` in one folder");
}
