//! Prefill and decode in a run that has no marks.
//!
//! Serving engines keep a whole pass in one CUDA graph only if it just decodes. Where there are prompts,
//! attention's shapes vary, and it is launched by itself. A pass ends as its tokens are copied to the host.

use super::{Class, Kind, Operation, Phase};

/// What the kernels that fill or read a KV cache have in their names.
const KV_CACHE_SIGNS: [&str; 5] = ["and_cache", "kvcache", "kv_cache", "paged", "decode_att"];

/// Turns the phases [`Eager`](Phase::Eager) and [`Graphs`](Phase::Graphs) into prefill and decode, if
/// the run is that of such an engine.
pub(super) fn infer(operations: &mut [Operation], kinds: &[Kind]) {
    let is_attention = |operation: &Operation| kinds[operation.kind].class == Class::Attention;
    let uses_kv_cache = |kind: &Kind| {
        let name = kind.name.to_ascii_lowercase();
        KV_CACHE_SIGNS.iter().any(|sign| name.contains(sign))
    };
    let decodes_in_graphs =
        (operations.iter()).any(|one| is_attention(one) && one.phase == Phase::Graphs);
    if !(decodes_in_graphs && kinds.iter().any(uses_kv_cache)) {
        return;
    }
    let phase_of = |pass: &[Operation]| {
        let attention_ns = |phase| {
            let all = pass
                .iter()
                .filter(|one| is_attention(one) && one.phase == phase);
            all.map(|one| one.span.duration_ns()).sum::<f64>()
        };
        (pass.iter().any(is_attention)).then(|| {
            match attention_ns(Phase::Graphs) > attention_ns(Phase::Eager) {
                true => Phase::Decode,
                false => Phase::Prefill,
            }
        })
    };
    let ends_pass = |one: &Operation| {
        let Kind { name, class, .. } = &kinds[one.kind];
        *class == Class::Copies && name.contains("DtoH")
    };
    let first = operations.split_inclusive(ends_pass).find_map(phase_of);
    let mut phase = first.unwrap_or(Phase::Prefill);
    for pass in operations.split_inclusive_mut(ends_pass) {
        phase = phase_of(pass).unwrap_or(phase);
        pass.iter_mut().for_each(|one| one.phase = phase);
    }
}
