#!/usr/bin/env python3
"""Puts a recording's times and profiles in workloads/data, the profiles made small enough to embed.

Usage: scripts/embed_recording.py FOLDER

FOLDER has times/NAME.csv and profiles/SET/SOURCE[.TAG].profile.gz, as scripts/record.sh writes them.
"""

import gzip
import json
import shutil
import sys
from pathlib import Path

DATA = Path(__file__).resolve().parent.parent / "workloads" / "data"
# Per-unit counters make most of a profile's size. These sets are enough to show what they add.
SETS_WITH_UNITS = {"suite", "library"}
# Far finer than two runs agree. Counts stay exact.
DIGITS = 7


def rounded(text: str) -> float:
    value = float(text)
    return value if value.is_integer() else float(f"{value:.{DIGITS}g}")


def slim(profile: Path, keeps_units: bool) -> bytes:
    header, *launches = gzip.decompress(profile.read_bytes()).decode().splitlines()
    lines = [header]
    for line in launches:
        launch = json.loads(line, parse_float=rounded)
        # `validate` compiles none, and it is the source of other people's kernels.
        launch.pop("ptx", None)
        if not keeps_units:
            launch.pop("units", None)
        lines.append(json.dumps(launch, separators=(",", ":")))
    return gzip.compress("".join(f"{line}\n" for line in lines).encode(), mtime=0)


def embed(folder: Path) -> None:
    for times in folder.glob("times/*.csv"):
        shutil.copyfile(times, DATA / times.relative_to(folder))
    for profile in folder.glob("profiles/*/*.profile.gz"):
        is_tagged = profile.name.count(".") > 2
        target = DATA / profile.relative_to(folder)
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(slim(profile, profile.parent.name in SETS_WITH_UNITS and not is_tagged))


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "profiles").is_dir():
        sys.exit(__doc__)
    embed(Path(sys.argv[1]))
