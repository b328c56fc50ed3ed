//! The requests that a server gets, and when.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::LlmError;

/// What each client sends, as benchmarks of servers usually have it.
const REQUESTS_A_CLIENT: usize = 10;
/// The requests that stand for a steady rate.
const REQUESTS_AT_A_RATE: usize = 4000;

/// The lengths of one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    /// The tokens that are given.
    pub prompt_tokens: u32,
    /// The first comes from the prefill, and each other from a decode step.
    pub output_tokens: u32,
}

impl Request {
    /// The longest prompt, and the longest output.
    pub const MAX_TOKENS: u32 = 10_000_000;
    /// The most requests in a job.
    pub const MAX_COUNT: usize = 100_000;

    /// Prompt and output together.
    pub fn tokens(self) -> u64 {
        u64::from(self.prompt_tokens) + u64::from(self.output_tokens)
    }

    fn varied(self, count: usize, spread: f64, random: &mut ChaCha8Rng) -> Vec<Self> {
        let most =
            (f64::from(self.output_tokens.saturating_sub(1)) * spread.clamp(0.0, 1.0)) as u32;
        let pair = |_| {
            let change = random.random_range(0..=most);
            let longer =
                (self.output_tokens + change).min(Self::MAX_TOKENS.max(self.output_tokens));
            [self.output_tokens - change, longer].map(|output_tokens| Self {
                output_tokens,
                ..self
            })
        };
        (0..count / 2).flat_map(pair).collect()
    }
}

/// Requests, in the order in which they are sent.
#[derive(Debug, Clone, PartialEq)]
pub struct Traffic {
    pub(super) requests: Vec<Request>,
    pub(super) arrivals: Arrivals,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Arrivals {
    AtOnce,
    /// At these nanoseconds, in order. If they are a sample of a steady rate, its ends do not count.
    At {
        times_ns: Vec<f64>,
        is_sample: bool,
    },
    /// So many clients each send a request as soon as their last is answered.
    Clients(usize),
}

impl Traffic {
    /// The share by which outputs under load usually vary either way. Equal ones keep clients in
    /// step for ever, as only a benchmark's are.
    pub const SPREAD: f64 = 0.1;

    /// A batch job: all wait from the start.
    pub fn at_once(requests: Vec<Request>) -> Self {
        Self {
            requests,
            arrivals: Arrivals::AtOnce,
        }
    }

    /// Requests with their times in seconds, in any order. The job starts with the first.
    pub fn timed(mut requests: Vec<(f64, Request)>) -> Self {
        requests.sort_by(|a, b| a.0.total_cmp(&b.0));
        let first_s = requests.first().map_or(0.0, |first| first.0);
        let (times_ns, requests) = (requests
            .into_iter()
            .map(|(s, one)| ((s - first_s) * 1e9, one)))
        .unzip();
        Self {
            requests,
            arrivals: Arrivals::At {
                times_ns,
                is_sample: false,
            },
        }
    }

    /// `clients` that start together, and each send ten requests like `mean`, one after another.
    /// The outputs vary by the share `spread`.
    pub fn concurrent(clients: u32, mean: Request, spread: f64) -> Self {
        let count = clients as usize * REQUESTS_A_CLIENT;
        Self {
            requests: mean.varied(
                count.min(Request::MAX_COUNT),
                spread,
                &mut ChaCha8Rng::seed_from_u64(0),
            ),
            arrivals: Arrivals::Clients(clients as usize),
        }
    }

    /// Requests like `mean` that come at random, `per_second` of them on average.
    pub fn at_rate(per_second: f64, mean: Request, spread: f64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        // A Poisson process of a known count is so many even draws.
        let span_ns = REQUESTS_AT_A_RATE as f64 / per_second * 1e9;
        let mut times_ns =
            Vec::from_iter((0..REQUESTS_AT_A_RATE).map(|_| random.random::<f64>() * span_ns));
        times_ns.sort_by(f64::total_cmp);
        Self {
            requests: mean.varied(REQUESTS_AT_A_RATE, spread, &mut random),
            arrivals: Arrivals::At {
                times_ns,
                is_sample: true,
            },
        }
    }

    /// Their lengths.
    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    /// Whether requests come while others are served.
    pub fn is_load(&self) -> bool {
        self.arrivals != Arrivals::AtOnce
    }

    pub(super) fn check(&self) -> Result<(), LlmError> {
        let is_possible = |tokens| (1..=Request::MAX_TOKENS).contains(&tokens);
        let (count, most) = (self.requests.len(), Request::MAX_COUNT);
        let problem = if !(1..=most).contains(&count) {
            format!("there are {count} requests: give from 1 to {most}")
        } else if !(self.requests.iter())
            .all(|r| is_possible(r.prompt_tokens) && is_possible(r.output_tokens))
        {
            format!(
                "give every prompt and output from 1 to {} tokens",
                Request::MAX_TOKENS
            )
        } else if matches!(&self.arrivals, Arrivals::At { times_ns, .. } if !times_ns.iter().all(|ns| (0.0..1e17).contains(ns)))
        {
            "the requests arrive over more than three years: give times in seconds, or a higher rate".into()
        } else {
            return Ok(());
        };
        Err(LlmError::BadJob(problem))
    }
}
