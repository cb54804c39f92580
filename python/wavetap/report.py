"""What `Recording.report` returns."""

from __future__ import annotations

import html
from dataclasses import dataclass, field

__all__ = ["Report"]


@dataclass(frozen=True)
class Report:
    """The page that `wavetap report` writes. Jupyter shows it in a frame that is `height` pixels tall."""

    html: str = field(repr=False)
    height: int = 720

    def _repr_html_(self) -> str:
        # The sandbox lets the report run its scripts, and keeps it from the notebook and its server.
        frame = f'title="wavetap report" sandbox="allow-scripts" width="100%" height="{self.height:d}"'
        return f'<iframe {frame} style="border: 1px solid #8884" srcdoc="{html.escape(self.html)}"></iframe>'
