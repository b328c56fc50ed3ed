//! The user's own profiles and times.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use foresight_models::gpu::{Gpu, recognise};
use foresight_models::profile::Profile;
use foresight_runners::{code, ncu};
use foresight_validation::{Plan, Request};
use foresight_workloads::recorded::{MeasuredTime, RecordedProfile, TruthKind, read_placed_times};

#[derive(clap::Args)]
#[group(id = "own_data")]
#[command(next_help_heading = "Your own data")]
pub(super) struct Args {
    /// A CSV file of times, as `foresight measure` writes it. May be repeated.
    #[arg(long = "truth", value_name = "FILE")]
    truths: Vec<PathBuf>,
    /// A profile of some of a set's workloads. May be repeated.
    #[arg(long = "profile", value_name = "SET=FILE", value_parser = super::named_path)]
    profiles: Vec<(String, PathBuf)>,
}

/// Where one of the user's times stands.
pub(super) struct Place {
    file: usize,
    /// The file and the line, for a message.
    line: String,
}

impl Args {
    /// Gives the file and line of each of the request's `times`.
    pub(super) fn add_to(&self, request: &mut Request) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        for (file, path) in self.truths.iter().enumerate() {
            for (line, time) in times(path)? {
                places.push(Place { file, line });
                request.times.push(time);
            }
        }
        for (set, path) in &self.profiles {
            let (profile, name) = (
                ncu::open_profile(path, &|_| true)?,
                path.display().to_string(),
            );
            let profile = recorded(set, profile, &name, request.selection.gpus())?;
            request.profiles.push(profile);
        }
        Ok(places)
    }
}

/// Refuses a file that times one case twice under two names. Warns of each of the user's times
/// that no case of `plan` is scored against, and says why.
pub(super) fn check_times(request: &Request, plan: &Plan, places: &[Place]) -> Result<()> {
    let times = request.times.iter().map(std::ptr::from_ref);
    let place_of: HashMap<_, _> = times.zip(places).collect();
    for pair in &plan.replaced {
        if let [Some(first), Some(second)] = pair.map(|t| place_of.get(&std::ptr::from_ref(t)))
            && first.file == second.file
        {
            let (first, second) = (&first.line, &second.line);
            bail!("{second}: {first} times the same case: keep one row, such as the median");
        }
    }
    let used: HashSet<_> = plan.truths().map(std::ptr::from_ref).collect();
    let no_profile: HashSet<_> = (plan.unmatched.iter())
        .map(|u| [&u.set, &u.workload, &u.kernel, &u.size])
        .collect();
    let describe = |(t, Place { line, .. }): (&MeasuredTime, &Place)| {
        let fix = if request.selection.gpu(&t.gpu).is_none() {
            "name that GPU or its file in --gpus"
        } else if !request.selection.includes(&t.set, &t.workload) {
            "--workloads leaves it out"
        } else if no_profile.contains(&[&t.set, &t.workload, &t.kernel, &t.size]) {
            "check its set, workload, kernel and size, or give its profile with --profile"
        } else {
            "a later file times the same case"
        };
        let MeasuredTime {
            set, workload, gpu, ..
        } = t;
        format!("{line}: {set}/{workload} on {gpu} matches no case of this run: {fix}")
    };
    let times = request.times.iter().zip(places);
    super::warn_of_rows(
        times
            .filter(|(t, _)| !used.contains(&std::ptr::from_ref(*t)))
            .map(describe),
    );
    Ok(())
}

fn times(path: &Path) -> Result<Vec<(String, MeasuredTime)>> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let times = read_placed_times(file, &name)?;
    ensure!(
        !times.is_empty(),
        "{name}: there is no time below the header"
    );
    let mut seen = HashSet::new();
    for (place, t) in &times {
        let what = || format!("{place}: {}/{} on {}", t.set, t.workload, t.gpu);
        ensure!(
            t.truth != TruthKind::Simulated,
            "{}: a simulated time is no hardware time: remove its row",
            what()
        );
        let launch = [&t.set, &t.workload, &t.kernel, &t.size];
        let target = (t.gpu.to_ascii_lowercase(), t.config.to_string(), t.clocks);
        ensure!(
            seen.insert((launch, target, t.truth)),
            "{} is timed twice: keep one row, such as the median",
            what()
        );
    }
    Ok(times)
}

/// `profile`, which messages call `name`, as one of the workloads of `set`.
pub(super) fn recorded(
    set: &str,
    mut profile: Profile,
    name: &str,
    gpus: &[Gpu],
) -> Result<RecordedProfile> {
    let [device] = profile.devices.as_slice() else {
        bail!(
            "{name}: give one profile for each GPU; this one is of {}",
            profile.devices.len()
        );
    };
    ensure!(
        profile
            .launches
            .iter()
            .all(|launch| !launch.workload.is_empty()),
        "{name}: a launch names no workload: give it one with --workload of `foresight profile` or `foresight import`"
    );
    let source = recognise(device, gpus).with_context(|| name.to_string())?;
    profile.devices[0].compute_capability = Some(source.gpu.compute_capability);
    let targets = Vec::from_iter(gpus.iter().map(|gpu| gpu.compute_capability));
    for warning in (source.warning.into_iter()).chain(code::compile(&mut profile, &targets)) {
        eprintln!("warning: {warning}");
    }
    Ok(RecordedProfile {
        tag: String::new(),
        set: set.into(),
        source: source.gpu,
        clocks: None,
        profile,
    })
}
