//! Records one model's results on the traced launches, for `workloads/data/simulations/`.
//!
//! ```text
//! record_simulations TRACES OUT MODEL TARGETS [SET[/WORKLOAD[/SIZE]]]...
//! ```
//!
//! `TRACES` is a folder with `launches.csv` and traces. `TARGETS` is `cards` for each whole card on
//! which a launch has been timed, `partitions` for each partition, or `GPU[:CONFIG]`. With
//! `SAMPLE_WARPS` set, samples of the traces are taken. Other launches and targets keep their
//! earlier results. `scripts/record-simulations.sh` runs this for each model.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use foresight_files::atomic;
use foresight_models::gpu::{Clocks, Gpu, catalog};
use foresight_models::model::{Evidence, Model, Refusal, Target};
use foresight_models::registry;
use foresight_models::trace::Trace;
use foresight_runners::process::own_cpu_time;
use foresight_runners::simulator::{Options, Simulation, Simulator, SimulatorError};
use foresight_workloads::recorded::{self, Config, Simulated, SimulatedTime, TracedLaunch};

type Failure = Box<dyn Error>;

/// Our own models are called again and again for this long, to time them.
const TIMING: Duration = Duration::from_millis(20);

fn main() -> Result<(), Failure> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [traces, out, model, targets, chosen @ ..] = &args[..] else {
        return Err("usage: TRACES OUT MODEL TARGETS [SET[/WORKLOAD[/SIZE]]]...".into());
    };
    let table = Path::new(traces).join(recorded::TRACES_TABLE);
    let mut launches = TracedLaunch::read(File::open(&table)?, &table.display().to_string())?;
    launches.retain(|launch| {
        let path = format!("{}/{}/{}/", launch.set, launch.workload, launch.size);
        chosen.is_empty() || (chosen.iter()).any(|name| path.starts_with(&format!("{name}/")))
    });
    let mut work = Vec::new();
    for launch in launches {
        let mut trace = Trace::from_file(table.with_file_name(&launch.file));
        if let Ok(warps) = std::env::var("SAMPLE_WARPS") {
            trace = trace.sampled(warps.parse()?)?;
        }
        work.push((places(&launch, targets)?, launch, trace));
    }

    let recorder = Recorder::new(model)?;
    if let Recorder::Outside(simulator) = &recorder {
        let all = (work.iter())
            .map(|(places, _, trace)| (trace, places.iter().map(Place::target).collect()));
        simulator.simulate_all(&all.collect::<Vec<_>>())?;
    }
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (places, launch, trace) in &work {
        for place in places {
            let name = format!("{}:{}", place.gpu.name, place.config).replace([':', '='], "-");
            let file = files.entry(name.trim_end_matches('-').to_owned() + ".csv");
            file.or_default()
                .extend(recorder.record(launch, trace, place)?);
        }
    }
    let folder = Path::new(out).join(model);
    fs::create_dir_all(&folder)?;
    files.retain(|_, results| !results.is_empty());
    (files.into_iter()).try_for_each(|(name, results)| update(&folder.join(name), results))
}

/// Where a launch is to be predicted.
struct Place {
    gpu: Gpu,
    config: Config,
    clocks: Clocks,
}

impl Place {
    fn target(&self) -> Target<'_> {
        Target::new(&self.gpu, self.clocks)
    }
}

fn places(launch: &TracedLaunch, targets: &str) -> Result<Vec<Place>, Failure> {
    let mut named = Vec::new();
    if let "cards" | "partitions" = targets {
        for t in recorded::times() {
            let place = (&*t.gpu, t.config.clone(), t.clocks.predicted_at());
            if launch.is([&t.set, &t.workload, &t.kernel, &t.size])
                && t.config.settings().is_empty() == (targets == "cards")
                && !named.contains(&place)
            {
                named.push(place);
            }
        }
    } else {
        let (gpu, config) = targets.split_once(':').unwrap_or((targets, ""));
        named.push((gpu, config.parse()?, Clocks::Boost));
    }
    let place = |(gpu, config, clocks): (&str, Config, _)| {
        Ok(Place {
            gpu: catalog::get(gpu)?.with(config.settings())?,
            config,
            clocks,
        })
    };
    named.into_iter().map(place).collect()
}

/// Puts `results` in `file`, in place of the earlier ones of their launches.
fn update(file: &Path, mut results: Vec<Simulated>) -> Result<(), Failure> {
    match File::open(file) {
        Ok(earlier) => results.extend(Simulated::read(earlier, &file.display().to_string())?),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error.into()),
    }
    let key = |r: &Simulated| (r.set.clone(), r.workload.clone(), r.size.clone(), r.clocks);
    results.sort_by_cached_key(key);
    results.dedup_by_key(|result| key(result));
    Ok(atomic::write(file, |out| Simulated::write(&results, out))?)
}

enum Recorder {
    Outside(Box<Simulator>),
    Own(&'static dyn Model),
}

impl Recorder {
    fn new(model: &str) -> Result<Self, Failure> {
        let mut options = Options::default();
        options.progress = Some(|message| eprintln!("{message}"));
        match Simulator::TOOLS.iter().find(|tool| tool.name() == model) {
            Some(&tool) => Ok(Self::Outside(Box::new(Simulator::find(tool, options)?))),
            None if cfg!(debug_assertions) => Err("time our models with --release".into()),
            None => Ok(Self::Own(registry::by_name(model).ok_or("no such model")?)),
        }
    }

    /// The model's time or its reason for giving none; nothing if it has no input.
    fn record(
        &self,
        launch: &TracedLaunch,
        trace: &Trace,
        place: &Place,
    ) -> Result<Option<Simulated>, Failure> {
        let target = place.target();
        let (model, result, build, configuration) = match self {
            Self::Own(model) => {
                let result = match timed(*model, &launch.evidence(trace), &target) {
                    Err(Refusal::NoInput(_)) => return Ok(None),
                    result => result.map_err(|refusal| refusal.to_string()),
                };
                let build = format!("foresight {}", env!("CARGO_PKG_VERSION"));
                (model.name(), result, build, String::new())
            }
            Self::Outside(simulator) => {
                let loaded = simulator.load(trace)?;
                let (result, mut build) = simulated(loaded.simulate(&target))?;
                if simulator.name() == "gcom" {
                    // It prints no revision.
                    build = std::env::var("FORESIGHT_GCOM_REVISION")?;
                }
                let origin = loaded.configuration(&target).origin;
                (simulator.name(), result, build, origin)
            }
        };
        Ok(Some(Simulated {
            model: model.into(),
            set: launch.set.clone(),
            workload: launch.workload.clone(),
            size: launch.size.clone(),
            gpu: place.gpu.name.clone(),
            config: place.config.clone(),
            clocks: place.clocks,
            // A path means nothing on another machine.
            result: result.map_err(|why| why.replace(trace.name(), &launch.file)),
            build,
            configuration,
            machine: processor(),
        }))
    }
}

/// A simulator's result, and its revision.
fn simulated(
    simulation: Result<Simulation, SimulatorError>,
) -> Result<(Result<SimulatedTime, String>, String), Failure> {
    use SimulatorError::{Failed, Sample, Unsupported};
    let simulation = match simulation {
        Ok(simulation) => simulation,
        Err(why @ (Unsupported(_) | Failed(_) | Sample(_))) => {
            let why = why.to_string().split("; see ").take(1).collect();
            return Ok((Err(why), String::new()));
        }
        Err(error) => return Err(error.into()),
    };
    let cpu_ns = simulation.usage.cpu.as_nanos() as f64;
    let time = SimulatedTime {
        time_ns: simulation.time_ns,
        note: simulation.prediction().note().unwrap_or_default(),
        bottleneck: String::new(),
        counters: simulation.counters,
        model_ns: cpu_ns,
        further_ns: cpu_ns,
        peak_memory_bytes: Some(simulation.usage.peak_memory_bytes as f64),
    };
    Ok((Ok(time), simulation.build))
}

fn timed(
    model: &dyn Model,
    evidence: &Evidence,
    target: &Target,
) -> Result<SimulatedTime, Refusal> {
    let (_, model_ns) = cpu_ns(|| model.prepare(black_box(evidence))?.predict(target));
    let predictor = model.prepare(evidence)?;
    let (prediction, further_ns) = cpu_ns(|| predictor.predict(black_box(target)));
    let prediction = prediction?;
    Ok(SimulatedTime {
        time_ns: prediction.time_ns,
        note: prediction.note().unwrap_or_default(),
        bottleneck: prediction.bottleneck.into(),
        counters: predictor.counters(target),
        model_ns,
        further_ns,
        ..SimulatedTime::default()
    })
}

/// The result of `work` and its mean CPU time, from a batch that is long enough to time.
fn cpu_ns<T>(work: impl Fn() -> T) -> (T, f64) {
    let mut calls = 1_u32;
    loop {
        let start = own_cpu_time();
        (1..calls).for_each(|_| drop(black_box(work())));
        let result = work();
        let spent = own_cpu_time() - start;
        if spent >= TIMING {
            return (result, spent.as_nanos() as f64 / f64::from(calls));
        }
        calls *= 4;
    }
}

fn processor() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = cpus.lines().find(|line| line.starts_with("model name"));
    let name = name.and_then(|line| line.split_once(':'));
    name.map_or("unknown", |(_, name)| name.trim()).into()
}
