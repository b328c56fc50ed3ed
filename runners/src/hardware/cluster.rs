//! Measurements as Slurm tasks: one for each GPU and workload, which fills the store.

use std::io;
use std::path::{PathBuf, absolute};
use std::time::Duration;

use foresight_models::gpu::Gpu;
use foresight_workloads::manifest::{Kind, Workload};
use serde::{Deserialize, Serialize};

use super::store::{Case, Entry};
use super::{Card, Outcome, Request, Store};
use crate::slurm::{self, Cluster, SlurmError, Task, TaskError};

/// All that a node needs to time one workload.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    gpu_toml: String,
    workload: Workload,
    sizes: Vec<String>,
    sm_counts: Vec<Option<u32>>,
    time_limit: Duration,
    store: PathBuf,
}

impl Order {
    fn new(gpu: &Gpu, workload: &Workload, request: &Request, store: &Store) -> io::Result<Self> {
        let mut workload = workload.clone();
        if let Kind::Program(program) = &mut workload.kind {
            program.base = absolute(program.base.join("."))?;
        }
        Ok(Self {
            gpu_toml: gpu.to_toml(),
            workload,
            sizes: request.sizes.clone(),
            sm_counts: request.sm_counts.clone(),
            time_limit: request.time_limit,
            store: absolute(&store.folder)?,
        })
    }

    /// It succeeds once every case has an entry, be that a time or a failure.
    pub fn carry_out(self) -> Result<(), TaskError> {
        let card = &given_card(&self.gpu_toml)?;
        let request = Request {
            sizes: self.sizes,
            sm_counts: self.sm_counts,
            time_limit: self.time_limit,
        };
        let mut store = Store::new(&self.store);
        store.warn = |message| eprintln!("{message}");
        let workloads = [self.workload];
        store.measure_missing(card, &workloads, &request, &mut |_| {})?;
        let cases = Case::all(&card.gpu, &workloads, &request);
        match cases.iter().all(|case| store.read(case).is_some()) {
            true => Ok(()),
            false => Err("the times could not be stored".into()),
        }
    }
}

/// The job's card, which must be the one that `gpu_toml` describes.
pub(crate) fn given_card(gpu_toml: &str) -> Result<Card, TaskError> {
    let gpu = [Gpu::from_toml(gpu_toml, "the order")?];
    let cards = super::attached(&gpu)?;
    let name = &gpu[0].name;
    let Some(card) = cards.iter().find(|card| card.gpu.name == *name) else {
        let given: Vec<_> = cards.iter().map(|card| &card.device.name).collect();
        let cure = "narrow `gres` or `constraint` in the Slurm settings";
        return Err(format!("the job was given {given:?}, which is no {name}: {cure}").into());
    };
    Ok(card.clone())
}

impl Store {
    /// As [`measure`](Self::measure), on the cards of a cluster, for those of `gpus` that its
    /// settings list. `report` is given each outcome's GPU.
    ///
    /// # Errors
    /// If Slurm refuses the jobs or stops answering. A job that fails is a failure of its cases.
    pub fn measure_on(
        &self,
        cluster: &Cluster,
        gpus: &[(Gpu, Request)],
        workloads: &[Workload],
        report: &mut dyn FnMut(&str, Outcome),
    ) -> Result<usize, SlurmError> {
        let finished = |case: &Case| self.read(case).filter(Entry::is_finished);
        let (mut tasks, mut awaited, mut taken) = (Vec::new(), Vec::new(), 0);
        for (gpu, request) in gpus {
            let Some(resources) = cluster.for_gpu(&gpu.name) else {
                continue;
            };
            let cases = Case::all(gpu, workloads, request);
            for cases in cases.chunk_by(|a, b| std::ptr::eq(a.workload, b.workload)) {
                let mut missing = Vec::new();
                for case in cases {
                    let Some(entry) = finished(case) else {
                        missing.push(*case);
                        continue;
                    };
                    case.outcomes(entry).for_each(|one| report(&gpu.name, one));
                    taken += 1;
                }
                if !missing.is_empty() {
                    let order = Order::new(gpu, cases[0].workload, request, self)?;
                    tasks.push(Task {
                        order: slurm::Order::Measure(Box::new(order)),
                        // Of all its cases, so that a task that is half done is still the same one.
                        result: self.file(&cases[cases.len() - 1]),
                        resources,
                    });
                    awaited.push((&gpu.name, missing));
                }
            }
        }
        cluster.run("hardware", &tasks, &mut |index, ending| {
            let (gpu, cases) = &awaited[index];
            for case in cases {
                // A failure in the store is an earlier job's unless this one got to its end.
                let entry = self
                    .read(case)
                    .filter(|e| e.is_finished() || ending.is_ok());
                let entry = entry.unwrap_or_else(|| Entry {
                    times: Vec::new(),
                    failures: vec![ending.clone().err().unwrap_or(NO_ENTRY.into())],
                });
                case.outcomes(entry).for_each(|one| report(gpu, one));
            }
        })?;
        Ok(taken)
    }
}

const NO_ENTRY: &str =
    "its Slurm job left no time here: give an --out that the nodes share, and run again";
