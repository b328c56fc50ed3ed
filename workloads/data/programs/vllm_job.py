"""One batch of vLLM inference, for `foresight profile`, ncu or PyTorch's profiler (docs/llm.md)."""

import argparse
import os
import random
import time

LABEL = "FORESIGHT_LABEL"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hugging Face name, or a folder with a config.json: the weights are random")
    for name in ("batch", "prompt", "output"):
        parser.add_argument(name, type=int)
    parser.add_argument("--trace", metavar="FOLDER", help="write a PyTorch trace there; not under another profiler")
    args = parser.parse_args()
    workload = f"vllm-{args.batch}x{args.prompt}x{args.output}"

    # Loading, tuning and warming up are not profiled. The engine stays in this process, to see the label.
    os.environ[LABEL] = "-"
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    import torch
    from vllm import LLM, SamplingParams

    profiling = {"profiler_config": {"profiler": "torch", "torch_profiler_dir": args.trace}} if args.trace else {}
    llm = LLM(
        args.model,
        load_format="dummy",
        skip_tokenizer_init=True,
        enable_prefix_caching=False,
        max_model_len=args.prompt + args.output,
        max_num_seqs=args.batch,
        # A replay copies all the memory in use, and within a graph it does so twice.
        gpu_memory_utilization=0.3,
        **profiling,
    )
    sampling = SamplingParams(max_tokens=args.output, ignore_eos=True, detokenize=False)
    random.seed(0)
    prompts = [{"prompt_token_ids": random.choices(range(1000), k=args.prompt)} for _ in range(args.batch)]
    llm.generate(prompts, sampling, use_tqdm=False)
    torch.cuda.synchronize()

    if args.trace:
        llm.start_profile()
    torch.cuda.profiler.start()
    started_s = time.perf_counter()
    os.environ[LABEL] = workload
    llm.generate(prompts, sampling, use_tqdm=False)
    os.environ[LABEL] = "-"
    torch.cuda.synchronize()
    print(f"{time.perf_counter() - started_s:.4f} s")
    torch.cuda.profiler.stop()
    if args.trace:
        llm.stop_profile()


if __name__ == "__main__":
    main()
