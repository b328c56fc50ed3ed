// The scans of three launches, in which no block waits for another. `sums` has an element for each tile.
//
//   hierarchical      scan_each_tile, scan_offsets, add_offsets     4N of traffic
//   reduce-then-scan  sum_each_tile, scan_offsets, scan_from_offsets  3N

#include "scan.cuh"

template <typename Tile, typename T> DEVICE void scan_each_tile(const T* in, T* out, T* sums, u64 n) {
    __shared__ T strips[Tile::WARPS];
    Tile tile = {threadIdx.x / 32};
    tile.load(in, blockIdx.x, n);
    auto [before, total] = tile.sum(strips);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
    tile.scan(before);
    tile.store(out, blockIdx.x, n, 0);
}

template <typename Tile, typename T> DEVICE void sum_each_tile(const T* in, T* sums, u64 n) {
    __shared__ T strips[Tile::WARPS];
    Tile tile = {threadIdx.x / 32};
    tile.load(in, blockIdx.x, n);
    T total = tile.sum(strips).total;
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

// One block turns the tiles' sums into their offsets, by an exclusive scan in place.
template <typename Shape, typename T> DEVICE void scan_offsets(T* sums, u64 count) {
    using Exclusive = Tile<T, true, Shape::WARPS, Shape::ROWS>;
    __shared__ T strips[Exclusive::WARPS];
    Exclusive tile = {threadIdx.x / 32};
    T carry = 0;
    for (u64 index = 0; index * Exclusive::ITEMS < count; index++) {
        tile.load(sums, index, count);
        auto [before, total] = tile.sum(strips);
        tile.scan(before);
        tile.store(sums, index, count, carry);
        carry += total;
        __syncthreads();
    }
}

template <typename Tile, typename T> DEVICE void add_offsets(T* out, const T* offsets, u64 n) {
    Tile tile = {threadIdx.x / 32};
    T offset = offsets[blockIdx.x];
    tile.load(out, blockIdx.x, n);
    tile.store(out, blockIdx.x, n, offset);
}

template <typename Tile, typename T> DEVICE void scan_from_offsets(const T* in, T* out, const T* offsets, u64 n) {
    __shared__ T strips[Tile::WARPS];
    Tile tile = {threadIdx.x / 32};
    T offset = offsets[blockIdx.x];
    tile.load(in, blockIdx.x, n);
    tile.scan(tile.sum(strips).before);
    tile.store(out, blockIdx.x, n, offset);
}

// Each launch is a workload. Its set-up gives it what the launches before it would have.
#ifdef __CUDACC_RTC__

constexpr u64 ITEMS = WorkloadTile::ITEMS;

DEVICE u64 tiles(u64 n) { return (n + ITEMS - 1) / ITEMS; }
DEVICE Element known_offset(u64 tile) { return known_sum(tile * ITEMS); }
DEVICE Element known_total(u64 tile, u64 n) { return known_sum(min(tile * ITEMS + ITEMS, n)) - known_offset(tile); }
DEVICE Element known_within_tile(u64 i) { return known_output(i) - known_offset(i / ITEMS); }

KERNEL scan_hierarchical_tiles(const Element* in, Element* out, Element* sums, u64 n) {
    scan_each_tile<WorkloadTile>(in, out, sums, n);
}
KERNEL foresight_tiles(Element*, Element* out, Element* sums, u64 n) {
    EACH(i, n) out[i] = known_within_tile(i);
    EACH(tile, tiles(n)) sums[tile] = known_total(tile, n);
}

KERNEL scan_hierarchical_add(Element* out, const Element* offsets, u64 n) { add_offsets<WorkloadTile>(out, offsets, n); }
KERNEL foresight_before_add(Element* out, Element* offsets, u64 n) {
    EACH(i, n) out[i] = known_within_tile(i);
    EACH(tile, tiles(n)) offsets[tile] = known_offset(tile);
}
KERNEL foresight_add(Element* out, Element*, u64 n) { EACH(i, n) out[i] = known_output(i); }

KERNEL scan_tile_offsets(Element* sums, u64 n) { scan_offsets<WorkloadTile>(sums, tiles(n)); }
KERNEL foresight_before_offsets(Element* sums, u64 n) { EACH(tile, tiles(n)) sums[tile] = known_total(tile, n); }
KERNEL foresight_offsets(Element* sums, u64 n) { EACH(tile, tiles(n)) sums[tile] = known_offset(tile); }

KERNEL scan_reduce_sums(const Element* in, Element* sums, u64 n) { sum_each_tile<WorkloadTile>(in, sums, n); }
KERNEL foresight_before_sums(Element* in, Element*, u64 n) { EACH(i, n) in[i] = known_input(i); }
KERNEL foresight_sums(Element*, Element* sums, u64 n) { EACH(tile, tiles(n)) sums[tile] = known_total(tile, n); }

KERNEL scan_reduce_scan(const Element* in, Element* out, const Element* offsets, u64 n) {
    scan_from_offsets<WorkloadTile>(in, out, offsets, n);
}
KERNEL foresight_before_scan(Element* in, Element*, Element* offsets, u64 n) {
    EACH(i, n) in[i] = known_input(i);
    EACH(tile, tiles(n)) offsets[tile] = known_offset(tile);
}

#endif
