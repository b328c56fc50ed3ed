//! GPU descriptions, kernel profiles and the performance models that read them.
//!
//! This crate is arithmetic and parsing only: it starts no process and needs no GPU.
//!
//! A [`Model`](model::Model) reads a profiled launch once, and then predicts it on any GPU:
//!
//! ```
//! use foresight_models::gpu::{Clocks, Setting, catalog};
//! use foresight_models::model::{Evidence, Target};
//! use foresight_models::{profile::Profile, registry};
//!
//! # let export = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/ncu/h100-raw.csv");
//! // From `ncu --set full --csv --page raw`, on an H100.
//! let profile = Profile::open(export.as_ref())?;
//! let evidence = Evidence::from_profile(&profile.launches[0], catalog::get("h100")?);
//! let kernel = registry::by_name("foresight").unwrap().prepare(&evidence)?;
//!
//! let a100 = catalog::get("a100")?;
//! let cut_down = a100.with(&[Setting::new("sm_count", 8)])?;
//! let time_ns = |gpu| kernel.predict(&Target::new(gpu, Clocks::Boost)).map(|p| p.time_ns);
//! assert!(time_ns(&cut_down)? > time_ns(a100)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod baselines;
pub mod correlation;
pub mod counters;
pub mod foresight;
pub mod gpu;
pub mod interval;
pub mod llm;
pub mod model;
pub mod ncu;
pub mod occupancy;
pub mod outliers;
pub mod profile;
mod quantity;
pub mod registry;
pub mod sampling;
pub mod speed_of_light;
pub mod timeline;
pub mod trace;
mod work;
