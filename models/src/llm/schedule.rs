//! The forward passes of a job, and the memory that it takes.

use std::collections::BTreeMap;

use super::pass::{Pass, Stretch};
use super::server::{Log, SLACK_TOKENS, Server, WATERMARK};
use super::{Decoder, Engine, LlmError, Request, Traffic};

const GIB: f64 = (1u64 << 30) as f64;
/// Assumed: the CUDA context, the graphs and the activations of one chunk.
const WORKSPACE_BYTES: f64 = 2.0 * GIB;

/// How a job fits in the memory of each of its GPUs.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Memory {
    /// Its part of the model.
    pub weights_gib: f64,
    /// The KV cache of a batch of the longest requests at their full lengths.
    pub kv_gib: f64,
    /// What the engine has left for the KV cache.
    pub kv_room_gib: f64,
    /// Whether no request ever waited or was pre-empted for want of room.
    pub fits: bool,
    /// The most requests that ran at once.
    pub peak_batch: usize,
    /// The times that a request lost its place in the KV cache.
    pub preemptions: usize,
}

/// The passes of a job. Those of a batch job depend on the GPU only by the size of its memory.
#[derive(Debug, Clone)]
pub struct Schedule {
    pub(super) decoder: Decoder,
    pub(super) engine: Engine,
    pub(super) log: Log,
    memory: Memory,
}

impl Schedule {
    /// A batch job: all `requests` wait from the start.
    ///
    /// # Errors
    /// If the job is past a limit, or if the weights or one request do not fit in `dram_gib`.
    pub fn new(
        decoder: &Decoder,
        requests: &[Request],
        engine: &Engine,
        dram_gib: f64,
    ) -> Result<Self, LlmError> {
        Self::timed(
            decoder,
            &Traffic::at_once(requests.into()),
            engine,
            dram_gib,
            &|_| 0.0,
        )
    }

    pub(super) fn timed(
        decoder: &Decoder,
        traffic: &Traffic,
        engine: &Engine,
        dram_gib: f64,
        pass_ns: &dyn Fn(&Pass) -> f64,
    ) -> Result<Self, LlmError> {
        engine.check()?;
        engine.layout.check(decoder)?;
        traffic.check()?;
        let (planned, capacity) = plan_memory(decoder, &traffic.requests, engine, dram_gib)?;
        let log = Server::run(decoder, engine, traffic, capacity, pass_ns)?;
        Ok(Self {
            decoder: decoder.clone(),
            engine: *engine,
            memory: Memory {
                fits: !log.has_lacked_room,
                peak_batch: log.peak_batch,
                preemptions: log.preemptions,
                ..planned
            },
            log,
        })
    }

    /// The schedule on GPUs on which no request waits for room, and the least memory of such a GPU
    /// in GiB.
    ///
    /// # Errors
    /// If the job is past a limit.
    pub fn with_room(
        decoder: &Decoder,
        requests: &[Request],
        engine: &Engine,
    ) -> Result<(Self, f64), LlmError> {
        let schedule = Self::new(decoder, requests, engine, f64::INFINITY)?;
        let kv_bytes = schedule.log.peak_tokens as f64 * decoder.kv_bytes_per_token(engine.layout)
            / (1.0 - WATERMARK);
        let used_bytes = decoder.weight_bytes(engine.layout) + WORKSPACE_BYTES + kv_bytes;
        Ok((schedule, used_bytes / engine.memory_share / GIB))
    }

    /// What the job holds on each GPU.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// The same work in a few dozen stretches, for timing on many GPUs: passes whose tokens are
    /// within a fifth of each other are merged. Its time to the first token means nothing.
    pub fn condensed(mut self) -> Self {
        let mut merged = BTreeMap::<_, Stretch>::new();
        for stretch in &self.log.stretches {
            let size = (4.0 * stretch.mean.tokens().log2()).ceil() as i32;
            (merged.entry((stretch.mean.is_decode(), size)))
                .and_modify(|into| into.merge(stretch))
                .or_insert(*stretch);
        }
        self.log.stretches = merged.into_values().collect();
        self
    }
}

/// The sizes before any request runs, and the tokens that the KV cache holds.
fn plan_memory(
    decoder: &Decoder,
    requests: &[Request],
    engine: &Engine,
    dram_gib: f64,
) -> Result<(Memory, u64), LlmError> {
    let usable_gib = (dram_gib * engine.memory_share - WORKSPACE_BYTES / GIB).max(0.0);
    let weights_gib = decoder.weight_bytes(engine.layout) / GIB;
    if weights_gib >= usable_gib {
        return Err(LlmError::DoesNotFit(format!(
            "the weights do not fit: they take {weights_gib:.1} GiB, and the engine can use {usable_gib:.1} of {dram_gib}. \
             Use a GPU with more memory, or more of them with --tp"
        )));
    }
    let token_gib = decoder.kv_bytes_per_token(engine.layout) / GIB;
    let kv_room_gib = usable_gib - weights_gib;
    let mut capacity = ((kv_room_gib / token_gib) as u64).min(u64::MAX / 2);
    let mut lengths: Vec<_> = requests
        .iter()
        .map(|request| decoder.kept(request.tokens()) + SLACK_TOKENS)
        .collect();
    lengths.sort_unstable_by(|a, b| b.cmp(a));
    // A request is all on one copy of the model.
    if lengths[0] as f64 * engine.layout.copies() > capacity as f64 {
        return Err(LlmError::DoesNotFit(format!(
            "the KV cache of one request does not fit: it takes {:.2} GiB, and the weights leave {kv_room_gib:.2}. \
             Shorten it, or use a GPU with more memory",
            lengths[0] as f64 * token_gib * engine.layout.copies()
        )));
    }
    let copies = engine.layout.copies();
    let batch = &lengths[..lengths.len().min(engine.max_batch as usize)];
    let busiest_tokens: u64 = batch.iter().step_by(copies as usize).sum();
    let kv_gib = busiest_tokens as f64 * token_gib * copies;
    if copies > 1.0 {
        // What a copy has left over is too little for another request, and of no use to the others.
        let mean = batch.iter().sum::<u64>() as f64 / batch.len() as f64 / (1.0 - WATERMARK);
        let whole = (capacity as f64 / copies / mean).floor() * copies * mean;
        capacity = capacity.min((whole as u64).max(lengths[0]).saturating_add(1));
    }
    Ok((
        Memory {
            weights_gib,
            kv_gib,
            kv_room_gib,
            fits: true,
            peak_batch: 0,
            preemptions: 0,
        },
        capacity,
    ))
}
