//! `foresight profile`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::builder::RangedU64ValueParser;
use foresight_models::profile::{Metric, Profile, demangle};
use foresight_reports::Table;
use foresight_runners::unitsight::{self, Collected, Options, Profiler};
use foresight_runners::{codelet, ncu};
use serde_json::json;

use crate::output::{Format, Print};
use crate::{Failure, Outcome};

/// Run a CUDA program, and profile each distinct kernel launch once, with each unit's counters.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight profile --out run.profile -- ./app --size 4096
  foresight profile --out gemm.profile --kernel gemm --limit 5 -- python train.py
  foresight profile --out run.profile --timeline run.json.gz -- python infer.py
  foresight profile --out step.profile codelets/003-step.codelet")]
pub(crate) struct Args {
    /// The profile file to write; a name ending in .gz gets it compressed.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Run the program once more, undisturbed, and write its timeline for `predict --timeline`.
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Profile only kernels whose mangled name contains TEXT. May be repeated.
    #[arg(long = "kernel", value_name = "TEXT")]
    kernels: Vec<String>,
    /// Leave out kernels whose mangled name contains TEXT. May be repeated.
    #[arg(long = "skip-kernel", value_name = "TEXT")]
    skip: Vec<String>,
    /// Profile at most N launches; the program still runs to its end.
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    limit: Option<usize>,
    /// Profile a launch even if one with the same kernel, grid, block and shared memory came before.
    #[arg(long)]
    every_launch: bool,
    /// Replay up to N launches together. With 1, which is slower, a program that dies is not run twice.
    #[arg(
        long,
        value_name = "N",
        default_value_t = unitsight::DEFAULT_BATCH,
        value_parser = RangedU64ValueParser::<usize>::new().range(1..=unitsight::MAX_BATCH as u64)
    )]
    batch: usize,
    /// Do not replay each launch with fewer SMs, fewer warps and smaller caches.
    #[arg(long)]
    no_probes: bool,
    /// More counters: a base name for each unit's value, or a name with a rollup for one value.
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Record the launches as this workload's.
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
    /// Record the launches as this size of the workload.
    #[arg(long, value_name = "NAME", requires = "workload")]
    size: Option<String>,
    /// End the program after this long, and keep what was profiled.
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Keep each launch's counter data image in this folder, as 0.image, 1.image and so on.
    #[arg(long, value_name = "FOLDER")]
    keep_images: Option<PathBuf>,
    /// What reads the counters.
    #[arg(long, value_enum, default_value_t)]
    collector: Collector,
    /// Codelets, or folders of them, to profile in place of a program.
    #[arg(value_name = "CODELET", conflicts_with_all = ["command", "timeline", "workload"])]
    codelets: Vec<PathBuf>,
    /// The card that codelets run on.
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        conflicts_with = "command"
    )]
    device: u32,
    /// The program and its arguments.
    #[arg(
        last = true,
        required_unless_present = "codelets",
        value_name = "PROGRAM"
    )]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Collector {
    /// UnitSight, or ncu where CUPTI cannot be used.
    #[default]
    Auto,
    Unitsight,
    /// Nsight Compute: slower, and without each unit's values.
    Ncu,
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    args.prepare_outputs()?;
    let options = args.options()?;
    if let Some(path) = &args.timeline {
        record_timeline(&options, path)?;
    }
    let collected = collect(args, &options)?;
    for warning in collected.warnings.iter().chain(&collected.failures) {
        eprintln!("warning: {warning}");
    }
    let profile = &collected.measured;
    if !profile.launches.is_empty() {
        let saved = profile.save(&args.out);
        saved
            .with_context(|| cannot_write(&args.out))
            .map_err(Failure::run)?;
        launches(profile).print(format)?;
    }
    verdict(&collected, &args.out).map_err(Failure::run)
}

/// It comes first: it is quick, and shows whether the program works.
fn record_timeline(options: &Options, path: &Path) -> Outcome {
    eprintln!("recording the timeline");
    let collected = unitsight::trace(options).map_err(failure)?;
    for warning in collected.warnings.iter().chain(&collected.failures) {
        eprintln!("warning: {warning}");
    }
    if collected.measured.operations() == 0 {
        let why = collected.program_error.unwrap_or_else(|| {
            "the program launched no kernel while FORESIGHT_LABEL was not `-`".into()
        });
        return Err(Failure::run(anyhow!("{why}; there is no timeline")));
    }
    if let Some(error) = collected.program_error {
        eprintln!("warning: {error}; the timeline ends there");
    }
    let saved = collected.measured.save(path);
    saved
        .with_context(|| cannot_write(path))
        .map_err(Failure::run)
}

fn collect(args: &Args, options: &Options) -> Result<Collected<Profile>, Failure> {
    if args.collector != Collector::Ncu {
        match Profiler::open(&args.metrics) {
            Ok(mut profiler) => {
                profiler.batch = args.batch;
                profiler.probes = !args.no_probes;
                profiler.progress = |line| eprintln!("{line}");
                let more = match profiler.tensor_passes() {
                    0 => String::new(),
                    more => format!(", and {more} more if it uses tensor cores"),
                };
                eprintln!("profiling with {} passes a launch{more}", profiler.passes());
                return profiler.profile(options).map_err(failure);
            }
            Err(error) if args.collector == Collector::Auto && ncu_may_help(&error) => {
                eprintln!(
                    "warning: {error}\nwarning: falling back to ncu, which gives no unit's own values"
                );
            }
            Err(error) => return Err(failure(error)),
        }
    }
    if !args.metrics.is_empty() || args.keep_images.is_some() {
        eprintln!("warning: --metrics and --keep-images do nothing with ncu");
    }
    unitsight::profile_with_ncu(options).map_err(Failure::run)
}

/// ncu brings its own libraries, but needs the same card and the same permission.
fn ncu_may_help(error: &unitsight::Error) -> bool {
    !error.is_bad_input()
        && !matches!(error, unitsight::Error::Permission)
        && ncu::program().is_some()
        && foresight_cuda::Device::all().is_ok()
}

pub(super) fn failure(error: unitsight::Error) -> Failure {
    if error.is_bad_input() {
        error.into()
    } else {
        Failure::run(error)
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Args {
    /// A profile can take long to collect, so a place that cannot take it is refused first.
    fn prepare_outputs(&self) -> anyhow::Result<()> {
        for (flag, path) in [
            ("--out", Some(&self.out)),
            ("--timeline", self.timeline.as_ref()),
        ] {
            let Some(path) = path else { continue };
            let out = std::path::absolute(path)?;
            let has_place = out.parent().is_some_and(Path::is_dir) && !out.is_dir();
            anyhow::ensure!(
                has_place,
                "{}: give {flag} a file in a folder that exists",
                cannot_write(path)
            );
        }
        anyhow::ensure!(
            self.timeline.as_ref() != Some(&self.out),
            "--out and --timeline name one file: give each its own"
        );
        if let Some(folder) = &self.keep_images {
            std::fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
        }
        Ok(())
    }

    fn options(&self) -> Result<Options, Failure> {
        let size = self.size.as_deref().unwrap_or_default();
        let label = self.workload.iter().map(|workload| {
            (
                unitsight::LABEL_VARIABLE.into(),
                format!("{workload}/{size}").into(),
            )
        });
        let program = match self.codelets.as_slice() {
            [] => Options {
                command: self.command.clone(),
                environment: label.collect(),
                ..Options::default()
            },
            paths => codelet::profile_options(&super::replay::open(paths)?, self.device),
        };
        Ok(Options {
            command: program.command,
            environment: program.environment,
            folder: None,
            time_limit: self
                .timeout
                .map(|seconds| Duration::from_secs(seconds.into())),
            kernels: self.kernels.clone(),
            skip: [&program.skip[..], &self.skip].concat(),
            max_launches: self.limit,
            every_launch: self.every_launch || program.every_launch,
            keep_images: self.keep_images.clone(),
        })
    }
}

/// A run has failed if its program did, or if it gave nothing.
fn verdict(collected: &Collected<Profile>, out: &Path) -> anyhow::Result<()> {
    let (count, out) = (collected.measured.launches.len(), out.display());
    match (&collected.program_error, count) {
        (Some(error), 0) => Err(anyhow!("{error}; no launch was profiled")),
        (Some(error), _) => Err(anyhow!(
            "{error}; the {count} launches profiled before that are in {out}"
        )),
        (None, 0) if collected.failures.is_empty() => Err(anyhow!(
            "no launch was profiled: the program launched no kernel that passes --kernel and --skip-kernel"
        )),
        (None, 0) => Err(anyhow!(
            "no launch could be profiled: see the warnings, or try --collector ncu"
        )),
        (None, _) => Ok(()),
    }
}

fn launches(profile: &Profile) -> Table {
    let mut rows =
        Table::with_columns(["id", "time_ns", "collection_ms", "unit_metrics", "kernel"]);
    for launch in &profile.launches {
        rows.push([
            json!(launch.id),
            json!(launch.counters.get(Metric::DurationNs)),
            json!(launch.collection_ns.map(|ns| (ns / 1e6).round())),
            json!(launch.units.len()),
            json!(demangle(&launch.kernel)),
        ]);
    }
    rows
}
