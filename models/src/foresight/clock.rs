//! The SM clock that a launch gets.
//!
//! Power goes as activity × f³, since the voltage follows the clock. A card that holds `f_dense`
//! with a pipe fully busy therefore holds `f_dense / ∛activity` at a lower activity.

use super::kernel::Kernel;
use super::network::{Group, PerStation, Station};
use crate::gpu::{Clocks, Gpu, Parameters};
use crate::quantity::{Cycles, Ghz};
use crate::work::{AsRun, SAME_CLOCK, TensorType};

/// A lock holds the clock this near to the base clock, and a power cap seldom does by chance.
const EXACT_LOCK: f64 = 0.002;
/// Of the GEMMs that the cap held back on an H100 and an H200, none drew more than this for its
/// activity, beside the usual for its type. A clock that needs more to explain it was locked.
const MAX_POWER_SCALE: f64 = 1.3;
/// Even light tensor work takes the clock down, but not below this share of its ceiling.
const TENSOR_DROOP_FLOOR: f64 = 0.85;
/// Heavy traffic alone takes a free-running clock down, but not below this share of its ceiling.
const DROOP_FLOOR: f64 = 0.94;

/// What the source's measured clock says about a launch.
#[derive(Debug, Clone, Copy)]
pub(super) struct Governor {
    /// The share of the time for which the busiest unit of the SMs was busy on the source.
    duty: f64,
    /// The launch's power for its activity, beside that of a dense GEMM.
    power_scale: f64,
    /// Whether it slows the clock of a card that has a lower one for tensor work.
    uses_tensor_clock: bool,
    /// The measured clock over the modelled one, where they are the same clock.
    skew: f64,
}

/// The load on the SMs of one configuration.
#[derive(Debug, Clone, Copy)]
pub(super) struct Activity {
    fp32: f64,
    tensor: f64,
}

impl Activity {
    /// Each pipe's use when the SMs' busiest unit is always busy. SMs outside a partition draw no
    /// power, so `powered_share` of the card's SMs is all that counts.
    pub(super) fn new(
        sm_cycles: &PerStation<Cycles>,
        powered_share: f64,
        tensor_power: f64,
    ) -> Self {
        let (_, busiest) = sm_cycles.max(Group::CORE);
        Self {
            fp32: sm_cycles[Station::Fp32] / busiest * powered_share,
            tensor: sm_cycles[Station::Tensor] / busiest * powered_share * tensor_power,
        }
    }

    fn capped_mhz(self, p: &Parameters, scale: f64) -> f64 {
        let cube = |dense_mhz: f64, activity: f64| dense_mhz.powi(3) / (activity * scale);
        cube(p.fp32_clock_mhz, self.fp32)
            .min(cube(p.tensor_clock_mhz, self.tensor))
            .cbrt()
    }
}

impl Governor {
    /// `source` is the card's description, and `ran` what the launch's counters say. Under a
    /// steady load the power cap would have held the clock `steady_slowdown` times lower.
    pub(super) fn new(
        kernel: &Kernel,
        source: &Parameters,
        ran: &AsRun,
        activity: Activity,
        duty: f64,
        steady_slowdown: Option<f64>,
    ) -> Self {
        let mhz = ran.sm_mhz / ran.drift;
        let off = |described_mhz: f64| (mhz / described_mhz - 1.0).abs();
        let mma = kernel.work.tensor.main_type();
        let is_slowed = mhz < source.tensor_boost_clock_mhz * (1.0 + SAME_CLOCK);
        let free = Self {
            uses_tensor_clock: is_slowed && mma.is_some_and(|kind| kind != TensorType::Fp64),
            duty: duty.min(1.0),
            power_scale: 1.0,
            skew: 1.0,
        };
        let capped_mhz = activity.capped_mhz(source, free.duty);
        let ceiling_mhz = free.ceiling_mhz(source);
        let scale_for = |mhz: f64| (capped_mhz / mhz).powi(3);
        // A launch that ran at a set clock shows only that the cap did not hold it lower.
        let held_at = |set_mhz: f64| Self {
            power_scale: scale_for(set_mhz).min(1.0),
            skew: ran.sm_mhz / set_mhz,
            ..free
        };
        let capped = Self {
            power_scale: scale_for(mhz),
            ..free
        };
        let (share, off_base) = (mhz / ceiling_mhz, off(source.base_clock_mhz));
        // Half of a card does not reach the power cap.
        let is_partition = 2 * kernel.work.sm_count <= source.sm_count;
        if let Some(slowdown) = steady_slowdown {
            Self {
                power_scale: scale_for(mhz / slowdown),
                ..free
            }
        } else if off(ceiling_mhz) < SAME_CLOCK
            || is_partition && mma.is_some() && share > TENSOR_DROOP_FLOOR
        {
            held_at(ceiling_mhz)
        } else if off_base < EXACT_LOCK {
            held_at(source.base_clock_mhz)
        } else if share < 1.0 && capped.power_scale < MAX_POWER_SCALE {
            capped
        } else if off_base < SAME_CLOCK {
            held_at(source.base_clock_mhz)
        } else if mma.is_some()
            && (TENSOR_DROOP_FLOOR..1.0).contains(&share)
            && capped_mhz.is_finite()
        {
            capped
        } else if (DROOP_FLOOR..1.0).contains(&share) {
            held_at(ceiling_mhz)
        } else {
            held_at(ran.sm_mhz)
        }
    }

    fn ceiling_mhz(&self, p: &Parameters) -> f64 {
        if self.uses_tensor_clock {
            p.boost_clock_mhz.min(p.tensor_boost_clock_mhz)
        } else {
            p.boost_clock_mhz
        }
    }

    pub(super) fn clock_ghz(
        &self,
        gpu: &Gpu,
        p: &Parameters,
        clocks: Clocks,
        activity: Activity,
    ) -> Ghz {
        if gpu.is_as_run {
            return Ghz::from_mhz(gpu.clock_mhz(Clocks::Boost));
        }
        let ceiling_mhz = match clocks {
            Clocks::Base => p.base_clock_mhz,
            Clocks::Boost => self.ceiling_mhz(p),
        };
        Ghz::from_mhz(
            ceiling_mhz.min(activity.capped_mhz(p, self.duty * self.power_scale)) * self.skew,
        )
    }
}
