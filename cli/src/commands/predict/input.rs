//! The file that `predict` is given, as evidence about each launch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use foresight_models::gpu::{Gpu, catalog, recognise};
use foresight_models::model::{Evidence, Profiled, Refusal};
use foresight_models::profile::{Device, Launch, Profile, demangle};
use foresight_models::timeline::{Joined, Timeline};
use foresight_models::trace::{self, Trace};
use foresight_runners::code;

use super::Args;
use crate::profiles::KernelFilter;

/// A run of which more than this has no profile is of another program.
const MAX_UNPROFILED_SHARE: f64 = 0.5;
/// Less than this is not worth a warning.
const NOTABLE_UNPROFILED_SHARE: f64 = 0.01;

/// One variant for each kind of file.
pub(crate) enum Input {
    Profile {
        profile: Profile,
        /// The GPU behind each of the profile's devices, or why it is not known.
        sources: Vec<Result<Gpu, String>>,
    },
    Traces(Vec<Traced>),
}

/// One launch of a `kernelslist.g`.
pub(crate) struct Traced {
    id: u64,
    kernel: String,
    trace: Trace,
}

/// One launch to predict.
pub(crate) struct Subject<'a> {
    pub id: u64,
    pub kernel: &'a str,
    pub evidence: Result<Evidence<'a>, Refusal>,
}

impl<'a> Subject<'a> {
    /// Its profile, if that has every metric that the models need.
    fn complete(self) -> Result<Profiled<'a>, Refusal> {
        let profiled = self.evidence?.profiled()?;
        profiled.launch.check().map(|()| profiled)
    }
}

impl Input {
    pub(crate) fn open(args: &Args) -> Result<Self> {
        if trace::is_kernel_list(&args.file) {
            ensure!(
                args.source.is_none(),
                "a trace needs no source GPU: leave out --source"
            );
            let launches = (1..).zip(trace::read_kernel_list(&args.file)?).map(traced);
            let kept = launches.filter(|launch| args.filter.keeps(&launch.kernel));
            let sampled = kept.map(|mut launch| {
                if let Some(warps) = args.sample {
                    launch.trace = launch.trace.sampled(warps)?;
                }
                Ok(launch)
            });
            return Ok(Self::Traces(sampled.collect::<Result<_>>()?));
        }
        ensure!(
            args.sample.is_none(),
            "only an instruction trace can be sampled: leave out --sample"
        );
        Self::profile(&args.file, args.source.as_deref(), &args.filter)
    }

    /// A profile of any kind, with the GPU that it was taken on if that is `named`.
    pub(crate) fn profile(path: &Path, named: Option<&str>, filter: &KernelFilter) -> Result<Self> {
        let named = named.map(named_source).transpose()?;
        let profile = filter.open(path)?;
        let sources = (profile.devices.iter())
            .map(|device| source(device, named.as_ref()))
            .collect();
        Ok(Self::Profile { profile, sources })
    }

    /// Gives the launches their code from `files`, and compiles what PTX they have for `targets`.
    pub(crate) fn add_code<'a>(
        &mut self,
        files: &[PathBuf],
        targets: impl IntoIterator<Item = &'a Gpu>,
    ) -> Result<()> {
        let Self::Profile { profile, sources } = self else {
            ensure!(
                files.is_empty(),
                "a trace has its own instructions: leave out --code"
            );
            return Ok(());
        };
        for (device, source) in profile.devices.iter_mut().zip(sources) {
            let known = source.as_ref().ok().map(|gpu| gpu.compute_capability);
            device.compute_capability = device.compute_capability.or(known);
        }
        let targets = BTreeSet::from_iter(targets.into_iter().map(|gpu| gpu.compute_capability));
        let mut warnings = code::attach(profile, files)?;
        warnings.extend(code::compile(profile, &Vec::from_iter(targets)));
        warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}"));
        Ok(())
    }

    /// The launches that have every metric that the models need, and why the last other has not.
    pub(crate) fn usable(&self) -> (Vec<Profiled<'_>>, Option<Refusal>) {
        let (mut usable, mut refusal) = (Vec::new(), None);
        for subject in self.subjects() {
            match subject.complete() {
                Ok(profiled) => usable.push(profiled),
                Err(reason) => refusal = Some(reason),
            }
        }
        (usable, refusal)
    }

    /// Joins `timeline`, which was read from `path`, to this profile, and warns of what is left over.
    pub(crate) fn join<'a>(&'a self, timeline: &'a Timeline, path: &Path) -> Result<Joined<'a>> {
        let (Self::Profile { profile, .. }, path) = (self, path.display()) else {
            bail!(
                "a timeline is composed from a counter profile: give one in place of the instruction trace"
            );
        };
        let cards = || {
            profile
                .devices
                .iter()
                .map(|device| &device.name)
                .filter(|name| !name.is_empty())
        };
        if let Some((traced, profiled)) = timeline.device_name().zip(cards().next()) {
            ensure!(
                cards().any(|name| name == traced),
                "{path}: the run was on a {traced:?}, and the profile is of a {profiled:?}: record both on one card"
            );
        }
        let (usable, refusal) = self.usable();
        let joined = timeline.join(usable);
        let (share, kernels) = joined.unprofiled();
        if share > NOTABLE_UNPROFILED_SHARE {
            let longest = foresight_reports::units::shortened(&demangle(kernels[0]), 80);
            let fix = refusal.map_or(
                "profile the same program with the same arguments".into(),
                |refusal| super::reason(&[&refusal]),
            );
            let lack = format!(
                "{path}: {:.0}% of the kernels' time has no profile, most of it in {longest:?}",
                share * 100.0
            );
            ensure!(share <= MAX_UNPROFILED_SHARE, "{lack}: {fix}");
            eprintln!("warning: {lack}, and is left as it was recorded: {fix}");
        }
        Ok(joined)
    }

    /// The model that reads this kind of file when `--model` is not given.
    pub(crate) fn default_model(&self) -> &'static str {
        match self {
            Self::Profile { .. } => "foresight",
            Self::Traces(_) => "interval",
        }
    }

    /// The launches, in the file's order.
    pub(crate) fn subjects(&self) -> Vec<Subject<'_>> {
        match self {
            Self::Profile { profile, sources } => (profile.launches.iter())
                .map(|launch| profiled(launch, &sources[launch.device]))
                .collect(),
            Self::Traces(launches) => (launches.iter())
                .map(|launch| Subject {
                    id: launch.id,
                    kernel: &launch.kernel,
                    evidence: Ok(Evidence::from_trace(&launch.trace)),
                })
                .collect(),
        }
    }
}

/// A trace whose header cannot be read goes by its place in the list and its file's name. The
/// model that reads it reports the fault, unless it is Accel-Sim and knows the format.
fn traced((place, trace): (u64, Trace)) -> Traced {
    let header = trace.open().map(|reader| reader.header().clone());
    let (id, kernel) = match header {
        Ok(header) => (header.kernel_id, header.kernel_name),
        Err(_) => (place, trace.name().into()),
    };
    Traced { id, kernel, trace }
}

fn profiled<'a>(launch: &'a Launch, source: &'a Result<Gpu, String>) -> Subject<'a> {
    let evidence = source
        .as_ref()
        .map(|gpu| Evidence::from_profile(launch, gpu));
    Subject {
        id: launch.id,
        kernel: &launch.kernel,
        // Where naming the GPU would give no time either, the missing metrics come first.
        evidence: evidence.map_err(|unknown| {
            let any = Profiled {
                launch,
                source: &catalog::all()[0],
            };
            let lack = launch.check().err().filter(|_| !any.is_rough());
            lack.unwrap_or_else(|| Refusal::BadInput(unknown.clone()))
        }),
    }
}

fn named_source(name: &str) -> Result<Gpu> {
    match <[Gpu; 1]>::try_from(catalog::resolve(&[name])?) {
        Ok([gpu]) => Ok(gpu),
        Err(_) => bail!("a profile is taken on one GPU: give --source one name"),
    }
}

/// Targets are never taken for the source: a changed copy of a GPU keeps its device's name.
fn source(device: &Device, named: Option<&Gpu>) -> Result<Gpu, String> {
    if let Some(gpu) = named {
        let fits = device
            .sm_count
            .is_none_or(|count| count == gpu.parameters.sm_count)
            && device
                .compute_capability
                .is_none_or(|capability| capability == gpu.compute_capability);
        if !fits {
            eprintln!(
                "warning: the profile's SM count or compute capability is not that of `{}`: check --source",
                gpu.name
            );
        }
        return Ok(gpu.clone());
    }
    let recognised = recognise(device, &[]).map_err(|error| error.to_string());
    match &recognised {
        Ok(source) => source
            .warning
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}")),
        // A card that is too old cannot give the missing metrics, so this must not hide behind them.
        Err(reason) if device.sm_count.is_some() => eprintln!("warning: {reason}"),
        Err(_) => {}
    }
    Ok(recognised?.gpu)
}
