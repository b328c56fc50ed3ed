//! The crate's tests, in one program.

mod configs;
mod manifest;
mod phases;
mod predictions;
mod simulations;
mod times_file;
