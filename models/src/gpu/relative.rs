//! The catalog card from which an unknown one borrows what it does not say of itself.

use std::cmp::Reverse;

use super::follow::Figure;
use super::{ComputeCapability, Gpu};

/// These have less of their chip's tensor rate, FP64 rate or clock than other cards have, and so say
/// nothing about a card of another name.
const CUT_DOWN: [&str; 7] = [
    "h20",
    "h800",
    "l20",
    "l40",
    "a10g",
    "b300",
    "rtx3060-laptop",
];

/// What is known of a card.
pub(super) struct Likeness<'a> {
    pub capability: ComputeCapability,
    /// Empty if it is not known.
    pub name: &'a str,
    pub sm_count: f64,
    pub dram_gbps: Option<f64>,
}

/// The card with the likest SM, then of the same product line, and then of the nearest size.
pub(super) fn nearest<'a>(card: &Likeness, known: &'a [Gpu]) -> Option<&'a Gpu> {
    let rank = |c: ComputeCapability| u64::from(c.major) * 100 + u64::from(c.minor);
    let distance = |gpu: &&Gpu| {
        let p = &gpu.parameters;
        let shared = gpu
            .device_names
            .iter()
            .map(|name| shared_words(name, card.name));
        let is_other_line = !card.name.is_empty() && is_geforce(&gpu.name) != is_geforce(card.name);
        let sms = f64::from(p.sm_count);
        let size = (sms / card.sm_count).ln().abs()
            + card
                .dram_gbps
                .map_or(0.0, |gbps| (p.dram_gbps / gbps).ln().abs());
        let is_cut_down = CUT_DOWN.contains(&gpu.name.as_str());
        (
            gpu.compute_capability.has_graphics_sm() != card.capability.has_graphics_sm(),
            is_cut_down && gpu.compute_capability != card.capability,
            rank(gpu.compute_capability).abs_diff(rank(card.capability)),
            is_other_line,
            Reverse(shared.max()),
            is_cut_down && sms != card.sm_count,
            (size * 100.0) as u64,
            is_cut_down,
        )
    };
    known.iter().min_by_key(distance)
}

/// What a card is known to have in place of its relative's figures.
pub(super) fn own_figures(card: &Likeness) -> Vec<Figure> {
    let mut figures = Vec::new();
    let mut add = |name, value, source| figures.push(Figure::new(name, value, source));
    if lacks_tensor_cores(card.name) {
        add("tensor_fp16_flops", 0.0, "the chip has no tensor cores");
    }
    if card.capability.is_tegra() {
        const JETSON: &str = "estimate: as on the Jetson AGX Orin";
        add("fp64_lanes", 2.0, JETSON);
        add("nvlink_gbps", 0.0, JETSON);
        add("host_latency_ns", 400.0, JETSON);
        if let Some(gbps) = card.dram_gbps {
            add(
                "host_link_gbps",
                gbps,
                "estimate: as for DRAM, since the host's memory is the GPU's",
            );
        }
    }
    if card.capability.major == 11 {
        const LIMITS: &str = "CUDA 13's cuda_occupancy.h and ptxas";
        add("max_warps_per_sm", 48.0, LIMITS);
        add("max_blocks_per_sm", 24.0, LIMITS);
    }
    figures
}

/// The small Turing chips have none: GTX 16, and T400 to T2000.
fn lacks_tensor_cores(name: &str) -> bool {
    let is_small = |number: &str| number.parse().is_ok_and(|number: u32| number >= 400);
    let lacks =
        |word: &str| word.starts_with("gtx") || word.strip_prefix('t').is_some_and(is_small);
    name.to_ascii_lowercase().split([' ', '-', '_']).any(lacks)
}

/// How many words two names begin with alike, after the maker's.
fn shared_words(a: &str, b: &str) -> usize {
    let words =
        |name| str::split(name, [' ', '-']).filter(|word| !["NVIDIA", "Tesla"].contains(word));
    words(a).zip(words(b)).take_while(|(a, b)| a == b).count()
}

/// GeForce cards accumulate in FP32 at half the rate. Their numbers are 2060 to 5090, where the
/// workstation cards' end in 00.
fn is_geforce(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace([' ', '-', '_'], "");
    let is_number =
        |rest: &str| matches!(rest.as_bytes(), [b'2'..=b'9', b'0', b'5'..=b'9', b'0', ..]);
    name.contains("geforce") || name.split("rtx").skip(1).any(is_number)
}
