"""A job's record: how it ended, what its result rests on, and which files that consists of.

Beside what the step's function returned, a record has:

status    `ok`; `excluded` or `failed`, with a `reason`; `impossible`, with the `problems` that the
          user can mend; or `provisional`, if it was made without an earlier job that did not finish
key       a hash of each thing that the result rests on
files     the size of each file, by its name in OUT; `sha256` has the hashes of some
versions, settings, images
          what the files were made with
outdated  the files of earlier results that have no successor, in groups that each have their origin
"""

import json
import os
from pathlib import Path

from ravenry.outputs.files import read_json, sha256
from ravenry.outputs.jobs import Record

type Key = dict[str, str]
EARLIER = "an earlier step"
UNFINISHED = ("failed", "impossible", "provisional")


def read_record(path: Path) -> Record:
    """The record, or an empty one where a job has not finished."""
    try:
        record = read_json(path)
    except FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError:
        return {}
    if "basis" in record and "files" in record:  # before 0.3: other keys, and no sizes
        record |= {"key": {}, "files": dict.fromkeys(record["files"])}
    return record


def origins(record: Record) -> list[tuple[Record, list[str]]]:
    """The record's files, the outdated ones last, in groups with what each was made with."""
    origin = {"code": record.get("key", {}).get("code")}
    origin |= {part: record.get(part, {}) for part in ("versions", "settings")}
    return [(origin, list(record.get("files", ()))), *record.get("outdated", ())]


def outdated_files(record: Record) -> list[str]:
    return [name for _, names in record.get("outdated", ()) for name in names]


def has_files(record: Record) -> bool:
    return bool(record.get("files") or record.get("outdated"))


def is_public(name: str) -> bool:
    return not name.startswith(("work/", "prediction/work/"))


def attempt_note(record: Path) -> Path:
    """It exists, and gives the cause, if the job was begun and did not finish."""
    return record.with_suffix(".attempt")


def why_outdated(record: Record, key: Key, root: Path) -> str | None:
    """Why the job with this record must run, or None if its result stands."""
    if "key" not in record:
        return "not done yet"
    if record["key"] != key:
        changed = (part for part, value in key.items() if record["key"].get(part) != value)
        return f"{next(changed, 'code') if record['key'] else 'code'} changed"
    if record["status"] in UNFINISHED:
        return (
            "it could not be made last time" if "problems" in record else "a job failed last time"
        )
    try:
        # Joined as text: pathlib would be most of the time of planning 10,000 scans.
        whole = all(os.stat(f"{root}/{n}").st_size == size for n, size in record["files"].items())  # noqa: PTH116
        whole = whole and all(
            sha256(root / n) == sha for n, sha in record.get("sha256", {}).items()
        )
    except FileNotFoundError:
        return "a result was deleted"
    return None if whole else "a result is damaged"
