//! LLM inference: the operator library, tables of request lengths, and published times.

use std::io::Read;
use std::sync::LazyLock;

use foresight_files::sheet::{Row, Sheet, SheetError};
use foresight_models::llm::{Decoder, Layout, Library, Request, Traffic};

use foresight_models::model::Profiled;

use super::{files, profiles, runs};

/// The embedded profiles that stand in for a decoder's operators.
pub fn library() -> &'static Library {
    static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
        let operators = profiles::one("pytorch/h100.profile.gz");
        let launch = |name: &str| {
            operators
                .profile
                .launches
                .iter()
                .find(|launch| launch.workload == name)
        };
        let source = &operators.source;
        // A run's first launch of a kernel is that of its prefill.
        let find = |name: &str| {
            let kernel =
                runs::launches("Llama-3-8B-8x1024x32").find(|one| one.launch.kernel == name);
            kernel.or_else(|| launch(name).map(|launch| Profiled { launch, source }))
        };
        Library::new(find).expect("the tests build the library")
    });
    &LIBRARY
}

/// The dimensions of a model that has published times, by a name such as `Llama-3-8B`.
pub fn decoder(name: &str) -> Option<Decoder> {
    let (_, bytes) =
        files("inference/models").find(|(file, _)| file.strip_suffix(".json") == Some(name))?;
    Decoder::from_json(str::from_utf8(bytes).ok()?, name).ok()
}

/// Reads a table with the columns `prompt` and `output`: one request a row, in tokens. If it has the
/// column `arrival_s` they come at those times, and else all at once.
///
/// # Errors
/// Names the file, the line and the column.
pub fn read_requests(reader: impl Read, name: &str) -> Result<Traffic, SheetError> {
    // Their unit is unknown, or not ours.
    const OTHER_ARRIVALS: [&str; 5] = [
        "arrival",
        "arrival_time",
        "arrival_ms",
        "arrival_ns",
        "arrived_at",
    ];
    let sheet = Sheet::read(reader, name, &["prompt", "output"])?;
    let mut is_timed = None;
    let timed = |row: Result<Row, SheetError>| {
        let row = row?;
        let arrival_s = row.number("arrival_s")?;
        let is_given = |column: &&&str| arrival_s.is_none() && !row.text(column).is_empty();
        if let Some(column) = OTHER_ARRIVALS.iter().find(is_given) {
            return Err(row.error(column, "call this column `arrival_s`, and give seconds"));
        }
        if *is_timed.get_or_insert(arrival_s.is_some()) != arrival_s.is_some() {
            return Err(row.error("arrival_s", "give a time in every row, or in none"));
        }
        Ok((arrival_s.unwrap_or(0.0), request(&row)?))
    };
    let rows = sheet.rows().take(Request::MAX_COUNT + 1);
    let requests: Vec<_> = rows.map(timed).collect::<Result<_, _>>()?;
    if !(1..=Request::MAX_COUNT).contains(&requests.len()) {
        return Err(SheetError {
            place: name.into(),
            problem: format!(
                "give from 1 to {} requests below the header",
                Request::MAX_COUNT
            ),
        });
    }
    Ok(match is_timed {
        Some(true) => Traffic::timed(requests),
        _ => Traffic::at_once(requests.into_iter().map(|(_, request)| request).collect()),
    })
}

fn request(row: &Row) -> Result<Request, SheetError> {
    Ok(Request {
        prompt_tokens: count(row, "prompt")?,
        output_tokens: count(row, "output")?,
    })
}

fn count(row: &Row, column: &str) -> Result<u32, SheetError> {
    let most = Request::MAX_TOKENS;
    match row.number(column)? {
        Some(count) if count.fract() == 0.0 && (1.0..=most.into()).contains(&count) => {
            Ok(count as u32)
        }
        _ => Err(row.error(
            column,
            format!(
                "`{}` is no length: give a whole number from 1 to {most}",
                row.text(column)
            ),
        )),
    }
}

/// The times of one job on one kind of GPU.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PublishedJob {
    /// A key of [`origins`](super::origins).
    pub origin: String,
    /// Such as `Llama-3-8B`, or `Llama-3-8B-fp8` if it was quantised.
    pub model: String,
    /// Its dimensions.
    pub decoder: Decoder,
    /// A catalog name.
    pub gpu: String,
    /// How the model was spread over GPUs.
    pub layout: Layout,
    /// Whether its engine was one of 2024, whose host held the GPU up.
    pub has_old_engine: bool,
    /// The requests and the layout in a few words.
    pub label: String,
    /// All of them, which arrive together.
    pub requests: Vec<Request>,
    /// The passes over the prompts, where they were timed apart.
    pub prefill_s: Option<f64>,
    /// The mean decode step, likewise.
    pub decode_step_s: Option<f64>,
    /// From end to end.
    pub total_s: f64,
}

/// Every embedded time of an LLM job.
pub fn published() -> &'static [PublishedJob] {
    static JOBS: LazyLock<Vec<PublishedJob>> = LazyLock::new(|| {
        let read = || -> Result<_, SheetError> {
            let bytes = &include_bytes!("../../data/inference/times.csv")[..];
            let sheet = Sheet::read(bytes, "inference/times.csv", &["model", "gpu", "total_s"])?;
            sheet.rows().map(|row| job(&row?)).collect()
        };
        read().expect("the tests read every embedded file")
    });
    &JOBS
}

fn job(row: &Row) -> Result<PublishedJob, SheetError> {
    let (mut label, requests): (String, _) = match row.text("requests") {
        "" => {
            let (batch, one) = (count(row, "batch")?, request(row)?);
            (
                format!("{batch} × ({} + {})", one.prompt_tokens, one.output_tokens),
                vec![one; batch as usize],
            )
        }
        name => {
            let file = files("inference/requests")
                .find(|(file, _)| file.strip_suffix(".csv") == Some(name));
            let (_, bytes) = file.ok_or_else(|| row.error("requests", "there is no such table"))?;
            (name.into(), read_requests(bytes, name)?.requests().into())
        }
    };
    let layout = Layout {
        tp: count(row, "tp")?,
        pp: count(row, "pp")?,
        ep: 1,
    };
    for (name, ways) in [("tp", layout.tp), ("pp", layout.pp)] {
        label.extend((ways > 1).then(|| format!(" -{name}{ways}")));
    }
    let model = row.filled("model")?;
    let mut decoder = decoder(model).ok_or_else(|| row.error("model", "there is no such model"))?;
    let mut model = model.to_owned();
    let dtype = row.text("dtype");
    if !dtype.is_empty() {
        let kind = dtype
            .parse()
            .map_err(|problem: String| row.error("dtype", problem))?;
        decoder.precision.set_weights(kind);
        model = format!("{model}-{dtype}");
    }
    Ok(PublishedJob {
        origin: row.filled("origin")?.into(),
        model,
        decoder,
        gpu: row.filled("gpu")?.into(),
        layout,
        has_old_engine: row.text("engine") == "2024",
        label,
        requests,
        prefill_s: row.number("prefill_s")?,
        decode_step_s: row.number("decode_step_s")?,
        total_s: row
            .number("total_s")?
            .ok_or_else(|| row.error("total_s", "the cell is empty"))?,
    })
}
