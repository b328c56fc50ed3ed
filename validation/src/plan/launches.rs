//! Finds the profiled launch that a time is of.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use foresight_models::profile::{Launch, Metric, demangle, function_name};
use foresight_workloads::recorded::{ALL_LAUNCHES, MeasuredTime};

use crate::Subject;

/// Launches of one kernel are alike if each figure agrees to within this factor. Spinning varies
/// the instructions a little, and a launch of a few microseconds varies its duration.
const ALIKE: [(Metric, f64); 4] = [
    (Metric::GridSize, 1.0),
    (Metric::BlockSize, 1.0),
    (Metric::WarpInstructions, 1.05),
    (Metric::DurationNs, 1.25),
];

/// Launches by set, workload and size.
#[derive(Default)]
pub(super) struct Index<'a>(HashMap<[&'a str; 3], BySource<'a>>);

/// By source GPU and tag, and then by profile.
type BySource<'a> = BTreeMap<([&'a str; 2], usize), Launches<'a>>;

/// One workload's launches at one size in one profile. An application's export has thousands.
#[derive(Default)]
struct Launches<'a> {
    all: Vec<Subject<'a>>,
    /// Those of every workload in the profile.
    among: &'a [Launch],
    by_signature: OnceCell<HashMap<String, Vec<usize>>>,
    by_function: OnceCell<HashMap<String, Vec<usize>>>,
}

impl<'a> Index<'a> {
    /// Adds a launch that is `among` those of the `profile`th profile.
    pub(super) fn add(&mut self, profile: usize, among: &'a [Launch], subject: Subject<'a>) {
        let sources = self
            .0
            .entry([subject.set, subject.workload(), subject.size()]);
        let launches = sources
            .or_default()
            .entry(([&subject.source.name, subject.tag], profile));
        let launches = launches.or_default();
        launches.among = among;
        launches.all.push(subject);
    }

    /// The launch that `time` is of, from the first profile of each source GPU that has it.
    /// The error is the launches that it fits, where those are unlike.
    pub(super) fn find(&self, time: &'a MeasuredTime) -> Result<Vec<Subject<'a>>, Vec<&'a Launch>> {
        let sources = self.0.get(&[&*time.set, &*time.workload, &*time.size]);
        let mut found: Vec<Subject> = Vec::new();
        for ((source, _), launches) in sources.into_iter().flatten() {
            if (found.last()).is_some_and(|last| [&*last.source.name, last.tag] == *source) {
                continue;
            }
            let mut fitting = launches.fitting(&time.kernel);
            // An operator may take more kernels in a further profile than in its set's own.
            if fitting.len() > 1 && !fitting[0].tag.is_empty() && time.kernel.is_empty() {
                fitting = launches.fitting(ALL_LAUNCHES);
            }
            if (fitting.iter()).any(|other| !are_alike(fitting[0].launch, other.launch)) {
                return Err(fitting.iter().map(|subject| subject.launch).collect());
            }
            found.extend(fitting.first().filter(|subject| subject.is_for(time)));
        }
        Ok(found)
    }
}

impl<'a> Launches<'a> {
    /// `kernel` is empty for any kernel, or a name, mangled, demangled or without its parameters.
    /// `#ID` after it picks one launch, and `*` is all of them as one.
    fn fitting(&self, kernel: &str) -> Vec<Subject<'a>> {
        if kernel == ALL_LAUNCHES {
            let ns = |one: &&Subject| one.launch.counters.get(Metric::DurationNs).unwrap_or(0.0);
            let longest = self.all.iter().max_by(|a, b| ns(a).total_cmp(&ns(b)));
            return Vec::from_iter(longest.map(|&longest| Subject {
                program_among: Some(self.among),
                ..longest
            }));
        }
        if let Some((name, id)) = kernel.rsplit_once('#')
            && let Ok(id) = id.parse::<u64>()
        {
            let mut launches = self.fitting(name.trim_end_matches(['#', ' ']));
            launches.retain(|subject| subject.launch.id == id);
            return launches;
        }
        if kernel.is_empty() {
            return self.all.clone();
        }
        let by = |name: fn(&str) -> String| {
            let mut places: HashMap<_, Vec<_>> = HashMap::new();
            for (place, subject) in self.all.iter().enumerate() {
                let name = name(&subject.launch.kernel);
                places.entry(name).or_default().push(place);
            }
            places
        };
        let by_signature = self.by_signature.get_or_init(|| by(demangle));
        let places = (by_signature.get(&demangle(kernel))).or_else(|| {
            self.by_function
                .get_or_init(|| by(function_name))
                .get(kernel)
        });
        let places = places.into_iter().flatten();
        places.map(|&place| self.all[place]).collect()
    }
}

fn are_alike(a: &Launch, b: &Launch) -> bool {
    let agrees = |(metric, factor)| {
        let both = a.counters.get(metric).zip(b.counters.get(metric));
        both.is_none_or(|(a, b)| a.max(b) <= factor * a.min(b))
    };
    a.kernel == b.kernel && ALIKE.into_iter().all(agrees)
}

/// The first few of `launches`, each as a time would name it and with what tells it apart.
pub(super) fn choices(launches: &[&Launch]) -> String {
    const MAX_LISTED: usize = 5;
    let describe = |launch: &&Launch| {
        let [grid, block, _, ns] = ALIKE.map(|(m, _)| launch.counters.get(m).unwrap_or_default());
        let (kernel, id) = (&launch.kernel, launch.id);
        format!("`{kernel}#{id}` ({grid} blocks of {block} threads, {ns} ns)")
    };
    let mut listed: Vec<_> = launches.iter().take(MAX_LISTED).map(describe).collect();
    if launches.len() > MAX_LISTED {
        listed.push(format!("and {} more", launches.len() - MAX_LISTED));
    }
    listed.join(", ")
}
