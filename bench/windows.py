"""Times a PyTorch program's steps with capture on and off by turns: windows.py SECONDS SCRIPT ARGUMENTS.

Run it under `wavetap record --light --capture-api`. A step of SCRIPT ends with torch.cuda.synchronize(). It prints what
an open window adds to a step, in percent, with a 95% interval. The host's speed drifts, so a turn is a few steps.
wavetap itself is stopped while the window is closed, so that its sampling of Python's threads is counted too.
The whole budget for timing launches is spent in the open turns, so those are the longer ones.
"""

import os
import runpy
import signal
import statistics
import sys
import time
from collections.abc import Iterator

import torch
from turns import keep_to_four_cores

WARM_UP_SECONDS = 3
# The agent goes on recording until wavetap has seen that the window is closed. It looks every 5 ms.
SETTLING_SECONDS = 0.012
STEPS_IF_OPEN = {False: 4, True: 10}


def mean_and_margin(values: list[float], trimmed: float) -> str:
    """Of what is left without that part of the values at each end. The error is Yuen's for such a mean."""
    cut = int(len(values) * trimmed)
    kept = sorted(values)[cut : len(values) - cut]
    spread = statistics.stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    return f"{statistics.mean(kept):+.2f}% ± {1.96 * spread * len(values) ** 0.5 / len(kept):.2f}"


def report(step_seconds: dict[bool, list[float]]) -> None:
    base = statistics.mean(step_seconds[False])
    added = [(on - off) / base * 100 for on, off in zip(step_seconds[True], step_seconds[False], strict=True)]
    # Trimming drops the turns that the host disturbed, but also costs that are rare, such as a graph's twin.
    means = f"adds {mean_and_margin(added, 0)}, trimmed {mean_and_margin(added, 0.1)}"
    print(f"step_ms {base * 1e3:.4f} {means} in {len(added)} rounds", flush=True)


def steps_for(seconds: float) -> Iterator[None]:
    ends = time.perf_counter() + seconds
    while time.perf_counter() < ends:
        yield


def take_turns(seconds: float) -> Iterator[None]:
    """Yields to let the program make a step."""
    yield from steps_for(WARM_UP_SECONDS)
    keep_to_four_cores()
    step_seconds: dict[bool, list[float]] = {False: [], True: []}
    for _ in steps_for(seconds):
        for is_open, steps in STEPS_IF_OPEN.items():
            (torch.cuda.profiler.start if is_open else torch.cuda.profiler.stop)()
            yield from steps_for(SETTLING_SECONDS)
            if not is_open:
                os.kill(os.getppid(), signal.SIGSTOP)
            began = time.perf_counter()
            yield from [None] * steps
            step_seconds[is_open].append((time.perf_counter() - began) / steps)
            os.kill(os.getppid(), signal.SIGCONT)
    report(step_seconds)
    os._exit(0)


def main() -> None:
    turns, sys.argv = take_turns(float(sys.argv[1])), sys.argv[2:]
    synchronize = torch.cuda.synchronize

    def end_step() -> None:
        synchronize()
        next(turns)

    torch.cuda.synchronize = end_step
    os.environ["STEPS"] = str(10**9)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        os.kill(os.getppid(), signal.SIGCONT)


main()
