#!/usr/bin/env python3
"""Times the whole of `foresight diagnose` on two cores, checks its answers, and prints Markdown.

The job is synthetic: 20 iterations of 10 kernels on each rank, with 2% of noise, and one rank in a thousand
taking half as long again. It is run as CSV, as Chrome traces, and as traces with every fifth kernel a collective,
at --ranks and at a tenth of that, and needs 30 kB of TMPDIR for each rank.
With --kineto, real PyTorch traces are timed too, as they are and copied to 64 ranks; with --hta, so is
HolisticTraceAnalysis's loading of the same files. Each figure is the median of three runs.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ITERATIONS, KERNELS = 20, 10
# Ranks take their times from a pool, since drawing 20 million would take longer than the benchmark.
POOL = 1000
SLOW = 777
TRANSFER_NS = 300_000
COPIES = 64
RUNS = 3
LOAD_WITH_HTA = """
import os, sys, time
from hta.trace_analysis import TraceAnalysis
start, cpu_s = time.perf_counter(), sum(os.times()[:4])
analysis = TraceAnalysis(trace_dir=sys.argv[1])
print(len(analysis.t.traces), time.perf_counter() - start, sum(os.times()[:4]) - cpu_s)
"""


class Event(NamedTuple):
    iteration: int
    kernel: str
    start_ns: int
    duration_ns: int


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: int
    output: str


def run(*command: str | Path) -> Run:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out, stderr=log).pid, 0)
        wall_s = time.perf_counter() - start
        out.seek(0)
        log.seek(0)
        if status != 0:
            sys.exit(f"{command[0]} failed: {log.read()}")
        return Run(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10, out.read())


def diagnose(foresight: str, path: Path) -> Run:
    return sorted(run(foresight, "diagnose", path, "--format", "json") for _ in range(RUNS))[RUNS // 2]


def pool(has_collectives: bool) -> tuple[list[list[Event]], float]:
    """Each rank's events, and what balance would save. Ranks wait in the collectives, or else after every kernel."""
    draw = random.Random(1)
    ranks: list[list[Event]] = [[] for _ in range(POOL)]
    now_ns, balanced_ns = [0] * POOL, 0.0
    for iteration in range(ITERATIONS):
        for kernel in range(KERNELS):
            if has_collectives and kernel % 5 == 4:
                end_ns = max(now_ns) + TRANSFER_NS
                name, durations_ns = "ncclDevKernel_AllReduce", [end_ns - start_ns for start_ns in now_ns]
                balanced_ns += TRANSFER_NS
            else:
                factors = [draw.uniform(0.98, 1.02) * (1.5 if rank == SLOW else 1) for rank in range(POOL)]
                name, durations_ns = f"kernel_{kernel}", [round(200_000 * (kernel + 1) * by) for by in factors]
                balanced_ns += statistics.fmean(durations_ns)
            for rank, duration_ns in enumerate(durations_ns):
                ranks[rank].append(Event(iteration, name, now_ns[rank], duration_ns))
                now_ns[rank] += duration_ns
            if not has_collectives:
                now_ns = [max(now_ns)] * POOL
    return ranks, 1 - balanced_ns / max(now_ns)


def write_csv(path: Path, job: list[list[Event]], ranks: int) -> None:
    texts = ["".join("@,{},{},{},{}\n".format(*event) for event in events) for events in job]
    with path.open("w") as file:
        file.write("rank,iteration,kernel,start_ns,duration_ns\n")
        file.writelines(texts[rank % POOL].replace("@", str(rank)) for rank in range(ranks))


def write_traces(folder: Path, job: list[list[Event]], ranks: int) -> None:
    def entry(event: Event) -> dict[str, object]:
        times = {"ts": event.start_ns / 1e3, "dur": event.duration_ns / 1e3, "args": {"step": event.iteration}}
        return {"ph": "X", "cat": "kernel", "name": event.kernel, "pid": 0, "tid": 7} | times

    folder.mkdir()
    lists = [json.dumps([entry(event) for event in events]) for events in job]
    for rank in range(ranks):
        info = json.dumps({"rank": rank, "world_size": ranks})
        (folder / f"rank-{rank}.json").write_text(f'{{"distributedInfo": {info}, "traceEvents": {lists[rank % POOL]}}}')


def synthetic(foresight: str, most: int) -> None:
    forms: dict[str, tuple[Callable[[Path, list[list[Event]], int], None], bool]] = {
        "one CSV file": (write_csv, False),
        "a Chrome trace for each rank": (write_traces, False),
        "the same, a fifth of it collectives": (write_traces, True),
    }
    print("| Synthetic input | Ranks | Size | Wall time | CPU time | Peak memory |\n|---|--:|--:|--:|--:|--:|")
    for form, (write, has_collectives) in forms.items():
        job, saving = pool(has_collectives)
        for ranks in most // 10, most:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "job")
                write(path, job, ranks)
                os.sync()
                size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
                cost = diagnose(foresight, path)
            found = json.loads(cost.output)
            answer = found["ranks"], sorted(found["outlier_ranks"]), round(found["saving_fraction"] - saving, 3)
            if answer != (ranks, list(range(SLOW, ranks, POOL)), 0):
                sys.exit(f"{form}: wrong ranks, outliers or error of the saving: {answer}")
            figures = f"{size / 1e6:.0f} MB | {cost.wall_s:.2f} s | {cost.cpu_s:.2f} s | {cost.peak_mib} MiB"
            print(f"| {form} | {ranks:,} | {figures} |", flush=True)


def kineto(foresight: str, traces: Path, hta: str | None) -> None:
    print("\n| PyTorch traces: wall, CPU | Ranks | `diagnose`, whole | HTA, loading alone | Ratio |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        files = sorted(traces.glob("*.json*"))
        for rank in range(COPIES):
            file = files[rank % len(files)]
            trace = json.loads(gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes())
            trace["distributedInfo"] |= {"rank": rank, "world_size": COPIES}
            Path(folder, f"rank-{rank}.json.gz").write_bytes(gzip.compress(json.dumps(trace).encode(), 6))
        for what, path in [("as recorded", traces), ("copied", Path(folder))]:
            ours = diagnose(foresight, path)
            ranks = json.loads(ours.output)["ranks"]
            theirs = " | "
            if hta:
                loads = [run(hta, "-c", LOAD_WITH_HTA, path).output.split()[-3:] for _ in range(RUNS)]
                if int(loads[0][0]) != ranks:
                    sys.exit(f"HolisticTraceAnalysis loaded {loads[0][0]} ranks, and foresight {ranks}")
                wall_s, cpu_s = sorted((float(wall), float(cpu)) for _, wall, cpu in loads)[RUNS // 2]
                theirs = f"{wall_s:.2f} s, {cpu_s:.2f} s | {wall_s / ours.wall_s:.0f}×, {cpu_s / ours.cpu_s:.0f}×"
            print(f"| {what} | {ranks} | {ours.wall_s:.3f} s, {ours.cpu_s:.3f} s | {theirs} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("foresight", help="a release build")
    parser.add_argument("--ranks", type=int, default=100_000, help="a multiple of 10,000; 0 for no synthetic job")
    parser.add_argument("--kineto", type=Path, metavar="FOLDER", help="PyTorch traces, one a rank")
    parser.add_argument("--hta", metavar="PYTHON", help="a Python that has HolisticTraceAnalysis")
    options = parser.parse_args()
    if options.ranks < 0 or options.ranks % (10 * POOL):
        parser.error("--ranks must be a multiple of 10,000")
    foresight = shutil.which(options.foresight) or parser.error(f"{options.foresight} is no program")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    if options.ranks:
        synthetic(foresight, options.ranks)
    if options.kineto:
        kineto(foresight, options.kineto, options.hta)


if __name__ == "__main__":
    main()
