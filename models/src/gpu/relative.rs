//! The catalog card from which an unknown one borrows what it does not say of itself.

use std::cmp::Reverse;

use super::{ComputeCapability, Gpu};

/// These have less of their chip's tensor or FP64 rate than other cards have, and so say nothing
/// about a card of another name.
const CUT_DOWN: [&str; 6] = ["h20", "h800", "l20", "l40", "a10g", "b300"];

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
            Reverse(shared.max()),
            is_other_line,
            is_cut_down && sms != card.sm_count,
            (size * 100.0) as u64,
            is_cut_down,
        )
    };
    known.iter().min_by_key(distance)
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
