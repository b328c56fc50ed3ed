//! Which ranks send to each other at all.
//!
//! In a job of several pipelines, two transfers often end together by chance, and their calls are
//! then easily paired the wrong way. True partners meet again and again.

use super::grouping::{Call, Family};
use super::rounds::Leg;
use crate::diagnose::events::Map;

/// Two ranks are partners if they have this share of their meetings of two with each other.
const PARTNER_SHARE: f64 = 0.1;

/// What one way of matching calls gives.
#[derive(Default)]
pub(super) struct Survey {
    pub meetings: usize,
    /// The calls in which another rank was met.
    pub met_calls: usize,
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
        for (pair, count) in other.pairs {
            *self.pairs.entry(pair).or_default() += count;
        }
        self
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
