//! The time of one forward pass: its kernels, their start-up, its collectives and its host.

use super::decoder::VALUE_BYTES;
use super::kernels::Kernels;
use super::layout::Link;
use super::library::{OPERATORS, Rates};
use super::{Decoder, Engine};

/// Four GEMMs, two norms, the rotary embedding, the KV store, the activation, and attention
/// with the kernel that joins its splits.
const KERNELS_PER_LAYER: f64 = 11.0;
/// What experts add: the router, its choice, the sorting of tokens and the sum of their results.
const ROUTING_KERNELS: f64 = 4.0;
/// What latent attention adds: two norms, and the GEMMs that expand its queries and results.
const LATENT_KERNELS: f64 = 5.0;
/// A norm of the queries, and one of the keys.
const HEAD_NORM_KERNELS: f64 = 2.0;
/// What a kernel in a CUDA graph takes beyond its start-up and its streaming: a gap of 0.5 µs, and
/// the filling and draining of its pipeline. It matches this project's Llama-3-8B decode steps.
const GRAPH_GAP_NS: f64 = 2200.0;

/// One forward pass, or the mean of several that are alike. Keys are those of the mean layer.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Pass {
    /// The requests that decode a token in it, and the keys that they attend to together.
    pub decoding: f64,
    pub decode_attended: f64,
    /// The prompts that it has a part of, and those that it ends.
    pub prompts: f64,
    pub prompts_ended: f64,
    /// Their tokens in it, and the keys that those attend to together.
    pub prompt_tokens: f64,
    pub prompt_attended: f64,
}

/// Consecutive passes over the same requests.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stretch {
    pub passes: f64,
    pub mean: Pass,
    /// The requests that get their first token from it.
    pub first_tokens: f64,
}

impl Stretch {
    pub(super) fn merge(&mut self, other: &Self) {
        self.passes += other.passes;
        let share = other.passes / self.passes;
        self.mean = self
            .mean
            .with(&other.mean, |own, other| own + share * (other - own));
    }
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
    pub(super) fn is_decode(&self) -> bool {
        self.prompt_tokens == 0.0
    }

    pub(super) fn tokens(&self) -> f64 {
        self.decoding + self.prompt_tokens
    }

    /// The requests that get a token from it.
    pub(super) fn requests(&self) -> f64 {
        self.decoding + self.prompts_ended
    }

    fn with(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            decoding: combine(self.decoding, other.decoding),
            decode_attended: combine(self.decode_attended, other.decode_attended),
            prompts: combine(self.prompts, other.prompts),
            prompts_ended: combine(self.prompts_ended, other.prompts_ended),
            prompt_tokens: combine(self.prompt_tokens, other.prompt_tokens),
            prompt_attended: combine(self.prompt_attended, other.prompt_attended),
        }
    }

    /// The largest part when up to `ways` parts run side by side. A request goes whole to one.
    fn split(&self, ways: f64) -> Self {
        let part = |requests: f64| ways.min(requests).max(1.0);
        let [decodes, prompts] = [self.decoding, self.prompts].map(part);
        let parts = Self {
            decoding: decodes,
            decode_attended: decodes,
            prompts,
            prompts_ended: prompts,
            prompt_tokens: prompts,
            prompt_attended: prompts,
        };
        self.with(&parts, |all, parts| all / parts)
    }

    /// A pass goes through a pipeline's stages in turn. An engine could overlap passes, but the
    /// published times of vLLM with two stages show no overlap.
    pub(super) fn time(&self, decoder: &Decoder, engine: &Engine, rates: &Rates) -> PassTime {
        let (layout, host, layers) = (engine.layout, &engine.host, f64::from(decoder.layers));
        let chunks = (self.prompt_tokens / f64::from(engine.chunk_tokens)).ceil();
        let whole = Self {
            prompts: self.prompts.max(chunks),
            ..*self
        };
        let own = whole.split(layout.copies());
        let layer_kernels = KERNELS_PER_LAYER
            + decoder.latent.map_or(0.0, |_| LATENT_KERNELS)
            + f64::from(decoder.has_head_norms) * HEAD_NORM_KERNELS;
        let expert_layers = decoder.experts.map_or(0, |experts| experts.layers);
        let kernels = layers * layer_kernels + f64::from(expert_layers) * ROUTING_KERNELS;

        // Attention and the MLP each end in an all-reduce. Gathering the tokens for all experts and
        // scattering the results move as much as one.
        let reduce_ns = |pass: &Self, ranks| {
            let bytes = pass.tokens() * f64::from(decoder.hidden) * VALUE_BYTES;
            Link::of(&rates.parameters).all_reduce_ns(bytes, ranks)
        };
        let mut time = PassTime {
            operators_ns: Kernels::times_ns(decoder, layout, rates, &own, whole.tokens()),
            start_up_ns: kernels * (rates.parameters.launch_overhead_ns + GRAPH_GAP_NS),
            collectives_ns: layers
                * (reduce_ns(&own, layout.tp) + reduce_ns(&whole, layout.stage_gpus()))
                + f64::from(layout.pp - 1) * reduce_ns(&own, 2),
            host_ns: 0.0,
        };
        let launching_ns = if self.is_decode() {
            0.0
        } else {
            layers * host.prompt_layer_ns
        };
        time.host_ns = (launching_ns - time.total_ns()).max(0.0)
            + host.pass_ns
            + self.requests() * host.request_ns
            + self.decode_attended * host.cached_token_ns;
        time
    }
}
