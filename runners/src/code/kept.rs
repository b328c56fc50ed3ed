//! How a profile keeps code: machine code with each launch, and PTX once for each kernel.

use std::collections::HashMap;

use foresight_models::profile::{Code, Launch, Profile};

use super::Kernel;

pub(super) fn give(launch: &mut Launch, kernel: &Kernel) {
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
pub(super) fn ptx_holders(launches: &[Launch]) -> Vec<Option<usize>> {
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

pub(super) fn spread_ptx(profile: &mut Profile) {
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
