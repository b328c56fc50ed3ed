//! The card as a launch found it: at the clocks that the launch's own counters give.

use super::{Readings, Work, clock_ghz};
use crate::gpu::{Gpu, GpuError, Parameters, Setting};
use crate::model::{Profiled, Refusal};
use crate::profile::Metric;
use crate::quantity::Ghz;

/// A measured clock this near to a described one is the same clock, measured imperfectly.
pub(crate) const SAME_CLOCK: f64 = 0.03;
/// The same for DRAM. GeForce cards run it 3% under its rating under CUDA, which their described
/// efficiency already holds.
const SAME_DRAM_CLOCK: f64 = 0.04;
/// Higher than any power cap holds a clock.
const UNCAPPED_MHZ: f64 = 10_000.0;

/// The clocks of one launch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AsRun {
    /// The SM clock that was counted.
    pub sm_mhz: f64,
    /// What every counted clock is off by. Before 2023 ncu took cycles and time from two passes.
    pub drift: f64,
    l2_mhz: f64,
    dram_gbps: f64,
}

impl AsRun {
    pub(crate) fn of(c: Readings, work: &Work, p: &Parameters) -> Self {
        let sm_mhz = work.clock_ghz.mhz();
        let off = |value: f64, described: f64| (value / described - 1.0).abs();
        let dram_gbps = c
            .get(Metric::DramPeakBytesPerSecond)
            .filter(|&peak| peak > 0.0);
        let dram_gbps = dram_gbps.map(|peak| peak / 1e9);

        // DRAM's clock stays where it is, so it shows a drift that the SM clock shares.
        let nearest = |mhz| off(mhz, p.base_clock_mhz).min(off(mhz, p.boost_clock_mhz));
        let is_shared = |drift: &f64| {
            nearest(sm_mhz) >= SAME_CLOCK && nearest(sm_mhz / drift) < SAME_CLOCK / 2.0
        };
        let drift = dram_gbps.map(|gbps| gbps / p.dram_gbps).filter(is_shared);
        let drift = drift.unwrap_or(1.0);
        let own = |counted: Option<f64>, described: f64, tolerance: f64| {
            let value = counted.map(|value| value / drift);
            value
                .filter(|&value| off(value, described) >= tolerance)
                .unwrap_or(described)
        };
        let set_mhz = [p.base_clock_mhz, p.boost_clock_mhz].into_iter();
        let set_mhz = set_mhz.fold(sm_mhz / drift, |mhz, set| {
            own(Some(mhz * drift), set, SAME_CLOCK)
        });
        let l2_cycles = c
            .get(Metric::L2CyclesElapsed)
            .filter(|&cycles| cycles > 0.0);
        let l2_mhz = l2_cycles.map(|cycles| cycles / work.duration_ns.0 * 1e3);
        Self {
            sm_mhz,
            drift,
            l2_mhz: own(l2_mhz, p.l2_clock_at(set_mhz), SAME_CLOCK),
            dram_gbps: own(dram_gbps, p.dram_gbps, SAME_DRAM_CLOCK),
        }
    }

    /// The card that `described` becomes when it is held at these clocks.
    pub(crate) fn parameters(&self, described: &Parameters) -> Parameters {
        Parameters {
            base_clock_mhz: self.sm_mhz,
            tensor_boost_clock_mhz: self.sm_mhz,
            fp32_clock_mhz: UNCAPPED_MHZ,
            tensor_clock_mhz: UNCAPPED_MHZ,
            base_l2_clock_mhz: self.l2_mhz,
            dram_gbps: self.dram_gbps,
            ..described.at_clocks(self.sm_mhz, self.l2_mhz)
        }
    }
}

impl Profiled<'_> {
    /// The profiled card, held at the clocks and on the SMs that the launch had. With either kind
    /// of [`Clocks`](crate::gpu::Clocks), ForeSight predicts the measured time on it.
    ///
    /// # Errors
    /// If the launch failed, or its counters are impossible.
    pub fn as_run(&self) -> Result<Gpu, Refusal> {
        let (work, mut gpu) = match Work::of(*self) {
            Err(Refusal::MissingMetrics(_)) => return Ok(self.at_counted_clock()),
            work => (work?, self.source.clone()),
        };
        let clocks = AsRun::of(Readings(&self.launch.counters), &work, &gpu.parameters);
        gpu.parameters = clocks.parameters(&gpu.parameters);
        (gpu.parameters.sm_count, gpu.is_as_run) = (work.sm_count, true);
        Ok(gpu)
    }

    /// The same with some parameters changed. A power limit among them may hold its clock lower.
    ///
    /// # Errors
    /// As [`as_run`](Self::as_run), or if no card could have those settings.
    pub fn as_run_with(&self, settings: &[Setting]) -> Result<Gpu, Refusal> {
        let refused = |error: GpuError| Refusal::BadInput(error.to_string());
        let mut gpu = self.as_run()?;
        let mut limits = settings
            .iter()
            .filter(|one| one.parameter == "power_limit_w");
        if let Some(limit) = limits.next_back() {
            let capped = self.source.with(std::slice::from_ref(limit));
            let (capped, p) = (capped.map_err(refused)?.parameters, &mut gpu.parameters);
            (p.fp32_clock_mhz, p.tensor_clock_mhz) =
                (capped.fp32_clock_mhz, capped.tensor_clock_mhz);
            (p.power_limit_w, gpu.is_as_run) = (capped.power_limit_w, false);
        }
        gpu.with(settings).map_err(refused)
    }

    /// The same from a launch with few counters, whose clock is the boost clock if none gives it.
    pub(crate) fn at_counted_clock(&self) -> Gpu {
        let (c, mut gpu) = (Readings(&self.launch.counters), self.source.clone());
        let p = &self.source.parameters;
        let sm_mhz = clock_ghz(c).map_or(p.boost_clock_mhz, Ghz::mhz);
        let clocks = AsRun {
            sm_mhz,
            drift: 1.0,
            l2_mhz: p.l2_clock_at(sm_mhz),
            dram_gbps: p.dram_gbps,
        };
        (gpu.parameters, gpu.is_as_run) = (clocks.parameters(p), true);
        gpu.parameters.sm_count = c.sm_count(p);
        gpu
    }

    /// The profiled card as a target for other launches. If the launch ran under a lock, that is
    /// its base clock.
    ///
    /// # Errors
    /// As [`as_run`](Self::as_run).
    pub fn card(&self) -> Result<Gpu, Refusal> {
        const LOCKED_BELOW: f64 = 0.9;
        let (ran, mut gpu) = (self.as_run()?.parameters, self.source.clone());
        let p = &mut gpu.parameters;
        p.dram_gbps = ran.dram_gbps;
        if ran.base_clock_mhz < LOCKED_BELOW * p.boost_clock_mhz {
            (p.base_clock_mhz, p.base_l2_clock_mhz) = (ran.base_clock_mhz, ran.l2_clock_mhz);
        }
        for name in ["dram_gbps", "base_clock_mhz", "base_l2_clock_mhz"] {
            if p.get(name) != self.source.parameters.get(name) {
                gpu.sources
                    .insert(name.into(), "the profile's counters".into());
            }
        }
        Ok(gpu)
    }
}
