#!/usr/bin/env python3
"""Prints the core set: the launches on which every model is compared, and the warps of their samples.

Usage: scripts/core_set.py

The rule (docs/simulators.md) reads the embedded profiles, and no prediction's error.
FORESIGHT  the program [foresight]
"""

import csv
import gzip
import hashlib
import json
import math
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).resolve().parent.parent / "workloads" / "data"
SMS = 132
# The least sample is four waves of two SMs, or four blocks where an SM gets no more than one.
LEAST_SM_WAVES = 8
LEAST_BLOCKS = 4
# Accel-Sim's time grows with the instructions, and with the cycles of all the SMs that it simulates.
# A sample grows to the first pair, and a launch whose least sample passes the second is not eligible.
WANTED = (300_000, 400_000)
LIMIT = (600_000, 1_000_000)
MOST_WARPS = 8192
# ForeSight's bottlenecks on the source card in four classes, of which the last is `sm`.
CLASSES = {
    "dram": "dram",
    **dict.fromkeys(["l1", "l2", "l2-slice", "sm-read", "sm-write"], "cache"),
    **dict.fromkeys(["latency", "block-launch", "imbalance"], "latency"),
}
PROGRAMS_OF_A_CLASS = 6
SHAPES_OF_AN_OPERATOR = 3


@dataclass(frozen=True)
class Launch:
    """A profiled launch, with the size of its sample."""

    set: str
    workload: str
    kernel: str
    bottleneck: str
    # None if the least sample is over the limit, and 0 for the whole launch.
    sample_warps: int | None

    def lot(self) -> str:
        return hashlib.sha256(f"{self.set}/{self.workload}/{self.kernel}".encode()).hexdigest()


def sample_warps(counters: dict[str, float]) -> int | None:
    blocks = counters["launch__grid_size"]
    block_warps = math.ceil(counters["launch__block_size"] / 32)
    warps = blocks * block_warps
    each = (counters["smsp__inst_executed.sum"] / warps, counters["sm__cycles_active.avg"] * SMS / warps)
    resident = max(counters["sm__warps_active.avg.per_cycle_active"], block_warps)
    least = min(warps, LEAST_BLOCKS * block_warps if blocks <= SMS else LEAST_SM_WAVES * resident)
    if any(least * cost > limit for cost, limit in zip(each, LIMIT, strict=True)):
        return None
    wanted = min(MOST_WARPS, *(budget / cost for cost, budget in zip(each, WANTED, strict=True)))
    chosen = math.ceil(max(least, wanted) / block_warps) * block_warps
    return 0 if chosen >= warps else chosen


def launches(name: str, source: str) -> list[Launch]:
    path = DATA / "profiles" / name / f"{source}.profile.gz"
    command = [os.environ.get("FORESIGHT", "foresight"), "predict", str(path), "--gpu", source, "--format", "csv"]
    predicted = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    with gzip.open(path, "rt") as lines:
        profiled = [json.loads(line) for line in list(lines)[1:]]
    return [
        Launch(
            name, one["workload"], one["kernel"], CLASSES.get(row["bottleneck"], "sm"), sample_warps(one["counters"])
        )
        for one, row in zip(profiled, csv.DictReader(predicted.splitlines()), strict=True)
        # A trace does not show that an address is in the host's memory.
        if row["bottleneck"] != "host-link"
    ]


def drawn(pool: list[Launch], *quotas: tuple[Callable[[Launch], str], int]) -> Iterator[Launch]:
    """The eligible launches in the order of their lots, as long as each of their groups has room."""
    taken: Counter[tuple[int, str]] = Counter()
    for launch in sorted(pool, key=Launch.lot):
        groups = [(index, group(launch)) for index, (group, _) in enumerate(quotas)]
        if launch.sample_warps is not None and all(taken[group] < quotas[group[0]][1] for group in groups):
            taken.update(groups)
            yield launch


def core_set() -> Iterator[Launch]:
    with (DATA / "times" / "flopbench.csv").open() as table:
        timed = {(row["workload"], row["kernel"]) for row in csv.DictReader(table)}
    hecbench = [launch for launch in launches("hecbench", "h100") if (launch.workload, launch.kernel) in timed]
    yield from drawn(hecbench, (lambda one: one.bottleneck, PROGRAMS_OF_A_CLASS), (lambda one: one.workload, 1))
    yield from drawn(launches("pytorch", "h100"), (lambda one: one.workload.split("-")[0], SHAPES_OF_AN_OPERATOR))
    for name in ("polybench", "rodinia", "sdk"):
        pool = launches(name, "h200")
        counts = Counter(launch.workload for launch in pool)
        yield from drawn([launch for launch in pool if counts[launch.workload] == 1])


if __name__ == "__main__":
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["set", "workload", "kernel", "bottleneck", "sample_warps"])
    for one in core_set():
        kernel = one.kernel if one.set == "hecbench" else ""
        out.writerow([one.set, one.workload, kernel, one.bottleneck, one.sample_warps or ""])
