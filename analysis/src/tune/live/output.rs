//! Whether tuning changes what a program prints, its timers aside.

use super::apply::Pair;

/// A timer with more digits would not read the same in every run of the original.
const COARSE_DIGITS: usize = 4;
const TIME_UNITS: [&str; 11] = [
    "s",
    "sec",
    "secs",
    "seconds",
    "ms",
    "msec",
    "milliseconds",
    "us",
    "µs",
    "usec",
    "microseconds",
];

/// The first line of each kind that tuning changes. What varies between runs of the original, as a
/// timer does, says nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Changes {
    pub result: Option<Pair<String>>,
    /// Here only a number of few digits changes, and it stands beside a unit of time.
    pub time: Option<Pair<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Time,
    Result,
}

impl Changes {
    pub(super) fn of(originals: &[String], tuned: &[String]) -> Self {
        let [mut originals, mut tuned] =
            [originals, tuned].map(|texts| Vec::from_iter(texts.iter().map(|text| text.lines())));
        let mut changes = Self::default();
        while changes.result.is_none() {
            let [was, is] = [&mut originals, &mut tuned]
                .map(|runs| Vec::from_iter(runs.iter_mut().map(Iterator::next)));
            if was.iter().chain(&is).all(Option::is_none) {
                break;
            }
            for line in is {
                let first = match change(&was, line) {
                    Some(Change::Result) => &mut changes.result,
                    Some(Change::Time) => &mut changes.time,
                    None => continue,
                };
                first.get_or_insert_with(|| Pair {
                    original: was[0].unwrap_or_default().into(),
                    tuned: line.unwrap_or_default().into(),
                });
            }
        }
        changes
    }
}

/// Word by word, since a line may hold both a result and a timer. An output that has ended has no line.
fn change(originals: &[Option<&str>], tuned: Option<&str>) -> Option<Change> {
    if originals.contains(&tuned) {
        return None;
    }
    let was = Vec::from_iter(originals.iter().map(|line| line.map(words)));
    let length = |words: &Option<Vec<_>>| words.as_ref().map(Vec::len);
    if was.iter().any(|one| length(one) != length(&was[0])) {
        return None;
    }
    let (was, is) = (Vec::from_iter(was.into_iter().flatten()), tuned.map(words));
    let Some(is) = is.filter(|is| was.first().is_some_and(|one| one.len() == is.len())) else {
        return Some(Change::Result);
    };
    let of_word = |at: usize| {
        let column = || was.iter().map(|words| words[at]);
        if column().any(|word| word == is[at]) {
            None
        } else if column().any(|word| word != was[0][at]) {
            let is_finite = |word: &str| word.parse().ok().map(f64::is_finite);
            let has_blown_up = is_finite(is[at]) == Some(false)
                && column().all(|word| is_finite(word) == Some(true));
            has_blown_up.then_some(Change::Result)
        } else if is_coarse_time(&was[0], at) && is_coarse_time(&is, at) {
            Some(Change::Time)
        } else {
            Some(Change::Result)
        }
    };
    (0..is.len()).filter_map(of_word).max()
}

fn words(line: &str) -> Vec<&str> {
    let words = line.split(|c: char| c.is_whitespace() || "=()[]".contains(c));
    let words = words.map(|word| word.trim_end_matches([':', ',', '.']));
    words.filter(|word| !word.is_empty()).collect()
}

/// As in `0.74 seconds`, `12ms`, `time (s): 0.7` and `5.1 GB/s`.
fn is_coarse_time(words: &[&str], at: usize) -> bool {
    let end = words[at].find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = words[at].split_at(end.unwrap_or(words[at].len()));
    let digits = number.trim_start_matches(['0', '.']).replace('.', "").len();
    let is_unit = |word: &str| TIME_UNITS.contains(&word) || word.ends_with("/s");
    let has_unit = match (suffix, at.checked_sub(1)) {
        ("", _) if words.get(at + 1).is_some_and(|word| is_unit(word)) => true,
        // A unit that follows a number is that one's.
        ("", Some(unit)) => {
            let is_taken = unit > 0 && words[unit - 1].parse::<f64>().is_ok();
            is_unit(words[unit]) && !is_taken
        }
        _ => is_unit(suffix),
    };
    !number.is_empty() && digits <= COARSE_DIGITS && has_unit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_compared_wherever_it_stands_and_a_timer_is_not() {
        let (time, result) = (Some(Change::Time), Some(Change::Result));
        for (was, again, is, found) in [
            ("took 1.2 s", "took 1.3 s", "took 0.9 s", None),
            ("sum 7", "sum 7", "sum 8", result),
            ("PASS in 1.2 s", "PASS in 1.3 s", "PASS in 0.9 s", None),
            ("PASS in 1.2 s", "PASS in 1.3 s", "FAIL in 0.9 s", result),
            ("sum 7.01", "sum 7.02", "sum -nan", result),
            ("t=9.9", "t= 9.8", "t=10.0", None),
            ("0.74 seconds.", "0.74 seconds.", "0.70 seconds.", time),
            ("time (s): 0.7", "time (s): 0.7", "time (s): 0.6", time),
            ("12ms, 5 GB/s", "12ms, 5 GB/s", "10ms, 6 GB/s", time),
            ("12ms, sum 7", "12ms, sum 7", "10ms, sum 8", result),
            ("12 ms 7", "12 ms 7", "12 ms 8", result),
            ("t = 0.51234 s", "t = 0.51234 s", "t = 0.51235 s", result),
            ("0.7 s", "0.7 s", "nan s", result),
        ] {
            assert_eq!(change(&[Some(was), Some(again)], Some(is)), found, "{is}");
        }
    }

    #[test]
    fn a_steady_timer_hides_no_later_change_and_a_line_more_or_less_is_one() {
        let changes = |tuned: &str| {
            let originals = ["took 0.74 s\nsum 7\n"; 2].map(String::from);
            let changes = Changes::of(&originals, &[originals[0].clone(), tuned.into()]);
            [changes.time, changes.result].map(|line| line.map(|line| line.tuned))
        };
        let line = |text: &str| Some(text.to_owned());
        assert_eq!(changes("took 0.70 s\nsum 7"), [line("took 0.70 s"), None]);
        assert_eq!(changes("took 0.70 s\nsum 8")[1], line("sum 8"));
        assert_eq!(changes("took 0.74 s\nsum 7\nNaN"), [None, line("NaN")]);
        assert_eq!(changes("took 0.74 s"), [None, line("")]);
    }
}
