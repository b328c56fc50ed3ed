// Times the ladder beside cub::DeviceScan and cudaMemcpyAsync, from 2^16 to 2^30 elements, and
// prints workloads/data/scan's CSV.
//
// Usage: bench GPU, where GPU is the card's name in the catalog.

#include <cub/device/device_scan.cuh>

#include "ladder.cuh"

constexpr int ROUNDS = 21;
// The chained scan takes a quarter of a second at the largest size.
constexpr float RUNG_BUDGET_MS = 200;
constexpr size_t MIN_SAMPLES = 3;

// Reading leaves L2 full of clean lines, as `foresight measure` does.
__global__ void flush(uint4* zeros, u64 count) {
    u32 sum = 0;
    EACH_OF(i, count) sum += total(zeros[i]);
    if (sum) zeros->x = 0;
}

template <typename T> void device_copy(const T* in, T* out, u64*, u64 n) {
    MUST(cudaMemcpyAsync(out, in, n * sizeof(T), cudaMemcpyDeviceToDevice));
}

// With a 32-bit count, which is CUB's faster path.
template <typename T> void cub_scan(const T* in, T* out, u64*, u64 n) {
    size_t bytes = 64 << 20;
    static DeviceArray<char> scratch(bytes);
    MUST(cub::DeviceScan::InclusiveSum(scratch.data, bytes, in, out, (u32)n));
}

// The time on the GPU of all that `work` queues, from a cold L2. The host queues it during the flush.
template <typename Work> float cold_ms(Work work) {
    static const u64 vectors = 4ull * card().l2CacheSize / sizeof(uint4);
    static DeviceArray<uint4> zeros(vectors);
    static cudaEvent_t start, end;
    if (!start) {
        MUST(cudaMemset(zeros.data, 0, vectors * sizeof(uint4)));
        MUST(cudaEventCreate(&start));
        MUST(cudaEventCreate(&end));
    }
    flush<<<2048, 256>>>(zeros.data, vectors);
    MUST(cudaEventRecord(start));
    work();
    MUST(cudaEventRecord(end));
    MUST(cudaEventSynchronize(end));
    MUST(cudaGetLastError());
    float ms;
    MUST(cudaEventElapsedTime(&ms, start, end));
    return ms;
}

template <typename T> void bench(const char* gpu, const char* type) {
    std::vector<Rung<T>> rungs = {{"memcpy", device_copy<T>}, {"copy", copy<T>}, {"cub", cub_scan<T>}};
    for (const Rung<T>& rung : scans<T, false>()) rungs.push_back(rung);
    u64 most = 1 << 30;
    while (!fits(2 * most * sizeof(T))) most /= 2;
    DeviceArray<T> in(most), out(most);
    DeviceArray<u64> state(state_words<T>(most));
    fill<<<2048, 256>>>(in.data, most);
    for (const Rung<T>& rung : rungs) rung.run(in.data, out.data, state.data, 1 << 20);

    for (u64 n = 1 << 16; n <= most; n *= 2) {
        // The rungs take turns, so that a drift of the clock falls on all alike.
        std::vector<std::vector<float>> samples(rungs.size());
        for (int round = 0; round < ROUNDS; round++) {
            for (size_t k = 0; k < rungs.size(); k++) {
                if (samples[k].size() >= MIN_SAMPLES && samples[k].size() * samples[k][0] > RUNG_BUDGET_MS) continue;
                samples[k].push_back(cold_ms([&] { rungs[k].run(in.data, out.data, state.data, n); }));
            }
        }
        for (size_t k = 0; k < rungs.size(); k++) {
            std::vector<float>& ms = samples[k];
            std::sort(ms.begin(), ms.end());
            float median = ms[ms.size() / 2], spread = (ms[ms.size() * 3 / 4] - ms[ms.size() / 4]) / median;
            printf("1,%s,%s,%s,%llu,%.0f,%.4f,%d.%d.%d\n", gpu, type, rungs[k].name, n, median * 1e6, spread, CUB_MAJOR_VERSION,
                   CUB_MINOR_VERSION, CUB_SUBMINOR_VERSION);
        }
    }
}

int main(int count, char** words) {
    if (count != 2) return fputs("usage: bench GPU\n", stderr), 2;
    puts("version,gpu,element,rung,elements,time_ns,spread,cub");
    bench<u32>(words[1], "u32");
    bench<u64>(words[1], "u64");
    bench<float>(words[1], "f32");
}
