//! Every answer so far, one JSON object a line after a header, so that none is paid for twice.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::question::Answer;
use super::{Header, TuningError};

const FORMAT: &str = "foresight-tuning-journal";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub key: String,
    pub gpu: String,
    pub label: String,
    pub time_limit_s: f64,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Debug)]
pub(super) struct Journal {
    path: PathBuf,
    file: File,
    entries: HashMap<String, Entry>,
    /// The length of its whole lines.
    bytes: u64,
}

impl Journal {
    /// A last line that a kill or a full disk cut short is dropped.
    pub fn open(path: &Path) -> Result<Self, TuningError> {
        let file = File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(path);
        let file = file.map_err(TuningError::file(path))?;
        let (mut entries, mut bytes) = (HashMap::new(), 0);
        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        for number in 1.. {
            line.clear();
            let read = reader.read_until(b'\n', &mut line);
            read.map_err(TuningError::file(path))?;
            let header = Header::new(FORMAT).to_line();
            if !line.ends_with(b"\n") && (number > 1 || header.as_bytes().starts_with(&line)) {
                break;
            }
            bytes += line.len() as u64;
            let invalid = |problem| TuningError::invalid(path, problem);
            if number == 1 {
                Header::check(&line, FORMAT).map_err(invalid)?;
            } else if !line.trim_ascii().is_empty() {
                let entry: Entry = serde_json::from_slice(&line).map_err(|_| {
                    invalid(format!(
                        "line {number} is damaged: delete it, and its candidate is tried again"
                    ))
                })?;
                entries.insert(entry.key.clone(), entry);
            }
        }
        let mut journal = Self {
            path: path.into(),
            file,
            entries,
            bytes,
        };
        if bytes == 0 {
            journal.append(&Header::new(FORMAT).to_line())?;
        }
        Ok(journal)
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub fn add(&mut self, entry: Entry) -> Result<(), TuningError> {
        let json = serde_json::to_string(&entry).map_err(TuningError::no_verdict)?;
        self.append(&(json + "\n"))?;
        self.entries.insert(entry.key.clone(), entry);
        Ok(())
    }

    fn append(&mut self, line: &str) -> Result<(), TuningError> {
        (self.file.set_len(self.bytes))
            .and_then(|()| self.file.write_all(line.as_bytes()))
            .map_err(TuningError::file(&self.path))?;
        self.bytes += line.len() as u64;
        Ok(())
    }
}
