//! The GPUs that a command predicts for.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use foresight_analysis::explore::Values;
use foresight_models::gpu::{Clocks, Gpu, GpuEvidence, Parameters, Setting, catalog, recognise};
use foresight_models::model::{Evidence, Profiled, Refusal};
use foresight_models::profile::{Launch, Metric};
use foresight_workloads::recorded::Config;

use crate::profiles::KernelFilter;

/// The name of the card that a profile was taken on.
pub(crate) const SOURCE: &str = "source";

/// More configurations than this are a mistyped step.
const MAX_CONFIGS: usize = 10_000;

/// How every target is run.
#[derive(clap::Args)]
pub(crate) struct TargetFlags {
    /// The target's clocks: `base` (locked, as ncu does before 2026) or `boost` (free-running).
    #[arg(long, default_value_t)]
    pub clocks: Clocks,
    /// Change a parameter of every target, and those that depend on it; `foresight gpus GPU` lists
    /// them. `predict` also sweeps one: NAME=FROM:TO:STEP.
    #[arg(long = "set", value_name = "NAME=VALUE", value_delimiter = ',', value_parser = settings)]
    sets: Vec<Settings>,
}

/// The values that one parameter takes.
type Settings = Vec<Setting>;

fn settings(text: &str) -> Result<Settings, String> {
    let Some((name, range)) = text
        .split_once('=')
        .filter(|(_, value)| value.contains(':'))
    else {
        return Ok(vec![text.parse()?]);
    };
    let setting = |&value: &f64| Setting::new(name.trim(), value);
    Ok(range
        .parse::<Values>()?
        .as_slice()
        .iter()
        .map(setting)
        .collect())
}

/// One of the GPUs that `--gpu` names, in one configuration.
pub(crate) struct Card {
    /// `None` stands, for each launch, for the card as that launch found it.
    gpu: Option<Gpu>,
    evidence: GpuEvidence,
    pub config: Config,
}

impl TargetFlags {
    /// The parameters that take several values.
    pub(crate) fn swept(&self) -> Vec<&str> {
        let swept = self.sets.iter().filter(|values| values.len() > 1);
        swept.map(|values| &*values[0].parameter).collect()
    }

    /// Every combination of the values, the last `--set` changing fastest. A later one of the same
    /// parameter replaces an earlier.
    fn configs(&self) -> Result<Vec<Config>> {
        let mut configs = vec![Vec::new()];
        for (place, values) in self.sets.iter().enumerate() {
            let is_again = |later: &Settings| later[0].parameter == values[0].parameter;
            if self.sets[place + 1..].iter().any(is_again) {
                continue;
            }
            ensure!(
                configs.len() * values.len() <= MAX_CONFIGS,
                "--set gives over {MAX_CONFIGS} configurations: take larger steps"
            );
            let each = |before: Settings| {
                values
                    .iter()
                    .map(move |one| [&before[..], std::slice::from_ref(one)].concat())
            };
            configs = configs.into_iter().flat_map(each).collect();
        }
        Ok(configs.into_iter().map(Config::new).collect())
    }

    /// Each of the named GPUs, in each configuration.
    pub(crate) fn cards<S: AsRef<str>>(&self, names: &[S]) -> Result<Vec<Card>> {
        let (configs, mut cards) = (self.configs()?, Vec::new());
        for name in names {
            let gpus = match name.as_ref().trim().eq_ignore_ascii_case(SOURCE) {
                true => vec![None],
                false => resolve(&[name], &[])?.into_iter().map(Some).collect(),
            };
            for gpu in &gpus {
                for config in &configs {
                    cards.push(Card::new(gpu.as_ref(), config.clone())?);
                }
            }
        }
        Ok(cards)
    }
}

impl Card {
    /// `gpu`, or else the source, with the changes of `config`.
    pub(crate) fn new(gpu: Option<&Gpu>, config: Config) -> Result<Self> {
        let gpu = gpu.map(|gpu| gpu.with(config.settings())).transpose()?;
        // A mistyped name is an error of the command, and not of each launch.
        for Setting { parameter, value } in config.settings() {
            let checked = Parameters::default().set(parameter, *value);
            checked.map_err(anyhow::Error::msg).context("--set")?;
        }
        let evidence = match (&gpu, config.settings()) {
            (Some(gpu), _) => gpu.evidence(),
            (None, []) => GpuEvidence::Measured,
            (None, _) => GpuEvidence::None,
        };
        Ok(Self {
            gpu,
            evidence,
            config,
        })
    }

    pub(crate) fn name(&self) -> &str {
        self.described().map_or(SOURCE, |gpu| &gpu.name)
    }

    pub(crate) fn described(&self) -> Option<&Gpu> {
        self.gpu.as_ref()
    }

    pub(crate) fn evidence(&self) -> GpuEvidence {
        self.evidence
    }

    /// The GPU to predict one launch on.
    pub(crate) fn gpu(&self, evidence: &Evidence) -> Result<Cow<'_, Gpu>, Refusal> {
        let Some(gpu) = &self.gpu else {
            let changed = evidence.profiled()?.as_run_with(self.config.settings());
            return changed.map(Cow::Owned);
        };
        Ok(Cow::Borrowed(gpu))
    }
}

/// Catalog names, `all`, GPU files, and profiles, each of which stands for the card that it is from.
pub(crate) fn resolve<S: AsRef<str>>(names: &[S], settings: &[Setting]) -> Result<Vec<Gpu>> {
    const PROFILES: [&str; 3] = [".csv", ".ncu-rep", ".profile"];
    let mut gpus = Vec::new();
    for name in names.iter().map(|name| name.as_ref().trim()) {
        let lower = name.to_ascii_lowercase();
        let is_profile =
            !lower.ends_with(".toml") && PROFILES.iter().any(|end| lower.contains(end));
        let named = match is_profile {
            true => vec![profiled_card(Path::new(name))?],
            false => catalog::resolve(&[name])?,
        };
        for gpu in named {
            gpus.push(gpu.with(settings)?);
        }
    }
    Ok(gpus)
}

/// The longest launch tells the clocks best.
fn profiled_card(path: &Path) -> Result<Gpu> {
    let (profile, name) = (KernelFilter::default().open(path)?, path.display());
    let time_ns = |launch: &Launch| launch.counters.get(Metric::DurationNs).unwrap_or(0.0);
    let launch = (profile.launches.iter()).max_by(|a, b| time_ns(a).total_cmp(&time_ns(b)));
    let launch =
        launch.with_context(|| format!("{name}: it has no launch, and so names no GPU"))?;
    let source =
        recognise(&profile.devices[launch.device], &[]).with_context(|| name.to_string())?;
    let source = &source.gpu;
    Profiled { launch, source }
        .card()
        .with_context(|| name.to_string())
}
