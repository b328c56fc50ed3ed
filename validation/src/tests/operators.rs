//! The equations of an LLM's operators against the times of vLLM's, which ai-dynamo/aiconfigurator
//! `095f58a5` publishes. `--nocapture` shows the errors.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};

use foresight_files::sheet::{Row, Sheet};
use foresight_models::gpu::{Clocks, catalog};
use foresight_models::llm::{Alone, DataType, Decoder, Layout};
use foresight_models::model::Target;
use foresight_workloads::recorded::inference;
use serde_json::json;

use crate::stats::{error_percent, mean};

const GPUS: [&str; 6] = ["a100-80gb", "l40s", "h100", "h200", "rtxpro6000", "b200"];

/// A row's operator, in a decoder of one layer. The tables' even routing is left out, as are other
/// libraries' collectives.
fn operator(row: &Row) -> Option<(&'static str, Alone, Decoder, Layout)> {
    let sizes = row
        .text("shape")
        .split(' ')
        .flat_map(|one| one.split_once('='));
    let sizes = HashMap::<_, _>::from_iter(sizes);
    let size = |name| sizes.get(name).map_or(1, |size| size.parse().unwrap());
    let (mut tp, requests, tokens) = (size("tp"), size("b"), size("s"));
    let (name, alone) = match row.text("operation") {
        "gemm" => {
            let (tokens, inputs, outputs) = (size("m"), size("k"), size("n"));
            (
                "GEMM",
                Alone::Gemm {
                    tokens,
                    inputs,
                    outputs,
                },
            )
        }
        "moe_power_law_1.01" | "moe_power_law_1.2" => {
            ("experts", Alone::Experts { tokens: size("t") })
        }
        "context_attention" => (
            "prefill attention",
            Alone::PrefillAttention { requests, tokens },
        ),
        "generation_attention" => (
            "decode attention",
            Alone::DecodeAttention { requests, tokens },
        ),
        "all_reduce" if row.text("library").starts_with("vllm") && row.text("flag").is_empty() => {
            tp = row.text("ranks").parse().unwrap();
            let bytes = row.text("bytes").parse().unwrap();
            ("all-reduce", Alone::AllReduce { bytes })
        }
        _ => return None,
    };
    let has_experts = name == "experts";
    let mut config = json!({
        "model_type": if has_experts { "qwen3_moe" } else { "llama" },
        "num_hidden_layers": 1, "hidden_size": size("h"), "intermediate_size": 1, "vocab_size": 1,
        "num_attention_heads": size("q").max(tp * size("ep")), "num_key_value_heads": size("kv"), "head_dim": size("d"),
    });
    if has_experts {
        config["moe_intermediate_size"] = size("i").into();
        (config["num_experts"], config["num_experts_per_tok"]) =
            (size("e").into(), size("k").into());
    }
    let mut decoder = Decoder::from_json(&config.to_string(), name).unwrap();
    let kind = match row.text("dtype") {
        "fp8" | "fp8_block" => DataType::Fp8,
        "nvfp4" | "w4a16_mxfp4" => DataType::Fp4,
        "int4_wo" => DataType::Int4,
        _ => DataType::Bf16,
    };
    decoder.precision.set_weights(kind);
    decoder.precision.kv = kind;
    let ep = size("ep");
    Some((
        name,
        alone,
        decoder,
        Layout {
            tp: tp * ep,
            pp: 1,
            ep,
        },
    ))
}

#[test]
#[ignore = "needs FORESIGHT_SHARED"]
fn operators_alone_are_as_near_to_their_published_times_as_documented() {
    let folder = std::env::var("FORESIGHT_SHARED").unwrap();
    let library = inference::library().prepare().unwrap();
    let rates = |name| library.rates(&Target::new(catalog::get(name).unwrap(), Clocks::Boost));
    let rates = HashMap::from(GPUS.map(|name| (name, rates(name).unwrap())));
    let mut errors = BTreeMap::<_, BTreeMap<_, Vec<f64>>>::new();
    for table in [
        "operators-gemm",
        "operators-moe",
        "operators-attention",
        "collectives",
    ] {
        let file = File::open(format!("{folder}/llm/serving/{table}.csv.gz")).unwrap();
        for row in Sheet::read(file, table, &["time_ns"]).unwrap().rows() {
            let row = row.unwrap();
            let Some(((&gpu, rates), (name, alone, decoder, layout))) =
                rates.get_key_value(row.text("gpu")).zip(operator(&row))
            else {
                continue;
            };
            let truth_ns = row.text("time_ns").parse().unwrap();
            let error = error_percent(alone.time_ns(&decoder, layout, rates), truth_ns);
            errors
                .entry(name)
                .or_default()
                .entry(gpu)
                .or_default()
                .push(error.abs());
        }
    }
    let manual = fs::read_to_string("../docs/accuracy.md").unwrap();
    let is_documented = |(name, by_gpu): (&str, BTreeMap<_, Vec<f64>>)| {
        let mape = |gpu| mean(by_gpu[gpu].iter().copied()).unwrap();
        let mapes = GPUS.map(|gpu| format!("{:.0}", mape(gpu))).join(" | ");
        let row = format!(
            "| {name} | {} | {mapes} |",
            by_gpu.values().flatten().count()
        );
        println!("{row}");
        manual.contains(&row)
    };
    assert_eq!(
        Vec::from_iter(errors.into_iter().map(is_documented)),
        [true; 5]
    );
}
