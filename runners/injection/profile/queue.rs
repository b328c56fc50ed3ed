//! When each chosen launch is replayed: with others if it can wait, and otherwise at once.

use std::path::{Path, PathBuf};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::counters::Counters;
use super::reach::Reach;
use super::replay::{self, Counted};
use crate::journal::{Journal, Object, failure};
use crate::sys::driver::{Context, Device, Handle};
use crate::sys::effects::{Effect, Postponed, Release};
use crate::sys::launch::PendingLaunch;
use crate::sys::memory::Allocation;
use crate::sys::{Error, Result, inspect};
use crate::{captures, in_use, protocol};

/// A process that is killed loses its waiting launches, so none waits longer than this.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// A program that has left the GPU alone for as long as a batch's passes take to set up is busy on
/// the host, or ending, and loses no time to a replay.
const MAX_IDLE: Duration = Duration::from_millis(300);

/// What the journal will say of a launch.
pub(crate) struct Entry {
    pub id: u64,
    pub kernel: String,
    pub fields: Object,
}

/// Whether the driver lets us put off the program's `cuMemFree` and `cuModuleUnload`.
enum Postponing {
    Untried,
    /// It is being tried on this allocation, which no launch needs, in a call by this thread.
    Trying(Postponed, ThreadId),
    Works,
    Fails,
}

pub(crate) struct Queue {
    pub reach: Reach,
    folder: PathBuf,
    journal: Journal,
    max_batch: usize,
    counters: Option<Counters>,
    /// With an entry for each of its launches, of which it has some.
    batch: Option<(Batch, Vec<Entry>)>,
    has_counted: bool,
    postponing: Postponing,
    /// When the program's last call returned, or its last launch was added.
    active: Instant,
}

impl Queue {
    pub(crate) fn new(folder: &Path, journal: Journal, max_batch: usize) -> Self {
        let mut reach = Reach::default();
        if max_batch <= 1 {
            reach.give_up("batches are off");
        }
        Self {
            reach,
            folder: folder.into(),
            journal,
            max_batch: max_batch.max(1),
            counters: None,
            batch: None,
            has_counted: false,
            postponing: Postponing::Untried,
            active: Instant::now(),
        }
    }

    pub(crate) fn has_waiting(&self) -> bool {
        self.batch.is_some()
    }

    pub(crate) fn has_counted(&self) -> bool {
        self.has_counted
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.batch.as_ref().is_some_and(|(batch, _)| {
            batch.opened.elapsed() > MAX_WAIT || self.active.elapsed() > MAX_IDLE
        })
    }

    /// Takes a launch that the GPU has not yet been given. The GPU must be idle.
    pub(crate) fn add(&mut self, entry: Entry, launch: &PendingLaunch<'_>, device: Device) {
        match self.keep(launch, device) {
            Ok((batch, entries)) => {
                entries.push(entry);
                let (count, has_room) = (entries.len(), batch.has_room(&[], 0));
                self.active = Instant::now();
                self.write_waiting(count);
                // The first launch does not wait, so that a failure to count shows at once.
                if !has_room || count >= self.max_batch || !self.has_counted {
                    self.replay();
                }
            }
            Err(reason) => {
                self.replay();
                self.replay_alone(entry, launch, device, &reason);
            }
        }
    }

    /// Adds the launch to the batch, or gives the reason why it cannot wait.
    fn keep(
        &mut self,
        launch: &PendingLaunch<'_>,
        device: Device,
    ) -> Result<&mut (Batch, Vec<Entry>)> {
        let mut started = Instant::now();
        if launch.partition_sms().is_some() {
            return Err(Error::new("a launch is in a green context"));
        }
        let kept = launch.keep()?;
        let bounds = self.reach.bounds(launch, &kept.arguments, device)?;
        let has_room = |batch: &Batch| batch.has_room(&bounds.own.0, 0);
        if (self.batch.as_ref()).is_some_and(|(batch, _)| !has_room(batch)) {
            self.replay();
            started = Instant::now();
        }
        let open = match self.batch.take() {
            Some(open) => open,
            None => {
                let batch = Batch::new(launch.context(), device)?;
                if !has_room(&batch) {
                    return Err(Error::new("the card has no room for a copy of the memory"));
                }
                (batch, Vec::new())
            }
        };
        let open = self.batch.insert(open);
        open.0.add(kept, &bounds, started).map(|()| open)
    }

    /// Room for a launch is some MB of counter data, which each run of the passes clears. So a
    /// program gets only about as much as its batches have needed.
    fn counters(
        &mut self,
        context: Context,
        device: Device,
        launches: usize,
    ) -> Result<&mut Counters> {
        let is_usable = |held: &Counters| held.context == context && held.session.takes(launches);
        let room = launches.next_power_of_two().min(self.max_batch);
        let counters = match self.counters.take().filter(is_usable) {
            Some(counters) => counters,
            None => Counters::open(&self.folder, context, device, room)?,
        };
        Ok(self.counters.insert(counters))
    }

    fn replay_alone(
        &mut self,
        mut entry: Entry,
        launch: &PendingLaunch<'_>,
        device: Device,
        why: &Error,
    ) {
        let started = Instant::now();
        let counters = self.counters(launch.context(), device, 1);
        let counted = counters.and_then(|held| replay::count(launch, device, &mut held.session));
        if self.max_batch > 1 {
            entry.fields = entry.fields.text("unbatched", &why.message);
        }
        self.write(entry, counted.map(|counted| (counted, started.elapsed())));
        self.give_way();
    }

    /// Replays the waiting launches, on any thread. No other may be in a call that uses the GPU.
    pub(crate) fn replay(&mut self) {
        let Some((batch, entries)) = self.batch.take() else {
            return;
        };
        if entries.is_empty() {
            return;
        }
        let (context, device) = (batch.context, batch.device);
        if context.within(|| context.synchronize()).is_err() {
            // One of the program's own kernels has faulted, after which nothing runs.
            (self.journal).append("lost", Object::default().value("count", entries.len()));
            return self.write_waiting(0);
        }
        let (before, started) = (batch.spent(), Instant::now());
        let replayed = context
            .within(|| batch.replay(&mut self.counters(context, device, entries.len())?.session));
        let results =
            replayed.unwrap_or_else(|error| entries.iter().map(|_| Err(error.clone())).collect());
        // The time that went on no one launch is shared equally.
        let own: Duration = results.iter().flatten().map(|(_, spent)| *spent).sum();
        let share = (before + started.elapsed()).saturating_sub(own) / entries.len() as u32;
        for (entry, result) in entries.into_iter().zip(results) {
            self.write(entry, result.map(|(counted, own)| (counted, own + share)));
        }
        self.write_waiting(0);
        self.give_way();
    }

    fn write(&mut self, entry: Entry, result: Result<(Counted, Duration)>) {
        self.has_counted = true;
        let chip = self.counters.as_ref().map_or("", |held| &held.chip);
        let fields = result.and_then(|(counted, spent)| {
            if counted.image.is_empty() {
                return Err(Error::new(
                    "its counters were lost, as when another kernel runs during the replay",
                ));
            }
            let image =
                (self.journal).store(entry.id, protocol::IMAGE_EXTENSION, &counted.image)?;
            Ok((entry.fields.text("chip", chip).text("image", &image))
                .optional("carve_out_bytes", counted.carve_out_bytes)
                .list("probes", &counted.probed.probes)
                .optional("control_ns", counted.probed.control_ns)
                .value("collection_ns", spent.as_nanos()))
        });
        match fields {
            Ok(fields) => self.journal.append("launch", fields),
            Err(error) => {
                (self.journal).append("failure", failure(&error).text("kernel", &entry.kernel))
            }
        }
    }

    fn write_waiting(&self, count: usize) {
        (self.journal).append("waiting", Object::default().value("count", count));
    }

    /// Lets go of the counters if another process wants them.
    pub(crate) fn give_way(&mut self) {
        if !captures::any() {
            self.counters.take_if(|held| held.is_contested());
        }
    }

    /// For a process that is ending.
    pub(crate) fn close(&mut self) {
        self.reach.give_up("the process is ending");
        self.counters = None;
    }

    /// Whether the waiting launches must be replayed before `effect`.
    pub(crate) fn is_disturbed_by(&self, effect: &Effect<'_>) -> bool {
        let Some((batch, _)) = &self.batch else {
            return false;
        };
        match effect {
            Effect::Releases(release) => {
                self.is_needed(release) && !self.can_postpone(release, batch.context)
            }
            Effect::Withdraws(range) => batch.needs_memory(range),
            Effect::Allocates { bytes, .. } => !batch.has_room(&[], *bytes),
            Effect::SetsKernel { kernel, attribute } => {
                batch.launch_of(*kernel).is_some_and(|launch| {
                    attribute
                        .is_none_or(|(id, value)| launch.kernel_attribute(id).ok() != Some(value))
                })
            }
            Effect::UnloadsLibrary(_)
            | Effect::SetsContext
            | Effect::EndsContext
            | Effect::Unbounds(_) => true,
            Effect::EndedContext | Effect::ToldFreeBytes(_) | Effect::Named(_) => false,
        }
    }

    fn is_needed(&self, release: &Release<'_>) -> bool {
        let first_byte = release.object()..release.object().saturating_add(1);
        let batch = self.batch.as_ref();
        batch.is_some_and(|(batch, _)| release.is_module || batch.needs_memory(&first_byte))
    }

    /// A call that is wrong, such as a second free, is left to fail as it would.
    fn can_postpone(&self, release: &Release<'_>, context: Context) -> bool {
        matches!(self.postponing, Postponing::Works)
            && Context::current() == Some(context)
            && (release.is_module || self.reach.is_allocation(release.object()))
    }

    /// Follows `effect`, which must not disturb the waiting launches.
    pub(crate) fn note(&mut self, effect: Effect<'_>) {
        match effect {
            Effect::Releases(release) => self.release(release),
            Effect::UnloadsLibrary(library) => self.reach.note_unload(library, true),
            Effect::Allocates { is_in_stream, .. } if is_in_stream && captures::any() => {
                self.reach.give_up("a CUDA graph allocates memory");
            }
            Effect::EndsContext => self.counters = None,
            Effect::EndedContext => {
                self.reach.note_context_end();
                in_use::note_context_end();
            }
            Effect::Unbounds(reason) => self.reach.give_up(reason),
            // The program can have the snapshots' memory whenever it asks.
            Effect::ToldFreeBytes(bytes) => {
                let batch = self.batch.as_ref();
                let here = batch.filter(|(batch, _)| Context::current() == Some(batch.context));
                *bytes += here.map_or(0, |(batch, _)| batch.bytes());
            }
            Effect::Named(variable) => self.reach.note_variable(variable),
            _ => {}
        }
    }

    fn release(&mut self, mut release: Release<'_>) {
        let (object, is_needed) = (release.object(), self.is_needed(&release));
        let is_trial = matches!(self.postponing, Postponing::Untried)
            && self.has_counted()
            && self.reach.is_bounded()
            && !captures::any()
            && !release.is_module
            && self.reach.is_allocation(object)
            && inspect::allocation_at(object).is_some();
        if release.is_module {
            self.reach.note_unload(object as Handle, false);
        }
        if !is_needed && !is_trial {
            return;
        }
        // Programs count on these calls to wait for the GPU.
        let waited = Context::current().map_or(Ok(()), Context::synchronize);
        let Ok(postponed) = waited.and_then(|()| release.postpone()) else {
            return self.replay();
        };
        if !release.is_module {
            let lost = Allocation::Lost(object..object + 1);
            self.reach.note_allocation(&lost);
            in_use::note(&lost);
        }
        match &mut self.batch {
            Some((batch, _)) if is_needed => batch.hold(postponed),
            _ => self.postponing = Postponing::Trying(postponed, thread::current().id()),
        }
    }

    /// After one of the program's calls.
    pub(crate) fn note_return(&mut self) {
        self.active = Instant::now();
        self.postponing = match std::mem::replace(&mut self.postponing, Postponing::Fails) {
            Postponing::Trying(postponed, caller) if caller == thread::current().id() => {
                match postponed.has_survived() {
                    true => Postponing::Works,
                    false => Postponing::Fails,
                }
            }
            other => other,
        };
    }
}
