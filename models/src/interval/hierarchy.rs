//! The sampled requests run through one GPU's caches, from cold.
//!
//! Blocks go round the SMs in waves. The warps of a wave advance together, epoch by epoch.

use super::cache::{Cache, Level, Line};
use super::digest::{Code, Digest};
use super::footprint::LINE_BYTES;
use super::machine::Machine;
use super::opcode::{Access, Direction, Kind};
use super::sample::Touch;
use crate::counters::{Counter, Counters};
use crate::work::SECTOR_BYTES;

/// What becomes of one site's requests, on average.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Outcome {
    /// The shares of its lines and of its sectors that go on to L2.
    pub lines_to_l2: f64,
    pub sectors_to_l2: f64,
    /// Sectors read from DRAM, and written back to it, for each sector asked for.
    pub dram_reads: f64,
    pub dram_writes: f64,
    /// The share of its reads from DRAM whose line's other half is read with it, as by the block
    /// with the next tile. Those are not scattered, however far apart one warp's lines are.
    pub completed: f64,
    /// The share of its sectors that it writes while L2 has nothing of them.
    write_misses: f64,
    /// The shares of its executions that wait for each [`Level`]. A warp's data returns in order,
    /// so that is the farthest level that it has asked since it last waited.
    pub waits_for: [f64; 4],
}

#[derive(Debug, Clone, Copy, Default)]
struct Counts {
    lines: u32,
    sectors: u32,
    lines_to_l2: u32,
    sectors_to_l2: u32,
    dram_reads: u32,
    dram_writes: u32,
    write_misses: u32,
    fetches: u32,
    /// Fetches of a line whose other half is on its way.
    second_fetches: u32,
    waits_for: [u32; 4],
}

/// The outcome of each site, by its id.
pub(super) fn simulate(digest: &Digest, machine: &Machine) -> Vec<Outcome> {
    let sample = &digest.sample;
    let warps_per_block = digest.header.block_shape().warps();
    let wave = |touch: &Touch| touch.warp / warps_per_block / machine.sms / machine.blocks_per_sm;
    let sm = |touch: &Touch| (touch.warp / warps_per_block % machine.sms) as usize;
    let mut caches = Caches::new(machine, sample.halvings, sample.touches.iter().map(sm));
    let mut all_counts = vec![Counts::default(); digest.code.len()];
    for in_wave in sample
        .touches
        .chunk_by(|a, b| a.warp == b.warp || wave(a) == wave(b))
    {
        // What one warp asks for before it has to wait.
        let mut bursts: Vec<_> = in_wave
            .chunk_by(|a, b| (a.warp, a.epoch) == (b.warp, b.epoch))
            .collect();
        bursts.sort_by_key(|burst| burst[0].epoch);
        for round in bursts.chunk_by(|a, b| a[0].epoch == b[0].epoch) {
            caches.round += 1;
            for burst in round {
                caches.serve(sm(&burst[0]), burst, &digest.code, &mut all_counts);
            }
        }
    }
    let sampled_share = sample
        .is_whole()
        .then(|| 0.5f64.powi(sample.halvings as i32));
    let sites = all_counts.iter().zip(&digest.code);
    let mut outcomes: Vec<_> = sites
        .map(|(counts, code)| counts.outcome(code, sampled_share))
        .collect();
    complete_partial_writes(digest, &mut outcomes);
    outcomes
}

/// The hit rates and DRAM's traffic. A store misses in L1, which writes through, and hits in L2.
pub(super) fn counters(digest: &Digest, outcomes: &[Outcome]) -> Counters {
    let sectors = |share: fn(&Outcome) -> f64| sectors(digest, outcomes, share);
    let (to_l2, read) = (sectors(|o| o.sectors_to_l2), sectors(|o| o.dram_reads));
    let hits = |misses: f64, of: f64| 100.0 * (1.0 - misses.min(of) / of);
    let moved = read + sectors(|o| o.dram_writes);
    (Counters::default().with(Counter::DramBytes, moved * SECTOR_BYTES))
        .with(Counter::L1HitPercent, hits(to_l2, sectors(|_| 1.0)))
        .with(Counter::L2HitPercent, hits(read, to_l2))
}

/// A `share` of each site's sectors, summed over the launch.
pub(super) fn sectors(digest: &Digest, outcomes: &[Outcome], share: fn(&Outcome) -> f64) -> f64 {
    let sites = digest.code.iter().zip(outcomes);
    let shares = sites.map(|(code, outcome)| code.sectors as f64 * share(outcome));
    shares.sum()
}

/// A sector that no later store fills up is read from DRAM, merged and written back, since its
/// error-correcting code covers all of it. The launch's stores can fill only so many sectors.
fn complete_partial_writes(digest: &Digest, outcomes: &mut [Outcome]) {
    let missed = sectors(digest, outcomes, |outcome| outcome.write_misses);
    let filled = digest.stored_bytes as f64 / SECTOR_BYTES;
    let partial = (missed - filled).max(0.0) / missed.max(1.0);
    for outcome in outcomes {
        let merged = partial * outcome.write_misses;
        outcome.dram_reads += merged;
        outcome.dram_writes = outcome.dram_writes.max(merged);
    }
}

impl Counts {
    /// A few hot lines can take most of a site's requests, in the sample or out of it. They hardly
    /// miss, so misses are set against the requests expected in the sample where that is known.
    fn outcome(&self, code: &Code, sampled_share: Option<f64>) -> Outcome {
        let expected = |all: u64, sampled: u32| {
            sampled_share
                .map_or(sampled.into(), |share| all as f64 * share)
                .max(1.0)
        };
        let (lines, sectors) = (
            expected(code.lines, self.lines),
            expected(code.sectors, self.sectors),
        );
        let leaves_sm = matches!(code.operation.kind, Kind::Memory(access) if !stops_in_l1(access));
        let to_l2 = |misses: u32, of: f64| {
            if leaves_sm {
                1.0
            } else {
                (f64::from(misses) / of).min(1.0)
            }
        };
        let executions: u32 = self.waits_for.iter().sum();
        Outcome {
            lines_to_l2: to_l2(self.lines_to_l2, lines),
            sectors_to_l2: to_l2(self.sectors_to_l2, sectors),
            dram_reads: f64::from(self.dram_reads) / sectors,
            dram_writes: f64::from(self.dram_writes) / sectors,
            completed: (2.0 * f64::from(self.second_fetches) / f64::from(self.fetches.max(1)))
                .min(1.0),
            write_misses: (f64::from(self.write_misses) / sectors).min(1.0),
            waits_for: match executions {
                0 if leaves_sm => [0.0, 1.0, 0.0, 0.0],
                0 => [1.0, 0.0, 0.0, 0.0],
                _ => self
                    .waits_for
                    .map(|count| f64::from(count) / f64::from(executions)),
            },
        }
    }
}

fn stops_in_l1(access: Access) -> bool {
    access.direction == Direction::Load && !access.bypasses_l1
}

/// A write-through L1 for each SM, and a write-back L2 in partitions. Each line has its home in one
/// partition; another keeps a copy of what its own SMs read or write.
struct Caches {
    l1: Vec<Cache>,
    l2: Vec<Cache>,
    halvings: u32,
    round: u32,
}

impl Caches {
    fn new(machine: &Machine, halvings: u32, sms_asking: impl Iterator<Item = usize>) -> Self {
        let mut requests = vec![0; machine.sms as usize];
        sms_asking.for_each(|sm| requests[sm] += 1);
        let lines = |bytes: f64| bytes / (LINE_BYTES << halvings) as f64;
        let partitions = machine.p.l2_partitions;
        let l2_lines = lines(machine.p.l2_mib * f64::from(1 << 20)) / f64::from(partitions);
        let l2_requests = 2 * requests.iter().sum::<usize>() / partitions as usize;
        Self {
            l1: requests
                .iter()
                .map(|&count| Cache::new(lines(machine.l1_bytes), count))
                .collect(),
            l2: (0..partitions)
                .map(|_| Cache::new(l2_lines, l2_requests))
                .collect(),
            halvings,
            round: 0,
        }
    }

    fn serve(&mut self, sm: usize, burst: &[Touch], code: &[Code], all_counts: &mut [Counts]) {
        let mut farthest = Level::L1;
        for requests in burst.chunk_by(|a, b| a.site == b.site) {
            let site = requests[0].site as usize;
            if let Kind::Memory(access) = code[site].operation.kind {
                for touch in requests {
                    farthest = farthest.max(self.request(sm, touch, access, &mut all_counts[site]));
                }
                all_counts[site].waits_for[farthest as usize] += 1;
            }
        }
    }

    /// Serves one request, and tells how far away the data is that the warp may wait for.
    fn request(&mut self, sm: usize, touch: &Touch, access: Access, counts: &mut Counts) -> Level {
        // The sample's lines all start with zeros, which must not choose the set.
        let key = touch.line << self.halvings;
        counts.lines += 1;
        counts.sectors += touch.sectors.count_ones();
        if access.direction == Direction::Store && !access.bypasses_l1 {
            self.l1[sm].line(key).0.valid |= touch.sectors;
        }
        let mut l2 = L2 {
            own: sm % self.l2.len(),
            // Squaring keeps the choice of a home apart from that of a set.
            home: (key.wrapping_mul(key | 1) >> 40) as usize % self.l2.len(),
            partitions: &mut self.l2,
            round: self.round,
            key,
            counts,
        };
        match access.direction {
            Direction::Load if access.bypasses_l1 => l2.read(touch.sectors),
            Direction::Load => {
                let (line, _) = self.l1[sm].line(key);
                let missing = touch.sectors & !line.valid;
                if missing != 0 {
                    l2.counts.lines_to_l2 += 1;
                    l2.counts.sectors_to_l2 += missing.count_ones();
                    line.fill(missing, self.round, l2.read(missing));
                }
                line.distance(self.round, Level::L1)
            }
            Direction::Store => {
                l2.write(touch.sectors);
                Level::L1
            }
            Direction::Atomic => {
                let level = l2.read_home(touch.sectors);
                l2.write(touch.sectors);
                level
            }
        }
    }
}

/// One line's way through L2.
struct L2<'a> {
    partitions: &'a mut [Cache],
    own: usize,
    home: usize,
    round: u32,
    key: u64,
    counts: &'a mut Counts,
}

impl L2<'_> {
    fn line(&mut self, partition: usize) -> &mut Line {
        let (line, written_back) = self.partitions[partition].line(self.key);
        self.counts.dram_writes += written_back;
        line
    }

    fn read(&mut self, sectors: u8) -> Level {
        let round = self.round;
        if self.own == self.home {
            return self.read_home(sectors);
        }
        let missing = sectors & !self.line(self.own).valid;
        if missing != 0 {
            let source = self.read_home(missing);
            self.line(self.own).fill(missing, round, source);
        }
        self.line(self.own).distance(round, Level::L2)
    }

    fn read_home(&mut self, sectors: u8) -> Level {
        let round = self.round;
        let level = if self.own == self.home {
            Level::L2
        } else {
            Level::FarL2
        };
        let line = self.line(self.home);
        let missing = sectors & !line.valid;
        // DRAM is read 64 bytes at a time: both sectors of a pair.
        let fetched = (missing | (missing & 0b0101) << 1 | (missing & 0b1010) >> 1) & !line.valid;
        let is_second = fetched != 0 && line.is_filling(round);
        if fetched != 0 {
            line.fill(fetched, round, Level::Dram);
        }
        let level = line.distance(round, level);
        self.counts.dram_reads += fetched.count_ones();
        self.counts.fetches += u32::from(fetched != 0);
        self.counts.second_fetches += u32::from(is_second);
        level
    }

    fn write(&mut self, sectors: u8) {
        if self.own != self.home {
            self.line(self.own).valid |= sectors;
        }
        let line = self.line(self.home);
        let missing = sectors & !line.valid;
        line.valid |= sectors;
        line.dirty |= sectors;
        self.counts.write_misses += missing.count_ones();
    }
}
