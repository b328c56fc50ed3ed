//! The time of LLM inference, composed from ForeSight's predictions of recorded operators.
//!
//! An [`Engine`] turns a [`Decoder`] and its [`Traffic`] into a [`Schedule`] of forward passes. A
//! [`Library`] of operator profiles gives a GPU's [`Rates`], and the two give an [`Estimate`].
//! `docs/llm.md` has the equations.

mod alone;
mod config;
mod decoder;
mod engine;
mod estimate;
mod kernels;
mod latency;
mod layout;
mod library;
mod pass;
mod pass_time;
mod precision;
mod schedule;
mod server;
mod traffic;

pub use alone::Alone;
pub use decoder::Decoder;
pub use engine::{BatchCosts, Engine, FrontEnd, HostCosts};
pub use estimate::{Estimate, Phase};
pub use latency::{Distribution, Latency};
pub use layout::Layout;
pub use library::{Library, Operator, Operators, Rates};
pub use precision::{DataType, Precision};
pub use schedule::{Memory, Schedule};
pub use traffic::{Request, Traffic};

/// Why a job has no estimate.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum LlmError {
    /// A `config.json` is wrong, or of a model that is not supported.
    #[error("{origin}: {problem}")]
    Config {
        /// The file.
        origin: String,
        /// What is wrong, and its fix.
        problem: String,
    },
    /// Requests or engine settings that no GPU could serve.
    #[error("{0}")]
    BadJob(String),
    /// The job is sound, and this GPU has too little memory for it.
    #[error("{0}")]
    DoesNotFit(String),
    /// A profile that stands in for an operator cannot be used.
    #[error("the operator profile {workload}: {problem}")]
    Library {
        /// The profile's workload.
        workload: &'static str,
        /// Why not.
        problem: String,
    },
}
