"""Links from the page to the files beside it."""

from pathlib import Path
from urllib.parse import quote


def link(root: Path, path: Path) -> str:
    return quote(path.relative_to(root).as_posix())
