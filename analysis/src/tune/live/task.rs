//! An evaluation as a task. Its worker keeps the kernel on the card from one to the next.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use foresight_cuda::Device;
use foresight_files::atomic;
use foresight_jobs::{Failure, Kind, Task, Worker};
use foresight_runners::bench::Bench;
use foresight_runners::codelet::{self, Loader, Overrides};
use foresight_runners::hardware::{HardwareError, Prepared, WantedGpu};
use foresight_workloads::manifest::Workload;
use serde::{Deserialize, Serialize};

use super::evaluation::{
    Evaluation, Fault, LaunchSettings, Measurement, Recorded, Subject, Verdict,
};
use super::shapes::cubin_name;

/// The task that checks and times candidates.
pub const TASK: Kind = Kind::of::<TuningTask>();

/// A job waits in the queue and loads its codelet, which is worth it only for several candidates.
pub(super) const TASKS_PER_JOB: usize = 8;
/// Loading gigabytes of memory or compiling may take this long beyond a candidate's own limit.
const SET_UP_LIMIT: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub(super) struct TuningTask {
    pub evaluation: Evaluation,
    pub gpu: WantedGpu,
    /// For each candidate in each round.
    pub time_limit: Duration,
    /// Where to keep the code that was compiled with a register limit.
    pub cubins: PathBuf,
}

impl Task for TuningTask {
    const KIND: &str = "tuning";
    type Output = Measurement;
    /// For builds and for codelets. Only one holds the card at a time.
    type State = (Option<Bench>, Loader);

    fn time_limit(&self) -> Option<Duration> {
        Some(self.running_limit().saturating_add(SET_UP_LIMIT))
    }

    fn run(
        &self,
        (bench, loader): &mut Self::State,
        worker: &mut Worker,
    ) -> Result<Measurement, Failure> {
        let verdict = match &self.evaluation.subject {
            Subject::Launches(recorded, settings) => {
                *bench = None;
                self.time_launches(loader, recorded, settings, worker)?
            }
            Subject::Builds(workloads, size) => {
                *loader = Loader::default();
                let bench = match bench {
                    Some(bench) => bench,
                    none => {
                        let new = Device::get(worker.slot).and_then(|card| Bench::new(&card));
                        none.insert(new.map_err(Failure::of)?)
                    }
                };
                // Without a timer there is no verdict on any candidate.
                bench.timer_name().map_err(Failure::of)?;
                let timed = self.time_builds(bench, workloads, size, worker);
                timed.unwrap_or_else(|error| {
                    let is_wrong = matches!(error, HardwareError::WrongOutput { .. });
                    failure(&error, is_wrong, bench.has_faulted())
                })
            }
        };
        worker.is_spoilt = matches!(verdict, Verdict::Failed(Fault::Crashed, _));
        Ok(self.measurement(verdict, Duration::ZERO))
    }

    /// A hang or a crash is a verdict, but for a crash before any candidate has run.
    fn conclude(
        &self,
        attempt: Result<Measurement, Failure>,
        elapsed: Duration,
    ) -> Result<Measurement, Failure> {
        let verdict = match attempt {
            Ok(measurement) => measurement.verdict,
            Err(hang @ Failure::TimedOut(_)) => Verdict::Failed(Fault::Hung, hang.to_string()),
            Err(Failure::Died { detail, was_set_up }) => match was_set_up {
                true => Verdict::Failed(Fault::Crashed, detail),
                false => return Err(Failure::Retry(detail)),
            },
            Err(other) => return Err(other),
        };
        Ok(self.measurement(verdict, elapsed))
    }

    fn key(&self) -> String {
        self.evaluation.key(&self.gpu.name)
    }

    fn accepts(&self, stored: &Measurement) -> bool {
        match &stored.verdict {
            Verdict::TimesNs(rounds) => rounds.concat().len() == self.evaluation.timings(),
            Verdict::Failed(..) if self.evaluation.retries_failure => false,
            Verdict::Failed(Fault::Hung, _) => self.time_limit.as_secs_f64() <= stored.time_limit_s,
            Verdict::Failed(..) => true,
        }
    }

    fn gpu(&self) -> Option<&str> {
        Some(&self.gpu.name)
    }

    fn joins(&self, job: &[&Self]) -> bool {
        job.len() < TASKS_PER_JOB
    }

    fn arrive(&mut self) -> Result<u32, String> {
        Ok(self.gpu.find()?.device.ordinal)
    }
}

impl TuningTask {
    fn running_limit(&self) -> Duration {
        (self.time_limit).saturating_mul(self.evaluation.timings() as u32)
    }

    fn measurement(&self, verdict: Verdict, cost: Duration) -> Measurement {
        Measurement {
            gpu: self.gpu.name.clone(),
            label: self.evaluation.label.clone(),
            time_limit_s: self.time_limit.as_secs_f64(),
            verdict,
            cost_s: cost.as_secs_f64(),
        }
    }

    fn time_launches(
        &self,
        loader: &mut Loader,
        recorded: &Recorded,
        settings: &[LaunchSettings],
        worker: &mut Worker,
    ) -> Result<Verdict, Failure> {
        let (replayer, rounds) = (loader.load(&recorded.path, worker)?, self.evaluation.rounds);
        if replayer.codelet().digest() != recorded.digest {
            let path = recorded.path.display();
            return Err(Failure::of(format!(
                "{path} was replaced while it was tuned: run again"
            )));
        }
        replayer.set_tolerance(recorded.tolerance);
        replayer.set_cut_off_ns(self.evaluation.cut_off_ns);
        for limit in settings.iter().filter_map(|one| one.max_registers) {
            match replayer.limited_cubin(limit) {
                // Only a candidate that is measured again can win, and so be applied.
                Ok(cubin) if rounds > 1 => {
                    keep(&self.cubins, &cubin_name(&recorded.digest, limit), &cubin)?
                }
                Ok(_) => {}
                Err(error) => return Ok(Verdict::Failed(Fault::Refused, error.to_string())),
            }
        }
        worker.end_set_up(self.running_limit());
        let timed = in_rounds(settings, rounds, |one| {
            Ok(replayer.time(&one.overrides())?.time_ns)
        });
        let verdict = timed.unwrap_or_else(|error| {
            let is_wrong = matches!(error, codelet::Error::WrongOutput(_));
            failure(&error, is_wrong, replayer.has_faulted())
        });
        // A stray write may have hit the copies that memory is put back from and held to.
        if matches!(verdict, Verdict::Failed(Fault::Wrong, _))
            && !(replayer.check(&Overrides::default())).is_ok_and(|found| found.passes())
        {
            *loader = Loader::default();
        }
        Ok(verdict)
    }

    fn time_builds(
        &self,
        bench: &Bench,
        workloads: &[Workload],
        size: &str,
        worker: &Worker,
    ) -> Result<Verdict, HardwareError> {
        let prepare = |workload| Prepared::new(bench, workload, size);
        let builds: Vec<_> = workloads.iter().map(prepare).collect::<Result<_, _>>()?;
        worker.end_set_up(self.running_limit());
        in_rounds(&builds, self.evaluation.rounds, |build| {
            Ok(build.time(bench, &bench.whole_card)?.time_ns)
        })
    }
}

fn keep(folder: &Path, name: &str, cubin: &[u8]) -> Result<(), Failure> {
    let path = folder.join(name);
    fs::create_dir_all(folder)
        .and_then(|()| atomic::write(&path, |out| out.write_all(cubin)))
        .map_err(|error| Failure::of(format!("cannot write {}: {error}", path.display())))
}

fn in_rounds<T, E>(
    candidates: &[T],
    rounds: usize,
    mut time_ns: impl FnMut(&T) -> Result<f64, E>,
) -> Result<Verdict, E> {
    // Whole nanoseconds come back from the journal as they went in.
    let mut whole_ns = |candidate| time_ns(candidate).map(f64::round);
    let round = |_| candidates.iter().map(&mut whole_ns).collect();
    let times_ns = (0..rounds).map(round).collect::<Result<_, _>>()?;
    Ok(Verdict::TimesNs(times_ns))
}

fn failure(error: &impl ToString, is_wrong: bool, has_faulted: bool) -> Verdict {
    let fault = match (is_wrong, has_faulted) {
        (_, true) => Fault::Crashed,
        (true, false) => Fault::Wrong,
        (false, false) => Fault::Refused,
    };
    Verdict::Failed(fault, error.to_string())
}
