//! The crate's tests, in one program.

mod configs;
mod durations;
mod manifest;
mod phases;
mod predictions;
mod simulations;
mod times_file;
