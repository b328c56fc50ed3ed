//! Keeps a program's other threads off the GPU while a launch is recorded.
//!
//! It is a readers-writer lock without guards, since it is taken and released in different callbacks.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// By a call that launches or changes memory.
    Shared,
    /// By the call that is recorded.
    Alone,
}

struct State {
    sharers: usize,
    is_closed: bool,
}

pub struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

impl Gate {
    pub const fn new() -> Self {
        Self {
            state: Mutex::new(State {
                sharers: 0,
                is_closed: false,
            }),
            changed: Condvar::new(),
        }
    }

    fn when(&self, is_ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = self
            .changed
            .wait_while(super::lock(&self.state), |state| !is_ready(state));
        state.unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self, hold: Hold) {
        match hold {
            Hold::Shared => self.when(|state| !state.is_closed).sharers += 1,
            Hold::Alone => {
                self.when(|state| !state.is_closed).is_closed = true;
                drop(self.when(|state| state.sharers == 0));
            }
        }
    }

    pub fn release(&self, hold: Hold) {
        let mut state = super::lock(&self.state);
        match hold {
            Hold::Shared => state.sharers -= 1,
            Hold::Alone => state.is_closed = false,
        }
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn nobody_else_is_inside_while_one_thread_is_alone() {
        let (gate, inside) = (Gate::new(), AtomicUsize::new(0));
        let visit = || {
            let visit_once = |round: usize| {
                let hold = [Hold::Alone, Hold::Shared, Hold::Shared][round % 3];
                gate.take(hold);
                let before = inside.fetch_add(1, SeqCst);
                std::thread::yield_now();
                let after = inside.fetch_sub(1, SeqCst);
                gate.release(hold);
                hold == Hold::Shared || (before, after) == (0, 1)
            };
            (0..60).all(visit_once)
        };
        let was_alone = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(visit))
                .map(|thread| thread.join().unwrap())
        });
        assert_eq!(was_alone, [true; 4]);
    }
}
