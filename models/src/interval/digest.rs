//! The one pass over a trace, which keeps what any GPU's prediction needs in bounded memory.

use super::clusters::{Clusters, Features, MAX_STEPS_PER_WARP, Step};
use super::footprint::Footprint;
use super::opcode::{Access, Direction, Kind, Operation, Pipe};
use super::sample::{Sample, Touch, scatter};
use crate::trace::{Header, Instruction, Record, Trace, TraceError};

/// Lines are counted in this many groups, which a target then deals out to its L2 slices.
const LINE_GROUPS: usize = 4096;

/// A warp that never waits for memory is still held up after about this many accesses.
const MAX_ACCESSES_PER_EPOCH: u32 = 16;

/// Local memory belongs to a place for a warp on the GPU, and later warps reuse it. This is about
/// as many places as the largest GPUs have.
pub(super) const LOCAL_FRAMES: u64 = 8192;

/// A site, with what all its executions asked of the caches.
#[derive(Debug)]
pub(super) struct Code {
    pub operation: Operation,
    pub pc: u32,
    pub lines: u64,
    pub scattered_lines: u64,
    pub sectors: u64,
    pub packets: u64,
    /// Whether it reaches into another block's shared memory.
    pub is_remote: bool,
}

#[derive(Debug)]
pub(super) struct Digest {
    pub header: Header,
    /// By the site's id.
    pub code: Vec<Code>,
    pub clusters: Clusters,
    pub sample: Sample,
    /// Atomics' packets by group of lines.
    pub atomic_packets: Vec<u64>,
    /// What all threads store beyond shared memory.
    pub stored_bytes: u64,
    pub warp_instructions: u64,
    local_frames: u64,
}

/// The warp that is being read.
struct Warp {
    index: u32,
    /// Its number in the trace, and its place in the grid.
    position: u64,
    place: u64,
    features: Features,
    /// The epoch after which each register's load has arrived.
    loaded_after: [u64; 256],
    accesses_in_epoch: u32,
}

impl Digest {
    /// The warps take turns at `local_frames` frames of local memory.
    pub(super) fn of(trace: &Trace, local_frames: u64) -> Result<Self, TraceError> {
        let mut reader = trace.open()?;
        let warps_per_block = reader.header().block_shape().warps();
        let mut digest = Self {
            header: reader.header().clone(),
            code: Vec::new(),
            clusters: Clusters::new(warps_per_block),
            sample: Sample::new(),
            atomic_packets: vec![0; LINE_GROUPS],
            stored_bytes: 0,
            warp_instructions: 0,
            local_frames,
        };
        let (mut steps, mut footprint) = (Vec::new(), Footprint::default());
        let (mut warp, mut length) = (Warp::new(0, 0, 0), 0);
        let (mut blocks, mut warps) = (0u64, 0u64);
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Block(_) => {
                    digest.clusters.start_block();
                    blocks += 1;
                }
                Record::Warp {
                    index,
                    instructions,
                } => {
                    let place = (blocks - 1) * u64::from(warps_per_block) + u64::from(index);
                    (warp, length) = (Warp::new(index, warps, place), instructions);
                    warps += 1;
                    digest.warp_instructions += instructions;
                    steps.clear();
                }
                Record::Instruction(instruction) => {
                    let step = digest.execute(&instruction, &mut warp, &mut footprint);
                    if steps.len() < MAX_STEPS_PER_WARP {
                        steps.push(step);
                    }
                    if warp.features.instructions == length {
                        digest
                            .clusters
                            .add_warp(warp.index, warp.position, warp.features, &steps);
                    }
                }
            }
        }
        Ok(digest)
    }

    #[inline]
    fn execute(
        &mut self,
        instruction: &Instruction,
        warp: &mut Warp,
        footprint: &mut Footprint,
    ) -> Step {
        let site = instruction.site;
        if site.id as usize == self.code.len() {
            self.code.push(Code {
                operation: Operation::decode(site),
                pc: site.pc,
                lines: 0,
                scattered_lines: 0,
                sectors: 0,
                packets: 0,
                is_remote: false,
            });
        }
        let operation = &self.code[site.id as usize].operation;
        let mut step = Step {
            site: site.id,
            immediate: instruction.immediate.clamp(0, u8::MAX.into()) as u8,
            active: instruction.mask != 0,
            ..Step::default()
        };
        warp.count(operation, step.active);
        if let Kind::Memory(access) = operation.kind {
            footprint.measure(
                access,
                instruction,
                &self.header,
                warp.place % self.local_frames,
            );
            if !footprint.requests.is_empty() {
                warp.start_access(operation);
                if access.direction == Direction::Store {
                    let threads = instruction.addresses.len() as u64;
                    self.stored_bytes += threads * u64::from(access.bytes_per_thread);
                }
            }
            let packets = self.book(access, site.id, warp, footprint);
            warp.features.passes += u64::from(footprint.passes);
            warp.features.packets += packets;
            let narrow = |count: u64| count.min(u16::MAX.into()) as u16;
            step.lines = narrow(footprint.requests.len() as u64);
            step.packets = narrow(packets);
            step.passes = narrow(footprint.passes.into());
        }
        step
    }

    /// Books an access's requests, and gives its packets.
    fn book(&mut self, access: Access, site: u32, warp: &Warp, footprint: &Footprint) -> u64 {
        let code = &mut self.code[site as usize];
        let mut packets = 0;
        for request in &footprint.requests {
            let line = scatter(request.line);
            code.lines += 1;
            code.sectors += u64::from(request.sectors.count_ones());
            packets += u64::from(request.packets);
            if access.direction == Direction::Atomic {
                let group = line >> (u64::BITS - LINE_GROUPS.ilog2());
                self.atomic_packets[group as usize] += u64::from(request.packets);
            }
            self.sample.offer(Touch {
                line,
                site,
                warp: warp.place.try_into().unwrap_or(u32::MAX),
                epoch: warp.features.epochs.try_into().unwrap_or(u32::MAX),
                sectors: request.sectors,
            });
        }
        code.packets += packets;
        code.is_remote |= footprint.is_remote;
        code.scattered_lines += footprint.scattered_lines();
        packets
    }
}

impl Warp {
    fn new(index: u32, position: u64, place: u64) -> Self {
        Self {
            index,
            position,
            place,
            features: Features::default(),
            loaded_after: [0; 256],
            accesses_in_epoch: 0,
        }
    }

    #[inline]
    fn count(&mut self, operation: &Operation, active: bool) {
        self.features.instructions += 1;
        match operation.kind {
            Kind::Matrix { .. }
            | Kind::WideConversion
            | Kind::Arithmetic {
                pipe: Pipe::Fp64 | Pipe::Sfu,
                ..
            } => self.features.slow_instructions += 1,
            Kind::Barrier if active => {
                let features = &mut self.features;
                features.barriers += 1;
                features.barrier_places = features
                    .barrier_places
                    .saturating_add(features.instructions);
            }
            _ => {}
        }
        if self.accesses_in_epoch > 0 {
            let in_flight =
                |&register: &u8| self.loaded_after[usize::from(register)] > self.features.epochs;
            let waits = matches!(operation.kind, Kind::AwaitCopies | Kind::Fence);
            if waits || operation.reads.iter().any(in_flight) {
                self.next_epoch();
            }
        }
    }

    fn start_access(&mut self, operation: &Operation) {
        if self.accesses_in_epoch == MAX_ACCESSES_PER_EPOCH {
            self.next_epoch();
        }
        self.accesses_in_epoch += 1;
        for &register in &operation.writes {
            self.loaded_after[usize::from(register)] = self.features.epochs + 1;
        }
    }

    fn next_epoch(&mut self) {
        self.features.epochs += 1;
        self.accesses_in_epoch = 0;
    }
}
