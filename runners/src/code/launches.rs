//! Gives a profile's launches their kernels' code from files.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use foresight_files::text;
use foresight_models::gpu::ComputeCapability;
use foresight_models::profile::{Code, Launch, Metric, Profile, demangle, function_name};

use super::kept::{give, keep_ptx_once, spread_ptx};
use super::{Kernel, kernels, names, source_of};

/// PyTorch's library of kernels has about a quarter of this.
const MAX_FILE_BYTES: u64 = 4 << 30;

/// A file of code that is of no use.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum CodeError {
    #[error("cannot read {}: {error}", .path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    #[error(
        "{} holds none of the profile's kernels, such as `{example}`: give the whole program, library, cubin or PTX that does",
        .path.display()
    )]
    NoKernel { path: PathBuf, example: String },
}

/// Gives each launch the code that `files` have of its kernel, in place of what it had for the same
/// architectures. The result is warnings.
///
/// # Errors
/// If a file cannot be read, or none has a kernel of the profile's.
pub fn attach(profile: &mut Profile, files: &[PathBuf]) -> Result<Vec<String>, CodeError> {
    if files.is_empty() || profile.launches.is_empty() {
        return Ok(Vec::new());
    }
    let names: HashSet<_> = profile.launches.iter().map(|one| &*one.kernel).collect();
    let functions: HashSet<_> = names.iter().map(|name| function_name(name)).collect();
    // Demangling is slow, and a mangled name has its function's in it.
    let wanted = |name: &str| {
        names.contains(name)
            || functions.iter().any(|function| name.contains(function))
                && functions.contains(&function_name(name))
    };
    let (mut found, mut unused) = (Vec::new(), Vec::new());
    for path in files {
        let kernels = kernels(&read(path)?, &wanted);
        if names.iter().all(|name| named_as(name, &kernels).is_empty()) {
            let (path, example) = (path.clone(), demangle(&profile.launches[0].kernel));
            unused.push(CodeError::NoKernel { path, example });
        }
        found.extend(kernels);
    }
    if unused.len() == files.len() {
        return Err(unused.remove(0));
    }

    spread_ptx(profile);
    let (mut by_name, mut warnings) = (
        HashMap::new(),
        BTreeSet::from_iter(unused.iter().map(CodeError::to_string)),
    );
    for launch in &mut profile.launches {
        let source = source_of(launch, &profile.devices);
        let named = by_name.entry(launch.kernel.clone());
        let named = named.or_insert_with(|| named_as(&launch.kernel, &found));
        match choose(named, launch, source) {
            Some(kernels) => kernels.iter().rev().for_each(|kernel| give(launch, kernel)),
            None => _ = warnings.insert(format!(
                "several kernels fit `{}`, so it gets no code: profile with mangled names, or give only the file that has it",
                demangle(&launch.kernel)
            )),
        }
    }
    keep_ptx_once(profile);
    Ok(warnings.into_iter().collect())
}

fn read(path: &Path) -> Result<Vec<u8>, CodeError> {
    let mut bytes = Vec::new();
    let read = |file| text::read_at_most(&mut text::decompress(file), MAX_FILE_BYTES, &mut bytes);
    match File::open(path).and_then(read) {
        Ok(_) => Ok(bytes),
        Err(error) => Err(CodeError::Unreadable {
            path: path.into(),
            error,
        }),
    }
}

/// The kernels that `name` may stand for: those that are likest to it.
fn named_as<'a>(name: &str, kernels: &'a [Kernel]) -> Vec<&'a Kernel> {
    // Demangling is slow, and a library has thousands.
    let exact = Vec::from_iter(kernels.iter().filter(|kernel| kernel.name == name));
    if !exact.is_empty() {
        return exact;
    }
    let function = function_name(name);
    let near = kernels
        .iter()
        .filter(|kernel| kernel.name.contains(&function));
    let likeness = |kernel: &'a Kernel| Some((names::likeness(name, &kernel.name)?, kernel));
    let alike = Vec::from_iter(near.filter_map(likeness));
    let best = alike.iter().map(|(likeness, _)| *likeness).min();
    let likest = alike
        .into_iter()
        .filter(|(likeness, _)| Some(*likeness) == best);
    likest.map(|(_, kernel)| kernel).collect()
}

/// Those of `named` that are of one build of one kernel, told from the others by its registers and its
/// shared memory on the `source`.
fn choose<'a>(
    named: &[&'a Kernel],
    launch: &Launch,
    source: Option<ComputeCapability>,
) -> Option<Vec<&'a Kernel>> {
    let has = |metric, value: u32| launch.counters.get(metric) == Some(value.into());
    let own = |kernel: &'a Kernel| Code::chosen(&kernel.code, source?);
    // A profile gives no fewer than 16 registers.
    let likeness = |kernel: &&'a Kernel| {
        let code = own(kernel)?;
        let has_shared = has(Metric::StaticSharedBytes, code.shared_bytes);
        Some((
            has(Metric::RegistersPerThread, code.registers.max(16)),
            has_shared,
        ))
    };
    let best = named.iter().filter_map(likeness).max();
    let (mut chosen, others): (Vec<&Kernel>, Vec<&Kernel>) =
        (named.iter()).partition(|kernel| best.is_some() && likeness(kernel) == best);
    // Files for other architectures go with it. Only its registers show that it is the one that ran.
    let names: HashSet<_> = chosen.iter().map(|kernel| &kernel.name).collect();
    let has_run = best.is_some_and(|(has_registers, _)| has_registers);
    let is_kept =
        |kernel: &&'a Kernel| !has_run || own(kernel).is_none() && names.contains(&kernel.name);
    chosen.extend(others.into_iter().filter(is_kept));
    let mut codes = HashMap::new();
    let is_one_build = (chosen.iter().flat_map(|kernel| &kernel.code))
        .all(|code| *codes.entry(code.architecture).or_insert(code) == code);
    (is_one_build && chosen.iter().all(|kernel| kernel.name == chosen[0].name)).then_some(chosen)
}
