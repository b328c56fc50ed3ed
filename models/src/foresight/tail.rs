//! The part of a launch's time that waves of equal blocks leave unexplained.
//!
//! It is the longest block's, which runs on a nearly empty GPU and does not get shorter with more
//! SMs. It joins the waves in a norm. A little of it is the ragged end of the last wave, which adds
//! to their time. Much of it is one block that runs beside the others, and more work hides that.

use super::constants::Constants;

/// Of a launch that only waits, so much is still taken to be work.
const LEAST_BALANCED_SHARE: f64 = 1e-3;

#[derive(Debug, Clone, Copy)]
pub(super) struct Tail {
    balanced_share: f64,
    /// Of the norm: 1 adds the two, and 2 is their root sum of squares.
    power: f64,
    /// What `balanced_share` to that power leaves of 1.
    pub weight: f64,
}

impl Tail {
    /// For a launch of whose time the waves take `balanced_share`.
    pub(super) fn new(balanced_share: f64, c: &Constants) -> Self {
        let balanced_share = balanced_share.clamp(LEAST_BALANCED_SHARE, 1.0);
        let power = 1.0 + (c.tail_hiding * (1.0 - balanced_share)).min(1.0);
        Self {
            balanced_share,
            power,
            weight: 1.0 - balanced_share.powf(power),
        }
    }

    pub(super) fn balanced_share(&self) -> f64 {
        self.balanced_share
    }

    /// The factor on the launch's time, and the tail's share of that time, given the factors on the
    /// waves and on a lone block.
    pub(super) fn growth(&self, waves: f64, lone: impl FnOnce() -> f64) -> (f64, f64) {
        let balanced = self.balanced_share * waves;
        if self.weight <= 0.0 {
            return (balanced, 0.0);
        }
        let tail = self.weight * lone().powf(self.power);
        let sum = balanced.powf(self.power) + tail;
        (sum.powf(self.power.recip()), tail / sum)
    }

    /// If the longest block were `factor` times as fast.
    pub(super) fn shorten(&mut self, factor: f64) {
        self.weight /= factor.powf(self.power);
    }
}
