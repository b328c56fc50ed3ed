#!/usr/bin/env python3
"""Prints a CUDA program that measures how fast instructions with three fresh operands issue (docs/methods.md).

Usage: scripts/interval/register_banks.py >banks.cu && nvcc -arch=native banks.cu -o banks && ./banks

Each line of its output is a mix of FFMA (f), LOP3 (a) and IMAD (m), and the cycles for each instruction with one, two,
four and eight warps to a scheduler.
"""

import random

OPERATIONS = {
    "f": "fma.rn.f32 %0, %0, %1, %2;",
    "a": "lop3.b32 %0, %0, %1, %2, 0xe8;",
    "m": "mad.lo.s32 %0, %0, %1, %2;",
}
MIXES = ["f", "a", "m", "fa", "ffa", "fffa", "fam", "am", "ffam", "fm"]
BODY, LOOP_OVERHEAD, TURNS = 240, 3, 200


def instruction(operation: str) -> str:
    kind, array = ("f", "x") if operation == "f" else ("r", "y")
    a, b, c = (f"{array}[{place}]" for place in random.sample(range(8), 3))
    return f'asm volatile("{OPERATIONS[operation]}" : "+{kind}"({a}) : "{kind}"({b}), "{kind}"({c}));'


def kernel(mix: str) -> str:
    order = list(mix * (BODY // len(mix)))
    random.shuffle(order)
    return f"""__global__ void mix_{mix}(float* data, unsigned* cycles) {{
    float x[8], sum = 0;
    int y[8];
    for (int i = 0; i < 8; i++) x[i] = data[i + threadIdx.x], y[i] = x[i] * 3;
    __syncthreads();
    unsigned start = clock();
#pragma unroll 1
    for (int turn = 0; turn < {TURNS}; turn++) {{ {" ".join(map(instruction, order))} }}
    __syncthreads();
    *cycles = clock() - start;
    for (int i = 0; i < 8; i++) sum += x[i] + y[i];
    data[threadIdx.x] = sum;
}}"""


def timing(mix: str) -> str:
    return f"""    printf("{mix}");
    for (int warps : {{1, 2, 4, 8}}) {{
        mix_{mix}<<<1, 128 * warps>>>(data, cycles);
        cudaMemcpy(&taken, cycles, 4, cudaMemcpyDeviceToHost);
        printf(" %.3f", taken / ({TURNS * (BODY + LOOP_OVERHEAD)}.0 * warps));
    }}
    puts("");"""


if __name__ == "__main__":
    random.seed(1)
    print("#include <cstdio>", *map(kernel, MIXES), sep="\n")
    print(
        "int main() {\n    float* data;\n    unsigned *cycles, taken;\n    cudaMalloc(&data, 9999), cudaMalloc(&cycles, 4);"
    )
    print(*map(timing, MIXES), "}", sep="\n")
