//! The task of timing one workload at one size, on some or all of a GPU's SMs.

use std::collections::btree_map::{self, BTreeMap};
use std::time::Duration;

use foresight_cuda::{Device, Stream, driver_cuda_version, nvml, nvrtc};
use foresight_jobs::{Digest, Failure, Task, Worker};
use foresight_models::gpu::Gpu;
use foresight_workloads::manifest::{Kind, Workload};
use foresight_workloads::recorded::{Config, Match, MeasuredTime, TruthKind};
use serde::{Deserialize, Serialize};

use super::card::{Card, WantedGpu};
use super::entry::Entry;
use super::error::HardwareError;
use super::prepared::Prepared;
use super::program;
use super::request::{self, Outcome, Partition, Request};
use crate::bench::{Bench, MIB, Timing};
use crate::codelet::{Loader, Replay};

#[derive(Serialize, Deserialize)]
pub(super) struct Case {
    pub gpu: WantedGpu,
    /// Unknown until a cluster has given the task a card.
    setup: Option<Setup>,
    pub workload: Workload,
    size: String,
    partition: Partition,
    time_limit: Duration,
}

/// The card and the software that a time is taken with.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Setup {
    card: String,
    driver: String,
    toolkit: String,
}

impl Setup {
    fn of(card: &Card) -> Self {
        let version = |_| driver_cuda_version().map(|version| format!("CUDA {version}"));
        Self {
            card: card.device.name.clone(),
            driver: nvml::driver_release().or_else(version).unwrap_or_default(),
            toolkit: nvrtc::version().unwrap_or_default(),
        }
    }
}

impl Case {
    /// By workload, then size, then partition. With no `card` they are for a cluster.
    pub(super) fn all(
        gpu: &Gpu,
        card: Option<&Card>,
        workloads: &[Workload],
        request: &Request,
    ) -> Vec<Self> {
        let all_sms = card.map_or(gpu.parameters.sm_count, |card| card.device.sm_count);
        let described_bytes = (gpu.parameters.l2_mib * MIB) as u64;
        let all_bytes = card.map_or(described_bytes, |card| card.device.l2_bytes);
        let (gpu, setup) = (WantedGpu::new(gpu), card.map(Setup::of));
        let mut cases = Vec::new();
        for mut workload in workloads.iter().cloned() {
            let mut partitions = request.partitions_of(all_sms, all_bytes);
            if let Kind::Program(program) = &mut workload.kind {
                let base = program.base.join(".");
                program.base = std::path::absolute(&base).unwrap_or(base);
                partitions = vec![Partition::default()];
            }
            for size in request.sizes_of(&workload) {
                cases.extend(partitions.iter().map(|&partition| Self {
                    gpu: gpu.clone(),
                    setup: setup.clone(),
                    workload: workload.clone(),
                    size: size.into(),
                    partition,
                    time_limit: request.time_limit,
                }));
            }
        }
        cases
    }

    fn config(&self) -> Config {
        self.partition.config()
    }

    pub(super) fn outcomes(&self, result: Result<Entry, Failure>) -> impl Iterator<Item = Outcome> {
        let failure = |reason| request::Failure {
            set: self.workload.set.clone(),
            workload: self.workload.name.clone(),
            size: self.size.clone(),
            config: self.config(),
            reason,
        };
        let entry = result.unwrap_or_else(failed);
        let failures = entry.failures.into_iter().map(failure).map(Err);
        entry.times.into_iter().map(Ok).chain(failures)
    }

    fn time(&self, kernel: String, timing: Timing) -> MeasuredTime {
        let setup = self.setup.clone().unwrap_or_default();
        MeasuredTime {
            set: self.workload.set.clone(),
            workload: self.workload.name.clone(),
            kernel,
            size: self.size.clone(),
            gpu: self.gpu.name.clone(),
            config: self.config(),
            truth: match self.partition == Partition::default() {
                true => TruthKind::Measured,
                false => TruthKind::Partition,
            },
            matching: match &self.workload.kind {
                Kind::Program(program) if program.operator => Match::Operator,
                _ => Match::Kernel,
            },
            time_ns: timing.time_ns.round(),
            timer: timing.timer,
            origin: "foresight".into(),
            spread: Some((timing.spread * 1e5).round() / 1e5),
            clock_mhz: timing.clock_mhz.map(f64::round),
            card: setup.card,
            driver: setup.driver,
            toolkit: setup.toolkit,
            workload_hash: self.workload.hash(&self.size),
            ..MeasuredTime::default()
        }
    }
}

fn failed(failure: Failure) -> Entry {
    Entry {
        times: Vec::new(),
        failures: vec![failure.to_string()],
    }
}

/// What a worker keeps on its card for the next kernel.
#[derive(Default)]
pub(super) struct Kernels {
    /// With its workload's hash.
    prepared: Option<(String, Prepared)>,
    streams: BTreeMap<Option<u32>, Stream>,
    bench: Option<Bench>,
}

impl Kernels {
    fn time(&mut self, case: &Case, device: u32) -> Result<Timing, HardwareError> {
        let bench = match &mut self.bench {
            Some(bench) => bench,
            none => none.insert(Bench::new(&Device::get(device)?)?),
        };
        bench.timer_name()?;
        let hash = case.workload.hash(&case.size);
        self.prepared.take_if(|(last, _)| *last != hash);
        let (_, prepared) = match &mut self.prepared {
            Some(prepared) => prepared,
            none => none.insert((hash, Prepared::new(bench, &case.workload, &case.size)?)),
        };
        let stream = match self.streams.entry(case.partition.sm_count) {
            btree_map::Entry::Occupied(entry) => entry.into_mut(),
            btree_map::Entry::Vacant(entry) => entry.insert(bench.stream(case.partition.sm_count)?),
        };
        bench.shrink_l2(case.partition.l2_bytes)?;
        prepared.time(bench, stream)
    }
}

impl Task for Case {
    const KIND: &str = "measurement";
    type Output = Entry;
    type State = (Kernels, Loader);

    /// A whole program is a process of its own already.
    fn time_limit(&self) -> Option<Duration> {
        (!matches!(self.workload.kind, Kind::Program(_))).then_some(self.time_limit)
    }

    fn run(
        &self,
        (kernels, codelets): &mut Self::State,
        worker: &mut Worker,
    ) -> Result<Entry, Failure> {
        let (timings, failures) = match &self.workload.kind {
            Kind::Kernel(kernel) => {
                let timing = kernels.time(self, worker.slot);
                worker.is_spoilt =
                    timing.is_err() && kernels.bench.as_ref().is_some_and(Bench::has_faulted);
                (
                    vec![(kernel.entry.clone(), timing.map_err(Failure::of)?)],
                    Vec::new(),
                )
            }
            Kind::Codelet(codelet) => {
                let replayed =
                    codelets.replay(&codelet.path, self.partition, &Replay::default(), worker)?;
                let differs = || {
                    Failure::of(format!(
                        "it does not reproduce its recording: {}",
                        replayed.comparison
                    ))
                };
                (
                    vec![(codelet.kernel.clone(), replayed.timing.ok_or_else(differs)?)],
                    Vec::new(),
                )
            }
            Kind::Program(program) => {
                let device = Device::get(worker.slot).map_err(Failure::of)?;
                program::time(program, &device, self.time_limit).map_err(Failure::of)?
            }
        };
        let time = |(kernel, timing)| self.time(kernel, timing);
        let times = timings.into_iter().map(time).collect();
        Ok(Entry { times, failures })
    }

    /// A failure is stored too, so that a node can tell it from its other cases'.
    fn conclude(&self, attempt: Result<Entry, Failure>, _: Duration) -> Result<Entry, Failure> {
        match attempt {
            Err(Failure::Retry(_)) => attempt,
            _ => Ok(attempt.unwrap_or_else(failed)),
        }
    }

    fn key(&self) -> String {
        let parts = [
            env!("CARGO_PKG_VERSION"),
            &self.gpu.name,
            &self.config().to_string(),
            &self.workload.set,
            &self.workload.name,
            &self.size,
            &self.workload.hash(&self.size),
        ];
        (parts.into_iter().fold(Digest::default(), Digest::and)).file_name()
    }

    /// A case is timed again if it failed, or under another card, driver or toolkit.
    fn accepts(&self, stored: &Entry) -> bool {
        let is_current = |time: &MeasuredTime| {
            self.setup.as_ref().is_none_or(|now| {
                [&time.card, &time.driver, &time.toolkit] == [&now.card, &now.driver, &now.toolkit]
            })
        };
        stored.failures.is_empty() && stored.times.first().is_some_and(is_current)
    }

    fn gpu(&self) -> Option<&str> {
        Some(&self.gpu.name)
    }

    fn joins(&self, job: &[&Self]) -> bool {
        job[0].gpu.name == self.gpu.name && job[0].workload == self.workload
    }

    fn arrive(&mut self) -> Result<u32, String> {
        let card = self.gpu.find()?;
        self.setup = Some(Setup::of(&card));
        Ok(card.device.ordinal)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use foresight_models::gpu::catalog;
    use foresight_workloads::manifest::select;

    use super::*;

    #[test]
    fn every_case_has_its_own_key_and_an_edited_kernel_a_new_one() {
        let mut workloads = select(&["copy", "triad"]).unwrap();
        workloads.push(workloads[0].clone());
        if let Kind::Kernel(kernel) = &mut workloads[2].kind {
            kernel.source += "// edited";
        }
        let request = Request {
            sm_counts: vec![None, Some(16), Some(132)],
            ..Request::default()
        };
        let of = |gpu| Case::all(catalog::get(gpu).unwrap(), None, &workloads, &request);
        let cases: Vec<_> = ["h100", "h200"].into_iter().flat_map(of).collect();
        let keys: HashSet<_> = cases.iter().map(Case::key).collect();
        assert_eq!([cases.len(), keys.len()], [2 * 3 * 2 * 2; 2]);
    }
}
