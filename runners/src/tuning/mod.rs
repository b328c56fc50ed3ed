//! Checks and times a search's candidates, and applies the winners to an application.
//!
//! A [`Tuner`] puts each [`Question`] to a worker process, on this machine's cards or on Slurm's.
//! It keeps every [`Answer`] in a journal, so a search that is run again pays only for what is new.

mod apply;
mod cluster;
mod journal;
mod pool;
mod question;
mod shapes;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};

use foresight_models::gpu::Gpu;
use serde::{Deserialize, Serialize};

pub use apply::{Gain, Pair};
pub(crate) use cluster::Order;
pub use question::{Answer, Fault, LaunchSettings, Question, Verdict};
pub use shapes::Shapes;
pub use worker::serve_if_worker;

use crate::hardware::Card;
use crate::process::{Lock, ProcessError};
use crate::slurm::{Cluster, SlurmError};
use journal::{Entry, Journal};
use pool::Pool;

/// Of the journal and of the shapes.
const FORMAT_VERSION: u32 = 1;
/// A batch on Slurm is by default this many tasks.
const TASKS_PER_BATCH: usize = 4;

/// Why tuning could not go on. A candidate that fails is no error, but a [`Verdict`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TuningError {
    #[error("{}: {problem}", file.display())]
    Invalid { file: PathBuf, problem: String },
    #[error("the Slurm settings have no [gpus.{0}]: say there how to get that card")]
    NotInCluster(String),
    #[error("times from {0} and {1} cannot be compared: choose cards of one kind with --devices")]
    UnlikeCards(String, String),
    #[error("{}: {error}", file.display())]
    File { file: PathBuf, error: io::Error },
    /// The card, the codelet or the job could not be used.
    #[error("{0}")]
    NoVerdict(String),
    #[error("{0}")]
    Application(String),
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error(transparent)]
    Slurm(#[from] SlurmError),
}

impl TuningError {
    /// Whether the user's files or arguments are at fault, and not the run.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::Invalid { .. }
                | Self::NotInCluster(_)
                | Self::UnlikeCards(..)
                | Self::Process(ProcessError::CannotRun { .. })
        )
    }

    fn file(file: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |error| Self::File {
            file: file.into(),
            error,
        }
    }

    fn invalid(file: &Path, problem: String) -> Self {
        let file = file.into();
        Self::Invalid { file, problem }
    }

    fn no_verdict(error: impl ToString) -> Self {
        Self::NoVerdict(error.to_string())
    }
}

/// How each stored file starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

impl Header {
    fn new(format: &str) -> Self {
        Self {
            format: format.into(),
            version: FORMAT_VERSION,
        }
    }

    fn to_line(&self) -> String {
        format!("{}\n", serde_json::json!(self))
    }

    fn check(json: &[u8], format: &str) -> Result<(), String> {
        match serde_json::from_slice::<Self>(json) {
            Ok(found) if found.format == format && found.version > FORMAT_VERSION => Err(format!(
                "it is of version {}, and this foresight reads up to {FORMAT_VERSION}: upgrade it",
                found.version
            )),
            Ok(found) if found.format == format => Ok(()),
            Ok(_) => Err(format!("it is no {format} file: use another folder")),
            Err(error) => Err(format!(
                "it is damaged, or no {format} file ({error}): use another folder"
            )),
        }
    }
}

#[derive(Debug)]
enum Place {
    Here(Pool),
    Slurm(Box<Cluster>),
}

/// Cards of one kind, and the folder that their answers are kept in.
#[derive(Debug)]
pub struct Tuner {
    gpu: Gpu,
    place: Place,
    folder: PathBuf,
    journal: Mutex<Journal>,
    asked: AtomicUsize,
    /// How long one candidate's launches may take before it counts as hung.
    pub time_limit: Duration,
    _lock: Lock,
}

impl Tuner {
    /// Runs candidates on `cards`, in copies of this program, whose `main` must start with
    /// [`serve_if_worker`].
    ///
    /// # Errors
    /// If there is no card or they differ, or `folder` or the journal in it cannot be used.
    pub fn on_cards(cards: &[Card], folder: &Path) -> Result<Self, TuningError> {
        let first = cards
            .first()
            .ok_or(TuningError::no_verdict("no card was given"))?;
        if let Some(other) = cards.iter().find(|card| card.gpu != first.gpu) {
            let [first, other] = [first, other].map(|card| card.device.name.clone());
            return Err(TuningError::UnlikeCards(first, other));
        }
        let devices: Vec<_> = cards.iter().map(|card| card.device.ordinal).collect();
        Self::new(first.gpu.clone(), Place::Here(Pool::new(&devices)?), folder)
    }

    /// Runs candidates as jobs on the cluster's cards of the kind `gpu`. The nodes must see `folder`.
    ///
    /// # Errors
    /// If the settings lack that GPU, or `folder` or the journal in it cannot be used.
    pub fn on_cluster(cluster: Cluster, gpu: Gpu, folder: &Path) -> Result<Self, TuningError> {
        if cluster.for_gpu(&gpu.name).is_none() {
            return Err(TuningError::NotInCluster(gpu.name));
        }
        Self::new(gpu, Place::Slurm(Box::new(cluster)), folder)
    }

    fn new(gpu: Gpu, place: Place, folder: &Path) -> Result<Self, TuningError> {
        let unusable = |error| TuningError::invalid(folder, format!("{error}: use another folder"));
        fs::create_dir_all(folder).map_err(unusable)?;
        let folder = fs::canonicalize(folder).map_err(unusable)?;
        let waiting = || {
            eprintln!(
                "waiting for another run that tunes into {}",
                folder.display()
            )
        };
        Ok(Self {
            _lock: Lock::take(&folder.join(".lock"), waiting).map_err(unusable)?,
            journal: Mutex::new(Journal::open(&folder.join("journal.jsonl"))?),
            asked: AtomicUsize::new(0),
            time_limit: Duration::from_secs(10),
            gpu,
            place,
            folder,
        })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// How many questions at once keep the cards busy.
    pub fn width(&self) -> usize {
        match &self.place {
            Place::Here(pool) => pool.size(),
            Place::Slurm(cluster) => (cluster.jobs.unwrap_or(TASKS_PER_BATCH))
                .saturating_mul(cluster::QUESTIONS_PER_TASK),
        }
    }

    /// Whether questions wait in a queue, so that several searches had best ask side by side.
    pub fn is_queued(&self) -> bool {
        matches!(self.place, Place::Slurm(_))
    }

    /// How many questions have gone to a card, and were not answered from the journal.
    pub fn asked(&self) -> usize {
        self.asked.load(Ordering::SeqCst)
    }

    /// No shapes yet, to be saved in this tuner's folder.
    pub fn shapes(&self) -> Shapes {
        Shapes::new(&self.folder, &self.gpu.name)
    }

    /// The answers, in the questions' order.
    ///
    /// # Errors
    /// If a card, a codelet, a job or the journal cannot be used. The answers so far are kept.
    pub fn ask(&self, questions: &[Question]) -> Result<Vec<Answer>, TuningError> {
        let key = |question: &Question| question.key(&self.gpu.name);
        let time_limit_s = self.time_limit.as_secs_f64();
        let is_settled = |question: &Question, entry: &Entry| match &entry.answer.verdict {
            Verdict::TimesNs(rounds) => rounds.concat().len() == question.timings(),
            Verdict::Failed(..) if question.retries_failure => false,
            Verdict::Failed(Fault::Hung, _) => time_limit_s <= entry.time_limit_s,
            Verdict::Failed(..) => true,
        };
        let is_open = |question: &&Question| {
            let journal = held(&self.journal);
            (journal.get(&key(question))).is_none_or(|entry| !is_settled(question, entry))
        };
        let open: Vec<_> = questions.iter().filter(is_open).collect();
        let answered = |place: usize, answer| {
            self.asked.fetch_add(1, Ordering::SeqCst);
            held(&self.journal).add(Entry {
                key: key(open[place]),
                gpu: self.gpu.name.clone(),
                label: open[place].label.clone(),
                time_limit_s,
                answer,
            })
        };
        let cubins = self.folder.join(shapes::CUBINS_FOLDER);
        match &self.place {
            Place::Here(pool) => pool.ask(&open, self.time_limit, &cubins, &answered),
            Place::Slurm(cluster) => cluster::ask(
                (cluster, &self.gpu),
                &open,
                self.time_limit,
                &self.folder,
                &answered,
            ),
        }?;
        let journal = held(&self.journal);
        let answer = |question| Some(journal.get(&key(question))?.answer.clone());
        let answers = questions.iter().map(answer).collect::<Option<_>>();
        answers.ok_or(TuningError::no_verdict(
            "a job left too few answers: run again",
        ))
    }
}

fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
