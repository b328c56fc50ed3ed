//! The names that `foresight` and its injected library agree on. Both compile this file.
//!
//! Settings travel in the environment, which a program's children inherit; a list has one item a
//! line. Each process answers with a journal in [`FOLDER`], one JSON object a line.

/// The scratch folder. It holds `CHIP.config` and `CHIP.metrics` for each chip to profile.
pub const FOLDER: &str = "FORESIGHT_UNITSIGHT";
/// The path of libcupti.
pub const CUPTI: &str = "FORESIGHT_UNITSIGHT_CUPTI";
/// If set, each launch is timed this many times and no counter is read.
pub const TIMED_RUNS: &str = "FORESIGHT_UNITSIGHT_TIMED_RUNS";
/// If set, nothing is replayed: each process writes its calls and operations to a file of events.
pub const TIMELINE: &str = "FORESIGHT_UNITSIGHT_TIMELINE";
/// If set, nothing is profiled: each chosen launch is written to a journal and a spool in this folder.
pub const RECORD: &str = "FORESIGHT_RECORD";
/// Which launch of each kernel and shape is recorded, from 1. Without it, every one is.
pub const OCCURRENCE: &str = "FORESIGHT_RECORD_OCCURRENCE";
/// The most memory that one recorded launch may reach.
pub const MAX_BYTES: &str = "FORESIGHT_RECORD_MAX_BYTES";
/// If set, every allocation is recorded, and not only those that the launch has pointers to.
pub const ALL_MEMORY: &str = "FORESIGHT_RECORD_ALL_MEMORY";
/// If not empty, only kernels whose name contains one of these are chosen.
pub const KERNELS: &str = "FORESIGHT_UNITSIGHT_KERNELS";
/// Kernels whose name contains one of these are not chosen.
pub const SKIP: &str = "FORESIGHT_UNITSIGHT_SKIP";
/// The most launches that a process chooses.
pub const LIMIT: &str = "FORESIGHT_UNITSIGHT_LIMIT";
/// If set, a launch is chosen even when one like it has been.
pub const EVERY_LAUNCH: &str = "FORESIGHT_UNITSIGHT_EVERY_LAUNCH";
/// If set, nothing is replayed, and this file gives launches other shapes. A line has five fields
/// between tabs: the kernel; the shape to match and the new one, each a grid, a block and dynamic
/// shared bytes; the carve-out; and a cubin in [`FOLDER`] to take the kernel from.
pub const RESHAPE: &str = "FORESIGHT_UNITSIGHT_RESHAPE";
/// If set as well, each process ends by writing `[kernel, grid, block, launches, time_ns]` lines.
pub const RESHAPE_TRACED: &str = "FORESIGHT_UNITSIGHT_RESHAPE_TRACED";
/// `WORKLOAD/SIZE`, or `-` to choose nothing. It is read at each launch, so a program may change it.
pub const LABEL: &str = "FORESIGHT_LABEL";

pub const CONFIG_EXTENSION: &str = "config";
pub const KERNELS_EXTENSION: &str = "kernels";
pub const PROBLEM_EXTENSION: &str = "problem";
pub const METRICS_EXTENSION: &str = "metrics";
pub const EVENTS_EXTENSION: &str = "events";
pub const JOURNAL_EXTENSION: &str = "jsonl";
pub const SPOOL_EXTENSION: &str = "spool";

/// Recorded memory is compared and stored in pieces of this size. It is part of the codelet format.
pub const PIECE_BYTES: usize = 1 << 20;
