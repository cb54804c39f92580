"""The checks of `record --memory`, which run.py runs with the rest."""

import csv
import json
import sys
from pathlib import Path

from counters import same
from harness import Harness, number_after, run

HERE = Path(__file__).resolve().parent
SOURCE = HERE / "programs/inspected.cu"
WARPS = 64 * 256 // 32
SITES = "memory_sites JOIN kernels USING (process, dispatch_id)"


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


class MemoryChecks(Harness):
    def inspecting(self, *command, flags=(), env=None):
        return run(self.under_wavetap(command, "--memory", *flags), env)

    def variant(self, *flags):
        program = self.scratch / f"inspected{''.join(flags)}"
        if not program.exists():
            run(["nvcc", "-arch=native", "-w", SOURCE, "-o", program, *flags])
        return program

    def inspected(self, mode, *flags, env=None):
        return self.inspecting(self.variant("-lineinfo"), mode, flags=flags, env=env)

    def costs(self, where):
        return self.query(f"SELECT sum(requests), sum(needed), sum(used) FROM memory_sites WHERE {where}")[0]

    def uncovered(self):
        return self.query("SELECT DISTINCT kernel, coverage, reason FROM memory_dispatches WHERE coverage != 'full'")

    def check_memory_of_access(self):
        source = self.workloads / "access.cu"
        self.inspecting(self.build(source, "-lineinfo"))
        store, load = line_of(source, "t[threadIdx.y][threadIdx.x] ="), line_of(source, "= t[threadIdx.x][threadIdx.y]")
        global_loads = "SELECT DISTINCT kernel, line, used FROM memory_sites WHERE space = 'global' AND kind = 'load'"
        same(
            self.query(f"{global_loads} ORDER BY 1"),
            [
                ("copy_stride8", line_of(source, "void copy_stride8"), 16_777_216),
                ("copy_unit", line_of(source, "void copy_unit"), 2_097_152),
                ("transpose_conflict", store, 2_097_152),
                ("transpose_padded", store, 2_097_152),
            ],
        )
        same(
            self.query("SELECT DISTINCT kernel, line, used FROM memory_sites WHERE space = 'shared' ORDER BY 1, 2"),
            [
                ("transpose_conflict", store, 524_288),
                ("transpose_conflict", load, 17_301_504 - 524_288),
                ("transpose_padded", store, 524_288),
                ("transpose_padded", load, 524_288),
            ],
        )
        same((self.uncovered(), self.count("memory_dispatches"), self.count("losses")), ([], 8, 0))
        same(self.query("SELECT DISTINCT file FROM memory_sites"), [(str(source),)])
        assert self.query("SELECT DISTINCT uuid FROM devices JOIN kernels USING (device)")[0][0] in run(
            ["nvidia-smi", "-L"]
        )
        report = run([self.wavetap, "memory", self.recording])
        assert "a[place() * 8]" in report and "32-way" in report, report

    def check_memory_agrees_with_ncu(self):
        kinds = {"global_op_ld": "global load", "global_op_st": "global store", "global_op_red": "global atomic"}
        kinds |= {"local_op_ld": "local load", "local_op_st": "local store"}
        counters = {f"l1tex__t_sectors_pipe_lsu_mem_{name}.sum": kind for name, kind in kinds.items()}
        counters["l1tex__m_xbar2l1tex_read_sectors.sum"] = "from L2"
        output = run(self.under_ncu([self.variant("-lineinfo"), "patterns"], list(counters)))
        theirs = {
            (row["Kernel Name"], counters[row["Metric Name"]]): int(row["Metric Value"].replace(",", ""))
            for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
        }
        self.inspected("patterns")
        sums = "SELECT kernel, space || ' ' || kind, sum(used) FROM memory_sites WHERE space != 'shared' GROUP BY 1, 2"
        ours = {(kernel, kind): used for kernel, kind, used in self.query(sums)}
        # L1's counter misses some sectors of a copy that bypasses it.
        theirs["async_copy", "global load"] = theirs["async_copy", "from L2"]
        theirs = {key: count for key, count in theirs.items() if key[1] != "from L2"}
        same({key: (ours.get(key, 0), count) for key, count in theirs.items() if ours.get(key, 0) != count}, {})
        return f"{len(ours)} sector counts"

    def check_memory_patterns(self):
        untraced = run([self.variant("-lineinfo"), "patterns"])
        assert self.inspected("patterns", "--quiet").startswith(untraced), "the results changed"
        for kernel, needed, used in [("4_2", 1, 2), ("8_1", 2, 2), ("8_4", 2, 8), ("16_1", 4, 4), ("16_8", 4, 32)]:
            costs = self.costs(f"kernel = 'banks_{kernel}' AND space = 'shared' AND kind = 'load'")
            same((kernel, costs), (kernel, (WARPS, needed * WARPS, used * WARPS)))
        same(self.costs("kernel = 'banks_4_0' AND space = 'shared' AND kind = 'load'"), (WARPS,) * 3)
        same(self.costs("kernel = 'broadcast' AND kind = 'load'"), (WARPS,) * 3)
        same(self.costs("kernel = 'misaligned' AND kind = 'load'"), (WARPS, 4 * WARPS, 5 * WARPS))
        same(self.costs("instruction = 'matrix'"), (WARPS, 2 * WARPS, 16 * WARPS))
        same(self.costs("instruction = 'async_copy' AND space = 'global'"), (WARPS, 16 * WARPS, 32 * WARPS))
        same(self.costs("instruction = 'async_copy' AND space = 'shared'"), (WARPS, 4 * WARPS, 4 * WARPS))
        self.lines_are_right()
        ((kernel, coverage, reason),) = self.uncovered()
        same((kernel, coverage, "TMA" in reason), ("bulk", "partial", True))
        same(
            self.query("SELECT allocation_bytes, sum(bytes), sum(stores) FROM memory_pages WHERE dispatch_id = 1"),
            [(1 << 24, 1 << 24, 1 << 17)],
        )

    def lines_are_right(self):
        for site, where in [
            ("atomic", "kind = 'atomic'"),
            ("callee", "kernel = 'caller' AND space = 'global' AND kind = 'load'"),
            ("async", "instruction = 'async_copy'"),
        ]:
            found = self.query(f"SELECT DISTINCT file, line FROM memory_sites WHERE {where}")
            same(found, [(str(SOURCE), line_of(SOURCE, f"// site {site}"))])

    def check_memory_of_other_builds(self):
        self.inspecting(self.variant("-lineinfo", "-rdc=true"), "patterns")
        self.lines_are_right()
        same(self.count("memory_sites WHERE function_name = 'fetch(float const*)' AND space = 'global'"), 1)
        self.inspecting(self.variant("-G"), "patterns", flags=["--kernels", "caller"])
        same(
            self.query("SELECT line FROM memory_sites WHERE space = 'global' AND kind = 'load'"),
            [(line_of(SOURCE, "// site callee"),)],
        )
        program = self.variant("-rdc=true", "-DDEVICE_LAUNCH")
        assert run([program, "none"]) in self.inspecting(program, "none")
        assert all("from the device" in reason for *_, reason in self.uncovered()) and self.uncovered()

    def check_memory_full_table(self):
        output = self.inspecting(self.variant("-DMANY_SITES"), "no-sync")
        ((kernel, coverage, reason),) = self.uncovered()
        same((kernel, coverage, "was full" in reason, reason in output), ("many_sites", "partial", True, True))
        same(self.count("memory_sites WHERE line IS NOT NULL OR instruction_offset IS NULL"), 0)
        assert "-lineinfo" in run([self.wavetap, "memory", self.recording])

    def launches_keep_their_own(self, launches):
        own = "requests = grid_x * 8 AND used = requests * grid_x / 2"
        loads = f"SELECT count(*), total({own}) FROM {SITES} WHERE kernel = 'strided' AND kind = 'load'"
        same((self.query(loads), self.uncovered()), ([(launches, launches)], []))

    def check_memory_in_flight(self):
        for flags, launches in [(["--launches", "all"], 400), ([], 3), (["--launches", "2,50-59,200,399-"], 14)]:
            self.inspected("threads", *flags)
            self.launches_keep_their_own(launches)
            same(self.count("kernels"), 401)
        # Each of these runs for longer than it takes to launch them all.
        self.inspecting(self.build(self.workloads / "access.cu", "-lineinfo"), 40, flags=["--launches", "1-20,30-"])
        same(self.query("SELECT requests, count(*) FROM memory_sites GROUP BY 1"), [(1 << 22, 62)])

    def check_memory_without_waiting(self):
        for mode in ("no-sync", "cooperative", "extended"):
            self.inspected(mode, "--kernels", "strided")
            self.launches_keep_their_own(1)
        same(number_after("released", self.inspected("waiting")), 1)

    def check_memory_beside_graphs(self):
        output = self.inspected("graphs", "--launches", "all")
        assert run([self.variant("-lineinfo"), "graphs"]) in output, output
        assert self.count(f"{SITES} WHERE graph IS NOT NULL") > 0
        same(self.uncovered(), [])

    def check_memory_limits(self):
        self.inspected("patterns", "--kernels", "^bytes8$", "--blocks", "2-4", "--address-log", "1000")
        same(self.costs("kind = 'load'"), (24, 24 * 8, 24 * 16))
        same(self.query("SELECT count(*), min(block) >= 2, max(block) <= 4 FROM memory_accesses"), [(1000, 1, 1)])
        bases = "SELECT DISTINCT address - (block * 256 + thread) * 16 FROM memory_accesses WHERE kind = 'load'"
        same(len(self.query(bases)), 1)
        assert "bytes16" in self.inspected("patterns", "--kernels", "nothing")
        assert "H100" not in run(["nvidia-smi", "-L"]) or "H100" in json.dumps(
            json.loads(run(["sh", "-c", '"$0" memory --format json "$1" 2>/dev/null', self.wavetap, self.recording]))
        )
        assert "pip install" in self.inspected("no-sync", env={"WAVETAP_SANITIZER": "/missing.so"})
        same((self.count("kernels WHERE timing IS NULL"), self.count("memory_dispatches")), (2, 0))

    def check_memory_of_triton_and_pytorch(self):
        script = HERE / "programs/gather.py"
        assert "134217728.0 65536.0" in self.inspecting(sys.executable, script)
        same(
            self.query("SELECT file, line, needed, used FROM memory_sites WHERE kernel = 'gather' AND kind = 'load'"),
            [(str(script), line_of(script, "tl.load"), 8192, 65536)],
        )
        assert self.count("memory_sites WHERE kernel LIKE '%gemm%' AND space = 'global' AND kind = 'load'") > 0
        return str(self.query("SELECT coverage, count(*) FROM memory_dispatches GROUP BY 1"))

    def check_memory_of_tensor_copies(self):
        self.inspecting(
            sys.executable, HERE / "programs/frameworks.py", "products", flags=["--range", "gemm", "--blocks", "0"]
        )
        same(self.count("memory_dispatches"), self.count("kernels WHERE stack_id IS NOT NULL"))
        assert any("TMA" in reason for *_, reason in self.uncovered()), self.uncovered()
        return str(self.uncovered())
