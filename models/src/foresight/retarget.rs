//! A calibrated launch's setting on another configuration.

use super::clock::Activity;
use super::code::Build;
use super::launch::Calibrated;
use super::machine::Card;
use super::network::{Group, PerStation};
use super::placement::Placement;
use super::queueing::Machine;
use super::setting::{Delay, Setting};
use crate::gpu::{Clocks, Gpu};
use crate::model::{Refusal, Target};
use crate::quantity::{Cycles, Ghz, Ns};
use crate::work::{WARP, check_memory};

impl Calibrated<'_> {
    pub(super) fn setting(&self, target: &Target) -> Result<Setting, Refusal> {
        check_memory(self.kernel.work.memory_bytes, target.gpu)?;
        let build = self.builds.on(target.gpu.compute_capability);
        self.setting_of(build, target)
    }

    /// Without its spills, if it has some and its code for the target is unknown.
    pub(super) fn unspilled(&self, target: &Target) -> Option<Setting> {
        let build = self.builds.unspilled(target.gpu.compute_capability)?;
        self.setting_of(Some(build), target).ok()
    }

    /// With `build` in place of the profiled code.
    pub(super) fn setting_of(
        &self,
        build: Option<&Build>,
        target: &Target,
    ) -> Result<Setting, Refusal> {
        let card = Card::new(
            target.gpu,
            self.tuning.parameters(target.gpu),
            target.clocks,
        );
        let kernel = build.map_or(&self.kernel, |build| &build.kernel);
        let mut placement = Placement::new(kernel, card.gpu, card.parameters.sm_count)?;
        if self.is_resized_for(card.gpu) {
            placement = placement.resized(kernel, self.source.gpu.physical_sm_count, card.gpu);
        }
        let clock_ghz = |activity| {
            (self.governor).clock_ghz(card.gpu, &card.parameters, target.clocks, activity)
        };
        Ok(self.placed(build, &card, placement, clock_ghz))
    }

    /// On `card`, which is the source or some of its SMs, with no more than `slots` blocks on each.
    pub(super) fn on_source(&self, card: &Card, slots: u32) -> Result<Setting, Refusal> {
        let mut placement = Placement::new(&self.kernel, card.gpu, card.parameters.sm_count)?;
        placement.slots = placement.slots.min(slots.into());
        // Fewer SMs lift a clock that the power cap held back.
        let described = self.tuning.parameters(card.gpu);
        let free_ghz =
            |activity| (self.governor).clock_ghz(card.gpu, &described, Clocks::Boost, activity);
        let clock_ghz =
            |activity| self.kernel.work.clock_ghz * (free_ghz(activity) / free_ghz(self.activity));
        Ok(self.placed(None, card, placement, clock_ghz))
    }

    fn placed(
        &self,
        build: Option<&Build>,
        card: &Card,
        placement: Placement,
        clock_ghz: impl Fn(Activity) -> Ghz,
    ) -> Setting {
        let c = &self.tuning.constants;
        let mut kernel = build.map_or(&self.kernel, |build| &build.kernel);
        let written_bytes = build.map_or(self.at_source.written_bytes, |build| build.written_bytes);
        let pressure = self.curves.pressure(kernel, card.gpu, &placement, c);
        let mut traffic = self.curves.traffic(kernel, written_bytes, &pressure, c);
        let (mut trips, mut spilling) = (self.split.queueing.trips, None);
        if let Some(spills) = build.and_then(|build| build.spills) {
            let kernel_with_spills = spilling.insert(*kernel);
            spills.add_to(kernel_with_spills, &mut traffic, &placement, &pressure);
            let instructions = self.kernel.work.instructions;
            trips = trips.min(kernel.loads / instructions)
                + spills.loads / c.loads_in_flight / instructions;
            kernel = kernel_with_spills;
        }
        let sm_cycles = card.sm_cycles(kernel, self.source.gpu, &traffic, c);
        let clock_ghz = clock_ghz(Activity::new(
            &sm_cycles,
            placement.sms / f64::from(card.gpu.physical_sm_count),
            kernel.work.tensor.power(card.gpu),
        ));
        let mut machine = card.machine(kernel, &placement, &sm_cycles, &traffic, clock_ghz, c);
        machine.demand_ns = machine.demand_ns.times(&self.demand_scale(card.gpu));
        // All times are for each instruction that was profiled.
        let length = kernel.work.instructions / self.kernel.work.instructions;
        machine.demand_ns.scale(Group::ALL, length);
        machine.sm_launch_ns *= length;
        for station in Group::SHARED_MEMORY.stations() {
            machine.demand_ns[station] += self.split.ramp_ns[station];
        }

        // Slots that stayed empty only because the grid had run out are filled in further waves.
        let source_fills = self.at_source.placement.fills(&self.kernel);
        let first_wave = source_fills / placement.fills(kernel);
        let refilled = (c.drain_share / source_fills).min(1.0) * (1.0 - first_wave).max(0.0);
        let mut delay = self.delay(card, &machine, first_wave, trips);
        delay.fixed *= length;
        delay.fetch *= length;
        Setting {
            machine,
            placement,
            traffic,
            delay,
            trips,
            written_bytes,
            follow_ratio: self.split.barrier_ratio + self.split.idle_ratio * (1.0 - refilled),
        }
    }

    /// A pattern that misses a shared unit's best rate does so less surely under another address hash.
    fn demand_scale(&self, gpu: &Gpu) -> PerStation<f64> {
        let mut scale = self.split.demand_scale;
        if gpu.compute_capability != self.source.gpu.compute_capability {
            for station in Group::SHARED_MEMORY.stations() {
                if scale[station] > 1.0 {
                    scale[station] = scale[station].powf(self.tuning.constants.stretch_persistence);
                }
            }
        }
        scale
    }

    /// A grid of a whole number of blocks for each SM was sized by a host that asked for the SM
    /// count, and would ask again on another card. A partition still reports the whole card's.
    pub(crate) fn is_resized_for(&self, gpu: &Gpu) -> bool {
        let card_sms = self.source.gpu.physical_sm_count;
        let per_sm = self.kernel.work.blocks / f64::from(card_sms);
        gpu.physical_sm_count != card_sms
            && per_sm.fract() == 0.0
            && per_sm <= self.at_source.placement.slots
    }

    /// `first_wave` is the first wave's share of the launch, over its share on the source.
    fn delay(&self, card: &Card, machine: &Machine, first_wave: f64, trips: f64) -> Delay {
        let (work, split, c) = (&self.kernel.work, &self.split, &self.tuning.constants);
        let (from, to) = (&self.source.parameters, &card.parameters);
        // A scheduler's share of a unit takes a warp's instruction in this many cycles.
        let passes = |lanes: f64, schedulers: u32| WARP * f64::from(schedulers) / lanes;
        let longer = |from_lanes, to_lanes| {
            passes(to_lanes, to.schedulers_per_sm) - passes(from_lanes, from.schedulers_per_sm)
        };
        let pipe_cycles = c.pipe_exposure
            * (work.fp64 * (to.fp64_latency_cycles - from.fp64_latency_cycles)
                + work.fma * longer(from.fp32_lanes, to.fp32_lanes)
                + work.lsu * longer(from.lsu_lanes, to.lsu_lanes));
        let (was, is) = (&self.at_source.machine.latencies, &machine.latencies);
        Delay {
            fixed: split.fixed_cycles / machine.clock_ghz + split.sleep_ns,
            pipes: Cycles(pipe_cycles / work.instructions).max(-0.75 * split.fixed_cycles)
                / machine.clock_ghz,
            // Instructions come from L2, and constants, being cold, from DRAM.
            fetch: (self.fetch_ns(card.gpu) * (is.l2_ns / was.l2_ns)
                + split.constants_ns * (is.dram_ns / was.dram_ns))
                * (1.0 + split.cold_share * (first_wave - 1.0)),
            loads: trips * is.load_ns(),
        }
    }

    /// The stall on instruction fetch that the launch would have on `gpu`, at the source's latency.
    fn fetch_ns(&self, gpu: &Gpu) -> Ns {
        // What branches cause. A longer stall is that of code that streams through the caches.
        const BRANCH_CYCLES: Cycles = Cycles(0.5);
        // The first wave misses on all of its code, whatever the caches.
        let steady_ns =
            self.split.fetch_ns * (1.0 - self.at_source.placement.fills(&self.kernel).recip());
        let streaming_ns = (steady_ns - BRANCH_CYCLES / self.kernel.work.clock_ghz).or_zero();
        let cost = |gpu: &Gpu| gpu.compute_capability.long_code_cost();
        self.split.fetch_ns - streaming_ns * (1.0 - (cost(gpu) / cost(self.source.gpu)).min(1.0))
    }
}
