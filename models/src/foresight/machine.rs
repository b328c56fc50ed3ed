//! A launch on one GPU at one clock: the demand at each station and the latency of a load.

use super::caches::Traffic;
use super::constants::Constants;
use super::kernel::{Kernel, SliceLoad};
use super::network::{PerStation, Station};
use crate::gpu::{Clocks, Gpu, HOST_LINK_EFFICIENCY, Parameters};
use crate::quantity::{Bytes, BytesPerCycle, Cycles, Gbps, Ghz, Ns};
use crate::work::{SECTOR, Unit, WARP, WAVEFRONT};

/// The busiest atomic unit that a profile shows, as a share of its peak.
const ATOMIC_EFFICIENCY: f64 = 0.97;

/// Whether FP64 is one narrow unit that the SM's schedulers share, which also does the 64-bit
/// conversions.
pub(super) fn has_narrow_fp64(p: &Parameters) -> bool {
    p.fp64_lanes < 16.0
}

/// A GPU with the fitted values of its parameters, at the L2 and DRAM clocks of one run.
#[derive(Debug, Clone, Copy)]
pub(super) struct Card<'a> {
    pub gpu: &'a Gpu,
    pub parameters: Parameters,
    /// Whether its clocks are held where they are.
    pub is_locked: bool,
    /// The share of the links to L2 that the launch's SMs have.
    pub link_share: f64,
}

/// Unloaded latencies.
#[derive(Debug, Clone, Copy)]
pub(super) struct Latencies {
    pub l1_ns: Ns,
    pub l2_ns: Ns,
    pub dram_ns: Ns,
    pub host_ns: Ns,
    /// The share of a warp's waits that are for L2 or beyond.
    pub beyond_l1: f64,
    /// The share that are for DRAM.
    pub beyond_l2: f64,
    /// The share that are for the host's memory.
    pub from_host: f64,
}

impl<'a> Card<'a> {
    pub(super) fn new(gpu: &'a Gpu, p: Parameters, clocks: Clocks) -> Self {
        Self {
            gpu,
            parameters: match clocks {
                Clocks::Base => p.at_clocks(p.boost_clock_mhz, p.base_l2_clock_mhz),
                Clocks::Boost => p,
            },
            is_locked: clocks == Clocks::Base || gpu.is_as_run,
            link_share: gpu.crossbar_share(p.sm_count),
        }
    }

    /// The cycles for which the launch would keep each unit of a single SM busy; 0 for the rest.
    pub(crate) fn sm_cycles(
        &self,
        kernel: &Kernel,
        source: &Gpu,
        traffic: &Traffic,
        c: &Constants,
    ) -> PerStation<Cycles> {
        let (work, p) = (&kernel.work, &self.parameters);
        let loads_constants = |gpu: &Gpu| gpu.compute_capability.loads_constants();
        let mma = work
            .tensor
            .cycles(self.gpu, kernel.instruction_on(source, self.gpu));
        let lanes = |instructions: f64, lanes: f64| Cycles(instructions * WARP / lanes);
        let narrow_lanes = p.fp64_lanes * c.narrow_fp64_efficiency;
        let mut cycles = PerStation::from_fn(|station| match station {
            Station::Issue => {
                Cycles(work.instructions + c.dispatch_share * kernel.dispatch_stalls)
                    / f64::from(p.schedulers_per_sm)
            }
            Station::Int => lanes(work.alu, p.int_lanes),
            // Integer multiplies take only as many of the lanes as there are integer lanes.
            Station::Fp32 => {
                lanes(work.fma, p.fp32_lanes).max(lanes(kernel.fma_heavy, p.int_lanes))
            }
            Station::Fp16 => lanes(work.fp16 * 2.0, p.fp16_lanes),
            Station::Fp64 if has_narrow_fp64(p) && !has_narrow_fp64(&source.parameters) => {
                // The source counted conversions with the special functions. Code rarely has more
                // than one for two FP64 operations.
                lanes(work.fp64 + work.sfu.min(work.fp64 / 2.0), narrow_lanes)
            }
            Station::Fp64 if has_narrow_fp64(p) => lanes(work.fp64, narrow_lanes),
            Station::Fp64 => lanes(work.fp64, p.fp64_lanes),
            Station::Tensor => mma[Unit::Tensor],
            Station::Sfu => lanes(work.sfu, p.sfu_lanes),
            Station::Address if loads_constants(source) && !loads_constants(self.gpu) => {
                kernel.address_cycles * c.address_share_before_hopper
            }
            Station::Address => kernel.address_cycles,
            Station::Lsu => lanes(work.lsu, p.lsu_lanes),
            Station::L1 => kernel.l1_wavefronts * WAVEFRONT / BytesPerCycle(p.l1_bytes_per_cycle),
            Station::PortRead => traffic.l2_read_bytes / BytesPerCycle(p.sm_read_bytes_per_cycle),
            Station::PortWrite => {
                kernel.port_write_cycles * (SECTOR.0 / p.sm_write_bytes_per_cycle)
            }
            Station::Link
            | Station::L2
            | Station::HotSlice
            | Station::Dram
            | Station::Host
            | Station::Launch => Cycles::ZERO,
        });
        for (station, unit) in [
            (Station::Int, Unit::Int),
            (Station::Fp32, Unit::Fp32),
            (Station::Fp16, Unit::Fp16),
            (Station::Fp64, Unit::Fp64),
        ] {
            cycles[station] += mma[unit];
        }
        cycles
    }

    /// The bandwidth of the pins, or of the way to them where a low L2 clock holds that back.
    pub(super) fn dram_gbps(&self) -> Gbps {
        let p = &self.parameters;
        let bytes = self.gpu.compute_capability.channel_bytes_per_l2_cycle();
        let way_gbps = bytes.map(|bytes| bytes * f64::from(p.dram_channels) * p.l2_clock_mhz / 1e3);
        let way_gbps = way_gbps.filter(|_| self.is_locked);
        Gbps(way_gbps.map_or(p.dram_gbps, |gbps| gbps.min(p.dram_gbps)))
    }

    /// The time for which the launch keeps each of the units that all SMs share busy; 0 for the rest.
    pub(crate) fn shared_ns(
        &self,
        kernel: &Kernel,
        traffic: &Traffic,
        c: &Constants,
    ) -> PerStation<Ns> {
        let (p, l2) = (&self.parameters, &kernel.l2);
        let l2_ghz = Ghz::from_mhz(p.l2_clock_mhz);
        let is_partitioned = p.l2_partitions > 1;
        let own = if is_partitioned {
            1.0
        } else {
            1.0 - l2.fabric_share
        };
        let mean = |load: SliceLoad| load.total_cycles / f64::from(p.l2_slices);

        let lookups = (mean(l2.tags) * own).max(mean(l2.input)) / c.l2_efficiency;
        let bytes = traffic.l2_read_bytes * l2.output_share
            + c.l2_write_weight * kernel.work.l2_write_bytes;
        let hot = l2.tags.excess_cycles.max(l2.input.excess_cycles) / c.hot_slice_efficiency;
        let atomics = (mean(l2.atomics) * own + l2.atomics.excess_cycles) / ATOMIC_EFFICIENCY;

        // The bus turns round most often when reads and writes are equal in number.
        let writes = traffic.dram_write_bytes / traffic.dram_bytes().max(Bytes::ONE);
        let efficiency =
            p.dram_efficiency * (1.0 - p.dram_turnaround_loss * 4.0 * writes * (1.0 - writes));
        // A read opens a row for two sectors, but a lone write, and the read that fills it, for one.
        let lone = p.dram_scatter_slowdown * (1.0 + (2.0 * writes).min(1.0));
        let slowdown = 1.0 + (lone - 1.0) * kernel.scatter;

        let mut ns = PerStation::default();
        ns[Station::Link] = bytes / Gbps(p.l2_gbps * self.link_share);
        ns[Station::L2] = lookups / l2_ghz;
        ns[Station::HotSlice] = hot.max(atomics) / l2_ghz;
        let as_if_even =
            traffic.dram_bytes() + kernel.channel_excess_bytes * f64::from(p.dram_channels);
        ns[Station::Dram] = as_if_even * slowdown / (self.dram_gbps() * efficiency);
        ns[Station::Host] =
            kernel.work.host_bytes() / Gbps(p.host_link_gbps * HOST_LINK_EFFICIENCY);
        ns[Station::Launch] = kernel.work.blocks * Ns(p.block_launch_ns);
        ns
    }

    pub(super) fn latencies(
        &self,
        kernel: &Kernel,
        traffic: &Traffic,
        clock_ghz: Ghz,
        c: &Constants,
    ) -> Latencies {
        let p = &self.parameters;
        let boost_ghz = Ghz::from_mhz(p.boost_clock_mhz);
        let sm_side = Cycles(p.sm_side_cycles());
        let l2_ns = sm_side / clock_ghz + (Cycles(p.l2_latency_cycles) - sm_side) / boost_ghz;
        let miss_ns = Cycles(p.dram_latency_cycles - p.l2_latency_cycles).or_zero() / boost_ghz;
        let any = |bytes: Bytes| {
            1.0 - (1.0 - (bytes / kernel.load_bytes).min(1.0)).powf(c.accesses_awaited)
        };
        let beyond_l1 = any(traffic.l2_read_bytes);
        let from_host = any(kernel.work.host_read_bytes).min(beyond_l1);
        Latencies {
            l1_ns: Cycles(p.l1_latency_cycles) / clock_ghz,
            l2_ns,
            dram_ns: l2_ns + miss_ns,
            host_ns: Ns(p.host_latency_ns),
            beyond_l1,
            beyond_l2: any(traffic.dram_read_bytes).min(beyond_l1 - from_host),
            from_host,
        }
    }
}

impl Latencies {
    /// The mean time for which a warp waits for its loads.
    pub(crate) fn load_ns(&self) -> Ns {
        self.l1_ns * (1.0 - self.beyond_l1)
            + self.l2_ns * (self.beyond_l1 - self.beyond_l2 - self.from_host)
            + self.dram_ns * self.beyond_l2
            + self.host_ns * self.from_host
    }
}
