//! A sectored, set-associative cache that replaces the least recently used line.

const WAYS: usize = 16;

/// Where data comes from, nearest first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    #[default]
    L1,
    L2,
    /// The other partition of L2.
    FarL2,
    Dram,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Line {
    tag: u64,
    /// One bit a sector.
    pub valid: u8,
    pub dirty: u8,
    /// The round of the last fill, and its source. A hit in the same round waits for that fill.
    filled_in: u32,
    filled_from: Level,
}

impl Line {
    pub(super) fn fill(&mut self, sectors: u8, round: u32, source: Level) {
        self.valid |= sectors;
        (self.filled_in, self.filled_from) = (round, source);
    }

    pub(super) fn is_filling(&self, round: u32) -> bool {
        self.filled_in == round
    }

    /// How far away the data of a hit is, in a cache at `level`.
    pub(super) fn distance(&self, round: u32, level: Level) -> Level {
        if self.is_filling(round) {
            level.max(self.filled_from)
        } else {
            level
        }
    }
}

pub(super) struct Cache {
    /// Set after set, the most recently used line of each first.
    lines: Vec<Line>,
    ways: usize,
}

impl Cache {
    /// A cache of about `lines` lines, which will be asked at most `requests` times.
    pub(super) fn new(lines: f64, requests: usize) -> Self {
        // Lines beyond twice the requests would stay empty.
        let lines = (lines.round() as usize).clamp(1, 2 * requests + WAYS);
        let sets = lines.div_ceil(WAYS);
        let ways = (lines + sets / 2) / sets;
        Self {
            lines: vec![Line::default(); sets * ways],
            ways,
        }
    }

    /// The line for `key`, empty if it was absent, and the dirty sectors that it displaced.
    /// The high bits of `key` choose the set.
    #[inline]
    pub(super) fn line(&mut self, key: u64) -> (&mut Line, u32) {
        let sets = (self.lines.len() / self.ways) as u64;
        let set = (((key >> 32) * sets) >> 32) as usize;
        let ways = &mut self.lines[set * self.ways..][..self.ways];
        // Each line passed moves back one place, until the wanted one or an empty one turns up.
        let mut moved = ways[0];
        for way in &mut ways[1..] {
            if moved.tag == key || moved.valid == 0 {
                break;
            }
            moved = std::mem::replace(way, moved);
        }
        let mut displaced = 0;
        if moved.tag != key {
            displaced = moved.dirty.count_ones();
            moved = Line {
                tag: key,
                ..Line::default()
            };
        }
        ways[0] = moved;
        (&mut ways[0], displaced)
    }
}
