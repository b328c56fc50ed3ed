//! The cases on which the models that read traces stand beside those that read profiles.

use foresight_models::registry;
use foresight_runners::simulator::Simulator;
use foresight_runners::tools::Tool;

use super::group::{Group, Weight, gpu_order, only};
use crate::predict::reads_traces;
use crate::{CaseResult, Outcome};

/// The places among `models` of those that read traces, the most detailed first.
fn readers(models: &[String]) -> Vec<usize> {
    let own = registry::all().iter().filter(|&&model| reads_traces(model));
    let simulators = Simulator::TOOLS.into_iter();
    (simulators
        .map(Tool::name)
        .chain(own.map(|model| model.name())))
    .filter_map(|name| models.iter().position(|model| model == name))
    .collect()
}

fn asked<'a>(cases: &[&'a CaseResult], models: &[usize]) -> Vec<&'a CaseResult> {
    only(cases, |case| {
        (models.iter()).any(|&model| case.outcomes[model] != Outcome::NotApplicable)
    })
}

/// The cases of the most detailed model that was given any trace, and its place.
pub(crate) fn most_detailed<'a>(
    cases: &[&'a CaseResult],
    models: &[String],
) -> Option<(usize, Vec<&'a CaseResult>)> {
    let each = readers(models).into_iter();
    each.map(|model| (model, asked(cases, &[model])))
        .find(|(_, cases)| !cases.is_empty())
}

/// The most detailed model's cases, and then every traced case by GPU, whole and partitioned.
pub(super) fn groups(scored: &[&CaseResult], models: &[String]) -> Vec<Group> {
    let Some((model, cases)) = most_detailed(scored, models) else {
        return Vec::new();
    };
    let whole = |name: String, cases: &[&CaseResult]| Group::new(name, Weight::Case, cases, models);
    let mut groups = vec![whole(format!("{}’s cases", models[model]), &cases)];
    let all = asked(scored, &readers(models));
    let is_changed = |case: &CaseResult| !case.key.config.is_empty();
    let name = |case: &CaseResult| match is_changed(case) {
        true => format!("all on {}, partitions", case.key.gpu),
        false => format!("all on {}", case.key.gpu),
    };
    let target = |case| (gpu_order(case), is_changed(case));
    groups.extend(Group::split(&all, models, target, name));
    if all.len() > cases.len() {
        groups.push(whole("all traced cases".into(), &all));
    }
    groups
}
