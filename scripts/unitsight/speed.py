"""Times `foresight profile` beside `ncu --set full` on the attached card, on the programs of steps.py.

UnitSight's time runs from the start of the step to the end of `foresight`, so it has the program's
exit and the decoding in it. ncu would take many minutes, so it profiles a sample of consecutive
launches: its time is their mean, without the first, times the number of distinct launches.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

JOBS = ["resnet50", "gpt2", "held"]
STEPS = [sys.executable, str(Path(__file__).with_name("steps.py"))]
# Past a step's first launches, which only prepare its inputs.
NCU_SKIP = 40


def lines(*command: str | Path) -> list[tuple[float, str]]:
    """Runs a command, and gives each line of its output with the time at which it came."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        return [(time.time(), line.rstrip()) for line in process.stdout or []]


def said(output: list[tuple[float, str]], key: str) -> float:
    for _, line in output:
        if line.startswith(key):
            return float(line.removeprefix(key))
    sys.exit("\n".join([*(line for _, line in output), f"the program did not print `{key}`"]))


def ncu_seconds(job: str, sample: int, folder: Path) -> float:
    """ncu's mean time for a launch."""
    ncu = ["ncu", "--set", "full", "--clock-control", "none", "--profile-from-start", "off", "--kill", "yes"]
    chosen = ["--launch-skip", str(NCU_SKIP), "--launch-count", str(sample + 1)]
    output = lines(*ncu, *chosen, "-f", "-o", folder / job, *STEPS, job)
    ends = [when for when, line in output if line.endswith(" passes")]
    if len(ends) != sample + 1:
        sys.exit("\n".join([*(line for _, line in output), "ncu did not profile the sample"]))
    return (ends[-1] - ends[0]) / sample


def measure(foresight: str, job: str, sample: int, folder: Path) -> None:
    profile = folder / f"{job}.profile"
    profile.unlink(missing_ok=True)
    plain = lines(*STEPS, job)
    loss, plain_seconds = said(plain, "next loss: "), time.time() - said(plain, "step starts: ")
    output = lines(foresight, "profile", "--collector", "unitsight", "--out", profile, "--", *STEPS, job)
    seconds = time.time() - said(output, "step starts: ")
    header, *launches = map(json.loads, profile.read_text().splitlines())
    held = max(launch["counters"]["profiler__replayer_bytes_mem_accessible.avg"] for launch in launches)
    collections = [launch["collection_ns"] / 1e6 for launch in launches]
    print(f"{job} on an {header['devices'][0]['name']}: {len(launches)} distinct launches, {held / 1e9:.1f} GB held")
    for _, line in output:
        if line.startswith("warning") or "one at a time" in line:
            print(f"  {line}")
    print(f"  next loss: {said(output, 'next loss: ')} profiled, {loss} not")
    print(f"  unprofiled: {plain_seconds:.1f} s")
    print(f"  foresight profile: {seconds:.1f} s, {seconds / len(launches) * 1e3:.0f} ms a launch")
    print(
        f"  collection alone: median {statistics.median(collections):.0f} ms, mean {statistics.mean(collections):.0f} ms"
    )
    probed = sum("probes" in launch for launch in launches)
    coded = sum("code" in launch for launch in launches)
    output = lines(foresight, "profile", "--no-probes", "--out", folder / f"{job}-no-probes.profile", "--", *STEPS, job)
    bare_seconds = time.time() - said(output, "step starts: ")
    print(f"  with --no-probes: {bare_seconds:.1f} s; probes of {probed} launches add {seconds / bare_seconds - 1:.0%}")
    print(f"  launches with their code: {coded}")
    if sample:
        each = ncu_seconds(job, sample, folder)
        print(
            f"  ncu --set full, from a sample of {sample}: {each * len(launches):.0f} s, {each * 1e3:.0f} ms a launch"
        )
        print(f"  ratio: {each * len(launches) / seconds:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("foresight")
    parser.add_argument("folder", type=Path, help="where the profiles are left")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--sample", type=int, default=8, help="launches that ncu is timed on; 0 leaves it out")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for job in arguments.jobs:
        measure(arguments.foresight, job, arguments.sample, arguments.folder)


if __name__ == "__main__":
    main()
