//! What the serving engine adds to the operators, and the limits that it works under.

use serde::Serialize;

use super::{Layout, LlmError};

/// The settings of a serving engine.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Engine {
    /// The share of the GPU's memory that the engine takes.
    pub memory_share: f64,
    /// The most requests that run at once.
    pub max_batch: u32,
    /// The most prompt tokens in one forward pass.
    pub chunk_tokens: u32,
    /// Whether prompts hold up decoding under load, as in SGLang. Otherwise they share its passes.
    pub prefills_first: bool,
    /// What its host adds to each pass.
    pub host: HostCosts,
    /// How the model is spread over GPUs.
    pub layout: Layout,
}

impl Default for Engine {
    /// The share is vLLM's default. The batch and chunk are assumed, at common settings.
    fn default() -> Self {
        Self {
            memory_share: 0.9,
            max_batch: 256,
            chunk_tokens: 8192,
            prefills_first: false,
            host: HostCosts::VLLM,
            layout: Layout::default(),
        }
    }
}

impl Engine {
    /// The highest [`max_batch`](Self::max_batch).
    pub const MAX_BATCH: u32 = 4096;

    pub(super) fn check(&self) -> Result<(), LlmError> {
        let problem = if !(self.memory_share > 0.0 && self.memory_share <= 1.0) {
            format!(
                "the memory share is {}: give one above 0 and at most 1",
                self.memory_share
            )
        } else if !(1..=Self::MAX_BATCH).contains(&self.max_batch) {
            format!(
                "the batch is {}: give one from 1 to {}",
                self.max_batch,
                Self::MAX_BATCH
            )
        } else if self.chunk_tokens == 0 {
            "the prefill chunk is 0 tokens: give at least 1".into()
        } else {
            return Ok(());
        };
        Err(LlmError::BadJob(problem))
    }
}

/// The time of a forward pass that is in none of the model's operators: scheduling, preparing
/// inputs and handing back tokens. It is the same on every GPU.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct HostCosts {
    /// For each forward pass.
    pub pass_ns: f64,
    /// For each request in the pass.
    pub request_ns: f64,
    /// For each token that a decoding request has in the KV cache, whose tables are sent anew.
    pub cached_token_ns: f64,
    /// The time to launch one layer of a pass with prompts in it, which is in no CUDA graph. The GPU
    /// runs meanwhile, so this only bounds a short pass.
    pub prompt_layer_ns: f64,
    /// For each token under load, which a server streams to its client.
    pub streaming_ns: f64,
    /// What a request under load spends outside the passes that serve it, before its first token.
    pub front_end: FrontEnd,
    /// What a batch job has in place of that.
    pub batch: BatchCosts,
}

/// The work of a batch job's own process, which both drives the engine and gathers its tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct BatchCosts {
    /// For each request, which is handed in and taken back while the GPU waits.
    pub admission_ns: f64,
    /// For each decode step. The GPU runs meanwhile, so this only bounds a short step.
    pub step_ns: f64,
    /// For each request in the step, likewise.
    pub step_request_ns: f64,
}

impl BatchCosts {
    /// Under load.
    pub const NONE: Self = Self {
        admission_ns: 0.0,
        step_ns: 0.0,
        step_request_ns: 0.0,
    };
}

/// The server's work on a request before the engine's, and on its first token after.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct FrontEnd {
    /// For each request.
    pub request_ns: f64,
    /// For each token of its prompt, which is parsed, tokenised and sent to the engine.
    pub token_ns: f64,
    /// The decode passes that it waits out: the one that runs, the one that is settled already, and those
    /// while its token is handed back.
    pub passes: f64,
}

impl FrontEnd {
    /// The time for a prompt, while a pass takes `pass_ns`.
    pub fn time_ns(&self, prompt_tokens: u32, pass_ns: f64) -> f64 {
        self.request_ns + f64::from(prompt_tokens) * self.token_ns + self.passes * pass_ns
    }
}

impl HostCosts {
    /// Today's vLLM, which prepares a pass while the last one runs. The costs of a request, a layer
    /// and a batch job are from our own jobs. Those under load are fitted to published times, by the
    /// test `serving` of the crate `foresight-validation`.
    pub const VLLM: Self = Self {
        request_ns: 5e3,
        batch: BatchCosts {
            admission_ns: 0.2e6,
            step_ns: 2.5e6,
            step_request_ns: 37e3,
        },
        streaming_ns: 6.5e3,
        prompt_layer_ns: 0.4e6,
        front_end: FrontEnd {
            request_ns: 4.2e6,
            token_ns: 6.8e3,
            passes: 3.8,
        },
        ..Self::HIDDEN
    };

    /// vLLM of 2024, fitted to published times. `validate` scores each GPU with a fit that left it out.
    pub const FITTED: Self = Self {
        pass_ns: 1.47e6,
        request_ns: 59e3,
        cached_token_ns: 20.0,
        ..Self::HIDDEN
    };

    /// An engine that does all its own work while the GPU runs.
    pub const HIDDEN: Self = Self {
        pass_ns: 0.0,
        request_ns: 0.0,
        batch: BatchCosts::NONE,
        cached_token_ns: 0.0,
        prompt_layer_ns: 0.0,
        streaming_ns: 0.0,
        front_end: FrontEnd {
            request_ns: 0.0,
            token_ns: 0.0,
            passes: 0.0,
        },
    };
}
