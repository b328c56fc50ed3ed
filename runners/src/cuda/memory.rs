//! Device memory.

use cudarc::driver::sys::CUdeviceptr;

use super::{Arg, Context, CudaError, driver};

/// An allocation in device memory. Copies to and from the host wait for every stream.
#[derive(Debug)]
pub struct Buffer {
    pub(super) address: CUdeviceptr,
    bytes: usize,
    context: Context,
}

impl Context {
    /// `bytes` of device memory, all zero.
    ///
    /// # Errors
    /// If the card has too little free.
    pub fn alloc(&self, bytes: usize) -> Result<Buffer, CudaError> {
        let mut address = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { driver!(cuMemAlloc_v2(&mut address, bytes.max(1))) }?;
        let context = self.clone();
        let buffer = Buffer {
            address,
            bytes,
            context,
        };
        buffer.clear()?;
        Ok(buffer)
    }
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The buffer's address, as a kernel's argument.
    pub fn arg(&self) -> Arg {
        Arg::U64(self.address)
    }

    /// Sets every byte to zero.
    ///
    /// # Errors
    /// If a kernel has faulted.
    pub fn clear(&self) -> Result<(), CudaError> {
        self.context.synchronize()?;
        // SAFETY: the range is the allocation.
        unsafe { driver!(cuMemsetD8_v2(self.address, 0, self.bytes)) }?;
        self.context.synchronize()
    }

    /// Overwrites the buffer with `source`, as far as both reach.
    ///
    /// # Errors
    /// If a kernel has faulted.
    pub fn copy_from(&self, source: &Self) -> Result<(), CudaError> {
        self.context.synchronize()?;
        let bytes = self.bytes.min(source.bytes);
        // SAFETY: the range is inside both allocations.
        unsafe { driver!(cuMemcpyDtoD_v2(self.address, source.address, bytes)) }?;
        self.context.synchronize()
    }

    /// The contents as 64-bit words.
    ///
    /// # Errors
    /// If a kernel has faulted.
    pub fn read_words(&self) -> Result<Vec<u64>, CudaError> {
        self.context.synchronize()?;
        let mut words = vec![0u64; self.bytes / size_of::<u64>()];
        let bytes = size_of_val(words.as_slice());
        // SAFETY: `bytes` is the vector's size, and no more than the allocation's.
        unsafe {
            driver!(cuMemcpyDtoH_v2(
                words.as_mut_ptr().cast(),
                self.address,
                bytes
            ))
        }?;
        Ok(words)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and the driver waits for kernels that use it.
        let _ = unsafe { driver!(cuMemFree_v2(self.address)) };
    }
}
