"""Turns what `measure.py times` wrote into recorded times, on standard output.

    to_times.py SET GPU TIMES.json PROFILE.gz

PROFILE is of `measure.py once` on the same card. It gives the kernels' names.
"""

import csv
import gzip
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

Kernel = dict[str, Any]

COLUMNS = "version,set,workload,kernel,size,gpu,config,clocks,truth,match,time_ns,timer,origin,spread,card,toolkit"
# A shorter kernel is mostly start-up, which this timer and a profile's count differently.
LEAST_NS = 20e3


def launch_of(kernel: Kernel) -> tuple[str, int, int]:
    return kernel["kernel"], prod(kernel["grid"]), prod(kernel["block"])


def profiled_names(timed: list[Kernel], profiled: list[Kernel]) -> dict[int, str]:
    """By its position in the call, the mangled name of each kernel's first launch."""
    firsts: dict[tuple[str, int, int], int] = {}
    for position, kernel in enumerate(timed):
        firsts.setdefault(launch_of(kernel), position)
    shapes = [
        (launch["counters"]["launch__grid_size"], launch["counters"]["launch__block_size"]) for launch in profiled
    ]
    if shapes != [launch[1:] for launch in firsts]:
        return {}
    positions: dict[str, int] = {}
    for launch, position in zip(profiled, firsts.values(), strict=True):
        positions.setdefault(launch["kernel"], position)
    return {position: name for name, position in positions.items()}


def case_times(by_config: dict[str, list[Kernel]], profiled: list[Kernel]) -> Iterator[tuple[str, str, Kernel]]:
    """The name, configuration and times of each kernel that was launched as on the whole card."""
    whole = by_config[""]
    for position, name in profiled_names(whole, profiled).items():
        for config, kernels in by_config.items():
            is_same = list(map(launch_of, kernels)) == list(map(launch_of, whole))
            if is_same and whole[position]["time_ns"] >= LEAST_NS:
                yield name, config, kernels[position]


def main(name_of_set: str, gpu: str, times: Path, profile: Path) -> None:
    recording = json.loads(times.read_text())
    _, *launches = map(json.loads, gzip.decompress(profile.read_bytes()).splitlines())
    profiled = defaultdict(list)
    for launch in launches:
        profiled[launch["workload"]].append(launch)
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(COLUMNS.split(","))
    for case, by_config in recording["cases"].items():
        rows = list(case_times(by_config, profiled[case])) if by_config else []
        if not rows:
            print(f"{case} has no time", file=sys.stderr)
        for name, config, kernel in rows:
            truth = "partition" if config else "measured"
            low, median, high = statistics.quantiles(kernel["samples_ns"], method="inclusive")
            key = [1, name_of_set, case, name, "full", gpu, config, "boost", truth, "kernel"]
            how = ["cupti-concurrent", "library", f"{(high - low) / median:.5f}", recording["card"]]
            out.writerow([*key, round(median), *how, f"PyTorch {recording['torch']}"])


if __name__ == "__main__":
    match sys.argv[1:]:
        case [name, gpu, times, profile]:
            main(name, gpu, Path(times), Path(profile))
        case _:
            sys.exit(__doc__)
