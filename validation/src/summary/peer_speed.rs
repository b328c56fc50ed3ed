//! What the models cost beside the simulators. Every figure here is CPU time that was recorded on
//! one machine, so unlike `Speed` it is the same in every run.

use foresight_models::registry;
use foresight_workloads::recorded::{self, Simulated, SimulatedTime, TracedLaunch};
use serde::Serialize;

use super::sampling::SamplingError;
use super::speed::SpeedRatio;
use crate::stats::mean;
use crate::{Cost, FORESIGHT};

/// Costs are listed for the card that the launches were traced on.
const LISTED_GPU: &str = "h100";
/// A model on samples is timed apart from itself on whole launches.
pub(crate) const SAMPLED: &str = ", sampled";
/// Two sizes fit any power law.
const LEAST_SIZES: usize = 3;

/// The recorded costs of the models on the traced launches.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct PeerSpeed {
    /// The processor that all the model times were taken on.
    pub(crate) machine: String,
    pub(crate) ratios: Vec<SpeedRatio>,
    /// By model, and then by rising size.
    pub(crate) costs: Vec<LaunchCost>,
    pub(crate) growth: Vec<Growth>,
    pub(crate) sampling: Vec<SamplingError>,
}

/// What one model spent on one launch.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct LaunchCost {
    pub(crate) model: String,
    pub(crate) set: String,
    pub(crate) workload: String,
    pub(crate) size: String,
    pub(crate) warp_instructions: u64,
    pub(crate) model_ns: f64,
    pub(crate) further_ns: f64,
    pub(crate) peak_memory_bytes: Option<f64>,
}

/// How a model's cost follows one workload's size: as warp instructions to the power `exponent`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Growth {
    pub(crate) model: String,
    pub(crate) set: String,
    pub(crate) workload: String,
    pub(crate) exponent: f64,
}

impl Growth {
    pub(crate) fn is_of(&self, cost: &LaunchCost) -> bool {
        (&self.model, &self.set, &self.workload) == (&cost.model, &cost.set, &cost.workload)
    }
}

/// A result that has a time, with what its input cost to collect.
struct Timed<'a> {
    /// With [`SAMPLED`] after it if it was given a sample.
    model: String,
    result: &'a Simulated,
    time: &'a SimulatedTime,
    launch: &'a TracedLaunch,
    cost: Cost,
}

impl PeerSpeed {
    /// The embedded figures, if there are any.
    pub(crate) fn recorded() -> Option<Self> {
        let (results, launches) = (recorded::simulations(), recorded::traces());
        Some(Self {
            sampling: SamplingError::all(&recorded::sampling_checks()),
            ..Self::of(results, launches, profile_collection_ns)?
        })
    }

    fn of(
        results: &[Simulated],
        launches: &[TracedLaunch],
        profiling_ns: fn(&TracedLaunch) -> Option<f64>,
    ) -> Option<Self> {
        let machine = &results.first()?.machine;
        let profiling: Vec<_> = launches.iter().map(profiling_ns).collect();
        let timed: Vec<_> = (results.iter())
            .filter(|result| result.machine == *machine)
            .filter_map(|result| {
                let place = launches.iter().position(|launch| result.is_of(launch))?;
                let launch = &launches[place];
                let time = result.result.as_ref().ok()?;
                let cost = Cost {
                    model_ns: time.model_ns,
                    further_ns: time.further_ns,
                    // ForeSight reads a profile, and the others the trace.
                    collection_ns: match &*result.model {
                        FORESIGHT => profiling[place],
                        _ => launch.collection_ns,
                    },
                    recorded: true,
                };
                let is_sampled = launch.is_sample && result.model != FORESIGHT;
                Some(Timed {
                    model: [&*result.model, if is_sampled { SAMPLED } else { "" }].concat(),
                    result,
                    time,
                    launch,
                    cost,
                })
            })
            .collect();
        let models = models(&timed);
        let pairs = (models.iter().enumerate())
            .flat_map(|(i, &first)| models[i + 1..].iter().map(move |&second| [first, second]));
        let costs: Vec<_> = models
            .iter()
            .flat_map(|model| costs(&timed, model))
            .collect();
        Some(Self {
            machine: machine.clone(),
            ratios: pairs.filter_map(|pair| ratio(&timed, pair)).collect(),
            growth: growth(&costs),
            costs,
            sampling: Vec::new(),
        })
    }
}

/// From a profile with probes, as `profile` takes it by default, if there is one.
fn profile_collection_ns(traced: &TracedLaunch) -> Option<f64> {
    (recorded::profiles().iter())
        .filter(|recorded| recorded.set == traced.set)
        .flat_map(|recorded| &recorded.profile.launches)
        .filter(|launch| traced.is([&traced.set, &launch.workload, &launch.kernel, &launch.size]))
        .filter(|launch| launch.collection_ns.is_some())
        .min_by_key(|launch| launch.probes.is_empty())?
        .collection_ns
}

/// Ours in the registry's order, and then the simulators from the lighter to the heavier.
fn models<'a>(timed: &'a [Timed]) -> Vec<&'a str> {
    let mut models: Vec<_> = timed.iter().map(|timed| &*timed.model).collect();
    models.sort_by_key(|&label| {
        let model = label.trim_end_matches(SAMPLED);
        let place = registry::all().iter().position(|own| own.name() == model);
        (place.unwrap_or(usize::MAX), std::cmp::Reverse(model), label)
    });
    models.dedup();
    models
}

fn ratio(timed: &[Timed], models: [&str; 2]) -> Option<SpeedRatio> {
    let of = |model| timed.iter().filter(move |timed| timed.model == model);
    let shared: Vec<_> = of(models[0])
        .filter_map(|first| {
            let second = of(models[1]).find(|other| other.result.is_beside(first.result))?;
            Some((first.cost, second.cost))
        })
        .collect();
    SpeedRatio::of(models, &shared)
}

fn costs(timed: &[Timed], model: &str) -> Vec<LaunchCost> {
    let is_listed =
        |result: &Simulated| result.gpu == LISTED_GPU && result.config.settings().is_empty();
    let mut costs: Vec<_> = (timed.iter())
        .filter(|timed| timed.model == model && is_listed(timed.result))
        .map(|Timed { launch, time, .. }| LaunchCost {
            model: model.into(),
            set: launch.set.clone(),
            workload: launch.workload.clone(),
            size: launch.size.clone(),
            warp_instructions: launch.warp_instructions,
            model_ns: time.model_ns,
            further_ns: time.further_ns,
            peak_memory_bytes: time.peak_memory_bytes,
        })
        .collect();
    costs.sort_by_key(|cost| cost.warp_instructions);
    costs
}

fn growth(costs: &[LaunchCost]) -> Vec<Growth> {
    let mut by_workload: Vec<_> = costs.iter().collect();
    by_workload.sort_by_key(|&cost| (&cost.set, &cost.workload));
    by_workload
        .chunk_by(|a, b| (&a.set, &a.workload, &a.model) == (&b.set, &b.workload, &b.model))
        .filter(|sizes| sizes.len() >= LEAST_SIZES)
        .filter_map(|sizes| {
            Some(Growth {
                model: sizes[0].model.clone(),
                set: sizes[0].set.clone(),
                workload: sizes[0].workload.clone(),
                exponent: exponent(sizes)?,
            })
        })
        .collect()
}

/// The least-squares slope of log cost against log instructions.
fn exponent(sizes: &[&LaunchCost]) -> Option<f64> {
    let x = |cost: &&LaunchCost| (cost.warp_instructions as f64).ln();
    let centre = mean(sizes.iter().map(x))?;
    let covariance = mean(
        sizes
            .iter()
            .map(|cost| (x(cost) - centre) * cost.model_ns.ln()),
    )?;
    let variance = mean(sizes.iter().map(|cost| (x(cost) - centre).powi(2)))?;
    (variance > 0.0).then(|| covariance / variance)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(warp_instructions: u64) -> TracedLaunch {
        TracedLaunch {
            size: warp_instructions.to_string(),
            warp_instructions,
            collection_ns: Some(200.0),
            ..TracedLaunch::default()
        }
    }

    fn result(model: &str, launch: &TracedLaunch, model_ns: f64, machine: &str) -> Simulated {
        Simulated {
            model: model.into(),
            set: launch.set.clone(),
            workload: launch.workload.clone(),
            size: launch.size.clone(),
            gpu: LISTED_GPU.into(),
            config: Default::default(),
            clocks: Default::default(),
            result: Ok(SimulatedTime {
                model_ns,
                further_ns: if model == FORESIGHT { 1.0 } else { model_ns },
                ..SimulatedTime::default()
            }),
            build: String::new(),
            configuration: String::new(),
            machine: machine.into(),
        }
    }

    #[test]
    fn ratios_count_each_models_own_collection_and_only_shared_cases_of_one_machine() {
        let launches = [launch(1), launch(2)];
        let results = [
            result("accel-sim", &launches[0], 800.0, "a"),
            result("accel-sim", &launches[1], 9e9, "a"),
            result("foresight", &launches[0], 2.0, "a"),
            result("foresight", &launches[1], 2.0, "b"),
        ];
        let speed = PeerSpeed::of(&results, &launches, |_| Some(8.0)).unwrap();
        let [ratio] = &speed.ratios[..] else {
            panic!("{speed:?}");
        };
        assert_eq!(ratio.models, ["foresight", "accel-sim"]);
        assert_eq!(ratio.cases, 1);
        let figures = [
            ratio.model_alone,
            ratio.further_configuration,
            ratio.with_collection.unwrap(),
        ];
        assert_eq!(figures.map(f64::round), [400.0, 800.0, 100.0]);
    }

    #[test]
    fn a_cost_that_grows_as_the_square_has_the_exponent_two() {
        let launches = [10, 100, 5000].map(launch);
        let square =
            |l: &TracedLaunch| result("gcom", l, 3.0 * (l.warp_instructions as f64).powi(2), "a");
        let results: Vec<_> = launches.iter().map(square).collect();
        let growth = |results| PeerSpeed::of(results, &launches, |_| None).unwrap().growth;
        assert!((growth(&results)[0].exponent - 2.0).abs() < 1e-9);
        assert_eq!(growth(&results[..2]), []);
    }
}
