//! The fat binaries, cubins and PTX that the program has loaded.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::lock;
use crate::sys::driver::Handle;
use crate::sys::image::Image;
use crate::sys::inspect::Settings;
use crate::sys::watch::Change;

// These change inside the driver's own locks, so neither is held across a call to the driver.
/// By `CUmodule` or `CUlibrary`.
static IMAGES: Mutex<BTreeMap<Handle, Arc<Image>>> = Mutex::new(BTreeMap::new());
/// By `CUmodule`.
static LIBRARIES: Mutex<BTreeMap<Handle, Handle>> = Mutex::new(BTreeMap::new());

pub(crate) fn note(change: Change<'_>) {
    match change {
        Change::Loaded { owner, image } => _ = lock(&IMAGES).insert(owner, Arc::new(image)),
        Change::Unloaded { owner } => {
            lock(&IMAGES).remove(&owner);
            lock(&LIBRARIES).retain(|_, library| *library != owner);
        }
        Change::ModuleOfLibrary { module, library } => _ = lock(&LIBRARIES).insert(module, library),
        Change::Cubin(_) | Change::Textures(_) => {}
    }
}

/// The one that a kernel comes from.
pub(crate) fn of(kernel: &Settings) -> Option<Arc<Image>> {
    let library = (kernel.library).or(lock(&LIBRARIES).get(&kernel.module).copied());
    let images = lock(&IMAGES);
    let of_library = library.and_then(|library| images.get(&library));
    images.get(&kernel.module).or(of_library).cloned()
}
