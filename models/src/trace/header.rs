//! The `-key = value` lines that open a trace.

use std::fmt;
use std::num::NonZeroU64;
use std::ops::Range;

use super::TraceError;
use super::fields::{assignment, decimal, expected, hexadecimal, quoted, triple};
use super::lines::Lines;
use crate::occupancy::BlockShape;

const LATEST_TRACER_VERSION: u32 = 6;
const SAMPLE_VERSION: u32 = 1;

/// CUDA's limits on a launch.
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_THREADS_PER_BLOCK: u32 = 1024;
const MAX_REGISTERS_PER_THREAD: u32 = 255;

/// Far above any GPU's, so only garbage is refused.
const MAX_SHARED_BYTES: u32 = 4 << 20;
const MAX_BINARY_VERSION: u32 = 999;

const REQUIRED_KEYS: [&str; 6] = [
    "kernel name",
    "grid dim",
    "block dim",
    "shmem",
    "nregs",
    "accelsim tracer version",
];

/// What a trace says about its launch.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// As the tracer wrote it, which is mangled for C++.
    pub kernel_name: String,
    /// The launch's number in its program.
    pub kernel_id: u64,
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// Threads along x, y and z.
    pub block: [u32; 3],
    /// Static and dynamic shared memory of a block.
    pub shared_bytes: u32,
    /// As compiled.
    pub registers_per_thread: u32,
    /// The architecture that the code was compiled for: 90 for sm_90.
    pub binary_version: u32,
    /// The stream that it was launched on.
    pub stream_id: u64,
    /// Where shared and local memory lie among generic addresses; 0 if unknown.
    pub shared_base: u64,
    /// Where local memory starts in the generic address space.
    pub local_base: u64,
    /// As the tracer wrote it.
    pub nvbit_version: String,
    /// The format's major version: 1 stands for 1.2.
    pub tracer_version: u32,
    /// Whether each instruction starts with its line in the source.
    pub line_info: bool,
    /// Set if the trace holds only some of a launch's blocks. `grid` is then a row of those.
    pub sample_of: Option<WholeLaunch>,
}

/// The launch that a sample was taken from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WholeLaunch {
    /// In its grid.
    pub blocks: u64,
    /// Of all its warps.
    pub warp_instructions: u64,
}

/// The lines that mark a trace as a sample. Accel-Sim and GCoM pass over them.
impl fmt::Display for WholeLaunch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "-sample version = {SAMPLE_VERSION}")?;
        writeln!(f, "-launch blocks = {}", self.blocks)?;
        writeln!(f, "-launch instructions = {}", self.warp_instructions)
    }
}

impl Header {
    /// The header of an sm_90 launch with 32 registers and no shared memory, in version 5.
    pub fn new(kernel_name: &str, grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            kernel_name: kernel_name.into(),
            kernel_id: 1,
            grid,
            block,
            shared_bytes: 0,
            registers_per_thread: 32,
            binary_version: 90,
            stream_id: 0,
            shared_base: 0,
            local_base: 0,
            nvbit_version: "unknown".into(),
            tracer_version: 5,
            line_info: false,
            sample_of: None,
        }
    }

    /// In the whole grid.
    pub fn blocks(&self) -> u64 {
        let sides = self.grid.iter();
        sides.fold(1, |blocks, &side| blocks.saturating_mul(side.into()))
    }

    /// What one block takes of an SM.
    pub fn block_shape(&self) -> BlockShape {
        BlockShape {
            threads: self.block.into_iter().fold(1, u32::saturating_mul),
            registers_per_thread: self.registers_per_thread,
            shared_bytes: self.shared_bytes,
        }
    }

    /// The blocks that a sample of about `warps` warps holds, counted with x fastest. They are
    /// neighbours, so that they share data as in the launch, and from the middle of the grid, away
    /// from its edges.
    pub fn sampled_blocks(&self, warps: NonZeroU64) -> Range<u64> {
        let blocks = warps.get().div_ceil(self.block_shape().warps().into());
        let blocks = blocks.min(self.blocks()).min(MAX_GRID[0].into());
        let first = (self.blocks() - blocks) / 2;
        first..first + blocks
    }

    /// Whether each instruction starts with its block and warp.
    pub(super) fn repeats_position(&self) -> bool {
        self.tracer_version < 3
    }

    /// Reads the header, and leaves `lines` on the first line after it.
    pub(super) fn read(lines: &mut Lines) -> Result<Self, TraceError> {
        let mut header = Self::new("", [1; 3], [1; 3]);
        let mut missing = REQUIRED_KEYS.to_vec();
        while lines.advance()? {
            match lines.current() {
                [b'-', setting @ ..] => {
                    let (key, value) = assignment(setting)
                        .ok_or_else(|| lines.error(expected("`-key = value`", lines.current())))?;
                    header.set(key, value).map_err(|what| {
                        let what = format!("{} to be {what}", quoted(key));
                        lines.error(expected(&what, value))
                    })?;
                    missing.retain(|required| required.as_bytes() != key);
                }
                // Accel-Sim 2's tracer calls its layout 5 when it leaves out the registers' values.
                line if line.starts_with(b"#traces format") && line.ends_with(b"immediate2") => {
                    header.tracer_version = header.tracer_version.max(6);
                }
                line if line[0] == b'#' && line != b"#BEGIN_TB" => {}
                _ => break,
            }
        }
        if let Some(whole) = header.sample_of
            && (whole.blocks < header.blocks() || whole.warp_instructions == 0)
        {
            return Err(lines.error(
                "a sample needs `-launch blocks`, no fewer than its grid has, and \
                 `-launch instructions`: trace it again",
            ));
        }
        match missing.first() {
            None => Ok(header),
            Some(key) => Err(lines.error(format!(
                "no `-{key} = …` line comes before this point: \
                 give a .traceg file from Accel-Sim's tracer, version 1.2 to {LATEST_TRACER_VERSION}"
            ))),
        }
    }

    /// Stores one setting, or says what its value should be. Unknown keys are passed over.
    fn set(&mut self, key: &[u8], value: &[u8]) -> Result<(), String> {
        let text = || String::from_utf8_lossy(value).into_owned();
        let number = || decimal(value).ok_or("a whole number");
        let address = || hexadecimal(value).ok_or("a hexadecimal address");
        let at_most = |max: u32| {
            let number = decimal(value).filter(|&number| number <= max);
            number.ok_or_else(|| format!("a whole number up to {max}"))
        };
        match key {
            b"kernel name" => self.kernel_name = text(),
            b"kernel id" => self.kernel_id = number()?,
            b"grid dim" => self.grid = grid(value)?,
            b"block dim" => self.block = block(value)?,
            b"shmem" => self.shared_bytes = at_most(MAX_SHARED_BYTES)?,
            b"nregs" => self.registers_per_thread = at_most(MAX_REGISTERS_PER_THREAD)?,
            b"binary version" => self.binary_version = at_most(MAX_BINARY_VERSION)?,
            b"cuda stream id" => self.stream_id = number()?,
            b"shmem base_addr" => self.shared_base = address()?,
            b"local mem base_addr" => self.local_base = address()?,
            b"nvbit version" => self.nvbit_version = text(),
            b"accelsim tracer version" => self.tracer_version = tracer_version(value)?,
            b"enable lineinfo" => self.line_info = at_most(1)? == 1,
            b"sample version" => {
                self.sample_of.get_or_insert_default();
                if decimal(value) != Some(SAMPLE_VERSION) {
                    return Err(format!(
                        "{SAMPLE_VERSION} (a later one needs a later foresight)"
                    ));
                }
            }
            b"launch blocks" => self.sample_of.get_or_insert_default().blocks = number()?,
            b"launch instructions" => {
                self.sample_of.get_or_insert_default().warp_instructions = number()?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn grid(value: &[u8]) -> Result<[u32; 3], String> {
    triple(value)
        .filter(|grid| (0..3).all(|axis| (1..=MAX_GRID[axis]).contains(&grid[axis])))
        .ok_or_else(|| format!("(x,y,z), each from 1 up to {MAX_GRID:?}"))
}

fn block(value: &[u8]) -> Result<[u32; 3], String> {
    let threads = |block: &[u32; 3]| block.iter().copied().fold(1, u32::saturating_mul);
    triple(value)
        .filter(|block| (1..=MAX_THREADS_PER_BLOCK).contains(&threads(block)))
        .ok_or_else(|| format!("(x,y,z), of 1 to {MAX_THREADS_PER_BLOCK} threads in all"))
}

fn tracer_version(value: &[u8]) -> Result<u32, String> {
    let major = value.split(|&byte| byte == b'.').next().and_then(decimal);
    major
        .filter(|major| (1..=LATEST_TRACER_VERSION).contains(major))
        .ok_or_else(|| {
            format!("1.2 to {LATEST_TRACER_VERSION} (a later one needs a later foresight)")
        })
}

/// The lines of the header as the tracer writes them.
impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let one_line = |text: &str| text.replace(['\n', '\r'], " ");
        writeln!(f, "-kernel name = {}", one_line(&self.kernel_name))?;
        writeln!(f, "-kernel id = {}", self.kernel_id)?;
        for (key, [x, y, z]) in [("grid", self.grid), ("block", self.block)] {
            writeln!(f, "-{key} dim = ({x},{y},{z})")?;
        }
        writeln!(f, "-shmem = {}", self.shared_bytes)?;
        writeln!(f, "-nregs = {}", self.registers_per_thread)?;
        writeln!(f, "-binary version = {}", self.binary_version)?;
        writeln!(f, "-cuda stream id = {}", self.stream_id)?;
        writeln!(f, "-shmem base_addr = {:#018x}", self.shared_base)?;
        writeln!(f, "-local mem base_addr = {:#018x}", self.local_base)?;
        writeln!(f, "-nvbit version = {}", one_line(&self.nvbit_version))?;
        match self.tracer_version {
            1 => writeln!(f, "-accelsim tracer version = 1.2")?,
            version => writeln!(f, "-accelsim tracer version = {version}")?,
        }
        if self.tracer_version >= 4 || self.line_info {
            writeln!(f, "-enable lineinfo = {}", u8::from(self.line_info))?;
        }
        self.sample_of.map_or(Ok(()), |whole| write!(f, "{whole}"))
    }
}
