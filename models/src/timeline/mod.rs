//! A program's run from end to end: when its kernels ran, and when they would on another GPU.
//!
//! A [`Timeline`] is read from a trace, and [joined](Timeline::join) to the profiles of its
//! kernels. A [`Composer`] then plays it again with each kernel's predicted time.
//! `docs/llm.md` has the rules.

mod breakdown;
mod builder;
mod chrome;
mod compose;
mod dependencies;
mod join;
mod names;
mod phases;
mod waits;

pub use breakdown::{Breakdown, Spent};
pub use builder::{Builder, GpuEvent};
pub use compose::{Composer, KernelTime};
pub use join::Joined;
pub use names::{Class, Phase, function};

/// What one GPU did in a run, and the host's calls that started it or waited for it.
#[derive(Debug, Clone)]
pub struct Timeline {
    /// The driver's name for the card, if the trace has it.
    device_name: Option<String>,
    /// The most device memory that the run held; 0 if the trace does not say.
    memory_bytes: f64,
    /// How long the same run took with no profiler.
    untraced_ns: Option<f64>,
    kinds: Vec<Kind>,
    /// In the order in which they started.
    operations: Vec<Operation>,
    /// In the order in which they returned.
    waits: Vec<Span>,
}

/// What is the same in every launch of a kernel with one shape, or in every copy of one direction.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Kind {
    name: String,
    class: Class,
    /// A kernel's blocks, and the threads of each.
    shape: Option<(u64, u64)>,
}

/// One kernel, copy or fill.
#[derive(Debug, Clone, Copy)]
struct Operation {
    kind: usize,
    phase: Phase,
    stream: usize,
    span: Span,
    /// The host's call that started it. Of a graph's operations, only the first has one.
    call: Option<Span>,
    is_in_graph: bool,
    /// Whether its call started none after it. Only such an operation can be waited for.
    ends_call: bool,
}

/// A stretch of time, counted from any one moment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span {
    /// Its start.
    pub start_ns: f64,
    /// Its end, which is not earlier.
    pub end_ns: f64,
}

impl Span {
    fn duration_ns(self) -> f64 {
        self.end_ns - self.start_ns
    }
}

impl Timeline {
    /// The driver's name for the card, if the trace has it.
    pub fn device_name(&self) -> Option<&str> {
        self.device_name.as_deref()
    }

    /// Where the time went in the run that was recorded.
    pub fn measured(&self) -> Breakdown {
        dependencies::Dependencies::of(self, dependencies::Tracing::FREE).play_as_it_is(self)
    }

    /// With the time that the same run took on the same card with no profiler. Predictions then
    /// have the host work as much faster as that shows it to be.
    #[must_use]
    pub fn with_untraced_ns(self, untraced_ns: Option<f64>) -> Self {
        Self {
            untraced_ns,
            ..self
        }
    }
}

/// Why a file gave no timeline.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct TimelineError {
    /// The file.
    pub origin: String,
    /// What is wrong, and its fix.
    pub problem: String,
}
