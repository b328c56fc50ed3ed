//! What a job of many ranks loses, and where.

pub mod events;
pub mod read;
