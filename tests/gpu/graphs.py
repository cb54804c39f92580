"""The checks of graphs that are twinned or taken apart, which run.py runs with the rest."""

import sys
from pathlib import Path

from counters import BLOCKS, COUNTED, EXACT, same
from harness import Harness, number_after, run

HERE = Path(__file__).resolve().parent
PLAIN = ["branches", "cluster", "parameters", "replaced", "toggled", "two-streams"]
UNUSUAL = ["nested", "programmatic", "allocating", "host"]
LAUNCHES = "SELECT name, grid_x, block_x, count(*) FROM kernels GROUP BY 1, 2, 3"


class GraphChecks(Harness):
    def graphs(self, mode, launches, *flags):
        """Records one, and requires the result that it has alone."""
        command = [self.build(HERE / "programs/graphs.cu", "-std=c++20"), mode, launches]
        output = run(self.under_wavetap(command, *flags))
        same((mode, number_after("checksum", output)), (mode, number_after("checksum", run(command))))
        return output

    def check_graphs_have_twins(self):
        whole = []
        for mode in PLAIN + UNUSUAL:
            self.graphs(mode, 40)
            exact = self.query(LAUNCHES), self.count("copies")
            output = self.graphs(mode, 40, "--light", "--sample-every", "2")
            same((mode, self.query(LAUNCHES), self.count("copies")), (mode, *exact))
            same((mode, self.count("graph_launches"), self.count("losses")), (mode, 40, 0))
            if self.count("kernels WHERE timing = 'sampled'") == 0:
                assert mode in UNUSUAL and "whole" in output, f"{mode}: {output}"
                whole.append(mode)
        return f"timed whole: {whole}"

    def check_graphs_under_counters(self):
        whole = []
        for mode in PLAIN + UNUSUAL:
            self.graphs(mode, 6)
            exact = self.query(LAUNCHES)
            output = self.graphs(mode, 6, "--counters", BLOCKS)
            if self.count("losses") and mode in UNUSUAL:
                same(number_after("graph of", output) * 6, sum(row[3] for row in exact))
                whole.append(mode)
                continue
            same((mode, self.query(LAUNCHES), self.count("kernels WHERE graph_node IS NULL")), (mode, exact, 0))
            self.each_has_its_own()
        return f"left whole: {whole}"

    def check_graphs_under_memory(self):
        for mode in PLAIN + UNUSUAL:
            self.graphs(mode, 6, "--memory", "--launches", "all")
            if mode in PLAIN:
                inspected = self.count("memory_dispatches JOIN kernels USING (process, dispatch_id) WHERE graph > 0")
                same((mode, inspected, self.uncovered(), self.count("losses")), (mode, self.count("kernels"), [], 0))

    def check_graphs_count_as_outside_one(self):
        values = []
        for mode in ("eager", "branches"):
            self.graphs(mode, 3, "--counters", ",".join(EXACT))
            values.append(self.query(f"SELECT k.name, c.name, value FROM {COUNTED} ORDER BY 1, 2"))
        same(set(values[0]) ^ set(values[1]), set())
        return f"{len(values[0])} values"

    def unrolled(self, command, result, env=None):
        alone = number_after(result, run(command, env))
        counts = []
        counting = ["--counters", BLOCKS, "--kernels", "gemm|gemv|nvjet|triton"]
        for flags, chosen in [(counting, "counters"), (["--memory"], "memory_dispatches")]:
            same(number_after(result, run(self.under_wavetap(command, *flags), env)), alone)
            same(self.query("SELECT * FROM losses"), [])
            counts.append(self.count(f"{chosen} JOIN kernels USING (process, dispatch_id) WHERE graph IS NOT NULL"))
            if "--counters" in flags:
                self.each_has_its_own()
        assert all(counts), counts
        return f"of {self.count('kernels WHERE graph IS NOT NULL')} graph kernels, counted and inspected {counts}"

    def check_graphs_of_decode(self):
        return self.unrolled([sys.executable, self.workloads / "decode.py"], "checksum", {"STEPS": "2"})

    def check_graphs_of_compiled_gpt(self):
        return self.unrolled([sys.executable, self.workloads / "gpt.py", "compiled"], "loss", env={"STEPS": "6"})
