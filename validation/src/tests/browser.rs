//! The report in a real browser.

use std::time::Duration;
use std::{env, fs};

use crate::{CaseResult, Outcome, Request, Role, Roster, Selection, Validation, present};
use foresight_jobs::process::Job;
use foresight_models::gpu::catalog;
use foresight_reports::units::duration;
use serde_json::{Value, json};

const KERNEL: &str = r#"k<a, "b">&amp;</script></title><img src=x><!--{{ x }}"#;

/// A run in which one kernel has a name full of markup.
fn validation() -> Validation {
    let selection = Selection::new(catalog::resolve(&["t4", "a10", "a100"]).unwrap(), &[]).unwrap();
    let mut run = Request::new(selection, Roster::built_in())
        .run(&|_, _| {})
        .unwrap();
    let case = run
        .results
        .cases
        .iter_mut()
        .find(|case| case.role == Role::Scored);
    case.unwrap().kernel_name = KERNEL.into();
    run.worst[0].kernel_name = KERNEL.into();
    run
}

/// What `browser.js` sees of `html` in a frame `width` pixels wide.
fn seen_in_chromium(html: &str, width: u32) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("reader.html");
    let kernel = json!(KERNEL).to_string().replace('<', "\\u003c");
    let reader = format!(
        r#"<!doctype html><meta charset="utf-8"><title></title><iframe width="{width}" height="900"></iframe>
        <script>const KERNEL = {kernel}; {}</script>"#,
        include_str!("browser.js")
    );
    for (name, text) in [
        ("reader.html", &*reader),
        ("report.html", html),
        ("elsewhere.html", ""),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let dom = Job::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--allow-file-access-from-files",
            "--virtual-time-budget=60000",
            "--dump-dom",
        ])
        .arg(format!(
            "--user-data-dir={}",
            folder.path().join("profile").display()
        ))
        .arg(format!("file://{}", page.display()))
        .log_to(folder.path().join("log"))
        .time_limit(Duration::from_secs(120))
        .read()
        .unwrap();
    let title = dom
        .split_once("<title>")
        .unwrap()
        .1
        .split_once("</title>")
        .unwrap()
        .0;
    let bytes: Vec<u8> = title
        .split(' ')
        .map(|byte| byte.parse().expect("the script ran to its end"))
        .collect();
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn a_kernels_name_is_never_markup_in_the_file() {
    let html = present::page(&validation()).to_html().unwrap();
    assert!(!html.contains("<img") && html.contains("&lt;img src=x&gt;"));
}

#[test]
#[ignore = "needs Chromium"]
fn the_report_sorts_filters_and_shows_names_as_text_on_wide_and_narrow_screens() {
    let run = validation();
    let html = present::page(&run).to_html().unwrap();
    for width in [1400, 375] {
        let seen = seen_in_chromium(&html, width);
        let first_table = seen["firstTable"].as_str().unwrap();
        assert!(
            first_table.starts_with("GPU") && first_table.ends_with("accel-simgcom"),
            "{first_table}"
        );
        assert_eq!(seen["cases"], run.results.all().count());
        let errors: Vec<f64> = serde_json::from_value(seen["errors"].clone()).unwrap();
        assert!(
            errors.len() == 50 && errors.is_sorted_by(|a, b| a >= b),
            "{errors:?}"
        );
        assert_eq!(
            (&seen["gpus"], &seen["kernels"]),
            (&json!(["t4"]), &json!([KERNEL]))
        );
        assert_eq!(
            (&seen["hover"], &seen["overflows"]),
            (&json!(true), &json!(false))
        );
        assert_eq!((&seen["markup"], &seen["outside"]), (&json!(0), &json!(0)));
        check_filters(&seen, &run);
        assert_eq!(seen["scrollingCharts"], 0);
        assert_eq!(seen["unlistedColours"], json!([]));
        let [before, printed, after] = [0, 1, 2].map(|i| seen["folded"][i].as_u64().unwrap());
        assert!(before > 0 && (printed, after) == (0, before), "{seen}");
    }
}

fn check_filters(seen: &Value, run: &Validation) {
    let count =
        |is_kept: &dyn Fn(&CaseResult) -> bool| run.results.all().filter(|it| is_kept(it)).count();
    let ours = count(&|case| case.outcomes[0] != Outcome::NotApplicable);
    let a10 = count(&|case| case.key.gpu == "a10");
    let myocyte = count(&|case| case.key.set == "hecbench" && case.key.workload == "myocyte");
    assert!(a10 > 0 && myocyte > 0);
    let counts = &seen["counts"];
    assert_eq!(
        [
            &counts["foresight"],
            &counts["A10"],
            &counts["hecbench/myocyte"]
        ],
        [ours, a10, myocyte]
    );
    assert!(counts["softmax"] != 0 && counts["softmax foresight"] == counts["softmax"]);
    assert_eq!(seen["afterBack"], json!({ "text": "a10", "count": a10 }));

    assert_eq!(seen["modelsShown"], json!(["roofline"]));
    let case = run
        .results
        .cases
        .iter()
        .find(|it| it.kernel_name == KERNEL)
        .unwrap();
    let [first, roofline] =
        [0, run.results.place("roofline").unwrap()].map(|it| case.predicted(it).unwrap());
    assert_eq!(
        seen["row"],
        json!([
            duration(first.time_ns),
            first.bottleneck,
            duration(roofline.time_ns)
        ])
    );
    let opened = seen["opened"].as_str().unwrap();
    assert!(
        opened.contains("roofline: predicted") && opened.contains("fixed latency"),
        "{opened}"
    );
}
