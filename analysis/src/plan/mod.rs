//! The cheapest way to serve an LLM within limits on its latency: which GPU, in which layout, with
//! how many requests at once.

mod page;

use foresight_models::gpu::{Clocks, Gpu};
use foresight_models::llm::{Decoder, Engine, Layout, LlmError, Rates, Request, Schedule, Traffic};
use foresight_models::model::Target;
use foresight_workloads::recorded::inference;
use rayon::prelude::*;

use crate::prices::Prices;

/// The requests at once that are tried, until one breaks a limit.
const CONCURRENCIES: [u32; 13] = [1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256];
const WAYS: [u32; 4] = [1, 2, 4, 8];

/// What is to be served, and how well.
#[derive(Debug, Clone, Copy)]
pub struct Service<'a> {
    /// The model.
    pub decoder: &'a Decoder,
    /// The mean request.
    pub request: Request,
    /// The engine, whose layout and batch are searched.
    pub engine: Engine,
    /// The most that the mean time to a first token may be.
    pub max_ttft_ns: f64,
    /// The same for each later token.
    pub max_tpot_ns: f64,
    /// The most GPUs that one copy of the model may take.
    pub max_gpus: u32,
}

/// One copy of the model at one load.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Load {
    /// The requests that it serves at once.
    pub concurrency: u32,
    /// The mean time to a first token.
    pub ttft_ns: f64,
    /// The mean time for each later one; 0 if there is none.
    pub tpot_ns: f64,
    /// Generated tokens.
    pub tokens_per_s_per_gpu: f64,
}

/// A GPU and layout that can keep to the limits.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Deployment<'a> {
    /// The kind of card.
    pub gpu: &'a Gpu,
    /// How one copy of the model is spread.
    pub layout: Layout,
    /// The load with the most throughput within the limits.
    pub best: Load,
    /// The price of a million generated tokens at that load, if the GPU has a price.
    pub cost_per_million_tokens: Option<f64>,
    /// Every load within the limits, from the lightest.
    loads: Vec<Load>,
}

impl Service<'_> {
    /// The deployments on `gpus`: the cheapest first, and then those without a price by throughput.
    ///
    /// # Errors
    /// If the job or the engine's settings are impossible.
    pub fn plan<'a>(
        &self,
        gpus: &'a [Gpu],
        prices: &Prices,
    ) -> Result<Vec<Deployment<'a>>, LlmError> {
        let (operators, mut candidates) = (inference::library().prepare()?, Vec::new());
        for gpu in gpus {
            let rates = operators.rates(&Target::new(gpu, Clocks::Boost))?;
            candidates.extend(self.layouts().map(|layout| (gpu, rates, layout)));
        }
        let deploy = |(gpu, rates, layout): (&'a Gpu, Rates, Layout)| {
            let loads = self.loads(layout, &rates)?;
            let best = loads
                .iter()
                .copied()
                .max_by(|a, b| a.tokens_per_s_per_gpu.total_cmp(&b.tokens_per_s_per_gpu));
            Ok(best.map(|best| Deployment {
                gpu,
                layout,
                best,
                cost_per_million_tokens: (prices.per_hour(&gpu.name))
                    .map(|price| price / 3600.0 * 1e6 / best.tokens_per_s_per_gpu),
                loads,
            }))
        };
        let found: Result<Vec<_>, LlmError> = candidates.into_par_iter().map(deploy).collect();
        let mut found = Vec::from_iter(found?.into_iter().flatten());
        let cost = |one: &Deployment| one.cost_per_million_tokens.unwrap_or(f64::INFINITY);
        let speed = |one: &Deployment| one.best.tokens_per_s_per_gpu;
        found.sort_by(|a, b| {
            cost(a)
                .total_cmp(&cost(b))
                .then(speed(b).total_cmp(&speed(a)))
        });
        Ok(found)
    }

    /// Experts are either split as the rest is, or dealt out whole. A pipeline joins whole machines,
    /// or single GPUs whose link is too slow for anything else.
    fn layouts(&self) -> impl Iterator<Item = Layout> {
        let split = WAYS.map(|tp| Layout { tp, pp: 1, ep: 1 });
        let dealt = WAYS[1..].iter().map(|&tp| Layout { tp, pp: 1, ep: tp });
        let piped = WAYS[1..]
            .iter()
            .flat_map(|&pp| [1, 8].map(|tp| Layout { tp, pp, ep: 1 }));
        let all = split.into_iter().chain(dealt).chain(piped);
        all.filter(|layout| layout.gpus() <= self.max_gpus && layout.check(self.decoder).is_ok())
    }

    fn loads(&self, layout: Layout, rates: &Rates) -> Result<Vec<Load>, LlmError> {
        let (mut engine, mut loads) = (self.engine, Vec::new());
        for concurrency in CONCURRENCIES {
            (engine.layout, engine.max_batch) = (layout, concurrency);
            let traffic = Traffic::concurrent(concurrency, self.request, Traffic::SPREAD);
            let (schedule, latency) = match Schedule::serve(self.decoder, &traffic, &engine, rates)
            {
                Err(LlmError::DoesNotFit(_)) => break,
                served => served?,
            };
            let [ttft_ns, tpot_ns] =
                [latency.ttft, latency.tpot].map(|times| times.map_or(0.0, |times| times.mean_ns));
            if ttft_ns > self.max_ttft_ns || tpot_ns > self.max_tpot_ns || !schedule.memory().fits {
                break;
            }
            let total = schedule.estimate(rates).total();
            loads.push(Load {
                concurrency,
                ttft_ns,
                tpot_ns,
                tokens_per_s_per_gpu: total.tokens / total.time_ns() * 1e9
                    / f64::from(layout.gpus()),
            });
        }
        Ok(loads)
    }
}
