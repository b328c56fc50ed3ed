//! What one warp's access touches: lines and sectors of the caches, and banks of the L1 array.

use super::opcode::{Access, Direction, Space};
use crate::trace::{Header, Instruction};

pub(super) const LINE_BYTES: u64 = 128;
const SECTOR_BYTES: u64 = 32;
const BANKS: usize = 32;
const WORD_BYTES: u64 = 4;

/// The L1 looks up this many lines in one pass.
const TAGS_PER_PASS: usize = 4;

/// The size of the windows through which generic addresses reach shared and local memory.
const WINDOW_BYTES: u64 = 1 << 24;
/// The blocks of a cluster have such a window each, one after another.
const CLUSTER_BLOCKS: u64 = 16;

/// Requests farther apart than this fall in different rows of DRAM.
const DRAM_ROW_BYTES: u64 = 2048;

/// The part of one line that an access touches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct WarpAccess {
    pub line: u64,
    /// One bit for each of the line's four sectors.
    pub sectors: u8,
    /// The sectors that travel: an atomic sends one again for each thread that repeats a word.
    pub packets: u8,
}

/// The footprint of the last access measured. It is reused to spare allocations.
#[derive(Debug, Default)]
pub(super) struct Footprint {
    /// Empty for shared memory.
    pub requests: Vec<WarpAccess>,
    /// Passes through the L1 array.
    pub passes: u32,
    /// Whether it is of another block's shared memory.
    pub is_remote: bool,
    sorted: Vec<u64>,
}

impl Footprint {
    /// `frame` numbers the warp's local memory.
    pub(super) fn measure(
        &mut self,
        access: Access,
        instruction: &Instruction,
        header: &Header,
        frame: u64,
    ) {
        self.requests.clear();
        (self.passes, self.is_remote) = (0, false);
        let addresses = instruction.addresses;
        let Some(&first) = addresses.first() else {
            return;
        };
        let window = |base: u64| (base != 0).then(|| first.wrapping_sub(base) / WINDOW_BYTES);
        let rank = window(header.shared_base).filter(|&rank| rank < CLUSTER_BLOCKS);
        let space = match access.space {
            Space::Generic if window(header.local_base) == Some(0) => Space::Local,
            Space::Generic if rank.is_some() => Space::Shared,
            space => space,
        };
        self.is_remote = space != access.space && space == Space::Shared && rank > Some(0);
        if space == Space::Shared {
            self.passes = bank_passes(access, addresses);
            return;
        }
        self.sorted.clear();
        let bytes = if space == Space::Local {
            self.interleave_local(access, instruction, frame);
            WORD_BYTES
        } else {
            self.sorted.extend_from_slice(addresses);
            access.bytes_per_thread.into()
        };
        self.coalesce(bytes, access.direction == Direction::Atomic);
        let data_passes = match space {
            _ if access.bulk => self.requests.len() as u32,
            Space::Local => access.registers.into(),
            _ => bank_passes(access, addresses),
        };
        self.passes = data_passes.max(self.requests.len().div_ceil(TAGS_PER_PASS) as u32);
    }

    /// The requests for at most half a line that have no other request in their row of DRAM.
    pub(crate) fn scattered_lines(&self) -> u64 {
        let pairs = self.requests.windows(2);
        let lone = pairs.filter(|pair| {
            pair[1].sectors.count_ones() <= 2
                && pair[1].line - pair[0].line > DRAM_ROW_BYTES / LINE_BYTES
        });
        lone.count() as u64
    }

    /// A warp's local memory holds the first word of all its threads, then the second, and so on.
    fn interleave_local(&mut self, access: Access, instruction: &Instruction, frame: u64) {
        let frame = (1 << 63) | (frame << 32);
        for word in 0..u64::from(access.registers) {
            let lanes = (0..32).filter(|lane| instruction.mask >> lane & 1 == 1);
            self.sorted
                .extend(lanes.zip(instruction.addresses).map(|(lane, address)| {
                    let row = address % WINDOW_BYTES / WORD_BYTES + word;
                    frame + row * LINE_BYTES + lane * WORD_BYTES
                }));
        }
    }

    fn coalesce(&mut self, bytes: u64, atomic: bool) {
        if !self.sorted.is_sorted() {
            self.sorted.sort_unstable();
        }
        // Accesses are aligned to their size, so none straddles a line.
        let span = (1u8 << bytes.div_ceil(SECTOR_BYTES)) - 1;
        let sector = |address: u64| address / SECTOR_BYTES;
        for in_line in self
            .sorted
            .chunk_by(|a, b| a / LINE_BYTES == b / LINE_BYTES)
        {
            let bits = in_line.iter().map(|&address| span << (sector(address) % 4));
            let sectors = bits.fold(0, |all, bit| all | bit) & 0xf;
            let packets = if atomic {
                let in_sectors = in_line.chunk_by(|&a, &b| sector(a) == sector(b));
                in_sectors
                    .map(most_repeats)
                    .sum::<usize>()
                    .min(u8::MAX.into()) as u8
            } else {
                sectors.count_ones() as u8
            };
            self.requests.push(WarpAccess {
                line: in_line[0] / LINE_BYTES,
                sectors,
                packets,
            });
        }
    }
}

fn most_repeats(sorted: &[u64]) -> usize {
    let runs = sorted.chunk_by(|a, b| a == b);
    runs.map(<[u64]>::len).max().unwrap_or(0)
}

/// The passes that the banks need. One pass serves as many threads as ask for 128 bytes together,
/// or twice as many if they read in pairs, and within it each bank serves one word.
fn bank_passes(access: Access, addresses: &[u64]) -> u32 {
    let bytes = u64::from(access.bytes_per_thread).max(WORD_BYTES);
    // `LDSM` takes the addresses of eight threads for each register that it fills.
    let used = u64::from(access.registers) * LINE_BYTES / bytes;
    let addresses = &addresses[..addresses.len().min(used as usize)];
    let paired = |distance: usize| {
        let partner = |index: usize| addresses.get(index ^ distance);
        (0..addresses.len())
            .all(|index| partner(index).is_none_or(|&other| other == addresses[index]))
    };
    let in_pairs =
        bytes > WORD_BYTES && access.direction == Direction::Load && (paired(1) || paired(2));
    let threads = (LINE_BYTES / bytes) << u32::from(in_pairs);
    let groups = addresses.chunks(threads as usize);
    groups
        .map(|group| conflict_degree(group, bytes, access.direction))
        .sum()
}

/// The most different words that one bank is asked for. Atomics on one word take turns too.
fn conflict_degree(group: &[u64], bytes: u64, direction: Direction) -> u32 {
    let atomic = direction == Direction::Atomic;
    let (low, high) = group.iter().fold((u64::MAX, 0), |(low, high), &at| {
        (low.min(at), high.max(at))
    });
    if !atomic && high - low <= LINE_BYTES - bytes {
        return 1;
    }
    // A wide access takes neighbouring banks together, so its first bank stands for them all.
    let mut words = [0; BANKS];
    let words = &mut words[..group.len()];
    for (word, address) in words.iter_mut().zip(group) {
        *word = address / WORD_BYTES;
    }
    words.sort_unstable();
    let mut per_bank = [0; BANKS];
    for same in words.chunk_by(|a, b| !atomic && a == b) {
        per_bank[same[0] as usize % BANKS] += 1;
    }
    per_bank.into_iter().max().unwrap_or(0)
}
