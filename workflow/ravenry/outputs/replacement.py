"""Putting a job's finished files in the place of its earlier ones."""

import os
from pathlib import Path

from ravenry.outputs.files import has_content, partial_of, sha256, write_json
from ravenry.outputs.jobs import Record
from ravenry.outputs.placeholders import remove_files
from ravenry.outputs.records import ORIGIN, read_record


def replace_result(
    root: Path,
    path: Path,
    record: Record,
    held: set[Path],
    declared: list[Path],
    keep_earlier: bool,
    by_content: bool,
) -> None:
    """Give the `held` files their names, and write the record to `path`.

    The job's other files are removed or, with `keep_earlier`, stay and are listed as outdated. With
    `by_content`, the record also has the hashes of the `declared` files.
    """
    written = {str(file.relative_to(root)): file for file in sorted(held)}
    earlier = read_record(path)
    own = {} if earlier.get("shared") else earlier.get("files", {})
    if earlier:  # so that a kill among the renames leaves no mixture that passes for a result
        write_json(path, earlier | {"status": "provisional"}, at_once=True)
    for file in written.values():
        os.replace(partial_of(file), file)
    record["files"] = {name: file.stat().st_size for name, file in written.items()}
    names = [str(file.relative_to(root)) for file in declared]
    if by_content:
        record["sha256"] = {name: sha256(written[name]) for name in names if name in written}
    others = [name for name in dict.fromkeys([*own, *names]) if name not in written]
    if not keep_earlier:
        remove_files(root, others, tidy=False)
    elif kept := [name for name in others if has_content(root / name)]:
        record["files"] |= dict.fromkeys(kept)
        record |= {"outdated": kept} | {part: earlier.get(part, {}) for part in ORIGIN}
    write_json(path, record, at_once=True)
