//! Predictions and stall stacks in the three formats.

use foresight_models::counters::Counter;
use foresight_models::model::{Prediction, Refusal, Stall};
use foresight_models::profile::demangle;
use foresight_reports::Table;
use serde_json::{Value, json};

use super::summary::Totalled;
use super::{Answer, Args};
use crate::Outcome;
use crate::output::{self, Format, Print};

const COLUMNS: [&str; 10] = [
    "id",
    "kernel",
    "gpu",
    "model",
    "time_ns",
    "low_ns",
    "high_ns",
    "bottleneck",
    "note",
    "evidence",
];
const STALL_COLUMNS: [&str; 4] = ["cause", "treatment", "source_cycles", "target_cycles"];

/// A note names this many missing metrics; the warning after the rows names them all.
const NOTED_METRICS: usize = 2;

/// With `--explain`, JSON nests each stack in its row, CSV repeats the row for each stall, and a
/// table is followed by a small table for each stack. A sweep's rows end with their configuration.
pub(super) fn print(
    answers: &[Answer],
    totalled: &Totalled,
    args: &Args,
    format: Format,
) -> Outcome {
    let is_sweep = !args.targets.swept().is_empty();
    let counters = || Counter::ALL.into_iter().filter(|_| args.counters);
    let titles = COLUMNS.into_iter().chain(is_sweep.then_some("config"));
    let titles = titles.chain(counters().map(Counter::name));
    let columns = Vec::from_iter(titles.map(|name| format.title(name)));
    let row = |head: [Value; 2], answer: &Answer, prediction: &Result<Prediction, Refusal>| {
        let config = is_sweep.then(|| json!(answer.card.config.to_string()));
        Vec::from_iter(
            head.into_iter()
                .chain(cells(answer, prediction, format))
                .chain(config),
        )
    };
    let plain = |answer: &Answer| {
        let kernel = match format {
            Format::Table => demangle(answer.subject.kernel),
            _ => answer.subject.kernel.into(),
        };
        let head = [json!(answer.subject.id), kernel.into()];
        let mut row = row(head, answer, &answer.prediction);
        row.extend(
            counters().map(|counter| match (counter, answer.counters.get(counter)) {
                (Counter::DramBytes | Counter::WarpInstructions, count) => {
                    json!(count.map(|count| count.round() as u64))
                }
                (_, rate) => two_places(rate),
            }),
        );
        row
    };
    match (args.explain, format) {
        (false, Format::Csv | Format::Json) => {
            output::print_rows(&columns, answers.iter().map(plain), format)
        }
        (true, Format::Json) => {
            let nested = |answer| {
                let object =
                    |stall| Value::from_iter(STALL_COLUMNS.into_iter().zip(stall_row(stall)));
                [
                    plain(answer),
                    vec![stalls(answer).iter().map(object).collect()],
                ]
                .concat()
            };
            output::print_rows(
                &[&columns[..], &["stalls"]].concat(),
                answers.iter().map(nested),
                format,
            )
        }
        (true, Format::Csv) => {
            let repeated = |answer| {
                let mut tails: Vec<_> = stalls(answer).iter().map(stall_row).collect();
                tails.resize_with(tails.len().max(1), Default::default);
                let head = plain(answer);
                tails
                    .into_iter()
                    .map(move |tail| [&head[..], &tail].concat())
            };
            output::print_rows(
                &[&columns[..], &STALL_COLUMNS].concat(),
                answers.iter().flat_map(repeated),
                format,
            )
        }
        (_, Format::Table) => {
            // The first launch has an answer for each GPU and model.
            let first = answers
                .iter()
                .take_while(|answer| std::ptr::eq(answer.subject, answers[0].subject));
            let total = |(place, answer)| {
                let head = [
                    json!("total"),
                    json!(format!("{} launches", totalled.count())),
                ];
                let mut row = row(head, answer, &totalled.at(place).map(|(sum, _)| sum));
                row.resize(columns.len(), Value::Null);
                row
            };
            let totals = first
                .enumerate()
                .filter(|_| totalled.count() > 1)
                .map(total);
            let totals = Vec::from_iter(totals);
            output::print_rows(&columns, answers.iter().map(plain).chain(totals), format)?;
            answers
                .iter()
                .filter(|answer| answer.explanation.is_some())
                .try_for_each(print_stack)
        }
    }
}

/// The columns from `gpu` on.
fn cells(answer: &Answer, prediction: &Result<Prediction, Refusal>, format: Format) -> [Value; 8] {
    let predicted = prediction.as_ref().ok();
    let (low_ns, high_ns) = predicted.and_then(|one| one.interval_ns).unzip();
    [
        json!(answer.card.name()),
        json!(answer.model),
        format.time(predicted.map(|one| one.time_ns)),
        format.time(low_ns),
        format.time(high_ns),
        json!(predicted.map(|one| one.bottleneck)),
        json!(note(prediction)),
        json!(answer.card.evidence()),
    ]
}

fn note(prediction: &Result<Prediction, Refusal>) -> Option<String> {
    match prediction {
        Ok(prediction) => prediction.note(),
        Err(Refusal::MissingMetrics(metrics)) if metrics.len() > NOTED_METRICS => {
            let first = Refusal::MissingMetrics(metrics[..NOTED_METRICS].into());
            Some(format!(
                "{first} and {} more",
                metrics.len() - NOTED_METRICS
            ))
        }
        Err(refusal) => Some(refusal.to_string()),
    }
}

fn stalls<'a>(answer: &'a Answer) -> &'a [Stall] {
    answer
        .explanation
        .as_ref()
        .map_or(&[], |explanation| &explanation.stalls)
}

fn stall_row(stall: &Stall) -> [Value; 4] {
    [
        json!(stall.cause),
        json!(stall.treatment),
        two_places(stall.source_cycles),
        two_places(Some(stall.target_cycles)),
    ]
}

/// As ncu gives stalls and rates.
fn two_places(figure: Option<f64>) -> Value {
    json!(figure.map(|figure| (figure * 100.0).round() / 100.0))
}

fn print_stack(answer: &Answer) -> Outcome {
    let (id, gpu, model) = (answer.subject.id, answer.card.name(), answer.model);
    let title = format!(
        "launch {id} on {gpu} by {model}, in a warp's cycles for each instruction: {}",
        demangle(answer.subject.kernel)
    );
    output::print_line(&title)?;
    let stalls = stalls(answer);
    let mut rows = Table::with_columns(STALL_COLUMNS);
    stalls.iter().for_each(|stall| rows.push(stall_row(stall)));
    rows.push([
        json!("total"),
        Value::Null,
        two_places(stalls.iter().map(|stall| stall.source_cycles).sum()),
        two_places(Some(stalls.iter().map(|stall| stall.target_cycles).sum())),
    ]);
    rows.print(Format::Table)
}
