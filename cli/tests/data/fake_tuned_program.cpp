// Laid over fake_memory.cpp. With -DDRIVER, a card on which a launch takes as long as its kernel
// says, and that keeps activity records. With -DMODULE, the kernels. Otherwise a program that
// launches those that its arguments name, and prints the sum of each one's output.
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

constexpr int N = 1 << 18;
extern "C" float fake_ms;
extern "C" int fake_carve_out;

#if defined(DRIVER)
#define NEXT(name) ((decltype(&name))dlsym(RTLD_NEXT, #name))

float fake_ms = 0.001f;
int fake_carve_out;
static CUpti_CallbackFunc reshaper;
static void* reshaper_data;
static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc take_back;
static auto& records = *new std::vector<CUpti_ActivityKernel10>;

CUresult cuEventElapsedTime(float* ms, CUevent, CUevent) { return *ms = fake_ms, CUDA_SUCCESS; }

// As the real driver does, it reads the arguments back after the callback, unless FAKE_DEAF is set.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction f, void** arguments, void** extra) {
    const char* name = ((std::string*)f)->c_str();
    cuLaunchKernelEx_params given{config, f, arguments, extra};
    CUpti_CallbackData call{CUPTI_API_ENTER, __func__, &given, nullptr, name};
    if (reshaper) reshaper(reshaper_data, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, &call);
    if (!std::getenv("FAKE_DEAF")) config = given.config;
    cuFuncGetAttribute(&fake_carve_out, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, f);
    CUresult status = NEXT(cuLaunchKernelEx)(config, f, arguments, extra);
    auto& record = records.emplace_back(CUpti_ActivityKernel10{CUPTI_ACTIVITY_KIND_KERNEL});
    record.name = name, record.end = (std::getenv("FAKE_LONG") ? 1e14 : 1e6) * fake_ms + 0.5;
    record.gridX = config->gridDimX, record.blockX = config->blockDimX;
    record.gridY = record.gridZ = record.blockY = record.blockZ = 1;
    return status;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data) {
    if (!std::getenv("FORESIGHT_UNITSIGHT_RESHAPE")) return NEXT(cuptiSubscribe)(handle, callback, data);
    return reshaper = callback, reshaper_data = data, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc a, CUpti_BuffersCallbackCompleteFunc b) {
    return lend = a, take_back = b, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityFlushAll(uint32_t) {
    uint8_t* buffer;
    size_t bytes, most;
    lend(&buffer, &bytes, &most);
    auto* end = std::copy(records.begin(), records.end(), (CUpti_ActivityKernel10*)buffer);
    return take_back(nullptr, 0, buffer, bytes, (uint8_t*)end - buffer), CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t filled, CUpti_Activity** record) {
    uint8_t* next = *record ? (uint8_t*)*record + sizeof(CUpti_ActivityKernel10) : buffer;
    return *record = (CUpti_Activity*)next, next < buffer + filled ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

#elif defined(MODULE)
#define KERNEL(name) \
    extern "C" const size_t name##_sizes[] = {8, 0}; \
    extern "C" void name(void** arguments, const CUlaunchConfig* config)
#define VALUES (*(float**)arguments[0])
#define THREADS int(config->blockDimX)
#define BLOCKS int(config->gridDimX)

// It loops over its work, and is fastest in 264 blocks of 128 threads.
KERNEL(loops) {
    for (int i = 0; i < N; i++) VALUES[i] += 1;
    fake_ms = 0.01f * (1 + std::max(264.f / BLOCKS, BLOCKS / 264.f) + (THREADS < 128 ? 512.f / THREADS : THREADS / 128.f));
}
// One element a thread, of which all but the first stay zero at first. Fewer threads look right.
KERNEL(spreads) {
    for (int i = std::min(N, BLOCKS * THREADS) - 1; i > 0; i--) VALUES[i] += VALUES[i - 1];
    fake_ms = 1e-7f * BLOCKS * THREADS * (THREADS == 64 ? 0.5f : 1) * (fake_carve_out == 0 ? 0.8f : 1);
}
// Its later launches change nothing.
KERNEL(repeats) {
    for (int i = 0; i < std::min(N, BLOCKS * THREADS); i++) VALUES[i] = 2;
    fake_ms = 1e-7f * BLOCKS * THREADS * (THREADS == 64 ? 0.5f : 1);
}
// It is right only in blocks of 256 threads.
KERNEL(tiles) {
    for (int i = 0; i < std::min(N, BLOCKS * THREADS); i++) VALUES[i] += THREADS;
    fake_ms = 0.01f;
}
KERNEL(idles) { fake_ms = 1e-4f * THREADS; }
// It is short, and as fast in any shape.
KERNEL(brief) {
    VALUES[0] += 1;
    fake_ms = 1e-4f;
}
// Smaller blocks are faster, and wrong from its second launch on.
KERNEL(betrays) {
    VALUES[1] += VALUES[1] ? THREADS : 1;
    fake_ms = 1e-4f * THREADS;
}

#else
int main(int count, char** arguments) {
    std::ifstream file("module");
    CUmodule module;
    cuInit(0);
    cuModuleLoadData(&module, std::vector<char>(std::istreambuf_iterator<char>(file), {}).data());
    for (int i = 1; i < count; i++) {
        CUfunction kernel;
        float* values;
        cuModuleGetFunction(&kernel, module, arguments[i]);
        cuMemAlloc((CUdeviceptr*)&values, N * sizeof(float));
        values[0] = 1;
        void* parameters[] = {&values};
        CUlaunchConfig config{N / 256, 1, 1, 256, 1, 1};
        for (int step = 0; step < 3; step++) cuLaunchKernelEx(&config, kernel, parameters, nullptr);
        double sum = 0;
        for (int i = 0; i < N; i++) sum += values[i];
        std::printf("%s %g, in blocks of %u\n", arguments[i], sum, config.blockDimX);
    }
}
#endif
