//! Manifests: the built-in ones, the first version of the format, and what a user can get wrong.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use foresight_workloads::manifest::{self, Argument, Kernel, Kind, SUITE, Workload};
use foresight_workloads::recorded;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/manifests-v1")
        .join(name)
}

fn kernel(workload: &Workload) -> &Kernel {
    match &workload.kind {
        Kind::Kernel(kernel) => kernel,
        _ => panic!("{} is no kernel", workload.name),
    }
}

/// Reads the fixture `name` with one change to its text.
fn edited(name: &str, from: &str, to: &str) -> Result<Workload, String> {
    let text = fs::read_to_string(fixture(name)).unwrap();
    assert!(text.contains(from), "{from}");
    let folder = tempfile::tempdir().unwrap();
    fs::copy(fixture("saxpy.cu"), folder.path().join("saxpy.cu")).unwrap();
    fs::write(folder.path().join(name), text.replacen(from, to, 1)).unwrap();
    let read = manifest::read(&folder.path().join(name));
    read.map(|mut all| all.remove(0))
        .map_err(|error| error.to_string())
}

fn names(patterns: &[&str]) -> Vec<String> {
    let workloads = manifest::select(patterns).unwrap().into_iter();
    workloads.map(|w| format!("{}/{}", w.set, w.name)).collect()
}

#[test]
fn a_version_1_kernel_manifest_is_worked_out_for_each_size() {
    let workload = manifest::read(&fixture("saxpy.toml")).unwrap().remove(0);
    assert_eq!([&workload.set, &workload.name], ["user", "saxpy"]);
    let small = &kernel(&workload).sizes["small"];
    assert_eq!(
        (small.grid, small.block, small.bytes()),
        ([391, 1, 1], [256, 1, 1], 800_000)
    );
    let args = [
        Argument::Buffer(0),
        Argument::Buffer(1),
        Argument::F32(2.5),
        Argument::Int32(100_000),
    ];
    assert_eq!(small.args, args);
    assert_eq!(kernel(&workload).sizes["full"].grid, [117_188, 1, 1]);
}

#[test]
fn a_version_1_program_manifest_keeps_its_command_as_words() {
    let workload = manifest::read(&fixture("programs.toml")).unwrap().remove(0);
    let Kind::Program(program) = &workload.kind else {
        panic!("{workload:?}")
    };
    assert_eq!([&workload.set, &workload.name], ["lab", "solver"]);
    assert_eq!(
        program.command,
        ["./solver", "--mesh", "${MESHES}/wing.msh"]
    );
    assert_eq!(program.base, fixture(""));
}

#[test]
fn each_mistake_is_named_with_its_file_and_its_key() {
    let mistakes = [
        ("version = 1", "version = 2\nnew = 1", "upgrade foresight"),
        ("block =", "blocks =", "line 8"),
        ("[256]", "[64, 32]", "at most 1024 threads"),
        ("[256]", "[]", "one to three"),
        ("[256]", "[2.5]", "a whole number"),
        (
            "+ 255",
            "+ m",
            "`kernel.grid`: in `(n + m) / 256`, `m` is not a parameter",
        ),
        (
            "n = 100_000",
            "n = 0",
            "at size `small`, `buffers.x.count` is 0",
        ),
        (
            "n = 100_000",
            "n = 9223372036854775807",
            "`buffers.x.count`",
        ),
        (
            "n = 100_000",
            "n = 1, x = 2",
            "both a buffer and a parameter",
        ),
        ("\"x\", ", "", "lacks the buffer `x`"),
        ("f32 = 2.5", "f32 = nan", "finite"),
        ("\"saxpy.cu\"", "\"gone.cu\"", "cannot read `gone.cu`"),
        ("foresight_reference", "check", "start with `foresight_`"),
        ("role = \"output\", ", "", "nothing could be checked"),
        (
            "entry = \"saxpy\"",
            "entry = \"\"",
            "`kernel.entry` is \"\"",
        ),
        ("1e-6", "-1.0", "`buffers.y.tolerance`"),
        (
            "\"random\" }",
            "\"random\", below = 5 }",
            "`buffers.x.below`",
        ),
        ("description", "name = \"a/b\"\ndescription", "use letters"),
    ];
    for (from, to, expected) in mistakes {
        let error = edited("saxpy.toml", from, to).unwrap_err();
        assert!(
            error.contains("saxpy.toml: ") && error.contains(expected),
            "{to}: {error}"
        );
    }
    let twice = "[[program]]\nname = \"solver\"\ncommand = [\"a\"]\n[[program]]";
    assert!(
        edited("programs.toml", "[[program]]", twice)
            .unwrap_err()
            .contains("two programs")
    );
}

#[test]
fn a_sizes_hash_follows_its_own_launch_and_nothing_else() {
    let hashes = |from, to| {
        let workload = edited("saxpy.toml", from, to).unwrap();
        [workload.hash("small"), workload.hash("full")]
    };
    let [small, full] = hashes("", "");
    assert_eq!(
        hashes("y += a * x", "other words"),
        [small.clone(), full.clone()]
    );
    let resized = hashes("30_000_000", "20_000_000");
    assert!(resized[0] == small && resized[1] != full);
    assert_ne!(hashes("2.5", "3.5")[0], small);
}

#[test]
fn a_bare_pattern_looks_in_the_suite_and_a_slash_reaches_other_sets() {
    assert_eq!(
        names(&["chase-*", "chase-l2", "sort"]),
        ["suite/chase-dram", "suite/chase-l2", "suite/sort"]
    );
    assert_eq!(names(&["*/sort"]), ["suite/sort", "hecbench/sort"]);
    assert_eq!(names(&["hecbench"]).len(), 95);
    assert!(manifest::select(&["lavaMD"]).is_err());
}

#[test]
fn the_suite_has_over_thirty_kernels_named_as_their_workloads_at_two_sizes() {
    let suite = manifest::select(&[SUITE]).unwrap();
    assert!(suite.len() > 30);
    for workload in &suite {
        // One kernel serves several types of element.
        let name = workload.name.replace("-u64", "").replace("-f32", "");
        assert_eq!(kernel(workload).entry, name.replace('-', "_"));
        assert!(
            ["small", "full"]
                .iter()
                .all(|size| workload.sizes().contains(size))
        );
    }
}

#[test]
fn every_published_case_has_a_manifest() {
    let known: BTreeSet<_> = manifest::built_in()
        .iter()
        .map(|w| (&w.set, &w.name))
        .collect();
    let published = recorded::times()
        .iter()
        .filter(|time| time.truth == recorded::TruthKind::Published);
    // Kernel Tuner builds those, with the parameters in `programs/autotune.csv`.
    for time in published.filter(|time| time.set != "autotune") {
        assert!(known.contains(&(&time.set, &time.workload)), "{time:?}");
    }
}

#[test]
fn defines_reach_the_source_the_launch_and_the_hash() {
    let path = fixture("tunable.toml");
    let tunable = manifest::tunable(path.to_str().unwrap()).unwrap().remove(0);
    let combinations = tunable.combinations();
    assert_eq!(combinations.len(), 6);
    assert_eq!(combinations[1], tunable.defaults());

    let (original, narrow) = (tunable.original(), &combinations[3]);
    let narrow = tunable.with(narrow, "full").unwrap();
    let start = "#define FIXED -3\n#define UNROLL 4\n#define WARPS 2\n#line 1\n#include";
    assert!(kernel(&narrow).source.starts_with(start));
    let grid = |workload| kernel(workload).sizes["full"].grid[0];
    assert_eq!((grid(original), grid(&narrow)), (4, 16));
    assert_ne!(original.hash("full"), narrow.hash("full"));
    let too_wide = tunable.with(&combinations[2], "full").unwrap_err();
    assert!(too_wide.to_string().contains("`kernel.block` is 2048"));
}

#[test]
fn mistakes_in_defines_and_tune_are_named() {
    let many = format!("{:?}", Vec::from_iter(0..30_000));
    for (from, to, named) in [
        ("UNROLL = 1\n", "", "`tune.UNROLL` is not under [defines]"),
        ("[1, 4]", "[]", "`tune.UNROLL` must list"),
        ("[1, 4]", "[4, 4]", "each once"),
        ("[1, 4]", many.as_str(), "fewer values"),
        ("FIXED", "\"A B\"", "cannot name a macro"),
        ("FIXED", "n", "both [defines] and [sizes]"),
    ] {
        let problem = edited("tunable.toml", from, to).unwrap_err();
        assert!(problem.contains(named), "{problem}");
    }
}
