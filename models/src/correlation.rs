//! How well predictions follow measurements. Both correlations agree with SciPy's.

/// Pearson's correlation, or `None` if either side does not vary.
pub fn pearson(x: &[f64], y: &[f64]) -> Option<f64> {
    let varies = |values: &[f64]| values.windows(2).any(|pair| pair[0] != pair[1]);
    if !varies(x) || !varies(y) {
        return None;
    }
    let [mean_x, mean_y] = [x, y].map(|values| values.iter().sum::<f64>() / values.len() as f64);
    let (mut xy, mut xx, mut yy) = (0.0, 0.0, 0.0);
    for (dx, dy) in x.iter().zip(y).map(|(x, y)| (x - mean_x, y - mean_y)) {
        xy += dx * dy;
        xx += dx * dx;
        yy += dy * dy;
    }
    Some((xy / (xx * yy).sqrt()).clamp(-1.0, 1.0))
}

/// Spearman's correlation, with tied values sharing their mean rank.
pub fn spearman(x: &[f64], y: &[f64]) -> Option<f64> {
    pearson(&ranks(x), &ranks(y))
}

/// Each value's rank, from 1 for the least. Ties share their mean rank.
pub fn ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = |value: &f64| {
        let ends = sorted.partition_point(|v| v < value) + sorted.partition_point(|v| v <= value);
        (ends + 1) as f64 / 2.0
    };
    values.iter().map(rank).collect()
}
