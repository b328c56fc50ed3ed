//! Launches that wait to be replayed together.
//!
//! Setting the counters up for a pass takes up to 50 ms, and reading them after a kernel 1 ms. So
//! each launch is kept with a snapshot of memory, and one pass serves them all.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::flush::Flush;
use super::history::{History, Snapshot};
use super::mirror::Mirror;
use super::probes::{self, Probed, Subject};
use super::reach::Bounds;
use super::replay::{self, Counted};
use crate::sys::driver::{self, Context, Device, Handle};
use crate::sys::effects::Postponed;
use crate::sys::kept::{KeptLaunch, Variation};
use crate::sys::range::Session;
use crate::sys::{Error, Result};

/// Snapshots leave one part in this many of the card free, for what the driver allocates unasked.
const RESERVED_PARTS: u64 = 16;

struct Waiting {
    launch: KeptLaunch,
    memory: Snapshot,
    /// The chunks that it wrote to in its trial run.
    writes: Vec<usize>,
    carve_out_bytes: Option<u32>,
    /// The time that went on this launch alone.
    spent: Cell<Duration>,
}

pub(crate) struct Batch {
    pub context: Context,
    pub device: Device,
    pub opened: Instant,
    history: History<Mirror>,
    waiting: Vec<Waiting>,
    /// What the program has given back, and the launches may need.
    postponed: Vec<Postponed>,
}

impl Batch {
    pub(crate) fn new(context: Context, device: Device) -> Result<Self> {
        Ok(Self {
            context,
            device,
            opened: Instant::now(),
            history: History::new(Mirror::new()?),
            waiting: Vec::new(),
            postponed: Vec::new(),
        })
    }

    /// Whether a snapshot that has `ranges` too is sure to fit after `bytes` more are allocated.
    /// The program is put back from such a snapshot, so this must hold while launches wait.
    pub(crate) fn has_room(&self, ranges: &[Range<u64>], bytes: u64) -> bool {
        let needed = self.history.bytes_with(ranges).saturating_add(bytes);
        let memory = self.context.within(driver::free_and_total_bytes);
        memory.is_ok_and(|(free, total)| free.saturating_sub(total / RESERVED_PARTS) >= needed)
    }

    /// The device memory that ending the batch would free.
    pub(crate) fn bytes(&self) -> u64 {
        self.history.memory.bytes() + self.postponed.iter().map(Postponed::bytes).sum::<u64>()
    }

    /// The time that its launches have taken so far.
    pub(crate) fn spent(&self) -> Duration {
        self.waiting.iter().map(|waiting| waiting.spent.get()).sum()
    }

    pub(crate) fn needs_memory(&self, range: &Range<u64>) -> bool {
        self.history.overlaps(range)
    }

    pub(crate) fn launch_of(&self, kernel: Handle) -> Option<&KeptLaunch> {
        let mut launches = self.waiting.iter().map(|waiting| &waiting.launch);
        launches.find(|launch| launch.is_of(kernel))
    }

    pub(crate) fn hold(&mut self, postponed: Postponed) {
        self.postponed.push(postponed);
    }

    /// Keeps a launch that the GPU has not yet been given. The GPU must be idle.
    pub(crate) fn add(
        &mut self,
        launch: KeptLaunch,
        bounds: &Bounds,
        since: Instant,
    ) -> Result<()> {
        self.history.memory.look_for(&bounds.foreign.0)?;
        let memory = self.history.snapshot(&bounds.own.0)?;
        if self.history.points_out(&memory) {
            return Err(Error::new(
                "device memory holds a pointer to host or managed memory",
            ));
        }
        self.waiting.push(Waiting {
            launch,
            memory,
            writes: Vec::new(),
            carve_out_bytes: None,
            spent: since.elapsed().into(),
        });
        Ok(())
    }

    /// Each launch's counters, and the time that went on it alone. The GPU must be idle, and
    /// memory ends as it began.
    pub(crate) fn replay(
        mut self,
        session: &mut Session,
    ) -> Result<Vec<Result<(Counted, Duration)>>> {
        let present = self.history.snapshot_all()?;
        let counted = self.count(session);
        self.history.restore(&present)?;
        counted
    }

    fn count(&mut self, session: &mut Session) -> Result<Vec<Result<(Counted, Duration)>>> {
        let flush = Flush::new(self.device)?;
        // The driver may refuse one launch, as it did the program's own.
        let mut trials = Vec::new();
        self.waiting.retain_mut(|waiting| {
            let trial = waiting.try_out(&mut self.history);
            trials.push(trial.clone());
            trial.is_ok()
        });
        let mut images = self.run_passes(session, &flush, false)?;
        let strays = self.history.find_writes(self.history.all_chunks())?;
        if !strays.is_empty() {
            // Some kernel writes to other places in each run, so others may have read its leavings.
            images = self.run_passes(session, &flush, true)?;
        }
        let probed = self.probe(session, &flush, !strays.is_empty());
        let each = self.waiting.iter().zip(images).zip(probed);
        let mut results = each.map(|((waiting, image), probed)| {
            let counted = Counted {
                image,
                carve_out_bytes: waiting.carve_out_bytes,
                probed,
            };
            (counted, waiting.spent.get())
        });
        let mut next = || results.next().ok_or_else(|| Error::new("it has no range"));
        Ok(Vec::from_iter(
            trials.into_iter().map(|trial| trial.and_then(|()| next())),
        ))
    }

    /// If `is_wary`, all memory is searched for writes after each run.
    fn run_passes(
        &mut self,
        session: &mut Session,
        flush: &Flush,
        is_wary: bool,
    ) -> Result<Vec<Vec<u8>>> {
        session.collect(self.waiting.len(), |pass, number| {
            let waiting = &self.waiting[number];
            waiting.afresh(&mut self.history, is_wary, || {
                flush.run(pass.is_first)?;
                pass.count(|| (waiting.launch).visit(Variation::default(), |launch| launch.run()))
            })
        })
    }

    fn probe(&mut self, session: &mut Session, flush: &Flush, is_wary: bool) -> Vec<Probed> {
        let subjects = Vec::from_iter(self.waiting.iter().map(|waiting| Subject {
            launch: &waiting.launch,
            carve_out_bytes: waiting.carve_out_bytes,
        }));
        let mut afresh = |number: usize, run: &mut dyn FnMut() -> Result<()>| {
            let cold = || flush.run(false).and_then(|()| run());
            self.waiting[number].afresh(&mut self.history, is_wary, cold)
        };
        probes::run(&subjects, self.device, session, flush, &mut afresh)
    }
}

impl Waiting {
    /// Calls `run` with memory as the launch found it.
    fn afresh(
        &self,
        history: &mut History<Mirror>,
        is_wary: bool,
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let started = Instant::now();
        history.load(&self.memory)?;
        let ran = run();
        history.spoil(&self.writes);
        if is_wary {
            history.find_writes(self.memory.chunks())?;
        }
        self.spent.update(|spent| spent + started.elapsed());
        ran
    }

    /// Runs it once, for what it writes and for its carve-out.
    fn try_out(&mut self, history: &mut History<Mirror>) -> Result<()> {
        let started = Instant::now();
        history.load(&self.memory)?;
        self.carve_out_bytes =
            (self.launch).visit(Variation::default(), replay::run_for_carve_out)?;
        self.writes = history.find_writes(self.memory.chunks())?;
        self.spent.update(|spent| spent + started.elapsed());
        Ok(())
    }
}
