//! `foresight sol`.

use foresight_models::gpu::catalog;
use serde_json::Value;

use super::{Folder, H100, MEASURED_NS};

const SAXPY: &str = include_str!("../../../../workloads/tests/fixtures/manifests-v1/saxpy.toml");

impl Folder {
    fn json(&self, arguments: &str) -> Vec<Value> {
        let run = self.run(&format!("{arguments} --format json"));
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        serde_json::from_str(&run.stdout).unwrap()
    }
}

fn number(row: &Value, column: &str) -> f64 {
    row[column].as_f64().unwrap()
}

fn assert_close(got: f64, want: f64) {
    assert!((got / want - 1.0).abs() < 0.005, "{got} is not {want}");
}

#[test]
fn a_profile_is_set_against_its_own_card_and_its_measured_time_by_default() {
    let rows = Folder::with(H100).json("sol run.csv");
    let triad = &rows[0];
    assert_eq!([&triad["kernel"], &triad["gpu"]], ["triad", "h100"]);
    assert_close(number(triad, "time_ns"), MEASURED_NS);
    assert_close(
        number(triad, "fraction"),
        number(triad, "least_ns") / MEASURED_NS,
    );
    for row in &rows {
        assert!((0.01..1.0).contains(&number(row, "fraction")), "{row}");
        assert!(number(row, "relieved_ns") < number(row, "time_ns"), "{row}");
    }
}

#[test]
fn a_copys_least_time_is_its_bytes_over_the_pins_and_relief_is_a_faster_dram() {
    let folder = Folder::with("");
    let copy = &folder.json("sol copy --gpu t4 --relief 1.5")[0];
    let p = &catalog::get("t4").unwrap().parameters;
    let bytes = 2.0 * 192.0 * f64::from(1 << 20);
    assert_eq!(number(copy, "bytes"), bytes);
    assert_close(
        number(copy, "least_ns"),
        (bytes - p.l2_mib * f64::from(1 << 20)) / p.dram_gbps,
    );
    assert_eq!([&copy["bound"], &copy["bottleneck"]], ["dram", "dram"]);
    let gbps = 1.5 * p.dram_gbps;
    let faster = &folder.json(&format!("sol copy --gpu t4 --set dram_gbps={gbps}"))[0];
    assert_close(number(copy, "relieved_ns"), number(faster, "time_ns"));
}

#[test]
fn each_kind_of_bottleneck_is_relieved_and_fetching_again_is_not_compulsory() {
    let folder = Folder::with("");
    for (workload, bottleneck) in [
        ("chase-dram", "latency"),
        ("histogram-hot", "l2-slice"),
        ("spmv-skewed", "imbalance"),
        ("tiny-blocks", "block-launch"),
        ("pipe-sfu", "sfu"),
    ] {
        let row = &folder.json(&format!("sol {workload}"))[0];
        assert_eq!(row["bottleneck"], bottleneck);
        let gain = number(row, "time_ns") / number(row, "relieved_ns");
        assert!((1.5..=2.0).contains(&gain), "{row}");
    }
    let reuse = &folder.json("sol reuse-dram")[0];
    assert_eq!(reuse["bottleneck"], "dram");
    assert!(number(reuse, "fraction") < 0.5, "{reuse}");
}

#[test]
fn a_manifest_with_no_profile_gets_its_buffers_bound_and_no_time() {
    let folder = Folder::with(H100);
    folder.write("saxpy.toml", SAXPY);
    folder.write("saxpy.cu", "");
    let row = &folder.json("sol saxpy.toml --gpu a10 --size small")[0];
    assert_eq!(row["bytes"], 800_000);
    assert!(row["time_ns"].is_null() && row["note"].to_string().contains("--profile"));

    folder.write("triad.toml", &SAXPY.replace("= \"saxpy\"", "= \"triad\""));
    let joined = &folder.json("sol triad.toml --profile run.csv")[0];
    assert_close(number(joined, "time_ns"), MEASURED_NS);
}

#[test]
fn what_cannot_be_analysed_is_refused_with_its_fix() {
    let folder = Folder::with(H100);
    folder.write("saxpy.toml", SAXPY);
    folder.write("saxpy.cu", "");
    for (arguments, fix) in [
        ("missing.csv", "neither a file nor a workload"),
        ("saxpy.toml", "name a GPU with --gpu"),
        ("saxpy.toml --profile run.csv", "has no launch of saxpy"),
        ("run.csv --profile run.csv", "leave out --profile"),
        ("run.csv --kernel none", "passes --kernel"),
        ("copy --size huge", "small"),
        ("copy --relief nan", "from 1 to 1000"),
    ] {
        folder.run(&format!("sol {arguments}")).ends(2, fix);
    }
}

#[test]
#[ignore = "needs libnvrtc"]
fn a_profiles_ptx_is_compiled_for_the_target_as_in_predict() {
    let launch = "$DATA/profiles/library/h200.profile.gz --kernel vector_fft --gpu rtx3090";
    let [sol, predict] =
        ["sol", "predict"].map(|command| crate::run(&format!("{command} {launch}")));
    assert_eq!(predict.stderr, "");
    assert_eq!(sol.numbers("time_ns"), predict.numbers("time_ns"));
}
