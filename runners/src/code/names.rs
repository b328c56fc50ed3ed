//! Whether a profile's name is that of a kernel in a file.
//!
//! Nsight Compute spells types its own way. It casts numbers, calls a template's parameters `T1` and a
//! lambda an `instance`, and may leave out namespaces, or all but the function's name.

use foresight_models::profile::{demangle, function_name};

/// From the best match to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// An anonymous namespace is mangled anew in each build.
    Demangled,
    SameWords,
    /// The profile leaves some words out.
    FewerWords,
}

pub(super) fn likeness(profiled: &str, mangled: &str) -> Option<Likeness> {
    if function_name(profiled) != function_name(mangled) {
        return None;
    }
    let (own, other) = (demangle(profiled), demangle(mangled));
    if own == other {
        return Some(Likeness::Demangled);
    }
    if own != profiled
        || parameters(&own)
            .zip(parameters(&other))
            .is_some_and(|(a, b)| a != b)
    {
        return None;
    }
    // An `extern "C"` kernel's name has no parameters.
    let own = if other == mangled {
        function_name(&own)
    } else {
        own
    };
    let (own, other) = (words(&own), words(&other));
    let mut rest = other.iter();
    if own == other {
        Some(Likeness::SameWords)
    } else {
        (own.iter().all(|word| rest.any(|next| next == word))).then_some(Likeness::FewerWords)
    }
}

/// How many a name shows, if it shows them. A pack stands for any number.
fn parameters(name: &str) -> Option<usize> {
    let (mut depth, mut commas) = (0, 0);
    for character in name.chars().rev() {
        depth += i32::from(")>]".contains(character)) - i32::from("(<[".contains(character));
        commas += usize::from(depth == 1 && character == ',');
        if depth == 0 {
            break;
        }
    }
    (name.ends_with(')') && !name.contains("...")).then_some(commas + 1)
}

/// The names and numbers that tell a function's instances apart: its template's, or else its parameters'.
fn words(name: &str) -> Vec<String> {
    let name = name
        .replace("(anonymous namespace)", "")
        .replace("<unnamed>", "");
    let mut rest = name.rfind(">(").map_or(&*name, |end| &name[..end]);
    let mut plain = String::new();
    while let Some((before, after)) = rest.split_once(')') {
        let is_cast = after.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        plain += before
            .rsplit_once('(')
            .filter(|_| is_cast)
            .map_or(before, |(kept, _)| kept);
        plain.push(' ');
        rest = after;
    }
    let plain = (plain + rest).replace('*', " pointer ");
    let word = |word: &str| match word {
        "" | "const" | "void" | "instance" => None,
        _ if word
            .strip_prefix('T')
            .is_some_and(|rest| rest.parse::<u32>().is_ok()) =>
        {
            None
        }
        "true" | "false" => Some(u8::from(word == "true").to_string()),
        _ if word
            .trim_start_matches('-')
            .starts_with(|c: char| c.is_ascii_digit()) =>
        {
            Some(word.trim_end_matches(['u', 'l']).into())
        }
        _ => Some(word.into()),
    };
    let words = plain.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    words.filter_map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::Likeness::*;
    use super::*;

    #[test]
    fn a_name_fits_its_own_kernel_however_it_is_spelt_and_no_other() {
        for (profiled, mangled, expected) in [
            (
                "st(float*)",
                "__nv_static_24__49ab1939_4_k_cu__Z2ovPf__Z2stPf",
                Some(Demangled),
            ),
            (
                "void k<(int)1>(T1 *, int)",
                "_Z1kILi1EEvPfi",
                Some(SameWords),
            ),
            ("void k<1>(float *, int)", "_Z1kILm1EEvPfi", Some(SameWords)),
            ("st(float *)", "_ZN1c2stEPf", Some(FewerWords)),
            ("k", "_Z1kILi1EEvPfi", Some(FewerWords)),
            ("k(float *)", "k", Some(SameWords)),
            ("void k<(int)-1>(float *, int)", "_Z1kILi1EEvPfi", None),
            ("_Z1kILi2EEvPfi", "_Z1kILi1EEvPfi", None),
            ("st(double *)", "_Z2stPf", None),
            ("c::st(float *)", "_Z2stPf", None),
            ("st(float *)", "_Z2stPfi", None),
        ] {
            assert_eq!(likeness(profiled, mangled), expected, "{profiled}");
        }
    }
}
