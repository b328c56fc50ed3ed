//! What each rank waited for in one iteration, read from the order of its events.

use super::rounds::Span;

/// While work runs, a call that starts this soon after another has ended had queued behind it.
const QUEUED_NS: f64 = 100e3;

#[derive(Debug, Clone, Copy)]
pub(super) enum Step {
    /// The next so many entries of [`Script::work`], which with the gaps before them took so long.
    Work {
        count: u32,
        recorded_ns: f64,
    },
    /// A meeting needs the work up to here.
    Ready {
        meeting: u32,
    },
    /// A meeting needs the calls up to here to have ended.
    Arrive {
        meeting: u32,
    },
    /// A call ends so long after its meeting. If the rank was idle then, later work waits for it.
    Leave {
        meeting: u32,
        lag_ns: f64,
        holds_work: bool,
    },
    End,
}

/// The steps of the ranks of one iteration, one rank after the other.
#[derive(Default)]
pub(super) struct Script {
    pub steps: Vec<Step>,
    /// Each piece of work's place in its rank's timeline, and the share of it that no other hides.
    pub work: Vec<(u32, f32)>,
}

/// What all ranks' calls show of a meeting.
#[derive(Debug, Clone, Copy)]
pub(super) struct Meeting {
    pub end_ns: f64,
    /// The fewest pieces of work that a rank had finished when it called.
    pub least_work: usize,
}

/// A piece of work, together with all that began before it.
struct Front {
    place: u32,
    /// How much of the piece sticks out of the earlier ones.
    share: f32,
    end_ns: f64,
    /// The latest start and end, with the blur taken off.
    inner: Span,
}

/// One rank's work in one iteration.
pub(super) struct Work {
    fronts: Vec<Front>,
    span: Span,
}

impl Work {
    /// `pieces` come by start, each with its place in the rank's timeline.
    pub fn new(pieces: impl Iterator<Item = (u32, Span)>) -> Self {
        let mut fronts = Vec::with_capacity(pieces.size_hint().1.unwrap_or(0));
        let (mut whole, mut inner) = (Span::EMPTY, Span::at(f64::MIN));
        let front = |(place, span): (u32, Span)| {
            let share = match whole.end_ns <= span.start_ns {
                true => 1.0,
                false => (span.end_ns - whole.end_ns).max(0.0) / span.duration_ns().max(1.0),
            };
            whole = whole.join(span);
            inner.start_ns = inner.start_ns.max(span.inner().start_ns);
            inner.end_ns = inner.end_ns.max(span.inner().end_ns);
            Front {
                place,
                share: share as f32,
                end_ns: whole.end_ns,
                inner,
            }
        };
        fronts.extend(pieces.map(front));
        Self {
            fronts,
            span: whole,
        }
    }

    /// How many pieces, from the first, had ended by then.
    pub fn finished_by(&self, time_ns: f64) -> usize {
        self.fronts
            .partition_point(|front| front.inner.end_ns <= time_ns)
    }

    /// The same, if no other piece was running then.
    fn idle_after(&self, time_ns: f64) -> Option<usize> {
        let begun = self
            .fronts
            .partition_point(|front| front.inner.start_ns < time_ns);
        (self.finished_by(time_ns) >= begun).then_some(begun)
    }
}

/// What one call waited for before it started.
struct Arrival {
    meeting: u32,
    calls: usize,
    work: usize,
}

/// One rank's steps being written.
struct Writer<'a> {
    steps: &'a mut Vec<Step>,
    fronts: &'a [Front],
    /// How much work each meeting needs, the most first. Those that are in the steps are gone.
    needs: Vec<(usize, u32)>,
    /// How many pieces of work are in the steps, and the recorded time to which those lead.
    written: usize,
    work_ns: f64,
}

impl Script {
    /// Adds a rank whose `calls` are in the order of their meetings. Gives the time from its first
    /// event to its last.
    pub fn add(&mut self, work: &Work, calls: &[(u32, Span)], meetings: &[Meeting]) -> Span {
        let whole = calls
            .iter()
            .fold(work.span, |whole, call| whole.join(call.1));
        let arrivals = arrivals(work, calls, meetings);
        let mut needs: Vec<_> = arrivals
            .iter()
            .map(|call| (call.work, call.meeting))
            .collect();
        needs.sort_unstable_by(|a, b| b.cmp(a));
        self.work
            .extend(work.fronts.iter().map(|front| (front.place, front.share)));
        let mut writer = Writer {
            steps: &mut self.steps,
            fronts: &work.fronts,
            needs,
            written: 0,
            work_ns: whole.start_ns,
        };
        let mut arrivals = arrivals.into_iter().peekable();
        for (index, &(meeting, span)) in calls.iter().enumerate() {
            while let Some(Arrival { meeting, work, .. }) =
                arrivals.next_if(|next| next.calls == index)
            {
                writer.work_up_to(work);
                writer.steps.push(Step::Arrive { meeting });
            }
            let held = work.idle_after(span.end_ns);
            if let Some(count) = held {
                writer.work_up_to(count);
                writer.work_ns = writer.work_ns.max(span.end_ns);
            }
            writer.steps.push(Step::Leave {
                meeting,
                lag_ns: span.end_ns - meetings[meeting as usize].end_ns,
                holds_work: held.is_some(),
            });
        }
        writer.work_up_to(work.fronts.len());
        self.steps.push(Step::End);
        whole
    }
}

/// A call waited for the calls and the work that had ended when it started. But one that queued
/// behind another call hides how much work it needs, and is taken to need what any rank had done.
fn arrivals(work: &Work, calls: &[(u32, Span)], meetings: &[Meeting]) -> Vec<Arrival> {
    // The latest end of the calls so far: with the blur taken off, and as recorded.
    let mut left_ns = Vec::with_capacity(calls.len() + 1);
    left_ns.push((f64::MIN, f64::MIN));
    let arrival = |&(meeting, span): &(u32, Span)| {
        let calls = left_ns.partition_point(|end_ns| end_ns.0 <= span.start_ns) - 1;
        let (before_ns, latest_ns) = (left_ns[calls].1, left_ns[left_ns.len() - 1]);
        left_ns.push((
            latest_ns.0.max(span.inner().end_ns),
            latest_ns.1.max(span.end_ns),
        ));
        let finished = work.finished_by(span.start_ns);
        let has_queued = match work.idle_after(before_ns) {
            Some(begun) => calls > 0 && finished <= begun,
            None => {
                finished == work.finished_by(before_ns) || span.start_ns - before_ns < QUEUED_NS
            }
        };
        let work = if has_queued {
            meetings[meeting as usize].least_work
        } else {
            finished
        };
        Arrival {
            meeting,
            calls,
            work,
        }
    };
    let mut arrivals: Vec<_> = calls.iter().map(arrival).collect();
    arrivals.sort_by_key(|arrival| arrival.calls);
    arrivals
}

impl Writer<'_> {
    fn work_up_to(&mut self, count: usize) {
        while let Some((needed, meeting)) = self.needs.pop_if(|need| need.0 <= count) {
            self.write(needed);
            self.steps.push(Step::Ready { meeting });
        }
        self.write(count);
    }

    fn write(&mut self, count: usize) {
        if count > self.written {
            let end_ns = self.fronts[count - 1].end_ns;
            self.steps.push(Step::Work {
                count: (count - self.written) as u32,
                recorded_ns: end_ns - self.work_ns,
            });
            (self.written, self.work_ns) = (count, end_ns);
        }
    }
}
