"""Has CUPTI time a PyTorch program's kernels in some of its steps: beside_cupti.py SECONDS SCRIPT ARGUMENTS.

Run it under `wavetap record --light`, which times kernels only in the other steps, for SECONDS in all. Two processes
would not do for such a comparison, since a kernel's time can differ by a quarter between them. A step of SCRIPT ends
with torch.cuda.synchronize(). It prints each kernel's mean time in nanoseconds, as JSON.
"""

import collections
import json
import os
import runpy
import statistics
import sys
import time

import torch

LIGHT_SECONDS = 1.5
CUPTI_SECONDS = 0.1


def main() -> None:
    turns, sys.argv = round(float(sys.argv[1]) / LIGHT_SECONDS), sys.argv[2:]
    synchronize = torch.cuda.synchronize
    lengths_ns: dict[str, list[int]] = collections.defaultdict(list)
    profiler: torch.profiler.profile | None = None
    # CUPTI's turns come in the middle of wavetap's, so that a drift in a kernel's time counts alike for both.
    turn_ends: float | None = None

    def end_step() -> None:
        nonlocal profiler, turn_ends, turns
        synchronize()
        turn_ends = turn_ends or time.perf_counter() + LIGHT_SECONDS / 2
        if time.perf_counter() < turn_ends:
            return
        if not turns:
            print("mean_ns", json.dumps({name: statistics.mean(each) for name, each in lengths_ns.items()}))
            sys.exit()
        # The profiler synchronises too, which ends no step.
        torch.cuda.synchronize = synchronize
        if profiler:
            profiler.stop()
            for event in profiler.profiler.kineto_results.events():
                if event.device_type() == torch.autograd.DeviceType.CUDA:
                    lengths_ns[event.name()].append(event.duration_ns())
            profiler, turns = None, turns - 1
        else:
            profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
            profiler.start()
        torch.cuda.synchronize = end_step
        turn_ends = time.perf_counter() + (CUPTI_SECONDS if profiler else LIGHT_SECONDS / (1 if turns else 2))

    torch.cuda.synchronize = end_step
    os.environ["STEPS"] = str(10**9)
    runpy.run_path(sys.argv[0], run_name="__main__")


main()
