//! `foresight tune CODELET_OR_WORKLOAD…`: a search on a GPU.

use std::collections::BTreeSet;
use std::io::{IsTerminal, stderr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::value_parser;
use foresight_analysis::tune::live::{Options, Tuner};
use foresight_models::gpu::{Gpu, catalog};
use foresight_runners::hardware::{Card, kernel_at};
use foresight_runners::{codelet, ncu};
use foresight_workloads::manifest::{self, ManifestError};
use foresight_workloads::recorded::FULL_SIZE;

use super::search::{self, Target};
use super::{Args, failure};
use crate::commands::replay::ToleranceFlags;
use crate::executor::ClusterFlags;
use crate::output::{Format, Print};
use crate::{Failure, Outcome};

/// The flags, and groups of them, that only a search on a GPU takes.
pub(super) const FLAGS: [&str; 6] = [
    "OnCard",
    "Choices",
    "ClusterFlags",
    "tolerance",
    "absolute_tolerance",
    "element",
];
/// Of the values that are given in place of the usual ones.
const MAX_COMBINATIONS: usize = 4096;

#[derive(clap::Args)]
pub(super) struct Flags {
    #[command(flatten)]
    pub(super) on_card: OnCard,
    #[command(flatten)]
    tolerance: ToleranceFlags,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "On a GPU")]
pub(super) struct OnCard {
    /// The folder for the journal, the winning shapes and the page. The same command resumes.
    #[arg(long, value_name = "DIR", default_value = "tuning")]
    pub(super) out: PathBuf,
    /// The cards to spread candidates over, by number.
    #[arg(
        long,
        alias = "device",
        value_name = "N,…",
        value_delimiter = ',',
        default_value = "0"
    )]
    devices: Vec<u32>,
    /// The kind of card to ask Slurm for, or your own description of it [default: the only one].
    #[arg(long, alias = "gpus", value_name = "NAME_OR_TOML")]
    gpu: Option<String>,
    /// A profile of the original launches, from which ForeSight predicts the search's prior.
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// The size at which a workload is tuned.
    #[arg(long, value_name = "NAME", default_value = FULL_SIZE)]
    pub(super) size: String,
    /// Seconds of searching, which the codelets share. Probes and confirmation runs come on top.
    #[arg(long, value_name = "S", value_parser = value_parser!(u32).range(1..))]
    search_time: Option<u32>,
    /// Seconds after which a candidate has hung.
    #[arg(long, value_name = "S", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    time_limit: u32,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Values to search for a codelet, in place of the usual ones")]
struct Choices {
    /// Threads of a block, along its first axis. The grid is rounded up to hold the original's.
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=1024))]
    threads: Vec<u32>,
    /// Blocks along the grid's first axis, for a kernel that loops over its work.
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=i32::MAX.into()))]
    blocks: Vec<u32>,
    /// The share of L1 to prefer as shared memory.
    #[arg(long, value_name = "PERCENT,…", value_delimiter = ',', value_parser = value_parser!(u32).range(0..=100))]
    carve_out: Vec<u32>,
    /// Limits on a thread's registers, for a codelet that has PTX.
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = value_parser!(u32).range(16..=255))]
    registers: Vec<u32>,
}

pub(super) fn run(args: &Args, format: Format) -> Outcome {
    let size = &args.live.on_card.size;
    let mut targets = Vec::new();
    for named in &args.targets {
        targets.extend(find(named, size)?);
    }
    let mut seen = BTreeSet::new();
    targets.retain(|target| seen.insert(target.identity(size)));
    let options = options(args)?;
    let tuner = tuner(&args.live)?;
    let searched = search::run(args, &tuner, &targets, &options);
    searched.rows().print(format)?;
    searched.save(args, &tuner)?;
    match searched.untuned() {
        0 => Ok(()),
        count => Err(Failure::run(anyhow!(
            "{count} of {} kernels were not tuned",
            targets.len()
        ))),
    }
}

fn find(named: &Path, size: &str) -> Result<Vec<Target>> {
    let (pattern, extension) = (
        named.to_string_lossy(),
        named.extension().unwrap_or_default(),
    );
    let is_one_of = |names: &[&str]| {
        names
            .iter()
            .any(|name| extension.eq_ignore_ascii_case(name))
    };
    ensure!(
        !(is_one_of(&["json", "gz", "xz", "zst"]) && named.is_file()),
        "{pattern} is no codelet: give a Kernel Tuner cache file to --space"
    );
    if named.exists() && !is_one_of(&["toml"]) {
        let codelets = codelet::find(named)?;
        codelet::verify(&codelets)?;
        let codelets = codelets.into_iter().map(Box::new);
        return Ok(codelets.map(Target::Codelet).collect());
    }
    let tunables = match manifest::tunable(&pattern) {
        Err(ManifestError::NoMatch(_)) => bail!(
            "there is no codelet or workload `{pattern}`: `foresight record` makes codelets, and `foresight workloads` lists workloads"
        ),
        found => found?,
    };
    ensure!(
        !tunables.is_empty(),
        "{pattern} has no [tune] table: add one to search its source's defines, or record it and tune the codelet"
    );
    for tunable in &tunables {
        kernel_at(tunable.original(), size).context("--size")?;
    }
    Ok(tunables
        .into_iter()
        .map(Box::new)
        .map(Target::Source)
        .collect())
}

pub(super) fn options(args: &Args) -> Result<Options> {
    let (flags, mut options) = (&args.live, Options::new(args.budget));
    (options.seed, options.batch) = (args.seed, args.batch);
    options.search_time = (flags.on_card.search_time).map(|s| Duration::from_secs(s.into()));
    options.tolerance = flags.tolerance.get();
    let Choices {
        threads,
        blocks,
        carve_out,
        registers,
    } = &flags.choices;
    let counts = [threads, blocks, carve_out, registers].map(|values| values.len().max(1));
    ensure!(
        counts.into_iter().fold(1, usize::saturating_mul) <= MAX_COMBINATIONS,
        "--threads, --blocks, --carve-out and --registers make more than {MAX_COMBINATIONS} combinations: list fewer values"
    );
    let choices = &mut options.choices;
    (choices.threads, choices.blocks) = (threads.clone(), blocks.clone());
    (choices.carve_out_percents, choices.registers) = (carve_out.clone(), registers.clone());
    let open = |path| ncu::open_profile(path, &|_| true);
    options.profile = flags.on_card.profile.as_deref().map(open).transpose()?;
    if stderr().is_terminal() {
        options.progress = |name, tried, all| eprint!("{name}: {tried} of {all}\x1b[K\r");
    }
    Ok(options)
}

pub(super) fn tuner(flags: &Flags) -> Result<Tuner, Failure> {
    let mut tuner = tuner_on_cards_or_cluster(flags)?;
    tuner.time_limit = Duration::from_secs(flags.on_card.time_limit.into());
    Ok(tuner)
}

fn tuner_on_cards_or_cluster(flags: &Flags) -> Result<Tuner, Failure> {
    let OnCard {
        out, devices, gpu, ..
    } = &flags.on_card;
    let own = catalog::resolve(gpu.as_slice())?;
    let Some(cluster) = flags.cluster.open()? else {
        let devices = BTreeSet::from_iter(devices).into_iter();
        let devices = devices.take(flags.cluster.jobs.map_or(usize::MAX, usize::from));
        let cards: Result<Vec<_>, _> = devices.map(|&number| Card::get(number, &own)).collect();
        return Tuner::on_cards(&cards.map_err(Failure::run)?, out).map_err(failure);
    };
    let listed: Vec<_> = cluster.gpus().collect();
    let gpus = match gpu {
        None if listed.len() == 1 => catalog::resolve(&listed)?,
        _ => own,
    };
    let Ok([gpu]) = <[Gpu; 1]>::try_from(gpus) else {
        let problem =
            anyhow!("give --gpu one of the cards under [gpus] in the Slurm settings: {listed:?}");
        return Err(problem.into());
    };
    Tuner::on_cluster(cluster, gpu, out).map_err(failure)
}
