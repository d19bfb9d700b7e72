"""Links from the page to the other files in OUT."""

from pathlib import Path
from urllib.parse import quote

from ravenry.outputs.layout import Layout


def link(layout: Layout, path: Path) -> str:
    """Relative to the page, which may lie in a folder below the file."""
    return quote(path.relative_to(layout.home, walk_up=True).as_posix())
