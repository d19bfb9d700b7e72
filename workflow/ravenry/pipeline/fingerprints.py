"""Hashes of what a result rests on: values, input files and source code."""

import ast
import hashlib
import json
import stat
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from ravenry.cohort.resources import PACKAGE
from ravenry.outputs.files import read_json, write_json

READERS = 4


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileHashes:
    """SHA-256 of files, which are read again only if their path, size, mtime or ctime is new."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._known: dict[str, list[Any]] = read_json(store) if store.exists() else {}
        self._changed = False

    def of(self, path: Path) -> str:
        """The hash, or why there is none. The job that needs the file explains it to the user."""
        try:
            info = path.stat()
            if not stat.S_ISREG(info.st_mode):
                return "not a file"
            state = [info.st_size, info.st_mtime_ns, info.st_ctime_ns]
            known = self._known.get(str(path))
            if known is None or known[:-1] != state:
                known = self._known[str(path)] = [*state, _sha256(path)]
                self._changed = True
            return known[-1]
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
        if self._changed:
            write_json(self._store, self._known)


def _module_files(module: str) -> Iterator[Path]:
    """The files that importing `module` runs, if it is one of ours. The top one has no logic."""
    top, *parts = module.split(".")
    for depth in range(1, len(parts) + 1 if top == PACKAGE.name else 0):
        base = PACKAGE.joinpath(*parts[:depth])
        yield from filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py")))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """`ast.walk` without the expressions, which are most of a file and hold no import."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


@cache
def imported_files(source: Path) -> frozenset[Path]:
    """Our files that `source` names in import statements, those inside functions included."""
    modules = []
    for node in _statements(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
    return frozenset(file for module in modules for file in _module_files(module))


def source_digest(script: Path, skipped: Iterable[str] = (), data: Iterable[str] = ()) -> str:
    """A hash of all our code that `script` can reach, less the `skipped` packages.

    `data` are folders of the package whose files count as well.
    """
    skipped_folders = {PACKAGE / package for package in skipped}
    reached, waiting = {script}, [script]
    while waiting:
        new = {
            f for f in imported_files(waiting.pop()) if f.parent not in skipped_folders
        } - reached
        reached |= new
        waiting += new
    for folder in data:
        reached.update(file for file in (PACKAGE / folder).glob("[!._]*") if file.is_file())
    return digest(sorted(map(_sha256, reached)))
