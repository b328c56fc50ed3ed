//! A GPU description in the terms that both simulators share. GCoM's core is modelled on
//! Accel-Sim's, so the same allowances hold for both.

use std::ops::Deref;

use foresight_models::gpu::{Clocks, Gpu, Parameters};
use foresight_models::model::Target;
use foresight_models::occupancy::THREADS_PER_WARP;

pub(super) const LINE_BYTES: u32 = 128;
pub(super) const SECTOR_BYTES: u32 = 32;
pub(super) const SLICES_PER_CHANNEL: u32 = 2;

// What Accel-Sim's pipeline adds to a configured latency, from traces of dependent instructions.
const OPERAND_CYCLES: f64 = 5.0;
const L1_PIPELINE_CYCLES: f64 = 4.0;

// Latencies that our descriptions lack, as in Accel-Sim's tuned Turing and Ampere configurations.
const SFU_LATENCY_CYCLES: u32 = 21;
const BRANCH: Unit = Unit::new(4, 4);
const TEXTURE: Unit = Unit::new(200, 4);
const UNIFORM: Unit = Unit::new(4, 1);
/// Those configurations allow 3 to 4 missing sectors for each KiB of L1.
const L1_MISSES_PER_KIB: u32 = 3;

/// A stream reaches at least this share of the pins' bandwidth on a card without that.
const PLAIN_DRAM_EFFICIENCY: f64 = 0.93;

/// One scheduler's execution unit, in cycles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Unit {
    pub latency: u32,
    /// Between two warp instructions. It is never above the latency.
    pub interval: u32,
}

impl Unit {
    const fn new(latency: u32, interval: u32) -> Self {
        Self {
            latency: if latency > interval {
                latency
            } else {
                interval
            },
            interval,
        }
    }
}

/// A target's parameters, and what follows from them.
#[derive(Clone, Copy)]
pub(super) struct Machine<'a> {
    parameters: &'a Parameters,
    pub clock_mhz: f64,
    /// The architecture that the traced code was compiled for, such as 90.
    binary_version: Option<u32>,
    pub is_turing: bool,
    /// The L2's peak bandwidth over what a kernel reads from it.
    l2_headroom: f64,
}

impl Deref for Machine<'_> {
    type Target = Parameters;

    fn deref(&self) -> &Parameters {
        self.parameters
    }
}

impl<'a> Machine<'a> {
    pub(super) fn new(target: &Target<'a>, binary_version: Option<u32>) -> Self {
        Self {
            parameters: &target.gpu.parameters,
            clock_mhz: target.gpu.clock_mhz(target.clocks),
            binary_version,
            is_turing: sm_version(target.gpu) == 75,
            l2_headroom: 1.0,
        }
    }

    /// This machine and the `card` of a tuned configuration, which runs its own code. The authors
    /// give L2 its peak of a sector a cycle from each slice, and let the queues take their part.
    pub(super) fn beside(&self, card: &'a Gpu) -> [Self; 2] {
        let p = &card.parameters;
        let peak_gbps = f64::from(p.l2_slices * SECTOR_BYTES) * p.boost_clock_mhz / 1e3;
        let l2_headroom = peak_gbps / p.l2_gbps;
        let card = Self::new(&Target::new(card, Clocks::Boost), Some(sm_version(card)));
        [*self, card].map(|machine| Self {
            l2_headroom,
            ..machine
        })
    }

    /// Whether FP64 has pipes as wide as a data-centre chip's.
    pub(super) fn has_wide_fp64(&self) -> bool {
        self.fp64_lanes >= 16.0
    }

    /// The L2 and the crossbar slow down with the SMs; DRAM does not.
    fn slowdown(&self) -> f64 {
        self.clock_mhz / self.boost_clock_mhz
    }

    pub(super) fn l2_read_gbps(&self) -> f64 {
        self.l2_gbps * self.slowdown() * self.l2_headroom
    }

    /// The pins' bandwidth, less what a card loses that keeps its error-correcting codes among
    /// its data. Neither simulator knows of that.
    pub(super) fn usable_dram_gbps(&self) -> f64 {
        self.dram_gbps * (self.dram_efficiency / PLAIN_DRAM_EFFICIENCY).min(1.0)
    }

    pub(super) fn threads_per_sm(&self) -> u32 {
        self.max_warps_per_sm * THREADS_PER_WARP
    }

    /// A unit that does `work` for each instruction, at `rate` a cycle over the whole SM.
    fn unit(&self, work: f64, rate: f64, dependent_cycles: f64) -> Unit {
        let interval = work * f64::from(self.schedulers_per_sm) / rate;
        Unit::new(cycles(dependent_cycles - OPERAND_CYCLES), cycles(interval))
    }

    fn lanes(&self, lanes: f64, dependent_cycles: f64) -> Unit {
        self.unit(THREADS_PER_WARP.into(), lanes, dependent_cycles)
    }

    pub(super) fn integer(&self) -> Unit {
        self.lanes(self.int_lanes, self.alu_latency_cycles)
    }

    pub(super) fn fp32(&self) -> Unit {
        self.lanes(self.fp32_lanes, self.alu_latency_cycles)
    }

    pub(super) fn fp64(&self) -> Unit {
        self.lanes(self.fp64_lanes, self.fp64_latency_cycles)
    }

    pub(super) fn sfu(&self) -> Unit {
        Unit::new(SFU_LATENCY_CYCLES, self.lanes(self.sfu_lanes, 0.0).interval)
    }

    /// The simulators know one kind of tensor instruction, so it is the traced code's usual one.
    fn tensor(&self) -> Unit {
        // FLOPs and dependent cycles of a step of HMMA.884, of HMMA.1688 and of HMMA.16816.
        let (flops, dependent_cycles) = match self.binary_version {
            Some(..75) => (512.0, 7.0),
            Some(75..80) => (2048.0, 21.0),
            _ => (4096.0, 33.0),
        };
        // With no tensor cores the FP32 lanes do the work.
        let rate = self.tensor_fp16_flops.max(2.0 * self.fp32_lanes);
        self.unit(flops, rate, dependent_cycles)
    }

    /// The unit after those, on which Accel-Sim 2 runs `wgmma`, for code that can have it. Its
    /// authors' H200 has a latency of 128 cycles and an interval of 32, at 4096 FLOPs a cycle.
    pub(super) fn warpgroup_unit(&self) -> Option<(&'static str, Unit)> {
        let slowdown = 4096.0 / self.tensor_fp16_flops.max(2.0 * self.fp32_lanes);
        // Its pipelines are at most 512 stages deep.
        let scaled = |at_4096: f64| cycles(at_4096 * slowdown).min(511);
        let unit = Unit::new(scaled(128.0), scaled(32.0));
        (self.binary_version == Some(90)).then_some(("GMMA", unit))
    }

    /// The units that the simulators' opcode tables number from 1.
    pub(super) fn specialised_units(&self) -> [(&'static str, Unit); 4] {
        [
            ("BRA", BRANCH),
            ("TEX", TEXTURE),
            ("TENSOR", self.tensor()),
            ("UDP", UNIFORM),
        ]
    }

    pub(super) fn shared_cycles(&self) -> u32 {
        // Accel-Sim needs two stages at least.
        cycles(self.shared_latency_cycles - OPERAND_CYCLES).max(2)
    }

    pub(super) fn l1_cycles(&self) -> u32 {
        cycles(self.l1_latency_cycles - L1_PIPELINE_CYCLES)
    }

    /// What a miss in L1 adds to a load.
    pub(super) fn l2_extra_cycles(&self) -> f64 {
        self.l2_latency_cycles - self.l1_latency_cycles
    }

    /// What a miss in L2 adds to that.
    pub(super) fn dram_extra_cycles(&self) -> f64 {
        (self.dram_latency_cycles - self.l2_latency_cycles) * self.slowdown()
    }

    pub(super) fn l1_misses_in_flight(&self) -> u32 {
        self.l1_kib_per_sm * L1_MISSES_PER_KIB
    }

    pub(super) fn l1_ways(&self, sets: u32) -> u32 {
        (self.l1_kib_per_sm * 1024 / LINE_BYTES / sets).max(1)
    }

    /// The sets and ways of each of `slices` L2 slices, with 16 to 32 ways.
    pub(super) fn l2_shape(&self, slices: u32) -> (u32, u32) {
        let lines = self.l2_mib * f64::from(1 << 20) / f64::from(LINE_BYTES * slices);
        let sets = 1 << ((lines / 16.0) as u32).max(1).ilog2();
        (sets, cycles(lines / f64::from(sets)))
    }
}

/// 86 for compute capability 8.6.
fn sm_version(gpu: &Gpu) -> u32 {
    gpu.compute_capability.major * 10 + gpu.compute_capability.minor
}

/// The nearest whole number, and at least 1.
pub(super) fn cycles(value: f64) -> u32 {
    (value.round() as u32).max(1)
}

/// `values` with commas between them.
pub(super) fn list(values: impl IntoIterator<Item = u32>) -> String {
    let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    values.join(",")
}
