//! Which calls of different ranks are one collective, or one send and its receive.

use rayon::prelude::*;

use super::grouping::{CLOCK_ERROR_NS, Call, Family, Role, group};
use super::partners::Survey;
use super::rounds::{Leg, Rounds, Span, Timed};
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
    /// Whether only collectives of one slot meet.
    is_in_step: bool,
    /// By rank.
    circles: Vec<u32>,
    /// When each rank's first event started, on the job's clock.
    pub origins_ns: Vec<f64>,
    pub has_shifted_clocks: bool,
}

impl<'a> Matcher<'a> {
    pub fn new(rounds: &'a Rounds<'a>, calls: &[Vec<Call>]) -> Self {
        let mut matcher = Self {
            rounds,
            is_in_step: false,
            circles: vec![0; rounds.cube.ranks()],
            origins_ns: rounds.origins_ns(),
            has_shifted_clocks: false,
        };
        let survey = matcher.align_clocks(calls);
        matcher.narrow(calls, &survey);
        matcher
    }

    /// The ranks' clocks are taken for one, unless more calls meet once each is shifted, or as many
    /// and the shifts are more than noise.
    fn align_clocks(&mut self, calls: &[Vec<Call>]) -> Survey {
        let (as_given, shifted_ns) = (self.survey(calls), self.aligned_origins_ns(calls));
        if shifted_ns == self.origins_ns {
            return as_given;
        }
        let given_ns = std::mem::replace(&mut self.origins_ns, shifted_ns);
        let mut pairs = given_ns.iter().zip(&self.origins_ns);
        let is_far = pairs.any(|(given, shifted)| (given - shifted).abs() > CLOCK_ERROR_NS);
        let shifted = self.survey(calls);
        self.has_shifted_clocks = shifted.meetings < as_given.meetings + usize::from(is_far);
        if self.has_shifted_clocks {
            return shifted;
        }
        self.origins_ns = given_ns;
        as_given
    }

    /// Calls that end together by chance tie together ranks that never wait for each other. Two
    /// rules part them, and each is kept if it parts little else.
    fn narrow(&mut self, calls: &[Vec<Call>], survey: &Survey) {
        let is_harmless = |matcher: &Self| matcher.survey(calls).explains_as_much_as(survey);
        self.circles = survey.circles(self.circles.len());
        if self.circles.iter().any(|&circle| circle != self.circles[0]) && !is_harmless(self) {
            self.circles.fill(0);
        }
        self.is_in_step = true;
        self.is_in_step = is_harmless(self);
    }

    fn survey(&self, calls: &[Vec<Call>]) -> Survey {
        let of = |(legs, calls): (&Vec<Leg>, &Vec<Call>)| {
            Survey::of(&group(&self.sorted(legs, calls.clone()), legs.len()), legs)
        };
        (self.rounds.legs.par_iter().zip(calls))
            .map(of)
            .reduce(Survey::default, Survey::merge)
    }

    /// One iteration of [`own_calls`], on the job's clock and in the families that hold now.
    fn sorted(&self, legs: &[Leg], mut calls: Vec<Call>) -> Vec<Call> {
        for call in &mut calls {
            let rank = legs[call.leg as usize].rank;
            let Span { start_ns, end_ns } = &mut call.span;
            for time_ns in [&mut call.ready_ns, start_ns, end_ns] {
                *time_ns += self.origins_ns[rank];
            }
            match &mut call.family {
                Family::Pairwise { circle, .. } => *circle = self.circles[rank],
                Family::Named(_) if self.is_in_step => call.family = Family::Slot(call.slot),
                _ => {}
            }
        }
        calls.sort_by(|a, b| {
            a.family
                .cmp(&b.family)
                .then(a.span.end_ns.total_cmp(&b.span.end_ns))
        });
        calls
    }

    /// Origins by which, in the median, all ranks end an iteration's last collective together.
    fn aligned_origins_ns(&self, calls: &[Vec<Call>]) -> Vec<f64> {
        let last_ends_ns = |(legs, calls): (&Vec<Leg>, &Vec<Call>)| {
            let is_collective = |call: &Call| !matches!(call.family, Family::Pairwise { .. });
            let last_end_ns = |own: &[Call]| {
                let keys = (own.iter()).map(|call| (is_collective(call), call.span.end_ns));
                let last = keys.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
                Some((legs[own[0].leg as usize].rank, last?.1))
            };
            let by_leg = calls.chunk_by(|a, b| a.leg == b.leg);
            by_leg.filter_map(last_end_ns).collect()
        };
        // All is measured against one rank's clock: the first that has calls in the most iterations.
        let ends_ns: Vec<Vec<_>> = (self.rounds.legs.par_iter().zip(calls))
            .map(last_ends_ns)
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

    /// `calls` are one iteration of [`own_calls`].
    pub fn meetings(&self, legs: &[Leg], calls: Vec<Call>) -> Meetings {
        let calls = self.sorted(legs, calls);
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

/// Each iteration's calls, leg by leg, on clocks that start at each rank's first event. They are
/// gathered once, since they are matched several times and a large job's events fit in no cache.
pub(super) fn own_calls(rounds: &Rounds) -> Vec<Vec<Call>> {
    let natures = natures(rounds.cube.events);
    let call = |leg: u32, event: Timed| {
        let (family, role) = natures[event.launch.operation as usize];
        Call {
            leg,
            ready_ns: event.ready_ns,
            span: event.span,
            family,
            role,
            slot: event.launch.slot,
        }
    };
    let of_iteration = |legs: &Vec<Leg>| {
        let mut calls = Vec::new();
        for (leg, index) in legs.iter().zip(0..) {
            let own = rounds.events(leg, 0.0).filter(|event| event.is_call);
            calls.extend(own.map(|event| call(index, event)));
        }
        calls.shrink_to_fit();
        calls
    };
    rounds.legs.par_iter().map(of_iteration).collect()
}

fn natures(events: &Events) -> Vec<(Family, Role)> {
    let nature = |operation: &Operation| {
        let name = events.names()[operation.name as usize].to_ascii_lowercase();
        let [sends, receives, waits] = ["send", "recv", "wait"].map(|word| name.contains(word));
        let family = match operation.group {
            communicator if sends || receives || waits => Family::Pairwise {
                communicator,
                circle: 0,
            },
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
