"""A training step so small that launching its kernels takes longer than running them.

Usage: train.py none|kineto_cuda. The second runs under torch.profiler with CUDA activities only.
"""

import contextlib
import os
import resource
import statistics
import sys
import time

import torch


def main() -> None:
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(8, 64, 256, device="cuda")

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    for _ in range(10):
        step()
    with contextlib.ExitStack() as stack:
        if sys.argv[1] == "kineto_cuda":
            stack.enter_context(torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]))
        seconds = statistics.median(step() for _ in range(int(os.environ.get("STEPS", "150"))))
    print(f"ms/step {seconds * 1e3:.3f} rss_MB {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}")


main()
