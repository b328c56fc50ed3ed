//! A card made ready to time kernels: it compiles, fills and compares buffers, and flushes L2.

mod l2;
mod sampling;
mod timer;

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use foresight_cuda::nvrtc::{self, Cubin};
use foresight_cuda::{
    Arg, Buffer, Context, CudaError, Device, Function, Library, Module, Shape, Stream,
};
use foresight_models::gpu::ComputeCapability;
use foresight_workloads::manifest::{BufferPlan, Element, HEADERS};

pub(crate) use sampling::{Sample, summarise};
pub use sampling::{Timing, quantile};
pub(crate) use timer::{KernelCall, Timer};

/// How long a case may take by default, its set-up included.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Set-up, reference and support kernels loop over their items, so any shape that fills a card will do.
const HELPER_SHAPE: Shape = Shape::new(2048, 256);

pub(crate) const MIB: f64 = (1 << 20) as f64;

const SUPPORT_SOURCE: &str = include_str!("support.cu");

/// Compiles a workload's source, which may include the suite's header and the toolkit's.
fn compile(
    source: &str,
    file: &str,
    capability: ComputeCapability,
    options: &[&str],
) -> Result<Cubin, CudaError> {
    let beside_nvrtc = Library::Nvrtc.load()?.path().with_file_name("../include");
    let folders = [beside_nvrtc, "/usr/local/cuda/include".into()];
    let includes = folders
        .iter()
        .filter(|folder| folder.is_absolute() && folder.is_dir());
    let includes = includes.map(|folder| format!("-I{}", folder.display()));
    let options: Vec<_> = includes
        .chain(options.iter().map(|&option| option.into()))
        .collect();
    nvrtc::compile_with(source, file, capability, &options, HEADERS)
}

/// A card's context, with the kernels that the runner launches round a workload.
pub struct Bench {
    /// Made when it is first needed, since it takes CUPTI from any profiler.
    timer: OnceCell<Result<Timer, CudaError>>,
    pub(crate) context: Context,
    /// Set-up and checks use the whole card, wherever the workload runs.
    pub whole_card: Stream,
    support: Module,
    flush: Function,
    flush_buffer: OnceCell<Buffer>,
    filler: RefCell<Option<l2::Filler>>,
}

/// How one buffer differs from another.
pub(crate) struct Difference {
    pub elements: u64,
    pub first: u64,
}

impl Bench {
    /// # Errors
    /// If NVRTC is missing or cannot compile for the card, or the card cannot be used.
    pub fn new(device: &Device) -> Result<Self, CudaError> {
        let cubin = compile(SUPPORT_SOURCE, "support.cu", device.compute_capability, &[])?;
        let context = Context::new(device)?;
        let support = context.load(&cubin)?;
        Ok(Self {
            whole_card: context.stream()?,
            flush: support.function("foresight_flush")?,
            flush_buffer: OnceCell::new(),
            filler: RefCell::new(None),
            timer: OnceCell::new(),
            support,
            context,
        })
    }

    /// A stream on `sm_count` SMs, or on all of them.
    ///
    /// # Errors
    /// If the card cannot be split there.
    pub fn stream(&self, sm_count: Option<u32>) -> Result<Stream, CudaError> {
        self.context
            .partition(sm_count.unwrap_or(self.device().sm_count))
    }

    /// Whether a kernel has faulted, after which this process can run no other.
    pub fn has_faulted(&self) -> bool {
        self.context.synchronize().is_err()
    }

    pub(crate) fn device(&self) -> &Device {
        self.context.device()
    }

    pub(crate) fn load(
        &self,
        source: &str,
        file: &str,
        options: &[&str],
    ) -> Result<Module, CudaError> {
        self.context.load(&compile(
            source,
            file,
            self.device().compute_capability,
            options,
        )?)
    }

    fn support(&self, name: &str) -> Result<Function, CudaError> {
        self.support.function(name)
    }

    /// Runs a kernel that loops over its items, and waits for it.
    pub(crate) fn help(&self, function: &Function, args: &[Arg]) -> Result<(), CudaError> {
        self.whole_card.launch(function, &HELPER_SHAPE, args)?;
        self.whole_card.synchronize()
    }

    /// Fills `buffer` with pseudo-random values that depend only on `seed`.
    pub(crate) fn randomise(
        &self,
        buffer: &Buffer,
        element: Element,
        below: Option<u64>,
        seed: u64,
    ) -> Result<(), CudaError> {
        let args = [
            buffer.arg(),
            Arg::U64(buffer.bytes() as u64 / element.bytes()),
            Arg::U32(element as u32),
            Arg::U64(below.unwrap_or(0)),
            Arg::U64(seed),
        ];
        self.help(&self.support("foresight_fill")?, &args)
    }

    pub(crate) fn compare(
        &self,
        plan: &BufferPlan,
        got: &Buffer,
        want: &Buffer,
    ) -> Result<Option<Difference>, CudaError> {
        let result = self.context.alloc(2 * size_of::<u64>())?;
        let args = [
            got.arg(),
            want.arg(),
            Arg::U64(plan.count),
            Arg::U32(plan.element as u32),
            Arg::F64(plan.tolerance),
            result.arg(),
        ];
        self.help(&self.support("foresight_compare")?, &args)?;
        let words = result.read_words()?;
        Ok((words[0] > 0).then(|| Difference {
            elements: words[0],
            first: !words[1],
        }))
    }

    /// Sets the best timer up, and gives its name in recorded times.
    ///
    /// # Errors
    /// If no timer works, or not the one that `FORESIGHT_TIMER` names.
    pub fn timer_name(&self) -> Result<&'static str, CudaError> {
        Ok(self.timer()?.name)
    }

    fn timer(&self) -> Result<&Timer, CudaError> {
        let timer = self.timer.get_or_init(|| Timer::new(self));
        timer.as_ref().map_err(Clone::clone)
    }

    /// Times the launch that `queue` puts on `stream` once, after `restore` and from a cold L2.
    pub(crate) fn time_cold(
        &self,
        stream: &Stream,
        restore: impl FnOnce() -> Result<(), CudaError>,
        queue: impl FnOnce() -> Result<(), CudaError>,
    ) -> Result<Sample, CudaError> {
        let timer = self.timer()?;
        restore()?;
        self.flush_l2()?;
        timer.time_queued(stream, queue)
    }

    /// Takes samples until their median is stable, or more would cost too much.
    pub(crate) fn until_stable(
        &self,
        take: impl FnMut() -> Result<Sample, CudaError>,
    ) -> Result<Timing, CudaError> {
        sampling::until_stable(self.timer_name()?, take)
    }
}
