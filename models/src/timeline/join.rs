//! Which profile stands for each kernel of a run, and what the run shows that the profile does not.

use std::collections::{BTreeMap, HashMap};

use super::dependencies::Dependencies;
use super::{Class, Timeline, names};
use crate::gpu::Gpu;
use crate::model::Profiled;
use crate::profile::{Launch, Metric};
use crate::work::Work;

/// Above this share of its tensor cores' peak, a kernel's time follows the SM clock.
const TENSOR_BOUND_PCT: f64 = 40.0;
/// A kernel that is slower in the run by more than this does other work than its profile.
const MAX_THROTTLE: f64 = 1.3;

/// A timeline with a profile for each kernel that has one.
#[derive(Debug, Clone)]
pub struct Joined<'a> {
    pub(super) timeline: &'a Timeline,
    pub(super) dependencies: Dependencies,
    pub(super) entries: Vec<Entry<'a>>,
    /// For each operation, its place in `entries`.
    pub(super) uses: Vec<Option<usize>>,
}

/// A profile as the run used it.
#[derive(Debug, Clone)]
pub(super) struct Entry<'a> {
    pub launch: &'a Launch,
    pub source: &'a Gpu,
    pub work: Work,
    /// As in [`Evidence`](crate::model::Evidence).
    pub steady_slowdown: Option<f64>,
}

struct Candidate<'a> {
    profiled: Profiled<'a>,
    class: Class,
    work: Work,
}

impl Timeline {
    /// Gives each kernel the profile of the same function and shape whose duration is nearest to
    /// its own, or failing that the nearest of any shape. Incomplete profiles are passed over.
    pub fn join<'a>(&'a self, profiles: impl IntoIterator<Item = Profiled<'a>>) -> Joined<'a> {
        let complete = |profiled: Profiled<'a>| {
            Some(Candidate {
                profiled,
                class: Class::of_kernel(&profiled.launch.kernel),
                work: Work::of(profiled).ok()?,
            })
        };
        let candidates: Vec<_> = profiles.into_iter().filter_map(complete).collect();
        let choices = self.choices(&candidates);
        let dependencies = Dependencies::untraced(self);
        // Each profile that is used, with its place, and the count and summed time of the uses that
        // do its work: a persistent kernel has one shape for GEMMs of any size.
        let mut used = BTreeMap::<usize, (usize, f64, f64)>::new();
        let mut uses = Vec::with_capacity(self.operations.len());
        for (operation, step) in self.operations.iter().zip(&dependencies.steps) {
            let (choices, next) = (&choices[operation.kind], used.len());
            let distance = |&index: &usize| {
                (candidates[index].work.duration_ns.0 / step.duration_ns)
                    .ln()
                    .abs()
            };
            let longer = choices
                .partition_point(|&index| candidates[index].work.duration_ns.0 < step.duration_ns);
            let neighbours = choices.iter().skip(longer.saturating_sub(1)).take(2);
            uses.push(
                neighbours
                    .min_by(|a, b| distance(a).total_cmp(&distance(b)))
                    .map(|&index| {
                        let (place, count, sum_ns) = used.entry(index).or_insert((next, 0.0, 0.0));
                        if distance(&index) < MAX_THROTTLE.ln() {
                            (*count, *sum_ns) = (*count + 1.0, *sum_ns + step.duration_ns);
                        }
                        *place
                    }),
            );
        }
        let mut used = Vec::from_iter(used);
        used.sort_by_key(|(_, (place, ..))| *place);
        let entry = |&(index, (_, count, sum_ns)): &(usize, (usize, f64, f64))| {
            candidates[index].as_run((count > 0.0).then(|| sum_ns / count))
        };
        Joined {
            timeline: self,
            dependencies,
            entries: used.iter().map(entry).collect(),
            uses,
        }
    }

    /// For each kind of operation, the candidates that may stand for it, the shortest first.
    fn choices(&self, candidates: &[Candidate]) -> Vec<Vec<usize>> {
        let mut by_function = HashMap::<_, Vec<_>>::new();
        for (index, candidate) in candidates.iter().enumerate() {
            by_function
                .entry(names::function(&candidate.profiled.launch.kernel))
                .or_default()
                .push(index);
        }
        let choose = |kind: &super::Kind| {
            let named = (kind.class != Class::Copies)
                .then(|| by_function.get(&names::function(&kind.name)));
            let mut choices = named.flatten().cloned().unwrap_or_default();
            // CUTLASS gives its GEMMs and its attention one function, `device_kernel`.
            let has_class = |&index: &usize| candidates[index].class == kind.class;
            let has_shape = |&index: &usize| {
                let work = &candidates[index].work;
                kind.shape == Some((work.blocks as u64, work.block.threads.into()))
            };
            for is_alike in [&has_class as &dyn Fn(&usize) -> bool, &has_shape] {
                if choices.iter().any(is_alike) {
                    choices.retain(is_alike);
                }
            }
            choices.sort_by(|&a, &b| {
                candidates[a]
                    .work
                    .duration_ns
                    .0
                    .total_cmp(&candidates[b].work.duration_ns.0)
            });
            choices
        };
        self.kinds.iter().map(choose).collect()
    }
}

impl<'a> Candidate<'a> {
    /// A tensor-bound kernel that took longer in the run did the same cycles at a lower clock.
    fn as_run(&self, mean_ns: Option<f64>) -> Entry<'a> {
        let Profiled { launch, source } = self.profiled;
        let slowdown = mean_ns.map(|ns| ns / self.work.duration_ns.0);
        let is_tensor_bound = launch
            .counters
            .get(Metric::TensorPct)
            .is_some_and(|pct| pct > TENSOR_BOUND_PCT);
        let is_throttled =
            |slowdown: &f64| is_tensor_bound && (1.0..MAX_THROTTLE).contains(slowdown);
        Entry {
            launch,
            source,
            work: self.work,
            steady_slowdown: slowdown.filter(is_throttled),
        }
    }
}
