//! `foresight tune`.

mod apply;
mod live;
mod program;
mod search;
mod space;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::ArgGroup;
use foresight_analysis::tune::live::TuningError;

use crate::output::Format;
use crate::{Failure, Outcome};

/// Search a kernel's parameters for the fastest, by Bayesian optimisation.
#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("subject").args(["targets", "space", "apply"])),
    override_usage = "foresight tune [OPTIONS] -- <PROGRAM>...
       foresight tune [OPTIONS] <CODELET_OR_WORKLOAD>...
       foresight tune [OPTIONS] --space <CACHE>
       foresight tune [OPTIONS] --apply <DIR> -- <PROGRAM>...",
    after_help = "Examples:
  foresight tune -- ./solver --steps 100
  foresight tune codelets --out tuning --devices 0,1
  foresight tune --apply tuning -- ./solver --steps 100
  foresight tune mine.toml --budget 50
  foresight tune --space convolution.json.gz --budget 200 --seed 1 --html tuning.html"
)]
pub(crate) struct Args {
    /// Codelets, folders of them, or workloads whose manifests have a `[tune]` table.
    #[arg(value_name = "CODELET_OR_WORKLOAD", required_unless_present_any = ["space", "apply", "program"])]
    targets: Vec<PathBuf>,
    /// Search a Kernel Tuner cache file, plain or gzipped, whose times stand in for a GPU.
    #[arg(long, value_name = "CACHE", conflicts_with_all = live::FLAGS)]
    space: Option<PathBuf>,
    /// Run PROGRAM with and without the launch shapes that won in DIR, and report the gain.
    #[arg(
        long,
        value_name = "DIR",
        requires = "program",
        conflicts_with_all = live::FLAGS,
        conflicts_with_all = ["budget", "seed", "batch", "html"]
    )]
    apply: Option<PathBuf>,
    /// How many times PROGRAM is timed each way.
    #[arg(long, value_name = "N", default_value = "5", conflicts_with_all = ["targets", "space"])]
    runs: NonZeroUsize,
    /// The unmodified application and its arguments. Without --apply, it is recorded and tuned first.
    #[arg(last = true, conflicts_with_all = ["targets", "space"])]
    program: Vec<OsString>,
    /// The most candidates to try for a kernel, failed ones included. Lighter codelets get fewer.
    #[arg(long, value_name = "N", default_value = "200")]
    budget: NonZeroUsize,
    /// The same seed gives the same search.
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// How many candidates are chosen at once [default: one a card].
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// Where to write the page with the convergence plot [default: DIR/tuning.html, or nowhere].
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    live: live::Flags,
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    match (&args.space, &args.apply) {
        (Some(cache), _) => space::run(cache, args, format),
        (None, Some(folder)) => apply::run(folder, &args.program, args.runs, format),
        (None, None) if args.program.is_empty() => live::run(args, format),
        (None, None) => program::run(args, format),
    }
}

fn failure(error: TuningError) -> Failure {
    foresight_runners::process::exit_if_interrupted();
    match error.is_bad_input() {
        true => error.into(),
        false => Failure::run(error),
    }
}
