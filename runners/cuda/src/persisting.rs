//! The part of L2 that a context sets aside for persisting lines. It is no setting of the card's.

use std::mem;

use cudarc::driver::sys::{
    CUaccessPolicyWindow, CUaccessProperty, CUlaunchAttributeID, CUlaunchAttributeValue, CUlimit,
};

use super::{Context, CudaError, Span, Stream, driver};

impl Context {
    /// Frees all persisting lines, and sets about `bytes` aside for new ones. Gives the size that
    /// the driver chose, and the one before.
    ///
    /// # Errors
    /// If the card is older than Ampere, or cannot set so much aside.
    pub fn set_l2_aside(&self, bytes: u64) -> Result<[u64; 2], CudaError> {
        let limit = CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE;
        let (mut now, mut before) = (0, 0);
        self.synchronize()?;
        // SAFETY: the pointers are to live integers.
        unsafe {
            driver!(cuCtxGetLimit(&mut before, limit))?;
            driver!(cuCtxResetPersistingL2Cache())?;
            driver!(cuCtxSetLimit(limit, bytes as usize))?;
            driver!(cuCtxGetLimit(&mut now, limit))?;
        }
        Ok([now as u64, before as u64])
    }
}

impl Stream {
    /// What its kernels read of `span` then persists.
    ///
    /// # Errors
    /// If the card is older than Ampere, or the span is too long.
    pub fn persist(&self, span: Span) -> Result<(), CudaError> {
        let id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW;
        // SAFETY: zeros are a valid value, the stream is ours, and the driver copies the window.
        unsafe {
            let mut value: CUlaunchAttributeValue = mem::zeroed();
            value.accessPolicyWindow = CUaccessPolicyWindow {
                base_ptr: std::ptr::without_provenance_mut(span.address as usize),
                num_bytes: span.bytes as usize,
                hitRatio: 1.0,
                hitProp: CUaccessProperty::CU_ACCESS_PROPERTY_PERSISTING,
                missProp: CUaccessProperty::CU_ACCESS_PROPERTY_NORMAL,
            };
            driver!(cuStreamSetAttribute(self.handle, id, &value))
        }
    }
}
