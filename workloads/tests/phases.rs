//! Prefill and decode in the recorded runs, told apart without their labels.

use std::fs::File;

use flate2::read::GzDecoder;
use foresight_models::timeline::Timeline;
use foresight_workloads::recorded::runs;
use serde_json::Value;

#[test]
fn a_run_has_the_same_phases_without_its_labels() {
    for workload in ["llama-1x4096x32", "llama-64x64x32"] {
        let file = File::open(format!("data/inference/runs/{workload}.json.gz")).unwrap();
        let mut trace: Value = serde_json::from_reader(GzDecoder::new(file)).unwrap();
        let events = trace["traceEvents"].as_array_mut().unwrap();
        events.retain(|event| event["cat"] != "user_annotation");
        let unlabelled = Timeline::read(trace.to_string().as_bytes(), workload).unwrap();
        let labelled = runs::timeline(workload).unwrap();
        assert_eq!(unlabelled.measured(), labelled.measured());
    }
}
