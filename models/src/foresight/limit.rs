//! A launch's time on a target, what limits it there, and the time if that were faster.

use super::launch::{Body, Calibrated};
use super::network::{Group, Station};
use super::setting::Setting;
use crate::gpu::Gpu;
use crate::model::{Prediction, Refusal, Target};
use crate::quantity::Ns;
use crate::speed_of_light::{Compulsory, Footprint};

/// A unit that is busy for less of the time than this is not what limits a launch.
const BOTTLENECK_LOAD: f64 = 0.6;

/// The host decides what its link gives. FLOPBench's zero-copy kernel takes from 363 to 1142 µs on
/// three cards that all have PCIe 4.0 x16.
const HOST_SPREAD: f64 = 2.5;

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
    /// What the launch must move and compute under `setting`, whose caches may spare some reads.
    pub(super) fn compulsory(&self, setting: &Setting) -> Compulsory {
        Compulsory::counted(&self.kernel.work, setting.written_bytes).within(Footprint {
            read_bytes: setting.traffic.dram_read_bytes.0,
            written_bytes: f64::INFINITY,
        })
    }

    /// The prediction, which is never under the target's speed of light.
    pub(crate) fn bounded(
        &self,
        target: &Target,
        setting: &Setting,
    ) -> Result<(Prediction, Limit), Refusal> {
        let (mut prediction, limit) =
            self.limited(target.gpu, setting, self.least_ns(target, setting))?;
        // Another compiler may find registers for all that this one spilled.
        if let Some(setting) = self.unspilled(target)
            && let Ok((unspilled, _)) =
                self.limited(target.gpu, &setting, self.least_ns(target, &setting))
        {
            let both = prediction.interval_ns.zip(unspilled.interval_ns);
            prediction.interval_ns =
                both.map(|(own, other)| (own.0.min(other.0), own.1.max(other.1)));
        }
        Ok((prediction, limit))
    }

    fn least_ns(&self, target: &Target, setting: &Setting) -> Ns {
        match target.gpu.is_as_run {
            // The card as it ran has shown what it can do.
            true => Ns::ZERO,
            false => Ns(self.compulsory(setting).least(target).time_ns),
        }
    }

    fn limited(
        &self,
        gpu: &Gpu,
        setting: &Setting,
        least_ns: Ns,
    ) -> Result<(Prediction, Limit), Refusal> {
        let body = self.body(setting);
        let (body_ns, library_limit) = self.library_body(gpu, setting, body.time_ns);
        // A launch shorter than the described start-up shows that start-up can be shorter.
        let overhead_share = (self.kernel.work.duration_ns - self.body_ns)
            / Ns(self.source.parameters.launch_overhead_ns.max(1.0));
        let time_ns =
            (body_ns + Ns(gpu.parameters.launch_overhead_ns) * overhead_share).max(least_ns);
        let operator_level = self.operator_level(gpu);
        let reach = self.extrapolation(gpu, setting, &body, operator_level.is_some());
        let (low_ns, high_ns) = self.tuning.weights.interval_ns(time_ns, &reach);
        let host_load = body.steady.network.demand_ns[Station::Host] / body.steady.period_ns;
        let by_host = HOST_SPREAD.powf(host_load.min(1.0) * f64::from(!gpu.is_as_run));
        let by_power = self.by_power_limit(gpu, setting);
        let (Ns(low_ns), Ns(high_ns)) = (
            (low_ns / by_host.sqrt() / by_power).max(least_ns),
            high_ns * by_host * by_power * self.by_conversions(gpu, &body),
        );
        if !(low_ns > 0.0 && high_ns.is_finite()) {
            return Err(Refusal::contradiction());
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
            operator_level,
            ..Prediction::new(time_ns.0, limit.name())
        };
        Ok((prediction, limit))
    }

    /// How far off the clock may be under a power limit that nothing was measured at. An estimate: for
    /// the H100 PCIe, the law with and without a voltage floor differ by a third of the change.
    fn by_power_limit(&self, gpu: &Gpu, setting: &Setting) -> f64 {
        let source = self.source.gpu;
        let is_moved = gpu.name == source.name
            && gpu.parameters.power_limit_w != source.parameters.power_limit_w;
        let change = setting.machine.clock_ghz / self.kernel.work.clock_ghz;
        if is_moved {
            change.max(change.recip()).cbrt()
        } else {
            1.0
        }
    }

    /// The most by which conversions from integers may slow the launch where they move to the
    /// special-function pipe. Counters do not show them, but they come with conversions back, which
    /// are on that pipe already.
    fn by_conversions(&self, gpu: &Gpu, body: &Body) -> f64 {
        let (source, target) = (self.source.gpu.compute_capability, gpu.compute_capability);
        let may_move = source.converts_at_full_rate() && !target.converts_at_full_rate();
        let load = body.steady.network.demand_ns[Station::Sfu] / body.steady.period_ns;
        (2.0 * load.min(1.0) * f64::from(may_move && !self.builds.has_code(target))).max(1.0)
    }

    pub(super) fn relieved(
        mut self,
        target: &Target,
        factor: f64,
    ) -> Result<[Prediction; 2], Refusal> {
        let mut setting = self.setting(target)?;
        let (before, limit) = self.bounded(target, &setting)?;
        let mut gpu = target.gpu.clone();
        let (machine, delay) = (&mut setting.machine, &mut setting.delay);
        match limit {
            Limit::StartUp => gpu.parameters.launch_overhead_ns /= factor,
            Limit::Imbalance => self.tail.shorten(factor),
            Limit::Latency => {
                let l = &mut machine.latencies;
                let waits = [&mut delay.fixed, &mut delay.pipes, &mut delay.fetch];
                let loads = [
                    &mut delay.loads,
                    &mut l.l1_ns,
                    &mut l.l2_ns,
                    &mut l.dram_ns,
                    &mut l.host_ns,
                ];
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
        Ok([before, self.limited(&gpu, &setting, Ns::ZERO)?.0])
    }
}
