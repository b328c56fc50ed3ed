//! `foresight profile` against a fake driver: all of the path but the GPU itself, which
//! `scripts/unitsight/prove.py` covers.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;

use foresight_models::profile::{Launch, Metric, Profile};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");

/// A folder with the fake libraries, `program` and `image`.
fn fake() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fake-cuda");
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        let script = r#"set -e; real=$FORESIGHT_CUDA_LIB
            c++ -std=c++17 -w -shared -fPIC -I"$real/../include" "$0/fake_cuda.cpp" -o libcuda.so.1 \
                -Wl,-soname,libcuda.so.1,-rpath,"$real",--disable-new-dtags,--no-as-needed \
                "$real/libcupti.so.13" "$real/libnvperf_host.so"
            echo 'int program(int, char**); int main(int n, char** a) { return program(n, a); }' |
                cc -x c - -x none libcuda.so.1 -o program
            gzip -dc "$0/gh100-signature.bin.gz" > image"#;
        let built = Command::new("sh").args(["-c", script, DATA]).current_dir(&folder).status();
        assert!(built.unwrap().success());
        // Not libcupti.so.13, under which name the fake itself needs the real one.
        for name in ["libcuda.so", "libcupti.so.12", "libcheckpoint.so", "libnvperf_host.so"] {
            symlink("libcuda.so.1", folder.join(name)).unwrap();
        }
        folder
    })
}

struct Run {
    status: Option<i32>,
    said: String,
    profile: Option<Profile>,
    timeline: Option<Vec<u8>>,
}

/// `arguments` end with those of the fake program, for which `PROGRAM` stands.
fn profile(arguments: &str, environment: &[(&str, &Path)]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let program = fake().join("program");
    let arguments = arguments.split(' ').map(|word| {
        if word == "PROGRAM" {
            &program
        } else {
            Path::new(word)
        }
    });
    let Output { status, stderr, .. } = Command::new(env!("CARGO_BIN_EXE_foresight"))
        .current_dir(folder.path())
        .args(["profile", "--out", "out.profile"])
        .args(arguments)
        .envs(["LD_LIBRARY_PATH", "FORESIGHT_CUDA_LIB"].map(|name| (name, fake())))
        .env("FAKE_IMAGE", fake().join("image"))
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    Run {
        status: status.code(),
        said: String::from_utf8(stderr).unwrap(),
        profile: Profile::open(&folder.path().join("out.profile")).ok(),
        timeline: fs::read(folder.path().join("timeline.json")).ok(),
    }
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn a_launch_that_cannot_wait_is_replayed_from_restored_memory_and_cold_caches_before_it_runs() {
    let run = profile("--kernel plain -- PROGRAM", &[]);
    assert_eq!(run.status, Some(0), "{}", run.said);
    let pass = "[pass][foresight_flush][start][plain][stop][restore]";
    let timed = "[foresight_flush][plain][restore]";
    let steps = format!("\n[save]{pass}{pass}{timed}[restore][free][plain][plain][clustered]");
    assert!(run.said.contains(&steps), "{}", run.said);
    assert!(
        run.said
            .contains("1 of 1 launches were replayed one at a time")
    );
    let tensor = profile(
        "--kernel plain -- PROGRAM",
        &[("FAKE_TENSOR", "1".as_ref())],
    );
    assert_eq!(tensor.said.matches(pass).count(), 4, "{}", tensor.said);
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn launches_after_the_first_share_their_passes_and_are_replayed_by_the_end() {
    let run = profile("-- PROGRAM batch", &[]);
    let counted = "[foresight_flush][start][waits][stop]";
    let shared = format!("[pass]{counted}{counted}");
    assert_eq!(run.said.matches(&shared).count(), 2, "{}", run.said);
    assert!(!run.said.contains("[save]") && !run.said.contains("warning: 2"));
    let grid = |launch: &Launch| launch.counters.get(Metric::GridSize).unwrap();
    let grids: Vec<_> = run.profile.unwrap().launches.iter().map(grid).collect();
    assert_eq!(grids, [1.0, 2.0, 3.0]);
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn a_program_that_dies_with_launches_waiting_is_run_again_and_loses_none() {
    for (flags, is_run_again) in [("", true), ("--batch 1 ", false)] {
        let run = profile(&format!("{flags}-- PROGRAM batch crash"), &[]);
        assert_eq!(run.said.contains("running it again"), is_run_again);
        assert!(!run.said.contains("of the last launches"), "{}", run.said);
        assert_eq!(
            (run.status, run.profile.unwrap().launches.len()),
            (Some(1), 3)
        );
    }
    assert_eq!(profile("--batch 0 -- PROGRAM", &[]).status, Some(2));
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn a_program_that_crashes_keeps_its_launches_with_their_shapes_labels_and_units() {
    let run = profile("-- PROGRAM crash", &[]);
    assert_eq!(run.status, Some(1), "{}", run.said);
    assert!(
        run.said
            .contains("the 2 launches profiled before that are in out.profile")
    );
    let Profile {
        devices, launches, ..
    } = run.profile.unwrap();
    assert_eq!(
        (devices[0].max_clock_mhz, devices[0].l2_slices),
        (Some(1980.0), Some(80))
    );
    let shape = [
        Metric::GridSize,
        Metric::BlockSize,
        Metric::ClusterSize,
        Metric::DynamicSharedBytes,
        Metric::RegistersPerThread,
        Metric::SharedCarveOutBytes,
        Metric::LaunchSmCount,
    ];
    let shape =
        |index: usize| shape.map(|metric| launches[index].counters.get(metric).unwrap() as u32);
    assert_eq!(shape(0), [24, 210, 0, 8, 33, 32768, 132]);
    assert_eq!(shape(1), [16, 32, 4, 0, 33, 32768, 48]);
    let last = &launches[1];
    assert_eq!((last.id, &*last.workload, &*last.size), (2, "job", "full"));
    assert_eq!(last.units["smsp__inst_executed"].len(), 528);
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn every_launch_is_profiled_on_request_up_to_the_limit() {
    let launches = profile("--every-launch --limit 2 -- PROGRAM", &[])
        .profile
        .unwrap()
        .launches;
    let kernels: Vec<_> = launches.iter().map(|launch| &launch.kernel).collect();
    assert_eq!(kernels, ["plain", "plain"]);
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn missing_permission_an_unknown_metric_or_program_and_an_empty_choice_are_each_explained() {
    let denied = profile("-- PROGRAM", &[("FAKE_STATUS", "35".as_ref())]);
    assert!(!denied.said.contains("[plain]"));
    for (run, status, reason) in [
        (denied, 1, "ERR_NVGPUCTRPERM"),
        (
            profile("--metrics lts__nothing -- PROGRAM", &[]),
            2,
            "no metric `lts__nothing`",
        ),
        (profile("-- ./absent", &[]), 2, "absent"),
        (
            profile("--kernel other -- PROGRAM", &[]),
            1,
            "no kernel that passes --kernel",
        ),
    ] {
        assert!(run.said.contains(reason), "{}", run.said);
        assert_eq!((run.status, run.profile), (Some(status), None), "{reason}");
    }
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn a_card_that_cupti_does_not_support_falls_back_to_ncu_with_a_warning() {
    let ncu = fake().join("ncu");
    fs::write(&ncu, "#!/bin/sh\necho \"fake ncu got $*\" >&2\n").unwrap();
    fs::set_permissions(&ncu, fs::Permissions::from_mode(0o755)).unwrap();
    let unsupported = [("FAKE_STATUS", "27".as_ref()), ("FORESIGHT_NCU", &*ncu)];
    let said = profile("-- PROGRAM", &unsupported).said;
    for part in [
        "NOT_SUPPORTED",
        "falling back to ncu",
        "--clock-control none",
        "per-launch-config",
    ] {
        assert!(said.contains(part), "{said}");
    }
    let said = profile("--collector unitsight -- PROGRAM", &unsupported).said;
    assert!(said.contains("error: counters cannot be read") && !said.contains("fake ncu"));
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn a_replay_that_does_not_restore_memory_is_noticed_before_the_program_runs() {
    let run = profile(
        "--collector unitsight -- PROGRAM",
        &[("FAKE_FORGETS", "1".as_ref())],
    );
    assert!(
        run.said.contains("changed its result") && !run.said.contains("[plain]"),
        "{}",
        run.said
    );
    assert_eq!(run.status, Some(1));
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn a_graph_is_run_up_to_each_chosen_kernel_and_undone_before_the_program_launches_it() {
    let run = profile("--kernel second -- PROGRAM graph", &[]);
    assert_eq!(run.status, Some(0), "{}", run.said);
    let own = "[first][second][third]";
    for steps in [
        "\n[upload][save][first][".into(),
        format!("[restore][free]{own}{own}"),
    ] {
        assert!(run.said.contains(&steps), "{}", run.said);
    }
    let [launch] = &run.profile.unwrap().launches[..] else {
        panic!("{}", run.said)
    };
    assert_eq!(
        (launch.id, &*launch.kernel, &*launch.size),
        (1, "second", "decode")
    );
    assert_eq!(launch.counters.get(Metric::BlockSize), Some(210.0));

    let said = profile("-- PROGRAM graph", &[("FAKE_HOST_NODES", "1".as_ref())]).said;
    assert!(said.contains("a host node cannot be run twice"), "{said}");
    assert_eq!(said.matches("[first]").count(), 2, "{said}");
}

#[test]
#[ignore = "needs libcupti and NVIDIA's headers"]
fn the_timeline_comes_from_a_run_in_which_nothing_is_replayed() {
    let run = profile("--timeline timeline.json -- PROGRAM graph", &[]);
    let own = "[first][second][third]";
    assert!(
        run.said.contains(&format!("timeline\n{own}{own}")),
        "{}",
        run.said
    );
    let trace: serde_json::Value = serde_json::from_slice(&run.timeline.unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events[0]["name"], "job/decode");
    let kernels: Vec<_> = events
        .iter()
        .filter(|event| event["cat"] == "kernel")
        .collect();
    let arguments = serde_json::json!(
        {"correlation": 3, "device": 0, "stream": 7, "grid": [0, 0, 4], "block": [5, 0, 0]}
    );
    assert_eq!((kernels.len(), &kernels[5]["args"]), (6, &arguments));
    assert_eq!(run.profile.unwrap().launches.len(), 3);
}
