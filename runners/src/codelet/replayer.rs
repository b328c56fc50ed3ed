//! Runs a codelet in this process: its memory is loaded once, and its launch made any number of times.

use std::collections::BTreeMap;
use std::rc::Rc;

use foresight_cuda::foreign::Configuration;
use foresight_cuda::{Context, CudaError, Function, Module, Shape, Span, Stream};
use foresight_workloads::recorded::FULL_SIZE;
use serde::{Deserialize, Serialize};

use super::memory::{Memory, Support};
use super::{Codelet, Comparison, Error, Tolerance, layout};
use crate::bench::{Sample, Timing, summarise};
use crate::code::ptx;
use crate::hardware::Partition;

/// One launch of this length is as steady as the median of many short ones.
const LONG_NS: f64 = 20e6;

/// What to change in the recorded launch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Overrides {
    /// Blocks in x, y and z.
    pub grid: Option<[u32; 3]>,
    /// Threads of a block in x, y and z.
    pub block: Option<[u32; 3]>,
    /// For each block.
    pub dynamic_shared_bytes: Option<u32>,
    /// The share of L1 to prefer as shared memory.
    pub carve_out_percent: Option<u32>,
    /// The codelet's PTX is compiled again with this limit.
    pub max_registers: Option<u32>,
}

/// The codelet's kernel in one build of its module, and where that has its variables.
#[derive(Clone)]
struct Build {
    function: Function,
    variables: Vec<Span>,
}

/// A codelet on a card. A process has one at a time, since codelets share addresses.
///
/// A kernel that faults spoils the process, and only its end stops one that hangs.
pub struct Replayer {
    codelet: Codelet,
    memory: Memory,
    /// Both by register limit.
    builds: BTreeMap<Option<u32>, Build>,
    cubins: BTreeMap<u32, Vec<u8>>,
    tolerance: Option<Tolerance>,
    cut_off_ns: Option<f64>,
    stream: Stream,
    support: Rc<Support>,
}

impl Replayer {
    /// Restores the codelet's memory. Makes the support kernels if none are `kept`, once the
    /// recorded addresses are safe from them.
    pub(super) fn new(
        context: &Context,
        kept: &mut Option<Rc<Support>>,
        codelet: Codelet,
    ) -> Result<Self, Error> {
        let addresses = layout::reserve(context, &codelet.manifest.regions)?;
        let support = kept
            .take()
            .map_or_else(|| Support::new(context.device()), Ok)?;
        let memory = Memory::load(kept.insert(support.clone()).clone(), &codelet, addresses)?;
        let manifest = &codelet.manifest;
        support
            .bench
            .context
            .raise_limits(manifest.stack_bytes, manifest.heap_bytes)?;
        let mut replayer = Self {
            memory,
            builds: BTreeMap::new(),
            cubins: BTreeMap::new(),
            tolerance: codelet.tolerance(),
            cut_off_ns: None,
            codelet,
            stream: support.bench.stream(None)?,
            support,
        };
        replayer.build(None)?;
        Ok(replayer)
    }

    /// The one that is loaded.
    pub fn codelet(&self) -> &Codelet {
        &self.codelet
    }

    /// It starts with the codelet's own. `None` asks for the same bytes.
    pub fn set_tolerance(&mut self, tolerance: Option<Tolerance>) {
        self.tolerance = tolerance;
    }

    /// A launch that is slower than this is of no interest, and is [timed](Self::time) only once.
    pub fn set_cut_off_ns(&mut self, cut_off_ns: Option<f64>) {
        self.cut_off_ns = cut_off_ns;
    }

    /// Later launches run there.
    pub(super) fn set_partition(&mut self, partition: Partition) -> Result<(), Error> {
        self.stream = self.support.bench.stream(partition.sm_count)?;
        Ok(self.support.bench.shrink_l2(partition.l2_bytes)?)
    }

    /// Whether a kernel has faulted, after which this process can run no other.
    pub fn has_faulted(&self) -> bool {
        self.support.bench.has_faulted()
    }

    /// Restores the memory, launches once, and compares all the memory with the recording.
    ///
    /// # Errors
    /// If the launch is refused or faults. A wrong result is no error here.
    pub fn check(&mut self, overrides: &Overrides) -> Result<Comparison, Error> {
        let (function, configuration) = self.prepare(overrides)?;
        self.memory.restore()?;
        let label = format!("{}/{FULL_SIZE}", self.codelet.name());
        self.support.bench.context.profiled(&label, || {
            self.stream
                .launch_configured(&function, &configuration, &self.memory.arguments)?;
            self.stream.synchronize()
        })?;
        Ok(self.memory.compare(self.tolerance)?)
    }

    /// Times the launch from the recorded memory and cold caches, until the median is stable. One
    /// of over 20 ms is made only once.
    ///
    /// # Errors
    /// As [`check`](Self::check), or [`Error::WrongOutput`] for its first launch or its last.
    pub fn time(&mut self, overrides: &Overrides) -> Result<Timing, Error> {
        let right = |found: Comparison| {
            if found.passes() {
                Ok(found)
            } else {
                Err(Error::WrongOutput(found))
            }
        };
        let (function, configuration) = self.prepare(overrides)?;
        let (bench, cold) = (&self.support.bench, || self.cold(&function, &configuration));
        let alone = |sample| Ok::<_, Error>(summarise(bench.timer_name()?, &[sample]));
        let first = cold()?;
        right(self.memory.compare(self.tolerance)?)?;
        if first.time_ns > LONG_NS {
            return alone(first);
        }
        // The first launch of a build may be slow for its own sake.
        let second = cold()?;
        let timing = match self.cut_off_ns {
            Some(ns) if second.time_ns.min(first.time_ns) > ns => alone(second)?,
            _ => bench.until_stable(cold)?,
        };
        right(self.memory.compare(self.tolerance)?).map(|_| timing)
    }

    /// The time, and how the last launch compared.
    pub(super) fn sample(&mut self, overrides: &Overrides) -> Result<(Timing, Comparison), Error> {
        let (function, configuration) = self.prepare(overrides)?;
        let cold = || self.cold(&function, &configuration);
        cold()?;
        let timing = self.support.bench.until_stable(cold)?;
        Ok((timing, self.memory.compare(self.tolerance)?))
    }

    fn cold(&self, function: &Function, how: &Configuration) -> Result<Sample, CudaError> {
        let (stream, memory) = (&self.stream, &self.memory);
        let queue = || stream.launch_configured(function, how, &memory.arguments);
        (self.support.bench).time_cold(stream, || memory.restore(), queue)
    }

    /// The codelet's kernel for this card, compiled from its PTX with a register limit in place of its
    /// launch bounds.
    ///
    /// # Errors
    /// If it has no PTX for this card, or that does not compile.
    pub fn limited_cubin(&mut self, max_registers: u32) -> Result<Vec<u8>, Error> {
        if let Some(cubin) = self.cubins.get(&max_registers) {
            return Ok(cubin.clone());
        }
        let bench = &self.support.bench;
        let own = self.codelet.own_ptx(bench.device().compute_capability)?;
        let none = || {
            Error::Unsuitable(
                "a register limit needs PTX, and the codelet has none for this card".into(),
            )
        };
        let text = ptx::without_bounds(&own.ok_or_else(none)?);
        let cubin = bench.context.compile_ptx(text.as_bytes(), max_registers)?;
        Ok(self.cubins.entry(max_registers).or_insert(cubin).clone())
    }

    fn prepare(&mut self, overrides: &Overrides) -> Result<(Function, Configuration), Error> {
        let Build {
            function,
            variables,
        } = self.build(overrides.max_registers)?;
        self.memory.move_variables(&variables)?;
        let launch = self.codelet.launch();
        let configuration = Configuration {
            shape: Shape {
                grid: overrides.grid.unwrap_or(launch.grid),
                block: overrides.block.unwrap_or(launch.block),
                shared_bytes: overrides
                    .dynamic_shared_bytes
                    .unwrap_or(launch.dynamic_shared_bytes),
            },
            cluster: launch.cluster,
            cluster_policy: launch.cluster_policy,
            is_cooperative: launch.is_cooperative,
            carve_out_percent: overrides.carve_out_percent.or(launch.carve_out_percent),
        };
        function.prepare(&configuration)?;
        Ok((function, configuration))
    }

    fn build(&mut self, max_registers: Option<u32>) -> Result<Build, Error> {
        if let Some(build) = self.builds.get(&max_registers) {
            return Ok(build.clone());
        }
        let module = match max_registers.map(|limit| self.limited_cubin(limit)) {
            Some(cubin) => self.support.bench.context.load_image(&cubin?)?,
            None => self.recorded_module()?,
        };
        let manifest = &self.codelet.manifest;
        let variables = manifest
            .variables
            .iter()
            .enumerate()
            .map(|(index, variable)| {
                // The compiler may drop what only the module's other kernels use.
                let recorded = || Some(self.builds.get(&None)?.variables[index]);
                let found = (module.variable(&variable.name).or_else(recorded))
                    .filter(|span| span.bytes == variable.bytes);
                found.ok_or_else(|| {
                    Error::Unsuitable(format!(
                        "this build of the module lacks the variable `{}`",
                        variable.name
                    ))
                })
            });
        let build = Build {
            variables: variables.collect::<Result<_, _>>()?,
            function: module.function(&manifest.launch.kernel)?,
        };
        Ok(self.builds.entry(max_registers).or_insert(build).clone())
    }

    /// The very code that was recorded where the card can run it, and else the driver's choice.
    fn recorded_module(&self) -> Result<Module, Error> {
        let (manifest, bench) = (&self.codelet.manifest, &self.support.bench);
        let (recorded, here) = (
            manifest.card.compute_capability,
            bench.device().compute_capability,
        );
        let mut images: Vec<_> = manifest.cubin.iter().chain(&manifest.source).collect();
        if recorded != here {
            images.reverse();
        }
        let mut reason = String::new();
        for image in images {
            match bench.context.load_image(&self.codelet.read(image)?) {
                Ok(module) => return Ok(module),
                Err(error) => reason = error.to_string(),
            }
        }
        Err(Error::Unsuitable(format!(
            "its code, recorded at compute capability {recorded}, does not load on this card of {here}: {reason}"
        )))
    }
}
