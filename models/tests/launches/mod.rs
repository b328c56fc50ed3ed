//! Made-up launches on an H100 whose counters agree with each other, for closed-form tests.

use foresight_models::gpu::{Gpu, catalog};
use foresight_models::profile::{Launch, Metric};

pub(crate) const H100_SMS: f64 = 132.0;
pub(crate) const H100_GHZ: f64 = 1.98;

pub(crate) fn h100() -> &'static Gpu {
    catalog::get("h100").unwrap()
}

/// Sixteen warps on each scheduler, which issues every cycle.
pub(crate) fn issue_bound() -> Sketch {
    Sketch {
        not_selected: 12.0,
        fma: 0.5,
        ..Sketch::default()
    }
}

/// A grid of equal blocks of eight warps. Stalls are cycles for each instruction.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sketch {
    pub blocks: f64,
    /// Decides how many blocks an SM holds: 8 with none, and 1 with 120 KiB.
    pub shared_kib: f64,
    pub instructions_per_warp: f64,
    pub wait: f64,
    pub not_selected: f64,
    pub long_scoreboard: f64,
    pub barrier: f64,
    /// Shares of the instructions.
    pub fma: f64,
    pub fp64: f64,
    pub loads: f64,
    /// What each load brings from DRAM.
    pub load_bytes: f64,
}

impl Default for Sketch {
    fn default() -> Self {
        Self {
            blocks: H100_SMS * 8.0 * 400.0,
            shared_kib: 0.0,
            instructions_per_warp: 1e4,
            wait: 3.0,
            not_selected: 0.0,
            long_scoreboard: 0.0,
            barrier: 0.0,
            fma: 0.0,
            fp64: 0.0,
            loads: 0.0,
            load_bytes: 128.0,
        }
    }
}

impl Sketch {
    pub(crate) fn launch(&self) -> Launch {
        let slots = (228.0 / (self.shared_kib + 1.0)).floor().min(8.0);
        let resident = slots.min((self.blocks / H100_SMS).ceil());
        let cpi = 1.0 + self.wait + self.not_selected + self.long_scoreboard + self.barrier;
        let wave_cycles = self.instructions_per_warp * cpi;
        let cycles = (self.blocks / H100_SMS / resident).ceil() * wave_cycles;
        let active_cycles = self.blocks / resident * wave_cycles / H100_SMS;
        let duration_ns = cycles / H100_GHZ + h100().parameters.launch_overhead_ns;
        let instructions = self.blocks * 8.0 * self.instructions_per_warp;
        let percent = |share: f64, peak: f64| {
            100.0 * share * instructions / (active_cycles * H100_SMS * peak)
        };
        let bytes = self.loads * instructions * self.load_bytes;
        let counters = [
            (Metric::DurationNs, duration_ns),
            (Metric::SmCyclesElapsed, duration_ns * H100_GHZ),
            (Metric::SmCyclesActive, active_cycles),
            (Metric::GridSize, self.blocks),
            (Metric::BlockSize, 256.0),
            (Metric::RegistersPerThread, 32.0),
            (Metric::StaticSharedBytes, 0.0),
            (Metric::DynamicSharedBytes, self.shared_kib * 1024.0),
            (Metric::WarpInstructions, instructions),
            (Metric::ActiveWarps, resident * 8.0),
            (Metric::StallWait, self.wait),
            (Metric::StallNotSelected, self.not_selected),
            (Metric::StallLongScoreboard, self.long_scoreboard),
            (Metric::StallBarrier, self.barrier),
            (Metric::StallShortScoreboard, 0.0),
            (Metric::StallMathPipeThrottle, 0.0),
            (Metric::AluPct, 0.0),
            (Metric::FmaPct, percent(self.fma, 4.0)),
            (Metric::Fp64Pct, percent(self.fp64, 2.0)),
            (Metric::L1WavefrontsPct, 0.0),
            (Metric::L1HitPct, 0.0),
            (Metric::GlobalLoadRequests, self.loads * instructions),
            (Metric::L2Sectors, bytes / 32.0),
            (Metric::DramReadBytes, bytes),
            (Metric::DramWriteBytes, 0.0),
        ];
        Launch {
            kernel: "sketch".into(),
            counters: counters.into_iter().collect(),
            ..Launch::default()
        }
    }
}
