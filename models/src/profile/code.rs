//! What a kernel's machine code for one architecture holds and does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::gpu::ComputeCapability;

/// A kernel as it was compiled for one architecture.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Code {
    /// 8.6 for `sm_86`.
    pub architecture: ComputeCapability,
    /// For each thread.
    pub registers: u32,
    /// For each thread: spilled registers, and arrays that are indexed at run time.
    pub stack_bytes: u32,
    /// Static, for each block.
    pub shared_bytes: u32,
    /// Its instructions, those in a loop counted [`LOOP_TRIPS`](Self::LOOP_TRIPS) times.
    pub mix: BTreeMap<Class, f64>,
}

/// Instructions that one unit executes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// Additions, multiplications and multiply-adds.
    Fp32,
    /// Integer multiplications, and the moves that the compiler makes of them.
    Imad,
    /// Other integer work, comparisons, and conversions at full rate.
    Alu,
    /// Pairs of 16-bit values.
    Fp16,
    /// Arithmetic and comparisons.
    Fp64,
    /// Special functions and other conversions.
    Sfu,
    /// Conversions to and from 64 bits.
    Convert64,
    /// MMAs.
    Tensor,
    /// Loads of constants into a thread's registers.
    Constant,
    /// Shared memory and shuffles.
    Shared,
    /// Global memory and textures.
    Global,
    /// Loads from the stack.
    LocalLoad,
    /// Stores to it.
    LocalStore,
    /// Branches, barriers and the uniform datapath.
    Other,
}

impl Code {
    /// How often a loop is taken to run, which machine code does not say.
    pub const LOOP_TRIPS: f64 = 16.0;

    /// With no instructions.
    pub fn new(
        architecture: ComputeCapability,
        registers: u32,
        stack_bytes: u32,
        shared_bytes: u32,
    ) -> Self {
        Self {
            architecture,
            registers,
            stack_bytes,
            shared_bytes,
            mix: BTreeMap::new(),
        }
    }

    /// Whether a card of `capability` can run it: one of its generation that is no older.
    pub fn runs_on(&self, capability: ComputeCapability) -> bool {
        self.architecture.major == capability.major && self.architecture <= capability
    }

    /// Whether it only traps or complains, as a kernel does that is compiled for an architecture which
    /// it does not support.
    fn is_stub(&self) -> bool {
        const MOST_INSTRUCTIONS: f64 = 64.0;
        !self.mix.contains_key(&Class::Global)
            && (1.0..MOST_INSTRUCTIONS).contains(&self.mix.values().sum::<f64>())
    }

    /// The one of `codes` that the driver would load on a card of `capability`, unless that is a stub.
    pub fn chosen(codes: &[Self], capability: ComputeCapability) -> Option<&Self> {
        let fitting = codes
            .iter()
            .filter(|code| code.runs_on(capability) && !code.is_stub());
        fitting.max_by_key(|code| code.architecture)
    }
}
