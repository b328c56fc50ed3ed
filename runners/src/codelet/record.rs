//! Runs a program under the recording library, packs what that captured, and tries each codelet.

use std::fs;
use std::path::PathBuf;

use foresight_cuda::Device;
use foresight_models::profile::demangle;

use super::journal::{self, Captured, Hazard};
use super::pack::Packer;
use super::{Codelet, Comparison, Error, MAX_MEMORY_BYTES, Replay, Replayed, Tolerance, replay};
use crate::process::Scratch;
use crate::unitsight::inject::{Injection, ending};
use crate::unitsight::{Options, protocol};

/// What to record of a program's launches, and where.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Recording {
    /// The folder for the codelets, which must hold none yet.
    pub out: PathBuf,
    /// Which launch of each kernel and shape, from 1, unless every launch is asked for.
    pub occurrence: u64,
    /// A launch that reaches more memory is refused.
    pub max_bytes: u64,
    /// Otherwise only the allocations that pointers lead to from the arguments and the variables.
    pub all_memory: bool,
    /// Kept in each codelet, for its replays.
    pub tolerance: Option<Tolerance>,
    /// A file for the program's standard output, which is otherwise shown.
    pub stdout: Option<PathBuf>,
}

impl Recording {
    /// The first launch of each kernel and shape, into `out`.
    pub fn new(out: PathBuf) -> Self {
        Self {
            out,
            occurrence: 1,
            max_bytes: 4 << 30,
            all_memory: false,
            tolerance: None,
            stdout: None,
        }
    }
}

/// A launch, or some launches, that gave no codelet.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// A kernel's name, or words such as "the kernels of a CUDA graph".
    pub what: String,
    /// What stands in the way.
    pub reason: String,
}

/// What came of a program's chosen launches.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// Each with how a first replay compared, or why there was none.
    pub codelets: Vec<(Codelet, Result<Comparison, String>)>,
    /// The launches that gave none.
    pub refusals: Vec<Refusal>,
    /// Why the program did not run to a successful end.
    pub program_error: Option<String>,
}

/// Runs the program of `options` and writes a codelet for each chosen launch. Each is then replayed
/// once, as [`replay`] does, and one that proves to lack something is removed and refused.
///
/// # Errors
/// If the folder, CUPTI or the card cannot be used, or the program cannot be started.
pub fn record(
    options: &Options,
    recording: &Recording,
    progress: &dyn Fn(&str),
) -> Result<Recorded, Error> {
    let out = &recording.out;
    let bad_folder = |problem: String| Error::BadFolder {
        path: out.clone(),
        problem,
    };
    if super::is_named_by(&out.to_string_lossy()) {
        return Err(bad_folder(
            "it holds codelets already, or is named as one".into(),
        ));
    }
    let injection = Injection::bare()?;
    // Beside the codelets, since hard links stay on one file system and memory can outgrow /tmp.
    let scratch = Scratch::within(out, "record").map_err(|error| bad_folder(error.to_string()))?;
    let mut job = (injection.job(options).pass_stdin())
        .env(protocol::RECORD, &*scratch)
        .env(protocol::EVERY_LAUNCH, "1")
        .env(
            protocol::MAX_BYTES,
            recording.max_bytes.min(MAX_MEMORY_BYTES).to_string(),
        );
    if !options.every_launch {
        job = job.env(protocol::OCCURRENCE, recording.occurrence.to_string());
    }
    if recording.all_memory {
        job = job.env(protocol::ALL_MEMORY, "1");
    }
    if let Some(file) = &recording.stdout {
        job = job.stdout_to(file);
    }
    let program_error = ending(job.succeed())?;

    let (mut launches, refusals) = journal::read(&scratch)?;
    // Each process of the program keeps to the limit by itself.
    launches.truncate(options.max_launches.unwrap_or(usize::MAX));
    let mut recorded = Recorded {
        codelets: Vec::new(),
        refusals,
        program_error,
    };
    if launches.is_empty() {
        return Ok(recorded);
    }
    progress("packing the launches");
    let (mut packer, mut packed) = (Packer::new(&scratch), Vec::new());
    let digits = launches.len().to_string().len().max(3);
    for (index, launch) in launches.iter().enumerate() {
        match packer.pack(
            launch,
            recording.tolerance,
            out,
            &format!("{index:0digits$}"),
        ) {
            Ok(codelet) => packed.push((codelet, launch)),
            Err(error) => recorded.refuse(launch, error.to_string()),
        }
    }
    drop(scratch);

    progress("replaying each codelet once");
    for on_card in packed.chunk_by(|(_, a), (_, b)| a.uuid == b.uuid) {
        let codelets: Vec<_> = on_card.iter().map(|(codelet, _)| codelet.clone()).collect();
        for ((codelet, launch), result) in on_card.iter().zip(try_on(&on_card[0].1.uuid, &codelets))
        {
            match lack(&result, &launch.hazards, recording.all_memory) {
                None => recorded
                    .codelets
                    .push((codelet.clone(), result.map(|one| one.comparison))),
                Some(reason) => {
                    fs::remove_dir_all(codelet.path()).map_err(Error::file(codelet.path()))?;
                    recorded.refuse(launch, reason);
                }
            }
        }
    }
    Ok(recorded)
}

impl Recorded {
    fn refuse(&mut self, launch: &Captured, reason: String) {
        let what = demangle(&launch.manifest.launch.kernel);
        self.refusals.push(Refusal { what, reason });
    }
}

/// Replays each of `codelets` once, on the card that they were recorded on.
fn try_on(uuid: &str, codelets: &[Codelet]) -> Vec<Result<Replayed, String>> {
    // The first three letters say whether it is a GPU or a part of one.
    let is_that_card = |card: &Device| {
        card.visible_name()
            .is_ok_and(|name| name.get(3..) == uuid.get(3..))
    };
    let card = Device::all()
        .unwrap_or_default()
        .into_iter()
        .find(is_that_card);
    let how = Replay {
        device: card.map_or(0, |card| card.ordinal),
        is_timed: false,
        ..Replay::default()
    };
    let mut results = Vec::new();
    if let Err(error) = replay(codelets, &how, &mut |_, result| results.push(result)) {
        results.resize(codelets.len(), Err(format!("it was not replayed: {error}")));
    }
    results
}

/// What a first replay shows that the codelet lacks. A result that only differs is kept unless there
/// is a cause to name, since a kernel with races or atomics need not repeat itself.
fn lack(result: &Result<Replayed, String>, hazards: &[Hazard], all_memory: bool) -> Option<String> {
    /// How the driver's errors for a kernel's faults are named, in part.
    const FAULTS: [&str; 4] = ["_ILLEGAL_", "_MISALIGNED_", "_INVALID_PC", "_LAUNCH_FAILED"];
    let has_faulted =
        matches!(result, Err(reason) if FAULTS.iter().any(|fault| reason.contains(fault)));
    let mut causes: Vec<_> = (hazards.iter())
        .filter_map(|hazard| match hazard {
            Hazard::Textures => Some("the program's texture and surface objects"),
            Hazard::Heap => Some("the heap of a kernel's malloc"),
            Hazard::OthersHeap => has_faulted.then_some("memory from another kernel's malloc"),
        })
        .collect();
    let symptom = match result {
        Ok(Replayed { comparison, .. })
            if comparison.passes() || comparison.may_be_rounding() || causes.is_empty() =>
        {
            return None;
        }
        Ok(Replayed { comparison, .. }) => comparison.to_string(),
        Err(reason) if has_faulted => {
            causes.push("pageable host memory");
            causes.push("the function addresses of separately compiled code");
            if !all_memory {
                causes.push("an allocation that no pointer leads into, which --all-memory adds");
            }
            reason.clone()
        }
        Err(_) => return None,
    };
    Some(format!(
        "it needs what a codelet does not hold: {} (in a replay, {symptom})",
        causes.join(", or ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_kernels_malloc_is_named_for_a_fault_and_only_in_a_program_that_has_one() {
        let fault = Err("cuStreamSynchronize failed with CUDA_ERROR_ILLEGAL_ADDRESS".into());
        let names_it = |hazards| lack(&fault, hazards, false).unwrap().contains("malloc");
        assert!(names_it(&[Hazard::OthersHeap]) && !names_it(&[]));
        let hang = Err("it outlasted its time limit".into());
        assert_eq!(lack(&hang, &[Hazard::OthersHeap], false), None);
    }
}
