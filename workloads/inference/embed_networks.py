"""Turns what `networks.py times` recorded into the timelines and times of the set `networks`.

embed_networks.py DATA FOLDER

DATA is workloads/data. The profile of `networks.py once` goes in its profiles/networks.
"""

import csv
import gzip
import json
import statistics
import sys
from pathlib import Path

from embed import GPUS, slim

COLUMNS = "version,set,workload,kernel,size,gpu,config,clocks,truth,match,time_ns,timer,origin,card,toolkit"


def embed(data: Path, folder: Path) -> None:
    runs = [json.loads(line) for line in (folder / "times.jsonl").read_text().splitlines()]
    gpu, timelines = GPUS[runs[0]["card"]], data / "timelines" / "networks"
    timelines.mkdir(parents=True, exist_ok=True)
    with (data / "times" / f"networks-{gpu}.csv").open("w") as file:
        out = csv.writer(file, lineterminator="\n")
        out.writerow(COLUMNS.split(","))
        for run in runs:
            name, sms = run["run"].rsplit("-", 1)
            if sms == "all":
                trace = slim(folder / f"{run['run']}.json.gz", run["memory_bytes"])
                (timelines / f"{name}.json.gz").write_bytes(gzip.compress(trace, mtime=0))
            config, truth = ("", "measured") if sms == "all" else (f"sm_count={sms}", "partition")
            key = [1, "networks", name, "*", "step", gpu, config, "boost", truth, "kernel"]
            how = ["host", "networks", run["card"], f"PyTorch {run['torch']}"]
            out.writerow([*key, round(statistics.median(run["times_ns"])), *how])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    embed(Path(sys.argv[1]), Path(sys.argv[2]))
