//! Times codelets as workloads.

use foresight_workloads::manifest::{Kind, Workload};
use foresight_workloads::recorded::FULL_SIZE;

use super::supervisor::Answer;
use super::{Card, HardwareError, Request};
use crate::codelet::Replay;
use crate::codelet::worker::Order;

/// Reports each codelet among `workloads` on each count of SMs, in that order.
pub(super) fn measure(
    card: &Card,
    workloads: &[Workload],
    request: &Request,
    report: &mut impl FnMut(&Workload, &str, Option<u32>, Answer),
) -> Result<(), HardwareError> {
    let wanted = workloads.iter().filter(|w| !request.sizes_of(w).is_empty());
    let (workloads, codelets): (Vec<_>, Vec<_>) = wanted
        .filter_map(|workload| match &workload.kind {
            Kind::Codelet(codelet) => Some((workload, codelet.path.clone())),
            _ => None,
        })
        .unzip();
    let order = Order {
        codelets,
        sm_counts: request.partitions_of(card),
        replay: Replay {
            device: card.device.ordinal,
            time_limit: request.time_limit,
            ..Replay::default()
        },
    };
    order.supervise(&mut |index, sm_count, answer| {
        let timed = answer.and_then(|replayed| match replayed.timed {
            Some(timed) => Ok(timed),
            None => Err(format!(
                "it does not reproduce its recording: {}",
                replayed.comparison
            )),
        });
        report(workloads[index], FULL_SIZE, sm_count, timed);
    })
}
