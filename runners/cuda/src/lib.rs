//! Owned types over NVIDIA's libraries, which are loaded at run time.
//!
//! A [`Context`] and all that is made from it stay on the thread that made them.
#![allow(unsafe_code)]

pub mod activity;
mod context;
mod device;
mod error;
pub mod evaluator;
pub mod foreign;
pub mod isolate;
mod library;
mod memory;
pub mod metrics;
mod module;
pub mod nvml;
pub mod nvrtc;
mod persisting;
mod stream;
pub mod transfer;
pub mod virtual_memory;

pub use context::Context;
pub use device::{Device, driver_cuda_version};
pub use error::CudaError;
pub use library::{Library, Loaded};
pub use memory::{Buffer, Number, Span};
pub use module::{Function, Module};
pub use stream::{Arg, Shape, Stream};

/// Calls a driver function through cudarc, inside the caller's `unsafe` block. cudarc panics on a
/// missing library or symbol, so both are checked first, once for each call site.
macro_rules! driver {
    ($name:ident($($arg:expr),* $(,)?)) => {{
        static PRESENT: std::sync::OnceLock<Result<(), $crate::CudaError>> =
            std::sync::OnceLock::new();
        match PRESENT.get_or_init(|| $crate::require_driver_symbol(stringify!($name))) {
            Ok(()) => {
                $crate::CudaError::check(stringify!($name), cudarc::driver::sys::$name($($arg),*))
            }
            Err(missing) => Err(missing.clone()),
        }
    }};
}
pub(crate) use driver;
pub(crate) use library::require_driver_symbol;

/// The text of a C string that fills, or ends inside, `buffer`.
fn c_text(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}
