"""The checks of `record --pc-sampling` and `--instruction-counts` against ncu, which run.py runs with the rest."""

import csv
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from counters import same
from harness import Harness, run, words

HERE = Path(__file__).resolve().parent
# ncu's columns for the reasons that CUPTI spells otherwise.
SPELLINGS = {"long_sb": "long_scoreboard", "short_sb": "short_scoreboard", "lg": "lg_throttle", "mio": "mio_throttle"}
SPELLINGS |= {
    "math": "math_pipe_throttle",
    "no_inst": "no_instructions",
    "dispatch": "dispatch_stall",
    "imc": "imc_miss",
}


def overlap(ours, theirs):
    """The part of two distributions that is the same."""
    return sum(min(ours[key] / ours.total(), theirs[key] / theirs.total()) for key in ours)


class SourceChecks(Harness):
    def by_ncu(self, command, kernel):
        """A row for each instruction of the kernel's second launch."""
        flags = ["--section", "SourceCounters", "--page", "source", "--print-source", "sass", "--csv"]
        flags += ["--clock-control", "none", "--cache-control", "none", "-k", kernel, "-s", "1", "-c", "1"]
        lines = run(["ncu", *flags, *command]).splitlines()
        rows = csv.DictReader(lines[next(at for at, line in enumerate(lines) if line.startswith('"Address"')) :])
        return [row for row in rows if row["Address"].startswith("0x")]

    def agrees_with_ncu(self, command, kernels):
        found, results = {}, []
        for flag in ("--instruction-counts", "--pc-sampling"):
            self.record(*command, flags=[flag])
            same(self.query("SELECT * FROM losses"), [])
            found[flag] = {kernel["name"]: kernel for kernel in self.json("source", "--instructions")["kernels"]}
        for name in kernels:
            theirs = {16 * index: row for index, row in enumerate(self.by_ncu(command, name))}
            counted, sampled = found["--instruction-counts"][name], found["--pc-sampling"][name]
            ours = {
                one["offset"]: (one["executions"], round(one["executions"] * one["active_lanes"]))
                for one in counted["instructions"]
                if one["executions"]
            }
            counts = {
                at: (2 * int(row["Instructions Executed"]), 2 * int(row["Thread Instructions Executed"]))
                for at, row in theirs.items()
            }
            same(set(ours.items()) ^ {item for item in counts.items() if item[1][0]}, set())

            lines, reasons = (
                (Counter(), Counter()),
                (Counter({one["reason"]: one["samples"] for one in sampled["stalls"]}), Counter()),
            )
            for one in (one for one in sampled["instructions"] if one["offset"] in theirs):
                row = theirs[one["offset"]]
                lines[0][one.get("line")] += one["samples"]
                lines[1][one.get("line")] += int(row["# Samples"])
                for column in (column for column in row if column.startswith("stall_") and "Not Issued" not in column):
                    reasons[1][SPELLINGS.get(column[6:], column[6:])] += int(row[column])
            for ours, theirs in (lines, reasons):
                assert overlap(ours, theirs) > 0.85, (name, ours, theirs)
            assert None not in lines[0].most_common(1)[0], lines
            results.append(
                f"{name} {sampled['samples']} samples, lines {overlap(*lines):.0%}, reasons {overlap(*reasons):.0%}"
            )
        return "; ".join(results)

    def check_source_of_access(self):
        kernels = ["copy_unit", "copy_stride8", "transpose_conflict", "transpose_padded"]
        return self.agrees_with_ncu([self.build(self.workloads / "access.cu", "-lineinfo")], kernels)

    def check_source_of_a_divergent_kernel(self):
        return self.agrees_with_ncu([self.build(HERE / "programs/divergent.cu", "-lineinfo")], ["divergent"])

    def check_source_of_triton(self):
        return self.agrees_with_ncu([sys.executable, HERE / "programs/frameworks.py", "triton_matmul"], ["matmul"])

    def check_source_of_graphs(self):
        self.record(sys.executable, self.workloads / "decode.py", flags=["--pc-sampling"], env={"STEPS": "1000"})
        same(self.query("SELECT * FROM dropped_pc_samples"), [])
        top = self.json("source", "--instructions")["kernels"][0]
        assert top["samples"] > 10_000 and all(one["text"] for one in top["instructions"]), top["samples"]
        return f"{self.whole()}; {self.query('SELECT period_cycles, sum(samples) FROM pc_samples GROUP BY 1')}"

    def check_source_goes_on_after_an_overflow(self):
        program, results = self.build(HERE / "programs/overflow.cu"), []
        for mode in ("alone", "threads", "held"):
            self.record(program, 3, mode, flags=["--pc-sampling=256"])
            assert self.count("dropped_pc_samples") > 0, mode
            later = self.query(
                "SELECT period_cycles, sum(samples) FROM pc_samples WHERE period_cycles > 256 GROUP BY 1"
            )
            assert later or mode != "alone"
            results.append(f"{mode}: {self.whole()}, {later}")
        return "; ".join(results)

    def check_source_honours_windows(self):
        self.known("timed", flags=["--pc-sampling", "--delay", "1.5s", "--duration", "0.5s"])
        ((cycles,),) = self.query("SELECT sum(samples * period_cycles) FROM pc_samples")
        seconds = cycles / self.query("SELECT clock_hz FROM devices")[0][0]
        assert 0.3 < seconds < 0.8, seconds
        return f"{seconds:.2f} s of samples in a window of 0.5 s"

    def check_source_gives_way(self):
        for flags in (["--memory"], ["--counters", "sm__ctas_launched.sum"]):
            output = self.known("mixed", flags=["--pc-sampling", *flags])
            assert "--pc-sampling" in output, output
            same((self.count("kernels"), self.count("pc_samples")), (23, 0))

    def check_source_gives_way_to_another_process(self):
        holding = [self.wavetap, "monitor", "--interval", "1ms", "-o", self.scratch / "held"]
        with subprocess.Popen(words(holding), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as holder:
            try:
                time.sleep(2)
                output = self.known("mixed", flags=["--pc-sampling"])
            finally:
                holder.terminate()
        assert "warps were not sampled: another profiler" in output, output
        return self.whole(23)
