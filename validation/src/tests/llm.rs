//! Whole LLM jobs, as cases of a run.

use std::sync::LazyLock;

use foresight_models::gpu::{Clocks, catalog};
use foresight_models::model::Target;
use foresight_workloads::recorded::{Config, MeasuredTime, inference, runs};

use crate::change::{Rule, Verdict};
use crate::merge::{Run, merge};
use crate::outside::PredictionTable;
use crate::stats::{error_percent, mean};
use crate::{Outcome, Request, Results, Role, Roster, Selection, Validation, present};

fn request(gpu: &str, pattern: &str) -> Request {
    let selection = Selection::new(catalog::resolve(&[gpu]).unwrap(), &[pattern.into()]);
    Request::new(selection.unwrap(), Roster::built_in())
}

static ALL: LazyLock<Validation> = LazyLock::new(|| request("all", "llm").run(&|_, _| {}).unwrap());

fn read_back() -> Results {
    let mut csv = Vec::new();
    ALL.results.write_csv(&mut csv).unwrap();
    Results::read_csv(&csv[..], "results.csv").unwrap()
}

#[test]
fn the_published_jobs_are_predicted_within_the_goal() {
    let overall = &ALL.inference.as_ref().unwrap().overall.errors;
    assert_eq!(overall.cases, inference::published().len());
    assert!(overall.mape_percent <= 8.5, "{overall:?}");
}

#[test]
fn the_runs_are_predicted_no_worse_than_documented_and_the_source_stays_out_of_it() {
    let score = ALL.runs.as_ref().unwrap();
    let (overall, own) = (
        &score.overall.errors,
        &score.own_source.as_ref().unwrap().errors,
    );
    assert_eq!(overall.cases + own.cases, runs::measured().len());
    assert!(overall.mape_percent <= 3.5, "{overall:?}");
}

#[test]
fn the_runs_are_predicted_worse_without_their_untraced_times() {
    let model = foresight_models::registry::by_name(crate::FORESIGHT).unwrap();
    let (mut whole, mut all) = (Vec::new(), Vec::new());
    for own in runs::measured().iter().filter(|run| run.is_on_source()) {
        let timeline = runs::timeline(&own.workload)
            .unwrap()
            .with_untraced_ns(None);
        let joined = timeline.join(runs::launches(&own.workload));
        let composer = joined.prepare(model, None).unwrap();
        for run in
            (runs::measured().iter()).filter(|run| run.workload == own.workload && *run != own)
        {
            let config = run.sm_count.map(Config::partition).unwrap_or_default();
            let gpu = catalog::get(&run.gpu)
                .unwrap()
                .with(config.settings())
                .unwrap();
            let composed = composer.compose(&Target::new(&gpu, Clocks::Boost)).unwrap();
            let error = error_percent(composed.total().time_ns(), run.total_ns).abs();
            all.push(error);
            whole.extend(run.sm_count.is_none().then_some(error));
        }
    }
    let [whole, all] = [whole, all].map(|errors| mean(errors).unwrap());
    println!("MAPE {all:.1}, and {whole:.1} on the whole H100");
    let with = ALL.runs.as_ref().unwrap().overall.errors.mape_percent;
    assert!(with < all && all < 6.0, "{with} {all}");
}

#[test]
fn our_own_jobs_of_dense_models_in_bf16_are_predicted_within_the_goal() {
    let own = ALL.results.place(crate::FORESIGHT).unwrap();
    let jobs = (ALL.results.llm_jobs.iter())
        .filter(|job| job.origin() == "vllm" && !job.key.workload.ends_with("fp8"));
    let mape = mean(jobs.map(|job| job.error_percent(own).unwrap().abs())).unwrap();
    assert!(mape < 3.0, "{mape}");
}

#[test]
fn on_its_source_a_runs_kernels_take_the_time_that_was_traced() {
    let own = (ALL.results.llm_jobs.iter()).filter(|job| job.role == Role::OwnSource);
    let mut parts: Vec<_> = own.flat_map(|job| &job.parts).collect();
    // The others change with the host's pace.
    parts.retain(|part| ["products", "attention", "norms"].contains(&part.name));
    assert!(!parts.is_empty());
    for part in parts {
        assert!((part.predicted_ns - part.truth_ns).abs() < 10.0, "{part:?}");
    }
}

#[test]
fn only_the_selected_gpus_and_workloads_are_scored() {
    let jobs = |gpu, pattern| request(gpu, pattern).plan().unwrap().llm_jobs.len();
    assert_eq!(
        [jobs("h20", "*"), jobs("t4", "*"), jobs("all", "hecbench")],
        [6, 0, 0]
    );
    assert_eq!(jobs("all", "llm-runs"), runs::measured().len());
}

#[test]
fn merge_keeps_the_jobs_and_their_errors_out_of_the_kernel_means() {
    let merged = merge(
        vec![Run::new("a", read_back()), Run::new("b", read_back())],
        5.0,
    )
    .unwrap();
    assert_eq!(merged.results.llm_jobs.len(), ALL.results.llm_jobs.len());
    let errors = |run: &Validation| {
        let (jobs, runs) = (run.inference.clone().unwrap(), run.runs.clone().unwrap());
        [jobs.overall.errors, runs.overall.errors]
    };
    assert_eq!(errors(&merged), errors(&ALL));
    assert!(merged.summary.mean.is_none() && merged.summary.by_gpu.is_empty());
    assert!(
        present::page(&merged)
            .to_html()
            .unwrap()
            .contains("Every job")
    );
}

#[test]
fn compare_finds_a_regression_in_the_jobs() {
    let (old, mut new) = (read_back(), read_back());
    for job in new.llm_jobs.iter_mut().filter(|job| job.key.set == "llm") {
        if let Outcome::Predicted(predicted) = &mut job.outcomes[0] {
            predicted.time_ns *= 2.0;
        }
    }
    let changes = Rule::default().compare(&old, &new).groups;
    let failed = changes.iter().filter(|change| change.verdict.fails());
    let failed: Vec<_> = failed
        .map(|change| (&*change.group, change.verdict))
        .collect();
    let both = ["llm measured", "llm published"];
    assert_eq!(failed, both.map(|group| (group, Verdict::LessAccurate)));
}

#[test]
fn a_users_time_and_predictions_reach_a_job() {
    let mut request = request("h20", "llm");
    request.times.push(MeasuredTime {
        set: "llm".into(),
        workload: "Qwen2.5-14B".into(),
        size: "arxiv_8".into(),
        gpu: "H20".into(),
        time_ns: 4e9,
        ..MeasuredTime::default()
    });
    let table = "workload,size,gpu,predicted_ns\nQwen2.5-14B,arxiv_8,h20,5e9\n";
    let table = PredictionTable::read(table.as_bytes(), "mine.csv").unwrap();
    let (predictions, _) = table.matched(&request.plan().unwrap()).unwrap();
    request.models.add_predictions("mine", predictions);
    let summary = request.run(&|_, _| {}).unwrap().summary;
    assert_eq!(
        summary.by_llm_set[0].accuracy("mine").unwrap().mape_percent,
        25.0
    );
}
