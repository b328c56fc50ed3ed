//! What the users of a server wait for.

use super::FrontEnd;
use super::server::{Log, Served};
use super::traffic::{Arrivals, Traffic};

/// A sample of a steady rate that leaves more than this share waiting has no steady state.
const OVERLOAD_BACKLOG: f64 = 0.02;
/// The share of such a sample that comes while the server fills, and the share while it empties.
const SAMPLE_END: f64 = 0.15;

/// Some requests' times, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Distribution {
    /// Over the requests.
    pub mean_ns: f64,
    /// The 50th, 90th and 99th percentiles.
    pub percentiles_ns: [f64; 3],
}

impl Distribution {
    fn of(times_ns: impl Iterator<Item = f64>) -> Option<Self> {
        let mut sorted = Vec::from_iter(times_ns);
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        Some(Self {
            mean_ns: sorted.iter().sum::<f64>() / sorted.len() as f64,
            percentiles_ns: [0.5, 0.9, 0.99]
                .map(|share| sorted[(share * last as f64).round() as usize]),
        })
    }
}

/// The latencies of a server under load. One that cannot keep up with a steady rate has none.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Latency {
    /// The time to a request's first token.
    pub ttft: Option<Distribution>,
    /// A request's time for each later token. There is none if every output is one token long.
    pub tpot: Option<Distribution>,
    /// Whether requests come faster than they are served.
    pub is_overloaded: bool,
}

impl Latency {
    /// `decode_ns` is the time of the mean pass without its prompts.
    pub(super) fn of(log: &Log, traffic: &Traffic, front_end: &FrontEnd, decode_ns: f64) -> Self {
        let (counted, is_overloaded) = match &traffic.arrivals {
            Arrivals::At {
                times_ns,
                is_sample: true,
            } => {
                let at = |share: f64| times_ns[(share * times_ns.len() as f64) as usize];
                let backlog = log.backlog as f64 / times_ns.len() as f64;
                (
                    at(SAMPLE_END)..at(1.0 - SAMPLE_END),
                    backlog > OVERLOAD_BACKLOG,
                )
            }
            _ => (0.0..f64::INFINITY, false),
        };
        let served = || {
            (log.served.iter()).filter(|one| !is_overloaded && counted.contains(&one.arrival_ns))
        };
        let longer = served().filter(|one| one.request.output_tokens > 1);
        let tpot =
            Distribution::of(longer.map(|one| {
                (one.last_ns - one.first_ns) / f64::from(one.request.output_tokens - 1)
            }));
        let ttft_ns = |one: &Served| {
            one.first_ns - one.arrival_ns + front_end.time_ns(one.request.prompt_tokens, decode_ns)
        };
        Self {
            ttft: Distribution::of(served().map(ttft_ns)),
            tpot,
            is_overloaded,
        }
    }
}
