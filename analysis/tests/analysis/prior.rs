//! ForeSight as a prior, against a published search of block shapes. `--nocapture` shows the figures.

use std::collections::HashMap;
use std::fs;
use std::num::NonZeroUsize;

use foresight_analysis::tune::{Cache, Outcome, Search, Space};
use foresight_models::correlation::spearman;
use foresight_models::foresight::{ForeSight, Shape, Variant};
use foresight_models::gpu::{Clocks, catalog};
use foresight_models::model::{Evidence, Target};
use foresight_workloads::recorded;
use statrs::statistics::{Data, Median, Statistics};

const AXES: [&str; 2] = ["block_size_x", "block_size_y"];
/// The hub launches a thread for each sample and dispersion measure.
const PROBLEM: [u32; 2] = [25_000, 2048];

fn shape<'a>(settings: impl Iterator<Item = (&'a str, &'a str)>) -> Shape<'static> {
    let settings = HashMap::<_, _>::from_iter(settings);
    let [x, y] = AXES.map(|axis| settings[axis].parse().unwrap());
    let blocks = u64::from(PROBLEM[0].div_ceil(x)) * u64::from(PROBLEM[1].div_ceil(y));
    Shape::new(blocks, [x, y, 1])
}

fn evaluations(mut search: Search, times_ms: &[f64]) -> f64 {
    let near_ms = 1.02 * Statistics::min(times_ms);
    for budget in 1.. {
        search.run(budget, NonZeroUsize::MIN, |one| {
            vec![Outcome::TimeMs(times_ms[one[0]])]
        });
        if search.best().unwrap().1 <= near_ms {
            break;
        }
    }
    search.trials().len() as f64
}

#[test]
#[ignore = "needs FORESIGHT_SHARED"]
fn measured_spaces_of_block_shapes_are_ranked_as_documented() {
    let folder = std::env::var("FORESIGHT_SHARED").unwrap();
    let cache =
        Cache::open(format!("{folder}/tuning/dedispersion-a6000.json.gz").as_ref()).unwrap();
    let listed = fs::read_to_string(format!("{folder}/unfitted/times.csv")).unwrap();
    let profiled = recorded::profiles()
        .iter()
        .find(|one| one.set == "autotune")
        .unwrap();
    let model = ForeSight::new(Variant::Full);
    let target = Target::new(catalog::get("rtxa6000").unwrap(), Clocks::Boost);

    let mut figures = Vec::new();
    for row in listed.lines().filter(|row| row.contains(",rtxa6000,")) {
        let cells = Vec::from_iter(row.split(','));
        let defines =
            HashMap::<_, _>::from_iter(cells[8].split(' ').flat_map(|one| one.split_once('=')));
        let is_sibling = |&candidate: &usize| {
            let mut settings = cache.space.settings(candidate);
            settings.all(|(name, value)| AXES.contains(&name) || defines[name] == value)
        };
        let timed = |candidate: usize| Some((candidate, cache.outcomes[candidate].time_ms()?));
        let (siblings, times_ms): (Vec<_>, Vec<_>) = (0..cache.space.size())
            .filter(is_sibling)
            .filter_map(timed)
            .unzip();
        let shapes = Vec::from_iter(siblings.iter().map(|&one| shape(cache.space.settings(one))));

        let launch = profiled
            .profile
            .launches
            .iter()
            .find(|one| one.workload == cells[1])
            .unwrap();
        let evidence = Evidence::from_profile(launch, &profiled.source);
        let reshaped_ns = model
            .reshaped_ns(&evidence, shape(defines.into_iter()), target)
            .unwrap();
        let predicted = Vec::from_iter(
            shapes
                .iter()
                .map(|one| reshaped_ns(one).unwrap_or(f64::MAX)),
        );
        let correlation = spearman(&predicted, &times_ms).unwrap();

        let rows = shapes
            .iter()
            .map(|one| vec![one.block[0].to_string(), one.block[1].to_string()]);
        let space = Space::new(&AXES.map(String::from), &Vec::from_iter(rows)).unwrap();
        let needed = |has_prior: bool| {
            let prior = |one: usize| Some(predicted[one]).filter(|_| has_prior);
            let seeded = |seed| evaluations(Search::new(&space, seed).with_prior(prior), &times_ms);
            (0..20).map(seeded).mean()
        };
        figures.push([correlation, needed(true), needed(false)]);
        println!(
            "{}: {} shapes, {:.2?}",
            cells[1],
            shapes.len(),
            figures.last()
        );
    }
    let [correlation, with, without] = [0, 1, 2]
        .map(|column| Data::new(Vec::from_iter(figures.iter().map(|row| row[column]))).median());
    println!(
        "median rank correlation {correlation:.2}; evaluations {with:.1} with the prior, {without:.1} without"
    );
    assert!(figures.len() == 12 && correlation > 0.4 && with < without);
}
