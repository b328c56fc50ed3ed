//! From a profiler's events, in any order, to a timeline.

use std::collections::{BTreeSet, HashMap};

use super::{Class, Kind, Operation, Phase, Span, Timeline, phases};

/// Each takes about 250 bytes while it is composed.
const MAX_OPERATIONS: usize = 10_000_000;
/// The most events of any kind that are kept: calls, waits and marks come on top of the operations.
const MAX_KEPT: usize = 4 * MAX_OPERATIONS;
/// The most that the names of different kernels take together.
const MAX_NAME_BYTES: usize = 256 << 20;
/// A launch blocks while about a thousand operations are queued; with this many it may have.
const DEEP_QUEUE: usize = 512;
/// A launch that takes longer than this has waited for something.
const SLOW_LAUNCH_NS: f64 = 20e3;

struct Call {
    span: Span,
    is_graph: bool,
    /// The place of the latest operation that it started.
    latest: Option<usize>,
}

/// A kernel, copy or fill as a profiler gives it.
#[derive(Debug, Clone, Copy)]
pub struct GpuEvent<'a> {
    /// A kernel's name, or PyTorch's for a copy, such as `Memcpy HtoD (Pageable -> Device)`.
    pub name: &'a str,
    /// Whether it is neither a copy nor a fill.
    pub is_kernel: bool,
    /// The sides of a kernel's grid and of its block.
    pub shape: Option<([u32; 3], [u32; 3])>,
    /// When it ran.
    pub span: Span,
    /// The GPU's number.
    pub device: Option<u32>,
    /// The stream's id.
    pub stream: Option<u64>,
    /// The id of the call that started it.
    pub correlation: Option<u64>,
}

/// Gathers the events of one run. Each method fails, with the fix, once a limit is passed.
#[derive(Default)]
pub struct Builder {
    kinds: HashMap<(String, Option<(u64, u64)>), usize>,
    listed_kinds: Vec<Kind>,
    name_bytes: usize,
    memory_bytes: f64,
    streams: HashMap<Option<u64>, usize>,
    /// Each with the correlation id of its call.
    operations: Vec<(Operation, Option<u64>)>,
    calls: HashMap<u64, Call>,
    waits: Vec<Span>,
    marks: Vec<(f64, Phase)>,
    devices: BTreeSet<u32>,
}

impl Builder {
    /// A call of CUDA's runtime or driver, by its function's name.
    pub fn call(&mut self, name: &str, span: Span, correlation: Option<u64>) -> Result<(), String> {
        if name.contains("Synchronize") {
            self.waits.push(span);
        } else {
            let call = Call {
                span,
                is_graph: name.contains("GraphLaunch"),
                latest: None,
            };
            self.calls.extend(correlation.map(|id| (id, call)));
        }
        self.check()
    }

    /// The start of a range that the program named, which may begin a phase.
    pub fn annotation(&mut self, name: &str, start_ns: f64) -> Result<(), String> {
        self.marks
            .extend(Phase::marked_by(name).map(|phase| (start_ns, phase)));
        self.check()
    }

    /// The device memory that the run held at some time.
    pub fn memory(&mut self, bytes: f64) {
        self.memory_bytes = self.memory_bytes.max(bytes);
    }

    fn check(&self) -> Result<(), String> {
        if self.calls.len() + self.waits.len() + self.marks.len() > MAX_KEPT {
            return Err(format!(
                "trace a shorter run: the limit of {MAX_KEPT} calls is passed"
            ));
        }
        Ok(())
    }

    /// Something that the GPU did.
    pub fn operation(&mut self, event: GpuEvent) -> Result<(), String> {
        if self.operations.len() == MAX_OPERATIONS {
            return Err(format!(
                "trace a shorter run: the limit of {MAX_OPERATIONS} kernels and copies is passed"
            ));
        }
        if event.name.is_empty() {
            return Err("an operation has no `name`".into());
        }
        let name = event.name;
        let volume = |[x, y, z]: [u32; 3]| (u64::from(x) * u64::from(y)).checked_mul(z.into());
        let shape = event
            .shape
            .and_then(|(grid, block)| volume(grid).zip(volume(block)));
        let kind = *self.kinds.entry((name.into(), shape)).or_insert_with(|| {
            let class = if event.is_kernel {
                Class::of_kernel(name)
            } else {
                Class::Copies
            };
            self.listed_kinds.push(Kind {
                name: name.into(),
                class,
                shape,
            });
            self.name_bytes += name.len();
            self.listed_kinds.len() - 1
        });
        if self.name_bytes > MAX_NAME_BYTES {
            let limit = MAX_NAME_BYTES >> 20;
            return Err(format!(
                "trace a shorter run: the limit of {limit} MiB of names is passed"
            ));
        }
        let streams = self.streams.len();
        let operation = Operation {
            kind,
            phase: Phase::Eager,
            stream: *self.streams.entry(event.stream).or_insert(streams),
            span: event.span,
            call: None,
            is_in_graph: false,
            ends_call: true,
        };
        self.devices.extend(event.device);
        self.operations.push((operation, event.correlation));
        Ok(())
    }

    /// The timeline of a run on the one GPU of `device_names` that has operations.
    ///
    /// # Errors
    /// If there is no kernel, or several GPUs have operations.
    pub fn finish(mut self, device_names: Vec<(Option<u32>, String)>) -> Result<Timeline, String> {
        if self
            .listed_kinds
            .iter()
            .all(|kind| kind.class == Class::Copies)
        {
            return Err("the trace holds no kernel: record it with ProfilerActivity.CUDA, or with `foresight profile --timeline`".into());
        }
        if self.devices.len() > 1 {
            return Err(format!(
                "the trace holds {} GPUs: record one GPU's process alone",
                self.devices.len()
            ));
        }
        self.operations
            .sort_by(|a, b| a.0.span.start_ns.total_cmp(&b.0.span.start_ns));
        self.marks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let starts: Vec<_> = self
            .operations
            .iter()
            .map(|(operation, _)| operation.span.start_ns)
            .collect();
        for index in 0..self.operations.len() {
            let (operation, id) = &mut self.operations[index];
            let call = id.and_then(|id| self.calls.get_mut(&id));
            let issued_ns = call
                .as_ref()
                .map_or(operation.span.start_ns, |call| call.span.start_ns);
            // A mark holds until the next, since an engine samples outside the annotation of its step.
            let marks = &self.marks[..self.marks.partition_point(|(ns, _)| *ns <= issued_ns)];
            operation.is_in_graph = call.as_ref().is_some_and(|call| call.is_graph);
            let unmarked = if operation.is_in_graph {
                Phase::Graphs
            } else {
                Phase::Eager
            };
            operation.phase = marks.last().map_or(unmarked, |(_, phase)| *phase);
            let Some(call) = call else { continue };
            if let Some(earlier) = call.latest.replace(index) {
                self.operations[earlier].0.ends_call = false;
                continue;
            }
            let is_copy = self.listed_kinds[operation.kind].class == Class::Copies;
            let queued = index.saturating_sub(starts.partition_point(|ns| *ns < issued_ns));
            let is_held_up = queued >= DEEP_QUEUE && call.span.duration_ns() > SLOW_LAUNCH_NS;
            let is_awaited = is_copy && !call.is_graph && operation.span.end_ns <= call.span.end_ns;
            if !call.is_graph && (is_held_up || is_awaited) {
                self.waits.push(call.span);
            }
            // A copy that its own call waits for was issued as that began.
            let end_ns = if is_awaited {
                issued_ns
            } else {
                call.span.end_ns
            };
            operation.call = Some(Span {
                end_ns,
                ..call.span
            });
        }
        self.waits.sort_by(|a, b| a.end_ns.total_cmp(&b.end_ns));
        let device = self.devices.first().copied();
        let mut operations = Vec::from_iter(self.operations.into_iter().map(|(one, _)| one));
        if self.marks.is_empty() {
            phases::infer(&mut operations, &self.listed_kinds);
        }
        Ok(Timeline {
            device_name: device_names
                .into_iter()
                .find(|(id, _)| *id == device)
                .map(|(_, name)| name),
            memory_bytes: self.memory_bytes,
            untraced_ns: None,
            kinds: self.listed_kinds,
            operations,
            waits: self.waits,
        })
    }
}
