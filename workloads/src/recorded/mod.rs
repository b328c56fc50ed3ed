//! Recorded data: measured times, their origins, and the profiles that they are predicted from.
//!
//! Everything under this crate's `data/` folder is embedded:
//!
//! | Path | What |
//! |---|---|
//! | `times/*.csv` | measured times, as [`write_times`] writes them |
//! | `inference/` | published times of LLM jobs, with their models' dimensions and request lengths |
//! | `inference/runs/` | whole runs of vLLM: timelines, profiles and measured times |
//! | `origins.toml` | who measured them and how |
//! | `published/accel-sim.csv` | the table behind the error that Accel-Sim's authors published |
//! | `scan/GPU.csv` | times of the scan ladder beside CUB and a copy |
//! | `traces/` | the traced launches and their table |
//! | `simulations/MODEL/` | each configuration's results on those launches |
//! | `sampling/{whole,sampled}/MODEL/` | results on some launches with and without sampling |
//! | `profiles/SET/SOURCE[.TAG].profile.gz` | profiles of a set's workloads on the catalog GPU `SOURCE`; with a tag, further ones |
//! | `timelines/SET/WORKLOAD.json.gz` | the runs of whole programs that launch a kernel several times |

mod counters;
pub mod inference;
pub mod ladder;
mod profiles;
pub mod published;
pub mod runs;
mod simulations;
mod time;
mod timelines;
mod times_file;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub use counters::{counter_cells, counter_columns, read_counters};
pub use profiles::{RecordedProfile, profiles};
pub use simulations::{
    Simulated, SimulatedTime, TRACES_TABLE, TracedLaunch, sampling_checks, simulations, traces,
};
pub use time::{
    ALL_LAUNCHES, Config, FULL_SIZE, Match, MeasuredTime, TruthClocks, TruthKind, program_of,
};
pub use timelines::timeline;
pub use times_file::{read_placed_times, read_times, write_times};

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/data_files.rs"));

/// The embedded files below `data/FOLDER/`, sorted, by their paths from there.
pub fn files(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |(path, bytes)| {
        Some((path.strip_prefix(folder)?.strip_prefix('/')?, *bytes))
    })
}

/// Every embedded time.
pub fn times() -> &'static [MeasuredTime] {
    static TIMES: LazyLock<Vec<MeasuredTime>> = LazyLock::new(|| {
        files("times")
            .filter(|(name, _)| name.ends_with(".csv"))
            .flat_map(|(name, bytes)| {
                read_times(bytes, name).expect("the tests read every embedded file")
            })
            .collect()
    });
    &TIMES
}

/// Who measured some times, and how.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Origin {
    /// A few words, for tables.
    pub title: String,
    /// Where the times are to be found.
    pub citation: String,
    /// How the times were taken, and what limits their use.
    pub method: String,
}

/// The origins of the embedded times, by the name in [`MeasuredTime::origin`].
pub fn origins() -> &'static BTreeMap<String, Origin> {
    static ORIGINS: LazyLock<BTreeMap<String, Origin>> = LazyLock::new(|| {
        toml::from_str(include_str!("../../data/origins.toml")).expect("the tests read it")
    });
    &ORIGINS
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use foresight_models::gpu::catalog;

    use super::*;

    #[test]
    fn every_embedded_time_has_a_cited_origin_and_a_possible_gpu() {
        assert!(!times().is_empty());
        for time in times() {
            assert!(origins().contains_key(&time.origin), "{time:?}");
            let gpu = catalog::get(&time.gpu).unwrap();
            gpu.with(time.config.settings()).unwrap();
        }
    }

    #[test]
    fn no_embedded_time_is_recorded_twice() {
        let mut seen = HashSet::new();
        for t in times() {
            let launch = (&t.set, &t.workload, &t.kernel, &t.size);
            let target = (&t.gpu, t.config.to_string(), t.clocks, t.truth);
            assert!(seen.insert((launch, target)), "{t:?}");
        }
    }

    #[test]
    fn the_embedded_data_stays_under_twelve_megabytes() {
        let bytes: usize = FILES.iter().map(|(_, bytes)| bytes.len()).sum();
        assert!(bytes < 12_000_000, "{bytes} bytes");
    }
}
