//! The fitted numbers: one set from all the data, and those of cross-validation, which each leave
//! out a fold of programs, or that and a GPU.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::constants::{Adjustments, Constants, Prior};
use crate::gpu::{Gpu, Parameters, catalog};
use crate::quantity::Ns;

/// Programs are dealt into this many folds.
pub const FOLDS: usize = 10;

/// The fold that leaves `program` out: its FNV-1a hash, modulo [`FOLDS`].
pub fn fold_of(program: &str) -> usize {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    // The low bits of FNV depend on few of the input's bits.
    (program.bytes().fold(0xcbf2_9ce4_8422_2325, step) >> 32) as usize % FOLDS
}

/// The constants of the model, with the values from which a fit starts.
pub fn priors() -> &'static [Prior] {
    Constants::PRIORS
}

/// Fitted numbers by name: a constant as `name`, a catalog GPU's parameter as `gpu.name`, and a
/// weight of the error bar as `interval.name`.
pub type Values = BTreeMap<String, f64>;

/// One fitted number in `fitted.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// Where the fit started.
    pub start: f64,
    /// From all programs. For a GPU's parameter, this is the value in the catalog.
    pub all: f64,
    /// From all programs but those of each fold.
    pub folds: [f64; FOLDS],
}

/// Every fitted number that is built in, by its name in [`Values`].
pub fn fits() -> &'static BTreeMap<String, Fit> {
    static FITS: LazyLock<BTreeMap<String, Fit>> = LazyLock::new(|| {
        serde_json::from_str(include_str!("fitted.json")).expect("the tests parse fitted.json")
    });
    &FITS
}

/// The ways in which a prediction reaches beyond its profile, in the order of [`Extrapolation`].
pub const EXTRAPOLATIONS: [&str; 15] = [
    "floor",
    "change",
    "architecture",
    "memory",
    "caches",
    "scatter",
    "tail",
    "operator",
    "start",
    "card",
    "instructions",
    "registers",
    "sms",
    "tensor",
    "dram",
];

/// How far a prediction reaches, in each of the ways in [`EXTRAPOLATIONS`]. None is negative.
pub type Extrapolation = [f64; EXTRAPOLATIONS.len()];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Weights(Extrapolation);

impl Weights {
    pub(super) fn new(values: &Values) -> Self {
        Self(EXTRAPOLATIONS.map(|name| {
            values
                .get(&format!("interval.{name}"))
                .copied()
                .unwrap_or(0.0)
        }))
    }

    pub(super) fn interval_ns(&self, time_ns: Ns, extrapolation: &Extrapolation) -> (Ns, Ns) {
        let factor = self
            .0
            .iter()
            .zip(extrapolation)
            .map(|(weight, reach)| weight * reach)
            .sum::<f64>()
            .exp();
        (time_ns / factor, time_ns * factor)
    }
}

/// One set of fitted numbers, ready for use.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Tuning {
    pub constants: Constants,
    pub weights: Weights,
    /// What turns each catalog GPU's parameters into this set's.
    adjustments: Vec<(&'static str, Adjustments)>,
}

impl Tuning {
    pub(super) fn new(values: &Values) -> Self {
        let adjust = |gpu: &'static Gpu| {
            let factor = |name: &str| {
                Some(values.get(&format!("{}.{name}", gpu.name))? / gpu.parameters.get(name)?)
            };
            (
                gpu.name.as_str(),
                Adjustments::new(|name| factor(name).unwrap_or(1.0)),
            )
        };
        Self {
            constants: Constants::new(|name| values.get(name).copied()),
            weights: Weights::new(values),
            adjustments: catalog::all().iter().map(adjust).collect(),
        }
    }

    /// The built-in set that was fitted without `held_out_program`, or else with everything.
    pub(super) fn built_in(held_out_program: Option<&str>) -> &'static Self {
        fn tuning(value: impl Fn(&Fit) -> f64) -> Tuning {
            Tuning::new(
                &fits()
                    .iter()
                    .map(|(name, fit)| (name.clone(), value(fit)))
                    .collect(),
            )
        }
        // A GPU file speaks for itself, even one that carries a catalog name.
        static ALL: LazyLock<Tuning> = LazyLock::new(|| Tuning {
            adjustments: Vec::new(),
            ..tuning(|fit| fit.all)
        });
        static BY_FOLD: LazyLock<[Tuning; FOLDS]> =
            LazyLock::new(|| std::array::from_fn(|fold| tuning(|fit| fit.folds[fold])));
        held_out_program.map_or(&ALL, |program| &BY_FOLD[fold_of(program)])
    }

    /// For each GPU that the fit has times of, the set that saw neither it nor `held_out_program`.
    pub(super) fn without_each_gpu(
        held_out_program: &str,
    ) -> impl Iterator<Item = (&'static str, &'static Self)> + use<> {
        static BY_GPU: LazyLock<BTreeMap<String, [Tuning; FOLDS]>> = LazyLock::new(|| {
            let fits: BTreeMap<String, BTreeMap<String, [f64; FOLDS]>> =
                serde_json::from_str(include_str!("fitted-without-gpu.json"))
                    .expect("the tests parse fitted-without-gpu.json");
            let tunings = fits.into_iter().map(|(gpu, fits)| {
                let values = |fold: usize| {
                    let value =
                        |(name, folds): (&String, &[f64; FOLDS])| (name.clone(), folds[fold]);
                    fits.iter().map(value).collect()
                };
                (gpu, std::array::from_fn(|fold| Tuning::new(&values(fold))))
            });
            tunings.collect()
        });
        let fold = fold_of(held_out_program);
        (BY_GPU.iter()).map(move |(gpu, folds)| (gpu.as_str(), &folds[fold]))
    }

    pub(super) fn parameters(&self, gpu: &Gpu) -> Parameters {
        let mut parameters = gpu.parameters;
        if let Some((_, adjustments)) = self.adjustments.iter().find(|(name, _)| *name == gpu.name)
        {
            adjustments.apply(&mut parameters);
        }
        parameters
    }
}
