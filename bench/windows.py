"""Times a PyTorch program's steps with capture on and off by turns: windows.py SECONDS SCRIPT ARGUMENTS.

Run it under `wavetap record --capture-api`. A step of SCRIPT ends with torch.cuda.synchronize(). It prints what an
open window adds to the mean step, in percent, with a 95% interval.
"""

import os
import random
import runpy
import statistics
import sys
import time

import torch

WARM_UP_SECONDS = 3
TURN_SECONDS = 0.1
# These pay for the switch.
SKIPPED_STEPS = 2


def report(pairs: list[dict[bool, float]]) -> None:
    base = statistics.mean(pair[False] for pair in pairs)
    added = sorted((pair[True] - pair[False]) / base * 100 for pair in pairs)
    # Whole turns that the host disturbed are dropped, equally at both ends. The error is Yuen's for such a mean.
    cut = len(added) // 10
    kept = added[cut : len(added) - cut]
    spread = statistics.stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    margin = 1.96 * spread * len(added) ** 0.5 / len(kept)
    print(
        f"step_ms {base * 1e3:.4f} adds {statistics.mean(kept):+.2f}% ± {margin:.2f} in {len(pairs)} pairs", flush=True
    )


def main() -> None:
    seconds, sys.argv = float(sys.argv[1]), sys.argv[2:]
    synchronize = torch.cuda.synchronize
    ends: list[float] = []
    pairs: list[dict[bool, float]] = []
    order: list[bool] = []
    is_on, began = False, 0.0

    def end_step() -> None:
        nonlocal is_on, began
        synchronize()
        now = time.perf_counter()
        ends.append(now)
        began = began or now
        if len(ends) < SKIPPED_STEPS + 3 or now - ends[SKIPPED_STEPS] < TURN_SECONDS:
            return
        if pairs:
            pairs[-1][is_on] = (now - ends[SKIPPED_STEPS]) / (len(ends) - 1 - SKIPPED_STEPS)
        if not order:
            if now - began > WARM_UP_SECONDS + seconds:
                report(pairs)
                os._exit(0)
            if now - began < WARM_UP_SECONDS:
                pairs.clear()
            pairs.append({})
            order.extend(random.sample([False, True], 2))
        is_on = order.pop()
        (torch.cuda.profiler.start if is_on else torch.cuda.profiler.stop)()
        ends.clear()

    torch.cuda.synchronize = end_step
    os.environ["STEPS"] = str(10**9)
    runpy.run_path(sys.argv[0], run_name="__main__")


main()
