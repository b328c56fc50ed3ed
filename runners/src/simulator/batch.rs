//! Many simulations at once, on this machine or on a cluster.

use std::cmp::Reverse;
use std::collections::HashSet;

use foresight_jobs::slurm::SlurmError;
use foresight_jobs::{Done, Executor, Local};
use foresight_models::model::Target;
use foresight_models::trace::Trace;

use super::gate::Load;
use super::task::SimulationTask;
use super::{Run, Simulator};
use crate::process;

impl Simulator {
    /// Simulates each trace on its targets, as many at once as the [`Options`](super::Options)
    /// allow. [`simulate`](super::Loaded::simulate) then has each result, or the reason for none, at hand.
    ///
    /// # Errors
    /// Only if Slurm refuses the jobs or stops answering.
    pub fn simulate_all(&self, launches: &[(&Trace, Vec<Target>)]) -> Result<(), SlurmError> {
        // A faulty trace or sample is left for the caller's own `simulate` to report.
        let mut runs = Vec::new();
        for (trace, targets) in launches {
            let Ok(loaded) = self.load(trace) else {
                continue;
            };
            for Target { gpu, clocks, .. } in targets {
                match loaded.projection(gpu) {
                    Ok(None) => runs.push((loaded.clone(), (*gpu).clone(), *clocks)),
                    Ok(Some(projection)) => {
                        runs.extend((projection.runs().iter()).filter_map(|run| {
                            Some((loaded.part(run).ok()?, run.gpu.clone(), *clocks))
                        }))
                    }
                    Err(_) => {}
                }
            }
        }
        runs.retain(|(loaded, gpu, _)| loaded.check_fit(gpu).is_ok());
        // The longest go first, so that none is left to run alone at the end.
        runs.sort_by_key(|(loaded, ..)| Reverse(loaded.warp_instructions));
        let (store, mut listed) = (self.store(), HashSet::new());
        let (mut tasks, mut subjects) = (Vec::new(), Vec::new());
        for (loaded, gpu, clocks) in &runs {
            let task = SimulationTask::new(loaded, &Target::new(gpu, *clocks));
            let is_open = store.get(&task.key).is_none() && !self.ended().contains_key(&task.key);
            if is_open && listed.insert(task.key.clone()) {
                tasks.push(match self.options.cluster {
                    Some(_) => task.for_node()?,
                    None => task,
                });
                subjects.push((loaded, gpu));
            }
        }
        let report = &mut |done: Done<Run>| {
            let (key, (loaded, gpu)) = (&tasks[done.index].key, subjects[done.index]);
            let ended = loaded.conclude(gpu, key, done);
            self.ended().insert(key.clone(), ended);
        };
        if let Some(cluster) = &self.options.cluster {
            return cluster.run(&tasks, &store, report);
        }
        let slots = Load::allowed(self.options.jobs, self.options.memory_bytes).jobs;
        // With no workers, only Ctrl-C stops it.
        _ = Local::new(0..slots as u32).run(&tasks, &store, report);
        process::exit_if_interrupted();
        Ok(())
    }
}
