//! Ranks that are slower than their peers, in all their work or in one kernel.
//!
//! An outlier passes two tests: it stands apart from the spread between ranks, and it is slow too
//! often for the noise that the other ranks show.

mod fence;
mod noise;
mod scope;

use std::collections::BTreeMap;

use foresight_models::outliers::Baseline;
use rayon::prelude::*;
use serde::Serialize;

use super::statistics::{Matrix, Statistics};
use noise::Ratios;
use scope::{Scope, spread};

/// The chance that noise is allowed of a false alarm, over all ranks and kernels of a run.
const NOISE_CHANCE: f64 = 0.001;
/// A run of one step has no second look at a rank, and is allowed more.
const ONE_STEP_CHANCE: f64 = 0.005;
/// Slowness in one kernel matters if it reaches either of these: a slowdown there, and the share
/// of all the work that this costs.
const MATTERS: [(f64, f64); 2] = [(1.0, 0.01), (1.15, 0.002)];
/// Kernels with a smaller share of the work are not searched.
const MIN_KERNEL_SHARE: f64 = 1e-4;
/// The noise is sampled from about this many ratios.
const NOISE_RATIOS: usize = 1 << 17;
/// Scores are in spreads of at least this share of the median.
const NOISE_FLOOR: f64 = 0.005;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outliers {
    /// In the order of their ranks.
    pub slow: Vec<Outlier>,
    /// How many spreads each rank's work lies above the healthy ranks' median; 0 with no work.
    pub scores: Vec<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outlier {
    /// Its column in the matrix.
    pub rank: usize,
    /// In all its work, or in the kernel that gave it away.
    pub score: f64,
    /// All its work over a healthy rank's.
    pub slowdown: f64,
    /// The kernel in which it loses most time, and its slowdown there.
    pub kernel: u32,
    pub kernel_slowdown: f64,
}

/// The outliers' scores, by rank.
type Found = BTreeMap<usize, f64>;

/// # Panics
/// If `statistics` are not of `matrix`.
pub fn find(matrix: &Matrix, statistics: &Statistics) -> Outliers {
    let plan = matrix.table().plan;
    let whole = Scope::new(matrix, statistics, 0..plan.order.len());
    let kernels: Vec<_> = (plan.segments.chunk_by(|a, b| a.kernel == b.kernel))
        .map(|run| {
            let places = run[0].places.start..run[run.len() - 1].places.end;
            (run[0].kernel, Scope::new(matrix, statistics, places))
        })
        .collect();
    let searched: Vec<_> = (kernels.iter())
        .filter(|(_, scope)| scope.rounds() > 1 && kernels.len() > 1)
        .filter(|(_, scope)| scope.typical_ns >= MIN_KERNEL_SHARE * whole.typical_ns)
        .collect();

    // Half of each chance goes to the whole, and half is shared by the kernels.
    let levels = statistics.levels();
    let mut found = search(&whole, &levels, 0.5, 0.0);
    let in_kernel = |(kernel, scope): &&(u32, Scope)| {
        let levels = without(&found, statistics.kernel_levels(*kernel));
        let least = |(slowdown, loss): (f64, f64)| {
            slowdown.max(1.0 + loss * whole.typical_ns / scope.typical_ns)
        };
        let [large, marked] = MATTERS.map(least);
        search(
            scope,
            &levels,
            0.5 / searched.len() as f64,
            large.min(marked),
        )
    };
    let in_kernels: Vec<_> = searched.par_iter().map(in_kernel).collect();
    for (rank, score) in in_kernels.into_iter().flatten() {
        let best = found.entry(rank).or_insert(score);
        *best = best.max(score);
    }

    let healthy = baseline(&found, levels.clone());
    let score = |(rank, level): (usize, f64)| match (found.get(&rank), healthy) {
        (Some(&score), _) => score,
        (None, Some(healthy)) if healthy.spread > 0.0 && !level.is_nan() => healthy.score(level),
        _ => 0.0,
    };
    Outliers {
        scores: levels.into_iter().enumerate().map(score).collect(),
        slow: describe(&found, statistics, &kernels),
    }
}

/// The outliers of one scope. `share` is its share of the chances of a false alarm, and
/// `min_slowdown` the least slowdown that matters in it.
fn search(scope: &Scope, levels: &[f64], share: f64, min_slowdown: f64) -> Found {
    let Some(fence) = fence::fence(levels, share) else {
        return Found::new();
    };
    let ranks: Vec<_> = (0..levels.len())
        .filter(|&rank| !levels[rank].is_nan())
        .collect();
    let suspects: Vec<_> = ranks
        .iter()
        .copied()
        .filter(|&rank| levels[rank] > fence)
        .collect();
    let is_confirmed = if scope.rounds() == 1 {
        let ratios = Ratios::new(scope.slowdowns(&ranks).into_iter());
        let least = ratios.above_gap(suspects.len(), ONE_STEP_CHANCE);
        let is_above = |ratio| least.is_some_and(|least| ratio >= least);
        scope
            .slowdowns(&suspects)
            .into_iter()
            .map(is_above)
            .collect()
    } else {
        let inside = levels.iter().copied().filter(|&level| level <= fence);
        let centre = Ratios::new(inside).median().unwrap_or(fence);
        beyond_noise(
            scope,
            &ranks,
            &suspects,
            [centre, fence],
            share * NOISE_CHANCE,
        )
    };
    let confirmed = suspects.into_iter().zip(is_confirmed);
    let mut found: Found = confirmed
        .filter_map(|(rank, is)| is.then_some((rank, 0.0)))
        .collect();
    if found.is_empty() {
        return found;
    }
    let Some(healthy) = baseline(&found, levels.to_vec()).filter(|base| base.median > 0.0) else {
        return Found::new();
    };
    let slow: Vec<_> = found.keys().copied().collect();
    for (rank, slowdown) in slow.iter().zip(scope.slowdowns(&slow)) {
        if slowdown / healthy.median >= min_slowdown {
            found.insert(*rank, healthy.score(levels[*rank]));
        } else {
            found.remove(rank);
        }
    }
    found
}

/// For each suspect, whether noise would make any of the `ranks` as slow with less than `chance`.
/// `centre` is the median level of the ranks inside the `fence`.
fn beyond_noise(
    scope: &Scope,
    ranks: &[usize],
    suspects: &[usize],
    [centre, fence]: [f64; 2],
    chance: f64,
) -> Vec<bool> {
    let rounds = scope.ratios(suspects);
    let own = |index| Ratios::new(rounds.iter().map(|round: &Vec<f64>| round[index]));
    let own: Vec<_> = (0..suspects.len()).into_par_iter().map(own).collect();
    let sample: Vec<_> = spread(ranks, NOISE_RATIOS / scope.rounds()).collect();
    // What a suspect loses in most rounds is not noise, and is divided out. Its hiccups stay.
    let lasting = |own: &Ratios| own.median().filter(|&median| median > fence);
    let scale = |rank| Some(centre / lasting(&own[suspects.binary_search(rank).ok()?])?);
    let scales: Vec<_> = sample
        .iter()
        .map(|rank| scale(rank).unwrap_or(1.0))
        .collect();
    let rounds = scope.ratios(&sample);
    let noise = rounds.iter().flat_map(|round| round.iter().zip(&scales));
    let noise = Ratios::new(noise.map(|(ratio, scale)| ratio * scale));
    let is_beyond = |(own, rank): (&Ratios, &usize)| {
        let mut least = own.chance_in(&noise);
        if lasting(own).is_none() && sample.binary_search(rank).is_ok() {
            least = least.min(own.chance_of_leading(&noise));
        }
        least * (ranks.len() as f64) < chance
    };
    own.par_iter().zip(suspects).map(is_beyond).collect()
}

fn without(found: &Found, mut levels: Vec<f64>) -> Vec<f64> {
    for &rank in found.keys() {
        levels[rank] = f64::NAN;
    }
    levels
}

/// The middle and the spread of the ranks that are not outliers.
fn baseline(found: &Found, levels: Vec<f64>) -> Option<Baseline> {
    Some(Baseline::of(&without(found, levels))?.with_noise_floor(NOISE_FLOOR))
}

fn describe(found: &Found, statistics: &Statistics, kernels: &[(u32, Scope)]) -> Vec<Outlier> {
    if found.is_empty() {
        return Vec::new();
    }
    let healthy = |levels| {
        let median = baseline(found, levels).map(|healthy| healthy.median);
        median.filter(|&median| median > 0.0).unwrap_or(1.0)
    };
    let ranks: Vec<_> = found.keys().copied().collect();
    // For each outlier: the time lost, the kernel, and its slowdown.
    let losses = |(kernel, scope): &(u32, Scope)| -> Vec<_> {
        let healthy = healthy(statistics.kernel_levels(*kernel));
        let loss = |ratio: f64| {
            (
                (ratio - healthy) * scope.typical_ns,
                *kernel,
                ratio / healthy,
            )
        };
        scope.slowdowns(&ranks).into_iter().map(loss).collect()
    };
    let worse = |a: Vec<(f64, u32, f64)>, b: Vec<(f64, u32, f64)>| {
        let worse =
            |(a, b): ((f64, _, _), (f64, _, _))| if b.0 > a.0 || a.0.is_nan() { b } else { a };
        a.into_iter().zip(b).map(worse).collect()
    };
    let worst = kernels.par_iter().map(losses).reduce_with(worse);
    let ratio = |rank: usize| statistics.ranks[rank].work_ns / statistics.ranks[rank].typical_ns;
    let healthy = healthy((0..statistics.ranks.len()).map(ratio).collect());
    (found.iter().zip(worst.unwrap_or_default()))
        .map(|((&rank, &score), (_, kernel, kernel_slowdown))| Outlier {
            rank,
            score,
            slowdown: ratio(rank) / healthy,
            kernel,
            kernel_slowdown,
        })
        .collect()
}
