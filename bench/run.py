#!/usr/bin/env python3
"""Measures what docs/performance.md states. Contenders take turns, and medians are compared.

With no GPU, after scripts/test: ranges flood start-up enqueues hip hip-flat hip-memory
With an NVIDIA GPU, nvcc, nsys, ncu and PyTorch: train launch finish memory counters
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import ROOT, Command, Harness, number_after, parser, resident_megabytes, run, take_turns, words
from turns import Contender, play, ratio_of_added

ONE_PASS = ["gpu__time_duration.sum", "dram__bytes_read.sum", "dram__bytes_write.sum", "sm__inst_executed.sum"]
STALLS = ["long_scoreboard", "short_scoreboard", "barrier", "wait", "membar", "not_selected"]
THREE_PASSES = ONE_PASS + [f"smsp__warps_issue_stalled_{reason}.sum" for reason in STALLS]


def watch_memory(command: Command, env: dict[str, str] | None = None) -> tuple[list[float], list[float]]:
    """The resident megabytes of a process and of its first child, twenty times a second, until either ends.

    That leaves out the summary, whose memory does not depend on the length of the run.
    """
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(words(command), env=os.environ | (env or {}), stdout=quiet, stderr=quiet)
    parent: list[float] = []
    child: list[float] = []
    while process.poll() is None:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        if children or not child:
            parent.append(resident_megabytes(process.pid))
        child += [resident_megabytes(pid) for pid in children[:1]]
        time.sleep(0.05)
    return parent, child


def peaks_by_quarter(samples: list[float]) -> str:
    quarter = -(-len(samples) // 4)
    return " ".join(f"{max(samples[start : start + quarter]):.0f}" for start in range(0, len(samples), quarter))


class Benchmarks(Harness):
    rounds = 5
    processes = 12

    def ranges_program(self) -> Path:
        folders = [ROOT / "target/test-tools/cuda-include", Path("/usr/local/cuda/include")]
        return self.build(self.workloads / "ranges.c", *(f"-I{folder}" for folder in folders), "-ldl")

    def bare_cupti(self) -> dict[str, str]:
        library = self.build(self.workloads / "trace.cpp")
        return {"CUDA_INJECTION64_PATH": str(library)}

    def ranges(self) -> None:
        """An NVTX push and pop"""
        command: Command = [self.ranges_program(), 2_000_000]
        contenders = {
            "clock_gettime": lambda: number_after("clock_ns", run(command)),
            "wavetap": lambda: number_after("range_ns", run(self.under_wavetap(command))),
        }
        if shutil.which(self.nsys()):
            contenders["nsys"] = lambda: number_after("range_ns", run(self.under_nsys([command[0], 200_000])))
        ns = take_turns(self.rounds, "ns", contenders)
        print(f"  wavetap / clock_gettime: {ns['wavetap'] / ns['clock_gettime']:.2f}")

    def flood(self) -> None:
        """20 million ranges from one thread, flat out, on two cores"""
        two = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
        for _ in range(self.rounds):
            command = self.under_wavetap([self.ranges_program(), 20_000_000])
            collector, program = watch_memory(["taskset", "-c", two, *command])
            print(
                f"  recorded {self.count('ranges')}, loss rows {self.count('losses')},"
                f" program {max(program):.0f} MB, collector {max(collector):.0f} MB,"
                f" finished {(len(collector) - len(program)) * 0.05:.1f} s after the program"
            )

    def start_up(self) -> None:
        """A whole run of one range, by --buffer-size"""

        def milliseconds(size: str) -> float:
            command = self.under_wavetap([self.ranges_program(), 1], "--buffer-size", size)
            start = time.perf_counter()
            run(command)
            return (time.perf_counter() - start) * 1e3

        take_turns(self.rounds * 2, "ms", {size: partial(milliseconds, size) for size in ("64K", "32M", "64G")})

    def enqueues(self) -> None:
        """An empty OpenCL kernel, enqueued and waited for in batches of 1,000"""
        command: Command = [self.build(self.workloads / "enqueues.c", "-lOpenCL"), 100_000]
        contenders = {
            "untraced": lambda: number_after("enqueue_ns", run(command)),
            "wavetap": lambda: number_after("enqueue_ns", run(self.under_wavetap(command))),
        }
        take_turns(self.rounds, "ns", contenders)

    @staticmethod
    def stand_in_driver() -> dict[str, str]:
        folder = ROOT / "target/tmp/driver"
        flags: Command = ["--profile", "stand-in", "--package", "stand-in-kfd", "--target-dir", folder]
        run(["cargo", "build", *flags, "--manifest-path", ROOT / "Cargo.toml"])
        return {"LD_PRELOAD": str(folder / "stand-in/libstand_in_kfd.so"), "STAND_IN_GPUS": "gfx90a"}

    def hip_memory(self) -> None:
        """The interpreter behind --memory on AMD, by the length of the call that launches an inspected kernel"""
        program = ROOT / "target/tmp/rocm-6/hip_memory"
        tools = ROOT / "target/test-tools"
        script = ROOT / "tests/programs/triton_jobs.py"
        triton: Command = ["env", f"LD_LIBRARY_PATH={tools}/hip/lib", tools / "bin/python", script]
        env = {"PYTHONPATH": f"{tools}/hip/python", "TRITON_LIBHIP_PATH": f"{tools}/hip/lib/libamdhip64.so.6"}
        jobs: dict[str, tuple[Command, list[str]]] = {
            "a loop of loads and stores": ([program, "endless", 2_000_000_000], []),
            "a grid of 2 million": ([program, "wide-grid", 2_000_000], []),
            "Triton's matmul": ([*triton, "matmul=1024"], []),
            "Triton's attention": ([*triton, "attention=2048"], []),
            "all of that matmul": ([*triton, "matmul=1024"], ["--blocks", "0-255"]),
            "all of that attention": ([*triton, "attention=2048"], ["--blocks", "0-63"]),
        }
        for name, (command, flags) in jobs.items():
            run(self.under_wavetap(command, "--memory", *flags), self.stand_in_driver() | env)
            calls = "SELECT sum(end_ns - start_ns), max(end_ns - start_ns) FROM api_calls WHERE name LIKE '%Launch%'"
            ((total_ns, longest_ns),) = self.query(calls)
            ((instructions,),) = self.query("SELECT sum(executions) FROM instruction_counts")
            rate = instructions / total_ns * 1e3
            print(f"  {name}: {rate:.1f} million instructions a second, at most {longest_ns / 1e9:.2f} s a launch")

    def hip_program(self) -> Path:
        rocm = ROOT / "target/test-tools/hip"
        roctx = self.build(ROOT / "tests/stand-ins/roctx.c", f"-I{rocm}/include-7", "-shared", "-fPIC")
        flags = ["-std=gnu2x", f"-I{rocm}/include-7", f"-L{rocm}/lib", f"-Wl,-rpath,{rocm}/lib,--allow-shlib-undefined"]
        return self.build(ROOT / "tests/programs/hip.c", *flags, str(roctx), "-lamdhip64", "-lhiprtc")

    def hip_flat(self) -> None:
        """Peak resident megabytes in each quarter of 20 million launches, over the stand-in driver"""
        command: Command = [self.hip_program(), "ticks", 20_000_000]
        for flags in ([], ["--light", "--keep-last", "10s"]):
            collector, traced = watch_memory(self.under_wavetap(command, *flags), self.stand_in_driver())
            print(f"  {flags}: program {peaks_by_quarter(traced)}, collector {peaks_by_quarter(collector)}")
            print(f"    {self.count('kernels')} kernels kept, loss rows {self.count('losses')}")

    def hip(self) -> None:
        """AMD's HIP runtime over the stand-in driver"""
        program, driver = self.hip_program(), self.stand_in_driver()
        timed: Command = [program, "timed", 1_000_000]
        graph: Command = [program, "long-graph"]
        nvtx: Command = [self.ranges_program(), 1_000_000]
        contenders = {
            "clock_gettime": lambda: number_after("clock_ns", run(nvtx)),
            "node, untraced": lambda: number_after("node_ns", run(graph, driver)),
            "node, traced": lambda: number_after("node_ns", run(self.under_wavetap(graph), driver)),
            "call, untraced": lambda: number_after("call_ns", run(timed, driver)),
            "call, hidden": lambda: number_after("call_ns", run(self.under_wavetap(timed), driver)),
            "call, recorded": lambda: number_after("call_ns", run(self.under_wavetap(timed, "--api", "all"), driver)),
            "ROCTx range": lambda: number_after("range_ns", run(self.under_wavetap(timed), driver)),
            "NVTX range": lambda: number_after("range_ns", run(self.under_wavetap(nvtx))),
        }
        ns = take_turns(self.rounds, "ns", contenders)
        added = ns["call, recorded"] - ns["call, untraced"]
        print(f"  a recorded hipGetDeviceCount adds {added:.0f} ns, {added / ns['clock_gettime']:.1f} clock_gettime")
        for mode in ("timed", "ticks"):
            run(self.under_wavetap([program, mode, 1_000_000], "--api", "all"), driver)
            print(
                f"  {self.count('api_calls')} calls, {self.count('kernels')} kernels, loss rows {self.count('losses')}"
            )

    def train(self) -> None:
        """A launch-bound PyTorch training step"""
        script: Command = [sys.executable, ROOT / "bench/turns.py", self.workloads / "train.py"]
        plain: Command = [*script, "none"]
        contenders = []
        for copy in range(self.processes):
            self.recording, self.nsys_report = self.scratch / f"train-{copy}", self.scratch / f"train-{copy}.nsys-rep"
            contenders += [
                Contender("untraced", plain),
                Contender("bare CUPTI", plain, self.bare_cupti()),
                Contender("wavetap", self.under_wavetap(plain)),
            ]
            # These are far behind, so fewer will do.
            if copy % 4 == 0:
                contenders += [Contender("nsys", self.under_nsys(plain))]
                contenders += [Contender("torch.profiler", [*script, "kineto_cuda"])]
        ms = play(contenders, self.rounds)
        for name, times in ms.items():
            print(f"  {name:<16}{statistics.mean(times):7.3f} ms   ({' '.join(f'{one:.2f}' for one in times)})")
        for other in ("bare CUPTI", "nsys", "torch.profiler"):
            print(f"  added by wavetap / by {other}: {ratio_of_added(ms, 'wavetap', other, 'untraced')}")
        print(f"  the last recording has {self.count('kernels')} kernels")

    def launch(self) -> None:
        """Launching an empty kernel"""
        command: Command = [self.build(self.workloads / "launch.cu"), 20_000]
        contenders = {
            "untraced": lambda: number_after("median", run(command)),
            "bare CUPTI": lambda: number_after("median", run(command, self.bare_cupti())),
            "wavetap": lambda: number_after("median", run(self.under_wavetap(command))),
            # This attaches CUPTI and never opens a window, which leaves it as it is between two.
            "wavetap, paused": lambda: number_after("median", run(self.under_wavetap(command, "--capture-api"))),
            "nsys": lambda: number_after("median", run(self.under_nsys(command))),
        }
        us = take_turns(self.rounds, "µs", contenders)
        print(f"  wavetap / bare CUPTI: {us['wavetap'] / us['bare CUPTI']:.3f}")

    def finish(self) -> None:
        """From the exit of a program that made 501,000 launches to the tool's own exit"""
        exit_time = self.scratch / "exit-time"
        program = self.build(self.workloads / "launch.cu")
        command: Command = ["sh", "-c", '"$0" 100000; date +%s.%N > "$1"', program, exit_time]

        def seconds(wrap: Callable[[Command], Command]) -> float:
            run(wrap(command))
            return time.time() - float(exit_time.read_text())

        take_turns(self.rounds, "s", {"wavetap": partial(seconds, self.under_wavetap)})
        take_turns(1, "s", {"nsys": partial(seconds, self.under_nsys)})
        sizes = [size / self.count("kernels") for size in (self.recording_bytes(), self.nsys_report.stat().st_size)]
        print(f"  bytes a launch: wavetap {sizes[0]:.1f}, nsys {sizes[1]:.1f}")

    def memory(self) -> None:
        """Peak resident megabytes in each quarter of a run of 10 million kernels"""
        program = self.build(self.workloads / "launch.cu")
        for mode in ("stream", "graph"):
            untraced, _ = watch_memory([program, 100_000, mode])
            collector, traced = watch_memory(self.under_wavetap([program, 2_000_000, mode]))
            print(f"  {mode}: recorded {self.count('kernels')}, loss rows {self.count('losses')}")
            print(f"    program {peaks_by_quarter(traced)} (untraced {max(untraced):.0f})")
            print(f"    collector {peaks_by_quarter(collector)}, files {len(list(self.recording.rglob('*.parquet')))}")
        script: Command = [sys.executable, self.workloads / "train.py", "none"]
        sizes = [number_after("rss_MB", run(command)) for command in (script, self.under_wavetap(script))]
        print(f"  train.py: untraced {sizes[0]:.0f} MiB, traced {sizes[1]:.0f} MiB")

    def counters(self) -> None:
        """Whole runs that collect the same counters for every kernel, from start to exit"""
        program = self.build(ROOT / "tests/gpu/programs/counted.cu")

        def seconds(wrap: Callable[[], Command]) -> float:
            command, start = wrap(), time.perf_counter()
            run(command)
            return time.perf_counter() - start

        for counters, kernels, flags in [(ONE_PASS, 2000, []), (THREE_PASSES, 200, ["--replay"])]:
            command: Command = [program, "uniform", kernels]
            ours = partial(self.under_wavetap, command, "--counters", ",".join(counters), *flags)
            print(f"  {kernels} kernels. {run(ours()).splitlines()[0]}")
            times = take_turns(min(self.rounds, 3), "s", {"wavetap": partial(seconds, ours)})
            times |= take_turns(1, "s", {"ncu": partial(seconds, partial(self.under_ncu, command, counters))})
            print(f"  ncu / wavetap: {times['ncu'] / times['wavetap']:.1f}, {self.count('counters')} values")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rounds", type=int, default=5)
    arguments.add_argument("--processes", type=int, default=12, help="of each main contender in train")
    options = arguments.parse_args()
    benchmarks = Benchmarks(options)
    benchmarks.rounds, benchmarks.processes = options.rounds, options.processes
    everything = ["ranges", "flood", "start-up", "enqueues"]
    everything += ["hip", "hip-flat", "hip-memory"] if (ROOT / "target/test-tools/hip").exists() else []
    everything += ["train", "launch", "finish", "memory", "counters"] if shutil.which("nvidia-smi") else []
    for name in options.names or everything:
        benchmark = getattr(benchmarks, name.replace("-", "_"), None) or arguments.error(f"no benchmark is {name}")
        print(f"{name}: {benchmark.__doc__}", flush=True)
        benchmark()


if __name__ == "__main__":
    main()
