//! Reads `results.csv` back.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use foresight_files::sheet::{Row, Sheet, SheetError};
use foresight_models::profile::demangle;
use foresight_workloads::recorded::{TruthClocks, program_of, read_counters};

use crate::llm;
use crate::results::{KERNEL_ROW_VERSION, LLM_ROW_VERSION, TRUE_COUNTER};
use crate::{CaseKey, CaseResult, Cost, Outcome, Predicted, Results, Role, Truth};

const REQUIRED: [&str; 12] = [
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
];

impl Results {
    /// Reads a run's `results.csv`, given that or its folder.
    ///
    /// # Errors
    /// As [`read_csv`](Self::read_csv), or if there is no such file.
    pub fn open(run: &Path) -> Result<Self, SheetError> {
        let path = if run.is_dir() {
            run.join("results.csv")
        } else {
            run.into()
        };
        let place = path.display().to_string();
        match File::open(&path) {
            Ok(file) => Self::read_csv(file, &place),
            Err(error) => Err(SheetError {
                place,
                problem: format!("{error}: give a folder that `validate --out` wrote"),
            }),
        }
    }

    /// Reads what [`write_csv`](Self::write_csv) wrote, also after a spreadsheet has saved it.
    /// `name` is the file's name in messages. Of a prediction's cost the file has only the model's time.
    ///
    /// # Errors
    /// Names the line of a bad value, of a repeated key, or of a second truth for one case.
    pub fn read_csv(reader: impl Read, name: &str) -> Result<Self, SheetError> {
        let sheet = Sheet::read(reader, name, &REQUIRED)?;
        let mut models: Vec<String> = Vec::new();
        let [mut kernels, mut llm_jobs] = [(); 2].map(|()| BTreeMap::<CaseKey, CaseResult>::new());
        for row in sheet.rows() {
            let row = row?;
            let cases = if is_llm_job(&row)? {
                &mut llm_jobs
            } else {
                &mut kernels
            };
            let truth_ns = positive(&row, "truth_ns")?;
            let case = match cases.entry(key(&row)?) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let case = case(&row, new.key().clone(), truth_ns)?;
                    new.insert(case)
                }
            };
            if case.truth.as_ref().map(|truth| truth.time_ns) != truth_ns {
                return Err(row.error(
                    "truth_ns",
                    "another row gives this case another truth: make them agree",
                ));
            }
            let model = index_of(&mut models, &row)?;
            case.outcomes.resize(models.len(), Outcome::NotApplicable);
            if std::mem::replace(&mut case.outcomes[model], outcome(&row)?)
                != Outcome::NotApplicable
            {
                return Err(row.error("model", "an earlier row has the same key: remove one"));
            }
        }
        let [cases, llm_jobs] = [kernels, llm_jobs].map(|cases| {
            let mut cases: Vec<_> = cases.into_values().collect();
            for case in &mut cases {
                case.outcomes.resize(models.len(), Outcome::NotApplicable);
            }
            cases
        });
        Ok(Self {
            models,
            cases,
            llm_jobs,
        })
    }
}

/// A row of version 1 is a kernel, even in a user's set whose name begins with `llm`.
fn is_llm_job(row: &Row) -> Result<bool, SheetError> {
    match row.number("version")? {
        Some(version) if version > LLM_ROW_VERSION.into() => Err(row.error(
            "version",
            format!(
                "this foresight reads up to version {LLM_ROW_VERSION}, not {version}: upgrade it"
            ),
        )),
        version => {
            Ok(version != Some(KERNEL_ROW_VERSION.into()) && row.text("set").starts_with(llm::SET))
        }
    }
}

fn index_of(models: &mut Vec<String>, row: &Row) -> Result<usize, SheetError> {
    /// Every case keeps a place for every model.
    const MAX_MODELS: usize = 64;
    let name = row.filled("model")?;
    if let Some(index) = models.iter().position(|model| model == name) {
        return Ok(index);
    }
    if models.len() == MAX_MODELS {
        return Err(row.error(
            "model",
            format!("there are over {MAX_MODELS} models: split the file"),
        ));
    }
    models.push(name.into());
    Ok(models.len() - 1)
}

fn positive(row: &Row, column: &str) -> Result<Option<f64>, SheetError> {
    match row.number(column)? {
        Some(0.0) => Err(row.error(column, "give a time above zero, or leave the cell empty")),
        time => Ok(time),
    }
}

fn key(row: &Row) -> Result<CaseKey, SheetError> {
    Ok(CaseKey {
        set: row.filled("set")?.into(),
        workload: row.filled("workload")?.into(),
        kernel: row.text("kernel").into(),
        size: row.text("size").into(),
        source: row.text("source").into(),
        gpu: row.filled("gpu")?.into(),
        config: row.text("config").into(),
        clocks: row.parse_or_default("clocks")?,
        truth: (!row.text("truth").is_empty())
            .then(|| row.parse_or_default("truth"))
            .transpose()?,
    })
}

fn case(row: &Row, key: CaseKey, truth_ns: Option<f64>) -> Result<CaseResult, SheetError> {
    let is_source =
        key.gpu == key.source && key.config.is_empty() && key.clocks != TruthClocks::Base;
    let role = match row.text("role") {
        _ if truth_ns.is_none() => Role::NoTruth,
        "" if is_source => Role::OwnSource,
        "" => Role::Scored,
        word => Role::ALL
            .into_iter()
            .find(|role| role.as_str() == word)
            .ok_or_else(|| {
                row.error(
                    "role",
                    format!(
                        "`{word}` is not known: use one of {}",
                        Role::ALL.map(Role::as_str).join(", ")
                    ),
                )
            })?,
    };
    let matching = row.parse_or_default("match")?;
    let counters = read_counters(row, TRUE_COUNTER)?;
    Ok(CaseResult {
        kernel_name: demangle(&key.kernel),
        program: match row.text("program") {
            "" => program_of(&key.set, &key.workload).into(),
            program => program.into(),
        },
        role,
        truth: truth_ns.map(|time_ns| Truth {
            time_ns,
            matching,
            origin: row.text("origin").into(),
            timer: row.text("timer").into(),
            counters,
        }),
        outcomes: Vec::new(),
        parts: Vec::new(),
        key,
    })
}

/// The prediction in a row of results, or of a user's predictions, which has the same columns.
pub(crate) fn outcome(row: &Row) -> Result<Outcome, SheetError> {
    let note = row.text("note");
    let cell = row.text("predicted_ns");
    // What R, NumPy and spreadsheets write where a calculation gave no number.
    let words = ["na", "n/a", "nan", "inf"];
    if cell.starts_with('#') || words.iter().any(|word| cell.eq_ignore_ascii_case(word)) {
        return Ok(Outcome::Failed(format!("the predicted time is {cell}")));
    }
    let Some(time_ns) = positive(row, "predicted_ns")? else {
        return Ok(Outcome::Failed(
            if note.is_empty() {
                "no time is given"
            } else {
                note
            }
            .into(),
        ));
    };
    let interval_ns = positive(row, "low_ns")?.zip(positive(row, "high_ns")?);
    if interval_ns.is_some_and(|(low, high)| low > high) {
        return Err(row.error("low_ns", "it is above `high_ns`: swap them"));
    }
    let model_ns = row.number("model_time_ns")?.unwrap_or_default();
    Ok(Outcome::from(Predicted {
        time_ns,
        interval_ns,
        bottleneck: row.text("bottleneck").into(),
        note: note.into(),
        counters: read_counters(row, "")?,
        release: row.text("release").into(),
        configuration: row.text("configuration").into(),
        cost: Cost {
            model_ns,
            further_ns: model_ns,
            collection_ns: None,
            recorded: true,
        },
    }))
}
