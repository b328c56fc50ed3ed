//! The few objects of the CUDA driver that the library needs.

use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use super::library::{Library, c_string, call, text};
use super::{Error, Result};

/// An opaque handle of the driver's, such as a `CUfunction` or a `CUstream`.
pub(crate) type Handle = usize;

pub(crate) fn library() -> Result<Library> {
    static DRIVER: OnceLock<Result<Library>> = OnceLock::new();
    let open = || Library::open(Path::new("libcuda.so.1"));
    DRIVER.get_or_init(open).clone()
}

pub(crate) fn check(function: &str, status: u32) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    let (driver, mut name) = (library()?, null());
    // SAFETY: the prototype in cuda.h; the name is static, or stays null.
    let name = unsafe {
        call!(driver, "cuGetErrorName", status => u32, &mut name => &mut *const c_char)?;
        text(name)
    };
    Err(Error::new(format!("{function} gave {name} ({status})")))
}

/// Calls the driver, as [`call`] does, and checks the status.
macro_rules! cu {
    ($name:expr $(, $argument:expr => $type:ty)*) => {
        $crate::sys::driver::library()
            .and_then(|driver| $crate::sys::library::call!(driver, $name, $($argument => $type),*))
            .and_then(|status| $crate::sys::driver::check($name, status))
    };
}
#[allow(unused_imports, reason = "the survey program compiles this file alone")]
pub(super) use cu;

/// `CUdevice_attribute`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Attribute {
    ClockKhz = 13,
    SmCount = 16,
    MemoryClockKhz = 36,
    MemoryBusBits = 37,
    L2Bytes = 38,
    ThreadsPerSm = 39,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
    SharedBytesPerSm = 81,
    RegistersPerSm = 82,
    Fp32ToFp64Ratio = 87,
    ReadsPageableMemory = 88,
    BlocksPerSm = 106,
    PersistingL2Bytes = 108,
    WindowBytes = 109,
}

#[derive(Clone, Copy)]
pub(crate) struct Device(i32);

impl Device {
    /// The device of this thread's context.
    pub(crate) fn current() -> Result<Self> {
        let mut ordinal = 0;
        // SAFETY: the prototype in cuda.h.
        unsafe { cu!("cuCtxGetDevice", &mut ordinal => &mut i32) }?;
        Ok(Self(ordinal))
    }

    /// Starts the driver, and makes the first device's primary context current.
    #[allow(dead_code, reason = "only the survey program starts the driver")]
    pub(crate) fn open_first() -> Result<Self> {
        let mut context = 0;
        // SAFETY: the prototypes in cuda.h.
        unsafe {
            cu!("cuInit", 0 => u32)?;
            cu!("cuDevicePrimaryCtxRetain", &mut context => &mut Handle, 0 => i32)?;
            cu!("cuCtxSetCurrent", context => Handle)?;
        }
        Ok(Self(0))
    }

    pub(crate) fn ordinal(self) -> i32 {
        self.0
    }

    pub(crate) fn attribute(self, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the prototype in cuda.h; none of these attributes is negative.
        unsafe {
            cu!("cuDeviceGetAttribute", &mut value => &mut u32, attribute => Attribute, self.0 => i32)
        }?;
        Ok(value)
    }

    pub(crate) fn memory_bytes(self) -> Result<usize> {
        let mut bytes = 0;
        // SAFETY: the prototype in cuda.h.
        unsafe { cu!("cuDeviceTotalMem_v2", &mut bytes => &mut usize, self.0 => i32) }?;
        Ok(bytes)
    }

    pub(crate) fn name(self) -> Result<String> {
        let mut name = [0; 256];
        // SAFETY: the prototype in cuda.h; the last byte is not offered, and so ends the string.
        unsafe {
            cu!("cuDeviceGetName", name.as_mut_ptr() => *mut c_char, 255 => i32, self.0 => i32)?;
            Ok(text(name.as_ptr()))
        }
    }

    /// The UUID as `CUDA_VISIBLE_DEVICES` takes it.
    pub(crate) fn uuid(self) -> Result<String> {
        let mut bytes = [0; 16];
        // SAFETY: the prototype in cuda.h.
        unsafe { cu!("cuDeviceGetUuid_v2", &mut bytes => &mut [u8; 16], self.0 => i32) }?;
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
        Ok(format!("GPU-{}", groups.join("-")))
    }
}

/// The context that is current on the launching thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Context(Handle);

impl Context {
    pub(crate) fn current() -> Option<Self> {
        let mut handle = 0;
        // SAFETY: the prototype in cuda.h.
        unsafe { cu!("cuCtxGetCurrent", &mut handle => &mut Handle) }.ok()?;
        (handle != 0).then_some(Self(handle))
    }

    /// Does `work` with this context current, on any thread.
    pub(crate) fn within<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the prototype in cuda.h.
        unsafe { cu!("cuCtxPushCurrent_v2", self => Context) }?;
        let done = work();
        // SAFETY: the prototype in cuda.h.
        _ = unsafe { cu!("cuCtxPopCurrent_v2", &mut 0 => &mut Handle) };
        done
    }

    pub(crate) fn synchronize(self) -> Result<()> {
        synchronize()
    }
}

/// Waits for the current context.
pub(crate) fn synchronize() -> Result<()> {
    // SAFETY: the prototype in cuda.h.
    unsafe { cu!("cuCtxSynchronize") }
}

/// Maps a page of the host's and unmaps it, on which the driver invalidates the GPU's TLBs. Where
/// memory cannot be registered it does nothing.
pub(crate) fn empty_tlbs() {
    /// `CU_MEMHOSTREGISTER_DEVICEMAP`.
    const DEVICE_MAP: u32 = 2;
    const PAGE_BYTES: usize = 4096;
    let mut room = vec![1u8; 2 * PAGE_BYTES];
    let start = room.as_ptr().align_offset(PAGE_BYTES);
    let page = room[start..].as_mut_ptr();
    // SAFETY: the prototypes in cuda.h; the page is ours until both calls have returned.
    _ = unsafe {
        cu!("cuMemHostRegister_v2", page => *mut u8, PAGE_BYTES => usize, DEVICE_MAP => u32)
            .and_then(|()| cu!("cuMemHostUnregister", page => *mut u8))
    };
}

/// Of the current context's device.
pub(crate) fn free_and_total_bytes() -> Result<(u64, u64)> {
    let (mut free, mut total) = (0, 0);
    // SAFETY: the prototype in cuda.h.
    unsafe { cu!("cuMemGetInfo_v2", &mut free => &mut u64, &mut total => &mut u64) }?;
    Ok((free, total))
}

/// Device memory in the current context.
pub(crate) struct Buffer(u64);

impl Buffer {
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the prototype in cuda.h.
        unsafe { cu!("cuMemAlloc_v2", &mut address => &mut u64, bytes => usize) }?;
        Ok(Self(address))
    }

    pub(crate) fn zeroed(bytes: usize) -> Result<Self> {
        let buffer = Self::new(bytes)?;
        // SAFETY: the prototype in cuda.h, and the allocation's own size.
        unsafe { cu!("cuMemsetD8_v2", buffer.0 => u64, 0 => u8, bytes => usize) }?;
        synchronize().map(|()| buffer)
    }

    pub(crate) fn address(&self) -> u64 {
        self.0
    }

    /// Leaves the freeing to another.
    pub(crate) fn into_address(self) -> u64 {
        ManuallyDrop::new(self).0
    }

    /// Sets its first words. The driver refuses more than it has.
    pub(crate) fn write(&self, words: &[u64]) -> Result<()> {
        // SAFETY: the prototype in cuda.h, and the slice's own size.
        unsafe {
            cu!("cuMemcpyHtoD_v2", self.0 => u64, words.as_ptr() => *const u64, size_of_val(words) => usize)
        }
    }

    /// Gets its first words.
    pub(crate) fn read(&self, words: &mut [u64]) -> Result<()> {
        // SAFETY: the prototype in cuda.h, and the slice's own size.
        unsafe {
            cu!("cuMemcpyDtoH_v2", words.as_mut_ptr() => *mut u64, self.0 => u64, size_of_val(words) => usize)
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the prototype in cuda.h; the allocation is ours.
        _ = unsafe { cu!("cuMemFree_v2", self.0 => u64) };
    }
}

/// A kernel of ours, whose parameters have 64 bits each.
pub(crate) struct Kernel {
    module: Handle,
    function: Handle,
}

impl Kernel {
    pub(crate) fn load(ptx: &str, name: &CStr) -> Result<Self> {
        let (ptx, mut module) = (c_string(ptx)?, 0);
        // SAFETY: the prototype in cuda.h.
        unsafe {
            cu!("cuModuleLoadData", &mut module => &mut Handle, ptx.as_ptr() => *const c_char)
        }?;
        let mut kernel = Self {
            module,
            function: 0,
        };
        // SAFETY: the prototype in cuda.h.
        unsafe {
            cu!("cuModuleGetFunction", &mut kernel.function => &mut Handle, module => Handle,
                name.as_ptr() => *const c_char)
        }?;
        Ok(kernel)
    }

    /// Leaves the unloading to another.
    pub(crate) fn into_module(self) -> Handle {
        ManuallyDrop::new(self).module
    }

    /// Its `CUfunction`.
    pub(crate) fn function(&self) -> Handle {
        self.function
    }

    /// Launches the kernel with all its arguments, and waits for it.
    pub(crate) fn run(&self, blocks: u32, threads: u32, arguments: &[u64]) -> Result<()> {
        (self.queue(0, blocks, threads, arguments)).and_then(|()| synchronize())
    }

    pub(crate) fn queue(
        &self,
        stream: Handle,
        blocks: u32,
        threads: u32,
        arguments: &[u64],
    ) -> Result<()> {
        let pointer = |argument: &u64| std::ptr::from_ref(argument).cast_mut().cast();
        let mut parameters: Vec<_> = arguments.iter().map(pointer).collect();
        // SAFETY: the prototype in cuda.h; the driver copies the arguments during the call.
        unsafe {
            cu!("cuLaunchKernel", self.function => Handle, blocks => u32, 1 => u32, 1 => u32,
                threads => u32, 1 => u32, 1 => u32, 0 => u32, stream => Handle,
                parameters.as_mut_ptr() => *mut *mut c_void, null_mut() => *mut *mut c_void)
        }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: the prototype in cuda.h; the module is ours.
        _ = unsafe { cu!("cuModuleUnload", self.module => Handle) };
    }
}
