//! The time of one forward pass: its kernels, their start-up, its collectives and its host.

use super::decoder::VALUE_BYTES;
use super::kernels::Kernels;
use super::layout::Link;
use super::library::{OPERATORS, Rates};
use super::pass::Pass;
use super::{DataType, Decoder, Engine};

/// Four GEMMs, two norms, the rotary embedding, the KV store, the activation, and attention
/// with the kernel that joins its splits.
const KERNELS_PER_LAYER: f64 = 11.0;
/// What experts add: the router, its choice, the sorting of tokens and the sum of their results.
pub(super) const ROUTING_KERNELS: f64 = 4.0;
/// What GEMMs in a narrow type add, to narrow attention's output. vLLM narrows the others as it makes them.
const NARROWING_KERNELS: f64 = 1.0;
/// What latent attention adds: two norms, and the GEMMs that expand its queries and results.
const LATENT_KERNELS: f64 = 5.0;
/// A norm over all heads of the queries, and one of the keys. Those of single heads are compiled
/// into the rotary embedding's kernels.
const QK_NORM_KERNELS: f64 = 2.0;
/// What a kernel in a CUDA graph takes beyond its start-up and its streaming: a gap of 0.5 µs, and
/// the filling and draining of its pipeline. It matches this project's Llama-3-8B decode steps.
const GRAPH_GAP_NS: f64 = 2100.0;

pub(super) fn start_up_ns(kernels: f64, rates: &Rates) -> f64 {
    kernels * (rates.parameters.launch_overhead_ns + GRAPH_GAP_NS)
}

/// Where the time of one pass goes.
#[derive(Debug, Clone, Copy)]
pub(super) struct PassTime {
    pub operators_ns: [f64; OPERATORS],
    /// The kernels' start-up, and the gaps between them.
    pub start_up_ns: f64,
    pub collectives_ns: f64,
    pub host_ns: f64,
}

impl PassTime {
    pub(super) fn total_ns(&self) -> f64 {
        self.operators_ns.iter().sum::<f64>()
            + self.start_up_ns
            + self.collectives_ns
            + self.host_ns
    }
}

impl Pass {
    /// A pass goes through a pipeline's stages in turn. An engine could overlap passes, but the
    /// published times of vLLM with two stages show no overlap.
    pub(super) fn time(&self, decoder: &Decoder, engine: &Engine, rates: &Rates) -> PassTime {
        let (layout, host, layers) = (engine.layout, &engine.host, f64::from(decoder.layers));
        let own = self.split(layout.copies());
        let dense = decoder.precision.dense;
        let is_narrow =
            dense != DataType::Bf16 && decoder.precision.speed(dense, &rates.parameters).is_some();
        let layer_kernels = KERNELS_PER_LAYER
            + decoder.latent.map_or(0.0, |_| LATENT_KERNELS)
            + f64::from(decoder.has_qk_norms) * QK_NORM_KERNELS
            + f64::from(is_narrow) * NARROWING_KERNELS;
        let expert_layers = decoder.experts.map_or(0, |experts| experts.layers);
        let kernels = layers * layer_kernels + f64::from(expert_layers) * ROUTING_KERNELS;

        // Attention and the MLP each end in an all-reduce. Gathering the tokens for all experts and
        // scattering the results move as much as one.
        let reduce_ns = |pass: &Self, ranks| {
            let bytes = pass.tokens() * f64::from(decoder.hidden) * VALUE_BYTES;
            Link::of(&rates.parameters).all_reduce_ns(bytes, ranks)
        };
        let mut time = PassTime {
            operators_ns: Kernels::times_ns(decoder, layout, rates, &own, self.tokens()),
            start_up_ns: start_up_ns(kernels, rates),
            collectives_ns: layers
                * (reduce_ns(&own, layout.tp) + reduce_ns(self, layout.stage_gpus()))
                + f64::from(layout.pp - 1) * reduce_ns(&own, 2),
            host_ns: 0.0,
        };
        let launching_ns = if self.is_decode() {
            host.batch.step_ns + own.requests() * host.batch.step_request_ns
        } else {
            layers * host.prompt_layer_ns
        };
        time.host_ns = (launching_ns - time.total_ns()).max(0.0)
            + host.pass_ns
            + self.requests() * host.request_ns
            + self.prompts_ended * host.batch.admission_ns
            + self.decode_attended * host.cached_token_ns;
        time
    }
}
