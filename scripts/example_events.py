#!/usr/bin/env python3
"""An analysis of your own on exported events: the kernels whose time differs most between ranks. Needs pyarrow.

foresight diagnose traces/ --export events.arrow
scripts/example_events.py events.arrow
"""

import sys

import pyarrow as pa


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    events = pa.ipc.open_file(pa.memory_map(sys.argv[1])).read_all()
    if (events.schema.metadata or {}).get(b"foresight_events") != b"1":
        sys.exit(f"{sys.argv[1]} is not version 1 of foresight's events")

    by_rank = events.group_by(["kind", "kernel", "rank"]).aggregate([("duration_ns", "sum")])
    by_kernel = (
        by_rank.unify_dictionaries()
        .group_by(["kind", "kernel"])
        .aggregate([("duration_ns_sum", "max"), ("duration_ns_sum", "mean")])
    )
    excess_ns = {
        row["kernel"]: row["duration_ns_sum_max"] - row["duration_ns_sum_mean"]
        for row in by_kernel.to_pylist()
        if row["kind"] == "work"
    }
    print("slowest rank over the mean, ms\tkernel")
    for kernel, ns in sorted(excess_ns.items(), key=lambda item: -item[1])[:10]:
        print(f"{ns / 1e6:.3f}\t{kernel[:100]}")


if __name__ == "__main__":
    main()
