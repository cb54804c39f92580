"""Runs the `wavetap` executable, which computes every answer that this package gives."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sysconfig
import warnings
from collections.abc import Container, Iterable
from typing import Any, TypedDict

from wavetap._segments import RecordingError, RecordingWarning

Path = str | os.PathLike[str]


class Part(TypedDict, total=False):
    """Which part of a recording to cover: `--steps`, `--from`, `--to`, `--whole` and `--step-range`."""

    steps: str | int | Iterable[int] | None
    from_time: str | float | None
    to_time: str | float | None
    whole: bool
    step_range: str | None


def flags(**values: object) -> list[str]:
    """`--name=value` for each that is given, which keeps a value that starts with a dash from being a flag."""
    given = {name.replace("_", "-"): value for name, value in values.items() if value is not None}
    return [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items() if value is not False
    ]


def listed(items: str | int | Iterable[str] | Iterable[int] | None) -> str | None:
    """A flag's list, from one item or several."""
    if isinstance(items, range) and items.step == 1 and items:
        return f"{items[0]}-{items[-1]}"
    if isinstance(items, Iterable) and not isinstance(items, str):
        return ",".join(map(str, items))
    return None if items is None else str(items)


def _time(time: str | float | None) -> str | None:
    return time if time is None or isinstance(time, str) else f"{time:.9f}s"


def part_flags(part: Part) -> list[str]:
    if unknown := part.keys() - Part.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}. Choose a part with {', '.join(Part.__annotations__)}")
    times = {"from": _time(part.get("from_time")), "to": _time(part.get("to_time"))}
    return flags(steps=listed(part.get("steps")), whole=part.get("whole"), step_range=part.get("step_range"), **times)


def run(*words: Path, given: str = "", successes: Container[int] = (0,)) -> subprocess.CompletedProcess[str]:
    # The wheel's own comes first, since its environment need not be the active one.
    executable = shutil.which("wavetap", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if executable is None:
        raise FileNotFoundError("this needs the wavetap executable. Install the wheel, or put it on PATH")
    done = subprocess.run([executable, *words], input=given, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode not in successes:
        # After a mistake in the arguments comes advice on the command line's usage, which is of no use here.
        problem = done.stderr.partition("\n\n")[0].strip().removeprefix("wavetap: ").removeprefix("error: ")
        raise RecordingError(problem or f"wavetap ended with status {done.returncode}")
    return done


def document(command: str, *words: Path, successes: Container[int] = (0,)) -> dict[str, Any]:
    """The object that a command prints as JSON, which has its caveats in it."""
    answer: dict[str, Any] = json.loads(run(command, "--format=json", *words, successes=successes).stdout)
    return answer


def warn_of_caveats(messages: str, stacklevel: int) -> None:
    """Passes on what a command printed beside its rows."""
    for line in messages.splitlines():
        warnings.warn(line.removeprefix("wavetap: "), RecordingWarning, stacklevel=stacklevel + 1)
