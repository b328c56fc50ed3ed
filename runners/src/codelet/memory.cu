// Kernels over a codelet's memory, as words of eight bytes.

#include "foresight.cuh"

// In the order of `Float`. EXACT stands for no tolerance.
enum Element : u32 { F16, BF16, F32, F64, EXACT };

#define EACH_WORD(i, count) for (u64 i = thread_id(); i < (count); i += gridDim.x * blockDim.x)
#define INFINITE __longlong_as_double(0x7ff0000000000000ll)

struct Move { u64 from, bytes, to; };

// Points each word that points into a variable, or to its end, at the variable's new place. The
// moves are in the order of `from`.
KERNEL foresight_relocate(u64* words, u64 count, const Move* moves, u64 move_count) {
    u64 lowest = moves[0].from, highest = moves[move_count - 1].from + moves[move_count - 1].bytes;
    EACH_WORD(i, count) {
        u64 word = words[i], low = 0, high = move_count;
        if (word < lowest || word > highest) continue;
        while (high - low > 1) {
            u64 middle = (low + high) / 2;
            (moves[middle].from <= word ? low : high) = middle;
        }
        if (word - moves[low].from <= moves[low].bytes) words[i] = moves[low].to + (word - moves[low].from);
    }
}

DEVICE double value(u64 bits, u32 element) {
    switch (element) {
    case F16: return half_to_float(bits);
    case BF16: return __uint_as_float(bits << 16);
    case F32: return __uint_as_float(bits);
    default: return __longlong_as_double(bits);
    }
}

// Small integers and pointers read as subnormal numbers, so those have no relative error.
DEVICE double relative_error(double got, double want, u32 element) {
    double least_normal = element == F64 ? 0x1p-1022 : element == F16 ? 0x1p-14 : 0x1p-126;
    if (got == want || (isnan(got) && isnan(want))) return 0;
    return isfinite(got) && isfinite(want) && fabs(want) >= least_normal ? fabs((got - want) / want) : INFINITE;
}

struct Result {
    u64 differing_bytes, wrong_elements;
    // The complement of the first wrong byte's address, counted from `origin`.
    u64 first_wrong;
    // As doubles, which are not negative and so are ordered as their bits are.
    u64 largest_error[EXACT];
};

KERNEL foresight_match(const u64* got, const u64* want, u64 count, u64 origin, u32 chosen, double relative,
                       double absolute, Result* result) {
    u64 differing = 0, wrong = 0, first = 0;
    double largest[EXACT] = {};
    EACH_WORD(i, count) {
        u64 a = got[i], b = want[i];
        if (a == b) continue;
        for (u32 byte = 0; byte < 8; byte++) {
            if (!((a ^ b) >> 8 * byte & 0xff)) continue;
            differing++;
            if (chosen == EXACT && wrong++ == 0) first = ~(origin + 8 * i + byte);
        }
#pragma unroll
        for (u32 element = 0; element < EXACT; element++) {
            for (u32 byte = 0; byte < 8; byte += element == F64 ? 8 : element == F32 ? 4 : 2) {
                double x = value(a >> 8 * byte, element), y = value(b >> 8 * byte, element);
                double error = relative_error(x, y, element), bound = absolute + (isfinite(error) ? relative * fabs(y) : 0);
                largest[element] = fmax(largest[element], error);
                bool passes = error == 0 || fabs(x - y) <= bound;
                if (element == chosen && !passes && wrong++ == 0) first = ~(origin + 8 * i + byte);
            }
        }
    }
    if (!differing) return;
    atomicAdd(&result->differing_bytes, differing);
    atomicAdd(&result->wrong_elements, wrong);
    atomicMax(&result->first_wrong, first);
    for (u32 element = 0; element < EXACT; element++) {
        atomicMax(&result->largest_error[element], (u64)__double_as_longlong(largest[element]));
    }
}
