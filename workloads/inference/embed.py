"""Turns what `record.py` recorded into the embedded runs.

embed.py OUT SOURCE_FOLDER [FOLDER...]

Each folder is that of `record.py times`. The first is the source card's, and also holds its
`*.profile.gz`. OUT is workloads/data/inference/runs. FORESIGHT names the program [foresight].
"""

import csv
import gzip
import json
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
CATEGORIES = OPERATIONS | {"cuda_runtime", "cuda_driver", "user_annotation"}
ARGUMENTS = ["correlation", "stream", "grid", "block"]


def foresight(*arguments: object) -> bytes:
    command = [os.environ.get("FORESIGHT", "foresight"), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def slim(trace: Path, out: Path, memory_bytes: int = 0) -> None:
    """Keeps what `predict --timeline` reads, with times counted from the first event, and adds the peak of memory."""
    events = [
        event
        for event in json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
        if event.get("cat") in CATEGORIES
    ]
    origin_us = min(event["ts"] for event in events)
    kept = [
        {key: event[key] for key in ("ph", "cat", "name", "dur")}
        | {"ts": round(event["ts"] - origin_us, 3)}
        | {"args": {key: event["args"][key] for key in ARGUMENTS if key in event.get("args", {})}}
        for event in events
    ]
    peak = {"Device Type": 1, "Total Allocated": memory_bytes}
    kept.append({"ph": "i", "name": "[memory]", "ts": 0, "args": peak})
    out.write_bytes(gzip.compress(json.dumps({"traceEvents": kept}, separators=(",", ":")).encode(), mtime=0))


def parts_ns(trace: Path, profile: Path) -> dict[str, int]:
    """The traced time of each phase and class, as `predict` itself tells them apart."""
    with tempfile.NamedTemporaryFile() as copy:
        slim(trace, Path(copy.name))
        options = ["--gpu", "h100", "--explain", "--format", "json"]
        rows = json.loads(foresight("predict", profile, "--timeline", copy.name, *options))
    sums = dict.fromkeys(PARTS, 0)
    for row in rows:
        if row["phase"] != "total" and row["part"] == "host":
            continue
        sums[row["part"] if row["phase"] == "total" else row["phase"]] += round(row["recorded_ns"])
    return sums


def embed(out: Path, folders: list[Path]) -> None:
    profile = out / "source.profile.gz"
    foresight("import", *sorted(folders[0].glob("*.profile.gz")), "--out", profile)
    profiled = {json.loads(line).get("workload") for line in gzip.decompress(profile.read_bytes()).splitlines()}
    rows: list[dict[str, Any]] = []
    for folder in folders:
        for run in map(json.loads, (folder / "times.jsonl").read_text().splitlines()):
            job, sms = run["run"].rsplit("-", 1)
            if job not in profiled:
                continue
            trace = folder / f"{run['run']}.json.gz"
            if folder == folders[0] and sms == "all":
                slim(trace, out / f"{job}.json.gz", run["memory_bytes"])
            rows.append(
                {"workload": job, "gpu": GPUS[run["card"]], "sm_count": "" if sms == "all" else sms}
                | {"total_ns": round(statistics.median(run["times_ns"]))}
                | {f"{part}_ns": ns for part, ns in parts_ns(trace, profile).items()}
            )
    with (out / "times.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    embed(Path(sys.argv[1]), [Path(folder) for folder in sys.argv[2:]])
