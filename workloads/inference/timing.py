"""Times and traces whole runs, on the whole card and on SM partitions."""

import gc
import gzip
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

Job = Callable[[], object]
LABEL = "FORESIGHT_LABEL"


def wall_ns(job: Job) -> int:
    """The waits mark the job's two ends in a trace."""
    torch.cuda.current_stream().synchronize()
    started_ns = time.perf_counter_ns()
    job()
    torch.cuda.current_stream().synchronize()
    return time.perf_counter_ns() - started_ns


def measure(job: Job, repeats: int, stem: Path) -> None:
    """Adds the job's times, with no profiler attached, to times.jsonl."""
    torch.cuda.reset_peak_memory_stats()
    entry = {"run": stem.name, "card": torch.cuda.get_device_name(), "torch": torch.__version__}
    entry["times_ns"] = [wall_ns(job) for _ in range(repeats)]
    entry["memory_bytes"] = torch.cuda.max_memory_allocated()
    with (stem.parent / "times.jsonl").open("a") as out:
        print(json.dumps(entry), file=out)


def trace(job: Job, stem: Path) -> None:
    """Only CUDA's calls are traced, since tracing PyTorch's operators slows the host more."""
    # Freeing an earlier trace would stop the host for a tenth of a second.
    gc.collect()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        wall_ns(job)
    plain = Path(f"{stem}.json")
    profiler.export_chrome_trace(str(plain))
    Path(f"{plain}.gz").write_bytes(gzip.compress(plain.read_bytes(), 4))
    plain.unlink()


def streams(partitions: str) -> Iterator[tuple[str, torch.cuda.Stream]]:
    """A stream for each of a list such as `all,32`."""
    sys.path.append(str(Path(__file__).resolve().parent.parent / "library"))
    from measure import partition_stream

    for sms in filter(None, partitions.split(",")):
        torch.cuda.synchronize()
        yield sms, torch.cuda.Stream() if sms == "all" else partition_stream(int(sms))
