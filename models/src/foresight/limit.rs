//! A launch's time on a target, what limits it there, and the time if that were faster.

use super::launch::{Calibrated, Setting};
use super::network::{Group, Station};
use crate::gpu::Gpu;
use crate::model::{Prediction, Refusal, Target};

/// A unit that is busy for less of the time than this is not what limits a launch.
const BOTTLENECK_LOAD: f64 = 0.6;

#[derive(Debug, Clone, Copy)]
pub(super) enum Limit {
    StartUp,
    Imbalance,
    Latency,
    Unit(Station),
}

impl Limit {
    fn name(self) -> &'static str {
        match self {
            Self::StartUp => "start-up",
            Self::Imbalance => "imbalance",
            Self::Latency => "latency",
            Self::Unit(station) => station.name(),
        }
    }
}

impl Calibrated<'_> {
    pub fn limited(&self, gpu: &Gpu, setting: &Setting) -> Result<(Prediction, Limit), Refusal> {
        let body = self.body(setting);
        let (body_ns, library_limit) = self.library_body(gpu, setting, body.time_ns);
        // A launch shorter than the described start-up shows that start-up can be shorter.
        let overhead_share = (self.kernel.work.duration_ns - self.body_ns)
            / self.source.parameters.launch_overhead_ns.max(1.0);
        let time_ns = body_ns + gpu.parameters.launch_overhead_ns * overhead_share;
        let doubts = self.doubts(gpu, setting, &body);
        let (low_ns, high_ns) = self.tuning.weights.interval_ns(time_ns, &doubts);
        if !(low_ns > 0.0 && high_ns.is_finite()) {
            return Err(Refusal::BadInput(
                "the counters contradict each other: profile the launch again".into(),
            ));
        }

        let (busiest, demand_ns) = body.steady.network.demand_ns.max(Group::ALL);
        let limit = match library_limit {
            Some(station) => Limit::Unit(station),
            None if time_ns > 2.0 * body_ns => Limit::StartUp,
            None if body.tail_share > 0.5 => Limit::Imbalance,
            None if demand_ns < BOTTLENECK_LOAD * body.steady.period_ns => Limit::Latency,
            None => Limit::Unit(busiest),
        };
        let prediction = Prediction {
            interval_ns: Some((low_ns, high_ns)),
            operator_level: self.operator_level(gpu),
            ..Prediction::new(time_ns, limit.name())
        };
        Ok((prediction, limit))
    }

    pub fn relieved(mut self, target: &Target, factor: f64) -> Result<[Prediction; 2], Refusal> {
        let mut setting = self.setting(target)?;
        let (before, limit) = self.limited(target.gpu, &setting)?;
        let mut gpu = target.gpu.clone();
        let (machine, delay) = (&mut setting.machine, &mut setting.delay);
        match limit {
            Limit::StartUp => gpu.parameters.launch_overhead_ns /= factor,
            Limit::Imbalance => self.tail_power /= factor * factor,
            Limit::Latency => {
                let l = &mut machine.latencies;
                let waits = [&mut delay.fixed, &mut delay.pipes, &mut delay.fetch];
                let loads = [&mut delay.loads, &mut l.l1_ns, &mut l.l2_ns, &mut l.dram_ns];
                (waits.into_iter().chain(loads)).for_each(|ns| *ns /= factor);
            }
            Limit::Unit(station) => {
                machine.demand_ns[station] /= factor;
                // These two are also read from outside the network.
                match station {
                    Station::Dram => gpu.parameters.dram_gbps *= factor,
                    Station::Launch => machine.sm_launch_ns /= factor,
                    _ => {}
                }
            }
        }
        Ok([before, self.limited(&gpu, &setting)?.0])
    }
}
