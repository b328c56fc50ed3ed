//! The table of Accel-Sim's paper: whole programs' cycles on a Quadro V100, and in its authors' own
//! runs. Its origin is `accel-sim-isca20`.

use foresight_files::sheet::{Row, Sheet, SheetError};

use super::files;

/// The origin of the times that are taken from the table.
pub const ORIGIN: &str = "accel-sim-isca20";

/// One program, with one set of arguments.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AuthorsRun {
    /// Our name for it; empty if it has no embedded profile.
    pub workload: String,
    /// On the card.
    pub hardware_cycles: f64,
    /// With their tuned configuration.
    pub simulated_cycles: f64,
}

/// Every row.
pub fn accel_sim_runs() -> Vec<AuthorsRun> {
    let run = |row: Row| {
        Ok(AuthorsRun {
            workload: row.text("workload").into(),
            hardware_cycles: row.parse_or_default("hardware_cycles")?,
            simulated_cycles: row.parse_or_default("simulated_cycles")?,
        })
    };
    let read = |(name, bytes): (&str, &[u8])| -> Result<Vec<_>, SheetError> {
        let sheet = Sheet::read(bytes, name, &["hardware_cycles", "simulated_cycles"])?;
        sheet.rows().map(|row| run(row?)).collect()
    };
    let tables = files("published").map(|file| read(file).expect("the tests read it"));
    tables.flatten().collect()
}
