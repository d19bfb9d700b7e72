"""The pipeline's own files in OUT: specifications, records, stamps and locks.

A record says what a finished job's result rests on, and is the only truth about the cache. A stamp
is an empty file that stands for a current record in Snakemake's graph. Planning makes the stamps
agree with the records, so Snakemake runs what is out of date by content, whatever the dates say.
"""

import errno
import fcntl
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ravenry.outputs.files import read_json
from ravenry.outputs.jobs import Record

FORMAT_VERSION = 1
STAMPS = "work/done"
# It holds the path of the Python in conda's environment for ANTsPy. Among the stamps, it is removed
# by each run's planning, and so never names an environment that has gone.
ANTS_PYTHON = f"{STAMPS}/ants_python"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / "work"

    @property
    def lock(self) -> Path:
        return self.folder / "lock"

    @property
    def stamps(self) -> Path:
        return self.root / STAMPS

    @property
    def study(self) -> Path:
        """The specification of the cohort's jobs."""
        return self.folder / "study.json"

    @property
    def graph(self) -> Path:
        """The little that the Snakefile needs to know."""
        return self.folder / "graph.json"

    @property
    def hashes(self) -> Path:
        return self.folder / "hashes.json"

    def scan_spec(self, scan: str) -> Path:
        return self.folder / "scans" / scan / "job.json"

    def step_record(self, step: str) -> Path:
        return self.folder / "steps" / f"{step}.json"


def read_record(path: Path) -> Record:
    """The record, or an empty one where a job has not finished."""
    try:
        return read_json(path)
    except FileNotFoundError, json.JSONDecodeError:
        return {}


def why_outdated(path: Path, basis: dict[str, str], root: Path) -> str | None:
    """Why the job with this record must run, or None if its result stands."""
    record = read_record(path)
    if "basis" not in record:
        return "not done yet"
    for part, value in basis.items():
        if record["basis"].get(part) != value:
            return f"{part} changed"
    if record["status"] in ("failed", "provisional"):
        return "a job failed last time"
    # Joined as text: pathlib is most of the time of planning 10,000 scans.
    if not all(os.access(f"{root}/{name}", os.F_OK) for name in record["files"]):
        return "a result was deleted"
    return None


def locked(path: Path, wait: bool = True) -> IO[str]:
    """An open file that holds a lock until it is closed or its process ends, however it ends.

    Raises BlockingIOError if another process has the lock and `wait` is false.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        # Some cluster file systems are mounted without locks.
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            file.close()
            raise
    return file
