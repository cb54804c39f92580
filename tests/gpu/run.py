#!/usr/bin/env python3
"""Every check that needs an NVIDIA GPU, in one go. It needs nvcc, nsys, ncu, PyTorch, Triton and JAX.

--cuptis names a folder of other CUPTI releases to try as well, which `fetch_cuptis` fills.
"""

import collections
import os
import shutil
import signal
import sqlite3
import sys
import time
import traceback
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent / "bench"))
from attribution import AttributionChecks  # noqa: E402
from capture import CaptureChecks  # noqa: E402
from counters import CounterChecks, same  # noqa: E402
from device_counters import DeviceCounterChecks  # noqa: E402
from graphs import GraphChecks  # noqa: E402
from harness import number_after, parser, run  # noqa: E402
from jobs import RankChecks  # noqa: E402
from light import LightChecks  # noqa: E402
from memory import MemoryChecks  # noqa: E402
from own_profilers import OwnProfilerChecks  # noqa: E402
from rocprof import RocprofChecks  # noqa: E402
from source import SourceChecks  # noqa: E402

JOINED = "kernels k JOIN api_calls a USING (process, correlation_id)"


class Checks(
    AttributionChecks,
    CaptureChecks,
    CounterChecks,
    DeviceCounterChecks,
    GraphChecks,
    LightChecks,
    MemoryChecks,
    OwnProfilerChecks,
    RankChecks,
    RocprofChecks,
    SourceChecks,
):
    def record(self, *command, flags=(), env=None, status=0):
        return run(self.under_wavetap(command, *flags), env, status)

    def known(self, *arguments, **options):
        return self.record(self.build(HERE / "programs/known.cu"), *arguments, **options)

    def launch(self, *arguments, **options):
        return self.record(self.build(self.workloads / "launch.cu"), *arguments, **options)

    def framework(self, name):
        return self.record(sys.executable, HERE / "programs/frameworks.py", name)

    def whole(self, kernels=None):
        """Nothing is lost, and every kernel follows its own call."""
        same(self.query("SELECT * FROM losses"), [])
        total = self.count("kernels")
        same(total, kernels or max(total, 1))
        same(self.count(f"{JOINED} WHERE k.tid = a.tid"), total)
        same(
            self.query(f"SELECT count(*), max(a.start_ns - k.start_ns) FROM {JOINED} WHERE k.start_ns < a.start_ns"),
            [(0, None)],
        )
        return f"{total} kernels"

    def check_known_answers(self, env=None):
        # CUPTI gives the registers allocated, and no thread gets fewer than 16.
        registers = max(16, number_after("registers", self.known("mixed", env=env)))
        self.whole(23)
        shape = "name, grid_x, grid_y, grid_z, block_x, block_y, block_z, registers, shared_bytes, dynamic_shared_bytes"
        same(
            self.query(f"SELECT DISTINCT {shape} FROM kernels WHERE graph IS NULL"),
            [("void shapes::stage<float>(float*)", 2, 3, 4, 64, 2, 1, registers, 1536, 512)],
        )
        same(self.query("SELECT count(*) FROM kernels WHERE graph IS NOT NULL GROUP BY graph_node"), [(5,)] * 4)
        same(
            self.query(
                "SELECT kind, bytes, count(*), a.name FROM copies JOIN api_calls a USING (process, correlation_id)"
                " GROUP BY 1, 2 ORDER BY 1, 2"
            ),
            [
                ("device_to_device", 1 << 19, 1, "cudaMemcpyAsync"),
                ("device_to_host", 1 << 18, 1, "cudaMemcpyAsync"),
                ("fill", 256, 5, "cudaGraphLaunch"),
                ("fill", 4096, 1, "cudaMemsetAsync"),
                ("host_to_device", 1 << 20, 1, "cudaMemcpy"),
            ],
        )
        same(
            self.query("SELECT s.name, count(*) FROM kernels JOIN range_stacks s USING (process, stack_id) GROUP BY 1"),
            [("inner", 3), ("outer", 3), ("replay", 20)],
        )
        same(self.query("SELECT name FROM api_calls WHERE status != 0"), [("cudaLaunchKernel",)])
        uuid = self.query("SELECT DISTINCT uuid FROM devices JOIN kernels USING (device)")[0][0]
        assert uuid in run(["nvidia-smi", "-L"])
        return self.query("SELECT text FROM notes WHERE text LIKE 'CUDA traced%'")[0][0]

    def check_api_filter(self):
        self.known("mixed", flags=["--api", "cudaMalloc,cudaStreamCreate"])
        same(
            self.query("SELECT name, count(*) FROM api_calls GROUP BY 1"), [("cudaMalloc", 2), ("cudaStreamCreate", 1)]
        )
        same(self.count("kernels WHERE stack_id IS NOT NULL"), 23)
        self.known("mixed", flags=["--api", "all"])
        assert self.count("api_calls WHERE name IN ('cudaGetLastError', 'cuDeviceGetAttribute')") > 10
        return self.whole(23)

    def check_launch_counts(self):
        self.launch(20_000)
        self.whole(101_000)
        self.launch(20_000, "graph")
        same(self.count(f"{JOINED} WHERE a.name = 'cudaGraphLaunch'"), 100_000)
        return self.whole(101_000)

    def check_threads(self):
        self.known("threads", 5000)
        same(
            self.query(
                "SELECT count(*), count(DISTINCT queue) FROM kernels k JOIN ranges r USING (process, range_id, tid)"
                " GROUP BY r.name"
            ),
            [(5000, 1)] * 4,
        )
        return self.whole(20_000)

    def check_endings(self):
        for mode, kernels, processes in [
            ("no-sync", 500, 1),
            ("_exit", 500, 1),
            ("exec", 1000, 2),
            ("destructor", 1500, 1),
            ("fork", 1000, 2),
        ]:
            self.known(mode, 500)
            same((mode, self.count("kernels"), self.count("processes")), (mode, kernels, processes))
            self.whole(kernels)

    def check_unfinished_work_is_counted(self):
        self.known("hang")
        same(self.query("SELECT kind, sum(count) FROM losses GROUP BY 1"), [("kernels", 16 - self.count("kernels"))])
        same(self.count("kernels"), 10)

    def check_clocks(self):
        self.known("timed")
        self.whole(30)
        ((shortest, longest),) = self.query("SELECT min(end_ns - start_ns), max(end_ns - start_ns) FROM kernels")
        assert 99_980_000 < shortest <= longest < 100_020_000, (shortest, longest)
        sync = "api_calls s ON s.correlation_id = k.correlation_id + 1"
        ((margin,),) = self.query(f"SELECT min(s.end_ns - k.end_ns) FROM kernels k JOIN {sync}")
        assert margin > 0, f"a kernel ended {-margin} ns after its sync returned"
        return f"100 ms kernels took {shortest} to {longest} ns, and ended at least {margin} ns before their sync"

    def check_sigkill(self):
        self.launch(5000, "kill", 250, status=-signal.SIGKILL)
        self.whole(5000)
        results = []
        for microseconds in (20, 1000):
            finished = number_after("finished", self.launch(microseconds, "busy", status=-signal.SIGKILL))
            lost = finished - self.count("kernels")
            assert self.count("losses WHERE kind = 'kernels'") > 0
            # 64 KB holds 256 launches.
            assert lost <= max(250_000 / microseconds, 256), f"lost {lost} kernels of {microseconds} µs"
            results.append(f"{lost:.0f} finished kernels of {microseconds} µs lost")
        return ", ".join(results)

    def check_full_buffer(self):
        for policy in ("drop", "wait"):
            self.launch(20_000, "graph", flags=["--buffer-size", "16K", "--on-full", policy])
            ((lost,),) = self.query("SELECT total(count) FROM losses WHERE kind = 'kernels'")
            same((self.count("kernels") + lost, lost > 0), (101_000, policy == "drop"))

    def check_other_cuptis(self):
        assert self.cuptis, "give --cuptis"
        results = []
        for library in self.cuptis:
            # Once loaded by the program, and once found by wavetap.
            for env in ({"LD_PRELOAD": str(library)}, {"WAVETAP_CUPTI": str(library)}):
                note = self.check_known_answers(env)
                assert str(library) in note, note
                same(self.count("notes WHERE text LIKE '%not traced%'"), 0)
                same(self.count("api_calls WHERE name = 'cudaGetLastError'"), 0)
            self.launch(20_000, env=env)
            self.whole(101_000)
            fell_back = self.count("notes WHERE text LIKE '%filtered%'") > 0
            same(fell_back, number_after("CUPTI", note) < 12.5)
            self.check_managed_memory(env)
            results.append(note.split(" from ")[0])
        return "; ".join(results)

    def check_training_agrees_with_nsys(self):
        command = [sys.executable, self.workloads / "train.py", "none"]
        print(self.record(*command))
        run(self.under_nsys(command))
        database = self.scratch / "report.sqlite"
        run([self.nsys(), "export", "-t", "sqlite", "-f", "true", "-o", database, self.nsys_report])
        theirs = sqlite3.connect(database).execute
        names = theirs("SELECT value FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = mangledName")
        same(collections.Counter(self.query("SELECT mangled_name FROM kernels")), collections.Counter(names))
        copies = sum(
            theirs(f"SELECT count(*) FROM CUPTI_ACTIVITY_KIND_{kind}").fetchone()[0] for kind in ("MEMCPY", "MEMSET")
        )
        same(self.count("copies"), copies)
        same(self.query("SELECT DISTINCT name FROM kernels WHERE name GLOB '_Z*'"), [])
        ((ours,),) = self.query("SELECT sum(end_ns - start_ns) FROM kernels")
        (their_time,) = theirs("SELECT sum(end - start) FROM CUPTI_ACTIVITY_KIND_KERNEL").fetchone()
        return f"{self.whole()} and {copies} copies in both; kernel time {ours / their_time:.3f} of nsys's"

    def check_files_of_nsys(self):
        run(self.under_nsys([sys.executable, HERE / "programs/frameworks.py", "operators"]))
        database, tables = self.scratch / "report.sqlite", self.scratch / "tables"
        tables.mkdir()
        run([self.nsys(), "export", "-t", "sqlite", "-f", "true", "-o", database, self.nsys_report])
        reports = "cuda_gpu_trace,cuda_api_trace,nvtx_pushpop_trace"
        run([self.nsys(), "stats", "--report", reports, "--format", "csv", "--output", tables / "run", database])
        sums = "SELECT count(*), sum({}) FROM {}".format
        theirs = sqlite3.connect(database).execute
        kinds = {"kernels": "CUPTI_ACTIVITY_KIND_KERNEL", "ranges": "NVTX_EVENTS WHERE end IS NOT NULL"}
        for source in (self.nsys_report, tables):
            shutil.rmtree(self.recording, ignore_errors=True)
            path = f"{Path(self.nsys()).parent}:{os.environ['PATH']}"
            run([self.wavetap, "import", source, "-o", self.recording], {"PATH": path})
            for table, kind in kinds.items():
                same(self.query(sums("end_ns - start_ns", table)), theirs(sums("end - start", kind)).fetchall())
        return f"{self.count('kernels')} kernels and {self.count('ranges')} ranges, from the report and from CSV"

    def check_time_by_operator(self):
        output = self.framework("operators")
        assert "aten::addmm" in output, output
        by_operator = dict(
            self.query("SELECT s.name, count(*) FROM kernels JOIN range_stacks s USING (process, stack_id) GROUP BY 1")
        )
        same((by_operator["aten::relu"], by_operator["aten::threshold_backward"]), (10, 10))
        inside = "a.start_ns BETWEEN r.start_ns AND r.end_ns AND a.tid = r.tid"
        same(
            self.count(f"{JOINED} JOIN ranges r USING (process, range_id) WHERE {inside}"),
            self.count("kernels WHERE range_id IS NOT NULL"),
        )
        return self.whole()

    def check_python_workers(self):
        self.framework("workers")
        same(self.query("SELECT count(*) FROM kernels WHERE name LIKE '%neg%' GROUP BY process"), [(100,), (100,)])
        same(self.count("devices"), len(run(["nvidia-smi", "-L"]).splitlines()))
        return self.whole()

    def check_triton(self):
        same(number_after("value", self.framework("triton_kernel")), 128)
        same(self.query("SELECT count(*), grid_x FROM kernels WHERE name = 'double'"), [(7, 8)])
        return self.whole()

    def check_jax(self):
        same(number_after("value", self.framework("jax_program")), 65536)
        assert self.count("kernels") >= 40
        return self.whole()

    def unusual(self, mode, **options):
        return self.record(self.build(HERE / "programs/unusual.cu", "-rdc=true", "-lcudadevrt"), mode, **options)

    def check_managed_memory(self, env=None):
        for mode, times in [("reset", 2), ("managed", 1)]:
            self.unusual(mode, env=env)
            moved = "SELECT queue % 10, sum(bytes) / 1048576.0 FROM copies WHERE kind = 'migrate' GROUP BY 1"
            same(self.query(moved), [(1, 96 * times), (2, 64 * times)])
            self.whole(3 * times)
        during = "kernels k ON k.device = e.device AND e.start_ns BETWEEN k.start_ns AND k.end_ns"
        to_device = "copies e {} WHERE e.queue % 10 = 1 AND e.kind = 'migrate'"
        same(self.count(to_device.format(f"JOIN {during}")), self.count(to_device.format("")))
        on_device = self.count("page_faults WHERE device IS NOT NULL")
        same(self.count(f"page_faults e JOIN {during}"), on_device)
        assert 0 < on_device < self.count("page_faults")
        return f"{self.count('copies')} migrations and {self.count('page_faults')} faults"

    def check_launches_from_the_device_are_missed(self):
        for mode in ("child", "device-graph"):
            self.unusual(mode)
            same(self.count("kernels"), 1)
            same(self.query("SELECT kind, reason LIKE '%from the device%' FROM losses"), [("kernels", 1)])
        # CUPTI gives the kernels of a conditional node no call.
        self.unusual("loop")
        same((self.count("kernels"), self.count("losses")), (10, 0))

    def check_opencl_on_the_gpu(self):
        # The toolkit's own loader has no layers.
        loader = Path("/usr/local/cuda/lib64/libOpenCL.so.1")
        vendor = self.scratch / "vendors/nvidia.icd"
        vendor.parent.mkdir()
        vendor.write_text("libnvidia-opencl.so.1\n")
        env = {
            "OCL_ICD_VENDORS": f"{vendor.parent}/",
            "OCL_ICD_FILENAMES": "libnvidia-opencl.so.1",
            "LD_LIBRARY_PATH": str(loader.parent),
        }
        program = self.build(HERE.parent / "programs/kernels.c", "-std=gnu2x", "-I/usr/local/cuda/include", str(loader))
        untraced = run([program, "observant"], env)
        same(self.record(program, "observant", flags=["--quiet"], env=env), untraced)
        for mode, count, kernels in [("threads", 5000, 20_000), ("no-sync", 1000, 1000), ("exec", 1000, 1000)]:
            self.record(program, mode, count, env=env)
            self.whole(kernels)
        own = self.record(program, "profiled", 400, flags=["--quiet"], env=env).split()
        recorded = self.query("SELECT end_ns - start_ns FROM kernels ORDER BY dispatch_id")
        assert all(abs(int(theirs) - ours) <= 2 for theirs, (ours,) in zip(own, recorded, strict=True))
        same(self.query("SELECT text FROM notes"), [])
        return f"{self.whole(400)} on {self.query('SELECT name FROM devices')[0][0]}"

    def check_demo_and_doctor(self):
        assert "100 kernels" in run([self.wavetap, "demo", "-o", self.scratch / "demo"])
        report = run([self.wavetap, "doctor", "--known-answers", "--format", "csv"])
        cuda = [line.split(",")[1] for line in report.splitlines() if line.startswith("CUDA")]
        assert cuda == ["ok"] * 12 and "took CUPTI" not in report, report


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--cuptis", type=Path)
    arguments.add_argument("--keep", type=Path, help="a folder in which to keep each check's last recording")
    options = arguments.parse_args()
    checks = Checks(options)
    checks.cuptis = sorted(options.cuptis.resolve().rglob("libcupti.so.1?")) if options.cuptis else []
    names = options.names or [name.removeprefix("check_") for name in dir(Checks) if name.startswith("check_")]
    failed = 0
    for name in names:
        start = time.monotonic()
        try:
            result = f"ok   {name}: {getattr(checks, f'check_{name}')() or ''}"
        except Exception:
            result = f"FAIL {name}: {traceback.format_exc(limit=-3)[-2000:]}"
            failed += 1
        if options.keep and checks.recording.exists():
            shutil.copytree(checks.recording, options.keep / name, dirs_exist_ok=True)
        print(f"{result} ({time.monotonic() - start:.0f} s)", flush=True)
    print(f"{len(names) - failed} passed, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
