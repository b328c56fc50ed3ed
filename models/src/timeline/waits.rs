//! Where the thread that launches a run's operations stood still, and for what.

use super::{Span, Timeline};

/// The host goes on `lag_ns` after both `span` has begun and an operation has ended.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wait {
    pub span: Span,
    pub operation: Option<usize>,
    pub lag_ns: f64,
}

/// The timeline's waits. `last_ended` gives the last operation that
/// a call which returned at some time can have waited for, and its end.
///
/// A wait during which launches were made is another thread's. vLLM has one that awaits each step's
/// tokens in turn, while the next step is prepared. The launching thread needs those tokens only once
/// it has queued that step, which is no later than when the other begins its next wait.
pub(super) fn of(
    timeline: &Timeline,
    last_ended: impl Fn(f64) -> Option<(usize, f64)>,
) -> Vec<Wait> {
    let by_start = |a: &Span, b: &Span| a.start_ns.total_cmp(&b.start_ns);
    let mut calls = Vec::from_iter(timeline.operations.iter().filter_map(|one| one.call));
    calls.sort_by(by_start);
    let is_beside = |wait: &Span| {
        let next = calls.partition_point(|call| call.start_ns <= wait.start_ns);
        calls
            .get(next)
            .is_some_and(|call| call.start_ns < wait.end_ns)
    };
    let (beside, own): (Vec<Span>, Vec<Span>) = timeline.waits.iter().partition(|w| is_beside(w));
    calls.extend(&own);
    calls.sort_by(by_start);

    let wait = |span: Span, returned_ns: f64| {
        let awaited = last_ended(returned_ns);
        let ready_ns = awaited.map_or(span.start_ns, |(_, ns)| ns.max(span.start_ns));
        Wait {
            span,
            operation: awaited.map(|(index, _)| index),
            lag_ns: span.end_ns - ready_ns,
        }
    };
    let deferred = beside.iter().enumerate().map(|(index, span)| {
        let next = beside.get(index + 1);
        let end_ns = next.map_or(span.end_ns, |next| next.start_ns.max(span.end_ns));
        let before = calls[..calls.partition_point(|call| call.start_ns < end_ns)].last();
        let start_ns = before.map_or(end_ns, |call| call.end_ns.min(end_ns));
        wait(Span { start_ns, end_ns }, span.end_ns)
    });
    let own = own.iter().map(|&span| wait(span, span.end_ns));
    Vec::from_iter(own.chain(deferred))
}

/// The host of a run that is played again.
pub(super) struct Host<'a> {
    waits: &'a [Wait],
    /// The factor on the time of its own work.
    pace: f64,
    /// When it went on, in the record and now: at the start, and after each wait so far.
    resumed_ns: Vec<(f64, f64)>,
}

impl<'a> Host<'a> {
    pub(super) fn new(waits: &'a [Wait], start_ns: f64, pace: f64) -> Self {
        Self {
            waits,
            pace,
            resumed_ns: vec![(start_ns, start_ns)],
        }
    }

    /// When it gets to where it was at `recorded_ns`, after `count` waits, if the operations so far
    /// end at `ends_ns`.
    pub(super) fn reaches_ns(&mut self, recorded_ns: f64, count: usize, ends_ns: &[f64]) -> f64 {
        let since = |(then_ns, now_ns): (f64, f64), ns: f64| now_ns + self.pace * (ns - then_ns);
        for index in self.resumed_ns.len() - 1..count {
            let wait = &self.waits[index];
            let begun_ns = since(self.resumed_ns[index], wait.span.start_ns);
            let ended_ns = wait.operation.and_then(|awaited| ends_ns.get(awaited));
            let ready_ns = ended_ns.map_or(begun_ns, |ns| ns.max(begun_ns));
            (self.resumed_ns).push((wait.span.end_ns, ready_ns + self.pace * wait.lag_ns));
        }
        since(self.resumed_ns[count], recorded_ns)
    }
}
