//! The like-for-like table, and the counters.

use foresight_models::counters::{Counter, Counters};

use super::made_up::{case, results};
use crate::{CaseResult, Outcome, Results, Summary};

/// Results of ForeSight, Accel-Sim and a user's model.
fn run(cases: Vec<CaseResult>) -> Results {
    Results {
        models: ["foresight", "accel-sim", "mine"].map(String::from).into(),
        ..results(cases)
    }
}

fn with(mut case: CaseResult, model: usize, outcome: Outcome) -> CaseResult {
    case.outcomes[model] = outcome;
    case
}

#[test]
fn the_core_set_is_what_every_built_in_model_predicted_of_other_peoples_kernels() {
    let far_off = |gpu, program| case(gpu, program, 100.0, &[900.0; 3]);
    let mut own = far_off("t4", "own");
    own.key.set = "suite".into();
    let summary = Summary::of(&run(vec![
        case("t4", "a", 100.0, &[110.0, 120.0, 100.0]),
        with(
            case("t4", "b", 100.0, &[130.0, 120.0, 100.0]),
            2,
            Outcome::NotApplicable,
        ),
        case("l4", "a", 100.0, &[104.0, 160.0, 100.0]),
        with(far_off("t4", "refused"), 1, Outcome::Failed("no".into())),
        with(far_off("t4", "untraced"), 1, Outcome::NotApplicable),
        own,
    ]));
    let core = summary.core_set.unwrap();
    let mape = |model| core.mean.accuracy(model).unwrap().mape_percent.round();
    assert_eq!([mape("foresight"), mape("accel-sim")], [12.0, 40.0]);
    assert_eq!(
        (core.mean.makeup.cases, core.mean.scores[2].predicted),
        (3, 2)
    );
    assert_eq!(core.left_out, [1, 0]);
    assert_eq!(core.by_program.len(), 2);
}

#[test]
fn counters_are_scored_off_the_source_card_and_kept_in_results_csv() {
    let counters = |hits: f64, bytes: f64| {
        let counters = Counters::default().with(Counter::L2HitPercent, hits);
        counters.with(Counter::DramBytes, bytes)
    };
    let counted = |gpu, program, hits, bytes| {
        let mut case = case(gpu, program, 100.0, &[100.0; 3]);
        case.truth.as_mut().unwrap().counters = counters(50.0, 1000.0);
        if let Outcome::Predicted(mine) = &mut case.outcomes[2] {
            mine.counters = counters(hits, bytes);
        }
        case
    };
    let results = run(vec![
        counted("h100", "a", 0.0, 0.0),
        counted("t4", "a", 40.0, 1100.0),
        counted("t4", "b", 52.0, 1200.0),
        counted("t4", "c", 50.0, 9000.0),
    ]);
    let summary = Summary::of(&results);
    let errors = summary.counters.iter().filter(|of| of.scope == "all cases");
    let errors = errors.map(|of| {
        (
            of.counter,
            of.cases,
            of.scores[2].as_ref().unwrap().error.round(),
        )
    });
    assert!(errors.eq([
        (Counter::L2HitPercent, 3, 4.0),
        (Counter::DramBytes, 3, 20.0)
    ]));

    let mut csv = Vec::new();
    results.write_csv(&mut csv).unwrap();
    let read = Results::read_csv(&csv[..], "results.csv").unwrap();
    assert_eq!(Summary::of(&read).counters, summary.counters);
    let impossible = String::from_utf8(csv).unwrap().replace(",52,", ",520,");
    let error = Results::read_csv(impossible.as_bytes(), "results.csv").unwrap_err();
    assert!(error.to_string().contains("l2_hit_percent"), "{error}");
}
