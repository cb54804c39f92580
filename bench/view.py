#!/usr/bin/env python3
"""Measures `view`, `report` and `summary` on a generated recording, and Perfetto's load beside `view`'s.

Names: summary, index, browser, report, perfetto. Needs no GPU. Run scripts/test first, and then this with
target/test-tools/bin/python. Recordings are kept in --folder between runs, and need about 3 GB.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from exports import Cost, cost_of
from harness import ROOT, Command, Harness, parser, words

NAMES = ["summary", "index", "browser", "report", "perfetto"]
COMPARED_EVENTS = 5_000_000


def quiet(command: Command) -> Command:
    return ["sh", "-c", 'exec "$@" >/dev/null', "sh", *command]


def described(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s ({cost.cpu_seconds:.2f} s of CPU), {cost.megabytes:.0f} MB"


def percentiles(milliseconds: list[float]) -> str:
    cuts = statistics.quantiles(milliseconds, n=100)
    return f"median {cuts[49]:.1f} ms, 95th percentile {cuts[94]:.1f} ms, most {max(milliseconds):.1f} ms"


def megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.glob("*/*")] if file.is_file()) / 1e6


class Viewing(Harness):
    def summary(self, recording: Path) -> None:
        costs = [cost_of(quiet([self.wavetap, "summary", recording])) for _ in range(3)]
        print(f"summary, the median of 3: {described(sorted(costs, key=lambda cost: cost.seconds)[1])}")

    def start_and_stop(self, recording: Path) -> Cost:
        """The cost of `view` up to when it prints its address."""
        start = time.perf_counter()
        command = words([self.wavetap, "view", recording])
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        if not (server.stdout and server.stdout.readline()):
            raise RuntimeError(server.communicate()[1])
        seconds = time.perf_counter() - start
        server.terminate()
        _, _, usage = os.wait4(server.pid, 0)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)

    def index(self, recording: Path) -> None:
        index = recording / ".view-index"
        index.unlink(missing_ok=True)
        print(f"index: {described(self.start_and_stop(recording))}; {megabytes(index):.0f} MB on disk")

    def in_chromium(self, recording: Path, moves: int) -> Any:
        command = words(["node", ROOT / "bench/view.js", self.wavetap, recording, moves])
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    def browser(self, recording: Path) -> None:
        self.start_and_stop(recording)
        with (recording / ".view-index").open() as index:
            os.fsync(index.fileno())
            os.posix_fadvise(index.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for cache in ["the index on disk only", "the same views again"]:
            found = self.in_chromium(recording, 400)
            print(f"browser, with {cache} ({found['lanes']} lanes in 1920 x 1080):")
            print(f"  first view: {found['first_view_s']:.2f} s from the command; overview {found['overview_s']:.2f} s")
            print(f"  {len(found['answered_ms'])} pans and zooms, answered: {percentiles(found['answered_ms'])}")
            print(f"  from the wheel to the new drawing: {percentiles(found['drawn_ms'])}")
            print(f"  a search {found['search_s']:.2f} s, statistics of everything {found['statistics_s']:.2f} s")
            print(f"  server: {found['server_mb']:.0f} MB at most; {found['server_ms_a_move']:.1f} ms of CPU a move")
            print(f"  Chromium (PSS): {found['browser_mb']:.0f} MB at most, and {found['blank_mb']:.0f} MB when blank")
            print(f"  of which the page's process: {found['page_mb']:.0f} MB")

    def report(self, recording: Path) -> None:
        page = self.scratch / "report.html"
        cost = cost_of([self.wavetap, "report", recording, "-o", page])
        print(f"report: {described(cost)}; the file has {megabytes(page):.2f} MB")

    def perfetto(self, recording: Path, loader: Path) -> None:
        trace = self.scratch / "trace.pftrace"
        cost_of([self.wavetap, "export", recording, "--to", "perfetto", "-o", trace])
        (recording / ".view-index").unlink(missing_ok=True)
        first, again = (self.in_chromium(recording, 0)["first_view_s"] for _ in range(2))
        print(f"{COMPARED_EVENTS:,} events, from the command to a drawn timeline: {first:.2f} s, then {again:.2f} s")
        self.index(recording)
        # The first run may fetch the engine.
        (self.scratch / "empty").touch()
        cost_of(quiet([loader, self.scratch / "empty", "select 1"]))
        counted = self.scratch / "slices"
        script = '"$0" "$1" "select cast(count(*) as text) from slice" > "$2"'
        cost = cost_of(["sh", "-c", f"exec {script}", loader, trace, counted])
        if not counted.read_text().strip():
            sys.exit("The engine gave no answer. Its loader must feed it a trace this large in pieces.")
        print(f"Perfetto's engine, loading {int(counted.read_text()):,} slices and drawing none: {described(cost)}")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--events", type=int, default=100_000_000)
    arguments.add_argument("--folder", type=Path, default=ROOT / "target/generated")
    arguments.add_argument("--perfetto", type=Path, help="a program that loads a TRACE and answers SQL, as arguments")
    options = arguments.parse_args()
    viewing = Viewing(options)
    for name in options.names or NAMES:
        if name not in NAMES:
            arguments.error(f"{name} is not one of {', '.join(NAMES)}")
        if name == "perfetto" and not options.perfetto:
            print("perfetto: skipped, with no --perfetto")
            continue
        events = COMPARED_EVENTS if name == "perfetto" else options.events
        recording = options.folder.resolve() / str(events)
        # In a process of its own, since a child's peak memory is never less than its parent's size.
        subprocess.run(words([sys.executable, ROOT / "bench/generated.py", recording, events]), check=True)
        if name == "perfetto":
            viewing.perfetto(recording, options.perfetto)
        else:
            getattr(viewing, name)(recording)


if __name__ == "__main__":
    main()
