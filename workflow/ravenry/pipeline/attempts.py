"""What every job does around its stage: its arguments, its attempts and its record."""

import resource
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ravenry.outputs.files import write_json
from ravenry.outputs.jobs import Record
from ravenry.pipeline.workspace import read_record

# Snakemake stops everything that follows a failed job. So after these attempts, each with more
# memory and time, comes one that only records the failure, and the cohort goes on.
ATTEMPTS = 3
LIBRARIES = (
    *("ravenry", "numpy", "scipy", "numba", "nibabel", "pywt", "nipype"),
    *("pandas", "sklearn", "skimage", "nilearn"),
)
_STOPPED = "it was stopped from outside, perhaps for lack of memory or time"


@dataclass(frozen=True)
class Call:
    """A script's arguments. It runs in OUT; `subject` is a scan, a batch or a target."""

    threads: int
    attempt: int
    subject: str = ""

    @classmethod
    def from_command_line(cls) -> Call:
        threads, attempt, *subject = sys.argv[1:]
        return cls(int(threads), int(attempt.removeprefix("attempt-")), *subject)

    @property
    def gives_up(self) -> bool:
        return self.attempt > ATTEMPTS


def cost_so_far() -> tuple[float, float]:
    """This process's CPU seconds and peak megabytes."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / 2**20
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's peak
        status = Path("/proc/self/status").read_text()
        megabytes = int(status.partition("VmHWM:")[2].split()[0]) / 2**10
    return usage.ru_utime + usage.ru_stime, megabytes


def _cost_with_children() -> tuple[float, float]:
    """As `cost_so_far`, with any process that the job started, such as ANTsPy's."""
    seconds, megabytes = cost_so_far()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    largest = children.ru_maxrss / (2**10 if sys.platform == "linux" else 2**20)
    # A child's figure starts from this process's peak, so only a higher one is its own.
    megabytes += largest if largest > megabytes else 0
    return seconds + children.ru_utime + children.ru_stime, megabytes


@contextmanager
def attempting(note: Path, stage: str) -> Iterator[None]:
    """Leave a note of why the work did not finish, for `failure`. A kill leaves the first one."""
    write_json(note, {"stage": stage, "cause": _STOPPED, "traceback": ""})
    try:
        yield
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        write_json(note, {"stage": stage, "cause": cause, "traceback": traceback.format_exc()})
        raise
    note.unlink()
    print("Done in {:.2f} CPU seconds and {:.0f} MB.".format(*_cost_with_children()))


def failure(note: Path, stage: str) -> Record:
    """The outcome of a job whose attempts are used up. The last traceback goes to its log."""
    last = read_record(note) or {"stage": stage, "cause": _STOPPED, "traceback": ""}
    reason = f"the {last['stage']} job failed {ATTEMPTS} times: {last['cause']}"
    print(last["traceback"] + reason)
    return {"status": "failed", "reason": reason}


def write_record(
    path: Path, outcome: Record, basis: dict[str, str], root: Path, files: Iterable[Path]
) -> None:
    """Say that a job is done, what its result rests on, and which files it consists of."""
    loaded = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    present = sorted(str(file.relative_to(root)) for file in files if file.is_file())
    about = {"basis": basis, "files": present, "versions": loaded | outcome.get("versions", {})}
    write_json(path, {"status": "ok"} | outcome | about)


def remove_results(record: Path, root: Path, files: Iterable[Path]) -> None:
    """Clear the way for a job, its record first, so that no old file passes for a new one."""
    earlier = [root / name for name in read_record(record).get("files", [])]
    for path in (record, *earlier, *files):
        path.unlink(missing_ok=True)
