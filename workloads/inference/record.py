"""Records vLLM on the attached card. MODEL is a name in data/inference/models, with `-fp8` after it for FP8.

record.py times MODEL FOLDER    end-to-end times and PyTorch traces, on the whole card and on SM partitions
record.py whole MODEL FOLDER    only the times on the whole card
record.py once MODEL            each job's prefill and first decode steps, for `foresight profile`

SMS lists the partitions that `times` runs on [96,64].
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import timing
import torch

DATA = Path(__file__).resolve().parent.parent / "data"
sys.path.append(str(DATA / "programs"))
import vllm_job

# Requests and their prompts' tokens. The prompts of each job make one pass.
JOBS = [(1, 3584), (4, 2048), (8, 1024), (16, 1024), (32, 512), (64, 128), (128, 128)]
PARTITION_JOBS = JOBS[::2]
OUTPUT = 32
REPEATS = 3
# Every layer launches the same kernels, but the first and the last are compiled apart.
PROFILED_LAYERS = 3

# The CUDA graphs of each of vLLM's wrappers.
Graphs = dict[Any, Any]


def start(model: str, **settings: Any) -> Any:
    """With vLLM's defaults, but CUDA graphs only for the jobs' batches."""
    name, batches = model.removesuffix("-fp8"), [batch for batch, _ in JOBS]
    folder = tempfile.mkdtemp()
    config = json.loads((DATA / "inference" / "models" / f"{name}.json").read_text())
    config["architectures"] = [config["model_type"].title().replace("_", "") + "ForCausalLM"]
    (Path(folder) / "config.json").write_text(json.dumps(config))
    return vllm_job.start(
        folder,
        max(vllm_job.cached_tokens(*job, OUTPUT) for job in JOBS),
        dtype="bfloat16",
        quantization=None if name == model else "fp8",
        max_model_len=4096,
        max_num_seqs=max(batches),
        compilation_config={"cudagraph_capture_sizes": batches},
        **settings,
    )


def jobs(llm: Any, model: str, sizes: list[tuple[int, int]], output: int) -> dict[str, timing.Job]:
    return {f"{model}-{batch}x{prompt}x{output}": vllm_job.job(llm, batch, prompt, output) for batch, prompt in sizes}


def warm_up(llm: Any, sizes: list[tuple[int, int]] = JOBS) -> None:
    for job in jobs(llm, "", sizes, 3).values():
        job()


def graphs_in_use() -> Graphs:
    from vllm.compilation.cuda_graph import CUDAGraphWrapper

    return {wrapper: wrapper.concrete_cudagraph_entries for wrapper in CUDAGraphWrapper._all_instances}


def use(graphs: Graphs) -> None:
    for wrapper, entries in graphs.items():
        wrapper.concrete_cudagraph_entries = entries


def capture(llm: Any, stream: torch.cuda.Stream) -> Graphs:
    """A graph runs on the SMs of the stream that it was captured on."""
    use({wrapper: {} for wrapper in graphs_in_use()})
    with patch("vllm.v1.worker.gpu_model_runner.graph_capture", lambda device: torch.cuda.stream(stream)):
        llm.collective_rpc(lambda worker: worker.model_runner.capture_model())
    return graphs_in_use()


def whole(model: str, folder: Path) -> Any:
    """A job with one token out gives the prefill's time."""
    llm = start(model)
    warm_up(llm)
    for output in (OUTPUT, 1):
        for name, job in jobs(llm, model, JOBS, output).items():
            timing.measure(job, REPEATS, folder / f"{name}-all")
    return llm


def times(model: str, folder: Path) -> None:
    """Every time is taken before the first trace, since the profiler stays attached."""
    llm = whole(model, folder)
    machines = [("all", torch.cuda.current_stream(), graphs_in_use(), JOBS)]
    for sms, stream in timing.streams(os.environ.get("SMS", "96,64")):
        with torch.cuda.stream(stream):
            machines.append((sms, stream, capture(llm, stream), PARTITION_JOBS))
            timing.wall_ns(lambda: warm_up(llm, PARTITION_JOBS))
            for name, job in jobs(llm, model, PARTITION_JOBS, OUTPUT).items():
                timing.measure(job, REPEATS, folder / f"{name}-{sms}")
    for sms, stream, graphs, sizes in machines:
        use(graphs)
        with torch.cuda.stream(stream):
            for name, job in jobs(llm, model, sizes, OUTPUT).items():
                timing.trace(job, folder / f"{name}-{sms}")


def once(model: str) -> None:
    os.environ[timing.LABEL] = "-"
    llm = start(model, hf_overrides={"num_hidden_layers": PROFILED_LAYERS})
    warm_up(llm)
    for name, job in zip(jobs(llm, model, JOBS, OUTPUT), jobs(llm, model, JOBS, 3).values(), strict=True):
        os.environ[timing.LABEL] = name
        timing.wall_ns(job)
    os.environ[timing.LABEL] = "-"


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["times", model, folder]:
            times(model, Path(folder))
        case ["whole", model, folder]:
            whole(model, Path(folder))
        case ["once", model]:
            once(model)
        case _:
            sys.exit(__doc__)
