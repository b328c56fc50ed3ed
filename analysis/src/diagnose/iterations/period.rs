//! The loop in a sequence of kernels.
//!
//! A kernel that runs once an iteration cuts the sequence into stretches that are alike. The rarest
//! such kernel gives the outermost loop, and not that over a network's layers.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

/// Two stretches are alike if they share this much, in any order.
const ALIKE_SHARE: f64 = 0.9;
/// The stretches that are alike must hold this much of the sequence.
const LOOP_SHARE: f64 = 0.5;
/// The rarest so many counts are tried, with so many kernels of each.
const COUNTS_TRIED: usize = 16;
const KERNELS_TRIED: usize = 3;
/// A kernel may run up to this often in one iteration.
const MAX_STRIDE: usize = 4;

/// Where each iteration starts, and where the last ends. Empty if nothing repeats.
pub(super) fn boundaries(names: &[u32]) -> Vec<usize> {
    let mut places = HashMap::<u32, Vec<usize>>::new();
    for (place, &name) in names.iter().enumerate() {
        places.entry(name).or_default().push(place);
    }
    let mut by_count = BTreeMap::<_, Vec<_>>::new();
    for places in places.values().filter(|places| places.len() > 1) {
        by_count.entry(places.len()).or_default().push(places);
    }
    by_count.values_mut().for_each(|kernels| kernels.sort());
    let mut anchors = (by_count.values().take(COUNTS_TRIED))
        .flat_map(|kernels| kernels.iter().take(KERNELS_TRIED));
    let cut = |places: &&Vec<usize>| {
        (1..=MAX_STRIDE).find_map(|stride| {
            let places: Vec<_> = places.iter().copied().step_by(stride).collect();
            cut_at(names, &places)
        })
    };
    anchors.find_map(cut).unwrap_or_default()
}

fn cut_at(names: &[u32], anchors: &[usize]) -> Option<Vec<usize>> {
    let mut pairs: Vec<_> = anchors.windows(2).collect();
    let middle = pairs.len().checked_sub(1)? / 2;
    let (_, &mut typical, _) =
        pairs.select_nth_unstable_by_key(middle, |at| (at[1] - at[0], at[0]));
    let period = typical[1] - typical[0];
    // The loop's body starts as far before the anchor as the sequence repeats.
    let first = anchors.windows(2).find(|at| at[1] - at[0] == period)?;
    let repeats = |back: &usize| names[first[0] - back] == names[first[1] - back];
    let lead = (1..period.min(first[0] + 1)).take_while(repeats).count();
    // A kernel more or less before the anchor moves that start, so its first kernel is looked for.
    let (head, reach) = (
        names[first[0] - lead],
        ((1.0 - ALIKE_SHARE) * period as f64).ceil() as usize,
    );
    let start = |anchor: &usize| {
        let guess = anchor.checked_sub(lead)?;
        let mut near = (0..=reach).flat_map(|by| [guess.saturating_sub(by), guess + by]);
        Some(
            near.find(|&at| names.get(at) == Some(&head))
                .unwrap_or(guess),
        )
    };
    let mut cuts: Vec<_> = anchors.iter().filter_map(start).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts.push(names.len().min(cuts.last()? + period));

    let pattern = sorted(&names[typical[0]..typical[1]]);
    let is_alike = |ends: &&[usize]| {
        let stretch = &names[ends[0]..ends[1]];
        let needed = ALIKE_SHARE * stretch.len().max(period) as f64;
        stretch.len().min(period) as f64 >= needed
            && shared(&sorted(stretch), &pattern) as f64 >= needed
    };
    let alike: Vec<_> = cuts.windows(2).filter(is_alike).collect();
    let held: usize = alike.iter().map(|ends| ends[1] - ends[0]).sum();
    let is_loop = alike.len() > 1
        && 4 * alike.len() >= 3 * (cuts.len() - 2)
        && held as f64 >= LOOP_SHARE * names.len() as f64;
    let (start, end) = (alike.first()?[0], alike.last()?[1]);
    cuts.retain(|cut| (start..=end).contains(cut));
    is_loop.then_some(cuts)
}

fn sorted(names: &[u32]) -> Vec<u32> {
    let mut names = names.to_vec();
    names.sort_unstable();
    names
}

/// How many entries two sorted lists have in common.
fn shared(a: &[u32], b: &[u32]) -> usize {
    let (mut i, mut j, mut count) = (0, 0, 0);
    while i < a.len() && j < b.len() {
        let order = a[i].cmp(&b[j]);
        i += usize::from(order != Ordering::Greater);
        j += usize::from(order != Ordering::Less);
        count += usize::from(order == Ordering::Equal);
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cuts(text: &str) -> Vec<usize> {
        boundaries(&text.bytes().map(u32::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_loop_is_found_between_set_up_and_tear_down() {
        assert_eq!(cuts("xyabcabcabcz"), [2, 5, 8, 11]);
    }

    #[test]
    fn the_outer_loop_is_taken_over_that_of_the_layers() {
        assert_eq!(cuts(&"lmlmlmlmlmo".repeat(3)), [0, 11, 22, 33]);
    }

    #[test]
    fn a_loop_in_which_every_kernel_runs_twice_is_found() {
        assert_eq!(cuts(&"aabb".repeat(5)), [0, 4, 8, 12, 16, 20]);
    }

    #[test]
    fn one_iteration_may_differ_and_an_unfinished_one_is_left_out() {
        assert_eq!(cuts("abcdabcdabxcdabcdabcdab"), [0, 4, 8, 13, 17, 21]);
    }

    #[test]
    fn a_sequence_that_does_not_repeat_has_no_iterations() {
        for text in ["", "a", "abcdefgh", "abcdefga"] {
            assert_eq!(cuts(text), [0; 0], "{text}");
        }
    }
}
