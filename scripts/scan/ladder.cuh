// The host's side of each rung: all that it takes to scan an array, the clearing of its state included.

#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "scan-chained.cu"
#include "scan-copy.cu"
#include "scan-lookback.cu"
#include "scan-passes.cu"
#include "scan-pipelined.cu"

inline void must(cudaError_t status, const char* call) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "error: %s: %s\n", call, cudaGetErrorString(status));
    exit(1);
}
#define MUST(call) must(call, #call)

inline const cudaDeviceProp& card() {
    static const cudaDeviceProp properties = [] {
        cudaDeviceProp found;
        MUST(cudaGetDeviceProperties(&found, 0));
        return found;
    }();
    return properties;
}

inline bool fits(u64 bytes) {
    size_t free_bytes, all_bytes;
    MUST(cudaMemGetInfo(&free_bytes, &all_bytes));
    return bytes < free_bytes * 0.95;
}

template <typename T> struct DeviceArray {
    T* data = nullptr;
    explicit DeviceArray(u64 count) { MUST(cudaMalloc(&data, count * sizeof(T))); }
    DeviceArray(const DeviceArray&) = delete;
    ~DeviceArray() { cudaFree(data); }
};

// The element at `i` of a random input. Floats are quarters with a mean of zero, whose sums are exact in any order.
template <typename T> __host__ __device__ T input(u64 i) {
    // The output function of Steele, Lea and Flood's SplitMix64.
    u64 x = (i + 1) * 0x9e3779b97f4a7c15ull;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
    x ^= x >> 31;
    return T(0.5) ? T((int(x & 7) - int(x >> 3 & 7)) * 0.25f) : T(x);
}

#define EACH_OF(i, count) for (u64 i = thread_id(); i < (count); i += gridDim.x * blockDim.x)

template <typename T> __global__ void fill(T* array, u64 n) { EACH_OF(i, n) array[i] = input<T>(i); }

// The tiles that the manifests give.
template <typename T, bool exclusive> using PlainTile = Tile<T, exclusive, 8, 8>;
template <typename T, bool exclusive> using StagedTile = Tile<T, exclusive, 8, 11>;

template <typename Tile> u32 tile_count(u64 n) { return (n + Tile::ITEMS - 1) / Tile::ITEMS; }

// Enough state for any rung.
template <typename T> u64 state_words(u64 n) { return (tile_count<PlainTile<T, false>>(n) + 1ull) * CHAIN_WORDS; }

template <auto body, typename... Args> __global__ void kernel(Args... args) { body(args...); }

template <typename Tile, typename T> __global__ void LOOK_BACK_BOUNDS(Tile) look_back_kernel(const T* in, T* out, u64* state, u64 n) {
    look_back_scan<Tile>(in, out, state, n);
}

template <typename Tile, typename T>
__global__ void __launch_bounds__(2 * Tile::THREADS + 64) pipelined_kernel(const T* in, T* out, u64* state, u64 n) {
    pipelined_scan<Tile>(in, out, state, n);
}

template <typename T> void copy(const T* in, T* out, u64*, u64 n) {
    constexpr u32 THREADS = 256, ITEMS = THREADS * Vector<T>::ITEMS;
    if (n) kernel<copy_vector<T>><<<(n + ITEMS - 1) / ITEMS, THREADS>>>(in, out, n);
}

template <typename Tile, typename T> void hierarchical(const T* in, T* out, u64* state, u64 n) {
    if (n == 0) return;
    u64 tiles = tile_count<Tile>(n);
    kernel<scan_each_tile<Tile, T>><<<tiles, Tile::THREADS>>>(in, out, (T*)state, n);
    kernel<scan_offsets<Tile, T>><<<1, Tile::THREADS>>>((T*)state, tiles);
    kernel<add_offsets<Tile, T>><<<tiles, Tile::THREADS>>>(out, (T*)state, n);
}

template <typename Tile, typename T> void reduce_then_scan(const T* in, T* out, u64* state, u64 n) {
    if (n == 0) return;
    u64 tiles = tile_count<Tile>(n);
    kernel<sum_each_tile<Tile, T>><<<tiles, Tile::THREADS>>>(in, (T*)state, n);
    kernel<scan_offsets<Tile, T>><<<1, Tile::THREADS>>>((T*)state, tiles);
    kernel<scan_from_offsets<Tile, T>><<<tiles, Tile::THREADS>>>(in, out, (T*)state, n);
}

template <typename Tile, typename T> void chained(const T* in, T* out, u64* state, u64 n) {
    if (n == 0) return;
    u64 tiles = tile_count<Tile>(n);
    MUST(cudaMemsetAsync(state, 0, (tiles + 1) * CHAIN_WORDS * sizeof(u64)));
    kernel<chained_scan<Tile, T>><<<tiles, Tile::THREADS>>>(in, out, state, n);
}

template <typename Tile, typename T> void decoupled(const T* in, T* out, u64* state, u64 n) {
    if (n == 0) return;
    u64 tiles = tile_count<Tile>(n);
    MUST(cudaMemsetAsync(state, 0, tiles * NOTE_WORDS * sizeof(u64)));
    look_back_kernel<Tile><<<tiles, Tile::THREADS + 32>>>(in, out, state, n);
}

template <typename Tile, typename T> void pipelined(const T* in, T* out, u64* state, u64 n) {
    if (n == 0) return;
    constexpr u32 SHARED_BYTES = STAGES * Tile::BYTES;
    static const cudaError_t allowed = cudaFuncSetAttribute(pipelined_kernel<Tile, T>, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES);
    MUST(allowed);
    u64 tiles = tile_count<Tile>(n), blocks = std::min<u64>(tiles, card().multiProcessorCount);
    MUST(cudaMemsetAsync(state, 0, (tiles + 1) * SECTOR_WORDS * sizeof(u64)));
    pipelined_kernel<Tile><<<blocks, 2 * Tile::THREADS + 64, SHARED_BYTES>>>(in, out, state, n);
}

template <typename T> struct Rung {
    const char* name;
    void (*run)(const T* in, T* out, u64* state, u64 n);
};

// Our scans, from the bottom of the ladder.
template <typename T, bool exclusive> std::vector<Rung<T>> scans() {
    using Plain = PlainTile<T, exclusive>;
    return {{"hierarchical", hierarchical<Plain, T>},
            {"reduce-then-scan", reduce_then_scan<Plain, T>},
            {"chained", chained<Plain, T>},
            {"look-back", decoupled<Plain, T>},
            {"pipelined", pipelined<StagedTile<T, exclusive>, T>}};
}
