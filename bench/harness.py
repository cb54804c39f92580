"""What the benchmarks and the GPU checks share: building workloads, and running them under each tool."""

import argparse
import glob
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
Command = Sequence[str | int | Path]


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    result.add_argument("names", nargs="*", help="what to run; by default, everything")
    result.add_argument("--wavetap", type=Path, default=ROOT / "target/release/wavetap")
    return result


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


def run(command: Command, env: Mapping[str, str] | None = None, status: int = 0) -> str:
    """The command's output, both streams together."""
    done = subprocess.run(
        words(command),
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=300,
        check=False,
    )
    if done.returncode != status:
        raise RuntimeError(f"{' '.join(words(command))} ended with {done.returncode}:\n{done.stdout[-1500:]}")
    return done.stdout


def number_after(label: str, output: str) -> float:
    found = re.search(rf"{re.escape(label)} +([\d.]+)", output)
    if not found:
        raise RuntimeError(f"no {label!r} in:\n{output[-1500:]}")
    return float(found[1])


def resident_megabytes(pid: int | str) -> float:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
    except OSError:
        return 0


def take_turns(rounds: int, unit: str, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Each contender's median. The order rotates, so that none always follows the same other."""
    names = list(contenders)
    results: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            results[name].append(contenders[name]())
    for name, values in results.items():
        each = " ".join(f"{value:.4g}" for value in values)
        print(f"  {name:<16}{statistics.median(values):9.4g} {unit}   ({each})")
    for name in names if "wavetap" in results and "untraced" in results and rounds > 1 else []:
        # Round by round, which cancels the host's slow drift.
        extra = [ours - theirs for ours, theirs in zip(results["wavetap"], results[name], strict=True)]
        if name != "wavetap":
            error = statistics.stdev(extra) / rounds**0.5
            print(f"  wavetap less {name}: {statistics.mean(extra):.3g} {unit}, standard error {error:.2g}")
    return {name: statistics.median(values) for name, values in results.items()}


class Harness:
    workloads = ROOT / "bench/workloads"

    def __init__(self, options: argparse.Namespace) -> None:
        self.wavetap: Path = options.wavetap.resolve()
        self._scratch = tempfile.TemporaryDirectory(prefix="wavetap-bench-")
        self.scratch = Path(self._scratch.name)
        self.recording = self.scratch / "recording"
        self.nsys_report = self.scratch / "report.nsys-rep"

    def build(self, source: Path, *flags: str) -> Path:
        """A C or CUDA program or, from C++, a library that uses CUPTI."""
        target = self.scratch / source.stem
        if target.exists():
            return target
        if source.suffix == ".cu":
            run(["nvcc", "-O2", "-arch=native", source, "-o", target, *flags])
        elif source.suffix == ".cpp":
            cuda = Path(shutil.which("nvcc") or sys.exit("nvcc is not on PATH")).resolve().parent.parent
            places = [f"-I{cuda}/include", f"-I{cuda}/extras/CUPTI/include"]
            places += [f"-L{cuda}/lib64", f"-L{cuda}/extras/CUPTI/lib64"]
            run(["c++", "-O2", "-shared", "-fPIC", *places, source, "-o", target, "-lcupti", *flags])
        else:
            run(["cc", "-O2", source, "-o", target, *flags])
        return target

    def under_wavetap(self, command: Command, *flags: str) -> Command:
        shutil.rmtree(self.recording, ignore_errors=True)
        return [self.wavetap, "record", "-o", self.recording, *flags, "--", *command]

    def under_nsys(self, command: Command) -> Command:
        flags = ["-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-f", "true", "-o", str(self.nsys_report)]
        return [self.nsys(), "profile", *flags, *command]

    @staticmethod
    def under_ncu(command: Command, counters: Sequence[str]) -> Command:
        flags = ["--clock-control", "none", "--cache-control", "none", "--csv", "--print-units", "base"]
        return ["ncu", *flags, "--metrics", ",".join(counters), *command]

    @staticmethod
    def nsys() -> str:
        bundled = glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-x64/nsys")
        return shutil.which("nsys") or max(bundled, default="nsys")

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(row.values()) for row in self.json("query", sql)]

    def json(self, *arguments: str | Path, of: Path | None = None) -> Any:
        """What a command says of the recording, or of another."""
        command: Command = [self.wavetap, arguments[0], of or self.recording, *arguments[1:], "--format", "json"]
        done = subprocess.run(words(command), capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr[-1500:])
        return json.loads(done.stdout)

    def count(self, rows: str) -> int:
        return int(self.query(f"SELECT count(*) FROM {rows}")[0][0])

    def recording_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.recording.rglob("*") if path.is_file())
