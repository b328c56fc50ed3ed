// A program for `foresight record`: each kernel uses one thing that a codelet must hold or refuse.
#include <cooperative_groups.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define KERNEL extern "C" __global__ void
#define EACH(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < N; i += gridDim.x * blockDim.x)
#define CHECK(call) \
    if (cudaError_t status = (call)) std::printf("line %d: %s\n", __LINE__, cudaGetErrorName(status)), std::exit(1)

constexpr int N = 1 << 20, BLOCKS = 512, THREADS = 256, TILE = 24 << 10;

struct Node {
    Node* next;
    float* values;
};
struct Shape {
    __device__ virtual float area(float x) const { return x; }
};
struct Square : Shape {
    __device__ float area(float x) const override { return x * x; }
};

__constant__ float weights[4];
__device__ int launches;
__device__ float table[256];
static __device__ float* hidden;
__managed__ int managed_count;
__device__ __noinline__ float twice(float x) { return 2 * x; }
__device__ __noinline__ float thrice(float x) { return 3 * x; }
__device__ float (*operations[2])(float) = {twice, thrice};

// v1.codelet is the recording of this one.
KERNEL step(int** held) { (*held)[blockIdx.x] += 1, atomicAdd(&launches, 1); }
KERNEL fill(float* out, float seed) { EACH(i) out[i] = __sinf(seed + i); }
KERNEL linked(const Node* list, float* out) {
    EACH(i) for (const Node* node = list; node; node = node->next) out[i] += node->values[i];
}
KERNEL variables() {
    EACH(i) hidden[i] = hidden[i] * weights[i % 4] + table[i % 256];
    if (blockIdx.x + threadIdx.x == 0) launches++;
}
KERNEL variable_pointers(const float* direct, float** held, float* out) {
    EACH(i) out[i] = direct[i % 256] + held[0][i % 128];
    if (blockIdx.x + threadIdx.x == 0) held[1] = table + 7;
}
KERNEL dynamic_shared(const float* in, float* out) {
    extern __shared__ float tile[];
    for (int i = threadIdx.x; i < TILE; i += blockDim.x) tile[i] = in[i + blockIdx.x];
    __syncthreads();
    EACH(i) out[i] = tile[i * 7 % TILE];
}
KERNEL clustered(float* out) {
#if __CUDA_ARCH__ >= 900
    EACH(i) out[i] = cooperative_groups::this_cluster().block_rank() + 1;
#endif
}
KERNEL cooperative(float* first, float* second) {
    EACH(i) first[i] += 1;
    cooperative_groups::this_grid().sync();
    EACH(i) second[i] = first[N - 1 - i];
}
KERNEL float_atomics(const float* in, float* sums) { EACH(i) atomicAdd(sums + i % 8, fabsf(in[i])); }
KERNEL pooled(float* data) { EACH(i) data[i] += i; }
KERNEL managed(float* data) {
    EACH(i) if (i < 1024) data[i] += managed_count;
}
KERNEL pinned(float* data) { EACH(i) if (i < 1024) data[i] += 2; }
KERNEL offset_pointer(float* before_start) { EACH(i) before_start[(1ll << 34) + i] += 1; }
KERNEL function_pointers(float* data) { EACH(i) data[i] = operations[i % 2](data[i]); }
KERNEL construct(Square* place) { new (place) Square; }
KERNEL virtual_call(const Shape* shape, float* data) { EACH(i) data[i] = shape->area(data[i]); }
KERNEL heap_make(float** place) { (*place = (float*)malloc(4))[0] = 5; }
KERNEL heap_use(float** place, float* out) { out[0] = **place; }
KERNEL textured(cudaTextureObject_t texture, float* out) { EACH(i) out[i] = tex1Dfetch<float>(texture, i); }
KERNEL in_graph(float* data, float step) { EACH(i) data[i] += step; }

template <typename T> T* allocate(size_t count) {
    T* memory;
    CHECK(cudaMalloc(&memory, count * sizeof(T)));
    CHECK(cudaMemset(memory, 0, count * sizeof(T)));
    return memory;
}

template <typename T> T* upload(const T& value) {
    T* memory = allocate<T>(2);
    CHECK(cudaMemcpy(memory, &value, sizeof value, cudaMemcpyDefault));
    return memory;
}

float* filled(float seed) {
    float* memory = allocate<float>(N);
    fill<<<BLOCKS, THREADS>>>(memory, seed);
    return memory;
}

void pointers_and_variables(float* in, float* out) {
    Node* list = nullptr;
    for (int i = 0; i < 3; i++) list = upload(Node{list, filled(i)});
    for (int i = 0; i < 5; i++) linked<<<BLOCKS, THREADS>>>(list, out);

    float host_weights[] = {1, 2, 3, 4}, *table_address, *own = filled(9);
    CHECK(cudaMemcpyToSymbol(weights, host_weights, sizeof host_weights));
    CHECK(cudaMemcpyToSymbol(table, in, sizeof table, 0, cudaMemcpyDefault));
    CHECK(cudaMemcpyToSymbol(hidden, &own, sizeof own));
    variables<<<BLOCKS, THREADS>>>();
    CHECK(cudaGetSymbolAddress((void**)&table_address, table));
    variable_pointers<<<BLOCKS, THREADS>>>(table_address, upload(table_address + 128), out);
    offset_pointer<<<BLOCKS, THREADS>>>(out - (1ll << 34));
}

void attributes(float* in, float* out) {
    CHECK(cudaFuncSetAttribute(dynamic_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, TILE * 4));
    CHECK(cudaFuncSetAttribute(dynamic_shared, cudaFuncAttributePreferredSharedMemoryCarveout, 100));
    dynamic_shared<<<BLOCKS, THREADS, TILE * 4>>>(in, out);
    cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {4, 1, 1};
    cudaLaunchConfig_t config{BLOCKS, THREADS, 0, nullptr, &cluster, 1};
    CHECK(cudaLaunchKernelEx(&config, clustered, out));
    void* arguments[] = {&in, &out};
    CHECK(cudaLaunchCooperativeKernel((void*)cooperative, 64, THREADS, arguments));
    float_atomics<<<BLOCKS, THREADS>>>(in, allocate<float>(8));
}

void kinds_of_memory(float* in) {
    float* data;
    CHECK(cudaMallocAsync(&data, N * 4, nullptr));
    CHECK(cudaMemcpy(data, in, N * 4, cudaMemcpyDefault));
    pooled<<<BLOCKS, THREADS>>>(data);
    CHECK(cudaMallocManaged(&data, 4096));
    CHECK(cudaMemcpy(data, in, 4096, cudaMemcpyDefault));
    managed_count = 3;
    managed<<<BLOCKS, THREADS>>>(data);
    CHECK(cudaMallocHost(&data, 4096));
    CHECK(cudaMemcpy(data, in, 4096, cudaMemcpyDefault));
    pinned<<<BLOCKS, THREADS>>>(data);
}

void code_and_handles(float* in, float* out) {
    function_pointers<<<BLOCKS, THREADS>>>(out);
    Square* square = allocate<Square>(1);
    construct<<<1, 1>>>(square);
    virtual_call<<<BLOCKS, THREADS>>>(square, out);
    float** place = allocate<float*>(1);
    heap_make<<<1, 1>>>(place);
    heap_use<<<1, 1>>>(place, out);

    cudaResourceDesc resource{cudaResourceTypeLinear};
    resource.res.linear = {in, cudaCreateChannelDesc<float>(), N * 4};
    cudaTextureDesc description{};
    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
    textured<<<BLOCKS, THREADS>>>(texture, out);
    CHECK(cudaDestroyTextureObject(texture));
}

void graph(float* out) {
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t executable;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int blocks : {BLOCKS, BLOCKS / 2}) in_graph<<<blocks, THREADS, 0, stream>>>(out, blocks);
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiate(&executable, captured));
    for (int i = 0; i < 3; i++) CHECK(cudaGraphLaunch(executable, stream));
}

int main() {
    step<<<2, 1>>>(upload(upload(41)));
    float *in = filled(7), *out = filled(8);
    pointers_and_variables(in, out);
    attributes(in, out);
    kinds_of_memory(in);
    code_and_handles(in, out);
    graph(out);
    std::vector<float> result(N);
    CHECK(cudaMemcpy(result.data(), out, N * 4, cudaMemcpyDefault));
    double sum = 0;
    for (float value : result) sum += value;
    std::printf("sum %.17g\n", sum);
}
