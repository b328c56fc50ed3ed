//! The library that the CUDA driver loads into a profiled program, by `CUDA_INJECTION64_PATH`.
//!
//! It only collects: each chosen launch is replayed under CUPTI, and what came of that is left in
//! a folder for `foresight` to decode. The build script compiles it with `rustc` alone, so it can
//! depend on nothing but `std`.

mod allocations;
mod captures;
mod elf;
mod gate;
mod images;
mod in_use;
mod journal;
mod profile;
mod protocol;
mod record;
mod reshape;
mod selection;
mod sys;
mod timeline;

use std::env::var_os;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Runs inside the program's first `cuInit`. A failure leaves the program running unprofiled.
fn start() {
    let is_timeline = var_os(protocol::TIMELINE).is_some();
    let modes = (var_os(protocol::RECORD), var_os(protocol::RESHAPE));
    match (var_os(protocol::FOLDER), modes) {
        (Some(folder), _) if is_timeline => timeline::start(folder.as_ref()),
        (_, (Some(folder), _)) => record::start(folder.as_ref()),
        (Some(folder), (_, Some(rules))) => reshape::start(folder.as_ref(), rules.as_ref()),
        (Some(folder), _) => profile::start(folder.as_ref()),
        (None, _) => {}
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
