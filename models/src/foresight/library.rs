//! GEMMs on another card, where a library would not launch the kernel that was profiled.

use super::kernel::{Matrix, TILE_BYTES};
use super::launch::Calibrated;
use super::network::{Group, Station};
use super::setting::Setting;
use crate::gpu::{Gpu, Parameters};
use crate::quantity::{Gbps, Ns};

/// A GEMM that keeps DRAM busy for more of its time than this is bound by it.
const STREAMING_LOAD: f64 = 0.6;

/// Attention's exponentials keep their pipe busy for more than this share of the tensor cores' time.
const SOFTMAX_SHARE: f64 = 0.1;

fn streaming_gbps(p: &Parameters) -> Gbps {
    Gbps(p.dram_gbps * p.dram_efficiency)
}

impl Calibrated<'_> {
    /// Why the time on `gpu` is that of the operation and not of this kernel, if it is.
    pub(super) fn operator_level(&self, gpu: &Gpu) -> Option<&'static str> {
        let (kernel, capability) = (&self.kernel, gpu.compute_capability);
        if let Some(label) = kernel.work.tensor.missing_type(gpu) {
            Some(label)
        } else if self.lacks_instruction(gpu) {
            Some(
                match self.source.gpu.compute_capability.has_warpgroup_mma() {
                    true => "the target has no wgmma",
                    false => "the target has no tcgen05",
                },
            )
        } else if (kernel.uses_tma || kernel.cluster_blocks > 1) && !capability.has_clusters() {
            Some("the target has no clusters or TMA")
        } else if kernel.work.block.blocks_per_sm(gpu).is_err() {
            Some("the target needs smaller tiles")
        } else if self.is_retiled_for(gpu) || self.has_own_kernel(gpu) {
            Some("libraries tile a GEMM anew for each architecture")
        } else {
            None
        }
    }

    fn lacks_instruction(&self, gpu: &Gpu) -> bool {
        let instruction = |gpu: &Gpu| gpu.compute_capability.asynchronous_mma();
        self.kernel.matrix == Matrix::Asynchronous
            && instruction(gpu) != instruction(self.source.gpu)
    }

    /// Whether a library has a kernel for `gpu`'s own tensor cores, which would keep them as busy: for
    /// attention on any other generation, and for a GEMM where `gpu` feeds them in a new way.
    fn has_own_kernel(&self, gpu: &Gpu) -> bool {
        let instruction = |gpu: &Gpu| gpu.compute_capability.asynchronous_mma();
        let demand_ns = &self.at_source.machine.demand_ns;
        let is_attention = self.kernel.matrix == Matrix::Asynchronous
            && demand_ns[Station::Sfu] > SOFTMAX_SHARE * demand_ns[Station::Tensor]
            && demand_ns[Station::Tensor] > demand_ns[Station::Dram] * self.at_source.placement.sms;
        (is_attention || self.kernel.is_dense_gemm && instruction(gpu).is_some())
            && instruction(gpu) != instruction(self.source.gpu)
    }

    fn is_retiled_for(&self, gpu: &Gpu) -> bool {
        self.kernel.matrix == Matrix::Fp32
            && gpu.compute_capability != self.source.gpu.compute_capability
    }

    /// The time, less start-up, of the GEMM that a library would launch on `gpu`, given that
    /// of the profiled kernel there; and the unit that then limits it, if another does.
    pub(crate) fn library_body(
        &self,
        gpu: &Gpu,
        setting: &Setting,
        kernel_ns: Ns,
    ) -> (Ns, Option<Station>) {
        let (work, c, p) = (&self.kernel.work, &self.tuning.constants, &gpu.parameters);
        let sms = f64::from(p.sm_count);
        let pipe_ns = |setting: &Setting, pipe, sms: f64| {
            setting.machine.demand_ns[pipe] * work.instructions / sms
        };
        if self.is_retiled_for(gpu) {
            // The profiled kernel's tiles and waves are not the target's, so the network has nothing
            // to solve. Multiply-adds limit it, or the issue slots where they could take them all.
            let busiest_ns = |setting, sms| {
                pipe_ns(setting, Station::Fp32, sms).max(pipe_ns(setting, Station::Issue, sms))
            };
            let on_source = busiest_ns(&self.at_source, work.sm_count.into()) / self.body_ns;
            let efficiency =
                c.library_efficiency * (on_source / c.library_efficiency).powf(c.shape_persistence);
            let fp32_ns = busiest_ns(setting, sms) / efficiency.min(1.0);
            let dram_ns = self.at_source.traffic.dram_bytes() / streaming_gbps(p);
            return if fp32_ns > dram_ns {
                (fp32_ns, Some(Station::Fp32))
            } else {
                (dram_ns, Some(Station::Dram))
            };
        }
        let tensor_ns = pipe_ns(setting, Station::Tensor, sms) / c.library_efficiency.min(1.0);
        let (source, source_sms) = (&self.source.parameters, work.sm_count.into());
        let source_tensor_ns = pipe_ns(&self.at_source, Station::Tensor, source_sms);
        if self.has_own_kernel(gpu) {
            let busiest = |setting: &Setting, sms| {
                let demand_ns = &setting.machine.demand_ns;
                let (pipe, most_ns) = demand_ns.max(Group::ARITHMETIC);
                let is_softmax = demand_ns[Station::Sfu] > most_ns;
                let pipe = if is_softmax { Station::Sfu } else { pipe };
                (pipe, pipe_ns(setting, pipe, sms))
            };
            let ((pipe, busy_ns), (_, was_ns)) =
                (busiest(setting, sms), busiest(&self.at_source, source_sms));
            let dram_ns = self.at_source.traffic.dram_bytes() / streaming_gbps(p);
            return slower(pipe, busy_ns * (self.body_ns / was_ns), dram_ns);
        }
        if self.lacks_instruction(gpu) {
            // A GEMM that streams its weights does so with any tiling, as near to DRAM's speed.
            let dram_ns = self.at_source.traffic.dram_bytes() / streaming_gbps(source);
            if dram_ns > source_tensor_ns.max(STREAMING_LOAD * self.body_ns) {
                let dram_ns = dram_ns * (streaming_gbps(source) / streaming_gbps(p))
                    + (self.body_ns - dram_ns).or_zero();
                // Where the target lacks the type, another pipe has the arithmetic.
                let (pipe, busiest_ns) = setting.machine.demand_ns.max(Group::ARITHMETIC);
                let busiest_ns =
                    busiest_ns * work.instructions / sms / c.library_efficiency.min(1.0);
                return slower(pipe, busiest_ns, dram_ns);
            }
        }
        let is_persistent = work.blocks == f64::from(self.source.gpu.physical_sm_count);
        if is_persistent && p.sm_count == gpu.physical_sm_count {
            // A persistent grid deals out whole tiles: on average the last SM ends half a tile late.
            let tiles = (work.l2_write_bytes / TILE_BYTES).max(work.blocks);
            let dealt = |tensor_ns: Ns, sms: f64| tensor_ns * (1.0 + 0.5 * sms / tiles);
            let on_source_ns = source_tensor_ns / c.library_efficiency.min(1.0);
            let excess_ns = (dealt(on_source_ns, source_sms) - self.body_ns).or_zero();
            return (kernel_ns.max(dealt(tensor_ns, sms) - excess_ns), None);
        }
        (kernel_ns, None)
    }
}

/// Arithmetic and DRAM overlap, but not wholly where they take about as long.
fn slower(pipe: Station, pipe_ns: Ns, dram_ns: Ns) -> (Ns, Option<Station>) {
    let station = if dram_ns > pipe_ns {
        Station::Dram
    } else {
        pipe
    };
    let time_ns = Ns((dram_ns.0.powi(4) + pipe_ns.0.powi(4)).sqrt().sqrt());
    (time_ns, Some(station))
}
