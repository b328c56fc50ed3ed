//! Which metrics are collected on a chip, and in which passes.

use foresight_cuda::evaluator::ChipEvaluator;
use foresight_cuda::metrics::{Metrics, Schedule};
use foresight_models::profile::{Metric, Need};

use super::{Error, protocol};

/// The counters that every profile holds for each unit.
pub const UNIT_METRICS: [&str; 10] = [
    "sm__cycles_active",
    "sm__warps_active",
    "sm__ctas_launched",
    "smsp__inst_executed",
    "l1tex__t_sectors",
    "lts__t_sectors",
    "lts__t_tag_requests",
    "lts__d_atomic_input_cycles_active",
    "dram__sectors_read",
    "dram__sectors_write",
];

/// The models' metrics that come from counters, and not from the launch's arguments.
pub(crate) fn model_metrics<'a>() -> impl Iterator<Item = &'a str> {
    let collected = Metric::ALL
        .iter()
        .filter(|metric| metric.need() != Need::Fallback);
    let names = collected.map(|metric| metric.name());
    names.filter(|name| !name.starts_with("launch__") && !name.starts_with("profiler__"))
}

/// A name without a rollup stands for each unit's value, for which the sum is collected.
fn collected_name(name: &str) -> String {
    if name.contains('.') {
        name.into()
    } else {
        format!("{name}.sum")
    }
}

pub(crate) struct Plan {
    pub chip: String,
    /// Every metric collected, with its rollup.
    pub metrics: Vec<String>,
    /// The base names of those to recover for each unit.
    pub unit_metrics: Vec<String>,
    pub schedule: Schedule,
    /// Those of `metrics` that count tensor operations, and their passes. They take half as many
    /// again as all others, so they are read only for a launch whose tensor pipe was active.
    pub tensor: Option<(Vec<String>, Schedule)>,
    /// The passes of a probe, if the chip has their metrics.
    pub probe: Option<Schedule>,
}

impl Plan {
    /// The models' metrics and `extra`, for each chip.
    pub(crate) fn for_chips(chips: &[String], extra: &[String]) -> Result<Vec<Self>, Error> {
        let usual = model_metrics().chain(UNIT_METRICS);
        let wanted: Vec<_> = usual.chain(extra.iter().map(String::as_str)).collect();
        let plans = chips.iter().map(|chip| Self::new(chip, &wanted));
        let plans: Vec<_> = plans.collect::<Result<_, _>>()?;
        let is_planned = |name: &str| {
            let name = collected_name(name);
            plans.iter().any(|plan| plan.metrics.contains(&name))
        };
        match extra.iter().find(|name| !is_planned(name)) {
            Some(name) => Err(Error::UnknownMetric {
                name: name.clone(),
                chip: chips.join(" or "),
            }),
            None => Ok(plans),
        }
    }

    /// Those of `wanted` that the chip has.
    pub(crate) fn new(chip: &str, wanted: &[&str]) -> Result<Self, Error> {
        let (mut metrics, mut unit_metrics) = (Vec::new(), Vec::new());
        let evaluator = ChipEvaluator::new(chip)?;
        for &name in wanted {
            let collected = collected_name(name);
            if !evaluator.knows(&collected) {
                continue;
            }
            if collected != name && !unit_metrics.iter().any(|known| known == name) {
                unit_metrics.push(name.to_owned());
            }
            if !metrics.contains(&collected) {
                metrics.push(collected);
            }
        }
        // CUPTI packs greedily. Of the orders tried this one needs the fewest passes on most chips.
        metrics.sort_by(|a, b| b.cmp(a));
        let schedule = |names: &[String]| {
            let mut together = Metrics::of_chip(chip)?;
            together.add(names)?;
            together.schedule()
        };
        let can_tell = metrics.iter().any(|name| name == protocol::TENSOR_ACTIVITY);
        let is_tensor = |name: &String| {
            can_tell
                && name.starts_with("sm__ops_path_tensor")
                && Metric::from_name(name).is_some()
                && !unit_metrics.iter().any(|base| name.starts_with(base))
        };
        let (tensor, usual): (Vec<_>, Vec<_>) = metrics.iter().cloned().partition(is_tensor);
        let tensor_schedule = (!tensor.is_empty()).then(|| schedule(&tensor));
        let probed = protocol::PROBE_METRICS.map(|(_, name)| name.to_owned());
        let can_probe = probed.iter().all(|name| metrics.contains(name));
        Ok(Self {
            chip: chip.into(),
            probe: can_probe.then(|| schedule(&probed)).transpose()?,
            metrics,
            unit_metrics,
            schedule: schedule(&usual)?,
            tensor: Some(tensor).zip(tensor_schedule.transpose()?),
        })
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn plan(chip: &str, extra: &[&str]) -> Result<Plan, Error> {
        let extra: Vec<_> = extra.iter().map(ToString::to_string).collect();
        Plan::for_chips(&[chip.into()], &extra).map(|mut plans| plans.remove(0))
    }

    #[test]
    #[ignore = "needs libcupti"]
    fn every_chip_from_volta_to_blackwell_gives_the_required_metrics_in_few_passes() {
        for chip in [
            "GV100", "TU104", "GA100", "GA102", "AD104", "GH100", "GB100", "GB202",
        ] {
            let plan = plan(chip, &[]).unwrap();
            let is_required =
                |name: &&str| Metric::from_name(name).unwrap().need() == Need::Required;
            let is_missing = |name: &&str| !plan.metrics.iter().any(|known| known == name);
            let missing: Vec<_> = model_metrics()
                .filter(is_required)
                .filter(is_missing)
                .collect();
            assert!(missing.is_empty(), "{chip} lacks {missing:?}");
            // A GB202 has other names for the two DRAM counters.
            let units = if chip == "GB202" {
                &UNIT_METRICS[..8]
            } else {
                &UNIT_METRICS
            };
            assert_eq!(plan.unit_metrics, units, "{chip}");
            assert!((3..=16).contains(&plan.schedule.passes), "{chip}");
        }
    }

    #[test]
    #[ignore = "needs libcupti"]
    fn tensor_operations_have_passes_of_their_own_unless_each_unit_is_asked_for() {
        let bf16 = Metric::Bf16Ops.name();
        let has_own_passes = |extra| {
            let (names, _) = plan("GH100", extra).unwrap().tensor.unwrap();
            names.contains(&bf16.into())
        };
        let base = [bf16.trim_end_matches(".sum")];
        assert!(has_own_passes(&[]) && !has_own_passes(&base));
        assert_eq!(Metric::TensorPct.name(), protocol::TENSOR_ACTIVITY);
    }

    #[test]
    #[ignore = "needs libcupti"]
    fn a_base_name_is_recovered_for_each_unit_and_an_unknown_one_is_refused() {
        let planned = plan("GH100", &["sm__inst_issued", "sm__warps_launched.max"]).unwrap();
        assert_eq!(planned.unit_metrics.last().unwrap(), "sm__inst_issued");
        assert!(planned.metrics.contains(&"sm__warps_launched.max".into()));
        let refusal = plan("GH100", &["sm__nothing"]).err().unwrap();
        assert!(refusal.to_string().contains("no metric `sm__nothing`"));
    }
}
