//! The hardware runner: times workloads on an attached card and on partitions of its SMs.
//!
//! It changes none of the card's settings, and needs no permission to read counters.

mod card;
mod case;
mod entry;
mod error;
mod prepared;
mod program;
mod request;
mod store;

use foresight_jobs::Kind;

pub use card::{Card, WantedGpu, attached};
pub use error::HardwareError;
pub use prepared::{Prepared, kernel_at};
pub use program::run_program;
pub(crate) use request::Partition;
pub use request::{Failure, Outcome, Request};
pub use store::{Store, measure};

use crate::codelet;

/// The task that times one case.
pub const TASK: Kind = Kind::of::<case::Case>();

/// If this process was started to run kernels or codelets, does that and exits. A program that
/// measures or replays calls this first in its `main`.
pub fn serve_if_worker() {
    foresight_jobs::serve_if_worker(&[TASK, codelet::TASK]);
    codelet::serve_if_profiled();
}
