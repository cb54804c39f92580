"""The checks of programs that profile themselves, which run.py runs with the rest."""

import sys
from pathlib import Path

from counters import BLOCKS, same
from harness import Harness, number_after, run

PROGRAMS = Path(__file__).resolve().parent / "programs"
SPINS = "kernels WHERE name LIKE '%spin%' AND end_ns - start_ns BETWEEN 1.5e6 AND 3.5e6"


def profile(output):
    return [line for line in output.splitlines() if line.startswith("profile ")]


class OwnProfilerChecks(Harness):
    def as_alone(self, *command, flags=(), env=None):
        """The program's profiler sees under wavetap just what it sees alone."""
        alone = profile(run(command, env))
        assert alone and "profile {}" not in alone, alone
        output = run(self.under_wavetap(command, *flags), env)
        same(profile(output), alone)
        return output

    def self_profiling(self, name, **options):
        return self.as_alone(sys.executable, PROGRAMS / "self_profiling.py", name, **options)

    def whole_beside(self, name, spins):
        self.self_profiling(name)
        same(self.count(SPINS), spins)
        return self.whole()

    def ids_are_distinct(self):
        for table in ("api_calls", "kernels"):
            shared = f"SELECT correlation_id, count(*), min(name) FROM {table} GROUP BY 1 HAVING count(*) > 1"
            same(self.query(f"{shared} ORDER BY 2 DESC LIMIT 10"), [])
        same(self.query("SELECT * FROM losses"), [])
        return f"{self.count('kernels')} kernels"

    def check_torch_profiler(self):
        return self.whole_beside("torch_steps", 10)

    def check_torch_profiler_before_cuda(self):
        return self.whole_beside("torch_early", 10)

    def check_torch_profiler_with_a_schedule(self):
        return self.whole_beside("torch_schedule", 10)

    def check_torch_profiler_beside_threads(self):
        self.self_profiling("torch_threads")
        same(self.count(SPINS), 100)
        return self.ids_are_distinct()

    def check_switching_beside_busy_threads(self):
        program = self.build(PROGRAMS / "switching.cu")
        assert self.cuptis, "give --cuptis"
        for library in self.cuptis[1::3]:
            launches = number_after("launches", run(self.under_wavetap([program, library, 20])))
            same(self.count("kernels"), launches)
            self.ids_are_distinct()
            run(self.under_wavetap([program, "window"], "--capture-range", "window"))
            self.ids_are_distinct()

    def check_torch_profiler_beside_counters(self):
        output = self.self_profiling("torch_steps", flags=["--counters", BLOCKS])
        assert "not counted once the program's own profiler" in output, output
        same(self.count("kernels WHERE name LIKE '%spin%'"), 10)
        assert self.count("counters WHERE value > 0") > 0

    def check_torch_profiler_beside_pauses(self):
        self.self_profiling("torch_schedule", flags=["--start-paused"])
        same(self.count("kernels"), 0)

    def check_proton(self):
        return self.whole_beside("proton_sessions", 11)

    def check_jax_profiler(self):
        self.self_profiling("jax_sessions")
        return self.whole()

    def check_jax_profiler_on_the_newest_cupti(self):
        """From 13.2 on it calls other functions."""
        self.self_profiling("jax_sessions", env={"LD_PRELOAD": str(self.cuptis[-1])})
        return self.whole()

    def check_a_profiler_that_cannot_share(self):
        self.as_alone(self.build(PROGRAMS / "chosen_fields.cu"), self.cuptis[-1])
        same(self.query("SELECT name FROM kernels"), [("before()",)])
        same(self.query("SELECT reason FROM losses"), [("another profiler took CUPTI over",)])
