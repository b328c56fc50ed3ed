//! The search and the prior, against the candidates' times in the manual's ten programs.
//! `--nocapture` shows the figures. `examples/searches.rs` writes the times, and the H200's profiles.

use std::collections::BTreeMap;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use foresight_models::gpu::catalog;
use foresight_models::profile::{Code, Profile};
use foresight_runners::codelet::source_name;
use serde::Deserialize;
use statrs::statistics::{Data, Median, Statistics};

use super::candidates::space_of;
use super::evaluation::LaunchSettings;
use super::prior::Prior;
use super::run::NEAR_BEST;
use crate::tune::{Outcome, Search, Trial};

const SEEDS: u64 = 20;

#[derive(Deserialize)]
struct Kernel {
    version: u32,
    program: String,
    gpu: String,
    kernel: String,
    codes: Vec<(Option<u32>, Code)>,
    /// The original, and then the search's.
    trials: Vec<Measured>,
}

#[derive(Deserialize)]
struct Measured {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    carve_out_percent: Option<u32>,
    max_registers: Option<u32>,
    time_ns: Option<f64>,
    cost_ms: f64,
}

impl Measured {
    fn launch(&self) -> LaunchSettings {
        LaunchSettings {
            grid: self.grid,
            block: self.block,
            dynamic_shared_bytes: self.dynamic_shared_bytes,
            carve_out_percent: self.carve_out_percent,
            max_registers: self.max_registers,
        }
    }

    fn outcome(&self) -> Outcome {
        let failed = Outcome::Failed(String::new());
        (self.time_ns).map_or(failed, |ns| Outcome::TimeMs(ns / 1e6))
    }
}

impl Kernel {
    fn is_near_best(&self, candidate: usize) -> bool {
        let best_ns = Statistics::min(self.trials.iter().filter_map(|one| one.time_ns));
        (self.trials[candidate].time_ns).is_some_and(|ns| ns <= NEAR_BEST * best_ns)
    }

    /// What the search measured until it had a launch near the best, which may be the original.
    fn until_near_best(&self) -> &[Measured] {
        let last = (0..self.trials.len()).find(|&one| self.is_near_best(one));
        &self.trials[1..=last.unwrap()]
    }

    /// The evaluations of a new search among the measured candidates.
    fn evaluations(&self, mut search: Search) -> f64 {
        while !(search.trials().last()).is_some_and(|last| self.is_near_best(last.candidate)) {
            search.run(search.trials().len() + 1, NonZeroUsize::MIN, |one| {
                vec![self.trials[one[0]].outcome()]
            });
        }
        search.trials().len() as f64
    }

    /// The rank correlation, and the mean evaluations with the prior and without.
    fn score(&self, profile: &Profile) -> Option<[f64; 3]> {
        let launches = Vec::from_iter(self.trials.iter().map(Measured::launch));
        let codes = || BTreeMap::from_iter(self.codes.clone());
        let gpu = catalog::get(&self.gpu).unwrap();
        let prior = Prior::predict(&self.kernel, &launches[0], &launches, codes, profile, gpu)?;
        let outcomes = self.trials.iter().map(Measured::outcome).enumerate();
        let trials = outcomes.map(|(candidate, outcome)| Trial { candidate, outcome });
        let space = space_of(&launches).unwrap();
        let plain = || (0..SEEDS).map(|seed| Search::new(&space, seed));
        let informed = plain().map(|search| search.with_prior(|one| prior.time_ns(one)));
        Some([
            (prior.rank_correlation(&Vec::from_iter(trials))).unwrap_or(0.0),
            informed.map(|search| self.evaluations(search)).mean(),
            plain().map(|search| self.evaluations(search)).mean(),
        ])
    }
}

fn fixture(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/searches");
    folder.join(name)
}

fn kernels(gpu: &str) -> Vec<Kernel> {
    let lines = GzDecoder::new(File::open(fixture(&format!("{gpu}.jsonl.gz"))).unwrap());
    let kernels = serde_json::Deserializer::from_reader(lines).into_iter();
    let kernels: Vec<Kernel> = kernels.collect::<Result<_, _>>().unwrap();
    assert!(kernels.iter().all(|one| one.version == 1));
    kernels
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    Data::new(Vec::from_iter(values)).median()
}

#[test]
fn without_a_prior_most_searches_come_near_their_best_among_the_random_candidates() {
    let kernels = kernels("h100");
    let seconds = |trials: &[Measured]| trials.iter().map(|one| one.cost_ms / 1e3).sum::<f64>();
    let mut needed = Vec::new();
    for kernel in &kernels {
        let (near, all) = (kernel.until_near_best(), &kernel.trials[1..]);
        println!(
            "{} {}: {} of {} evaluations, {:.2} of {:.2} s",
            kernel.program,
            source_name(&kernel.kernel),
            near.len(),
            all.len(),
            seconds(near).abs(),
            seconds(all)
        );
        needed.extend((!near.is_empty()).then_some(near));
    }
    let counts = || needed.iter().map(|near| near.len() as f64);
    let times_s = || needed.iter().map(|near| seconds(near));
    println!(
        "{} of {} kernels are over 2% from their best. Evaluations: median {}, most {}. Seconds: median {:.2}, {:.1} in all",
        needed.len(),
        kernels.len(),
        median(counts()),
        Statistics::max(counts()),
        median(times_s()),
        times_s().sum::<f64>()
    );
    assert!(median(counts()) <= 16.0);
}

/// Prints the scores' medians and means, and gives the medians.
fn summarise(name: &str, scores: &[[f64; 3]]) -> [f64; 3] {
    let column = |at: usize| scores.iter().map(move |one| one[at]);
    let medians = [0, 1, 2].map(|at| median(column(at)));
    let means = [0, 1, 2].map(|at| column(at).mean());
    println!(
        "{name}, {} kernels. Rank correlation, and evaluations with the prior and without: medians {medians:.2?}, means {means:.2?}",
        scores.len()
    );
    medians
}

#[test]
fn profiles_from_the_h200_rank_the_candidates_of_both_cards_and_halve_the_median_search() {
    let profile = Profile::open(&fixture("h200.profile.gz")).unwrap();
    for gpu in ["h200", "h100"] {
        let (mut scores, mut to_gain) = (Vec::new(), Vec::new());
        for kernel in kernels(gpu) {
            let score = kernel.score(&profile).unwrap();
            let (name, count) = (source_name(&kernel.kernel), kernel.trials.len());
            println!("{} {name}: {count} launches, {score:.2?}", kernel.program);
            assert!(kernel.program != "minisweep" || score[0] > 0.5);
            scores.push(score);
            to_gain.extend((!kernel.is_near_best(0)).then_some(score));
        }
        summarise(&format!("{gpu}, over 2% from their best"), &to_gain);
        let [correlation, with, without] = summarise(gpu, &scores);
        assert!(correlation > 0.6 && with <= without / 2.0);
    }
}
