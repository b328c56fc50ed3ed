//! A representative warp cut into intervals.
//!
//! An interval is a run of instructions that a warp issues with no event between them whose time
//! depends on other warps. It may start by waiting for earlier transfers and by starting a new
//! one, and it may end at a barrier. Latencies that never change are resolved here, once.

use super::clusters::{Representative, Step};
use super::digest::Digest;
use super::machine::{
    BRANCH_CYCLES, JUMP_CYCLES, Machine, OTHER_PIPE_CYCLES, PREDICATE_LATENCY_CYCLES,
};
use super::memory::{Demands, Memory, Unit};
use super::opcode::{Direction, Kind, Operation, Pipe};
use super::registers::RegisterFile;

/// Longer runs are cut, so that the warps of a sub-core take turns.
const MAX_INSTRUCTIONS: f32 = 32.0;

const INSTRUCTION_BYTES: u32 = 16;

/// A warp's transfers complete in order within each of two queues: shared memory, and the rest.
pub(super) const QUEUES: usize = 2;
const SHARED_QUEUE: usize = 0;
const GLOBAL_QUEUE: usize = 1;

/// How many of a queue's latest transfers can be told apart when waiting.
pub(super) const QUEUE_LENGTH: usize = 64;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Interval {
    /// For each queue that the interval waits for, how many later transfers may stay in flight.
    pub waits: [Option<u8>; QUEUES],
    pub transfer: Option<Transfer>,
    pub instructions: f32,
    /// For which they hold the scheduler.
    pub issue_cycles: f32,
    /// The interval's length if the warp had its sub-core to itself.
    pub solo_cycles: f32,
    /// The part of that spent waiting for a pipe that the warp itself keeps busy.
    pub pipe_wait_cycles: f32,
    pub pipe_cycles: [f32; Pipe::COUNT],
    pub ends_at_barrier: bool,
}

/// One instruction's way through the load/store path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Transfer {
    pub queue: u8,
    pub latency_cycles: f32,
    pub demands: [f32; Unit::COUNT],
}

/// A representative warp on one GPU.
#[derive(Debug)]
pub(super) struct Timeline {
    pub intervals: Vec<Interval>,
    /// The intervals of the whole warp: more than are kept, if it is very long.
    pub length: f64,
    /// The whole warp's time on an idle GPU, and its demands.
    pub solo_cycles: f64,
    pub issue_cycles: f64,
    pub demands: Demands,
}

impl Timeline {
    pub(super) fn of(
        warp: &Representative,
        digest: &Digest,
        machine: &Machine,
        memory: &Memory,
    ) -> Self {
        let mut cutter = Cutter::new(machine, memory);
        for (index, &step) in warp.steps.iter().enumerate() {
            let code = &digest.code[step.site as usize];
            let next_pc = warp
                .steps
                .get(index + 1)
                .map(|next| digest.code[next.site as usize].pc);
            let jumps = next_pc.is_some_and(|pc| pc != code.pc.wrapping_add(INSTRUCTION_BYTES));
            cutter.issue(step, &code.operation, jumps);
        }
        cutter.cut(cutter.next_issue);
        let repeats = warp.features.instructions as f64 / warp.steps.len() as f64;
        let pipe_cycles = |pipe: usize| {
            cutter
                .intervals
                .iter()
                .map(|i| f64::from(i.pipe_cycles[pipe]))
                .sum()
        };
        Self {
            length: cutter.intervals.len() as f64 * repeats,
            solo_cycles: (cutter.next_issue + cutter.transfer_wait_cycles) * repeats,
            issue_cycles: (0..Pipe::COUNT)
                .map(pipe_cycles)
                .fold(warp.steps.len() as f64, f64::max)
                * repeats,
            demands: cutter.demands.map(|cycles| cycles * repeats),
            intervals: cutter.intervals,
        }
    }
}

/// The transfers that a warp has started in one queue, counted from 1.
#[derive(Default, Clone, Copy)]
struct Queue {
    started: usize,
    awaited: usize,
    /// When the last would complete on an idle GPU.
    solo_done: f64,
}

/// Issues a warp's steps in order on an idle sub-core, as if transfers took no time.
struct Cutter<'a> {
    machine: &'a Machine,
    memory: &'a Memory<'a>,
    intervals: Vec<Interval>,
    open: Interval,
    opened_at: f64,
    next_issue: f64,
    registers: RegisterFile<'a>,
    /// When each register's value is ready, and the pipe that it comes from.
    ready_at: [(f64, Option<Pipe>); 256],
    predicate_ready_at: f64,
    pipe_free_at: [f64; Pipe::COUNT],
    /// The queue and the number of the transfer that last wrote each register.
    loaded_by: [(usize, usize); 256],
    queues: [Queue; QUEUES],
    /// The last transfer of each group of asynchronous copies.
    copy_groups: Vec<usize>,
    after_fence: bool,
    /// The lines that the warp has loaded since it last waited for any.
    burst_lines: u32,
    transfer_wait_cycles: f64,
    demands: Demands,
}

impl<'a> Cutter<'a> {
    fn new(machine: &'a Machine, memory: &'a Memory) -> Self {
        Self {
            machine,
            memory,
            intervals: Vec::new(),
            open: Interval::default(),
            opened_at: 0.0,
            next_issue: 0.0,
            registers: RegisterFile::default(),
            ready_at: [(0.0, None); 256],
            predicate_ready_at: 0.0,
            pipe_free_at: [0.0; Pipe::COUNT],
            loaded_by: [(0, 0); 256],
            queues: Default::default(),
            copy_groups: Vec::new(),
            after_fence: false,
            burst_lines: 0,
            transfer_wait_cycles: 0.0,
            demands: Demands::default(),
        }
    }

    fn issue(&mut self, step: Step, operation: &'a Operation, jumps: bool) {
        let kind = operation.kind;
        let (pipe, latency) = self.machine.execution(kind);
        let operands_at = self.operands_ready_at(operation, pipe.map(|(pipe, _)| pipe));
        let now = pipe.map_or(operands_at, |(pipe, _)| {
            operands_at.max(self.pipe_free_at[pipe as usize])
        });
        self.open.pipe_wait_cycles += (now - operands_at) as f32;

        let waits = self.waits(step, operation, now);
        let transfers = step.active
            && matches!(
                kind,
                Kind::Memory(_) | Kind::Shuffle | Kind::Texture | Kind::Fence
            );
        let is_full = self.open.ends_at_barrier || self.open.instructions >= MAX_INSTRUCTIONS;
        if transfers || is_full || waits != [None; QUEUES] {
            self.cut(now);
            self.open.waits = waits;
        }
        if waits[GLOBAL_QUEUE].is_some() {
            self.burst_lines = 0;
        }
        self.open.instructions += 1.0;
        self.open.issue_cycles += self.registers.issue_cycles(&operation.reads);
        self.open.ends_at_barrier = step.active && kind == Kind::Barrier;
        if let Some((pipe, cycles)) = pipe {
            self.occupy(pipe, cycles, now);
        }
        let source = if transfers {
            self.start_transfer(step, kind, now)
        } else {
            (0, 0)
        };
        for &register in &operation.writes {
            self.ready_at[usize::from(register)] = (now + latency, pipe.map(|(pipe, _)| pipe));
            if step.active {
                self.loaded_by[usize::from(register)] = source;
            }
        }
        if operation.sets_predicate {
            self.predicate_ready_at = now + latency.max(PREDICATE_LATENCY_CYCLES);
        }
        if kind == Kind::CommitCopies {
            self.copy_groups.push(self.queues[GLOBAL_QUEUE].started);
        }
        self.next_issue = now
            + match kind {
                Kind::Branch if jumps => JUMP_CYCLES,
                Kind::Branch => BRANCH_CYCLES,
                _ => 1.0,
            };
    }

    fn operands_ready_at(&self, operation: &Operation, pipe: Option<Pipe>) -> f64 {
        let registers = operation.reads.iter().map(|&register| {
            let (at, from) = self.ready_at[usize::from(register)];
            at + f64::from(from.is_some() && from != pipe) * OTHER_PIPE_CYCLES
        });
        let ready_at = registers.fold(self.next_issue, f64::max);
        match operation.kind {
            Kind::Branch => ready_at.max(self.predicate_ready_at),
            _ => ready_at,
        }
    }

    /// The transfers that a step needs and that the warp has not yet waited for.
    fn waits(&mut self, step: Step, operation: &Operation, now: f64) -> [Option<u8>; QUEUES] {
        let mut needed = [0; QUEUES];
        for &register in &operation.reads {
            let (queue, number) = self.loaded_by[usize::from(register)];
            needed[queue] = needed[queue].max(number);
        }
        match operation.kind {
            Kind::AwaitCopies => {
                let group = self.copy_groups.iter().rev().nth(step.immediate.into());
                needed[GLOBAL_QUEUE] = group.copied().unwrap_or(0);
            }
            // A barrier goes the same way as shared memory's traffic, and so comes after it.
            Kind::Barrier => needed[SHARED_QUEUE] = self.queues[SHARED_QUEUE].started,
            _ => {}
        }
        if std::mem::replace(&mut self.after_fence, operation.kind == Kind::Fence) {
            needed[GLOBAL_QUEUE] = self.queues[GLOBAL_QUEUE].started;
        }
        std::array::from_fn(|index| {
            let queue = &mut self.queues[index];
            (needed[index] > queue.awaited).then(|| {
                queue.awaited = needed[index];
                let later = queue.started - queue.awaited;
                if later == 0 {
                    self.transfer_wait_cycles =
                        self.transfer_wait_cycles.max(queue.solo_done - now);
                }
                later.min(QUEUE_LENGTH - 1) as u8
            })
        })
    }

    fn occupy(&mut self, pipe: Pipe, cycles: f64, now: f64) {
        self.pipe_free_at[pipe as usize] = now + cycles;
        self.open.pipe_cycles[pipe as usize] += cycles as f32;
        if pipe == Pipe::Multiplier {
            let p = &self.machine.p;
            let share_of_fp32 = (p.int_lanes / p.fp32_lanes).min(1.0);
            self.open.pipe_cycles[Pipe::Fp32 as usize] += (cycles * share_of_fp32) as f32;
        }
    }

    fn start_transfer(&mut self, step: Step, kind: Kind, now: f64) -> (usize, usize) {
        if step.lines > 0
            && !matches!(kind, Kind::Memory(access) if access.direction == Direction::Store)
        {
            self.burst_lines = self.burst_lines.saturating_add(step.lines.into());
        }
        let (latency_cycles, demands) = self.memory.transfer(step, self.burst_lines);
        let is_global = step.lines > 0 || matches!(kind, Kind::Texture | Kind::Fence);
        let index = if is_global {
            GLOBAL_QUEUE
        } else {
            SHARED_QUEUE
        };
        let queue = &mut self.queues[index];
        queue.started += 1;
        queue.solo_done = queue
            .solo_done
            .max(now + self.transfer_wait_cycles + latency_cycles);
        for (total, cycles) in self.demands.iter_mut().zip(demands) {
            *total += cycles;
        }
        self.open.transfer = Some(Transfer {
            queue: index as u8,
            latency_cycles: latency_cycles as f32,
            demands: demands.map(|cycles| cycles as f32),
        });
        (index, queue.started)
    }

    /// Ends the open interval where the next instruction issues.
    fn cut(&mut self, now: f64) {
        if self.open.instructions > 0.0 {
            self.open.solo_cycles = (now - self.opened_at) as f32;
            self.intervals.push(std::mem::take(&mut self.open));
        }
        self.opened_at = now;
    }
}
