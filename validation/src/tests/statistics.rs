//! The statistics, against values that `scripts/scipy_reference.py` computed with SciPy.

use super::made_up::{case, results};
use crate::Summary;
use crate::stats::quantile;
use foresight_models::correlation::{pearson, spearman};
use proptest::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
struct Reference {
    program: Vec<u32>,
    truth: Vec<f64>,
    first: Vec<f64>,
    second: Vec<f64>,
    mape: f64,
    interval: (f64, f64),
    median: f64,
    p90: f64,
    bias: f64,
    pearson: f64,
    pearson_log: f64,
    spearman: f64,
    geometric_mean: f64,
    p_value: f64,
}

fn reference(name: &str) -> (Reference, Summary) {
    let all: serde_json::Value =
        serde_json::from_str(include_str!("../../tests/fixtures/scipy.json")).unwrap();
    let r = Reference::deserialize(&all[name]).unwrap();
    let cases = (0..r.truth.len()).map(|i| {
        case(
            "t4",
            &r.program[i].to_string(),
            r.truth[i],
            &[r.first[i], r.second[i]],
        )
    });
    let summary = Summary::of(&results(cases.collect()));
    (r, summary)
}

#[track_caller]
fn assert_near(ours: f64, scipy: f64, tolerance: f64) {
    assert!(
        (ours - scipy).abs() <= tolerance,
        "{ours} against SciPy's {scipy}"
    );
}

#[test]
fn errors_correlations_and_speed_ratios_are_scipys() {
    for (scipy, summary) in ["few", "many", "normal"].map(reference) {
        let ours = summary.by_gpu[0].accuracy("a").unwrap();
        assert_near(ours.mape_percent, scipy.mape, 1e-9);
        assert_near(ours.median_percent, scipy.median, 1e-9);
        assert_near(ours.p90_percent, scipy.p90, 1e-9);
        assert_near(ours.bias_percent, scipy.bias, 1e-9);
        assert_near(ours.pearson.unwrap(), scipy.pearson, 1e-12);
        assert_near(ours.pearson_log.unwrap(), scipy.pearson_log, 1e-12);
        assert_near(ours.spearman.unwrap(), scipy.spearman, 1e-12);
        assert_near(
            summary.speed.ratios[0].model_alone,
            scipy.geometric_mean,
            1e-12,
        );
    }
}

#[test]
fn the_bootstrap_interval_is_scipys_within_sampling_error() {
    for (scipy, summary) in ["few", "many", "normal"].map(reference) {
        let (low, high) = summary.by_gpu[0]
            .accuracy("a")
            .unwrap()
            .mape_interval_percent
            .unwrap();
        // An end from 2000 resamples has a standard error of about 1.5% of the interval's width.
        let tolerance = 0.05 * (scipy.interval.1 - scipy.interval.0);
        assert_near(low, scipy.interval.0, tolerance);
        assert_near(high, scipy.interval.1, tolerance);
    }
}

#[test]
fn the_paired_test_is_exact_for_few_programs_and_within_sampling_error_for_many() {
    let (scipy, summary) = reference("few");
    assert_near(summary.comparisons[0].p_value, scipy.p_value, 1e-12);
    for (scipy, summary) in ["many", "normal"].map(reference) {
        let standard_error = (scipy.p_value * (1.0 - scipy.p_value) / 2000.0).sqrt();
        assert_near(
            summary.comparisons[0].p_value,
            scipy.p_value,
            3.0 * standard_error + 1.0 / 2000.0,
        );
    }
}

#[test]
fn repeating_each_programs_kernels_adds_no_confidence() {
    let summary = |repeats: usize| {
        let program = |i: u32| {
            vec![case("t4", &i.to_string(), 100.0, &[100.0 + f64::from(i), 104.0]); repeats]
        };
        let summary = Summary::of(&results((0..8).flat_map(program).collect()));
        (
            summary.by_gpu[0]
                .accuracy("a")
                .unwrap()
                .mape_interval_percent,
            summary.comparisons[0].p_value,
        )
    };
    assert_eq!(summary(1), summary(16));
}

#[test]
fn one_case_has_an_error_but_no_interval_correlation_or_winner() {
    let summary = Summary::of(&results(vec![case("t4", "p", 100.0, &[110.0, 500.0])]));
    let ours = summary.by_gpu[0].accuracy("a").unwrap();
    assert_eq!((ours.mape_percent, ours.p90_percent), (10.0, 10.0));
    assert_eq!(
        (ours.mape_interval_percent, ours.pearson, ours.spearman),
        (None, None, None)
    );
    assert_eq!(summary.comparisons[0].better, None);
}

proptest! {
    #[test]
    fn a_quantile_is_the_sorted_value_at_its_place(mut values in prop::collection::vec(-1e6..1e6_f64, 2..50), place in 0..50_usize) {
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let place = place % values.len();
        let found = quantile(&mut values, place as f64 / (sorted.len() - 1) as f64).unwrap();
        prop_assert!((found - sorted[place]).abs() < 1e-6);
    }

    #[test]
    fn a_rising_function_has_a_rank_correlation_of_one(values in prop::collection::btree_set(1..1000_u32, 3..50)) {
        let x: Vec<_> = values.into_iter().map(f64::from).collect();
        let y: Vec<_> = x.iter().map(|x| x.powi(3)).collect();
        prop_assert!((spearman(&x, &y).unwrap() - 1.0).abs() < 1e-12);
        prop_assert!(pearson(&x, &y).unwrap() > 0.0);
    }
}
