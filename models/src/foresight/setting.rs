//! What a launch becomes on one configuration: its placement, traffic, clock and delays.

use super::caches::Traffic;
use super::constants::Constants;
use super::kernel::Kernel;
use super::machine::{Card, has_narrow_fp64};
use super::network::PerStation;
use super::placement::Placement;
use super::queueing::Machine;
use crate::quantity::{Bytes, Cycles, Ghz, Ns};

/// A launch on one configuration, with all that a wave needs to be solved.
#[derive(Debug, Clone, Copy)]
pub(super) struct Setting {
    pub machine: Machine,
    pub placement: Placement,
    pub traffic: Traffic,
    pub delay: Delay,
    /// Times that a warp waits out a load's whole latency, for each profiled instruction.
    pub trips: f64,
    /// The distinct bytes that the launch writes.
    pub written_bytes: Bytes,
    /// A warp's time at barriers and its slot's idle time, over the rest.
    pub follow_ratio: f64,
}

/// What a warp waits for even on an empty GPU, for each instruction.
#[derive(Debug, Clone, Copy)]
pub(super) struct Delay {
    pub fixed: Ns,
    /// What the target's slower pipes add to dependent instructions.
    pub pipes: Ns,
    pub fetch: Ns,
    pub loads: Ns,
}

impl Delay {
    pub(super) fn total(&self) -> Ns {
        self.fixed + self.pipes + self.fetch + self.loads
    }
}

impl Card<'_> {
    pub(super) fn machine(
        &self,
        kernel: &Kernel,
        placement: &Placement,
        sm_cycles: &PerStation<Cycles>,
        traffic: &Traffic,
        clock_ghz: Ghz,
        c: &Constants,
    ) -> Machine {
        let shared_ns = self.shared_ns(kernel, traffic, c);
        let share = kernel.work.instructions.recip();
        Machine {
            demand_ns: PerStation::from_fn(|station| {
                (sm_cycles[station] / clock_ghz + shared_ns[station]) * share
            }),
            latencies: self.latencies(kernel, traffic, clock_ghz, c),
            clock_ghz,
            schedulers: self.parameters.schedulers_per_sm.into(),
            narrow_fp64: has_narrow_fp64(&self.parameters),
            sm_launch_ns: placement.launch_cycles() * kernel.work.blocks / clock_ghz * share,
        }
    }
}
