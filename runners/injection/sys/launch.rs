//! A launch that the program is about to make, seen from inside its call to the driver.

use std::ffi::{c_char, c_void};
use std::panic::resume_unwind;
use std::thread;

use super::driver::{Context, Handle, cu};
use super::library::text;
use super::{Error, Result, own_calls};

/// `CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION`.
pub(super) const CLUSTER_DIMENSION: u32 = 4;
/// `CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW`, which a stream may have too.
pub(super) const ACCESS_POLICY_WINDOW: u32 = 1;
/// `CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT`.
pub(super) const LAUNCH_CARVE_OUT: u32 = 14;
/// `CU_LAUNCH_ATTRIBUTE_COOPERATIVE`.
pub(super) const COOPERATIVE: u32 = 2;
/// The `CUlaunchAttributeID`s that name an event or a graph's node, which may be gone later.
const PASSING_ATTRIBUTES: [u32; 3] = [7, 12, 13];
/// `CUfunction_attribute`s.
const STATIC_SHARED_BYTES: u32 = 1;
pub(crate) const REGISTERS: u32 = 4;
const REQUIRED_CLUSTER: [u32; 3] = [11, 12, 13];
/// `CU_DEV_RESOURCE_TYPE_SM`.
const SM_RESOURCE: u32 = 1;

pub(super) type Pointers = *mut *mut c_void;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared_bytes: u32,
}

impl Shape {
    pub(crate) fn blocks(&self) -> u64 {
        self.grid.map(u64::from).iter().product()
    }

    /// Of a block.
    pub(crate) fn warps(&self) -> u32 {
        self.block.iter().product::<u32>().div_ceil(32).max(1)
    }
}

/// What the compiler fixed for a kernel.
pub(crate) struct Resources {
    pub registers_per_thread: u32,
    pub static_shared_bytes: u32,
    pub required_cluster: Option<[u32; 3]>,
}

/// The fields that every way to launch has, in this order.
#[repr(C)]
pub(super) struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub stream: Handle,
}

/// `cuLaunchCooperativeKernel_params`, and the start of `cuLaunchKernel_params`.
#[repr(C)]
struct Basic {
    function: Handle,
    geometry: Geometry,
    parameters: Pointers,
}

/// `cuLaunchKernel_params`.
#[repr(C)]
struct Plain {
    basic: Basic,
    extra: Pointers,
}

/// `cuLaunchKernelEx_params`.
#[repr(C)]
struct Extended {
    config: *const Config,
    function: Handle,
    parameters: Pointers,
    extra: Pointers,
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct Config {
    pub geometry: Geometry,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    pub id: u32,
    _padding: u32,
    pub value: [u32; 16],
}

impl LaunchAttribute {
    pub(crate) fn new(id: u32) -> Self {
        Self {
            id,
            _padding: 0,
            value: [0; 16],
        }
    }

    /// One whose value is a word.
    pub(crate) fn of(id: u32, value: u32) -> Self {
        let mut attribute = Self::new(id);
        attribute.value[0] = value;
        attribute
    }
}

/// `CUdevResource`, with room for later versions.
#[repr(C, align(8))]
struct DeviceResource {
    _kind_and_internals: [u32; 24],
    sm_count: u32,
    _rest: [u32; 103],
}

enum Call<'a> {
    Plain(&'a Plain),
    Cooperative(&'a Basic),
    Extended(&'a Extended, &'a Config),
}

pub(crate) struct PendingLaunch<'a> {
    /// The driver function, whose `_ptsz` form gives the null stream another meaning.
    api: &'a str,
    call: Call<'a>,
    symbol: *const c_char,
    context: Context,
}

impl<'a> PendingLaunch<'a> {
    /// `None` if `api` does not launch a kernel.
    ///
    /// # Safety
    /// The arguments are those of a CUPTI callback on entry to `api`, which outlasts `'a`.
    pub(super) unsafe fn new(
        api: &'a str,
        arguments: *const c_void,
        symbol: *const c_char,
        context: Context,
    ) -> Option<Self> {
        // SAFETY: CUPTI passes the structure that is named after the function.
        let call = unsafe {
            match api.trim_end_matches("_ptsz") {
                "cuLaunchKernel" => Call::Plain(arguments.cast::<Plain>().as_ref()?),
                "cuLaunchCooperativeKernel" => {
                    Call::Cooperative(arguments.cast::<Basic>().as_ref()?)
                }
                "cuLaunchKernelEx" => {
                    let extended = arguments.cast::<Extended>().as_ref()?;
                    Call::Extended(extended, extended.config.as_ref()?)
                }
                _ => return None,
            }
        };
        Some(Self {
            api,
            call,
            symbol,
            context,
        })
    }

    /// Gives `visit` a graph's kernel node, or a kept launch, as a launch of its own.
    ///
    /// # Safety
    /// The arguments are valid for `cuLaunchKernelEx`, and `symbol` is null or a C string.
    pub(super) unsafe fn with_node<T>(
        config: &Config,
        function: Handle,
        (parameters, extra): (Pointers, Pointers),
        symbol: *const c_char,
        context: Context,
        visit: impl FnOnce(&PendingLaunch<'_>) -> T,
    ) -> T {
        // The driver takes the arguments in one form only.
        let extra = if parameters.is_null() {
            extra
        } else {
            std::ptr::null_mut()
        };
        let call = Extended {
            config,
            function,
            parameters,
            extra,
        };
        visit(&PendingLaunch {
            api: "cuLaunchKernelEx",
            call: Call::Extended(&call, config),
            symbol,
            context,
        })
    }

    pub(crate) fn context(&self) -> Context {
        self.context
    }

    /// The kernel's name, mangled.
    pub(crate) fn kernel(&self) -> String {
        // SAFETY: CUPTI gives null or a C string.
        unsafe { text(self.symbol) }
    }

    fn parts(&self) -> (Handle, &Geometry) {
        match self.call {
            Call::Plain(Plain { basic, .. }) | Call::Cooperative(basic) => {
                (basic.function, &basic.geometry)
            }
            Call::Extended(extended, config) => (extended.function, &config.geometry),
        }
    }

    pub(crate) fn shape(&self) -> Shape {
        let geometry = self.parts().1;
        Shape {
            grid: geometry.grid,
            block: geometry.block,
            cluster: self.attribute(CLUSTER_DIMENSION),
            dynamic_shared_bytes: geometry.dynamic_shared_bytes,
        }
    }

    /// The first `WORDS` words of the launch attribute `id`, whose value must have that many.
    pub(super) fn attribute<const WORDS: usize>(&self, id: u32) -> Option<[u32; WORDS]> {
        let Call::Extended(_, config) = self.call else {
            return None;
        };
        (0..config.attribute_count as usize).find_map(|index| {
            // SAFETY: the program gave the driver this many attributes. Only the fields that it
            // must have set are read.
            unsafe {
                let attribute = config.attributes.add(index);
                ((*attribute).id == id).then(|| std::array::from_fn(|i| (*attribute).value[i]))
            }
        })
    }

    /// The SMs of the green context that the launch's stream belongs to, if it does.
    pub(crate) fn partition_sms(&self) -> Option<u32> {
        let (stream, mut green) = (self.parts().1.stream, 0);
        // SAFETY: the prototype in cuda.h.
        unsafe { cu!("cuStreamGetGreenCtx", stream => Handle, &mut green => &mut Handle) }.ok()?;
        if green == 0 {
            return None;
        }
        // SAFETY: the prototype in cuda.h; zeros are a valid resource.
        unsafe {
            let mut resource: DeviceResource = std::mem::zeroed();
            cu!("cuGreenCtxGetDevResource", green => Handle,
                &mut resource => &mut DeviceResource, SM_RESOURCE => u32)
            .ok()
            .map(|()| resource.sm_count)
        }
    }

    /// What the program launches: a `CUfunction` or a `CUkernel`.
    pub(crate) fn handle(&self) -> Handle {
        self.parts().0
    }

    pub(crate) fn is_cooperative(&self) -> bool {
        matches!(self.call, Call::Cooperative(_))
            || self
                .attribute(COOPERATIVE)
                .is_some_and(|[is_on]| is_on != 0)
    }

    /// The call's `kernelParams` and `extra`.
    pub(super) fn parameters(&self) -> (Pointers, Pointers) {
        match self.call {
            Call::Plain(plain) => (plain.basic.parameters, plain.extra),
            Call::Cooperative(basic) => (basic.parameters, std::ptr::null_mut()),
            Call::Extended(call, _) => (call.parameters, call.extra),
        }
    }

    /// The kernel as a `CUfunction` that is loaded.
    pub(super) fn function(&self) -> Result<Handle> {
        let (handle, mut function) = (self.handle(), 0);
        // The runtime launches `CUkernel` handles, which have no attributes of a function.
        // SAFETY: the prototypes in cuda.h; the driver tells the two kinds of handle apart.
        unsafe {
            if cu!("cuFuncGetModule", &mut function => &mut Handle, handle => Handle).is_ok() {
                function = handle;
            } else {
                cu!("cuKernelGetFunction", &mut function => &mut Handle, handle => Handle)?;
            }
            _ = cu!("cuFuncLoad", function => Handle);
        }
        Ok(function)
    }

    /// Also loads the kernel, so that a checkpoint taken next holds its module's variables.
    pub(crate) fn resources(&self) -> Result<Resources> {
        let function = self.function()?;
        let get = |attribute: u32| {
            let mut value = 0;
            // SAFETY: the prototype in cuda.h; none of these attributes is negative.
            unsafe {
                cu!("cuFuncGetAttribute", &mut value => &mut u32, attribute => u32, function => Handle)
            }
            .map(|()| value)
        };
        let cluster = REQUIRED_CLUSTER.map(|axis| get(axis).unwrap_or(0));
        Ok(Resources {
            registers_per_thread: get(REGISTERS)?,
            static_shared_bytes: get(STATIC_SHARED_BYTES)?,
            required_cluster: (cluster[0] > 0).then_some(cluster),
        })
    }

    pub(crate) fn cluster_blocks(&self) -> Result<u32> {
        let cluster = self.shape().cluster.or(self.resources()?.required_cluster);
        Ok(cluster.map_or(1, |sides| sides.iter().product()))
    }

    /// Those of its attributes that a later launch can have too.
    pub(super) fn lasting_attributes(&self) -> Vec<LaunchAttribute> {
        let mut attributes = match self.call {
            Call::Extended(_, config) if config.attribute_count > 0 => {
                // SAFETY: the program gave the driver this many attributes.
                unsafe {
                    std::slice::from_raw_parts(config.attributes, config.attribute_count as usize)
                }
                .to_vec()
            }
            Call::Cooperative(_) => vec![LaunchAttribute::of(COOPERATIVE, 1)],
            _ => Vec::new(),
        };
        attributes.retain(|attribute| !PASSING_ATTRIBUTES.contains(&attribute.id));
        attributes
    }

    /// As [`Self::run`], on a thread of its own: the activity record of a kernel that is launched
    /// inside a callback gives its carve-out as zero.
    pub(crate) fn run_outside_callback(&self) -> Result<()> {
        struct Lent<'a>(&'a PendingLaunch<'a>);
        // SAFETY: the launch's pointers are only read, and its own thread waits meanwhile.
        unsafe impl Send for Lent<'_> {}
        let run = |Lent(launch)| {
            let mut ran = Err(Error::new("the thread of a replay failed"));
            own_calls::unobserved(|| ran = launch.context.within(|| launch.run()));
            ran
        };
        let lent = Lent(self);
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, move || run(lent))?;
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    /// Makes the same call as the program, and waits for the kernel.
    pub(crate) fn run(&self) -> Result<()> {
        self.queue()?;
        // SAFETY: the prototype in cuda.h, with the stream of the program's pending call.
        unsafe { cu!("cuStreamSynchronize", self.parts().1.stream => Handle) }?;
        self.context.synchronize()
    }

    pub(crate) fn queue(&self) -> Result<()> {
        let (function, geometry) = self.parts();
        let ([grid_x, grid_y, grid_z], [x, y, z]) = (geometry.grid, geometry.block);
        let (shared, stream) = (geometry.dynamic_shared_bytes, geometry.stream);
        // SAFETY: the prototypes in cuda.h, with the arguments of the program's pending call.
        unsafe {
            match self.call {
                Call::Plain(Plain { basic, extra }) => cu!(self.api, function => Handle,
                    grid_x => u32, grid_y => u32, grid_z => u32, x => u32, y => u32, z => u32,
                    shared => u32, stream => Handle, basic.parameters => Pointers, *extra => Pointers),
                Call::Cooperative(basic) => cu!(self.api, function => Handle,
                    grid_x => u32, grid_y => u32, grid_z => u32, x => u32, y => u32, z => u32,
                    shared => u32, stream => Handle, basic.parameters => Pointers),
                Call::Extended(call, config) => {
                    cu!(self.api, config => &Config, function => Handle,
                    call.parameters => Pointers, call.extra => Pointers)
                }
            }
        }
    }
}
