// For fake_memory.cpp: with -DMODULE a module of kernels, and otherwise a program that loads it from
// the file `module` beside it and runs the steps that its arguments name.
#include <cuda.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

// More than one piece.
constexpr int N = 300000;

struct Node {
    Node* next;
    float* values;
};

#ifdef MODULE
#define VARIABLE extern "C" __attribute__((section(".nv.global")))
#define KERNEL(name, ...) \
    extern "C" const size_t name##_sizes[] = {__VA_ARGS__, 0}; \
    extern "C" void name(void** arguments, const CUlaunchConfig* config)
#define ARGUMENT(index, type) (*(type*)arguments[index])

VARIABLE char odd[3] = "ab";
VARIABLE float table[4] = {1};
VARIABLE float* hidden = nullptr;

// One element a thread, so that too few threads give a wrong result.
KERNEL(linked, 8, 8, 4) {
    for (int i = 0; i < N && i < config->gridDimX * config->blockDimX; i++)
        for (Node* node = ARGUMENT(0, Node*); node; node = node->next) ARGUMENT(1, float*)[i] += node->values[i] * ARGUMENT(2, float);
}
KERNEL(variables, 8, 8) {
    float** held = ARGUMENT(1, float**);
    hidden[0] = table[1] + ARGUMENT(0, float*)[0] + held[0][0];
    held[1] = table + 1;
    table[0]++, odd[1]++;
}
KERNEL(attributes, 8) {
    size_t stack;
    cuCtxGetLimit(&stack, CU_LIMIT_STACK_SIZE);
    float* out = ARGUMENT(0, float*);
    out[0] = config->sharedMemBytes, out[1] = stack;
    for (int i = 0; i < config->numAttrs; i++) out[config->attrs[i].id] = config->attrs[i].value.clusterDim.x;
}
// It rounds another way in a replay.
KERNEL(unsteady, 8) { ARGUMENT(0, float*)[5] = std::getenv("FORESIGHT_RECORD") ? 1 : 1.000001f; }
KERNEL(counts, 8) { ARGUMENT(0, int*)[5] = std::getenv("FORESIGHT_RECORD") ? 1000000 : 1000001; }
KERNEL(offset, 8) { ARGUMENT(0, float*)[1ll << 34]++; }
KERNEL(textured, 8) { ARGUMENT(0, float*)[0] = std::getenv("FAKE_TEXEL") ? 7 : 0; }
KERNEL(main$_omp_fn$0, 8, 8, 8) { ARGUMENT(0, int*)[0] = config->gridDimX, ARGUMENT(1, int*)[0] = getpid(); }
KERNEL(ncclDevKernel_SendRecv, 8) {}
KERNEL(ncclSymkDevKernel_AllGather_ST, 8) {}
KERNEL(hangs, 8) { ARGUMENT(0, float*)[0] = std::getenv("FAKE_HANGS") ? sleep(600) : 1; }
#else
CUmodule module;
CUlaunchConfig config{N / 100, 1, 1, 100, 1, 1};

float* filled(float first) {
    CUdeviceptr address;
    cuMemAlloc(&address, N * sizeof(float));
    for (int i = 0; i < N; i++) ((float*)address)[i] = first + i % 7;
    return (float*)address;
}

template <typename T> T* upload(T value) { return &(*(T*)filled(0) = value); }

template <typename T> T* variable(const char* name) {
    CUdeviceptr address;
    size_t bytes;
    cuModuleGetGlobal(&address, &bytes, module, name);
    return (T*)address;
}

CUfunction function(const std::string& name) {
    CUfunction found;
    cuModuleGetFunction(&found, module, name.c_str());
    return found;
}

template <typename... T> void launch(CUfunction kernel, T... arguments) {
    void* addresses[] = {&arguments...};
    cuLaunchKernelEx(&config, kernel, addresses, nullptr);
}

void step(const std::string& name) {
    CUfunction kernel = function(name == "peer" ? "hangs" : name);
    float* out = filled(10);
    if (name == "linked") {
        struct { Node* list; float* out; float scale; } packed{upload(Node{upload(Node{nullptr, filled(1)}), filled(2)}), out, 3};
        size_t bytes = 20;
        void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
        for (int i = 0; i < 3; i++) cuLaunchKernelEx(&config, kernel, nullptr, extra);
    } else if (name == "variables") {
        float* table = variable<float>("table");
        *variable<float*>("hidden") = out;
        table[1] = 2, table[2] = 30, table[3] = 400;
        launch(kernel, table + 2, upload(table + 3));
    } else if (name == "attributes") {
        CUlaunchAttribute attributes[] = {{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}, {CU_LAUNCH_ATTRIBUTE_COOPERATIVE}};
        attributes[0].value.clusterDim = {4, 1, 1}, attributes[1].value.cooperative = 1;
        config.attrs = attributes, config.numAttrs = 2, config.sharedMemBytes = 100000;
        cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 100000);
        cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 4096);
        launch(kernel, out);
        config.numAttrs = config.sharedMemBytes = 0;
    } else if (name == "main$_omp_fn$0") {
        launch(kernel, out, filled(0), size_t{128});
    } else if (name == "crash") {
        std::abort();
    } else {
        CUtexObject texture;
        if (name == "textured") cuTexObjectCreate(&texture, nullptr, nullptr, nullptr);
        cuCtxSetCurrent((CUcontext)(size_t)(name == "peer"));
        launch(kernel, name == "offset" ? out - (1ll << 34) : out);
        cuCtxSetCurrent(nullptr);
    }
}

int main(int count, char** arguments) {
    std::string program = arguments[0];
    std::ifstream file(program.substr(0, program.rfind('/')) + "/module");
    cuInit(0);
    cuModuleLoadData(&module, std::vector<char>(std::istreambuf_iterator<char>(file), {}).data());
    for (int i = 1; i < count; i++) step(arguments[i]);
}
#endif
