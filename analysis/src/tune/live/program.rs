//! Where an unmodified program's time goes, and the codelets of the launches that are worth tuning.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use foresight_files::{atomic, text};
use foresight_jobs::check_header;
use foresight_runners::codelet::{self, Codelet, Recording, Tolerance};
use foresight_runners::unitsight::{self, reshape::Reshaper};
use serde::{Deserialize, Serialize};

use super::apply::{RUNS_FOLDER, plain_job, wall_s};
use super::error::TuningError;
use super::tuner::Tuner;

const FORMAT: &str = "foresight-tuned-program";
const FORMAT_VERSION: u32 = 1;
const FILE: &str = "program.json";
const MAX_BYTES: u64 = 4 << 20;
const CODELETS_FOLDER: &str = "codelets";
/// A recording is here until it is whole.
const DRAFT_FOLDER: &str = "codelets.part";
/// Within that, for a second recording.
const FIRSTS_FOLDER: &str = "firsts";
/// A launch with less of all kernels' time is left as it is.
const LEAST_SHARE: f64 = 0.01;
/// A program's first launches are often unlike the rest, so up to this many go by first.
const LATEST_OCCURRENCE: u64 = 10;
/// A chosen kernel's other shapes are recorded too, and may be thousands.
const MAX_RECORDED: usize = 256;

/// A kernel's mangled name, its grid and its block.
type Shape = (String, [u32; 3], [u32; 3]);

/// A file's size, and when it was last changed.
type Stamp = (u64, SystemTime);

/// The times of one run of a program, in seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// With nothing injected.
    pub wall_s: f64,
    /// Of all its kernels, run one at a time.
    pub kernels_s: f64,
    /// Of the launches that are chosen for tuning.
    pub chosen_s: f64,
}

impl Survey {
    /// The program's speed-up if the chosen launches took no time. There is none if they fill its run.
    pub fn most_speed_up(&self) -> Option<f64> {
        (self.chosen_s < self.wall_s).then(|| self.wall_s / (self.wall_s - self.chosen_s))
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: String,
    version: u32,
    command: Vec<String>,
    /// The files that the command names and does not write.
    inputs: BTreeMap<String, Stamp>,
    #[serde(flatten)]
    survey: Survey,
}

/// What a caller is told while a program is recorded.
#[derive(Debug, Clone, Copy)]
pub enum Step<'a> {
    /// What is done next.
    Begun(&'a str),
    /// It comes before anything is recorded.
    Surveyed(Survey),
    /// A launch that cannot be tuned, and why.
    Refused(&'a codelet::Refusal),
}

impl Tuner {
    /// Times `command`, and records the launches that each take a hundredth of its kernels' time.
    /// What this tuner's folder holds of the same command is taken as it is.
    ///
    /// # Errors
    /// If the program fails or has no such launch, or the folder is of another program or build.
    pub fn record_program(
        &self,
        command: &[OsString],
        tolerance: Option<Tolerance>,
        tell: &dyn Fn(Step),
    ) -> Result<(Survey, Vec<Codelet>), TuningError> {
        let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy().into()));
        let (file, codelets) = (
            self.folder().join(FILE),
            self.folder().join(CODELETS_FOLDER),
        );
        let survey = if codelets.exists() {
            let survey = Stored::open(&file)?.survey_of(&words, &file)?;
            tell(Step::Surveyed(survey));
            survey
        } else {
            tell(Step::Begun("timing the program and its kernels"));
            let mut inputs = stamps(&words);
            let (survey, chosen) = survey(command, self.folder())?;
            tell(Step::Surveyed(survey));
            let draft = self.folder().join(DRAFT_FOLDER);
            record(command, &chosen, &draft, tolerance, tell)?;
            let now = stamps(&words);
            inputs.retain(|name, stamp| now.get(name) == Some(stamp));
            let stored = Stored {
                format: FORMAT.into(),
                version: FORMAT_VERSION,
                command: words,
                inputs,
                survey,
            };
            atomic::write(&file, |out| Ok(serde_json::to_writer_pretty(out, &stored)?))
                .and_then(|()| fs::rename(&draft, &codelets))
                .map_err(TuningError::file(&file))?;
            survey
        };
        let codelets = codelet::find(&codelets)?;
        codelet::verify(&codelets)?;
        Ok((survey, codelets))
    }
}

impl Stored {
    fn open(file: &Path) -> Result<Self, TuningError> {
        let invalid = |problem| TuningError::invalid(file, problem);
        let unread = |error| invalid(format!("{error}: give another --out"));
        let json = text::read_small(file, MAX_BYTES).map_err(|e| unread(e.to_string()))?;
        check_header(json.as_bytes(), FORMAT, FORMAT_VERSION).map_err(invalid)?;
        serde_json::from_str(&json).map_err(|error| unread(error.to_string()))
    }

    /// A codelet holds its kernel's code, so one of another build would tune the wrong code.
    fn survey_of(&self, words: &[String], file: &Path) -> Result<Survey, TuningError> {
        let now = stamps(words);
        let changed = (self.inputs.iter()).find(|&(name, stamp)| now.get(name) != Some(stamp));
        let problem = match changed {
            _ if self.command != words => format!("this is of `{}`", self.command.join(" ")),
            Some((name, _)) => format!("{name} has changed since it was recorded"),
            None => return Ok(self.survey),
        };
        let problem = format!("{problem}: give another --out, or remove this folder");
        Err(TuningError::invalid(file, problem))
    }
}

fn stamps(words: &[String]) -> BTreeMap<String, Stamp> {
    let stamp = |word: &String| {
        let file = fs::metadata(word).ok().filter(fs::Metadata::is_file)?;
        Some((word.clone(), (file.len(), file.modified().ok()?)))
    };
    words.iter().filter_map(stamp).collect()
}

/// The survey, and the chosen shapes with the fewest launches that a process makes of each.
fn survey(
    command: &[OsString],
    folder: &Path,
) -> Result<(Survey, BTreeMap<Shape, u64>), TuningError> {
    let runs = folder.join(RUNS_FOLDER);
    fs::create_dir_all(&runs).map_err(TuningError::file(&runs))?;
    let watcher = Reshaper::new(&[]).map_err(TuningError::no_verdict)?;
    let run = |job| wall_s(job, &runs.join("survey.out"), "the application");
    run(watcher.traced_job(command))?;
    if let Some(problem) = watcher.problem() {
        let problem = format!("the kernels could not be timed: {problem}");
        return Err(TuningError::Application(problem));
    }

    let mut shapes = BTreeMap::<Shape, (f64, u64)>::new();
    for total in watcher.kernel_totals() {
        let shape = shapes.entry((total.kernel, total.grid, total.block));
        let (seconds, launches) = shape.or_insert((0.0, u64::MAX));
        *seconds += total.time_ns as f64 / 1e9;
        *launches = total.launches.min(*launches);
    }
    let seconds = |shapes: &BTreeMap<_, (f64, _)>| shapes.values().map(|one| one.0).sum::<f64>();
    let (kernels_s, count) = (seconds(&shapes), shapes.len());
    shapes.retain(|_, (seconds, _)| *seconds >= LEAST_SHARE * kernels_s);
    if shapes.is_empty() {
        return Err(TuningError::Application(match count {
            0 => "the application launched no kernel".into(),
            _ => format!(
                "none of the application's {count} launch shapes takes 1% of its kernels' time: choose some with `foresight record --kernel`"
            ),
        }));
    }
    let survey = Survey {
        // The second run finds its files and compiled kernels cached, as later ones will.
        wall_s: run(plain_job(command))?,
        kernels_s,
        chosen_s: seconds(&shapes),
    };
    let chosen = shapes.into_iter().map(|(shape, one)| (shape, one.1));
    Ok((survey, chosen.collect()))
}

fn record(
    command: &[OsString],
    chosen: &BTreeMap<Shape, u64>,
    out: &Path,
    tolerance: Option<Tolerance>,
    tell: &dyn Fn(Step),
) -> Result<(), TuningError> {
    if out.exists() {
        fs::remove_dir_all(out).map_err(TuningError::file(out))?;
    }
    let fewest = chosen.values().min().copied().unwrap_or(1);
    let mut recording = Recording::new(out.into());
    recording.occurrence = fewest.div_ceil(2).clamp(1, LATEST_OCCURRENCE);
    recording.tolerance = tolerance;
    recording.stdout = Some(out.with_file_name(RUNS_FOLDER).join("record.out"));
    tell(Step::Begun("recording"));
    let shapes = BTreeSet::from_iter(chosen.keys().cloned());
    let mut idle = record_shapes(command, &shapes, &recording, tell)?;
    if idle.is_empty() {
        let problem = "none of the chosen launches could be recorded";
        return Err(TuningError::Application(problem.into()));
    }

    // A launch that only repeats the one before it cannot show whether another shape is right.
    idle.retain(|codelet| !codelet.changes_memory());
    if idle.is_empty() || recording.occurrence == 1 {
        return Ok(());
    }
    tell(Step::Begun(
        "recording first launches, where later ones change nothing",
    ));
    (recording.out, recording.occurrence) = (out.join(FIRSTS_FOLDER), 1);
    let shapes = BTreeSet::from_iter(idle.iter().map(shape_of));
    for first in record_shapes(command, &shapes, &recording, tell)? {
        if let Some(at) = idle
            .iter()
            .position(|one| shape_of(one) == shape_of(&first))
        {
            let later = idle.remove(at);
            fs::remove_dir_all(later.path())
                .and_then(|()| fs::rename(first.path(), later.path()))
                .map_err(TuningError::file(later.path()))?;
        }
    }
    fs::remove_dir_all(&recording.out).map_err(TuningError::file(&recording.out))
}

fn record_shapes(
    command: &[OsString],
    shapes: &BTreeSet<Shape>,
    recording: &Recording,
    tell: &dyn Fn(Step),
) -> Result<Vec<Codelet>, TuningError> {
    let kernels = BTreeSet::from_iter(shapes.iter().map(|(kernel, ..)| kernel.clone()));
    let options = unitsight::Options {
        command: command.into(),
        kernels: kernels.into_iter().collect(),
        max_launches: Some(MAX_RECORDED),
        ..unitsight::Options::default()
    };
    let recorded = codelet::record(&options, recording, &|step| tell(Step::Begun(step)))?;
    if let Some(error) = recorded.program_error {
        return Err(TuningError::Application(error));
    }
    recorded.refusals.iter().map(Step::Refused).for_each(tell);

    let codelets = recorded.codelets.into_iter().map(|(codelet, _)| codelet);
    let (kept, others): (Vec<_>, Vec<_>) =
        codelets.partition(|one| shapes.contains(&shape_of(one)));
    for codelet in others {
        fs::remove_dir_all(codelet.path()).map_err(TuningError::file(codelet.path()))?;
    }
    Ok(kept)
}

fn shape_of(codelet: &Codelet) -> Shape {
    let launch = codelet.launch();
    (launch.kernel.clone(), launch.grid, launch.block)
}
