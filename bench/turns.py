"""Times a PyTorch training step under several tools, with all of them alive and taking short turns.

A host's speed drifts by more between whole runs than a tracer costs, and two processes of one program
differ a little for as long as they live. So each contender has several processes, and they alternate
five times a second.

Run as a script, this is one such process: turns.py SCRIPT ARGUMENTS. A step of SCRIPT ends with
torch.cuda.synchronize().
"""

import contextlib
import os
import random
import runpy
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness import Command, number_after, words

WARM_UP_STEPS = 3
TIMED_STEPS = 15


class Contender(NamedTuple):
    name: str
    command: Command
    env: Mapping[str, str] = {}


class Player:
    """One process. It is stopped between its turns, with its tool, so that it disturbs no other."""

    def __init__(self, contender: Contender) -> None:
        self.name = contender.name
        self.process = subprocess.Popen(
            words(contender.command),
            env={**os.environ, **contender.env, "STEPS": str(10**9)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def end_turn(self) -> float:
        assert self.process.stdout
        line = next((line for line in self.process.stdout if "turn_ms" in line), "")
        os.killpg(self.process.pid, signal.SIGSTOP)
        return number_after("turn_ms", line)

    def play(self) -> float:
        os.killpg(self.process.pid, signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        return self.end_turn()

    def dismiss(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def play(contenders: Sequence[Contender], rounds: int) -> dict[str, list[float]]:
    """For each name, the milliseconds that a step took in each of its processes."""
    players = [Player(contender) for contender in contenders]
    try:
        for player in players:
            player.end_turn()
        turns = [{one: one.play() for one in random.sample(players, len(players))} for _ in range(rounds)]
    finally:
        for player in players:
            player.dismiss()
    results: dict[str, list[float]] = {}
    for player in players:
        results.setdefault(player.name, []).append(statistics.median(turn[player] for turn in turns))
    return results


def ratio_of_added(results: Mapping[str, list[float]], ours: str, theirs: str, base: str) -> str:
    """What `ours` adds to `base` over what `theirs` adds, with a 90% interval from resampling processes."""

    def ratio(samples: list[list[float]]) -> float:
        our_time, their_time, base_time = map(statistics.mean, samples)
        return (our_time - base_time) / (their_time - base_time)

    samples = [results[name] for name in (ours, theirs, base)]
    resampled = [ratio([random.choices(times, k=len(times)) for times in samples]) for _ in range(2000)]
    low, *_, high = statistics.quantiles(resampled, n=20)
    return f"{ratio(samples):.2f} ({low:.2f} to {high:.2f})"


def keep_to_four_cores() -> None:
    """Starting up takes every core. Steps run on four, which are the same for all contenders."""
    cores = sorted(os.sched_getaffinity(0))[-4:]
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def serve() -> None:
    import torch

    synchronize, ends = torch.cuda.synchronize, []

    def end_step() -> None:
        synchronize()
        ends.append(time.perf_counter())
        if len(ends) == WARM_UP_STEPS + TIMED_STEPS:
            steps = [ends[index] - ends[index - 1] for index in range(WARM_UP_STEPS, len(ends))]
            keep_to_four_cores()
            print(f"turn_ms {statistics.median(steps) * 1e3:.4f}", flush=True)
            if not sys.stdin.readline():
                os._exit(0)
            ends.clear()

    torch.cuda.synchronize = end_step
    sys.argv = sys.argv[1:]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    serve()
