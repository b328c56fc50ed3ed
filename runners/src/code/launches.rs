//! Gives a profile's launches their kernels' code.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use foresight_files::text;
use foresight_models::gpu::ComputeCapability;
use foresight_models::profile::{Code, Launch, Metric, Profile, demangle, function_name};
use rayon::prelude::*;

use super::{Kernel, kernels, ptx};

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
/// If a file cannot be read, or has no kernel of the profile's.
pub fn attach(profile: &mut Profile, files: &[PathBuf]) -> Result<Vec<String>, CodeError> {
    if files.is_empty() || profile.launches.is_empty() {
        return Ok(Vec::new());
    }
    let names: HashSet<_> = profile.launches.iter().map(|one| &*one.kernel).collect();
    let functions: HashSet<_> = names.iter().map(|name| signature(name)).collect();
    // Demangling is slow, and a mangled name has its function's in it.
    let wanted = |name: &str| {
        names.contains(name)
            || (functions.iter())
                .any(|function| name.contains(&function.0) && agree(function, &signature(name)))
    };
    let mut found = Vec::new();
    for path in files {
        let kernels = kernels(&read(path)?, &wanted);
        if kernels.is_empty() {
            let (path, example) = (path.clone(), demangle(&profile.launches[0].kernel));
            return Err(CodeError::NoKernel { path, example });
        }
        found.extend(kernels);
    }

    spread_ptx(profile);
    let (mut by_name, mut warnings) = (HashMap::new(), BTreeSet::new());
    for launch in &mut profile.launches {
        let source = profile
            .devices
            .get(launch.device)
            .and_then(|card| card.compute_capability);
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

/// A function's name, and the number of its parameters if the kernel's name shows them.
type Signature = (String, Option<usize>);

fn signature(kernel: &str) -> Signature {
    let (mut depth, mut commas, name) = (0, 0, demangle(kernel));
    let parameters = name.ends_with(')').then(|| {
        for character in name.chars().rev() {
            depth += i32::from(")>]".contains(character)) - i32::from("(<[".contains(character));
            commas += usize::from(depth == 1 && character == ',');
            if depth == 0 {
                break;
            }
        }
        commas + 1
    });
    // A pack stands for any number.
    (
        function_name(kernel),
        parameters.filter(|_| !name.contains("...")),
    )
}

fn agree(a: &Signature, b: &Signature) -> bool {
    a.0 == b.0 && a.1.zip(b.1).is_none_or(|(a, b)| a == b)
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

/// The kernels that `name` may stand for. Nsight Compute spells types its own way, so of a function's
/// instances those are taken that have the same words and numbers.
fn named_as<'a>(name: &str, kernels: &'a [Kernel]) -> Vec<&'a Kernel> {
    let words = |name: &str| {
        let name = demangle(name).replace("true", "1").replace("false", "0");
        let name = ["(bool)", "(int)", "(anonymous namespace)", "<unnamed>"]
            .iter()
            .fold(name, |name, cast| name.replace(cast, ""));
        let words = name.split(|c: char| !c.is_alphanumeric() && c != '_');
        let words = words.filter(|word| !["", "const", "void"].contains(word));
        Vec::from_iter(words.map(String::from))
    };
    let template = |name: &str| {
        let name = demangle(name);
        words(name.rfind(">(").map_or(&name, |end| &name[..end]))
    };
    type Key<'a> = &'a dyn Fn(&str) -> Vec<String>;
    let keys: [Key; 4] = [&|name| vec![name.into()], &words, &template, &|name| {
        vec![function_name(name)]
    }];
    // A mangled name is exact.
    let keys = &keys[..if name.starts_with("_Z") {
        1
    } else {
        keys.len()
    }];
    let own = signature(name);
    let alike = keys.iter().map(|key| {
        let wanted = key(name);
        let fits = |other: &str| key(other) == wanted && agree(&own, &signature(other));
        Vec::from_iter(kernels.iter().filter(|kernel| fits(&kernel.name)))
    });
    alike
        .into_iter()
        .find(|alike| !alike.is_empty())
        .unwrap_or_default()
}

/// Those of `named` that are of one kernel, told from the others by its registers on the `source`.
fn choose<'a>(
    named: &[&'a Kernel],
    launch: &Launch,
    source: Option<ComputeCapability>,
) -> Option<Vec<&'a Kernel>> {
    let registers = launch.counters.get(Metric::RegistersPerThread);
    let is_profiled = |kernel: &&&Kernel| {
        let code = source.and_then(|source| Code::chosen(&kernel.code, source));
        // A profile gives no fewer than 16.
        code.is_some_and(|code| Some(f64::from(code.registers.max(16))) == registers)
    };
    let (mut chosen, others): (Vec<&Kernel>, Vec<&Kernel>) = named.iter().partition(is_profiled);
    let names: HashSet<_> = chosen.iter().map(|kernel| &kernel.name).collect();
    chosen.extend((others.into_iter()).filter(|one| names.is_empty() || names.contains(&one.name)));
    (chosen.iter().all(|kernel| kernel.name == chosen[0].name)).then_some(chosen)
}

fn give(launch: &mut Launch, kernel: &Kernel) {
    for code in &kernel.code {
        launch
            .code
            .retain(|old| old.architecture != code.architecture);
        launch.code.push(code.clone());
    }
    launch.code.sort_by_key(|code| code.architecture);
    if !kernel.ptx.is_empty() {
        launch.ptx.clone_from(&kernel.ptx);
    }
}

/// For each launch, the one that has its PTX.
fn ptx_holders(launches: &[Launch]) -> Vec<Option<usize>> {
    let mut last = HashMap::new();
    let holder = |(index, launch): (usize, &Launch)| {
        if !launch.ptx.is_empty() {
            last.insert(launch.kernel.clone(), index);
        }
        let holder = last.get(&launch.kernel).copied();
        holder.filter(|&holder| launches[holder].code == launch.code)
    };
    launches.iter().enumerate().map(holder).collect()
}

fn spread_ptx(profile: &mut Profile) {
    for (index, holder) in ptx_holders(&profile.launches).into_iter().enumerate() {
        if let Some(holder) = holder {
            profile.launches[index].ptx = profile.launches[holder].ptx.clone();
        }
    }
}

/// Clears the PTX of each launch that the last of its kernel has too.
pub(crate) fn keep_ptx_once(profile: &mut Profile) {
    let mut last: HashMap<String, (Vec<Code>, String)> = HashMap::new();
    for launch in profile
        .launches
        .iter_mut()
        .filter(|one| !one.ptx.is_empty())
    {
        match last.get(&launch.kernel) {
            Some((code, ptx)) if (code, ptx) == (&launch.code, &launch.ptx) => launch.ptx.clear(),
            _ => {
                _ = last.insert(
                    launch.kernel.clone(),
                    (launch.code.clone(), launch.ptx.clone()),
                )
            }
        }
    }
}

/// Compiles each launch's PTX for those of `targets` that it has no machine code for. The result is
/// a warning for each target that some kernel does not compile for.
pub fn compile(profile: &mut Profile, targets: &[ComputeCapability]) -> Vec<String> {
    let holders = ptx_holders(&profile.launches);
    let mut jobs = BTreeSet::new();
    for &holder in holders.iter().flatten() {
        let launch = &profile.launches[holder];
        let source = profile
            .devices
            .get(launch.device)
            .and_then(|card| card.compute_capability);
        let others = targets.iter().filter(|&&target| Some(target) != source);
        let lacking =
            Vec::from_iter(others.filter(|&&one| Code::chosen(&launch.code, one).is_none()));
        // What the target's code is compared with comes from the same compiler.
        let source = source.as_ref().filter(|_| !lacking.is_empty()).into_iter();
        jobs.extend(
            source
                .chain(lacking)
                .map(|&architecture| (holder, architecture)),
        );
    }
    let compile = |(holder, architecture): (usize, _)| {
        (
            holder,
            architecture,
            ptx::compile(&profile.launches[holder].ptx, architecture, None),
        )
    };
    let (mut compiled, mut failures) = (HashMap::<_, Kernel>::new(), HashMap::new());
    for (holder, architecture, code) in jobs.into_par_iter().map(compile).collect::<Vec<_>>() {
        match code {
            Ok(code) => compiled.entry(holder).or_default().code.push(code),
            Err(error) => _ = failures.entry(architecture).or_insert((holder, error)),
        }
    }
    for (launch, holder) in profile.launches.iter_mut().zip(holders) {
        if let Some(kernel) = holder.and_then(|holder| compiled.get(&holder)) {
            give(launch, kernel);
        }
    }
    let warning = |(architecture, (holder, error)): (_, (usize, foresight_cuda::CudaError))| {
        let (kernel, why) = (
            function_name(&profile.launches[holder].kernel),
            error.to_string(),
        );
        let why = Vec::from_iter(why.lines().take(2)).join(" ");
        format!(
            "`{kernel}` is predicted on compute capability {architecture} without its code there: {why}"
        )
    };
    Vec::from_iter(BTreeSet::from_iter(failures.into_iter().map(warning)))
}
