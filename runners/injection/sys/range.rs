//! CUPTI's profiler, with each kernel as a range and the passes replayed by us.
//!
//! Sessions are those of cupti_profiler_target.h. Only they let other kernels run uncounted within a
//! pass, as the ones that put memory back and empty the caches must.

use std::ffi::{CString, c_char, c_void};
use std::mem::offset_of;
use std::ptr::{null, null_mut};

use super::cupti::{self, cupti};
use super::driver::{Context, Device, Handle};
use super::library::{c_string, call, text};
use super::{Error, Result};

/// `CUPTI_AutoRange`: the range is the kernel alone, as in Nsight Compute.
const AUTO_RANGE: u32 = 1;
/// `CUPTI_UserReplay`. CUPTI's own kernel replay cannot empty the caches between passes.
const USER_REPLAY: u32 = 3;
/// No configuration comes near this; it only ends a session that would never complete.
const MAX_PASSES: usize = 1000;
const RANGE_NAME_BYTES: u32 = 64;

/// Calls a function whose one argument is a structure that starts with its size and a null
/// pointer, and gives the structure back. It needs an `unsafe` block: the fields must be those
/// of the header. The size excludes padding at the end, so the last field stands apart.
macro_rules! request {
    ($function:expr, $($field:ident: $type:ty = $value:expr),*; $last:ident: $last_type:ty = $last_value:expr) => {{
        #[repr(C)]
        struct Parameters { size: usize, private: usize, $($field: $type,)* $last: $last_type }
        let size = offset_of!(Parameters, $last) + size_of::<$last_type>();
        let mut parameters = Parameters { size, private: 0, $($field: $value,)* $last: $last_value };
        send($function, (&raw mut parameters).cast()).map(|()| parameters)
    }};
}

/// # Safety
/// `parameters` are those of `function`, which is CUPTI's or libnvperf_host's.
unsafe fn send(function: &str, parameters: *mut c_void) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if !function.starts_with("NVPW_") {
            return cupti!(function, parameters => *mut c_void);
        }
        match call!(cupti::host_library()?, function, parameters => *mut c_void)? {
            0 => Ok(()),
            status => Err(Error::new(format!("{function} gave status {status}"))),
        }
    }
}

fn initialize() -> Result<()> {
    // SAFETY: the structures have no field of their own.
    unsafe {
        request!("cuptiProfilerInitialize", ; none: () = ())?;
        request!("NVPW_InitializeHost", ; none: () = ()).map(drop)
    }
}

/// The chip's name as CUPTI's metrics know it, such as `GH100`.
pub(crate) fn chip_name(device: Device) -> Result<String> {
    initialize()?;
    let index = device.ordinal() as usize;
    // SAFETY: `CUpti_Device_GetChipName_Params`; the name is static.
    unsafe {
        request!("cuptiDeviceGetChipName", index: usize = index; name: *const c_char = null())
            .map(|answer| text(answer.name))
    }
}

/// Works metrics out from a chip's counters.
struct Evaluator(Handle);

impl Evaluator {
    fn new(chip: &str) -> Result<Self> {
        let chip = c_string(chip)?;
        // SAFETY: `CUpti_Profiler_Host_Initialize_Params`, whose zero type is the range profiler.
        let answer = unsafe {
            request!("cuptiProfilerHostInitialize", kind: u32 = 0, chip: *const c_char = chip.as_ptr(),
                availability: *const u8 = null(); evaluator: Handle = 0)
        }?;
        Ok(Self(answer.evaluator))
    }

    fn values(&self, image: &[u8], range: usize, metrics: &[&str]) -> Result<Vec<f64>> {
        let metrics = c_strings(metrics)?;
        let names = Vec::from_iter(metrics.iter().map(|name| name.as_ptr()));
        let mut values = vec![f64::NAN; names.len()];
        // SAFETY: `CUpti_Profiler_Host_EvaluateToGpuValues_Params`, with room for each value.
        unsafe {
            request!("cuptiProfilerHostEvaluateToGpuValues", evaluator: Handle = self.0,
                image: *const u8 = image.as_ptr(), bytes: usize = image.len(), range: usize = range,
                names: *const *const c_char = names.as_ptr(), count: usize = names.len();
                values: *mut f64 = values.as_mut_ptr())
        }?;
        Ok(values)
    }
}

impl Drop for Evaluator {
    fn drop(&mut self) {
        // SAFETY: `CUpti_Profiler_Host_Deinitialize_Params`; the evaluator is ours.
        _ = unsafe { request!("cuptiProfilerHostDeinitialize", ; evaluator: Handle = self.0) };
    }
}

fn c_strings(texts: &[impl AsRef<str>]) -> Result<Vec<CString>> {
    texts.iter().map(|text| c_string(text.as_ref())).collect()
}

/// The metrics to read, and the configuration images that schedule them into passes.
pub(crate) struct Plan {
    pub config: Vec<u8>,
    /// More passes, for only those kernels in which this metric of the first ones is not zero.
    pub sequel: Option<(Vec<u8>, &'static str)>,
    /// For a few of the metrics.
    pub probe_config: Option<Vec<u8>>,
    pub metrics: Vec<String>,
}

impl Plan {
    /// A counter data image with room for `ranges`.
    fn empty_image(&self, context: Context, ranges: usize) -> Result<Vec<u8>> {
        let metrics = c_strings(&self.metrics)?;
        let names: Vec<_> = metrics.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: each structure is its function's own, in cupti_range_profiler.h.
        unsafe {
            let profiler = request!("cuptiRangeProfilerEnable", context: Context = context;
                profiler: Handle = 0)?
            .profiler;
            let image = request!("cuptiRangeProfilerGetCounterDataSize", profiler: Handle = profiler,
                names: *const *const c_char = names.as_ptr(), count: usize = names.len(),
                ranges: usize = ranges, tree_nodes: u32 = ranges as u32; bytes: usize = 0)
            .and_then(|answer| {
                let mut image = vec![0; answer.bytes];
                request!("cuptiRangeProfilerCounterDataImageInitialize", profiler: Handle = profiler,
                    bytes: usize = image.len(); image: *mut u8 = image.as_mut_ptr())
                .map(|_| image)
            });
            request!("cuptiRangeProfilerDisable", ; profiler: Handle = profiler).and(image)
        }
    }
}

/// A context's hold on the counters.
pub(crate) struct Session {
    /// Before the plan, to which CUPTI has pointers until this is dropped.
    recorder: Recorder,
    plan: Plan,
    evaluator: Evaluator,
    /// A collection failed, and so the next would not start with the first pass.
    is_broken: bool,
}

impl Session {
    /// A pass may count up to `ranges` kernels.
    pub(crate) fn begin(context: Context, chip: &str, plan: Plan, ranges: usize) -> Result<Self> {
        initialize()?;
        Ok(Self {
            recorder: Recorder::begin(context, plan.empty_image(context, ranges)?, ranges)?,
            plan,
            evaluator: Evaluator::new(chip)?,
            is_broken: false,
        })
    }

    /// Whether it can collect so many `kernels` now.
    pub(crate) fn takes(&self, kernels: usize) -> bool {
        !self.is_broken && kernels <= self.recorder.ranges
    }

    /// In each pass, calls `replay` to count each of so many `kernels` by its number. Gives each
    /// one's counter data image, which is empty if its counters were lost.
    pub(crate) fn collect(
        &mut self,
        kernels: usize,
        mut replay: impl FnMut(&Pass, usize) -> Result<()>,
    ) -> Result<Vec<Vec<u8>>> {
        self.is_broken = true;
        let mut images = vec![Vec::new(); kernels];
        let mut record = |config: &[u8], chosen: &[usize], images: &mut [Vec<u8>]| {
            self.recorder
                .record(config, chosen, &mut replay, &mut |image, chosen| {
                    let ranges = Ranges::of(image)?;
                    (chosen.iter().enumerate())
                        .try_for_each(|(range, &one)| ranges.add_to(&mut images[one], range))
                })
        };
        record(&self.plan.config, &Vec::from_iter(0..kernels), &mut images)?;
        if let Some((config, metric)) = &self.plan.sequel {
            let is_zero =
                |image| (self.evaluator.values(image, 0, &[metric])).is_ok_and(|v| v == [0.0]);
            let chosen = Vec::from_iter(
                (0..kernels).filter(|&one| !images[one].is_empty() && !is_zero(&images[one])),
            );
            record(config, &chosen, &mut images)?;
        }
        self.is_broken = false;
        Ok(images)
    }

    pub(crate) fn can_probe(&self) -> bool {
        self.plan.probe_config.is_some()
    }

    /// As [`Self::collect`], for any number of runs, and gives each one's values of the `metrics`
    /// that the plan has for probes.
    pub(crate) fn probe(
        &mut self,
        runs: usize,
        metrics: &[&str],
        mut replay: impl FnMut(&Pass, usize) -> Result<()>,
    ) -> Result<Vec<Vec<f64>>> {
        let config = self.plan.probe_config.as_deref().unwrap_or_default();
        let mut values = vec![Vec::new(); runs];
        self.is_broken = true;
        for runs in Vec::from_iter(0..runs).chunks(self.recorder.ranges) {
            self.recorder
                .record(config, runs, &mut replay, &mut |image, runs| {
                    for (range, &run) in runs.iter().enumerate() {
                        values[run] = self
                            .evaluator
                            .values(image, range, metrics)
                            .unwrap_or_default();
                    }
                    Ok(())
                })?;
        }
        self.is_broken = false;
        Ok(values)
    }
}

type Take<'a> = dyn FnMut(&[u8], &[usize]) -> Result<()> + 'a;

/// CUPTI's session, which keeps pointers to the image and the scratch.
struct Recorder {
    context: Context,
    image: Vec<u8>,
    empty_image: Vec<u8>,
    scratch: Vec<u8>,
    /// The most kernels that a pass may count.
    ranges: usize,
    has_begun: bool,
    has_run: bool,
}

impl Recorder {
    fn begin(context: Context, mut image: Vec<u8>, ranges: usize) -> Result<Self> {
        // SAFETY: `CUpti_Profiler_CounterDataImage_CalculateScratchBufferSize_Params`.
        let scratch = unsafe {
            request!("cuptiProfilerCounterDataImageCalculateScratchBufferSize",
                image_bytes: usize = image.len(), image: *mut u8 = image.as_mut_ptr(); bytes: usize = 0)
        }?;
        let mut own = Self {
            context,
            empty_image: image.clone(),
            image,
            scratch: vec![0; scratch.bytes],
            ranges,
            has_begun: false,
            has_run: false,
        };
        own.start().map(|()| own)
    }

    fn start(&mut self) -> Result<()> {
        self.empty_scratch()?;
        // SAFETY: `CUpti_Profiler_BeginSession_Params`; `self` owns all that CUPTI keeps.
        unsafe {
            request!("cuptiProfilerBeginSession", context: Context = self.context,
                image_bytes: usize = self.image.len(), image: *mut u8 = self.image.as_mut_ptr(),
                scratch_bytes: usize = self.scratch.len(), scratch: *mut u8 = self.scratch.as_mut_ptr(),
                dumps: u8 = 0, path: *const c_char = null(), range: u32 = AUTO_RANGE,
                replay: u32 = USER_REPLAY, ranges: usize = self.ranges; launches: usize = self.ranges)
        }?;
        (self.has_begun, self.has_run) = (true, false);
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        self.has_begun = false;
        _ = switch(self.context, "cuptiProfilerUnsetConfig");
        switch(self.context, "cuptiProfilerEndSession")
    }

    /// Counts the `chosen` kernels, and hands `take` each image with the kernels that it has. Where
    /// CUPTI loses some of the counters, each half of the kernels is counted again.
    fn record(
        &mut self,
        config: &[u8],
        chosen: &[usize],
        replay: &mut dyn FnMut(&Pass, usize) -> Result<()>,
        take: &mut Take<'_>,
    ) -> Result<()> {
        if chosen.is_empty() {
            return Ok(());
        }
        let replay_all = |pass: &Pass| chosen.iter().try_for_each(|&one| replay(pass, one));
        if self.run(config, chosen.len(), replay_all)? {
            return take(&self.image, chosen);
        }
        self.end()?;
        self.image.copy_from_slice(&self.empty_image);
        self.start()?;
        let halves = chosen.chunks(chosen.len().div_ceil(2));
        (halves.filter(|half| half.len() < chosen.len()))
            .try_for_each(|half| self.record(config, half, replay, take))
    }

    fn empty_scratch(&mut self) -> Result<()> {
        // SAFETY: `CUpti_Profiler_CounterDataImage_InitializeScratchBuffer_Params`.
        unsafe {
            request!("cuptiProfilerCounterDataImageInitializeScratchBuffer",
                image_bytes: usize = self.image.len(), image: *mut u8 = self.image.as_mut_ptr(),
                bytes: usize = self.scratch.len(); scratch: *mut u8 = self.scratch.as_mut_ptr())
        }
        .map(drop)
    }

    /// Calls `replay` in each pass of `config`, to count so many `kernels`. Says whether the image then
    /// has all of them, and no other.
    fn run(
        &mut self,
        config: &[u8],
        kernels: usize,
        mut replay: impl FnMut(&Pass) -> Result<()>,
    ) -> Result<bool> {
        let (context, mut passes) = (self.context, 1);
        if std::mem::replace(&mut self.has_run, true) {
            switch(self.context, "cuptiProfilerUnsetConfig")?;
            self.image.copy_from_slice(&self.empty_image);
            self.empty_scratch()?;
        }
        // SAFETY: `CUpti_Profiler_SetConfig_Params`. The session's plan outlives the recorder.
        unsafe {
            request!("cuptiProfilerSetConfig", context: Context = self.context,
                config: *const u8 = config.as_ptr(), bytes: usize = config.len(), min_level: u16 = 1,
                levels: u16 = 1, pass: usize = 0; target_level: u16 = 1)
        }?;
        let pass = |passes| Pass {
            context,
            is_first: passes == 1,
        };
        while !pass(passes).run(&mut replay)? {
            passes += 1;
            if passes > MAX_PASSES {
                return Err(Error::new("the profiler's passes do not end"));
            }
        }
        // SAFETY: each structure is its function's own; the first writes to our image.
        let (decoded, held) = unsafe {
            (
                request!("cuptiProfilerFlushCounterData", context: Context = self.context,
                    dropped: usize = 0; dropped_bytes: usize = 0)?,
                request!("cuptiRangeProfilerGetCounterDataInfo", image: *const u8 = self.image.as_ptr(),
                    bytes: usize = self.image.len(); ranges: usize = 0)?,
            )
        };
        Ok(decoded.dropped == 0 && decoded.dropped_bytes == 0 && held.ranges == kernels)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.has_begun {
            _ = { self.context }.within(|| self.end());
        }
    }
}

/// The time in which one set of counters is read.
pub(crate) struct Pass {
    context: Context,
    /// The first of a plan has the duration, and the counts of cycles and of DRAM traffic.
    pub is_first: bool,
}

impl Pass {
    /// Says whether this pass was the last.
    fn run(&self, replay: impl FnOnce(&Self) -> Result<()>) -> Result<bool> {
        switch(self.context, "cuptiProfilerBeginPass")?;
        let replayed = replay(self);
        // SAFETY: `CUpti_Profiler_EndPass_Params`.
        let ended = unsafe {
            request!("cuptiProfilerEndPass", context: Context = self.context, level: u16 = 0,
                pass: usize = 0; is_last: u8 = 0)
        };
        replayed.and(ended).map(|ended| ended.is_last != 0)
    }

    /// Counts the one kernel that `launch` runs.
    pub(crate) fn count(&self, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        switch(self.context, "cuptiProfilerEnableProfiling")?;
        launch().and(switch(self.context, "cuptiProfilerDisableProfiling"))
    }
}

fn switch(context: Context, function: &str) -> Result<()> {
    // SAFETY: the structure of each of these functions has only a context.
    unsafe { request!(function, ; context: Context = context) }.map(drop)
}

/// An image of several ranges, each of which can be taken out. Structures follow nvperf_host.h.
struct Ranges<'a> {
    source: &'a [u8],
    /// An image with room for one.
    empty: Vec<u8>,
}

impl<'a> Ranges<'a> {
    fn of(image: &'a [u8]) -> Result<Self> {
        let source = image.as_ptr();
        // SAFETY: each structure is its function's own, and each buffer has the size asked for.
        unsafe {
            let extract = |prefix: *mut u8, bytes: usize| {
                request!("NVPW_CounterData_ExtractCounterDataPrefix", source: *const u8 = source,
                    source_bytes: usize = image.len(), prefix: *mut u8 = prefix; bytes: usize = bytes)
                .map(|answer| answer.bytes)
            };
            let mut prefix = vec![0; extract(null_mut(), 0)?];
            extract(prefix.as_mut_ptr(), prefix.len())?;
            let size = request!("NVPW_CounterData_CalculateCounterDataImageCopySize",
                prefix: *const u8 = prefix.as_ptr(), prefix_bytes: usize = prefix.len(), ranges: u32 = 1,
                tree_nodes: u32 = 1, name_bytes: u32 = RANGE_NAME_BYTES, source: *const u8 = source;
                bytes: usize = 0)?;
            let mut empty = vec![0; size.bytes];
            request!("NVPW_CounterData_InitializeCounterDataImageCopy",
                prefix: *const u8 = prefix.as_ptr(), prefix_bytes: usize = prefix.len(), ranges: u32 = 1,
                tree_nodes: u32 = 1, name_bytes: u32 = RANGE_NAME_BYTES, source: *const u8 = source;
                copy: *mut u8 = empty.as_mut_ptr())?;
            Ok(Self {
                source: image,
                empty,
            })
        }
    }

    /// Adds a range's samples to `single`, which is an image that this made, or has no bytes.
    fn add_to(&self, single: &mut Vec<u8>, range: usize) -> Result<()> {
        let (is_new, name) = (single.is_empty(), [c"0".as_ptr()]);
        if is_new {
            single.clone_from(&self.empty);
        }
        // SAFETY: each structure is its function's own, and both images outlive the combiner.
        unsafe {
            let combiner = request!("NVPW_CounterDataCombiner_Create",
                single: *mut u8 = single.as_mut_ptr(); combiner: Handle = 0)?
            .combiner;
            let made = match is_new {
                true => {
                    request!("NVPW_CounterDataCombiner_CreateRange", combiner: Handle = combiner,
                    count: usize = 1, names: *const *const c_char = name.as_ptr(); range: usize = 0)
                    .map(drop)
                }
                false => Ok(()),
            };
            // The library's plain copy is not implemented for these images.
            let added = made.and_then(|()| {
                request!("NVPW_CounterDataCombiner_AccumulateIntoRange", combiner: Handle = combiner,
                    into: usize = 0, its_weight: u32 = u32::from(!is_new),
                    source: *const u8 = self.source.as_ptr(), range: usize = range; weight: u32 = 1)
            });
            request!("NVPW_CounterDataCombiner_Destroy", ; combiner: Handle = combiner)?;
            added.map(drop)
        }
    }
}
