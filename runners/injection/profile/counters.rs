//! A process's hold on a card's counters, which takes 0.2 s to get and so is kept between launches.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::protocol;
use crate::sys::driver::{Context, Device};
use crate::sys::range::{self, Plan, Session};
use crate::sys::{Error, Result};

pub(crate) struct Counters {
    pub context: Context,
    pub chip: String,
    pub session: Session,
    /// After the session, so that it is given up last.
    turn: Turn,
}

impl Counters {
    /// Waits for the program's other processes to let go of the card.
    pub(crate) fn open(
        folder: &Path,
        context: Context,
        device: Device,
        launches: usize,
    ) -> Result<Self> {
        let chip = range::chip_name(device)?;
        let turn = Turn::take(&folder.join(device.uuid()?))?;
        Ok(Self {
            context,
            session: Session::begin(context, &chip, read_plan(folder, &chip)?, launches)?,
            chip,
            turn,
        })
    }

    /// Whether another process has had to wait for the card.
    pub(crate) fn is_contested(&self) -> bool {
        self.turn.is_contested()
    }
}

fn read_plan(folder: &Path, chip: &str) -> Result<Plan> {
    let path = |extension| folder.join(chip).with_extension(extension);
    let metrics = fs::read_to_string(path(protocol::METRICS_EXTENSION))
        .map_err(|error| Error::new(format!("no counters were planned for a {chip}: {error}")))?;
    let config = fs::read(path(protocol::CONFIG_EXTENSION))?;
    let optional = |extension| fs::read(path(extension)).ok();
    Ok(Plan {
        config,
        sequel: optional(protocol::TENSOR_CONFIG_EXTENSION)
            .map(|config| (config, protocol::TENSOR_ACTIVITY)),
        probe_config: optional(protocol::PROBE_CONFIG_EXTENSION),
        metrics: metrics.lines().map(String::from).collect(),
    })
}

/// A lock on a file that stands for a card.
struct Turn {
    lock: File,
    /// A file that a process makes before it waits.
    contested: PathBuf,
}

impl Turn {
    fn take(card: &Path) -> Result<Self> {
        let lock = File::create(card.with_extension("lock"))?;
        let contested = card.with_extension("contested");
        // A file system without locks leaves processes to collide in the driver.
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            File::create(&contested)?;
            while lock
                .lock()
                .is_err_and(|e| e.kind() == std::io::ErrorKind::Interrupted)
            {}
        }
        Ok(Self { lock, contested })
    }

    fn is_contested(&self) -> bool {
        self.contested.exists()
    }
}

impl Drop for Turn {
    /// Closing is not enough, since a forked child shares the lock.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_holder_of_a_card_learns_that_another_waits_and_then_gives_way() {
        let folder = tempfile::tempdir().unwrap();
        let card = folder.path().join("GPU-0");
        let first = Turn::take(&card).unwrap();
        assert!(!first.is_contested());
        let second = std::thread::spawn(move || Turn::take(&card).is_ok());
        while !first.is_contested() {
            std::thread::yield_now();
        }
        assert!(!second.is_finished());
        drop(first);
        assert!(second.join().unwrap());
    }
}
