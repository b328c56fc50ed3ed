"""Records the `inference` set on the attached card. A JOB is `BATCHxPROMPTxOUTPUT`.

record.py times FOLDER [JOB...]   end-to-end times and PyTorch traces, on the whole card and on SM partitions
record.py once [JOB...]           a prefill and a decode step of one layer, for `foresight profile` or ncu
record.py generate JOB [LAYERS]   one generation, as a user's program would run it

SMS lists the partitions that `times` runs on [all,80,48,112].
"""

import gzip
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from engine import Batch, Shape, Weights

JOBS = ["8x1024x32", "1x1024x32", "32x512x32", "1x4096x32", "64x64x32"]
# With no graph, a small batch waits for the host.
EAGER_JOB = "1x128x8"
SMS = os.environ.get("SMS", "all,80,48,112")
REPEATS = 3
LABEL = "FORESIGHT_LABEL"


@contextmanager
def label(job: str, phase: str) -> Iterator[None]:
    """Tells `foresight profile` the phase of the launches from here on."""
    os.environ[LABEL] = f"llama-{job}/{phase}"
    yield


def batch_of(weights: Weights, job: str) -> Batch:
    return Batch(weights, *map(int, job.split("x")))


def record(job: Callable[[], object], repeats: int, stem: Path) -> None:
    """Times the job with no profiler attached, then traces it."""
    times_ns = []
    torch.cuda.reset_peak_memory_stats()
    for _ in range(repeats):
        started_ns = time.perf_counter_ns()
        job()
        times_ns.append(time.perf_counter_ns() - started_ns)
    entry = {"run": stem.name, "card": torch.cuda.get_device_name(), "torch": torch.__version__, "times_ns": times_ns}
    entry["memory_bytes"] = torch.cuda.max_memory_allocated()
    with (stem.parent / "times.jsonl").open("a") as out:
        print(json.dumps(entry), file=out)
    with torch.profiler.profile() as profiler:
        job()
    trace = stem.with_suffix(".json")
    profiler.export_chrome_trace(str(trace))
    stem.with_suffix(".json.gz").write_bytes(gzip.compress(trace.read_bytes(), 4))
    trace.unlink()


def streams(partitions: str) -> Iterator[tuple[str, torch.cuda.Stream]]:
    """A stream for each of a list such as `all,32`."""
    sys.path.append(str(Path(__file__).resolve().parent.parent / "library"))
    from measure import partition_stream

    for sms in partitions.split(","):
        torch.cuda.synchronize()
        yield sms, torch.cuda.Stream() if sms == "all" else partition_stream(int(sms))


def times(folder: Path, jobs: list[str]) -> None:
    weights = Weights(Shape())
    for sms, stream in streams(SMS):
        with torch.cuda.stream(stream):
            for job in jobs:
                batch = batch_of(weights, job)
                record(
                    partial(batch.generate, batch.capture()),
                    REPEATS if sms == "all" else 1,
                    folder / f"llama-{job}-{sms}",
                )
            if sms == "all":
                batch = batch_of(weights, EAGER_JOB)
                batch.generate(batch.decode)
                record(partial(batch.generate, batch.decode), REPEATS, folder / f"llama-{EAGER_JOB}-all")
            stream.synchronize()


def once(jobs: list[str]) -> None:
    """Every layer launches the same kernels, and a profiler's replay copies all memory: so one layer."""
    os.environ[LABEL] = "-"
    weights = Weights(Shape(layers=1))
    for job in jobs:
        batch = batch_of(weights, job)
        batch.prefill()
        batch.decode()
        for phase, run in (("prefill", batch.prefill), ("decode", batch.decode)):
            torch.cuda.synchronize()
            torch.cuda.profiler.start()
            with label(job, phase):
                run()
            torch.cuda.synchronize()
            torch.cuda.profiler.stop()
            os.environ[LABEL] = "-"


def generate(job: str, layers: int) -> None:
    os.environ[LABEL] = "-"
    with torch.cuda.stream(torch.cuda.Stream()):
        batch = batch_of(Weights(Shape(layers=layers)), job)
        decode = batch.capture()
        started_ns = time.perf_counter_ns()
        batch.generate(decode, partial(label, job))
        print(f"{time.perf_counter_ns() - started_ns} ns, last tokens {batch.generated[-1].tolist()}")
        os.environ[LABEL] = "-"


if __name__ == "__main__":
    torch.manual_seed(0)
    match sys.argv[1:]:
        case ["times", folder, *jobs]:
            times(Path(folder), jobs or JOBS)
        case ["once", *jobs]:
            once(jobs or JOBS)
        case ["generate", job, *layers] if len(layers) <= 1:
            generate(job, int(layers[0]) if layers else Shape.layers)
        case _:
            sys.exit(__doc__)
