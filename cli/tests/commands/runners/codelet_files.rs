//! The stored format, on a codelet that was recorded on an H100.

use std::fs;

use foresight_models::gpu::ComputeCapability;
use foresight_runners::codelet::Codelet;

use super::lab::Lab;

#[test]
fn a_version_1_codelet_is_read_with_no_gpu() {
    let lab = Lab::with_codelet();
    let run = lab.run("replay --list one.codelet").ends(0, "");
    let row = ["codelet", "kernel", "grid", "ptx"].map(|name| run.column(name).concat());
    assert_eq!(row, ["one", "step", "2x1x1", "true"]);
    assert_eq!(lab.run("workloads .").column("kind"), ["codelet"]);
}

#[test]
#[ignore = "needs libnvrtc"]
fn a_codelets_ptx_compiles_under_a_register_limit_with_no_gpu() {
    let lab = Lab::with_codelet();
    let codelet = Codelet::open(&lab.path("one.codelet")).unwrap();
    let codes = codelet.limited_code(ComputeCapability::HOPPER, &[None, Some(32)]);
    let registers = Vec::from_iter(codes.values().map(|code| code.registers));
    assert_eq!(registers, [codelet.launch().registers_per_thread; 2]);
}

#[test]
fn every_damage_to_a_codelet_is_named_before_a_card_is_needed() {
    let lab = Lab::with_codelet();
    for file in fs::read_dir(lab.path("one.codelet")).unwrap().flatten() {
        let (path, name) = (file.path(), file.file_name().into_string().unwrap());
        let (whole, named) = (
            fs::read(&path).unwrap(),
            format!("{name}: the codelet is damaged"),
        );
        let mut flipped = whole.clone();
        // The last digit of a manifest is in a number or a name, where no parser would notice.
        let place = whole
            .iter()
            .rposition(u8::is_ascii_digit)
            .filter(|_| name.ends_with("json"));
        flipped[place.unwrap_or(whole.len() / 2)] ^= 1;
        for damaged in [&flipped, &whole[..whole.len() / 2], &[]] {
            fs::write(&path, damaged).unwrap();
            lab.run("replay one.codelet").ends(2, &named);
        }
        fs::remove_file(&path).unwrap();
        for command in [
            "replay",
            "measure",
            "tune",
            "profile --out p",
            "validate --workloads",
        ] {
            lab.run(&format!("{command} one.codelet")).ends(2, &named);
        }
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn a_later_version_and_what_is_no_codelet_are_refused() {
    let lab = Lab::with_codelet();
    let manifest = lab.path("one.codelet/codelet.json");
    let text = fs::read_to_string(&manifest).unwrap();
    fs::write(&manifest, text.replace('\n', "\r\n")).unwrap();
    lab.run("replay --list one.codelet").ends(0, "");
    fs::write(&manifest, text.replace("\"version\": 1", "\"version\": 2")).unwrap();
    lab.run("replay one.codelet")
        .ends(2, "version 2, later than");
    lab.run("replay absent.codelet")
        .ends(2, "there is no such folder");
    lab.run("replay one.codelet/codelet.json")
        .ends(2, "it is not a folder");
    fs::create_dir(lab.path("empty")).unwrap();
    lab.run("replay empty").ends(2, "it holds no codelet");
}
