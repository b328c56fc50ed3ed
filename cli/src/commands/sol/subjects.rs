//! The launches that `sol` is asked about: a profile's, or workloads' with their profiles.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use foresight_models::gpu::Gpu;
use foresight_models::model::{Evidence, Refusal};
use foresight_models::speed_of_light::Footprint;
use foresight_runners::hardware::kernel_at;
use foresight_workloads::manifest::{self, Kind, ManifestError, Plan, Role, Workload};
use foresight_workloads::recorded::{self, FULL_SIZE};

use super::Args;
use crate::commands::predict::input::{Input, Subject};
use crate::targets::Card;

pub(super) enum Subjects {
    Profile(Input),
    /// With the user's profile of them, if there is one.
    Workloads(Vec<Workload>, Option<Input>),
}

pub(super) struct Analysed<'a> {
    pub id: Option<u64>,
    pub workload: &'a str,
    pub kernel: &'a str,
    pub evidence: Option<Result<Evidence<'a>, Refusal>>,
    pub buffers: Option<Buffers>,
}

/// What a manifest's buffers say of a launch's traffic.
#[derive(Clone, Copy)]
pub(super) struct Buffers {
    pub at_most: Footprint,
    /// With each input read and each output written.
    pub once: Footprint,
}

impl Buffers {
    fn of(plan: &Plan) -> Self {
        let bytes = |roles: &[Role]| {
            let buffers = plan.buffers.iter().filter(|b| roles.contains(&b.role));
            buffers.map(|buffer| buffer.bytes() as f64).sum()
        };
        Self {
            at_most: Footprint {
                read_bytes: plan.bytes() as f64,
                written_bytes: bytes(&[Role::Output, Role::Scratch]),
            },
            once: Footprint {
                read_bytes: bytes(&[Role::Input]),
                written_bytes: bytes(&[Role::Output]),
            },
        }
    }
}

impl<'a> From<Subject<'a>> for Analysed<'a> {
    fn from(subject: Subject<'a>) -> Self {
        let profiled = subject.evidence.as_ref().ok().and_then(|e| e.profile);
        Self {
            id: Some(subject.id),
            workload: profiled.map_or("", |profiled| &profiled.launch.workload),
            kernel: subject.kernel,
            evidence: Some(subject.evidence),
            buffers: None,
        }
    }
}

impl Subjects {
    pub(super) fn open(args: &Args, cards: &[Card]) -> Result<Self> {
        let open = |path: &Path| -> Result<Input> {
            let mut input = Input::profile(path, args.source.as_deref(), &args.filter)?;
            input.add_code(&[], cards.iter().filter_map(Card::described))?;
            Ok(input)
        };
        let (name, path) = (&args.subject, Path::new(&args.subject));
        let is_manifest = (path.extension()).is_some_and(|end| end.eq_ignore_ascii_case("toml"));
        if path.exists() && !path.is_dir() && !is_manifest {
            ensure!(
                args.profile.is_none(),
                "{name} is a profile itself: leave out --profile"
            );
            return Ok(Self::Profile(open(path)?));
        }
        let workloads = match manifest::select(&[name]) {
            Err(ManifestError::NoMatch(_)) => bail!(
                "`{name}` is neither a file nor a workload: give a profile, a manifest, or a name from `foresight workloads`"
            ),
            other => other?,
        };
        let profile = args.profile.as_deref().map(open).transpose()?;
        Ok(Self::Workloads(workloads, profile))
    }

    /// The GPU of the first profiled launch.
    pub(super) fn source(&self, args: &Args) -> Result<&Gpu> {
        let launches = self.launches(None, args)?;
        args.filter.ensure_any(launches.len(), &args.subject)?;
        let mut evidence = launches.iter().filter_map(|l| l.evidence.as_ref());
        let profiled = evidence.clone().flatten().find_map(|one| one.profile);
        let fix = match evidence.next() {
            Some(Err(refusal)) => super::reason(&[refusal]),
            _ => "it has no profile, so name a GPU with --gpu".into(),
        };
        let profiled = profiled.with_context(|| format!("{}: {fix}", args.subject))?;
        Ok(profiled.source)
    }

    /// Of recorded profiles, those taken on `gpu` are preferred.
    pub(super) fn launches(&self, gpu: Option<&Gpu>, args: &Args) -> Result<Vec<Analysed<'_>>> {
        let all_of = |input| Input::subjects(input).into_iter().map(Analysed::from);
        let (workloads, profile) = match self {
            Self::Profile(input) => return Ok(all_of(input).collect()),
            Self::Workloads(workloads, profile) => (workloads, profile),
        };
        let mut launches = Vec::new();
        for workload in workloads {
            let planned = match workload.kind {
                Kind::Kernel(_) => Some(kernel_at(workload, &args.size)?),
                _ => None,
            };
            let entry = planned.map(|(kernel, _)| kernel.entry.as_str());
            let mut found = match profile {
                None => recorded(workload, gpu, &args.size),
                Some(input) => (all_of(input))
                    .filter(|launch| launch.is_of(workload, entry, &args.size))
                    .collect(),
            };
            if found.is_empty() {
                if let (Some(path), [_]) = (&args.profile, &workloads[..]) {
                    bail!(
                        "{} has no launch of {} at the size `{}`: profile `foresight run` of it, or change --size",
                        path.display(),
                        workload.name,
                        args.size
                    );
                }
                found.push(Analysed {
                    id: None,
                    workload: "",
                    kernel: entry.unwrap_or_default(),
                    evidence: None,
                    buffers: None,
                });
            }
            found.retain(|launch| args.filter.keeps(launch.kernel));
            launches.extend(found.into_iter().map(|launch| Analysed {
                workload: &workload.name,
                buffers: planned.map(|(_, plan)| Buffers::of(plan)),
                ..launch
            }));
        }
        Ok(launches)
    }
}

impl Analysed<'_> {
    /// An export from ncu has no labels, and goes by the kernel's name.
    fn is_of(&self, workload: &Workload, entry: Option<&str>, size: &str) -> bool {
        let profiled = self.evidence.iter().flatten().find_map(|one| one.profile);
        match profiled.map(|profiled| profiled.launch) {
            Some(launch) if !launch.workload.is_empty() => {
                let own_size = Some(&*launch.size).filter(|size| !size.is_empty());
                launch.workload == workload.name && own_size.unwrap_or(FULL_SIZE) == size
            }
            _ => entry.is_none_or(|entry| entry == self.kernel),
        }
    }
}

fn recorded(workload: &Workload, gpu: Option<&Gpu>, size: &str) -> Vec<Analysed<'static>> {
    // A user's manifest may take a built-in workload's name.
    if !manifest::built_in().contains(workload) {
        return Vec::new();
    }
    let mut profiles: Vec<_> = recorded::profiles().iter().collect();
    profiles.retain(|recorded| recorded.set == workload.set && recorded.tag.is_empty());
    profiles.sort_by_key(|recorded| gpu.is_some_and(|gpu| gpu.name != recorded.source.name));
    let of_workload = |recorded: &'static recorded::RecordedProfile| {
        let launches = recorded.profile.launches.iter().map(|launch| Subject {
            id: launch.id,
            kernel: &launch.kernel,
            evidence: Ok(Evidence::from_profile(launch, &recorded.source)),
        });
        let launches = launches.map(Analysed::from);
        Vec::from_iter(launches.filter(|launch| launch.is_of(workload, None, size)))
    };
    let mut found = profiles.into_iter().map(of_workload);
    found.find(|found| !found.is_empty()).unwrap_or_default()
}
