"""A program for `foresight record`: ATen and cuBLAS kernels, and two Triton kernels of one name."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale(data, factor: tl.constexpr) -> None:
    places = data + tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(places, tl.load(places) * factor)


torch.manual_seed(0)
x = torch.randn(1024, 1024, device="cuda")
y = torch.softmax(torch.relu(x @ x) / 32, dim=1)
half = (x.bfloat16() @ y.bfloat16()).float()
joined = torch.cat([x, y, half])
torch._foreach_add_([x, y], 1.0)
heads = x.view(2, 8, 1024, 64).half()
attended = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
for factor in (2, 3):
    scale[(1024,)](x, factor)
print(joined.sum().item(), attended.float().sum().item(), x.sum().item())
