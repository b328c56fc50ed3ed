"""Runs operators of the sets `pytorch`, `fp8gemm`, `bf16gemm` and `kernelbench` once each: `operators.py NAME-SHAPE...`.

`kernelbench-N` is problem N of KernelBench's level 1, whose checkout is in KERNELBENCH.
"""

import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F

Call = Callable[[], object]

UNARY = {
    "gelu": F.gelu,
    "relu": F.relu,
    "tanh": torch.tanh,
    "mulu": partial(torch.mul, other=1.5),
    "softmax": partial(F.softmax, dim=-1),
}
BINARY = {"add": torch.add, "div": torch.div, "pow": torch.pow}


def random(*shape: int) -> torch.Tensor:
    return torch.rand(*shape, device="cuda") + 0.5


def zeros(*shape: int) -> torch.Tensor:
    """The inputs of NeuSight's vector operators. Division takes three times the instructions on them."""
    return torch.zeros(*shape, device="cuda")


def prepare(family: str, shape: list[int]) -> Call:
    """Makes the inputs, and gives the call that launches the operator."""
    if family in UNARY:
        return partial(UNARY[family], zeros(*shape))
    if family in BINARY:
        return partial(BINARY[family], zeros(*shape), zeros(*shape))
    if family == "ln":
        return partial(F.layer_norm, zeros(*shape), shape[-1:], random(shape[-1]), random(shape[-1]))
    if family == "linear":
        batch, rows, inputs, outputs = shape
        return partial(F.linear, random(batch, rows, inputs) - 1, random(outputs, inputs) - 1)
    if family == "fp8gemm":
        m, n, k = shape
        a, b = ((random(rows, k) - 1).to(torch.float8_e4m3fn) for rows in (m, n))
        one = torch.ones((), device="cuda")
        return partial(torch._scaled_mm, a, b.t(), one, one, out_dtype=torch.bfloat16)
    if family == "bf16gemm":
        m, n, k = shape
        return partial(F.linear, *(torch.randn(rows, k, device="cuda", dtype=torch.bfloat16) for rows in (m, n)))
    if family == "kernelbench":
        folder = Path(os.environ["KERNELBENCH"], "KernelBench", "level1")
        problem = runpy.run_path(str(next(folder.glob(f"{shape[0]}_*.py"))))
        with torch.device("cuda"):
            return partial(problem["Model"](*problem["get_init_inputs"]()), *problem["get_inputs"]())
    sys.exit(f"there is no operator `{family}`")


def main(name: str) -> None:
    # foresight leaves out the launches that are labelled "-".
    os.environ["FORESIGHT_LABEL"] = "-"
    family, shape = name.split("-")
    call = prepare(family, [int(size) for size in shape.split("x")])
    call()
    torch.cuda.synchronize()
    os.environ["FORESIGHT_LABEL"] = f"{name}/full"
    with torch.cuda.profiler.profile():
        call()
        torch.cuda.synchronize()
    os.environ["FORESIGHT_LABEL"] = "-"
    torch.cuda.empty_cache()


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        main(argument)
