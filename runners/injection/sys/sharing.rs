//! What the driver offers to share a card: streams that run side by side, words that the host and
//! a running kernel both see, and a part of L2 that is set aside. All belong to the context.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Result;
use super::driver::{Handle, cu};
use super::launch::ACCESS_POLICY_WINDOW;

/// `CU_STREAM_NON_BLOCKING`.
const NON_BLOCKING: u32 = 1;
/// `CU_MEMHOSTALLOC_DEVICEMAP`.
const DEVICE_MAP: u32 = 2;
/// `CU_LIMIT_PERSISTING_L2_CACHE_SIZE`.
const PERSISTING_LIMIT: u32 = 6;
/// `CU_ACCESS_PROPERTY_PERSISTING`.
const PERSISTING: u32 = 2;

pub(crate) struct Stream(Handle);

impl Stream {
    /// Streams of two priorities never share a queue on the card. The highest is the least.
    pub(crate) fn new(priority: i32) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: the prototype in cuda.h.
        unsafe {
            cu!("cuStreamCreateWithPriority", &mut handle => &mut Handle, NON_BLOCKING => u32, priority => i32)
        }?;
        Ok(Self(handle))
    }

    pub(crate) fn handle(&self) -> Handle {
        self.0
    }

    /// What its kernels read of these bytes then stays in the part of L2 that is set aside.
    pub(crate) fn persist(&self, address: u64, bytes: u64) -> Result<()> {
        /// `CUaccessPolicyWindow`, in a `CUstreamAttrValue`.
        #[repr(C)]
        struct Window(u64, u64, f32, [u32; 11]);
        let mut window = Window(address, bytes, 1.0, [0; 11]);
        window.3[0] = PERSISTING;
        // SAFETY: the prototype in cuda.h.
        unsafe {
            cu!("cuStreamSetAttribute", self.0 => Handle, ACCESS_POLICY_WINDOW => u32, &window => &Window)
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the prototype in cuda.h; the stream is ours.
        _ = unsafe { cu!("cuStreamDestroy_v2", self.0 => Handle) };
    }
}

/// The host's memory, at an address that kernels can use.
pub(crate) struct HostWords<const COUNT: usize>(*mut [AtomicU64; COUNT]);

impl<const COUNT: usize> HostWords<COUNT> {
    pub(crate) fn new() -> Result<Self> {
        let mut start = std::ptr::null_mut();
        // SAFETY: the prototype in cuda.h.
        unsafe {
            cu!("cuMemHostAlloc", &mut start => &mut *mut c_void,
                size_of::<[u64; COUNT]>() => usize, DEVICE_MAP => u32)
        }?;
        Ok(Self(start.cast()))
    }

    pub(crate) fn address(&self) -> u64 {
        self.0 as u64
    }

    pub(crate) fn get(&self, index: usize) -> u64 {
        self.words()[index].load(Ordering::SeqCst)
    }

    pub(crate) fn set(&self, index: usize, value: u64) {
        self.words()[index].store(value, Ordering::SeqCst);
    }

    fn words(&self) -> &[AtomicU64; COUNT] {
        // SAFETY: the allocation is ours, and the driver has aligned it.
        unsafe { &*self.0 }
    }
}

impl<const COUNT: usize> Drop for HostWords<COUNT> {
    fn drop(&mut self) {
        // SAFETY: the prototype in cuda.h; the allocation is ours.
        _ = unsafe { cu!("cuMemFreeHost", self.address() => u64) };
    }
}

/// The context's limit on persisting lines, which is put back when this is dropped.
pub(crate) struct SetAside {
    before: usize,
}

impl SetAside {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { before: limit()? })
    }

    /// Frees all persisting lines, and gives the size that the driver has rounded `bytes` to.
    pub(crate) fn resize(&self, bytes: usize) -> Result<usize> {
        // SAFETY: the prototypes in cuda.h.
        unsafe {
            cu!("cuCtxResetPersistingL2Cache")?;
            cu!("cuCtxSetLimit", PERSISTING_LIMIT => u32, bytes => usize)?;
        }
        limit()
    }
}

fn limit() -> Result<usize> {
    let mut bytes = 0;
    // SAFETY: the prototype in cuda.h.
    unsafe { cu!("cuCtxGetLimit", &mut bytes => &mut usize, PERSISTING_LIMIT => u32) }?;
    Ok(bytes)
}

impl Drop for SetAside {
    fn drop(&mut self) {
        _ = self.resize(self.before);
    }
}
