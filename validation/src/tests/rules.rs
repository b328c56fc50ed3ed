//! The rules of evidence, from the plan to the summary.

use std::sync::Mutex;

use super::made_up::{case, results};
use crate::{CaseResult, Outcome, Plan, Role, Selection, Subject, Summary, embedded_cases, run};
use foresight_models::gpu::Clocks;
use foresight_models::gpu::catalog::{self, NINE};
use foresight_models::model::{Evidence, Model, Predictor, Refusal};
use foresight_models::profile::{Launch, Profile};
use foresight_models::registry;
use foresight_workloads::recorded::{
    self, Config, Match, MeasuredTime, RecordedProfile, TruthClocks, TruthKind,
};

fn profile(set: &str, source: &str, launches: &[(&str, &str)]) -> RecordedProfile {
    let launch = |&(workload, kernel): &(&str, &str)| Launch {
        workload: workload.into(),
        kernel: kernel.into(),
        ..Launch::default()
    };
    let profile = Profile {
        launches: launches.iter().map(launch).collect(),
        ..Profile::default()
    };
    RecordedProfile {
        tag: String::new(),
        set: set.into(),
        source: catalog::get(source).unwrap().clone(),
        clocks: Some(Clocks::Boost),
        profile,
    }
}

fn time(set: &str, workload: &str, gpu: &str) -> MeasuredTime {
    MeasuredTime {
        set: set.into(),
        workload: workload.into(),
        size: "full".into(),
        gpu: gpu.into(),
        time_ns: 100.0,
        ..MeasuredTime::default()
    }
}

fn only(gpus: &[&str]) -> Selection {
    Selection::new(catalog::resolve(gpus).unwrap(), &[]).unwrap()
}

fn mape(group: &Option<crate::summary::Group>) -> f64 {
    group.as_ref().unwrap().accuracy("a").unwrap().mape_percent
}

/// Refuses everything, and notes which program it was told to hold out.
#[derive(Default)]
struct Witness(Mutex<Vec<Option<String>>>);

impl Model for Witness {
    fn name(&self) -> &str {
        "witness"
    }

    fn prepare<'a>(&'a self, evidence: &Evidence<'a>) -> Result<Box<dyn Predictor + 'a>, Refusal> {
        self.0
            .lock()
            .unwrap()
            .push(evidence.held_out_program.map(String::from));
        Err(Refusal::BadInput("no".into()))
    }
}

#[test]
fn a_model_is_told_to_hold_out_the_whole_program_and_its_failure_keeps_a_row() {
    let profiles = [profile("pytorch", "h100", &[("linear-1x2", "gemm")])];
    let times = [time("pytorch", "linear-1x2", "t4")];
    let plan = Plan::new(&profiles, &times, [], &only(&["t4"])).unwrap();
    let witness = Witness::default();
    let results = run(&plan.cases, &[&witness], &|_| {});
    assert_eq!(witness.0.lock().unwrap()[0].as_deref(), Some("linear"));

    let summary = Summary::of(&results);
    assert_eq!(
        (summary.by_gpu[0].scores[0].failed, summary.failures.len()),
        (1, 1)
    );
    let mut csv = Vec::new();
    results.write_csv(&mut csv).unwrap();
    let row =
        "pytorch,linear-1x2,,full,h100,t4,,boost,measured,witness,,100,kernel,,,,,failed,no,scored";
    assert!(String::from_utf8(csv).unwrap().contains(row));
}

#[test]
fn a_target_is_its_own_source_only_with_the_same_gpu_configuration_and_clocks() {
    let profiles = [profile("suite", "h100", &[("copy", "k")])];
    let own = time("suite", "copy", "h100");
    for (time, role) in [
        (own.clone(), Role::OwnSource),
        (
            MeasuredTime {
                clocks: TruthClocks::Unknown,
                ..own.clone()
            },
            Role::OwnSource,
        ),
        (
            MeasuredTime {
                config: Config::partition(132),
                ..own.clone()
            },
            Role::OwnSource,
        ),
        (
            MeasuredTime {
                clocks: TruthClocks::Base,
                ..own.clone()
            },
            Role::Scored,
        ),
        (
            MeasuredTime {
                config: Config::partition(64),
                ..own.clone()
            },
            Role::Scored,
        ),
        (time("suite", "copy", "h200"), Role::Scored),
    ] {
        let plan = Plan::new(&profiles, [&time], [], &only(&[&time.gpu])).unwrap();
        assert_eq!(plan.cases[0].role(), role, "{time:?}");
    }
}

#[test]
fn a_profile_at_unknown_clocks_is_never_scored_on_its_own_whole_card() {
    let profiles = [RecordedProfile {
        clocks: None,
        ..profile("mine", "h100", &[("copy", "k")])
    }];
    let time = MeasuredTime {
        clocks: TruthClocks::Base,
        ..time("mine", "copy", "h100")
    };
    let plan = Plan::new(&profiles, [&time], [], &only(&["h100"])).unwrap();
    assert_eq!(plan.cases[0].role(), Role::OwnSource);
}

#[test]
fn a_time_joins_its_launch_on_every_source_and_one_with_no_launch_is_listed() {
    let launches = [("two", "_Z1ai"), ("two", "b")];
    let profiles = [
        profile("s", "h100", &launches),
        profile("s", "h200", &launches),
    ];
    let times = [
        MeasuredTime {
            kernel: "a(int)".into(),
            ..time("s", "two", "t4")
        },
        time("s", "two", "t4"),
    ];
    let plan = Plan::new(&profiles, &times, [], &only(&["t4"])).unwrap();
    let joined: Vec<_> = plan
        .cases
        .iter()
        .map(|c| (&*c.subject.source.name, &*c.subject.launch.kernel))
        .collect();
    assert_eq!(joined, [("h100", "_Z1ai"), ("h200", "_Z1ai")]);
    assert_eq!(plan.unmatched.len(), 1);
}

#[test]
fn an_own_time_replaces_the_recorded_one_under_any_name_and_keeps_its_spelling() {
    let profiles = [profile("s", "h100", &[("w", "_Z4copyIfEvPT_")])];
    let named = |kernel: &str, time_ns| MeasuredTime {
        kernel: kernel.into(),
        time_ns,
        ..time("s", "w", "t4")
    };
    let recorded = MeasuredTime {
        truth: TruthKind::Published,
        clocks: TruthClocks::Unknown,
        ..named("_Z4copyIfEvPT_", 100.0)
    };
    for kernel in [
        "",
        "_Z4copyIfEvPT_",
        "void copy<float>(float*)",
        "copy",
        "copy#0",
    ] {
        let own = [named("", 5.0), named(kernel, 7.0)];
        let plan = Plan::new(&profiles, [&recorded], &own, &only(&["t4"])).unwrap();
        let cases = plan
            .cases
            .iter()
            .map(|case| (case.key().kernel, case.truth.unwrap().time_ns));
        assert!(cases.eq([(recorded.kernel.clone(), 7.0)]), "{kernel}");
    }
}

#[test]
fn an_own_time_may_fit_repeats_of_one_launch_but_not_two_kernels() {
    let own = [time("s", "w", "t4")];
    let cases = |launches: &[_]| {
        // The later profile is hidden by the earlier.
        let profiles = [
            profile("s", "h100", launches),
            profile("s", "h100", &[("w", "c")]),
        ];
        Plan::new(&profiles, [], &own, &only(&["t4"]))
            .ok()
            .map(|plan| plan.cases.len())
    };
    assert_eq!(cases(&[("w", "a"), ("w", "a")]), Some(1));
    assert_eq!(cases(&[("w", "a"), ("w", "b")]), None);
}

#[test]
fn a_gpu_with_no_truth_is_predicted_and_gets_no_error_figure() {
    let profiles = [profile("s", "h100", &[("w", "k")])];
    let plan = Plan::new(&profiles, [], [], &only(&["t4"])).unwrap();
    assert_eq!(plan.cases[0].role(), Role::NoTruth);
    let summary = Summary::of(&results(vec![CaseResult {
        role: Role::NoTruth,
        truth: None,
        ..case("t4", "p", 1.0, &[2.0])
    }]));
    assert!(summary.mean.is_none() && summary.by_gpu.is_empty());
}

#[test]
fn the_mean_weighs_gpus_alike_and_leaves_out_partitions_floors_and_own_sources() {
    let mut cases = vec![case("t4", "p", 100.0, &[110.0]); 9];
    let mut operator = case("l4", "p", 100.0, &[70.0]);
    operator.truth.as_mut().unwrap().matching = Match::Operator;
    let mut partition = case("h100", "p", 100.0, &[900.0]);
    (partition.key.config, partition.key.truth) =
        ("sm_count=16".into(), Some(TruthKind::Partition));
    cases.extend([operator, partition, case("mine", "p", 100.0, &[900.0])]);
    cases.extend([Role::Floor, Role::OwnSource].map(|role| CaseResult {
        role,
        ..case("t4", "p", 100.0, &[900.0])
    }));

    let summary = Summary::of(&results(cases));
    assert_eq!(
        (mape(&summary.mean), mape(&summary.mean_same_kernel)),
        (20.0, 10.0)
    );
    assert_eq!(summary.mean.unwrap().name, "mean of 2 GPUs");
    assert_eq!(
        (
            summary.floors.len(),
            summary.own_source.len(),
            summary.by_configuration.len()
        ),
        (1, 1, 1)
    );
    assert!(
        summary
            .by_set
            .iter()
            .all(|group| group.makeup.truths.len() == 1 && group.makeup.matches.len() == 1)
    );
}

#[test]
fn models_are_compared_on_the_cases_that_both_predicted() {
    let mut hard = case("l4", "q", 100.0, &[400.0, 1.0]);
    hard.outcomes[1] = Outcome::NotApplicable;
    let summary = Summary::of(&results(vec![
        case("t4", "p", 100.0, &[110.0, 120.0]),
        hard,
    ]));
    assert_eq!(
        (
            summary.comparisons[0].makeup.cases,
            summary.comparisons[0].mape_percent
        ),
        (1, [10.0, 20.0])
    );
    assert_eq!(summary.like_for_like[0].makeup.cases, 1);
    assert!(
        summary.mean.unwrap().accuracy("b").is_none(),
        "b lacks a GPU, so it has no mean"
    );
}

#[test]
fn a_prediction_that_is_no_time_is_a_failure() {
    let summary = Summary::of(&results(vec![case(
        "t4",
        "p",
        100.0,
        &[f64::NAN, 0.0, f64::INFINITY],
    )]));
    assert_eq!(summary.failures.len(), 3);
}

#[test]
fn a_speed_ratio_is_given_alone_and_with_collection() {
    let mut one = case("t4", "p", 100.0, &[10.0, 1000.0]);
    for outcome in &mut one.outcomes {
        let Outcome::Predicted(predicted) = outcome else {
            unreachable!()
        };
        predicted.cost.collection_ns = Some(100.0);
    }
    let ratio = Summary::of(&results(vec![one])).speed.ratios.remove(0);
    assert!(
        (ratio.model_alone - 100.0).abs() < 1e-9
            && (ratio.with_collection.unwrap() - 10.0).abs() < 1e-9
    );
}

#[test]
fn the_embedded_data_scores_all_nine_gpus_and_every_time_has_its_profile() {
    let cases = embedded_cases();
    for gpu in NINE {
        assert!(
            cases
                .iter()
                .any(|case| case.gpu.name == gpu && case.role() == Role::Scored),
            "{gpu}"
        );
    }
    let floor: Vec<_> = cases
        .iter()
        .filter(|case| (case.subject.set, &*case.gpu.name) == ("fp8gemm", "h100"))
        .filter(|case| case.subject.tag.is_empty())
        .collect();
    assert!(!floor.is_empty() && floor.iter().all(|case| case.role() == Role::Floor));
    let plan = Plan::new(recorded::profiles(), recorded::times(), [], &only(&["all"])).unwrap();
    assert_eq!(plan.unmatched, []);
}

#[test]
fn the_traced_rows_are_of_the_most_detailed_models_cases_with_its_failures_counted() {
    let with = |gpu, program, outcomes: &[(usize, Outcome)]| {
        let mut case = case(gpu, program, 100.0, &[110.0, 120.0, 150.0]);
        for (model, outcome) in outcomes {
            case.outcomes[*model] = outcome.clone();
        }
        case
    };
    let absent = |model| (model, Outcome::NotApplicable);
    let mut results = results(vec![
        with("h200", "simulated", &[]),
        with("h100", "aborted", &[(2, Outcome::Failed("no".into()))]),
        with("h200", "only-traced", &[absent(2)]),
        with("h200", "only-profiled", &[absent(1), absent(2)]),
    ]);
    assert_eq!(Summary::of(&results).traced, []);
    results.models = ["foresight", "interval", "accel-sim"]
        .map(Into::into)
        .into();
    let traced = Summary::of(&results).traced;
    let rows: Vec<_> = traced.iter().map(|g| (&*g.name, g.makeup.cases)).collect();
    assert_eq!(
        rows,
        [
            ("accel-sim’s cases", 2),
            ("all on h100", 1),
            ("all on h200", 2),
            ("all traced cases", 3)
        ]
    );
    let simulator = &traced[0].scores[2];
    assert_eq!((simulator.predicted, simulator.failed), (1, 1));
}

#[test]
fn a_whole_programs_prediction_is_the_sum_of_its_launches() {
    let mut cases = embedded_cases();
    cases.retain(|case| case.subject.workload() == "3mm" && case.gpu.name == "v100");
    cases.retain(|case| case.subject.tag.is_empty());
    let model = registry::by_name("foresight").unwrap();
    let [case] = &cases[..] else {
        panic!("{} cases", cases.len());
    };
    let time_ns = |one: &Subject| {
        let predictor = model.prepare(&one.evidence()).unwrap();
        predictor.predict(&case.target()).unwrap().time_ns
    };
    let result = &run(&cases, &[model], &|_| {}).cases[0];
    assert_eq!(result.kernel_name, "all 3 launches");
    let sum: f64 = case.subject.launches().iter().map(time_ns).sum();
    assert_eq!(result.predicted(0).unwrap().time_ns, sum);

    let one = || result.outcomes[0].clone();
    let failed = || Outcome::Failed("no".into());
    assert_eq!(Outcome::of_launches(vec![one(), failed(), one()]), failed());
}
