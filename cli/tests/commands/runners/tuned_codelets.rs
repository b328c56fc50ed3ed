//! `record`, `tune` and `tune --apply` in a row, on a card that runs kernels on the host.

use super::lab::{Lab, ended, run};
use super::tuning::row;

/// A lab with `./program`, which launches the kernels that its arguments name.
fn built() -> Lab {
    let (mut lab, cuda) = (Lab::new(), std::env::var("FORESIGHT_CUDA_LIB").unwrap());
    lab.set("FORESIGHT_TIMER", "cuda-events");
    let build = r#"set -e; : > foresight.cuh; cxx() { c++ -w -O1 -std=c++17 -fPIC -I. -I"$1/../include" -L. -Wl,--no-as-needed "${@:2}"; }
        cxx "$1" -shared -I"$2/../runners/src/codelet" "$2/tests/data/fake_memory.cpp" -o libnvrtc.so.13
        tuned="$2/tests/data/fake_tuned_program.cpp"
        cxx "$1" -shared -DDRIVER "$tuned" -l:libnvrtc.so.13 -Wl,-soname,libcuda.so.1 -o libcuda.so.1
        for name in libcuda.so libcupti.so.13 libcheckpoint.so; do ln -s libcuda.so.1 $name; done
        cxx "$1" -shared -DMODULE "$tuned" -lcuda -o module
        cxx "$1" "$tuned" -lcuda -l:libnvrtc.so.13 -o program"#;
    run((lab.command("bash")).args(["-c", build, "build", &cuda, env!("CARGO_MANIFEST_DIR")]));
    lab
}

/// The same, where the first launch of each of `kernels` has been recorded into `codelets`.
fn recorded(kernels: &str) -> Lab {
    let lab = built();
    run(&mut lab.foresight(&format!("record --out codelets -- ./program {kernels}")));
    lab
}

const APPLY: &str = "tune --apply tuning --runs 2 --format json -- ./program";

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn winners_do_all_the_work_and_speed_up_the_unmodified_program() {
    let lab = recorded("loops spreads");
    let said = run(&mut lab.foresight("tune codelets --budget 100 --format json"));
    let rows = said.json();
    let parameters = |index: usize| rows[index]["parameters"].as_str().unwrap();
    // Only the second gains from a carve-out.
    assert_eq!(parameters(0), "threads=128 blocks=264 carve_out=default");
    assert_eq!(parameters(1), "threads=64 blocks=4096 carve_out=0");
    assert_eq!(rows[1]["speed_up"], 2.5);

    let gain = row(&run(&mut lab.foresight(&format!("{APPLY} spreads betrays"))));
    assert_eq!([&gain["launches"], &gain["tuned_launches"]], [6, 3]);
    assert_eq!(gain["same_output"], true);
    let seconds = |column: &str| gain[column].as_f64().unwrap();
    let saved_s = seconds("original_kernels_s") - seconds("tuned_kernels_s");
    assert!(
        (saved_s / (3.0 * 0.6 * 26.2144e-6) - 1.0).abs() < 0.01,
        "{gain}"
    );

    for (kernel, is_deaf) in [("betrays", false), ("spreads", true)] {
        let mut apply = lab.foresight(&format!("{APPLY} {kernel}"));
        apply.envs(is_deaf.then_some(("FAKE_DEAF", "1")));
        let said = ended(apply.spawn().unwrap(), 1);
        assert!(
            said.stderr.contains("no launch ran in a tuned shape"),
            "{said:?}"
        );
    }
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn a_shape_that_is_right_only_for_the_recorded_launch_is_found_out_when_applied() {
    let lab = recorded("betrays");
    run(&mut lab.foresight("tune codelets --threads 32 --carve-out 50"));
    let said = run(&mut lab.foresight(&format!("{APPLY} betrays")));
    assert_eq!(row(&said)["same_output"], false);
    assert!(said.stderr.contains("tuned:    betrays 66,"), "{said:?}");
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn version_1_shapes_are_applied_and_later_or_unsound_ones_are_refused() {
    let (lab, shapes) = (
        recorded("spreads"),
        include_str!("../../data/tuned-shapes-v1.json"),
    );
    lab.shell("mkdir tuning");
    let apply = |shapes: &str| {
        lab.write("tuning/shapes.json", shapes);
        lab.foresight(&format!("{APPLY} spreads")).spawn().unwrap()
    };
    assert_eq!(row(&ended(apply(shapes), 0))["kernel_speed_up"], 2.5);
    for (from, to, fix) in [
        ("\"version\": 1", "\"version\": 2", "upgrade"),
        ("4096", "0", "no valid launch"),
        ("\"cubin\": null", "\"cubin\": \"gone\"", "is missing"),
    ] {
        ended(apply(&shapes.replace(from, to)), 2).ends(2, fix);
    }
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn a_launch_that_changes_nothing_keeps_its_shape_unless_shapes_are_named() {
    let lab = recorded("idles");
    let said = run(&mut lab.foresight("tune codelets --registers 32 --format json"));
    assert_eq!(row(&said)["speed_up"], 1.0);
    assert!(
        said.stderr.contains("changes no memory") && said.stderr.contains("no PTX"),
        "{said:?}"
    );
    let said = run(&mut lab.foresight("tune codelets --threads 128 --format json"));
    assert_eq!(row(&said)["speed_up"], 2.0);
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn one_command_tunes_a_program_and_resumes_only_for_the_same_build() {
    let mut lab = built();
    // The kernels' saving then outweighs any run, whose own times are noise.
    lab.set("FAKE_LONG", "1");
    let tune = |kernels: &str| {
        let words = format!("tune --budget 100 --runs 2 --format json -- ./program {kernels}");
        lab.foresight(&words)
    };
    // What a recording that was killed leaves.
    lab.shell("mkdir -p tuning/codelets.part/000-loops.codelet");
    let said = run(&mut tune("spreads loops brief"));
    let gain = row(&said);
    assert_eq!([&gain["launches"], &gain["tuned_launches"]], [9, 6]);
    assert_eq!(gain["same_output"], true);
    let place = |text: &str| {
        said.stderr
            .find(text)
            .unwrap_or_else(|| panic!("no `{text}` in {said:?}"))
    };
    let steps = [
        "Those worth tuning take",
        "recording",
        "spreads: 27.6% of that, and up to 62 candidates",
        "loops: 100 candidates tried",
        "spreads: launch with <<<4096, 64>>> in place of <<<1024, 256>>>; set cudaFunc",
    ];
    assert!(
        steps.map(place).is_sorted() && !said.stderr.contains("brief"),
        "{said:?}"
    );

    let again = run(&mut tune("spreads loops brief")).stderr;
    assert!(
        again.contains("\n0 new measurements") && !again.contains("recording"),
        "{again}"
    );
    let refused = |kernels, why| _ = ended(tune(kernels).spawn().unwrap(), 2).ends(2, why);
    refused("loops", "this is of `./program spreads loops brief`");
    lab.shell("touch program");
    refused("spreads loops brief", "./program has changed");

    let stored = include_str!("../../data/tuned-program-v1.json");
    lab.write("tuning/program.json", stored);
    let outlook = "take 1.5 s: that is 75.0% of it, so the program can get at most 4.00 times";
    run(&mut tune("spreads loops brief")).ends(0, outlook);
    lab.write(
        "tuning/program.json",
        stored.replace("\"version\": 1", "\"version\": 2"),
    );
    refused("spreads loops brief", "upgrade");
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn a_program_that_gains_nothing_has_its_row_and_one_that_cannot_be_tuned_says_why() {
    let lab = built();
    let said = run(&mut lab.foresight("tune --format json -- ./program brief"));
    assert!(row(&said)["speed_up"].is_null() && said.stderr.contains("no launch was beaten"));
    for (program, status, why) in [
        ("./program", 1, "launched no kernel"),
        ("false", 1, "survey.out"),
        ("./missing", 2, "./missing"),
    ] {
        let mut tune = lab.foresight(&format!("tune --out other -- {program}"));
        ended(tune.spawn().unwrap(), status).ends(status, why);
    }
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn a_kernel_that_repeats_itself_is_tuned_on_its_first_launch() {
    let lab = built();
    let said = run(&mut lab.foresight("tune --runs 1 --format json -- ./program brief repeats"));
    assert_eq!(row(&said)["kernel_speed_up"].as_f64().unwrap().round(), 2.0);
    assert!(!said.stderr.contains("changes no memory"), "{said:?}");
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn blocks_that_a_probe_shows_to_be_fixed_are_not_searched() {
    let said = run(&mut recorded("tiles").foresight("tune codelets --format json"));
    let found = row(&said);
    assert_eq!([&found["candidates"], &found["failed"]], [4, 0]);
    assert!(said.stderr.contains("so its own is kept"), "{said:?}");
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn a_probe_that_outlasted_the_time_limit_is_said_to_have_narrowed_the_search() {
    let lab = recorded("loops");
    let warns = |flags: &str| {
        let said = run(&mut lab.foresight(&format!("tune codelets --budget 2 {flags}")));
        said.stderr.contains("a probe outlasted --time-limit")
    };
    assert!(!warns(""));
    let hung = r#"/fewer threads/s/"times_ns":[^}]+/"failed":["hung",""]/"#;
    lab.shell(&format!("sed -i -E '{hung}' tuning/journal.jsonl"));
    assert!(warns("") && !warns("--time-limit 20"));
}

#[test]
#[ignore = "needs FORESIGHT_CUDA_LIB"]
fn a_search_ends_when_the_journal_says_that_its_time_is_spent() {
    let lab = recorded("spreads");
    let tried = |flags: &str| {
        let words = format!("tune codelets --budget 10 --format json {flags}");
        row(&run(&mut lab.foresight(&words)))["evaluations"].clone()
    };
    assert_eq!(tried(""), 10);
    lab.shell(r#"sed -i -E 's/"cost_s":[^,}]+/"cost_s":1.0/' tuning/journal.jsonl"#);
    // The original is among them, and was paid for before the search.
    assert_eq!(tried("--search-time 3"), 4);
}
