"""The code that a step's function can reach, as a hash that comments and layout do not change."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ravenry.cohort.resources import PACKAGE
from ravenry.pipeline.fingerprints import digest

# These read tables and move files, and compute nothing. An upgrade of them repeats no job.
PLUMBING = ("cohort", "outputs")


@dataclass(frozen=True)
class Code:
    """`imports` are full names, those inside functions included."""

    digest: str
    imports: frozenset[str]


def module_files(module: str) -> Iterator[Path]:
    """The files that importing `module` runs, if it is one of ours. The top one has no logic."""
    top, *parts = module.split(".")
    for depth in range(1, len(parts) + 1 if top == PACKAGE.name else 0):
        base = PACKAGE.joinpath(*parts[:depth])
        yield from filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py")))


def _is_remark(node: ast.AST) -> bool:
    """Whether this is a docstring, or a block that only a type checker reads."""
    if isinstance(node, ast.If):
        return getattr(node.test, "id", "") == "TYPE_CHECKING"
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _strip_remarks(node: ast.AST) -> Iterator[ast.AST]:
    """Remove the remarks below `node`, and yield the statements that are left."""
    if isinstance(body := getattr(node, "body", None), list):
        body[:] = [statement for statement in body if not _is_remark(statement)]
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _strip_remarks(child)


@cache
def read_code(source: Path) -> Code:
    tree, imports = ast.parse(source.read_bytes()), []
    for node in _strip_remarks(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [f"{node.module}.{alias.name}" for alias in node.names]
    # As text, since the tree's own fields differ between versions of Python.
    return Code(digest(ast.unparse(tree)), frozenset(imports))


def reachable_code(module: str) -> Code:
    """All our code that `module` imports, however indirectly."""
    reached: dict[Path, Code] = {}
    waiting = [module]
    while waiting:
        for file in module_files(waiting.pop()):
            if file not in reached and file.parent.name not in PLUMBING:
                reached[file] = read_code(file)
                waiting += reached[file].imports
    imports = frozenset(name for code in reached.values() for name in code.imports)
    return Code(digest(sorted(code.digest for code in reached.values())), imports)
