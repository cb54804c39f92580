"""Marks ranges for `wavetap record`, and reads, summarises and compares its recordings."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from wavetap._markers import range as range
from wavetap._segments import RecordingError, RecordingWarning

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from wavetap._executable import Part
    from wavetap.recording import Recording

# Without `range`, so that `import *` leaves the built-in alone.
__all__ = ["RecordingError", "RecordingWarning", "diff", "load"]


def load(path: str | os.PathLike[str]) -> Recording:
    """Opens a recording, finished or not, or another profiler's file or folder."""
    # Arrow is slow to import, and a program that only marks ranges has no use for it.
    from wavetap.recording import Recording

    return Recording(path)


def diff(
    a: str | os.PathLike[str],
    b: str | os.PathLike[str],
    *,
    kernels: str | None = None,
    ranges: str | None = None,
    fail_above: float | None = None,
    fail_on: str | Iterable[str] | None = None,
    **part: Unpack[Part],
) -> dict[str, Any]:
    """What `wavetap diff --format json` prints of the baseline `a` and of `b`. Each is a path, or what `load` gave.

    With `fail_above`, the key `gate` has the verdict. A gate that fails raises nothing.
    """
    from wavetap._executable import document, flags, listed, part_flags

    options = flags(kernels=kernels, ranges=ranges, fail_above=fail_above, fail_on=listed(fail_on))
    passed, failed, undecided = 0, 3, 4
    return document("diff", *options, *part_flags(part), "--", a, b, successes=(passed, failed, undecided))
