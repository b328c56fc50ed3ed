//! Statistics of errors. Each agrees with SciPy's; see `src/tests/statistics.rs`.

/// The signed error of `predicted`, as a percentage of `truth`.
pub(crate) fn error_percent(predicted: f64, truth: f64) -> f64 {
    100.0 * (predicted - truth) / truth
}

/// The arithmetic mean, or `None` of nothing.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0_usize), |(sum, count), value| {
            (sum + value, count + 1)
        });
    (count > 0).then(|| sum / count as f64)
}

/// The geometric mean of positive values, or `None` of nothing.
pub(crate) fn geometric_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    mean(values.into_iter().map(f64::ln)).map(f64::exp)
}

/// The quantile at `fraction`, interpolated linearly between neighbours as NumPy does by default.
/// It reorders `values`, in linear time.
pub(crate) fn quantile(values: &mut [f64], fraction: f64) -> Option<f64> {
    let position = fraction.clamp(0.0, 1.0) * values.len().checked_sub(1)? as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = rest.iter().copied().reduce(f64::min).unwrap_or(below);
    Some(below + position.fract() * (above - below))
}
