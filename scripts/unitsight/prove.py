"""Proves UnitSight on the attached card, and measures it beside Nsight Compute.

Usage: prove.py FORESIGHT FOLDER. It needs nvcc, ncu and compute capability 9.0 or later, leaves
the profiles in FOLDER, and exits with 1 if a check fails.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

Launch = dict[str, Any]
Check = tuple[str, bool, str]

XU = "smsp__inst_executed_pipe_xu"
# Kernels whose work does not depend on where their blocks land, and counters that they all move.
COMPARED_KERNELS = ["hot_slice", "fits_l2", "stream_in_place", "fma_bound"]
EXACT = ["smsp__inst_executed.sum", "launch__registers_per_thread", "launch__grid_size"]
BATCH_EXACT = [*EXACT, "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum", "launch__shared_mem_config_size"]
DURATION = "gpu__time_duration.sum"
# A case of replays.cu, or a shell command that runs some; how many launches it must give; and what
# `profile` must say beside its first line.
REPLAYS = [
    ("$0 changes", 26, ["CUDA_ERROR_INVALID_VALUE"]),
    ("$0 wanders", 5, []),
    ("$0 pinned", 6, ["2 of 6 launches were replayed one at a time"]),
    ("$0 threads", 21, []),
    ("$0 greedy", 5, []),
    ("$0 meets", 1, []),
    ("$0 graph", 6, []),
    ("$0 chain & $0 chain && wait $!", 16, []),
    ("$0 idles", 3, []),
    ("$0 aborts || true", 3, ["running it again"]),
    ("$0 faults || true", 3, ["running it again", "direct"]),
    ("$0-heap heap", 2, ["calls malloc"]),
]


def timed(*command: str | Path) -> float:
    """Runs a command, and gives the seconds that it took."""
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def captured(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, check=False, capture_output=True, text=True)


def read(profile: Path) -> tuple[dict[str, Any], dict[str, Launch]]:
    """A profile's first card, and each kernel's first launch."""
    header, *launches = map(json.loads, profile.read_text().splitlines())
    return header["devices"][0], {launch["kernel"].split("(")[0]: launch for launch in reversed(launches)}


def sm_checks(places: list[dict[str, int]], launches: dict[str, Launch]) -> Iterator[Check]:
    smids = [place["smid"] for place in places]
    units = launches["per_sm"]["units"]
    reads = [a - b for a, b in zip(units["l1tex__t_sectors"], units["sm__ctas_launched"], strict=True)]
    expected = [1000 * (smid % 7 + 1) for smid in smids]
    yield "sectors on each SM", reads == expected, f"{len(reads)} SMs"
    executed = launches["per_sub_partition"]["units"][XU]
    expected = [1000 * (part + 1) + smid for smid in smids for part in range(4)]
    yield "instructions on each sub-partition", executed == expected, f"{len(executed)} of them"


def hot_unit_check(what: str, values: list[float]) -> Check:
    *_, second, first = sorted(values)
    return what, first > 100 * second, f"of {len(values)}, one has {first:.0f} and the next {second:.0f}"


def cluster_check(places: list[dict[str, int]], clusters: Path) -> Check:
    gpc = {place["smid"]: place["gpc"] for place in places}
    lines = clusters.read_text().splitlines()
    split = sum(len({gpc[int(smid)] for smid in line.split()}) > 1 for line in lines)
    return "each cluster lies in one GPC", split == 0, f"{split} of {len(lines)} are split"


def is_as_long(a: dict[str, float], b: dict[str, float]) -> bool:
    return abs(a[DURATION] - b[DURATION]) < max(0.03 * b[DURATION], 1000)


def durations(a: dict[str, float], b: dict[str, float]) -> str:
    return f"{a[DURATION]:.0f} and {b[DURATION]:.0f} ns"


def ncu_checks(ours: dict[str, Launch], theirs: dict[str, Launch]) -> Iterator[Check]:
    for kernel in COMPARED_KERNELS:
        a, b = ours[kernel]["counters"], theirs[kernel]["counters"]
        agrees = is_as_long(a, b) and all(a[name] == b[name] for name in EXACT)
        yield f"{kernel} agrees with ncu", agrees, durations(a, b)


def batch_checks(batched: dict[str, Launch], alone: dict[str, Launch]) -> Iterator[Check]:
    """A launch that waits must give what it does when it is replayed at once."""
    for kernel in COMPARED_KERNELS:
        a, b = batched[kernel]["counters"], alone[kernel]["counters"]
        agrees = a.keys() == b.keys() and all(a[name] == b[name] for name in BATCH_EXACT)
        yield f"{kernel} agrees with --batch 1", agrees and is_as_long(a, b), durations(a, b)


def probe_checks(card: dict[str, Any], launches: dict[str, Launch], how: str) -> Iterator[Check]:
    """Arithmetic takes as much longer as it has fewer SMs, and a stream misses as often in any cache."""
    launch = launches["fma_bound"]
    probe = next(probe for probe in launch["probes"] if "sm_count" in probe)
    share = probe["time_ns"] / launch["counters"][DURATION] / (card["sm_count"] / probe["sm_count"])
    yield f"fma_bound slows down on fewer SMs, {how}", 0.85 < share < 1.05, f"by {share:.0%} of their ratio"
    launch = launches["stream_in_place"]
    read = [probe["dram_read_bytes"] for probe in launch["probes"] if "dram_read_bytes" in probe]
    shares = [round(one / launch["counters"]["dram__bytes_read.sum"], 2) for one in read]
    yield f"three smaller caches leave a stream as it is, {how}", shares == [1, 1, 1], f"{shares} of its reads"
    code = launch["code"][0]
    yield f"its code is kept, {how}", code["mix"]["global"] > 0 and ".entry" in launch["ptx"], str(code)


def replay_checks(foresight: str, folder: Path) -> Iterator[Check]:
    """Each launch of replays.cu must execute as many instructions as its label says."""
    program, profile = folder / "replays", folder / "replays.profile"
    nvcc = ["nvcc", "-O3", "-arch=native", str(Path(__file__).with_name("replays.cu")), "-o"]
    timed(*nvcc, program)
    timed(*nvcc, f"{program}-heap", "-DHEAP")
    tool = [foresight, "profile", "--collector", "unitsight", "--metrics", f"{XU}.sum", "--timeout", "20"]
    for command, count, said in REPLAYS:
        profile.unlink(missing_ok=True)
        run = captured(*tool, "--out", profile, "--", "sh", "-c", command, program)
        launches = [json.loads(line) for line in profile.read_text().splitlines()[1:]] if profile.exists() else []
        wrong = sum(launch["size"] not in ("any", f"{launch['counters'][XU + '.sum']:.0f}") for launch in launches)
        lines = re.findall("^warning|at a time|running it again", run.stderr, re.MULTILINE)
        has_said = len(lines) == len(said) and all(words in run.stderr for words in said)
        passed = (run.returncode, len(launches), wrong) == (0, count, 0) and has_said
        detail = f"{len(launches)} launches, {wrong} wrong" + ("" if passed else f"\n{run.stderr}")
        yield command.replace("$0", program.name), passed, detail
    with tempfile.TemporaryDirectory() as codelets:
        run = captured(foresight, "record", "--out", codelets, "--", f"{program}-heap", "heap")
    yield "record leaves a graph's heap whole", run.returncode == 0, run.stderr if run.returncode else "malloc works"


def checks(folder: Path) -> Iterator[Check]:
    card, launches = read(folder / "unitsight.profile")
    yield from sm_checks(card["sm_places"], launches)
    atomics = launches["hot_slice"]["units"]["lts__d_atomic_input_cycles_active"]
    yield hot_unit_check("one L2 slice is hot", atomics)
    reads = launches["hot_channel"]["units"]["dram__sectors_read"]
    yield hot_unit_check("one DRAM channel is hot", reads)
    yield cluster_check(card["sm_places"], folder / "clusters.txt")
    cold = launches["fits_l2"]["counters"]
    read_share = cold["dram__bytes_read.sum"] / (8 << 20)
    written_share = cold["dram__bytes_write.sum"] / (8 << 20)
    is_cold = read_share >= 1 and written_share < 0.01
    yield "L2 starts cold and clean", is_cold, f"read {read_share:.1%}, wrote {written_share:.1%}"
    yield from batch_checks(launches, read(folder / "alone.profile")[1])
    yield from probe_checks(card, launches, "in a batch")
    yield from probe_checks(*read(folder / "alone.profile"), "alone")
    yield from ncu_checks(launches, read(folder / "ncu.profile")[1])


def collect(foresight: str, folder: Path) -> None:
    """Profiles the kernels with both tools, and prints what that cost."""
    program, clusters = folder / "known_work", folder / "clusters.txt"
    # `native` alone leaves no PTX in the program.
    targets = ["-arch=native", "-gencode=arch=compute_90,code=compute_90"]
    timed("nvcc", "-O3", *targets, Path(__file__).with_name("known_work.cu"), "-o", program)
    profile = folder / "unitsight.profile"
    ours = ["profile", "--collector", "unitsight", "--metrics", XU, "--out"]
    ncu = ["ncu", "--set", "full", "--clock-control", "none", "-f", "-o", str(folder / "full")]
    once = ["--filter-mode", "per-launch-config", "--launch-count", "1"]
    seconds = {
        "unprofiled": timed(program, clusters),
        "foresight profile": timed(foresight, *ours, profile, "--", program, clusters),
        "with --batch 1": timed(foresight, *ours, folder / "alone.profile", "--batch=1", "--", program, clusters),
        "ncu --set full": timed(*ncu, *once, program, clusters),
    }
    timed(foresight, "import", folder / "full.ncu-rep", "--out", folder / "ncu.profile")
    launches = read(profile)[1].values()
    for tool, taken in seconds.items():
        print(f"{tool}: {taken:.2f} s for {len(launches)} distinct launches")
    median = statistics.median(launch["collection_ns"] for launch in launches)
    print(f"median collection: {median / 1e6:.0f} ms a launch")


def main() -> int:
    if len(sys.argv) != 3:
        print(__doc__, file=sys.stderr)
        return 2
    folder = Path(sys.argv[2]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    collect(sys.argv[1], folder)
    status = 0
    for what, passed, detail in chain(checks(folder), replay_checks(sys.argv[1], folder)):
        print(f"{'ok  ' if passed else 'FAIL'} {what}: {detail}", flush=True)
        status |= not passed
    return status


if __name__ == "__main__":
    sys.exit(main())
