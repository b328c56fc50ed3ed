//! Tuning on a GPU: the launch of a recorded kernel, or the defines of a workload with source.
//!
//! A [`Tuner`] checks and times candidates in worker processes, on this machine's cards or on
//! Slurm's. It keeps a journal, so a search that is run again pays only for what is new. The
//! winning [`Shapes`] can then be applied to the unmodified application.

mod advice;
mod apply;
mod candidates;
mod confirmation;
mod error;
mod evaluation;
mod launches;
mod output;
mod page;
mod prior;
mod program;
#[cfg(test)]
mod recorded_searches;
mod run;
mod shapes;
mod task;
mod tuner;
mod weights;

pub use apply::{Gain, Pair, Worth};
pub use confirmation::Confirmation;
pub use error::TuningError;
pub use evaluation::{Fault, LaunchSettings};
pub use launches::Choices;
pub use page::page;
pub use program::{Step, Survey};
pub use run::{Options, Tuned, Winner, tune_codelet, tune_source, tune_weighed};
pub use shapes::Shapes;
pub use task::TASK;
pub use tuner::Tuner;
pub use weights::{Weight, weigh};
