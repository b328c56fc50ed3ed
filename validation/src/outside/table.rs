//! A model given as a CSV table of its predictions.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use foresight_files::sheet::{Sheet, SheetError};
use foresight_models::profile::demangle;
use foresight_workloads::recorded::{Config, TruthClocks};

use super::predictions::Predictions;
use crate::text::distinct;
use crate::{CaseKey, CaseResult, Outcome, Plan, Role, results_file};

/// The rows of a table of predictions, not yet matched to cases.
#[derive(Debug, Clone)]
pub struct PredictionTable {
    file: String,
    rows: Vec<Prediction>,
}

/// One row. An empty text matches any case, but an empty configuration is the whole card.
#[derive(Debug, Clone)]
struct Prediction {
    /// The file and the line.
    place: String,
    set: String,
    workload: String,
    kernel: String,
    size: String,
    source: String,
    gpu: String,
    config: String,
    clocks: Option<TruthClocks>,
    outcome: Outcome,
}

impl Prediction {
    /// Whether it is of `case`, given that workload, GPU and kernel fit.
    fn is_of(&self, case: &CaseKey) -> bool {
        let fits = |own: &str, wanted: &str| own.is_empty() || own == wanted;
        fits(&self.set, &case.set)
            && fits(&self.size, &case.size)
            && fits(&self.source, &case.source)
            && self.config == case.config
            && self
                .clocks
                .is_none_or(|clocks| clocks.predicted_at() == case.clocks.predicted_at())
    }

    fn error(&self, problem: String) -> SheetError {
        SheetError {
            place: self.place.clone(),
            problem,
        }
    }
}

impl PredictionTable {
    /// Reads a table with `workload`, `gpu` and `predicted_ns`, and any other columns of `results.csv`.
    ///
    /// # Errors
    /// Names the line and column of the first value that cannot be read.
    pub fn read(reader: impl Read, file: &str) -> Result<Self, SheetError> {
        let sheet = Sheet::read(reader, file, &["workload", "gpu", "predicted_ns"])?;
        let mut rows = Vec::new();
        for row in sheet.rows() {
            let row = row?;
            rows.push(Prediction {
                place: row.line(),
                set: row.text("set").into(),
                workload: row.filled("workload")?.into(),
                kernel: row.text("kernel").into(),
                size: row.text("size").into(),
                source: row.text("source").into(),
                gpu: row.filled("gpu")?.to_ascii_lowercase(),
                config: row.parse_or_default::<Config>("config")?.to_string(),
                clocks: (!row.text("clocks").is_empty())
                    .then(|| row.parse_or_default("clocks"))
                    .transpose()?,
                outcome: results_file::outcome(&row)?,
            });
        }
        Ok(Self {
            file: file.into(),
            rows,
        })
    }

    /// The predictions for `plan`, and a description of each row that matches none of its cases.
    ///
    /// # Errors
    /// If a row could be of two different launches, or two rows disagree on one case.
    pub fn matched(&self, plan: &Plan) -> Result<(Predictions, Vec<String>), SheetError> {
        let kernels = plan.cases.iter().map(CaseResult::of);
        let cases: Vec<_> = kernels
            .chain(plan.llm_jobs.iter().map(|job| job.result()))
            .collect();
        let mut index: HashMap<_, Vec<usize>> = HashMap::new();
        for (
            number,
            CaseResult {
                key, kernel_name, ..
            },
        ) in cases.iter().enumerate()
        {
            // A row may leave the kernel out, or spell it as the profile or as the truth does.
            for kernel in distinct([String::new(), kernel_name.clone(), demangle(&key.kernel)]) {
                let key = (&*key.workload, key.gpu.to_ascii_lowercase(), kernel);
                index.entry(key).or_default().push(number);
            }
        }
        // The source may differ: a model that reads no profile has one answer for all of them.
        let launch = |number: &usize| {
            let CaseResult {
                key, kernel_name, ..
            } = &cases[*number];
            let id = key.kernel.rsplit_once('#').map(|(_, id)| id);
            (
                &key.set,
                kernel_name,
                id,
                &key.size,
                key.clocks.predicted_at(),
            )
        };
        let (mut answered, mut unmatched) = (BTreeMap::new(), Vec::new());
        for row in &self.rows {
            let candidates = index
                .get(&(&*row.workload, row.gpu.clone(), demangle(&row.kernel)))
                .into_iter()
                .flatten();
            let mut found: Vec<_> = candidates
                .copied()
                .filter(|&number| row.is_of(&cases[number].key))
                .collect();
            // A further profile may spell the kernel another way, so its cases are left to rows that name it.
            let is_apart = |number: &usize| cases[*number].role == Role::Apart;
            if !found.iter().all(is_apart) {
                found.retain(|number| !is_apart(number));
            }
            if found.is_empty() {
                unmatched.push(format!("{}: {} on {}", row.place, row.workload, row.gpu));
            }
            if found
                .windows(2)
                .any(|pair| launch(&pair[0]) != launch(&pair[1]))
            {
                return Err(row.error("the row fits several launches: tell them apart with `kernel`, `size`, `set` or `clocks`".into()));
            }
            for number in found {
                if let Some(other) = answered
                    .insert(number, row)
                    .filter(|other| other.outcome != row.outcome)
                {
                    return Err(row.error(format!(
                        "{} gives this case another prediction: keep one",
                        other.place
                    )));
                }
            }
        }
        let outcomes = answered
            .into_iter()
            .map(|(number, row)| (cases[number].key.clone(), row.outcome.clone()))
            .collect();
        let origin = format!("the user's table {}", self.file);
        Ok((Predictions { origin, outcomes }, unmatched))
    }
}
