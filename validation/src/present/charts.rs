//! The charts of a run.

use std::collections::BTreeSet;

use foresight_reports::Figure;
use foresight_reports::charts::{Axis, Plot};
use foresight_reports::svg::{Svg, colour};
use foresight_reports::units::{duration, number, shortened, signed};

use crate::joined;
use crate::summary::Group;
use crate::{CaseResult, Validation};

/// The most points in a panel. More only cover each other, and slow the page.
const MAX_POINTS: usize = 1000;
/// The most characters of a kernel's name on hover; templates run to thousands.
const MAX_HOVER_CHARS: usize = 100;
/// Three panels, or four small ones, fill the page's width.
pub(super) const PANEL: (f64, f64) = (364.0, 330.0);
const SMALL_PANEL: (f64, f64) = (270.0, 240.0);
const WIDE_PANEL: (f64, f64) = (1120.0, 250.0);
/// The dashed lines of a scatter plot are this factor from the diagonal.
const BAND: f64 = 2.0;

pub(super) fn percent(value: f64) -> String {
    format!("{}%", number(value))
}

/// A figure whose legend is the models that have a figure in any of `groups`.
fn figure_of_models(caption: &str, run: &Validation, groups: &[Group]) -> Figure {
    let mut figure = Figure::new(caption);
    for (model, name) in run.summary.models.iter().enumerate() {
        if groups
            .iter()
            .any(|group| group.scores[model].accuracy.is_some())
        {
            figure.key(name, colour(model));
        }
    }
    figure
}

pub(super) fn mape_by_gpu(run: &Validation) -> Figure {
    let groups = &run.summary.by_gpu;
    let caption = "MAPE on each whole GPU, on a logarithmic scale, with 95% intervals. A hollow mark is a model that predicted only some of the cases.";
    let mut figure = figure_of_models(caption, run, groups);
    if groups.is_empty() {
        return figure;
    }
    let accuracies = groups
        .iter()
        .flat_map(|group| &group.scores)
        .filter_map(|score| score.accuracy.as_ref());
    let ends = accuracies.flat_map(|a| {
        <[f64; 2]>::from(
            a.mape_interval_percent
                .unwrap_or((a.mape_percent, a.mape_percent)),
        )
    });
    let x = Axis::categories("Target GPU", groups.iter().map(|group| &*group.name));
    let mut plot = Plot::new(
        WIDE_PANEL.0,
        WIDE_PANEL.1,
        x,
        Axis::log("MAPE", ends, percent),
    );
    for (place, group) in groups.iter().enumerate() {
        let drawn: Vec<_> = group
            .scores
            .iter()
            .enumerate()
            .filter_map(|(model, score)| Some((model, score, score.accuracy.as_ref()?)))
            .collect();
        for (slot, (model, score, accuracy)) in drawn.iter().enumerate() {
            let x = place as f64 + 0.5 + 0.12 * (slot as f64 - (drawn.len() - 1) as f64 / 2.0);
            if let Some((low, high)) = accuracy.mape_interval_percent {
                plot.line([(x, low), (x, high)], colour(*model));
            }
            let hover = format!(
                "{} on {}: {:.1}%, n = {}",
                score.model, group.name, accuracy.mape_percent, score.predicted
            );
            plot.marker(
                (x, accuracy.mape_percent),
                colour(*model),
                score.predicted == group.makeup.cases,
                &hover,
            );
        }
    }
    figure.panel("", "", &plot.finish());
    figure
}

/// Scatter plots that share their axes and their colours, one colour to a workload set.
struct Scatter<'a> {
    sets: Vec<&'a str>,
    range: [f64; 2],
}

impl<'a> Scatter<'a> {
    fn new(run: &'a Validation) -> Self {
        let sets: BTreeSet<_> = run.results.scored().map(|case| &*case.key.set).collect();
        let times = || {
            run.results
                .scored()
                .filter_map(|case| Some(case.truth.as_ref()?.time_ns))
        };
        Self {
            sets: sets.into_iter().collect(),
            range: [
                times().fold(f64::MAX, f64::min),
                times().fold(0.0, f64::max),
            ],
        }
    }

    fn figure(&self, subject: &str) -> Figure {
        let mut figure = Figure::new(format!(
            "{subject} Dashed lines are a factor of {BAND} from the diagonal, and a point beyond an axis is drawn at its end. \
             A panel draws at most {MAX_POINTS} cases, spaced evenly by error and with both extremes."
        ));
        for (index, set) in self.sets.iter().enumerate() {
            figure.key(*set, colour(index));
        }
        figure
    }

    /// Adds a panel of what `model` predicted among `cases`, if anything.
    fn panel(
        &self,
        figure: &mut Figure,
        title: &str,
        size: (f64, f64),
        model: usize,
        cases: impl Iterator<Item = &'a CaseResult>,
    ) {
        let mut points: Vec<_> = cases
            .filter_map(|case| Some((case.error_percent(model)?, case)))
            .collect();
        if points.is_empty() {
            return;
        }
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let truths: BTreeSet<_> = points
            .iter()
            .filter_map(|(_, case)| case.key.truth)
            .collect();
        let drawn = if points.len() > MAX_POINTS {
            format!(", {MAX_POINTS} drawn")
        } else {
            String::new()
        };
        let detail = format!("n = {}{drawn}; {}", points.len(), joined(&truths, " + "));
        figure.panel(
            title,
            detail,
            &self.plot(size, model, evenly_spaced(&points, MAX_POINTS)),
        );
    }

    fn plot(
        &self,
        (width, height): (f64, f64),
        model: usize,
        points: impl Iterator<Item = &'a (f64, &'a CaseResult)>,
    ) -> Svg {
        let axis = |title| Axis::log(title, self.range, duration);
        let mut plot = Plot::new(width, height, axis("True time"), axis("Predicted time"));
        plot.diagonal(BAND);
        for (error, case) in points {
            let (Some(truth), Some(predicted), key) =
                (&case.truth, case.predicted(model), &case.key)
            else {
                continue;
            };
            let hover = format!(
                "{}\n{}, {}\n{} against {} ({}%)",
                shortened(&case.kernel_name, MAX_HOVER_CHARS),
                key.workload,
                super::names::target(key),
                duration(predicted.time_ns),
                duration(truth.time_ns),
                signed(*error, 1),
            );
            let set = self.sets.binary_search(&&*key.set).unwrap_or_default();
            plot.dot((truth.time_ns, predicted.time_ns), colour(set), &hover);
        }
        plot.finish()
    }
}

/// At most `most` of `items`, the first and the last among them.
pub(super) fn evenly_spaced<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    let count = items.len().min(most);
    (0..count).map(move |i| &items[i * (items.len() - 1) / (count - 1).max(1)])
}

pub(super) fn scatter_by_model(run: &Validation) -> Figure {
    let scatter = Scatter::new(run);
    let mut figure = scatter
        .figure("Each model's predictions of every scored case, on whole cards and partitions.");
    for (model, name) in run.summary.models.iter().enumerate() {
        scatter.panel(&mut figure, name, PANEL, model, run.results.scored());
    }
    figure
}

pub(super) fn scatter_by_gpu(run: &Validation) -> Figure {
    let scatter = Scatter::new(run);
    let first = run.summary.models.first().map_or("", String::as_str);
    let mut figure = scatter.figure(&format!("The predictions of {first} by target GPU."));
    for gpu in run.provenance.gpus.iter().map(|gpu| &gpu.name) {
        let cases = run
            .results
            .scored()
            .filter(|case| case.key.gpu == *gpu && case.key.config.is_empty());
        scatter.panel(&mut figure, gpu, SMALL_PANEL, 0, cases);
    }
    for gpu in run.provenance.gpus.iter().map(|gpu| &gpu.name) {
        let cases = run
            .results
            .scored()
            .filter(|case| case.key.gpu == *gpu && !case.key.config.is_empty());
        scatter.panel(
            &mut figure,
            &format!("{gpu}, partitions"),
            SMALL_PANEL,
            0,
            cases,
        );
    }
    figure
}

pub(super) fn error_distribution(run: &Validation) -> Figure {
    const CURVE_POINTS: usize = 200;
    const SHOWN_PERCENT: [f64; 2] = [0.1, 1000.0];
    let groups = &run.summary.by_truth;
    let caption = "The share of cases within a given error, by kind of truth and match. Higher and further left is better. \
        Each curve is of the cases that its model predicted; the table of errors by kind of truth has the counts.";
    let mut figure = figure_of_models(caption, run, groups);
    for Group { makeup, .. } in groups {
        let is_member = |case: &&CaseResult| {
            case.key.truth.as_ref() == makeup.truths.first()
                && case.truth.as_ref().map(|truth| &truth.matching) == makeup.matches.first()
        };
        let x = Axis::log("Absolute error", SHOWN_PERCENT, percent);
        let mut plot = Plot::new(
            SMALL_PANEL.0,
            SMALL_PANEL.1,
            x,
            Axis::linear("Cases within it", 100.0, percent),
        );
        for model in (0..run.summary.models.len()).rev() {
            let mut errors: Vec<_> = run
                .results
                .scored()
                .filter(is_member)
                .filter_map(|case| case.error_percent(model))
                .map(f64::abs)
                .collect();
            errors.sort_by(f64::total_cmp);
            let share = |count: usize| 100.0 * count as f64 / errors.len() as f64;
            let steps: Vec<_> = errors
                .iter()
                .enumerate()
                .flat_map(|(i, &error)| [(error, share(i)), (error, share(i + 1))])
                .collect();
            plot.line(evenly_spaced(&steps, CURVE_POINTS).copied(), colour(model));
        }
        let title = format!(
            "{}, same {}",
            joined(&makeup.truths, ""),
            joined(&makeup.matches, "")
        );
        figure.panel(title, format!("n = {}", makeup.cases), &plot.finish());
    }
    figure
}

pub(super) fn accuracy_against_speed(run: &Validation) -> Figure {
    let caption = "MAPE against the host's time for one prediction; lower left is better. Within a panel every model predicted \
        every case. A solid mark is the model alone, and a hollow one has the collection of its profile or trace added, on the cases where that was timed.";
    let mut figure = figure_of_models(caption, run, &run.summary.like_for_like);
    for (group, costs) in run
        .summary
        .like_for_like
        .iter()
        .zip(&run.summary.speed.like_for_like)
    {
        let points: Vec<_> = (group.scores.iter().enumerate())
            .filter_map(|(model, score)| {
                Some((
                    model,
                    score.accuracy.as_ref()?.mape_percent,
                    costs.iter().find(|cost| cost.model == score.model)?,
                ))
            })
            .collect();
        let times = points
            .iter()
            .flat_map(|(_, _, cost)| [Some(cost.model_time_ns), cost.with_collection_ns])
            .flatten();
        let worst = points.iter().map(|(_, mape, _)| *mape).fold(0.0, f64::max);
        let mut plot = Plot::new(
            PANEL.0,
            SMALL_PANEL.1,
            Axis::log("Time for one prediction", times, duration),
            Axis::linear("MAPE", worst, percent),
        );
        for (model, mape, cost) in points {
            let hover = |time_ns| format!("{}: {mape:.1}% in {}", cost.model, duration(time_ns));
            if let Some(total_ns) = cost.with_collection_ns {
                plot.line(
                    [(cost.model_time_ns, mape), (total_ns, mape)],
                    colour(model),
                );
                plot.marker((total_ns, mape), colour(model), false, &hover(total_ns));
            }
            plot.marker(
                (cost.model_time_ns, mape),
                colour(model),
                true,
                &hover(cost.model_time_ns),
            );
        }
        let detail = format!(
            "n = {}; {}",
            group.makeup.cases,
            joined(&group.makeup.truths, " + ")
        );
        figure.panel(&group.name, detail, &plot.finish());
    }
    figure
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_both_extremes_and_leaves_a_short_list_whole() {
        let items: Vec<_> = (0..101).collect();
        assert!(evenly_spaced(&items, 3).eq(&[0, 50, 100]));
        assert!(evenly_spaced(&items, 1000).eq(&items));
        assert!(evenly_spaced(&items[..1], 3).eq(&[0]));
        assert_eq!(evenly_spaced(&items[..0], 3).count(), 0);
    }
}
