//! A plan as a page.

use foresight_reports::charts::{Axis, Plot};
use foresight_reports::svg::colour;
use foresight_reports::units::{duration, number};
use foresight_reports::{Cell, Column, Figure, Page, Section, Table};

use super::{Deployment, Load, Service};

/// More lines than this cannot be told apart.
const PLOTTED_GPUS: usize = 8;

impl Deployment<'_> {
    fn label(&self) -> String {
        format!(
            "{} × {} ({})",
            self.layout.gpus(),
            self.gpu.name,
            self.layout
        )
    }

    /// What it is and what it gives, in a sentence.
    pub fn verdict(&self) -> String {
        let Load {
            concurrency,
            ttft_ns,
            tpot_ns,
            tokens_per_s_per_gpu,
        } = self.best;
        let (merit, cost) = match self.cost_per_million_tokens {
            Some(cost) => (
                "is the cheapest",
                format!(", at {} for a million tokens", number(cost)),
            ),
            None => ("gets the most from each GPU", String::new()),
        };
        format!(
            "{} {merit}: with {concurrency} requests at once it generates {} tokens a second on each GPU{cost}, with a \
             TTFT of {} and a TPOT of {}.",
            self.label(),
            number(tokens_per_s_per_gpu),
            duration(ttft_ns),
            duration(tpot_ns)
        )
    }
}

/// The best layout of each GPU.
fn throughput_against_latency(found: &[Deployment]) -> Figure {
    let mut shown = Vec::<&Deployment>::new();
    for one in found {
        if shown.len() < PLOTTED_GPUS && shown.iter().all(|other| other.gpu.name != one.gpu.name) {
            shown.push(one);
        }
    }
    let most = |of: fn(&Load) -> f64| {
        shown
            .iter()
            .flat_map(|one| &one.loads)
            .map(of)
            .fold(0.0, f64::max)
    };
    let x = Axis::linear("TPOT", most(|load| load.tpot_ns), duration);
    let y = Axis::linear(
        "Tokens a second on each GPU",
        most(|load| load.tokens_per_s_per_gpu),
        number,
    );
    let mut plot = Plot::new(640.0, 340.0, x, y);
    let mut figure = Figure::new(
        "Throughput against latency as the load grows within the limits, for each GPU's best layout.",
    );
    for (index, one) in shown.iter().enumerate() {
        let point = |load: &Load| (load.tpot_ns, load.tokens_per_s_per_gpu);
        figure.key(one.label(), colour(index));
        plot.line(one.loads.iter().map(point), colour(index));
        for load in &one.loads {
            plot.dot(
                point(load),
                colour(index),
                &format!("{}: {} at once", one.label(), load.concurrency),
            );
        }
    }
    figure.panel("", "", &plot.finish());
    figure
}

impl Service<'_> {
    /// The deployments that [`plan`](Self::plan) found for the model called `name`.
    pub fn page(&self, name: &str, found: &[Deployment]) -> Page {
        let figures = [
            "At once",
            "TTFT",
            "TPOT",
            "Tokens a second on each GPU",
            "A million tokens",
        ];
        let has_prices = (found.iter()).any(|one| one.cost_per_million_tokens.is_some());
        let shown = figures.len() + usize::from(has_prices);
        let columns = [Column::text("Deployment")]
            .into_iter()
            .chain(figures.map(Column::number))
            .take(shown);
        let mut table = Table::new(
            "Each deployment at its best load within the limits.",
            columns,
        );
        for one @ Deployment { best, .. } in found {
            let cost = one.cost_per_million_tokens.map(number).unwrap_or_default();
            let times = [best.ttft_ns, best.tpot_ns].map(duration);
            let cells = [
                [one.label(), best.concurrency.to_string()],
                times,
                [number(best.tokens_per_s_per_gpu), cost],
            ];
            table.push(cells.concat().into_iter().take(shown).map(Cell::new));
        }
        let answer = Section::new("Answer")
            .text(found.first().map(Deployment::verdict).unwrap_or_default())
            .figure(throughput_against_latency(found))
            .table(table)
            .text("These are predictions from the model's dimensions: nothing was run. Measure the one that you choose.");
        let (prompt, output) = (self.request.prompt_tokens, self.request.output_tokens);
        Page::new(
            "How to serve it",
            format!("{name}, with prompts of {prompt} tokens and outputs of {output}"),
        )
        .with(answer)
    }
}
