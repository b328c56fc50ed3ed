"""What tracing costs a program on the attached card: its times before, under and after PyTorch's profiler.

Under `foresight profile --timeline` with the argument `once`, it gives the times under UnitSight's tracing.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

REPEATS = 21
NODES = (250, 1000)


def times_us(work: Callable[[], object], ahead: Callable[[], object]) -> tuple[float, float]:
    """The host's time to queue `work`, and the GPU's to do it. `ahead` keeps the GPU busy meanwhile."""
    host, gpu = [], []
    for _ in range(REPEATS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        ahead()
        start.record()
        started_ns = time.perf_counter_ns()
        work()
        host.append((time.perf_counter_ns() - started_ns) / 1e3)
        end.record()
        end.synchronize()
        gpu.append(start.elapsed_time(end) * 1e3)
    return statistics.median(host), statistics.median(gpu)


def launch(numbers: torch.Tensor, kernels: int) -> None:
    for _ in range(kernels):
        numbers.add_(1)


def main() -> None:
    numbers = torch.zeros(1 << 20, device="cuda")
    works: dict[str, Callable[[], object]] = {f"{NODES[0]} launches": partial(launch, numbers, NODES[0])}
    for nodes in NODES:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            launch(numbers, nodes)
        works[f"a graph of {nodes}"] = graph.replay

    def report(when: str) -> None:
        for name, work in works.items():
            host_us, gpu_us = times_us(work, partial(torch.cuda._sleep, 12_000_000))
            print(f"{when}, {name}: host {host_us:.0f} us, GPU {gpu_us:.0f} us")

    report("before")
    if sys.argv[1:] != ["once"]:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
            report("under")
        report("after")


if __name__ == "__main__":
    main()
