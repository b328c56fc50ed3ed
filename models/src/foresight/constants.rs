//! The numbers in the model that are not properties of one GPU, and that are fitted.

use crate::gpu::Parameters;

/// A number that is fitted: where the fit starts, and how far it is expected to move.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Prior {
    /// Its key in [`Values`](super::fitting::Values).
    pub name: &'static str,
    /// Where the fit starts.
    pub start: f64,
    /// The standard deviation of the logarithm of the value.
    pub spread: f64,
}

macro_rules! constants {
    ($($(#[doc = $doc:literal])+ $name:ident = $start:literal +- $spread:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(super) struct Constants {
            $($(#[doc = $doc])+ pub $name: f64,)*
        }

        impl Constants {
            pub(crate) const PRIORS: &[Prior] = &[$(Prior { name: stringify!($name), start: $start, spread: $spread },)*];

            /// Takes each constant from `value`, which is given its name, or else from its prior.
            pub(super) fn new(value: impl Fn(&str) -> Option<f64>) -> Self {
                Self { $($name: value(stringify!($name)).unwrap_or($start),)* }
            }
        }
    };
}

constants! {
    /// The wait that one warp ahead causes at a pipe, in service times: 1 for random service.
    pipe_burst = 1.0 +- 1.0,
    /// The same at the units that an SM's schedulers share.
    unit_burst = 1.0 +- 1.0,
    /// The same on the way to memory, over the square root of the SM's warps, whose bursts add up.
    memory_burst = 0.25 +- 1.0,
    /// The share by which a load's latency grows when the L2's slices are half busy.
    l2_knee = 0.1 +- 1.0,
    /// The same for DRAM, and for an SM's port. It starts from `calibrate`'s curve on an H100.
    dram_knee = 0.08 +- 0.3,
    /// A measured queue counts against the modelled one once it holds about this many warps.
    queue_trust_warps = 1.0 +- 1.0,
    /// The most by which a launch's measured queues scale the modelled ones.
    max_queue_scale = 2.0 +- 0.5,
    /// Loads of 4 bytes that a thread of 32 registers keeps in flight, where the profile cannot tell.
    loads_in_flight = 3.0 +- 1.0,
    /// A warp waits for the slowest of this many independent accesses.
    accesses_awaited = 2.0 +- 0.7,
    /// Cycles for which a slot stays empty between two blocks.
    block_gap_cycles = 600.0 +- 1.0,
    /// The share of empty slots in a one-wave launch that further blocks would have filled.
    drain_share = 0.7 +- 0.5,
    /// The share of a slower pipe's longer latency that a warp cannot hide behind its other instructions.
    pipe_exposure = 0.5 +- 0.7,
    /// The share of their datasheet rate that the two FP64 lanes of a graphics SM sustain.
    narrow_fp64_efficiency = 0.9 +- 0.2,
    /// The share of Hopper's address-unit work that is left where constants are plain operands.
    address_share_before_hopper = 0.4 +- 1.0,
    /// The share of dispatch stalls that cost the scheduler a cycle.
    dispatch_share = 0.2 +- 1.0,
    /// What a written byte takes of the L2's bandwidth, beside a byte that is read.
    l2_write_weight = 0.7 +- 0.5,
    /// The exponent on (slots / blocks) by which earlier blocks fill a last wave that is partly empty.
    wave_overlap = 0.3 +- 0.7,
    /// The wait of each warp of the first wave for cold instructions and constants, in DRAM latencies.
    cold_start_misses = 3.0 +- 1.0,
    /// How much more a wait in a shared queue holds up a block's other warps than any other wait.
    queue_skew = 1.5 +- 0.7,
    /// The exponent on (full / counted load) that gives a shared unit's load when all stalls are its backlog.
    backlog_stretch = 0.5 +- 0.7,
    /// The exponent with which the loads in flight grow with a thread's registers.
    flight_by_registers = 0.7 +- 0.7,
    /// The share of the latency of shared memory and special functions that shows while memory is saturated.
    short_exposure = 0.5 +- 1.0,
    /// The time for which memory is idle as a launch starts and ends, in DRAM latencies.
    ramp_latencies = 2.0 +- 0.7,
    /// The most that a load's trip takes on an idle GPU, in modelled latencies.
    latency_slack = 2.0 +- 0.5,
    /// The share of the queueing in memory that a kernel feels when TMA fetches ahead for it.
    prefetched_queue_share = 0.2 +- 1.0,
    /// How fast the norm that joins a launch's waves and its tail rises from 1 with the tail's share.
    tail_hiding = 3.0 +- 1.0,
    /// The share of Hopper's instructions outside the pipes that is left where constants are operands.
    overhead_before_hopper = 0.8 +- 0.3,
    /// The share of their peak that the L2's slices sustain.
    l2_efficiency = 0.9 +- 0.1,
    /// The same for the hottest slice, whose requests are for a few lines and wait for each other.
    hot_slice_efficiency = 0.55 +- 0.2,
    /// The exponent with which a pattern's loss at a shared unit recurs on another architecture.
    stretch_persistence = 0.7 +- 0.7,
    /// Lines that an uncoalesced warp keeps in L1, for each sector of one load.
    line_reach = 0.7 +- 0.5,
    /// L2 sectors a tag lookup at and above which accesses count as contiguous.
    contiguous_sectors = 1.8 +- 0.2,
    /// Reuse distance in L1, as a share of the bytes that resident blocks read.
    l1_reach = 1.0 +- 1.0,
    /// Reuse distance in L2, as a share of the bytes that resident blocks touch.
    l2_reach = 1.0 +- 1.0,
    /// L2's hits at that distance, for each hit at a short one.
    l2_far_hits = 1.0 +- 1.0,
    /// The exponent on the repeated reads that a roomier L2 can save.
    l2_recovery = 0.5 +- 1.0,
    /// The share of its busiest pipe, or of the issue slots, that a library's GEMM reaches.
    library_efficiency = 0.95 +- 0.03,
    /// The exponent with which a shape's inefficiency on the source recurs with another tiling.
    shape_persistence = 0.5 +- 0.3,
}

macro_rules! adjustments {
    ($($name:ident,)*) => {
        /// Factors on those of a catalog GPU's parameters that can be fitted.
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(super) struct Adjustments {
            $($name: f64,)*
        }

        impl Adjustments {
            /// Takes each factor from `factor`, which is given the parameter's name.
            pub(super) fn new(factor: impl Fn(&str) -> f64) -> Self {
                Self { $($name: factor(stringify!($name)),)* }
            }

            pub(super) fn apply(&self, parameters: &mut Parameters) {
                $(parameters.$name *= self.$name;)*
            }
        }
    };
}

adjustments! {
    fp32_clock_mhz,
    sm_read_bytes_per_cycle,
    sm_write_bytes_per_cycle,
    dram_efficiency,
    dram_turnaround_loss,
    dram_latency_cycles,
}
