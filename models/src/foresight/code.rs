//! The kernel as it is compiled for another architecture: its registers, its instructions by class,
//! and its spills.
//!
//! Machine code does not say how often each instruction runs. So the counts stay the profile's, each
//! changed in the ratio of the two codes' static counts.

use super::caches::{Pressure, Traffic};
use super::constants::Constants;
use super::kernel::Kernel;
use super::placement::Placement;
use crate::gpu::ComputeCapability;
use crate::model::Profiled;
use crate::profile::{Class, Code, Metric};
use crate::quantity::{Bytes, Cycles};
use crate::work::{Readings, SECTOR, WAVEFRONT};

/// The program's own work. A compiler moves some of it from one pipe to another, and adds the rest.
const WORK: [Class; 10] = [
    Class::Fp32,
    Class::Imad,
    Class::Alu,
    Class::Fp16,
    Class::Fp64,
    Class::Sfu,
    Class::Convert64,
    Class::Tensor,
    Class::Shared,
    Class::Global,
];
/// What the counts of the pipes leave of all instructions.
const OVERHEAD: [Class; 3] = [Class::Constant, Class::Other, Class::Tensor];
/// Where its classes' shares differ by more than this in all, the two codes have other loops, and
/// their counts cannot be compared.
const MAX_UNLIKENESS: f64 = 0.3;
/// A class with less than this share of the code is as likely to lie off the hot path as on it.
const RARE: f64 = 0.005;
/// What each thread can have while an SM holds 32 warps.
pub(super) const FULL_SM_REGISTERS: u32 = 64;
/// Stacks within this factor hold the same arrays, or about the same spills.
const SAME_STACK: f64 = 1.15;
/// The same for spills that are counted in the code alone.
const SAME_SPILLS: f64 = 1.5;
/// Options of the compiler move a kernel's registers by up to this factor.
const SAME_REGISTERS: f64 = 1.6;

fn is_within(factor: f64, a: f64, b: f64) -> bool {
    a.max(b) <= factor * a.min(b)
}

/// The launch with the code of one architecture.
#[derive(Debug, Clone, Copy)]
pub(super) struct Build {
    /// Its traffic leaves out that of `spills`.
    pub kernel: Kernel,
    pub written_bytes: Bytes,
    /// Absent where the stack is used as on the source, whose traffic then stands.
    pub spills: Option<Spills>,
}

/// Warp instructions that use the stack.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Spills {
    pub loads: f64,
    stores: f64,
    stack_bytes: Bytes,
}

/// Builds for the architectures that a profile has code of.
#[derive(Debug, Clone)]
pub(super) struct Builds<'a> {
    codes: &'a [Code],
    /// For each of `codes`; none for the one that was profiled.
    builds: Vec<Option<Build>>,
    source: ComputeCapability,
    /// What is usual for a generation that has constants as operands where the source loads them, or
    /// the other way round.
    usual: Build,
    /// The best that another compiler may make of a launch that spills.
    unspilled: Option<Build>,
}

impl<'a> Builds<'a> {
    pub(super) fn new(
        profiled: Profiled<'a>,
        codes: &'a [Code],
        own: &Build,
        constants: &Constants,
    ) -> Self {
        let c = Readings(&profiled.launch.counters);
        let capability = profiled.source.compute_capability;
        let profiled = Code::chosen(codes, capability);
        // Another compiler's code for the source may be nothing like what ran.
        let registers = f64::from(own.kernel.work.block.registers_per_thread);
        let source = profiled
            .filter(|code| is_within(SAME_REGISTERS, registers, code.registers.max(16).into()));
        let measured = Spills::measured(c, source);
        let overhead = constants
            .overhead_before_hopper
            .powi(if capability.loads_constants() { 1 } else { -1 });
        let mut usual = *own;
        (usual.kernel).recount(|classes| if classes == OVERHEAD { overhead } else { 1.0 });
        let build = |code: &Code| {
            let is_other = code.architecture.loads_constants() != capability.loads_constants();
            let overhead = is_other.then_some(overhead);
            (Some(code) != profiled).then(|| own.with_code(c, &measured, source, code, overhead))
        };
        let unspilled = || {
            let mut build = usual.respilled(c, &measured, Spills::default());
            let registers = &mut build.kernel.work.block.registers_per_thread;
            *registers = FULL_SM_REGISTERS.min(*registers);
            build
        };
        Self {
            codes,
            source: capability,
            usual,
            builds: codes.iter().map(build).collect(),
            unspilled: (measured.loads > RARE * own.kernel.loads).then(unspilled),
        }
    }

    pub(super) fn has_code(&self, capability: ComputeCapability) -> bool {
        Code::chosen(self.codes, capability).is_some()
    }

    /// The launch without its spills, if it has some and its code for `capability` is unknown.
    pub(super) fn unspilled(&self, capability: ComputeCapability) -> Option<&Build> {
        (self.unspilled.as_ref())
            .filter(|_| self.source != capability && !self.has_code(capability))
    }

    /// The build that a card of `capability` runs, unless that is the profiled one.
    pub(super) fn on(&self, capability: ComputeCapability) -> Option<&Build> {
        let Some(chosen) = Code::chosen(self.codes, capability) else {
            let is_other = capability.loads_constants() != self.source.loads_constants();
            return is_other.then_some(&self.usual);
        };
        let place = self
            .codes
            .iter()
            .position(|code| std::ptr::eq(code, chosen))?;
        self.builds[place].as_ref()
    }
}

fn count(code: &Code, classes: &[Class]) -> f64 {
    let counts = classes.iter().filter_map(|class| code.mix.get(class));
    counts.map(|count| count.max(0.0)).sum()
}

impl Spills {
    fn measured(c: Readings, source: Option<&Code>) -> Self {
        let loads = c.count(Metric::LocalLoadRequests);
        let stores_per_load = source.map(|code| {
            count(code, &[Class::LocalStore]) / count(code, &[Class::LocalLoad]).max(1.0)
        });
        Self {
            loads,
            stores: (c.get(Metric::LocalStoreRequests))
                .unwrap_or(loads * stores_per_load.unwrap_or(1.0)),
            stack_bytes: Bytes(source.map_or(0.0, |code| code.stack_bytes.into())),
        }
    }

    /// Adds them to a launch's `kernel` and `traffic` on `gpu`. The resident threads' stacks are
    /// walked through again and again. Every store goes on to L2, which writes it back if the stacks
    /// overflow there, and still has the line for a load unless they do so by far.
    pub(super) fn add_to(
        &self,
        kernel: &mut Kernel,
        traffic: &mut Traffic,
        placement: &Placement,
        caches: &Pressure,
    ) {
        let stacks = self.stack_bytes * placement.resident() * f64::from(kernel.work.block.threads);
        let overflow = |x: f64| x * x / (1.0 + x * x);
        let past_l1 = overflow(stacks / caches.l1_bytes);
        let past_l2 = overflow(stacks * placement.sms / caches.distinct_l2_bytes);
        let (loaded, stored) = (self.loads * WAVEFRONT, self.stores * WAVEFRONT);
        let own = kernel.work.l2_read_bytes;
        kernel.move_through_l2(own + loaded * past_l1, kernel.work.l2_write_bytes + stored);
        kernel.load_bytes += loaded;
        traffic.l2_read_bytes += loaded * past_l1;
        traffic.dram_read_bytes += loaded * past_l1 * past_l2 * past_l2;
        traffic.dram_write_bytes += stored * past_l2;
    }
}

impl Build {
    /// With `code` in place of `source`, which the same compiler made with no limit on registers.
    pub(super) fn limited(&self, c: Readings, source: &Code, code: &Code) -> Self {
        let measured = Spills::measured(c, Some(source));
        let mut build = self.with_code(c, &measured, Some(source), code, None);
        build.kernel.work.block.registers_per_thread = code.registers;
        build
    }

    /// `overhead` is what is usual for the instructions outside the pipes, where the generations differ.
    fn with_code(
        &self,
        c: Readings,
        measured: &Spills,
        source: Option<&Code>,
        code: &Code,
        overhead: Option<f64>,
    ) -> Self {
        // A loop that is unrolled further has more of every class.
        let share = |code, classes: &[Class]| count(code, classes) / count(code, &WORK).max(1.0);
        let alike = source.filter(|source| {
            let gap = |class| (share(code, &[class]) - share(source, &[class])).abs();
            WORK.into_iter().map(gap).sum::<f64>() < MAX_UNLIKENESS
        });
        let mut build = *self;
        build.kernel.recount(|classes| {
            let ratio = |source| (share(code, classes) + RARE) / (share(source, classes) + RARE);
            let ratio = alike.map_or(1.0, ratio);
            // Constants are mostly loaded before the loops, where the static counts weigh little.
            match overhead.filter(|_| classes == OVERHEAD) {
                Some(usual @ ..1.0) => ratio.min(usual),
                Some(usual) => ratio.max(usual),
                None => ratio,
            }
        });
        let block = &mut build.kernel.work.block;
        // Built with other options than the profiled program, the code still shows the difference.
        let more = source.map_or(0, |source| {
            i64::from(block.registers_per_thread) - i64::from(source.registers.max(16))
        });
        block.registers_per_thread = (i64::from(code.registers) + more).clamp(1, 255) as u32;
        let own_bytes = source.map_or(code.shared_bytes, |source| source.shared_bytes);
        block.shared_bytes =
            (block.shared_bytes.saturating_add(code.shared_bytes)).saturating_sub(own_bytes);

        // The profile shows how often the source's own spills ran, and else how often all did.
        let runs = |class, counted: f64| match source.map(|source| share(source, &[class])) {
            Some(was) if was > 0.0 && counted > 0.0 => counted * share(code, &[class]) / was,
            _ => {
                self.kernel.work.instructions * count(code, &[class])
                    / code.mix.values().sum::<f64>().max(1.0)
            }
        };
        let spills = Spills {
            loads: runs(Class::LocalLoad, measured.loads),
            stores: runs(Class::LocalStore, measured.stores),
            stack_bytes: Bytes(code.stack_bytes.into()),
        };
        let is_same = match source {
            Some(_) => is_within(SAME_STACK, measured.stack_bytes.0, spills.stack_bytes.0),
            None => is_within(SAME_SPILLS, measured.loads, spills.loads),
        };
        if is_same {
            build
        } else {
            build.respilled(c, measured, spills)
        }
    }

    /// With `spills` in place of the `measured` ones. Of the measured traffic, that much stays which
    /// the global loads and stores can have made.
    fn respilled(mut self, c: Readings, measured: &Spills, spills: Spills) -> Self {
        let kernel = &mut self.kernel;
        let global = |all: Bytes, local: f64, requests| {
            (all - local * WAVEFRONT).max(all.min(c.count(requests) * WAVEFRONT))
        };
        kernel.load_bytes = global(
            kernel.load_bytes,
            measured.loads,
            Metric::GlobalLoadRequests,
        ) + Bytes::ONE;
        let written = global(
            kernel.work.l2_write_bytes,
            measured.stores,
            Metric::GlobalStoreRequests,
        );
        kernel.move_through_l2(kernel.work.l2_read_bytes.min(kernel.load_bytes), written);
        kernel.loads = (kernel.loads - measured.loads).max(0.0);

        let more = spills.loads + spills.stores - measured.loads - measured.stores;
        let work = &mut kernel.work;
        work.dram_read_bytes = work.dram_read_bytes.min(work.l2_read_bytes);
        work.dram_write_bytes = work.dram_write_bytes.min(written);
        work.lsu = (work.lsu + more).max(kernel.loads);
        work.instructions = (work.instructions + more).max(work.lsu).max(1.0);
        kernel.l1_wavefronts = (kernel.l1_wavefronts + more).max(kernel.loads);
        self.written_bytes = self.written_bytes.min(written);
        self.spills = Some(spills);
        self
    }
}

impl Kernel {
    /// Changes the count of each pipe by the `ratio` of its classes.
    fn recount(&mut self, ratio: impl Fn(&[Class]) -> f64) {
        use Class::*;
        let work = &mut self.work;
        let other =
            work.instructions - work.alu - work.fma - work.fp16 - work.fp64 - work.sfu - work.lsu;
        let mut other = other.max(0.0);
        let pipes: [(_, &[Class]); 4] = [
            (&mut work.alu, &[Alu]),
            (&mut work.fma, &[Fp32, Imad]),
            (&mut work.sfu, &[Sfu, Convert64]),
            (&mut other, &OVERHEAD),
        ];
        let mut more = 0.0;
        for (count, classes) in pipes {
            let change = *count * (ratio(classes) - 1.0);
            (*count, more) = (*count + change, more + change);
        }
        work.instructions = (work.instructions + more).max(1.0);
    }

    /// Makes L2 and the way to it as busy as so many bytes keep them.
    pub(super) fn move_through_l2(&mut self, read_bytes: Bytes, write_bytes: Bytes) {
        let work = &mut self.work;
        let before = (work.l2_read_bytes + work.l2_write_bytes).max(Bytes::ONE);
        let factor = (read_bytes + write_bytes) / before;
        let data = |bytes: Bytes| Cycles(bytes / SECTOR);
        let requests = (self.port_write_cycles - data(work.l2_write_bytes)).or_zero();
        self.port_write_cycles = data(write_bytes) + requests * factor;
        for load in [&mut self.l2.tags, &mut self.l2.input] {
            load.total_cycles *= factor;
            load.excess_cycles *= factor.min(1.0);
        }
        self.channel_excess_bytes *= factor.min(1.0);
        (work.l2_read_bytes, work.l2_write_bytes) = (read_bytes, write_bytes);
    }
}
