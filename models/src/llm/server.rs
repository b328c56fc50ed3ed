//! Continuous batching: which tokens each forward pass takes.
//!
//! Requests are admitted in order while the KV cache has room, and prompts are cut into chunks.
//! Under load a pass has a token of each decoding request and then a chunk; a batch job and some
//! engines prefill first. When the cache is full, the newest request is pre-empted, and later
//! prefilled again.

use std::collections::VecDeque;

use super::pass::{Pass, Stretch};
use super::traffic::{Arrivals, Traffic};
use super::{Decoder, Engine, LlmError, Request};

/// The cache is dealt out in blocks of 16 tokens, of which a request's last is on average half full.
pub(super) const SLACK_TOKENS: u64 = 8;
/// A request joins others only if this share of the cache stays free, so that they can grow.
pub(super) const WATERMARK: f64 = 0.01;
/// Bounds the time and memory of a job that is pre-empted without end.
const MAX_STRETCHES: usize = 2_000_000;

/// When one request came, got its first token, and got its last.
#[derive(Debug, Clone, Copy)]
pub(super) struct Served {
    pub arrival_ns: f64,
    pub first_ns: f64,
    pub last_ns: f64,
    pub request: Request,
}

/// What a server did.
#[derive(Debug, Clone, Default)]
pub(super) struct Log {
    pub stretches: Vec<Stretch>,
    /// In the order in which they ended.
    pub served: Vec<Served>,
    pub idle_ns: f64,
    /// The requests that had no token yet when the last one came.
    pub backlog: usize,
    pub has_lacked_room: bool,
    pub peak_batch: usize,
    pub peak_tokens: u64,
    pub preemptions: usize,
}

impl Log {
    /// The mean of what its passes decode.
    pub(super) fn mean_decode(&self) -> Pass {
        let passes: f64 = self.stretches.iter().map(|one| one.passes).sum();
        let mut mean = Pass::default();
        for one in &self.stretches {
            mean.decoding += one.mean.decoding * one.passes / passes;
            mean.decode_attended += one.mean.decode_attended * one.passes / passes;
        }
        mean
    }
}

#[derive(Debug, Clone, Copy)]
struct Sequence {
    /// The prompt and what has been generated.
    tokens: u32,
    /// Those of them that are still to be prefilled.
    to_prefill: u32,
    to_generate: u32,
    /// Those of its tokens that the mean layer keeps.
    kept: u64,
    times: Served,
}

pub(super) struct Server<'a> {
    decoder: &'a Decoder,
    engine: &'a Engine,
    traffic: &'a Traffic,
    /// The tokens that the KV cache holds.
    capacity: u64,
    /// What the running requests hold of it.
    held: u64,
    pass_ns: &'a dyn Fn(&Pass) -> f64,
    now_ns: f64,
    /// The requests that have come so far.
    sent: usize,
    waiting: VecDeque<Sequence>,
    running: Vec<Sequence>,
    log: Log,
}

impl<'a> Server<'a> {
    /// Serves all of `traffic`, of which every request must fit in `capacity` tokens by itself.
    pub(super) fn run(
        decoder: &'a Decoder,
        engine: &'a Engine,
        traffic: &'a Traffic,
        capacity: u64,
        pass_ns: &'a dyn Fn(&Pass) -> f64,
    ) -> Result<Log, LlmError> {
        let mut server = Self {
            decoder,
            engine,
            traffic,
            capacity,
            held: 0,
            pass_ns,
            now_ns: 0.0,
            sent: 0,
            waiting: VecDeque::new(),
            running: Vec::new(),
            log: Log::default(),
        };
        while server.log.served.len() < traffic.requests.len() {
            if server.log.stretches.len() >= MAX_STRETCHES {
                return Err(LlmError::BadJob(format!(
                    "the batch changes over {MAX_STRETCHES} times: give fewer or shorter requests"
                )));
            }
            server.receive();
            server.admit();
            if server.running.is_empty() {
                let next_ns = server.next_arrival_ns().unwrap_or(server.now_ns);
                server.log.idle_ns += next_ns - server.now_ns;
                server.now_ns = next_ns;
            } else {
                server.step();
            }
        }
        Ok(server.log)
    }

    fn next_arrival_ns(&self) -> Option<f64> {
        self.traffic.requests.get(self.sent)?;
        match &self.traffic.arrivals {
            Arrivals::AtOnce => Some(0.0),
            Arrivals::At { times_ns, .. } => Some(times_ns[self.sent]),
            &Arrivals::Clients(count) => match self.sent.checked_sub(count) {
                None => Some(0.0),
                Some(before) => Some(self.log.served.get(before)?.last_ns),
            },
        }
    }

    fn receive(&mut self) {
        while let Some(arrival_ns) = self.next_arrival_ns().filter(|&ns| ns <= self.now_ns) {
            let request = self.traffic.requests[self.sent];
            if self.sent + 1 == self.traffic.requests.len() {
                let prompts = self.running.iter().filter(|one| one.to_prefill > 0);
                self.log.backlog = self.waiting.len() + prompts.count();
            }
            self.waiting.push_back(Sequence {
                tokens: request.prompt_tokens,
                to_prefill: request.prompt_tokens,
                to_generate: request.output_tokens,
                kept: self.decoder.kept(request.prompt_tokens.into()),
                times: Served {
                    arrival_ns,
                    first_ns: 0.0,
                    last_ns: 0.0,
                    request,
                },
            });
            self.sent += 1;
        }
    }

    fn held_tokens(&self, sequence: &Sequence, more: u32) -> u64 {
        self.decoder.kept(u64::from(sequence.tokens + more)) + SLACK_TOKENS
    }

    /// Whether the running requests overflow the cache after `more` tokens each.
    fn overflows(&self, more: u32) -> bool {
        let exactly = || self.running.iter().map(|one| self.held_tokens(one, more));
        self.held + u64::from(more) * self.running.len() as u64 > self.capacity
            && exactly().sum::<u64>() > self.capacity
    }

    fn admit(&mut self) {
        let reserve = (self.capacity as f64 * WATERMARK) as u64;
        while self.running.len() < self.engine.max_batch as usize
            && let Some(next) = self.waiting.front()
        {
            let held = self.held + self.held_tokens(next, 0);
            if !self.running.is_empty() && held + reserve > self.capacity {
                self.log.has_lacked_room = true;
                break;
            }
            self.held = held;
            self.running.extend(self.waiting.pop_front());
        }
        self.log.peak_batch = self.log.peak_batch.max(self.running.len());
    }

    /// One pass with prompts in it, or else as many decode passes as go by with no change.
    fn step(&mut self) {
        let has_prompts = |server: &Self| server.running.iter().rev().any(|one| one.to_prefill > 0);
        let is_mixed = self.traffic.is_load() && !self.engine.prefills_first;
        let decodes = is_mixed || !has_prompts(self);
        // One request alone always has room.
        while decodes
            && self.running.len() > 1
            && self.overflows(1)
            && let Some(mut newest) = self.running.pop()
        {
            self.held -= self.held_tokens(&newest, 0);
            newest.to_prefill = newest.tokens;
            self.waiting.push_front(newest);
            self.log.preemptions += 1;
            self.log.has_lacked_room = true;
        }
        let passes = if has_prompts(self) {
            1
        } else {
            self.steady_passes()
        };
        let mut pass = if decodes {
            self.decode_pass(passes)
        } else {
            Pass::default()
        };
        // Each copy of the model takes a chunk, and a prompt is all on one.
        let Engine {
            chunk_tokens,
            layout,
            ..
        } = *self.engine;
        let budget = chunk_tokens.saturating_mul(layout.copies() as u32);
        let mut budget = budget.saturating_sub(pass.decoding as u32).max(1);
        let first_prompt = self.running.iter().position(|one| one.to_prefill > 0);
        let first_prompt = first_prompt.unwrap_or(self.running.len());
        let mut gets_token = Vec::new();
        for (index, one) in self.running.iter_mut().enumerate().skip(first_prompt) {
            let (chunk, done) = (
                one.to_prefill.min(budget).min(chunk_tokens),
                one.tokens - one.to_prefill,
            );
            let is_prompt = chunk > 0;
            if is_prompt {
                (budget, one.to_prefill) = (budget - chunk, one.to_prefill - chunk);
                pass.prompts += 1.0;
                pass.prompt_tokens += f64::from(chunk);
                pass.prompt_attended +=
                    self.decoder.attended(done + chunk) - self.decoder.attended(done);
                pass.prompts_ended += f64::from(one.to_prefill == 0);
            }
            if one.to_prefill == 0 && (is_prompt || decodes) {
                gets_token.push(index);
            }
        }
        self.now_ns += f64::from(passes) * (self.pass_ns)(&pass);
        let (mut first_tokens, now_ns, decoder) = (0.0, self.now_ns, self.decoder);
        let mut grown = 0;
        let mut generate = |one: &mut Sequence| {
            if one.to_generate == one.times.request.output_tokens {
                one.times.first_ns = now_ns;
                first_tokens += 1.0;
            }
            (one.tokens, one.to_generate) = (one.tokens + passes, one.to_generate - passes);
            let kept = decoder.kept(one.tokens.into());
            grown += kept - std::mem::replace(&mut one.kept, kept);
        };
        if decodes {
            self.running[..first_prompt]
                .iter_mut()
                .for_each(&mut generate);
        }
        for index in gets_token {
            generate(&mut self.running[index]);
        }
        self.held += grown;
        self.log.stretches.push(Stretch {
            passes: passes.into(),
            mean: pass,
            first_tokens,
        });
        self.log.peak_tokens = self.log.peak_tokens.max(self.held);
        for ended in Vec::from_iter(self.running.extract_if(.., |one| one.to_generate == 0)) {
            self.held -= self.held_tokens(&ended, 0);
            self.log.served.push(Served {
                last_ns: now_ns,
                ..ended.times
            });
        }
    }

    /// The decode passes until a request ends, the cache is full, or another request has come.
    fn steady_passes(&self) -> u32 {
        let mut passes = self
            .running
            .iter()
            .map(|one| one.to_generate)
            .min()
            .unwrap_or(1);
        if self.overflows(passes) {
            let room = self.capacity.saturating_sub(self.held) / self.running.len() as u64;
            passes = room.min(passes.into()) as u32;
        }
        if let Some(arrival_ns) = self.next_arrival_ns() {
            let pass_ns = (self.pass_ns)(&self.decode_pass(1));
            passes = passes.min(((arrival_ns - self.now_ns) / pass_ns).ceil() as u32);
        }
        passes.max(1)
    }

    /// The mean of the next `passes` over the requests that are past their prompts.
    fn decode_pass(&self, passes: u32) -> Pass {
        let width = self.decoder.window.map_or(0, |(width, _)| width);
        let (mut count, mut tokens, mut pass) = (0_u32, 0, Pass::default());
        for one in self.running.iter().filter(|one| one.to_prefill == 0) {
            if one.tokens > width {
                (count, tokens) = (count + 1, tokens + u64::from(one.tokens));
            } else {
                pass.decoding += 1.0;
                let attended = |more| self.decoder.attended(one.tokens - 1 + more);
                pass.decode_attended += (attended(passes) - attended(0)) / f64::from(passes);
            }
        }
        // Past the window, each request's keys grow by the same in every pass.
        let (count, share) = (f64::from(count), self.decoder.windowed_share());
        let all = tokens as f64 + count * f64::from(passes - 1) / 2.0;
        pass.decoding += count;
        pass.decode_attended += (1.0 - share) * all + share * count * f64::from(width);
        pass
    }
}
