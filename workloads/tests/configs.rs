//! Today's models' configurations, which are not embedded.

use std::fs;
use std::path::PathBuf;

use foresight_models::llm::Decoder;

fn shared(path: &str) -> PathBuf {
    PathBuf::from(std::env::var("FORESIGHT_SHARED").unwrap())
        .join("llm")
        .join(path)
}

#[test]
#[ignore = "needs FORESIGHT_SHARED"]
fn every_published_config_has_its_stated_weights_or_is_refused_by_name() {
    let read = |name: &str| Decoder::from_file(&shared(&format!("models/{name}")));
    let names = fs::read_dir(shared("models"))
        .unwrap()
        .map(|file| file.unwrap().file_name());
    let mut refused =
        Vec::from_iter(names.filter_map(|name| Some(read(name.to_str()?).err()?.to_string())));
    refused.sort();
    assert!(
        matches!(&refused[..], [glm, qwen] if glm.contains("glm_moe_dsa") && qwen.contains("qwen3_5")),
        "{refused:?}"
    );
    for (name, billions) in [
        ("DeepSeek-R1", 671.0),
        ("Kimi-K2.5", 1026.0),
        ("Mixtral-8x7B", 46.7),
        ("Qwen3-235B-A22B", 235.0),
        ("gpt-oss-120b", 117.0),
        ("MiniMax-M2.5", 229.0),
        ("Llama-3.1-405B", 405.0),
    ] {
        let weights = read(&format!("{name}.json")).unwrap().weights();
        assert!(
            (weights / 1e9 / billions - 1.0).abs() < 0.01,
            "{name}: {weights}"
        );
    }
}
