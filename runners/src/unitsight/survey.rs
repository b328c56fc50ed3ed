//! Profiles a kernel of our own, to prove that counters can be read and to map a card's SMs.

use std::fs;
use std::time::Duration;

use foresight_cuda::evaluator::ChipEvaluator;
use foresight_models::profile::{Metric, Need, SmPlace};

use super::inject::{Injection, ending};
use super::journal::{Journal, Replayed};
use super::plan::Plan;
use super::recover::{Evaluator, Recovery, Slots};
use super::{Error, Options, protocol};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/survey"));
/// It takes about a second; a cold driver on a machine of many cards can take far longer.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// In the survey's kernel this is `%smid + 1` on each SM.
const SIGNATURE: &str = "sm__inst_executed_pipe_xu";
/// One raw counter at each level of the chip.
const LEVELS: [&str; 3] = [
    "sm__cycles_active",
    "tpc__cycles_active",
    "gpc__cycles_elapsed",
];

pub(crate) struct Survey {
    pub uuid: String,
    /// Or the reason why the SMs could not be mapped.
    pub places: Result<Vec<SmPlace>, String>,
}

/// Surveys the card `uuid`, or the first, whose chip is one of `chips`.
pub(crate) fn run(chips: &[String], uuid: Option<&str>) -> Result<Survey, Error> {
    // With these it takes several passes, so the trial also covers replay.
    let required = Metric::ALL
        .iter()
        .filter(|metric| metric.need() == Need::Required);
    let names = required.map(|metric| metric.name());
    let wanted: Vec<_> = names.chain(LEVELS).chain([SIGNATURE]).collect();
    let plans = chips.iter().map(|chip| Plan::new(chip, &wanted));
    // The smallest batch that is replayed from a snapshot.
    let injection = Injection::counting(&plans.collect::<Result<Vec<_>, _>>()?, 2, false)?;
    let launch = trial(&injection, uuid)?;
    let mut recovery = Recovery::new(ChipEvaluator::new(&launch.chip)?);
    recovery.load(fs::read(&launch.image).map_err(Error::file(&launch.image))?);
    let is_counted = |name: &str| recovery.value(name).is_some_and(|value| value > 0.0);
    if !is_counted(Metric::DurationNs.name()) || !is_counted(&format!("{SIGNATURE}.sum")) {
        return Err(Error::Unusable("a trial launch gave no counters".into()));
    }
    Ok(Survey {
        uuid: launch.card.uuid,
        places: places(&mut recovery),
    })
}

/// Profiles the survey's one launch.
fn trial(injection: &Injection, uuid: Option<&str>) -> Result<Replayed, Error> {
    let options = Options {
        command: vec![injection.install("survey", PROGRAM)?.into()],
        environment: Vec::from_iter(uuid.map(|uuid| ("CUDA_VISIBLE_DEVICES".into(), uuid.into()))),
        time_limit: Some(TIME_LIMIT),
        ..Options::default()
    };
    let log = injection.folder().join("survey.log");
    let job = injection.job(&options).env(protocol::LABEL, "").log_to(log);
    let program_error = ending(job.succeed()).map_err(|error| {
        Error::Unusable(format!(
            "{error}; set TMPDIR to a folder where programs may run"
        ))
    })?;
    let journal = Journal::read(injection.folder())?;
    if journal.failures.iter().any(|failure| failure.is_denied) {
        return Err(Error::Permission);
    }
    let failure = journal.failures.into_iter().next();
    if let Some(reason) = failure.map(|failure| failure.message).or(program_error) {
        return Err(Error::Unusable(reason));
    }
    let launch = journal.launches.into_iter().next();
    launch.ok_or_else(|| Error::Unusable("the driver did not load our library".into()))
}

fn places(recovery: &mut Recovery<impl Evaluator>) -> Result<Vec<SmPlace>, String> {
    let signature = recovery.units(SIGNATURE)?;
    let mut sorted = signature.clone();
    sorted.sort_by(f64::total_cmp);
    if sorted[0] < 1.0 || sorted.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err("the survey's kernel did not run once on every SM".into());
    }
    let [sms, tpcs, gpcs] = LEVELS.map(|level| recovery.slots(level));
    let parents = |outer: Option<Slots>| parents(sms.as_ref()?, &outer?);
    let (tpcs, gpcs) = parents(tpcs)
        .zip(parents(gpcs))
        .filter(|(tpcs, _)| tpcs.len() == signature.len())
        .ok_or("their records do not nest in those of TPCs and GPCs")?;
    let place = |((work, tpc), gpc)| SmPlace {
        smid: work as u32 - 1,
        tpc,
        gpc,
    };
    Ok(signature
        .into_iter()
        .zip(tpcs)
        .zip(gpcs)
        .map(place)
        .collect())
}

/// The slot of `outer` that holds each live unit of `inner`, where each holds an equal run of
/// slots. `None` unless that gives exactly the live units of `outer`.
fn parents(inner: &Slots, outer: &Slots) -> Option<Vec<u32>> {
    let each = inner.count.checked_div(outer.count)?;
    if each == 0 || each * outer.count != inner.count {
        return None;
    }
    let parents = || inner.live.iter().map(|slot| slot / each);
    let mut occupied: Vec<_> = parents().collect();
    occupied.dedup();
    (occupied == outer.live).then(|| parents().map(|slot| slot as u32).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(live: &[usize], count: usize) -> Slots {
        let live = live.to_vec();
        Slots { live, count }
    }

    #[test]
    fn an_absent_tpc_leaves_a_gap_in_the_numbers() {
        let sms = slots(&[0, 1, 4, 5, 6, 7], 8);
        let tpcs = parents(&sms, &slots(&[0, 2, 3], 4));
        assert_eq!(tpcs.unwrap(), [0, 0, 2, 2, 3, 3]);
    }

    #[test]
    fn levels_that_disagree_on_what_is_absent_give_no_map() {
        let sms = slots(&[0, 1, 4, 5, 6, 7], 8);
        assert_eq!(parents(&sms, &slots(&[0, 1, 2], 4)), None);
        assert_eq!(parents(&sms, &slots(&[0, 1, 2], 3)), None);
    }
}
