"""The files that a cohort step wrote, which are the only ones that it may remove."""

import os
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ravenry.outputs.files import partial_of


@dataclass(frozen=True)
class Journal:
    """A file is listed before it is written, so the list is whole after a kill too."""

    path: Path
    root: Path

    def add(self, file: Path) -> None:
        with self.path.open("ab") as journal:
            journal.write(os.fsencode(file.relative_to(self.root)) + b"\0")

    @property
    def files(self) -> set[Path]:
        names = self.path.read_bytes().split(b"\0")[:-1] if self.path.exists() else []
        return {self.root / os.fsdecode(name) for name in names}

    def remove_files(self, spared: Set[Path] = frozenset()) -> None:
        files = self.files - spared
        for file in files:
            file.unlink(missing_ok=True)
            partial_of(file).unlink(missing_ok=True)
        # Not those near the top, in which another step may be about to write.
        folders = {up for file in files for up in file.relative_to(self.root).parents[:-2]}
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):  # it holds other files
                (self.root / folder).rmdir()
        self.path.unlink(missing_ok=True)
        for file in spared:
            self.add(file)
