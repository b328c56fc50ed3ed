"""Measures the set `library` or `unseen` on the attached card.

    measure.py times SET OUT.json   every kernel's time, on the whole card, on SM partitions and with a smaller L2
    measure.py once SET [SMS]       each case once, labelled for `foresight profile` and in an NVTX range

SMS in the environment lists the partitions that `times` runs on [16,32,48,64,80,112].
A case that hangs ends `times` with status 1. Run again, it goes on after that case.
"""

import faulthandler
import json
import os
import statistics
import sys
import tempfile
import traceback
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from cases import MI, SETS, Call
from cuda.bindings import driver

L2_SHARES = (3 / 4, 1 / 2)
REPEATS = 7
# A grid whose blocks wait for each other never ends on too few SMs.
CASE_LIMIT_S = 15


def checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(status)
    return values[0] if values else None


def partition_stream(sm_count: int) -> torch.cuda.Stream:
    """A stream whose kernels run on exactly `sm_count` SMs, through a green context."""
    device = checked(driver.cuDeviceGet(torch.cuda.current_device()))
    card = checked(driver.cuDeviceGetDevResource(device, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM))
    group = checked(driver.cuDevSmResourceSplitByCount(1, card, 0, sm_count))[0]
    if group.sm.smCount != sm_count:
        raise RuntimeError(f"asked for {sm_count} SMs and got {group.sm.smCount}")
    description = checked(driver.cuDevResourceGenerateDesc([group], 1))
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    context = checked(driver.cuGreenCtxCreate(description, device, flags))
    stream = checked(driver.cuGreenCtxStreamCreate(context, driver.CUstream_flags.CU_STREAM_NON_BLOCKING, 0))
    return torch.cuda.ExternalStream(int(stream))


def persisting_stream(filler: torch.Tensor) -> torch.cuda.Stream:
    """A stream in which reading `filler` takes up the part of L2 that is set aside."""
    value = driver.CUstreamAttrValue()
    window = value.accessPolicyWindow
    window.base_ptr, window.num_bytes, window.hitRatio = filler.data_ptr(), filler.nbytes, 1.0
    window.hitProp = driver.CUaccessProperty.CU_ACCESS_PROPERTY_PERSISTING
    stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
    checked(
        driver.cuStreamSetAttribute(stream, driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, value)
    )
    return torch.cuda.ExternalStream(int(stream))


class Machines:
    """The whole card and its parts, each under the `config` of its times."""

    def __init__(self) -> None:
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        self.junk, self.filler = (torch.zeros(mib * MI, dtype=torch.bool, device="cuda") for mib in (256, 64))
        self.filling = persisting_stream(self.filler)
        whole = torch.cuda.Stream()
        # Each with the bytes of L2 that it goes without.
        self.parts = {"": (whole, 0)}
        for count in map(int, filter(None, os.environ.get("SMS", "16,32,48,64,80,112").split(","))):
            if count < card.multi_processor_count:
                self.parts[f"sm_count={count}"] = partition_stream(count), 0
        for share in L2_SHARES:
            self.parts[f"l2_mib={share * card.L2_cache_size / MI:g}"] = whole, int((1 - share) * card.L2_cache_size)

    def run(self, call: Call, stream: torch.cuda.Stream, aside_bytes: int) -> None:
        """REPEATS calls, each from a flushed L2."""
        limit = driver.CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE
        usual_bytes = checked(driver.cuCtxGetLimit(limit))
        if aside_bytes:
            checked(driver.cuCtxSetLimit(limit, aside_bytes))
            if checked(driver.cuCtxGetLimit(limit)) != aside_bytes:
                raise RuntimeError(f"the card cannot set {aside_bytes} bytes of L2 aside")
        for _ in range(REPEATS):
            if aside_bytes:
                with torch.cuda.stream(self.filling):
                    self.filler.any()
                self.filling.synchronize()
            # Reading leaves L2 full of clean lines; writing would leave work for the kernel.
            self.junk.any()
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                call()
            stream.synchronize()
        if aside_bytes:
            checked(driver.cuCtxResetPersistingL2Cache())
            checked(driver.cuCtxSetLimit(limit, usual_bytes))


def kernel_events(call: Call, machines: Machines) -> list[list[dict[str, Any]]]:
    """The kernels of each of REPEATS calls on each machine."""
    for stream, _ in machines.parts.values():
        with torch.cuda.stream(stream):
            call()
        stream.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for part in machines.parts.values():
            machines.run(call, *part)
    with tempfile.NamedTemporaryFile(suffix=".json") as trace:
        profiler.export_chrome_trace(trace.name)
        events = json.loads(Path(trace.name).read_text())["traceEvents"]
    calls: list[list[dict[str, Any]]] = []
    kernels = sorted((e for e in events if e.get("cat") == "kernel"), key=lambda e: e["ts"])
    for event in kernels:
        # The first kernel is the flush's, which no case launches.
        if event["name"] == kernels[0]["name"]:
            calls.append([])
        else:
            calls[-1].append(event)
    calls = [kernels for kernels in calls if kernels]
    if len(calls) != len(machines.parts) * REPEATS:
        raise RuntimeError(f"the trace holds {len(calls)} calls")
    return calls


def summarise(calls: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Each kernel of one call, with its median time over the repeats."""
    times_ns = defaultdict(list)
    for kernels in calls:
        for position, event in enumerate(kernels):
            times_ns[position].append(event["dur"] * 1e3)
    return [
        {
            "kernel": event["name"],
            "grid": event["args"]["grid"],
            "block": event["args"]["block"],
            "time_ns": statistics.median(times_ns[position]),
            "samples_ns": times_ns[position],
        }
        for position, event in enumerate(calls[0])
    ]


def times(name_of_set: str, out: Path) -> None:
    machines = Machines()
    cases: dict[str, Any] = json.loads(out.read_text())["cases"] if out.exists() else {}

    def save() -> None:
        out.write_text(json.dumps({"card": torch.cuda.get_device_name(), "torch": torch.__version__, "cases": cases}))

    for name, build in SETS[name_of_set].items():
        if name in cases:
            continue
        cases[name] = {}
        save()
        faulthandler.dump_traceback_later(CASE_LIMIT_S, exit=True)
        try:
            call = build()
            torch.cuda.synchronize()
            calls = kernel_events(call, machines)
        except RuntimeError:
            print(f"{name} failed: {traceback.format_exc()}", file=sys.stderr)
            continue
        each = (summarise(calls[first : first + REPEATS]) for first in range(0, len(calls), REPEATS))
        cases[name] = dict(zip(machines.parts, each, strict=True))
        torch.cuda.empty_cache()
    faulthandler.cancel_dump_traceback_later()
    save()


def once(name_of_set: str, sm_count: int | None = None) -> None:
    os.environ["FORESIGHT_LABEL"] = "-"
    torch.cuda.synchronize()
    stream = partition_stream(sm_count) if sm_count else torch.cuda.current_stream()
    for name, build in SETS[name_of_set].items():
        os.environ["FORESIGHT_LABEL"] = "-"
        try:
            call = build()
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                call()
                os.environ["FORESIGHT_LABEL"] = f"{name}/full"
                with torch.cuda.nvtx.range(name), torch.cuda.profiler.profile():
                    call()
                    stream.synchronize()
        except RuntimeError:
            print(f"{name} failed: {traceback.format_exc()}", file=sys.stderr)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    torch.manual_seed(0)
    match sys.argv[1:]:
        case ["times", name, path] if name in SETS:
            times(name, Path(path))
        case ["once", name, *sms] if name in SETS and len(sms) <= 1:
            once(name, *map(int, sms))
        case _:
            sys.exit(__doc__)
