"""One batch of vLLM inference, for `foresight profile`, ncu or PyTorch's profiler (docs/llm.md)."""

import argparse
import os
import random
import time
from collections.abc import Callable
from typing import Any

LABEL = "FORESIGHT_LABEL"
# A request's last block of the KV cache is partly empty.
BLOCK_TOKENS = 16


def cached_tokens(batch: int, prompt: int, output: int) -> int:
    return batch * (prompt + output + 2 * BLOCK_TOKENS)


def start(model: str, tokens: int, **settings: Any) -> Any:
    """vLLM in this process, with random weights and a KV cache of `tokens`: a profiler copies all memory in use."""
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    from vllm import LLM, EngineArgs

    settings |= {"load_format": "dummy", "skip_tokenizer_init": True, "enable_prefix_caching": False}
    config = EngineArgs(model=model, **settings).create_model_config()
    token_numbers = 2 * config.get_total_num_hidden_layers() * config.get_total_num_kv_heads() * config.get_head_size()
    kv_bytes = tokens * token_numbers * config.dtype.itemsize
    # Beside a size in bytes, the utilisation is only the share of the card that must be free.
    llm = LLM(model, kv_cache_memory_bytes=kv_bytes, gpu_memory_utilization=0.01, **settings)
    if config.is_moe:
        llm.apply_model(spread_routing)
    return llm


def spread_routing(model: Any) -> None:
    """vLLM's random weights are so small that all experts tie, and every token gets the same ones."""
    import torch

    with torch.inference_mode():
        for name, weights in model.named_parameters():
            if name.endswith("norm.weight"):
                weights.fill_(1)
            elif "embed_tokens" in name:
                weights.normal_()


def job(llm: Any, batch: int, prompt: int, output: int) -> Callable[[], object]:
    from vllm import SamplingParams

    sampling = SamplingParams(max_tokens=output, ignore_eos=True, temperature=0, detokenize=False)
    draw = random.Random(0)
    prompts = [{"prompt_token_ids": draw.choices(range(3, 32000), k=prompt)} for _ in range(batch)]
    return lambda: llm.generate(prompts, sampling, use_tqdm=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hugging Face name, or a folder with a config.json: the weights are random")
    for name in ("batch", "prompt", "output"):
        parser.add_argument(name, type=int)
    parser.add_argument("--trace", metavar="FOLDER", help="write a PyTorch trace there; not under another profiler")
    args = parser.parse_args()
    sizes = args.batch, args.prompt, args.output

    # Loading, tuning and warming up are not profiled.
    os.environ[LABEL] = "-"
    import torch

    profiling = {"profiler_config": {"profiler": "torch", "torch_profiler_dir": args.trace}} if args.trace else {}
    llm = start(
        args.model,
        cached_tokens(*sizes),
        max_model_len=args.prompt + args.output,
        max_num_seqs=args.batch,
        **profiling,
    )
    generate = job(llm, *sizes)
    generate()
    torch.cuda.synchronize()

    if args.trace:
        llm.start_profile()
    torch.cuda.profiler.start()
    started_s = time.perf_counter()
    os.environ[LABEL] = "vllm-{}x{}x{}".format(*sizes)
    generate()
    os.environ[LABEL] = "-"
    torch.cuda.synchronize()
    print(f"{time.perf_counter() - started_s:.4f} s")
    torch.cuda.profiler.stop()
    if args.trace:
        llm.stop_profile()


if __name__ == "__main__":
    main()
