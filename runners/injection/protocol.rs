//! The names that `foresight` and its injected library agree on. Both compile this file.
//!
//! Settings travel in the environment, which a program's children inherit; a list has one item a
//! line. Each process answers with a journal in [`FOLDER`], one JSON object a line.

/// The scratch folder. It holds `CHIP.config` and `CHIP.metrics` for each chip to profile.
pub(crate) const FOLDER: &str = "FORESIGHT_UNITSIGHT";
/// The path of libcupti.
pub(crate) const CUPTI: &str = "FORESIGHT_UNITSIGHT_CUPTI";
/// The most launches that are replayed together. With 1, each is replayed before it runs.
pub(crate) const BATCH: &str = "FORESIGHT_UNITSIGHT_BATCH";
/// If set, each launch is timed this many times and no counter is read.
pub(crate) const TIMED_RUNS: &str = "FORESIGHT_UNITSIGHT_TIMED_RUNS";
/// If set, nothing is replayed: each process writes its calls and operations to a file of events.
pub(crate) const TIMELINE: &str = "FORESIGHT_UNITSIGHT_TIMELINE";
/// If set, nothing is profiled: each chosen launch is written to a journal and a spool in this folder.
pub(crate) const RECORD: &str = "FORESIGHT_RECORD";
/// Which launch of each kernel and shape is recorded, from 1. Without it, every one is.
pub(crate) const OCCURRENCE: &str = "FORESIGHT_RECORD_OCCURRENCE";
/// The most memory that one recorded launch may reach.
pub(crate) const MAX_BYTES: &str = "FORESIGHT_RECORD_MAX_BYTES";
/// If set, every allocation is recorded, and not only those that the launch has pointers to.
pub(crate) const ALL_MEMORY: &str = "FORESIGHT_RECORD_ALL_MEMORY";
/// If not empty, only kernels whose name contains one of these are chosen.
pub(crate) const KERNELS: &str = "FORESIGHT_UNITSIGHT_KERNELS";
/// Kernels whose name contains one of these are not chosen.
pub(crate) const SKIP: &str = "FORESIGHT_UNITSIGHT_SKIP";
/// The most launches that a process chooses.
pub(crate) const LIMIT: &str = "FORESIGHT_UNITSIGHT_LIMIT";
/// If set, a launch is chosen even when one like it has been.
pub(crate) const EVERY_LAUNCH: &str = "FORESIGHT_UNITSIGHT_EVERY_LAUNCH";
/// If set, nothing is replayed, and this file gives launches other shapes. A line has five fields
/// between tabs: the kernel; the shape to match and the new one, each a grid, a block and dynamic
/// shared bytes; the carve-out; and a cubin in [`FOLDER`] to take the kernel from.
pub(crate) const RESHAPE: &str = "FORESIGHT_UNITSIGHT_RESHAPE";
/// If set as well, each process ends by writing `[kernel, grid, block, launches, time_ns]` lines.
pub(crate) const RESHAPE_TRACED: &str = "FORESIGHT_UNITSIGHT_RESHAPE_TRACED";
/// `WORKLOAD/SIZE`, or `-` to choose nothing. It is read at each launch, so a program may change it.
pub(crate) const LABEL: &str = "FORESIGHT_LABEL";

pub(crate) const TENSOR_ACTIVITY: &str =
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active";

/// What a probe of a cache reads, each under its key in the journal.
pub(crate) const PROBE_METRICS: [(&str, &str); 4] = [
    ("time_ns", "gpu__time_duration.sum"),
    ("l2_read_bytes", "l1tex__m_xbar2l1tex_read_bytes.sum"),
    ("dram_read_bytes", "dram__bytes_read.sum"),
    ("dram_write_bytes", "dram__bytes_write.sum"),
];

pub(crate) const CONFIG_EXTENSION: &str = "config";
/// The configuration of the counters that are zero unless [`TENSOR_ACTIVITY`] is not, if any.
pub(crate) const TENSOR_CONFIG_EXTENSION: &str = "tensor";
/// The configuration of [`PROBE_METRICS`]. Without it, no launch is probed.
pub(crate) const PROBE_CONFIG_EXTENSION: &str = "probe";
pub(crate) const KERNELS_EXTENSION: &str = "kernels";
pub(crate) const PROBLEM_EXTENSION: &str = "problem";
pub(crate) const METRICS_EXTENSION: &str = "metrics";
pub(crate) const EVENTS_EXTENSION: &str = "events";
pub(crate) const IMAGE_EXTENSION: &str = "image";
pub(crate) const JOURNAL_EXTENSION: &str = "jsonl";
pub(crate) const SPOOL_EXTENSION: &str = "spool";

/// Recorded memory is compared and stored in pieces of this size. It is part of the codelet format.
pub(crate) const PIECE_BYTES: usize = 1 << 20;
