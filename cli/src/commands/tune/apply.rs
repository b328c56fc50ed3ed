//! `foresight tune --apply`: the end-to-end gain of tuned launch shapes.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::anyhow;
use foresight_analysis::tune::live::{Gain, Pair, Shapes, Worth};
use foresight_reports::Table;
use foresight_reports::units::{duration, percent};
use foresight_runners::bench::quantile;
use serde_json::{Value, json};

use super::failure;
use crate::output::{Format, Print, significant};
use crate::{Failure, Outcome};

const COLUMNS: [&str; 12] = [
    "runs",
    "original_s",
    "tuned_s",
    "speed_up",
    "least_speed_up",
    "most_speed_up",
    "original_kernels_s",
    "tuned_kernels_s",
    "kernel_speed_up",
    "launches",
    "tuned_launches",
    "same_output",
];

pub(super) fn run(
    folder: &Path,
    program: &[OsString],
    runs: NonZeroUsize,
    format: Format,
) -> Outcome {
    let shapes = Shapes::open(folder).map_err(failure)?;
    if shapes.is_empty() {
        return Err(Failure::run(anyhow!(
            "{} has nothing to apply: no codelet's launch was beaten",
            folder.display()
        )));
    }
    measure(&shapes, program, runs, format)
}

/// Prints the gain, and what to change in the source to keep it.
pub(super) fn measure(
    shapes: &Shapes,
    program: &[OsString],
    runs: NonZeroUsize,
    format: Format,
) -> Outcome {
    eprintln!("applying shapes that were tuned on {}", shapes.gpu());
    let gain = shapes.measure(program, runs, &|message| eprintln!("{message}"));
    let gain = gain.map_err(failure)?;
    for warning in &gain.warnings {
        eprintln!("warning: {warning}");
    }
    if let Some(Pair { original, tuned }) = &gain.changed_line {
        eprintln!(
            "warning: the program's output changes. Unless this line is a time, do not use these shapes:\n  original: {original}\n  tuned:    {tuned}"
        );
    } else if let Some(Pair { original, tuned }) = &gain.changed_time {
        eprintln!(
            "the output is the same, if this line is a timer's:\n  original: {original}\n  tuned:    {tuned}"
        );
    }

    let of_runs = |figure: fn(&Pair<f64>) -> f64, fraction| {
        quantile(gain.wall_s.iter().map(figure), fraction).unwrap_or(f64::NAN)
    };
    let (original_s, tuned_s) = (of_runs(|p| p.original, 0.5), of_runs(|p| p.tuned, 0.5));
    let [least, most] = [0.0, 1.0].map(|end| of_runs(|p| p.original / p.tuned, end));
    let kernels_s = gain.kernels_s;
    let figures = [
        original_s,
        tuned_s,
        original_s / tuned_s,
        least,
        most,
        kernels_s.original,
        kernels_s.tuned,
        kernels_s.original / kernels_s.tuned,
    ];
    let counts = [
        json!(gain.launches),
        json!(gain.tuned_launches),
        json!(gain.changed_line.is_none()),
    ];
    let figures = figures.map(|value| significant(value, 4));
    let mut rows = Table::with_columns(COLUMNS);
    rows.push([json!(runs)].into_iter().chain(figures).chain(counts));
    rows.print(format)?;
    if gain.changed_line.is_none() {
        advise(shapes, &gain, original_s, tuned_s);
    }
    Ok(())
}

fn advise(shapes: &Shapes, gain: &Gain, original_s: f64, tuned_s: f64) {
    let saved_s = gain.kernels_s.original - gain.kernels_s.tuned;
    let kernels = match saved_s > 0.0 {
        true => format!(
            "its kernels save {}, or {} of a run",
            duration(saved_s * 1e9),
            percent(saved_s / original_s)
        ),
        false => "its kernels save nothing".into(),
    };
    let speed = format!("the program is {:.3} times as fast", original_s / tuned_s);
    match gain.worth() {
        Worth::Keeping => eprintln!("{speed}. To keep these launches, change the source:"),
        Worth::Trying => eprintln!(
            "{speed}, which is no sure gain, but {kernels}. Applying costs time that a new build does not, so time one with these changes:"
        ),
        Worth::Nothing => return eprintln!("{speed}, and {kernels}: leave the source as it is"),
    }
    for change in shapes.source_changes() {
        eprintln!("  {change}");
    }
}

/// The row of a program that has no tuned run, since no launch was beaten.
pub(super) fn print_unbeaten(original_s: f64, format: Format) -> Outcome {
    eprintln!("no launch was beaten, so there is nothing to change");
    let mut rows = Table::with_columns(COLUMNS);
    rows.push(COLUMNS.map(|column| match column {
        "original_s" => significant(original_s, 4),
        "tuned_launches" => json!(0),
        _ => Value::Null,
    }));
    rows.print(format)
}
