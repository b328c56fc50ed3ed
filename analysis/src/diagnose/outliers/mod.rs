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
pub(super) use scope::MIN_ITERATIONS;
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
    /// The kernel that gave it away, or else that in which it loses most time, and its slowdown there.
    pub kernel: u32,
    pub kernel_slowdown: f64,
}

/// How strict a search is.
#[derive(Debug, Clone, Copy)]
struct Terms {
    /// Its share of the chances of a false alarm.
    share: f64,
    /// How much of the spread below the median is expected above it, before any is seen there.
    mirrored: f64,
    /// The least slowdown that matters.
    min_slowdown: f64,
}

impl Terms {
    const WHOLE: Self = Self {
        share: 0.5,
        mirrored: 0.0,
        min_slowdown: 0.0,
    };

    /// For one of so many kernels, which is `weight` of all the work. Real kernels differ
    /// between healthy ranks far more than whole runs do, and in both directions.
    fn of_kernel(kernels: usize, weight: f64) -> Self {
        let [large, marked] = MATTERS.map(|(slowdown, loss)| slowdown.max(1.0 + loss / weight));
        Self {
            share: (1.0 - Self::WHOLE.share) / kernels as f64,
            mirrored: 0.5,
            min_slowdown: large.min(marked),
        }
    }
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

    let levels = statistics.levels();
    let mut found = search(&whole, &levels, Terms::WHOLE);
    let in_kernel = |(kernel, scope): &&(u32, Scope)| {
        let levels = without(&found, statistics.kernel_levels(*kernel));
        let weight = scope.typical_ns / whole.typical_ns;
        search(scope, &levels, Terms::of_kernel(searched.len(), weight))
    };
    let in_kernels: Vec<_> = searched.par_iter().map(in_kernel).collect();
    let mut given_away_by = BTreeMap::new();
    for ((kernel, _), in_kernel) in searched.into_iter().zip(in_kernels) {
        for (rank, score) in in_kernel {
            if found.get(&rank).is_none_or(|&best| score > best) {
                found.insert(rank, score);
                given_away_by.insert(rank, *kernel);
            }
        }
    }

    let healthy = baseline(&found, levels.clone());
    let score = |(rank, level): (usize, f64)| match (found.get(&rank), healthy) {
        (Some(&score), _) => score,
        (None, Some(healthy)) if healthy.spread > 0.0 && !level.is_nan() => healthy.score(level),
        _ => 0.0,
    };
    Outliers {
        scores: levels.into_iter().enumerate().map(score).collect(),
        slow: describe(&found, &given_away_by, statistics, &kernels),
    }
}

fn search(scope: &Scope, levels: &[f64], terms: Terms) -> Found {
    let Some(fence) = fence::fence(levels, terms) else {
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
            terms.share * NOISE_CHANCE,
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
        if slowdown / healthy.median >= terms.min_slowdown {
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

/// What an outlier loses in one kernel.
struct Loss {
    ns: f64,
    kernel: u32,
    slowdown: f64,
}

fn describe(
    found: &Found,
    given_away_by: &BTreeMap<usize, u32>,
    statistics: &Statistics,
    kernels: &[(u32, Scope)],
) -> Vec<Outlier> {
    if found.is_empty() {
        return Vec::new();
    }
    let healthy = |levels| {
        let median = baseline(found, levels).map(|healthy| healthy.median);
        median.filter(|&median| median > 0.0).unwrap_or(1.0)
    };
    let ranks: Vec<_> = found.keys().copied().collect();
    let losses = |&(kernel, ref scope): &(u32, Scope)| -> Vec<_> {
        let healthy = healthy(statistics.kernel_levels(kernel));
        let loss = |(rank, ratio): (&usize, f64)| {
            let ns = match given_away_by.get(rank) {
                Some(&named) if named == kernel => f64::INFINITY,
                _ if ratio.is_nan() => f64::NEG_INFINITY,
                _ => (ratio - healthy) * scope.typical_ns,
            };
            Loss {
                ns,
                kernel,
                slowdown: ratio / healthy,
            }
        };
        ranks
            .iter()
            .zip(scope.slowdowns(&ranks))
            .map(loss)
            .collect()
    };
    let worse = |a: Vec<Loss>, b: Vec<Loss>| {
        let worse = |(a, b): (Loss, Loss)| if b.ns > a.ns { b } else { a };
        a.into_iter().zip(b).map(worse).collect()
    };
    let worst = kernels.par_iter().map(losses).reduce_with(worse);
    let ratio = |rank: usize| statistics.ranks[rank].work_ns / statistics.ranks[rank].typical_ns;
    let healthy = healthy((0..statistics.ranks.len()).map(ratio).collect());
    (found.iter().zip(worst.unwrap_or_default()))
        .map(|((&rank, &score), loss)| Outlier {
            rank,
            score,
            slowdown: ratio(rank) / healthy,
            kernel: loss.kernel,
            kernel_slowdown: loss.slowdown,
        })
        .collect()
}
