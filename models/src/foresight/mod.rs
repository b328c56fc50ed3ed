//! ForeSight: a closed queueing network, calibrated on one profile and solved on any GPU.
//!
//! A warp's stalls of fixed latency are reused as measured. Its queueing is worked out again from
//! the pressure on each hardware unit. `docs/model.md` has the equations.

mod caches;
mod clock;
mod code;
mod constants;
mod counters;
mod explain;
mod fitted;
mod kernel;
mod launch;
mod library;
mod limit;
mod machine;
mod measured;
mod network;
mod observed;
mod placement;
mod probes;
mod queueing;
mod reshape;
mod retarget;
mod rough;
mod setting;
mod stalls;
mod tail;
mod uncertainty;
mod unfitted;
mod units;

use fitted::Tuning;
use launch::Calibrated;
pub use reshape::Shape;
pub use rough::ROUGH_ESTIMATE;
use rough::Rough;
use unfitted::Unfitted;

use crate::counters::Counters;
use crate::model::{
    Evidence, Explanation, Model, Prediction, Predictor, Profiled, Refusal, Target,
};
use crate::quantity::Bytes;
use crate::speed_of_light::Compulsory;

/// What a fit of the model's constants works with.
pub mod fitting {
    pub use super::constants::Prior;
    pub use super::fitted::{
        EXTRAPOLATIONS, Extrapolation, FOLDS, Fit, Values, fits, fold_of, priors,
    };
}

/// The whole model, or the model with one part taken out to show what that part is worth.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Variant {
    /// With nothing taken out.
    Full,
    /// Without per-unit counters: with only the rollups of a plain Nsight Compute export.
    NoUnits,
    /// Without the profile's probes.
    NoProbes,
    /// Without its kernels' code.
    NoCode,
    /// With every queue as long, in cycles, as it was on the source.
    FrozenQueues,
    /// With every stall, fixed or not, scaled by the load on the busiest unit.
    ScaledStalls,
    /// With only the counters of Nsight Compute's default set, and so a rough estimate.
    DefaultSet,
    /// When it is scored, with numbers that were fitted without any time of the target GPU.
    UnfittedGpu,
}

/// The queueing model.
#[derive(Debug, Clone)]
pub struct ForeSight {
    variant: Variant,
    /// In place of the built-in numbers.
    tuning: Option<Box<Tuning>>,
}

impl ForeSight {
    /// With the built-in fitted numbers.
    pub const fn new(variant: Variant) -> Self {
        Self {
            variant,
            tuning: None,
        }
    }

    /// The whole model with other fitted numbers. One that is left out has its starting value.
    pub fn with_values(values: &fitting::Values) -> Self {
        Self {
            variant: Variant::Full,
            tuning: Some(Box::new(Tuning::new(values))),
        }
    }

    /// The same constants in another variant.
    #[must_use]
    pub fn with_variant(self, variant: Variant) -> Self {
        Self { variant, ..self }
    }

    /// What the width of the prediction's interval is made from.
    ///
    /// # Errors
    /// Where the model gives no prediction.
    pub fn extrapolation(
        &self,
        evidence: &Evidence,
        target: &Target,
    ) -> Result<fitting::Extrapolation, Refusal> {
        let launch = self.calibrate(evidence)?;
        let setting = launch.setting(target)?;
        let is_operator = launch.operator_level(target.gpu).is_some();
        Ok(launch.extrapolation(target.gpu, &setting, &launch.body(&setting), is_operator))
    }

    /// The time on `target` with any other shape, of a launch that was `profiled` with this one. It is
    /// meant to rank shapes, and gives no time where a block does not fit.
    ///
    /// # Errors
    /// Where the model cannot read the evidence.
    pub fn reshaped_ns<'a>(
        &'a self,
        evidence: &Evidence<'a>,
        profiled: Shape<'a>,
        target: Target<'a>,
    ) -> Result<impl Fn(&Shape) -> Option<f64> + use<'a>, Refusal> {
        let launch = self.calibrate(evidence)?;
        Ok(move |shape: &Shape| Some(launch.reshaped_ns(&profiled, shape, &target)?.0))
    }

    /// The prediction on `target`, and the one if its bottleneck were `factor` times as fast.
    ///
    /// # Errors
    /// Where the model gives no prediction.
    pub fn relieved(
        &self,
        evidence: &Evidence,
        target: &Target,
        factor: f64,
    ) -> Result<[Prediction; 2], Refusal> {
        self.calibrate(evidence)?.relieved(target, factor)
    }

    /// What the launch must move and compute on `target`, whose caches may spare some of the reads
    /// that the source made.
    ///
    /// # Errors
    /// Where the model gives no prediction.
    pub fn compulsory(&self, evidence: &Evidence, target: &Target) -> Result<Compulsory, Refusal> {
        let launch = self.calibrate(evidence)?;
        let own = launch.compulsory(&launch.setting(target)?);
        // No card must move what one compiler spilled.
        let unspilled = launch
            .unspilled(target)
            .map(|setting| launch.compulsory(&setting));
        let is_less = |other: &Compulsory| other.least(target).time_ns < own.least(target).time_ns;
        Ok(unspilled.filter(is_less).unwrap_or(own))
    }

    fn calibrate<'a>(&'a self, evidence: &Evidence<'a>) -> Result<Calibrated<'a>, Refusal> {
        let tuning = self
            .tuning
            .as_deref()
            .unwrap_or_else(|| Tuning::built_in(evidence.held_out_program));
        Calibrated::new(
            evidence.profiled()?,
            tuning,
            self.variant,
            evidence.steady_slowdown,
        )
    }
}

impl Model for ForeSight {
    fn name(&self) -> &str {
        match self.variant {
            Variant::Full => "foresight",
            Variant::NoUnits => "foresight-no-units",
            Variant::NoProbes => "foresight-no-probes",
            Variant::NoCode => "foresight-no-code",
            Variant::FrozenQueues => "foresight-frozen-queues",
            Variant::ScaledStalls => "foresight-scaled-stalls",
            Variant::DefaultSet => "foresight-default-set",
            Variant::UnfittedGpu => "foresight-unfitted-gpu",
        }
    }

    fn prepare<'a>(&'a self, evidence: &Evidence<'a>) -> Result<Box<dyn Predictor + 'a>, Refusal> {
        let Profiled { launch, source } = evidence.profiled()?;
        let cut_down = (self.variant == Variant::DefaultSet).then(|| rough::default_set(launch));
        let launch = cut_down.as_ref().unwrap_or(launch);
        Ok(match Rough::of(Profiled { launch, source }) {
            Some(rough) => Box::new(rough),
            None if self.variant == Variant::UnfittedGpu => {
                Box::new(Unfitted::new(evidence, self.calibrate(evidence)?))
            }
            None => Box::new(self.calibrate(evidence)?),
        })
    }
}

impl Predictor for Calibrated<'_> {
    fn predict(&self, target: &Target) -> Result<Prediction, Refusal> {
        Ok(self.bounded(target, &self.setting(target)?)?.0)
    }

    fn counters(&self, target: &Target) -> Counters {
        let counters = self.setting(target).and_then(|setting| {
            let time_ns = self.bounded(target, &setting)?.0.time_ns;
            Ok(self.counters_under(&setting, target.gpu, time_ns))
        });
        counters.unwrap_or_default()
    }

    fn memory_gib(&self) -> f64 {
        self.kernel.work.memory_bytes / Bytes::GIB
    }

    fn explain(&self, target: &Target) -> Option<Explanation> {
        Some(self.stall_stack(&self.setting(target).ok()?))
    }
}
