//! The tables of a run. The report and the manual show the same ones.

use foresight_reports::units::{duration, number, signed};
use foresight_reports::{Cell, Column, Table};

use crate::joined;
use crate::summary::speed::{Speed, SpeedRatio};
use crate::summary::{Accuracy, Comparison, Group, Makeup, SIGNIFICANCE_LEVEL, Score, Weight};
use crate::validation::Ablation;
use crate::{Summary, Validation};

pub(super) const NOTHING: &str = "–";

/// Columns of text, and then of numbers.
pub(super) fn columns(text: &[&str], numbers: &[&str]) -> Vec<Column> {
    let numbers = numbers.iter().copied().map(Column::number);
    text.iter()
        .copied()
        .map(Column::text)
        .chain(numbers)
        .collect()
}

fn optional(value: Option<f64>, write: impl Fn(f64) -> String) -> Cell {
    Cell::new(value.map_or(NOTHING.into(), write))
}

fn truths(makeup: &Makeup) -> String {
    joined(&makeup.truths, " + ")
}

fn matches(makeup: &Makeup) -> String {
    joined(&makeup.matches, " + ")
}

/// A MAPE, with its count wherever that is not the group's. The lowest is in bold only if it is
/// of all the cases, so that bold never compares figures of different cases.
pub(super) fn mape(group: &Group, score: &Score, with_interval: bool) -> Cell {
    let whole = |score: &Score| {
        Some(
            score
                .accuracy
                .as_ref()
                .filter(|_| score.predicted == group.makeup.cases)?
                .mape_percent,
        )
    };
    let rivals = || {
        group.scores.iter().filter(|other| {
            other.model != score.model && other.predicted + other.failed == group.makeup.cases
        })
    };
    let beats = |own: f64| {
        rivals().count() > 0
            && rivals().all(|other| other.accuracy.as_ref().is_none_or(|a| own < a.mape_percent))
    };
    let accuracy = score.accuracy.as_ref();
    let mut cell = optional(accuracy.map(|a| a.mape_percent), |mape| {
        format!("{mape:.1}")
    })
    .strong(whole(score).is_some_and(beats));
    if let Some((low, high)) = accuracy
        .and_then(|a| a.mape_interval_percent)
        .filter(|_| with_interval)
    {
        cell = cell.detail(format!("{low:.1}–{high:.1}"));
    }
    if accuracy.is_some() && score.predicted < group.makeup.cases {
        cell = cell.detail(format!("n = {}", score.predicted));
    }
    if score.failed > 0 {
        cell = cell.detail(format!("{} failed", score.failed));
    }
    cell
}

/// Models by GPUs, each on all the cases that it predicted.
pub(super) fn accuracy(run: &Validation) -> Table {
    let summary = &run.summary;
    let groups = || summary.means().chain(&summary.by_gpu);
    let column = |(index, group): (usize, &Group)| match Column::number(&group.name) {
        column if index == summary.means().count() => column.starting_group(),
        column => column,
    };
    let mut table = Table::new(
        "Mean absolute percentage error (MAPE) on each whole GPU, with its 95% bootstrap interval over programs. A mean weighs \
         its GPUs alike. Match says whether the same kernel ran on both GPUs, or only the same operator. A figure with its own n \
         is of fewer cases, and is not comparable with the others. Fitted constants are cross-validated, with whole programs left out.",
        [Column::text("Model")]
            .into_iter()
            .chain(groups().enumerate().map(column)),
    );
    let row = |heading: &str, cell: &dyn Fn(&Group) -> Cell| {
        [Cell::new(heading)]
            .into_iter()
            .chain(groups().map(cell))
            .collect::<Vec<_>>()
    };
    for (model, name) in summary.models.iter().enumerate() {
        if groups().any(|group| has_figure(&group.scores[model])) {
            table.push(row(name, &|group| mape(group, &group.scores[model], true)));
        }
    }
    let times = |group: &Group| match run.provenance.gpu(&group.name) {
        Some(gpu) => Cell::new(gpu.when_in_words()),
        None => Cell::new(format!("of {} GPUs", group.makeup.gpus.len())),
    };
    table.push_note(row("Cases", &|group| Cell::new(group.makeup.cases)));
    table.push_note(row("Times", &times));
    table.push_note(row("Truth", &|group| {
        Cell::new(joined(&group.makeup.truths, ", "))
    }));
    table.push_note(row("Match", &|group| {
        Cell::new(joined(&group.makeup.matches, ", "))
    }));
    table
}

fn has_figure(score: &Score) -> bool {
    score.accuracy.is_some() || score.failed > 0
}

/// Groups by models. A model with nothing to show in any of them has no column.
pub(super) fn by_group<'a>(
    caption: &str,
    heading: &str,
    groups: impl IntoIterator<Item = (String, &'a Group)>,
) -> Table {
    let groups: Vec<_> = groups.into_iter().collect();

    let shown = |model: usize| {
        groups
            .iter()
            .any(|(_, group)| has_figure(&group.scores[model]))
    };
    let scores = |group: &'a Group| {
        group
            .scores
            .iter()
            .enumerate()
            .filter(move |(model, _)| shown(*model))
            .map(|(_, score)| score)
    };
    let mut columns = columns(&[heading, "Truth", "Match"], &["Cases"]);
    columns.extend(
        groups
            .iter()
            .take(1)
            .flat_map(|(_, group)| scores(group))
            .map(|score| Column::number(&score.model)),
    );
    let mut table = Table::new(caption, columns);
    for (name, group) in &groups {
        let labels = [
            name.clone(),
            truths(&group.makeup),
            matches(&group.makeup),
            group.makeup.cases.to_string(),
        ];
        table.push(
            labels
                .map(Cell::new)
                .into_iter()
                .chain(scores(group).map(|score| mape(group, score, false))),
        );
    }
    table
}

pub(super) fn named<'a>(
    groups: impl IntoIterator<Item = &'a Group>,
) -> impl Iterator<Item = (String, &'a Group)> {
    groups.into_iter().map(|group| (group.name.clone(), group))
}

/// The means of GPUs, and the partitions that they leave out.
pub(super) fn headline(summary: &Summary) -> Table {
    by_group(
        "MAPE (%).",
        "MAPE, %",
        named(summary.means().chain(summary.partitions())),
    )
}

/// The GPUs of the first table, turned on their side for a narrow page.
pub(super) fn by_gpu(summary: &Summary) -> Table {
    by_group("MAPE (%) by GPU.", "GPU", named(&summary.by_gpu))
}

pub(super) fn by_set(summary: &Summary) -> Table {
    let floors = summary
        .floors
        .iter()
        .map(|group| (format!("floor: {}", group.name), group));
    let truths = summary
        .by_truth
        .iter()
        .map(|group| ("all sets".to_owned(), group));
    by_group(
        "MAPE (%) by workload set and kind of truth, with cases weighing alike. A floor is a set's published time on the source GPU \
         itself: it shows how far the publisher's kernel is from ours, and counts in no other figure.",
        "Set",
        named(&summary.by_set).chain(truths).chain(floors),
    )
}

pub(super) fn apart(summary: &Summary) -> Table {
    by_group(
        "MAPE (%) away from the usual path: from a partition to its whole card, from a second profile that has probes, with a smaller \
         L2, on whole networks, and on sets that are there for other cards. These cases count in no other figure.",
        "Cases of",
        named(&summary.apart),
    )
}

pub(super) fn by_gpu_and_set(summary: &Summary) -> Table {
    by_group(
        "MAPE (%) on whole cards, by GPU and workload set.",
        "Cases of",
        named(&summary.by_gpu_and_set),
    )
}

pub(super) fn by_configuration(summary: &Summary) -> Table {
    by_group(
        "MAPE (%) on SM partitions, by target and source. They are in no GPU's figure and not in the mean of GPUs.",
        "Configuration",
        named(&summary.by_configuration),
    )
}

pub(super) fn own_source(summary: &Summary) -> Table {
    by_group(
        "MAPE (%) where the target is the configuration that was profiled. For a model that reads the profile this is the gap \
         between two timers and no prediction, so these cases count nowhere else.",
        "Cases of",
        named(&summary.own_source),
    )
}

pub(super) fn like_for_like(summary: &Summary) -> Table {
    by_group(
        "MAPE (%) like for like: within a row, every model with a figure predicted every case. Whole cards and partitions are pooled.",
        "Cases",
        named(&summary.like_for_like),
    )
}

pub(super) fn ablation(ablation: &Ablation) -> Table {
    by_group(
        "MAPE (%) of ForeSight and of variants that each lack one of its ideas, or any time of the target in their fit: the means of GPUs, each GPU, \
         and each set. Per-unit counters can matter only in a set whose profiles have them.",
        "Cases of",
        named(&ablation.groups),
    )
}

/// What probes and the target's code are worth, with how often the interval holds the truth.
pub(super) fn other_paths(ablation: &Ablation) -> Table {
    const SHOWN: [&str; 3] = ["foresight", "foresight-no-probes", "foresight-no-code"];
    let mut table = Table::new(
        "ForeSight's MAPE (%) away from the whole cards of the nine, with and without its profiles' probes and code, and the share of \
         truths inside its 90% interval.",
        columns(
            &["Cases of", "Truth", "Match"],
            &[
                "Cases",
                "MAPE",
                "Covered",
                "No probes",
                "Covered, no probes",
                "No code",
                "Covered, no code",
            ],
        ),
    );
    for group in &ablation.other_paths {
        let labels = [
            group.name.clone(),
            truths(&group.makeup),
            matches(&group.makeup),
            group.makeup.cases.to_string(),
        ];
        let figures = SHOWN.into_iter().flat_map(|model| {
            let accuracy = group.accuracy(model);
            [
                optional(accuracy.map(|a| a.mape_percent), |mape| {
                    format!("{mape:.1}")
                }),
                optional(accuracy.and_then(|a| a.coverage_percent), |share| {
                    format!("{share:.0}%")
                }),
            ]
        });
        table.push(labels.map(Cell::new).into_iter().chain(figures));
    }
    table
}

/// Every statistic of every model, by kind of truth and match.
pub(super) fn statistics(summary: &Summary) -> Table {
    let numbers = [
        "Cases",
        "MAPE",
        "Median",
        "90th pct.",
        "Bias",
        "Pearson",
        "Pearson, logs",
        "Spearman",
    ];
    let mut table = Table::new(
        "Errors (%) by kind of truth and match, with cases weighing alike, and the correlation of predicted with true times. \
         Bias is the mean signed error: positive means too slow.",
        columns(&["Model", "Truth", "Match"], &numbers),
    );
    for group in &summary.by_truth {
        for (score, a) in group
            .scores
            .iter()
            .filter_map(|score| Some((score, score.accuracy.as_ref()?)))
        {
            let labels = [
                score.model.clone(),
                truths(&group.makeup),
                matches(&group.makeup),
                score.predicted.to_string(),
            ];
            let errors = [a.mape_percent, a.median_percent, a.p90_percent]
                .map(|error| format!("{error:.1}"));
            let texts = labels
                .into_iter()
                .chain(errors)
                .chain([signed(a.bias_percent, 1)]);
            let correlations =
                [a.pearson, a.pearson_log, a.spearman].map(|r| optional(r, |r| format!("{r:.3}")));
            table.push(texts.map(Cell::new).chain(correlations));
        }
    }
    table
}

pub(super) fn comparisons(comparisons: &[Comparison]) -> Table {
    let numbers = ["Cases", "Programs", "MAPE A", "MAPE B", "A − B, 95%", "p"].map(Column::number);
    let mut table = Table::new(
        format!(
            "Paired tests on the cases that both models predicted. The p-value is two-sided, from flipping the signs of whole \
             programs' differences; a winner is named below {SIGNIFICANCE_LEVEL}, with no correction for the number of tests."
        ),
        ["A", "B", "Cases of", "Match"]
            .map(Column::text)
            .into_iter()
            .chain(numbers)
            .chain([Column::text("Better")]),
    );
    for pair in comparisons {
        let cells = [
            pair.models[0].clone(),
            pair.models[1].clone(),
            pair.scope.clone(),
            matches(&pair.makeup),
            pair.makeup.cases.to_string(),
            pair.programs.to_string(),
            format!("{:.1}", pair.mape_percent[0]),
            format!("{:.1}", pair.mape_percent[1]),
            pair.difference_interval_percent
                .map_or(NOTHING.into(), |(low, high)| {
                    format!("{} to {}", signed(low, 1), signed(high, 1))
                }),
            format!("{:.4}", pair.p_value),
            pair.better
                .clone()
                .unwrap_or_else(|| "too noisy to say".into()),
        ];
        table.push(cells.map(Cell::new));
    }
    table
}

/// How often the truth lies in a model's 90% interval.
pub(super) fn coverage(summary: &Summary) -> Table {
    let mut table = Table::new(
        "The share of left-out truths inside a model's 90% interval, and the interval's high end over its low end (geometric mean).",
        columns(
            &["Cases of", "Truth", "Match", "Model"],
            &["Cases", "Covered, %", "High / low"],
        ),
    );
    let name = |group: &Group| {
        if group.weight == Weight::Gpu {
            "all whole cards".to_owned()
        } else {
            group.name.clone()
        }
    };
    for group in summary
        .mean
        .iter()
        .chain(&summary.by_gpu)
        .chain(&summary.by_set)
        .chain(&summary.apart)
    {
        for score in &group.scores {
            if let Some(Accuracy {
                coverage_percent: Some(covered),
                interval_ratio: Some(ratio),
                ..
            }) = score.accuracy
            {
                let labels = [
                    name(group),
                    truths(&group.makeup),
                    matches(&group.makeup),
                    score.model.clone(),
                ];
                let figures = [
                    score.predicted.to_string(),
                    format!("{covered:.0}"),
                    format!("{ratio:.2}"),
                ];
                table.push(labels.into_iter().chain(figures).map(Cell::new));
            }
        }
    }
    table
}

pub(super) fn costs(speed: &Speed) -> Table {
    let numbers = [
        "Cases",
        "Model alone",
        "Further configuration",
        "With collection",
    ]
    .map(Column::number);
    let mut table = Table::new(
        "The host's time for one prediction, as a geometric mean over each model's own cases. Collection is the profiling or tracing \
         of the launch, where that was timed.",
        [Column::text("Model"), Column::text("Timed")]
            .into_iter()
            .chain(numbers),
    );
    for model in &speed.models {
        let when = match model.recorded {
            0 => "now".into(),
            all if all == model.cases => "recorded".into(),
            some => format!("now, {some} recorded"),
        };
        let texts = [
            model.model.clone(),
            when,
            model.cases.to_string(),
            duration(model.model_time_ns),
            duration(model.further_time_ns),
        ];
        table.push(
            texts
                .map(Cell::new)
                .into_iter()
                .chain([optional(model.with_collection_ns, duration)]),
        );
    }
    table
}

pub(super) fn speed_ratios(caption: &str, ratios: &[SpeedRatio]) -> Table {
    let numbers = [
        "Cases",
        "Model alone",
        "With collection",
        "Further configuration",
    ]
    .map(Column::number);
    let mut table = Table::new(
        caption,
        ["A", "B"].map(Column::text).into_iter().chain(numbers),
    );
    let times = |ratio: f64| format!("{}×", number(ratio));
    for ratio in ratios {
        let mut cases = Cell::new(ratio.cases);
        if ratio.cases_across_runs > 0 {
            cases = cases.detail(format!(
                "{} timed in different runs",
                ratio.cases_across_runs
            ));
        }
        let mut with_collection = optional(ratio.with_collection, times);
        if (1..ratio.cases).contains(&ratio.cases_with_collection) {
            with_collection =
                with_collection.detail(format!("n = {}", ratio.cases_with_collection));
        }
        let [first, second] = ratio.models.each_ref().map(Cell::new);
        table.push([
            first,
            second,
            cases,
            Cell::new(times(ratio.model_alone)),
            with_collection,
            Cell::new(times(ratio.further_configuration)),
        ]);
    }
    table
}
