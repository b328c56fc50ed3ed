//! A model given as a program. It is run once, with the path of a JSON file of all the cases.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use foresight_files::{atomic, text};
use foresight_jobs::process::{Job, ProcessError, Scratch};
use foresight_models::counters::{Counter, Counters};
use foresight_models::gpu::{Gpu, Parameters};
use serde::Deserialize;
use serde_json::{Value, json};

use super::predictions::Predictions;
use crate::{Case, Cost, Outcome, Predicted};

/// The version of the request and of the reply.
const PROTOCOL_VERSION: u32 = 1;
const MAX_REPLY_BYTES: u64 = 256 << 20;

/// Why a model's program gave no predictions.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CommandError {
    /// It could not start, failed or took too long.
    #[error(transparent)]
    Process(#[from] ProcessError),
    /// Its files could not be written or read.
    #[error("cannot pass the cases to it or read its reply: {0}")]
    Io(#[from] io::Error),
    /// Its reply is not the documented JSON.
    #[error(
        "bad reply: {0}. Standard output must be {{\"predictions\": [{{\"id\": 0, \"time_ns\": 1500}}, …]}} and nothing else"
    )]
    Reply(String),
}

#[derive(Deserialize)]
struct Reply {
    version: Option<u32>,
    predictions: Vec<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    id: usize,
    time_ns: Option<f64>,
    low_ns: Option<f64>,
    high_ns: Option<f64>,
    #[serde(default)]
    note: String,
    /// Counters by their names, among whatever else the program says.
    #[serde(flatten)]
    others: HashMap<String, Value>,
}

/// Runs `program`, a file or a command with its words quoted as for a shell, on `cases`, and gives
/// its predictions. Its standard error is ours.
///
/// # Errors
/// If the program fails, outlasts `time_limit`, or replies with anything but the documented JSON.
pub fn ask<'a>(
    program: &Path,
    cases: &[Case<'a>],
    time_limit: Duration,
) -> Result<Predictions, CommandError> {
    // A whole program is asked for launch by launch.
    let each_launch = |case: &Case<'a>| -> Vec<_> {
        let one = |subject| Case {
            subject,
            ..case.clone()
        };
        case.subject.launches().into_iter().map(one).collect()
    };
    let launches: Vec<_> = cases.iter().map(each_launch).collect();
    let asked = launches.concat();
    let scratch = Scratch::new("model")?;
    let (request_path, reply_path) = (scratch.join("request.json"), scratch.join("reply.json"));
    atomic::write(&request_path, |out| {
        Ok(serde_json::to_writer(out, &request(&asked))?)
    })?;
    // A file's name may have spaces in it.
    let words = (program.to_str().filter(|_| !program.exists())).and_then(shlex::split);
    let job = match words.as_deref() {
        Some([first, arguments @ ..]) => Job::new(first).args(arguments),
        _ => Job::new(program),
    };
    let usage = job
        .arg(&request_path)
        .stdout_to(&reply_path)
        .time_limit(time_limit)
        .succeed()?;
    let model_ns = usage.wall.as_nanos() as f64 / asked.len().max(1) as f64;
    let cost = Cost {
        model_ns,
        further_ns: model_ns,
        ..Cost::default()
    };
    let outcomes = outcomes(
        &text::read_small(&reply_path, MAX_REPLY_BYTES)?,
        asked.len(),
        cost,
    );
    let mut answers = outcomes.map_err(CommandError::Reply)?.into_iter();
    let outcomes = (launches.iter())
        .map(|of_case| Outcome::of_launches(answers.by_ref().take(of_case.len()).collect()));
    Ok(Predictions {
        origin: format!("the user's program {}", program.display()),
        outcomes: cases.iter().map(Case::key).zip(outcomes).collect(),
    })
}

/// Things that are sent once, and referred to by their place in a list.
struct Listed<T> {
    places: HashMap<*const T, usize>,
    list: Vec<Value>,
}

impl<T> Listed<T> {
    fn new() -> Self {
        Self {
            places: HashMap::new(),
            list: Vec::new(),
        }
    }

    fn place(&mut self, thing: &T, describe: impl FnOnce(&T) -> Value) -> usize {
        *self
            .places
            .entry(std::ptr::from_ref(thing))
            .or_insert_with(|| {
                self.list.push(describe(thing));
                self.list.len() - 1
            })
    }
}

/// All that a model may know of `cases`, which is all but their truths.
fn request(cases: &[Case]) -> Value {
    let (mut gpus, mut launches) = (Listed::new(), Listed::new());
    let describe = |(id, case): (usize, &Case)| {
        json!({
            "id": id,
            "set": case.subject.set,
            "program": case.subject.program(),
            "launch": launches.place(case.subject.launch, |launch| json!(launch)),
            "source": gpus.place(case.subject.source, gpu),
            "target": gpus.place(&case.gpu, gpu),
            "clocks": case.clocks.predicted_at(),
        })
    };
    let cases: Vec<_> = cases.iter().enumerate().map(describe).collect();
    json!({ "version": PROTOCOL_VERSION, "gpus": gpus.list, "launches": launches.list, "cases": cases })
}

fn gpu(gpu: &Gpu) -> Value {
    let parameters: Value = Parameters::ALL
        .iter()
        .map(|p| (p.name, json!(gpu.parameters.get(p.name))))
        .collect();
    json!({ "name": gpu.name, "compute_capability": gpu.compute_capability, "parameters": parameters })
}

/// One outcome for each of `count` cases. A case that the reply leaves out has failed.
fn outcomes(reply: &str, count: usize, cost: Cost) -> Result<Vec<Outcome>, String> {
    let reply: Reply = serde_json::from_str(reply).map_err(|error| error.to_string())?;
    if let Some(version) = reply.version.filter(|&version| version != PROTOCOL_VERSION) {
        return Err(format!(
            "it is of version {version}, and this foresight speaks version {PROTOCOL_VERSION}"
        ));
    }
    let mut outcomes = vec![None; count];
    for Answer {
        id,
        time_ns,
        low_ns,
        high_ns,
        note,
        others,
    } in reply.predictions
    {
        let interval_ns = low_ns.zip(high_ns);
        if interval_ns.is_some_and(|(low, high)| low <= 0.0 || low > high) {
            return Err(format!(
                "`low_ns` of id {id} is not between zero and `high_ns`"
            ));
        }
        let outcome = match time_ns {
            Some(time_ns) => Outcome::from(Predicted {
                time_ns,
                interval_ns,
                note,
                counters: counters(&others)
                    .map_err(|name| format!("id {id} has an impossible `{name}`"))?,
                cost,
                ..Predicted::default()
            }),
            None if note.is_empty() => Outcome::Failed("the reply gives no `time_ns`".into()),
            None => Outcome::Failed(note),
        };
        let slot = outcomes
            .get_mut(id)
            .ok_or_else(|| format!("id {id} matches no case"))?;
        if slot.replace(outcome).is_some() {
            return Err(format!("id {id} is answered twice"));
        }
    }
    let left_out = || Outcome::Failed("the reply leaves it out".into());
    Ok(outcomes
        .into_iter()
        .map(|outcome| outcome.unwrap_or_else(left_out))
        .collect())
}

/// The error is the name of one that cannot be so.
fn counters(fields: &HashMap<String, Value>) -> Result<Counters, &'static str> {
    let read = |counter: Counter| match fields.get(counter.name()) {
        None | Some(Value::Null) => Ok((counter, None)),
        Some(value) => (value.as_f64().filter(|&value| counter.admits(value)))
            .map(|value| (counter, Some(value)))
            .ok_or(counter.name()),
    };
    Counter::ALL.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_holds_no_truth() {
        let cases = crate::embedded_cases();
        let mut without_truth = cases[..20].to_vec();
        without_truth.iter_mut().for_each(|case| case.truth = None);
        assert_eq!(request(&cases[..20]), request(&without_truth));
    }

    #[test]
    fn a_refused_impossible_or_missing_answer_is_a_failure() {
        let reply = r#"{"predictions": [{"id": 1, "time_ns": 5, "ipc": 2, "own": []}, {"id": 0, "note": "no FP8"}, {"id": 2, "time_ns": -1}]}"#;
        let outcomes = outcomes(reply, 4, Cost::default()).unwrap();
        assert_eq!(outcomes[0], Outcome::Failed("no FP8".into()));
        assert!(
            matches!(&outcomes[1..], [Outcome::Predicted(p), Outcome::Failed(_), Outcome::Failed(_)] if p.time_ns == 5.0 && p.counters.get(Counter::Ipc) == Some(2.0))
        );
    }

    #[test]
    fn a_reply_that_cannot_be_trusted_is_refused_with_its_fault() {
        for (reply, fault) in [
            ("loading...", "line 1"),
            (r#"{"version": 2, "predictions": []}"#, "version 2"),
            (r#"{"predictions": [{"id": 7}]}"#, "id 7 matches no case"),
            (r#"{"predictions": [{"id": 0}, {"id": 0}]}"#, "twice"),
            (
                r#"{"predictions": [{"id": 0, "time_ns": 5, "l1_hit_percent": 101}]}"#,
                "`l1_hit_percent`",
            ),
        ] {
            assert!(
                outcomes(reply, 1, Cost::default())
                    .unwrap_err()
                    .contains(fault),
                "{reply}"
            );
        }
    }
}
