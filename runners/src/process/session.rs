//! A job that stays running and is spoken to, a line at a time, over its standard input.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::group::Group;
use super::{Finished, Job, ProcessError};

/// Dropping it kills the job.
#[derive(Debug)]
pub(crate) struct Session {
    socket: BufReader<UnixStream>,
    group: Group,
    /// The thread that started the job, which dies with it.
    keeper: Option<JoinHandle<io::Result<Finished>>>,
}

/// Why no line came.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Silence {
    Overdue,
    Ended,
}

impl Job {
    /// Starts it, with a socket as its standard input.
    pub(crate) fn converse(mut self) -> Result<Session, ProcessError> {
        self.reads_stdin = true;
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            let expression = self.expression()?.stdin_file(theirs);
            let (sender, started) = mpsc::channel();
            let keeper = thread::spawn(move || {
                let handle = expression.start()?;
                drop(expression);
                let group = Group::led_by(handle.pids()[0]);
                _ = sender.send(group);
                group.wait_for_leader(Instant::now())
            });
            let Ok(group) = started.recv() else {
                let error = keeper.join().ok().and_then(Result::err);
                return Err(error.unwrap_or_else(|| ErrorKind::Other.into()));
            };
            Ok(Session {
                socket: BufReader::new(ours),
                group,
                keeper: Some(keeper),
            })
        };
        start().map_err(|error| self.cannot_run(error))
    }
}

impl Session {
    /// The other end, for the job itself.
    pub fn own_socket() -> io::Result<UnixStream> {
        Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    /// A job that has ended is found out by [`hear`](Self::hear).
    pub fn say(&mut self, line: &str) {
        _ = writeln!(self.socket.get_mut(), "{line}");
    }

    pub fn hear(&mut self, limit: Duration) -> Result<String, Silence> {
        let mut line = String::new();
        let limited = self.socket.get_ref().set_read_timeout(Some(limit));
        match limited.and_then(|()| self.socket.read_line(&mut line)) {
            Ok(_) if line.ends_with('\n') => Ok(line),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Silence::Overdue),
            _ => Err(Silence::Ended),
        }
    }

    /// Kills it if it still runs, and says how it ended.
    pub fn end(&mut self) -> Option<ExitStatus> {
        let keeper = self.keeper.take()?;
        if !keeper.is_finished() {
            self.group.kill();
        }
        Some(keeper.join().ok()?.ok()?.status)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}
