//! How the memory after a replay differs from the recording's, and how far it may.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Past these relative errors, bytes that differ are not taken for rounding. A wrong `f32` in the
/// low half of a word reads as an `f64` that is off by up to 1e-6.
const PLAUSIBLE_ROUNDING: [(Float, f64); 2] = [(Float::F64, 1e-11), (Float::F32, 1e-2)];

/// What differing bytes are read as, since memory has no types. The order is that of `memory.cu`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Float {
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

const NAMES: [(Float, &str); 4] = [
    (Float::F16, "f16"),
    (Float::Bf16, "bf16"),
    (Float::F32, "f32"),
    (Float::F64, "f64"),
];

impl fmt::Display for Float {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(NAMES[*self as usize].1)
    }
}

impl FromStr for Float {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = NAMES
            .iter()
            .find(|(_, name)| text.eq_ignore_ascii_case(name));
        found
            .map(|&(float, _)| float)
            .ok_or("use f16, bf16, f32 or f64")
    }
}

/// An element passes if |replayed − recorded| ≤ `absolute` + `relative` × |recorded|.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    /// What differing bytes are read as.
    pub element: Float,
    /// A share of the recorded value.
    pub relative: f64,
    /// In the element's own units.
    pub absolute: f64,
}

/// All of a codelet's memory after a launch, against the recording.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// Whatever the tolerance.
    pub differing_bytes: u64,
    /// Elements beyond the tolerance; without one, the differing bytes.
    pub(crate) wrong_elements: u64,
    /// The address or the variable of the first of those.
    pub(crate) first_wrong: Option<String>,
    /// The largest relative error, as the tolerance's type or else as one in which it looks like rounding.
    /// `None` if nothing differs, or something does that is no normal number.
    pub(crate) largest_error: Option<(Float, f64)>,
    pub(crate) tolerance: Option<Tolerance>,
}

impl Comparison {
    /// Whether no element is beyond the tolerance.
    pub fn passes(&self) -> bool {
        self.wrong_elements == 0
    }

    /// Whether it looks like the same sums in another order.
    pub(super) fn may_be_rounding(&self) -> bool {
        self.tolerance.is_none() && self.largest_error.is_some()
    }

    /// `errors` has the largest relative error as each [`Float`].
    pub(super) fn note_errors(&mut self, errors: [f64; 4]) {
        let given = self.tolerance.map(|given| [(given.element, f64::INFINITY)]);
        let bounds = given
            .as_ref()
            .map_or(&PLAUSIBLE_ROUNDING[..], |given| given);
        let fitting = bounds
            .iter()
            .find(|&&(element, bound)| errors[element as usize] < bound);
        let error = fitting.map(|&(element, _)| (element, errors[element as usize]));
        self.largest_error = error.filter(|_| self.differing_bytes > 0);
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (wrong, first) = (
            self.wrong_elements,
            self.first_wrong.as_deref().unwrap_or_default(),
        );
        match self.tolerance {
            _ if self.differing_bytes == 0 => return write!(out, "exact"),
            Some(_) if self.passes() => write!(out, "within the tolerance")?,
            Some(_) => write!(
                out,
                "{wrong} elements are beyond the tolerance, first at {first}"
            )?,
            None => write!(out, "{wrong} bytes differ, first at {first}")?,
        }
        match self.largest_error {
            Some((element, error)) if self.tolerance.is_some() => {
                write!(out, "; the largest {element} error is {error:.1e}")
            }
            Some((element, 0.0)) => write!(
                out,
                "; as {element}, only in the signs of zeros or the bits of NaNs: to allow that, give --tolerance 1e-14 --element {element}"
            ),
            Some((element, error)) => {
                let enough = 10f64.powf(error.max(f64::EPSILON).log10().ceil() + 1.0);
                write!(
                    out,
                    "; as {element}, by {error:.1e} at most: for rounding, give --tolerance {enough:.0e} --element {element}"
                )
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(errors: [f64; 4]) -> String {
        let mut comparison = Comparison {
            differing_bytes: 3,
            wrong_elements: 3,
            first_wrong: Some("0x10".into()),
            ..Comparison::default()
        };
        comparison.note_errors(errors);
        comparison.to_string()
    }

    #[test]
    fn a_tolerance_is_suggested_only_for_what_looks_like_rounding() {
        assert!(described([0.0, 0.0, 3e-7, 2e-6]).ends_with("--tolerance 1e-5 --element f32"));
        assert!(described([0.0, 0.0, f64::INFINITY, 4e-16]).ends_with("1e-14 --element f64"));
        assert!(described([0.0; 4]).contains("only in the signs of zeros"));
        assert_eq!(
            described([0.0, 0.0, 0.5, 2e-7]),
            "3 bytes differ, first at 0x10"
        );
    }
}
