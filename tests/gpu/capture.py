"""The checks of capture control and the flight recorder, which run.py runs with the rest."""

import json
import os
import signal
import subprocess
import time

from counters import same
from harness import ROOT, Harness, resident_megabytes, run, words

CYCLES = int(os.environ.get("CYCLES", 1000))
GRAPH_KERNELS = int(os.environ.get("GRAPH_KERNELS", 30_000_000))


class CaptureChecks(Harness):
    def captured(self, mode, *flags):
        return self.under_wavetap([self.build(ROOT / "tests/gpu/programs/captured.cu"), *mode.split()], *flags)

    def begin(self, mode, *flags):
        command = words(self.captured(mode, "--quiet", *flags))
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1, start_new_session=True)

    def by_window(self, name):
        """The kernels of that name whose calls began in each window."""
        calls = "kernels k JOIN api_calls a USING (process, correlation_id)"
        launched = [ns for (ns,) in self.query(f"SELECT a.start_ns FROM {calls} WHERE k.name = '{name}()'")]
        same(len(launched), self.count(f"kernels WHERE name = '{name}()'"))
        windows = self.query("SELECT start_ns, end_ns FROM windows ORDER BY window_id")
        return [sum(start <= ns <= end for ns in launched) for start, end in windows]

    def exact_beside_noise(self):
        same(self.by_window("inside"), [cycle % 7 + 1 for cycle in range(1, CYCLES + 1)])
        same(self.query("SELECT * FROM losses"), [])
        same(self.count("kernels WHERE name = 'outside()' OR tid IS NULL OR end_ns <= start_ns"), 0)
        # Each of the other threads' launches is there whole, or not at all.
        ((launches, graphs),) = self.query(
            "SELECT total(name = 'cudaLaunchKernel'), total(name = 'cudaGraphLaunch') FROM api_calls"
        )
        same(self.count("kernels"), launches + 10 * graphs)
        assert graphs > 0
        return f"{CYCLES} windows, {self.count('kernels')} kernels"

    def check_capture_by_range(self):
        run(self.captured("steps 8", "--capture-range", "step", "--iterations", "3-4,7"))
        same(self.query("SELECT name, count(*) FROM kernels GROUP BY 1"), [("inside()", 14), ("node()", 15)])
        same((self.by_window("inside"), self.by_window("node")), ([3, 4, 7], [5, 5, 5]))
        same((self.count("kernels WHERE stack_id IS NULL"), self.count("losses")), (0, 0))
        same(self.query("SELECT DISTINCT api FROM kernels JOIN devices USING (device)"), [("cuda",)])

    def check_capture_by_program(self):
        run(self.captured(f"cycles {CYCLES}", "--capture-api"))
        return self.exact_beside_noise()

    def check_capture_by_ctl(self):
        program = self.begin("served", "--start-paused")
        program.stdout.readline()
        for cycle in range(1, CYCLES + 1):
            for action, count in (("start", cycle % 7 + 1), ("stop", -2)):
                run([self.wavetap, "ctl", action, self.recording])
                print(count, file=program.stdin)
                same(program.stdout.readline(), "done\n")
        program.stdin.close()
        same(program.wait(), 0)
        return self.exact_beside_noise()

    def check_capture_whole_graphs(self):
        run(self.captured("steps 8", "--graph-level", "--capture-range", "step", "--iterations", "3-4,7"))
        rows = "SELECT substr(name, 1, 6), count(*), count(graph), count(graph_node) FROM kernels GROUP BY 1"
        same(self.query(rows), [("(graph", 3, 3, 0), ("inside", 14, 0, 0)])
        same((self.count("kernels WHERE stack_id IS NULL OR end_ns <= start_ns"), self.count("losses")), (0, 0))

    def check_capture_flat_memory(self):
        program = self.begin(f"graphs {GRAPH_KERNELS // 1000}", "--keep-last", "1G", "--on-full", "wait")
        used = [
            (int(gpu) / 1e6, resident_megabytes(pid), resident_megabytes(program.pid))
            for _, gpu, pid in map(str.split, program.stdout)
        ]
        same(program.wait(), 0)
        # Warnings of losses follow on stderr.
        summary, _ = json.JSONDecoder().raw_decode(run([self.wavetap, "summary", "--format", "json", self.recording]))
        (kernels,) = summary["kernels"]
        mistimed = sum(loss["count"] for loss in summary["losses"] if "impossible times" in loss["reason"])
        same((kernels["count"] + mistimed, len(summary["losses"])), (GRAPH_KERNELS, min(mistimed, 1)))
        assert mistimed <= GRAPH_KERNELS / 1e6, mistimed
        assert 0 < kernels["min_ns"] <= kernels["max_ns"] < 10_000_000, kernels
        assert summary["devices"][0]["active_ns"] < summary["wall_ns"], summary["devices"]
        early, late = used[2], used[-2]
        sizes = zip(("GPU", "program", "wavetap"), early, late, (1, 20, 100), strict=True)
        report = [
            (f"{name} {before:.0f} to {after:.0f} MB", after - before < most) for name, before, after, most in sizes
        ]
        assert all(is_flat for _, is_flat in report), used
        return f"{GRAPH_KERNELS} kernels, {mistimed} mistimed; " + ", ".join(text for text, _ in report)

    def finished_and_not(self):
        finished = self.query("SELECT name, count(*) FROM kernels GROUP BY 1")
        where = "WHERE queue IS NOT NULL AND range_names = 'step'"
        return finished, self.query(f"SELECT name, state, count(*) FROM unfinished {where} GROUP BY 1, 2")

    def kill(self, program):
        os.killpg(program.pid, signal.SIGKILL)
        program.wait()

    def check_capture_hang(self):
        stuck = "wait(long long)"
        program = self.begin("hang 6")
        program.stdout.readline()
        time.sleep(3)
        self.kill(program)
        unknown = [("noise()", "unknown", 2), ("outside()", "unknown", 3), (stuck, "unknown", 1)]
        same(self.finished_and_not(), ([("inside()", 4)], unknown))

        program = self.begin("hang 6", "--keep-last", "30s", "--hang-after", "1s")
        program.stdout.readline()
        time.sleep(4.5)
        self.kill(program)
        told = ([("inside()", 4), ("noise()", 2)], [("outside()", "pending", 3), (stuck, "pending", 1)])
        same(self.finished_and_not(), told)
        whole, self.recording = self.recording, self.recording / "snapshots/hang-0-1"
        try:
            same(self.finished_and_not(), told)
        finally:
            self.recording = whole

    def check_capture_slow_kernel(self):
        run(self.captured("hang 2", "--keep-last", "30s"))
        same((self.count("kernels"), self.count("unfinished"), self.count("losses")), (10, 0, 0))

    def check_capture_fault(self):
        output = run(self.captured("fault", "--keep-last", "30s"), status=3)
        assert "cudaDeviceSynchronize returned error 700" in output and "crash-0-1" in output, output
        finished = [("inside()", 4), ("noise()", 2), ("wait(long long)", 1)]
        same(self.finished_and_not(), (finished, [("fault(int*)", "pending", 1), ("outside()", "pending", 3)]))
