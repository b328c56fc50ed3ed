//! The numbers that the fit may move.

use foresight_models::foresight::fitting::{Values, fits, priors};
use foresight_models::gpu::{GpuError, Parameters, catalog};

/// Catalog parameters that no measurement of the card itself pins down, with the spread of their
/// logarithm. GPUs in one entry are the same chip or memory type, and move together.
const GPU_PARAMETERS: &[(&[&str], &str, f64)] = &[
    (&["v100"], "dram_efficiency", 0.05),
    (&["t4"], "dram_efficiency", 0.05),
    (&["rtx3080"], "dram_efficiency", 0.05),
    (&["a10"], "dram_efficiency", 0.05),
    (&["a100"], "dram_efficiency", 0.05),
    (&["l4"], "dram_efficiency", 0.05),
    (&["a100"], "dram_turnaround_loss", 0.5),
    (&["rtx3080", "a10"], "dram_turnaround_loss", 0.5),
    (&["t4"], "fp32_clock_mhz", 0.15),
    (&["l4"], "fp32_clock_mhz", 0.15),
    (&["rtx3080", "a10"], "sm_read_bytes_per_cycle", 0.3),
    (&["rtx3080", "a10"], "sm_write_bytes_per_cycle", 0.3),
    (&["rtx3080"], "dram_latency_cycles", 0.2),
    (&["a10"], "dram_latency_cycles", 0.2),
    (&["a100"], "dram_latency_cycles", 0.2),
];

/// One degree of freedom: a common factor on some named numbers.
pub(crate) struct Unknown {
    pub members: Vec<Member>,
    pub spread: f64,
}

pub(crate) struct Member {
    /// The GPU that the number describes; none for a constant of the model.
    pub gpu: Option<&'static str>,
    name: String,
    start: f64,
    max: f64,
}

pub(crate) fn all() -> Result<Vec<Unknown>, GpuError> {
    let mut unknowns: Vec<_> = priors()
        .iter()
        .map(|prior| Unknown {
            members: vec![Member {
                gpu: None,
                name: prior.name.into(),
                start: prior.start,
                max: f64::MAX,
            }],
            spread: prior.spread,
        })
        .collect();
    for &(gpus, parameter, spread) in GPU_PARAMETERS {
        let max = Parameters::ALL
            .iter()
            .find(|p| p.name == parameter)
            .map_or(f64::MAX, |p| p.max);
        let member = |&gpu: &&'static str| {
            let name = format!("{gpu}.{parameter}");
            // The catalog holds the last fit's result, which has seen every program.
            let described = catalog::get(gpu)?
                .parameters
                .get(parameter)
                .unwrap_or(f64::NAN);
            let start = fits().get(&name).map_or(described, |fit| fit.start);
            Ok(Member {
                gpu: Some(gpu),
                name,
                start,
                max,
            })
        };
        unknowns.push(Unknown {
            members: gpus.iter().map(member).collect::<Result<_, _>>()?,
            spread,
        });
    }
    Ok(unknowns)
}

/// The numbers at `position`, which counts each unknown in spreads from its start.
pub(crate) fn values(unknowns: &[Unknown], position: &[f64]) -> Values {
    let mut values = Values::new();
    for (unknown, spreads) in unknowns.iter().zip(position) {
        for member in &unknown.members {
            let value = member.start * (spreads * unknown.spread).exp();
            values.insert(member.name.clone(), value.min(member.max));
        }
    }
    values
}
