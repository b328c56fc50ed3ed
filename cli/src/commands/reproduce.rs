//! `foresight reproduce`.

use std::path::PathBuf;

use foresight_analysis::explore::study;
use foresight_models::gpu::catalog;
use foresight_validation::reproduce::{self, DesignGain};
use foresight_validation::{Request, Roster, Selection};

use crate::Outcome;
use crate::output::{self, Format, Print, save, save_page};

/// Put published figures beside this tool's, and say whether each claim held here.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresight reproduce
  foresight reproduce --html claims.html --latex claims.tex")]
pub(crate) struct Args {
    /// Also write a page.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the tables as LaTeX, for \input.
    #[arg(long, value_name = "FILE")]
    latex: Option<PathBuf>,
    /// Print what `tune` gained on whole programs, in place of the claims.
    #[arg(long, conflicts_with_all = ["html", "latex"])]
    tuning: bool,
}

pub(crate) fn run(args: &Args, format: Format) -> Outcome {
    if args.tuning {
        return reproduce::tuned_programs().print(format);
    }
    let selection = Selection::new(catalog::resolve(&["all"])?, &[])?;
    let validation = Request::new(selection, Roster::built_in()).run(&|_, _| {})?;
    let h20 = study::h20();
    let gain = DesignGain {
        published: study::PAPER_GAIN,
        ours: h20.winner.map(|winner| winner.gain).zip(h20.gain_range()),
    };
    let claims = reproduce::claims(&validation, gain);
    if let Some(path) = &args.html {
        save_page(path, &reproduce::page(&claims))?;
    }
    if let Some(path) = &args.latex {
        let tables = [reproduce::table(&claims), reproduce::sources(&claims)];
        save(path, &tables.map(|table| table.to_latex()).join("\n"))?;
    }
    if format != Format::Table {
        return reproduce::full_table(&claims).print(format);
    }
    reproduce::short_table(&claims).print(format)?;
    output::print(|out| out.write_all(reproduce::footnotes(&claims).as_bytes()))
}
