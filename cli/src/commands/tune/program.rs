//! `foresight tune -- PROGRAM`: from a program to its tuned run.

use anyhow::anyhow;
use foresight_analysis::tune::live::{Step, Survey};
use foresight_reports::units::{duration, percent};

use super::search::{self, Target};
use super::{Args, apply, failure, live};
use crate::output::Format;
use crate::{Failure, Outcome};

pub(super) fn run(args: &Args, format: Format) -> Outcome {
    let mut options = live::options(args)?;
    options.only_applicable = true;
    let tuner = live::tuner(&args.live)?;
    let recorded = tuner.record_program(&args.program, options.tolerance, &tell);
    let (survey, codelets) = recorded.map_err(failure)?;
    let targets = Vec::from_iter(codelets.into_iter().map(Box::new).map(Target::Codelet));
    let searched = search::run(args, &tuner, &targets, &options);
    let shapes = searched.save(args, &tuner)?;
    if searched.untuned() == targets.len() {
        return Err(Failure::run(anyhow!("no kernel could be tuned")));
    }
    if shapes.is_empty() {
        return apply::print_unbeaten(survey.wall_s, format);
    }
    apply::measure(&shapes, &args.program, args.runs, format)
}

fn tell(step: Step) {
    match step {
        Step::Begun(what) => eprintln!("{what}"),
        Step::Refused(refusal) => {
            eprintln!("warning: {} is not tuned: {}", refusal.what, refusal.reason);
        }
        Step::Surveyed(survey) => eprintln!("{}", outlook(survey)),
    }
}

fn outlook(survey: Survey) -> String {
    let [wall, kernels, chosen] =
        [survey.wall_s, survey.kernels_s, survey.chosen_s].map(|seconds| duration(seconds * 1e9));
    let bound = survey
        .most_speed_up()
        .map_or("they fill it".into(), |most| {
            let share = percent(survey.chosen_s / survey.wall_s);
            format!("that is {share} of it, so the program can get at most {most:.2} times as fast, if they took no time")
        });
    format!(
        "a run takes {wall} and its kernels {kernels}. Those worth tuning take {chosen}: {bound}"
    )
}
