//! `foresight llm`.

use foresight_models::gpu::catalog;

use crate::{Run, assert_near, folder, run, run_in};

const LLAMA: &str = include_str!("../../../workloads/data/inference/models/Llama-3-8B.json");
const JOB: &str = "--batch 4 --prompt 512 --output 64";

fn llama(options: &str) -> Run {
    run(&format!(
        "llm --config $DATA/inference/models/Llama-3-8B.json {options}"
    ))
}

#[test]
fn the_total_is_the_prefill_and_a_decode_step_for_each_later_token() {
    let run = llama(&format!("--gpu h100 {JOB}"));
    assert!(
        run.stdout
            .starts_with("gpu,prefill_s,decode_step_s,total_s,")
    );
    let [prefill, step, total, low, high, first, rate, weights] = [
        "prefill_s",
        "decode_step_s",
        "total_s",
        "low_s",
        "high_s",
        "first_token_s",
        "tokens_per_s",
        "weights_gib",
    ]
    .map(|name| run.numbers(name)[0]);
    assert_near(total, prefill + 63.0 * step, 1e-3);
    assert_near(rate, 4.0 * 64.0 / total, 1e-3);
    assert_near(first, prefill, 1e-3);
    assert_near(weights, 8.03e9 * 2.0 / f64::from(1 << 30), 0.005);
    assert!(low < total && total < high);
    let parts = llama(&format!("--gpu h100 {JOB} --explain"));
    assert_near(parts.numbers("decode_step_s").iter().sum(), step, 1e-3);
}

#[test]
fn no_gpu_beats_its_roofline_and_none_is_far_from_it() {
    for gpu in catalog::all()
        .iter()
        .filter(|gpu| gpu.parameters.dram_gib >= 24.0)
    {
        let run = llama(&format!(
            "--gpu {} --batch 1 --prompt 4096 --output 2 --no-host",
            gpu.name
        ));
        let p = &gpu.parameters;
        let flops = f64::from(p.sm_count) * p.tensor_fp16_flops * p.boost_clock_mhz * 1e6;
        let over_reading = run.numbers("decode_step_s")[0] / (15e9 / (p.dram_gbps * 1e9));
        let over_computing = run.numbers("prefill_s")[0] / (4096.0 * 14e9 / flops);
        assert!(
            (1.0..2.0).contains(&over_reading),
            "{}: {over_reading}",
            gpu.name
        );
        assert!(
            (1.0..5.0).contains(&over_computing),
            "{}: {over_computing}",
            gpu.name
        );
    }
}

#[test]
fn requests_take_turns_where_the_kv_cache_does_not_fit() {
    let job = "--gpu a100 --batch 64 --prompt 4096 --output 1024";
    let (tight, roomy) = (llama(job), llama(&format!("{job} --set dram_gib=80")));
    assert_eq!(
        [tight.column("fits"), roomy.column("fits")],
        [["false"], ["true"]]
    );
    assert!(tight.stderr.contains("does not fit") && tight.numbers("peak_batch")[0] < 64.0);
    assert!(tight.numbers("total_s")[0] > roomy.numbers("total_s")[0]);
    assert_near(
        tight.numbers("tokens_per_s")[0] * tight.numbers("total_s")[0],
        64.0 * 1024.0,
        1e-3,
    );
}

#[test]
fn a_gpu_that_cannot_hold_the_weights_keeps_its_row_or_is_refused_if_alone() {
    let run = llama(&format!("--gpu rtx3080,h100 {JOB}"));
    assert_eq!(
        (&*run.column("total_s")[0], &*run.column("fits")[1]),
        ("", "true")
    );
    llama(&format!("--gpu rtx3080 {JOB}")).assert_refused("the weights do not fit");
    llama("--gpu a100 --batch 1 --prompt 900000 --output 1")
        .assert_refused("one request does not fit");
}

#[test]
fn a_file_of_equal_requests_is_a_batch() {
    let requests = format!("\u{feff}Output;Prompt\r\n{}", "64;512\r\n".repeat(4));
    let folder = folder(&[
        ("config.json", LLAMA),
        ("r.csv", &requests),
        ("bad.csv", "prompt,output\n1,2\n0,5\n"),
    ]);
    let from_file = run_in(&folder, "llm --config . --gpu l40 --requests r.csv");
    assert_eq!(
        from_file.stdout,
        llama(&format!("--gpu l40 {JOB}")).stdout,
        "{}",
        from_file.stderr
    );
    run_in(&folder, "llm --config . --gpu l40 --requests bad.csv").assert_refused("bad.csv");
    run_in(&folder, "llm --config . --gpu l40 --batch 4").assert_refused("--prompt");
}

#[test]
fn a_sliding_window_bounds_what_a_step_reads() {
    let windowed = LLAMA.replace("\"llama\"", "\"mistral\", \"sliding_window\": 1024");
    let folder = folder(&[("config.json", &windowed)]);
    let step = |prompt| {
        run_in(
            &folder,
            &format!("llm --config . --gpu h200 --batch 32 --prompt {prompt} --output 2"),
        )
        .numbers("decode_step_s")[0]
    };
    assert_eq!(step(2000), step(8000));
    assert!(step(100) < step(2000));
}

#[test]
fn what_is_not_a_known_decoder_is_refused_by_name() {
    let with = |key: &str| LLAMA.replacen('{', &format!("{{{key},"), 1);
    for (config, said) in [
        (
            with(r#""num_local_experts": 8"#),
            "no `num_experts_per_tok`",
        ),
        (with("\"quantization_config\": {}"), "quantised"),
        (with(r#""architectures": ["BertModel"]"#), "`BertModel`"),
        (LLAMA.replace("llama", "mamba"), "`mamba`"),
        (LLAMA.replace("hidden_size", "width"), "no `hidden_size`"),
        (LLAMA.replace("14336", "-1"), "`intermediate_size` is -1"),
        (LLAMA[..99].into(), "not a Hugging Face config.json"),
    ] {
        run_in(
            folder(&[("config.json", &config)]),
            &format!("llm --config config.json --gpu h100 {JOB}"),
        )
        .assert_refused(said);
    }
}

#[test]
fn validate_scores_the_llm_set_alone_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let run = run_in(
        &folder,
        "validate --gpus all --workloads llm --no-hardware --no-simulators --out out",
    );
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    assert!(
        run.stderr.contains("252 jobs") && run.stderr.contains("54 measured runs"),
        "{}",
        run.stderr
    );
    let page = std::fs::read_to_string(folder.path().join("out/report.html")).unwrap();
    assert!(page.contains("LLM inference from a real run") && page.contains("Qwen2.5-14B"));
}
