//! The profile file format.

use std::fs;

use foresight_models::profile::{Class, Metric, Profile, Smaller};

const V1: &str = include_str!("fixtures/v1.profile");

fn read(text: &str) -> Result<Profile, String> {
    Profile::read(text.as_bytes(), "run.profile").map_err(|error| error.to_string())
}

#[test]
fn a_version_1_file_is_read_in_full() {
    let profile = read(V1).unwrap();
    assert_eq!(profile.collector, "example");
    assert_eq!(profile.devices[0].memory_bus_bits, Some(5120));
    assert_eq!(profile.devices[0].sm_places[1].smid, 1);
    let [scale, fill] = profile.launches.as_slice() else {
        panic!("expected two launches");
    };
    assert_eq!((&*scale.workload, &*scale.size), ("scale", "full"));
    assert_eq!(scale.counters.get(Metric::SmCyclesActive), Some(7500.5));
    assert_eq!(
        scale.counters.iter().last(),
        Some(("example__unknown.sum", 3.0))
    );
    assert_eq!(scale.units["sm__cycles_active"], [7000.0, 8001.0]);
    assert_eq!(scale.collection_ns, Some(8e8));
    assert_eq!(
        (fill.id, &*fill.kernel),
        (7, "void fill<float, 4>(float *)")
    );
}

#[test]
fn a_version_2_file_keeps_its_probes_and_code_when_it_is_saved() {
    let profile = read(include_str!("fixtures/v2.profile")).unwrap();
    let launch = &profile.launches[0];
    assert_eq!(
        Vec::from_iter(
            launch
                .probes
                .iter()
                .map(|probe| (probe.smaller, probe.dram_read_bytes))
        ),
        [
            (Smaller::SmCount(1), None),
            (Smaller::WarpsPerSm(32), None),
            (Smaller::CarveOutBytes(135_168), Some(2048.0)),
            (Smaller::L2Bytes(19_660_800), Some(3072.0)),
        ]
    );
    let code = &launch.code[0];
    assert_eq!(
        (
            code.registers,
            code.stack_bytes,
            code.mix[&Class::LocalLoad]
        ),
        (40, 16, 2.0)
    );
    assert!(launch.ptx.starts_with(".entry"));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.profile");
    profile.save(&path).unwrap();
    assert_eq!(Profile::open(&path).unwrap(), profile);
}

#[test]
fn a_saved_profile_comes_back_the_same_plain_or_compressed() {
    let (profile, folder) = (read(V1).unwrap(), tempfile::tempdir().unwrap());
    for (name, first_byte) in [("a.profile", b'{'), ("a.profile.gz", 0x1f)] {
        let path = folder.path().join(name);
        profile.save(&path).unwrap();
        assert_eq!(fs::read(&path).unwrap()[0], first_byte);
        assert_eq!(Profile::open(&path).unwrap(), profile);
    }
}

#[test]
fn a_file_cut_off_at_any_byte_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.gz");
    read(V1).unwrap().save(&path).unwrap();
    for whole in [V1.trim_end().as_bytes(), &fs::read(&path).unwrap()] {
        for length in 0..whole.len() {
            let error = Profile::read(&whole[..length], "run.profile")
                .unwrap_err()
                .to_string();
            assert!(error.starts_with("run.profile: "), "{error}");
            assert!(
                length < 40 || error.contains("cut off"),
                "{length}: {error}"
            );
        }
    }
}

#[test]
fn a_later_version_is_refused_for_its_version() {
    let error = read(r#"{"format":"foresight-profile","version":3,"devices":7}"#).unwrap_err();
    assert!(
        error.contains("version 3") && error.contains("upgrade"),
        "{error}"
    );
}

#[test]
fn a_bad_launch_is_refused_with_its_line() {
    let error = read(&V1.replace(r#""device":0"#, r#""device":1"#)).unwrap_err();
    assert!(error.contains("line 2: `device` is 1"), "{error}");
    let error = read(&V1.replace("2500.0", "\"fast\"")).unwrap_err();
    assert!(error.contains("line 3: invalid type"), "{error}");
    let error = read(&V1.replace(r#""launches":2"#, r#""launches":1"#)).unwrap_err();
    assert!(error.contains("line 3: more lines follow"), "{error}");
}

#[test]
fn joined_files_read_as_one_and_keep_their_devices_apart() {
    let profile = read(&[V1, &V1.replace("Example GPU", "Other GPU"), V1].concat()).unwrap();
    let devices: Vec<_> = profile
        .launches
        .iter()
        .map(|launch| launch.device)
        .collect();
    assert_eq!(devices, [0, 0, 1, 1, 0, 0]);
    assert_eq!(profile.devices[1].name, "Other GPU");
}

#[test]
fn only_the_launches_asked_for_are_kept() {
    let profile = Profile::read_where(V1.as_bytes(), "", &|name| name.contains("fill")).unwrap();
    assert_eq!(
        profile
            .launches
            .iter()
            .map(|launch| launch.id)
            .collect::<Vec<_>>(),
        [7]
    );
}
