"""Records whole programs of timm and transformers on the attached card: inference in BF16, with random weights.

networks.py times FOLDER   end-to-end times and PyTorch traces, on the whole card and on SM partitions
networks.py once           one step of each, for `foresight profile`

SMS lists the partitions that `times` runs on [all,32,64,96].
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import timm
import torch
import transformers
from timing import LABEL, measure, streams, trace

Step = Callable[[], object]


def vision(name: str, batch: int) -> Step:
    model = timm.create_model(name).eval().to(torch.bfloat16, memory_format=torch.channels_last)
    return partial(model, torch.randn(batch, 3, 224, 224).to(torch.bfloat16, memory_format=torch.channels_last))


def language(name: str, batch: int) -> Step:
    config = transformers.AutoConfig.for_model(name, use_cache=False)
    model = transformers.AutoModel.from_config(config).eval().to(torch.bfloat16)
    return partial(model, torch.randint(config.vocab_size, (batch, 512)))


# Batches are large enough that the card does not wait for the host.
NETWORKS = {
    "resnet50": partial(vision, "resnet50", 256),
    "convnext": partial(vision, "convnext_tiny", 256),
    "vit": partial(vision, "vit_base_patch16_224", 256),
    "bert": partial(language, "bert", 128),
    "gpt2": partial(language, "gpt2", 64),
}


def build(name: str) -> Step:
    with torch.device("cuda"):
        step = NETWORKS[name]()
    torch.cuda.synchronize()
    return step


def finish(step: Step) -> None:
    step()
    torch.cuda.current_stream().synchronize()


def times(folder: Path) -> None:
    partitions = dict(streams(os.environ.get("SMS", "all,32,64,96")))
    for name in NETWORKS:
        run = partial(finish, build(name))
        for sms, stream in partitions.items():
            with torch.cuda.stream(stream):
                run()
                measure(run, 5, folder / f"{name}-{sms}")
                trace(run, folder / f"{name}-{sms}")


def once() -> None:
    for name in NETWORKS:
        os.environ[LABEL] = "-"
        step = build(name)
        finish(step)
        os.environ[LABEL] = f"{name}/step"
        finish(step)
        del step
        torch.cuda.empty_cache()


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        match sys.argv[1:]:
            case ["times", folder]:
                times(Path(folder))
            case ["once"]:
                once()
            case _:
                sys.exit(__doc__)
