//! The dimensions of a decoder, and the sizes that follow from them.

use super::{DataType, Layout, Precision};

/// Activations, the embedding and the LM head are FP16 or BF16.
pub(super) const VALUE_BYTES: f64 = 2.0;

/// A decoder-only transformer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decoder {
    /// Transformer blocks.
    pub layers: u32,
    /// The width of the residual stream.
    pub hidden: u32,
    /// The width of the MLP, in a layer without experts.
    pub intermediate: u32,
    /// Query heads.
    pub heads: u32,
    /// Key and value heads, which groups of query heads share.
    pub kv_heads: u32,
    /// The values in one head.
    pub head_width: u32,
    /// Tokens that it knows.
    pub vocabulary: u32,
    /// Whether the MLP has a gate beside its up projection.
    pub gated: bool,
    /// Whether the LM head shares the embedding's weights.
    pub tied: bool,
    /// The tokens that a sliding window looks back over, and the layers that have one.
    pub window: Option<(u32, u32)>,
    /// The longest sequence that the model was made for.
    pub max_positions: Option<u32>,
    /// The types of its weights and its KV cache.
    pub precision: Precision,
    /// Whether queries and keys have norms over all heads.
    pub(super) has_qk_norms: bool,
    pub(super) experts: Option<Experts>,
    pub(super) latent: Option<Latent>,
}

/// The MLPs of a mixture of experts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Experts {
    /// The layers that have them.
    pub layers: u32,
    pub count: u32,
    /// How many each token goes to.
    pub chosen: u32,
    pub width: u32,
    /// The width of the MLP that every token also goes through; 0 if there is none.
    pub shared_width: u32,
}

/// Multi-head latent attention, which caches one compressed vector for all heads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Latent {
    pub query_rank: Option<u32>,
    pub kv_rank: u32,
    /// What a key has beside `head_width`, for its position.
    pub rope_width: u32,
    pub value_width: u32,
}

/// A GEMM's inputs and outputs.
pub(super) type Gemm = (f64, f64);

impl Decoder {
    /// Whether it is a mixture of experts.
    pub fn has_experts(&self) -> bool {
        self.experts.is_some()
    }

    /// The width of a token's queries on one of `tp` GPUs.
    pub(super) fn query_width(&self, tp: u32) -> f64 {
        let rope = self.latent.map_or(0, |latent| latent.rope_width);
        f64::from(self.heads / tp) * f64::from(self.head_width + rope)
    }

    /// The width of what its attention gives back there.
    pub(super) fn output_width(&self, tp: u32) -> f64 {
        let width = self
            .latent
            .map_or(self.head_width, |latent| latent.value_width);
        f64::from(self.heads / tp) * f64::from(width)
    }

    /// The KV heads there. A GPU holds a whole one at least, and a latent is one.
    pub(super) fn cached_heads(&self, tp: u32) -> u32 {
        self.latent.map_or(self.kv_heads.div_ceil(tp), |_| 1)
    }

    /// The width of what one layer caches of a token there.
    pub(super) fn kv_width(&self, tp: u32) -> f64 {
        let width = self.latent.map_or(2 * self.head_width, |latent| {
            latent.kv_rank + latent.rope_width
        });
        f64::from(self.cached_heads(tp)) * f64::from(width)
    }

    /// The two GEMMs of an MLP of this `width`.
    pub(super) fn mlp(&self, width: f64) -> [Gemm; 2] {
        let hidden = f64::from(self.hidden);
        [
            (hidden, width * if self.gated { 2.0 } else { 1.0 }),
            (width, hidden),
        ]
    }

    /// The MLPs that every token goes through on one of `tp` GPUs: their layers and their width.
    pub(super) fn dense_mlps(&self, tp: u32) -> impl Iterator<Item = (f64, f64)> {
        let (sparse, shared_width) = self
            .experts
            .map_or((0, 0), |one| (one.layers, one.shared_width));
        let all = [
            (self.layers - sparse, self.intermediate),
            (sparse, shared_width),
        ];
        (all.into_iter()
            .filter(|&(layers, width)| layers > 0 && width > 0))
        .map(move |(layers, width)| (layers.into(), f64::from(width) / f64::from(tp)))
    }

    /// The GEMMs that every token goes through there, each with its layers and its type.
    pub(super) fn dense_gemms(&self, tp: u32) -> impl Iterator<Item = (f64, Gemm, DataType)> {
        let (hidden, query, kv) = (
            f64::from(self.hidden),
            self.query_width(tp),
            self.kv_width(tp),
        );
        let inputs = match self.latent {
            None => [Some((hidden, query + kv)), None, None],
            Some(Latent {
                query_rank,
                kv_rank,
                ..
            }) => {
                let keys = f64::from(self.heads / tp) * f64::from(self.head_width);
                [
                    Some((hidden, query_rank.map_or(query, f64::from) + kv)),
                    query_rank.map(|rank| (rank.into(), query)),
                    Some((kv_rank.into(), keys + self.output_width(tp))),
                ]
            }
        };
        let attention = inputs
            .into_iter()
            .flatten()
            .chain([(self.output_width(tp), hidden)]);
        let Precision { dense, experts, .. } = self.precision;
        let kind = if self.has_experts() { dense } else { experts };
        let mlps = (self.dense_mlps(tp))
            .flat_map(move |(layers, width)| self.mlp(width).map(|gemm| (layers, gemm, kind)));
        let attention = attention.map(move |gemm| (self.layers.into(), gemm, dense));
        attention.chain(mlps)
    }

    /// The weights on one GPU of one stage, each counted as `size` gives for its type.
    fn stage_weights(&self, layout: Layout, size: fn(DataType) -> f64) -> f64 {
        let count = |(from, to): Gemm| from * to;
        let dense = self.dense_gemms(layout.tp);
        let dense = dense.map(|(layers, gemm, kind)| layers * count(gemm) * size(kind));
        let experts = self.experts.map_or(0.0, |one| {
            let each: f64 = self.mlp(one.width.into()).map(count).iter().sum();
            f64::from(one.layers) * f64::from(one.count) * each / f64::from(layout.stage_gpus())
        });
        let table = f64::from(self.vocabulary) * f64::from(self.hidden) / f64::from(layout.tp);
        let tables = table * if self.tied { 1.0 } else { 2.0 };
        dense.sum::<f64>() + experts * size(self.precision.experts) + tables * size(DataType::Bf16)
    }

    /// The number of weights, less those of norms, routers and biases, which are a thousandth of it.
    pub fn weights(&self) -> f64 {
        self.stage_weights(Layout::default(), |_| 1.0)
    }

    /// On one GPU of `layout`.
    pub(super) fn weight_bytes(&self, layout: Layout) -> f64 {
        self.stage_weights(layout, DataType::bytes) / f64::from(layout.pp)
    }

    /// On one GPU of `layout`, in the mean.
    pub(super) fn kv_bytes_per_token(&self, layout: Layout) -> f64 {
        let layers = f64::from(self.layers) / f64::from(layout.pp);
        layers * self.kv_width(layout.tp) * self.precision.kv.bytes() / layout.copies()
    }

    /// The tokens that the mean layer keeps of a sequence: a sliding window drops the older ones.
    pub(super) fn kept(&self, tokens: u64) -> u64 {
        let dropped = |(width, _): (u32, u32)| {
            (tokens.saturating_sub(width.into()) as f64 * self.windowed_share()) as u64
        };
        tokens - self.window.map_or(0, dropped)
    }

    /// The share of the layers that have a sliding window.
    pub(super) fn windowed_share(&self) -> f64 {
        (self.window).map_or(0.0, |(_, layers)| {
            f64::from(layers) / f64::from(self.layers)
        })
    }

    /// The keys that a sequence's first `tokens` tokens attend to, together, in the mean layer.
    pub(super) fn attended(&self, tokens: u32) -> f64 {
        let triangle = |side: u32| f64::from(side) * (f64::from(side) + 1.0) / 2.0;
        let unseen = self.window.map_or(0.0, |(width, _)| {
            triangle(tokens.saturating_sub(width)) * self.windowed_share()
        });
        triangle(tokens) - unseen
    }
}
