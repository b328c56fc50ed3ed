//! What a model can say of a launch beside its time, in the terms of a hardware counter.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::gpu::Gpu;
use crate::profile::{Launch, Metric};

/// A figure that both hardware and models give. Each is defined as Nsight Compute's metric is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    /// The sectors asked of L1 that hit, loads and stores alike.
    L1HitPercent,
    /// The same for L2.
    L2HitPercent,
    /// Read and written.
    DramBytes,
    /// Executed, once for each warp.
    WarpInstructions,
    /// Warp instructions for each SM and cycle of the launch.
    Ipc,
    /// The warps that a busy SM holds on average, out of the most that it can.
    OccupancyPercent,
}

impl Counter {
    /// In the order of their columns.
    pub const ALL: [Self; 6] = [
        Self::L1HitPercent,
        Self::L2HitPercent,
        Self::DramBytes,
        Self::WarpInstructions,
        Self::Ipc,
        Self::OccupancyPercent,
    ];

    /// Its column's name, in every file.
    pub const fn name(self) -> &'static str {
        match self {
            Self::L1HitPercent => "l1_hit_percent",
            Self::L2HitPercent => "l2_hit_percent",
            Self::DramBytes => "dram_bytes",
            Self::WarpInstructions => "warp_instructions",
            Self::Ipc => "ipc",
            Self::OccupancyPercent => "occupancy_percent",
        }
    }

    /// For a chart or a table.
    pub fn title(self) -> &'static str {
        match self {
            Self::L1HitPercent => "L1 hit rate",
            Self::L2HitPercent => "L2 hit rate",
            Self::DramBytes => "DRAM bytes",
            Self::WarpInstructions => "Warp instructions",
            Self::Ipc => "IPC",
            Self::OccupancyPercent => "Occupancy",
        }
    }

    /// Whether it runs from 0 to 100, so that its error is a difference and no ratio.
    pub fn is_percent(self) -> bool {
        matches!(
            self,
            Self::L1HitPercent | Self::L2HitPercent | Self::OccupancyPercent
        )
    }

    /// Whether `value` is one that the counter can have.
    pub fn admits(self, value: f64) -> bool {
        let most = if self.is_percent() { 100.0 } else { f64::MAX };
        (0.0..=most).contains(&value)
    }
}

/// The counters that are known of one launch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters(BTreeMap<Counter, f64>);

impl Counters {
    /// Those that were measured when `launch` was profiled on `source`.
    pub fn measured(launch: &Launch, source: &Gpu) -> Self {
        let (get, p) = (|metric| launch.counters.get(metric), &source.parameters);
        let bytes = get(Metric::DramReadBytes).zip(get(Metric::DramWriteBytes));
        let rate = get(Metric::DramBytesPerSecond).zip(get(Metric::DurationNs));
        let bytes = (bytes.map(|(read, written)| read + written))
            .or(rate.map(|(per_second, ns)| per_second * ns / 1e9));
        let most_warps = f64::from(p.max_warps_per_sm);
        let occupancy = get(Metric::ActiveWarps).map(|warps| 100.0 * warps / most_warps);
        let counters = Self::from_iter([
            (Counter::L1HitPercent, get(Metric::L1HitPct)),
            (Counter::L2HitPercent, get(Metric::L2HitPct)),
            (Counter::DramBytes, bytes),
            (Counter::WarpInstructions, get(Metric::WarpInstructions)),
            (Counter::OccupancyPercent, occupancy),
        ]);
        counters.with_ipc(p.sm_count, get(Metric::SmCyclesElapsed).unwrap_or(0.0))
    }

    /// `None` if it is not known.
    pub fn get(&self, counter: Counter) -> Option<f64> {
        self.0.get(&counter).copied()
    }

    /// Whether none is known.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With one more, or another value for one. A value that the counter cannot have, such as the
    /// hit rate of no requests, leaves it unknown.
    #[must_use]
    pub fn with(mut self, counter: Counter, value: impl Into<Option<f64>>) -> Self {
        match value.into().filter(|&value| counter.admits(value)) {
            Some(value) => self.0.insert(counter, value),
            None => self.0.remove(&counter),
        };
        self
    }

    /// With the IPC of its instructions, if `sms` SMs take `cycles` for them.
    #[must_use]
    pub fn with_ipc(self, sms: u32, cycles: f64) -> Self {
        let instructions = self.get(Counter::WarpInstructions);
        let ipc = instructions.map(|count| count / f64::from(sms) / cycles);
        self.with(Counter::Ipc, ipc)
    }
}

impl FromIterator<(Counter, Option<f64>)> for Counters {
    fn from_iter<I: IntoIterator<Item = (Counter, Option<f64>)>>(values: I) -> Self {
        let add = |all: Self, (counter, value)| all.with(counter, value);
        values.into_iter().fold(Self::default(), add)
    }
}
