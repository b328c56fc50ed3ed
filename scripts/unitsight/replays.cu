// Programs that notice a launch being replayed late, or from the wrong memory. prove.py profiles each.
//
// A launch's label is CASE/N, where N is the number of special-function instructions that it must
// execute. It reads N from memory and then changes it. Each program also checks its own results.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <unistd.h>

#define CHECK(call)                                                                                \
    if (cudaError_t status = (call)) {                                                             \
        std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status));                       \
        std::exit(1);                                                                              \
    }

constexpr unsigned kStep = 100, kMibWords = 1 << 18, kWanderMib = 256;

__constant__ unsigned constant_count;
__device__ unsigned variable_count = 7;

__device__ void execute(unsigned count) {
    float x = 0;
    for (unsigned i = 0; i < count; i++) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    if (x < 0) __trap();
}

__global__ void direct(unsigned* count) { execute(*count), *count += kStep; }
__global__ void indirect(unsigned** count) { execute(**count), **count += kStep; }
__global__ void from_variables() { execute(constant_count + variable_count), variable_count += kStep; }

// Marks another MiB in each run.
__global__ void wander(unsigned* marks) {
    unsigned count = 1;
    for (unsigned mib = 0; mib < kWanderMib; mib++) count += marks[mib * kMibWords];
    execute(count);
    marks[clock() / 7 % kWanderMib * kMibWords] += 1;
}

// Never ends unless all its blocks are resident at once.
__global__ void meet(unsigned* count) {
    if (threadIdx.x == 0) {
        atomicAdd(count, 1);
        while (*(volatile unsigned*)count < gridDim.x) {}
    }
    __syncthreads();
}

#ifdef HEAP
__global__ void allocate(unsigned* count) {
    void* block = malloc(64);
    *count += block != nullptr;
    free(block);
}
#endif

void label(const std::string& name, unsigned count) {
    static int serial;
    const std::string text = name + std::to_string(serial++) + "/" + std::to_string(count);
    setenv("FORESIGHT_LABEL", text.c_str(), 1);
}

template <typename T> void put(T* place, T value) { CHECK(cudaMemcpy(place, &value, sizeof value, cudaMemcpyDefault)); }

template <typename T> T* holding(T value) {
    T* place;
    CHECK(cudaMalloc(&place, sizeof value));
    put(place, value);
    return place;
}

unsigned get(const unsigned* place) {
    unsigned value;
    CHECK(cudaMemcpy(&value, place, 4, cudaMemcpyDefault));
    return value;
}

void expect(const char* what, unsigned value, unsigned expected) {
    if (value == expected) return;
    std::fprintf(stderr, "%s is %u, not %u\n", what, value, expected);
    std::exit(1);
}

// Each launch reads what the one before it wrote.
void chain(unsigned launches) {
    unsigned* count = holding(1u);
    for (unsigned i = 0; i < launches; i++) label("chain", 1 + i * kStep), direct<<<1, 1>>>(count);
    expect("the chain's count", get(count), 1 + launches * kStep);
}

// Buffers are freed, and variables set, while their launches wait.
void changes() {
    chain(5);
    for (unsigned i = 0; i < 6; i++) {
        unsigned* count = holding(50 + i);
        label("freed", 50 + i), direct<<<1, 1>>>(count);
        CHECK(cudaFree(count));
        CHECK(cudaMemcpyToSymbol(constant_count, &i, 4));
        label("variables", i + 7 + i * kStep), from_variables<<<1, 1>>>();
    }
    // The next snapshot does not show this write, since it is undone before it.
    unsigned *count = holding(9u), **pointer = holding(count);
    for (int i = 0; i < 2; i++) label("undone", 9), indirect<<<1, 1>>>(pointer), put(count, 9u);
    CHECK(cudaFuncSetAttribute(direct, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10));
    label("attribute", 9), direct<<<1, 1, 60 << 10>>>(count);
    CHECK(cudaFuncSetAttribute(direct, cudaFuncAttributeMaxDynamicSharedMemorySize, 0));
    // The driver refuses this launch, and so its replay.
    label("refused", 0), direct<<<1, 1, 60 << 10>>>(count);
    expect("the refusal", cudaGetLastError() != cudaSuccess, 1);
    unsigned* pooled;
    CHECK(cudaMallocAsync(&pooled, 4, 0));
    put(pooled, 3u);
    label("pooled", 3), direct<<<1, 1>>>(pooled);
    CHECK(cudaFreeAsync(pooled, 0));
    chain(2);
    CHECK(cudaDeviceReset());
    chain(3);
}

void wanders() {
    chain(1);
    unsigned *marks, total = 0;
    CHECK(cudaMalloc(&marks, 4 * kWanderMib * kMibWords));
    CHECK(cudaMemset(marks, 0, 4 * kWanderMib * kMibWords));
    for (unsigned i = 0; i < 4; i++) label("wander", 1 + i), wander<<<1, 1>>>(marks);
    for (unsigned mib = 0; mib < kWanderMib; mib++) total += get(marks + mib * kMibWords);
    expect("the number of marks", total, 4);
}

// Only a pointer in device memory leads to the pinned count.
void pinned() {
    chain(2);
    unsigned* count;
    CHECK(cudaMallocHost(&count, 4));
    unsigned** pointer = holding(count);
    for (unsigned i = 0; i < 2; i++) {
        *count = 20 + i;
        label("pinned", 20 + i), indirect<<<1, 1>>>(pointer);
        CHECK(cudaDeviceSynchronize());
        expect("the pinned count", *count, 20 + i + kStep);
    }
    put<unsigned*>(pointer, nullptr);
    chain(2);
}

// Another thread must never see memory rewound.
void threads() {
    unsigned* mine = holding(0u);
    std::atomic<bool> is_done{false};
    std::thread other([&] {
        for (unsigned i = 1; !is_done; i++) put(mine, i), expect("another thread's word", get(mine), i);
    });
    chain(21);
    is_done = true;
    other.join();
}

// The program can have all the memory that it is told of, although snapshots take some.
void greedy() {
    void* memory;
    CHECK(cudaMalloc(&memory, size_t{2} << 30));
    size_t free, later, total;
    chain(1);
    CHECK(cudaMemGetInfo(&free, &total));
    chain(2);
    CHECK(cudaMemGetInfo(&later, &total));
    expect("free memory lost, in GiB,", later < free ? (free - later) >> 30 : 0, 0);
    CHECK(cudaMalloc(&memory, later - (size_t{1} << 29)));
    CHECK(cudaFree(memory));
    chain(2);
}

// A probe takes away room that this grid needs.
void meets() {
    int sms, blocks;
    CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, meet, 256, 0));
    unsigned* count = holding(0u);
    label("meets", 0), meet<<<sms * blocks, 256>>>(count);
    expect("the blocks that met", get(count), sms * blocks);
}

// Runs `launches`, which gets a stream, twice as a graph.
template <typename Launches> void twice_in_graph(Launches launches) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launches(stream);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&runnable, graph));
    for (int i = 0; i < 2; i++) CHECK(cudaGraphLaunch(runnable, stream));
    CHECK(cudaStreamSynchronize(stream));
}

void graph() {
    chain(2);
    unsigned *first = holding(30u), *second = holding(30u), **pointer = holding(second);
    label("graph", 30);
    twice_in_graph([&](cudaStream_t stream) {
        direct<<<1, 1, 0, stream>>>(first);
        indirect<<<1, 1, 0, stream>>>(pointer);
    });
    expect("the graph's counts", get(first) + get(second), 60 + 4 * kStep);
    chain(2);
}

#ifdef HEAP
// The program's first kernel to call malloc is in a graph, after another kernel.
void heap() {
    unsigned *count = holding(0u), *successes = holding(0u);
    setenv("FORESIGHT_LABEL", "heap/any", 1);
    twice_in_graph([&](cudaStream_t stream) {
        direct<<<1, 1, 0, stream>>>(count);
        allocate<<<1, 1, 0, stream>>>(successes);
    });
    allocate<<<1, 1>>>(successes);
    expect("the number of mallocs that succeeded", get(successes), 3);
}
#endif

// Usage: replays CASE
int main(int count, char** arguments) {
    const std::string name = count == 2 ? arguments[1] : "";
    if (name == "changes") changes();
    else if (name == "wanders") wanders();
    else if (name == "pinned") pinned();
    else if (name == "threads") threads();
    else if (name == "greedy") greedy();
    else if (name == "meets") meets();
    else if (name == "graph") graph();
    else if (name == "chain") chain(8);
    else if (name == "idles") chain(3), sleep(3), _exit(0);
    else if (name == "aborts") chain(3), std::abort();
    else if (name == "faults") chain(3), label("fault", 0), direct<<<1, 1>>>(nullptr), cudaDeviceSynchronize();
#ifdef HEAP
    else if (name == "heap") heap();
#endif
    else return 2;
}
