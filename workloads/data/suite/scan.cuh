// What the rungs of the scan ladder share: a tile held in registers, the notes that tiles leave
// for each other, and an input whose scan is known. docs/scan.md describes the ladder.
//
// Arrays are aligned to 16 bytes, and may have any length.

#pragma once

#include "foresight.cuh"

DEVICE u32 lane() { return threadIdx.x % 32; }

// The sum over a warp, in every lane.
template <typename T> DEVICE T warp_total(T value) {
    for (u32 offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
    return value;
}

// What one thread loads at once.
template <typename T> struct alignas(16) Vector {
    static constexpr u32 ITEMS = 16 / sizeof(T);
    T item[ITEMS];
};

// A block's part of the array. Each of WARPS warps holds a strip of it, of ROWS rows of 32 vectors.
template <typename T, bool EXCLUSIVE_SCAN, u32 WARP_COUNT, u32 ROW_COUNT> struct Tile {
    using Element = T;
    static constexpr u32 WARPS = WARP_COUNT, ROWS = ROW_COUNT, THREADS = 32 * WARPS;
    static constexpr u32 WIDTH = Vector<T>::ITEMS, STRIP_ITEMS = ROWS * 32 * WIDTH;
    static constexpr u32 ITEMS = WARPS * STRIP_ITEMS, BYTES = ITEMS * sizeof(T);

    // The sum of the strips before a warp's, and that of the whole tile.
    struct Sums { T before, total; };

    u32 warp;
    Vector<T> row[ROWS];

    // How many elements of this warp's strip of the tile lie within an array of `n`.
    DEVICE u32 valid(u64 tile, u64 n) const {
        u64 first = tile * ITEMS + warp * STRIP_ITEMS;
        return first < n ? min(n - first, (u64)STRIP_ITEMS) : 0;
    }

    // Elements past the end are zero.
    DEVICE void load(const T* array, u64 tile, u64 n) {
        const T* strip = array + tile * ITEMS + warp * STRIP_ITEMS;
        u32 count = valid(tile, n);
        if (count == STRIP_ITEMS) {
#pragma unroll
            for (u32 r = 0; r < ROWS; r++) row[r] = ((const Vector<T>*)strip)[r * 32 + lane()];
        } else {
            each([&](T& item, u32 at) { item = at < count ? strip[at] : T(0); });
        }
    }

    // Adds `offset` to each element on its way out.
    DEVICE void store(T* array, u64 tile, u64 n, T offset) {
        T* strip = array + tile * ITEMS + warp * STRIP_ITEMS;
        u32 count = valid(tile, n);
        each([&](T& item, u32) { item += offset; });
        if (count == STRIP_ITEMS) {
#pragma unroll
            for (u32 r = 0; r < ROWS; r++) ((Vector<T>*)strip)[r * 32 + lane()] = row[r];
        } else {
            each([&](T& item, u32 at) { if (at < count) strip[at] = item; });
        }
    }

    // All WARPS warps call this together. `strips` is shared memory, and is left holding each one's sum.
    DEVICE Sums sum(T* strips) {
        T own = 0;
        each([&](T& item, u32) { own += item; });
        own = warp_total(own);
        if (lane() == 0) strips[warp] = own;
        // Not __syncthreads: a block may have further warps, which do other work.
        asm volatile("bar.sync 1, %0;" ::"n"(THREADS) : "memory");
        return sums_of(strips);
    }

    DEVICE Sums sums_of(const T* strips) const {
        Sums sums = {0, 0};
#pragma unroll
        for (u32 w = 0; w < WARPS; w++) {
            if (w == warp) sums.before = sums.total;
            sums.total += strips[w];
        }
        return sums;
    }

    // Scans the strip in place, starting from `carry`.
    DEVICE void scan(T carry) {
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) {
            T upto = 0;
#pragma unroll
            for (T& item : row[r].item) {
                T before = upto;
                upto += item;
                item = EXCLUSIVE_SCAN ? before : upto;
            }
#pragma unroll
            for (u32 offset = 1; offset < 32; offset *= 2) {
                T earlier = __shfl_up_sync(~0u, upto, offset);
                if (lane() >= offset) upto += earlier;
            }
            T earlier = __shfl_up_sync(~0u, upto, 1), start = lane() ? carry + earlier : carry;
#pragma unroll
            for (T& item : row[r].item) item += start;
            carry += __shfl_sync(~0u, upto, 31);
        }
    }

    // Calls `visit` with each of this thread's elements, and its place in the strip.
    template <typename Visit> DEVICE void each(Visit visit) {
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) {
#pragma unroll
            for (u32 k = 0; k < WIDTH; k++) visit(row[r].item[k], (r * 32 + lane()) * WIDTH + k);
        }
    }
};

// What a tile has told the others: nothing yet, its own total, or the total of everything up to its end.
enum Status : u32 { EMPTY, TOTAL, PREFIX };

// Each 64-bit word holds the status beside 32 bits of the value, so the two arrive together and
// need no fence. Of a 64-bit value, halves with different statuses count as not there yet.
template <typename T> struct Note {
    static constexpr u32 WORDS = sizeof(T) / 4;
    u64 word[WORDS];

    static DEVICE Note of(Status status, T value) {
        u32 half[WORDS];
        memcpy(half, &value, sizeof(T));
        Note note;
        for (u32 k = 0; k < WORDS; k++) note.word[k] = (u64)status << 32 | half[k];
        return note;
    }

    DEVICE Status status() const { return word[0] >> 32 == word[WORDS - 1] >> 32 ? Status(word[0] >> 32) : EMPTY; }

    DEVICE T value() const {
        u32 half[WORDS];
        for (u32 k = 0; k < WORDS; k++) half[k] = word[k];
        T value;
        memcpy(&value, half, sizeof(T));
        return value;
    }

    DEVICE void read(const u64* from) {
        for (u32 k = 0; k < WORDS; k++)
            asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word[k]) : "l"(from + k) : "memory");
    }

    // A status only rises, so a maximum does what a store would, and on Hopper it is seen sooner.
    DEVICE void write(u64* to) const {
        for (u32 k = 0; k < WORDS; k++)
            asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1;" ::"l"(to + k), "l"(word[k]) : "memory");
    }
};

DEVICE void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// The rest is for the workloads. A manifest's [defines] choose the element and the kind of scan.
#ifdef __CUDACC_RTC__

#if REAL
using Element = float;
#elif WIDE
using Element = u64;
#else
using Element = u32;
#endif

#ifndef EXCLUSIVE
#define EXCLUSIVE 0
#endif

using WorkloadTile = Tile<Element, EXCLUSIVE, TILE_WARPS, TILE_ROWS>;

// The sum of the first `count` inputs. These sums are drawn at random and the inputs are their
// differences, so a reference needs no scan of its own. Floats are whole, and add exactly in any order.
DEVICE Element known_sum(u64 count) {
    u32 bits = mix(count);
    return Element(0.5) ? Element(bits % 256) : Element((u64)mix(bits) << 32 | bits);
}

DEVICE Element known_input(u64 i) { return known_sum(i + 1) - known_sum(i); }
DEVICE Element known_output(u64 i) { return known_sum(i + !EXCLUSIVE); }

// The set-up and the reference of a scan in one pass.
KERNEL foresight_inputs(Element* in, Element*, u64*, u64 n) { EACH(i, n) in[i] = known_input(i); }
KERNEL foresight_outputs(Element*, Element* out, u64*, u64 n) { EACH(i, n) out[i] = known_output(i); }

#endif
