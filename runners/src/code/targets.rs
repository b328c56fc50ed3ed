//! Compiles a profile's PTX for the GPUs that it is predicted on.

use std::collections::{BTreeSet, HashMap};

use foresight_models::gpu::ComputeCapability;
use foresight_models::profile::{Code, Device, Launch, Profile, function_name};
use rayon::prelude::*;

use super::kept::{give, ptx_holders};
use super::{Kernel, ptx, source_of};

/// Compiles each launch's PTX for those of `targets` that it has no machine code for. The result is
/// a warning for each target that some kernel does not compile for.
pub fn compile(profile: &mut Profile, targets: &[ComputeCapability]) -> Vec<String> {
    let holders = ptx_holders(&profile.launches);
    let mut jobs = BTreeSet::new();
    for &holder in holders.iter().flatten() {
        let launch = &profile.launches[holder];
        let source = source_of(launch, &profile.devices);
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
            give(launch, &rebased(kernel, launch, &profile.devices));
        }
    }
    failures.retain(|architecture, _| targets.contains(architecture));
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

/// What was `compiled` from a launch's PTX, as its own compiler and options would have made it. The
/// source's machine code, where the launch has it, shows the difference and stays as it is.
fn rebased(compiled: &Kernel, launch: &Launch, devices: &[Device]) -> Kernel {
    let both = source_of(launch, devices).and_then(|source| {
        Code::chosen(&compiled.code, source).zip(Code::chosen(&launch.code, source))
    });
    let Some((ours, real)) = both else {
        return compiled.clone();
    };
    let moved = |value: u32, from: u32, to: u32| value.saturating_add(to).saturating_sub(from);
    let rebased = |code: &Code| {
        let mut code = code.clone();
        code.registers = moved(code.registers, ours.registers, real.registers).clamp(1, 255);
        code.stack_bytes = moved(code.stack_bytes, ours.stack_bytes, real.stack_bytes);
        code.shared_bytes = moved(code.shared_bytes, ours.shared_bytes, real.shared_bytes);
        for &class in BTreeSet::from_iter(ours.mix.keys().chain(real.mix.keys())) {
            let [from, to] = [ours, real].map(|one| one.mix.get(&class).copied().unwrap_or(0.0));
            let count = code.mix.entry(class).or_default();
            *count = if from > 0.0 {
                *count * to / from
            } else {
                *count + to
            };
        }
        code
    };
    let others = compiled.code.iter().filter(|&code| code != ours);
    Kernel {
        code: others.map(rebased).collect(),
        ..Kernel::default()
    }
}
