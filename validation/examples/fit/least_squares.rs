//! Levenberg–Marquardt, with derivatives by differences.

use nalgebra::{DMatrix, DVector};

/// A model that is made of minima and maxima has kinks, at which a search stalls. So each step takes
/// its differences to the other side, and over another way.
const DIFFERENCES: [f64; 7] = [0.4, -0.3, 0.2, -0.15, 0.1, -0.07, 0.05];
/// A robust loss makes steps too short, so longer ones are tried too.
const STRIDES: [f64; 3] = [1.0, 2.0, 4.0];
const MOST_DAMPING: f64 = 10.0;
const DAMPINGS: usize = 4;

/// For a derivative: the coordinate that moved, and the residuals before it did.
pub(crate) type Near<'a> = Option<(usize, &'a [f64])>;

pub(crate) struct Found {
    pub position: Vec<f64>,
    /// Each residual's derivatives, as of the last step.
    pub slopes: DMatrix<f64>,
}

/// Searches from `position` for the least sum of the squares of `residuals`. The derivatives of the
/// first few are `known`.
pub(crate) fn minimise(
    mut position: Vec<f64>,
    steps: usize,
    known: &DMatrix<f64>,
    residuals: impl Fn(&[f64], Near) -> Vec<f64>,
) -> Found {
    let dimensions = position.len();
    let mut current = DVector::from(residuals(&position, None));
    let (mut damping, mut slopes) = (MOST_DAMPING, known.clone());
    for difference in DIFFERENCES.into_iter().cycle().take(steps) {
        let derivative = |index: usize| {
            let mut moved = position.clone();
            moved[index] += difference;
            let moved = residuals(&moved, Some((index, current.as_slice())));
            (DVector::from(moved) - &current) / difference
        };
        slopes = DMatrix::from_columns(&Vec::from_iter((0..dimensions).map(derivative)));
        slopes.rows_mut(0, known.nrows()).copy_from(known);
        let (normal, gradient) = (slopes.transpose() * &slopes, slopes.tr_mul(&current));

        for _ in 0..DAMPINGS {
            let damped = &normal + DMatrix::identity(dimensions, dimensions) * damping;
            let Some(step) = damped.cholesky().map(|damped| damped.solve(&gradient)) else {
                break;
            };
            let from = position.clone();
            for stride in STRIDES {
                let trial = Vec::from_iter(from.iter().zip(&step).map(|(x, by)| x - stride * by));
                let tried = DVector::from(residuals(&trial, None));
                if tried.norm_squared() >= current.norm_squared() {
                    break;
                }
                (position, current) = (trial, tried);
            }
            if position != from {
                damping /= 5.0;
                break;
            }
            damping *= 6.0;
        }
        damping = damping.min(MOST_DAMPING);
    }
    Found { position, slopes }
}
