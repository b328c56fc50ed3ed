//! The profile file: JSON lines, a header and then one launch a line.

use std::io::{self, Write};
use std::path::Path;

use foresight_files::atomic;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::lines::Lines;
use super::{Device, Launch, Problem, Profile};

/// The latest version of the profile format. A profile with no probes or code is still version 1.
pub const FORMAT_VERSION: u32 = 2;

const FORMAT: &str = "foresight-profile";

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    collector: String,
    /// How many lines follow, so that a file cut off between two lines is noticed.
    launches: usize,
    devices: Vec<Device>,
}

/// Read first and alone, so that a later format is refused for its version and not for its keys.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Profile {
    /// Writes a profile file in place of `path`, whole or not at all. A name that ends in `.gz`
    /// gets it compressed. The same profile always gives the same bytes.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        atomic::write_plain_or_gzip(path, |out| self.write(out))
    }

    /// Writes an uncompressed profile file.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let is_plain =
            |one: &Launch| one.probes.is_empty() && one.code.is_empty() && one.ptx.is_empty();
        let header = Header {
            format: FORMAT.into(),
            version: match self.launches.iter().all(is_plain) {
                true => 1,
                false => FORMAT_VERSION,
            },
            collector: self.collector.clone(),
            launches: self.launches.len(),
            devices: self.devices.clone(),
        };
        write_line(out, &header)?;
        self.launches
            .iter()
            .try_for_each(|launch| write_line(out, launch))
    }

    /// Adds the launches of `other` after this profile's own. Cards with the same attributes
    /// become one device.
    pub fn append(&mut self, other: Self) {
        if self.collector.is_empty() {
            self.collector = other.collector;
        } else if !format!(", {}, ", self.collector).contains(&format!(", {}, ", other.collector)) {
            self.collector = format!("{}, {}", self.collector, other.collector);
        }
        let places: Vec<_> = (other.devices.into_iter())
            .map(|device| self.device_index(device))
            .collect();
        let moved = |launch: Launch| Launch {
            device: places.get(launch.device).copied().unwrap_or(usize::MAX),
            ..launch
        };
        self.launches.extend(other.launches.into_iter().map(moved));
    }

    /// Where `device` is in [`devices`](Self::devices), to which it is added if it is new.
    pub(crate) fn device_index(&mut self, device: Device) -> usize {
        let known = self.devices.iter().rposition(|known| *known == device);
        known.unwrap_or_else(|| {
            self.devices.push(device);
            self.devices.len() - 1
        })
    }
}

fn write_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// Whether `line` begins a profile file. A program that ncu ran may have printed other JSON.
pub(super) fn is_header(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"{")
        && memchr::memmem::find(line, FORMAT.as_bytes()).is_some()
}

/// Reads from the header at the current line to the end. Files joined by `cat` read as one.
pub(super) fn read(lines: &mut Lines, keep: &dyn Fn(&str) -> bool) -> Result<Profile, Problem> {
    let mut profile = read_part(lines, keep)?;
    while lines.advance()? {
        if !is_header(lines.bytes()) {
            return Err(lines.problem(
                "more lines follow than the header's `launches` says: correct the count, or remove them",
            ));
        }
        profile.append(read_part(lines, keep)?);
    }
    Ok(profile)
}

fn read_part(lines: &mut Lines, keep: &dyn Fn(&str) -> bool) -> Result<Profile, Problem> {
    let Versioned { version } = parse(lines)?;
    if !(1..=FORMAT_VERSION).contains(&version) {
        return Err(Problem::Invalid(format!(
            "this is a version {version} profile, and this release reads up to version {FORMAT_VERSION}: upgrade foresight"
        )));
    }
    let header: Header = parse(lines)?;
    let mut launches = Vec::new();
    for found in 0..header.launches {
        if !lines.advance()? {
            return Err(Problem::Invalid(format!(
                "the file is cut off after {found} of its {} launches: copy or write it again",
                header.launches
            )));
        }
        let launch: Launch = parse(lines)?;
        if launch.device >= header.devices.len() {
            return Err(lines.problem(format_args!(
                "`device` is {}, which is not an index into the header's {} `devices`",
                launch.device,
                header.devices.len()
            )));
        }
        if keep(&launch.kernel) {
            launches.push(launch);
        }
    }
    Ok(Profile {
        collector: header.collector,
        devices: header.devices,
        launches,
    })
}

fn parse<T: DeserializeOwned>(lines: &Lines) -> Result<T, Problem> {
    serde_json::from_slice(lines.bytes()).map_err(|error| {
        if error.column() >= lines.bytes().len() && !error.is_data() && !lines.is_terminated() {
            return lines.problem("the file is cut off: copy or write it again");
        }
        // serde_json sees one line at a time, so its line number is always 1.
        lines.problem(error.to_string().replace(" at line 1 column", " at column"))
    })
}
