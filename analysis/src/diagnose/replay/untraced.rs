//! Waiting that no call of the traces shows, such as in a barrier on the host.
//!
//! It looks like idle time, which a replay would keep even once the awaited rank is fast. A long
//! pause before a launch that ends soon after another rank is ready for the same launch is taken
//! for a meeting with that rank.

use std::collections::BTreeMap;

use super::grouping::{Call, Family, Role};
use super::rounds::{Leg, Rounds, Span, Timed};

/// A pause is long from this share of its iteration.
const LONG_SHARE: f64 = 0.01;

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
    let whole = events().fold(Span::EMPTY, |whole, (_, event)| whole.join(event.span));
    let long_ns = LONG_SHARE * whole.duration_ns();
    let before_work = (events().filter(|(_, event)| !event.is_call))
        .map(|(leg, event)| (leg, event.launch.slot, event.ready_ns, event.span.start_ns));
    // Before a call, all ranks but the last may be waiting for that one.
    let last = |calls: &&[Call]| {
        let call = calls
            .iter()
            .max_by(|a, b| a.ready_ns.total_cmp(&b.ready_ns))?;
        Some((call.leg, call.slot, call.ready_ns, call.span.start_ns))
    };
    let pauses: Vec<_> = (before_work.chain(meetings.iter().filter_map(last)))
        .filter(|&(.., ready_ns, start_ns)| start_ns - ready_ns > long_ns)
        .collect();
    if pauses.is_empty() {
        return Vec::new();
    }

    let mut ready: BTreeMap<u32, Vec<(f64, u32)>> =
        pauses.iter().map(|pause| (pause.1, Vec::new())).collect();
    for (leg, event) in events() {
        if let Some(ranks) = ready.get_mut(&event.launch.slot) {
            ranks.push((event.ready_ns, leg));
        }
    }
    for ranks in ready.values_mut() {
        ranks.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    let mut found = BTreeMap::new();
    for (leg, slot, ready_ns, start_ns) in pauses {
        let ranks = &ready[&slot];
        let (end_ns, awaited) = ranks[ranks.partition_point(|rank| rank.0 <= start_ns) - 1];
        let wait = |leg, start_ns| Call {
            leg,
            ready_ns: start_ns,
            span: Span { start_ns, end_ns },
            family: Family::Untraced,
            role: Role::BOTH,
            slot,
        };
        if end_ns - ready_ns > start_ns - end_ns {
            let calls =
                (found.entry((slot, awaited))).or_insert_with(|| vec![wait(awaited, end_ns)]);
            calls.push(wait(leg, ready_ns));
        }
    }
    found.into_values().collect()
}
