//! What to measure, and what comes of it.

use std::fmt;
use std::time::Duration;

use foresight_models::gpu::Setting;
use foresight_workloads::manifest::Workload;
use foresight_workloads::recorded::{Config, MeasuredTime};
use serde::{Deserialize, Serialize};

use super::error::HardwareError;
use crate::bench::{MIB, TIME_LIMIT};

/// What to measure each workload at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// A workload is measured at those of these sizes that it has; at all of its own if this is empty.
    pub sizes: Vec<String>,
    /// Partitions' SM counts, with `None` for the whole card. Programs run only on the whole card.
    pub sm_counts: Vec<Option<u32>>,
    /// Sizes of L2, with `None` for all of it. Each goes with each count of SMs.
    pub l2_bytes: Vec<Option<u64>>,
    /// For each case, its set-up included.
    pub time_limit: Duration,
}

/// A part of a card. The default is all of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub sm_count: Option<u32>,
    pub l2_bytes: Option<u64>,
}

impl Partition {
    pub(super) fn config(self) -> Config {
        let sms = self.sm_count.map(|count| Setting::new("sm_count", count));
        let l2 = (self.l2_bytes).map(|bytes| Setting::new("l2_mib", bytes as f64 / MIB));
        Config::new(sms.into_iter().chain(l2))
    }
}

impl Default for Request {
    fn default() -> Self {
        Self {
            sizes: Vec::new(),
            sm_counts: vec![None],
            l2_bytes: vec![None],
            time_limit: TIME_LIMIT,
        }
    }
}

impl Request {
    /// Each once, for a GPU that has so many SMs and bytes of L2 in all.
    pub(super) fn partitions_of(&self, all_sms: u32, all_bytes: u64) -> Vec<Partition> {
        let mut partitions = Vec::new();
        for l2_bytes in &self.l2_bytes {
            for sm_count in &self.sm_counts {
                let partition = Partition {
                    sm_count: sm_count.filter(|&count| count != all_sms),
                    l2_bytes: l2_bytes.filter(|&bytes| bytes != all_bytes),
                };
                if !partitions.contains(&partition) {
                    partitions.push(partition);
                }
            }
        }
        partitions
    }

    pub(super) fn sizes_of<'a>(&self, workload: &'a Workload) -> Vec<&'a str> {
        let mut sizes = workload.sizes();
        sizes
            .retain(|size| self.sizes.is_empty() || self.sizes.iter().any(|wanted| wanted == size));
        sizes
    }

    /// Checks that each workload has a size to measure, and that each size is some workload's.
    ///
    /// # Errors
    /// Names the workload and lists its sizes.
    pub fn check(&self, workloads: &[Workload]) -> Result<(), HardwareError> {
        let without_size = workloads
            .iter()
            .find(|workload| self.sizes_of(workload).is_empty());
        let is_unknown =
            |size: &&String| !workloads.iter().any(|w| w.sizes().contains(&size.as_str()));
        let unknown = workloads.first().zip(self.sizes.iter().find(is_unknown));
        match unknown.or(without_size.zip(self.sizes.first())) {
            Some((workload, size)) => Err(HardwareError::no_such_size(workload, size)),
            None => Ok(()),
        }
    }
}

/// A case that gave no time.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// The workload's set.
    pub set: String,
    /// Its name.
    pub workload: String,
    /// The size that it was to run at.
    pub size: String,
    /// The partition, if any.
    pub config: Config,
    /// What went wrong.
    pub reason: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            set,
            workload,
            size,
            config,
            reason,
        } = self;
        let case = format!("{set}/{workload} {size} {config}");
        write!(f, "{}: {reason}", case.trim_end())
    }
}

/// What came of one case.
pub type Outcome = Result<MeasuredTime, Failure>;
