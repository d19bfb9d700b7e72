"""Hashes of values and of input files."""

import hashlib
import json
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ravenry.cohort.image_files import image_files
from ravenry.outputs.files import sha256, write_json
from ravenry.outputs.records import read_record

READERS = 4


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


class FileHashes:
    """SHA-256 of files, which are read again only if their path, size, mtime or ctime is new."""

    def __init__(self, root: Path) -> None:
        self._store = root / "work" / "hashes.json"
        self._known: dict[str, list[Any]] = read_record(self._store)
        self._changed = False

    def remembered(self, name: str, state: list[Any], compute: Callable[[], str]) -> str:
        """What `compute` gives, which is called only if `state` is not as it was last time."""
        known = self._known.get(name)
        if known is None or known[:-1] != state:
            known = self._known[name] = [*state, compute()]
            self._changed = True
        return known[-1]

    def of(self, path: Path) -> str:
        """The hash, or why there is none. The job that needs the file explains it to the user."""
        return " ".join(map(self._of_file, image_files(path)))

    def _of_file(self, path: Path) -> str:
        try:
            info = path.stat()
            if not stat.S_ISREG(info.st_mode):
                return "not a file"
            state = [info.st_size, info.st_mtime_ns, info.st_ctime_ns]
            return self.remembered(str(path), state, lambda: sha256(path))
        except (OSError, ValueError) as error:
            return f"{path.name}: {type(error).__name__}"

    def of_all(self, paths: list[Path]) -> dict[Path, str]:
        def some(first: int) -> dict[Path, str]:
            return {path: self.of(path) for path in paths[first::READERS]}

        with ThreadPoolExecutor(READERS) as pool:
            return {
                path: sha for part in pool.map(some, range(READERS)) for path, sha in part.items()
            }

    def save(self) -> None:
        """Only into an OUT that is there, since a dry run makes none."""
        if self._changed and self._store.parent.is_dir():
            write_json(self._store, self._known)
