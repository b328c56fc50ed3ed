//! A job on another GPU.

use foresight_analysis::diagnose::events::Kind;
use foresight_analysis::diagnose::{DiagnoseError, Options, diagnose};
use foresight_models::gpu::{Clocks, Gpu, catalog};
use foresight_models::model::{Evidence, Profiled, Target};
use foresight_models::registry;
use foresight_workloads::recorded::runs;

use super::assert_near;
use super::jobs::{Job, MS};

fn profile() -> Profiled<'static> {
    let is_product = |profiled: &Profiled| profiled.launch.kernel.contains("nvjet");
    runs::launches("Llama-3-8B-8x1024x32")
        .find(is_product)
        .unwrap()
}

fn moving_to(gpu: &'static str) -> Options<'static> {
    let mut options = Options::default();
    options.gpus = std::slice::from_ref(catalog::get(gpu).unwrap());
    options.profiles.push(profile());
    options
}

/// Two ranks run the profiled kernel, one that has no profile, and a collective.
fn job(unprofiled_ms: f64) -> Job {
    let mut job = Job::new(&[1.0, 1.5]);
    job.all_work(&profile().launch.kernel, 10.0);
    job.all_work("mystery", unprofiled_ms);
    job.all_reduce(&[0, 1], 5.0);
    job.record(0, "whole", Kind::Marker, 0.0, job.time_ns());
    job
}

#[test]
fn profiled_kernels_scale_as_predicted_and_all_else_keeps_its_time() {
    let Profiled { launch, source } = profile();
    let model = registry::by_name("foresight").unwrap();
    let predictor = model
        .prepare(&Evidence::from_profile(launch, source))
        .unwrap();
    let time_ns = |gpu: &Gpu| {
        predictor
            .predict(&Target::new(gpu, Clocks::Boost))
            .unwrap()
            .time_ns
    };
    let ratio = time_ns(catalog::get("h20").unwrap()) / time_ns(source);

    let diagnosis = job(2.0).diagnose(&moving_to("h20"));
    let moved = diagnosis.savings.last().unwrap();
    assert!(moved.describe() == "move to h20" && moved.saving_fraction < 0.0);
    assert_near(
        moved.time_ns,
        diagnosis.time_ns + 15.0 * MS * (ratio - 1.0),
        1.0,
    );
    assert!(diagnosis.warnings[0].starts_with("17% of the work has no profile"));
}

#[test]
fn a_profile_of_another_program_is_refused() {
    let error = diagnose(&job(30.0).events(), &moving_to("h200")).unwrap_err();
    assert!(matches!(error, DiagnoseError::Unprofiled { kernel, .. } if kernel == "mystery"));
}
