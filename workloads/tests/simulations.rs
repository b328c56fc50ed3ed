//! The tables of traced launches and of their results.

use std::collections::HashSet;
use std::path::Path;

use foresight_models::counters::Counter;
use foresight_models::gpu::catalog;
use foresight_models::model::Target;
use foresight_models::registry;
use foresight_models::trace::{Record, Trace};
use foresight_workloads::recorded::{self, Simulated, TracedLaunch};

const RESULTS_V1: &str = include_str!("fixtures/simulations-v1.csv");
const RESULTS_V2: &str = include_str!("fixtures/simulations-v2.csv");
const LAUNCHES_V2: &str = include_str!("fixtures/launches-v2.csv");
const LAUNCHES_V1: &str = include_str!("fixtures/launches-v1.csv");

#[test]
fn results_of_both_versions_are_read_and_written_back_whole() {
    let results = Simulated::read(RESULTS_V1.as_bytes(), "v1").unwrap();
    assert_eq!(results[0].result.as_ref().unwrap().time_ns, 7000.0);
    assert_eq!(results[1].result, Err("-1 blocks fit, of \"4\"".into()));
    let written = |results: &[Simulated]| {
        let mut bytes = Vec::new();
        Simulated::write(results, &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    };
    let upgraded = Simulated::read(written(&results).as_bytes(), "v1").unwrap();
    assert_eq!(upgraded, results);
    let results = Simulated::read(RESULTS_V2.as_bytes(), "v2").unwrap();
    let counters = &results[0].result.as_ref().unwrap().counters;
    assert_eq!(counters.get(Counter::L2HitPercent), Some(33.5));
    assert_eq!(written(&results), RESULTS_V2);
}

#[test]
fn launches_of_both_versions_are_read_and_a_later_version_is_refused() {
    let launches = TracedLaunch::read(LAUNCHES_V1.as_bytes(), "v1").unwrap();
    assert_eq!(launches[0].warp_instructions, 4096);
    assert_eq!(launches[0].collection_ns, Some(2e9));
    assert!(!launches[0].is_sample);
    assert!(TracedLaunch::read(LAUNCHES_V2.as_bytes(), "v2").unwrap()[0].is_sample);
    let later = LAUNCHES_V1.replace("\n1,", "\n3,");
    let error = TracedLaunch::read(later.as_bytes(), "v3").unwrap_err();
    assert!(error.to_string().contains("upgrade"), "{error}");
}

#[test]
fn a_result_with_neither_a_time_nor_a_failure_is_refused() {
    let error = Simulated::read(RESULTS_V1.replace(",7000,", ",,").as_bytes(), "r").unwrap_err();
    assert_eq!(error.place, "r, line 2, column `time_ns`");
}

#[test]
fn every_embedded_trace_is_the_launch_that_its_row_describes() {
    let embedded = recorded::traces()
        .iter()
        .filter_map(|launch| Some((launch, launch.trace()?)));
    let mut traces = 0;
    for (launch, trace) in embedded {
        let mut reader = trace.open().unwrap();
        assert!([&reader.header().kernel_name, ""].contains(&&*launch.kernel));
        assert_eq!(reader.header().sample_of.is_some(), launch.is_sample);
        let mut instructions = 0;
        while let Some(record) = reader.next_record().unwrap() {
            instructions += u64::from(matches!(record, Record::Instruction(_)));
        }
        assert_eq!(instructions, launch.warp_instructions, "{}", launch.file);
        traces += 1;
    }
    assert_eq!(traces, recorded::files("traces").count() - 1);
}

#[test]
fn every_embedded_result_stands_once_with_its_launch_gpu_and_revision_from_one_machine() {
    let mut seen = HashSet::new();
    let machine = &recorded::simulations()[0].machine;
    for r in recorded::simulations() {
        assert!(
            recorded::traces().iter().any(|launch| r.is_of(launch)),
            "{r:?}"
        );
        catalog::get(&r.gpu)
            .unwrap()
            .with(r.config.settings())
            .unwrap();
        assert!(
            (!r.build.is_empty() || r.result.is_err()) && r.machine == *machine,
            "{r:?}"
        );
        let target = (&r.gpu, r.config.to_string(), r.clocks);
        assert!(
            seen.insert((&r.model, &r.set, &r.workload, &r.size, target)),
            "{r:?}"
        );
    }
}

/// Checks the recorded results of our own models that `keep` picks by their place among a launch's.
fn assert_fresh(keep: fn(usize, usize) -> bool) {
    let larger = Path::new(env!("CARGO_MANIFEST_DIR")).join("traces");
    let mut checked = 0;
    for (number, launch) in recorded::traces().iter().enumerate() {
        let in_checkout = Trace::from_file(larger.join(&launch.file));
        let evidence = launch.evidence(launch.trace().unwrap_or(&in_checkout));
        for model in registry::all() {
            let records = recorded::simulations().iter();
            let records = records.filter(|r| r.model == model.name() && r.is_of(launch));
            let records: Vec<_> = records.collect();
            let mut predictor = None;
            for (place, record) in records.iter().enumerate() {
                if !keep(place, number % records.len()) {
                    continue;
                }
                let gpu = catalog::get(&record.gpu).unwrap();
                let gpu = gpu.with(record.config.settings()).unwrap();
                let predictor = predictor.get_or_insert_with(|| model.prepare(&evidence).unwrap());
                let now = predictor.predict(&Target::new(&gpu, record.clocks)).ok();
                let is_same = match (now, &record.result) {
                    (Some(now), Ok(then)) => (now.time_ns - then.time_ns).abs() <= 1.0,
                    (now, then) => now.is_none() && then.is_err(),
                };
                assert!(
                    is_same,
                    "run MODELS={} scripts/record-simulations.sh: {now:?} for {record:?}",
                    record.model
                );
                checked += 1;
            }
        }
    }
    assert!(checked > recorded::traces().len());
}

#[test]
fn our_models_give_their_recorded_results_on_one_target_of_each_launch() {
    assert_fresh(|place, chosen| place == chosen);
}

#[test]
#[ignore = "takes a minute"]
fn our_models_give_all_their_recorded_results() {
    assert_fresh(|_, _| true);
}
