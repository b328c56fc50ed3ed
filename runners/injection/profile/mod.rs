//! The profiling and timing modes: each chosen launch is replayed, from the memory that it found.

mod batch;
mod collector;
mod counters;
mod flush;
mod history;
mod hold;
mod mirror;
mod probes;
mod queue;
mod reach;
mod replay;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, Once, OnceLock};
use std::time::Duration;
use std::{env, process, thread};

use crate::elf::Cubin;
use crate::gate::{self, Hold};
use crate::sys::callbacks::Event as Call;
use crate::sys::own_calls::unobserved;
use crate::sys::watch::{self, Change, Event};
use crate::sys::{cupti, tracing};
use crate::{captures, images, in_use, lock, protocol};
use collector::Collector;

/// How often our own thread looks for launches that have waited too long.
const TICK: Duration = Duration::from_millis(50);

/// Held while a launch is replayed. With the id of its process.
static COLLECTOR: OnceLock<(Mutex<Collector>, u32)> = OnceLock::new();

pub(crate) fn start(folder: &Path) {
    let make = || (Mutex::new(Collector::new(folder)), process::id());
    let (collector, _) = COLLECTOR.get_or_init(make);
    let library = env::var_os(protocol::CUPTI).unwrap_or_default();
    if let Err(error) = cupti::load(Path::new(&library)).and_then(|()| watch::subscribe(handle)) {
        lock(collector).report(&error);
    }
}

/// The collector, for the call `number`. If `is_alone` says so of it, no other thread's call is
/// under way, as must be when memory is rewound. Otherwise none can start.
fn enter(
    collector: &Mutex<Collector>,
    number: u32,
    is_alone: impl FnOnce(&mut Collector) -> bool,
) -> MutexGuard<'_, Collector> {
    gate::hold(number, Hold::Shared);
    let mut held = lock(collector);
    if !is_alone(&mut held) {
        return held;
    }
    drop(held);
    gate::hold(number, Hold::Alone);
    lock(collector)
}

/// `None` in a forked child, which has a copy of our state but not the GPU.
fn collector() -> Option<&'static Mutex<Collector>> {
    let (collector, id) = COLLECTOR.get()?;
    (*id == process::id()).then_some(collector)
}

fn handle(event: Event<'_>) {
    let Some(collector) = collector() else {
        return;
    };
    match event {
        Event::Change(Change::Cubin(cubin)) => reach::add_cubin(Cubin(cubin)),
        Event::Change(change) => images::note(change),
        Event::OldLaunch(_) => {}
        // A call that the driver makes inside another is part of that one.
        Event::Before(..) if gate::is_held() => {}
        Event::Before(effect, number) => {
            let mut must_replay = false;
            let mut collector = enter(collector, number, |collector| {
                must_replay = collector.queue.is_disturbed_by(&effect);
                must_replay
            });
            if must_replay {
                collector.queue.replay();
            }
            collector.queue.note(effect);
        }
        Event::After(effect) => lock(collector).queue.note(effect),
        Event::Call(call, number) => handle_call(collector, call, number),
        Event::Returned { call, .. } => {
            if gate::held_by(call).is_some() {
                lock(collector).queue.note_return();
                gate::release();
            }
        }
    }
}

fn handle_call(collector: &Mutex<Collector>, call: Call<'_>, number: u32) {
    match call {
        Call::Allocation(allocation) => {
            in_use::note(&allocation);
            lock(collector).queue.reach.note_allocation(&allocation);
        }
        Call::CaptureEnded => captures::end(),
        Call::GraphBuilt { executable, graph } => lock(collector).keep_graph(executable, graph),
        Call::GraphLost { executable } => lock(collector).forget_graph(executable),
        _ if gate::is_held() => {}
        Call::MemoryChange => drop(enter(collector, number, |_| false)),
        Call::CaptureBegan => {
            let mut collector = enter(collector, number, |held| held.queue.has_waiting());
            collector.queue.replay();
            captures::begin();
        }
        Call::Launch(_) | Call::GraphLaunch { .. } if captures::any() => {}
        Call::Launch(launch) => {
            let mut verdict = None;
            let mut collector = enter(collector, number, |collector| {
                let verdict = verdict.insert(collector.judge(&launch));
                collector.must_be_alone(verdict)
            });
            collector.launch(&launch, verdict.unwrap_or_default());
            keep_watch(&collector);
        }
        Call::GraphLaunch {
            executable,
            stream,
            context,
        } => {
            let mut verdict = None;
            let mut collector = enter(collector, number, |collector| {
                let verdict = verdict.insert(collector.judge_graph(executable, stream, context));
                collector.must_be_alone(verdict)
            });
            collector.graph_launch(executable, stream, context, verdict.unwrap_or_default());
            keep_watch(&collector);
        }
    }
}

/// Sees to it that waiting launches are replayed even if the program makes no more calls.
///
/// Exit handlers run last first, so ours is registered after CUPTI's profiler has its own.
fn keep_watch(collector: &Collector) {
    static STARTED: Once = Once::new();
    if collector.queue.has_counted() {
        STARTED.call_once(|| {
            tracing::atexit(on_exit);
            _ = thread::Builder::new().name("foresight".into()).spawn(|| {
                loop {
                    thread::sleep(TICK);
                    outside_calls(|queue| queue.is_overdue(), queue::Queue::give_way);
                }
            });
        });
    }
}

extern "C" fn on_exit() {
    outside_calls(|queue| queue.has_waiting(), queue::Queue::close);
}

/// Replays the waiting launches if `is_due`, and then does `rest`.
fn outside_calls(is_due: fn(&queue::Queue) -> bool, rest: fn(&mut queue::Queue)) {
    // A signal handler may call `exit` in the middle of a call.
    let Some(collector) = collector().filter(|_| !gate::is_held()) else {
        return;
    };
    unobserved(|| {
        let mut must_replay = false;
        let mut collector = enter(collector, 0, |collector| {
            must_replay = is_due(&collector.queue);
            must_replay
        });
        if must_replay {
            collector.queue.replay();
        }
        rest(&mut collector.queue);
    });
    gate::release();
}
