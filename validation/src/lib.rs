//! Scores GPU performance models against measured times.
//!
//! A [`Plan`] joins profiles to times and gives the cases. [`run`] has every [`Model`](foresight_models::model::Model) predict
//! them, which gives [`Results`]. A [`Summary`] is worked out from the results alone, and
//! [`present`] lays it out. A [`Request`] takes all these steps:
//!
//! ```
//! use foresight_models::gpu::catalog;
//! use foresight_validation::{Request, Roster, Selection};
//!
//! let selection = Selection::new(catalog::resolve(&["t4"])?, &["softmax-*".into()])?;
//! let validation = Request::new(selection, Roster::built_in()).run(&|_, _| {})?;
//! let t4 = validation.summary.by_gpu[0].accuracy("roofline").unwrap();
//! println!("MAPE {:.1}%", t4.mape_percent);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attached;
mod case;
pub mod change;
mod error;
pub mod gate;
pub mod history;
mod llm;
pub mod merge;
mod models;
pub mod outside;
mod plan;
mod predict;
pub mod present;
mod provenance;
mod reference;
pub mod reproduce;
mod request;
mod resample;
mod results;
mod results_file;
mod selection;
mod stats;
pub mod summary;
#[cfg(test)]
mod tests;
mod text;
mod traced;
mod validation;

pub use attached::Measuring;
pub use case::{Case, CaseKey, Role, Subject};
pub use error::PlanError;
pub use models::Roster;
pub use plan::{Plan, Unmatched, embedded_cases};
pub use predict::run;
pub use request::Request;
pub use results::{CaseResult, Outcome, Predicted, Results, Truth};
use results::{Cost, FORESIGHT};
pub use selection::Selection;
pub use summary::{CoreSet, Summary};
pub use text::joined;
pub use validation::Validation;
