//! One SM's warps, timed interval by interval.
//!
//! Each issue port, pipe and unit on the way to memory serves intervals in the order in which they
//! become ready. An interval ends when its own dependences and all its units have let it through.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::clusters::Clusters;
use super::intervals::{Interval, QUEUE_LENGTH, QUEUES, Timeline, Transfer};
use super::machine::{BARRIER_CYCLES, BLOCK_TURNAROUND_CYCLES, Machine, QUEUE_CYCLES};
use super::memory::{Demands, Unit};
use super::opcode::Pipe;
use super::placement::Share;

/// Warps' cycles by what they went on.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Stack {
    /// One cycle for each instruction.
    pub base: f64,
    pub compute_data: f64,
    pub compute_structural: f64,
    pub memory_data: f64,
    pub memory_structural: f64,
    /// At a barrier, or done while the rest of the block is not.
    pub idle: f64,
}

/// How the timed part of an SM's work went.
#[derive(Debug, Clone, Copy)]
pub(super) struct Timing {
    pub cycles: f64,
    /// From each warp's start to its exit, summed.
    pub warp_cycles: f64,
    pub stack: Stack,
    /// The cycles for which each unit was busy; of issue ports and pipes, the busiest.
    pub issue_cycles: f64,
    pub pipe_cycles: [f64; Pipe::COUNT],
    pub unit_cycles: Demands,
}

#[derive(Debug, Clone, Copy, Default)]
struct Server {
    free_at: f64,
    busy_cycles: f64,
}

impl Server {
    /// When work that arrives `now` is done.
    fn serve(&mut self, now: f64, cycles: f64) -> f64 {
        if cycles == 0.0 {
            return now;
        }
        self.free_at = self.free_at.max(now) + cycles;
        self.busy_cycles += cycles;
        self.free_at
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct SubCore {
    issue: Server,
    pipes: [Server; Pipe::COUNT],
}

#[derive(Debug, Clone, Copy, Default)]
struct Completion {
    at: f64,
    /// How much later that is than on an idle GPU.
    queueing_cycles: f64,
}

#[derive(Clone)]
struct Warp<'a> {
    intervals: &'a [Interval],
    next: usize,
    intervals_left: u64,
    /// The latest transfers of each queue, in a ring, and how many there have been.
    completions: [[Completion; QUEUE_LENGTH]; QUEUES],
    transfers: [usize; QUEUES],
}

impl Warp<'_> {
    const IDLE: Self = Self {
        intervals: &[],
        next: 0,
        intervals_left: 0,
        completions: [[Completion {
            at: 0.0,
            queueing_cycles: 0.0,
        }; QUEUE_LENGTH]; QUEUES],
        transfers: [0; QUEUES],
    };

    /// The transfer that has `later` ones after it in `queue`.
    fn completion(&self, queue: usize, later: usize) -> Completion {
        let number = self.transfers[queue].checked_sub(later + 1);
        number.map_or_else(Completion::default, |number| {
            self.completions[queue][number % QUEUE_LENGTH]
        })
    }
}

/// A place for one block.
#[derive(Debug, Clone, Default)]
struct Place {
    running: usize,
    /// The warps at the barrier, and since when.
    at_barrier: Vec<(usize, f64)>,
    exits: Vec<f64>,
}

pub(super) struct Sm<'a> {
    machine: &'a Machine,
    clusters: &'a Clusters,
    timelines: &'a [Timeline],
    share: &'a Share,
    /// How much slower than alone each unit serves this SM, since other SMs use it too.
    slowdown: Demands,
    warps_per_block: usize,
    sub_cores: Vec<SubCore>,
    units: [Server; Unit::COUNT],
    places: Vec<Place>,
    warps: Vec<Warp<'a>>,
    /// Warps by the time at which they are ready. Times are not negative, so their bits sort.
    ready: BinaryHeap<Reverse<(u64, usize)>>,
    blocks_started: usize,
    end: f64,
    warp_cycles: f64,
    stack: Stack,
}

impl<'a> Sm<'a> {
    pub(super) fn new(
        machine: &'a Machine,
        clusters: &'a Clusters,
        timelines: &'a [Timeline],
        share: &'a Share,
        slowdown: Demands,
    ) -> Self {
        let places = share.blocks.len().min(machine.blocks_per_sm as usize);
        let warps_per_block = clusters.warps_per_block();
        Self {
            machine,
            clusters,
            timelines,
            share,
            slowdown,
            warps_per_block,
            sub_cores: vec![SubCore::default(); machine.p.schedulers_per_sm as usize],
            units: Default::default(),
            places: vec![Place::default(); places],
            warps: vec![Warp::IDLE; places * warps_per_block],
            ready: BinaryHeap::new(),
            blocks_started: 0,
            end: 0.0,
            warp_cycles: 0.0,
            stack: Stack::default(),
        }
    }

    pub(super) fn run(mut self) -> Timing {
        for place in 0..self.places.len() {
            self.start_block(place, 0.0);
        }
        while let Some(Reverse((now, warp))) = self.ready.pop() {
            self.run_interval(warp, f64::from_bits(now));
        }
        let busiest = |server: &dyn Fn(&SubCore) -> Server| {
            let cycles = self
                .sub_cores
                .iter()
                .map(|sub_core| server(sub_core).busy_cycles);
            cycles.fold(0.0, f64::max)
        };
        Timing {
            cycles: self.end,
            warp_cycles: self.warp_cycles,
            stack: self.stack,
            issue_cycles: busiest(&|sub_core| sub_core.issue),
            pipe_cycles: std::array::from_fn(|pipe| busiest(&|sub_core| sub_core.pipes[pipe])),
            unit_cycles: self.units.map(|unit| unit.busy_cycles),
        }
    }

    /// Starts the next block that has anything to run.
    fn start_block(&mut self, place: usize, free_at: f64) {
        let (clusters, timelines) = (self.clusters, self.timelines);
        // All SMs take their blocks from one distributor, in turn.
        let turn_cycles = self.machine.block_launch_cycles() * f64::from(self.machine.sms);
        while self.places[place].running == 0
            && let Some(&block) = self.share.blocks.get(self.blocks_started)
        {
            let now = free_at.max(self.blocks_started as f64 * turn_cycles * self.share.warp_share);
            self.blocks_started += 1;
            for (index, cluster) in clusters.warps_of(block) {
                let id = place * self.warps_per_block + index;
                let (warp, timeline) = (&mut self.warps[id], &timelines[cluster]);
                (warp.intervals, warp.next, warp.transfers) = (&timeline.intervals, 0, [0; QUEUES]);
                warp.intervals_left =
                    ((timeline.length * self.share.warp_share).round() as u64).max(1);
                self.places[place].running += 1;
                self.warp_cycles -= now;
                self.ready.push(Reverse((now.to_bits(), id)));
            }
        }
    }

    fn run_interval(&mut self, id: usize, now: f64) {
        let warp = &mut self.warps[id];
        let interval = &warp.intervals[warp.next];
        warp.next = (warp.next + 1) % warp.intervals.len();
        warp.intervals_left -= 1;

        let sub_cores = self.sub_cores.len();
        let sub_core = &mut self.sub_cores[id % sub_cores];
        let instructions = f64::from(interval.instructions);
        let solo_end = now + f64::from(interval.solo_cycles);
        let mut end = solo_end.max(sub_core.issue.serve(now, interval.issue_cycles.into()));
        for (pipe, &cycles) in sub_core.pipes.iter_mut().zip(&interval.pipe_cycles) {
            end = end.max(pipe.serve(now, cycles.into()));
        }
        let pipe_wait = f64::from(interval.pipe_wait_cycles);
        self.stack.base += instructions;
        self.stack.compute_data +=
            (f64::from(interval.solo_cycles) - instructions - pipe_wait).max(0.0);
        self.stack.compute_structural += pipe_wait + end - solo_end;

        if let Some(transfer) = &interval.transfer {
            let throttled = (self.start_transfer(id, transfer, now) - QUEUE_CYCLES - end).max(0.0);
            self.stack.memory_structural += throttled;
            end += throttled;
        }
        let place = id / self.warps_per_block;
        if self.warps[id].intervals_left == 0 {
            self.exit(id, end);
        } else if interval.ends_at_barrier {
            self.places[place].at_barrier.push((id, end));
        } else {
            return self.resume(id, end);
        }
        self.settle(place);
    }

    /// Sends a transfer on its way, and tells when the SM has got rid of it.
    fn start_transfer(&mut self, id: usize, transfer: &Transfer, now: f64) -> f64 {
        let (mut sent, mut served) = (now, now);
        for (index, unit) in self.units.iter_mut().enumerate() {
            let done = unit.serve(
                now,
                f64::from(transfer.demands[index]) * self.slowdown[index],
            );
            served = served.max(done);
            if index <= Unit::Outbound as usize {
                sent = served;
            }
        }
        let (warp, queue) = (&mut self.warps[id], usize::from(transfer.queue));
        // The unloaded latency includes the first cycle of service.
        let queueing_cycles = (served - now - 1.0).max(0.0);
        let own = Completion {
            at: now + queueing_cycles + f64::from(transfer.latency_cycles),
            queueing_cycles,
        };
        let previous = warp.completion(queue, 0);
        warp.completions[queue][warp.transfers[queue] % QUEUE_LENGTH] =
            if previous.at > own.at { previous } else { own };
        warp.transfers[queue] += 1;
        sent
    }

    /// Makes a warp ready for its next interval, once the transfers that this needs are complete.
    fn resume(&mut self, id: usize, mut now: f64) {
        let warp = &self.warps[id];
        for (queue, later) in warp.intervals[warp.next].waits.into_iter().enumerate() {
            if let Some(later) = later {
                now = self.stack.wait(now, warp.completion(queue, later.into()));
            }
        }
        self.ready.push(Reverse((now.to_bits(), id)));
    }

    fn exit(&mut self, id: usize, mut now: f64) {
        for queue in 0..QUEUES {
            now = self.stack.wait(now, self.warps[id].completion(queue, 0));
        }
        let place = &mut self.places[id / self.warps_per_block];
        place.running -= 1;
        place.exits.push(now);
        self.warp_cycles += now;
    }

    /// Opens the barrier or ends the block, if no warp of it is still on its way there.
    fn settle(&mut self, index: usize) {
        let place = &mut self.places[index];
        if place.running == 0 {
            let end = place.exits.iter().copied().fold(0.0, f64::max);
            self.stack.idle += place.exits.drain(..).map(|exit| end - exit).sum::<f64>();
            self.end = self.end.max(end);
            self.start_block(index, end + BLOCK_TURNAROUND_CYCLES * self.share.warp_share);
        } else if place.at_barrier.len() == place.running {
            let arrivals = place.at_barrier.iter().map(|&(_, since)| since);
            let open_at = arrivals.fold(0.0, f64::max) + BARRIER_CYCLES;
            while let Some((id, since)) = self.places[index].at_barrier.pop() {
                self.stack.idle += open_at - since;
                self.resume(id, open_at);
            }
        }
    }
}

impl Stack {
    /// Books a wait from `now` for a transfer, and tells when it ends.
    fn wait(&mut self, now: f64, transfer: Completion) -> f64 {
        let cycles = (transfer.at - now).max(0.0);
        let queueing = cycles.min(transfer.queueing_cycles);
        self.memory_structural += queueing;
        self.memory_data += cycles - queueing;
        now + cycles
    }
}
