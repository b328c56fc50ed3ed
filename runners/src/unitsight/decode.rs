//! Turns what the injected library collected into a profile.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{iter, panic, thread};

use foresight_cuda::evaluator::ChipEvaluator;
use foresight_cuda::metrics;
use foresight_models::profile::{Counters, Launch, Metric, Probe, Profile, demangle};
use rayon::prelude::*;

use super::inject::{Injection, Run};
use super::journal::Journal;
use super::plan::Plan;
use super::recover::{Evaluator, Recovery};
use super::{Collected, Error, journal};
use crate::code::{self, Kernel};

/// A thread is given this many even if its kernel needs fewer, and Nsight Compute reports that.
const MIN_REGISTERS: u32 = 16;
/// Between looks for new counter images.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Decoded {
    pub profile: Profile,
    /// The UUID of each of the profile's devices.
    pub uuids: Vec<String>,
}

pub(crate) fn collector_name() -> Result<String, Error> {
    let (ours, cupti) = (env!("CARGO_PKG_VERSION"), metrics::version()?);
    Ok(format!("unitsight {ours}, CUPTI {cupti}"))
}

pub(crate) fn profile(
    run: Run,
    mut recovered: Recovered,
    keep_images: Option<&Path>,
) -> Result<Collected<Decoded>, Error> {
    let mut failures: Vec<_> = run
        .journal
        .failures
        .iter()
        .map(ToString::to_string)
        .collect();
    let mut warnings = run.journal.warnings();
    let (mut profile, mut uuids) = (Profile::default(), Vec::new());
    profile.collector = collector_name()?;
    for entry in run.journal.launches {
        let launch = recovered.launches.remove(&entry.image).flatten();
        let kernel = recovered.kernels.of(&entry).cloned();
        let Some((mut launch, unrecovered)) = launch else {
            let kernel = demangle(&entry.kernel);
            failures.push(format!("{kernel}: CUPTI gave no counters"));
            continue;
        };
        warnings.extend(unrecovered);
        if let Some(folder) = keep_images {
            let path = folder.join(format!("{}.image", profile.launches.len()));
            if let Err(error) = fs::copy(&entry.image, &path) {
                warnings.push(format!("{}: {error}", path.display()));
            }
        }
        launch.device = uuids
            .iter()
            .position(|uuid| *uuid == entry.card.uuid)
            .unwrap_or(uuids.len());
        if launch.device == uuids.len() {
            let mut device = entry.card.device;
            device.l2_slices = launch
                .units
                .get("lts__t_sectors")
                .map(|slices| slices.len() as u32);
            profile.devices.push(device);
            uuids.push(entry.card.uuid);
        }
        // Each process numbers its launches from zero; a profile's numbers only rise.
        if let Some(last) = profile.launches.last() {
            launch.id = launch.id.max(last.id + 1);
        }
        if let Some(Kernel { code, ptx, .. }) = kernel {
            (launch.code, launch.ptx) = (code, ptx);
        }
        profile.launches.push(launch);
    }
    code::keep_ptx_once(&mut profile);
    warnings.sort();
    warnings.dedup();
    Ok(Collected {
        measured: Decoded { profile, uuids },
        failures,
        warnings,
        program_error: run.program_error,
    })
}

/// For each counter image, its launch with the warnings on its units, or `None` if it has no counters.
type Launches = HashMap<PathBuf, Option<(Launch, Vec<String>)>>;

pub(crate) struct Recovered {
    launches: Launches,
    kernels: Kernels,
}

/// Decodes each counter image and reads each kernel's code as they come, while `run` runs the program.
pub(crate) fn alongside(
    injection: &Injection,
    plans: &[Plan],
    run: impl FnOnce() -> Result<Run, Error>,
) -> Result<(Run, Recovered), Error> {
    let ((send, entries), (running, ended)) = (mpsc::channel(), mpsc::channel::<()>());
    let entries = Mutex::new(entries);
    let watch = move || {
        let (mut sent, mut kernels, mut is_running) = (HashSet::new(), Kernels::default(), true);
        while is_running {
            is_running = ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout);
            if injection.images() > sent.len() {
                let journal = Journal::read(injection.folder()).into_iter();
                let launches = journal.flat_map(|journal| journal.launches);
                let new = Vec::from_iter(launches.filter(|one| sent.insert(one.image.clone())));
                let named = |one: &journal::Replayed| Some((one.code.clone()?, one.kernel.clone()));
                let names = Vec::from_iter(new.iter().filter_map(named));
                new.into_iter().for_each(|entry| _ = send.send(entry));
                kernels.read(names);
            }
        }
        kernels
    };
    let work = || decode(iter::from_fn(|| entries.lock().ok()?.recv().ok()), plans);
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..rayon::current_num_threads()).map(|_| scope.spawn(work)));
        let watcher = scope.spawn(watch);
        let run = run();
        drop(running);
        let mut launches = Launches::new();
        for worker in workers {
            launches.extend(joined(worker)?);
        }
        let kernels = joined(watcher);
        Ok((run?, Recovered { launches, kernels }))
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|why| panic::resume_unwind(why))
}

fn decode(
    entries: impl Iterator<Item = journal::Replayed>,
    plans: &[Plan],
) -> Result<Launches, Error> {
    let mut recoveries = HashMap::new();
    let decode_one = |entry: journal::Replayed| {
        let Some(plan) = plans.iter().find(|plan| plan.chip == entry.chip) else {
            return Ok((entry.image, None));
        };
        let recovery = match recoveries.entry(entry.card.uuid.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Recovery::new(ChipEvaluator::new(&plan.chip)?)),
        };
        recovery.load(fs::read(&entry.image).map_err(Error::file(&entry.image))?);
        let mut launch = launch(&entry, plan, recovery);
        if launch.counters.get(Metric::DurationNs).is_none() {
            return Ok((entry.image, None));
        }
        let warnings = add_units(&mut launch, &plan.unit_metrics, recovery);
        Ok((entry.image, Some((launch, warnings))))
    };
    entries.map(decode_one).collect()
}

fn launch(entry: &journal::Replayed, plan: &Plan, recovery: &Recovery<impl Evaluator>) -> Launch {
    let mut counters = launch_counters(entry);
    for name in &plan.metrics {
        if let Some(value) = recovery.value(name) {
            counters.set_named(name, value);
        }
    }
    // These were not read, since an idle pipe does no operations.
    if counters.get(Metric::TensorPct) == Some(0.0) {
        for name in plan.tensor.iter().flat_map(|(names, _)| names) {
            counters.set_named(name, 0.0);
        }
    }
    let mut launch = Launch {
        id: entry.id,
        kernel: entry.kernel.clone(),
        probes: probes(entry, counters.get(Metric::DurationNs).unwrap_or_default()),
        counters,
        collection_ns: Some(entry.collection_ns),
        ..Launch::default()
    };
    set_label(&mut launch, &entry.label);
    launch
}

/// Their times are put on the scale of the launch's `duration_ns`.
fn probes(entry: &journal::Replayed, duration_ns: f64) -> Vec<Probe> {
    let mut probes = entry.probes.clone();
    for probe in probes
        .iter_mut()
        .filter(|probe| probe.l2_read_bytes.is_none())
    {
        probe.time_ns += duration_ns - entry.control_ns.unwrap_or(duration_ns);
    }
    probes.retain(|probe| probe.time_ns > 0.0);
    probes
}

/// The kernels that have been looked for in each file of code, by name: `None` if it has no such one.
#[derive(Default)]
struct Kernels(HashMap<PathBuf, HashMap<String, Option<Kernel>>>);

impl Kernels {
    fn of(&self, entry: &journal::Replayed) -> Option<&Kernel> {
        let sought = self.0.get(entry.code.as_ref()?)?;
        sought.get(&entry.kernel)?.as_ref()
    }

    /// Reads those of the kernels, each by its file and name, that are new.
    fn read(&mut self, wanted: Vec<(PathBuf, String)>) {
        let mut names: HashMap<PathBuf, HashSet<String>> = HashMap::new();
        for (file, name) in wanted {
            let sought = self.0.entry(file.clone()).or_default();
            if !sought.contains_key(&name) {
                sought.insert(name.clone(), None);
                names.entry(file).or_default().insert(name);
            }
        }
        let read = |(file, names): (PathBuf, HashSet<String>)| {
            let image = fs::read(&file).unwrap_or_default();
            (file, code::kernels(&image, &|name| names.contains(name)))
        };
        let files: Vec<_> = names.into_par_iter().map(read).collect();
        for (file, kernels) in files {
            let sought = self.0.entry(file).or_default();
            for kernel in kernels {
                (sought.entry(kernel.name.clone()).or_default()).get_or_insert(kernel);
            }
        }
    }
}

/// A label is `WORKLOAD/SIZE`, or the workload alone.
pub(crate) fn set_label(launch: &mut Launch, label: &str) {
    let (workload, size) = label.rsplit_once('/').unwrap_or((label, ""));
    (launch.workload, launch.size) = (workload.into(), size.into());
}

/// The `launch__*` metrics, which Nsight Compute also takes from the launch itself.
fn launch_counters(entry: &journal::Replayed) -> Counters {
    let volume = |sides: [u32; 3]| sides.map(f64::from).iter().product();
    let sms = entry.partition_sms.or(entry.card.device.sm_count);
    let values = [
        (Metric::GridSize, Some(volume(entry.grid))),
        (Metric::BlockSize, Some(volume(entry.block))),
        (Metric::ClusterSize, Some(volume(entry.cluster))),
        (
            Metric::RegistersPerThread,
            Some(entry.registers_per_thread.max(MIN_REGISTERS).into()),
        ),
        (
            Metric::StaticSharedBytes,
            Some(entry.static_shared_bytes.into()),
        ),
        (
            Metric::DynamicSharedBytes,
            Some(entry.dynamic_shared_bytes.into()),
        ),
        (
            Metric::SharedCarveOutBytes,
            entry.carve_out_bytes.map(f64::from),
        ),
        (Metric::LaunchSmCount, sms.map(f64::from)),
        (Metric::MemoryInUseBytes, entry.memory_bytes),
    ];
    let known = |(metric, value): (Metric, Option<f64>)| Some((metric, value?));
    values.into_iter().filter_map(known).collect()
}

/// Adds each unit's values of the counters `bases`. For one that cannot be recovered it adds the
/// rollups, and gives a warning.
pub(crate) fn add_units(
    launch: &mut Launch,
    bases: &[String],
    recovery: &mut Recovery<impl Evaluator>,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for base in bases {
        match recovery.units(base) {
            Ok(values) => _ = launch.units.insert(base.clone(), values),
            Err(reason) => {
                for name in super::ROLLUPS.map(|rollup| format!("{base}.{rollup}")) {
                    let value = recovery.value(&name).unwrap_or(f64::NAN);
                    launch.counters.set_named(&name, value);
                }
                warnings.push(format!(
                    "{base} has only its rollups, not each unit's value: {reason}"
                ));
            }
        }
    }
    warnings
}
