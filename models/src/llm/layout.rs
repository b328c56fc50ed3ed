//! How a model is spread over GPUs, and what they then send each other.

use std::fmt;

use super::{Decoder, LlmError};
use crate::gpu::Parameters;

/// The GPUs of one machine. Between machines only a pipeline's stages are modelled.
const MAX_NODE_GPUS: u32 = 8;

/// Tensor, pipeline and expert parallelism.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// The GPUs that split each layer's heads and columns.
    pub tp: u32,
    /// The stages that split the layers.
    pub pp: u32,
    /// The groups among which a stage's experts are dealt out. Up to `tp` they are made of the same
    /// GPUs. Beyond that there are more GPUs, and `ep / tp` copies of all else share the requests.
    pub ep: u32,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            tp: 1,
            pp: 1,
            ep: 1,
        }
    }
}

impl fmt::Display for Layout {
    /// As flags give it: `tp 4, pp 2`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tp {}", self.tp)?;
        let mut others = [("pp", self.pp), ("ep", self.ep)]
            .into_iter()
            .filter(|&(_, ways)| ways > 1);
        others.try_for_each(|(name, ways)| write!(f, ", {name} {ways}"))
    }
}

impl Layout {
    /// All its GPUs.
    pub fn gpus(self) -> u32 {
        self.stage_gpus() * self.pp
    }

    pub(super) fn stage_gpus(self) -> u32 {
        self.tp.max(self.ep)
    }

    /// The copies of everything but the experts.
    pub(super) fn copies(self) -> f64 {
        f64::from(self.stage_gpus() / self.tp)
    }

    /// Checks that it divides `decoder`.
    ///
    /// # Errors
    /// Names the flag and the dimension.
    pub fn check(self, decoder: &Decoder) -> Result<(), LlmError> {
        let Self { tp, pp, ep } = self;
        let experts = decoder.experts.map_or(1, |experts| experts.count);
        let problem = if tp.min(pp).min(ep) == 0 || self.stage_gpus() > MAX_NODE_GPUS {
            format!(
                "give --tp and --ep from 1 to {MAX_NODE_GPUS}, the GPUs of one machine, and add machines with --pp"
            )
        } else if !decoder.heads.is_multiple_of(tp) {
            format!(
                "--tp {tp} does not divide the model's {} heads",
                decoder.heads
            )
        } else if pp > decoder.layers {
            format!(
                "--pp {pp} is more than the model's {} layers",
                decoder.layers
            )
        } else if experts == 1 && ep > 1 {
            "the model has no experts: leave out --ep".into()
        } else if !experts.is_multiple_of(ep) {
            format!("--ep {ep} does not divide the model's {experts} experts")
        } else if !self.stage_gpus().is_multiple_of(tp.min(ep)) {
            format!("neither of --tp {tp} and --ep {ep} divides the other")
        } else {
            return Ok(());
        };
        Err(LlmError::BadJob(problem))
    }
}

/// The link between GPUs. Its figures are from the published times of the engines' all-reduces
/// on eight kinds of card (ai-dynamo/aiconfigurator 095f58a5).
#[derive(Debug, Clone, Copy)]
pub(super) enum Link {
    NvLink { gbps: f64 },
    Pcie { gbps: f64 },
}

impl Link {
    pub(super) fn of(p: &Parameters) -> Self {
        match p.nvlink_gbps {
            0.0 => Self::Pcie {
                gbps: p.host_link_gbps,
            },
            gbps => Self::NvLink { gbps },
        }
    }

    /// In a ring, each of the `ranks` sends and receives 2 (ranks − 1) / ranks of the `bytes`.
    pub(super) fn all_reduce_ns(self, bytes: f64, ranks: u32) -> f64 {
        let others = f64::from(ranks) - 1.0;
        let ring_ns = |gbps: f64| 2.0 * bytes * others / f64::from(ranks) / gbps;
        match (self, ranks) {
            (_, ..=1) => 0.0,
            // An engine's own kernel starts sooner, but reads all of every other rank's bytes.
            (Self::NvLink { gbps }, _) => {
                (4.65e3 + bytes * others / (0.57 * gbps)).min(17e3 + ring_ns(0.67 * gbps))
            }
            (Self::Pcie { gbps }, 2) => 6e3 + ring_ns(0.6 * gbps),
            // More than a pair go through the host.
            (Self::Pcie { gbps }, _) => 3.5e3 * f64::from(ranks) + ring_ns(0.4 * gbps),
        }
    }
}
