//! `llm` and `plan` with today's models: quantised, with experts, on several GPUs and under load.

use crate::{Run, assert_near, folder, run, run_in};

const MODELS: &str = "$DATA/inference/models";
const LLAMA: &str = include_str!("../../../workloads/data/inference/models/Llama-3-8B.json");
const JOB: &str = "--batch 4 --prompt 512 --output 64";
const GIB: f64 = (1 << 30) as f64;

fn llm(model: &str, options: &str) -> Run {
    run(&format!("llm --config {MODELS}/{model}.json {options}"))
}

/// A column for the model of `config`, beside which lie `others`.
fn of_config(config: &str, others: &[(&str, &str)], options: &str, column: &str) -> f64 {
    let folder = folder(&[others, &[("config.json", config)]].concat());
    run_in(folder, &format!("llm --config . --gpu h100 {options}")).numbers(column)[0]
}

fn llama_with(keys: &str) -> String {
    LLAMA.replacen('{', &format!("{{{keys},"), 1)
}

#[test]
fn the_default_engine_is_todays_vllm() {
    let job = "--gpu h200 --batch 32 --prompt 1024 --output 256";
    // Measured with vLLM 0.20.2.
    assert_near(llm("Llama-3-8B", job).numbers("total_s")[0], 2.3858, 0.03);
    assert!(llm("Llama-3-8B", &format!("{job} --engine vllm-2024")).numbers("total_s")[0] > 3.0);
}

#[test]
fn the_bottleneck_is_that_of_the_largest_part() {
    for engine in ["vllm", "vllm-2024"] {
        let job = format!("--gpu h200 --batch 256 --prompt 1024 --output 256 --engine {engine}");
        let parts = llm("Llama-3-8B", &format!("{job} --explain"));
        let parts = parts
            .numbers("total_s")
            .into_iter()
            .zip(parts.column("bottleneck"));
        let (_, largest) = parts.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert_eq!(llm("Llama-3-8B", &job).column("bottleneck"), [largest]);
    }
}

#[test]
fn every_way_of_declaring_a_type_gives_what_the_flag_does() {
    let flagged = |flags: &str, column| of_config(LLAMA, &[], &format!("{JOB} {flags}"), column);
    let group = |bits, kind| {
        format!(
            r#"{{"config_groups": {{"group_0": {{"weights": {{"num_bits": {bits}, "type": "{kind}"}}}}}}}}"#
        )
    };
    for (key, scheme, dtype) in [
        (
            "quantization_config",
            r#"{"quant_method": "fp8"}"#.into(),
            "fp8",
        ),
        (
            "quantization_config",
            r#"{"quant_method": "awq", "bits": 4}"#.into(),
            "int4",
        ),
        (
            "quantization_config",
            r#"{"quant_method": "modelopt", "quant_algo": "NVFP4"}"#.into(),
            "fp4",
        ),
        ("quantization_config", group(8, "float"), "fp8"),
        ("compression_config", group(8, "int"), "int8"),
    ] {
        let declared = of_config(
            &llama_with(&format!("\"{key}\": {scheme}")),
            &[],
            JOB,
            "total_s",
        );
        assert_eq!(
            declared,
            flagged(&format!("--dtype {dtype}"), "total_s"),
            "{scheme}"
        );
        assert!(declared < flagged("", "total_s"));
    }
    let sidecar = [(
        "hf_quant_config.json",
        r#"{"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}"#,
    )];
    // The embedding and the LM head keep 16 bits.
    assert_near(
        of_config(LLAMA, &sidecar, JOB, "weights_gib"),
        (6.98e9 + 2.1e9) / GIB,
        0.005,
    );
    assert_near(
        of_config(LLAMA, &sidecar, JOB, "kv_gib"),
        flagged("", "kv_gib") / 2.0,
        0.01,
    );
}

#[test]
fn narrow_weights_alone_do_not_speed_up_a_prefill() {
    let prefill_s = |config: &str| of_config(config, &[], JOB, "prefill_s");
    for scheme in [
        r#"{"quant_method": "gptq", "bits": 8}"#,
        r#"{"config_groups": {"all": {"weights": {"num_bits": 8}, "input_activations": null}}}"#,
    ] {
        let config = llama_with(&format!("\"quantization_config\": {scheme}"));
        assert!(prefill_s(&config) > prefill_s(LLAMA), "{scheme}");
    }
}

#[test]
fn attention_keeps_16_bits_only_where_most_of_the_decoders_is_spared() {
    let each = (0..32).map(|layer| format!("model.layers.{layer}.self_attn.q_proj"));
    // The 1.34 billion weights of attention, the 5.64 of the MLPs, and 2.1 GB of tables.
    for (spared, attention_bytes) in [
        (vec!["re:.*self_attn.*".into()], 2.0),
        (each.collect(), 2.0),
        (vec!["model.layers.0.self_attn*".to_owned()], 1.0),
        (vec!["vision_tower.*.self_attn".into()], 1.0),
    ] {
        let scheme =
            format!(r#""quantization_config": {{"quant_method": "fp8", "ignore": {spared:?}}}"#);
        let weights_gib = of_config(&llama_with(&scheme), &[], JOB, "weights_gib");
        assert_near(
            weights_gib,
            (1.34 * attention_bytes + 5.64 + 2.1) * 1e9 / GIB,
            0.005,
        );
    }
}

#[test]
fn a_request_is_all_on_one_copy_and_a_pipeline_has_one_chunk_in_a_pass() {
    let long = |layout: &str, column| {
        let job = format!("--gpu b200 --batch 1 --prompt 32000 --output 1 {layout}");
        llm("Qwen3-235B-A22B", &job).numbers(column)[0]
    };
    assert_near(
        long("--ep 8", "kv_gib"),
        4.0 * long("--tp 4", "kv_gib"),
        0.01,
    );
    assert!(long("--ep 8", "total_s") > 3.0 * long("--tp 8 --ep 8", "total_s"));
    let piped = llm(
        "Llama-3-8B",
        "--gpu h100 --pp 4 --batch 8 --prompt 4096 --output 1",
    );
    assert_near(
        piped.numbers("first_token_s")[0],
        0.625 * piped.numbers("prefill_s")[0],
        0.01,
    );
}

#[test]
fn an_overload_of_prompts_is_seen_and_a_second_token_adds_nothing_to_the_first_ones_time() {
    let load = |options: &str| llm("Llama-3-8B", &format!("--gpu h100 --prompt 1024 {options}"));
    let most = load("--output 1 --rate 100").numbers("tokens_per_s")[0];
    load(&format!("--output 1 --rate {}", 1.05 * most)).ends(0, "faster than they are served");
    let [one, two] = [1, 2].map(|n| load(&format!("--output {n} --rate 20")).numbers("ttft_s")[0]);
    assert_near(two, one, 0.15);
}

#[test]
fn arrivals_under_another_name_and_a_price_of_an_unknown_gpu_are_refused() {
    let files = [
        ("r.csv", "prompt,output,arrival_time\n9,9,0\n"),
        ("p.csv", "gpu,price_per_hour\nh100,3\nH200 SXM,1\n"),
    ];
    let (folder, config) = (folder(&files), format!("--config {MODELS}/Llama-3-8B.json"));
    run_in(
        &folder,
        &format!("llm {config} --gpu h100 --requests r.csv"),
    )
    .ends(2, "`arrival_s`");
    run_in(
        &folder,
        &format!("plan {config} --prompt 9 --output 9 --prices p.csv"),
    )
    .ends(2, "h200 sxm");
}

#[test]
fn a_config_is_read_with_its_familys_defaults_and_as_python_writes_it() {
    let gemma = r#"{"model_type": "gemma", "hidden_size": 3072, "num_attention_heads": 16, "num_hidden_layers": 28,
        "intermediate_size": 24576, "vocab_size": 256000, "limit": [0.0, Infinity]}"#;
    let nested =
        format!(r#"{{"architectures": ["AnyForConditionalGeneration"], "text_config": {gemma}}}"#);
    for config in [gemma, &nested] {
        assert_near(
            of_config(config, &[], JOB, "weights_gib"),
            8.54e9 * 2.0 / GIB,
            0.005,
        );
    }
    // Mistral's window of 4096 tokens, unless the file turns it off.
    let (mistral, long) = (
        LLAMA.replace("\"llama\"", "\"mistral\""),
        "--batch 32 --prompt 30000 --output 256",
    );
    assert_near(of_config(&mistral, &[], long, "kv_gib"), 16.0, 0.005);
    let whole = mistral.replacen('{', "{\"sliding_window\": null,", 1);
    assert_near(of_config(&whole, &[], long, "kv_gib"), 118.0, 0.005);
}

#[test]
fn a_step_reads_only_the_experts_that_its_tokens_choose() {
    let read_s = |batch| {
        let job = format!("--gpu h200 --tp 8 --batch {batch} --prompt 16 --output 8 --explain");
        llm("Qwen3-235B-A22B", &job).numbers("decode_step_s")[1]
    };
    // 22 of its 235 billion weights are active, and 256 tokens reach nearly all.
    assert!(
        (8.0..12.0).contains(&(read_s(256) / read_s(1))),
        "{}",
        read_s(256) / read_s(1)
    );
}

#[test]
fn more_gpus_share_the_weights_and_pay_for_their_link() {
    let on = |options: &str, column| {
        llm("Qwen3-32B", &format!("--gpu h200 {JOB} {options}")).numbers(column)[0]
    };
    for layout in ["--tp 4", "--pp 4", "--tp 2 --pp 2"] {
        assert_near(on(layout, "weights_gib"), on("", "weights_gib") / 4.0, 0.01);
    }
    let [alone, split, piped, by_pcie] =
        ["", "--tp 4", "--pp 4", "--tp 4 --set nvlink_gbps=0"].map(|layout| on(layout, "total_s"));
    assert!(alone / 4.0 < split && split < by_pcie && split < piped && piped < 1.05 * alone);
    for (layout, said) in [
        ("--tp 3", "64 heads"),
        ("--tp 16", "--pp"),
        ("--ep 2", "no experts"),
        ("--pp 0", "from 1"),
    ] {
        llm("Qwen3-32B", &format!("--gpu h200 {JOB} {layout}")).assert_refused(said);
    }
}

#[test]
fn one_client_waits_as_a_batch_of_one_does_and_many_wait_longer() {
    let under = |load: &str| {
        llm(
            "Llama-3-8B",
            &format!("--gpu h100 --prompt 2048 --output 200 --no-host {load}"),
        )
    };
    let (batch, one, many) = (
        under("--batch 1"),
        under("--concurrency 1"),
        under("--concurrency 64"),
    );
    let step_s = batch.numbers("decode_step_s")[0];
    assert_near(one.numbers("tpot_s")[0], step_s, 0.005);
    assert_near(
        one.numbers("ttft_s")[0],
        batch.numbers("prefill_s")[0],
        0.005,
    );
    let [tpot, median, highest, rate] =
        ["tpot_s", "ttft_p50_s", "ttft_p99_s", "tokens_per_s"].map(|name| many.numbers(name)[0]);
    assert!(tpot > 2.0 * step_s && median < highest);
    // Little's law.
    assert_near(
        rate / 200.0 * (many.numbers("ttft_s")[0] + 199.0 * tpot),
        64.0,
        0.05,
    );
}

#[test]
fn equal_outputs_keep_sglangs_clients_in_step_so_all_wait_for_half_the_prompts() {
    let under = |load: &str| {
        let job = format!("--gpu h100 --prompt 8192 --output 100 --no-host {load}");
        llm("Llama-3-8B", &job)
    };
    let (batch, in_step) = (under("--batch 32"), "--concurrency 32 --engine sglang");
    let ttft_s = under(&format!("{in_step} --spread 0")).numbers("ttft_s")[0];
    assert_near(ttft_s, batch.numbers("first_token_s")[0], 0.005);
    assert!(under(in_step).numbers("ttft_s")[0] < ttft_s / 2.0);
    assert!(under("--concurrency 32 --spread 0").numbers("ttft_s")[0] < ttft_s / 2.0);
    under("--batch 32 --spread 0").assert_refused("--concurrency");
    under("--concurrency 32 --spread 2").assert_refused("from 0 to 1");
    assert!(under("--concurrency 2 --spread 1").numbers("tpot_s")[0] > 0.0);
}

#[test]
fn a_clients_throughput_is_what_its_latencies_allow() {
    let run = llm(
        "Llama-3-8B",
        "--gpu h100 --concurrency 1 --prompt 1024 --output 16 --spread 0",
    );
    let [ttft, tpot, rate] = ["ttft_s", "tpot_s", "tokens_per_s"].map(|name| run.numbers(name)[0]);
    assert_near(rate, 16.0 / (ttft + 15.0 * tpot), 0.005);
}

#[test]
fn a_rate_is_served_or_is_too_high_for_any_latency() {
    let at = |rate| {
        llm(
            "Llama-3-8B",
            &format!("--gpu h100 --prompt 1024 --output 100 --rate {rate}"),
        )
    };
    assert_near(at(10).numbers("tokens_per_s")[0], 1000.0, 0.02);
    assert!(at(1).numbers("tpot_s") < at(10).numbers("tpot_s"));
    assert_eq!(
        at(100)
            .ends(0, "faster than they are served")
            .column("ttft_s"),
        [""]
    );
}

#[test]
fn requests_come_at_their_times() {
    let rows = String::from_iter(
        (0..200)
            .rev()
            .map(|second| format!("{},1024,128\n", 1000 + second)),
    );
    let file = format!("arrival_s,prompt,output\n{rows}");
    let of = |column| of_config(LLAMA, &[("r.csv", &file)], "--requests r.csv", column);
    assert!(
        (199.5..200.5).contains(&of("total_s")) && of("ttft_s") < 0.1 && of("peak_batch") <= 2.0
    );
}

#[test]
fn the_plan_is_the_cheapest_within_the_limits_and_llm_confirms_it() {
    let folder = folder(&[("p.csv", "gpu,price_per_hour\nh100,3\nl4,0.4\nt4,0.01\n")]);
    let service = format!("--config {MODELS}/Llama-3-8B.json --prompt 512 --output 64");
    let plan = |limits: &str| {
        run_in(
            &folder,
            &format!("plan {service} --prices p.csv --max-gpus 2 --html p.html {limits}"),
        )
    };
    let found = plan("--max-ttft 0.2 --max-tpot 0.015");
    let (costs, rates) = (
        found.numbers("cost_per_million_tokens"),
        found.numbers("tokens_per_s_per_gpu"),
    );
    assert!(costs.is_sorted() && found.column("gpu").iter().all(|gpu| gpu == "h100"));
    assert!(
        found.numbers("tpot_s").iter().all(|&s| s <= 0.015)
            && found.numbers("ttft_s").iter().all(|&s| s <= 0.2)
    );
    assert_near(costs[0], 3.0 / 3600.0 / rates[0] * 1e6, 0.01);
    let flags =
        ["tp", "pp", "concurrency"].map(|name| format!("--{name} {}", found.column(name)[0]));
    let again = run(&format!("llm {service} --gpu h100 {}", flags.join(" ")));
    assert_near(again.numbers("tpot_s")[0], found.numbers("tpot_s")[0], 1e-3);
    let more = (found.numbers("concurrency")[0] * 1.07).ceil();
    let beyond = run(&format!(
        "llm {service} --gpu h100 {} --concurrency {more}",
        flags[..2].join(" ")
    ));
    assert!(beyond.numbers("tpot_s")[0] > 0.015 || beyond.numbers("ttft_s")[0] > 0.2);
    let page = std::fs::read_to_string(folder.path().join("p.html")).unwrap();
    assert!(page.contains("is the cheapest") && page.contains("Throughput against latency"));
    plan("--max-tpot 0.0001").ends(1, "keeps to the limits");
}
