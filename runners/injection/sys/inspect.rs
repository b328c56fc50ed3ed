//! What the driver tells of a program's kernels and memory.

use std::ffi::{c_char, c_void};

use super::driver::{Device, Handle, cu};
use super::launch::{LAUNCH_CARVE_OUT, PendingLaunch};
use super::library::c_string;
use super::{Error, Result};

/// `CUfunction_attribute`s.
const MAX_THREADS: u32 = 0;
const CARVE_OUT: u32 = 9;
const CLUSTER_POLICY: u32 = 15;
/// `CUlaunchAttributeID`s.
const LAUNCH_CLUSTER_POLICY: u32 = 5;
/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;
/// `CUpointer_attribute`s: the memory type, whether it is managed, and the device.
const POINTER_ATTRIBUTES: [u32; 3] = [2, 8, 9];
/// `CU_MEMORYTYPE_HOST`.
const HOST_MEMORY: i32 = 1;

/// `CUlimit`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Limit {
    StackBytes = 0,
    HeapBytes = 2,
}

/// Where an allocation's bytes are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Location {
    Device(i32),
    Managed,
    Host,
}

/// A kernel's module and settings, with what its launch overrides.
pub(crate) struct Settings {
    pub module: Handle,
    /// Known if the launch names a `CUkernel`.
    pub library: Option<Handle>,
    pub max_threads_per_block: u32,
    pub carve_out_percent: Option<u32>,
    pub cluster_policy: Option<u32>,
}

impl PendingLaunch<'_> {
    pub(crate) fn settings(&self) -> Result<Settings> {
        let function = self.function()?;
        let get = |attribute: u32| {
            let mut value = -1;
            // SAFETY: the prototype in cuda.h.
            _ = unsafe {
                cu!("cuFuncGetAttribute", &mut value => &mut i32, attribute => u32, function => Handle)
            };
            u32::try_from(value).ok()
        };
        let either = |of_launch, of_function| {
            self.attribute(of_launch)
                .map(|[value]| value)
                .or(get(of_function))
        };
        Ok(Settings {
            module: module_of(function)?,
            library: (function != self.handle())
                .then(|| library_of(self.handle()))
                .flatten(),
            max_threads_per_block: get(MAX_THREADS).unwrap_or_default(),
            carve_out_percent: either(LAUNCH_CARVE_OUT, CARVE_OUT)
                .filter(|&percent| percent <= 100),
            cluster_policy: either(LAUNCH_CLUSTER_POLICY, CLUSTER_POLICY)
                .filter(|&policy| policy != 0),
        })
    }

    /// Each argument's bytes.
    pub(crate) fn arguments(&self) -> Result<Vec<Vec<u8>>> {
        let (layout, (each, extra)) = (layout(self.function()?)?, self.parameters());
        // SAFETY: the program's pending call has a pointer for each parameter, or else a list of
        // keys and values that ends in null and names a buffer and its size.
        unsafe {
            let bytes =
                |start: *mut c_void, count| std::slice::from_raw_parts(start.cast::<u8>(), count);
            if !each.is_null() {
                let copy = |(index, &(_, size))| bytes(*each.add(index), size).to_vec();
                return Ok(layout.iter().enumerate().map(copy).collect());
            }
            let keys = (0..)
                .step_by(2)
                .take_while(|&at| !extra.is_null() && !(*extra.add(at)).is_null());
            let value = |key| {
                keys.clone()
                    .find(|&at| *extra.add(at) as usize == key)
                    .map(|at| *extra.add(at + 1))
            };
            let given = value(BUFFER_POINTER)
                .zip(value(BUFFER_SIZE))
                .filter(|(start, _)| !start.is_null());
            let mut packed = given.map_or(Vec::new(), |(start, size)| {
                bytes(start, *size.cast::<usize>()).to_vec()
            });
            packed.resize(
                layout.iter().map(|(at, size)| at + size).max().unwrap_or(0),
                0,
            );
            Ok(layout
                .iter()
                .map(|&(at, size)| packed[at..at + size].to_vec())
                .collect())
        }
    }
}

/// Each parameter's offset and size.
fn layout(function: Handle) -> Result<Vec<(usize, usize)>> {
    let too_old =
        |_| Error::new("the driver cannot list a kernel's parameters: it needs CUDA 12.4's");
    super::driver::library()?
        .symbol("cuFuncGetParamInfo")
        .map_err(too_old)?;
    let parameter = |index| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the prototype in cuda.h. An index past the end is an error.
        let found = unsafe {
            cu!("cuFuncGetParamInfo", function => Handle, index => usize, &mut offset => &mut usize, &mut size => &mut usize)
        };
        found.ok().map(|()| (offset, size))
    };
    Ok((0..).map_while(parameter).collect())
}

pub(super) fn module_of(function: Handle) -> Result<Handle> {
    let mut module = 0;
    // SAFETY: the prototype in cuda.h.
    unsafe { cu!("cuFuncGetModule", &mut module => &mut Handle, function => Handle) }
        .map(|()| module)
}

pub(super) fn library_of(kernel: Handle) -> Option<Handle> {
    let mut library = 0;
    // SAFETY: the prototype in cuda.h.
    unsafe { cu!("cuKernelGetLibrary", &mut library => &mut Handle, kernel => Handle) }
        .ok()
        .map(|()| library)
}

/// The address and size of a module's `__device__`, `__constant__` or `__managed__` variable.
pub(crate) fn variable(module: Handle, name: &str) -> Option<(u64, u64)> {
    let (name, mut address, mut bytes) = (c_string(name).ok()?, 0, 0);
    // SAFETY: the prototype in cuda.h.
    let found = unsafe {
        cu!("cuModuleGetGlobal_v2", &mut address => &mut u64, &mut bytes => &mut u64, module => Handle, name.as_ptr() => *const c_char)
    };
    found.ok().map(|()| (address, bytes))
}

/// The start and size of the allocation that holds `address`.
pub(crate) fn allocation_at(address: u64) -> Option<(u64, u64)> {
    let (mut start, mut bytes) = (0, 0);
    // SAFETY: the prototype in cuda.h; any address may be asked about.
    let found = unsafe {
        cu!("cuMemGetAddressRange_v2", &mut start => &mut u64, &mut bytes => &mut u64, address => u64)
    };
    found.ok().map(|()| (start, bytes))
}

/// `None` if the driver no longer knows the address.
pub(crate) fn location(address: u64) -> Option<Location> {
    let mut values = [0; 3];
    let places = values.each_mut().map(std::ptr::from_mut);
    // SAFETY: the prototype in cuda.h; none of these attributes is wider than an `i32`.
    unsafe {
        cu!("cuPointerGetAttributes", 3 => u32, &POINTER_ATTRIBUTES => &[u32; 3], &places => &[*mut i32; 3], address => u64)
    }
    .ok()?;
    match values {
        [0, ..] => None,
        [_, 1, _] => Some(Location::Managed),
        [HOST_MEMORY, ..] => Some(Location::Host),
        [.., device] => Some(Location::Device(device)),
    }
}

/// Whether `device` may read and write the mapping at `address`.
pub(crate) fn is_writable(address: u64, device: Device) -> bool {
    /// `CU_MEM_LOCATION_TYPE_DEVICE` and `CU_MEM_ACCESS_FLAGS_PROT_READWRITE`.
    const DEVICE: i32 = 1;
    const READ_WRITE: u64 = 3;
    let mut flags = 0;
    // SAFETY: the prototype in cuda.h, whose `CUmemLocation` is a type and a number.
    let asked = unsafe {
        cu!("cuMemGetAccess", &mut flags => &mut u64, &[DEVICE, device.ordinal()] => &[i32; 2], address => u64)
    };
    asked.is_ok() && flags == READ_WRITE
}

/// Whether `address` is one of the process's. Low ones are not counted, since sizes look like them.
pub(crate) fn is_host_mapped(address: u64) -> bool {
    /// A multiple of every page size.
    const PAGE_BYTES: u64 = 1 << 16;
    const LOWEST: u64 = 1 << 40;
    unsafe extern "C" {
        fn mincore(start: u64, bytes: usize, resident: &mut u8) -> i32;
    }
    // SAFETY: the prototype in sys/mman.h; one page has one byte of answer.
    let is_mapped = |page: u64| unsafe { mincore(address - address % page, 1, &mut 0) } == 0;
    address >= LOWEST && (is_mapped(1 << 12) || is_mapped(PAGE_BYTES))
}

/// Fills `bytes` from memory of any location.
pub(crate) fn read(address: u64, bytes: &mut [u8]) -> Result<()> {
    // SAFETY: the prototype in cuda.h, with the buffer's own length; `address` is the driver's.
    unsafe { cu!("cuMemcpy", bytes.as_mut_ptr() => *mut u8, address => u64, bytes.len() => usize) }
}

pub(crate) fn limit(limit: Limit) -> Result<usize> {
    let mut value = 0;
    // SAFETY: the prototype in cuda.h.
    unsafe { cu!("cuCtxGetLimit", &mut value => &mut usize, limit => Limit) }.map(|()| value)
}
