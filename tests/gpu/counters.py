"""The checks of counter collection, which run.py runs with the rest."""

import csv
import json
import signal
import sys
from pathlib import Path

from harness import Harness, number_after, run

HERE = Path(__file__).resolve().parent
BLOCKS = "sm__ctas_launched.sum"
COUNTED = "counters c JOIN kernels k USING (process, dispatch_id)"
EXACT = [
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "smsp__inst_executed.sum",
    "smsp__sass_data_bytes_mem_global_op_ld.sum",
]


def same(found, expected):
    assert found == expected, f"found {found}, expected {expected}"


class CounterChecks(Harness):
    cuptis = ()

    def counting(self, counters, *command, flags=(), status=0, env=None):
        return run(self.under_wavetap(command, "--counters", counters, *flags), env, status)

    def counted(self, counters, *arguments, **options):
        return self.counting(counters, self.build(HERE / "programs/counted.cu"), *arguments, **options)

    def each_has_its_own(self, dispatches=None):
        """A kernel's count of blocks is its grid's size, and nothing is missing."""
        ((total, own),) = self.query(
            f"SELECT count(*), total(value = grid_x * grid_y * grid_z) FROM {COUNTED} WHERE c.name = '{BLOCKS}'"
        )
        same((total, own), (dispatches or max(total, 1), total))
        same(self.count("kernels WHERE timing = 'counted'"), total)
        same(self.query("SELECT * FROM losses") + self.query("SELECT * FROM unmatched LIMIT 3"), [])
        return f"{total} dispatches"

    def limiters(self):
        command = ["sh", "-c", '"$@" 2>/dev/null', "sh", self.wavetap, "analyze", "--format", "json"]
        return {row["kernel"]: row["limiter"] for row in json.loads(run([*command, self.recording]))}

    def check_counters_go_to_their_own_launch(self):
        assert "Collectives were not counted" in self.counted(BLOCKS, "varied", 200)
        self.each_has_its_own(400)
        same(self.query("SELECT timing, count(*) FROM kernels WHERE name LIKE 'nccl%'"), [("serialized", 20)])
        for mode, dispatches, status in [("reset", 200, 0), ("threads", 400, 0), ("killed", 100, -signal.SIGKILL)]:
            self.counted(BLOCKS, mode, 50, status=status)
            self.each_has_its_own(dispatches)

    def check_counters_by_choice(self):
        self.counted(BLOCKS, "varied", 30, flags=["--kernels", "other", "--range", r"step 1\d", "--launches", "2-3"])
        same(self.query("SELECT value FROM counters ORDER BY 1"), [(112,), (113,)])
        return self.each_has_its_own(2)

    def check_counters_beside_graphs(self):
        self.counting(BLOCKS, self.build(HERE / "programs/known.cu"), "mixed")
        same(self.query("SELECT count(*) FROM kernels WHERE graph IS NOT NULL GROUP BY graph_node"), [(5,)] * 4)
        same(self.count("copies"), 9)
        return self.each_has_its_own(23)

    def check_reruns_and_replay(self):
        """The program fails if any kernel's work was done twice."""
        for flags in ([], ["--replay"]):
            self.counted(f"stalls,{BLOCKS}", "varied", 70, flags=flags)
            self.each_has_its_own(140)
            same(self.count("counters WHERE value IS NULL"), 0)
            same(self.count("kernels WHERE end_ns - start_ns BETWEEN 500 AND 100000"), 147)

    def check_counts_equal_ncus(self):
        program = self.build(self.workloads / "access.cu")
        lines = run(self.under_ncu([program], EXACT)).splitlines()
        rows = csv.DictReader(line for line in lines if line.startswith('"'))
        theirs = sorted((int(row["ID"]), row["Metric Name"], int(row["Metric Value"].replace(",", ""))) for row in rows)
        same(len(theirs), 8 * len(EXACT))
        for flags in ([], ["--replay"]):
            self.counting(",".join(EXACT), program, flags=flags)
            order = "dense_rank() OVER (ORDER BY start_ns) - 1"
            ours = self.query(f"SELECT DISTINCT {order}, c.name, value FROM {COUNTED} WHERE c.name NOT LIKE 'gpu%'")
            same(sorted(ours), theirs)
        return f"{len(theirs)} values"

    def check_diagnosis(self):
        self.counting("speed-of-light", self.build(self.workloads / "access.cu"))
        same([self.limiters()[copy] for copy in ("copy_unit", "copy_stride8")], ["memory"] * 2)
        self.counting(
            "speed-of-light", sys.executable, HERE / "programs/frameworks.py", "products", flags=["--range", "gemm"]
        )
        products = {name: limiter for name, limiter in self.limiters().items() if "elementwise" not in name}
        same(list(products.values()), ["compute"] * 2)
        return ", ".join(name[:30] for name in products)

    def check_flops_are_as_calculated(self):
        self.counted("flops", "doubles")
        dfma = "smsp__sass_thread_inst_executed_op_dfma_pred_on.sum"
        same(self.query(f"SELECT DISTINCT value FROM counters WHERE name = '{dfma}'"), [(4096 * 256 * 2 * 4096,)])

    def check_a_pass_of_zeroes_is_no_alarm(self):
        output = self.counting("diagnosis,roofline", self.build(self.workloads / "access.cu"))
        assert self.count("(SELECT 1 FROM counters GROUP BY pass HAVING max(value) = 0)") > 0
        assert "read 0" not in output, output

    def check_counters_with_other_cuptis(self):
        assert self.cuptis, "give --cuptis"
        program = self.build(HERE / "programs/counted.cu")
        mute = []
        for library in self.cuptis:
            output = self.counting(BLOCKS, "env", f"LD_PRELOAD={library}", program, "varied", 20)
            release = number_after("CUPTI", self.query("SELECT text FROM notes WHERE severity = 'info'")[0][0])
            if release < 12.6:
                assert "counters need CUPTI 12.6" in output, output
                same((self.count("kernels WHERE timing IS NULL"), self.count("counters")), (42, 0))
            elif release < 13 and "CUPTI gave no values" in output:
                same((self.count("kernels"), self.count("counters WHERE value NOT NULL")), (42, 0))
                mute.append(release)
            else:
                self.each_has_its_own(40)
                env = {"WAVETAP_CUPTI": str(library)}
                self.counting("speed-of-light", self.build(self.workloads / "access.cu"), env=env)
                same((release, self.limiters()["copy_unit"]), (release, "memory"))
        return f"{mute} count nothing under this driver, and wavetap says so"

    def check_counters_in_frameworks(self):
        same(
            number_after(
                "value", self.counting(BLOCKS, sys.executable, HERE / "programs/frameworks.py", "triton_kernel")
            ),
            128,
        )
        self.each_has_its_own()
        flags = ["--counters", "stalls", "--replay", "--kernels", "double"]
        output = self.counting(BLOCKS, sys.executable, HERE / "programs/frameworks.py", "triton_kernel", flags=flags)
        same(number_after("value", output), 128)
        self.each_has_its_own(7)
        self.counting(BLOCKS, sys.executable, self.workloads / "train.py", "none", env={"STEPS": "8"})
        return self.each_has_its_own()
