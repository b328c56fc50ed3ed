//! Each iteration's events, rank by rank.

use std::ops::Range;

use rayon::prelude::*;

use crate::diagnose::cube::{Cube, Launch};

/// Timers blur the ends of an event: the next may seem to overlap this share of it, and still not.
const BLUR_SHARE: f64 = 0.01;

/// When something began and ended.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    pub start_ns: f64,
    pub end_ns: f64,
}

impl Span {
    /// Joined to a span, it gives that span.
    pub const EMPTY: Self = Self {
        start_ns: f64::INFINITY,
        end_ns: f64::NEG_INFINITY,
    };

    pub fn at(time_ns: f64) -> Self {
        Self {
            start_ns: time_ns,
            end_ns: time_ns,
        }
    }

    pub fn duration_ns(self) -> f64 {
        self.end_ns - self.start_ns
    }

    /// With the blur taken off both ends.
    pub fn inner(self) -> Self {
        let blur_ns = BLUR_SHARE * self.duration_ns();
        Self {
            start_ns: self.start_ns + blur_ns,
            end_ns: self.end_ns - blur_ns,
        }
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            start_ns: self.start_ns.min(other.start_ns),
            end_ns: self.end_ns.max(other.end_ns),
        }
    }
}

/// One event of a leg.
pub(super) struct Timed {
    pub launch: Launch,
    pub is_call: bool,
    /// Since when the rank had been idle before it.
    pub ready_ns: f64,
    pub span: Span,
}

/// One rank's part of one iteration.
pub(super) struct Leg {
    pub rank: usize,
    /// Which of the rank's sorted places are its events.
    places: Range<usize>,
}

pub(super) struct Rounds<'a> {
    pub cube: &'a Cube<'a>,
    /// By iteration, and then by rank.
    pub legs: Vec<Vec<Leg>>,
    /// The places of each rank's events, by iteration and then by start.
    places: Vec<Vec<u32>>,
}

impl<'a> Rounds<'a> {
    pub fn new(cube: &'a Cube<'a>) -> Self {
        let sort = |rank: usize| {
            let mut events: Vec<_> = (cube.launches(rank))
                .map(|launch| (cube.slot(launch).iteration, launch.place))
                .collect();
            events.sort_unstable();
            let runs: Vec<_> = (events.chunk_by(|a, b| a.0 == b.0))
                .map(|run| (run[0].0, run.len()))
                .collect();
            (runs, events.iter().map(|event| event.1).collect())
        };
        let (runs, places): (Vec<_>, Vec<Vec<u32>>) =
            (0..cube.ranks()).into_par_iter().map(sort).unzip();
        let mut legs: Vec<_> = cube.numbers.iter().map(|_| Vec::new()).collect();
        for (rank, runs) in runs.into_iter().enumerate() {
            let mut start = 0;
            for (iteration, count) in runs {
                let places = start..start + count;
                legs[iteration as usize].push(Leg { rank, places });
                start += count;
            }
        }
        Self { cube, legs, places }
    }

    /// A leg's events, on a clock by which its rank's first event started at `origin_ns`. So a
    /// float holds their nanoseconds, whenever the rank's own clock began.
    pub fn events(&self, leg: &Leg, origin_ns: f64) -> impl Iterator<Item = Timed> {
        let (rank, cube) = (leg.rank, self.cube);
        let starts_ns = cube.events.timeline(rank).start_ns;
        let launch_at = cube.by_place(rank);
        let (mut before, mut ready_ns) = (Span::EMPTY, f64::NAN);
        let timed = move |&place: &u32| {
            let launch = launch_at(place);
            let start_ns = (starts_ns[place as usize] - starts_ns[0]) as f64 + origin_ns;
            let span = Span {
                start_ns,
                end_ns: start_ns + launch.duration_ns,
            };
            // `before` runs from the latest start to the latest end.
            if start_ns != before.start_ns {
                ready_ns = if before.end_ns.is_finite() {
                    before.end_ns.min(start_ns)
                } else {
                    start_ns
                };
            }
            before = Span {
                start_ns,
                end_ns: before.end_ns.max(span.end_ns),
            };
            Timed {
                launch,
                is_call: cube.slot(launch).is_call,
                ready_ns,
                span,
            }
        };
        self.places[rank][leg.places.clone()].iter().map(timed)
    }

    /// When each rank's first event started, if all have one clock.
    pub fn origins_ns(&self) -> Vec<f64> {
        let first = |rank| self.cube.events.timeline(rank).start_ns[0];
        let origin = |rank| (first(rank) - first(0)) as f64;
        (0..self.cube.ranks()).map(origin).collect()
    }
}
