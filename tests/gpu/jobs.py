"""The checks of a job under the real torchrun and NCCL, which run.py runs with the rest."""

import json
import os
import signal
import subprocess
import sys
import time

from counters import same
from harness import ROOT, Harness, run, words

STEPS = 30
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2]
WORKER = ROOT / "tests/gpu/programs/worker.py"


class RankChecks(Harness):
    def job_summary(self):
        return json.JSONDecoder().raw_decode(run([self.wavetap, "summary", "--format", "json", self.recording]))[0]

    def rank_1_idles(self):
        summary = self.job_summary()
        same([(rank["rank"], rank["state"]) for rank in summary["ranks"]], [(0, "whole"), (1, "whole")])
        same([(one["rank"], one["cause"]) for one in summary["stragglers"]], [(1, "idle")])
        same((summary["collectives"]["kernels"], summary["missing_ranks"], summary["losses"]), (2 * STEPS, [], []))
        same(self.query("SELECT name FROM ranges WHERE end_ns IS NULL"), [])
        # One collective runs at a time, and nothing runs beside it.
        collectives = "kernels JOIN processes USING (process) WHERE name LIKE 'nccl%'"
        times = self.query(f"SELECT sum(kernels.end_ns - kernels.start_ns) FROM {collectives} GROUP BY rank")
        same([(rank["collective_ns"], rank["exposed_ns"]) for rank in summary["ranks"]], [(ns, ns) for (ns,) in times])
        return f"in collectives for {' and '.join(f'{ns / 1e6:.0f}' for (ns,) in times)} ms"

    def check_ranks_around_torchrun(self):
        run(self.under_wavetap([*TORCHRUN, WORKER, STEPS], "--capture-range", "step", "--iterations", f"2-{STEPS + 1}"))
        return self.rank_1_idles()

    def check_ranks_inside_torchrun(self):
        run([*TORCHRUN, "--no-python", *self.under_wavetap([sys.executable, WORKER, STEPS], "--capture-api")])
        return self.rank_1_idles()

    def check_ranks_hang_in_a_collective(self):
        flags = ["--keep-last", "30s", "--hang-after", "2s"]
        job = subprocess.Popen(words(self.under_wavetap([*TORCHRUN, WORKER, 3, "hang"], "-q", *flags)))
        whole, deadline = self.recording, time.monotonic() + 90
        try:
            while not (whole / "snapshots/hang-0-1").exists() and time.monotonic() < deadline and job.poll() is None:
                time.sleep(0.2)
            time.sleep(1)
        finally:
            for (pid,) in self.query("SELECT pid FROM processes WHERE rank IS NOT NULL"):
                os.kill(pid, signal.SIGKILL)
            job.wait()
        try:
            for self.recording in (whole / "snapshots/hang-0-1", whole):
                (stuck,) = self.job_summary()["unfinished"]
                same((stuck["rank"], stuck["range_names"]), (0, "alone > ncclAllReduce"))
                assert stuck["name"].startswith("ncclDevKernel_AllReduce"), stuck
        finally:
            self.recording = whole
