//! Instruction traces in Accel-Sim's format: a `kernelslist.g` and one `.traceg` file a launch.
//!
//! A [`Trace`] names one launch's file. Its [`Reader`] yields [`Record`]s one at a time, in memory
//! that does not grow with the trace, and a [`Writer`] turns records back into a file.

mod excerpt;
mod fields;
mod header;
mod lines;
mod list;
mod reader;
mod record;
mod sites;
mod source;
#[cfg(test)]
mod tests;
mod writer;

pub use foresight_files::text::Compression;
pub use header::{Header, WholeLaunch};
pub use list::{is_kernel_list, read_kernel_list};
pub use reader::Reader;
pub use record::{Instruction, Record, Register, Site};
pub use source::Trace;
pub use writer::Writer;

/// Why a trace or a list of traces could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{file}{}: {problem}", .line.map(|line| format!(", line {line}")).unwrap_or_default())]
#[non_exhaustive]
pub struct TraceError {
    /// The trace's name.
    pub file: String,
    /// Counted from 1 in the uncompressed text; absent if the file as a whole is at fault.
    pub line: Option<u64>,
    /// What is wrong, and its fix.
    pub problem: String,
}

impl TraceError {
    pub(crate) fn new(file: &str, line: Option<u64>, problem: impl ToString) -> Self {
        Self {
            file: file.into(),
            line,
            problem: problem.to_string(),
        }
    }
}
