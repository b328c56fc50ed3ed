//! What must hold of every embedded launch, on any GPU.

use foresight_models::foresight::{ForeSight, Variant};
use foresight_models::gpu::{Clocks, Gpu, GpuEvidence, Parameters, Setting, catalog};
use foresight_models::llm::{Engine, Schedule};
use foresight_models::model::{Evidence, Model, Predictor, Target};
use foresight_models::occupancy::BlockShape;
use foresight_models::profile::{Launch, Metric};
use foresight_models::registry;
use foresight_workloads::recorded::{TruthKind, inference, profiles, runs, times, traces};

static MODEL: ForeSight = ForeSight::new(Variant::Full);

fn launches() -> impl Iterator<Item = (&'static Launch, Evidence<'static>)> {
    profiles().iter().flat_map(|recorded| {
        let with_source = |launch| (launch, Evidence::from_profile(launch, &recorded.source));
        recorded.profile.launches.iter().map(with_source)
    })
}

/// From a set's own profile, which is of the whole card.
fn own(workload: &str) -> Evidence<'static> {
    let mut own = profiles().iter().filter(|recorded| recorded.tag.is_empty());
    own.find_map(|recorded| {
        let mut launches = recorded.profile.launches.iter();
        let launch = launches.find(|launch| launch.workload == workload)?;
        Some(Evidence::from_profile(launch, &recorded.source))
    })
    .unwrap()
}

fn time_ns(launch: &dyn Predictor, gpu: &Gpu, clocks: Clocks) -> Option<f64> {
    Some(launch.predict(&Target::new(gpu, clocks)).ok()?.time_ns)
}

#[test]
fn the_card_as_it_ran_gives_back_the_measured_time() {
    for (launch, evidence) in launches() {
        let as_run = evidence.profiled().unwrap().as_run().unwrap();
        let read = MODEL.prepare(&evidence).unwrap();
        for clocks in [Clocks::Base, Clocks::Boost] {
            let measured_ns = launch.counters.get(Metric::DurationNs).unwrap();
            let ratio = time_ns(&*read, &as_run, clocks).unwrap() / measured_ns;
            assert!((ratio - 1.0).abs() < 1e-3, "{}: {ratio}", launch.workload);
        }
    }
}

#[test]
fn a_lower_power_limit_slows_a_gemm_on_the_card_as_it_ran_and_widens_its_interval() {
    let evidence = own("gemm-bf16-8192x14336x4096");
    let (read, profiled) = (
        MODEL.prepare(&evidence).unwrap(),
        evidence.profiled().unwrap(),
    );
    let [free, capped] = [700, 300].map(|watts| {
        let gpu = profiled.as_run_with(&[Setting::new("power_limit_w", watts)]);
        read.predict(&Target::new(&gpu.unwrap(), Clocks::Boost))
            .unwrap()
    });
    assert!(capped.time_ns > 1.3 * free.time_ns);
    assert!(capped.interval_ns.unwrap().1 > 1.1 * capped.time_ns);
}

#[test]
fn no_prediction_or_interval_beats_the_targets_speed_of_light() {
    for (launch, evidence) in launches() {
        let read = MODEL.prepare(&evidence).unwrap();
        for gpu in catalog::all() {
            for target in [Clocks::Base, Clocks::Boost].map(|clocks| Target::new(gpu, clocks)) {
                let Ok(predicted) = read.predict(&target) else {
                    continue;
                };
                let least = MODEL.compulsory(&evidence, &target).unwrap().least(&target);
                let (low_ns, _) = predicted.interval_ns.unwrap();
                let is_possible = least.time_ns <= low_ns && low_ns <= predicted.time_ns;
                assert!(is_possible, "{} on {}", launch.workload, gpu.name);
            }
        }
    }
}

/// The operations are worked out from the shapes, and so apart from the counters that the model reads.
#[test]
fn no_gemm_beats_the_rate_of_its_type_or_of_what_stands_in_for_it() {
    let mut checked = 0;
    for (launch, evidence) in launches() {
        let Some((kind, shape)) = launch.workload.rsplit_once('-') else {
            continue;
        };
        let sides = shape.split('x').filter_map(|side| side.parse::<f64>().ok());
        let (operations, read) = (
            2.0 * sides.product::<f64>(),
            MODEL.prepare(&evidence).unwrap(),
        );
        for gpu in catalog::all() {
            let p = &gpu.parameters;
            let (rate, stand_in) = match kind {
                "gemm-bf16" => (p.tensor_bf16_flops, 2.0 * p.fp32_lanes),
                "gemm-tf32" => (p.tensor_tf32_flops, 2.0 * p.fp32_lanes),
                "fp8gemm" | "gemm-fp8" => (p.tensor_fp8_flops, p.tensor_fp16_flops),
                "gemm-int8" => (p.tensor_int8_ops, 8.0 * p.int_lanes),
                "dgemm" => (p.tensor_fp64_flops, 2.0 * p.fp64_lanes),
                _ => break,
            };
            let predicted = read.predict(&Target::new(gpu, Clocks::Boost)).unwrap();
            let a_cycle = if rate > 0.0 { rate } else { stand_in } * f64::from(p.sm_count);
            let least_ns = operations / a_cycle / p.boost_clock_mhz * 1e3;
            let case = format!("{} on {}", launch.workload, gpu.name);
            assert!(predicted.time_ns > least_ns, "{case}");
            assert!(rate > 0.0 || predicted.operator_level.is_some(), "{case}");
            checked += 1;
        }
    }
    assert!(checked > 500, "{checked}");
}

#[test]
fn attention_on_another_generation_takes_about_as_long_as_that_ones_own_kernel() {
    // Over an H200's, the median times of vLLM's prefill attention in ai-dynamo/aiconfigurator 095f58a5.
    let published = [
        ("a100-80gb", 3.36),
        ("l40s", 3.27),
        ("rtxpro6000", 2.03),
        ("b200", 0.53),
    ];
    let ratio = |workload: &str, old, new| {
        let read = MODEL.prepare(&own(workload)).unwrap();
        let on = |name| time_ns(&*read, catalog::get(name).unwrap(), Clocks::Boost).unwrap();
        on(new) / on(old)
    };
    for (gpu, published) in published {
        let ratio = ratio("attention-cudnn-4096-causal", "h200", gpu);
        assert!((ratio / published - 1.0).abs() < 0.3, "{gpu}: {ratio}");
    }
    // The code for sm_120 has an idle instruction after each MMA.
    assert!(ratio("attention-flash-2048-causal", "rtx4090", "rtx5090") < 1.0);
}

/// One SM more can save at most a wave of blocks, or of a persistent kernel's tiles. It costs time
/// only through the power and the caches that SMs share, or where a whole cluster more leaves a
/// last wave that is too small to keep DRAM busy.
#[test]
fn from_8_to_256_sms_a_step_is_a_wave_or_a_cluster() {
    let card = |sms: u32| {
        let text =
            format!("base = 'h100'\nphysical_sm_count = {sms}\n[parameters]\nsm_count = {sms}");
        (sms, Gpu::from_toml(&text, "card").unwrap())
    };
    let (cards, mut cliffs) = (Vec::from_iter((8..=256).map(card)), Vec::new());
    for (launch, evidence) in launches() {
        let read = MODEL.prepare(&evidence).unwrap();
        let count = |metric| launch.counters.get(metric).unwrap_or(0.0);
        let (blocks, is_clustered) = (count(Metric::GridSize), count(Metric::ClusterSize) > 1.0);
        let is_queued = count(Metric::GmmaInstructionsPct) * count(Metric::L2AtomicSectors) > 0.0;
        let block = BlockShape {
            threads: count(Metric::BlockSize) as u32,
            registers_per_thread: count(Metric::RegistersPerThread) as u32,
            shared_bytes: (count(Metric::StaticSharedBytes) + count(Metric::DynamicSharedBytes))
                as u32,
        };
        let slots = f64::from(block.blocks_per_sm(&cards[0].1).unwrap());
        let timed =
            |(sms, gpu): &(u32, Gpu)| Some((f64::from(*sms), time_ns(&*read, gpu, Clocks::Boost)?));
        for pair in Vec::from_iter(cards.iter().filter_map(timed)).windows(2) {
            let [(fewer, before_ns), (sms, ns)] = *pair else {
                unreachable!()
            };
            let waves = |sms: f64, slots: f64| (blocks / sms / slots).ceil();
            let by_waves = |slots| waves(fewer, slots) / waves(sms, slots);
            // At a boundary, the blocks that are left on an SM also get more of its L1.
            let gain = by_waves(1.0)
                .max(by_waves(slots))
                .powf(1.1)
                .max(sms / fewer);
            let step = ns / before_ns;
            let is_explained = match (is_clustered, is_queued) {
                (true, _) => step < 1.1,
                (false, true) => step < 1.05,
                (false, false) => (0.95 / gain..1.05).contains(&step),
            };
            // A known failure (docs/model.md): its blocks share what they keep in L1.
            let is_known = launch.workload == "tissue" && !launch.probes.is_empty() && sms == 128.0;
            if !is_explained && !is_known {
                cliffs.push(format!("{} at {sms}: {step:.3}", launch.workload));
            }
        }
    }
    assert_eq!(cliffs, [""; 0]);
}

/// The parameter alone is changed, so that none that follows it answers in its place.
#[test]
fn some_model_reads_each_parameter() {
    let interval = registry::by_name("interval").unwrap();
    let traces = Vec::from_iter(traces().iter().filter_map(|traced| traced.trace()).take(3));
    let traced = traces
        .iter()
        .map(|trace| interval.prepare(&Evidence::from_trace(trace)));
    let (streams, mut held) = launches()
        .find(|(launch, _)| launch.workload.starts_with("fp8gemm"))
        .map(|(one, evidence)| (evidence, one.clone()))
        .unwrap();
    held.counters.set(Metric::MemoryInUseBytes, 60e9);
    let source = streams.profiled().unwrap().source;
    let typed = [Metric::Fp4Ops, Metric::Fp16Acc16Ops].map(|operations| {
        let mut launch = held.clone();
        launch.counters.set(Metric::MemoryInUseBytes, 0.0);
        launch.counters.set(operations, 1e13);
        launch
    });
    let made_up = typed
        .iter()
        .chain([&held])
        .map(|launch| Evidence::from_profile(launch, source));
    let profiled = launches().map(|(_, evidence)| evidence).chain(made_up);
    let read = profiled
        .map(|evidence| MODEL.prepare(&evidence))
        .chain(traced);
    let read = Vec::from_iter(read.map(Result::unwrap));
    // An ncu export, with no count of tensor operations.
    let (tensor, _) = launches()
        .find(|(launch, _)| launch.workload.starts_with("fp8gemm") && launch.probes.is_empty())
        .unwrap();

    let is_read = |name: &str, base: &Gpu| {
        let (mut gpu, value) = (
            base.clone(),
            (base.parameters.get(name).unwrap() / 2.0).ceil(),
        );
        let value = if value == base.parameters.get(name).unwrap().ceil() {
            0.5
        } else {
            value
        };
        if name == "power_limit_w" {
            gpu = base.with(&[Setting::new(name, value)]).unwrap();
        } else if gpu.parameters.set(name, value).is_err() {
            return false;
        }
        let as_target = |launch: &dyn Predictor| {
            let differs = |clocks| time_ns(launch, &gpu, clocks) != time_ns(launch, base, clocks);
            differs(Clocks::Boost) || differs(Clocks::Base)
        };
        let from = |source| {
            let launch = MODEL
                .prepare(&Evidence::from_profile(tensor, source))
                .ok()?;
            time_ns(&*launch, catalog::get("a100").unwrap(), Clocks::Boost)
        };
        read.iter().any(|launch| as_target(&**launch)) || from(&gpu) != from(base)
    };
    let partition = source.with(&[Setting::new("sm_count", 32)]).unwrap();
    let bases = [
        &partition,
        catalog::get("b200").unwrap(),
        catalog::get("a10").unwrap(),
    ];
    let names = Parameters::ALL.iter().map(|parameter| parameter.name);
    let unread = names.filter(|name| !bases.iter().any(|base| is_read(name, base)));
    assert_eq!(Vec::from_iter(unread), ["nvlink_gbps"]);

    let (job, operators) = (
        inference::published()
            .iter()
            .find(|job| job.layout.tp > 1)
            .unwrap(),
        inference::library().prepare().unwrap(),
    );
    let mut engine = Engine::default();
    engine.layout = job.layout;
    let schedule = Schedule::new(&job.decoder, &job.requests, &engine, 80.0).unwrap();
    let [fast_ns, slow_ns] = [450, 100].map(|gbps| {
        let gpu = source.with(&[Setting::new("nvlink_gbps", gbps)]).unwrap();
        let rates = operators.rates(&Target::new(&gpu, Clocks::Boost)).unwrap();
        schedule.estimate(&rates).total().time_ns()
    });
    assert!(fast_ns < slow_ns);
}

#[test]
fn a_cards_evidence_is_the_times_that_are_embedded_for_it() {
    for gpu in catalog::all() {
        let own = || times().iter().filter(|time| time.gpu == gpu.name);
        let is_measured = own().any(|time| time.truth == TruthKind::Measured)
            || runs::measured().iter().any(|run| run.gpu == gpu.name);
        let has_jobs = inference::published().iter().any(|job| job.gpu == gpu.name);
        let evidence = match (is_measured, own().next().is_some() || has_jobs) {
            (true, _) => GpuEvidence::Measured,
            (false, true) => GpuEvidence::Published,
            (false, false) => GpuEvidence::None,
        };
        assert_eq!(gpu.evidence(), evidence, "{}", gpu.name);
    }
}
