//! A kernel's candidates: their space, and the evaluations that time them.

use foresight_runners::codelet::{Codelet, Tolerance};
use foresight_runners::hardware::kernel_at;
use foresight_workloads::manifest::{Defines, Tunable, Workload};

use super::error::TuningError;
use super::evaluation::{Evaluation, LaunchSettings};
use crate::tune::{Space, SpaceError};

/// The value of a parameter that is left as the driver or the compiler has it.
const DEFAULT: &str = "default";

enum Kind<'a> {
    Recorded(&'a Codelet, Option<Tolerance>),
    /// Each candidate's defines, and the size.
    Source(&'a Tunable, Vec<Defines>, &'a str),
}

pub(super) struct Candidates<'a> {
    name: &'a str,
    pub kernel: String,
    kind: Kind<'a>,
    pub launches: Vec<LaunchSettings>,
    pub space: Space,
    pub original: usize,
}

impl<'a> Candidates<'a> {
    /// `launches` has the recorded one among them.
    pub(super) fn recorded(
        codelet: &'a Codelet,
        tolerance: Option<Tolerance>,
        launches: Vec<LaunchSettings>,
    ) -> Result<Self, TuningError> {
        let original = LaunchSettings::of(codelet);
        Ok(Self {
            name: codelet.name(),
            kernel: codelet.launch().kernel.clone(),
            kind: Kind::Recorded(codelet, tolerance),
            space: space_of(&launches)?,
            original: launches
                .iter()
                .position(|one| *one == original)
                .unwrap_or(0),
            launches,
        })
    }

    /// The combinations that make a valid launch, and the manifest's own.
    pub(super) fn source(tunable: &'a Tunable, size: &'a str) -> Result<Self, TuningError> {
        let kernel = kernel_at(tunable.original(), size)?.0.entry.clone();
        let defaults = tunable.defaults();
        let others = tunable
            .combinations()
            .into_iter()
            .filter(|one| *one != defaults);
        let launched = |defines: Defines| {
            let workload = tunable.with(&defines, size).ok()?;
            let (_, plan) = kernel_at(&workload, size).ok()?;
            let mut launch = LaunchSettings::new(plan.grid, plan.block);
            launch.dynamic_shared_bytes = plan.shared_bytes;
            Some((defines, launch))
        };
        let all = [defaults.clone()].into_iter().chain(others);
        let (defines, launches): (Vec<_>, Vec<_>) = all.filter_map(launched).unzip();
        let row = |defines: &Defines| defines.values().map(i64::to_string).collect();
        let rows: Vec<_> = defines.iter().map(row).collect();
        Ok(Self {
            name: &tunable.original().name,
            kernel,
            space: Space::new(&Vec::from_iter(defaults.keys().cloned()), &rows)?,
            kind: Kind::Source(tunable, defines, size),
            launches,
            original: 0,
        })
    }

    pub(super) fn evaluation(&self, candidates: &[usize]) -> Evaluation {
        let evaluation = match &self.kind {
            Kind::Recorded(codelet, tolerance) => {
                let launches = candidates.iter().map(|&one| self.launches[one]);
                Evaluation::launches(codelet, *tolerance, launches.collect())
            }
            Kind::Source(tunable, defines, size) => {
                let build = |&one: &usize| tunable.with(&defines[one], size).ok();
                let builds: Vec<Workload> = candidates.iter().filter_map(build).collect();
                Evaluation::builds(builds, size)
            }
        };
        let described: Vec<_> = candidates
            .iter()
            .map(|&one| self.space.describe(one))
            .collect();
        evaluation.labelled(format!("{}: {}", self.name, described.join(" against ")))
    }

    pub(super) fn codelet(&self) -> Option<&Codelet> {
        match self.kind {
            Kind::Recorded(codelet, _) => Some(codelet),
            Kind::Source(..) => None,
        }
    }
}

/// The settings in which `launches` differ are its parameters.
pub(super) fn space_of(launches: &[LaunchSettings]) -> Result<Space, SpaceError> {
    let mut names = Vec::new();
    let mut rows = vec![Vec::new(); launches.len()];
    let mut column = |name: &str, value: &dyn Fn(&LaunchSettings) -> Option<u32>| {
        let values: Vec<_> = launches.iter().map(value).collect();
        if ["threads", "blocks"].contains(&name) || values.iter().any(|v| *v != values[0]) {
            names.push(name.to_owned());
            for (row, value) in rows.iter_mut().zip(values) {
                row.push(value.map_or(DEFAULT.into(), |value| value.to_string()));
            }
        }
    };
    for (axis, suffix) in ["", "_y", "_z"].into_iter().enumerate() {
        column(&format!("threads{suffix}"), &|one| Some(one.block[axis]));
        column(&format!("blocks{suffix}"), &|one| Some(one.grid[axis]));
    }
    column("shared_bytes", &|one| Some(one.dynamic_shared_bytes));
    column("carve_out", &|one| one.carve_out_percent);
    column("registers", &|one| one.max_registers);
    Space::new(&names, &rows)
}
