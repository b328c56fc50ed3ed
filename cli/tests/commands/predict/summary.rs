//! A whole application's totals, sweeps, prices and page.

use std::fs;

use super::H100;
use crate::{Run, assert_near, folder, foresight, run, run_in};

const LLAMA: &str = "$DATA/inference/runs/source.profile.xz --timeline $DATA/inference/runs/Llama-3-8B-1x3584x32.json.xz";

fn predict(options: &str) -> Run {
    run_in(
        folder(&[("run.csv", H100)]),
        &format!("predict run.csv {options}"),
    )
}

#[test]
fn each_gpu_has_the_sum_of_its_launches_in_the_order_given() {
    let summary = predict("--gpu t4,source,a100 --summary");
    let header = "gpu,config,time_ns,low_ns,high_ns,source_ns,speedup,evidence\n";
    assert!(summary.stdout.starts_with(header), "{}", summary.stdout);
    assert_eq!(summary.column("gpu"), ["t4", "source", "a100"]);
    assert_eq!(
        summary.column("evidence"),
        ["published", "measured", "published"]
    );
    for column in ["time_ns", "low_ns", "high_ns"] {
        let sum: f64 = predict("--gpu t4").numbers(column).iter().sum();
        assert!((summary.numbers(column)[0] - sum).abs() <= 2.0);
    }
    let (times, speedups) = (summary.numbers("time_ns"), summary.numbers("speedup"));
    assert_eq!(
        (times[1], speedups[1]),
        (summary.numbers("source_ns")[0], 1.0)
    );
    assert_near(speedups[0], times[1] / times[0], 1e-3);
}

#[test]
fn kernels_are_grouped_by_name_with_their_share_and_both_bottlenecks() {
    let kernels = run(
        "predict $DATA/profiles/suite/h100.profile.gz --kernel gemm_ --gpu a10 --summary --explain",
    );
    let (mut names, shares) = (kernels.column("kernel"), kernels.numbers("share"));
    assert!(shares.is_sorted_by(|a, b| a >= b) && kernels.numbers("launches")[0] > 1.0);
    assert_near(shares.iter().sum(), 1.0, 1e-3);
    assert_ne!(
        kernels.column("source_bottleneck"),
        kernels.column("bottleneck")
    );
    names.sort();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn a_gpu_that_cannot_run_one_launch_has_no_total() {
    let summary =
        predict("--gpu h100 --set max_warps_per_sm=4:64:60 --summary").ends(0, "cannot run");
    assert_eq!(summary.column("time_ns")[0], "");
    assert_eq!(summary.column("speedup")[1], "1");
}

#[test]
fn a_timelines_summary_is_of_the_whole_run() {
    let summary = run(&format!("predict {LLAMA} --gpu a100,rtx3080 --summary")).ends(0, "GiB");
    let whole = run(&format!("predict {LLAMA} --gpu a100"));
    assert_eq!(
        summary.column("time_ns"),
        [whole.column("time_ns").pop().unwrap(), "".into()]
    );
    assert_eq!(
        summary.column("source_ns").pop(),
        whole.column("recorded_ns").pop()
    );
    let kernels = run(&format!("predict {LLAMA} --gpu a100 --summary --explain"));
    let busy_ns = whole.numbers("busy_ns").pop().unwrap();
    assert_near(kernels.numbers("time_ns").iter().sum(), busy_ns, 1e-3);
}

#[test]
fn a_sweep_gives_each_row_its_configuration_with_any_model() {
    for model in ["foresight", "roofline"] {
        let sweep = format!("--gpu a100,l4 --model {model} --set dram_gbps=100:300:100,sm_count=8");
        let summary = predict(&format!("{sweep} --summary"));
        let configs = [100, 200, 300].map(|gbps| format!("dram_gbps={gbps};sm_count=8"));
        assert_eq!(summary.column("config"), [&configs[..], &configs].concat());
        assert!(summary.numbers("time_ns")[..3].is_sorted_by(|a, b| a > b));
        let (rows, one) = (
            predict(&sweep),
            predict(&format!(
                "--gpu a100 --model {model} --set sm_count=8,dram_gbps=200"
            )),
        );
        assert_eq!(rows.column("config")[..3], configs);
        assert_eq!(rows.column("time_ns")[1], one.column("time_ns")[0]);
    }
    let swept = run(&format!(
        "predict {LLAMA} --gpu source --set sm_count=66:132:66"
    ));
    assert_eq!(swept.column("config").pop().unwrap(), "sm_count=132");
}

#[test]
fn a_bad_sweep_is_refused() {
    for (set, said) in [
        ("sm_count=9:1:1", "rising range"),
        ("sm_count=1:2:0.5", "whole number"),
        ("sms=1:2:1", "not a parameter"),
        ("sm_count=1:200:1,dram_gbps=1:200:1", "larger steps"),
    ] {
        predict(&format!("--gpu a100 --set {set}")).assert_refused(said);
    }
    run("sol copy --set sm_count=8:16:8").assert_refused("foresight predict");
}

#[test]
fn prices_give_the_speed_for_the_money_and_the_page_opens_with_the_answer() {
    let export = H100.replace("triad", "<b>triad");
    let prices = "GPU;price_per_hour\nH200;4,50\nt4;0,10\n";
    let folder = folder(&[("run.csv", &*export), ("prices.csv", prices)]);
    let command = "predict run.csv --gpu t4,h200,l4 --summary --prices prices.csv --html a.html";
    let summary = run_in(&folder, command).ends(0, "no price for l4");
    let (times, values) = (summary.numbers("time_ns"), summary.column("value"));
    assert_eq!((&*values[0], &*values[2]), ("1", ""));
    assert_near(
        values[1].parse().unwrap(),
        0.1 * times[0] / (4.5 * times[1]),
        1e-3,
    );
    let page = fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert!(page.contains("h200 is the fastest: it would run the 3 launches of run.csv in"));
    assert!(page.contains("t4 gives the most speed for the money"));
    assert!(page.contains("&lt;b&gt;triad") && !page.contains("<b>triad"));

    run_in(
        &folder,
        "predict run.csv --gpu t4 --set sm_count=8:40:8 --html a.html",
    )
    .ends(0, "");
    let page = fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert!(page.contains("time against sm_count") && page.contains("t4, 24: "));
}

#[test]
fn a_bad_price_is_refused_with_its_place() {
    for (rows, said) in [("t4,0", "line 2"), ("t4,1\nT4,2", "has a price already")] {
        let prices = format!("gpu,price_per_hour\n{rows}\n");
        let folder = folder(&[("run.csv", H100), ("p.csv", &prices)]);
        run_in(folder, "predict run.csv --gpu t4 --summary --prices p.csv").assert_refused(said);
    }
}

#[test]
fn the_plain_table_has_readable_times_and_ends_with_the_total() {
    let table = foresight(folder(&[("run.csv", H100)]), "predict run.csv --gpu source").stdout;
    let last = table.lines().last().unwrap();
    assert!(
        table.contains(" 5.86 µs ") && !table.contains("_ns"),
        "{table}"
    );
    assert!(
        last.starts_with("total") && last.contains("3 launches") && last.contains("µs"),
        "{table}"
    );
}
