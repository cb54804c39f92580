"""Measures both readers on the Python that runs it. It is not a test.

cargo build --release --package cpython-probe
PROBE=target/release/libcpython_probe.so target/test-tools/python-3.12/bin/python tests/cpython/measure.py
"""

import functools
import itertools
import statistics
import sys
import time

from outside import child, sample, say, wait
from probe import ask, generate

# Each function has one caller, so a stack that mixes two moments can be recognised.
TIGHT_LOOP = """
def b(): pass
def y(): pass
def a(): b()
def x(): y()
def loop():
    while True:
        a()
        x()
"""
CALL_LINES = {"a": ("loop", 8), "x": ("loop", 9), "b": ("a", 4), "y": ("x", 5)}


def below(frames, then):
    """Calls `then` below that many distinct functions, each of them called from C."""
    for number in range(frames):
        then = functools.partial(generate(number), then)
    return then


def own_stack():
    for frames in [20, 60]:
        cost = statistics.median(below(frames - 4, lambda: ask("repeat", 500))()["ns"] for _ in range(201))
        print(f"  own stack of about {frames} frames: {cost:.0f} ns")


def waiting_threads():
    for frames, threads in [(20, 1), (60, 1), (20, 8), (60, 8)]:
        with child(*[below(frames - 5, wait)] * threads) as (pid, hear):
            for _ in range(threads):
                hear()
            time.sleep(0.05)
            cold, warm = (sample(pid, 60, pause_us)["median_ns"] // threads // 1000 for pause_us in [10_000, 0])
        print(f"  {threads} waiting threads of about {frames} frames: {cold} us each at 100 Hz, {warm} us back to back")


def tight_loop(times=30_000):
    scope = {}
    exec(TIGHT_LOOP, scope)
    with child(below(20, lambda: (say("started"), scope["loop"]()))) as (pid, hear):
        hear()
        found = sample(pid, times, pause_us=10)

    def is_wrong(frames):
        calls = [(name, (caller, line)) for (name, _, _), (caller, _, line) in itertools.pairwise(frames)]
        return any(CALL_LINES.get(name, call) != call for name, call in calls)

    wrong = sum(stack["count"] for stack in found["stacks"] if is_wrong(stack["frames"]))
    cut = sum(stack["count"] for stack in found["stacks"] if stack["lacks_inner_frames"])
    print(
        f"  {times} samples of a tight loop: {found['median_ns'] / 1000:.0f} us each,",
        f"{found['torn']} dropped, {cut} without inner frames, {wrong} wrong",
    )


print(sys.version.split()[0])
own_stack()
waiting_threads()
tight_loop()
