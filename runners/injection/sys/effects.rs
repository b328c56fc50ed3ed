//! What the program's calls do to launches that wait to be replayed.

use std::marker::PhantomData;
use std::ops::Range;

use super::driver::{Buffer, Handle, Kernel, cu};
use super::launch::ACCESS_POLICY_WINDOW;
use super::{Result, inspect};

/// How the names start of the calls after which kernels depend on more than their own context's
/// allocations and variables, or others on those.
const UNBOUNDING: [(&str, &[&str]); 4] = [
    (
        "the program shares memory with another process or device",
        &[
            "cuCtxEnablePeerAccess",
            "cuGraphics",
            "cuImportExternal",
            "cuIpcGetMemHandle",
            "cuIpcOpenMemHandle",
            "cuMemExportToShareableHandle",
            "cuMemGetHandleForAddressRange",
            "cuMemImportFromShareableHandle",
            "cuMemPoolExport",
            "cuMemPoolImport",
            "cuMulticastBind",
            "cuPointerSetAttribute",
        ],
    ),
    (
        "the program uses textures or surfaces",
        &[
            "cuArray3DCreate",
            "cuArrayCreate",
            "cuMipmappedArrayCreate",
            "cuSurfObjectCreate",
            "cuTexObjectCreate",
            "cuTexRefSet",
        ],
    ),
    (
        "the program uses stream memory operations",
        &[
            "cuStreamBatchMemOp",
            "cuStreamWaitValue",
            "cuStreamWriteValue",
        ],
    ),
    (
        "the program launches by a deprecated call",
        &["cuLaunchGrid", "cuLaunchCooperativeKernelMultiDevice"],
    ),
];

/// Each comes before its call, unless it says otherwise.
pub(crate) enum Effect<'a> {
    Releases(Release<'a>),
    /// This memory is freed, unmapped or protected.
    Withdraws(Range<u64>),
    UnloadsLibrary(Handle),
    Allocates {
        bytes: u64,
        is_in_stream: bool,
    },
    /// One of a kernel's attributes is set, or else its cache configuration.
    SetsKernel {
        kernel: Handle,
        attribute: Option<(u32, i32)>,
    },
    /// A context's limits or configuration change.
    SetsContext,
    /// A context may be destroyed, or split.
    EndsContext,
    /// After such a call.
    EndedContext,
    /// With the reason why the memory that kernels reach can no longer be kept for later.
    Unbounds(&'static str),
    /// After the call: the free memory that the program is told of.
    ToldFreeBytes(&'a mut u64),
    /// After the call: the program has been given a variable's address.
    Named(Range<u64>),
}

/// `cuMemFree` or `cuModuleUnload`.
pub(crate) struct Release<'a> {
    argument: *mut u64,
    pub is_module: bool,
    call: PhantomData<&'a mut u64>,
}

impl Release<'_> {
    /// The address, or the `CUmodule`.
    pub(crate) fn object(&self) -> u64 {
        // SAFETY: the call's one argument.
        unsafe { *self.argument }
    }

    /// Hands the driver something of ours to release in its place.
    ///
    /// CUPTI's callback gets the very structure that the driver then reads its arguments from.
    /// NVIDIA does not promise that: see [`Postponed::has_survived`].
    pub(crate) fn postpone(&mut self) -> Result<Postponed> {
        const EMPTY: &str = ".version 6.0\n.target sm_70\n.address_size 64\n.entry empty() {ret;}";
        let object = self.object();
        let (decoy, bytes) = match self.is_module {
            true => (Kernel::load(EMPTY, c"empty")?.into_module() as u64, None),
            false => {
                let bytes = inspect::allocation_at(object).map_or(0, |(_, bytes)| bytes);
                (Buffer::new(1)?.into_address(), Some(bytes))
            }
        };
        // SAFETY: the call's one argument, on the driver's stack.
        unsafe { *self.argument = decoy };
        Ok(Postponed { object, bytes })
    }
}

/// An allocation or a module that the program has given back. Dropping this releases it.
pub(crate) struct Postponed {
    object: u64,
    /// `None` for a module.
    bytes: Option<u64>,
}

impl Postponed {
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.unwrap_or(0)
    }

    /// Of an allocation, just after the program's call: whether the driver took the decoy.
    pub(crate) fn has_survived(self) -> bool {
        let has_survived = inspect::allocation_at(self.object).is_some();
        if !has_survived {
            std::mem::forget(self);
        }
        has_survived
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        // SAFETY: the prototypes in cuda.h; the program has given the object up.
        _ = unsafe {
            match self.bytes {
                Some(_) => cu!("cuMemFree_v2", self.object => u64),
                None => cu!("cuModuleUnload", self.object as Handle => Handle),
            }
        };
    }
}

fn ends_context(api: &str) -> bool {
    matches!(
        api,
        "cuCtxDestroy"
            | "cuCtxDetach"
            | "cuDevicePrimaryCtxRelease"
            | "cuDevicePrimaryCtxReset"
            | "cuGreenCtxCreate"
            | "cuGreenCtxDestroy"
    )
}

/// # Safety
/// `arguments` are those of `api`, which is about to run, and they outlast `'a`.
pub(super) unsafe fn before<'a>(api: &str, arguments: *mut u64) -> Option<Effect<'a>> {
    // SAFETY: each of these functions has the 64-bit and 32-bit arguments that are read, at these
    // multiples of their size.
    let (long, short) = unsafe {
        (
            |index| *arguments.add(index),
            |index| *arguments.cast::<u32>().add(index),
        )
    };
    let allocates = |bytes, is_in_stream| Effect::Allocates {
        bytes,
        is_in_stream,
    };
    let sets = |kernel: u64, attribute: Option<usize>| Effect::SetsKernel {
        kernel: kernel as Handle,
        attribute: attribute.map(|at| (short(at), short(at + 1) as i32)),
    };
    Some(match api {
        "cuMemFree" | "cuModuleUnload" if long(0) != 0 => Effect::Releases(Release {
            argument: arguments,
            is_module: api == "cuModuleUnload",
            call: PhantomData,
        }),
        "cuMemFreeAsync" => Effect::Withdraws(long(0)..long(0).saturating_add(1)),
        "cuMemUnmap" | "cuMemSetAccess" => {
            Effect::Withdraws(long(0)..long(0).saturating_add(long(1)))
        }
        "cuLibraryUnload" => Effect::UnloadsLibrary(long(0) as Handle),
        "cuMemAlloc" | "cuMemAllocManaged" | "cuMemCreate" => allocates(long(1), false),
        "cuMemAllocPitch" => allocates(long(2).saturating_mul(long(3)), false),
        "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => allocates(long(1), true),
        "cuFuncSetAttribute" => sets(long(0), Some(2)),
        "cuKernelSetAttribute" => sets(long(1), Some(0)),
        "cuFuncSetCacheConfig" | "cuKernelSetCacheConfig" => sets(long(0), None),
        "cuCtxSetLimit" | "cuCtxSetCacheConfig" => Effect::SetsContext,
        "cuStreamSetAttribute" if short(2) == ACCESS_POLICY_WINDOW => {
            Effect::Unbounds("a stream has an access policy for L2")
        }
        _ if ends_context(api) => Effect::EndsContext,
        _ => {
            let has_it = |starts: &[&str]| starts.iter().any(|start| api.starts_with(start));
            Effect::Unbounds(UNBOUNDING.iter().find(|(_, starts)| has_it(starts))?.0)
        }
    })
}

/// # Safety
/// `arguments` are those of `api`, which has succeeded, and its results outlast `'a`.
pub(super) unsafe fn after<'a>(api: &str, arguments: *const u64) -> Option<Effect<'a>> {
    // SAFETY: each of these functions starts with two pointers, each null or to a 64-bit result.
    let result = |index| unsafe { (*arguments.add(index).cast::<*mut u64>()).as_mut() };
    Some(match api {
        "cuMemGetInfo" => Effect::ToldFreeBytes(result(0)?),
        "cuModuleGetGlobal" | "cuLibraryGetGlobal" | "cuLibraryGetManaged" => {
            let (start, bytes) = inspect::allocation_at(*result(0)?)?;
            Effect::Named(start..start + bytes)
        }
        _ if ends_context(api) => Effect::EndedContext,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect<'a>(api: &str, arguments: &'a mut [u64; 4]) -> Option<Effect<'a>> {
        // SAFETY: no function that is tried reads more than four words.
        unsafe { before(api, arguments.as_mut_ptr()) }
    }

    #[test]
    fn both_ways_to_set_an_attribute_name_the_kernel_and_the_value() {
        let setting = 8 | 49152 << 32;
        let calls = [
            ("cuFuncSetAttribute", [77, setting, 0, 0]),
            ("cuKernelSetAttribute", [setting, 77, 0, 0]),
        ];
        for (api, mut arguments) in calls {
            let Some(Effect::SetsKernel { kernel, attribute }) = effect(api, &mut arguments) else {
                panic!("{api} sets nothing");
            };
            assert_eq!((kernel, attribute), (77, Some((8, 49152))));
        }
    }

    #[test]
    fn sharing_memory_ends_the_waiting_and_freeing_null_or_copying_does_nothing() {
        let unbounds = |api| matches!(effect(api, &mut [0; 4]), Some(Effect::Unbounds(_)));
        assert!(unbounds("cuIpcGetMemHandle") && unbounds("cuStreamWaitValue32"));
        for api in ["cuMemFree", "cuMemcpyDtoH", "cuStreamSetAttribute"] {
            assert!(effect(api, &mut [0; 4]).is_none(), "{api}");
        }
    }
}
