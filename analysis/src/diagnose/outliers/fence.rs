//! How far healthy ranks differ from each other.

/// A rank must be this much slower than the median one, however alike the others are.
const MIN_SLOWDOWN: f64 = 0.03;
/// What is believed of the tail before any rank is seen: its scale, and how many ranks the belief
/// is worth. It decides among few ranks: of two, one must be about 10% slower.
const PRIOR_SCALE: f64 = 0.004;
const PRIOR_RANKS: f64 = 4.0;

/// The level above which ranks stand apart from the rest, if any do. An exponential tail of
/// logarithms would leave such a gap with about the given `chance`. NaN levels are left out.
///
/// The search starts from the faster half and admits ranks in order, so slow ones cannot hide each
/// other, and a skewed spread widens the fence as it is met.
pub fn fence(levels: &[f64], chance: f64) -> Option<f64> {
    // Ranks with no work are as fast as can be, but need a logarithm.
    let present = levels.iter().filter(|level| !level.is_nan());
    let mut sorted: Vec<_> = present.map(|level| level.max(1e-9).ln()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let half = sorted.len().div_ceil(2);
    let floor = sorted.get(half.checked_sub(1)?)? + MIN_SLOWDOWN.ln_1p();
    let mut sums = vec![0.0];
    for (index, level) in sorted.iter().enumerate() {
        sums.push(sums[index] + level);
    }
    (sorted.partition_point(|&level| level <= floor)..sorted.len()).find_map(|admitted| {
        let tail = ((admitted - 1) / 2).min(2 * admitted.isqrt());
        let foot = sorted[admitted - 1 - tail];
        let excess = sums[admitted] - sums[admitted - tail] - tail as f64 * foot;
        let weight = tail as f64 + PRIOR_RANKS;
        let scale = (excess + PRIOR_RANKS * PRIOR_SCALE) / weight;
        // The scale is only an estimate, which makes the next gap Lomax rather than exponential.
        let gap = weight * (-chance.ln() / weight).exp_m1();
        let fence = floor.max(foot + scale * ((tail as f64).ln_1p() + gap));
        (sorted[admitted] > fence).then(|| fence.max(sorted[admitted - 1]).exp())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fence_runs_between_the_healthy_and_the_slow_even_at_half_and_half() {
        let level = |rank: u32| f64::from(1 + rank % 2) + f64::from(rank) * 1e-4;
        let levels: Vec<_> = (0..100).map(level).collect();
        assert!(fence(&levels, 0.001).is_some_and(|fence| (1.01..2.0).contains(&fence)));
    }

    #[test]
    fn an_even_slope_has_no_fence_and_nor_have_too_few_ranks() {
        let slope: Vec<_> = (100..200).map(f64::from).collect();
        for levels in [&slope[..], &[], &[1.0], &[f64::NAN, 3.0]] {
            assert_eq!(fence(levels, 0.001), None);
        }
    }
}
