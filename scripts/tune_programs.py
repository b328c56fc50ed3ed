#!/usr/bin/env python3
"""Tunes the manual's ten programs on the attached card, and prints their times.

Usage: scripts/tune_programs.py BINARIES OUT

workloads/data/tuning/programs.csv has its rows for each card.
BINARIES holds the programs under the names below; docs/accuracy.md has their revisions. Each is tuned in OUT/NAME, and
its codelets are then profiled into OUT/NAME/profile.gz. A program that OUT has already is only read.
FORESIGHT  the program [foresight]
"""

import csv
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

FORESIGHT = os.environ.get("FORESIGHT", "foresight")
FLAGS = ["--runs", "3", "--search-time", "6", "--time-limit", "4", "--format", "json"]
NUMBER = r"([-+.,\de]+)"


class Program(NamedTuple):
    command: str
    #: What its own timer shows, in seconds.
    own_s: Callable[[str], float]
    #: Matches the results that it prints.
    result: str


def numbers(label: str, text: str) -> list[float]:
    return [float(number.replace(",", "")) for number in re.findall(label + NUMBER, text)]


def total(label: str, times: float = 1) -> Callable[[str], float]:
    return lambda text: times * sum(numbers(label, text))


def lookups(count: float) -> Callable[[str], float]:
    return lambda text: count / numbers("Lookups/s: *", text)[-1]


PROGRAMS = {
    "che": Program("mkdir -p out && ./che-cuda 1200 && cat out/*", total(r"iterations\) = "), r"(?m)^\d+,.*"),
    "reaction": Program("./reaction-omp 1200", total("execution time: *"), "M(?:in|ax) =.*"),
    # It prints this line only if its assertions hold.
    "su3": Program("./su3-cuda -i 1500 -l 32 -t 128 -v 3 -w 1", total("execution time = "), "Total allocation.*"),
    "vmc": Program("./vmc-omp 290", total("time of kernels: ", 290), "<r.*|acceptance.*"),
    "heat": Program("./heat-cuda 4096 7000", total(r"Solve time \(s\): "), r"Error \(L2.*"),
    "damage": Program("./damage-omp 50000000 830", total("execution time ", 830), "PASS|FAIL"),
    "minisweep": Program("./minisweep-cuda --niterations 37", total("kernel time: "), r"Normsq.*verify: \w+"),
    "rsbench": Program("./rsbench-omp -s large -m event", lookups(10.2e6), "Verification checksum.*"),
    "xsbench": Program(
        "./xsbench-omp -s small -m event -l 2000000 -r 400", lookups(400 * 2e6), "Verification checksum.*"
    ),
    # Its elapsed time has only two digits, so this is the time for each zone and step.
    "lulesh": Program(
        "./lulesh-cuda -s 90 -i 1500", total("Grind time.*?= *", 90**3 * 1500 / 1e6), "Final Origin.*|.*Diff .*"
    ),
}


def run(words: list[str], folder: Path, log: str) -> float:
    """Gives its seconds, and keeps each line of its standard error with the second at which it came."""
    start = time.monotonic()
    with (
        (folder / f"{log}.out").open("w") as out,
        (folder / f"{log}.err").open("w") as err,
        subprocess.Popen(
            words, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=subprocess.PIPE, text=True, errors="replace"
        ) as process,
    ):
        for line in process.stderr or []:
            err.write(f"{time.monotonic() - start:6.2f} {line}")
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed: see {err.name}")
    return time.monotonic() - start


def tune(name: str, binaries: Path, folder: Path) -> None:
    command = PROGRAMS[name].command
    found = list(binaries.resolve().glob(f"{name}-*"))
    if not found:
        sys.exit(f"{binaries} lacks the program of `{command}`")
    folder.mkdir(parents=True, exist_ok=True)
    for binary in found:
        (folder / binary.name).unlink(missing_ok=True)
        (folder / binary.name).symlink_to(binary)
    if (folder / "tuning").exists():
        sys.exit(f"{folder} is half done, and resuming would not show the time to tune: remove it")
    words = ["sh", "-c", command] if "&&" in command else command.split()
    wall_s = run([FORESIGHT, "tune", *FLAGS, "--", *words], folder, "tune")
    (folder / "done.json").write_text(json.dumps({"wall_s": wall_s}))
    run([FORESIGHT, "profile", "--collector", "unitsight", "--out", "profile.gz", "tuning/codelets"], folder, "profile")


def row(name: str, folder: Path) -> dict[str, object]:
    program, tuning, said = PROGRAMS[name], folder / "tuning", (folder / "tune.err").read_text()
    survey = json.loads((tuning / "program.json").read_text())
    # Run 0 is traced.
    before, after = (
        [path.read_text() for path in sorted(tuning.glob(f"runs/{arm}-[1-9].out"))] for arm in ("original", "tuned")
    )
    walls = re.findall(r"run \d+ of \d+: ([\d.]+) s, and tuned ([\d.]+) s", said)
    if not after:
        before, walls = [(tuning / "runs" / "survey.out").read_text()], [(f"{survey['wall_s']:.3f}", "")]
    results = {tuple(re.findall(program.result, text)) for text in before + after}
    journal = [json.loads(line) for line in (tuning / "journal.jsonl").read_text().splitlines()[1:]]
    searched = (one["label"].split(": ", 1) for one in journal if " against " not in one["label"])
    candidates = Counter(codelet for codelet, what in searched if what.startswith("threads="))
    began, ended = (
        float(re.findall(rf"(?m)^ *([\d.]+) {step}", said)[0]) for step in ("recording$", r"\d+ new measurements")
    )
    return {
        "version": 1,
        "program": name,
        "language": "OpenMP" if "-omp" in program.command else "CUDA",
        "gpu": journal[0]["gpu"],
        "own_s": " ".join(f"{program.own_s(text):.4f}" for text in before),
        "tuned_own_s": " ".join(f"{program.own_s(text):.4f}" for text in after),
        "wall_s": " ".join(original for original, _ in walls),
        "tuned_wall_s": " ".join(tuned for _, tuned in walls),
        "same_result": str(len(results) == 1 and () not in results).lower() if after else "",
        "kernels_s": f"{survey['kernels_s']:.4f}",
        "candidates": candidates.total(),
        "most_candidates_of_a_kernel": max(candidates.values()),
        "record_and_search_s": f"{ended - began:.2f}",
        "command_s": f"{json.loads((folder / 'done.json').read_text())['wall_s']:.2f}",
    }


def main(binaries: str, out: str) -> None:
    os.environ["OMP_TARGET_OFFLOAD"] = "mandatory"
    for name in PROGRAMS:
        if not Path(out, name, "done.json").exists():
            print(f"tuning {name}", file=sys.stderr)
            tune(name, Path(binaries), Path(out, name))
    rows = [row(name, Path(out, name)) for name in PROGRAMS]
    writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
