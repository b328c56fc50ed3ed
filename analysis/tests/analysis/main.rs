//! Exploring, tuning, and the three steps of a diagnosis, in one test program.

mod explore;
mod ingest;
mod outliers;
mod prior;
mod replay;
mod tune;
