//! Figures that are checked in: the accuracy baseline, and the tables in the manual.
//! `scripts/refresh-figures.sh` runs these tests with `FORESIGHT_REFRESH` set, which rewrites them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use foresight_analysis::explore::study;
use foresight_models::gpu::{Gpu, catalog};
use foresight_reports::Table;
use foresight_validation::{Request, Roster, Selection, Validation, joined, present, reproduce};
use foresight_workloads::recorded;
use serde::{Deserialize, Serialize};

const ADVICE: &str = "If that is intended, run scripts/refresh-figures.sh and commit the result";
/// Points of MAPE by which a figure may rise: the precision of the report.
const TOLERANCE: f64 = 0.05;

static RUN: LazyLock<Validation> = LazyLock::new(|| {
    let selection = Selection::new(catalog::resolve(&["all"]).unwrap(), &[]).unwrap();
    Request::new(selection, Roster::built_in())
        .run(&|_, _| {})
        .unwrap()
});

/// The cards outside the nine that have kernels' times, on the sets that are there for them.
static OTHER_CARDS: LazyLock<Validation> = LazyLock::new(|| {
    let timed = |gpu: &&Gpu| recorded::times().iter().any(|time| time.gpu == gpu.name);
    let others = (catalog::all().iter()).filter(|gpu| !catalog::NINE.contains(&&*gpu.name));
    let sets = ["autotune", "bf16gemm", "kernelbench", "ncu-samples"].map(String::from);
    let selection = Selection::new(others.filter(timed).cloned().collect(), &sets).unwrap();
    Request::new(selection, Roster::built_in())
        .run(&|_, _| {})
        .unwrap()
});

fn is_refreshing() -> bool {
    env::var_os("FORESIGHT_REFRESH").is_some()
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A row of the baseline.
#[derive(Serialize, Deserialize)]
struct Figure {
    model: String,
    group: String,
    predicted: usize,
    mape_percent: f64,
}

fn figures() -> Vec<Figure> {
    let summary = &RUN.summary;
    let mut figures = Vec::new();
    for model in &summary.models {
        for group in summary
            .means()
            .chain(&summary.by_gpu)
            .chain(&summary.by_set)
            .chain(&summary.apart)
            .chain(&OTHER_CARDS.summary.by_set)
        {
            let score = group
                .scores
                .iter()
                .find(|score| score.model == *model)
                .unwrap();
            figures.extend(score.accuracy.as_ref().map(|accuracy| Figure {
                model: model.clone(),
                group: format!(
                    "{} ({}; {})",
                    group.name,
                    joined(&group.makeup.truths, "+"),
                    joined(&group.makeup.matches, "+")
                ),
                predicted: score.predicted,
                mape_percent: (accuracy.mape_percent * 100.0).round() / 100.0,
            }));
        }
    }
    figures
}

/// How `now` falls short of `baseline`. A change in the cases counts, since a model that refuses
/// its hard cases would look better.
fn regressions(baseline: &[Figure], now: &[Figure]) -> Vec<String> {
    let now: BTreeMap<_, _> = now
        .iter()
        .map(|figure| ((&figure.model, &figure.group), figure))
        .collect();
    let check = |old: &Figure| {
        let problem = match now.get(&(&old.model, &old.group)) {
            None => "the figure is gone".into(),
            Some(new) if new.predicted != old.predicted => format!(
                "{} cases were predicted, and now {}",
                old.predicted, new.predicted
            ),
            Some(new) if new.mape_percent > old.mape_percent + TOLERANCE => format!(
                "MAPE rose from {} to {}",
                old.mape_percent, new.mape_percent
            ),
            Some(_) => return None,
        };
        Some(format!("{} on {}: {problem}", old.model, old.group))
    };
    baseline.iter().filter_map(check).collect()
}

#[test]
fn accuracy_on_the_embedded_data_is_no_worse_than_the_baseline() {
    let path = in_crate("tests/data/accuracy-baseline.csv");
    if is_refreshing() {
        let mut csv = csv::Writer::from_path(&path).unwrap();
        figures()
            .iter()
            .for_each(|figure| csv.serialize(figure).unwrap());
    }
    let baseline: Vec<Figure> = csv::Reader::from_path(&path)
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect();
    assert!(!baseline.is_empty());
    let regressions = regressions(&baseline, &figures());
    assert!(
        regressions.is_empty(),
        "{}\n{ADVICE}",
        regressions.join("\n")
    );
}

#[test]
fn a_rough_estimates_interval_holds_about_nine_in_ten_times() {
    let run = serde_json::to_value(&*RUN).unwrap();
    let scores = run["ablation"]["groups"][0]["scores"].as_array().unwrap();
    let rough = scores
        .iter()
        .find(|score| score["model"] == "foresight-default-set");
    let coverage = rough.unwrap()["accuracy"]["coverage_percent"]
        .as_f64()
        .unwrap();
    assert!((85.0..95.0).contains(&coverage), "{coverage}");
}

#[test]
fn the_gate_fails_on_a_higher_error_or_lost_cases_and_passes_a_lower_error() {
    let one = |predicted, mape_percent| {
        [Figure {
            model: "m".into(),
            group: "g".into(),
            predicted,
            mape_percent,
        }]
    };
    let count = |now: &[Figure]| regressions(&one(10, 8.0), now).len();
    assert_eq!(
        [
            count(&one(10, 7.0)),
            count(&one(10, 8.2)),
            count(&one(9, 1.0)),
            count(&[])
        ],
        [0, 1, 1, 1]
    );
}

/// The table that `<!-- figures: NAME -->` stands for. None holds a time taken in this run.
fn table(name: &str) -> Table {
    let (run, name) = match name {
        "study" => return study::table(),
        "tuned-programs" => return reproduce::tuned_programs(),
        "other-cards" => (&*OTHER_CARDS, "other-paths"),
        name => (&*RUN, name),
    };
    let mut tables = present::named_tables(run).into_iter();
    let found = tables.find(|(own, _)| *own == name);
    found
        .unwrap_or_else(|| panic!("there is no table called `{name}`"))
        .1
}

/// `page` with current tables between its markers.
fn refreshed(page: &str) -> String {
    const OPEN: &str = "\n<!-- figures: ";
    const CLOSE: &str = "<!-- /figures -->";
    let mut parts = page.split(OPEN);
    let head = parts.next().unwrap().to_owned();
    parts.fold(head, |done, part| {
        let (name, rest) = part.split_once(" -->").expect("a marker ends with -->");
        let (_, after) = rest
            .split_once(CLOSE)
            .expect("a marker has its closing one");
        let table = table(name);
        let text = if table.is_empty() {
            "The embedded data has no such case.\n".into()
        } else {
            table.to_markdown()
        };
        format!("{done}{OPEN}{name} -->\n\n{text}\n{CLOSE}{after}")
    })
}

#[test]
#[ignore = "needs the repository's README and docs"]
fn the_figures_in_the_manual_are_current() {
    let docs = fs::read_dir(in_crate("../docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for path in docs
        .chain([in_crate("../README.md")])
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
    {
        let page = fs::read_to_string(&path).unwrap();
        let current = refreshed(&page);
        if is_refreshing() {
            fs::write(&path, current).unwrap();
        } else {
            assert!(
                page == current,
                "the figures in {} have changed. {ADVICE}",
                path.display()
            );
        }
    }
}
