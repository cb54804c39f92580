"""Times `wavetap analyze` against its targets. Needs no GPU, about 3 GB in TMPDIR, and the sample workloads.

samples    each sample workload, under 0.1 s
large      100,000 dispatches of 1,000 counters in a merged workload, under 10 s and 1 GiB
raw        the same as 20 raw passes, one of which lacks a dispatch
both       the merged file beside 20 whole raw passes, which are read to check it
recording  the same as a recording
"""

import csv
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from harness import ROOT, Command, Harness, parser, run, words

SAMPLES = ROOT / os.environ.get("WAVETAP_SAMPLES", "../shared/samples") / "workloads"
MODEL = SAMPLES / "mi200_mixbench"
DISPATCHES, COUNTERS, PASSES = 100_000, 1_000, 20
LAUNCH = [
    *("Kernel_Name", "GPU_ID", "Grid_Size", "Workgroup_Size", "LDS_Per_Workgroup", "Scratch_Per_Workitem"),
    *("Arch_VGPR", "SGPR", "Start_Timestamp", "End_Timestamp"),
]
# The model has fewer counters, so some are repeated under this suffix.
COPY = "_AGAIN"
BLOCKS = ("SQ", "GRBM_", "TA_", "TD_", "TCP_", "TCC_", "SPI_", "CPC_", "CPF_")


def measure(command: Command) -> tuple[float, float, float]:
    """Seconds elapsed, seconds of CPU, and the most MiB resident."""
    start = time.perf_counter()
    with subprocess.Popen(words(command), stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(words(command))} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def meets_targets(harness: Harness, path: Path, rounds: int, most_seconds: float) -> bool:
    results = [measure([harness.wavetap, "analyze", path]) for _ in range(rounds)]
    elapsed, cpu, resident = (statistics.median(column) for column in zip(*results, strict=True))
    is_met: bool = elapsed < most_seconds and resident < 1024
    verdict = "met" if is_met else "MISSED"
    print(f"{path.name:<16}{elapsed:8.3f} s{cpu:8.3f} s of CPU{resident:6.0f} MiB   {most_seconds} s, 1 GiB: {verdict}")
    return is_met


def counters_of(source: Path) -> list[str]:
    with source.open() as file:
        return [name for name in next(csv.reader(file)) if name.startswith(BLOCKS)]


def repeat(source: Path, target: Path, counters: Sequence[str], without: int | None = None) -> None:
    """Writes the source's real dispatches over and over, under new ids."""
    columns = [*LAUNCH, *counters]
    with source.open() as file:
        rows = [[row[name.removesuffix(COPY)] for name in columns] for row in csv.DictReader(file)]
    lines = [f'"{name}",{",".join(cells)}\n' for name, *cells in rows]
    with target.open("w") as file:
        file.write(",".join(["Dispatch_ID", *columns]) + "\n")
        file.writelines(f"{at},{lines[at % len(lines)]}" for at in range(DISPATCHES) if at != without)


def workload(scratch: Path, layout: str) -> Path:
    folder = scratch / layout
    if folder.exists():
        return folder
    folder.mkdir()
    for name in ("sysinfo.csv", "roofline.csv"):
        (folder / name).write_bytes((MODEL / name).read_bytes())
    for source in [*MODEL.glob("SQ_*.csv"), MODEL / "timestamps.csv"]:
        repeat(source, folder / source.name, counters_of(source))
    merged = MODEL / "pmc_perf.csv"
    real = counters_of(merged)
    counters = real + [name + COPY for name in real[: COUNTERS - len(real)]]
    assert len(counters) == COUNTERS
    if layout != "raw":
        repeat(merged, folder / merged.name, counters)
    for number in range(0 if layout == "large" else PASSES):
        without = 80 if (layout, number) == ("raw", 3) else None
        repeat(merged, folder / f"pmc_perf_{number}.csv", counters[number::PASSES], without)
    return folder


def main() -> None:
    options = parser(__doc__).parse_args()
    names = options.names or ["samples", "large", "raw", "both", "recording"]
    if not MODEL.exists():
        sys.exit(f"there is no {MODEL}: set WAVETAP_SAMPLES")
    harness, results = Harness(options), []
    for name in names:
        if name == "samples":
            results += [meets_targets(harness, path, 11, 0.1) for path in sorted(SAMPLES.iterdir())]
        elif name in ("large", "raw", "both"):
            results.append(meets_targets(harness, workload(harness.scratch, name), 3, 10))
        elif name == "recording":
            run([harness.wavetap, "import", workload(harness.scratch, "large"), "-o", harness.recording])
            results.append(meets_targets(harness, harness.recording, 3, 10))
        else:
            sys.exit(f"there is no benchmark called {name}")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
