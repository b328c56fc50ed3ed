//! One operator of a layer, as a benchmark times it alone.

use super::kernels::Kernels;
use super::layout::Link;
use super::pass::Pass;
use super::pass_time::{ROUTING_KERNELS, start_up_ns};
use super::{Decoder, Layout, Rates};

/// An operator, by which the equations can be checked against a table of times.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
#[expect(
    missing_docs,
    reason = "the fields are the operators' usual dimensions"
)]
pub enum Alone {
    /// With weights of the decoder's dense type.
    Gemm {
        tokens: u32,
        inputs: u32,
        outputs: u32,
    },
    /// The routing and the routed experts.
    Experts { tokens: u32 },
    /// Over whole prompts.
    PrefillAttention { requests: u32, tokens: u32 },
    /// Of one new token for each request.
    DecodeAttention { requests: u32, tokens: u32 },
    /// Among the layout's `tp` GPUs.
    AllReduce { bytes: f64 },
}

impl Alone {
    /// In all the layers of `decoder` that have it, but for a GEMM and an all-reduce, which run once.
    pub fn time_ns(self, decoder: &Decoder, layout: Layout, rates: &Rates) -> f64 {
        let mut kernels = Kernels::new(decoder, layout, rates);
        let mut pass = Pass::default();
        let launches = match self {
            Self::AllReduce { bytes } => {
                return Link::of(&rates.parameters).all_reduce_ns(bytes, layout.tp);
            }
            Self::Gemm {
                tokens,
                inputs,
                outputs,
            } => {
                let gemm = (inputs.into(), outputs.into());
                kernels.add_dense_gemms(1.0, tokens.into(), gemm, decoder.precision.dense);
                1.0
            }
            Self::Experts { tokens } => decoder.experts.map_or(0.0, |experts| {
                kernels.add_experts(experts, tokens.into());
                // Two GEMMs and the activation, but not the router's own GEMM.
                f64::from(experts.layers) * (3.0 + ROUTING_KERNELS - 1.0)
            }),
            Self::PrefillAttention { requests, tokens } => {
                pass.prompt_tokens = f64::from(requests) * f64::from(tokens);
                pass.prompt_attended = f64::from(requests) * decoder.attended(tokens);
                2.0 * f64::from(decoder.layers)
            }
            Self::DecodeAttention { requests, tokens } => {
                pass.decoding = requests.into();
                pass.decode_attended = pass.decoding * decoder.kept(tokens.into()) as f64;
                2.0 * f64::from(decoder.layers)
            }
        };
        kernels.add_attention(&pass);
        kernels.ns.iter().sum::<f64>() + start_up_ns(launches, rates)
    }
}
