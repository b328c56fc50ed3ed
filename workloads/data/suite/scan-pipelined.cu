// A look-back in which waiting costs nothing. One block stays on each SM and keeps STAGES tiles in
// shared memory, so later tiles load and publish their totals while an earlier one waits. Its warps:
//
//   a fetcher takes a ticket for each free stage, and fills it with a bulk copy;
//   WARPS summers publish each tile's total;
//   a watcher adds up the totals of all tiles since this block's last, so none publishes a prefix;
//   WARPS scanners scan each tile and store it.
//
// It needs compute capability 9.0, and no order among blocks.

#include "scan.cuh"

#ifndef STAGES
#define STAGES 5
#endif
// Bulk copies that a block has in flight. More would only lengthen the queues that its notes pass through.
#ifndef COPIES
#define COPIES 2
#endif

// `state` starts as zeros. It has a sector of 32 bytes for the ticket, then one for each tile's note.
constexpr u32 SECTOR_WORDS = 4;
// Notes that each of the watcher's lanes reads at once: together, more than a card has SMs.
constexpr u32 WATCHED = 6;

DEVICE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// An mbarrier. Its phase is the parity of the times that it has completed.
struct Signal {
    u64 bits;

    DEVICE void init(u32 arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }
    DEVICE void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory"); }
    DEVICE void arrive_after_copy(void* to, const void* from, u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(this)) : "memory");
    }
    DEVICE void wait(u32 phase) {
        for (u32 done = 0; !done;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                         : "=r"(done) : "r"(shared_address(this)), "r"(phase) : "memory");
    }
};

template <typename Tile> struct Stage {
    // `ready` has both the summers' and the watcher's results.
    Signal filled, ready, freed;
    u32 index;
    typename Tile::Element prefix, strips[Tile::WARPS];
};

// A block's turns go round its stages.
DEVICE u32 phase(u32 turn) { return turn / STAGES % 2; }

// Calls `work` for each tile that the fetcher brings.
template <typename Tile, typename Work> DEVICE void each_tile(Stage<Tile>* stages, u32 tiles, Work work) {
    for (u32 turn = 0;; turn++) {
        Stage<Tile>& stage = stages[turn % STAGES];
        stage.filled.wait(phase(turn));
        if (stage.index >= tiles) return;
        work(stage, stage.index, turn);
    }
}

// The total of the tiles from `first` to before `end`, in parts: one for each lane of a warp.
template <typename T> DEVICE T watch(const u64* notes, u32 first, u32 end) {
    T sum = 0;
    for (; first < end; first += 32 * WATCHED) {
        Note<T> note[WATCHED];
#pragma unroll
        for (u32 k = 0; k < WATCHED; k++) note[k] = Note<T>::of(first + 32 * k + lane() < end ? EMPTY : TOTAL, 0);
        for (bool missing = true; __any_sync(~0u, missing);) {
#pragma unroll
            for (u32 k = 0; k < WATCHED; k++)
                if (note[k].status() == EMPTY) note[k].read(notes + (u64)(first + 32 * k + lane()) * SECTOR_WORDS);
            missing = false;
#pragma unroll
            for (u32 k = 0; k < WATCHED; k++) missing |= note[k].status() == EMPTY;
        }
#pragma unroll
        for (u32 k = 0; k < WATCHED; k++) sum += note[k].value();
    }
    return sum;
}

// The block has 2 × WARPS + 2 warps, and STAGES × Tile::BYTES of dynamic shared memory.
template <typename Tile, typename T> DEVICE void pipelined_scan(const T* in, T* out, u64* state, u64 n) {
    extern __shared__ __align__(128) uint4 buffers[];
    __shared__ Stage<Tile> stages[STAGES];
    u64* notes = state + SECTOR_WORDS;
    u32 warp = threadIdx.x / 32, whole_tiles = n / Tile::ITEMS, tiles = (n + Tile::ITEMS - 1) / Tile::ITEMS;
    if (threadIdx.x < STAGES) {
        stages[threadIdx.x].filled.init(1);
        stages[threadIdx.x].ready.init(2);
        stages[threadIdx.x].freed.init(Tile::WARPS);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();

    auto buffer = [&](u32 turn) { return (T*)buffers + turn % STAGES * Tile::ITEMS; };

    if (warp == 2 * Tile::WARPS + 1) {
        for (u32 turn = 0, index = 0; lane() == 0 && index < tiles; turn++) {
            Stage<Tile>& stage = stages[turn % STAGES];
            if (turn >= STAGES) stage.freed.wait(phase(turn - STAGES));
            index = atomicAdd(state, 1);
            if (turn >= COPIES) stages[(turn - COPIES) % STAGES].filled.wait(phase(turn - COPIES));
            stage.index = index;
            // A last tile that is not whole is read from the array itself.
            if (index < whole_tiles) stage.filled.arrive_after_copy(buffer(turn), in + (u64)index * Tile::ITEMS, Tile::BYTES);
            else stage.filled.arrive();
            // The stream has evicted the notes since they were cleared.
            if (index + gridDim.x < tiles) prefetch_line(notes + (u64)(index + gridDim.x) * SECTOR_WORDS);
        }
        return;
    }

    Tile tile = {warp % Tile::WARPS};
    auto load = [&](u32 index, u32 turn) {
        if (index < whole_tiles) tile.load(buffer(turn), 0, Tile::ITEMS);
        else tile.load(in, index, n);
    };

    if (warp == 2 * Tile::WARPS) {
        T sum = 0;
        u32 summed = 0;
        each_tile(stages, tiles, [&](Stage<Tile>& stage, u32 index, u32) {
            sum += warp_total(watch<T>(notes, summed, index));
            summed = index;
            if (lane() == 0) {
                stage.prefix = sum;
                stage.ready.arrive();
            }
        });
    } else if (warp < Tile::WARPS) {
        each_tile(stages, tiles, [&](Stage<Tile>& stage, u32 index, u32 turn) {
            load(index, turn);
            T total = tile.sum(stage.strips).total;
            if (threadIdx.x == 0) {
                Note<T>::of(TOTAL, total).write(notes + (u64)index * SECTOR_WORDS);
                stage.ready.arrive();
            }
        });
    } else {
        each_tile(stages, tiles, [&](Stage<Tile>& stage, u32 index, u32 turn) {
            load(index, turn);
            tile.scan(0);
            stage.ready.wait(phase(turn));
            T offset = stage.prefix + tile.sums_of(stage.strips).before;
            __syncwarp();
            if (lane() == 0) stage.freed.arrive();
            tile.store(out, index, n, offset);
        });
    }
}

#ifdef __CUDACC_RTC__
KERNEL __launch_bounds__(2 * WorkloadTile::THREADS + 64) scan_pipelined(const Element* in, Element* out, u64* state, u64 n) {
    pipelined_scan<WorkloadTile>(in, out, state, n);
}
#endif
