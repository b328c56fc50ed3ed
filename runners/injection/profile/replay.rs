//! Runs a launch several times before the program does, each from the same memory and from cold
//! caches. CUPTI's checkpoint puts back all memory, of every kind.

use super::flush::Flush;
use super::probes::{self, Probed, Subject};
use crate::sys::activity::{self, Run};
use crate::sys::checkpoint::Checkpoint;
use crate::sys::driver::Device;
use crate::sys::launch::PendingLaunch;
use crate::sys::range::Session;
use crate::sys::{Error, Result};

/// What the passes over a launch gave.
pub(crate) struct Counted {
    pub image: Vec<u8>,
    pub carve_out_bytes: Option<u32>,
    pub probed: Probed,
}

/// Reads the session's counters, one pass a run.
pub(crate) fn count(
    launch: &PendingLaunch<'_>,
    device: Device,
    session: &mut Session,
) -> Result<Counted> {
    let flush = Flush::new(device)?;
    let replay = Replay::new(launch, &flush)?;
    let mut images = session.collect(1, |pass, _| {
        replay.once(pass.is_first, || pass.count(|| launch.run()))
    })?;
    let carve_out_bytes = replay.once(false, || run_for_carve_out(launch))?;
    // A probe is made in the whole card's context.
    let kept = launch
        .keep()
        .ok()
        .filter(|_| launch.partition_sms().is_none());
    let subjects = Vec::from_iter(kept.iter().map(|launch| Subject {
        launch,
        carve_out_bytes,
    }));
    let mut afresh = |_, run: &mut dyn FnMut() -> Result<()>| replay.once(false, run);
    let probed = probes::run(&subjects, device, session, &flush, &mut afresh).pop();
    // Whatever became of a probe, the program must go on from its own memory.
    replay.memory.restore()?;
    Ok(Counted {
        image: images.remove(0),
        carve_out_bytes,
        probed: probed.unwrap_or_default(),
    })
}

/// Only an activity record tells the carve-out, and the models can do without it.
pub(crate) fn run_for_carve_out(launch: &PendingLaunch<'_>) -> Result<Option<u32>> {
    let trace = activity::Trace::start();
    launch.run_outside_callback()?;
    Ok(trace
        .ok()
        .and_then(|trace| trace.carve_out_bytes(&launch.kernel())))
}

/// Times the launch `runs` times, in nanoseconds.
pub(crate) fn time(launch: &PendingLaunch<'_>, device: Device, runs: usize) -> Result<Vec<u64>> {
    let runs = Replay::new(launch, &Flush::new(device)?)?.trace(runs)?;
    if runs.is_empty() {
        return Err(Error::new("CUPTI recorded no time for the launch"));
    }
    Ok(runs.iter().map(|run| run.time_ns).collect())
}

/// A launch that has not happened yet, and the memory as it stands before it.
struct Replay<'a> {
    launch: &'a PendingLaunch<'a>,
    flush: &'a Flush,
    memory: Checkpoint,
}

impl<'a> Replay<'a> {
    fn new(launch: &'a PendingLaunch<'a>, flush: &'a Flush) -> Result<Self> {
        Ok(Self {
            launch,
            flush,
            memory: Checkpoint::save(launch.context())?,
        })
    }

    fn trace(&self, runs: usize) -> Result<Vec<Run>> {
        let trace = activity::Trace::start()?;
        for _ in 0..runs {
            self.once(false, || self.launch.run())?;
        }
        trace.finish(&self.launch.kernel())
    }

    /// Memory is put back even after a failure, since the program's own launch is still to come.
    fn once<T>(&self, is_first: bool, run: impl FnOnce() -> Result<T>) -> Result<T> {
        self.flush.run(is_first)?;
        let (ran, restored) = (run(), self.memory.restore());
        ran.and_then(|result| restored.map(|()| result))
    }
}
