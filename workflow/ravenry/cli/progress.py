"""Showing how far a run is: a bar on a terminal, and a line now and then in a file."""

import io
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TextIO

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
)

from ravenry.cohort.wording import counted
from ravenry.pipeline.planning import Plan
from ravenry.pipeline.stages import FIT, STAGES

SECONDS_BETWEEN_LINES = 30
STEPS = "Cohort steps"
BARS = {STAGES[-1].name: "Scans", FIT: "Shape batches"}
_FINISHED = re.compile(r"^Finished jobid: \d+ \(Rule: (\w+)\)", re.MULTILINE)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _bar(rule: str) -> str | None:
    silent = ("all", "template", "ants", *(stage.name for stage in STAGES))
    return BARS.get(rule) or (None if rule in silent else STEPS)


def _totals(plan: Plan) -> dict[str, int]:
    rules = Counter(job.rule for job in plan.jobs if job.why)
    rules[FIT] = len(plan.pending_batches)
    totals = Counter[str | None]()
    for rule, count in rules.items():
        totals[_bar(rule)] += count
    return {bar: totals[bar] for bar in (*BARS.values(), STEPS) if totals[bar]}


class _Watcher(io.TextIOBase):
    """Stands in for Snakemake's terminal: keeps what it says in the log, and counts its jobs."""

    def __init__(self, log: TextIO, progress: Progress, totals: dict[str, int]) -> None:
        self._log, self._progress, self._totals = log, progress, totals
        self._bars = {bar: progress.add_task(bar, total=n, left="") for bar, n in totals.items()}
        self._done: Counter[str] = Counter()
        self._start = self._last_line = time.monotonic()

    def write(self, text: str) -> int:
        if text.startswith("Creating conda environment"):
            self._progress.console.print("Creating a conda environment, once.")
        elif text.startswith("Trying to restart"):
            self._progress.console.print("A job failed or was stopped, and is tried again.")
        for bar in map(_bar, _FINISHED.findall(text)):
            if bar in self._bars and self._done[bar] < self._totals[bar]:
                self._advance(bar)
        # On a full disk, the jobs fail with a better message than logging would.
        with suppress(OSError):
            self._log.write(text)
        return len(text)

    def _advance(self, bar: str) -> None:
        self._done[bar] += 1
        done, total, now = self._done[bar], self._totals[bar], time.monotonic()
        # Only scans are enough alike for their pace to foretell the rest.
        alike = bar == next(iter(self._bars)) != STEPS and done < total
        left = (
            f"about {duration((now - self._start) / done * (total - done))} left" if alike else ""
        )
        self._progress.update(self._bars[bar], completed=done, left=left)
        due = done == total or now - self._last_line > SECONDS_BETWEEN_LINES
        if self._progress.disable and due:
            self._last_line = now
            self._progress.console.print(f"{bar}: {done} of {total} done" + (left and f", {left}"))


@contextmanager
def showing_progress(plan: Plan, terminal: TextIO, log: TextIO) -> Iterator[_Watcher]:
    console = Console(file=terminal, highlight=False, markup=False, soft_wrap=True)
    waiting = sum(any(job.why for job in jobs.values()) for jobs in plan.scans.values())
    console.print(f"{counted(len(plan.scans), 'scan')}, {waiting:,} to process.")
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[left]}"),
    )
    progress = Progress(
        *columns,
        console=console,
        disable=not console.is_terminal,
        redirect_stderr=False,
        refresh_per_second=2,
    )
    with nullcontext() if progress.disable else progress:
        yield _Watcher(log, progress, _totals(plan))
