// A program for `foresight record`: but for `kept`, each launch is made in a way that must be refused.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

#define KERNEL extern "C" __global__ void
#define CHECK(call) \
    if (int status = (call)) std::printf("line %d: error %d\n", __LINE__, status), std::exit(1)

__managed__ int launches;

KERNEL ncclDevKernel_SendRecv() { atomicAdd(&launches, 1); }
KERNEL in_graph() { atomicAdd(&launches, 1); }
KERNEL launched_the_old_way() { atomicAdd(&launches, 1); }
KERNEL kept() { atomicAdd(&launches, 1); }

void graph(bool has_host_node) {
    cudaGraph_t graph;
    cudaGraphNode_t kernel, host;
    cudaGraphExec_t executable;
    cudaKernelNodeParams launch{(void*)in_graph, 1, 1};
    cudaHostNodeParams call{[](void*) {}};
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
    if (has_host_node) CHECK(cudaGraphAddHostNode(&host, graph, &kernel, 1, &call));
    CHECK(cudaGraphInstantiate(&executable, graph));
    if (!has_host_node) CHECK(cudaGraphExecKernelNodeSetParams(executable, kernel, &launch));
    CHECK(cudaGraphLaunch(executable, nullptr));
}

int main() {
    ncclDevKernel_SendRecv<<<1, 1>>>();
    graph(true);
    graph(false);
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void*)launched_the_old_way));
    CHECK(cuFuncSetBlockShape(function, 1, 1, 1));
    CHECK(cuLaunchGrid(function, 1, 1));
    kept<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize());
    // A refused launch still runs, and only once.
    return launches != 5;
}
