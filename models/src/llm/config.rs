//! Hugging Face's `config.json`.

use std::path::Path;

use foresight_files::text;
use serde_json::{Map, Value};

use super::decoder::{Experts, Latent};
use super::{Decoder, LlmError, Precision};

/// A configuration is a page of text; anything larger is another kind of file.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Forty times the largest vocabulary in use.
const MAX_DIMENSION: f64 = 1e7;
/// Context lengths are often written as a number that stands for "no limit".
const MAX_LENGTH: f64 = u32::MAX as f64;
const EXPERT_KEYS: [&str; 3] = ["num_local_experts", "num_experts", "n_routed_experts"];
/// The `model_type`s that normalise a token's queries and keys over all heads together.
const WITH_QK_NORMS: [&str; 3] = ["olmo2", "olmoe", "minimax_m2"];
/// Where ModelOpt says how it quantised a checkpoint.
const SIDECAR: &str = "hf_quant_config.json";

/// What some `model_type`s fix, or take by default, that their files need not say.
#[derive(Clone, Copy)]
struct Family {
    model_types: &'static [&'static str],
    gated: bool,
    tied: bool,
    head_width: Option<u32>,
    kv_heads: Option<u32>,
    window: Option<u32>,
    /// One layer in this many sees the whole sequence though the others have a window; 0 for none.
    whole_period: u32,
}

const LLAMA: Family = Family {
    model_types: &[
        "llama",
        "qwen2",
        "qwen2_moe",
        "qwen3_moe",
        "phi3",
        "granite",
        "olmo",
        "olmo2",
        "olmoe",
        "internlm2",
        "stablelm",
        "deepseek_v2",
        "deepseek_v3",
        "kimi_k2",
        "glm4_moe",
        "minimax_m2",
        "smollm3",
        "exaone4",
    ],
    gated: true,
    tied: false,
    head_width: None,
    kv_heads: None,
    window: None,
    whole_period: 0,
};
const GEMMA: Family = Family {
    model_types: &["gemma"],
    tied: true,
    head_width: Some(256),
    ..LLAMA
};

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    LLAMA,
    Family { model_types: &["mistral"], kv_heads: Some(8), window: Some(4096), ..LLAMA },
    Family { model_types: &["mixtral"], kv_heads: Some(8), ..LLAMA },
    Family { model_types: &["qwen3", "glm4"], head_width: Some(128), ..LLAMA },
    Family { model_types: &["gpt_oss"], head_width: Some(64), window: Some(128), whole_period: 2, ..LLAMA },
    GEMMA,
    Family { model_types: &["gemma2"], kv_heads: Some(4), window: Some(4096), whole_period: 2, ..GEMMA },
    Family { model_types: &["gemma3_text"], kv_heads: Some(4), window: Some(4096), whole_period: 6, ..GEMMA },
    Family { model_types: &["cohere"], tied: true, ..LLAMA },
    Family { model_types: &["gptj", "phi", "gpt_neox"], gated: false, ..LLAMA },
    Family { model_types: &["starcoder2", "opt", "gpt2"], gated: false, tied: true, ..LLAMA },
];

impl Decoder {
    /// Reads a `config.json`, or the one in a model's folder, with the `hf_quant_config.json` beside it.
    ///
    /// # Errors
    /// Names the file and the key, or the architecture that is not supported.
    pub fn from_file(path: &Path) -> Result<Self, LlmError> {
        let read = |path: &Path| {
            let origin = path.display().to_string();
            let text = text::read_small(path, MAX_FILE_BYTES).map_err(|error| error.to_string());
            Ok((text.map_err(in_file(&origin))?, origin))
        };
        let inside = path.join("config.json");
        let path = if path.is_dir() { &inside } else { path };
        let (text, origin) = read(path)?;
        let mut decoder = Self::from_json(&text, &origin)?;
        let sidecar = path.with_file_name(SIDECAR);
        if path.ends_with("config.json") && sidecar.is_file() {
            let (text, origin) = read(&sidecar)?;
            let declared = |keys: Value| Precision::declared(&keys["quantization"], decoder.layers);
            let keys = serde_json::from_str(&text).map_err(|error| error.to_string());
            decoder.precision = keys.and_then(declared).map_err(in_file(&origin))?;
        }
        Ok(decoder)
    }

    /// Parses a `config.json`. `origin` is the file's name in messages.
    ///
    /// # Errors
    /// As [`from_file`](Self::from_file).
    pub fn from_json(text: &str, origin: &str) -> Result<Self, LlmError> {
        // Python writes these words, which JSON lacks. No key that is read holds them.
        let text = (["-Infinity", "Infinity", "NaN"].iter())
            .fold(text.to_owned(), |text, word| text.replace(word, "null"));
        serde_json::from_str(&text)
            .map_err(|error| format!("not a Hugging Face config.json: {error}"))
            .and_then(|keys| Config::of_text_model(keys).decoder())
            .map_err(in_file(origin))
    }
}

fn in_file(origin: &str) -> impl FnOnce(String) -> LlmError {
    move |problem| LlmError::Config {
        origin: origin.into(),
        problem,
    }
}

struct Config(Map<String, Value>);

impl Config {
    /// A model that also takes images has its decoder in `text_config`, which may leave keys to the rest.
    fn of_text_model(mut keys: Map<String, Value>) -> Self {
        if let Some(Value::Object(inner)) = keys.remove("text_config") {
            keys.remove("architectures");
            keys.extend(
                inner
                    .into_iter()
                    .filter(|(key, value)| !value.is_null() || key == "sliding_window"),
            );
        }
        Self(keys)
    }

    fn decoder(&self) -> Result<Decoder, String> {
        let (model_type, family) = self.family()?;
        let hidden = self.required(&["hidden_size", "n_embd"])?;
        let heads = self.required(&["num_attention_heads", "n_head"])?;
        let layers = self.required(&["num_hidden_layers", "n_layer"])?;
        let kv_heads = (self.dimension(&["num_key_value_heads"])?)
            .or(family.kv_heads)
            .unwrap_or(heads);
        if heads % kv_heads != 0 {
            return Err(format!(
                "`num_attention_heads` ({heads}) is no multiple of `num_key_value_heads` ({kv_heads}): correct one"
            ));
        }
        let head_width = match self
            .dimension(&["qk_nope_head_dim", "head_dim"])?
            .or(family.head_width)
        {
            Some(width) => width,
            None if hidden % heads == 0 => hidden / heads,
            None => {
                return Err(format!(
                    "{heads} heads do not divide `hidden_size` ({hidden}): give `head_dim`"
                ));
            }
        };
        let intermediate = match model_type {
            "gpt2" | "gptj" => self.dimension(&["n_inner"])?.unwrap_or(4 * hidden),
            _ => self.required(&["intermediate_size", "ffn_dim"])?,
        };
        let is_gemma3 = model_type == "gemma3_text";
        let vocabulary = self
            .dimension(&["vocab_size"])?
            .or(is_gemma3.then_some(262_208));
        let scheme = ["quantization_config", "compression_config", "quantization"]
            .iter()
            .find_map(|key| self.get(key));
        Ok(Decoder {
            layers,
            hidden,
            intermediate,
            heads,
            kv_heads,
            head_width,
            vocabulary: vocabulary.ok_or("there is no `vocab_size`: add it")?,
            gated: family.gated,
            tied: self.flag("tie_word_embeddings")?.unwrap_or(family.tied),
            window: self.window(model_type, family, layers)?,
            max_positions: self.whole(&["max_position_embeddings", "n_positions"], MAX_LENGTH)?,
            precision: scheme
                .map(|scheme| Precision::declared(scheme, layers))
                .transpose()?
                .unwrap_or_default(),
            has_qk_norms: WITH_QK_NORMS.contains(&model_type),
            experts: self.experts(layers, intermediate)?,
            latent: self.latent()?,
        })
    }

    fn family(&self) -> Result<(&'static str, &'static Family), String> {
        let model_type = self.get("model_type").and_then(Value::as_str);
        let class = self
            .get("architectures")
            .and_then(|list| list.get(0)?.as_str());
        let Some(name) = class.or(model_type).map(str::escape_debug) else {
            return Err(
                "there is no `model_type` and no `architectures`: give the model's own config.json"
                    .into(),
            );
        };
        let known = || {
            FAMILIES
                .iter()
                .flat_map(|family| family.model_types.iter().map(move |&one| (one, family)))
        };
        let refuse = |why: &str| {
            let known = Vec::from_iter(known().map(|(one, _)| one)).join(", ");
            let kind = model_type.unwrap_or("none").escape_debug();
            format!("`{name}` (model_type {kind}) is not supported: {why}. These are: {known}")
        };
        let stem = match class {
            None => None,
            Some(class) => {
                let stem = ["ForCausalLM", "LMHeadModel"]
                    .iter()
                    .find_map(|end| class.strip_suffix(end));
                Some(stem.ok_or_else(|| refuse("it is not a causal language model"))?)
            }
        };
        // `GPTNeoX` is `gpt_neox`, and `Gemma3` is `gemma3_text`.
        let plain = |name: &str| {
            name.trim()
                .trim_end_matches("_text")
                .replace('_', "")
                .to_lowercase()
        };
        let named = |name: &str| known().find(|(one, _)| plain(one) == plain(name));
        let found: Option<Vec<_>> = model_type.into_iter().chain(stem).map(named).collect();
        match found.as_deref() {
            Some([first, rest @ ..])
                if rest
                    .iter()
                    .all(|other| other.1.model_types == first.1.model_types) =>
            {
                Ok(*first)
            }
            _ => Err(refuse("its layers are not known")),
        }
    }

    fn window(
        &self,
        model_type: &str,
        family: &Family,
        layers: u32,
    ) -> Result<Option<(u32, u32)>, String> {
        let is_qwen = model_type.starts_with("qwen");
        if !self.flag("use_sliding_window")?.unwrap_or(!is_qwen) {
            return Ok(None);
        }
        // Qwen's first `max_window_layers` layers see the whole sequence.
        let windowed = match self.get("layer_types").and_then(Value::as_array) {
            Some(types) => layers.min(
                types
                    .iter()
                    .filter(|kind| *kind == "sliding_attention")
                    .count() as u32,
            ),
            None => layers.saturating_sub(
                self.count("max_window_layers")
                    + layers.checked_div(family.whole_period).unwrap_or(0),
            ),
        };
        // A null turns the family's window off.
        let usual = family
            .window
            .filter(|_| !self.0.contains_key("sliding_window"));
        let width = self.whole(&["sliding_window"], MAX_LENGTH)?.or(usual);
        Ok(width.map(|width| (width, windowed)))
    }

    fn experts(&self, layers: u32, intermediate: u32) -> Result<Option<Experts>, String> {
        if EXPERT_KEYS.iter().all(|key| self.count(key) <= 1) {
            return Ok(None);
        }
        let count = self.required(&EXPERT_KEYS)?;
        let chosen = self.required(&["num_experts_per_tok", "experts_per_token"])?;
        if chosen > count {
            return Err(format!(
                "`num_experts_per_tok` ({chosen}) is more than its {count} experts: correct one"
            ));
        }
        let width = self
            .dimension(&["moe_intermediate_size"])?
            .unwrap_or(intermediate);
        let listed = self
            .get("mlp_only_layers")
            .and_then(Value::as_array)
            .map_or(0, Vec::len);
        let period = self
            .count("decoder_sparse_step")
            .max(self.count("moe_layer_freq"))
            .max(1);
        let shared =
            self.count("shared_expert_intermediate_size") + self.count("shared_intermediate_size");
        Ok(Some(Experts {
            layers: layers.saturating_sub(self.count("first_k_dense_replace") + listed as u32)
                / period,
            count,
            chosen,
            width,
            shared_width: shared.max(self.count("n_shared_experts").saturating_mul(width)),
        }))
    }

    fn latent(&self) -> Result<Option<Latent>, String> {
        let Some(kv_rank) = self.dimension(&["kv_lora_rank"])? else {
            return Ok(None);
        };
        Ok(Some(Latent {
            query_rank: self.dimension(&["q_lora_rank"])?,
            kv_rank,
            rope_width: self.required(&["qk_rope_head_dim"])?,
            value_width: self.required(&["v_head_dim"])?,
        }))
    }

    fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    /// A count that may be absent or zero.
    fn count(&self, key: &str) -> u32 {
        self.get(key)
            .and_then(Value::as_f64)
            .map_or(0, |count| count.min(MAX_DIMENSION) as u32)
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        let read = |value: &Value| {
            value
                .as_bool()
                .ok_or_else(|| format!("`{key}` is {value}: write true or false"))
        };
        self.get(key).map(read).transpose()
    }

    fn required(&self, keys: &[&str]) -> Result<u32, String> {
        self.dimension(keys)?
            .ok_or_else(|| format!("there is no `{}`: add it", keys[0]))
    }

    fn dimension(&self, keys: &[&str]) -> Result<Option<u32>, String> {
        self.whole(keys, MAX_DIMENSION)
    }

    /// The value under the first of `keys` that the file has.
    fn whole(&self, keys: &[&str], most: f64) -> Result<Option<u32>, String> {
        let Some((key, value)) = keys.iter().find_map(|key| Some((key, self.get(key)?))) else {
            return Ok(None);
        };
        match value.as_f64() {
            Some(number) if number.fract() == 0.0 && (1.0..=most).contains(&number) => {
                Ok(Some(number as u32))
            }
            _ => Err(format!(
                "`{key}` is {value}: give a whole number from 1 to {most}, with no quotes"
            )),
        }
    }
}
