//! Prefill and decode in vLLM's runs, which have no labels.

use foresight_models::timeline::Phase;
use foresight_workloads::recorded::{inference, runs};

#[test]
fn the_prefill_that_is_found_takes_as_long_as_a_job_with_one_token_out() {
    for (model, requests, prompt) in [("Llama-3-8B", 32, 512), ("Qwen3-30B-A3B-fp8", 32, 512)] {
        let timeline = runs::timeline(&format!("{model}-{requests}x{prompt}x32")).unwrap();
        let run = timeline.measured();
        let phases = Vec::from_iter(run.phases().map(|(phase, _)| phase));
        assert_eq!(phases, [Phase::Prefill, Phase::Decode]);
        let timed = inference::published().iter().find(|job| {
            (&*job.model, &*job.gpu) == (model, "h200")
                && (job.requests.len(), job.requests[0].prompt_tokens) == (requests, prompt)
        });
        let timed_ns = timed.unwrap().prefill_s.unwrap() * 1e9;
        let share = run.phase(Phase::Prefill).time_ns() / timed_ns;
        assert!((0.95..1.05).contains(&share), "{model}: {share}");
    }
}
