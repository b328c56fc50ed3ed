//! Tuned kernels as an HTML page.

use foresight_models::profile::demangle;
use foresight_reports::units::{duration, percent};
use foresight_reports::{Cell, Column, Page, Section, Table};

use super::run::Tuned;
use crate::tune::Outcome;
use crate::tune::page::with_search;

/// The winners, and then each kernel's search. `untuned` has the others' names and problems.
pub fn page(subject: &str, tuned: &[Tuned], untuned: &[(String, String)]) -> Page {
    let columns = [
        Column::prose("Kernel"),
        Column::number("Share of time"),
        Column::number("Original"),
        Column::number("Tuned"),
        Column::number("Speed-up"),
        Column::prose("Parameters"),
    ];
    let mut winners = Table::new("Each winner against the original, measured again", columns);
    let all_ns: f64 = tuned.iter().map(|one| one.weight_ns).sum();
    for one in tuned {
        let share = (one.weight_ns > 0.0).then(|| percent(one.weight_ns / all_ns));
        let share = share.unwrap_or("–".into());
        let [original, best, speed_up, parameters] = match &one.winner {
            Some(winner) => [
                duration(winner.confirmation.original_ns),
                duration(winner.confirmation.candidate_ns),
                format!("{:.3}×", winner.confirmation.speed_up()),
                one.space.describe(winner.candidate),
            ],
            None => [
                &*duration(one.original_ns),
                "–",
                "–",
                "the original is kept",
            ]
            .map(String::from),
        };
        winners.push([&one.name, &share, &original, &best, &speed_up, &parameters].map(Cell::new));
    }
    let mut problems = Table::new(
        "Not tuned",
        [Column::prose("Kernel"), Column::prose("Problem")],
    );
    for (name, problem) in untuned {
        problems.push([name, problem].map(Cell::new));
    }
    let summary = Section::new("Winners").table(winners).table(problems);
    let page = Page::new("Tuning", subject).with(summary);
    tuned.iter().map(section).fold(page, Page::with)
}

fn section(tuned: &Tuned) -> Section {
    let describe = |candidate| tuned.space.describe(candidate);
    let prior = match (&tuned.prior, tuned.rank_correlation()) {
        (None, _) => String::new(),
        (Some(_), None) => " ForeSight's prediction was the prior.".into(),
        (Some(_), Some(correlation)) => format!(
            " ForeSight's prediction was the prior, and its rank correlation with the times is {correlation:.2}."
        ),
    };
    let verdict = match &tuned.winner {
        Some(winner) => format!(
            "The winner is {}, which takes {}.",
            describe(winner.candidate),
            duration(winner.confirmation.candidate_ns)
        ),
        None => "No candidate beat the original, which is kept.".into(),
    };
    let section = Section::new(&tuned.name).text(verdict).text(format!(
        "{}. The original is {}, and took {}.{prior}",
        demangle(&tuned.kernel),
        describe(tuned.original),
        duration(tuned.original_ns)
    ));

    let warned = |section: Section, warning| section.text(format!("Warning: {warning}."));
    let section = tuned.warnings.iter().fold(section, warned);

    // One that failed only when it was measured again is not drawn as the best.
    let mut trials = tuned.trials.clone();
    let columns = [
        Column::prose("Parameters"),
        Column::text("Reason"),
        Column::prose("Details"),
    ];
    let mut failures = Table::new("", columns);
    for (candidate, fault, detail) in &tuned.failures {
        failures.push([&describe(*candidate), &fault.to_string(), detail].map(Cell::new));
        for trial in trials.iter_mut().filter(|t| t.candidate == *candidate) {
            trial.outcome = Outcome::Failed(fault.to_string());
        }
    }
    let columns = [
        Column::number("Original"),
        Column::number("Candidate"),
        Column::number("Rounds won"),
        Column::prose("Parameters"),
    ];
    let mut confirmations = Table::new("Measured again, in alternation", columns);
    for (candidate, confirmation) in &tuned.confirmations {
        let cells = [
            duration(confirmation.original_ns),
            duration(confirmation.candidate_ns),
            format!("{} of {}", confirmation.rounds_won, confirmation.rounds),
            describe(*candidate),
        ];
        let is_winner = (tuned.winner.as_ref()).is_some_and(|won| won.candidate == *candidate);
        confirmations.push(cells.map(|text| Cell::new(text).strong(is_winner)));
    }
    with_search(
        section,
        &tuned.space,
        &trials,
        Some(tuned.original_ns / 1e6),
    )
    .folded_table("Each failure", failures)
    .table(confirmations)
}
