// Measures how a load's latency grows with the lines that its SM has in flight (docs/methods.md).
//
// Usage: nvcc -arch=native scripts/interval/latency_tail.cu -o latency_tail && ./latency_tail
// In each round, every warp of one block reads one sector of each of its lines, and waits for them all.
#include <cstdio>

constexpr unsigned ROUNDS = 128, LINE_WORDS = 32, LINES = 1 << 18, FLUSH_BYTES = 256 << 20;

__global__ void read_all(const uint4* zeros, unsigned count, unsigned* out) {
    unsigned sum = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum += __ldcg(zeros + i).x;
    if (sum) *out = sum;
}

// Lines are taken in runs of four, as by a warp's load of 16 bytes a thread, and no run twice.
__global__ void rounds(const unsigned* zeros, unsigned lines_a_warp, unsigned* cycles) {
    unsigned lane = threadIdx.x % 32 % lines_a_warp, warps = blockDim.x / 32, zero = 0, start = 0;
    for (unsigned round = 0; round <= ROUNDS; round++) {
        if (round == 1) start = clock() + zero;
        unsigned number = (round * warps + threadIdx.x / 32) * max(lines_a_warp, 4) + lane;
        unsigned line = (number / 4 * 40503 * 4 + number % 4) % LINES;
        zero = __ldcg(zeros + line * LINE_WORDS + zero);
    }
    if (zero == 0) atomicMax(cycles, (unsigned)clock() - start);
}

int main() {
    unsigned *data, *flush, *cycles;
    cudaMalloc(&data, LINES * LINE_WORDS * 4), cudaMalloc(&flush, FLUSH_BYTES), cudaMalloc(&cycles, 4);
    cudaMemset(data, 0, LINES * LINE_WORDS * 4), cudaMemset(flush, 0, FLUSH_BYTES);
    puts("warps,lines_a_warp,dram_cycles,l2_cycles");
    for (unsigned warps : {1, 2, 4, 8, 16, 32})
        for (unsigned lines : {1, 4, 16, 32}) {
            double mean[2] = {};
            for (int repeat = 0; repeat < 8; repeat++) {
                read_all<<<1024, 256>>>((uint4*)flush, FLUSH_BYTES / 16, cycles);
                for (double& sum : mean) {
                    cudaMemset(cycles, 0, 4);
                    rounds<<<1, 32 * warps>>>(data, lines, cycles);
                    unsigned taken;
                    cudaMemcpy(&taken, cycles, 4, cudaMemcpyDeviceToHost);
                    sum += taken / 8.0 / ROUNDS;
                }
            }
            printf("%u,%u,%.0f,%.0f\n", warps, lines, mean[0], mean[1]);
        }
    return cudaDeviceSynchronize() != cudaSuccess;
}
