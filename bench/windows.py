"""Times a PyTorch program's steps with capture on and off by turns: windows.py SECONDS SCRIPT ARGUMENTS.

Run it under `wavetap record --light --capture-api`. A step of SCRIPT ends with torch.cuda.synchronize(). It prints what
an open window adds to a step, in percent, with a 95% interval. The host's speed drifts, so each turn is one step.
wavetap itself is stopped while the window is closed, so that its sampling of Python's threads is counted too.
The whole budget for timing launches is spent in the open steps, so most steps are open.
"""

import os
import random
import runpy
import signal
import statistics
import sys
import time

import torch
from turns import keep_to_four_cores

WARM_UP_SECONDS = 3
ROUND = [False, True, True, True]


def mean_and_margin(values: list[float], trimmed: float) -> str:
    """Of what is left without that part of the values at each end. The error is Yuen's for such a mean."""
    cut = int(len(values) * trimmed)
    kept = sorted(values)[cut : len(values) - cut]
    spread = statistics.stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    return f"{statistics.mean(kept):+.2f}% ± {1.96 * spread * len(values) ** 0.5 / len(kept):.2f}"


def report(rounds: list[dict[bool, list[float]]]) -> None:
    base = statistics.mean(steps[False][0] for steps in rounds)
    added = [(statistics.mean(steps[True]) - steps[False][0]) / base * 100 for steps in rounds]
    # Trimming drops the steps that the host disturbed, but also costs that are rare, such as a graph's twin.
    means = f"adds {mean_and_margin(added, 0)}, trimmed {mean_and_margin(added, 0.1)}"
    print(f"step_ms {base * 1e3:.4f} {means} in {len(rounds)} rounds", flush=True)


def main() -> None:
    seconds, sys.argv = float(sys.argv[1]), sys.argv[2:]
    synchronize = torch.cuda.synchronize
    rounds: list[dict[bool, list[float]]] = []
    order: list[bool] = []
    is_on, began, step_began = False, 0.0, 0.0

    def end_step() -> None:
        nonlocal is_on, began, step_began
        synchronize()
        now = time.perf_counter()
        began = began or now
        if rounds:
            rounds[-1][is_on].append(now - step_began)
        if not order:
            if now - began > WARM_UP_SECONDS + seconds:
                report(rounds)
                os.kill(os.getppid(), signal.SIGCONT)
                os._exit(0)
            if now - began < WARM_UP_SECONDS:
                rounds.clear()
                keep_to_four_cores()
            rounds.append({False: [], True: []})
            order.extend(random.sample(ROUND, len(ROUND)))
        is_on = order.pop()
        os.kill(os.getppid(), signal.SIGCONT if is_on else signal.SIGSTOP)
        (torch.cuda.profiler.start if is_on else torch.cuda.profiler.stop)()
        step_began = time.perf_counter()

    torch.cuda.synchronize = end_step
    os.environ["STEPS"] = str(10**9)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        os.kill(os.getppid(), signal.SIGCONT)


main()
