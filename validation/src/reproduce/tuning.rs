//! What `tune` gained on whole programs, from the times that `scripts/tune_programs.py` recorded.

use foresight_reports::{Cell, Column, Table};
use foresight_workloads::recorded;
use serde::{Deserialize, Deserializer, de};

use crate::stats::{geometric_mean, quantile};

const VERSION: u32 = 1;

/// A program that kept all its launches has one run, and no tuned one.
#[derive(Deserialize)]
struct Program {
    version: u32,
    program: String,
    language: String,
    gpu: String,
    #[serde(deserialize_with = "runs")]
    own_s: Vec<f64>,
    #[serde(deserialize_with = "runs")]
    tuned_own_s: Vec<f64>,
    #[serde(deserialize_with = "runs")]
    wall_s: Vec<f64>,
    #[serde(deserialize_with = "runs")]
    tuned_wall_s: Vec<f64>,
    same_result: Option<bool>,
    kernels_s: f64,
    candidates: f64,
    most_candidates_of_a_kernel: f64,
    record_and_search_s: f64,
    command_s: f64,
}

fn runs<'de, D: Deserializer<'de>>(cell: D) -> Result<Vec<f64>, D::Error> {
    let cell = String::deserialize(cell)?;
    let parse = |word: &str| word.parse().map_err(de::Error::custom);
    cell.split_whitespace().map(parse).collect()
}

fn median(runs: &[f64]) -> Option<f64> {
    quantile(&mut runs.to_vec(), 0.5)
}

/// Of the medians; 1 where nothing was changed.
fn speed_up(original: &[f64], tuned: &[f64]) -> f64 {
    (median(original).zip(median(tuned))).map_or(1.0, |(original, tuned)| original / tuned)
}

/// With its range over the pairs of runs.
fn speed_up_cell(original: &[f64], tuned: &[f64]) -> Cell {
    let pairs = || original.iter().zip(tuned).map(|(was, is)| was / is);
    let range = pairs().reduce(f64::min).zip(pairs().reduce(f64::max));
    let range = range.map(|(least, most)| format!(" ({least:.3} to {most:.3})"));
    let (speed_up, range) = (speed_up(original, tuned), range.unwrap_or_default());
    Cell::new(format!("{speed_up:.3}{range}"))
}

impl Program {
    /// How many times as long as recording and searching the program would take to run so often.
    fn saving(&self, runs: f64) -> f64 {
        runs * median(&self.wall_s).unwrap_or(f64::NAN) / self.record_and_search_s
    }

    fn cells(&self) -> [Cell; 11] {
        let seconds = |runs| Cell::new(median(runs).map_or("–".into(), |s| format!("{s:.3}")));
        let share = self.kernels_s / median(&self.wall_s).unwrap_or(f64::NAN);
        [
            Cell::new(&self.gpu),
            Cell::new(format!("{} ({})", self.program, self.language)),
            seconds(&self.own_s),
            seconds(&self.tuned_own_s),
            speed_up_cell(&self.own_s, &self.tuned_own_s),
            speed_up_cell(&self.wall_s, &self.tuned_wall_s),
            Cell::new(match self.same_result {
                Some(true) => "same",
                Some(false) => "differs",
                None => "original kept",
            }),
            Cell::new(format!("{:.0}%", 100.0 * share)),
            Cell::new(format!("{:.0}", self.command_s)),
            Cell::new(format!("{:.1}", self.saving(self.candidates))),
            Cell::new(format!(
                "{:.1}",
                self.saving(self.most_candidates_of_a_kernel)
            )),
        ]
    }
}

/// Each program's speed-up by its own timer and by wall time, what tuning cost, and each card's means.
pub fn tuned_programs() -> Table {
    let read = |(_, bytes): (_, &[u8])| -> Vec<Program> {
        let rows = csv::Reader::from_reader(bytes).into_deserialize();
        rows.collect::<Result<_, _>>().expect("the tests read it")
    };
    let programs = Vec::from_iter(recorded::files("tuning").flat_map(read));
    assert!(programs.iter().all(|one| one.version == VERSION));
    let columns = [
        Column::text("GPU"),
        Column::text("Program"),
        Column::number("Own timer, s"),
        Column::number("Tuned, s"),
        Column::number("Speed-up, own timer"),
        Column::number("Speed-up, wall time"),
        Column::text("Result"),
        Column::number("In kernels"),
        Column::number("Tuning, s"),
        Column::number("Against reruns"),
        Column::number("Against shared reruns"),
    ];
    let mut table = Table::new("Whole programs, tuned by one command.", columns);
    for programs in programs.chunk_by(|a, b| a.gpu == b.gpu) {
        for program in programs {
            table.push(program.cells());
        }
        table.push(means(programs));
    }
    table
}

fn means(programs: &[Program]) -> [Cell; 11] {
    let mean = |figure: fn(&Program) -> f64, decimals: usize| {
        let mean = geometric_mean(programs.iter().map(figure)).unwrap_or(f64::NAN);
        format!("{mean:.decimals$}")
    };
    [
        Cell::new(&programs[0].gpu),
        Cell::new("geometric mean"),
        Cell::new(""),
        Cell::new(""),
        Cell::new(mean(|one| speed_up(&one.own_s, &one.tuned_own_s), 3)).strong(true),
        Cell::new(mean(|one| speed_up(&one.wall_s, &one.tuned_wall_s), 3)).strong(true),
        Cell::new(""),
        Cell::new(""),
        Cell::new(mean(|one| one.command_s, 0)),
        Cell::new(mean(|one| one.saving(one.candidates), 1)),
        Cell::new(mean(|one| one.saving(one.most_candidates_of_a_kernel), 1)),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_speed_up_is_of_the_medians_and_a_program_that_was_not_changed_counts_as_1() {
        assert_eq!(speed_up(&[9.0, 3.0, 2.0], &[2.0, 1.0, 1.5]), 2.0);
        assert_eq!(speed_up(&[9.0], &[]), 1.0);
        assert!(!tuned_programs().to_markdown().contains("NaN"));
    }
}
