//! Probes: a launch replayed on a smaller version of the card that it was profiled on.

use serde::{Deserialize, Serialize};

/// The one thing that a probe had less of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Smaller {
    /// So many SMs, which lie in all of the GPCs.
    SmCount(u32),
    /// So many warps' slots on each SM.
    WarpsPerSm(u32),
    /// So much of L2.
    L2Bytes(u64),
    /// L1, since so much of it was set aside as shared memory.
    CarveOutBytes(u32),
}

/// What a launch did on a smaller machine. Only probes of a cache count their traffic.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Probe {
    /// The machine.
    #[serde(flatten)]
    pub smaller: Smaller,
    /// To be compared with the launch's own duration.
    pub time_ns: f64,
    /// L1's misses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2_read_bytes: Option<f64>,
    /// L2's misses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dram_read_bytes: Option<f64>,
    /// What L2 wrote back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dram_write_bytes: Option<f64>,
}

impl Probe {
    /// With no traffic.
    pub fn new(smaller: Smaller, time_ns: f64) -> Self {
        Self {
            smaller,
            time_ns,
            l2_read_bytes: None,
            dram_read_bytes: None,
            dram_write_bytes: None,
        }
    }
}
