"""A recording's files, read by the rules in docs/recording.md."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 1
_SEGMENT_NAME = re.compile(r"(\d+)-(\d+)\.parquet")
_CHECKSUM_PREFIX = b"crc32-of-file:"
_BLANK_CHECKSUM = b"00000000"
_LISTINGS = 4


class RecordingError(Exception):
    """The path is nothing that this version can read or is damaged, or a question about it has no answer."""


class RecordingWarning(UserWarning):
    """A reason that a recording may not be the whole truth, as the commands print it."""


def damaged(path: Path, problem: object) -> RecordingError:
    remedy = "Copy it again from where it was made, or record again"
    return RecordingError(f"the recording is damaged: {path}: {problem}. {remedy}")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from None
    if not isinstance(content, dict):
        raise damaged(path, "it is not a JSON object")
    return content


def is_foreign(path: Path) -> bool:
    """Whether it can only be another tool's. With `runs`, it is a recording that has lost its manifest."""
    return path.exists() and not any((path / own).exists() for own in ["manifest.json", "runs/0.json"])


def read_manifest(root: Path) -> dict[str, Any]:
    path = root / "manifest.json"
    if not root.exists():
        raise RecordingError(f"{root} does not exist. Give the folder that `wavetap record` wrote")
    if not path.exists():
        remedy = "Give the folder that `wavetap record` wrote, or convert another tool's files with `wavetap import`"
        raise RecordingError(f"{root} is not a recording: it has no manifest.json. {remedy}")
    manifest = _read_json(path)
    version = manifest.get("version")
    if manifest.get("format") != "wavetap" or not isinstance(version, int):
        raise damaged(path, "it does not name wavetap's format and a version")
    if version > FORMAT_VERSION:
        raise RecordingError(f"{root} has recording format {version}, newer than this package reads. Upgrade wavetap")
    return manifest


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _read_run(path: Path) -> dict[str, Any]:
    run = _read_json(path)
    for counts in (run.get("rows", {}), run.get("discarded_rows", {})):
        if not isinstance(counts, dict) or not all(isinstance(count, int) for count in counts.values()):
            raise damaged(path, "its counts of rows are not whole numbers")
    return run


def read_runs(root: Path) -> dict[int, dict[str, Any]]:
    numbers = sorted(int(name[:-5]) for name in _names(root / "runs") if re.fullmatch(r"\d+\.json", name))
    return {number: _read_run(root / f"runs/{number}.json") for number in numbers}


def _first_rows(folder: Path) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for match in filter(None, map(_SEGMENT_NAME.fullmatch, _names(folder))):
        found.setdefault(int(match[1]), []).append(int(match[2]))
    return found


def _parse(path: Path, columns: Sequence[str] | None) -> pa.Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = path.read_bytes()
    if (prefix := content.rfind(_CHECKSUM_PREFIX, -1024)) >= 0:
        start = prefix + len(_CHECKSUM_PREFIX)
        end = start + len(_BLANK_CHECKSUM)
        checksum = zlib.crc32(_BLANK_CHECKSUM + content[end:], zlib.crc32(memoryview(content)[:start]))
        if content[start:end] != b"%08x" % checksum:
            raise damaged(path, "its checksum is wrong")
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        return file.read(columns and [name for name in columns if name in file.schema_arrow.names])
    except (pa.ArrowException, OSError, KeyError) as error:
        raise damaged(path, error) from None


@dataclass(frozen=True)
class Series:
    """One run's segments of one table."""

    folder: Path
    number: int
    first_rows: Sequence[int]
    least_rows: int = 0
    # A flight recorder removes its oldest files and, until it ends, does so ahead of its run's file.
    discarded_rows: int = 0
    is_discarding: bool = False

    def _path(self, first_row: int) -> Path:
        return self.folder / f"{self.number}-{first_row:012}.parquet"

    def read(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Each row once, with whichever of `columns` its file has."""
        next_row, unread, listings = self.discarded_rows, list(self.first_rows), 1
        while unread or next_row < self.least_rows:
            # Files that start before the next row were merged into one that has been read.
            earlier = sorted((row for row in unread if row <= next_row), reverse=True)
            unread, before = [row for row in unread if row > next_row], next_row
            for first_row in earlier:
                try:
                    table = _parse(self._path(first_row), columns)
                except FileNotFoundError:
                    break
                new_rows = table.slice(next_row - first_row)
                yield new_rows
                next_row += new_rows.num_rows
                # A merge that is under way has moved an empty file's rows to an earlier one.
                if table.num_rows:
                    break
            if next_row > before:
                listings = 1
                continue
            if not unread and next_row >= self.least_rows:
                return
            # The run may be going on, and have merged the file away since the folder was listed.
            if listings == _LISTINGS:
                raise damaged(self._path(next_row), "it is missing")
            unread, listings = _first_rows(self.folder).get(self.number, []), listings + 1
            if self.is_discarding:
                next_row = max(next_row, min(unread, default=self.least_rows))


def list_series(root: Path, table: str, runs: dict[int, dict[str, Any]]) -> dict[int, Series]:
    """By run or, in `devices`, by device."""
    listed = _first_rows(root / table)
    if table == "devices":
        stated = {device for run in runs.values() for device in run.get("devices") or ()}
        return {
            number: Series(root / table, number, listed.get(number, []), least_rows=int(number in stated))
            for number in sorted(listed.keys() | stated)
        }
    # A rank that started after the recording was opened is left out, but not one that is gone.
    for number in listed.keys() - runs.keys():
        if not (path := root / f"runs/{number}.json").exists():
            raise damaged(path, "it is missing")
    return {
        number: Series(
            root / table,
            number,
            listed.get(number, []),
            least_rows=run.get("rows", {}).get(table, 0),
            discarded_rows=run.get("discarded_rows", {}).get(table, 0),
            is_discarding="discarded_rows" in run and not run.get("finished"),
        )
        for number, run in runs.items()
    }
