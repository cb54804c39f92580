"""Kernel totals and stragglers of a job with thousands of ranks, computed on a Dask cluster.

Each worker has the `wavetap` executable sum up a share of the ranks, and only totals travel. The workers need this
package, and must see the recording at the same path. With no `client`, Dask uses the current one, or else threads.
"""

from __future__ import annotations

import json
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from wavetap import _executable
from wavetap._segments import RecordingWarning, read_manifest

try:
    from dask.base import compute
    from dask.delayed import delayed
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. Install what wavetap.fleet needs: pip install 'wavetap[fleet]'") from None

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["kernel_totals", "ranks", "stragglers"]

# Each part lists the whole recording, so there are not as many as there may be ranks.
_MOST_PARTS = 64
_TOTALS = pa.schema({"name": pa.string(), **dict.fromkeys(["count", "total_ns", "min_ns", "max_ns"], pa.int64())})
_RANKS = pa.schema(
    {"rank": pa.int64(), "host": pa.string(), "state": pa.string(), "was_paused": pa.bool_()}
    | dict.fromkeys(["kernels", "active_ns", "compute_ns", "collective_ns", "exposed_ns"], pa.int64())
)
_STRAGGLERS = pa.schema({"rank": pa.int64(), "cause": pa.string(), "excess_ns": pa.int64(), "median_ns": pa.int64()})


def kernel_totals(path: str | os.PathLike[str], client: Client | None = None) -> pa.Table:
    """Each kernel's `name`, `count`, `total_ns`, `min_ns` and `max_ns` over all ranks, longest first."""
    return _table(path, client, "kernels", _TOTALS)


def ranks(path: str | os.PathLike[str], client: Client | None = None) -> pa.Table:
    """The `ranks` of `wavetap summary --format json`: each one's state, compute and collective time."""
    return _table(path, client, "ranks", _RANKS)


def stragglers(path: str | os.PathLike[str], client: Client | None = None) -> pa.Table:
    """The `stragglers` of `wavetap summary --format json`: the ranks that hold the others up, worst first."""
    return _table(path, client, "stragglers", _STRAGGLERS)


def _table(path: str | os.PathLike[str], client: Client | None, key: str, schema: pa.Schema) -> pa.Table:
    root = Path(path).absolute()
    read_manifest(root)
    count = max(1, min(_MOST_PARTS, len(list(root.glob("runs/*.json")))))
    tasks = [delayed(_summary)(root, "--fleet-part", str(part), str(count)) for part in range(count)]
    parts = compute(*tasks, scheduler=client)
    whole = json.loads(_summary(root, "--fleet-merge", given=f"[{','.join(parts)}]"))
    for text in whole["damage"]:
        warnings.warn(text, RecordingWarning, stacklevel=3)
    return pa.Table.from_pylist(whole[key], schema)


def _summary(root: Path, *flags: str, given: str = "") -> str:
    return _executable.run("summary", root, *flags, given=given).stdout
