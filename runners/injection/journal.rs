//! A process's record of what it collected: one JSON object a line, each written at once, so that
//! a crash loses nothing before it.

use std::fmt::{Display, Write as _};
use std::fs::{self, OpenOptions};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::protocol;
use crate::sys::Error;

/// A JSON object being written.
#[derive(Clone, Default)]
pub(crate) struct Object(Vec<String>);

impl Object {
    /// Adds a value that displays as JSON: a number, a Boolean or another object.
    pub(crate) fn value(mut self, key: &str, value: impl Display) -> Self {
        self.0.push(format!("\"{key}\":{value}"));
        self
    }

    pub(crate) fn optional(self, key: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.value(key, value),
            None => self,
        }
    }

    pub(crate) fn list(self, key: &str, numbers: &[impl Display]) -> Self {
        let items: Vec<_> = numbers.iter().map(ToString::to_string).collect();
        self.value(key, format_args!("[{}]", items.join(",")))
    }

    pub(crate) fn text(self, key: &str, text: &str) -> Self {
        let mut escaped = String::new();
        for character in text.chars() {
            match character {
                '"' | '\\' | ..' ' => _ = write!(escaped, "\\u{:04x}", u32::from(character)),
                _ => escaped.push(character),
            }
        }
        self.value(key, format_args!("\"{escaped}\""))
    }
}

impl Display for Object {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{{{}}}", self.0.join(","))
    }
}

pub(crate) fn failure(error: &Error) -> Object {
    Object::default()
        .text("message", &error.message)
        .value("is_denied", error.is_denied)
}

#[derive(Clone)]
pub(crate) struct Journal {
    folder: PathBuf,
    /// Starts with the time, so that journals sort in the order in which processes started.
    stem: String,
}

impl Journal {
    pub(crate) fn new(folder: &Path) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let micros = now.unwrap_or_default().as_micros();
        Self {
            folder: folder.into(),
            stem: format!("{micros:020}-{}", std::process::id()),
        }
    }

    /// Appends `{kind: entry}`. If the folder cannot be written, only standard error is left.
    pub(crate) fn append(&self, kind: &str, entry: Object) {
        let line = format!("{}\n", Object::default().value(kind, entry));
        self.append_to(protocol::JOURNAL_EXTENSION, &line);
    }

    /// Appends a timeline's events to their own file.
    pub(crate) fn append_events(&self, events: impl Iterator<Item = Object>) {
        let lines: String = events.map(|event| event.to_string() + "\n").collect();
        self.append_to(protocol::EVENTS_EXTENSION, &lines);
    }

    /// This process's file of some kind.
    pub(crate) fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.stem))
    }

    fn append_to(&self, extension: &str, lines: &str) {
        let path = self.path(extension);
        let file = OpenOptions::new().create(true).append(true).open(&path);
        if let Err(error) = file.and_then(|mut file| file.write_all(lines.as_bytes())) {
            _ = writeln!(io::stderr(), "foresight: {}: {error}", path.display());
        }
    }

    /// Stores a file of a launch's, and gives its name.
    pub(crate) fn store(&self, launch: u64, extension: &str, bytes: &[u8]) -> io::Result<String> {
        let name = format!("{}-{launch}.{extension}", self.stem);
        fs::write(self.folder.join(&name), bytes)?;
        Ok(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_line_breaks_in_a_name_stay_inside_its_string() {
        let object = Object::default().text("k", "a\"\n\\é").list("n", &[1, 2]);
        assert_eq!(
            object.to_string(),
            r#"{"k":"a\u0022\u000a\u005cé","n":[1,2]}"#
        );
    }
}
