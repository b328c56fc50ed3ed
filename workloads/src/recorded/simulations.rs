//! Traced launches, and what the models made of them on one machine.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::LazyLock;

use foresight_files::sheet::csv_cell;
use foresight_files::sheet::{Row, Sheet, SheetError};
use foresight_models::counters::Counters;
use foresight_models::gpu::Clocks;
use foresight_models::model::Evidence;
use foresight_models::trace::Trace;

use super::{
    Config, FULL_SIZE, counter_cells, counter_columns, files, profiles, program_of, read_counters,
};

/// The format of both tables. It stands in every row.
const FORMAT_VERSION: u32 = 2;
/// The table of launches, beside their traces.
pub const TRACES_TABLE: &str = "launches.csv";

/// A launch that Accel-Sim's tracer has recorded.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TracedLaunch {
    /// The workload's set.
    pub set: String,
    /// The workload's name.
    pub workload: String,
    /// The traced kernel's name. Empty stands for the workload's only kernel.
    pub kernel: String,
    /// The workload's size.
    pub size: String,
    /// Whether the trace is a sample of the launch.
    pub is_sample: bool,
    /// The length of the trace.
    pub warp_instructions: u64,
    /// What tracing it took, on the machine of `card`, if that was timed.
    pub collection_ns: Option<f64>,
    /// The driver's name for the card that it was traced on.
    pub card: String,
    /// The trace's name, in the table's folder.
    pub file: String,
}

impl TracedLaunch {
    /// Whether this is the launch of that set, workload, kernel and size.
    pub fn is(&self, [set, workload, kernel, size]: [&str; 4]) -> bool {
        [set, workload, size] == [&self.set, &self.workload, &self.size]
            && (kernel == self.kernel || kernel.is_empty() || self.kernel.is_empty())
    }

    /// The trace itself, if it is embedded.
    pub fn trace(&self) -> Option<&'static Trace> {
        static TRACES: LazyLock<BTreeMap<&str, Trace>> = LazyLock::new(|| {
            files("traces")
                .map(|(name, bytes)| (name, Trace::from_bytes(name, bytes)))
                .collect()
        });
        TRACES.get(&*self.file)
    }

    /// What a model is shown: `trace`, and the launch's first embedded profile if it has one.
    pub fn evidence<'a>(&'a self, trace: &'a Trace) -> Evidence<'a> {
        let mut of_set = profiles()
            .iter()
            .filter(|recorded| recorded.set == self.set);
        let profiled = of_set.find_map(|recorded| {
            let found = recorded.profile.launches.iter().find(|launch| {
                let size = Some(&*launch.size).filter(|size| !size.is_empty());
                self.is([
                    &self.set,
                    &launch.workload,
                    &launch.kernel,
                    size.unwrap_or(FULL_SIZE),
                ])
            })?;
            Some(Evidence::from_profile(found, &recorded.source))
        });
        let mut evidence = profiled.unwrap_or_default();
        evidence.trace = Some(trace);
        evidence.held_out_program = Some(program_of(&self.set, &self.workload));
        evidence
    }

    /// Reads a table of launches. `name` is the file's name in messages.
    ///
    /// # Errors
    /// Names the line and column of the first value that cannot be read.
    pub fn read(reader: impl Read, name: &str) -> Result<Vec<Self>, SheetError> {
        read(reader, name, &["workload", "size", "file"], |row| {
            Ok(Self {
                set: row.filled("set")?.into(),
                workload: row.filled("workload")?.into(),
                kernel: row.text("kernel").into(),
                size: row.filled("size")?.into(),
                is_sample: row.number("sample_warps")?.is_some(),
                warp_instructions: row.parse_or_default("warp_instructions")?,
                collection_ns: row.number("collection_ns")?,
                card: row.text("card").into(),
                file: row.filled("file")?.into(),
            })
        })
    }
}

/// One model's answer for one traced launch on one configuration.
#[derive(Debug, Clone, PartialEq)]
pub struct Simulated {
    /// The simulator.
    pub model: String,
    /// The traced workload's set.
    pub set: String,
    /// Its name.
    pub workload: String,
    /// Its size.
    pub size: String,
    /// A catalog name.
    pub gpu: String,
    /// What was changed of that GPU.
    pub config: Config,
    /// The clocks that were simulated.
    pub clocks: Clocks,
    /// Or why there is none.
    pub result: Result<SimulatedTime, String>,
    /// The model's revision.
    pub build: String,
    /// Whose configuration a simulator was given.
    pub configuration: String,
    /// The processor that the cost was taken on. Only costs from one machine compare.
    pub machine: String,
}

/// A predicted time and its cost.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SimulatedTime {
    /// The launch's simulated duration.
    pub time_ns: f64,
    /// The unit that limits it, if the model says.
    pub bottleneck: String,
    /// Whether the trace was sampled or adapted.
    pub note: String,
    /// Those that the model gives.
    pub counters: Counters,
    /// The CPU time of the launch's first prediction.
    pub model_ns: f64,
    /// The CPU time for one more configuration. A simulator starts afresh, so it is the same.
    pub further_ns: f64,
    /// Known for a model that runs as a process of its own.
    pub peak_memory_bytes: Option<f64>,
}

type Cell = fn(&Simulated) -> String;

const COLUMNS: [(&str, Cell); 18] = [
    ("version", |_| FORMAT_VERSION.to_string()),
    ("model", |s| s.model.clone()),
    ("set", |s| s.set.clone()),
    ("workload", |s| s.workload.clone()),
    ("size", |s| s.size.clone()),
    ("gpu", |s| s.gpu.clone()),
    ("config", |s| s.config.to_string()),
    ("clocks", |s| s.clocks.to_string()),
    ("time_ns", |s| s.whole(|t| Some(t.time_ns))),
    ("model_ns", |s| s.whole(|t| Some(t.model_ns))),
    ("further_ns", |s| s.whole(|t| Some(t.further_ns))),
    ("peak_memory_bytes", |s| s.whole(|t| t.peak_memory_bytes)),
    ("bottleneck", |s| {
        s.result.clone().unwrap_or_default().bottleneck
    }),
    ("note", |s| s.result.clone().unwrap_or_default().note),
    ("failure", |s| s.result.clone().err().unwrap_or_default()),
    ("build", |s| s.build.clone()),
    ("configuration", |s| s.configuration.clone()),
    ("machine", |s| s.machine.clone()),
];

impl Simulated {
    /// Whether this is about `launch`.
    pub fn is_of(&self, launch: &TracedLaunch) -> bool {
        (&self.set, &self.workload, &self.size) == (&launch.set, &launch.workload, &launch.size)
    }

    /// Whether this and `other` are of one launch on one target.
    pub fn is_beside(&self, other: &Self) -> bool {
        (&self.workload, &self.size, &self.set) == (&other.workload, &other.size, &other.set)
            && (&self.gpu, &self.config, self.clocks) == (&other.gpu, &other.config, other.clocks)
    }

    fn whole(&self, figure: fn(&SimulatedTime) -> Option<f64>) -> String {
        let figure = self.result.as_ref().ok().and_then(figure);
        figure.map(|x| format!("{x:.0}")).unwrap_or_default()
    }

    /// Writes results as CSV.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write(results: &[Self], out: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let names = COLUMNS.iter().map(|(name, _)| *name);
        csv.write_record(names.chain(counter_columns()))?;
        for result in results {
            let cells = COLUMNS.map(|(_, cell)| csv_cell(&cell(result)).into_owned());
            let time = result.result.clone().unwrap_or_default();
            csv.write_record(cells.into_iter().chain(counter_cells(&time.counters)))?;
        }
        csv.flush()
    }

    /// Reads what [`write`](Self::write) wrote. `name` is the file's name in messages.
    ///
    /// # Errors
    /// Names the line and column of the first value that cannot be read.
    pub fn read(reader: impl Read, name: &str) -> Result<Vec<Self>, SheetError> {
        read(reader, name, &["model", "workload", "gpu"], |row| {
            Ok(Self {
                model: row.filled("model")?.into(),
                set: row.filled("set")?.into(),
                workload: row.filled("workload")?.into(),
                size: row.filled("size")?.into(),
                gpu: row.filled("gpu")?.into(),
                config: row.parse_or_default("config")?,
                clocks: row.parse_or_default("clocks")?,
                result: match row.text("failure") {
                    "" => Ok(time(row)?),
                    failure => Err(failure.into()),
                },
                build: row.text("build").into(),
                configuration: row.text("configuration").into(),
                machine: row.text("machine").into(),
            })
        })
    }
}

fn time(row: &Row) -> Result<SimulatedTime, SheetError> {
    Ok(SimulatedTime {
        time_ns: positive(row, "time_ns")?,
        bottleneck: row.text("bottleneck").into(),
        note: row.text("note").into(),
        counters: read_counters(row, "")?,
        model_ns: positive(row, "model_ns")?,
        further_ns: positive(row, "further_ns")?,
        peak_memory_bytes: row.number("peak_memory_bytes")?,
    })
}

fn positive(row: &Row, column: &str) -> Result<f64, SheetError> {
    let number = row.number(column)?.filter(|&number| number > 0.0);
    number.ok_or_else(|| row.error(column, "give a time above 0"))
}

fn read<T>(
    reader: impl Read,
    name: &str,
    required: &[&str],
    parse: impl Fn(&Row) -> Result<T, SheetError>,
) -> Result<Vec<T>, SheetError> {
    let checked = |row: Row| match row.parse_or_default::<u32>("version")? {
        ..=FORMAT_VERSION => parse(&row),
        later => Err(row.error(
            "version",
            format!("this foresight reads up to version {FORMAT_VERSION}, not {later}: upgrade it"),
        )),
    };
    let sheet = Sheet::read(reader, name, required)?;
    sheet.rows().map(|row| checked(row?)).collect()
}

/// Every launch that has been traced.
pub fn traces() -> &'static [TracedLaunch] {
    static LAUNCHES: LazyLock<Vec<TracedLaunch>> = LazyLock::new(|| {
        files("traces")
            .filter(|(name, _)| *name == TRACES_TABLE)
            .flat_map(|(name, bytes)| TracedLaunch::read(bytes, name).expect("the tests read it"))
            .collect()
    });
    &LAUNCHES
}

/// Every recorded result: those of the simulators, and those of our own models on the same machine.
pub fn simulations() -> &'static [Simulated] {
    static RESULTS: LazyLock<Vec<Simulated>> = LazyLock::new(|| results("simulations"));
    &RESULTS
}

/// A model's results on a whole trace and on a sample of it, for each launch and GPU that has both.
pub fn sampling_checks() -> Vec<[Simulated; 2]> {
    let sampled = results("sampling/sampled");
    let pair = |whole: Simulated| {
        let is_same = |other: &&Simulated| other.model == whole.model && other.is_beside(&whole);
        let sampled = sampled.iter().find(is_same)?.clone();
        Some([whole, sampled])
    };
    results("sampling/whole")
        .into_iter()
        .filter_map(pair)
        .collect()
}

fn results(folder: &str) -> Vec<Simulated> {
    let read = |(name, bytes)| Simulated::read(bytes, name).expect("the tests read it");
    files(folder).flat_map(read).collect()
}
