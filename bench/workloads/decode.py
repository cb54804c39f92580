"""A decoder's step, 32 layers of width 4096 at batch 1, replayed from a CUDA graph of 416 kernels.

For STEPS, or else for each line of input, it runs that many steps, and prints their mean time.
Four sets of weights take turns, each far larger than the GPU's cache, so that many such processes fit on one GPU.
"""

import os
import resource
import sys
import time

import torch

F = torch.nn.functional


def weight(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16) * 0.01


torch.manual_seed(0)
SHAPES = ((12288, 4096), (4096, 4096), (28672, 4096), (4096, 14336))
layers = [[weight(*shape) for shape in SHAPES] for _ in range(4)] * 8
token, cache = weight(1, 4096), weight(1, 32, 512, 128)


def step(h: torch.Tensor) -> torch.Tensor:
    for qkv, out, up, down in layers:
        q = F.linear(F.rms_norm(h, (4096,)), qkv)[:, :4096].view(1, 32, 1, 128)
        h = h + F.linear(F.scaled_dot_product_attention(q, cache, cache).reshape(1, 4096), out)
        a, b = F.linear(F.rms_norm(h, (4096,)), up).chunk(2, -1)
        h = h + F.linear(F.silu(a) * b, down)
    return h


def replay(steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        graph.replay()
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps * 1e3


step(token)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    result = step(token)
torch.cuda.empty_cache()
for line in [os.environ["STEPS"]] if "STEPS" in os.environ else sys.stdin:
    replay(2)
    print(f"step_ms {replay(int(line)):.5f}", flush=True)
print(
    f"checksum {result.view(torch.int16).sum().abs()} rss_MB {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}"
)
