//! The crate's tests, in one program.

mod code;
mod foresight;
mod gpu;
mod interval;
mod launches;
mod ncu_forms;
mod ncu_real_exports;
mod occupancy;
mod probes;
mod profile_file;
mod real_traces;
mod reshape;
mod timeline;
