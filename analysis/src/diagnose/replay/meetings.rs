//! Which calls of different ranks are one collective, or one send and its receive.

use rayon::prelude::*;

use super::grouping::{CLOCK_ERROR_NS, Call, Family, Role, group};
use super::rounds::{Leg, Rounds};
use super::untraced;
use crate::diagnose::events::{Events, Operation};

/// The calls of one iteration.
pub(super) struct Meetings {
    /// Meeting by meeting in the order in which they ended, and by end within each.
    pub calls: Vec<Call>,
    /// Where each meeting's calls end.
    pub ends: Vec<u32>,
}

impl Meetings {
    pub fn each(&self) -> impl Iterator<Item = &[Call]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        (starts.zip(&self.ends)).map(|(start, &end)| &self.calls[start as usize..end as usize])
    }
}

pub(super) struct Matcher<'a> {
    rounds: &'a Rounds<'a>,
    /// By operation.
    natures: Vec<(Family, Role)>,
    /// When each rank's first event started, on the job's clock.
    pub origins_ns: Vec<f64>,
    pub has_shifted_clocks: bool,
}

impl<'a> Matcher<'a> {
    /// The ranks' clocks are taken for one, unless more calls meet once each is shifted, or as many
    /// and the shifts are more than noise.
    pub fn new(rounds: &'a Rounds<'a>) -> Self {
        let mut matcher = Self {
            rounds,
            natures: natures(rounds.cube.events),
            origins_ns: rounds.origins_ns(),
            has_shifted_clocks: false,
        };
        let shifted_ns = matcher.aligned_origins_ns();
        if shifted_ns != matcher.origins_ns {
            let as_given = matcher.count();
            let given_ns = std::mem::replace(&mut matcher.origins_ns, shifted_ns);
            let mut pairs = given_ns.iter().zip(&matcher.origins_ns);
            let is_far = pairs.any(|(given, shifted)| (given - shifted).abs() > CLOCK_ERROR_NS);
            matcher.has_shifted_clocks = matcher.count() < as_given + usize::from(is_far);
            if !matcher.has_shifted_clocks {
                matcher.origins_ns = given_ns;
            }
        }
        matcher
    }

    fn count(&self) -> usize {
        let count = |legs: &Vec<Leg>| group(&self.sorted_calls(legs), legs.len()).len();
        self.rounds.legs.par_iter().map(count).sum()
    }

    fn calls(&self, leg: &Leg, index: u32, origin_ns: f64) -> impl Iterator<Item = Call> {
        let calls = self
            .rounds
            .events(leg, origin_ns)
            .filter(|event| event.is_call);
        calls.map(move |event| {
            let (family, role) = self.natures[event.launch.operation as usize];
            Call {
                leg: index,
                ready_ns: event.ready_ns,
                span: event.span,
                family,
                role,
                slot: event.launch.slot,
            }
        })
    }

    fn sorted_calls(&self, legs: &[Leg]) -> Vec<Call> {
        let mut calls: Vec<_> = (legs.iter().zip(0..))
            .flat_map(|(leg, index)| self.calls(leg, index, self.origins_ns[leg.rank]))
            .collect();
        calls.sort_by(|a, b| {
            a.family
                .cmp(&b.family)
                .then(a.span.end_ns.total_cmp(&b.span.end_ns))
        });
        calls
    }

    /// Origins by which, in the median, all ranks end an iteration's last collective together.
    fn aligned_origins_ns(&self) -> Vec<f64> {
        let last_end_ns = |leg: &Leg| {
            let is_collective = |call: &Call| !matches!(call.family, Family::Pairwise(_));
            let keys = self
                .calls(leg, 0, 0.0)
                .map(|call| (is_collective(&call), call.span.end_ns));
            let last = keys.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            Some((leg.rank, last?.1))
        };
        // All is measured against one rank's clock: the first that has calls in the most iterations.
        let ends_ns: Vec<Vec<_>> = (self.rounds.legs.par_iter())
            .map(|legs| legs.iter().filter_map(last_end_ns).collect())
            .collect();
        let mut counts = vec![0; self.origins_ns.len()];
        ends_ns.iter().flatten().for_each(|end| counts[end.0] += 1);
        let reference = (0..counts.len()).rev().max_by_key(|&rank| counts[rank]);
        let mut samples_ns = vec![Vec::new(); counts.len()];
        for ends_ns in &ends_ns {
            if let Some(&(rank, end_ns)) = ends_ns.iter().find(|end| Some(end.0) == reference) {
                for &(other, other_ns) in ends_ns {
                    samples_ns[other].push(self.origins_ns[rank] + end_ns - other_ns);
                }
            }
        }
        let median = |(mut samples_ns, &given_ns): (Vec<f64>, &f64)| {
            samples_ns.sort_unstable_by(f64::total_cmp);
            *samples_ns.get(samples_ns.len() / 2).unwrap_or(&given_ns)
        };
        samples_ns
            .into_iter()
            .zip(&self.origins_ns)
            .map(median)
            .collect()
    }

    pub fn meetings(&self, legs: &[Leg]) -> Meetings {
        let calls = self.sorted_calls(legs);
        let mut groups = group(&calls, legs.len());
        let inferred = untraced::meetings(self.rounds, legs, &self.origins_ns, &groups);
        groups.extend(inferred.iter().map(Vec::as_slice));
        groups.sort_by(|a, b| a[0].span.end_ns.total_cmp(&b[0].span.end_ns));
        let mut meetings = Meetings {
            calls: Vec::with_capacity(calls.len()),
            ends: Vec::with_capacity(groups.len()),
        };
        for group in groups {
            meetings.calls.extend_from_slice(group);
            meetings.ends.push(meetings.calls.len() as u32);
        }
        meetings
    }
}

fn natures(events: &Events) -> Vec<(Family, Role)> {
    let nature = |operation: &Operation| {
        let name = events.names()[operation.name as usize].to_ascii_lowercase();
        let [sends, receives, waits] = ["send", "recv", "wait"].map(|word| name.contains(word));
        let family = match operation.group {
            group if sends || receives || waits => Family::Pairwise(group),
            Some(group) => Family::Communicator(group),
            None => Family::Named(operation.name),
        };
        let role = Role {
            sends: sends || !receives,
            receives: receives || !sends,
        };
        (family, role)
    };
    events.operations().iter().map(nature).collect()
}
