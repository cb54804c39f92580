"""The checks of `record --light`, which run.py runs with the rest."""

import collections
import re
import sys
from pathlib import Path

from counters import same
from graphs import LAUNCHES
from harness import Harness, number_after, run

HERE = Path(__file__).resolve().parent
HAZARDS = ["lazy", "full-queue", "released", "captures", "signals", "forks", "threads", "resets", "contexts"]
EVERY = ["--light", "--sample-every", "1"]


class LightChecks(Harness):
    def hazard(self, mode, *flags, env=None):
        output = self.record(self.build(HERE / "programs/hazards.cu", "-lcuda"), mode, flags=flags, env=env)
        same((mode, self.count("kernels"), self.query("SELECT * FROM losses")), (mode, number_after("ran", output), []))
        return self.count("kernels WHERE timing = 'sampled'")

    def check_light_hangs_nothing(self):
        timed = {mode: self.hazard(mode, *EVERY) for mode in HAZARDS}
        timed["blocking"] = self.hazard("lazy", *EVERY, env={"CUDA_LAUNCH_BLOCKING": "1"})
        assert all(timed.values()), timed
        return timed

    def check_light_known_answers(self):
        shapes = (
            "SELECT name, grid_x, grid_y, grid_z, block_x, block_y, shared_bytes, dynamic_shared_bytes FROM kernels"
        )
        copies = "SELECT kind, bytes FROM copies ORDER BY 1, 2"
        ranges = "SELECT s.name, count(*) FROM kernels JOIN range_stacks s USING (process, stack_id) GROUP BY 1"
        facts = [f"{shapes} ORDER BY 1", copies, ranges, "SELECT * FROM losses", "SELECT uuid FROM devices"]
        self.known("mixed")
        exact = list(map(self.query, facts))
        per_thread = self.scratch / "per-thread"
        run(["nvcc", "-arch=native", "--default-stream=per-thread", HERE / "programs/known.cu", "-o", per_thread])
        for program in (self.build(HERE / "programs/known.cu"), per_thread):
            self.record(program, "mixed", flags=["--light"])
            same(list(map(self.query, facts)), exact)
        for mode, kernels in [("no-sync", 500), ("_exit", 500), ("exec", 1000), ("destructor", 1500), ("fork", 1000)]:
            self.known(mode, 500, flags=["--light"])
            same((mode, self.count("kernels"), self.count("losses")), (mode, kernels, 0))

    def lengths_agree(self, mode):
        means = "SELECT sum((end_ns - start_ns) * coalesce(weight, 1)) / sum(coalesce(weight, 1)) FROM kernels"
        means += " WHERE timing IS NOT 'untimed' GROUP BY grid_x"
        self.hazard(mode)
        exact = [round(mean) for (mean,) in self.query(means)]
        timed = self.hazard(mode, "--light")
        estimates = [round(mean) for (mean,) in self.query(means)]
        assert all(abs(ours - true) < 1000 + true / 1000 for ours, true in zip(estimates, exact, strict=True)), (
            estimates,
            exact,
        )
        return f"{estimates} ns for {exact}, from {timed} samples"

    def check_light_lengths(self):
        result = self.lengths_agree("lengths")
        same(self.count("kernels WHERE grid_x = 3 AND timing = 'sampled'"), 10)
        return result

    def check_light_lengths_after_copies(self):
        to_host = "SELECT median(duration_ns) FROM copies"
        to_host += " WHERE host_memory = 'pinned' AND bytes = 4 AND timing IS NOT 'untimed'"
        self.hazard("lengths-after-copies")
        [(exact,)] = self.query(to_host)
        result = self.lengths_agree("lengths-after-copies")
        [(estimate,)] = self.query(to_host)
        result += f"; a copy to the host {estimate} ns for {exact}"
        assert abs(estimate - exact) < 1500, result
        return result

    def busy_shares(self, *command):
        """In percent of a step, under a full trace and under --light, each with its advice and that advice's gains."""
        results = []
        for flags in ([], ["--light"]):
            run(self.under_wavetap(command, *flags))
            summary = self.json("summary")
            percent = 100 / summary["steady"]["step_ns"]
            gains = {advice["id"]: round(advice["gain_ns"] * percent) for advice in summary["advice"]}
            results.append((round(summary["steady"]["busy_ns"] * percent, 1), gains))
        return results

    def check_light_streams(self):
        program = self.build(HERE / "programs/streams.cu")
        results = [self.busy_shares(program, seed) for seed in range(8)]
        results.append(self.busy_shares(sys.executable, HERE / "programs/frameworks.py", "side_stream"))
        assert all(abs(full[0] - light[0]) < 5 for full, light in results), results
        return results

    def misplaced_percent(self, *command, steps):
        """How much of a step's GPU time --light gives to other Python stacks than a full trace does."""
        shares = []
        for flags, count in (([], 30), (["--light"], steps)):
            run(self.under_wavetap(command, *flags), {"STEPS": str(count), "WORKERS": "8"})
            times = collections.Counter()
            for line in run([self.wavetap, "tree", self.recording, "--format", "folded"]).splitlines():
                if found := re.fullmatch(r"(.*);[^;]* (\d+)", line):
                    times[found[1]] += int(found[2])
            shares.append(collections.Counter({stack: 100 * ns / times.total() for stack, ns in times.items()}))
        return round((shares[0] - shares[1]).total(), 1)

    def check_light_lines(self):
        misplaced = {
            "decode": self.misplaced_percent(sys.executable, self.workloads / "decode.py", steps=500),
            "gpt": self.misplaced_percent(sys.executable, self.workloads / "gpt.py", "eager", steps=500),
        }
        assert max(misplaced.values()) < 3, misplaced
        return misplaced

    def counts_equal_the_traces(self, *command, env=None, launches=LAUNCHES):
        counts = []
        for flags in ([], ["--light"]):
            run(self.under_wavetap(command, *flags), env)
            counts.append(
                {*self.query(launches), *self.query("SELECT kind, count(*), sum(bytes) FROM copies GROUP BY 1")}
            )
            same(self.query("SELECT * FROM losses"), [])
        assert counts[0] == counts[1], [
            [str(row)[-150:] for row in rows][:6] for rows in (counts[0] - counts[1], counts[1] - counts[0])
        ]
        return f"{self.count('kernels')} kernels and {self.count('copies')} copies in both"

    def check_light_counts_train(self):
        return self.counts_equal_the_traces(sys.executable, self.workloads / "train.py", "none")

    def check_light_counts_decode(self):
        result = self.counts_equal_the_traces(sys.executable, self.workloads / "decode.py", env={"STEPS": "300"})
        assert self.count("kernels WHERE graph IS NOT NULL AND timing = 'sampled'") >= 416
        return result

    def check_light_counts_gpt(self):
        return self.counts_equal_the_traces(sys.executable, self.workloads / "gpt.py", "eager")

    def check_light_counts_compiled_gpt(self):
        command = [sys.executable, self.workloads / "gpt.py", "compiled"]
        # The first run tunes kernels, and fills the compiler's cache.
        run(command, {"STEPS": "3"})
        # Some are tuned again in each run, as often as fits a set time, with the cache cleared before each.
        cleared = "SELECT coalesce(max(correlation_id), 0) FROM kernels WHERE name LIKE '%FillFunctor<int>%'"
        tuned = LAUNCHES.replace("GROUP BY", f"WHERE correlation_id > ({cleared}) GROUP BY")
        return self.counts_equal_the_traces(*command, launches=tuned)

    def check_light_counts_triton(self):
        return self.counts_equal_the_traces(sys.executable, HERE / "programs/frameworks.py", "triton_kernel")

    def check_light_counts_many_sizes(self):
        result = self.counts_equal_the_traces(sys.executable, HERE / "programs/frameworks.py", "many_sizes")
        same(self.query("SELECT count(*) FROM kernels GROUP BY queue ORDER BY 1"), [(8994,), (8995,)])
        same(self.query("SELECT count(*) FROM copies GROUP BY queue, kind, host_memory"), [(5996,)] * 6)
        for table in ("kernels", "copies"):
            same(self.count(f"{table} JOIN api_calls USING (process, correlation_id)"), self.count(table))
        return result

    def check_light_counts_jax(self):
        untuned = {"XLA_FLAGS": "--xla_gpu_autotune_level=0"}
        return self.counts_equal_the_traces(sys.executable, HERE / "programs/frameworks.py", "jax_program", env=untuned)

    def check_light_counts_nccl(self):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
        result = self.counts_equal_the_traces(*launcher, HERE / "programs/worker.py", 20)
        # Each rank's first also loads its code, and so may have no time.
        assert self.count("kernels WHERE name LIKE 'nccl%' AND timing = 'sampled'") >= 40
        return result

    def check_light_beside_torch_profiler(self):
        command = [sys.executable, HERE / "programs/self_profiling.py", "torch_schedule"]
        alone, beside = (
            [line for line in run(each).splitlines() if line.startswith("profile")]
            for each in (command, self.under_wavetap(command, *EVERY))
        )
        same((len(beside), beside, self.query("SELECT * FROM losses")), (2, alone, []))
        same(self.count("kernels WHERE name LIKE '%spin%'"), 10)

    def check_light_beside_another_dlsym(self):
        wrapper = self.build(HERE / "programs/wrapped_dlsym.c", "-shared", "-fPIC")
        output = self.known("mixed", flags=["--light"], env={"LD_PRELOAD": str(wrapper)})
        same((self.count("kernels"), number_after("lookups", output) > 0), (23, True))

    def check_light_narrows_a_hang(self):
        self.known("hang", flags=["--light", "--hang-after", "1s"])
        same(self.count("kernels"), 16)
        return self.query("SELECT name, state FROM unfinished")
