//! The cards that candidates run on, here or on Slurm, and the journal of what they measured.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use foresight_jobs::slurm::{Cluster, SlurmError};
use foresight_jobs::{Done, Executor, Local, Lock, Store};
use foresight_models::gpu::Gpu;
use foresight_runners::hardware::{Card, WantedGpu};

use super::error::TuningError;
use super::evaluation::{Evaluation, Measurement};
use super::shapes::{CUBINS_FOLDER, Shapes};
use super::task::{TASKS_PER_JOB, TuningTask};

const JOURNAL_FORMAT: &str = "foresight-tuning-journal";
/// A batch on Slurm is by default this many jobs.
const JOBS_PER_BATCH: usize = 4;

#[derive(Debug)]
enum Place {
    Here(Local),
    Slurm(Box<Cluster>),
}

/// Cards of one kind, and the folder that their measurements are kept in.
#[derive(Debug)]
pub struct Tuner {
    gpu: Gpu,
    place: Place,
    folder: PathBuf,
    store: Store<Measurement>,
    measured: AtomicUsize,
    /// How long one candidate's launches may take before it counts as hung.
    pub time_limit: Duration,
    _lock: Lock,
}

impl Tuner {
    /// Runs candidates on `cards`, in copies of this program, whose `main` must start by giving
    /// [`TASK`](super::TASK) to [`foresight_jobs::serve_if_worker`].
    ///
    /// # Errors
    /// If there is no card or they differ, or `folder` or the journal in it cannot be used.
    pub fn on_cards(cards: &[Card], folder: &Path) -> Result<Self, TuningError> {
        let first = (cards.first()).ok_or(TuningError::no_verdict("no card was given"))?;
        if let Some(other) = cards.iter().find(|card| card.gpu != first.gpu) {
            let [first, other] = [first, other].map(|card| card.device.name.clone());
            return Err(TuningError::UnlikeCards(first, other));
        }
        let local = Local::new(cards.iter().map(|card| card.device.ordinal));
        Self::new(first.gpu.clone(), Place::Here(local), folder)
    }

    /// Runs candidates as jobs on the cluster's cards of the kind `gpu`. The nodes must see `folder`.
    ///
    /// # Errors
    /// If the settings lack that GPU, or `folder` or the journal in it cannot be used.
    pub fn on_cluster(cluster: Cluster, gpu: Gpu, folder: &Path) -> Result<Self, TuningError> {
        if !cluster.has_gpu(&gpu.name) {
            return Err(SlurmError::NoSuchGpu(gpu.name).into());
        }
        Self::new(gpu, Place::Slurm(Box::new(cluster)), folder)
    }

    fn new(gpu: Gpu, place: Place, folder: &Path) -> Result<Self, TuningError> {
        let unusable = |error| TuningError::invalid(folder, format!("{error}: use another folder"));
        fs::create_dir_all(folder).map_err(unusable)?;
        let folder = fs::canonicalize(folder).map_err(unusable)?;
        let warn = |message: &str| _ = writeln!(io::stderr(), "warning: {message}");
        let waiting = format!(
            "waiting for another run that tunes into {}",
            folder.display()
        );
        let lock = Lock::take(&folder.join(".lock"), || warn(&waiting)).map_err(unusable)?;
        let journal = folder.join("journal.jsonl");
        let store = Store::of_files(&folder.join("tasks")).with_journal(&journal, JOURNAL_FORMAT);
        let mut store = store.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => TuningError::invalid(&journal, error.to_string()),
            _ => TuningError::file(&journal)(error),
        })?;
        store.warn = warn;
        Ok(Self {
            gpu,
            place,
            folder,
            store,
            measured: AtomicUsize::new(0),
            time_limit: Duration::from_secs(10),
            _lock: lock,
        })
    }

    /// The description of its cards.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// How many evaluations at once keep the cards busy.
    pub(super) fn width(&self) -> usize {
        match &self.place {
            Place::Here(local) => local.slots(),
            Place::Slurm(cluster) => {
                (cluster.jobs.unwrap_or(JOBS_PER_BATCH)).saturating_mul(TASKS_PER_JOB)
            }
        }
    }

    /// Whether candidates wait in a queue, so that several searches had best run side by side.
    pub fn is_queued(&self) -> bool {
        matches!(self.place, Place::Slurm(_))
    }

    /// How many measurements have come from a card, and not from the journal.
    pub fn measured(&self) -> usize {
        self.measured.load(Ordering::SeqCst)
    }

    /// No shapes yet, to be saved in this tuner's folder.
    pub fn shapes(&self) -> Shapes {
        Shapes::new(&self.folder, &self.gpu.name)
    }

    /// The measurements, in the same sequence. After an error, the journal has those that ended.
    pub(super) fn measure(
        &self,
        evaluations: Vec<Evaluation>,
    ) -> Result<Vec<Measurement>, TuningError> {
        let gpu = WantedGpu::new(&self.gpu);
        let task = |evaluation| TuningTask {
            evaluation,
            gpu: gpu.clone(),
            time_limit: self.time_limit,
            cubins: self.folder.join(CUBINS_FOLDER),
        };
        let (tasks, mut ended) = (
            Vec::from_iter(evaluations.into_iter().map(task)),
            Vec::new(),
        );
        let report = &mut |done: Done<Measurement>| {
            let is_new = done.result.is_ok() && !done.was_stored;
            self.measured.fetch_add(is_new.into(), Ordering::SeqCst);
            ended.push(done);
        };
        match &self.place {
            Place::Here(local) => local.run(&tasks, &self.store, report)?,
            Place::Slurm(cluster) => cluster.run(&tasks, &self.store, report)?,
        }
        ended.sort_by_key(|done| done.index);
        let results = ended.into_iter().map(|done| done.result);
        results
            .collect::<Result<_, _>>()
            .map_err(TuningError::no_verdict)
    }
}
