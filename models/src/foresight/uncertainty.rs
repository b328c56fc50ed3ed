//! The 90% interval round a prediction.
//!
//! The logarithm of its ends' ratio to the prediction is a weighted sum of the ways in which the prediction reaches
//! beyond what was measured. The weights are fitted to cross-validated errors.

use super::code::FULL_SM_REGISTERS;
use super::fitted::Extrapolation;
use super::launch::{Body, Calibrated};
use super::network::{Group, Station};
use super::setting::Setting;
use crate::gpu::Gpu;
use crate::gpu::catalog::NINE;

/// Near |ln ratio| for a small change, and never above 2.
fn distance(a: f64, b: f64) -> f64 {
    2.0 * (a - b).abs() / (a + b).max(f64::MIN_POSITIVE)
}

impl Calibrated<'_> {
    /// In the order of [`EXTRAPOLATIONS`](super::fitted::EXTRAPOLATIONS).
    pub(super) fn extrapolation(
        &self,
        gpu: &Gpu,
        setting: &Setting,
        body: &Body,
        is_operator: bool,
    ) -> Extrapolation {
        let source = self.source.gpu;
        let change = distance(body.time_ns.0, self.body_ns.0);
        let architecture = f64::from(gpu.compute_capability != source.compute_capability);
        let is_other = gpu.name != source.name;
        let other_dram =
            f64::from(is_other || gpu.parameters.dram_gbps != source.parameters.dram_gbps);

        let (demand_ns, period_ns) = (&body.steady.network.demand_ns, body.steady.period_ns);
        let memory_load = (demand_ns.max(Group::MEMORY).1 / period_ns).min(1.0);
        let sm_load = (demand_ns.max(Group::IN_SM).1 / period_ns).min(1.0);
        let waiting = 1.0 - sm_load.max(memory_load);
        let (was, is) = (&self.at_source.traffic, &setting.traffic);
        let new_traffic = distance(is.dram_bytes().0, was.dram_bytes().0)
            + distance(is.l2_read_bytes.0, was.l2_read_bytes.0);
        let start_up_ns = self.kernel.work.duration_ns - self.body_ns;
        // By half of the SMs, memory has let go of a launch, and fewer hold no more surprises.
        let other_sms =
            distance(setting.placement.sms, self.at_source.placement.sms).min(distance(1.0, 2.0));

        let has_code = is_operator || self.builds.has_code(gpu.compute_capability);
        let unseen_code = architecture * f64::from(!has_code);
        // Compilers agree on the few registers that a full SM leaves a thread, and on little beyond.
        let registers = f64::from(self.kernel.work.block.registers_per_thread);
        let many_registers = (registers / f64::from(FULL_SM_REGISTERS) - 1.0).clamp(0.0, 1.0);
        [
            1.0,
            change,
            architecture,
            change * (setting.delay.loads / setting.delay.total()) * waiting,
            new_traffic * memory_load,
            change * self.kernel.scatter * memory_load,
            change * body.tail_share,
            f64::from(is_operator),
            start_up_ns / (start_up_ns + body.time_ns),
            f64::from(is_other && !NINE.contains(&&*gpu.name)),
            unseen_code * sm_load,
            unseen_code * many_registers * waiting,
            (1.0 - architecture) * f64::from(!self.is_probed) * other_sms,
            f64::from(is_other) * (demand_ns[Station::Tensor] / period_ns).min(1.0),
            other_dram * memory_load,
        ]
    }
}
