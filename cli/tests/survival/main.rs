//! Runs that are stopped, crash, fill the disk or go through Slurm, with stand-ins for the
//! simulator and the card.
#![cfg(target_os = "linux")]

mod lab;
mod measurements;
mod simulations;
mod slurm;
mod tuned_codelets;
mod tuning;
