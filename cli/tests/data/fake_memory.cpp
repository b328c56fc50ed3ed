// Stands in for the driver, CUPTI and NVRTC as a card whose memory is the host's and whose modules
// are shared objects, so that launches can be recorded and replayed with no GPU. It is built on
// NVIDIA's headers, and runs the replayer's own kernels as C++.
//
// A kernel K is `void K(void** arguments, const CUlaunchConfig*)`, and `K_sizes` lists its
// parameters' sizes up to a zero. If the file FAKE_TAKEN exists, it is removed and this process
// gets no address that it asks for.
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>

// What memory.cu needs of CUDA, for a grid of one thread.
typedef unsigned u32;
typedef unsigned long long u64;
using std::isfinite, std::isnan;
#define KERNEL static void
#define DEVICE static
static struct { u32 x = 1; } gridDim, blockDim;
DEVICE u32 thread_id() { return 0; }
DEVICE float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
#define __uint_as_float(bits) __builtin_bit_cast(float, (u32)(bits))
#define __longlong_as_double(bits) __builtin_bit_cast(double, bits)
#define __double_as_longlong(value) __builtin_bit_cast(u64, value)
DEVICE void atomicAdd(u64* sum, u64 more) { *sum += more; }
DEVICE void atomicMax(u64* most, u64 other) { *most = std::max(*most, other); }
#include "memory.cu"

template <typename... T, size_t... I> void apply(void (*kernel)(T...), void** arguments, std::index_sequence<I...>) {
    kernel(*(T*)arguments[I]...);
}

#define DRIVER(name, parameters, ...) \
    extern "C" CUresult name parameters { __VA_ARGS__; return CUDA_SUCCESS; }
// A call that CUPTI announces, with its parameters in brackets.
#define WATCHED(name, parameters, values, ...) \
    DRIVER(name, parameters, name##_params given values; Call call(#name, &given); __VA_ARGS__)
#define NOTHING(name) extern "C" int stub_##name() __asm__(#name); int stub_##name() { return 0; }
#define LIST(...) {__VA_ARGS__}

static CUpti_CallbackFunc subscriber;
static void* subscriber_data;
static CUresult fault;
static sigjmp_buf faulted;
static size_t limits[8];
// By address: the size, and the device.
static std::map<CUdeviceptr, std::pair<size_t, int>> allocations;
static int device;

struct Call : CUpti_CallbackData {
    CUresult status = CUDA_SUCCESS;
    Call(const char* api, const void* arguments, const char* kernel = nullptr) {
        static unsigned calls;
        *(CUpti_CallbackData*)this = {CUPTI_API_ENTER, api, arguments, &status, kernel, nullptr, 0, nullptr, ++calls};
        announce();
    }
    ~Call() { callbackSite = CUPTI_API_EXIT, announce(); }
    void announce() { if (subscriber) subscriber(subscriber_data, CUPTI_CB_DOMAIN_DRIVER_API, 0, this); }
};

struct CUfunc_st {
    std::string name;
    void* module;
    void* symbol(const char* suffix) { return dlsym(module, (name + suffix).c_str()); }
    int attributes[CU_FUNC_ATTRIBUTE_MAX] = {1024, 0, 0, 0, 24, 0, 0, 0, 48 << 10, -1};
};

extern "C" CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void* data) {
    return subscriber = callback, subscriber_data = data, CUPTI_SUCCESS;
}
extern "C" int nvrtcGetCUBINSize(void*, size_t* bytes) { return *bytes = 1, 0; }

DRIVER(cuInit, (unsigned), if (const char* path = std::getenv("CUDA_INJECTION64_PATH"))
    ((int (*)())dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))())
DRIVER(cuDeviceGetCount, (int* count), *count = 1)
DRIVER(cuDeviceGetName, (char* name, int, CUdevice), std::strcpy(name, "NVIDIA H100 80GB HBM3"))
DRIVER(cuDeviceGetAttribute, (int* value, CUdevice_attribute which, CUdevice),
    *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 132 : 0)
DRIVER(cuCtxSetCurrent, (CUcontext context), device = (size_t)context)
DRIVER(cuCtxGetDevice, (CUdevice * current), *current = device)
DRIVER(cuCtxGetLimit, (size_t * value, CUlimit limit), *value = limits[limit])
DRIVER(cuCtxSetLimit, (CUlimit limit, size_t value), limits[limit] = value)
DRIVER(cuCtxSynchronize, (), return fault)
DRIVER(cuStreamSynchronize, (CUstream), return fault)
DRIVER(cuEventElapsedTime, (float* ms, CUevent, CUevent), *ms = 0.05f)

// The program's memory lies apart from the replayer's own, as it does by chance on a real host.
WATCHED(cuMemAlloc_v2, (CUdeviceptr * address, size_t bytes), LIST(address, bytes),
    static CUdeviceptr next = subscriber ? 0x7000'0000'0000 : 0x6000'0000'0000;
    *address = (CUdeviceptr)mmap((void*)next, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    next += ((bytes >> 21) + 2) << 21;
    allocations[*address] = {bytes, device})
WATCHED(cuMemFree_v2, (CUdeviceptr address), LIST(address), munmap((void*)address, allocations[address].first))
WATCHED(cuTexObjectCreate, (CUtexObject * texture, const CUDA_RESOURCE_DESC*, const CUDA_TEXTURE_DESC*, const CUDA_RESOURCE_VIEW_DESC*),
    LIST(texture), *texture = 1; setenv("FAKE_TEXEL", "7", 1))
DRIVER(cuPointerGetAttributes, (unsigned count, CUpointer_attribute* which, void** values, CUdeviceptr address),
    while (count--) *(int*)values[count] = which[count] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? CU_MEMORYTYPE_DEVICE
        : which[count] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? allocations[address].second : 0)
DRIVER(cuMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t bytes), std::memcpy((void*)to, (void*)from, bytes))
DRIVER(cuMemcpyDtoD, (CUdeviceptr to, CUdeviceptr from, size_t bytes), cuMemcpy(to, from, bytes))
DRIVER(cuMemcpyHtoD, (CUdeviceptr to, const void* from, size_t bytes), std::memcpy((void*)to, from, bytes))
DRIVER(cuMemcpyDtoH, (void* to, CUdeviceptr from, size_t bytes), std::memcpy(to, (void*)from, bytes))
DRIVER(cuMemsetD8, (CUdeviceptr to, unsigned char value, size_t bytes), std::memset((void*)to, value, bytes))
DRIVER(cuMemAddressReserve, (CUdeviceptr * address, size_t bytes, size_t, CUdeviceptr wanted, u64),
    static bool is_taken = std::getenv("FAKE_TAKEN") && !unlink(std::getenv("FAKE_TAKEN"));
    *address = (CUdeviceptr)mmap(is_taken ? nullptr : (void*)wanted, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
DRIVER(cuMemAddressFree, (CUdeviceptr address, size_t bytes), munmap((void*)address, bytes))
DRIVER(cuMemSetAccess, (CUdeviceptr address, size_t bytes, const CUmemAccessDesc*, size_t),
    mprotect((void*)address, bytes, PROT_READ | PROT_WRITE))

// What NVRTC gives is no shared object, and stands for the replayer's kernels.
WATCHED(cuModuleLoadData, (CUmodule * module, const void* image), LIST(module, image),
    auto* elf = (const Elf64_Ehdr*)image;
    if (*(const char*)image != ELFMAG0) return CUDA_SUCCESS;
    int file = memfd_create("module", 0);
    write(file, image, elf->e_shoff + elf->e_shnum * elf->e_shentsize);
    *module = (CUmodule)dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW))
DRIVER(cuModuleGetFunction, (CUfunction * function, CUmodule module, const char* name), *function = new CUfunc_st{name, module})
DRIVER(cuModuleGetGlobal, (CUdeviceptr * address, size_t* bytes, CUmodule module, const char* name),
    Dl_info place;
    Elf64_Sym* symbol;
    if (!(*address = (CUdeviceptr)dlsym(module, name))) return CUDA_ERROR_NOT_FOUND;
    dladdr1((void*)*address, &place, (void**)&symbol, RTLD_DL_SYMENT);
    *bytes = symbol->st_size)
DRIVER(cuFuncGetModule, (CUmodule * module, CUfunction function), *module = (CUmodule)function->module)
DRIVER(cuFuncGetAttribute, (int* value, CUfunction_attribute which, CUfunction function), *value = function->attributes[which])
DRIVER(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute which, int value), function->attributes[which] = value)
DRIVER(cuFuncGetParamInfo, (CUfunction function, size_t index, size_t* offset, size_t* bytes),
    if (!function->module) return CUDA_ERROR_NOT_SUPPORTED;
    *offset = 0;
    for (auto* size = (size_t*)function->symbol("_sizes"); (*bytes = *size++); *offset += *bytes) if (!index--) return CUDA_SUCCESS;
    return CUDA_ERROR_INVALID_VALUE)

DRIVER(cuLaunchKernel, (CUfunction f, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void** arguments, void**),
    if (f->name == "foresight_match") apply(foresight_match, arguments, std::make_index_sequence<8>());
    if (f->name == "foresight_relocate") apply(foresight_relocate, arguments, std::make_index_sequence<4>()))
DRIVER(cuLaunchKernelEx, (const CUlaunchConfig* config, CUfunction f, void** arguments, void** extra),
    cuLaunchKernelEx_params given{config, f, arguments, extra};
    Call call("cuLaunchKernelEx", &given, f->name.c_str());
    if (config->sharedMemBytes > f->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] || config->blockDimX > 1024)
        return call.status = CUDA_ERROR_INVALID_VALUE;
    void* unpacked[8];
    for (size_t i = 0, offset, bytes; extra && !cuFuncGetParamInfo(f, i, &offset, &bytes); i++) unpacked[i] = (char*)extra[1] + offset;
    auto usual = std::signal(SIGSEGV, [](int) { siglongjmp(faulted, 1); });
    if (sigsetjmp(faulted, 1)) fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    else ((void (*)(void**, const CUlaunchConfig*))f->symbol(""))(extra ? unpacked : arguments, config);
    std::signal(SIGSEGV, usual))

NOTHING(cuDeviceGet) NOTHING(cuDeviceGetUuid_v2) NOTHING(cuDevicePrimaryCtxRetain) NOTHING(cuModuleUnload)
NOTHING(cuStreamCreate) NOTHING(cuEventCreate) NOTHING(cuEventRecord)
NOTHING(cuMemCreate) NOTHING(cuMemMap) NOTHING(cuMemRelease) NOTHING(cuMemUnmap)
NOTHING(cuptiEnableDomain) NOTHING(cuptiEnableCallback)
NOTHING(nvrtcCreateProgram) NOTHING(nvrtcCompileProgram) NOTHING(nvrtcGetCUBIN) NOTHING(nvrtcDestroyProgram)
