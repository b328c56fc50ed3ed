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
const CONCURRENCIES: [u32; 9] = [1, 2, 4, 8, 16, 32, 64, 128, 256];
/// The step to that one is then halved so many times, which ends within 7% of the most that keeps to them.
const BISECTIONS: usize = 4;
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

impl<'a> Deployment<'a> {
    /// None if there is no load.
    fn of(gpu: &'a Gpu, layout: Layout, loads: Vec<Load>, prices: &Prices) -> Option<Self> {
        let speed = |load: &Load| load.tokens_per_s_per_gpu;
        let best = *loads.iter().max_by(|a, b| speed(a).total_cmp(&speed(b)))?;
        let price = prices.per_hour(&gpu.name);
        Some(Self {
            gpu,
            layout,
            best,
            cost_per_million_tokens: price.map(|price| price / 3600.0 * 1e6 / speed(&best)),
            loads,
        })
    }
}

/// What keeps a copy of the model from a higher load.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Limit {
    Memory,
    Latency,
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
            let mut found = Vec::new();
            for layout in self.pipelines(layout) {
                let (loads, limit) = self.loads(layout, &rates)?;
                found.extend(Deployment::of(gpu, layout, loads, prices));
                // Further stages add memory and no speed.
                if limit != Some(Limit::Memory) {
                    break;
                }
            }
            Ok(found)
        };
        let found: Result<Vec<_>, LlmError> = candidates.into_par_iter().map(deploy).collect();
        let mut found = found?.concat();
        let cost = |one: &Deployment| one.cost_per_million_tokens.unwrap_or(f64::INFINITY);
        let speed = |one: &Deployment| one.best.tokens_per_s_per_gpu;
        found.sort_by(|a, b| {
            cost(a)
                .total_cmp(&cost(b))
                .then(speed(b).total_cmp(&speed(a)))
        });
        Ok(found)
    }

    /// Experts are either split as the rest is, or dealt out whole, with the rest split or copied.
    fn layouts(&self) -> impl Iterator<Item = Layout> {
        let split = WAYS.map(|tp| Layout { tp, pp: 1, ep: 1 });
        let dealt = (WAYS[1..].iter()).flat_map(|&ep| [ep, 1].map(|tp| Layout { tp, pp: 1, ep }));
        (split.into_iter().chain(dealt)).filter(|&layout| self.allows(layout))
    }

    /// `stage` alone, and then in longer pipelines. Those join whole machines, or single GPUs whose link
    /// is too slow for anything else.
    fn pipelines(&self, stage: Layout) -> impl Iterator<Item = Layout> {
        let is_joined = stage.ep == 1 && [1, 8].contains(&stage.tp);
        let all = WAYS.into_iter().map(move |pp| Layout { pp, ..stage });
        all.filter(move |&layout| (layout.pp == 1 || is_joined) && self.allows(layout))
    }

    fn allows(&self, layout: Layout) -> bool {
        layout.gpus() <= self.max_gpus && layout.check(self.decoder).is_ok()
    }

    /// The loads within the limits, and what the least beyond them breaks.
    fn loads(&self, layout: Layout, rates: &Rates) -> Result<(Vec<Load>, Option<Limit>), LlmError> {
        let (mut loads, mut beyond) = (Vec::new(), None);
        for concurrency in CONCURRENCIES {
            match self.load(layout, rates, concurrency)? {
                Ok(load) => loads.push(load),
                Err(limit) => {
                    beyond = Some((concurrency, limit));
                    break;
                }
            }
        }
        for _ in 0..BISECTIONS {
            let gap = (loads.last().zip(beyond)).map(|(load, (high, _))| (load.concurrency, high));
            let Some((low, high)) = gap.filter(|(low, high)| high - low > 1) else {
                break;
            };
            match self.load(layout, rates, low.midpoint(high))? {
                Ok(load) => loads.push(load),
                Err(limit) => beyond = Some((low.midpoint(high), limit)),
            }
        }
        Ok((loads, beyond.map(|(_, limit)| limit)))
    }

    fn load(
        &self,
        layout: Layout,
        rates: &Rates,
        concurrency: u32,
    ) -> Result<Result<Load, Limit>, LlmError> {
        let mut engine = self.engine;
        (engine.layout, engine.max_batch) = (layout, concurrency);
        let traffic = Traffic::concurrent(concurrency, self.request, Traffic::SPREAD);
        let (schedule, latency) = match Schedule::serve(self.decoder, &traffic, &engine, rates) {
            Err(LlmError::DoesNotFit(_)) => return Ok(Err(Limit::Memory)),
            served => served?,
        };
        let [ttft_ns, tpot_ns] =
            [latency.ttft, latency.tpot].map(|times| times.map_or(0.0, |times| times.mean_ns));
        Ok(if !schedule.memory().fits {
            Err(Limit::Memory)
        } else if ttft_ns > self.max_ttft_ns || tpot_ns > self.max_tpot_ns {
            Err(Limit::Latency)
        } else {
            let estimate = schedule.estimate(rates);
            let total = estimate.total();
            Ok(Load {
                concurrency,
                ttft_ns,
                tpot_ns,
                tokens_per_s_per_gpu: total.tokens / (total.time_ns() + estimate.idle_ns) * 1e9
                    / f64::from(layout.gpus()),
            })
        })
    }
}
