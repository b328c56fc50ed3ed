"""A Python function as a model. This is the program's side of `validate --model-command`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

PROTOCOL_VERSION = 1
TIMES = ("time_ns", "low_ns", "high_ns")
COUNTERS = ("l1_hit_percent", "l2_hit_percent", "dram_bytes", "warp_instructions", "ipc", "occupancy_percent")


class Gpu(NamedTuple):
    """A GPU, with the `parameters` that `foresight.gpus(name)` lists."""

    name: str
    compute_capability: str
    parameters: Mapping[str, float]


class Launch(NamedTuple):
    """A profiled launch. `counters` have ncu's names, and `units` holds some of them for each unit."""

    kernel: str
    workload: str
    size: str
    counters: Mapping[str, float]
    units: Mapping[str, Sequence[float]]


class Case(NamedTuple):
    """A `launch` that was profiled on `source`, to be predicted on `target`. It holds no true time."""

    set: str
    program: str
    launch: Launch
    source: Gpu
    target: Gpu
    clocks: str


Model = Callable[[Case], float | tuple[float, float, float] | Mapping[str, float]]
"""Gives a case's `time_ns`, `(time_ns, low_ns, high_ns)`, or those and any counters by name. An exception fails it."""


def cases(request: Mapping[str, Any]) -> dict[int, Case]:
    """The cases of a request, by id. They share their GPUs and launches, which are therefore read-only."""
    gpus = [Gpu(gpu["name"], gpu["compute_capability"], MappingProxyType(gpu["parameters"])) for gpu in request["gpus"]]
    launches = [
        Launch(
            launch["kernel"],
            launch.get("workload", ""),
            launch.get("size", ""),
            MappingProxyType(launch["counters"]),
            MappingProxyType({name: tuple(values) for name, values in launch.get("units", {}).items()}),
        )
        for launch in request["launches"]
    ]
    return {
        c["id"]: Case(c["set"], c["program"], launches[c["launch"]], gpus[c["source"]], gpus[c["target"]], c["clocks"])
        for c in request["cases"]
    }


def answer(model: Model, case: Case) -> dict[str, float | str]:
    """The model's times for one case, or a note of why it has none."""
    try:
        returned = model(case)
        return {**(_named(returned) if isinstance(returned, Mapping) else _times(returned))}
    except Exception as error:  # noqa: BLE001
        return {"note": f"{type(error).__name__}: {error}".encode(errors="replace").decode()}


def _named(returned: Mapping[str, float]) -> dict[str, float]:
    figures = {name: float(value) for name, value in returned.items()}
    for name, value in figures.items():
        if name not in TIMES + COUNTERS:
            raise ValueError(f"it returned `{name}`: use {', '.join(TIMES + COUNTERS)}")
        if not (0 <= value <= 100 if name.endswith("_percent") else 0 <= value < math.inf):
            raise ValueError(f"it returned {value}, which no `{name}` can be")
    time_ns, low_ns, high_ns = (figures.get(name, math.nan) for name in TIMES)
    has_interval = "low_ns" in figures or "high_ns" in figures
    return figures | _times((time_ns, low_ns, high_ns) if has_interval else time_ns)


def _times(returned: float | tuple[float, float, float]) -> dict[str, float]:
    try:
        numbers = [float(number) for number in (returned if isinstance(returned, tuple) else [returned])]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in (1, 3) or not all(0 < number < math.inf for number in numbers):
        raise ValueError(f"it returned {returned!r}: return a positive time_ns, or (time_ns, low_ns, high_ns)")
    if numbers[1:] != sorted(numbers[1:]):
        raise ValueError(f"it returned {returned!r}, whose low_ns is above its high_ns")
    return dict(zip(TIMES, numbers, strict=False))
