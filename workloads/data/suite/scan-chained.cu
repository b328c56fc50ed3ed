// A stream scan: one pass, in which each tile waits for the running total from the one before it.
// Its traffic is a copy's, and its time is the number of tiles times a hand-over through L2.

#include "scan.cuh"

// `state` starts as zeros. It has a line of 128 bytes for the ticket, then one for each tile's flag and total.
constexpr u32 CHAIN_WORDS = 16;

template <typename Tile, typename T> DEVICE void chained_scan(const T* in, T* out, u64* state, u64 n) {
    __shared__ T strips[Tile::WARPS], prefix;
    __shared__ u32 ticket;
    // Tiles are handed out as blocks start, so the one that a block waits for is always running.
    if (threadIdx.x == 0) ticket = atomicAdd(state, 1);
    __syncthreads();
    u64 index = ticket;

    Tile tile = {threadIdx.x / 32};
    tile.load(in, index, n);
    auto [before, total] = tile.sum(strips);
    tile.scan(before);

    if (threadIdx.x == 0) {
        u64 *own = state + (index + 1) * CHAIN_WORDS, *earlier = own - CHAIN_WORDS;
        T received = 0;
        if (index > 0) {
            // The acquire pairs with the release below: once the flag is seen, so is the total.
            for (u64 flag = 0; !flag;) asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(flag) : "l"(earlier) : "memory");
            received = *(T*)(earlier + 1);
        }
        *(T*)(own + 1) = received + total;
        asm volatile("st.release.gpu.global.u64 [%0], 1;" ::"l"(own) : "memory");
        prefix = received;
    }
    __syncthreads();
    tile.store(out, index, n, prefix);
}

#ifdef __CUDACC_RTC__
KERNEL scan_chained(const Element* in, Element* out, u64* state, u64 n) { chained_scan<WorkloadTile>(in, out, state, n); }
#endif
