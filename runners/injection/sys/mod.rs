//! The CUDA driver and CUPTI under owned types. All of the library's `unsafe` is here.
//!
//! Structures and constants follow the headers of CUDA 13.0.
#![allow(unsafe_code)]

pub(crate) mod activity;
pub(crate) mod callbacks;
pub(crate) mod checkpoint;
pub(crate) mod cupti;
pub(crate) mod driver;
pub(crate) mod effects;
pub(crate) mod graph;
pub(crate) mod image;
pub(crate) mod inspect;
pub(crate) mod kept;
pub(crate) mod launch;
pub(crate) mod library;
pub(crate) mod memory;
pub(crate) mod own_calls;
pub(crate) mod range;
pub(crate) mod reshape;
pub(crate) mod sharing;
pub(crate) mod tracing;
pub(crate) mod watch;

pub(crate) use library::{Error, Result};

/// The driver calls this once, from the first `cuInit`.
#[unsafe(export_name = "InitializeInjection")]
extern "C" fn initialize_injection() -> std::ffi::c_int {
    _ = std::panic::catch_unwind(crate::start);
    1
}
