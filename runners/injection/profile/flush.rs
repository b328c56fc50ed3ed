//! Empties L2 before a launch, and holds part of it during one.

use crate::sys::Result;
use crate::sys::driver::{self, Attribute, Buffer, Device, Kernel};
use crate::sys::sharing::Stream;

/// L2 does not evict in strict order of use, so several times its size is read to empty it.
const FLUSH_L2_MULTIPLE: usize = 4;
const FLUSH_BLOCK_THREADS: u32 = 256;
/// Each thread of `flush.ptx` reads this much.
const FLUSH_THREAD_BYTES: usize = 16;

/// Fills L2 with clean lines of no use, which cost a kernel nothing to evict.
pub(crate) struct Flush {
    kernel: Kernel,
    buffer: Buffer,
    blocks: u32,
}

impl Flush {
    pub(crate) fn new(device: Device) -> Result<Self> {
        let bytes = device.attribute(Attribute::L2Bytes)? as usize * FLUSH_L2_MULTIPLE;
        let block_bytes = FLUSH_BLOCK_THREADS as usize * FLUSH_THREAD_BYTES;
        let blocks = bytes.div_ceil(block_bytes);
        Ok(Self {
            kernel: Self::load()?,
            buffer: Buffer::zeroed(blocks * block_bytes)?,
            blocks: blocks as u32,
        })
    }

    /// A launch's first pass also finds none of its code in the instruction caches, and none of its
    /// pages in the TLBs, as its first run in a program would. The driver empties the caches when it
    /// loads code. Both come before the flush, whose run brings back what every launch needs: after
    /// it, they make a launch up to 2 µs longer than a program finds it.
    pub(crate) fn run(&self, is_first: bool) -> Result<()> {
        if is_first {
            Self::load()?;
            driver::empty_tlbs();
        }
        let buffer = [self.buffer.address()];
        self.kernel.run(self.blocks, FLUSH_BLOCK_THREADS, &buffer)
    }

    fn load() -> Result<Kernel> {
        Kernel::load(include_str!("flush.ptx"), c"foresight_flush")
    }

    pub(crate) fn pin(&self, device: Device) -> Result<Pin<'_>> {
        let bytes = device.attribute(Attribute::L2Bytes)?;
        let bytes = bytes.min(device.attribute(Attribute::WindowBytes)?) as usize;
        let (buffer, stream) = (Buffer::zeroed(bytes)?, Stream::new(0)?);
        stream.persist(buffer.address(), bytes as u64)?;
        Ok(Pin {
            kernel: &self.kernel,
            blocks: (bytes / FLUSH_THREAD_BYTES) as u32 / FLUSH_BLOCK_THREADS,
            buffer,
            stream,
        })
    }
}

/// Fills the part of L2 that is set aside with lines of no use, which no launch can evict.
pub(crate) struct Pin<'a> {
    kernel: &'a Kernel,
    blocks: u32,
    buffer: Buffer,
    stream: Stream,
}

impl Pin<'_> {
    pub(crate) fn run(&self) -> Result<()> {
        let (stream, buffer) = (self.stream.handle(), [self.buffer.address()]);
        (self.kernel).queue(stream, self.blocks, FLUSH_BLOCK_THREADS, &buffer)?;
        driver::synchronize()
    }
}
