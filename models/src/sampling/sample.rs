//! What one pass over a sample shows of its blocks.

use std::collections::{HashMap, HashSet};

use crate::trace::{Header, Record, Trace, TraceError, WholeLaunch};

const LINE_BYTES: u64 = 128;
const LINE_MIB: f64 = LINE_BYTES as f64 / (1 << 20) as f64;
const WORD_BYTES: u32 = 4;
/// These do not reach L2.
const IN_SM: [&str; 6] = ["LDS", "STS", "ATOMS", "LDSM", "STSM", "LDC"];
/// A warp has a line for each word of a thread's local memory.
const LOCAL: [&str; 2] = ["LDL", "STL"];
const ATOMICS: [&str; 4] = ["ATOM", "ATOMG", "RED", "REDG"];

/// A trace that holds some neighbouring blocks of a launch.
#[derive(Debug)]
pub struct Sample {
    trace: Trace,
    header: Header,
    launch: WholeLaunch,
    /// Of the first 0, 1, 2… blocks.
    totals: Vec<Totals>,
    local_words: usize,
}

#[derive(Debug, Clone, Copy, Default)]
struct Totals {
    warp_instructions: u64,
    distinct_lines: u64,
    /// The warp instructions with an atomic on the line that has the most.
    hottest_line: u64,
}

impl Sample {
    /// Reads a trace through if it is a sample, and else only its header.
    ///
    /// # Errors
    /// If the trace cannot be read, or holds more than its header says that the launch had.
    pub fn of(trace: &Trace) -> Result<Option<Self>, TraceError> {
        let mut reader = trace.open()?;
        let header = reader.header().clone();
        let Some(launch) = header.sample_of else {
            return Ok(None);
        };
        let (mut lines, mut atomics) = (HashSet::new(), HashMap::<u64, u64>::new());
        let (mut totals, mut total, mut touched) = (Vec::new(), Totals::default(), Vec::new());
        let mut local = HashSet::new();
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Block(_) => totals.push(total),
                Record::Warp { instructions, .. } => total.warp_instructions += instructions,
                Record::Instruction(one) if one.addresses.is_empty() => {}
                Record::Instruction(one) if IN_SM.contains(&one.site.mnemonic()) => {}
                Record::Instruction(one) if LOCAL.contains(&one.site.mnemonic()) => {
                    let first = one.addresses[0] / u64::from(WORD_BYTES);
                    local
                        .extend((first..).take(one.site.width_bytes.div_ceil(WORD_BYTES) as usize));
                }
                Record::Instruction(one) => {
                    touched.clear();
                    touched.extend(one.addresses.iter().map(|address| address / LINE_BYTES));
                    touched.dedup();
                    lines.extend(touched.iter().copied());
                    total.distinct_lines = lines.len() as u64;
                    let is_atomic = ATOMICS.contains(&one.site.mnemonic());
                    for &line in touched.iter().filter(|_| is_atomic) {
                        let count = atomics.entry(line).or_default();
                        *count += 1;
                        total.hottest_line = total.hottest_line.max(*count);
                    }
                }
            }
        }
        totals.push(total);
        let is_part = totals.len() as u64 == header.blocks() + 1
            && header.blocks() <= launch.blocks
            && (1..=launch.warp_instructions).contains(&total.warp_instructions);
        if !is_part {
            let problem = "the sample's blocks do not agree with its `-launch blocks` and \
                           `-launch instructions`: trace the launch again";
            return Err(TraceError::new(trace.name(), None, problem));
        }
        Ok(Some(Self {
            trace: trace.clone(),
            header,
            launch,
            totals,
            local_words: local.len(),
        }))
    }

    pub(super) fn name(&self) -> &str {
        self.trace.name()
    }

    pub(super) fn header(&self) -> &Header {
        &self.header
    }

    pub(super) fn launch(&self) -> WholeLaunch {
        self.launch
    }

    /// Its first blocks, as a launch of their own.
    pub(super) fn first(&self, blocks: u64) -> Trace {
        self.trace.excerpt(&self.header, 0..blocks, None)
    }

    pub(super) fn warp_instructions(&self, blocks: u64) -> u64 {
        self.totals[blocks as usize].warp_instructions
    }

    /// A total as a line through the sample's middle and its end: its start, and a block's part.
    fn growth(&self, total: fn(&Totals) -> u64) -> (f64, f64) {
        let blocks = self.totals.len() - 1;
        let (half, all) = (total(&self.totals[blocks / 2]), total(&self.totals[blocks]));
        let each = (all - half) as f64 / (blocks - blocks / 2) as f64;
        ((all as f64 - each * blocks as f64).max(0.0), each)
    }

    /// The memory that all blocks share, and what each adds to it.
    pub(super) fn footprint_mib(&self) -> (f64, f64) {
        let (shared, each) = self.growth(|totals| totals.distinct_lines);
        (shared * LINE_MIB, each * LINE_MIB)
    }

    /// A block's local memory, which the next block in its place takes over.
    pub(super) fn local_mib(&self) -> f64 {
        self.local_words as f64 * f64::from(self.header.block_shape().warps()) * LINE_MIB
    }

    /// The launch's atomics on its busiest line.
    pub(super) fn hot_spot_atomics(&self) -> f64 {
        let (start, each) = self.growth(|totals| totals.hottest_line);
        start + each * self.launch.blocks as f64
    }
}
