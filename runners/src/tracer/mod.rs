//! Runs a program under Accel-Sim's NVBit tracer, and leaves checked, compressed traces.

mod sample;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::take;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use foresight_files::atomic;
use foresight_models::trace::{Instruction, Record, Trace, TraceError, WholeLaunch};
use liblzma::write::XzEncoder;
use rayon::prelude::*;

use crate::process::{Job, ProcessError, Scratch};

/// The list of launches that [`Tracer::trace`] writes beside the traces.
const KERNEL_LIST: &str = "kernelslist.g";
const POST_PROCESSOR: &str = "traces-processing/post-traces-processing";
/// Where tracers that know several CUDA contexts write, below the folder that they are given.
const SUBFOLDER: &str = "traces";
/// The post-processor exits before the child that writes its output has finished. That child
/// shares its standard error, so the shell waits for both. No path is part of this text.
const AWAIT_OUTPUT: &str = r#"said=$("$@" 2>&1); status=$?; echo "$said"; exit $status"#;
/// How often the folder is looked at for a launch's file, which bounds the error of its timing.
const WATCH_INTERVAL: Duration = Duration::from_millis(5);
/// The tracer's own choice: the higher presets take ten times as long.
const XZ_PRESET: u32 = 1;

/// The user's tracer, and which launches it is to trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tracer {
    library: PathBuf,
    /// Only these launches, counted from 1.
    pub launches: Option<RangeInclusive<u32>>,
    /// Only launches between `cuProfilerStart` and `cuProfilerStop`.
    pub profiler_range: bool,
    /// Keep only about this many warps of each launch.
    pub sample_warps: Option<NonZeroU64>,
    /// For the whole program.
    pub time_limit: Option<Duration>,
}

/// One launch's finished trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TracedLaunch {
    /// Its name, as the trace has it.
    pub kernel: String,
    /// Its name in the output folder.
    pub file: String,
    /// How many the trace holds.
    pub warp_instructions: u64,
    /// Set if it holds only a sample.
    pub sample_of: Option<WholeLaunch>,
    /// Running the instrumented launch, and sorting its trace by block. The program's start, the
    /// instrumenting and the compression are not counted.
    pub collection: Duration,
}

/// What a traced program left.
#[derive(Debug)]
#[non_exhaustive]
pub struct Traced {
    /// Those whose traces are whole.
    pub launches: Vec<TracedLaunch>,
    /// How the program failed, and the launches whose traces are not whole.
    pub failures: Vec<TracerError>,
}

/// Why tracing failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum TracerError {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error("the tracer left a faulty trace: {0}")]
    Trace(#[from] TraceError),
    #[error(
        "the tracer missed the start of `{0}`, whose warps begin at different instructions: trace it again"
    )]
    Clipped(String),
    #[error("the program ended during `{0}`, so its sample is not whole: trace it again")]
    Unfinished(String),
    #[error("cannot write the traces: {0}")]
    Io(#[from] io::Error),
}

impl Tracer {
    /// `library` is `tracer_tool.so`, in the folder that it was built in.
    pub fn new(library: PathBuf) -> Self {
        Self {
            library,
            launches: None,
            profiler_range: false,
            sample_warps: None,
            time_limit: None,
        }
    }

    /// Runs `command` and writes its traces and their list to the folder `out`. The launches that
    /// ended before the program failed or met its limit are kept.
    ///
    /// # Errors
    /// If `out` already holds traces or cannot be written, or the program cannot be started.
    pub fn trace(&self, command: &[OsString], out: &Path) -> Result<Traced, TracerError> {
        self.check(out)?;
        let raw = Scratch::within(out, "trace")?;
        fs::create_dir(raw.join(SUBFOLDER))?;
        let job = self.job(command, &raw)?;
        // The tracer makes this in the program's folder even when it writes elsewhere.
        let stray = Some(Path::new(SUBFOLDER)).filter(|stray| !stray.exists());
        let (ran, first_seen) = watching(&raw, || job.succeed());
        stray.map(fs::remove_dir);
        let mut failures = match ran {
            Ok(_) => Vec::new(),
            Err(error @ (ProcessError::Failed { .. } | ProcessError::TimedOut { .. })) => {
                vec![error.into()]
            }
            Err(error) => return Err(error.into()),
        };

        let files = Vec::from_iter(first_seen);
        let finish = |(file, began): &(RawTrace, _)| self.finish(file, *began, out);
        let mut launches = Vec::new();
        for finished in files.par_iter().map(finish).collect::<Vec<_>>() {
            match finished {
                Ok(launch) => launches.push(launch),
                Err(error) => failures.push(error),
            }
        }
        if !launches.is_empty() {
            atomic::write(&out.join(KERNEL_LIST), |list| {
                (launches.iter()).try_for_each(|launch| writeln!(list, "{}", launch.file))
            })?;
        }
        Ok(Traced { launches, failures })
    }

    fn check(&self, out: &Path) -> Result<(), TracerError> {
        let shown = out.display();
        let problem = if out.join(KERNEL_LIST).exists() {
            format!("{shown} already holds traces: name another folder, or remove them")
        } else if std::path::absolute(out)?.to_string_lossy().contains('%') {
            format!(
                "the tracer takes the `%` in the path of {shown} for a format: name another folder"
            )
        } else if !self.post_processor().is_file() {
            let missing = self.post_processor();
            format!("{} is missing: build the whole tracer", missing.display())
        } else {
            return Ok(());
        };
        Err(TracerError::Usage(problem))
    }

    fn post_processor(&self) -> PathBuf {
        self.library.with_file_name(POST_PROCESSOR)
    }

    fn job(&self, command: &[OsString], raw: &Path) -> Result<Job, TracerError> {
        let (program, args) = command
            .split_first()
            .ok_or_else(|| TracerError::Usage("give the program to trace".into()))?;
        let mut job = Job::new(program)
            .args(args)
            .pass_stdin()
            .time_limit(self.time_limit)
            .env("CUDA_INJECTION64_PATH", &self.library)
            .env("NOBANNER", "1")
            // Blocking launches hang the tracer.
            .env("CUDA_LAUNCH_BLOCKING", "0")
            .env("USER_DEFINED_FOLDERS", "1")
            .env("TRACES_FOLDER", raw)
            .env("TRACE_FILE_COMPRESS", "0");
        if self.profiler_range {
            job = job.env("ACTIVE_FROM_START", "0");
        }
        if let Some(warps) = self.sample_warps {
            job = job.env(sample::VARIABLE, warps.to_string());
        }
        if let Some(launches) = &self.launches {
            let (first, last) = (launches.start(), launches.end());
            // Older tracers read the two limits, and newer ones the range.
            job = job
                .env("DYNAMIC_KERNEL_LIMIT_START", first.to_string())
                .env("DYNAMIC_KERNEL_LIMIT_END", last.to_string())
                .env("DYNAMIC_KERNEL_RANGE", format!("{first}-{last}"));
        }
        Ok(job)
    }

    /// Sorts one launch's raw trace by block, checks it and compresses it into `out`.
    fn finish(
        &self,
        raw: &RawTrace,
        began: SystemTime,
        out: &Path,
    ) -> Result<TracedLaunch, TracerError> {
        let name = &raw.name;
        let ended = fs::metadata(raw.folder.join(name))?.modified()?;
        let folder = Scratch::within(&raw.folder, "sort")?;
        let cut = match self.sample_warps {
            Some(warps) => sample::cut(raw, warps, &folder.join(name))?,
            None => None,
        };
        if cut.is_none() {
            fs::rename(raw.folder.join(name), folder.join(name))?;
        }
        fs::write(folder.join("kernelslist"), format!("{name}\n"))?;
        // The post-processor hands its paths to a shell, so it gets only plain, relative ones.
        let args = match raw.context {
            None => &["./kernelslist"][..],
            Some(_) => &[".", "--text"],
        };
        let sorting = Job::new("sh")
            .args(["-c", AWAIT_OUTPUT, "sh"])
            .arg(std::path::absolute(self.post_processor())?)
            .args(args)
            .in_folder(&*folder)
            .log_to(folder.join("log"))
            .succeed()?;

        let sorted = folder.join(format!("{name}g"));
        let (kernel, warp_instructions) = survey(&Trace::from_file(&sorted))?;
        let sample_of = cut.map(|cut| cut.whole_launch(warp_instructions));
        let file = format!("{name}g.xz");
        atomic::write(&out.join(&file), |out| {
            let mut xz = XzEncoder::new(out, XZ_PRESET);
            if let Some(whole) = sample_of {
                write!(xz, "{whole}")?;
            }
            io::copy(&mut File::open(&sorted)?, &mut xz)?;
            xz.try_finish()
        })?;
        Ok(TracedLaunch {
            kernel,
            file,
            warp_instructions,
            sample_of,
            collection: ended.duration_since(began).unwrap_or_default() + sorting.wall,
        })
    }
}

/// A launch's file as the tracer writes it: `kernel-N.trace` or `kernel-N-ctx_0xADDRESS.trace`.
/// They sort in the order of each context's launches.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct RawTrace {
    context: Option<u64>,
    number: u64,
    folder: PathBuf,
    name: String,
}

impl RawTrace {
    fn named(name: &str, folder: &Path) -> Option<Self> {
        let stem = name.strip_prefix("kernel-")?.strip_suffix(".trace")?;
        let (number, context) = match stem.split_once("-ctx_0x") {
            Some((number, address)) => (number, Some(u64::from_str_radix(address, 16).ok()?)),
            None => (stem, None),
        };
        Some(Self {
            context,
            number: number.parse().ok()?,
            folder: folder.into(),
            name: name.into(),
        })
    }
}

/// Does `work`, and notes when each raw trace appears in `folder`, which is as its launch starts.
fn watching<T>(folder: &Path, work: impl FnOnce() -> T) -> (T, BTreeMap<RawTrace, SystemTime>) {
    let mut first_seen = BTreeMap::new();
    let mut look = || {
        for folder in [folder, &folder.join(SUBFOLDER)] {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if let Some(raw) = RawTrace::named(&entry.file_name().to_string_lossy(), folder) {
                    first_seen.entry(raw).or_insert_with(SystemTime::now);
                }
            }
        }
    };
    let result = std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                look();
            }
            look();
        });
        work()
    });
    (result, first_seen)
}

/// The kernel's name and its warp instructions, from a trace that reads to its end.
fn survey(trace: &Trace) -> Result<(String, u64), TracerError> {
    let mut reader = trace.open()?;
    let (mut count, mut entry, mut is_first) = (0, None, false);
    let mut is_clipped = false;
    while let Some(record) = reader.next_record()? {
        match record {
            Record::Instruction(Instruction { site, .. }) => {
                is_clipped |= take(&mut is_first) && *entry.get_or_insert(site.pc) != site.pc;
                count += 1;
            }
            _ => is_first = true,
        }
    }
    let kernel = reader.header().kernel_name.clone();
    match is_clipped {
        true => Err(TracerError::Clipped(kernel)),
        false => Ok((kernel, count)),
    }
}
