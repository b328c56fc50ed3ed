//! GCoM (Lee et al., ISCA 2022), an interval model.

mod config;

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use foresight_models::counters::{Counter, Counters};
use foresight_models::interval;

use super::adapt::{self, Generation};
use super::machine::Machine;
use super::settings::{Configuration, Tuned};
use super::{Backend, CONFIGURATION, Run, Session, SimulatorError};
use crate::process::Job;
use crate::tools::Tool;

const TRACE: &str = "kernel-1.traceg.gz";
const REPRESENTATIVE_WARP: &str = "rep_warp_out.bin";
/// GCoM's clock where its configuration gives none.
const DEFAULT_CLOCK_GHZ: f64 = 1.365;

pub(super) struct Gcom {
    program: PathBuf,
    tuned: Option<Tuned>,
}

impl Gcom {
    pub(super) fn new(program: PathBuf) -> Self {
        // The program is bin/GCoM.
        let tuned = program.ancestors().nth(2).and_then(config::tuned);
        Self { program, tuned }
    }
}

impl Backend for Gcom {
    fn tool(&self) -> Tool {
        Tool::Gcom
    }

    fn binaries(&self) -> Vec<&Path> {
        vec![&self.program]
    }

    fn configure(&self, machine: &Machine) -> Configuration {
        config::configure(machine, self.tuned.as_ref())
    }

    fn run(&self, session: &Session) -> Result<Run, SimulatorError> {
        let reader = session.trace.open()?;
        let version = reader.header().binary_version;
        let adapted_to = Generation::Turing.if_older_than(reader.header());
        if adapted_to.is_none() && ![70, 75].contains(&version) {
            return Err(SimulatorError::Unsupported(format!(
                "GCoM does not read sm_{version} traces: trace on a newer GPU"
            )));
        }
        let file = File::create(session.folder.join(TRACE))?;
        let out = BufWriter::new(GzEncoder::new(file, Compression::fast()));
        let out = adapt::copy(reader, adapted_to, out)?;
        out.into_inner().map_err(|e| e.into_error())?.finish()?;
        session.list(TRACE)?;
        // GCoM's own selector is not published, so our clustering stands in.
        let warp = interval::representative_warp(session.trace)?;
        fs::write(session.folder.join(REPRESENTATIVE_WARP), archive(warp))?;

        let job = Job::new(&self.program).args(["-w", "1", "-t", "."]).args([
            "-r",
            REPRESENTATIVE_WARP,
            "-C",
            CONFIGURATION,
        ]);
        let (cycles, usage) = session.execute(job, parse)?;
        Ok(Run {
            cycles,
            clock_mhz: clock_ghz(session.configuration).unwrap_or(DEFAULT_CLOCK_GHZ) * 1e3,
            includes_start_up: false,
            build: String::new(),
            adapted_to,
            usage,
            // It prints no counter of its caches, and takes every instruction of the trace.
            counters: Counters::default()
                .with(Counter::WarpInstructions, session.warp_instructions as f64),
        })
    }
}

/// A Boost binary archive of a vector with one `{kernel, warp}` pair of ints.
fn archive(warp: u64) -> Vec<u8> {
    const SIGNATURE: &[u8] = b"serialization::archive";
    // Boost reads archives of its own version or earlier; this one is from 2018.
    const ARCHIVE_VERSION: u16 = 17;
    // Not tracked, version 0: it precedes the first object of each class.
    const CLASS: [u8; 5] = [0; 5];
    [
        &(SIGNATURE.len() as u64).to_ne_bytes()[..],
        SIGNATURE,
        &ARCHIVE_VERSION.to_ne_bytes(),
        // The sizes of int, long, float and double, then 1 to show the byte order.
        &[4, 8, 4, 8],
        &1_i32.to_ne_bytes(),
        &CLASS,
        // The vector's length and its items' version.
        &1_u64.to_ne_bytes(),
        &0_u32.to_ne_bytes(),
        &CLASS,
        &1_i32.to_ne_bytes(),
        &(warp as i32).to_ne_bytes(),
    ]
    .concat()
}

/// The cycles in the table of the first kernel. GCoM prints totals even if it read no kernel.
pub(super) fn parse(log: &str) -> Option<f64> {
    let mut table = log
        .lines()
        .skip_while(|line| !line.starts_with("K1 Result"));
    let (names, values) = (table.next()?.split(','), table.next()?.split(','));
    let (_, cycles) = names
        .zip(values)
        .find(|(name, _)| name.trim() == "numCycle")?;
    super::positive(cycles)
}

fn clock_ghz(configuration: &str) -> Option<f64> {
    super::positive(config::parse(configuration).0.get("coreFreq")?)
}
