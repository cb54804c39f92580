#!/usr/bin/env python3
"""What --light, Python stacks, --allocations and --pc-sampling cost and give, on an NVIDIA GPU with PyTorch and ncu.

The benchmarks are: windows, decode, train, gpt, launch, accuracy, flat, stack-bytes, sampling and source.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from capture_cost import Decoder
from harness import ROOT, Command, Harness, number_after, parser, run
from run import peaks_by_quarter, watch_memory
from turns import Contender, play

LIGHT, STACKLESS = "--light", "--no-stacks"
FLIGHT = [LIGHT, "--keep-last", "10s"]


class Comparison(NamedTuple):
    name: str
    launches: float
    estimated_ns: float
    exact_ns: float
    margin: float


def report_errors(kernels: Sequence[Comparison]) -> None:
    """In the total, and in the kernels that hold 90% of it."""
    total_ns, held_ns, errors_ns, covered = sum(one.launches * one.exact_ns for one in kernels), 0.0, [], 0
    for one in sorted(kernels, key=lambda one: -one.launches * one.exact_ns):
        if held_ns < 0.9 * total_ns:
            errors_ns.append(one.estimated_ns - one.exact_ns)
            covered += abs(errors_ns[-1]) <= one.margin * one.estimated_ns
            if abs(errors_ns[-1]) > max(1000, 0.06 * one.exact_ns):
                error = f"{errors_ns[-1]:+.0f} of {one.exact_ns:.0f} ns, with a stated margin of {one.margin:.0%}"
                print(f"    over 1 µs and 6% off: {error}: {one.name[:100]}")
        held_ns += one.launches * one.exact_ns
    total = sum(one.launches * one.estimated_ns for one in kernels) / total_ns - 1
    median = f"median error of {len(errors_ns)}: {statistics.median(errors_ns):+.0f} ns"
    print(f"    total {total:+.1%}; {median}; {covered} within their stated margins", flush=True)


class Benchmarks(Harness):
    seconds = 30
    processes = 6

    def script(self, name: str) -> Command:
        arguments = {"train": ["none"], "gpt": ["eager"]}.get(name, [])
        return [self.workloads / f"{name}.py", *arguments]

    def windows(self) -> None:
        """What --light adds in an open window, over a closed one in the same process"""
        trainings = [("train", flags) for flags in ([LIGHT], [LIGHT, STACKLESS], FLIGHT)]
        for name, flags in [("decode", [LIGHT]), ("gpt", [LIGHT]), *trainings]:
            # A graph's steps hardly vary.
            seconds = self.seconds // 4 if name == "decode" else self.seconds
            command: Command = [sys.executable, ROOT / "bench/windows.py", seconds, *self.script(name)]
            output = run(self.under_wavetap(command, *flags, "--capture-api", "--quiet"), {"WORKERS": "8"})
            print(" ", name, *flags, next(line for line in output.splitlines() if "step_ms" in line), flush=True)

    def by_turns(self, name: str) -> Command:
        return [sys.executable, ROOT / "bench/turns.py", *self.script(name)]

    def against_untraced(self, plain: Command, modes: Sequence[str], processes: int, rounds: int) -> None:
        contenders: list[Contender] = []
        for copy in range(processes):
            for mode in ["untraced", *modes]:
                self.recording = self.scratch / f"contender-{len(contenders)}"
                self.nsys_report = self.recording.with_suffix(".nsys-rep")
                command, env = plain, {"WORKERS": "8"}
                if mode.startswith("record"):
                    command = self.under_wavetap(plain, *mode.split()[1:])
                elif mode.startswith("bare CUPTI"):
                    env["CUDA_INJECTION64_PATH"] = str(self.build(self.workloads / "trace.cpp"))
                    env |= {"OWN_CLOCK": "1"} if "TSC" in mode else {}
                elif mode == "nsys":
                    command = self.under_nsys(plain)
                contenders += [Contender(mode, command, env)] if mode != "nsys" or copy < 2 else []
        ms = play(contenders, rounds)
        base = ms.pop("untraced")
        print(f"  untraced: {statistics.mean(base):.4g} ms")
        for mode, times in ms.items():
            means = [[statistics.mean(random.choices(one, k=len(one))) for one in (times, base)] for _ in range(2000)]
            low, *_, high = statistics.quantiles([ours / theirs - 1 for ours, theirs in means], n=40)
            print(f"  {mode}: {statistics.mean(times) / statistics.mean(base) - 1:+.2%} ({low:+.2%} to {high:+.2%})")

    def decode(self) -> None:
        """A step replayed from a graph, in processes that take turns"""
        self.against_untraced(self.by_turns("decode"), ["record", f"record {LIGHT}", "nsys"], self.processes, 6)

    def train(self) -> None:
        """A step that is bound by launches, in processes that take turns"""
        flags = ["", STACKLESS, LIGHT, f"{LIGHT} {STACKLESS}", "--allocations"]
        others = ["nsys", "bare CUPTI", "bare CUPTI on the TSC"]
        self.against_untraced(
            self.by_turns("train"), [*(f"record {flag}" for flag in flags), *others], self.processes, 10
        )

    def gpt(self) -> None:
        """A step that is bound by the GPU, in processes that take turns"""
        self.against_untraced(self.by_turns("gpt"), ["record", f"record {LIGHT}", "nsys"], 2, 4)

    def launch(self) -> None:
        """Launching an empty kernel, with a capture window open and closed by turns, and then in separate processes"""
        program = self.build(self.workloads / "launch.cu")
        for flags in ([LIGHT], FLIGHT):
            output = run(self.under_wavetap([program, 4000, "windows"], *flags, "--capture-api", "--quiet"))
            print(" ", *flags, output.splitlines()[0])
        modes = ["record", f"record {LIGHT}", " ".join(["record", *FLIGHT]), "nsys"]
        self.against_untraced([program, 4000, "turns"], modes, self.processes, 10)

    def accuracy(self) -> None:
        """Each kernel's mean time under --light, against CUPTI's in other steps of the same process"""
        import torch

        for name in ("decode", "train", "gpt"):
            command: Command = [sys.executable, ROOT / "bench/beside_cupti.py", self.seconds, *self.script(name)]
            output = run(self.under_wavetap(command, LIGHT, "--quiet"), {"WORKERS": "8"})
            exact = json.loads(output.partition("mean_ns")[2].splitlines()[0])
            symbols = dict(self.query("SELECT DISTINCT name, coalesce(mangled_name, name) FROM kernels"))
            summary = self.json("summary")
            margins = {one["name"]: (one["margin_ns"] or 0) / max(one["total_ns"], 1) for one in summary["kernels"]}
            kernels = [
                Comparison(
                    one["name"], one["launches"], one["ns"] / one["launches"], exact[torchs_name], margins[one["name"]]
                )
                for one in summary["steady"]["by_kernel"]
                if (torchs_name := torch._C._demangle(symbols[one["name"]])) in exact
            ]
            print(f"  {name}: {len(kernels)} of the {len(symbols)} kernels ran in CUPTI's steps")
            report_errors(kernels)

    def flat(self) -> None:
        """Peak megabytes in each quarter of 100 million graph kernels under --light --keep-last"""
        program = self.build(self.workloads / "launch.cu")
        asked = ["nvidia-smi", "--query-compute-apps=name,used_memory", "--format=csv,noheader,nounits", "--loop=2"]
        with subprocess.Popen(asked, stdout=subprocess.PIPE, text=True) as gpu:
            collector, traced = watch_memory(self.under_wavetap([program, 20_000_000, "graph"], *FLIGHT))
            gpu.terminate()
            on_gpu = [float(line.split()[-1]) for line in gpu.communicate()[0].splitlines() if str(program) in line]
        print(f"  program {peaks_by_quarter(traced)}, collector {peaks_by_quarter(collector)}")
        print(f"  GPU {peaks_by_quarter(on_gpu or [0])}, disk {self.recording_bytes() / 1e6:.0f}")
        print(f"  losses: {self.query('SELECT * FROM losses')}")

    def stack_bytes(self) -> None:
        """The size of a recording of train.py, and peak megabytes in each quarter of 10 million launches from Python"""
        for flags in ([], [STACKLESS], [LIGHT]):
            run(self.under_wavetap([sys.executable, *self.script("train")], *flags), {"STEPS": "1000"})
            print(f"  {flags}: {self.recording_bytes() / self.count('kernels'):.1f} bytes a launch")
        loop = "import torch\nx = torch.ones(1, device='cuda')\nfor _ in range(10**7): x.neg_()"
        collector, traced = watch_memory(self.under_wavetap([sys.executable, "-c", loop]))
        print(f"  {self.count('kernels WHERE python_stack_id IS NOT NULL')} launches with a stack")
        print(f"  program {peaks_by_quarter(traced)}, collector {peaks_by_quarter(collector)}")

    def sampling(self) -> None:
        """What --pc-sampling adds to tracing decode.py. One process at a time can sample a GPU, so each of several
        takes turns with the same traced ones"""

        def start(number: int, *flags: str) -> Decoder:
            self.recording = self.scratch / f"decode-{number}"
            return Decoder(self.under_wavetap([sys.executable, *self.script("decode")], "--quiet", *flags), {})

        traced, added = [start(number) for number in range(3)], []
        for number in range(4):
            sampled = start(len(traced) + number, "--pc-sampling")
            rounds = [[decoder.step_ms() for decoder in (sampled, *traced)] for _ in range(7)][1:]
            added.append(statistics.median(ours / statistics.mean(theirs) * 100 - 100 for ours, *theirs in rounds))
            sampled_megabytes = number_after("rss_MB", sampled.finish())
        traced_megabytes = statistics.mean(number_after("rss_MB", decoder.finish()) for decoder in traced)
        each = " ".join(f"{percent:+.2f}" for percent in added)
        print(f"  adds {statistics.mean(added):+.2f}% ({each}) and {sampled_megabytes - traced_megabytes:.0f} MiB")

    def source(self) -> None:
        """From the command to the source view of gpt.py's ten top kernels"""
        command: Command = [sys.executable, *self.script("gpt")]
        began = time.perf_counter()
        run(command, {"STEPS": "5"})
        print(f"  the program alone {time.perf_counter() - began:.1f} s")
        began = time.perf_counter()
        run(self.under_wavetap(command, "--pc-sampling"), {"STEPS": "5"})
        kernels = self.json("source")["kernels"][:10]
        ours = time.perf_counter() - began
        print(
            f"  wavetap {ours:.1f} s, with at least {min(kernel['samples'] for kernel in kernels)} samples", flush=True
        )
        flags: Command = ["--section", "SourceCounters", "--clock-control", "none", "-o", self.scratch / "report", "-f"]
        began = time.perf_counter()
        output = run(["ncu", *flags, "--filter-mode", "per-launch-config", "-c", 1, *command], {"STEPS": "1"})
        theirs, launches = time.perf_counter() - began, output.count("==PROF== Profiling")
        print(f"  ncu on {launches} launches, one of each kernel: {theirs:.1f} s, {theirs / ours:.1f} times")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seconds", type=int, default=30, help="of each run in windows and accuracy")
    arguments.add_argument("--processes", type=int, default=6, help="of each contender in decode, train and launch")
    options = arguments.parse_args()
    benchmarks = Benchmarks(options)
    benchmarks.seconds, benchmarks.processes = options.seconds, options.processes
    for name in options.names or arguments.error("name some benchmarks"):
        benchmark = getattr(benchmarks, name.replace("-", "_"))
        print(f"{name}: {benchmark.__doc__}", flush=True)
        benchmark()


if __name__ == "__main__":
    main()
