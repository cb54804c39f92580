"""Times `wavetap import` of a large PyTorch trace against Python's `json.load`, which only parses it.

  real     a real training trace, repeated with later times and new ids
  dense    nothing but short kernel and launch events, which is the most events for the size

Each also runs at a tenth of the size. Python needs about seven times the trace's size in memory.
"""

import gzip
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness import ROOT, Command, Harness, parser, words

SAMPLES = ROOT / os.environ.get("WAVETAP_SAMPLES", "../shared/samples")
LOAD = "import json, os, sys; json.load(open(sys.argv[1])); os._exit(0)"
LEAST_SPEEDUP = 3
MOST_MEGABYTES = 500

# Each piece is a run of events with a comma after it, and the number of kernels among them.
Pieces = Iterator[tuple[str, int]]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def real() -> Pieces:
    text = gzip.decompress((SAMPLES / "kineto/h100_training.json.gz").read_bytes()).decode()
    events = text[text.index("[", text.index('"traceEvents"')) + 1 : text.rindex("]")].rstrip() + ","
    parts = re.split(r'("(?:ts|id|correlation|External id)": )(\d+)', events.replace("%", "%%"))
    template = "".join(part if at % 3 < 2 else "%d" for at, part in enumerate(parts))
    numbers, kernels = [int(number) for number in parts[2::3]], events.count('"cat": "kernel"')
    # The trace is shorter than this in microseconds, and its ids are smaller.
    for shift in range(0, sys.maxsize, 200_000):
        yield template % tuple(number + shift for number in numbers), kernels


def dense() -> Pieces:
    for n in range(1, sys.maxsize):
        call = f'"cat":"cuda_runtime","name":"cudaLaunchKernel","pid":9,"tid":9,"ts":{10 * n}.125,"dur":3.5'
        kernel = f'"cat":"kernel","name":"kernel_{n % 100}","pid":0,"tid":7,"ts":{10 * n + 4}.375,"dur":5.25'
        arguments = f'"device":0,"stream":7,"correlation":{n},"grid":[128,1,1],"block":[256,1,1]'
        yield f'{{"ph":"X",{call},"args":{{"correlation":{n}}}}},\n{{"ph":"X",{kernel},"args":{{{arguments}}}}},\n', 1


def write_trace(path: Path, pieces: Pieces, size: int) -> int:
    """Returns how many kernels it has."""
    kernels = 0
    with path.open("w") as file:
        written = file.write('{"traceEvents": [')
        while written < size:
            text, count = next(pieces)
            written += file.write(text)
            kernels += count
        file.write('{"ph": "M"}]}')
    return kernels


def measure(command: Command) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(words(command), stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        sys.exit(f"{' '.join(words(command))} ended with {child.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def report(label: str, costs: list[Cost]) -> Cost:
    cost = Cost(*map(statistics.median, zip(*costs, strict=True)))
    print(f"  {label:<22}{cost.seconds:7.2f} s {cost.cpu_seconds:7.2f} CPU s {cost.megabytes:7.0f} MB", flush=True)
    return cost


def compare(harness: Harness, pieces: Callable[[], Pieces], size: int, rounds: int) -> bool:
    """Returns whether the targets were met."""
    trace = harness.scratch / "trace.json"

    def imported(kernels: int) -> Cost:
        shutil.rmtree(harness.recording, ignore_errors=True)
        cost = measure([harness.wavetap, "import", trace, "-o", harness.recording])
        if harness.count("kernels WHERE tid IS NOT NULL") != kernels:
            sys.exit(f"the recording lacks some of the {kernels} kernels, or their launches")
        return cost

    kernels = write_trace(trace, pieces(), size // 10)
    tenth = report("wavetap, a tenth", [imported(kernels) for _ in range(rounds)])
    kernels = write_trace(trace, pieces(), size)
    turns = [(imported(kernels), measure([sys.executable, "-c", LOAD, trace])) for _ in range(rounds)]
    ours, python = report("wavetap", [turn[0] for turn in turns]), report("json.load", [turn[1] for turn in turns])
    speedup = python.seconds / ours.seconds
    print(f"  {trace.stat().st_size / 1e6:,.0f} MB of trace, with {kernels:,} kernels")
    print(f"  {speedup:.1f}x as fast as json.load ({python.cpu_seconds / ours.cpu_seconds:.1f}x by CPU time)")
    growth, cpu_growth = ours.seconds / tenth.seconds, ours.cpu_seconds / tenth.cpu_seconds
    print(f"  ten times the input takes {growth:.1f}x as long ({cpu_growth:.1f}x by CPU time)")
    return speedup >= LEAST_SPEEDUP and ours.megabytes < MOST_MEGABYTES


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--megabytes", type=int, default=1000)
    arguments.add_argument("--rounds", type=int, default=3)
    options = arguments.parse_args()
    harness, traces = Harness(options), {"real": real, "dense": dense}
    for name in options.names or traces:
        print(name, flush=True)
        met = compare(harness, traces[name], options.megabytes * 10**6, options.rounds)
        print(f"  {LEAST_SPEEDUP}x in under {MOST_MEGABYTES} MB: {'met' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
