"""Measures `record --memory` on Oclgrind: its speed, and that memory does not grow with the accesses."""

import subprocess
import time

from harness import ROOT, Command, Harness, number_after, parser, resident_megabytes, words

PROGRAMS = ROOT / "tests/programs"
GROUPS = (100, 400, 1600)


def measure(harness: Harness, groups: int, *flags: str) -> str:
    program = harness.build(PROGRAMS / "accesses.c", "-lOpenCL")
    workload: Command = [program, "many", groups, PROGRAMS / "accesses.cl"]
    command = harness.under_wavetap(workload, "--memory", "--simulate", *flags)
    start, peak = time.monotonic(), 0.0
    with subprocess.Popen(words(command), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as wavetap:
        while wavetap.poll() is None:
            peak = max(peak, resident_megabytes(wavetap.pid))
            time.sleep(0.02)
        output, _ = wavetap.communicate()
    seconds = time.monotonic() - start
    return f"{seconds:6.1f} s, program {number_after('kilobytes', output) / 1e3:4.0f} MB, wavetap {peak:4.0f} MB"


def main() -> None:
    harness = Harness(parser(__doc__).parse_args())
    measure(harness, 1)  # Builds the plugin.
    for groups in GROUPS:
        inspected = measure(harness, groups)
        accesses = harness.query("SELECT sum(lanes) FROM memory_sites")[0][0]
        print(f"{accesses:>11,} accesses: {inspected}")
        print(f"{'not inspected':>20}: {measure(harness, groups, '--kernels', 'none')}")


if __name__ == "__main__":
    main()
