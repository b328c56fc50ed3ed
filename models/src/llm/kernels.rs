//! The time that a pass's kernels take on one GPU, start-up apart.
//!
//! The constants are fitted to the times of vLLM's kernels alone on six kinds of card, which
//! ai-dynamo/aiconfigurator 095f58a5 publishes. Each is the same for every card.

use super::decoder::{Experts, Gemm, VALUE_BYTES};
use super::library::{OPERATORS, Operator, Rates};
use super::pass::Pass;
use super::{DataType, Decoder, Layout};

/// `mma` takes 16 rows at a time.
const MMA_ROWS: f64 = 16.0;
/// Scales keep narrow weights from streaming at DRAM's speed.
const NARROW_STREAM_SLOWDOWN: f64 = 1.08;
/// The traffic for each input of a GEMM in a narrow type: it is read for its scale, read again, and
/// written narrow.
const NARROWING_BYTES: f64 = 5.0;
/// Where tensor cores lack a weight's type, an SM widens it again for each tile of these many rows.
const WIDENING_CYCLES: f64 = 0.04;
const TILE_ROWS: f64 = 128.0;
/// Experts' popularity is taken to be gamma-distributed with this shape.
const POPULARITY_SHAPE: f64 = 0.6;
/// The empty rows in an expert's last tile, on average. Tiles shrink where experts have fewer.
const EXPERT_PADDING_ROWS: f64 = 32.0;
/// A grouped GEMM gathers its rows and has short loops, so it computes and streams more slowly.
const GROUPED_SLOWDOWNS: [f64; 2] = [1.9, 1.2];
/// The share of the softmax's exponentials that attention's GEMMs do not hide.
const EXPOSED_SOFTMAX: f64 = 0.75;
/// What a query costs beyond its keys, counted in keys. In a prompt it is the masked half of the
/// diagonal tiles and the filling of the pipeline, and in decode the last page.
const PROMPT_QUERY_KEYS: f64 = 360.0;
const DECODE_QUERY_KEYS: f64 = 35.0;
/// Decode attention fills a tile of this many query rows, the least that `wgmma` takes, however
/// few heads share the keys.
const QUERY_ROWS: f64 = 64.0;
/// Assumed: a logit is widened to FP32, scaled, and read by the softmax and by the draw.
const SAMPLING_BYTES_PER_LOGIT: f64 = 16.0;

/// The time of each operator so far.
pub(super) struct Kernels<'a> {
    decoder: &'a Decoder,
    layout: Layout,
    rates: &'a Rates,
    pub ns: [f64; OPERATORS],
}

impl<'a> Kernels<'a> {
    pub(super) fn new(decoder: &'a Decoder, layout: Layout, rates: &'a Rates) -> Self {
        Self {
            decoder,
            layout,
            rates,
            ns: [0.0; OPERATORS],
        }
    }

    /// Each operator's time on the busiest GPU. That GPU has its `own` part of a pass, whose experts
    /// get `all_tokens`.
    pub(super) fn times_ns(
        decoder: &'a Decoder,
        layout: Layout,
        rates: &'a Rates,
        own: &Pass,
        all_tokens: f64,
    ) -> [f64; OPERATORS] {
        let mut kernels = Self::new(decoder, layout, rates);
        kernels.add_dense(own.tokens());
        kernels.add_attention(own);
        kernels.add_sampling(own.requests());
        if let Some(experts) = decoder.experts {
            kernels.add_experts(experts, all_tokens);
        }
        kernels.ns
    }

    fn time_ns(&self, operator: Operator, work: f64) -> f64 {
        work * self.rates.operators[operator as usize].unit_ns
    }

    fn add(&mut self, operator: Operator, work: f64) {
        self.ns[operator as usize] += self.time_ns(operator, work);
    }

    /// A kernel that computes while it reads takes ∛(a³ + b³): the longer time where one is far
    /// longer, and more where each often waits for the other. Each is charged by its cube.
    fn add_overlapped(&mut self, parts: [(Operator, f64); 2]) {
        let cubes = parts.map(|(_, ns)| ns.powi(3));
        let sum = (cubes[0] + cubes[1]).max(f64::MIN_POSITIVE);
        let scale = sum.cbrt() / sum;
        for ((operator, _), cube) in parts.into_iter().zip(cubes) {
            self.ns[operator as usize] += cube * scale;
        }
    }

    /// `count` GEMMs of so many `rows`, which take `slowdowns` to compute and to stream their weights.
    fn add_gemms(
        &mut self,
        count: f64,
        [rows, padding]: [f64; 2],
        (inputs, outputs): Gemm,
        kind: DataType,
        [computing, streaming]: [f64; 2],
    ) {
        let padded = ((rows / MMA_ROWS).ceil() * MMA_ROWS).max(rows + padding);
        let weights = count * inputs * outputs;
        let speed = self.decoder.precision.speed(kind, &self.rates.parameters);
        let flops = 2.0 * padded * weights * computing / speed.unwrap_or(1.0);
        let mut compute_ns = self.time_ns(Operator::Gemm, flops);
        let mut weight_bytes = weights * kind.bytes() * streaming;
        if kind != DataType::Bf16 {
            weight_bytes *= NARROW_STREAM_SLOWDOWN;
            if speed.is_some() {
                self.add(Operator::Pointwise, count * rows * inputs * NARROWING_BYTES);
            } else {
                let cycles = weights * (padded / TILE_ROWS).max(1.0) * WIDENING_CYCLES;
                compute_ns += cycles * self.rates.sm_cycle_ns;
            }
        }
        let bytes = weight_bytes + count * VALUE_BYTES * rows * (inputs + outputs);
        self.add_overlapped([
            (Operator::Gemm, compute_ns),
            (Operator::Weights, self.time_ns(Operator::Weights, bytes)),
        ]);
    }

    pub(super) fn add_dense_gemms(&mut self, count: f64, rows: f64, gemm: Gemm, kind: DataType) {
        self.add_gemms(count, [rows, 0.0], gemm, kind, [1.0; 2]);
    }

    /// The activation between the GEMMs of an MLP of this `width`, for so many rows in all.
    fn add_activation(&mut self, rows: f64, width: f64) {
        let [(_, up_width), _] = self.decoder.mlp(width);
        self.add(Operator::Pointwise, rows * VALUE_BYTES * (up_width + width));
    }

    /// What every token goes through, but attention itself.
    fn add_dense(&mut self, tokens: f64) {
        let (decoder, tp) = (self.decoder, self.layout.tp);
        for (layers, gemm, kind) in decoder.dense_gemms(tp) {
            self.add_dense_gemms(layers, tokens, gemm, kind);
        }
        for (layers, width) in decoder.dense_mlps(tp) {
            self.add_activation(layers * tokens, width);
        }
        let column_bytes = f64::from(decoder.layers) * tokens * VALUE_BYTES;
        // Each of two norms reads and writes both its input and the residual.
        self.add(
            Operator::Norm,
            column_bytes * 8.0 * f64::from(decoder.hidden),
        );
        // The rotary embedding, and the store to the KV cache.
        let width = 2.0 * decoder.query_width(tp) + 3.0 * decoder.kv_width(tp);
        self.add(Operator::Pointwise, column_bytes * width);
    }

    /// The time of so many `scores`. Each is an exponential, and a multiply-add for each of the
    /// `columns` of its key and its value.
    fn scores_ns(&self, scores: f64, columns: f64) -> f64 {
        let cycles = scores * EXPOSED_SOFTMAX / self.rates.parameters.sfu_lanes;
        self.time_ns(Operator::Attention, 2.0 * scores * columns) + cycles * self.rates.sm_cycle_ns
    }

    pub(super) fn add_attention(&mut self, pass: &Pass) {
        let (decoder, tp, layers) = (self.decoder, self.layout.tp, f64::from(self.decoder.layers));
        let [heads, cached_heads] = [decoder.heads / tp, decoder.cached_heads(tp)].map(f64::from);
        let keys = layers * (pass.decode_attended + pass.decoding * DECODE_QUERY_KEYS);
        let rows = (heads / cached_heads / QUERY_ROWS).ceil() * QUERY_ROWS * cached_heads;
        // A latent is both the key and the value.
        let kv_width = decoder.kv_width(tp);
        let columns = kv_width + decoder.latent.map_or(0.0, |latent| latent.kv_rank.into());
        let bytes = keys * kv_width * decoder.precision.kv.bytes();
        self.add_overlapped([
            (
                Operator::Attention,
                self.scores_ns(keys * rows, columns / cached_heads),
            ),
            (Operator::KvCache, self.time_ns(Operator::KvCache, bytes)),
        ]);

        let keys = layers * (pass.prompt_attended + pass.prompt_tokens * PROMPT_QUERY_KEYS);
        let columns = (decoder.query_width(tp) + decoder.output_width(tp)) / heads;
        self.ns[Operator::Attention as usize] += self.scores_ns(keys * heads, columns);
    }

    /// The routed experts of the busiest GPU. Only those that get a token are read.
    pub(super) fn add_experts(&mut self, experts: Experts, tokens: f64) {
        let (decoder, ep) = (self.decoder, f64::from(self.layout.ep));
        let [count, chosen, layers] =
            [experts.count, experts.chosen, experts.layers].map(f64::from);
        let idle = (1.0 + tokens * chosen / count / POPULARITY_SHAPE).powf(-POPULARITY_SHAPE);
        let (read, rows) = (
            (count * (1.0 - idle)).max(chosen) / ep,
            tokens * chosen / ep,
        );
        // The most of `ep` draws lies about this many standard deviations above their mean.
        let deviations = 0.72 * ep.ln();
        let read = (read + deviations * (read * idle).sqrt())
            .min(count / ep)
            .max(1.0);
        let rows =
            rows * (1.0 + deviations * (ep / (count * POPULARITY_SHAPE) + rows.recip()).sqrt());
        let width = f64::from(experts.width) * ep / f64::from(self.layout.stage_gpus());
        let each = [rows / read, (rows / read).min(EXPERT_PADDING_ROWS)];
        let kind = decoder.precision.experts;
        for gemm in decoder.mlp(width) {
            self.add_gemms(layers * read, each, gemm, kind, GROUPED_SLOWDOWNS);
        }
        self.add_activation(layers * rows, width);
        let summed_bytes = layers * (rows + tokens) * f64::from(decoder.hidden) * VALUE_BYTES;
        self.add(Operator::Pointwise, summed_bytes);
    }

    fn add_sampling(&mut self, requests: f64) {
        let [hidden, vocabulary] = [self.decoder.hidden, self.decoder.vocabulary].map(f64::from);
        // A chunk in which no prompt ends has no use for the LM head.
        let (heads, rows) = (requests.min(1.0), [requests.max(1.0), 0.0]);
        let head = (hidden, vocabulary / f64::from(self.layout.tp));
        self.add_gemms(heads, rows, head, DataType::Bf16, [1.0; 2]);
        self.add(
            Operator::Sampling,
            requests * vocabulary * SAMPLING_BYTES_PER_LOGIT,
        );
    }
}
