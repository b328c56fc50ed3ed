//! One GPU at one clock, with every rate and latency in SM cycles.

use super::digest::Digest;
use super::opcode::{Kind, Pipe};
use crate::foresight::fitting;
use crate::gpu::{Clocks, ComputeCapability, Gpu, Parameters};
use crate::model::{Refusal, Target};
use crate::work::TensorType;
use crate::work::WARP;

// The constants below are in no GPU description. docs/methods.md tells where each comes from.

const SFU_LATENCY_CYCLES: f64 = 20.0;
/// A matrix instruction's latency is this, and a cycle for each so many FP16 operations: 16 cycles
/// for `m16n8k8` and 24 for `m16n8k16`.
const MATRIX_LATENCY_CYCLES: f64 = 8.0;
const MATRIX_OPERATIONS_PER_CYCLE: f64 = 256.0;
/// The share of Hopper's tensor rate that `mma.sync` reaches; only `wgmma` reaches all of it.
const HOPPER_WARP_MMA_SHARE: f64 = 0.63;
/// A result reaches its own pipe this much sooner than any other unit.
pub(super) const OTHER_PIPE_CYCLES: f64 = 1.0;
/// From a comparison to a branch that tests it.
pub(super) const PREDICATE_LATENCY_CYCLES: f64 = 13.0;
/// From a branch to the next instruction, if that follows it in the code and if it does not.
pub(super) const BRANCH_CYCLES: f64 = 5.0;
pub(super) const JUMP_CYCLES: f64 = 12.0;
/// From the last warp's arrival at a barrier to the next instruction.
pub(super) const BARRIER_CYCLES: f64 = 20.0;
/// From the end of one block to the start of the next in its place.
pub(super) const BLOCK_TURNAROUND_CYCLES: f64 = 300.0;
/// The backlog of the load/store path at which a warp has to wait before it issues more.
pub(super) const QUEUE_CYCLES: f64 = 32.0;
/// Fewer FP64 lanes than this make one narrow unit, which also does the 64-bit conversions.
const NARROW_FP64_LANES: f64 = 16.0;
/// The A100 and Hopper reach their FP16 rate only with `HFMA2` and `HFMA2.MMA` in turn.
const SPLIT_FP16_CODE: [u32; 2] = [80, 90];
const FP16_LANES_OF_ONE_PIPE: f64 = 128.0;
/// The smallest share of the L1 array that the driver gives to shared memory, and leaves to data.
const MIN_CARVE_OUT_BYTES: u64 = 8 << 10;

pub(super) struct Machine {
    pub p: Parameters,
    capability: ComputeCapability,
    pub clock_ghz: f64,
    /// The SMs that get a block.
    pub sms: u32,
    pub blocks_per_sm: u32,
    /// What the resident blocks' shared memory leaves of the L1 array.
    pub l1_bytes: f64,
    /// What L2 can send to these SMs, at the boost clock.
    pub l2_gbps: f64,
    /// The L2 clock as a share of what it is at the boost clock.
    l2_speed: f64,
    /// Whether the code and the GPU both have half of the FP16 rate in the tensor pipe.
    splits_fp16: bool,
}

/// The steps of the tensor core that one operation takes, against one on FP16.
fn steps(format: TensorType) -> f64 {
    match format {
        TensorType::Fp64 => 8.0,
        _ => format.packing().recip(),
    }
}

impl Machine {
    pub(super) fn new(
        digest: &Digest,
        target: &Target,
        fold: Option<usize>,
    ) -> Result<Self, Refusal> {
        let (gpu, block) = (target.gpu, digest.header.block_shape());
        let p = fold.map_or(gpu.parameters, |fold| fitted_without(gpu, fold));
        let blocks_per_sm = block.blocks_per_sm(gpu).map_err(|parameter| {
            Refusal::CannotRun(format!("one block needs a larger {parameter}"))
        })?;
        let shared_bytes = block.allocated_shared_bytes(gpu) * u64::from(blocks_per_sm);
        let carve_out = shared_bytes.next_multiple_of(MIN_CARVE_OUT_BYTES);
        let l1_bytes = (u64::from(p.l1_kib_per_sm) << 10).saturating_sub(carve_out);
        let mut kinds = digest.code.iter().map(|code| code.operation.kind);
        let mut clock_mhz = gpu.clock_mhz(target.clocks);
        if kinds.any(|kind| {
            matches!(
                kind,
                Kind::Matrix {
                    warpgroup: true,
                    ..
                }
            )
        }) {
            clock_mhz = clock_mhz.min(p.tensor_boost_clock_mhz);
        }
        Ok(Self {
            p,
            capability: gpu.compute_capability,
            clock_ghz: clock_mhz / 1e3,
            sms: digest.header.blocks().min(p.sm_count.into()) as u32,
            blocks_per_sm,
            l1_bytes: l1_bytes.max(MIN_CARVE_OUT_BYTES) as f64,
            splits_fp16: SPLIT_FP16_CODE.contains(&digest.header.binary_version)
                && p.fp16_lanes > FP16_LANES_OF_ONE_PIPE,
            l2_gbps: p.l2_gbps * gpu.crossbar_share(gpu.parameters.sm_count),
            l2_speed: match target.clocks {
                Clocks::Base => p.base_l2_clock_mhz / p.l2_clock_mhz,
                Clocks::Boost => 1.0,
            },
        })
    }

    /// The pipe that an instruction takes, for how many cycles, and the latency of its result.
    pub(super) fn execution(&self, kind: Kind) -> (Option<(Pipe, f64)>, f64) {
        let p = &self.p;
        let sub_cores = f64::from(p.schedulers_per_sm);
        match kind {
            Kind::Arithmetic { pipe, passes } => {
                let (lanes, latency) = match pipe {
                    Pipe::Fp32 => (p.fp32_lanes, p.alu_latency_cycles),
                    Pipe::Multiplier => (p.int_lanes.min(p.fp32_lanes), p.alu_latency_cycles),
                    // An FP16 instruction works on two values a thread.
                    Pipe::Fp16 if self.splits_fp16 => (p.fp16_lanes / 4.0, p.alu_latency_cycles),
                    Pipe::Fp16 => (p.fp16_lanes / 2.0, p.alu_latency_cycles),
                    Pipe::Fp64 => (p.fp64_lanes, p.fp64_latency_cycles),
                    Pipe::Sfu => (p.sfu_lanes, SFU_LATENCY_CYCLES),
                    Pipe::Int | Pipe::Tensor => (p.int_lanes, p.alu_latency_cycles),
                };
                let cycles = f64::from(passes) * WARP * sub_cores / lanes;
                (Some((pipe, cycles)), latency.max(cycles))
            }
            Kind::Matrix {
                format,
                operations,
                warpgroup,
            } => {
                let rate = self
                    .tensor_rate(format, warpgroup)
                    .unwrap_or_else(|| format.stand_in(p).1);
                let cycles = f64::from(operations) * sub_cores / rate;
                // A warpgroup's MMAs queue up behind each other with no wait for the result.
                let latency = if warpgroup {
                    1.0
                } else {
                    let as_fp16 = f64::from(operations) * steps(format);
                    MATRIX_LATENCY_CYCLES + cycles.max(as_fp16 / MATRIX_OPERATIONS_PER_CYCLE)
                };
                (Some((Pipe::Tensor, cycles)), latency)
            }
            Kind::HalfOnTensor => {
                let pipe = Pipe::Fp16;
                let (plain, latency) = self.execution(Kind::Arithmetic { pipe, passes: 1 });
                let pipe = if self.splits_fp16 { Pipe::Tensor } else { pipe };
                (plain.map(|(_, cycles)| (pipe, cycles)), latency)
            }
            Kind::WideConversion => {
                let is_narrow = p.fp64_lanes < NARROW_FP64_LANES;
                let pipe = if is_narrow { Pipe::Fp64 } else { Pipe::Sfu };
                self.execution(Kind::Arithmetic { pipe, passes: 1 })
            }
            Kind::SlowRead => (None, p.shared_latency_cycles),
            _ => (None, 1.0),
        }
    }

    /// An SM's tensor operations a cycle, if its tensor cores take `format`.
    fn tensor_rate(&self, format: TensorType, warpgroup: bool) -> Option<f64> {
        let rate = format.rate(&self.p);
        let held_back =
            self.capability.has_warpgroup_mma() && !warpgroup && format != TensorType::Fp64;
        (rate > 0.0).then_some(
            rate * if held_back {
                HOPPER_WARP_MMA_SHARE
            } else {
                1.0
            },
        )
    }

    /// What this GPU lacks to run the very instruction.
    pub(super) fn lacks(&self, kind: Kind) -> Option<&'static str> {
        match kind {
            Kind::Matrix {
                warpgroup: true, ..
            } if !self.capability.has_warpgroup_mma() => Some("no warpgroup MMA"),
            Kind::Matrix { format, .. } if self.tensor_rate(format, true).is_none() => {
                Some("no tensor cores for this type")
            }
            Kind::Memory(access) if access.bulk && self.capability < ComputeCapability::HOPPER => {
                Some("no tensor memory accelerator")
            }
            _ => None,
        }
    }

    pub(crate) fn cycles_per_l2_cycle(&self) -> f64 {
        self.clock_ghz * 1e3 / (self.p.l2_clock_mhz * self.l2_speed)
    }

    /// The cycles that `ns` at the boost clock become for something that runs on the L2 clock.
    fn beyond_sm(&self, ns: f64) -> f64 {
        ns / self.l2_speed * self.clock_ghz
    }

    pub(super) fn l2_latency_cycles(&self) -> f64 {
        let (p, in_sm) = (&self.p, self.p.sm_side_cycles());
        in_sm + self.beyond_sm((p.l2_latency_cycles - in_sm) * 1e3 / p.boost_clock_mhz)
    }

    /// What a miss in L2 adds to that. DRAM has a clock of its own.
    pub(super) fn miss_cycles(&self) -> f64 {
        let p = &self.p;
        (p.dram_latency_cycles - p.l2_latency_cycles) * 1e3 / p.boost_clock_mhz * self.clock_ghz
    }

    /// The least time between the starts of two blocks anywhere on the GPU.
    pub(crate) fn block_launch_cycles(&self) -> f64 {
        self.beyond_sm(self.p.block_launch_ns)
    }
}

/// Some of the catalog's figures are fitted to recorded times. A launch that is being scored gets
/// those that were fitted without its program's fold.
fn fitted_without(gpu: &Gpu, fold: usize) -> Parameters {
    let mut parameters = gpu.parameters;
    for (key, fit) in fitting::fits() {
        if let Some((owner, name)) = key.split_once('.')
            && owner == gpu.name
            && let Some(value) = gpu.parameters.get(name)
        {
            // A value that the factor takes out of its range stays as it is.
            let _ = parameters.set(name, value * fit.folds[fold] / fit.all);
        }
    }
    parameters
}
