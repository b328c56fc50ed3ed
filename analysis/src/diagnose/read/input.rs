//! A window that moves over a file's text, decompressed and in UTF-8.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use foresight_models::text;

use super::Failure;

/// Small enough to be parsed from the cache that it was read into.
const WINDOW_BYTES: usize = 256 << 10;

pub enum Format {
    Json,
    Sqlite,
    Text,
}

pub struct Input<'a> {
    reader: Box<dyn Read + Send>,
    buffer: &'a mut Vec<u8>,
    start: usize,
    end: usize,
    /// The bytes and the line ends that have left the buffer.
    passed: (u64, u64),
    is_gzip: bool,
    is_at_end: bool,
    is_cut_off: bool,
}

impl<'a> Input<'a> {
    pub fn open(path: &Path, buffer: &'a mut Vec<u8>) -> Result<Self, Failure> {
        let extension = path.extension().unwrap_or_default();
        if extension == "nsys-rep" || extension == "qdrep" {
            return Err(Failure::Unusable(
                "export this report first, with `nsys export --type sqlite`".into(),
            ));
        }
        let mut file = File::open(path)?;
        let mut magic = Vec::new();
        (&mut file).take(2).read_to_end(&mut magic)?;
        let is_gzip = magic == b"\x1f\x8b";
        let file = io::Cursor::new(magic).chain(file);
        let reader: Box<dyn Read + Send> = if is_gzip {
            let file = BufReader::with_capacity(32 << 10, file);
            Box::new(text::decode(MultiGzDecoder::new(file)))
        } else {
            Box::new(text::decode(file))
        };
        let mut input = Self {
            reader,
            buffer,
            start: 0,
            end: 0,
            passed: (0, 0),
            is_gzip,
            is_at_end: false,
            is_cut_off: false,
        };
        input.fill(WINDOW_BYTES)?;
        Ok(input)
    }

    /// By the first bytes, whatever the file is called.
    pub fn format(&mut self) -> Result<Format, Failure> {
        let unusable = |reason: &str| Err(Failure::Unusable(reason.into()));
        match self.window().trim_ascii_start() {
            [] if self.is_at_end => unusable("the file is empty, or cut off at its start"),
            [b'{' | b'[', ..] => Ok(Format::Json),
            head if head.starts_with(b"SQLite format 3\0") => match self.is_gzip {
                true => unusable("SQLite cannot be read compressed: gunzip the file"),
                false => Ok(Format::Sqlite),
            },
            head if head.starts_with(b"HPCTOOLKIT") => {
                unusable("give the whole HPCToolkit database, the folder that holds meta.db")
            }
            head if head.iter().take(512).any(|&byte| byte == 0) => unusable(
                "this is not a Chrome trace, a Nsight Systems SQLite export or CSV; unpack it if it is an archive",
            ),
            _ => Ok(Format::Text),
        }
    }

    /// What has been read and not yet consumed.
    #[inline]
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Whether the window reaches the end of the file.
    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// Whether the compressed stream ended early.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// Makes the window at least twice as long, or as long as the file allows.
    pub fn widen(&mut self) -> io::Result<()> {
        self.fill(WINDOW_BYTES.max(2 * self.window().len()))
    }

    /// Makes the window `bytes` long, or as long as the file allows.
    pub fn fill(&mut self, bytes: usize) -> io::Result<()> {
        if self.is_at_end {
            return Ok(());
        }
        self.passed = self.place(0);
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() < bytes {
            self.buffer.resize(bytes, 0);
        }
        while self.end < bytes && !self.is_at_end {
            match self.reader.read(&mut self.buffer[self.end..bytes]) {
                Ok(0) => self.is_at_end = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    (self.is_at_end, self.is_cut_off) = (true, true);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The bytes and the line ends of the file before `offset` in the window.
    pub fn place(&self, offset: usize) -> (u64, u64) {
        let before = &self.buffer[..self.start + offset];
        let lines = memchr::memchr_iter(b'\n', before).count();
        (
            self.passed.0 + before.len() as u64,
            self.passed.1 + lines as u64,
        )
    }
}
