//! The CSV file of measured times.

use std::io::{self, Read, Write};

use foresight_files::sheet::csv_cell;
use foresight_files::sheet::{Row, Sheet, SheetError};

use super::{FULL_SIZE, MeasuredTime, TruthKind, counter_cells, counter_columns, read_counters};

/// The format that [`write_times`] writes. It stands in every row, where it outlives sorting in a
/// spreadsheet and the joining of files. A row without one is of version 1.
const TIMES_FORMAT_VERSION: u32 = 1;

const REQUIRED: [&str; 4] = ["set", "workload", "gpu", "time_ns"];

type Cell = fn(&MeasuredTime) -> String;

const COLUMNS: [(&str, Cell); 19] = [
    ("version", |_| TIMES_FORMAT_VERSION.to_string()),
    ("set", |t| t.set.clone()),
    ("workload", |t| t.workload.clone()),
    ("kernel", |t| t.kernel.clone()),
    ("size", |t| t.size.clone()),
    ("gpu", |t| t.gpu.clone()),
    ("config", |t| t.config.to_string()),
    ("clocks", |t| t.clocks.to_string()),
    ("truth", |t| t.truth.to_string()),
    ("match", |t| t.matching.to_string()),
    ("time_ns", |t| t.time_ns.to_string()),
    ("timer", |t| t.timer.clone()),
    ("origin", |t| t.origin.clone()),
    ("spread", |t| optional(t.spread)),
    ("clock_mhz", |t| optional(t.clock_mhz)),
    ("card", |t| t.card.clone()),
    ("driver", |t| t.driver.clone()),
    ("toolkit", |t| t.toolkit.clone()),
    ("workload_hash", |t| t.workload_hash.clone()),
];

fn optional(number: Option<f64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

/// Writes times as CSV.
///
/// # Errors
/// If `out` fails.
pub fn write_times(times: &[MeasuredTime], out: impl Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let has_counters = times.iter().any(|time| !time.counters.is_empty());
    let counters = counter_columns().into_iter().filter(|_| has_counters);
    csv.write_record(COLUMNS.iter().map(|(name, _)| *name).chain(counters))?;
    for time in times {
        let cells = COLUMNS.map(|(_, cell)| csv_cell(&cell(time)).into_owned());
        let counters = counter_cells(&time.counters).into_iter();
        csv.write_record(cells.into_iter().chain(counters.filter(|_| has_counters)))?;
    }
    csv.flush()
}

/// Reads times from CSV. Only `set`, `workload`, `gpu` and `time_ns` are required. `name` is the
/// file's name in messages, and the origin of rows that give none.
///
/// # Errors
/// Names the line and column of the first value that cannot be read.
pub fn read_times(reader: impl Read, name: &str) -> Result<Vec<MeasuredTime>, SheetError> {
    let sheet = Sheet::read(reader, name, &REQUIRED)?;
    sheet.rows().map(|row| read_row(&row?, name)).collect()
}

/// As [`read_times`], with each time's file and line for messages.
///
/// # Errors
/// As [`read_times`].
pub fn read_placed_times(
    reader: impl Read,
    name: &str,
) -> Result<Vec<(String, MeasuredTime)>, SheetError> {
    let sheet = Sheet::read(reader, name, &REQUIRED)?;
    let placed = |row: Row| Ok((row.line(), read_row(&row, name)?));
    sheet.rows().map(|row| placed(row?)).collect()
}

fn read_row(row: &Row, file: &str) -> Result<MeasuredTime, SheetError> {
    if let Some(version) = row.number("version")?
        && version != f64::from(TIMES_FORMAT_VERSION)
    {
        let problem = format!(
            "this foresight reads version {TIMES_FORMAT_VERSION}, not {version}: upgrade it"
        );
        return Err(row.error("version", problem));
    }
    let text_or = |column, default: &str| match row.text(column) {
        "" => default.to_owned(),
        text => text.to_owned(),
    };
    let time_ns = row.number("time_ns")?.filter(|time| *time > 0.0);
    let mut time = MeasuredTime {
        set: row.filled("set")?.into(),
        workload: row.filled("workload")?.into(),
        kernel: row.text("kernel").into(),
        size: text_or("size", FULL_SIZE),
        gpu: row.filled("gpu")?.into(),
        config: row.parse_or_default("config")?,
        clocks: row.parse_or_default("clocks")?,
        truth: row.parse_or_default("truth")?,
        matching: row.parse_or_default("match")?,
        time_ns: time_ns
            .ok_or_else(|| row.error("time_ns", "give a time above zero, or remove the row"))?,
        counters: read_counters(row, "")?,
        timer: text_or("timer", "unstated"),
        origin: text_or("origin", file),
        spread: row.number("spread")?,
        clock_mhz: row.number("clock_mhz")?,
        card: row.text("card").into(),
        driver: row.text("driver").into(),
        toolkit: row.text("toolkit").into(),
        workload_hash: row.text("workload_hash").into(),
    };
    if row.text("truth").is_empty() && !time.config.settings().is_empty() {
        time.truth = TruthKind::Partition;
    }
    Ok(time)
}
