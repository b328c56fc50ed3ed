//! Latencies under load against published ones, and the fit of today's host costs to them.
//! `--nocapture` shows the errors. `tests/fixtures/README.md` describes the rows.

use std::collections::{BTreeMap, BTreeSet};

use foresight_files::sheet::{Row, Sheet};
use foresight_models::gpu::{Clocks, catalog};
use foresight_models::llm::{
    Decoder, Engine, FrontEnd, HostCosts, Layout, Rates, Request, Schedule, Traffic,
};
use foresight_models::model::Target;
use foresight_workloads::recorded::inference;
use nalgebra::{Vector1, Vector3};
use rayon::prelude::*;

use crate::llm::least_deviations;
use crate::stats::{error_percent, mean};

/// Its rows are in no fit, and the equations were chosen without them.
const UNSEEN_GPU: &str = "b300";

/// Mean times in nanoseconds.
#[derive(Clone, Copy)]
struct Times {
    tpot: f64,
    ttft: f64,
}

/// A server at a fixed concurrency.
struct Benchmark {
    model: String,
    gpu: String,
    /// The model, GPU, type and engine.
    setup: String,
    decoder: Decoder,
    rates: Rates,
    engine: Engine,
    request: Request,
    spread: f64,
    doubt: String,
    published: Times,
    /// What aiconfigurator predicts.
    peer: Option<Times>,
}

fn benchmarks() -> Vec<Benchmark> {
    let bytes = &include_bytes!("../../tests/fixtures/serving.csv")[..];
    let operators = inference::library().prepare().unwrap();
    let read = |row: Row| {
        let number = |column: &str| row.number(column).unwrap();
        let [tp, ep, clients, prompt_tokens, output_tokens] =
            ["tp", "ep", "concurrency", "prompt", "output"]
                .map(|column| number(column).unwrap() as u32);
        let times = |whose: &str| {
            Some(Times {
                tpot: number(&format!("{whose}tpot_s"))? * 1e9,
                ttft: number(&format!("{whose}ttft_s"))? * 1e9,
            })
        };
        let mut decoder = inference::decoder(row.text("model")).unwrap();
        if let Ok(kind) = row.text("dtype").parse() {
            decoder.precision.set_weights(kind);
        }
        decoder.precision.kv = row.text("kv_dtype").parse().unwrap_or_default();
        let mut engine = Engine::default();
        (engine.layout, engine.max_batch) = (Layout { tp, pp: 1, ep }, clients);
        engine.prefills_first = row.text("engine") == "sglang";
        let gpu = catalog::get(row.text("gpu")).unwrap();
        Benchmark {
            model: row.text("model").into(),
            gpu: gpu.name.clone(),
            setup: (["model", "gpu", "dtype", "engine"].map(|column| row.text(column))).join(" "),
            decoder,
            rates: operators.rates(&Target::new(gpu, Clocks::Boost)).unwrap(),
            engine,
            request: Request {
                prompt_tokens,
                output_tokens,
            },
            spread: number("spread").unwrap(),
            doubt: row.text("doubt").into(),
            published: times("").unwrap(),
            peer: times("peer_"),
        }
    };
    let sheet = Sheet::read(bytes, "serving.csv", &["model"]).unwrap();
    sheet.rows().map(Result::unwrap).map(read).collect()
}

impl Benchmark {
    /// With the row's own engine and spread, or else with `llm`'s defaults.
    fn predict(&self, host: HostCosts, is_told: bool) -> Times {
        let mut engine = self.engine;
        (engine.host, engine.prefills_first) = (host, is_told && engine.prefills_first);
        let spread = if is_told {
            self.spread
        } else {
            Traffic::SPREAD
        };
        let traffic = Traffic::concurrent(engine.max_batch, self.request, spread);
        let (_, latency) = Schedule::serve(&self.decoder, &traffic, &engine, &self.rates).unwrap();
        Times {
            tpot: latency.tpot.unwrap().mean_ns,
            ttft: latency.ttft.unwrap().mean_ns,
        }
    }
}

/// A benchmark's times are nearly linear in the cost of streaming a token. These are with none and with
/// [`STEP_NS`], both without a front end, and then with none and a front end of one pass.
type Line<'a> = (&'a Benchmark, [Times; 3]);
const STEP_NS: f64 = 20e3;

fn line(benchmark: &Benchmark) -> Line<'_> {
    let with = |(streaming_ns, passes)| {
        let mut host = HostCosts::VLLM;
        (host.streaming_ns, host.front_end) = (streaming_ns, HostCosts::HIDDEN.front_end);
        host.front_end.passes = passes;
        benchmark.predict(host, true)
    };
    (
        benchmark,
        [(0.0, 0.0), (STEP_NS, 0.0), (0.0, 1.0)].map(with),
    )
}

/// TPOT gives the cost of streaming, and then TTFT gives the front end's.
fn fit<'a>(lines: impl Iterator<Item = &'a Line<'a>> + Clone) -> HostCosts {
    let tpots = lines.clone().map(|(one, [none, step, _])| {
        let truth = one.published.tpot;
        (
            Vector1::new((step.tpot - none.tpot) / truth),
            1.0 - none.tpot / truth,
        )
    });
    let steps = least_deviations(&Vec::from_iter(tpots)).x;
    let ttfts = lines.map(|(one, [none, step, one_pass])| {
        let (truth, between) = (one.published.ttft, |a: f64, b: f64| a + steps * (b - a));
        let pass_ns = one_pass.ttft - none.ttft + steps * (step.tpot - none.tpot);
        let counts = Vector3::new(1.0, one.request.prompt_tokens.into(), pass_ns);
        (counts / truth, 1.0 - between(none.ttft, step.ttft) / truth)
    });
    let [request_ns, token_ns, passes] = least_deviations(&Vec::from_iter(ttfts)).into();
    HostCosts {
        streaming_ns: steps * STEP_NS,
        front_end: FrontEnd {
            request_ns,
            token_ns,
            passes,
        },
        ..HostCosts::VLLM
    }
}

#[test]
fn latencies_are_as_documented_with_the_model_and_the_gpu_left_out_of_the_fit() {
    let all = benchmarks();
    let is_fitted = |one: &&Benchmark| one.doubt.is_empty() && one.gpu != UNSEEN_GPU;
    let lines: Vec<_> = all.par_iter().filter(is_fitted).map(line).collect();
    let folds = BTreeSet::from_iter(all.iter().map(|one| (&one.model, &one.gpu)));
    let without = |(model, gpu)| {
        let others = (lines.iter()).filter(move |(one, _)| &one.model != model && &one.gpu != gpu);
        ((model, gpu), fit(others))
    };
    let costs = BTreeMap::from_iter(folds.into_iter().map(without));
    let predict = |one: &Benchmark| {
        [true, false].map(|is_told| one.predict(costs[&(&one.model, &one.gpu)], is_told))
    };
    let predicted: Vec<_> = all.par_iter().map(predict).collect();

    let mut errors = BTreeMap::<String, Vec<[f64; 2]>>::new();
    for (one, [told, untold]) in all.iter().zip(predicted) {
        let mut add = |group: &str, Times { tpot, ttft }| {
            let both = [(tpot, one.published.tpot), (ttft, one.published.ttft)];
            let both = both.map(|(ns, truth_ns)| error_percent(ns, truth_ns));
            errors.entry(group.into()).or_default().push(both);
        };
        add(&format!("  {}", one.setup), told);
        for (group, is_in) in [
            ("all", true),
            ("possible", one.doubt != "impossible"),
            ("sound", one.doubt.is_empty()),
            (UNSEEN_GPU, one.gpu == UNSEEN_GPU),
            ("shared", one.peer.is_some()),
        ] {
            if is_in {
                add(group, told);
                add(&format!("{group}, by default"), untold);
            }
        }
        one.peer
            .inspect(|&peer| add("shared, aiconfigurator", peer));
    }
    let means = |group: &str, of: fn(f64) -> f64| {
        [0, 1].map(|which| mean(errors[group].iter().map(|both| of(both[which]))).unwrap())
    };
    for (group, rows) in &errors {
        let (mape, bias) = (means(group, f64::abs), means(group, |error| error));
        println!(
            "{group}: {} rows, TPOT and TTFT MAPE {mape:.1?}, bias {bias:.0?}",
            rows.len()
        );
    }
    let [tpot, ttft] = means("sound", f64::abs);
    assert!(tpot < 11.0 && ttft < 33.0, "{tpot} {ttft}");

    let numbers = |host: HostCosts| {
        let FrontEnd {
            request_ns,
            token_ns,
            passes,
        } = host.front_end;
        [host.streaming_ns, request_ns, token_ns, passes]
    };
    let fitted = fit(lines.iter());
    let mut pairs = numbers(HostCosts::VLLM).into_iter().zip(numbers(fitted));
    assert!(
        pairs.all(|(built_in, fitted)| error_percent(built_in, fitted).abs() < 10.0),
        "set HostCosts::VLLM to {fitted:?}"
    );
}
