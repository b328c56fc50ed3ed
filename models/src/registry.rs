//! The models that need no outside tool, by name.

use crate::baselines::{Bottleneck, Roofline};
use crate::foresight::{ForeSight, Variant};
use crate::interval::IntervalModel;
use crate::model::Model;

/// Every built-in model, in the order of a report's rows.
pub fn all() -> &'static [&'static dyn Model] {
    static FORESIGHT: ForeSight = ForeSight::new(Variant::Full);
    static ALL: &[&dyn Model] = &[&FORESIGHT, &Roofline, &Bottleneck, &IntervalModel];
    ALL
}

/// ForeSight with one part taken out at a time.
pub fn ablations() -> &'static [&'static dyn Model] {
    static NO_UNITS: ForeSight = ForeSight::new(Variant::NoUnits);
    static NO_PROBES: ForeSight = ForeSight::new(Variant::NoProbes);
    static NO_CODE: ForeSight = ForeSight::new(Variant::NoCode);
    static FROZEN_QUEUES: ForeSight = ForeSight::new(Variant::FrozenQueues);
    static SCALED_STALLS: ForeSight = ForeSight::new(Variant::ScaledStalls);
    static DEFAULT_SET: ForeSight = ForeSight::new(Variant::DefaultSet);
    static UNFITTED_GPU: ForeSight = ForeSight::new(Variant::UnfittedGpu);
    static ALL: &[&dyn Model] = &[
        &UNFITTED_GPU,
        &NO_PROBES,
        &NO_CODE,
        &NO_UNITS,
        &FROZEN_QUEUES,
        &SCALED_STALLS,
        &DEFAULT_SET,
    ];
    ALL
}

/// The built-in model called `name`.
pub fn by_name(name: &str) -> Option<&'static dyn Model> {
    all().iter().copied().find(|model| model.name() == name)
}
