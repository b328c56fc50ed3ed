//! The data types of weights and of the KV cache, and how a checkpoint declares them.

use std::collections::BTreeSet;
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
    /// Of attention's weights, and of the MLPs that a mixture of experts has beside its routed ones.
    pub dense: DataType,
    /// Of the routed experts' weights, or of the MLPs in a model with none.
    pub experts: DataType,
    /// Whether only the weights are narrow, so that they are widened to be multiplied on every GPU.
    pub is_weight_only: bool,
    /// Of the KV cache.
    pub kv: DataType,
}

impl Precision {
    /// The tensor cores' rate for weights of `kind` over that for 16 bits, unless they are widened.
    pub(super) fn speed(&self, kind: DataType, p: &Parameters) -> Option<f64> {
        kind.speed(p)
            .filter(|_| kind == DataType::Bf16 || !self.is_weight_only)
    }

    /// Stores the weights as `kind`. A checkpoint that spares its attention keeps to that.
    pub fn set_weights(&mut self, kind: DataType) {
        if self.dense == self.experts {
            self.dense = kind;
        }
        (self.experts, self.is_weight_only) = (kind, false);
    }

    /// From a `quantization_config`, or the `quantization` of ModelOpt's `hf_quant_config.json`.
    pub(super) fn declared(scheme: &Value, layers: u32) -> Result<Self, String> {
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
        let grouped = groups.filter_map(|group| {
            let has_wide_inputs = group.get("input_activations") == Some(&Value::Null);
            Some((of_group(&group["weights"])?, has_wide_inputs))
        });
        let name = text("quant_algo") + &text("quant_method");
        let (weights, is_weight_only) = grouped
            .min_by(|a, b| a.0.bytes().total_cmp(&b.0.bytes()))
            .or_else(|| Some((by_name(name.clone())?, name.contains("a16"))))
            .or_else(|| Some((by_bits()?, true)))
            .ok_or_else(|| {
                format!(
                    "it is quantised in a way that is not known ({:.40})",
                    text("quant_method").escape_debug()
                )
            })?;

        Ok(Self {
            dense: if spares_attention(scheme, layers) {
                DataType::Bf16
            } else {
                weights
            },
            experts: weights,
            is_weight_only,
            kv: (of_group(&scheme["kv_cache_scheme"])
                .or_else(|| by_name(text("kv_cache_quant_algo"))))
            .unwrap_or_default(),
        })
    }
}

/// Whether a scheme leaves the attention of most of the decoder's `layers` as it was. It names modules
/// by patterns or one by one, and the queries' projection stands for the others.
fn spares_attention(scheme: &Value, layers: u32) -> bool {
    const LISTS: [&str; 4] = [
        "ignore",
        "exclude_modules",
        "modules_to_not_convert",
        "ignored_layers",
    ];
    const ENDINGS: [&str; 4] = ["self_attn", "q_proj", "qkv_proj", "q_b_proj"];
    let names = LISTS
        .iter()
        .filter_map(|&key| scheme[key].as_array())
        .flatten();
    let mut numbered = BTreeSet::new();
    for name in names.filter_map(Value::as_str) {
        let name = name.trim_end_matches(['.', '*', '$', '\\']);
        let is_other_tower = ["vis", "audio", "mtp"]
            .iter()
            .any(|tower| name.contains(tower));
        if is_other_tower || !ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            continue;
        }
        let mut words = name.split(|c: char| !c.is_ascii_digit());
        match words.find_map(|word| word.parse::<u32>().ok()) {
            Some(layer) => numbered.insert(layer),
            None => return true,
        };
    }
    2 * numbered.len() > layers as usize
}
