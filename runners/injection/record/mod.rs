//! The recording mode: each chosen launch runs once, as the program makes it, between two copies
//! of the memory that it can reach.

mod capture;
mod modules;
mod recorder;
mod spool;
mod walk;

use std::path::Path;
use std::sync::{Mutex, Once, OnceLock};
use std::{env, process};

use crate::allocations::Allocations;
use crate::gate::{self, Hold, hold};
use crate::sys::callbacks::Event as Call;
use crate::sys::graph::Graph;
use crate::sys::watch::{self, Change, Event};
use crate::sys::{Error, cupti, tracing};
use crate::{captures, images, lock, protocol};
use modules::Modules;
use recorder::Recorder;

/// With the id of its process: a forked child runs the exit handlers too.
static RECORDER: OnceLock<(Mutex<Recorder>, u32)> = OnceLock::new();
// These change inside the driver's own locks, so none is held across a call to the driver.
static ALLOCATIONS: Mutex<Allocations> = Mutex::new(Allocations::new());
static MODULES: Mutex<Modules> = Mutex::new(Modules::new());
static TEXTURES: Mutex<isize> = Mutex::new(0);

pub(crate) fn start(folder: &Path) {
    let (recorder, _) = RECORDER.get_or_init(|| (Mutex::new(Recorder::new(folder)), process::id()));
    let library = env::var_os(protocol::CUPTI).unwrap_or_default();
    match cupti::load(Path::new(&library)).and_then(|()| watch::subscribe(handle)) {
        Ok(()) => _ = tracing::atexit(on_exit),
        Err(error) => lock(recorder).refuse("a process", &error),
    }
}

extern "C" fn on_exit() {
    // The lock is taken if the program exits while another thread's launch is being recorded.
    if let Some((recorder, id)) = RECORDER.get()
        && *id == process::id()
        && let Ok(recorder) = recorder.try_lock()
    {
        recorder.write_counts();
    }
}

fn handle(event: Event<'_>) {
    let Some((recorder, _)) = RECORDER.get() else {
        return;
    };
    match event {
        Event::Change(change) => note(change),
        Event::Before(..) | Event::After(_) => {}
        Event::OldLaunch(api) => {
            static SAID: Once = Once::new();
            let reason = || Error::new(format!("{api} is deprecated, and is not recorded"));
            SAID.call_once(|| lock(recorder).refuse("some launches", &reason()));
        }
        Event::Call(call, number) => enter(recorder, call, number),
        Event::Returned {
            call,
            has_succeeded,
        } => {
            let Some(hold) = gate::held_by(call) else {
                return;
            };
            if hold == Hold::Alone {
                let refused = || Error::new("the driver refused the program's launch");
                lock(recorder).finish(has_succeeded.then_some(()).ok_or_else(refused));
            }
            gate::release();
        }
    }
}

fn enter(recorder: &Mutex<Recorder>, call: Call<'_>, number: u32) {
    let can_wait = || !captures::any();
    match call {
        Call::Allocation(allocation) => lock(&ALLOCATIONS).note(&allocation),
        Call::CaptureEnded => captures::end(),
        Call::GraphBuilt { executable, graph } => {
            lock(recorder)
                .graphs
                .insert(executable, Graph::copy_of(graph));
        }
        Call::GraphLost { executable } => {
            if let Some(graph) = lock(recorder).graphs.get_mut(&executable) {
                *graph = Err(Error::new("it was changed after it was instantiated"));
            }
        }
        // A call that the driver makes inside another is part of that one.
        _ if gate::is_held() => {}
        Call::CaptureBegan => {
            hold(number, Hold::Shared);
            captures::begin();
        }
        Call::MemoryChange => hold(number, Hold::Shared),
        Call::Launch(launch) => {
            hold(number, Hold::Shared);
            let choice = can_wait().then(|| lock(recorder).choose(&launch));
            if let Some(choice) = choice.flatten() {
                hold(number, Hold::Alone);
                lock(recorder).begin(choice, &launch, can_wait());
            }
        }
        Call::GraphLaunch {
            executable,
            stream,
            context,
        } => {
            hold(number, Hold::Alone);
            if can_wait() {
                lock(recorder).graph_launch(executable, stream, context);
            }
        }
    }
}

fn note(change: Change<'_>) {
    match change {
        Change::Cubin(cubin) => lock(&MODULES).add_cubin(cubin),
        Change::Textures(more) => *lock(&TEXTURES) += more,
        change => images::note(change),
    }
}
