//! Compute capabilities, and what each generation's instruction set and allocator can do.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A CUDA compute capability, such as 9.0 for Hopper.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ComputeCapability {
    /// The 8 of 8.6.
    pub major: u32,
    /// The 6 of 8.6.
    pub minor: u32,
}

impl ComputeCapability {
    pub(crate) const VOLTA: Self = Self::new(7, 0);
    /// 8.0, the A100's.
    pub const AMPERE: Self = Self::new(8, 0);
    /// 9.0, the H100's.
    pub const HOPPER: Self = Self::new(9, 0);

    /// `major`.`minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Shared memory that the driver keeps for itself in every block.
    pub(crate) fn reserved_shared_bytes(self) -> u32 {
        if self >= Self::AMPERE { 1024 } else { 0 }
    }

    /// The unit in which a block's shared memory is allocated.
    pub(crate) fn shared_granule_bytes(self) -> u32 {
        if self >= Self::AMPERE { 128 } else { 256 }
    }

    pub(crate) fn has_clusters(self) -> bool {
        self >= Self::HOPPER
    }

    /// Whether constants and kernel arguments are fetched by instructions of their own, and are
    /// not operands of the instructions that use them.
    pub(crate) fn loads_constants(self) -> bool {
        self >= Self::HOPPER
    }

    /// Whether integers become floats by `I2FP`, and not by `I2F` on the special-function pipe.
    pub(crate) fn converts_at_full_rate(self) -> bool {
        self > Self::AMPERE
    }

    /// How much an SM stalls on straight code of about 100 kB, beside Hopper's. An estimate: the
    /// unrolled convolutions of the set `autotune` lose half their time so on an H200, and by their
    /// published times little on Turing and Ampere.
    pub(crate) fn long_code_cost(self) -> f64 {
        if self >= Self::HOPPER { 1.0 } else { 0.2 }
    }

    /// Whether `wgmma` exists: it does on Hopper alone.
    pub fn has_warpgroup_mma(self) -> bool {
        self.major == 9
    }

    /// The instruction that alone reaches the tensor cores' peak, where `mma` does not, and the
    /// most FP16 FLOPs a cycle that `mma` gets. Hopper's is the peak of ncu's `op_hmma` counters;
    /// Blackwell's is an estimate, the A100's rate.
    pub(crate) fn asynchronous_mma(self) -> Option<(&'static str, f64)> {
        match self.major {
            9 => Some(("wgmma", 8192.0 / 3.0)),
            10 | 11 => Some(("tcgen05", 2048.0)),
            _ => None,
        }
    }

    /// Whether its SM is that of the graphics chips, with fewer warps, a smaller L1 and next to no FP64.
    /// Each such SM comes from the last one, and not from the data-centre chip whose number lies between.
    pub(crate) fn has_graphics_sm(self) -> bool {
        matches!((self.major, self.minor), (7, 5) | (8, 6..) | (12.., _))
    }

    /// The most SMs in a GPC.
    pub fn sms_per_gpc(self) -> u32 {
        match (self.major, self.minor) {
            (7, 0) => 14,
            (8, 0) | (12, _) => 16,
            (..=8, _) => 12,
            (9, _) => 18,
            _ => 20,
        }
    }

    /// The width of a DRAM channel: HBM's on data-centre chips, and else GDDR's or LPDDR's.
    pub(crate) fn dram_channel_bits(self) -> u32 {
        match (self.major, self.minor) {
            (7 | 8, 0) | (9 | 10, _) => 128,
            _ => 16,
        }
    }

    /// The bytes that a DRAM channel passes in a cycle of the L2 clock, where a lock can make that
    /// the limit. On an RTX A2000 it is, by ncu's `fbpa__dram_sectors`.
    pub(crate) fn channel_bytes_per_l2_cycle(self) -> Option<f64> {
        (self == Self::new(8, 6)).then_some(32.0)
    }

    /// Whether this is a Jetson chip or the GB10, whose only memory is the host's.
    pub(crate) fn is_tegra(self) -> bool {
        matches!(
            (self.major, self.minor),
            (7, 2) | (8, 7) | (11, _) | (12, 1)
        )
    }
}

impl fmt::Display for ComputeCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for ComputeCapability {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.trim().split_once('.');
        parts
            .and_then(|(major, minor)| Some(Self::new(major.parse().ok()?, minor.parse().ok()?)))
            .ok_or_else(|| format!("`{text}` is not a compute capability: write it as in \"9.0\""))
    }
}

impl TryFrom<String> for ComputeCapability {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ComputeCapability> for String {
    fn from(capability: ComputeCapability) -> Self {
        capability.to_string()
    }
}
