//! A launch's time from a few waves of its blocks, for any model that reads a trace.
//!
//! The sample runs on a few of the GPU's SMs, with their share of its L2, DRAM and block
//! distributor. So each block meets the contention that it would in the launch, and a simulator
//! has few SMs to step through. If the sample holds all that those SMs get of the launch, one run
//! gives its time. Otherwise two runs, whole waves apart, give the time of a further wave.
//! docs/simulators.md has the method's error.

mod sample;
#[cfg(test)]
mod tests;

pub use sample::Sample;

use crate::counters::{Counter, Counters};
use crate::gpu::Gpu;
use crate::model::Refusal;
use crate::trace::Trace;

/// A run has this many waves if the sample allows it, and the rest of the sample goes on more SMs.
const WAVES: u64 = 8;
/// One SM alone has no neighbour to fill its gaps in the way to memory, so two are worth half the waves.
const WAVES_ON_TWO_SMS: u64 = 4;
/// A difference of two runs needs a wave for each.
const LEAST_WAVES: u64 = 2;
/// A launch whose mean block is this much longer than the sample's has its work somewhere else.
const MOST_UNSEEN_WORK: f64 = 1.25;

/// One run of a model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Run {
    /// The first blocks of the sample, as a whole launch.
    pub trace: Trace,
    /// How many those are.
    pub blocks: u64,
    /// Their length.
    pub warp_instructions: u64,
    /// How many of their warps run at once.
    pub resident_warps: u64,
    /// The part of the GPU that they run on.
    pub gpu: Gpu,
}

/// The runs that stand for a launch on one GPU, and the way from their results to the launch's.
#[derive(Debug, Clone)]
pub struct Projection {
    runs: Vec<Run>,
    /// What the runs' SMs do of the launch.
    share: f64,
    launch_instructions: f64,
    /// The least time in which one L2 slice gets through the atomics on the busiest line.
    hot_spot_ns: f64,
}

impl Sample {
    /// Plans the runs for `gpu`.
    ///
    /// # Errors
    /// If a block does not fit the GPU, the sample is less than two waves of one SM, or the
    /// launch has much longer blocks elsewhere.
    pub fn projection(&self, gpu: &Gpu) -> Result<Projection, Refusal> {
        let shape = self.header().block_shape();
        let wave = u64::from(shape.blocks_per_sm(gpu).map_err(|parameter| {
            Refusal::CannotRun(format!("one block needs a larger {parameter}"))
        })?);
        let (sampled, launched) = (self.header().blocks(), self.launch().blocks);
        let launch_instructions = self.launch().warp_instructions as f64;
        let seen = self.warp_instructions(sampled) as f64 * launched as f64 / sampled as f64;
        if launch_instructions > MOST_UNSEEN_WORK * seen {
            return Err(Refusal::BadInput(
                "the launch has much longer blocks than its sample: trace the whole launch".into(),
            ));
        }
        let all_sms = u64::from(gpu.parameters.sm_count);
        let per_sm = launched.div_ceil(all_sms);
        let sms = (sampled / (WAVES * wave))
            .max((sampled / (WAVES_ON_TWO_SMS * wave)).clamp(1, 2))
            .min(all_sms);
        let (sms, lengths) = if per_sm * sms <= sampled || per_sm <= sampled.min(WAVES * wave) {
            ((sampled / per_sm).min(all_sms), vec![per_sm])
        } else if sampled / sms >= LEAST_WAVES * wave {
            // The last wave is as full as the launch's, where that leaves waves enough.
            let most = sampled / sms;
            let like_launch = most - (most + wave - per_sm % wave) % wave;
            let long = Some(like_launch).filter(|&blocks| blocks >= LEAST_WAVES * wave);
            let long = long.unwrap_or(most - most % wave);
            (sms, vec![long - long / wave / 2 * wave, long])
        } else {
            let warps = per_sm.min(WAVES * wave) * u64::from(shape.warps());
            return Err(Refusal::BadInput(format!(
                "{}: the sample is too small to project on the {}: take one of {warps} warps",
                self.name(),
                gpu.name
            )));
        };
        let share = (sms * per_sm) as f64 / launched as f64;
        let run = |length: u64| {
            let blocks = sms * length;
            let mut part = gpu.part(sms as u32, share);
            part.parameters.l2_mib = self.l2_mib(gpu, share, blocks, sms * wave);
            Run {
                trace: self.first(blocks),
                blocks,
                warp_instructions: self.warp_instructions(blocks),
                resident_warps: sms * wave * u64::from(shape.warps()),
                gpu: part,
            }
        };
        Ok(Projection {
            runs: lengths.into_iter().map(run).collect(),
            share,
            launch_instructions,
            hot_spot_ns: self.hot_spot_atomics() * 1e3 / gpu.parameters.l2_clock_mhz,
        })
    }

    /// The L2 for a run of `blocks`. It holds what all blocks share, as the GPU's does once for
    /// all SMs, and as much of the rest as the GPU's holds of the launch's: so a short run writes
    /// back as large a part of what it stores. It has room for one wave, with its local
    /// memory, if the SMs' `share` has.
    fn l2_mib(&self, gpu: &Gpu, share: f64, blocks: u64, wave_blocks: u64) -> f64 {
        let (shared_mib, block_mib) = self.footprint_mib();
        let whole_mib = gpu.parameters.l2_mib;
        let own_mib = whole_mib * blocks as f64 / self.launch().blocks as f64;
        let (wave, share_mib) = (wave_blocks as f64, whole_mib * share);
        let own_mib = own_mib.max(block_mib * wave) + self.local_mib() * wave;
        (shared_mib + own_mib.min(share_mib)).min(whole_mib)
    }
}

impl Projection {
    /// One or two, the longer last.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// A figure that grows with the instructions, where the runs' SMs have done their share of
    /// the launch. One run is taken to grow from `at_start`.
    fn extrapolate(&self, values: &[f64], at_start: f64) -> f64 {
        let points = (self.runs.iter().zip(values)).map(|(run, &y)| (run.warp_instructions, y));
        let points: Vec<_> = [(0, at_start)].into_iter().chain(points).collect();
        let [.., (short, from), (long, to)] = points[..] else {
            return at_start;
        };
        let slope = (to - from).max(0.0) / (long - short).max(1) as f64;
        to + slope * (self.launch_instructions * self.share - long as f64)
    }

    /// The launch's time, from those of the [`runs`](Self::runs).
    ///
    /// # Errors
    /// If atomics on one line may decide it. A part of the GPU has all of that line's slice.
    pub fn time_ns(&self, times_ns: &[f64]) -> Result<f64, Refusal> {
        let last = &self.runs[self.runs.len() - 1];
        let time_ns = self.extrapolate(times_ns, last.gpu.parameters.launch_overhead_ns);
        if self.hot_spot_ns > time_ns {
            return Err(Refusal::BadInput(
                "the atomics of all blocks queue for one line, which a sample cannot show: \
                 trace the whole launch"
                    .into(),
            ));
        }
        Ok(time_ns)
    }

    /// The launch's counters but its IPC, from those of the runs. Rates are the longer run's.
    pub fn counters(&self, of_runs: &[Counters]) -> Counters {
        let whole = |counter| {
            let values: Option<Vec<_>> = of_runs.iter().map(|run| run.get(counter)).collect();
            values.map(|values| self.extrapolate(&values, 0.0) / self.share)
        };
        (of_runs.last().cloned().unwrap_or_default())
            .with(Counter::DramBytes, whole(Counter::DramBytes))
            .with(Counter::WarpInstructions, whole(Counter::WarpInstructions))
            .with(Counter::Ipc, None)
    }
}
