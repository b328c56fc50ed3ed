//! Which ranks send to each other at all.
//!
//! In a job of several pipelines, two transfers often end together by chance, and their calls are
//! then easily paired the wrong way. True partners meet again and again.

use super::grouping::{Call, Family};
use super::rounds::Leg;
use crate::diagnose::events::Map;

/// Two ranks are partners if they have this share of their meetings of two with each other.
const PARTNER_SHARE: f64 = 0.1;

/// A stricter matching must keep these shares of the calls that met, and of the waiting in them.
const MET_SHARE: f64 = 0.99;
const WAITING_SHARE: f64 = 0.9;

/// What one way of matching calls gives.
#[derive(Default)]
pub(super) struct Survey {
    pub meetings: usize,
    /// The calls in which another rank was met.
    met_calls: usize,
    /// For how long ranks were ready before the last of their meeting was.
    waiting_ns: f64,
    /// How often two ranks, and no other, met in sends and receives.
    pairs: Map<(usize, usize), usize>,
}

impl Survey {
    pub fn of(meetings: &[&[Call]], legs: &[Leg]) -> Self {
        let mut survey = Self {
            meetings: meetings.len(),
            ..Self::default()
        };
        for calls in meetings {
            let first = calls[0].leg;
            let mut others = calls
                .iter()
                .map(|call| call.leg)
                .filter(|&leg| leg != first);
            let Some(second) = others.next() else {
                continue;
            };
            let ready_ns = || calls.iter().map(|call| call.ready_ns);
 let last_ns = ready_ns().fold(f64::MIN, f64::max);
 survey.waiting_ns += ready_ns().map(|own_ns| last_ns - own_ns).sum::<f64>();
            survey.met_calls += calls.len();
            if matches!(calls[0].family, Family::Pairwise { .. }) && others.all(|leg| leg == second)
            {
                let [a, b] = [first, second].map(|leg| legs[leg as usize].rank);
                *survey.pairs.entry((a.min(b), a.max(b))).or_default() += 1;
            }
        }
        survey
    }

    pub fn merge(mut self, mut other: Self) -> Self {
        if self.pairs.len() < other.pairs.len() {
            std::mem::swap(&mut self, &mut other);
        }
        self.meetings += other.meetings;
        self.met_calls += other.met_calls;
self.waiting_ns += other.waiting_ns;
        for (pair, count) in other.pairs {
            *self.pairs.entry(pair).or_default() += count;
        }
        self
    }

    /// Whether all that this lacks of a looser matching may have been there by chance.
    pub fn explains_as_much_as(&self, looser: &Self) -> bool {
        self.met_calls as f64 >= MET_SHARE * looser.met_calls as f64
            && self.waiting_ns >= WAITING_SHARE * looser.waiting_ns
    }

    /// A number for each rank, which it shares with its partners, with theirs, and so on. All that
    /// have none share 0.
    pub fn circles(&self, ranks: usize) -> Vec<u32> {
        let mut totals = vec![0; ranks];
        for (&(a, b), count) in &self.pairs {
            totals[a] += count;
            totals[b] += count;
        }
        let mut partners = vec![Vec::new(); ranks];
        for (&(a, b), &count) in &self.pairs {
            if count as f64 >= PARTNER_SHARE * totals[a].min(totals[b]) as f64 {
                partners[a].push(b);
                partners[b].push(a);
            }
        }
        let mut circles = vec![0; ranks];
        for first in 0..ranks {
            let mut open = std::mem::take(&mut partners[first]);
            while let Some(rank) = open.pop() {
                circles[rank] = first as u32 + 1;
                open.append(&mut partners[rank]);
            }
        }
        circles
    }
}
