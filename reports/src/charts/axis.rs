//! An axis: its range and its ticks.

/// The most steps of a linear axis.
const MAX_STEPS: f64 = 5.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scale {
    Linear,
    Log,
    Categories,
}

/// A linear or logarithmic axis.
#[derive(Debug, Clone)]
pub struct Axis {
    pub(super) title: String,
    pub(super) low: f64,
    pub(super) high: f64,
    scale: Scale,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From zero to a round number that is at least `most`. `label` writes a tick's value.
    pub fn linear(title: &str, most: f64, label: fn(f64) -> String) -> Self {
        let most = if most.is_normal() { most.abs() } else { 1.0 };
        let decade = 10_f64.powf((most / MAX_STEPS).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * decade);
        let step = steps
            .into_iter()
            .find(|step| step * MAX_STEPS >= most)
            .unwrap_or(10.0 * decade);
        Self::linear_by(title, most, step, label)
    }

    /// The same, with a tick at each multiple of `step`.
    pub fn linear_by(title: &str, most: f64, step: f64, label: fn(f64) -> String) -> Self {
        let count = (most / step).ceil().max(1.0);
        let ticks = (0..=count as u32)
            .map(|i| f64::from(i) * step)
            .map(|value| (value, label(value)));
        Self {
            title: title.into(),
            low: 0.0,
            high: count * step,
            scale: Scale::Linear,
            ticks: ticks.collect(),
        }
    }

    /// Whole powers of ten that hold every positive one of `values`.
    pub fn log(
        title: &str,
        values: impl IntoIterator<Item = f64>,
        label: fn(f64) -> String,
    ) -> Self {
        let exponents = values
            .into_iter()
            .map(f64::log10)
            .filter(|exponent| exponent.is_finite());
        let ends = exponents
            .map(|e| (e, e))
            .reduce(|(low, high), (e, _)| (low.min(e), high.max(e)));
        let (least, most) = ends.unwrap_or_default();
        let low = least.floor() as i32;
        let high = (most.ceil() as i32).max(low + 1);

        let tick = |exponent| (10_f64.powi(exponent), label(10_f64.powi(exponent)));
        Self {
            title: title.into(),
            low: 10_f64.powi(low),
            high: 10_f64.powi(high),
            scale: Scale::Log,
            ticks: (low..=high).map(tick).collect(),
        }
    }

    /// A place for each name, at 0.5, 1.5 and so on.
    pub fn categories<'a>(title: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        let ticks: Vec<_> = names
            .into_iter()
            .enumerate()
            .map(|(i, name)| (i as f64 + 0.5, name.into()))
            .collect();
        Self {
            title: title.into(),
            low: 0.0,
            high: ticks.len().max(1) as f64,
            scale: Scale::Categories,
            ticks,
        }
    }

    /// How far along the axis `value` is, from 0 to 1. What lies beyond an end is put at that end.
    pub(super) fn fraction(&self, value: f64) -> f64 {
        let scale = |value: f64| {
            if self.scale == Scale::Log {
                value.ln()
            } else {
                value
            }
        };
        (scale(value.max(self.low).min(self.high)) - scale(self.low))
            / (scale(self.high) - scale(self.low))
    }

    /// The ticks of an axis `length` pixels long. Numbers are left off until their labels are
    /// `min_gap` apart; names never are.
    pub(super) fn ticks(&self, length: f64, min_gap: f64) -> impl Iterator<Item = (f64, &str)> {
        let gap = length / (self.ticks.len().max(2) - 1) as f64;
        let stride = if self.scale == Scale::Categories {
            1
        } else {
            (min_gap / gap).ceil().max(1.0) as usize
        };
        let tick = move |i: usize| {
            (
                self.ticks[i].0,
                if i.is_multiple_of(stride) {
                    self.ticks[i].1.as_str()
                } else {
                    ""
                },
            )
        };
        (0..self.ticks.len()).map(tick)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::number;

    fn labels(axis: &Axis) -> Vec<&str> {
        axis.ticks(300.0, 40.0).map(|(_, label)| label).collect()
    }

    #[test]
    fn axes_end_at_round_numbers_that_hold_the_data() {
        assert_eq!(
            labels(&Axis::linear("", 73.0, number)),
            ["0", "20", "40", "60", "80"]
        );
        let log = Axis::log("", [3.0, 470.0], number);
        assert_eq!(labels(&log), ["1", "10", "100", "1,000"]);
        assert!((log.fraction(10.0) - 1.0 / 3.0).abs() < 1e-12);
    }

    #[test]
    fn an_axis_of_nothing_still_places_every_value() {
        for axis in [
            Axis::log("", [], number),
            Axis::log("", [0.0, 10.0], number),
            Axis::linear("", 0.0, number),
        ] {
            for value in [f64::NAN, -1.0, 0.0, f64::INFINITY] {
                assert!((0.0..=1.0).contains(&axis.fraction(value)));
            }
        }
    }
}
