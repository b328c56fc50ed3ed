//! Waiting that no call of the traces shows, such as in a barrier on the host.
//!
//! It looks like idle time, which a replay would keep even once the awaited rank is fast. So a long
//! pause before a launch is taken for a meeting with another rank, if it ends soon after that rank
//! is ready for the same launch, or has finished some work on its way there.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::grouping::{Call, Family, Role};
use super::rounds::{Leg, Rounds, Span, Timed};
use crate::diagnose::events::Map;

/// A pause is long from this share of its iteration. A rank that is still on its way is weaker
/// evidence, and needs the second share.
const LONG_SHARE: f64 = 0.01;
const VERY_LONG_SHARE: f64 = 0.1;
/// Such a rank is looked for among so many of the last pieces of work.
const WORK_SEARCHED: usize = 256;

/// Moments in order, each with its leg.
struct Moments(Vec<(f64, u32)>);

impl Moments {
    fn new(moments: impl Iterator<Item = (f64, u32)>) -> Self {
        let mut moments: Vec<_> = moments.collect();
        moments.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Self(moments)
    }

    /// Those in the second half of `pause`, the last first.
    fn ending(&self, pause: Span) -> impl Iterator<Item = (f64, u32)> {
        let before = &self.0[..self.0.partition_point(|moment| moment.0 <= pause.end_ns)];
        let middle_ns = pause.start_ns.midpoint(pause.end_ns);
        before
            .iter()
            .rev()
            .copied()
            .take_while(move |moment| moment.0 > middle_ns)
    }
}

/// The meetings to add to `meetings`, which are those of one iteration's calls.
pub(super) fn meetings(
    rounds: &Rounds,
    legs: &[Leg],
    origins_ns: &[f64],
    meetings: &[&[Call]],
) -> Vec<Vec<Call>> {
    let events = || {
        (legs.iter().zip(0..)).flat_map(|(leg, index)| {
            let own = rounds.events(leg, origins_ns[leg.rank]);
            own.map(move |event: Timed| (index, event))
        })
    };
    let work = || events().filter(|(_, event)| !event.is_call);
    let pause = |start_ns, end_ns| Span { start_ns, end_ns };
    let is_long = |pause: Span, whole: Span| pause.duration_ns() > LONG_SHARE * whole.duration_ns();
    // A pause that is short against a part of the iteration is so against all of it.
    let (mut whole, mut pauses) = (Span::EMPTY, Vec::new());
    events().for_each(|(leg, event)| {
        whole = whole.join(event.span);
        let before = pause(event.ready_ns, event.span.start_ns);
        if !event.is_call && is_long(before, whole) {
            pauses.push((leg, event.launch.slot, before));
        }
    });
    // Before a call, all ranks but the last may be waiting for that one.
    let last = |calls: &&[Call]| {
        let call = calls
            .iter()
            .max_by(|a, b| a.ready_ns.total_cmp(&b.ready_ns))?;
        Some((
            call.leg,
            call.slot,
            pause(call.ready_ns, call.span.start_ns),
        ))
    };
    pauses.extend(meetings.iter().filter_map(last));
    pauses.retain(|&(.., pause)| is_long(pause, whole));
    if pauses.is_empty() {
        return Vec::new();
    }

    // For each launch that follows a pause, when each leg was ready for it.
    let mut ready_ns: Map<u32, Map<u32, f64>> = pauses
        .iter()
        .map(|pause| (pause.1, Map::default()))
        .collect();
    for (leg, event) in events() {
        if let Some(legs) = ready_ns.get_mut(&event.launch.slot) {
            legs.insert(leg, event.ready_ns);
        }
    }
    let in_order = |legs: &Map<u32, f64>| Moments::new(legs.iter().map(|(&leg, &ns)| (ns, leg)));
    let ready: Map<_, _> = ready_ns
        .iter()
        .map(|(&slot, legs)| (slot, in_order(legs)))
        .collect();
    let finished =
        LazyCell::new(|| Moments::new(work().map(|(leg, event)| (event.span.end_ns, leg))));
    let mut found = BTreeMap::new();
    for (leg, slot, pause) in pauses {
        let is_behind = |leg| {
            ready_ns[&slot]
                .get(&leg)
                .is_some_and(|&ns| ns > pause.end_ns)
        };
        let on_its_way = || {
            let is_very_long = pause.duration_ns() > VERY_LONG_SHARE * whole.duration_ns();
            let last = is_very_long.then(|| finished.ending(pause))?;
            last.take(WORK_SEARCHED).find(|moment| is_behind(moment.1))
        };
        let Some((end_ns, awaited)) = ready[&slot].ending(pause).next().or_else(on_its_way) else {
            continue;
        };
        let wait = |leg, start_ns| Call {
            leg,
            ready_ns: start_ns,
            span: Span { start_ns, end_ns },
            family: Family::Untraced,
            role: Role::BOTH,
            slot,
        };
        let calls = found.entry((awaited, end_ns.to_bits()));
        calls
            .or_insert_with(|| vec![wait(awaited, end_ns)])
            .push(wait(leg, pause.start_ns));
    }
    found.into_values().collect()
}
