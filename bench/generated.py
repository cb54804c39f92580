"""Generates a recording of any size: eight ranks that train a model, encoded as `record` would.
Usage: generated.py FOLDER EVENTS

Each launch has an operator's range, a call, and a kernel or a copy. Layers, passes and steps have ranges
around those, every time has its own jitter, and each GPU has counters sampled every 10 ms.
"""

import json
import random
import sys
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

RANKS = 8
LAYERS = 48
LAUNCHES_IN_LAYER = 25
LAUNCHES_IN_STEP = LAYERS * LAUNCHES_IN_LAYER
EVENTS_IN_STEP = 3 * LAUNCHES_IN_STEP + LAYERS + 3
STEPS_IN_FILE = 400
SAMPLE_NS = 10_000_000
START_NS = 86_400_000_000_000
# The columns that the schema stores as differences. Others have dictionaries.
SERIES = {"process", "dispatch_id", "correlation_id", "start_ns", "end_ns", "time_ns", "range_id", "depth"}
# Those of each table's columns that cannot be null.
REQUIRED = {
    "api_calls": "process tid domain name start_ns end_ns",
    "copies": "process device queue kind start_ns end_ns",
    "devices": "device",
    "kernels": "dispatch_id process device queue name mangled_name start_ns end_ns",
    "processes": "process ending",
    "range_stacks": "process stack_id position name",
    "ranges": "process tid name depth start_ns range_id kind",
    "samples": "device name time_ns",
}
BLANK_CHECKSUM = b"crc32-of-file:00000000"

OPERATORS = [f"aten::{name}" for name in "addmm bmm layer_norm softmax gelu add mul dropout sum copy_".split()]
RANGES = [*OPERATORS, *(f"layer {number}" for number in range(LAYERS)), "forward", "backward", "step"]
KERNELS = [
    *(f"void at::native::{OPERATORS[n % 10][6:]}_kernel<{16 << n // 10}, float>(int, float*)" for n in range(120)),
    "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
]
CALLS = ["cudaLaunchKernel", "cudaMemcpyAsync"]

Column = Any


def texts(keys: Column, names: list[str]) -> Column:
    return pa.DictionaryArray.from_arrays(pc.cast(keys, pa.int32()), names)


def scaled(values: Column, factor: Column) -> Column:
    return pc.cast(pc.multiply(values, factor), pa.int64(), safe=False)


class Rank:
    def __init__(self, folder: Path, rank: int) -> None:
        self.folder, self.rank, self.process = folder, rank, rank * 1_000_000_000 + 1
        self.tid, self.now, self.launches = 4000 + rank, START_NS, 0
        self.rows: dict[str, int] = {}
        self.jitter = random.Random(rank)

    def write(self, table: str, count: int, **columns: Column) -> None:
        """A column that is no array has that value in every row."""

        def whole(value: Column) -> Column:
            if isinstance(value, str):
                return texts(pa.repeat(0, count), [value])
            return value if isinstance(value, pa.Array) else pa.repeat(pa.scalar(value, pa.int64()), count)

        arrays = {name: whole(value) for name, value in columns.items()}
        fields = [pa.field(name, array.type, name not in REQUIRED[table].split()) for name, array in arrays.items()]
        rows = pa.table(arrays, pa.schema(fields))
        series = [name for name in columns if name in SERIES]
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink,
            rows.schema,
            compression="zstd",
            use_dictionary=[name for name in columns if name not in series],
            column_encoding=dict.fromkeys(series, "DELTA_BINARY_PACKED"),
            write_statistics=False,
            store_schema=False,
        ) as writer:
            writer.write_table(rows)
            writer.add_key_value_metadata({"wavetap.checksum": BLANK_CHECKSUM})
        data = sink.getvalue().to_pybytes()
        first = self.rows.get(table, 0)
        path = self.folder / table / f"{self.rank}-{first:012}.parquet"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data.replace(BLANK_CHECKSUM, b"crc32-of-file:%08x" % zlib.crc32(data)))
        self.rows[table] = first + count

    def spread(self, count: int, low: float, high: float) -> Column:
        return pc.add(pc.multiply(pc.random(count, initializer=self.jitter.getrandbits(31)), high - low), low)

    def write_steps(self, steps: int) -> None:
        model, count = random.Random(0), steps * LAUNCHES_IN_STEP
        usual_ns = [int(model.lognormvariate(9.6, 0.9)) + 6000 for _ in KERNELS]
        # Each layer begins with a copy, and ends with a collective on a queue of its own.
        layer = [[0, *model.choices(range(120), k=LAUNCHES_IN_LAYER - 2), 120] for _ in range(6)]
        step = [kernel for number in range(LAYERS) for kernel in layer[number % 6]]
        kernel = pa.concat_arrays([pa.array(step)] * steps)
        is_copy = pa.concat_arrays([pa.array([True] + [False] * (LAUNCHES_IN_LAYER - 1))] * (steps * LAYERS))
        gap = scaled(pc.take(usual_ns, kernel), self.spread(count, 0.9, 1.1))
        after = pc.cumulative_sum(gap, start=self.now)
        begin, number = pc.subtract(after, gap), pc.cumulative_sum(pa.repeat(1, count), start=self.launches)
        self.now, self.launches = after[-1].as_py(), self.launches + count
        operator = pc.take([n % 10 for n in range(len(KERNELS))], kernel)
        host = {"process": self.process, "tid": self.tid}

        called = pc.add(begin, scaled(self.spread(count, 300, 900), 1))
        returned = pc.add(called, scaled(self.spread(count, 2500, 3500), 1))
        call = {"name": texts(is_copy, CALLS), "correlation_id": number, "start_ns": called, "end_ns": returned}
        self.write("api_calls", count, **host, **call, domain="cuda_runtime", status=0)

        started = pc.add(begin, scaled(self.spread(count, 9000, 9400), 1))
        work = {"correlation_id": number, "start_ns": started, "range_id": number, "stack_id": operator}
        work["end_ns"] = pc.add(started, scaled(gap, self.spread(count, 0.75, 0.9)))
        copies = {name: pc.filter(column, is_copy) for name, column in work.items()}
        self.write("copies", steps * LAYERS, **host, **copies, device=self.rank, queue=7, kind="fill", bytes=1 << 20)
        work |= {"dispatch_id": number, "queue": pc.if_else(pc.equal(kernel, 120), 21, 7)}
        work |= {"name": texts(kernel, KERNELS), "mangled_name": texts(kernel, KERNELS), "grid_x": pc.add(kernel, 1)}
        kernels = {name: pc.filter(column, pc.invert(is_copy)) for name, column in work.items()}
        shape = {"grid_y": 1, "grid_z": 1, "block_x": 256, "block_y": 1, "block_z": 1, "registers": 64}
        self.write("kernels", count - steps * LAYERS, **host, **kernels, **shape, device=self.rank, shared_bytes=0)

        self.write_ranges(steps, begin, pc.add(returned, 400), operator, number)

    def write_ranges(self, steps: int, begin: Column, end: Column, operator: Column, number: Column) -> None:
        """In the order that they end, as a recording has them."""
        levels = [(operator, begin, end, number, pa.repeat(3, len(begin)))]
        outer = [(2, RANGES[10:-3]), (1, RANGES[-3:-1]), (0, RANGES[-1:])]
        for depth, names in outer:
            every, margin = LAUNCHES_IN_STEP // len(names), 50 * (3 - depth)
            keys = pa.array([RANGES.index(name) for name in names] * steps)
            edges = pc.subtract(begin[::every], margin), pc.add(end[every - 1 :: every], margin)
            levels.append((keys, *edges, pc.add(number[::every], (depth + 1) << 40), pa.repeat(depth, len(keys))))
        merged = [pa.concat_arrays(columns) for columns in zip(*levels, strict=True)]
        order = pc.sort_indices(merged[2])
        key, start, end, range_id, depths = (pc.take(column, order) for column in merged)
        columns = {"name": texts(key, RANGES), "start_ns": start, "end_ns": end, "range_id": range_id, "depth": depths}
        self.write("ranges", len(key), process=self.process, tid=self.tid, kind="push", **columns)

    def write_samples(self) -> None:
        ends = pa.array(range(START_NS + SAMPLE_NS, self.now, SAMPLE_NS), pa.int64())
        for name, kind, low, high in [("sm_activity", "mean", 60, 90), ("dram_read_bytes", "delta", 5e9, 2e10)]:
            times = {"start_ns": pc.subtract(ends, SAMPLE_NS), "time_ns": ends}
            value = self.spread(len(ends), low, high)
            self.write("samples", len(ends), device=self.rank, name=name, kind=kind, value=value, **times)

    def write_all(self, steps: int) -> None:
        stacks = pa.array(range(len(OPERATORS)))
        self.write("range_stacks", 10, process=self.process, stack_id=stacks, position=0, name=texts(stacks, OPERATORS))
        for done in range(0, steps, STEPS_IN_FILE):
            self.write_steps(min(STEPS_IN_FILE, steps - done))
        self.write_samples()
        identity = {"host": "node", "rank": self.rank, "command": "python train.py"}
        self.write("processes", 1, process=self.process, pid=self.tid, ending="exit", exit_code=0, **identity)
        rows = dict(self.rows)
        self.write("devices", 1, device=self.rank, name="Generated GPU")
        run = {"wavetap_version": "", "start_ns": START_NS, "end_ns": self.now, "finished": True, "exit_code": 0}
        (self.folder / f"runs/{self.rank}.json").write_text(json.dumps({**run, **identity, "rows": rows}))


def generate(folder: Path, events: int) -> None:
    """At least that many kernels, copies, calls and ranges. A recording that is there is left as it is."""
    if (folder / "manifest.json").exists():
        return
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    for rank in range(RANKS):
        Rank(folder, rank).write_all(-(-events // (RANKS * EVENTS_IN_STEP)))
    manifest = {"format": "wavetap", "version": 1, "job": "generated", "boot_id": "", "unix_offset_ns": 0}
    (folder / "manifest.json").write_text(json.dumps(manifest))


if __name__ == "__main__":
    generate(Path(sys.argv[1]), int(sys.argv[2]))
