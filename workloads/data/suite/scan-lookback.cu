// Decoupled look-back (Merrill and Garland, 2016). A tile publishes its total as soon as it has it,
// and adds up its predecessors' totals back to one that knows its prefix. A warp of its own does
// that, 32 tiles at a time, while the others load.
//
// A tile is its block's number, so this counts on blocks starting in order, as they do on every
// NVIDIA card. A ticket would put a round trip before each block's loads.

#include "scan.cuh"

#ifndef BACK_OFF_NS
#define BACK_OFF_NS 100
#endif
// How far ahead a block asks L2 for input. DRAM then stays busy while blocks wait for each other.
#ifndef PREFETCH_KIB
#define PREFETCH_KIB 3072
#endif

// `state` starts as zeros, and has a note for each tile. Each has a line of 128 bytes to itself:
// writes to a line that hundreds of warps are reading queue behind each other.
constexpr u32 NOTE_WORDS = 16;

// The total of all tiles before `index`. A whole warp calls this.
template <typename T> DEVICE T look_back(const u64* state, int index) {
    T sum = 0;
    for (int watched = index - 1 - (int)lane();; watched -= 32) {
        Note<T> note = Note<T>::of(watched < 0 ? PREFIX : EMPTY, 0);
        u32 prefixes, needed;
        for (;;) {
            if (note.status() == EMPTY) note.read(state + (u64)watched * NOTE_WORDS);
            prefixes = __ballot_sync(~0u, note.status() == PREFIX);
            // The lanes up to the nearest prefix, or all of them.
            needed = prefixes ^ (prefixes - 1);
            if (!(__ballot_sync(~0u, note.status() == EMPTY) & needed)) break;
            __nanosleep(BACK_OFF_NS);
        }
        if (needed >> lane() & 1) sum += note.value();
        if (prefixes) return warp_total(sum);
    }
}

// A warp fetches the input of a later tile into L2, and that tile's note, which the stream has evicted.
template <typename Tile, typename T> DEVICE void prefetch_ahead(const T* in, const u64* state, u64 n) {
    u64 ahead = blockIdx.x + PREFETCH_KIB * 1024 / Tile::BYTES;
    if (PREFETCH_KIB == 0 || (ahead + 1) * Tile::ITEMS > n) return;
    const char* bytes = (const char*)(in + ahead * Tile::ITEMS);
    if (lane() == 0) prefetch_line(state + ahead * NOTE_WORDS);
    for (u32 at = lane() * 128; at < Tile::BYTES; at += 32 * 128) prefetch_line(bytes + at);
}

// The block has one warp more than the tile.
template <typename Tile, typename T> DEVICE void look_back_scan(const T* in, T* out, u64* state, u64 n) {
    __shared__ T strips[Tile::WARPS], prefix;
    u64* note = state + (u64)blockIdx.x * NOTE_WORDS;
    Tile tile = {threadIdx.x / 32};
    bool looks_back = tile.warp == Tile::WARPS;
    if (looks_back) {
        prefetch_ahead<Tile>(in, state, n);
        T found = look_back<T>(state, blockIdx.x);
        if (lane() == 0) prefix = found;
    } else {
        tile.load(in, blockIdx.x, n);
        auto [before, total] = tile.sum(strips);
        if (threadIdx.x == 0) Note<T>::of(TOTAL, total).write(note);
        tile.scan(before);
    }
    __syncthreads();
    if (!looks_back) {
        tile.store(out, blockIdx.x, n, prefix);
    } else if (lane() == 0) {
        Note<T>::of(PREFIX, prefix + tile.sums_of(strips).total).write(note);
    }
}

// As many blocks as fit an SM's registers, if a thread needs 24 beside its part of the tile.
#define LOOK_BACK_BOUNDS(Tile) __launch_bounds__(Tile::THREADS + 32, 65536 / (Tile::THREADS + 32) / (4 * Tile::ROWS + 24))

#ifdef __CUDACC_RTC__
KERNEL LOOK_BACK_BOUNDS(WorkloadTile) scan_lookback(const Element* in, Element* out, u64* state, u64 n) {
    look_back_scan<WorkloadTile>(in, out, state, n);
}
#endif
