//! Published figures beside this tool's, and whether each claim held here.
//!
//! Ours are worked out afresh from the embedded data, and the papers' are only quoted.

mod claim;
mod claims;
mod figures;
mod present;
mod tuning;

pub use claim::{Claim, DesignGain};
pub use claims::claims;
pub use present::{footnotes, full_table, page, short_table, sources, table};
pub use tuning::tuned_programs;
