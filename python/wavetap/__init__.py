"""Marks ranges for `wavetap record`, and reads its recordings as Arrow tables."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from wavetap._markers import range as range
from wavetap._segments import RecordingError

if TYPE_CHECKING:
    from wavetap.recording import Recording

# Without `range`, so that `import *` leaves the built-in alone.
__all__ = ["RecordingError", "load"]


def load(path: str | os.PathLike[str]) -> Recording:
    """Opens the folder that `wavetap record` or `wavetap import` wrote, finished or not."""
    # Arrow is slow to import, and a program that only marks ranges has no use for it.
    from wavetap.recording import Recording

    return Recording(path)
