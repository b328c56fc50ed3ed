//! Where a trace's bytes come from.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foresight_files::text::{self, Compression};

use super::excerpt::Excerpt;
use super::{Header, Reader, Record, TraceError, WholeLaunch};

/// One launch's trace, not yet opened.
#[derive(Clone, PartialEq, Eq)]
pub struct Trace {
    name: String,
    content: Content,
}

#[derive(Clone, PartialEq, Eq)]
enum Content {
    File(PathBuf),
    Bytes(Arc<Cow<'static, [u8]>>),
    Blocks(Arc<(Trace, Excerpt)>),
}

impl Trace {
    /// The file is opened when it is read.
    pub fn from_file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self {
            name: path.display().to_string(),
            content: Content::File(path),
        }
    }

    /// A trace held in memory, compressed or not. Errors call it `name`.
    pub fn from_bytes(name: &str, bytes: impl Into<Cow<'static, [u8]>>) -> Self {
        Self {
            name: name.into(),
            content: Content::Bytes(Arc::new(bytes.into())),
        }
    }

    /// A [sample](Header::sampled_blocks) of about `warps` of its warps, from which a model
    /// projects the launch. A trace that has no more is its own sample.
    ///
    /// # Errors
    /// If the trace cannot be read, or is of a version before 3.
    pub fn sampled(&self, warps: NonZeroU64) -> Result<Self, TraceError> {
        let mut reader = self.open()?;
        let header = reader.header().clone();
        let blocks = header.sampled_blocks(warps);
        if blocks == (0..header.blocks()) {
            return Ok(self.clone());
        }
        if header.repeats_position() {
            let problem = "a trace before version 3 cannot be sampled: trace the launch again";
            return Err(self.error(problem));
        }
        let mut whole = WholeLaunch::default();
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Block(_) => whole.blocks += 1,
                Record::Warp { instructions, .. } => whole.warp_instructions += instructions,
                Record::Instruction(_) => {}
            }
        }
        Ok(self.excerpt(&header, blocks, header.sample_of.or(Some(whole))))
    }

    /// Some of its blocks, given its `header`. They are cut out whenever they are read.
    pub(crate) fn excerpt(
        &self,
        header: &Header,
        blocks: Range<u64>,
        sample_of: Option<WholeLaunch>,
    ) -> Self {
        let header = Header {
            grid: [(blocks.end - blocks.start) as u32, 1, 1],
            sample_of,
            ..header.clone()
        };
        Self {
            name: self.name.clone(),
            content: Content::Blocks(Arc::new((self.clone(), Excerpt { header, blocks }))),
        }
    }

    /// For messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file, unless the trace is held in memory.
    pub fn path(&self) -> Option<&Path> {
        match &self.content {
            Content::File(path) => Some(path),
            Content::Bytes(_) | Content::Blocks(_) => None,
        }
    }

    /// The bytes as stored, to copy or to hash.
    ///
    /// # Errors
    /// If the file cannot be opened.
    pub fn stored_bytes(&self) -> Result<Box<dyn Read + '_>, TraceError> {
        Ok(match &self.content {
            Content::File(path) => Box::new(File::open(path).map_err(|error| self.error(error))?),
            Content::Bytes(bytes) => Box::new(&bytes[..]),
            Content::Blocks(blocks) => Box::new(blocks.1.of(BufReader::new(blocks.0.text()?))),
        })
    }

    /// # Errors
    /// If the file cannot be read.
    pub fn compression(&self) -> Result<Compression, TraceError> {
        if self.is_tracez() {
            return Ok(Compression::Zstd);
        }
        Compression::of(self.stored_bytes()?).map_err(|error| self.error(error))
    }

    /// Starts reading, and reads the header.
    ///
    /// # Errors
    /// If the file cannot be read, is a `.tracez` file, or has no valid header.
    pub fn open(&self) -> Result<Reader<'_>, TraceError> {
        Reader::new(&self.name, self.text()?)
    }

    /// The uncompressed text, unchecked and unbuffered.
    ///
    /// # Errors
    /// If the file cannot be read or is a `.tracez` file.
    pub fn text(&self) -> Result<Box<dyn Read + '_>, TraceError> {
        if self.is_tracez() {
            return Err(self.error(
                "only Accel-Sim 2 reads .tracez files: use `--model accel-sim`, or store the trace \
                 as text, which may be compressed",
            ));
        }
        Ok(Box::new(text::decode(self.stored_bytes()?)))
    }

    /// Accel-Sim 2's container of zstd frames.
    fn is_tracez(&self) -> bool {
        self.name.ends_with(".tracez")
    }

    fn error(&self, problem: impl ToString) -> TraceError {
        TraceError::new(&self.name, None, problem)
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Trace").field(&self.name).finish()
    }
}
