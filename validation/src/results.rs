//! What every model made of every case, and `results.csv`.

use std::io::{self, Write};

use foresight_files::sheet::csv_cell;
use foresight_models::counters::Counters;
use foresight_models::model::Prediction;
use foresight_models::profile::demangle;
use foresight_workloads::recorded::{
    Match, MeasuredTime, TruthKind, counter_cells, counter_columns,
};

use crate::stats::error_percent;
use crate::text::distinct;
use crate::{Case, CaseKey, Role};

/// The name of the model that this project is about.
pub(crate) const FORESIGHT: &str = "foresight";
/// The version of a kernel's row of `results.csv`.
pub(crate) const KERNEL_ROW_VERSION: u32 = 1;
/// The version of an LLM job's row, which a reader of version 1 would count as a kernel.
pub(crate) const LLM_ROW_VERSION: u32 = 2;

const COLUMNS: [&str; 26] = [
    "set",
    "workload",
    "kernel",
    "size",
    "source",
    "gpu",
    "config",
    "clocks",
    "truth",
    "model",
    "predicted_ns",
    "truth_ns",
    "match",
    "model_time_ns",
    "low_ns",
    "high_ns",
    "bottleneck",
    "status",
    "note",
    "role",
    "program",
    "origin",
    "timer",
    "version",
    "release",
    "configuration",
];
/// Those up to `version`. The rest, and the counters, are written if any case fills one.
const PLAIN_COLUMNS: usize = 24;
/// Before a counter's name, for the hardware's value of it.
pub(crate) const TRUE_COUNTER: &str = "truth_";

/// A table of cases by models.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Results {
    /// The models' names.
    pub models: Vec<String>,
    /// The cases that are single kernels, sorted by key.
    pub cases: Vec<CaseResult>,
    /// The cases that are whole LLM jobs, sorted by key. They count in no figure of kernels.
    pub llm_jobs: Vec<CaseResult>,
}

/// One case, and what each model made of it.
#[derive(Debug, Clone, PartialEq)]
pub struct CaseResult {
    /// Which case it is.
    pub key: CaseKey,
    /// The profiled kernel's name as its source spells it.
    pub kernel_name: String,
    /// The unit of resampling.
    pub program: String,
    /// Whether it counts.
    pub role: Role,
    /// Absent for a GPU that nobody has measured.
    pub truth: Option<Truth>,
    /// In the order of [`Results::models`].
    pub outcomes: Vec<Outcome>,
    /// ForeSight on an LLM job's phases and classes of operations. They are not in `results.csv`.
    pub(crate) parts: Vec<Part>,
}

/// The times of one part of an LLM job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Part {
    pub(crate) name: &'static str,
    pub(crate) truth_ns: f64,
    pub(crate) predicted_ns: f64,
}

impl Part {
    pub(crate) fn error_percent(&self) -> f64 {
        error_percent(self.predicted_ns, self.truth_ns)
    }
}

/// The time that a case is scored against.
#[derive(Debug, Clone, PartialEq)]
pub struct Truth {
    /// The duration.
    pub time_ns: f64,
    /// What the timed launch shares with the profiled one.
    pub matching: Match,
    /// Who took it.
    pub origin: String,
    /// What read it.
    pub timer: String,
    /// The hardware's, where they are known.
    pub counters: Counters,
}

/// What one model made of one case.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// A time.
    Predicted(Predicted),
    /// The model had its input and gave no time, for this reason.
    Failed(String),
    /// The model lacks its kind of input here, such as a trace.
    NotApplicable,
}

/// A predicted time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Predicted {
    /// The duration.
    pub time_ns: f64,
    /// The ends of a 90% interval.
    pub interval_ns: Option<(f64, f64)>,
    /// The unit that limits it, if the model says.
    pub bottleneck: String,
    /// What a reader should know, such as that the estimate is operator-level.
    pub note: String,
    /// Those that the model gives.
    pub counters: Counters,
    /// An outside simulator's revision.
    pub release: String,
    /// Whose configuration an outside simulator was given.
    pub configuration: String,
    pub(crate) cost: Cost,
}

/// The host's time that a prediction took.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Cost {
    /// Reading the profile or trace, and predicting one configuration; 0 if it was not timed.
    pub(crate) model_ns: f64,
    /// Predicting one more configuration of the same launch.
    pub(crate) further_ns: f64,
    /// Collecting the profile or trace, where that was timed.
    pub(crate) collection_ns: Option<f64>,
    /// Whether the model ran before, elsewhere, and not in this run.
    pub(crate) recorded: bool,
}

impl From<&MeasuredTime> for Truth {
    fn from(time: &MeasuredTime) -> Self {
        Self {
            time_ns: time.time_ns,
            matching: time.matching,
            origin: time.origin.clone(),
            timer: time.timer.clone(),
            counters: time.counters.clone(),
        }
    }
}

impl From<Prediction> for Predicted {
    fn from(prediction: Prediction) -> Self {
        Self {
            time_ns: prediction.time_ns,
            interval_ns: prediction.interval_ns,
            bottleneck: prediction.bottleneck.into(),
            note: prediction.note().unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl Predicted {
    /// A program's launches together. The bottleneck is that of the longest.
    fn sum(launches: &[&Self]) -> Self {
        let sum = |figure: fn(&Self) -> Option<f64>| launches.iter().map(|one| figure(one)).sum();
        let total = |figure| -> f64 { Option::unwrap_or_default(sum(figure)) };
        let longest = launches
            .iter()
            .max_by(|a, b| a.time_ns.total_cmp(&b.time_ns));
        let notes = launches.iter().map(|one| &*one.note);
        Self {
            time_ns: total(|one| Some(one.time_ns)),
            interval_ns: Option::zip(
                sum(|one| Some(one.interval_ns?.0)),
                sum(|one| Some(one.interval_ns?.1)),
            ),
            bottleneck: longest
                .map(|one| one.bottleneck.clone())
                .unwrap_or_default(),
            note: distinct(notes.filter(|note| !note.is_empty())).join("; "),
            cost: Cost {
                model_ns: total(|one| Some(one.cost.model_ns)),
                further_ns: total(|one| Some(one.cost.further_ns)),
                collection_ns: sum(|one| one.cost.collection_ns),
                recorded: false,
            },
            ..Self::default()
        }
    }

    /// Whether the interval holds `truth_ns`, if there is one.
    pub(crate) fn covers(&self, truth_ns: f64) -> Option<bool> {
        (self.interval_ns).map(|(low, high)| (low..=high).contains(&truth_ns))
    }

    /// Its cost, unless nobody timed it.
    pub(crate) fn known_cost(&self) -> Option<Cost> {
        (self.cost.model_ns > 0.0).then_some(self.cost)
    }
}

impl Outcome {
    /// A case's outcome, from those of its launches. A program has no time if one of them has none.
    pub(crate) fn of_launches(mut launches: Vec<Self>) -> Self {
        let predicted = launches.iter().map_while(|outcome| match outcome {
            Self::Predicted(predicted) => Some(predicted),
            _ => None,
        });
        match Vec::from_iter(predicted) {
            all if all.len() == launches.len() && all.len() != 1 => Predicted::sum(&all).into(),
            some => {
                let first_without = some.len().min(launches.len() - 1);
                launches.swap_remove(first_without)
            }
        }
    }
}

impl From<Predicted> for Outcome {
    /// A time that is not a positive number is a failure, so that it spoils no mean.
    fn from(predicted: Predicted) -> Self {
        if predicted.time_ns.is_finite() && predicted.time_ns > 0.0 {
            Self::Predicted(predicted)
        } else {
            Self::Failed(format!("the predicted time is {}", predicted.time_ns))
        }
    }
}

impl CaseResult {
    /// `case`, with no outcomes yet.
    pub(crate) fn of(case: &Case) -> Self {
        Self {
            key: case.key(),
            kernel_name: match case.subject.program_among {
                Some(_) => format!("all {} launches", case.subject.launches().len()),
                None => demangle(&case.subject.launch.kernel),
            },
            program: case.subject.program().into(),
            role: case.role(),
            truth: case.truth.map(|time| Truth {
                counters: case.true_counters.clone(),
                ..time.into()
            }),
            outcomes: Vec::new(),
            parts: Vec::new(),
        }
    }

    /// Who took the true time.
    pub(crate) fn origin(&self) -> &str {
        self.truth.as_ref().map_or("", |truth| &truth.origin)
    }

    /// The prediction of the model at `model` in [`Results::models`].
    pub fn predicted(&self, model: usize) -> Option<&Predicted> {
        match self.outcomes.get(model)? {
            Outcome::Predicted(predicted) => Some(predicted),
            _ => None,
        }
    }

    /// That prediction's signed error, as a percentage of the truth.
    pub fn error_percent(&self, model: usize) -> Option<f64> {
        Some(error_percent(
            self.predicted(model)?.time_ns,
            self.truth.as_ref()?.time_ns,
        ))
    }

    /// Whether it has anything for the columns after the plain ones.
    fn has_details(&self) -> bool {
        let mut predictions = (0..self.outcomes.len()).filter_map(|model| self.predicted(model));
        self.truth.iter().any(|truth| !truth.counters.is_empty())
            || predictions.any(|one| {
                !(one.counters.is_empty() && one.release.is_empty() && one.configuration.is_empty())
            })
    }

    fn csv_row(&self, model: &str, outcome: &Outcome, version: u32) -> Option<Vec<String>> {
        let (predicted, status, note) = match outcome {
            Outcome::Predicted(predicted) => (Some(predicted), "ok", &predicted.note),
            Outcome::Failed(reason) => (None, "failed", reason),
            Outcome::NotApplicable => return None,
        };
        let (key, truth) = (&self.key, self.truth.as_ref());
        let text = |text: &str| csv_cell(text).into_owned();
        let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
        let interval = predicted.and_then(|p| p.interval_ns);
        let cells: [String; COLUMNS.len()] = [
            text(&key.set),
            text(&key.workload),
            text(&key.kernel),
            text(&key.size),
            text(&key.source),
            text(&key.gpu),
            text(&key.config),
            text(key.clocks.as_str()),
            text(key.truth.map_or("", TruthKind::as_str)),
            text(model),
            number(predicted.map(|p| p.time_ns)),
            number(truth.map(|t| t.time_ns)),
            text(truth.map_or("", |t| t.matching.as_str())),
            number(
                predicted
                    .and_then(Predicted::known_cost)
                    .map(|cost| cost.model_ns),
            ),
            number(interval.map(|(low, _)| low)),
            number(interval.map(|(_, high)| high)),
            text(predicted.map_or("", |p| &p.bottleneck)),
            text(status),
            text(note),
            text(self.role.as_str()),
            text(&self.program),
            text(self.origin()),
            text(truth.map_or("", |t| &t.timer)),
            version.to_string(),
            text(predicted.map_or("", |p| &p.release)),
            text(predicted.map_or("", |p| &p.configuration)),
        ];
        let counters = [predicted.map(|p| &p.counters), truth.map(|t| &t.counters)];
        let counters = counters.map(|known| counter_cells(known.unwrap_or(&Counters::default())));
        Some([&cells[..], &counters[0], &counters[1]].concat())
    }
}

impl Results {
    /// The kernels, and then the LLM jobs.
    pub fn all(&self) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().chain(&self.llm_jobs)
    }

    /// The kernels that count in error figures.
    pub(crate) fn scored(&self) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(|case| case.role == Role::Scored)
    }

    /// The place of the model called `name`.
    pub(crate) fn place(&self, name: &str) -> Option<usize> {
        self.models.iter().position(|model| model == name)
    }

    /// Adds a model with its outcomes, in the order of [`all`](Self::all). It does not apply to
    /// any cases past their end.
    pub(crate) fn add_model(&mut self, name: &str, outcomes: Vec<Outcome>) {
        self.models.push(name.into());
        let mut outcomes = outcomes.into_iter();
        for case in self.cases.iter_mut().chain(&mut self.llm_jobs) {
            case.outcomes.reserve_exact(1);
            case.outcomes
                .push(outcomes.next().unwrap_or(Outcome::NotApplicable));
        }
    }

    /// Writes `results.csv`: a row for each case and model that applies to it, failures included.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let counters =
            ["", TRUE_COUNTER].map(|start| counter_columns().map(|name| [start, name].concat()));
        let names = [&COLUMNS.map(String::from), counters.as_flattened()].concat();
        let width = match self.all().any(CaseResult::has_details) {
            true => names.len(),
            false => PLAIN_COLUMNS,
        };
        csv.write_record(&names[..width])?;
        let kernels = self.cases.iter().map(|case| (case, KERNEL_ROW_VERSION));
        for (case, version) in kernels.chain(self.llm_jobs.iter().map(|job| (job, LLM_ROW_VERSION)))
        {
            let outcomes = self.models.iter().zip(&case.outcomes);
            for row in outcomes.filter_map(|(model, outcome)| case.csv_row(model, outcome, version))
            {
                csv.write_record(&row[..width])?;
            }
        }
        csv.flush()
    }
}
