//! The host costs with the least mean relative error.

use foresight_models::llm::{Estimate, HostCosts};
use nalgebra::{SMatrix, SVector, Vector3};

const ROUNDS: usize = 50;
/// Errors under this weigh alike, which keeps the weights finite.
const SMALL_ERROR: f64 = 0.01;

/// Each job is its estimate with no host costs, and its true time in nanoseconds.
pub(super) fn fit<'a>(jobs: impl Iterator<Item = (&'a Estimate, f64)>) -> HostCosts {
    // A job's time is linear in the costs. Each equation is divided by the true time.
    let equation = |(bare, truth_ns): (&Estimate, f64)| {
        let bare = bare.total();
        let counts = Vector3::new(bare.passes, bare.tokens, bare.cached_tokens);
        (counts / truth_ns, 1.0 - bare.time_ns() / truth_ns)
    };
    let costs = least_deviations(&jobs.map(equation).collect::<Vec<_>>());
    let [pass_ns, request_ns, cached_token_ns] = costs.map(|ns| ns.max(0.0)).into();
    HostCosts {
        pass_ns,
        request_ns,
        cached_token_ns,
        ..HostCosts::HIDDEN
    }
}

/// The `x` with the least Σ |a·x − b|, by least squares that are weighted by their last errors.
/// It is zero if the equations do not determine it.
pub(crate) fn least_deviations<const N: usize>(
    equations: &[(SVector<f64, N>, f64)],
) -> SVector<f64, N> {
    (0..ROUNDS).fold(SVector::zeros(), |x, _| {
        let (mut normal, mut right) = (SMatrix::<f64, N, N>::zeros(), SVector::zeros());
        for (a, b) in equations {
            let weighted = a / (a.dot(&x) - b).abs().max(SMALL_ERROR);
            normal += weighted * a.transpose();
            right += weighted * *b;
        }
        normal.cholesky().map_or(x, |normal| normal.solve(&right))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_costs_are_recovered_in_spite_of_an_outlier() {
        let truth = Vector3::new(3.0, 0.5, 0.02);
        let equation = |i: u32| {
            let a = Vector3::new(1.0, f64::from(i % 7), f64::from(i * i % 31));
            (a, a.dot(&truth) + if i == 9 { 100.0 } else { 0.0 })
        };
        let found = least_deviations(&(0..40).map(equation).collect::<Vec<_>>());
        for (found, truth) in found.iter().zip(&truth) {
            assert!((found / truth - 1.0).abs() < 0.01, "{found} for {truth}");
        }
    }
}
