#!/usr/bin/env python3
"""Prints a times file, with counters, of the core set's launches on the attached card.

Usage: scripts/time_core_set.py GPU [TABLE] >workloads/data/times/core-GPU.csv

Nsight Compute takes them, from cold caches at free-running clocks, and ends each program after its launch.
FORESIGHT  the program [foresight]
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "workloads" / "data" / "traces" / "launches.csv"
METRICS = {
    "time_ns": "gpu__time_duration.sum",
    "l1_hit_percent": "l1tex__t_sector_hit_rate.pct",
    "l2_hit_percent": "lts__t_sector_hit_rate.pct",
    "dram_bytes": "dram__bytes.sum",
    "warp_instructions": "smsp__inst_executed.sum",
    "ipc": "sm__inst_executed.avg.per_cycle_elapsed",
    "occupancy_percent": "sm__warps_active.avg.pct_of_peak_sustained_active",
}
CARD = "device__attribute_display_name"


def measured(launch: dict[str, str]) -> dict[str, str]:
    with tempfile.NamedTemporaryFile("r") as log:
        command = ["ncu", "--clock-control", "none", "--launch-count", "1", "--kill", "yes", "--log-file", log.name]
        if launch["kernel"]:
            command += ["--kernel-name-base", "mangled", "--kernel-name", launch["kernel"]]
        elif not launch["launch"]:
            command += ["--profile-from-start", "off"]
        command += ["--csv", "--page", "raw", "--print-units", "base", "--metrics", ",".join([*METRICS.values(), CARD])]
        command += [os.environ.get("FORESIGHT", "foresight"), "run", f"{launch['set']}/{launch['workload']}"]
        # The program fails, since it is ended.
        subprocess.run(command, check=False, capture_output=True)
        rows = list(csv.DictReader(line for line in log if line.startswith('"')))
    if not rows:
        sys.exit(f"Nsight Compute gave no launch of {launch['workload']}: run {' '.join(command)}")
    row = {column: rows[-1][metric].replace(",", "") for column, metric in {**METRICS, "card": CARD}.items()}
    # Hits and requests are counted in different passes, so a launch with few of them can come to over 100%.
    return {column: "" if column.endswith("_percent") and float(cell) > 100 else cell for column, cell in row.items()}


def main(gpu: str, table: str | Path = TABLE) -> None:
    same = {"version": 1, "gpu": gpu, "clocks": "boost", "truth": "measured", "timer": "ncu", "origin": "core"}
    named = ["set", "workload", "kernel", "size"]
    out = csv.DictWriter(sys.stdout, [*same, *named, *METRICS, "card"], lineterminator="\n")
    out.writeheader()
    with open(table) as launches:
        for launch in csv.DictReader(launches):
            if launch["set"] not in ("micro", "suite"):
                out.writerow({**same, **{name: launch[name] for name in named}, **measured(launch)})
                sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
