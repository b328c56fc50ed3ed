//! A launch that the program has made, to be made again.

use std::ffi::{CString, c_void};

use super::driver::{Context, Handle, cu};
use super::launch::{
    ACCESS_POLICY_WINDOW, COOPERATIVE, Config, Geometry, LAUNCH_CARVE_OUT, LaunchAttribute,
    PendingLaunch, Shape,
};
use super::library::c_string;
use super::{Error, Result};

pub(crate) struct KeptLaunch {
    handle: Handle,
    function: Handle,
    name: CString,
    pub shape: Shape,
    attributes: Vec<LaunchAttribute>,
    pub arguments: Vec<Vec<u8>>,
    context: Context,
}

/// How a launch is to be made. The default is as it was, in the default stream.
#[derive(Clone, Copy, Default)]
pub(crate) struct Variation {
    pub stream: Handle,
    pub carve_out_percent: Option<u32>,
}

impl PendingLaunch<'_> {
    /// A copy that outlasts the program's call. The kernel's module must outlast that.
    pub(crate) fn keep(&self) -> Result<KeptLaunch> {
        let arguments = self.arguments()?;
        if arguments.is_empty() && !self.parameters().1.is_null() {
            return Err(Error::new("a kernel's parameters are not known"));
        }
        Ok(KeptLaunch {
            handle: self.handle(),
            function: self.function()?,
            name: c_string(self.kernel())?,
            shape: self.shape(),
            attributes: self.lasting_attributes(),
            arguments,
            context: self.context(),
        })
    }
}

/// The value of a `CUfunction_attribute`.
pub(crate) fn function_attribute(function: Handle, attribute: u32) -> Result<i32> {
    let mut value = 0;
    // SAFETY: the prototype in cuda.h.
    unsafe {
        cu!("cuFuncGetAttribute", &mut value => &mut i32, attribute => u32, function => Handle)
    }
    .map(|()| value)
}

impl KeptLaunch {
    /// `kernel` is a `CUfunction` or a `CUkernel`.
    pub(crate) fn is_of(&self, kernel: Handle) -> bool {
        kernel == self.handle || kernel == self.function
    }

    /// The present value of a `CUfunction_attribute`.
    pub(crate) fn kernel_attribute(&self, attribute: u32) -> Result<i32> {
        function_attribute(self.function, attribute)
    }

    fn has(&self, id: u32) -> bool {
        (self.attributes.iter()).any(|one| one.id == id && one.value[..2] != [0; 2])
    }

    /// Whether all of its blocks must be resident at once.
    pub(crate) fn is_cooperative(&self) -> bool {
        (self.attributes.iter()).any(|one| one.id == COOPERATIVE && one.value[0] != 0)
    }

    /// Whether it asks for some of its own lines to stay in L2.
    pub(crate) fn has_access_policy(&self) -> bool {
        self.has(ACCESS_POLICY_WINDOW)
    }

    /// The blocks that an SM can hold.
    pub(crate) fn blocks_per_sm(&self) -> Result<u32> {
        let (mut blocks, threads) = (0, self.shape.block.iter().product());
        // SAFETY: the prototype in cuda.h; the count is not negative.
        unsafe {
            cu!("cuOccupancyMaxActiveBlocksPerMultiprocessor", &mut blocks => &mut u32,
                self.function => Handle, threads => u32, self.shape.dynamic_shared_bytes as usize => usize)
        }
        .map(|()| blocks)
    }

    pub(crate) fn visit<T>(
        &self,
        variation: Variation,
        visit: impl FnOnce(&PendingLaunch<'_>) -> T,
    ) -> T {
        let pointer = |argument: &Vec<u8>| argument.as_ptr().cast_mut().cast();
        let mut pointers: Vec<*mut c_void> = self.arguments.iter().map(pointer).collect();
        // The list is then never a dangling pointer.
        pointers.push(std::ptr::null_mut());
        let mut attributes = self.attributes.clone();
        if let Some(percent) = variation.carve_out_percent {
            attributes.retain(|attribute| attribute.id != LAUNCH_CARVE_OUT);
            attributes.push(LaunchAttribute::of(LAUNCH_CARVE_OUT, percent));
        }
        let config = Config {
            geometry: Geometry {
                grid: self.shape.grid,
                block: self.shape.block,
                dynamic_shared_bytes: self.shape.dynamic_shared_bytes,
                stream: variation.stream,
            },
            attributes: (attributes.first()).map_or(std::ptr::null(), |_| attributes.as_ptr()),
            attribute_count: attributes.len() as u32,
        };
        let (arguments, name) = (
            (pointers.as_mut_ptr(), std::ptr::null_mut()),
            self.name.as_ptr(),
        );
        // SAFETY: all is as the program gave it to the driver, and the driver only reads it.
        unsafe {
            PendingLaunch::with_node(&config, self.handle, arguments, name, self.context, visit)
        }
    }
}
