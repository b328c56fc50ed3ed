//! What a job of many ranks loses, and where.

pub mod events;
pub mod export;
pub mod outliers;
pub mod read;
pub mod statistics;
pub mod topology;
