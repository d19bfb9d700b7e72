"""Empty files that stand in, during a run, for those that a job could not make.

Snakemake stops all that follows a job with a missing output. With these, an unusable scan or an
impossible analysis does not stop the others.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ravenry.outputs.files import has_content, read_json, write_json

LISTS = "work/placeholders"


def add_placeholders(root: Path, job: str, files: Iterable[Path]) -> None:
    if missing := [file for file in files if not has_content(file)]:
        write_json(root / LISTS / f"{job}.json", [str(file.relative_to(root)) for file in missing])
    for file in missing:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()


def remove_placeholders(root: Path) -> None:
    """Also the folders that this leaves empty."""
    for listed in (root / LISTS).glob("[!.]*.json"):
        for name in (name for name in read_json(listed) if not has_content(root / name)):
            (root / name).unlink(missing_ok=True)
            with suppress(OSError):  # the folder holds other files
                for folder in Path(name).parents[:-1]:
                    (root / folder).rmdir()
        listed.unlink()
