//! Kernels' own code, out of programs, libraries, fat binaries, cubins and PTX. It needs no card.
//!
//! One source compiles to other registers, spills and instructions for each architecture, so a
//! model is more right where it knows the target's.

#[path = "../../injection/elf.rs"]
#[allow(dead_code, reason = "shared with the injected library")]
mod elf;
pub(crate) mod fat_binary;
mod kept;
mod launches;
mod names;
pub(crate) mod ptx;
mod sass;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use foresight_models::gpu::ComputeCapability;
use foresight_models::profile::{Code, Device, Launch};
use rayon::prelude::*;

pub(crate) use kept::keep_ptx_once;
pub use launches::{CodeError, attach};
pub use targets::compile;

use elf::Cubin;

const ELF_MAGIC: &[u8] = b"\x7fELF";
/// A kernel with more has its tables in it, and would take long to compile.
const MAX_PTX_BYTES: usize = 4 << 20;

/// What one image has of one kernel.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Kernel {
    /// Mangled.
    pub name: String,
    pub code: Vec<Code>,
    /// Empty if there is machine code for three generations or more, as in a library.
    pub ptx: String,
}

/// Those of the kernels in a file of any kind that are `wanted`. A program may have several of one name.
pub(crate) fn kernels(file: &[u8], wanted: &(dyn Fn(&str) -> bool + Sync)) -> Vec<Kernel> {
    if file.starts_with(&fat_binary::MAGIC) {
        let in_one = |image| {
            let mut cubins = fat_binary::cubins(image).peekable();
            // Most of a library's images are of no interest, and take long to unpack.
            match cubins
                .peek()
                .is_none_or(|first| Cubin(first).functions().any(wanted))
            {
                true => gather(cubins, || fat_binary::earliest_ptx(image), wanted),
                false => Vec::new(),
            }
        };
        let images = Vec::from_iter(fat_binary::all_in(file));
        match images[..] {
            [image] => gather(
                fat_binary::cubins(image),
                || fat_binary::earliest_ptx(image),
                wanted,
            ),
            _ => images.into_par_iter().flat_map(in_one).collect(),
        }
    } else if !file.starts_with(ELF_MAGIC) {
        gather(std::iter::empty(), || Some(file.into()), wanted)
    } else if sass::is_cubin(file) {
        gather(std::iter::once(file.into()), || None, wanted)
    } else {
        let [mut linked, relocatable] = [".nv_fatbin", "__nv_relfatbin"].map(|name| {
            let section = Cubin(file).section(name);
            let section = section.filter(|section| section.starts_with(&fat_binary::MAGIC));
            section.map_or_else(Vec::new, |section| kernels(section, wanted))
        });
        // A program that was linked from relocatable code keeps its PTX in the second, with code that
        // never runs.
        let is_linked = !linked.is_empty();
        linked.extend(relocatable.into_iter().map(|mut kernel| {
            kernel.code.retain(|_| !is_linked);
            kernel
        }));
        linked
    }
}

/// What a kernel's `own` PTX, [cut out](ptx::cut_out) of its module, compiles to under each of the
/// `limits` on registers.
pub(crate) fn limited(
    own: &str,
    architecture: ComputeCapability,
    limits: &[Option<u32>],
) -> BTreeMap<Option<u32>, Code> {
    let unbounded = ptx::without_bounds(own);
    let compile = |&limit: &Option<u32>| {
        let text = limit.map_or(own, |_| &unbounded);
        Some((limit, ptx::compile(text, architecture, limit).ok()?))
    };
    limits.par_iter().filter_map(compile).collect()
}

/// The architecture that `launch` ran on.
fn source_of(launch: &Launch, devices: &[Device]) -> Option<ComputeCapability> {
    devices.get(launch.device)?.compute_capability
}

fn gather(
    cubins: impl Iterator<Item = Vec<u8>>,
    module: impl FnOnce() -> Option<Vec<u8>>,
    wanted: &dyn Fn(&str) -> bool,
) -> Vec<Kernel> {
    let mut kernels = BTreeMap::<String, Kernel>::new();
    for cubin in cubins {
        for name in Cubin(&cubin).functions().filter(|name| wanted(name)) {
            let codes = &mut kernels.entry(name.into()).or_default().code;
            let code = sass::read(Cubin(&cubin), name);
            // `sm_90a` stands beside `sm_90`.
            let is_new = |new: &Code| codes.iter().all(|old| old.architecture != new.architecture);
            codes.extend(code.filter(is_new));
        }
    }
    let has_generations = |kernel: &Kernel| {
        let generations = kernel.code.iter().map(|code| code.architecture.major);
        BTreeSet::from_iter(generations).len() > 2
    };
    if !kernels.values().any(has_generations) {
        let module = module().unwrap_or_default();
        let module = String::from_utf8_lossy(&module);
        let module = module.trim_start_matches('\u{feff}').trim_end_matches('\0');
        for name in ptx::entries(module).filter(|name| wanted(name)) {
            let text = Some(ptx::cut_out(module, name)).filter(|text| text.len() <= MAX_PTX_BYTES);
            kernels.entry(name.into()).or_default().ptx = text.unwrap_or_default();
        }
    }
    let named = kernels
        .into_iter()
        .map(|(name, kernel)| Kernel { name, ..kernel });
    named
        .filter(|one| !one.code.is_empty() || !one.ptx.is_empty())
        .collect()
}
