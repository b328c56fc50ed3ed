//! The one interface of every performance model.

use serde::Serialize;

use crate::counters::Counters;
use crate::gpu::{Clocks, Gpu};
use crate::profile::Launch;
use crate::trace::Trace;

/// What is known about one launch. A model takes the part that it reads.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Evidence<'a> {
    /// Its counters.
    pub profile: Option<Profiled<'a>>,
    /// Its instructions.
    pub trace: Option<&'a Trace>,
    /// The program that the launch belongs to, given only when a model is being scored. A model
    /// with fitted constants must then use ones that were fitted without this program.
    pub held_out_program: Option<&'a str>,
    /// A profile is of one launch on a cool card. Among many like it, the power cap holds the
    /// source's clock this many times lower.
    pub(crate) steady_slowdown: Option<f64>,
}

impl<'a> Evidence<'a> {
    /// A launch's counters, and the GPU that they were taken on.
    pub fn from_profile(launch: &'a Launch, source: &'a Gpu) -> Self {
        Self {
            profile: Some(Profiled { launch, source }),
            ..Self::default()
        }
    }

    /// A launch's instructions.
    pub fn from_trace(trace: &'a Trace) -> Self {
        Self {
            trace: Some(trace),
            ..Self::default()
        }
    }

    /// The trace, for a model that reads one.
    ///
    /// # Errors
    /// If there is none.
    pub fn traced(&self) -> Result<&'a Trace, Refusal> {
        self.trace.ok_or(Refusal::NoInput("an instruction trace"))
    }

    /// The profile, for a model that reads one.
    ///
    /// # Errors
    /// If there is none.
    pub fn profiled(&self) -> Result<Profiled<'a>, Refusal> {
        self.profile.ok_or(Refusal::NoInput("a counter profile"))
    }
}

/// A launch's counters and the GPU that they were taken on.
#[derive(Debug, Clone, Copy)]
pub struct Profiled<'a> {
    /// Its shape and counters.
    pub launch: &'a Launch,
    /// The card's description, as [`recognise`](crate::gpu::recognise) gives it.
    pub source: &'a Gpu,
}

/// Where and how the launch is to run.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Target<'a> {
    /// The card or configuration.
    pub gpu: &'a Gpu,
    /// Locked or free-running.
    pub clocks: Clocks,
}

impl<'a> Target<'a> {
    /// `gpu` at `clocks`.
    pub fn new(gpu: &'a Gpu, clocks: Clocks) -> Self {
        Self { gpu, clocks }
    }
}

/// A performance model. It works in two steps, so that what does not depend on the target is
/// done once for any number of targets.
///
/// A model is deterministic, never sees a measured time but the profile's own, and reads
/// of the kernel's name only a data type that no counter gives. What it cannot predict it refuses; it does not panic or return NaN.
pub trait Model: Send + Sync {
    /// The name that `--model` takes and that results carry.
    fn name(&self) -> &str;

    /// Reads the evidence about one launch.
    ///
    /// # Errors
    /// If the evidence is not of the kind that the model reads, or is incomplete.
    fn prepare<'a>(&'a self, evidence: &Evidence<'a>) -> Result<Box<dyn Predictor + 'a>, Refusal>;
}

/// A model that has read one launch.
pub trait Predictor: Send + Sync {
    /// The launch's duration on `target` from cold caches, start-up included.
    ///
    /// # Errors
    /// If the launch cannot run there and the model has no estimate to offer.
    fn predict(&self, target: &Target) -> Result<Prediction, Refusal>;

    /// The device memory that the launch's program held, in GiB; 0 if that is not known.
    fn memory_gib(&self) -> f64 {
        0.0
    }

    /// What the launch's counters would be on `target`, as far as the model can tell.
    fn counters(&self, _target: &Target) -> Counters {
        Counters::default()
    }

    /// Where a warp's cycles go, for a model that can tell.
    fn explain(&self, _target: &Target) -> Option<Explanation> {
        None
    }
}

/// A predicted duration.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// From cold caches, start-up included.
    pub time_ns: f64,
    /// The ends of a 90% interval, from a model that has one.
    pub interval_ns: Option<(f64, f64)>,
    /// The unit that limits the launch on the target, or `latency` where none is saturated.
    pub bottleneck: &'static str,
    /// Set when this very kernel cannot run on the target, and says why. The time is then an
    /// operator-level estimate: that of a kernel doing the same work with what the target has.
    pub operator_level: Option<&'static str>,
    /// What else a reader must know about this figure, such as that the input was adapted.
    pub caveat: Option<&'static str>,
    /// Whether it is [projected](crate::sampling) from some of the launch's blocks.
    pub sampled: bool,
}

impl Prediction {
    /// With no interval and no note.
    pub fn new(time_ns: f64, bottleneck: &'static str) -> Self {
        Self {
            time_ns,
            interval_ns: None,
            bottleneck,
            operator_level: None,
            caveat: None,
            sampled: false,
        }
    }

    /// The time of some launches together, which are taken to err together. The bottleneck is the
    /// unit that limits most of the time. `None` if there are no launches.
    pub fn sum(predictions: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut limited = Vec::<(&str, f64)>::new();
        let add = |a: Self, b: Self| {
            let ends = |one: Self| one.interval_ns.unwrap_or((one.time_ns, one.time_ns));
            let interval_ns = (ends(a).0 + ends(b).0, ends(a).1 + ends(b).1);
            Self {
                time_ns: a.time_ns + b.time_ns,
                interval_ns: a.interval_ns.or(b.interval_ns).and(Some(interval_ns)),
                operator_level: a.operator_level.or(b.operator_level),
                caveat: a.caveat.or(b.caveat),
                sampled: a.sampled || b.sampled,
                ..a
            }
        };
        let count = |one: &Self| match limited.iter_mut().find(|(unit, _)| *unit == one.bottleneck)
        {
            Some((_, ns)) => *ns += one.time_ns,
            None => limited.push((one.bottleneck, one.time_ns)),
        };
        let sum = predictions.into_iter().inspect(count).reduce(add)?;
        let &(bottleneck, _) = limited.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Self { bottleneck, ..sum })
    }

    /// The label that goes beside the figure, if it needs one.
    pub fn note(&self) -> Option<String> {
        let estimate = (self.operator_level).map(|why| format!("operator-level estimate: {why}"));
        let sampled = self.sampled.then(|| "sampled".into());
        let notes = [sampled, estimate.or(self.caveat.map(String::from))];
        notes.into_iter().flatten().reduce(|a, b| a + "; " + &b)
    }
}

/// A stall stack: the cycles that a warp spends on each instruction, by cause.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Explanation {
    /// The layers, which add up to a warp's cycles for each instruction.
    pub stalls: Vec<Stall>,
}

/// One layer of a stall stack.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Stall {
    /// Such as `load latency` or `dram queue`.
    pub cause: &'static str,
    /// Whether it was measured or worked out.
    pub treatment: Treatment,
    /// Absent for a model that has no source GPU.
    pub source_cycles: Option<f64>,
    /// For each instruction, on the target.
    pub target_cycles: f64,
}

/// How a stall on the target was obtained.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Treatment {
    /// Taken from the profile as measured.
    Reused,
    /// Worked out for the target.
    Recomputed,
}

/// Why a model gives no prediction.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The model does not apply to this case at all, which is no failure of the model.
    #[error("this model needs {0}")]
    NoInput(&'static str),
    /// The profile lacks these counters.
    #[error("the profile lacks {}", .0.iter().map(|metric| metric.name()).collect::<Vec<_>>().join(", "))]
    MissingMetrics(Vec<crate::profile::Metric>),
    /// The evidence is impossible or damaged.
    #[error("{0}")]
    BadInput(String),
    /// The target lacks something that the launch needs.
    #[error("cannot run on this GPU: {0}")]
    CannotRun(String),
    /// An outside simulator failed.
    #[error("{0}")]
    ToolFailed(String),
}

impl Refusal {
    pub(crate) fn contradiction() -> Self {
        Self::BadInput("the counters contradict each other: profile the launch again".into())
    }
}
