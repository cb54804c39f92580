"""A command's rows as an Arrow table."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence

import pyarrow as pa

from wavetap import _executable


def _column(values: list[object]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        # In SQLite, one column can hold both numbers and text.
        return pa.array([None if value is None else str(value) for value in values])


def of_command(command: str, arguments: Sequence[_executable.Path]) -> pa.Table:
    done = _executable.run(command, "--format=json", *arguments)
    _executable.warn_of_caveats(done.stderr, stacklevel=3)
    if rows := json.loads(done.stdout):
        return pa.table({name: _column([row[name] for row in rows]) for name in rows[0]})
    # With no rows, only CSV names the columns.
    names = next(csv.reader(io.StringIO(_executable.run(command, "--format=csv", *arguments).stdout)))
    return pa.table([pa.nulls(0)] * len(names), names=names)
