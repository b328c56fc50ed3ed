//! Whole runs of vLLM: their timelines and profiles on the H200, and their times elsewhere.

use std::sync::LazyLock;

use foresight_files::sheet::{Row, Sheet, SheetError};
use foresight_models::gpu::{Gpu, catalog};
use foresight_models::model::Profiled;
use foresight_models::profile::Profile;
use foresight_models::timeline::Timeline;

use super::files;

const FOLDER: &str = "inference/runs";
const EMBEDDED: &str = "the tests read every embedded file";

/// The columns of a run's traced parts, less `_ns`: phases, classes of operations, and idle time.
/// A phase leaves out the time spent waiting for the host, which tracing lengthens.
pub const PARTS: [&str; 9] = [
    "prefill",
    "decode",
    "products",
    "attention",
    "norms",
    "other",
    "copies",
    "gaps",
    "host",
];

/// One workload's measured time on a card, or on some of its SMs.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MeasuredRun {
    /// Such as `Llama-3-8B-8x1024x32`.
    pub workload: String,
    /// A catalog name.
    pub gpu: String,
    /// The SMs of a partition.
    pub sm_count: Option<u32>,
    /// On the host's clock, with no profiler attached.
    pub total_ns: f64,
    /// The time of each of [`PARTS`] in another run, which was traced, less what tracing is known to add.
    pub parts_ns: [f64; PARTS.len()],
}

impl MeasuredRun {
    /// Whether it is on the whole of the [`source`].
    pub fn is_on_source(&self) -> bool {
        self.gpu == source().name && self.sm_count.is_none()
    }
}

fn file(name: &str) -> Option<&'static [u8]> {
    files(FOLDER)
        .find(|(file, _)| *file == name)
        .map(|(_, bytes)| bytes)
}

/// The card that the timelines and profiles were taken on.
pub fn source() -> &'static Gpu {
    catalog::get("h200").expect("it is in the catalog")
}

/// Every embedded time of a run.
pub fn measured() -> &'static [MeasuredRun] {
    static RUNS: LazyLock<Vec<MeasuredRun>> = LazyLock::new(|| {
        let sheet = Sheet::read(
            file("times.csv").expect(EMBEDDED),
            FOLDER,
            &["workload", "gpu"],
        )
        .expect(EMBEDDED);
        sheet
            .rows()
            .map(|row| run(&row?))
            .collect::<Result<_, _>>()
            .expect(EMBEDDED)
    });
    &RUNS
}

fn run(row: &Row) -> Result<MeasuredRun, SheetError> {
    let time = |part: &str| {
        let column = format!("{part}_ns");
        row.number(&column)?
            .ok_or_else(|| row.error(&column, "the cell is empty"))
    };
    let mut parts_ns = [0.0; PARTS.len()];
    for (ns, part) in parts_ns.iter_mut().zip(PARTS) {
        *ns = time(part)?;
    }
    Ok(MeasuredRun {
        workload: row.filled("workload")?.into(),
        gpu: row.filled("gpu")?.into(),
        sm_count: row.number("sm_count")?.map(|count| count as u32),
        total_ns: time("total")?,
        parts_ns,
    })
}

/// A workload's timeline on the [`source`], with its untraced time there. It is parsed at each call.
pub fn timeline(workload: &str) -> Option<Timeline> {
    let timeline = Timeline::read(file(&format!("{workload}.json.xz"))?, workload).expect(EMBEDDED);
    let own = (measured().iter()).find(|run| run.workload == workload && run.is_on_source());
    Some(timeline.with_untraced_ns(own.map(|run| run.total_ns)))
}

/// The profiles of a workload's launches on the [`source`].
pub fn launches<'a>(workload: &str) -> impl Iterator<Item = Profiled<'a>> {
    static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
        Profile::read(file("source.profile.xz").expect(EMBEDDED), FOLDER).expect(EMBEDDED)
    });
    let own = PROFILE
        .launches
        .iter()
        .filter(move |launch| launch.workload == workload);
    own.map(|launch| Profiled {
        launch,
        source: source(),
    })
}
