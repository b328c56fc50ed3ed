//! Which ranks send to each other at all.
//!
//! In a job of several pipelines, two transfers often end together by chance, and their calls are
//! then easily paired the wrong way. True partners meet again and again.

use super::grouping::{Call, Family};
use super::rounds::Leg;
use crate::diagnose::events::Map;

/// Two ranks are partners if they share this much of the meetings of either. A pipeline's stage
/// shares half of its meetings with each neighbour.
const PARTNER_SHARE: f64 = 0.3;
/// A rank's partners are known if they account for this share of its meetings.
const KNOWN_SHARE: f64 = 0.75;
/// A meeting of more ranks tells nothing of who the partners are.
const MAX_TELLING_RANKS: usize = 8;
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
    /// How often two ranks were in one meeting of sends and receives. A rank with itself: in any.
    pairs: Map<(usize, usize), usize>,
}

impl Survey {
    pub fn of(meetings: &[&[Call]], legs: &[Leg]) -> Self {
        let mut survey = Self {
            meetings: meetings.len(),
            ..Self::default()
        };
        for calls in meetings {
            let mut ranks: Vec<_> = calls
                .iter()
                .map(|call| legs[call.leg as usize].rank)
                .collect();
            ranks.sort_unstable();
            ranks.dedup();
            if ranks.len() > 1 {
                survey.add(calls, &ranks);
            }
        }
        survey
    }

    fn add(&mut self, calls: &[Call], ranks: &[usize]) {
        let ready_ns = || calls.iter().map(|call| call.ready_ns);
        let last_ns = ready_ns().fold(f64::MIN, f64::max);
        self.waiting_ns += ready_ns().map(|own_ns| last_ns - own_ns).sum::<f64>();
        self.met_calls += calls.len();
        if matches!(calls[0].family, Family::Pairwise { .. }) {
            let reach = if ranks.len() <= MAX_TELLING_RANKS {
                ranks.len()
            } else {
                1
            };
            for (index, &rank) in ranks.iter().enumerate() {
                for &other in ranks[index..].iter().take(reach) {
                    *self.pairs.entry((rank, other)).or_default() += 1;
                }
            }
        }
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

    /// A number for each rank, which it shares with its partners, with theirs, and so on. All
    /// circles in which some rank's partners are not known are one, numbered 0.
    pub fn circles(&self, ranks: usize) -> Vec<u32> {
        let total = |rank: usize| {
            self.pairs
                .get(&(rank, rank))
                .map_or(0.0, |&count| count as f64)
        };
        let (mut partners, mut known) = (vec![Vec::new(); ranks], vec![0.0; ranks]);
        for (&(a, b), &count) in self.pairs.iter().filter(|((a, b), _)| a != b) {
            if count as f64 >= PARTNER_SHARE * total(a).min(total(b)) {
                for (rank, other) in [(a, b), (b, a)] {
                    partners[rank].push(other);
                    known[rank] += count as f64;
                }
            }
        }
        let mut circles = vec![0; ranks];
        for first in 0..ranks {
            let (mut members, mut open) = (Vec::new(), std::mem::take(&mut partners[first]));
            while let Some(rank) = open.pop() {
                members.push(rank);
                open.append(&mut partners[rank]);
            }
            if members
                .iter()
                .all(|&rank| known[rank] >= KNOWN_SHARE * total(rank))
            {
                members
                    .iter()
                    .for_each(|&rank| circles[rank] = first as u32 + 1);
            }
        }
        circles
    }
}
