//! Reads what the injected library wrote down.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use foresight_models::profile::{Device, Probe, demangle};
use serde::Deserialize;

use super::{Error, protocol};

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Card {
    pub uuid: String,
    pub device: Device,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Replayed {
    pub id: u64,
    pub kernel: String,
    pub label: String,
    pub card: Card,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Zeros in a launch without clusters.
    pub cluster: [u32; 3],
    pub registers_per_thread: u32,
    pub static_shared_bytes: u32,
    pub dynamic_shared_bytes: u32,
    pub carve_out_bytes: Option<u32>,
    pub partition_sms: Option<u32>,
    pub memory_bytes: Option<f64>,
    pub chip: String,
    pub image: PathBuf,
    /// The fat binary, cubin or PTX that its kernel came from.
    pub code: Option<PathBuf>,
    pub probes: Vec<Probe>,
    /// Its time on the whole card, by the timer of the probes that count no traffic.
    pub control_ns: Option<f64>,
    pub times_ns: Vec<f64>,
    pub collection_ns: f64,
    /// Why it could not wait to be replayed with others.
    pub unbatched: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Failure {
    /// `None` if the library could not start.
    pub kernel: Option<String>,
    pub message: String,
    pub is_denied: bool,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kernel {
            Some(kernel) => write!(out, "{}: {}", demangle(kernel), self.message),
            None => write!(out, "a process ran unprofiled: {}", self.message),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    Launch(Box<Replayed>),
    Failure(Failure),
    Graph {
        message: String,
    },
    /// This many launches now wait for their replay.
    Waiting {
        count: usize,
    },
    /// A fault of the program's has kept this many from it.
    Lost {
        count: usize,
    },
}

/// The journals of all of a program's processes, in the order in which those started.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub launches: Vec<Replayed>,
    pub failures: Vec<Failure>,
    /// Why a graph was left out, once for each process.
    skipped_graphs: Vec<String>,
    /// The launches that wait in the process being read.
    waiting: usize,
    /// Those that were never replayed.
    pub lost: usize,
}

impl Journal {
    pub(crate) fn read(folder: &Path) -> Result<Self, Error> {
        let entries = fs::read_dir(folder).map_err(Error::file(folder))?;
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension() == Some(protocol::JOURNAL_EXTENSION.as_ref()));
        paths.sort();
        let mut journal = Self::default();
        for path in paths {
            let bytes = fs::read(&path).map_err(Error::file(&path))?;
            for line in String::from_utf8_lossy(&bytes).lines() {
                journal.add(folder, line);
            }
            journal.lost += std::mem::take(&mut journal.waiting);
        }
        if journal.lost > 0 {
            journal.failures.push(Failure {
                kernel: Some(format!("{} of the last launches", journal.lost)),
                message: "the program was ended before they were replayed: \
                    `--batch 1` replays each before it runs"
                    .into(),
                is_denied: false,
            });
        }
        Ok(journal)
    }

    fn add(&mut self, folder: &Path, line: &str) {
        match serde_json::from_str(line) {
            Ok(Entry::Launch(mut launch)) => {
                launch.image = folder.join(&launch.image);
                launch.code = launch.code.map(|code| folder.join(code));
                self.launches.push(*launch);
            }
            Ok(Entry::Failure(failure)) => self.failures.push(failure),
            Ok(Entry::Graph { message }) => self.skipped_graphs.push(message),
            Ok(Entry::Waiting { count }) => self.waiting = count,
            Ok(Entry::Lost { count }) => self.lost += count,
            Err(error) => self.failures.push(Failure {
                kernel: Some("a launch".into()),
                message: format!("its record is cut short, perhaps by a full disk: {error}"),
                is_denied: false,
            }),
        }
    }

    /// A line for each reason why launches were replayed one at a time, which is slower.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut counts = BTreeMap::new();
        for reason in self.launches.iter().flat_map(|launch| &launch.unbatched) {
            *counts.entry(reason).or_insert(0) += 1;
        }
        let all = self.launches.len();
        let note = |(reason, count)| {
            format!("{count} of {all} launches were replayed one at a time, since {reason}")
        };
        counts.into_iter().map(note).collect()
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let warning = |why| {
            format!(
                "the kernels of some CUDA graphs are left out ({why}): turn the program's graphs off"
            )
        };
        self.skipped_graphs.iter().map(warning).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_cut_short_keeps_the_launches_before_the_cut() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
        write("2.jsonl", "{\"launch\":{\"id\":5}}\n{\"launch\":{\"id\"");
        write(
            "1.jsonl",
            "{\"graph\":{\"message\":\"\"}}\n{\"launch\":{\"id\":9}}\n",
        );
        let journal = Journal::read(folder.path()).unwrap();
        let ids: Vec<_> = journal.launches.iter().map(|launch| launch.id).collect();
        assert_eq!(ids, [9, 5]);
        assert!(journal.failures[0].to_string().contains("cut short"));
        assert!(journal.warnings()[0].contains("CUDA graphs"));
    }

    #[test]
    fn launches_that_still_waited_when_a_process_ended_are_counted_as_failed() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, lines: &[&str]| fs::write(folder.path().join(name), lines.join("\n"));
        let waiting = |count| format!(r#"{{"waiting":{{"count":{count}}}}}"#);
        let alone = r#"{"launch":{"unbatched":"it must"}}"#;
        let batched = r#"{"launch":{}}"#;
        write("1.jsonl", &[&waiting(1), batched, &waiting(0), alone]).unwrap();
        let journal = Journal::read(folder.path()).unwrap();
        assert!(journal.failures.is_empty());
        assert_eq!(
            journal.notes(),
            ["1 of 2 launches were replayed one at a time, since it must"]
        );
        write("2.jsonl", &[&waiting(1), &waiting(2)]).unwrap();
        write("3.jsonl", &[r#"{"lost":{"count":5}}"#, &waiting(0)]).unwrap();
        let failure = Journal::read(folder.path()).unwrap().failures[0].to_string();
        assert!(failure.starts_with("7 of the last") && failure.contains("--batch 1"));
    }
}
