"""The checks of stacks, operators, allocations and collectives, which run.py runs with the rest."""

import json
import sys
from pathlib import Path

from counters import same
from harness import Harness, number_after
from memory import line_of

HERE = Path(__file__).resolve().parent


class AttributionChecks(Harness):
    def gpt(self, *flags, mode="eager"):
        return self.record(sys.executable, self.workloads / "gpt.py", mode, flags=flags)

    def leads_to_its_lines(self, *flags):
        self.gpt(*flags)
        root, source = self.json("tree")["root"], self.workloads / "gpt.py"
        lines = {node["line"]: node["total_ns"] for node in root["children"][0]["children"]}
        for text in ("net(tokens", "loss.backward()", "optimizer.step()"):
            assert lines.get(line_of(source, text), 0) > root["total_ns"] / 20, (text, lines)
        assert sum(lines.values()) > root["total_ns"] * 0.98, lines
        advice = json.dumps(self.json("summary")["advice"][0])
        assert f"gpt.py:{line_of(source, 'for batch in loader')}" in advice, advice

    def check_lines_of_gpt(self):
        self.leads_to_its_lines()

    def check_lines_of_gpt_in_light(self):
        self.leads_to_its_lines("--light")

    def check_lines_of_a_graph(self):
        for flags in ([], ["--light"]):
            self.record(sys.executable, self.workloads / "decode.py", flags=flags, env={"STEPS": "5"})
            innermost = "SELECT line FROM python_frames WHERE python_stack_id = k.python_stack_id AND function = 'step'"
            lines = self.query(f"SELECT DISTINCT ({innermost}) FROM kernels k WHERE graph IS NOT NULL")
            first = line_of(self.workloads / "decode.py", "q = F.linear")
            same(set(lines), {(first + offset,) for offset in range(4)})

    def check_operators_and_allocations_of_gpt(self):
        output = self.gpt("--operators", "--allocations")
        same(self.json("allocations")["peak_bytes"], number_after("peak_bytes", output))
        tree = self.json("tree", "--by", "module")
        top = [product for product in tree["products"] if product["misalignment"]]
        same(
            {(product["modules"][0].split()[0], product["is_backward"]) for product in top},
            {("lm_head", False), ("lm_head", True)},
        )
        assert [[4096, 768], [768, 50257]] in [product["shapes"] for product in top], top
        same({product["misalignment"]["pad_to"] for product in top}, {50304})
        # A host that is slow enough hides the gain, and there is then no such advice.
        misaligned = [item for item in self.json("summary")["advice"] if item["id"] == "misaligned_gemm"]
        assert all("50,304" in json.dumps(item) for item in misaligned), output
        return f"{top[0]['flops_per_second'] / 1e12:.0f} TFLOP/s"

    def check_out_of_memory(self):
        output = self.record(sys.executable, HERE / "programs/frameworks.py", "out_of_memory", flags=["--allocations"])
        (pool,) = [pool for pool in self.json("allocations")["pools"] if pool["allocator"]]
        (failure,) = pool["out_of_memory"]
        same((pool["peak_bytes"], failure["requested_bytes"]), (number_after("peak_bytes", output), 1 << 40))
        same([(holder["bytes"], holder["blocks"]) for holder in failure["holders"]], [(50 << 20, 50)])

    def check_allocations_of_the_driver(self):
        for flags in ([], ["--light"]):
            self.known("mixed", flags=["--allocations", *flags])
            same(
                self.query("SELECT operation, bytes FROM allocations WHERE operation = 'allocate'"),
                [("allocate", 1 << 20)] * 2,
            )
            same((self.count("allocations"), self.json("allocations")["peak_bytes"]), (3, 2 << 20))

    def check_collectives(self):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
        self.record(*launcher, HERE / "programs/worker.py", 20)
        calls = "SELECT operation, bytes, element_type, group_size, count(DISTINCT group_id), count(correlation_id)"
        same(self.query(f"{calls} FROM collectives"), [("all_reduce", 4096, "float32", 2, 1, 42)])
        first, second = sorted(self.json("collectives")["ranks"], key=lambda rank: rank["rank"])
        assert second["times_last"] > 0.9 * second["compared"] > 10, (first, second)
        return f"rank 0 waited {first['wait_ns'] / first['compared'] / 1e6:.1f} ms a step for a rank that sleeps 30"
