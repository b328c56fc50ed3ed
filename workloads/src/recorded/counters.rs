//! The columns that hold counters, in any table.

use foresight_files::sheet::{Row, SheetError};
use foresight_models::counters::{Counter, Counters};

/// Their names.
pub fn counter_columns() -> [&'static str; Counter::ALL.len()] {
    Counter::ALL.map(Counter::name)
}

/// Their cells, to a ten-thousandth. An unknown counter's is empty.
pub fn counter_cells(counters: &Counters) -> [String; Counter::ALL.len()] {
    Counter::ALL.map(|counter| {
        let rounded = |value: f64| match counter {
            Counter::DramBytes | Counter::WarpInstructions => value.round(),
            _ => (value * 1e4).round() / 1e4,
        };
        let cell = counters
            .get(counter)
            .map(|value| rounded(value).to_string());
        cell.unwrap_or_default()
    })
}

/// The counters that a row has, in the columns whose names start with `prefix`.
///
/// # Errors
/// If a cell is not a number that its counter can be.
pub fn read_counters(row: &Row, prefix: &str) -> Result<Counters, SheetError> {
    let read = |counter: Counter| {
        let column = format!("{prefix}{}", counter.name());
        match row.number(&column)? {
            Some(value) if !counter.admits(value) => Err(row.error(
                &column,
                match counter.is_percent() {
                    true => "give a percentage from 0 to 100, or leave it empty",
                    false => "give 0 or more, or leave it empty",
                },
            )),
            value => Ok((counter, value)),
        }
    };
    Counter::ALL.into_iter().map(read).collect()
}
