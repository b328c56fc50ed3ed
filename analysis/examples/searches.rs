//! Keeps what `scripts/tune_programs.py` measured of each kernel, for the tests of the prior:
//!
//! ```sh
//! cargo run --example searches -- analysis/tests/fixtures/searches/h200 OUT/*
//! ```
//!
//! A line of `h200.jsonl.gz` then has a kernel's launch, a summary of its code under each register
//! limit, which needs `libnvrtc`, and its trials in the order made. `h200.profile.gz` has the kernels'
//! profiles. Neither holds any of the code itself.
//!
//! For more candidates, the H200's folders but rsbench's first had a second search:
//! `foresight tune tuning/codelets --seed 1 --time-limit 4 --search-time S`, with 3 to 20 s.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use flate2::Compression;
use flate2::write::GzEncoder;
use foresight_models::gpu::catalog;
use foresight_models::profile::Profile;
use foresight_runners::codelet::{self, Codelet};
use serde_json::{Value, json};

fn main() -> Result<(), Box<dyn Error>> {
    let mut paths = env::args_os().skip(1).map(PathBuf::from);
    let stem = paths.next().ok_or("usage: searches STEM FOLDER...")?;
    let file = fs::File::create(stem.with_extension("jsonl.gz"))?;
    let (mut lines, mut profile) = (
        GzEncoder::new(file, Compression::best()),
        Profile::default(),
    );
    for folder in paths {
        profile.append(Profile::open(&folder.join("profile.gz"))?);
        let journal = fs::read_to_string(folder.join("tuning/journal.jsonl"))?;
        let journal = journal.lines().skip(1).map(serde_json::from_str);
        let journal: Vec<Value> = journal.collect::<Result<_, _>>()?;
        for codelet in codelet::find(&folder.join("tuning/codelets"))? {
            writeln!(lines, "{}", search(&folder, &codelet, &journal)?)?;
        }
    }
    lines.finish()?;
    for launch in &mut profile.launches {
        launch.ptx = Default::default();
        launch.units.clear();
    }
    Ok(profile.save(&stem.with_extension("profile.gz"))?)
}

fn search(folder: &Path, codelet: &Codelet, journal: &[Value]) -> Result<Value, Box<dyn Error>> {
    let (launch, prefix) = (codelet.launch(), format!("{}: ", codelet.name()));
    let (mut trials, mut limits) = (Vec::new(), BTreeSet::new());
    for entry in journal {
        let label = entry["label"].as_str().unwrap_or_default();
        let is_trial = |what: &&str| !what.starts_with("a probe") && !what.contains(" against ");
        let Some(what) = label.strip_prefix(&prefix).filter(is_trial) else {
            continue;
        };
        // The original comes first, and names no setting.
        let named = HashMap::<_, _>::from_iter(what.split(' ').flat_map(|one| one.split_once('=')));
        let setting = |name: &str, own| named.get(name).map_or(own, |value| value.parse().ok());
        let sides = |name: &str, own: [u32; 3]| {
            [(0, ""), (1, "_y"), (2, "_z")]
                .map(|(axis, suffix)| setting(&format!("{name}{suffix}"), Some(own[axis])))
        };
        limits.insert(setting("registers", None));
        trials.push(json!([
            sides("blocks", launch.grid),
            sides("threads", launch.block),
            setting("shared_bytes", Some(launch.dynamic_shared_bytes)),
            setting("carve_out", launch.carve_out_percent),
            setting("registers", None),
            entry["verdict"]["times_ns"][0][0],
            entry["cost_s"].as_f64().map(|s| (s * 1e3).round() as u64),
        ]));
    }
    let gpu = catalog::get(journal[0]["gpu"].as_str().unwrap_or_default())?;
    let limits = Vec::from_iter(limits);
    let codes = codelet.limited_code(gpu.compute_capability, &limits);
    if codelet.has_ptx() && codes.len() < limits.len() {
        return Err(format!("{} does not compile: is libnvrtc there?", codelet.name()).into());
    }
    Ok(json!({
        "version": 1,
        "program": folder.file_name().unwrap_or_default().to_string_lossy(),
        "gpu": gpu.name,
        "kernel": launch.kernel,
        "codes": Vec::from_iter(codes),
        "trials": trials,
    }))
}
