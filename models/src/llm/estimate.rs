//! A schedule's time on one GPU.

use super::library::{OPERATORS, Operator, Rate, Rates};
use super::pass::{Pass, Stretch};
use super::server::Log;
use super::traffic::Arrivals;
use super::{BatchCosts, Decoder, Engine, Latency, LlmError, Schedule, Traffic};
use crate::model::Prediction;

/// The predicted times of a job. None of them is measured.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Estimate {
    /// All the passes over prompts, with those that redo pre-empted requests or also decode.
    pub prefill: Phase,
    /// All decode steps together.
    pub decode: Phase,
    /// Of a batch job, the mean over the requests from its start.
    pub first_token_ns: f64,
    /// The time in which the engine had no request.
    pub idle_ns: f64,
}

impl Estimate {
    /// All its passes.
    pub fn total(&self) -> Phase {
        let mut total = self.prefill;
        total.add(&self.decode);
        total
    }

    /// The mean decode step. There is none if every output is one token long.
    pub fn decode_step_ns(&self) -> Option<f64> {
        (self.decode.passes > 0.0).then(|| self.decode.time_ns() / self.decode.passes)
    }
}

/// Forward passes, and where their time goes.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Phase {
    /// Forward passes.
    pub passes: f64,
    /// The tokens generated.
    pub tokens: f64,
    /// The tokens of the KV cache that decode steps read.
    pub cached_tokens: f64,
    /// The kernels' start-up, and the gaps between them.
    pub start_up_ns: f64,
    /// The time that GPUs spend sending to each other.
    pub collectives_ns: f64,
    /// The host's time.
    pub host_ns: f64,
    operators_ns: [f64; OPERATORS],
    rates: [Rate; OPERATORS],
}

impl Phase {
    fn empty(rates: &Rates) -> Self {
        Self {
            passes: 0.0,
            tokens: 0.0,
            cached_tokens: 0.0,
            start_up_ns: 0.0,
            collectives_ns: 0.0,
            host_ns: 0.0,
            operators_ns: [0.0; OPERATORS],
            rates: rates.operators,
        }
    }

    fn of(&Stretch { passes, mean, .. }: &Stretch, schedule: &Schedule, rates: &Rates) -> Self {
        let time = mean.time(&schedule.decoder, &schedule.engine, rates);
        Self {
            passes,
            tokens: passes * mean.requests(),
            cached_tokens: passes * mean.decode_attended,
            start_up_ns: passes * time.start_up_ns,
            collectives_ns: passes * time.collectives_ns,
            host_ns: passes * time.host_ns,
            operators_ns: time.operators_ns.map(|ns| passes * ns),
            rates: rates.operators,
        }
    }

    fn add(&mut self, other: &Self) {
        self.passes += other.passes;
        self.tokens += other.tokens;
        self.cached_tokens += other.cached_tokens;
        self.start_up_ns += other.start_up_ns;
        self.collectives_ns += other.collectives_ns;
        self.host_ns += other.host_ns;
        for (sum, ns) in self.operators_ns.iter_mut().zip(other.operators_ns) {
            *sum += ns;
        }
    }

    /// The time that one operator takes.
    pub fn operator_ns(&self, operator: Operator) -> f64 {
        self.operators_ns[operator as usize]
    }

    /// The unit that limits one operator.
    pub fn bottleneck(&self, operator: Operator) -> &'static str {
        self.rates[operator as usize].bottleneck
    }

    /// The GPU's time and the host's.
    pub fn time_ns(&self) -> f64 {
        self.operators_ns.iter().sum::<f64>()
            + self.start_up_ns
            + self.collectives_ns
            + self.host_ns
    }

    /// The time with its bottleneck, which is that of its largest part. The interval is the
    /// operators' own, taken to err together, and the rest of the time is as uncertain as they are.
    /// To that comes the engine's.
    pub fn prediction(&self) -> Prediction {
        // Engines and hosts differ on one card. With this, nine in ten published jobs are covered.
        const ENGINE_SPREAD: f64 = 0.08;
        let parts = || self.operators_ns.iter().zip(&self.rates);
        let time_ns = self.time_ns();
        let stretch = time_ns / self.operators_ns.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let low_ns: f64 = parts().map(|(ns, rate)| ns * rate.interval.0).sum();
        let high_ns: f64 = parts().map(|(ns, rate)| ns * rate.interval.1).sum();
        let largest = parts()
            .map(|(&ns, rate)| (ns, rate.bottleneck))
            .chain([
                (self.start_up_ns, "start-up"),
                (self.collectives_ns, "collectives"),
                (self.host_ns, "host"),
            ])
            .max_by(|a, b| a.0.total_cmp(&b.0));
        let factor = |end_ns: f64| (end_ns * stretch / time_ns).ln().hypot(ENGINE_SPREAD).exp();
        Prediction {
            interval_ns: Some((time_ns / factor(low_ns), time_ns * factor(high_ns))),
            operator_level: Some("composed from rescaled profiles of other operators"),
            ..Prediction::new(time_ns, largest.map_or("host", |(_, name)| name))
        }
    }
}

impl Schedule {
    /// Serves `traffic` on the GPU that has these `rates`.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn serve(
        decoder: &Decoder,
        traffic: &Traffic,
        engine: &Engine,
        rates: &Rates,
    ) -> Result<(Self, Latency), LlmError> {
        let mut engine = *engine;
        if traffic.is_load() {
            engine.host.request_ns += engine.host.streaming_ns;
            engine.host.batch = BatchCosts::NONE;
        }
        let engine = &engine;
        let pass_ns = |pass: &Pass| pass.time(decoder, engine, rates).total_ns();
        let mut schedule = Self::timed(
            decoder,
            traffic,
            engine,
            rates.parameters.dram_gib,
            &pass_ns,
        )?;
        let decode_ns = pass_ns(&schedule.log.mean_decode());
        let latency = Latency::of(&schedule.log, traffic, &engine.host.front_end, decode_ns);
        if let Arrivals::Clients(clients) = traffic.arrivals {
            // A client sends nothing while it waits for the front end: Little's law.
            let Log {
                served, idle_ns, ..
            } = &mut schedule.log;
            let waited_ns = served.iter().map(|one| {
                one.last_ns - one.arrival_ns
                    + engine
                        .host
                        .front_end
                        .time_ns(one.request.prompt_tokens, decode_ns)
            });
            let end_ns = served.last().map_or(0.0, |one| one.last_ns);
            *idle_ns += (waited_ns.sum::<f64>() / clients as f64 - end_ns).max(0.0);
        }
        Ok((schedule, latency))
    }

    /// The job's times on the GPU that has these `rates`.
    pub fn estimate(&self, rates: &Rates) -> Estimate {
        let (mut prefill, mut decode) = (Phase::empty(rates), Phase::empty(rates));
        let (mut now_ns, mut waited_ns, mut requests) = (0.0, 0.0, 0.0);
        for stretch in &self.log.stretches {
            let part = Phase::of(stretch, self, rates);
            now_ns += part.time_ns();
            waited_ns += stretch.first_tokens * now_ns;
            requests += stretch.first_tokens;
            let phase = if stretch.mean.is_decode() {
                &mut decode
            } else {
                &mut prefill
            };
            phase.add(&part);
        }
        Estimate {
            prefill,
            decode,
            first_token_ns: waited_ns / requests,
            idle_ns: self.log.idle_ns,
        }
    }
}
