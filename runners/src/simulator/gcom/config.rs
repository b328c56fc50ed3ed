//! GCoM's configuration for one of our GPU descriptions. A setting that is left out keeps GCoM's
//! default, which holds for its pipeline depths and cache policies.

use std::fs;
use std::path::Path;

use crate::simulator::machine::{Machine, SLICES_PER_CHANNEL, cycles, list};
use crate::simulator::settings::{Configuration, Exceptions, Settings, Tuned};

const EXCEPTIONS: Exceptions = Exceptions {
    sizes: &["numSMs", "coreFreq", "numMems", "maxNoCBW", "maxDRAMBW"],
    latencies: &["l1DLatency", "sharedMemLatency", "L2Latency", "dramLatency"],
};

/// GCoM's own number of L1 sets.
const L1_SETS: u32 = 4;
/// GCoM's code for the XOR hash, the only one that takes any number of sets.
const XOR_HASH: u32 = 1;

/// The one configuration that the authors published, in GCoM's `folder`.
pub(super) fn tuned(folder: &Path) -> Option<Tuned> {
    let text = fs::read_to_string(folder.join("configs/RTX2060.config")).ok()?;
    Some(Tuned {
        name: "RTX2060",
        card: "t4",
        settings: parse(&text),
    })
}

/// GCoM skips a line's first word, which stands for a C++ type.
pub(super) fn parse(text: &str) -> Settings {
    let setting = |line: &str| {
        let (name, value) = line.split("//").next()?.split_once('=')?;
        Some((name.split_whitespace().nth(1)?.into(), value.trim().into()))
    };
    Settings(text.lines().filter_map(setting).collect())
}

pub(super) fn configure(machine: &Machine, tuned: Option<&Tuned>) -> Configuration {
    let settings = match tuned {
        None => generate(machine),
        Some(tuned) => {
            let [target, card] = machine.beside(tuned.gpu()).map(|one| generate(&one));
            tuned.derive(&target, &card, &EXCEPTIONS)
        }
    };
    let lines = settings.0.iter();
    let lines = lines.map(|(name, value)| format!("auto {name} = {value}\n"));
    Configuration::new(lines.collect(), tuned)
}

fn generate(machine: &Machine) -> Settings {
    let mut settings = Settings::default();
    cores(&mut settings, machine);
    memory(&mut settings, machine);
    settings
}

fn cores(settings: &mut Settings, machine: &Machine) {
    settings
        .set("numSMs", machine.sm_count)
        .set("numSubcorePerSM", machine.schedulers_per_sm)
        .set("maxThreadsPerSM", machine.threads_per_sm())
        .set("maxCTAPerSM", machine.max_blocks_per_sm)
        .set("registerPerSM", machine.registers_per_sm)
        .set("coreFreq", machine.clock_mhz / 1e3);
    for (name, unit) in [
        ("int", machine.integer()),
        ("fp", machine.fp32()),
        ("dp", machine.fp64()),
        ("sfu", machine.sfu()),
    ] {
        settings
            .set(&format!("{name}Latency"), unit.latency)
            .set(&format!("{name}InitIntv"), unit.interval);
    }
    for (number, (_, unit)) in (1..).zip(machine.specialised_units()) {
        settings
            .set(&format!("specializedUnit{number}Latency"), unit.latency)
            // GCoM's spelling.
            .set(&format!("specializedUnit{number}IntiIntv"), unit.interval);
    }
}

fn memory(settings: &mut Settings, machine: &Machine) {
    let carveouts = list(machine.carve_outs_kib().map(|kib| kib * 1024));
    let (l2_sets, l2_ways) = machine.l2_shape(machine.dram_channels * SLICES_PER_CHANNEL);
    settings
        .set("l1DLatency", machine.l1_cycles())
        .set("l1DnSet", L1_SETS)
        .set("l1DAssoc", machine.l1_ways(L1_SETS))
        .set("nMSHR", machine.l1_misses_in_flight())
        .set("sharedMemLatency", cycles(machine.shared_latency_cycles))
        .set("sharedMemSizeOption", format!("{{{carveouts}}}"))
        .set("L2Latency", cycles(machine.l2_extra_cycles()))
        // The names that GCoM's parser takes. It ignores the `l2D…` ones of its own sample.
        .set("L2nSet", l2_sets)
        .set("L2Assoc", l2_ways)
        .set("L2SetHashFunction", XOR_HASH)
        .set("l2DnPerMem", SLICES_PER_CHANNEL)
        .set("numMems", machine.dram_channels)
        .set("maxNoCBW", machine.l2_read_gbps())
        .set("dramLatency", cycles(machine.dram_extra_cycles()))
        .set("maxDRAMBW", machine.usable_dram_gbps());
}
