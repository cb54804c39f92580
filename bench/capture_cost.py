#!/usr/bin/env python3
"""What leaving wavetap on costs a decoder that is replayed from a CUDA graph. It needs PyTorch and a GPU.

Every contender has two processes, all alive at once, which take short turns in random order. Each figure
is a mean over the rounds of the difference from the untraced processes in that round, with a 95% interval.
"""

import os
import random
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence

from harness import Command, Harness, number_after, parser, run, words

PROCESSES = 2
STEPS = 25
BARE = {"flight recorder": "bare CUPTI", "flight, graph level": "bare, graph level"}
FLAGS = {
    "flight recorder": "--keep-last 30s",
    "flight, graph level": "--keep-last 30s --graph-level",
    # Windows this short fall evenly on the turns. Longer ones are switched less often, and cost no more.
    "2% duty cycle": "--keep-last 30s --duration 5ms --period 250ms",
    "paused": "--start-paused",
    "paused after a window": "--start-paused",
}


class Decoder:
    def __init__(self, command: Command, env: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(words(command), env={**os.environ, **env}, stdin=pipe, stdout=pipe, text=True)

    def step_ms(self) -> float:
        assert self.process.stdout
        print(STEPS, file=self.process.stdin, flush=True)
        return number_after("step_ms", self.process.stdout.readline())

    def finish(self) -> str:
        """The rest of its output."""
        output = self.process.communicate()[0]
        if self.process.returncode:
            sys.exit(self.process.returncode)
        return output


def interval(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):.2f} ± {2.1 * statistics.stdev(values) / len(values) ** 0.5:.2f}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rounds", type=int, default=20)
    options = arguments.parse_args()
    harness = Harness(options)
    program: Command = [sys.executable, harness.workloads / "decode.py"]
    bare = {"CUDA_INJECTION64_PATH": str(harness.build(harness.workloads / "trace.cpp"))}
    plain = {"untraced": {}, "bare CUPTI": bare, "bare, graph level": {**bare, "WHOLE_GRAPHS": "1"}}
    decoders = [(name, Decoder(program, env)) for name, env in plain.items() for _ in range(PROCESSES)]
    for name, flags in FLAGS.items():
        for number in range(PROCESSES):
            record: Command = [harness.wavetap, "record", "-q", "-o", harness.scratch / f"{name} {number}"]
            decoders.append((name, Decoder([*record, *flags.split(), "--", *program], {})))
    for _, decoder in decoders:
        decoder.step_ms()
    for action in ("start", "stop"):
        for number in range(PROCESSES):
            run([harness.wavetap, "ctl", action, harness.scratch / f"paused after a window {number}"])
        for decoder in (decoder for name, decoder in decoders if name == "paused after a window"):
            decoder.step_ms()

    times = {name: [0.0] * options.rounds for name, _ in decoders}
    for turn in range(options.rounds):
        for name, decoder in random.sample(decoders, len(decoders)):
            times[name][turn] += decoder.step_ms() / PROCESSES
    base = times["untraced"]
    added = {name: [(ours / its - 1) * 100 for ours, its in zip(times[name], base, strict=True)] for name in times}
    for name, percents in added.items():
        line = f"{name:<24}{statistics.mean(times[name]):.4f} ms   adds {interval(percents)}%"
        if name in BARE:
            floor = statistics.mean(added[BARE[name]])
            ratios = [1 + (ours - its) / floor for ours, its in zip(percents, added[BARE[name]], strict=True)]
            line += f", {interval(ratios)} times what bare CUPTI adds"
        print(line, flush=True)
    for _, decoder in decoders:
        decoder.finish()


if __name__ == "__main__":
    main()
