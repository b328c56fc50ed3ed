//! Cuts a launch's raw trace down to a sample, before the sorting that holds all of it in memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::num::NonZeroU64;
use std::path::Path;

use foresight_models::trace::{Trace, WholeLaunch};

use super::{RawTrace, TracerError};

/// Tells a tracer that can leave out the other blocks how many warps are wanted.
pub(super) const VARIABLE: &str = "TRACE_SAMPLE_WARPS";

/// What was cut. A raw trace has a line for each instruction, and two for an asynchronous copy.
pub(super) struct Cut {
    launch_blocks: u64,
    launch_lines: u64,
    kept_lines: u64,
}

impl Cut {
    /// The launch, given the instructions that the kept lines came to.
    pub(super) fn whole_launch(&self, kept_instructions: u64) -> WholeLaunch {
        let instructions = u128::from(self.launch_lines) * u128::from(kept_instructions);
        WholeLaunch {
            blocks: self.launch_blocks,
            warp_instructions: (instructions / u128::from(self.kept_lines.max(1))) as u64,
        }
    }
}

/// Writes the sampled blocks to `out`, as a grid of one row, unless they are the whole launch.
pub(super) fn cut(
    raw: &RawTrace,
    warps: NonZeroU64,
    out: &Path,
) -> Result<Option<Cut>, TracerError> {
    let path = raw.folder.join(&raw.name);
    let header = Trace::from_file(&path).open()?.header().clone();
    let kept = header.sampled_blocks(warps);
    let blocks = kept.end - kept.start;
    if blocks == header.blocks() {
        return Ok(None);
    }
    let mut out = BufWriter::new(File::create(out)?);
    let (mut lines, mut kept_lines) = (0, 0);
    for line in BufReader::new(File::open(&path)?).lines() {
        let line = line?;
        match place(&line, header.grid) {
            Some((block, rest)) => {
                lines += 1;
                if kept.contains(&block) {
                    kept_lines += 1;
                    writeln!(out, "{} 0 0 {rest}", block - kept.start)?;
                }
            }
            None if line.starts_with("-grid dim") => writeln!(out, "-grid dim = ({blocks},1,1)")?,
            None => writeln!(out, "{line}")?,
        }
    }
    out.flush()?;
    // The tracer writes its count as the launch ends, so a launch that was cut short has none.
    let counted = counted_lines(raw).ok_or(TracerError::Unfinished(header.kernel_name.clone()))?;
    Ok(Some(Cut {
        launch_blocks: header.blocks(),
        // The tracer's own count has 32 bits.
        launch_lines: counted.max(lines),
        kept_lines,
    }))
}

/// The block that a line of `x y z warp …` belongs to, counted with x fastest, and the rest of it.
fn place(line: &str, [width, height, _]: [u32; 3]) -> Option<(u64, &str)> {
    let mut fields = line.splitn(4, ' ');
    let mut number = || fields.next()?.parse::<u32>().ok().map(u64::from);
    let (x, y, z) = (number()?, number()?, number()?);
    let row = z * u64::from(height) + y;
    Some((row.checked_mul(width.into())? + x, fields.next()?))
}

/// `total_insts`, the last column but one of the launch's row in the tracer's `stats` file.
fn counted_lines(raw: &RawTrace) -> Option<u64> {
    let files = fs::read_dir(&raw.folder).ok()?.flatten();
    let mut tables = files.filter(|file| file.file_name().to_string_lossy().starts_with("stats"));
    tables.find_map(|table| {
        let text = fs::read_to_string(table.path()).ok()?;
        let row = text.lines().find(|row| row.starts_with(&raw.name))?;
        let mut cells = row.rsplit(',').map(|cell| cell.trim().parse::<i64>().ok());
        let (_reported, total) = (cells.next()??, cells.next()??);
        Some(total.try_into().unwrap_or_default())
    })
}
