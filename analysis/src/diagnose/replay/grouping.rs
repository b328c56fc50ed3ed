//! Cuts an iteration's calls into meetings.
//!
//! No call of a meeting ends before the last has begun, and all end together. But so do two
//! meetings now and then, and joining those would tie ranks together that never wait for each other.

use super::rounds::Span;

/// Calls end together if they end within this share of the time that all were in progress.
const TOGETHER_SHARE: f64 = 0.5;
/// Ranks that were all in their calls so many times as long as others were waiting for those.
const WAITING_RATIO: f64 = 2.0;
/// A call that met nobody so may still meet one that ends within this share of the longer wait,
const STRAY_SHARE: f64 = 0.1;
/// or within this, by which clocks that are kept in step may still differ.
pub(super) const CLOCK_ERROR_NS: f64 = 200e3;

/// Only calls of one family meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    /// The collectives of one communicator, where the trace tells it.
    Communicator(u32),
    /// Those of one name, where it does not.
    Named(u32),
    /// Those of one slot, where all ranks make their collectives in one order.
    Slot(u32),
    /// Sends and receives of any name, within one communicator and one circle of partners.
    Pairwise {
        communicator: Option<u32>,
        circle: u32,
    },
    /// Waits that were inferred, and are no calls of the traces.
    Untraced,
}

/// What a call gives or takes. A meeting needs both.
#[derive(Debug, Clone, Copy)]
pub(super) struct Role {
    pub sends: bool,
    pub receives: bool,
}

impl Role {
    pub const BOTH: Self = Self {
        sends: true,
        receives: true,
    };
}

/// One call, on the job's clock.
#[derive(Debug, Clone, Copy)]
pub(super) struct Call {
    /// An index into its iteration's legs.
    pub leg: u32,
    /// Since when its rank had been idle before it.
    pub ready_ns: f64,
    pub span: Span,
    pub family: Family,
    pub role: Role,
    /// Equal for each rank's nth call of one name.
    pub slot: u32,
}

/// Neighbouring calls that are one meeting so far.
#[derive(Clone, Copy)]
struct Group {
    first: usize,
    last: usize,
    earliest_ready_ns: f64,
    latest_start_ns: f64,
    /// From the earliest to the latest.
    ends: Span,
    /// The one leg that all its calls are of.
    only_leg: Option<u32>,
    /// Whether the trace says that its ranks meet no fewer than all of their communicator.
    needs_all: bool,
    role: Role,
    least_slot: u32,
    /// The first call that one of its ranks made after this meeting.
    next_call: usize,
}

impl Group {
    fn join(self, right: Self) -> Self {
        Self {
            first: self.first,
            last: right.last,
            earliest_ready_ns: self.earliest_ready_ns.min(right.earliest_ready_ns),
            latest_start_ns: self.latest_start_ns.max(right.latest_start_ns),
            ends: self.ends.join(right.ends),
            only_leg: self.only_leg.filter(|_| self.only_leg == right.only_leg),
            role: Role {
                sends: self.role.sends || right.role.sends,
                receives: self.role.receives || right.role.receives,
            },
            needs_all: self.needs_all,
            least_slot: self.least_slot.min(right.least_slot),
            next_call: self.next_call.min(right.next_call),
        }
    }

    /// How long all its calls were in progress; negative if they never were.
    fn overlap_ns(self) -> f64 {
        self.ends.start_ns - self.latest_start_ns
    }

    fn could_stand_alone(self) -> bool {
        !self.needs_all && self.only_leg.is_none() && self.role.sends && self.role.receives
    }

    /// Two groups that could each stand alone need more than ending together: they end as closely
    /// as their own calls do, are at the same place in their programs, or one is left waiting.
    fn meets(self, right: Self) -> bool {
        let gap_ns = right.ends.start_ns - self.ends.end_ns;
        let (own_ns, other_ns) = (self.overlap_ns(), right.overlap_ns());
        gap_ns <= TOGETHER_SHARE * self.join(right).overlap_ns()
            && (!(self.could_stand_alone() && right.could_stand_alone())
                || gap_ns <= self.ends.duration_ns().max(right.ends.duration_ns())
                || self.least_slot == right.least_slot
                || own_ns.max(other_ns) > WAITING_RATIO * own_ns.min(other_ns))
    }

    fn meets_loosely(self, right: Self) -> bool {
        let (joined, gap_ns) = (self.join(right), right.ends.start_ns - self.ends.end_ns);
        let longest_ns = joined.ends.start_ns - joined.earliest_ready_ns;
        !(self.could_stand_alone() && right.could_stand_alone())
            && joined.overlap_ns() >= -CLOCK_ERROR_NS
            && gap_ns <= CLOCK_ERROR_NS.max(STRAY_SHARE * longest_ns)
    }
}

/// `calls` are sorted by family and end. The nearest neighbours are joined first.
pub(super) fn group(calls: &[Call], legs: usize) -> Vec<&[Call]> {
    // A group is kept at both of its ends.
    let mut groups = singles(calls, legs);
    let gap_ns = |right: usize| calls[right].span.end_ns - calls[right - 1].span.end_ns;
    let mut cuts: Vec<usize> = (1..calls.len())
        .filter(|&right| calls[right - 1].family == calls[right].family)
        .collect();
    cuts.sort_by(|&a, &b| gap_ns(a).total_cmp(&gap_ns(b)));
    // A join widens its group, which may then meet a neighbour that it was refused.
    for meets in [Group::meets, Group::meets, Group::meets_loosely] {
        cuts.retain(|&cut| {
            let (left, right) = (groups[cut - 1], groups[cut]);
            let joined = left.join(right);
            let is_one = joined.next_call > joined.last && meets(left, right);
            if is_one {
                (groups[joined.first], groups[joined.last]) = (joined, joined);
            }
            !is_one
        });
    }
    std::iter::successors(groups.first(), |group| groups.get(group.last + 1))
        .map(|group| &calls[group.first..=group.last])
        .collect()
}

fn singles(calls: &[Call], legs: usize) -> Vec<Group> {
    let mut later = vec![usize::MAX; legs];
    let mut groups: Vec<Group> = Vec::with_capacity(calls.len());
    for (index, call) in calls.iter().enumerate().rev() {
        let next = std::mem::replace(&mut later[call.leg as usize], index);
        // A send and a receive in progress together may be of one meeting.
        let next_call = match calls.get(next) {
            Some(other) if other.span.start_ns < call.span.inner().end_ns => {
                groups[calls.len() - 1 - next].next_call
            }
            _ => next,
        };
        groups.push(Group {
            first: index,
            last: index,
            earliest_ready_ns: call.ready_ns,
            latest_start_ns: call.span.start_ns,
            ends: Span::at(call.span.end_ns),
            only_leg: Some(call.leg),
            role: call.role,
            needs_all: matches!(call.family, Family::Communicator(_)),
            least_slot: call.slot,
            next_call,
        });
    }
    groups.reverse();
    groups
}
