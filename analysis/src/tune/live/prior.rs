//! ForeSight's predictions of a kernel's candidates, and how well they ranked them.

use std::collections::{BTreeMap, BTreeSet};

use foresight_models::correlation::spearman;
use foresight_models::foresight::{ForeSight, Shape, Variant};
use foresight_models::gpu::{Clocks, Gpu, recognise};
use foresight_models::model::{Evidence, Target};
use foresight_models::profile::{Code, Launch, Metric, Profile};
use foresight_models::timeline::function;

use super::candidates::Candidates;
use super::evaluation::LaunchSettings;
use super::launches::threads;
use crate::tune::Trial;

/// Each candidate's predicted time, where there is one.
#[derive(Debug, Clone)]
pub(crate) struct Prior(Vec<Option<f64>>);

impl Prior {
    /// On `gpu`, if `profile` has the original launch.
    pub(super) fn of(candidates: &Candidates, profile: &Profile, gpu: &Gpu) -> Option<Self> {
        let (kernel, launches) = (&candidates.kernel, &candidates.launches);
        let codes = || {
            let limits = launches.iter().map(|one| one.max_registers);
            let limits = Vec::from_iter(BTreeSet::from_iter(limits));
            let codelet = candidates.codelet().filter(|_| limits.len() > 1);
            codelet.map_or_else(BTreeMap::new, |codelet| {
                codelet.limited_code(gpu.compute_capability, &limits)
            })
        };
        let original = &launches[candidates.original];
        Self::predict(kernel, original, launches, codes, profile, gpu)
    }

    /// `codes` gives the kernel under each register limit, and under none.
    pub(super) fn predict(
        kernel: &str,
        original: &LaunchSettings,
        launches: &[LaunchSettings],
        codes: impl FnOnce() -> BTreeMap<Option<u32>, Code>,
        profile: &Profile,
        gpu: &Gpu,
    ) -> Option<Self> {
        let is_original = |launch: &&Launch| is_launch_of(launch, kernel, original);
        let launch = profile.launches.iter().find(is_original)?;
        let device = profile.devices.get(launch.device)?;
        let source = recognise(device, std::slice::from_ref(gpu)).ok()?.gpu;

        let codes = codes();
        let shape = |one: &LaunchSettings| {
            let mut shape = Shape::new(threads(one.grid), one.block);
            shape.shared_bytes = one.dynamic_shared_bytes;
            shape.carve_out_percent = one.carve_out_percent;
            shape.code = codes.get(&one.max_registers);
            // Without both codes, a limit's spills are unknown.
            let has_both = shape.code.is_some() && codes.contains_key(&None);
            (one.max_registers.is_none() || has_both).then_some(shape)
        };
        let model = ForeSight::new(Variant::Full);
        let evidence = Evidence::from_profile(launch, &source);
        let target = Target::new(gpu, Clocks::Boost);
        let reshaped_ns = model
            .reshaped_ns(&evidence, shape(original)?, target)
            .ok()?;
        let predict = |one| reshaped_ns(&shape(one)?);
        Some(Self(launches.iter().map(predict).collect()))
    }

    pub(super) fn time_ns(&self, candidate: usize) -> Option<f64> {
        self.0[candidate]
    }

    /// Spearman's, over the trials that have both times. There is none if either never differs.
    pub(super) fn rank_correlation(&self, trials: &[Trial]) -> Option<f64> {
        let both = |trial: &Trial| self.0[trial.candidate].zip(trial.outcome.time_ms());
        let (predicted, measured): (Vec<_>, Vec<_>) = trials.iter().filter_map(both).unzip();
        spearman(&predicted, &measured)
    }
}

/// Nsight Compute spells parameters in its own way, so names are compared without them.
fn is_launch_of(launch: &Launch, kernel: &str, settings: &LaunchSettings) -> bool {
    let has = |metric, shape| launch.counters.get(metric) == Some(threads(shape) as f64);
    has(Metric::GridSize, settings.grid)
        && has(Metric::BlockSize, settings.block)
        && function(&launch.kernel) == function(kernel)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tune::Outcome;

    #[test]
    fn ranks_are_compared_over_the_trials_that_ran_and_were_predicted() {
        let prior = Prior(vec![Some(1.0), Some(2.0), Some(3.0), None, Some(0.5)]);
        let correlation = |times_ms: &[f64]| {
            let outcomes = times_ms.iter().map(|&ms| Outcome::TimeMs(ms));
            let outcomes = outcomes.chain([Outcome::Failed("hung".into())]);
            let trial = |(candidate, outcome)| Trial { candidate, outcome };
            prior.rank_correlation(&Vec::from_iter(outcomes.enumerate().map(trial)))
        };
        assert_eq!(correlation(&[1.0, 10.0, 1000.0, 0.1]), Some(1.0));
        assert_eq!(correlation(&[3.0, 1.0, 2.0, 9.0]), Some(-0.5));
        assert_eq!(correlation(&[2.0, 2.0, 2.0, 9.0]), None);
        assert_eq!(correlation(&[]), None);
    }
}
