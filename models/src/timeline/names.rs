//! What names tell about a run. They sort the results and find profiles, and change no time.

use crate::profile::demangle;

/// A part of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Phase {
    /// An LLM's pass over its prompts.
    Prefill,
    /// An LLM's steps of one token each.
    Decode,
    /// What was launched kernel by kernel, and is known as neither.
    Eager,
    /// What was launched in CUDA graphs, and is known as neither.
    Graphs,
}

impl Phase {
    /// In the order of a table's rows.
    pub const ALL: [Self; 4] = [Self::Prefill, Self::Decode, Self::Eager, Self::Graphs];

    /// As the `phase` column gives it.
    pub fn name(self) -> &'static str {
        ["prefill", "decode", "eager", "graphs"][self as usize]
    }

    /// The phase that an annotation starts. vLLM's say `execute_context_N(…)_generation_…`, where
    /// `N` requests are in prefill.
    pub(super) fn marked_by(annotation: &str) -> Option<Self> {
        if let Some((_, requests)) = annotation
            .strip_prefix("execute_")
            .and_then(|rest| rest.split_once("context_"))
        {
            return Some(if requests.starts_with('0') {
                Self::Decode
            } else {
                Self::Prefill
            });
        }
        let words = || annotation.split(|c: char| !c.is_ascii_alphabetic());
        let is_named = |phase: &Self| words().any(|word| word.eq_ignore_ascii_case(phase.name()));
        [Self::Prefill, Self::Decode].into_iter().find(is_named)
    }
}

/// A family of operations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Class {
    /// GEMMs and convolutions.
    Gemms,
    /// Fused attention.
    Attention,
    /// Layer and RMS norms.
    Norms,
    /// Every other kernel.
    Other,
    /// Copies and fills that are no kernels.
    Copies,
}

impl Class {
    /// In the order of a table's rows.
    pub const ALL: [Self; 5] = [
        Self::Gemms,
        Self::Attention,
        Self::Norms,
        Self::Other,
        Self::Copies,
    ];

    /// As the `part` column gives it.
    pub fn name(self) -> &'static str {
        ["products", "attention", "norms", "other", "copies"][self as usize]
    }

    pub(super) fn of_kernel(kernel: &str) -> Self {
        const SIGNS: [(Class, &[&str]); 3] = [
            (
                Class::Attention,
                &[
                    "attention",
                    "attn",
                    "flash_fwd",
                    "fmha",
                    "sdpa",
                    "withpagedkv",
                ],
            ),
            (
                Class::Gemms,
                &[
                    "gemm",
                    "gemv",
                    "nvjet",
                    "splitkreduce",
                    "matmul",
                    "marlin",
                    "fused_moe",
                ],
            ),
            (Class::Norms, &["norm", "rsqrt"]),
        ];
        let name = demangle(kernel).to_ascii_lowercase();
        let found = SIGNS
            .iter()
            .find(|(_, signs)| signs.iter().any(|sign| name.contains(sign)));
        found.map_or(Self::Other, |(class, _)| *class)
    }
}

/// A kernel's own name, without namespaces, template arguments and parameters: all that the
/// profilers spell alike.
pub fn function(kernel: &str) -> String {
    let (mut depth, mut bare) = (0_u32, String::new());
    for character in demangle(kernel).chars() {
        match character {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    bare.trim()
        .rsplit([' ', ':'])
        .next()
        .unwrap_or_default()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profilers_spelling_of_a_kernel_has_one_function() {
        for kernel in [
            "_ZN2at6native4fillILi4EEEvPf",
            "void at::native::(anonymous namespace)::fill<4, std::array<char*, 1ul> >(float*)",
            "void <unnamed>::fill<4>(T1 *)",
            "fill",
        ] {
            assert_eq!(function(kernel), "fill", "{kernel}");
        }
    }

    #[test]
    fn phases_are_marked_by_whole_words_and_by_vllms_annotations() {
        for (annotation, phase) in [
            ("llama/prefill", Some(Phase::Prefill)),
            ("step[DECODE bs=8]", Some(Phase::Decode)),
            ("LlamaDecoderLayer", None),
            (
                "execute_context_10(4096)_generation_3(3)",
                Some(Phase::Prefill),
            ),
            ("execute_context_0(0)_generation_8(8)", Some(Phase::Decode)),
        ] {
            assert_eq!(Phase::marked_by(annotation), phase, "{annotation}");
        }
    }
}
