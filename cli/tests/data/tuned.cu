// y = 2x, with ITEMS elements a thread. Some values of ITEMS go wrong on purpose.
#include "foresight.cuh"

static_assert(ITEMS != 7, "does not compile");

KERNEL twice(const float* x, float* y, u32 n) {
    if (ITEMS == 3) return;
    if (ITEMS == 5) y += 1ull << 40;
    while (ITEMS == 6 && *(volatile const float*)x < 2) {}
    for (u32 item = 0; item < ITEMS; item++) {
        u32 i = (blockIdx.x * ITEMS + item) * THREADS + threadIdx.x;
        if (i < n) y[i] = 2 * x[i];
    }
}

KERNEL foresight_reference(const float* x, float* y, u32 n) {
    EACH(i, n) y[i] = x[i] + x[i];
}
