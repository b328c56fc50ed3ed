//! `record`, `replay`, and codelets as workloads.

mod desk;
mod faked;
mod files;
mod real;
