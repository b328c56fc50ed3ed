//! Replays launches on smaller machines, which show what one run's counters cannot: how misses grow
//! in a smaller cache, and how fast an SM goes when memory does not hold it back.
//!
//! A probe that a card or a launch does not allow is left out.

use std::time::Duration;

use super::flush::Flush;
use super::hold::{BLOCK_WARPS, Holder, Room};
use crate::journal::Object;
use crate::protocol::PROBE_METRICS;
use crate::sys::Result;
use crate::sys::driver::{Attribute, Device};
use crate::sys::kept::{KeptLaunch, Variation};
use crate::sys::range::Session;
use crate::sys::sharing::SetAside;

/// One SM in this many cannot saturate DRAM on any card.
const SM_PARTS: u32 = 6;
/// The SMs that are left are pairs from different GPCs, and so hold no larger cluster.
const MAX_CLUSTER_BLOCKS: u32 = 2;
/// For the host to queue a probe in.
const QUEUEING_TIME: Duration = Duration::from_millis(5);
/// The shares that are set aside, of the most of L2 that can be.
const L2_SHARES: [f64; 2] = [0.6, 1.0];
/// The carve-outs that SMs have, as far as their shared memory goes: CUDA Programming Guide,
/// Compute Capabilities. At the largest, L1 keeps about [`LEAST_L1_KIB`].
const CARVE_OUTS_KIB: [u32; 9] = [8, 16, 32, 64, 100, 132, 164, 196, 228];
const LEAST_L1_KIB: u32 = 28;

/// A launch to probe.
pub(crate) struct Subject<'a> {
    pub launch: &'a KeptLaunch,
    pub carve_out_bytes: Option<u32>,
}

/// A launch's probes, as the journal has them.
#[derive(Clone, Default)]
pub(crate) struct Probed {
    pub probes: Vec<Object>,
    /// The time on the whole card by the timer of the probes that count no traffic.
    pub control_ns: Option<u64>,
}

/// Calls its second argument with memory as the subject of this number found it, and cold caches.
pub(crate) type Afresh<'a> = dyn FnMut(usize, &mut dyn FnMut() -> Result<()>) -> Result<()> + 'a;

pub(crate) fn run(
    subjects: &[Subject<'_>],
    device: Device,
    session: &mut Session,
    flush: &Flush,
    afresh: &mut Afresh<'_>,
) -> Vec<Probed> {
    let mut probed = vec![Probed::default(); subjects.len()];
    if session.can_probe() {
        _ = hold_back(subjects, device, afresh, &mut probed);
        _ = shrink_l1(subjects, device, session, afresh, &mut probed);
        _ = shrink_l2(subjects, device, session, flush, afresh, &mut probed);
    }
    probed
}

fn hold_back(
    subjects: &[Subject<'_>],
    device: Device,
    afresh: &mut Afresh<'_>,
    probed: &mut [Probed],
) -> Result<()> {
    let holder = Holder::new(device)?;
    for (number, (subject, probed)) in subjects.iter().zip(probed).enumerate() {
        let launch = subject.launch;
        let cluster = launch.visit(Variation::default(), |launch| launch.cluster_blocks());
        let Some(carve_out_bytes) = subject.carve_out_bytes else {
            continue;
        };
        if launch.is_cooperative() || cluster? > MAX_CLUSTER_BLOCKS {
            continue;
        }
        let rooms = smaller_rooms(
            launch.shape.blocks(),
            launch.shape.warps(),
            launch.blocks_per_sm()?,
            holder.card,
        );
        let mut time_ns = |room, limit| -> Result<_> {
            let mut time_ns = None;
            afresh(number, &mut || {
                let timed = holder.time_ns(launch, carve_out_bytes, room, limit);
                timed.map(|timed| time_ns = timed)
            })?;
            Ok(time_ns)
        };
        if !rooms.is_empty() {
            probed.control_ns = time_ns(holder.card, QUEUEING_TIME)?;
        }
        let Some(control) = probed.control_ns.map(Duration::from_nanos) else {
            continue;
        };
        for room in rooms {
            let (key, value, slowdown) = match room.sms < holder.card.sms {
                true => ("sm_count", room.sms, holder.card.sms.div_ceil(room.sms)),
                false => ("warps_per_sm", room.warps_per_sm, 3),
            };
            if let Some(time_ns) = time_ns(room, QUEUEING_TIME + 2 * slowdown * control)? {
                let probe = Object::default().value(key, value);
                probed.probes.push(probe.value("time_ns", time_ns));
            }
        }
    }
    Ok(())
}

/// Fewer SMs, and half of the blocks on each, where the launch would notice.
fn smaller_rooms(blocks: u64, block_warps: u32, blocks_per_sm: u32, card: Room) -> Vec<Room> {
    let sms = (card.sms / SM_PARTS).next_multiple_of(2).max(2);
    let resident = blocks.div_ceil(card.sms.into()).min(blocks_per_sm.into()) as u32;
    let warps_per_sm = (resident / 2 * block_warps).next_multiple_of(BLOCK_WARPS);
    let fewer_sms = (sms < card.sms && blocks > sms.into()).then_some(Room { sms, ..card });
    let fewer_warps = (1..resident).contains(&(warps_per_sm / block_warps));
    let fewer_warps = fewer_warps.then_some(Room {
        warps_per_sm,
        ..card
    });
    fewer_sms.into_iter().chain(fewer_warps).collect()
}

/// The larger carve-out that comes nearest to halving L1.
fn larger_carve_out(bytes: u32, max_bytes: u32) -> Option<u32> {
    let halving = (bytes + max_bytes + (LEAST_L1_KIB << 10)) / 2;
    let choices = CARVE_OUTS_KIB
        .map(|kib| max_bytes.min(kib << 10))
        .into_iter();
    (choices.filter(|&choice| choice > bytes)).min_by_key(|choice| choice.abs_diff(halving))
}

fn shrink_l1(
    subjects: &[Subject<'_>],
    device: Device,
    session: &mut Session,
    afresh: &mut Afresh<'_>,
    probed: &mut [Probed],
) -> Result<()> {
    let max_bytes = device.attribute(Attribute::SharedBytesPerSm)?;
    let run = |(number, subject): (usize, &Subject<'_>)| {
        let bytes = larger_carve_out(subject.carve_out_bytes?, max_bytes)?;
        Some(Run {
            number,
            // The driver rounds up to a carve-out that there is.
            carve_out_percent: Some(100 * bytes / max_bytes),
            smaller: Object::default().value("carve_out_bytes", bytes),
        })
    };
    let runs = Vec::from_iter(subjects.iter().enumerate().filter_map(run));
    count(subjects, runs, session, afresh, probed)
}

fn shrink_l2(
    subjects: &[Subject<'_>],
    device: Device,
    session: &mut Session,
    flush: &Flush,
    afresh: &mut Afresh<'_>,
    probed: &mut [Probed],
) -> Result<()> {
    let l2_bytes = device.attribute(Attribute::L2Bytes)? as usize;
    let most_bytes = f64::from(device.attribute(Attribute::PersistingL2Bytes)?);
    if most_bytes == 0.0 {
        return Ok(());
    }
    let (set_aside, pin) = (SetAside::new()?, flush.pin(device)?);
    for share in L2_SHARES {
        let left_bytes = l2_bytes - set_aside.resize((share * most_bytes) as usize)?;
        let numbers = (0..subjects.len()).filter(|&one| !subjects[one].launch.has_access_policy());
        let runs = numbers.map(|number| Run {
            number,
            carve_out_percent: None,
            smaller: Object::default().value("l2_bytes", left_bytes),
        });
        let mut pinned = |number, run: &mut dyn FnMut() -> Result<()>| {
            pin.run().and_then(|()| afresh(number, run))
        };
        count(subjects, runs.collect(), session, &mut pinned, probed)?;
    }
    Ok(())
}

/// A replay whose traffic is counted.
struct Run {
    /// Of its subject.
    number: usize,
    carve_out_percent: Option<u32>,
    smaller: Object,
}

fn count(
    subjects: &[Subject<'_>],
    runs: Vec<Run>,
    session: &mut Session,
    afresh: &mut Afresh<'_>,
    probed: &mut [Probed],
) -> Result<()> {
    let metrics = PROBE_METRICS.map(|(_, metric)| metric);
    let counted = session.probe(runs.len(), &metrics, |pass, run| {
        let Run {
            number,
            carve_out_percent,
            ..
        } = runs[run];
        let variation = Variation {
            carve_out_percent,
            ..Variation::default()
        };
        let launch = || (subjects[number].launch).visit(variation, |launch| launch.run());
        afresh(number, &mut || pass.count(launch))
    })?;
    for (run, values) in runs.into_iter().zip(counted) {
        if !values.is_empty() && values.iter().all(|value| value.is_finite()) {
            let add = |probe: Object, ((key, _), value)| probe.value(key, value);
            let values = PROBE_METRICS.into_iter().zip(values);
            (probed[run.number].probes).push(values.fold(run.smaller, add));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_is_held_back_only_where_it_then_has_less_room() {
        let card = Room {
            sms: 132,
            warps_per_sm: 64,
        };
        let rooms = |blocks, warps, blocks_per_sm| {
            let rooms = smaller_rooms(blocks, warps, blocks_per_sm, card).into_iter();
            Vec::from_iter(rooms.map(|room| (room.sms, room.warps_per_sm)))
        };
        assert_eq!(rooms(10_000, 8, 8), [(22, 64), (132, 32)]);
        assert_eq!(rooms(10_000, 1, 32), [(22, 64), (132, 16)]);
        assert_eq!(rooms(10_000, 12, 1), [(22, 64)]);
        assert_eq!(rooms(264, 1, 32), [(22, 64)]);
        assert!(rooms(22, 8, 8).is_empty());
    }

    #[test]
    fn l1_is_about_halved_unless_it_is_already_at_its_least() {
        let kib = |own: u32, most: u32| Some(larger_carve_out(own << 10, most << 10)? >> 10);
        assert_eq!(
            [16, 100, 196, 228].map(|own| kib(own, 228)),
            [Some(132), Some(164), Some(228), None]
        );
        assert_eq!([kib(0, 96), kib(8, 100)], [Some(64), Some(64)]);
    }
}
