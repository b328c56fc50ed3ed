//! The embedded profiles.

use std::sync::LazyLock;

use foresight_models::gpu::{Clocks, Gpu, catalog};
use foresight_models::profile::Profile;

/// The set that NVIDIA profiled, under ncu's clock lock.
const LOCKED_SET: &str = "ncu-samples";

/// Launches of one set's workloads.
#[derive(Debug, Clone)]
pub struct RecordedProfile {
    /// The set of all its launches.
    pub set: String,
    /// The card that it was taken on.
    pub source: Gpu,
    /// Empty for the set's own profile from that card. A further one says here what tells it apart.
    pub tag: String,
    /// How the card's clock was governed, if that is known. Ours are at boost clocks.
    pub clocks: Option<Clocks>,
    /// Each launch names its workload.
    pub profile: Profile,
}

/// Every embedded profile, sorted by set and source.
pub fn profiles() -> &'static [RecordedProfile] {
    static PROFILES: LazyLock<Vec<RecordedProfile>> = LazyLock::new(|| {
        let files = super::files("profiles").filter(|(path, _)| path.ends_with(".profile.gz"));
        files
            .map(|(path, bytes)| read(path, bytes).expect("the tests read every embedded file"))
            .collect()
    });
    &PROFILES
}

/// One of them, by its path below `profiles/`, without the time that reading all takes.
pub(super) fn one(path: &str) -> RecordedProfile {
    let found = super::files("profiles").find(|(file, _)| *file == path);
    let profile = found.and_then(|(_, bytes)| read(path, bytes).ok());
    profile.expect("the tests read every embedded file")
}

fn read(path: &str, bytes: &[u8]) -> Result<RecordedProfile, Box<dyn std::error::Error>> {
    let (set, file) = path
        .split_once('/')
        .ok_or_else(|| format!("{path} is in no set's folder"))?;
    let name = file.trim_end_matches(".profile.gz");
    let (source, tag) = name.split_once('.').unwrap_or((name, ""));
    Ok(RecordedProfile {
        set: set.into(),
        source: catalog::get(source)?.clone(),
        tag: tag.into(),
        clocks: Some(if set == LOCKED_SET {
            Clocks::Base
        } else {
            Clocks::Boost
        }),
        profile: Profile::read(bytes, path)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_embedded_launch_names_its_workload_and_was_taken_on_its_files_gpu() {
        assert!(!profiles().is_empty());
        for RecordedProfile {
            set,
            source,
            profile,
            ..
        } in profiles()
        {
            assert!(
                profile
                    .launches
                    .iter()
                    .all(|launch| !launch.workload.is_empty()),
                "{set}"
            );
            assert!(
                profile
                    .devices
                    .iter()
                    .all(|device| source.device_names.contains(&device.name)),
                "{set}"
            );
        }
    }
}
