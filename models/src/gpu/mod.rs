//! Descriptions of GPUs: the built-in catalog, users' TOML files and changed configurations.

mod capability;
pub mod catalog;
mod device;
mod file;
mod follow;
mod parameters;
mod recognise;
mod relative;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use capability::ComputeCapability;
pub use device::{Device, SmPlace};
pub use file::FORMAT_VERSION;
pub use parameters::{HOST_LINK_EFFICIENCY, Parameter, Parameters};
pub use recognise::{SourceGpu, recognise};

/// A card: its units, rates, capacities, latencies and clocks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Gpu {
    /// The short name that commands take, such as `h100`.
    pub name: String,
    /// The card's full name, for reports.
    pub title: String,
    /// The names under which the CUDA driver reports this card.
    pub device_names: Vec<String>,
    /// Its generation, which decides the instructions that it has.
    pub compute_capability: ComputeCapability,
    /// Its figures.
    pub parameters: Parameters,
    /// Where each parameter's value comes from, by parameter name.
    pub sources: BTreeMap<String, String>,
    /// The SMs of the card before any `--set`. With fewer SMs than this the configuration is a
    /// partition: the card keeps its GPCs, its crossbar and its power budget.
    pub physical_sm_count: u32,
    /// Whether the clocks are one launch's own, as they were measured.
    pub(crate) is_as_run: bool,
    /// How many like it make up the configuration: more than 1 for a [`part`](Self::part).
    pub(crate) parts: f64,
}

/// On an H100 and an H200, a partition takes so many SMs from one GPC after another.
pub(crate) const PARTITION_GROUP_SMS: u32 = 8;

impl Gpu {
    /// The share of L2's bandwidth that so many of its SMs can reach. Each GPC has its own link to L2.
    pub(crate) fn crossbar_share(&self, sm_count: u32) -> f64 {
        let p = &self.parameters;
        let all_links = (PARTITION_GROUP_SMS * p.gpc_count).min(self.physical_sm_count);
        (f64::from(sm_count) * self.parts / f64::from(all_links)).min(1.0)
    }

    /// `sms` of its SMs, with `share` of all that SMs have in common.
    pub(crate) fn part(&self, sms: u32, share: f64) -> Self {
        let mut part = self.clone();
        let p = &mut part.parameters;
        let some = |count: u32| ((f64::from(count) * share).round() as u32).max(1);
        part.parts = f64::from(p.sm_count) / f64::from(sms);
        p.sm_count = sms;
        (p.l2_slices, p.dram_channels) = (some(p.l2_slices), some(p.dram_channels));
        p.l2_mib *= share;
        p.l2_gbps *= share;
        p.dram_gbps *= share;
        p.block_launch_ns /= share;
        part
    }

    /// The highest SM clock that `clocks` allows. At `boost` the power cap may hold a kernel lower.
    pub fn clock_mhz(&self, clocks: Clocks) -> f64 {
        match clocks {
            Clocks::Base => self.parameters.base_clock_mhz,
            Clocks::Boost => self.parameters.boost_clock_mhz,
        }
    }
}

/// How the SM clock is governed while a kernel runs.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Clocks {
    /// Locked to the base clock, as Nsight Compute does by default.
    Base,
    /// Free-running: as high as the power cap allows for the kernel.
    #[default]
    Boost,
}

impl fmt::Display for Clocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Base => "base",
            Self::Boost => "boost",
        })
    }
}

impl FromStr for Clocks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "base" => Ok(Self::Base),
            "boost" => Ok(Self::Boost),
            _ => Err(format!(
                "`{text}` is not a clock mode: use `base` or `boost`"
            )),
        }
    }
}

/// What the predictions for a GPU have been checked against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GpuEvidence {
    /// Times that this project measured on the card.
    Measured,
    /// Times that others published.
    Published,
    /// No times: there is only the description.
    None,
}

/// One changed parameter, written `name=value`.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    /// The name of a field of [`Parameters`].
    pub parameter: String,
    /// In that field's unit.
    pub value: f64,
}

impl Setting {
    /// It is checked by [`Gpu::with`].
    pub fn new(parameter: &str, value: impl Into<f64>) -> Self {
        Self {
            parameter: parameter.into(),
            value: value.into(),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.parameter, self.value)
    }
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (parameter, value) = text.split_once('=').ok_or_else(|| {
            format!("`{text}` is not a setting: write NAME=VALUE, as in sm_count=64")
        })?;
        let (parameter, value) = (parameter.trim(), value.trim());
        let value: f64 = value
            .parse()
            .map_err(|_| format!("`{parameter}` must be a plain number, not `{value}`"))?;
        Ok(Self::new(parameter, value))
    }
}

/// Why a GPU could not be described.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// No catalog GPU has this name.
    #[error("unknown GPU `{name}`: use one of {known}, or the path of a TOML file")]
    Unknown {
        /// As it was given.
        name: String,
        /// The catalog's names, with commas between them.
        known: String,
    },
    /// A description or a change is wrong.
    #[error("{origin}: {problem}")]
    Invalid {
        /// The file, option or profile.
        origin: String,
        /// What is wrong, and its fix.
        problem: String,
    },
}
