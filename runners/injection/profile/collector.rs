//! What happens at each launch: choose it, describe it, and have it replayed.

use std::collections::{HashMap, hash_map};
use std::env;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::queue::{Entry, Queue};
use super::replay;
use crate::journal::{Journal, Object, failure};
use crate::selection::{Identity, Selection, identity, refuse_collective};
use crate::sys::driver::{Attribute, Context, Device, Handle};
use crate::sys::graph::{self, Graph};
use crate::sys::image::Image;
use crate::sys::launch::PendingLaunch;
use crate::sys::{Error, Result};
use crate::{captures, images, in_use, protocol};

/// What is to be done about a launch of a kernel or a graph.
#[derive(Default)]
pub(crate) struct Verdict {
    /// By its place in the graph: each chosen kernel's number among the process's launches.
    chosen: HashMap<usize, (u64, Identity)>,
    /// A replay waits for the GPU, and so must come before a kernel that may wait for others.
    ends_waiting: bool,
}

pub(crate) struct Collector {
    pub queue: Queue,
    journal: Journal,
    selection: Selection,
    /// In the timing mode, how often each launch is timed.
    timed_runs: Option<usize>,
    launches_seen: u64,
    /// Our copy of each executable graph, or why there is none.
    graphs: HashMap<Handle, Result<Graph>>,
    has_skipped_graph: bool,
    /// Each device's description, by its ordinal. Asking for its clocks takes over a millisecond.
    cards: HashMap<i32, String>,
    /// Each image of code that has been stored, with its file's name.
    code_files: Vec<(Weak<Image>, String)>,
}

impl Collector {
    pub(crate) fn new(folder: &Path) -> Self {
        let number = |name| env::var(name).ok()?.parse().ok();
        let journal = Journal::new(folder);
        Self {
            queue: Queue::new(
                folder,
                journal.clone(),
                number(protocol::BATCH).unwrap_or(1),
            ),
            journal,
            selection: Selection::from_environment(),
            timed_runs: number(protocol::TIMED_RUNS),
            launches_seen: 0,
            graphs: HashMap::new(),
            has_skipped_graph: false,
            cards: HashMap::new(),
            code_files: Vec::new(),
        }
    }

    /// Records a failure that belongs to no one launch.
    pub(crate) fn report(&self, error: &Error) {
        self.journal.append("failure", failure(error));
    }

    pub(crate) fn keep_graph(&mut self, executable: Handle, graph: Handle) {
        self.graphs.insert(executable, Graph::copy_of(graph));
    }

    pub(crate) fn forget_graph(&mut self, executable: Handle) {
        self.graphs.remove(&executable);
    }

    /// Whether carrying out `verdict` may take or bring back a snapshot.
    pub(crate) fn must_be_alone(&self, verdict: &Verdict) -> bool {
        verdict.ends_waiting
            || !verdict.chosen.is_empty()
                && (self.queue.has_waiting() || self.queue.reach.is_bounded())
    }

    pub(crate) fn judge(&mut self, launch: &PendingLaunch<'_>) -> Verdict {
        let mut verdict = Verdict::default();
        self.add_to(&mut verdict, 0, launch);
        verdict
    }

    fn add_to(&mut self, verdict: &mut Verdict, place: usize, launch: &PendingLaunch<'_>) {
        let id = self.launches_seen;
        self.launches_seen += 1;
        // With no device the launch is about to fail by itself.
        let Ok(device) = Device::current() else {
            return;
        };
        let identity = identity(launch, device);
        self.queue.reach.note_launch(launch);
        let may_wait = self.selection.skips(&identity.kernel) || !self.queue.reach.is_bounded();
        verdict.ends_waiting |= may_wait && self.queue.has_waiting();
        if self.selection.choose(&identity) {
            verdict.chosen.insert(place, (id, identity));
        }
    }

    pub(crate) fn launch(&mut self, launch: &PendingLaunch<'_>, verdict: Verdict) {
        if verdict.ends_waiting {
            self.queue.replay();
        }
        for (id, identity) in verdict.chosen.values() {
            self.record(*id, launch, identity);
        }
    }

    pub(crate) fn judge_graph(
        &mut self,
        executable: Handle,
        stream: Handle,
        context: Context,
    ) -> Verdict {
        let mut verdict = Verdict::default();
        let judged = self.with_graph(executable, |this, graph| {
            graph.visit_kernels(stream, context, |place, launch| {
                refuse_collective(&launch.kernel())?;
                this.add_to(&mut verdict, place, launch);
                Ok(())
            })
        });
        if judged.is_ok() {
            return verdict;
        }
        self.queue
            .reach
            .give_up("a CUDA graph could not be followed");
        Verdict {
            chosen: HashMap::new(),
            ends_waiting: self.queue.has_waiting(),
        }
    }

    /// Runs the graph up to each chosen kernel, so that it is replayed on the data that it would
    /// get. Then all is undone, since the program's own launch is still to come.
    pub(crate) fn graph_launch(
        &mut self,
        executable: Handle,
        stream: Handle,
        context: Context,
        verdict: Verdict,
    ) {
        // No snapshot may be older or live longer than the checkpoint, which would take it in.
        if verdict.ends_waiting || !verdict.chosen.is_empty() {
            self.queue.replay();
        }
        if verdict.chosen.is_empty() {
            return;
        }
        _ = self.with_graph(executable, |this, graph| {
            refuse_during_capture()?;
            let (memory, mut done) = (graph.checkpoint(stream, context)?, 0);
            let replayed = graph.visit_kernels(stream, context, |place, launch| {
                if let Some((id, identity)) = verdict.chosen.get(&place) {
                    graph.run(std::mem::replace(&mut done, place)..place, stream)?;
                    this.record(*id, launch, identity);
                }
                Ok(())
            });
            this.queue.replay();
            replayed.and(memory.restore()).and(context.synchronize())
        });
    }

    /// Does `work` on our copy of a graph, and writes down the first such failure.
    fn with_graph(
        &mut self,
        executable: Handle,
        work: impl FnOnce(&mut Self, &Graph) -> Result<()>,
    ) -> Result<()> {
        let lost = || Err(Error::new("it was changed after it was instantiated"));
        let graph = self.graphs.remove(&executable).unwrap_or_else(lost);
        let done = (graph.as_ref().map_err(Clone::clone)).and_then(|graph| work(self, graph));
        self.graphs.insert(executable, graph);
        if let Err(error) = &done
            && !std::mem::replace(&mut self.has_skipped_graph, true)
        {
            self.journal.append("graph", failure(error));
        }
        done
    }

    fn record(&mut self, id: u64, launch: &PendingLaunch<'_>, identity: &Identity) {
        if let Err(error) = self.collect(id, launch, identity) {
            let entry = failure(&error).text("kernel", &identity.kernel);
            self.journal.append("failure", entry);
        }
    }

    /// Stores the image that the launch's kernel comes from, unless an earlier launch has.
    fn code_file(&mut self, id: u64, launch: &PendingLaunch<'_>) -> Option<String> {
        let image = images::of(&launch.settings().ok()?)?;
        let key = Arc::downgrade(&image);
        if let Some((_, name)) = self.code_files.iter().find(|(one, _)| one.ptr_eq(&key)) {
            return Some(name.clone());
        }
        let name = (self.journal).store(id, "code", image.bytes());
        self.code_files.push((key, name.as_ref().ok()?.clone()));
        name.ok()
    }

    fn collect(&mut self, id: u64, launch: &PendingLaunch<'_>, identity: &Identity) -> Result<()> {
        refuse_collective(&identity.kernel).and(refuse_during_capture())?;
        let device = Device::current()?;
        let card = match self.cards.entry(device.ordinal()) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => new.insert(describe_card(device)?.to_string()),
        };
        let fields = describe(id, launch, identity)?.value("card", card);
        let fields = fields.value("memory_bytes", in_use::bytes(device));
        // Few kernels need this, so one that cannot be a graph's node is still profiled.
        _ = graph::prepare(launch);
        launch.context().synchronize()?;
        if let Some(runs) = self.timed_runs {
            let started = Instant::now();
            let fields = fields.list("times_ns", &replay::time(launch, device, runs)?);
            let fields = fields.value("collection_ns", started.elapsed().as_nanos());
            self.journal.append("launch", fields);
        } else {
            let kernel = identity.kernel.clone();
            let fields = match self.code_file(id, launch) {
                Some(name) => fields.text("code", &name),
                None => fields,
            };
            self.queue.add(Entry { id, kernel, fields }, launch, device);
        }
        Ok(())
    }
}

/// A capture can begin between a launch's being chosen and its turn.
fn refuse_during_capture() -> Result<()> {
    match captures::any() {
        true => Err(Error::new("another thread was capturing a CUDA graph")),
        false => Ok(()),
    }
}

fn describe(id: u64, launch: &PendingLaunch<'_>, identity: &Identity) -> Result<Object> {
    let resources = launch.resources()?;
    let shape = identity.shape;
    let cluster = shape.cluster.or(resources.required_cluster);
    Ok(Object::default()
        .value("id", id)
        .text("kernel", &identity.kernel)
        .text("label", &identity.label)
        .list("grid", &shape.grid)
        .list("block", &shape.block)
        .list("cluster", &cluster.unwrap_or_default())
        .value("registers_per_thread", resources.registers_per_thread)
        .value("static_shared_bytes", resources.static_shared_bytes)
        .value("dynamic_shared_bytes", shape.dynamic_shared_bytes)
        .optional("partition_sms", identity.partition_sms))
}

/// The card's UUID, and its attributes under the names that a profile gives them.
fn describe_card(device: Device) -> Result<Object> {
    let get = |attribute| device.attribute(attribute).ok();
    let mhz = |attribute| get(attribute).map(|khz| f64::from(khz) / 1e3);
    let major = device.attribute(Attribute::CapabilityMajor)?;
    let minor = device.attribute(Attribute::CapabilityMinor)?;
    let warps = get(Attribute::ThreadsPerSm).map(|threads| threads / 32);
    let attributes = Object::default()
        .text("name", &device.name()?)
        .text("compute_capability", &format!("{major}.{minor}"))
        .optional("sm_count", get(Attribute::SmCount))
        .optional("max_warps_per_sm", warps)
        .optional("max_blocks_per_sm", get(Attribute::BlocksPerSm))
        .optional("registers_per_sm", get(Attribute::RegistersPerSm))
        .optional("shared_bytes_per_sm", get(Attribute::SharedBytesPerSm))
        .optional("fp32_to_fp64_ratio", get(Attribute::Fp32ToFp64Ratio))
        .optional("max_clock_mhz", mhz(Attribute::ClockKhz))
        .optional("l2_bytes", get(Attribute::L2Bytes))
        .optional("memory_bytes", device.memory_bytes().ok())
        .optional("memory_clock_mhz", mhz(Attribute::MemoryClockKhz))
        .optional("memory_bus_bits", get(Attribute::MemoryBusBits));
    Ok(Object::default()
        .text("uuid", &device.uuid()?)
        .value("device", attributes))
}
