//! Exports of other cards, at other clocks and in other forms, to targets that lack something.
//! The CSV files are made up, in the form of real ones; the profiles are real ones, two of them edited.

use crate::{Run, assert_near, folder, run_in};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/predict");

fn run(arguments: &str) -> Run {
    run_in(FILES, arguments)
}

fn times_ns(arguments: &str) -> Vec<f64> {
    run(arguments).numbers("time_ns")
}

fn time_ns(arguments: &str) -> f64 {
    times_ns(arguments)[0]
}

#[test]
fn every_form_of_an_export_gives_the_same_time() {
    let on_h100 = |file: &str| time_ns(&format!("predict {file} --gpu h100"));
    assert_eq!(
        on_h100("details-labels.csv"),
        on_h100("details-control.csv")
    );
    assert_eq!(on_h100("one-metric-a-row.csv"), on_h100("control.csv"));
    assert!(on_h100("accel-sim-2.traceg") > 0.0);
}

#[test]
fn a_lock_is_not_carried_to_the_target_as_a_power_cap_is() {
    let [locked, free] = ["locked", "free"].map(|clocks| {
        times_ns(&format!(
            "predict dgemm-{clocks}.profile.gz --gpu h100,a100"
        ))
    });
    assert_near(locked[0], free[0], 0.01);
    assert_near(locked[1], free[1], 0.02);
}

#[test]
fn a_launch_on_its_own_card_takes_its_measured_time_at_any_lock() {
    for card in ["rtx4090", "a100-pcie"] {
        for command in ["sol", "sol --clocks base", "predict --gpu source"] {
            assert_eq!(time_ns(&format!("{command} {card}-locked.csv")), 1e6);
        }
    }
}

#[test]
fn an_unknown_card_and_a_mig_instance_predict_as_their_full_descriptions_do() {
    let export = std::fs::read_to_string(format!("{FILES}/a2000-locked.csv")).unwrap();
    let unknown = folder(&[("e.csv", export.replace("RTX A2000", "RTX Z2000"))]);
    let run = run_in(unknown, "predict e.csv --gpu a100");
    let unknown_ns = run.ends(0, "not in the catalog").numbers("time_ns")[0];
    assert_near(
        unknown_ns,
        time_ns("predict a2000-locked.csv --gpu a100"),
        0.02,
    );
    let mig = "predict mig64.profile.gz --gpu h100";
    assert_near(time_ns(mig), 93_586.0, 0.01);
    assert_near(
        time_ns(mig),
        time_ns(&format!("{mig} --source mig64.toml")),
        0.01,
    );
}

#[test]
fn a_profile_names_its_card_as_a_target() {
    let own_ns = time_ns("predict a2000-locked.csv --gpu source");
    let named = "predict a2000-locked.csv --gpu a2000-locked.csv --clocks base";
    assert_near(time_ns(named), own_ns, 0.01);
}

#[test]
fn with_no_dram_counters_the_misses_of_l2_stand_in_or_there_is_no_time() {
    run("predict no-dram-counters.csv --gpu h100").ends(2, "lts__t_sector_hit_rate.pct");
    let export = std::fs::read_to_string(format!("{FILES}/no-dram-counters.csv")).unwrap();
    let cells = ["lts__t_sector_hit_rate.pct", "%", "0"];
    let rows = export.lines().zip(cells);
    let export = String::from_iter(rows.map(|(row, cell)| format!("{row},\"{cell}\"\n")));
    let from_misses = run_in(folder(&[("e.csv", export)]), "predict e.csv --gpu h100");
    let control_ns = time_ns("predict control.csv --gpu h100");
    assert_near(from_misses.numbers("time_ns")[0], control_ns, 0.01);
}

#[test]
fn a_launch_that_failed_under_ncu_is_called_so() {
    run("predict failed-launch.csv --gpu a100").ends(2, "ncu got no values");
}

#[test]
fn one_sm_more_or_less_hardly_changes_a_gemm_that_waits_for_dram() {
    let times = times_ns("predict skinny.profile.gz --gpu n131.toml,h100,n133.toml");
    assert_near(times[0], times[1], 0.01);
    assert_near(times[2], times[1], 0.01);
}

#[test]
fn fp8_on_a_card_without_it_is_fp16_work_and_says_so() {
    let run = run("predict fp8.profile.gz --gpu a100,h100,rtx5090");
    assert!(run.numbers("time_ns")[0] > 1.98e6);
    assert!(run.column("note")[0].contains("FP16 work"));
    assert_eq!(run.column("evidence"), ["published", "measured", "none"]);
}

#[test]
fn a_files_rates_and_clocks_follow_its_figures_and_not_its_base() {
    let on = |gpus: &str| times_ns(&format!("predict fp8.profile.gz --gpu {gpus}"));
    for card in ["b200", "rtx5090"] {
        let times = on(&format!("{card}.toml,{card}"));
        assert_near(times[0], times[1], 0.05);
    }
    assert!(on("l40s.toml") < on("l40"));
    assert_eq!(on("oc.toml"), on("h100 --set boost_clock_mhz=1600"));
    for setting in ["power_limit_w=200", "tensor_fp8_flops=100"] {
        assert!(on(&format!("h100 --set {setting}"))[0] > 2.0 * on("h100")[0]);
    }
}

#[test]
fn the_hosts_memory_goes_over_the_targets_link() {
    let on = |gbps| {
        let profile = "$DATA/profiles/hecbench/h100.profile.gz --kernel vectorAddGPU";
        run(&format!(
            "predict {profile} --gpu a100 --set host_link_gbps={gbps}"
        ))
    };
    assert_eq!(on(8).column("bottleneck"), ["host-link"]);
    assert_near(
        on(8).numbers("time_ns")[0],
        2.0 * on(16).numbers("time_ns")[0],
        0.1,
    );
}

#[test]
fn a_run_that_needs_more_memory_than_the_target_has_gets_no_time() {
    let runs = "$DATA/inference/runs";
    let job = format!("{runs}/source.profile.xz --timeline {runs}/Llama-3-8B-8x1024x32.json.xz");
    run(&format!("predict {job} --gpu rtx3080"))
        .ends(2, "held 19.1 GiB of memory, and the card has 10");
    assert!(time_ns(&format!("predict {job} --gpu a10")) > 0.0);
}
