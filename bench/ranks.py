"""Times the summary of a large job, and the Python package. Needs no GPU, 1 GB in TMPDIR, and the packages in
tests/requirements.txt: run it with target/test-tools/bin/python.

summary  1,024 generated ranks of 100,000 kernels each, under 30 s and 1 GB
fleet    the same with wavetap.fleet, on a local cluster of two workers
range    a `with wavetap.range` block, recorded and not
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from analyze import measure
from harness import ROOT, Command, Harness, number_after, parser, run, words

RANKS, KERNELS, SEGMENTS, RANKS_PER_HOST = 1024, 100_000, 4, 8
NAMES = [f"void at::native::elementwise_kernel<128, Functor{at}<float> >(int, Functor{at}<float>)" for at in range(200)]
NAMES[::25] = [f"ncclDevKernel_AllReduce_{at}(ncclDevKernelArgsStorage<4096ul>)" for at in range(len(NAMES[::25]))]
STACKS, SLOW_RANK = 2_000, 700
SERIES = ["dispatch_id", "process", "start_ns", "end_ns"]
NULLABLE = {"kernels": ["stack_id"], "processes": ["host", "rank", "exit_code"], "devices": ["name"]}
RANGES = """
import timeit, wavetap
print("ns", min(timeit.repeat('with wavetap.range("step"): pass', globals=globals(), number=100_000, repeat=9)) * 1e4)
"""


def write(root: Path, table: str, series: int, rows: pa.Table, first_row: int = 0) -> None:
    """With the encodings that wavetap itself uses."""
    (root / table).mkdir(exist_ok=True)
    pq.write_table(
        rows.cast(pa.schema(field.with_nullable(field.name in NULLABLE.get(table, ())) for field in rows.schema)),
        root / table / f"{series}-{first_row:012}.parquet",
        compression="zstd",
        use_dictionary=[name for name in rows.column_names if name not in SERIES],
        column_encoding={name: "DELTA_BINARY_PACKED" for name in rows.column_names if name in SERIES},
        write_statistics=False,
        store_schema=False,
    )


def write_rank(root: Path, rank: int) -> None:
    """Collectives have a queue of their own, and overlap the kernels that follow them."""
    random, order = np.random.default_rng(rank), np.arange(KERNELS)
    process, host, keys = rank * 10**9 + 1, f"node{rank // RANKS_PER_HOST}", order % len(NAMES)
    is_collective = keys % 25 == 0
    lengths = random.integers(2_000, 20_000, KERNELS) * (13 if rank == SLOW_RANK else 10) // 10
    starts = np.cumsum(lengths + random.integers(500, 3_000, KERNELS)) - lengths
    names = pa.DictionaryArray.from_arrays(keys.astype(np.int32), NAMES)
    kernels = pa.table(
        {
            "dispatch_id": order + 1,
            "process": np.full(KERNELS, process),
            "device": np.full(KERNELS, rank),
            "queue": is_collective.astype(np.int64),
            "name": names,
            "start_ns": starts,
            "end_ns": starts + np.where(is_collective, 5 * lengths, lengths),
            "mangled_name": names,
            "stack_id": order // 2 % STACKS,
        }
    )
    for first_row in range(0, KERNELS, KERNELS // SEGMENTS):
        write(root, "kernels", rank, kernels.slice(first_row, KERNELS // SEGMENTS), first_row)
    rows = np.arange(3 * STACKS)
    stacks = {"process": np.full(len(rows), process), "stack_id": rows // 3, "position": rows % 3}
    write(root, "range_stacks", rank, pa.table(stacks | {"name": [f"aten::op{row % 97}" for row in range(len(rows))]}))
    facts = {"process": [process], "host": [host], "rank": [rank], "ending": ["exit"], "exit_code": [0]}
    write(root, "processes", rank, pa.table(facts))
    write(root, "devices", rank, pa.table({"device": [rank], "name": ["Generated GPU"]}))
    (root / f"runs/{rank}.json").write_text(
        json.dumps(
            {"wavetap_version": "", "host": host, "rank": rank, "world_size": RANKS, "command": "generated"}
            | {"start_ns": 0, "end_ns": int(starts[-1]) + 10**6, "finished": True, "exit_code": 0, "signal": None}
            | {"rows": {"kernels": KERNELS}}
        )
    )


def job(harness: Harness) -> Path:
    root: Path = harness.scratch / "job"
    if not root.exists():
        (root / "runs").mkdir(parents=True)
        manifest = {"format": "wavetap", "version": 1, "job": "generated", "boot_id": "", "unix_offset_ns": 0}
        (root / "manifest.json").write_text(json.dumps(manifest))
        for rank in range(RANKS):
            write_rank(root, rank)
    return root


def time_summary(harness: Harness) -> bool:
    command: Command = [harness.wavetap, "summary", job(harness)]
    summary = json.loads(subprocess.run([*words(command), "--format", "json"], capture_output=True, check=True).stdout)
    assert sum(kernel["count"] for kernel in summary["kernels"]) == RANKS * KERNELS
    assert [straggler["rank"] for straggler in summary["stragglers"]] == [SLOW_RANK]
    results = [measure(command) for _ in range(3)]
    for elapsed, cpu, mebibytes in results:
        print(f"summary {elapsed:6.2f} s {cpu:6.2f} s of CPU {mebibytes:5.0f} MiB")
    is_met = all(elapsed < 30 and mebibytes * 2**20 < 1e9 for elapsed, _, mebibytes in results)
    print(f"30 s, 1 GB: {'met' if is_met else 'MISSED'}")
    return is_met


def time_fleet(harness: Harness) -> bool:
    from distributed import Client

    from wavetap import fleet

    root = job(harness)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        start = time.perf_counter()
        count = sum(fleet.kernel_totals(root)["count"].to_pylist())
        middle = time.perf_counter()
        stragglers: list[int] = fleet.stragglers(root)["rank"].to_pylist()
    print(f"fleet: kernel_totals {middle - start:.1f} s, stragglers {time.perf_counter() - middle:.1f} s")
    return bool(count == RANKS * KERNELS) and stragglers == [SLOW_RANK]


def time_range(harness: Harness) -> bool:
    command: Command = [sys.executable, "-c", RANGES]
    for label, whole in (("not recorded", command), ("recorded", harness.under_wavetap(command, "--quiet"))):
        print(f"range, {label}: {number_after('ns', run(whole)):.0f} ns")
    return True


def main() -> None:
    options = parser(__doc__).parse_args()
    benchmarks = {"summary": time_summary, "fleet": time_fleet, "range": time_range}
    if unknown := set(options.names) - benchmarks.keys():
        sys.exit(f"there is no benchmark called {unknown.pop()}")
    os.environ["PYTHONPATH"] = str(ROOT / "python")
    sys.path.insert(0, str(ROOT / "python"))
    harness = Harness(options)
    sys.exit(0 if all([benchmarks[name](harness) for name in options.names or benchmarks]) else 1)


if __name__ == "__main__":
    main()
