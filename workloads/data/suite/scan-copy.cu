// The speed of light: a scan's traffic with none of its work. One vector a thread keeps the
// addresses in flight close together, which DRAM serves best.

#include "foresight.cuh"

template <typename T> DEVICE void copy_vector(const T* __restrict__ in, T* __restrict__ out, u64 n) {
    constexpr u32 WIDTH = 16 / sizeof(T);
    u64 first = ((u64)blockIdx.x * blockDim.x + threadIdx.x) * WIDTH;
    if (first + WIDTH <= n) {
        *(uint4*)(out + first) = *(const uint4*)(in + first);
    } else {
        for (u64 i = first; i < n; i++) out[i] = in[i];
    }
}

#ifdef __CUDACC_RTC__
KERNEL scan_copy(const u32* in, u32* out, u64 n) { copy_vector(in, out, n); }
KERNEL foresight_reference(const u32* in, u32* out, u64 n) { EACH(i, n) out[i] = in[i]; }
#endif
