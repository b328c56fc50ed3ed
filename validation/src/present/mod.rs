//! A run's figures as tables, charts, a page and files. Nothing here decides which case counts.

mod cases;
mod changes;
mod charts;
mod core_set;
mod counters;
mod files;
mod findings;
pub mod history;
mod ladder;
mod llm;
mod merged;
mod names;
mod origins;
mod peers;
mod ratios;
mod report;
mod stalls;
mod tables;
pub mod terminal;

pub(crate) use cases::MAX_BROWSED_CASES;
pub use files::FiguresError;
pub use report::{named_tables, page};
