//! Some of a trace's blocks as a trace of their own, cut from its text as that is read.

use std::io::{self, BufRead, Cursor, Read, Write};
use std::ops::Range;

use super::Header;

/// Which blocks, by their places in the file, and the header that they get.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Excerpt {
    pub header: Header,
    pub blocks: Range<u64>,
}

impl Excerpt {
    /// The excerpt's text, from the whole trace's. Its blocks make one row.
    pub(super) fn of<'a>(&self, whole: impl BufRead + 'a) -> impl Read + 'a {
        Cutter {
            whole,
            blocks: self.blocks.clone(),
            begun: 0,
            line: Cursor::new(format!("{}\n#traces format\n\n", self.header).into_bytes()),
        }
    }
}

struct Cutter<R> {
    whole: R,
    blocks: Range<u64>,
    /// The blocks that have begun in the whole trace.
    begun: u64,
    line: Cursor<Vec<u8>>,
}

impl<R: BufRead> Cutter<R> {
    /// Moves on to the next line that is kept, and tells whether there is one.
    fn advance(&mut self) -> io::Result<bool> {
        self.line.set_position(0);
        let line = self.line.get_mut();
        loop {
            line.clear();
            if self.begun > self.blocks.end || self.whole.read_until(b'\n', line)? == 0 {
                return Ok(false);
            }
            let text = line.trim_ascii_start();
            self.begun += u64::from(text.starts_with(b"#BEGIN_TB"));
            if (self.blocks.start + 1..=self.blocks.end).contains(&self.begun) {
                if text.starts_with(b"thread block") {
                    line.clear();
                    let place = self.begun - 1 - self.blocks.start;
                    writeln!(line, "thread block = {place},0,0")?;
                }
                return Ok(true);
            }
        }
    }
}

impl<R: BufRead> Read for Cutter<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut filled = self.line.read(out)?;
        while filled < out.len() && self.advance()? {
            filled += self.line.read(&mut out[filled..])?;
        }
        Ok(filled)
    }
}
