//! One measured time and the words that describe it.

use std::fmt;
use std::str::FromStr;

use foresight_models::counters::Counters;
use foresight_models::gpu::{Clocks, Setting};
use serde::{Deserialize, Serialize};

/// The size of a workload that names none.
pub const FULL_SIZE: &str = "full";

/// In place of a kernel's name: all of a workload's launches, summed.
pub const ALL_LAUNCHES: &str = "*";

/// Sets whose workloads come in families that share their code, named `FAMILY-VARIANT`.
const FAMILY_SETS: [&str; 9] = [
    "suite", "pytorch", "fp8gemm", "bf16gemm", "library", "unseen", "rodinia", "sdk", "autotune",
];

/// The program that a workload belongs to. Workloads of one program err alike, so resampling and
/// cross-validation keep them together. In a set of families it is the family.
pub fn program_of<'a>(set: &str, workload: &'a str) -> &'a str {
    match workload.split_once('-') {
        Some((family, _shape)) if FAMILY_SETS.contains(&set) => family,
        _ => workload,
    }
}

/// The duration of one launch on one configuration.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MeasuredTime {
    /// The workload set, such as `hecbench`.
    pub set: String,
    /// Its name in that set.
    pub workload: String,
    /// The kernel's name, mangled or not. Empty stands for the workload's only kernel, and
    /// [`ALL_LAUNCHES`] for the whole program.
    pub kernel: String,
    /// Which of the workload's sizes ran, such as [`FULL_SIZE`].
    pub size: String,
    /// The GPU's short name, such as `h200`.
    pub gpu: String,
    /// What was changed of that GPU.
    pub config: Config,
    /// Locked, free-running or not known.
    pub clocks: TruthClocks,
    /// Who took it, and on what.
    pub truth: TruthKind,
    /// Whether it is of the profiled kernel itself.
    pub matching: Match,
    /// The launch's duration.
    pub time_ns: f64,
    /// Those that were measured with it.
    pub counters: Counters,
    /// What read the time, such as `ncu`, `cupti` or `cuda-events`.
    pub timer: String,
    /// Who measured it: a name in [`origins`](super::origins) for an embedded time.
    pub origin: String,
    /// The spread of the repeats, as a fraction of their median.
    pub spread: Option<f64>,
    /// The SM clock that the launch really ran at.
    pub clock_mhz: Option<f64>,
    /// The driver's name for the card. This and the fields below are empty when unknown.
    pub card: String,
    /// The driver's version, or empty.
    pub driver: String,
    /// The compiler's version, or empty.
    pub toolkit: String,
    /// A digest of the workload's source and launch.
    pub workload_hash: String,
}

impl MeasuredTime {
    /// See [`program_of`].
    pub fn program(&self) -> &str {
        program_of(&self.set, &self.workload)
    }
}

/// The parameters in which a configuration differs from its GPU, written `a=1;b=2`.
/// It is empty for the whole card as it is sold.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config(Vec<Setting>);

impl Config {
    /// Settings are sorted by name, so that one configuration has one spelling.
    pub fn new(settings: impl IntoIterator<Item = Setting>) -> Self {
        let mut settings: Vec<_> = settings.into_iter().collect();
        settings.sort_by(|a, b| a.parameter.cmp(&b.parameter));
        Self(settings)
    }

    /// A partition of `sm_count` SMs.
    pub fn partition(sm_count: u32) -> Self {
        Self::new([Setting::new("sm_count", sm_count)])
    }

    /// Sorted by name.
    pub fn settings(&self) -> &[Setting] {
        &self.0
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings: Vec<_> = self.0.iter().map(Setting::to_string).collect();
        f.write_str(&settings.join(";"))
    }
}

impl FromStr for Config {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split(';').filter(|part| !part.trim().is_empty());
        parts
            .map(str::parse)
            .collect::<Result<Vec<_>, _>>()
            .map(Self::new)
    }
}

/// An enumeration whose values are single words in files.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// The word that files use.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("`{text}` is not known: use one of {}", [$($word),*].join(", "))),
                }
            }
        }
    };
}

words! {
    /// How a time was obtained.
    TruthKind {
        /// By this tool, on the whole card.
        #[default]
        Measured = "measured",
        /// By this tool, on some of a card's SMs.
        Partition = "partition",
        /// By others, and cited.
        Published = "published",
        /// By a cycle-level simulator.
        Simulated = "simulated",
    }
}

words! {
    /// What the timed launch has in common with the profiled one.
    Match {
        /// The same source and launch.
        #[default]
        Kernel = "kernel",
        /// The same operation, maybe by another kernel.
        Operator = "operator",
    }
}

words! {
    /// How the SM clock was governed while a time was taken.
    TruthClocks {
        /// Locked to the base clock.
        Base = "base",
        /// Free-running.
        #[default]
        Boost = "boost",
        /// The publisher does not say.
        Unknown = "unknown",
    }
}

impl TruthClocks {
    /// The clocks to predict at. A card runs free unless someone locks it.
    pub fn predicted_at(self) -> Clocks {
        match self {
            Self::Base => Clocks::Base,
            Self::Boost | Self::Unknown => Clocks::Boost,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operators_program_is_its_family_and_any_other_workload_is_its_own() {
        assert_eq!(program_of("pytorch", "linear-1x512x6144x2048"), "linear");
        assert_eq!(program_of("hecbench", "black-scholes"), "black-scholes");
    }

    #[test]
    fn a_configuration_has_one_spelling() {
        let config: Config = " sm_count = 64 ; dram_gbps=900.0;".parse().unwrap();
        assert_eq!(config.to_string(), "dram_gbps=900;sm_count=64");
    }
}
