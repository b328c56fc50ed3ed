//! Runs kernels, profilers and simulators for foresight.
//!
//! NVIDIA's libraries and the simulators are looked for at run time, and an error says how to get
//! one that is missing. This times a kernel on each card that there is, and keeps the times:
//!
//! ```
//! use foresight_runners::hardware::{self, Request, Store};
//! use foresight_runners::process::Scratch;
//! use foresight_workloads::manifest;
//!
//! // Kernels run in a copy of this program.
//! hardware::serve_if_worker();
//!
//! let (workloads, folder) = (manifest::select(&["copy"])?, Scratch::new("example")?);
//! let cards = hardware::attached(&[]).inspect_err(|why| eprintln!("{why}"));
//! for card in cards.unwrap_or_default() {
//!     Store::new(&folder).measure(&card, &workloads, &Request::default(), &mut |case| match case {
//!         Ok(time) => println!("{} on {}: {} ns", time.size, time.gpu, time.time_ns),
//!         Err(failure) => eprintln!("{failure}"),
//!     })?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod bench;
pub mod calibrate;
pub mod code;
pub mod codelet;
pub mod doctor;
pub mod hardware;
pub mod ncu;
#[doc(hidden)]
pub mod simulator;
#[doc(hidden)]
pub mod tools;
pub mod tracer;
pub mod unitsight;

pub use foresight_jobs::process;
