//! The data types of weights and of the KV cache, and how a checkpoint declares them.

use std::str::FromStr;

use serde_json::Value;

use crate::gpu::Parameters;

/// How values are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataType {
    /// BF16 or FP16.
    #[default]
    Bf16,
    /// Multiplied as FP8, where the GPU can.
    Fp8,
    /// Multiplied as INT8, where the GPU can.
    Int8,
    /// NVFP4 or MXFP4, and multiplied as such where the GPU can.
    Fp4,
    /// Widened to 16 bits to be multiplied.
    Int4,
}

impl DataType {
    /// With the scales that groups of 4-bit values have.
    pub(super) fn bytes(self) -> f64 {
        match self {
            Self::Bf16 => 2.0,
            Self::Fp8 | Self::Int8 => 1.0,
            Self::Fp4 | Self::Int4 => 0.54,
        }
    }

    /// The tensor cores' rate for it over that for 16 bits. There is none if it must be widened.
    pub(super) fn speed(self, p: &Parameters) -> Option<f64> {
        let rate = match self {
            Self::Bf16 => return Some(1.0),
            Self::Fp8 => p.tensor_fp8_flops,
            Self::Int8 => p.tensor_int8_ops,
            Self::Fp4 => p.tensor_fp4_flops,
            Self::Int4 => 0.0,
        };
        (rate > 0.0).then(|| rate / p.tensor_fp16_flops.max(1.0))
    }
}

impl FromStr for DataType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "bf16" | "fp16" => Ok(Self::Bf16),
            "fp8" => Ok(Self::Fp8),
            "int8" => Ok(Self::Int8),
            "fp4" => Ok(Self::Fp4),
            "int4" => Ok(Self::Int4),
            _ => Err("use bf16, fp16, fp8, int8, fp4 or int4".into()),
        }
    }
}

/// The types of a model's parts. The embedding, the LM head and the activations have 16 bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Precision {
    /// Of the weights that every token passes through.
    pub dense: DataType,
    /// Of the routed experts' weights.
    pub experts: DataType,
    /// Of the KV cache.
    pub kv: DataType,
}

impl Precision {
    /// Stores the weights as `kind`. A checkpoint that quantises only its experts keeps to that.
    pub fn set_weights(&mut self, kind: DataType) {
        if self.dense == self.experts {
            self.dense = kind;
        }
        self.experts = kind;
    }

    /// From a `quantization_config`, or the `quantization` of ModelOpt's `hf_quant_config.json`.
    pub(super) fn declared(scheme: &Value) -> Result<Self, String> {
        let text = |key: &str| {
            scheme[key]
                .as_str()
                .unwrap_or_default()
                .to_ascii_lowercase()
        };
        let of_group = |group: &Value| match (group["num_bits"].as_u64()?, group["type"] == "float")
        {
            (8, true) => Some(DataType::Fp8),
            (8, false) => Some(DataType::Int8),
            (4, true) => Some(DataType::Fp4),
            (4, false) => Some(DataType::Int4),
            (16, _) => Some(DataType::Bf16),
            _ => None,
        };
        let by_name = |name: String| {
            const WORDS: [(&str, DataType); 6] = [
                ("fp4", DataType::Fp4),
                ("int4", DataType::Int4),
                ("w4", DataType::Int4),
                ("fp8", DataType::Fp8),
                ("int8", DataType::Int8),
                ("w8", DataType::Int8),
            ];
            Some(WORDS.iter().find(|(word, _)| name.contains(word))?.1)
        };
        let by_bits = || match ["bits", "w_bit"]
            .iter()
            .find_map(|&key| scheme[key].as_u64())
        {
            Some(4) => Some(DataType::Int4),
            Some(8) => Some(DataType::Int8),
            None if scheme["load_in_4bit"] == true => Some(DataType::Int4),
            None if scheme["load_in_8bit"] == true => Some(DataType::Int8),
            _ => None,
        };
        // Where groups differ, the narrowest is that of the largest weights.
        let groups = scheme["config_groups"]
            .as_object()
            .into_iter()
            .flat_map(|groups| groups.values());
        let weights = (groups.filter_map(|group| of_group(&group["weights"])))
            .min_by(|a, b| a.bytes().total_cmp(&b.bytes()))
            .or_else(|| by_name(text("quant_algo") + &text("quant_method")))
            .or_else(by_bits)
            .ok_or_else(|| {
                format!(
                    "it is quantised in a way that is not known ({:.40})",
                    text("quant_method").escape_debug()
                )
            })?;

        let spared = [
            "ignore",
            "exclude_modules",
            "modules_to_not_convert",
            "ignored_layers",
        ];
        let mut spared = spared
            .iter()
            .filter_map(|&key| scheme[key].as_array())
            .flatten();
        let is_attention = |name: &Value| {
            name.as_str()
                .is_some_and(|name| name.trim_end_matches(['.', '*']).ends_with("self_attn"))
        };
        Ok(Self {
            dense: if spared.any(is_attention) {
                DataType::Bf16
            } else {
                weights
            },
            experts: weights,
            kv: (of_group(&scheme["kv_cache_scheme"])
                .or_else(|| by_name(text("kv_cache_quant_algo"))))
            .unwrap_or_default(),
        })
    }
}
