//! Made-up results, for tests of the arithmetic.

use crate::{CaseKey, CaseResult, Cost, Outcome, Predicted, Results, Role, Truth};
use foresight_workloads::recorded::{Match, TruthClocks, TruthKind};

/// A published same-kernel case. Each model's cost is its predicted time.
pub(super) fn case(gpu: &str, program: &str, truth_ns: f64, predicted_ns: &[f64]) -> CaseResult {
    let outcome = |&time_ns: &f64| {
        let cost = Cost {
            model_ns: time_ns,
            further_ns: time_ns,
            ..Cost::default()
        };
        Outcome::from(Predicted {
            time_ns,
            cost,
            ..Predicted::default()
        })
    };
    CaseResult {
        key: CaseKey {
            set: "made-up".into(),
            workload: program.into(),
            kernel: "kernel".into(),
            size: "full".into(),
            source: "h100".into(),
            gpu: gpu.into(),
            config: String::new(),
            clocks: TruthClocks::Base,
            truth: Some(TruthKind::Published),
        },
        kernel_name: "kernel".into(),
        program: program.into(),
        role: Role::Scored,
        truth: Some(Truth {
            counters: Default::default(),
            time_ns: truth_ns,
            matching: Match::Kernel,
            origin: "test".into(),
            timer: "none".into(),
        }),
        outcomes: predicted_ns.iter().map(outcome).collect(),
        parts: Vec::new(),
    }
}

/// Results of models called `a`, `b` and so on.
pub(super) fn results(cases: Vec<CaseResult>) -> Results {
    let models = ('a'..)
        .take(cases[0].outcomes.len())
        .map(String::from)
        .collect();
    Results {
        models,
        cases,
        ..Results::default()
    }
}
