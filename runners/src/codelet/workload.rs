//! Codelets as workloads: to time beside the suite's kernels, and to profile.

use std::path::Path;
use std::{env, io, process};

use foresight_models::profile::demangle;
use foresight_workloads::manifest::{self, HELPER_PREFIX, Kind, ManifestError, Workload};
use foresight_workloads::recorded::FULL_SIZE;

use super::worker::Order;
use super::{Codelet, Error, Replay};
use crate::unitsight::Options;

/// The set of workloads that every codelet is in.
pub const SET: &str = "codelet";

/// Holds an order, and makes the program launch each of its codelets once for a profiler to watch.
pub(super) const ORDER_VARIABLE: &str = "FORESIGHT_REPLAY";

/// Whether a word of a command line stands for a codelet or a folder of them.
pub fn is_named_by(pattern: &str) -> bool {
    let path = Path::new(pattern);
    super::has_extension(path)
        || path.join(super::manifest::FILE).exists()
        || !super::within(path).is_empty()
}

/// As [`manifest::select`], where a pattern may also be a codelet or a folder of them.
///
/// # Errors
/// As that and as [`verify`](super::verify), or if two different codelets share a name.
pub fn select<S: AsRef<str>>(patterns: &[S]) -> Result<Vec<Workload>, Error> {
    let (paths, others): (Vec<_>, Vec<_>) = patterns
        .iter()
        .map(AsRef::as_ref)
        .partition(|p| is_named_by(p));
    let mut chosen = Vec::new();
    if paths.is_empty() || !others.is_empty() {
        chosen = manifest::select(&others)?;
    }
    for path in paths {
        let codelets = super::find(Path::new(path))?;
        super::verify(&codelets)?;
        for codelet in codelets {
            let new = workload(&codelet)?;
            match chosen
                .iter()
                .find(|old| old.set == SET && old.name == new.name)
            {
                None => chosen.push(new),
                Some(old) if old.hash(FULL_SIZE) == new.hash(FULL_SIZE) => {}
                Some(_) => Err(ManifestError::Invalid {
                    file: codelet.path().display().to_string(),
                    problem: format!(
                        "another codelet is called {}: rename one's folder",
                        new.name
                    ),
                })?,
            }
        }
    }
    Ok(chosen)
}

fn workload(codelet: &Codelet) -> Result<Workload, Error> {
    let kernel = codelet.launch().kernel.clone();
    Ok(Workload {
        set: SET.into(),
        name: codelet.name().into(),
        description: format!("{}, recorded on {}", demangle(&kernel), codelet.card()),
        kind: Kind::Codelet(manifest::Codelet {
            path: std::path::absolute(codelet.path()).map_err(Error::file(codelet.path()))?,
            kernel,
            digest: codelet.digest().into(),
        }),
    })
}

pub(super) fn label(codelet: &Codelet) -> String {
    format!("{}/{FULL_SIZE}", codelet.name())
}

/// What a profiler is to run so that it sees each codelet's launch once, under the codelet's name.
///
/// That is a copy of this program, whose `main` must start with
/// [`serve_if_worker`](crate::hardware::serve_if_worker).
pub fn profile_options(codelets: &[Codelet], device: u32) -> Options {
    let order = Order::new(
        codelets,
        Replay {
            device,
            is_timed: false,
            ..Replay::default()
        },
    );
    let order = serde_json::to_string(&order).unwrap_or_default();
    Options {
        command: vec![env::current_exe().unwrap_or_default().into()],
        environment: vec![(ORDER_VARIABLE.into(), order.into())],
        skip: vec![HELPER_PREFIX.into()],
        every_launch: true,
        ..Options::default()
    }
}

/// If this process was started by [`profile_options`], replays and exits.
pub fn serve_if_profiled() {
    let Some(order) = env::var_os(ORDER_VARIABLE) else {
        return;
    };
    let mut status = 0;
    let served = serde_json::from_slice(order.as_encoded_bytes())
        .map_err(|error| io::Error::from(error).into());
    let served = served.and_then(|order: Order| {
        order.supervise(&mut |index, _, answer| {
            let path = order.codelets[index].display();
            match answer.map(|replayed| replayed.comparison) {
                Ok(comparison) if comparison.passes() => {}
                Ok(comparison) => eprintln!("warning: {path}: {comparison}"),
                Err(reason) => {
                    eprintln!("failed: {path}: {reason}");
                    status = 1;
                }
            }
        })
    });
    if let Err(error) = served {
        eprintln!("error: {error}");
        status = 1;
    }
    process::exit(status);
}
