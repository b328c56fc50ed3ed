//! Changes a launch's shape on its way to the driver.
//!
//! CUPTI's callback is handed the very structure that the driver then reads its arguments from.
//! NVIDIA does not promise that, so `foresight` checks it against the activity records.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use super::Result;
use super::callbacks::{ApiCall, DRIVER_API, ENTER, Subscriber};
use super::driver::{Context, Handle, Kernel, cu};
use super::launch::{Config, Geometry};
use super::library::c_string;

/// `CUpti_driver_api_trace_cbid`s, each with that of its `_ptsz` form.
const LAUNCH_KERNEL: [u32; 2] = [307, 442];
const LAUNCH_COOPERATIVE_KERNEL: [u32; 2] = [477, 478];
const LAUNCH_KERNEL_EX: [u32; 2] = [652, 653];
/// `CUfunction_attribute`s.
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const CARVE_OUT_PERCENT: u32 = 9;

/// The parts of a launch that may be changed.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub function: Function,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

/// Gives the call to make in place of the program's, if any, from the kernel's mangled name.
type Handler = fn(&CStr, Context, Call) -> Option<Call>;

/// The start of `cuLaunchKernel_params` and of `cuLaunchCooperativeKernel_params`.
#[repr(C)]
struct Plain {
    function: Function,
    geometry: Geometry,
}

/// The start of `cuLaunchKernelEx_params`.
#[repr(C)]
struct Extended {
    config: *const Config,
    function: Function,
}

thread_local! {
    /// Stands in for the program's own `CUlaunchConfig`, which it may use again.
    static CONFIG: UnsafeCell<MaybeUninit<Config>> = const { UnsafeCell::new(MaybeUninit::uninit()) };
}

/// Only launches are called back, so the program's other calls cost no more than before.
pub(crate) fn subscribe(handler: Handler) -> Result<()> {
    // SAFETY: `callback` takes a `Handler` and these launches.
    let subscriber = unsafe { Subscriber::new(callback, handler as *const ()) }?;
    let launches = [LAUNCH_KERNEL, LAUNCH_COOPERATIVE_KERNEL, LAUNCH_KERNEL_EX].concat();
    launches
        .into_iter()
        .try_for_each(|id| subscriber.enable(DRIVER_API, id))
}

/// # Safety
/// `handler` is the one given to [`subscribe`], and `call` is CUPTI's, for the function `id`.
unsafe extern "C" fn callback(handler: *const (), _: u32, id: u32, call: *const c_void) {
    // SAFETY: the caller's promise. The arguments are the structure that is named after the
    // function, on the driver's stack. The copy of the configuration is this thread's, and is not
    // written again until the thread's next launch.
    unsafe {
        let call = &*call.cast::<ApiCall>();
        if call.site != ENTER || call.symbol.is_null() {
            return;
        }
        let arguments = call.arguments.cast_mut();
        let (function, geometry) = if LAUNCH_KERNEL_EX.contains(&id) {
            let extended = &mut *arguments.cast::<Extended>();
            if extended.config.is_null() {
                return;
            }
            let copy = (*CONFIG.with(UnsafeCell::get)).write(extended.config.read());
            extended.config = copy;
            (&mut extended.function, &mut copy.geometry)
        } else {
            let plain = &mut *arguments.cast::<Plain>();
            (&mut plain.function, &mut plain.geometry)
        };
        let asked = Call {
            function: *function,
            grid: geometry.grid,
            block: geometry.block,
            dynamic_shared_bytes: geometry.dynamic_shared_bytes,
        };
        let handler = std::mem::transmute::<*const (), Handler>(handler);
        let handle = || handler(CStr::from_ptr(call.symbol), call.context, asked);
        if let Ok(Some(tuned)) = catch_unwind(AssertUnwindSafe(handle)) {
            *function = tuned.function;
            (geometry.grid, geometry.block) = (tuned.grid, tuned.block);
            geometry.dynamic_shared_bytes = tuned.dynamic_shared_bytes;
        }
    }
}

/// A `CUfunction`, or the `CUkernel` that the runtime launches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Function(Handle);

impl Function {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        Self(kernel.function())
    }

    /// The `CUfunction` of the current context.
    pub(crate) fn resolved(self) -> Result<Self> {
        let mut found = 0;
        // SAFETY: the prototypes in cuda.h; the driver tells the two kinds of handle apart.
        unsafe {
            if cu!("cuFuncGetModule", &mut found => &mut Handle, self.0 => Handle).is_ok() {
                return Ok(self);
            }
            cu!("cuKernelGetFunction", &mut found => &mut Handle, self.0 => Handle)?;
        }
        Ok(Self(found))
    }

    /// The kernel `name` of the cubin in the file `path`, which stays loaded.
    pub(crate) fn load(path: &Path, name: &CStr) -> Result<Self> {
        let path = c_string(path.as_os_str().as_encoded_bytes())?;
        let (mut module, mut function) = (std::ptr::null_mut(), 0);
        // SAFETY: the prototypes in cuda.h.
        unsafe {
            cu!("cuModuleLoad", &mut module => &mut *mut c_void, path.as_ptr() => *const c_char)?;
            cu!("cuModuleGetFunction", &mut function => &mut Handle, module => *mut c_void,
                name.as_ptr() => *const c_char)?;
        }
        Ok(Self(function))
    }

    pub(crate) fn prefer_carve_out(self, percent: u32) -> Result<()> {
        self.set(CARVE_OUT_PERCENT, percent)
    }

    pub(crate) fn allow_shared_bytes(self, bytes: u32) -> Result<()> {
        self.set(MAX_DYNAMIC_SHARED_BYTES, bytes)
    }

    fn set(self, attribute: u32, value: u32) -> Result<()> {
        // SAFETY: the prototype in cuda.h.
        unsafe { cu!("cuFuncSetAttribute", self.0 => Handle, attribute => u32, value => u32) }
    }
}
