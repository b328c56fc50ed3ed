"""Turns what `record.py` recorded into the embedded runs, and prints the rows of inference/times.csv.

embed.py OUT SOURCE_FOLDER [FOLDER...]

Each folder is that of `record.py times`. The first is the source card's, and also holds the
`*.profile.gz` of `record.py once`. OUT is workloads/data/inference/runs. FORESIGHT names the program [foresight].
"""

import csv
import gzip
import json
import lzma
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

GPUS = {"NVIDIA H100 80GB HBM3": "h100", "NVIDIA H200": "h200"}
PARTS = ["prefill", "decode", "products", "attention", "norms", "other", "copies", "gaps", "host"]
OPERATIONS = {"kernel", "gpu_memcpy", "gpu_memset"}
CALLS = {"cuda_runtime", "cuda_driver"}
ARGUMENTS = ["correlation", "stream", "grid", "block"]
# Enough of a template's name to tell its function and its class.
NAME_LENGTH = 80


def foresight(*arguments: object) -> bytes:
    command = [os.environ.get("FORESIGHT", "foresight"), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def short(name: str) -> str:
    return name[:NAME_LENGTH] if "<" in name[:NAME_LENGTH] else name


def compressed(text: bytes) -> bytes:
    return lzma.compress(text, filters=[{"id": lzma.FILTER_LZMA2, "preset": 6 | lzma.PRESET_EXTREME, "pb": 0}])


def slim(trace: Path, memory_bytes: int = 0) -> bytes:
    """What `predict --timeline` reads, with times counted from the first event, and the peak of memory."""
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    operations = [event for event in events if event.get("cat") in OPERATIONS]
    started = {event["args"]["correlation"] for event in operations}
    calls = [
        event
        for event in events
        if event.get("cat") in CALLS and (event["args"]["correlation"] in started or "Synchronize" in event["name"])
    ]
    origin_us = min(event["ts"] for event in calls)
    kept = [
        {"ph": "X", "cat": event["cat"], "name": short(event["name"])}
        | {"args": {key: event["args"][key] for key in ARGUMENTS if key in event["args"]}}
        | {"dur": round(event["dur"], 1), "ts": round(event["ts"] - origin_us, 1)}
        for event in calls + operations
    ]
    kept.append({"ph": "i", "name": "[memory]", "ts": 0, "args": {"Device Type": 1, "Total Allocated": memory_bytes}})
    return json.dumps({"traceEvents": kept}, separators=(",", ":")).encode()


def parts_ns(trace: Path, profile: Path, source: str) -> dict[str, int]:
    """The time of each phase and class in a trace. On its profile's card, `predict` only takes out the tracing."""
    with tempfile.NamedTemporaryFile() as copy:
        Path(copy.name).write_bytes(slim(trace))
        options = ["--gpu", source, "--explain", "--format", "json"]
        rows = json.loads(foresight("predict", profile, "--timeline", copy.name, *options))
    sums = dict.fromkeys(PARTS, 0)
    for row in rows:
        if row["phase"] == "total" or row["part"] != "host":
            sums[row["part"] if row["phase"] == "total" else row["phase"]] += round(row["time_ns"])
    return sums


def embed_profiles(profiles: list[Path], jobs: set[str], out: Path) -> None:
    """Without each unit's values and the kernels' PTX, which are most of their size."""
    with tempfile.NamedTemporaryFile() as whole:
        foresight("import", *profiles, "--out", whole.name)
        header, *launches = map(json.loads, Path(whole.name).read_text().splitlines())
    launches = [launch for launch in launches if launch["workload"] in jobs]
    lines = [header | {"launches": len(launches)}, *launches]
    kept = ({key: value for key, value in line.items() if key not in ("units", "ptx")} for line in lines)
    out.write_bytes(compressed("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in kept).encode()))


def runs_in(folder: Path) -> dict[str, dict[str, Any]]:
    runs = map(json.loads, (folder / "times.jsonl").read_text().splitlines())
    return {run["run"]: run | {"time_ns": round(statistics.median(run["times_ns"]))} for run in runs}


def embed(out: Path, folders: list[Path]) -> None:
    profile = out / "source.profile.xz"
    jobs = {trace.name.removesuffix("-all.json.gz") for trace in folders[0].glob("*-all.json.gz")}
    embed_profiles(sorted(folders[0].glob("*.profile.gz")), jobs, profile)
    rows: list[dict[str, Any]] = []
    for folder in folders:
        for name, run in sorted(runs_in(folder).items()):
            job, sms = name.rsplit("-", 1)
            if job not in jobs:
                continue
            trace = folder / f"{name}.json.gz"
            if folder == folders[0] and sms == "all":
                (out / f"{job}.json.xz").write_bytes(compressed(slim(trace, run["memory_bytes"])))
            rows.append({"workload": job, "gpu": GPUS[run["card"]], "sm_count": "" if sms == "all" else sms})
            rows[-1]["total_ns"] = run["time_ns"]
            rows[-1] |= {f"{part}_ns": ns for part, ns in parts_ns(trace, profile, rows[0]["gpu"]).items()}
    with (out / "times.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def print_jobs(folder: Path) -> None:
    runs = runs_in(folder)
    for name, run in sorted(runs.items()):
        model, sizes, sms = name.rsplit("-", 2)
        batch, prompt, output = map(int, sizes.split("x"))
        if sms == "all" and output > 1:
            total_s, prefill_s = (one["time_ns"] / 1e9 for one in (run, runs[f"{model}-{batch}x{prompt}x1-all"]))
            job = f"{model.removesuffix('-fp8')},{GPUS[run['card']]},{batch},{prompt},{output}"
            times = f"{prefill_s:.5f},{(total_s - prefill_s) / (output - 1):.6f},{total_s:.5f}"
            print(f"vllm,{job},,{times},1,1,,{'fp8' if model.endswith('-fp8') else ''}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    embed(Path(sys.argv[1]), [Path(folder) for folder in sys.argv[2:]])
    for argument in sys.argv[2:]:
        print_jobs(Path(argument))
