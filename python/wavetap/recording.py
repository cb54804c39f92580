"""What `wavetap.load` returns."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wavetap import _executable, _rows, _segments
from wavetap._executable import Part, flags, listed, part_flags
from wavetap.report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Recording"]


def _remove(folder: str, owner: int) -> None:
    # A forked child has a copy of the recording, and must leave its parent's files alone.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Recording(Mapping[str, pa.Table]):
    """A recording's tables by name, and the commands' answers about it. Each is read whenever it is asked for."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given = Path(path).absolute()
        self.path = self._imported() if _segments.is_foreign(self._given) else self._given
        self.manifest: dict[str, Any] = _segments.read_manifest(self.path)
        self.runs: dict[int, dict[str, Any]] = _segments.read_runs(self.path)
        # A table whose folder has gone is still listed, so that reading it says so.
        stated = {name for run in self.runs.values() for name in run.get("rows", {})}
        stated |= {"devices" for run in self.runs.values() if run.get("devices")}
        found = {folder.name for folder in self.path.iterdir() if any(folder.glob("[0-9]*-*.parquet"))}
        self._names = sorted(found | stated)

    def _imported(self) -> Path:
        """Another profiler's files as a recording, which lasts for as long as this object does."""
        folder = tempfile.mkdtemp(prefix="wavetap-")
        weakref.finalize(self, _remove, folder, os.getpid())
        _executable.run("import", self._given, "--output", folder)
        return Path(folder)

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Like `recording[name]`, and can leave out the columns that are not needed."""
        if name not in self._names:
            raise KeyError(f"the recording has no table {name!r}. It has {', '.join(self._names)}")
        all_series = _segments.list_series(self.path, name, self.runs).values()
        parts = [part for series in all_series for part in series.read(columns)]
        # Ranks may have had different versions of wavetap, and a column that one lacks is null.
        table = pa.concat_tables(parts, promote_options="default") if parts else pa.table({})
        if columns is None:
            return table
        if unknown := [column for column in columns if column not in table.column_names]:
            raise KeyError(f"the table {name!r} of this recording has no column {unknown[0]!r}")
        return table.select(list(columns))

    def summary(self, **part: Unpack[Part]) -> dict[str, Any]:
        """What `wavetap summary --format json` prints: the steady step, the advice, totals and caveats."""
        return _executable.document("summary", *part_flags(part), self.path)

    def steps(self, **part: Unpack[Part]) -> pa.Table:
        """The rows of `wavetap steps`."""
        return _rows.of_command("steps", [*part_flags(part), self.path])

    def tree(
        self,
        by: str | Sequence[str] | None = None,
        *,
        kernels: str | None = None,
        rank: int | None = None,
        shapes: bool = False,
        all_frames: bool = False,
        own: str | Sequence[str] = (),
        **part: Unpack[Part],
    ) -> dict[str, Any]:
        """What `wavetap tree --format json` prints: GPU time by `line`, `module`, `operator` or `range`."""
        options = flags(by=listed(by), kernels=kernels, rank=rank, shapes=shapes, all_frames=all_frames)
        options += [f"--own={text}" for text in ([own] if isinstance(own, str) else own)]
        return _executable.document("tree", *options, *part_flags(part), self.path)

    def query(self, sql: str) -> pa.Table:
        """The rows of `wavetap query`: one SELECT statement, in SQLite's dialect."""
        return _rows.of_command("query", ["--", self.path, sql])

    def report(
        self,
        baseline: Recording | str | os.PathLike[str] | None = None,
        *,
        source: bool = True,
        height: int = Report.height,
        **part: Unpack[Part],
    ) -> Report:
        """The page of `wavetap report`. A `baseline` fills its Diff tab, and `source=False` leaves out source code."""
        # The page names its recordings, and an import's folder would mean nothing to its reader.
        earlier = baseline._given if isinstance(baseline, Recording) else baseline and Path(baseline).absolute()
        options = flags(baseline=earlier, no_source=not source, output="-")
        return Report(_executable.run("report", *options, *part_flags(part), self._given).stdout, height)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def __fspath__(self) -> str:
        return str(self.path)

    def __getitem__(self, name: str) -> pa.Table:
        return self.table(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<Recording {self._given}: {', '.join(self._names)}>"
