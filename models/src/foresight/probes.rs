//! Corrects a launch's habits by its times on fewer SMs and with fewer warps.
//!
//! One run cannot tell latency from queueing while a unit is saturated, nor work from waiting in a
//! kernel that spins. Four of the habits are moved, each as little as makes the model give the
//! probes' times and still the launch's own. That is the most likely set under Gaussian priors, which
//! a few steps of Gauss and Newton's method find.

use super::launch::Calibrated;
use super::network::Group;
use super::setting::Setting;
use super::tail::Tail;
use crate::profile::{Probe, Smaller};
use crate::quantity::Ns;

/// The exposed latency, the SM's rates, the shared units' rates, and the tail.
const HABITS: usize = 4;
const TAIL: usize = HABITS - 1;
/// The launch itself, and its two probes.
const RUNS: usize = 3;
const STEPS: usize = 3;
/// A step that gains less than so many variances is the last.
const LEAST_GAIN: f64 = 4.0;
/// In standard deviations.
const DIFFERENCE: f64 = 0.1;
/// How far the counters alone leave each habit in doubt: a factor of about two for the exposed latency,
/// a tenth for the rates of an SM's units and for those of the shared ones, and a twentieth of the time
/// for the tail.
const LATENCY_SPREAD: f64 = 0.6;
const RATE_SPREAD: f64 = 0.1;
const TAIL_SPREAD: f64 = 0.05;
/// A probe that asks for more standard deviations of latency or of a rate has a cause that the model lacks.
const MOST_MOVE: f64 = 3.0;
/// Less contention may speed a launch up on a smaller machine. A probe that takes less than this has
/// skipped work, or was timed wrongly.
const LEAST_SLOWDOWN: f64 = 0.5;
/// The model's error on a run once the habits are right.
const MODEL_NOISE: f64 = 0.03;
/// Repeats of a probe differ by about this much.
const TIMER_NOISE_NS: Ns = Ns(300.0);

/// Each in standard deviations from what the counters alone gave.
type Moves = [f64; HABITS];

struct Run {
    setting: Setting,
    body_ns: Ns,
}

impl Calibrated<'_> {
    pub(super) fn learn_from(&mut self, probes: &[Probe]) {
        let runs = Vec::from_iter(
            probes
                .iter()
                .filter_map(|probe| {
                    let body_ns = Ns(probe.time_ns) - (self.kernel.work.duration_ns - self.body_ns);
                    let setting = self.probed_setting(probe.smaller)?;
                    (body_ns > LEAST_SLOWDOWN * self.body_ns && body_ns.0.is_finite())
                        .then_some(Run { setting, body_ns })
                })
                .take(RUNS - 1),
        );
        if runs.is_empty() {
            return;
        }
        let (mut moves, mut moved) = ([0.0; HABITS], self.clone());
        let mut misfits = |moves| moved.move_habits(self, moves, &runs);
        let cost = |moves: &Moves, misfits: &[f64; RUNS]| {
            moves.iter().chain(misfits).map(|x| x * x).sum::<f64>()
        };
        let mut here = misfits(moves);
        for _ in 0..STEPS {
            let slopes = std::array::from_fn(|habit| {
                let mut near = moves;
                near[habit] += DIFFERENCE;
                let near = misfits(near);
                std::array::from_fn(|run| (near[run] - here[run]) / DIFFERENCE)
            });
            let step = gauss_newton(&slopes, &here, &moves);
            let tries = [1.0, 0.5, 0.2].into_iter().map(|share| {
                let mut next: Moves =
                    std::array::from_fn(|habit| moves[habit] + share * step[habit]);
                (next[..TAIL].iter_mut()).for_each(|one| *one = one.clamp(-MOST_MOVE, MOST_MOVE));
                (next, misfits(next))
            });
            let least = cost(&moves, &here);
            let Some(better) = { tries }.find(|(next, there)| cost(next, there) < least) else {
                break;
            };
            (moves, here) = better;
            if least - cost(&moves, &here) < LEAST_GAIN {
                break;
            }
        }
        misfits(moves);
        moved.is_probed = true;
        *self = moved;
    }

    fn probed_setting(&self, smaller: Smaller) -> Option<Setting> {
        let (kernel, mut card) = (&self.kernel, self.source);
        let warps = kernel.work.block.warps();
        let slots = match smaller {
            Smaller::SmCount(sms) if (1..card.parameters.sm_count).contains(&sms) => {
                card.parameters.sm_count = sms;
                u32::MAX
            }
            Smaller::WarpsPerSm(slots) if slots >= warps => slots / warps,
            _ => return None,
        };
        self.on_source(&card, slots).ok()
    }

    /// Becomes `start` with its habits moved. Gives how far the model then is from each run's time,
    /// in standard deviations.
    fn move_habits(&mut self, start: &Self, moves: Moves, runs: &[Run]) -> [f64; RUNS] {
        let c = &start.tuning.constants;
        let factor = |habit: usize, spread: f64| (moves[habit] * spread).exp();
        let latency = factor(0, LATENCY_SPREAD);
        let (rates, shared_rates) = (factor(1, RATE_SPREAD), factor(2, RATE_SPREAD));
        let moved = |mut setting: Setting| {
            setting.delay.loads *= latency;
            setting.machine.demand_ns.scale(Group::IN_SM, rates);
            setting
                .machine
                .demand_ns
                .scale(Group::SHARED_MEMORY, shared_rates);
            setting.trips *= latency;
            setting
        };
        self.split = start.split;
        self.split.queueing.trips *= latency;
        self.split.demand_scale.scale(Group::IN_SM, rates);
        self.split
            .demand_scale
            .scale(Group::SHARED_MEMORY, shared_rates);
        self.split.ramp_ns.scale(Group::SHARED_MEMORY, shared_rates);
        self.at_source = moved(start.at_source);
        self.balanced_ns = self.waves(&self.at_source).0;
        self.lone_period_ns = self.lone_period_ns(&self.at_source);
        self.tail = Tail::new(start.tail.balanced_share() - moves[TAIL] * TAIL_SPREAD, c);

        let mut misfits = [0.0; RUNS];
        misfits[0] = (self.balanced_ns / start.balanced_ns).ln() / MODEL_NOISE;
        for (misfit, run) in misfits[1..].iter_mut().zip(runs) {
            let error = self.body(&moved(run.setting)).time_ns / run.body_ns;
            *misfit = error.ln() / MODEL_NOISE.hypot(TIMER_NOISE_NS / run.body_ns);
        }
        misfits
    }
}

/// The step that minimises `|misfits + slopes · step|² + |moves + step|²`, by Gaussian elimination.
fn gauss_newton(slopes: &[[f64; RUNS]; HABITS], misfits: &[f64; RUNS], moves: &Moves) -> Moves {
    let dot = |a: &[f64; RUNS], b: &[f64; RUNS]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut rows: [[f64; HABITS + 1]; HABITS] = std::array::from_fn(|row| {
        std::array::from_fn(|column| match slopes.get(column) {
            Some(slope) => dot(&slopes[row], slope) + f64::from(row == column),
            None => -dot(&slopes[row], misfits) - moves[row],
        })
    });
    for pivot in 0..HABITS {
        let unit = rows[pivot].map(|value| value / rows[pivot][pivot]);
        for row in &mut rows {
            *row = std::array::from_fn(|column| row[column] - row[pivot] * unit[column]);
        }
        rows[pivot] = unit;
    }
    rows.map(|row| row[HABITS])
}
