//! What each operation of a run waited for, and the run played again with other durations.

use super::breakdown::{Breakdown, Piece};
use super::waits::{self, Host, Wait};
use super::{Operation, Span, Timeline};

/// From the return of a launch to the start of its kernel on an idle GPU, at most.
const LAUNCH_LATENCY_NS: f64 = 5e3;
/// The pause between two queued launches, as in this project's traces from an H100. It is taken
/// for one that the recorded GPU had to wait for.
const QUEUED_GAP_NS: f64 = 2e3;
/// Bounds the search for an operation's predecessor among those that ran beside it.
const MAX_SIDE_BY_SIDE: usize = 128;

/// Where the host hardly matters, noise in the kernels' times would otherwise make it any speed.
const LEAST_HOST_PACE: f64 = 0.25;
const PACE_BISECTIONS: usize = 8;

/// An operation starts as soon as its stream, the operation before it and the host allow.
#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    /// Without the time for which it overlapped the one before it in its stream.
    pub duration_ns: f64,
    /// The last operation to end before it started, and the least pause after that one.
    after: Option<(usize, f64)>,
    /// When the host let it start, and how many of the host's waits came before its call.
    issued: Option<(f64, usize)>,
}

/// What a profiler adds to the run that it traces.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tracing {
    /// A graph's launch would have taken the host no longer than this. Traced, it takes longer
    /// with each node.
    graph_launch_ns: f64,
    /// The GPU's time to write down an operation of a graph.
    node_ns: f64,
}

impl Tracing {
    pub(super) const FREE: Self = Self {
        graph_launch_ns: f64::INFINITY,
        node_ns: 0.0,
    };
    /// From `scripts/unitsight/tracing_cost.py` on an H100. Every profiler that we read uses CUPTI.
    const CUPTI: Self = Self {
        graph_launch_ns: 12e3,
        node_ns: 160.0,
    };

    /// The part of the call of `operation` that tracing took.
    fn of_call(self, operation: &Operation) -> Option<Span> {
        let call = operation.call.filter(|_| operation.is_in_graph)?;
        let start_ns = call.start_ns + self.graph_launch_ns;
        (start_ns < call.end_ns).then_some(Span { start_ns, ..call })
    }
}

#[derive(Debug, Clone)]
pub(super) struct Dependencies {
    pub steps: Vec<Step>,
    /// In the order in which they end.
    waits: Vec<Wait>,
    start_ns: f64,
    /// Whether the run begins with a wait, as timed code does. Then it also ends with its last.
    is_between_waits: bool,
    /// The factor on the time of the host's own work.
    host_pace: f64,
}

impl Dependencies {
    /// Of the run as it would have been without `tracing`.
    pub(super) fn of(timeline: &Timeline, tracing: Tracing) -> Self {
        let operations = &timeline.operations;
        // A kernel may be started early, and then waits inside for the one before it.
        let mut streams_ns = vec![f64::NEG_INFINITY; streams(operations)];
        let trimmed = |operation: &Operation| {
            let free_ns = &mut streams_ns[operation.stream];
            let start_ns = operation.span.start_ns.max(*free_ns);
            *free_ns = operation.span.end_ns.max(start_ns);
            Span {
                start_ns,
                end_ns: *free_ns,
            }
        };
        let spans: Vec<_> = operations.iter().map(trimmed).collect();
        let end_ns = |index: usize| spans[index].end_ns;
        let mut by_end: Vec<_> = (0..operations.len()).collect();
        by_end.sort_by(|&a, &b| end_ns(a).total_cmp(&end_ns(b)));
        let ended = |ns: f64| &by_end[..by_end.partition_point(|&index| end_ns(index) <= ns)];

        let mut awaitable = by_end.clone();
        awaitable.retain(|&index| operations[index].ends_call);
        let mut waits = waits::of(timeline, |ns| {
            let last = awaitable[..awaitable.partition_point(|&one| end_ns(one) <= ns)].last();
            last.map(|&index| (index, end_ns(index)))
        });
        let spared = operations.iter().filter_map(|one| tracing.of_call(one));
        waits.extend(spared.map(|span| Wait {
            span,
            operation: None,
            lag_ns: 0.0,
        }));
        waits.sort_by(|a, b| a.span.end_ns.total_cmp(&b.span.end_ns));

        let step = |(index, operation): (usize, &Operation)| {
            let start_ns = spans[index].start_ns;
            let nearest = ended(start_ns).iter().rev().take(MAX_SIDE_BY_SIDE);
            let before = nearest.copied().find(|&before| before < index);
            let ready_ns = before.map_or(f64::NEG_INFINITY, end_ns);
            // Where nothing tells when it was launched, it keeps its place.
            let call = operation.call.or(before.is_none().then_some(Span {
                start_ns,
                end_ns: start_ns,
            }));
            let is_late = call.is_some_and(|call| call.end_ns + LAUNCH_LATENCY_NS > ready_ns);
            let gap_ns = (start_ns - ready_ns).min(if is_late {
                QUEUED_GAP_NS
            } else {
                f64::INFINITY
            });
            let issued = |call: Span| {
                let called_ns = call.start_ns.min(operation.span.start_ns);
                let issued_ns = match tracing.of_call(operation) {
                    Some(spared) => spared.start_ns + LAUNCH_LATENCY_NS,
                    None if is_late => start_ns,
                    None => call.end_ns + LAUNCH_LATENCY_NS,
                };
                let before = waits.partition_point(|wait| wait.span.end_ns <= called_ns);
                (issued_ns, before)
            };
            // What tracing adds comes out of the gap, as far as that goes.
            let added_ns = if operation.is_in_graph && before.is_some() {
                tracing.node_ns
            } else {
                0.0
            };
            Step {
                duration_ns: (spans[index].duration_ns() - (added_ns - gap_ns).max(0.0)).max(0.0),
                after: before.map(|before| (before, (gap_ns - added_ns).max(0.0))),
                issued: call.map(issued),
            }
        };
        let begun_ns = |operation: &Operation| {
            operation
                .call
                .unwrap_or(operation.span)
                .start_ns
                .min(operation.span.start_ns)
        };
        let launched_ns = operations.first().map_or(0.0, begun_ns);
        let first_wait = (timeline.waits.first()).filter(|wait| wait.end_ns < launched_ns);
        Self {
            steps: operations.iter().enumerate().map(step).collect(),
            waits,
            start_ns: first_wait.map_or(launched_ns, |wait| wait.end_ns),
            is_between_waits: first_wait.is_some(),
            host_pace: 1.0,
        }
    }

    /// Of the run as it is with no profiler. Tracing also slows the host by an unknown factor, which
    /// only the time of an untraced run can tell.
    pub(super) fn untraced(timeline: &Timeline) -> Self {
        let mut run = Self::of(timeline, Tracing::CUPTI);
        let Some(untraced_ns) = timeline.untraced_ns else {
            return run;
        };
        let (mut least, mut most) = (LEAST_HOST_PACE, 1.0);
        for _ in 0..PACE_BISECTIONS {
            run.host_pace = f64::midpoint(least, most);
            match run.play_as_it_is(timeline).total().time_ns() < untraced_ns {
                true => least = run.host_pace,
                false => most = run.host_pace,
            }
        }
        run
    }

    pub(super) fn play_as_it_is(&self, timeline: &Timeline) -> Breakdown {
        self.play(timeline, |_, duration_ns| Piece::fixed(duration_ns))
    }

    /// `time` is given each operation's index and recorded duration. The host's own work does not
    /// depend on the GPU, so that moves it only where it waits.
    pub(super) fn play(
        &self,
        timeline: &Timeline,
        time: impl Fn(usize, f64) -> Piece,
    ) -> Breakdown {
        let mut breakdown = Breakdown::default();
        let mut ends_ns = Vec::with_capacity(self.steps.len());
        let mut streams_ns = vec![f64::NEG_INFINITY; streams(&timeline.operations)];
        let mut host = Host::new(&self.waits, self.start_ns, self.host_pace);
        let mut busy_until_ns = self.start_ns;
        for (index, (step, operation)) in self.steps.iter().zip(&timeline.operations).enumerate() {
            let issued_ns = (step.issued).map_or(f64::NEG_INFINITY, |(ns, waits)| {
                host.reaches_ns(ns, waits, &ends_ns)
            });
            let queued_ns = (step.after.map_or(f64::NEG_INFINITY, |(before, gap_ns)| {
                ends_ns[before] + gap_ns
            }))
            .max(streams_ns[operation.stream]);
            let piece = time(index, step.duration_ns);
            let start_ns = queued_ns.max(issued_ns);
            let end_ns = start_ns + piece.duration_ns;

            let spent = &mut breakdown.0[operation.phase as usize];
            spent.gaps_ns += (queued_ns - busy_until_ns).max(0.0);
            spent.host_ns += (start_ns - queued_ns.max(busy_until_ns)).max(0.0);
            let alone_ns = (end_ns - start_ns.max(busy_until_ns)).max(0.0);
            spent.add(timeline.kinds[operation.kind].class, &piece, alone_ns);
            busy_until_ns = busy_until_ns.max(end_ns);
            streams_ns[operation.stream] = end_ns;
            ends_ns.push(end_ns);
        }
        let last = self.waits.last().filter(|_| self.is_between_waits);
        if let Some((wait, operation)) = last.zip(timeline.operations.last()) {
            let end_ns = host.reaches_ns(wait.span.end_ns, self.waits.len(), &ends_ns);
            breakdown.0[operation.phase as usize].host_ns += (end_ns - busy_until_ns).max(0.0);
        }
        breakdown
    }
}

fn streams(operations: &[Operation]) -> usize {
    operations
        .iter()
        .map(|operation| operation.stream + 1)
        .max()
        .unwrap_or(0)
}
