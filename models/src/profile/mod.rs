//! Profiles: the counters of kernel launches, taken on a source GPU.

mod code;
mod counters;
mod file;
pub(crate) mod lines;
mod metric;
mod open;
mod probe;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use code::{Class, Code};
pub use counters::Counters;
pub use file::FORMAT_VERSION;
pub use metric::{Metric, Need};
pub use open::{Problem, ProfileError};
pub use probe::{Probe, Smaller};

pub use crate::gpu::{Device, SmPlace};

/// The launches of one profiling run, in their order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Profile {
    /// What collected the counters, such as `ncu` or `unitsight`, with its version where known.
    pub collector: String,
    /// The cards that the launches ran on; [`Launch::device`] is an index into it.
    pub devices: Vec<Device>,
    /// In the order in which they ran.
    pub launches: Vec<Launch>,
}

/// One kernel launch and its counters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The launch's number in its run, as the profiler gave it.
    pub id: u64,
    /// The kernel's name as the profiler gave it, mangled or not.
    pub kernel: String,
    /// The workload that made the launch, in a profile recorded for validation; else empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub workload: String,
    /// Which of the workload's sizes ran, such as `full`; else empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub size: String,
    /// An index into [`Profile::devices`].
    #[serde(default)]
    pub device: usize,
    /// Whole-GPU values by Nsight Compute's metric names, in base units.
    pub counters: Counters,
    /// One value for each live hardware unit, by base metric name (`lts__t_sectors`), in the
    /// chip's physical order. Empty when the profiler gave only rollups.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub units: BTreeMap<String, Vec<f64>>,
    /// Its replays on smaller machines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<Probe>,
    /// Its kernel's machine code, for each architecture that is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<Code>,
    /// Its kernel's PTX, from which the code for other architectures can be compiled. A launch with
    /// none has that of the last one with the same kernel's name and [`code`](Self::code).
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ptx: String,
    /// How long collecting these counters took on the host's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collection_ns: Option<f64>,
    /// Whether the profiler listed the launch and got no values for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
}

/// A C++ kernel name as its source spells it. Any other name comes back unchanged.
pub fn demangle(kernel: &str) -> String {
    // Relocatable code puts a static kernel's module before its name, after that one's length.
    let unprefixed = || {
        let (length, rest) = kernel.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_')
    };
    let name = unprefixed().unwrap_or(kernel);
    let symbol = (name.starts_with("_Z")).then(|| cpp_demangle::Symbol::new(name).ok());
    symbol
        .flatten()
        .and_then(|symbol| symbol.demangle().ok())
        .unwrap_or_else(|| kernel.into())
}

/// `copy` of `void copy<float>(float*)`, mangled or not, as Nsight Compute shows it by default.
pub fn function_name(kernel: &str) -> String {
    let signature = demangle(kernel).replace("(anonymous namespace)", "");
    let signature = signature.replace("<unnamed>", "");
    let head = signature.split(['<', '(']).next().unwrap_or_default();
    head.rsplit([' ', ':']).next().unwrap_or_default().into()
}
