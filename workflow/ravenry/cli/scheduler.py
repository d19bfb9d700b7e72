"""Snakemake, run in this process: whatever ends the command ends the scheduling too."""

import io
import re
import shutil
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from contextlib import chdir, redirect_stderr
from copy import copy
from pathlib import Path

from snakemake.cli import args_to_api, get_profile_dir, parse_args
from snakemake.exceptions import print_exception
from snakemake.settings.types import DeploymentMethod

from ravenry.cli.progress import showing_progress
from ravenry.cohort.errors import InputError
from ravenry.cohort.resources import PROFILES, SNAKEFILE
from ravenry.pipeline.graph import planned_argument, stamp
from ravenry.pipeline.planning import Plan
from ravenry.pipeline.stages import STAGES

# With one of these, Snakemake prints something and runs no job.
VIEWS = (
    *("dryrun", "dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary", "lint"),
    *("list_rules", "list_target_rules", "list_conda_envs", "conda_create_envs_only", "unlock"),
)
# With one of these, the user chooses the jobs.
CHOICES = ("targets", "force", "forceall", "forcerun", "until", "omit_from", "batch", "touch")
SCANS_A_CORE_IN_A_WAVE = 16


def _has_accounting() -> bool:
    sacct = shutil.which("sacct")
    return bool(sacct) and not subprocess.run(["sacct", "-nX"], capture_output=True).returncode


def _with_our_profiles(words: list[str]) -> list[str]:
    """`--profile slurm` is the packaged profile, with the user's of that name on top."""
    words = [
        part for w in words for part in (w.split("=", 1) if w.startswith("--profile=") else [w])
    ]
    result = []
    for before, word in zip(["", *words], words, strict=False):
        if before == "--profile" and word in (profile.name for profile in PROFILES.iterdir()):
            result += [str(PROFILES / word)] + (
                ["--profile", word] if get_profile_dir(word) else []
            )
        else:
            result.append(word)
    return result


def _parse(cores: int, extra: list[str]) -> tuple[ArgumentParser, Namespace]:
    words = ["--snakefile", str(SNAKEFILE), "--cores", str(cores), "--scheduler", "greedy"]
    words += ["--keep-going", "--nolock", "--drop-metadata", *_with_our_profiles(extra)]
    with redirect_stderr(io.StringIO()) as complaints:
        try:
            return parse_args(words)
        except SystemExit:
            last = complaints.getvalue().strip().rpartition("\n")[2]
            raise InputError(last.replace("snakemake: error:", "After --,")) from None


def uses_conda(extra: list[str]) -> bool:
    """Whether these arguments, or a profile among them, run the jobs in conda environments."""
    arguments = _parse(1, extra)[1]
    return arguments.use_conda or DeploymentMethod.CONDA in arguments.software_deployment_method


class Scheduler:
    """Raises InputError if Snakemake does not accept the user's `extra` arguments."""

    def __init__(self, root: Path, cores: int, extra: list[str]) -> None:
        self._root, self._extra = root, extra
        self.log = root / "logs" / "snakemake.log"
        self._parser, self._arguments = _parse(cores, extra)
        if self._arguments.config or self._arguments.configfile:
            raise InputError("Give settings before --, with --set or --config.")
        self._arguments.config = [planned_argument(root)]
        self._on_cluster = self._arguments.executor not in (None, "local")
        if not self._on_cluster:  # the limit spares a cluster, and its timer delays the exit
            self._arguments.max_jobs_per_timespan = None
        if self._on_cluster and re.search(r'[$`"\\]', str(root)):
            raise InputError(f"A cluster's shell would misread {root}. Give an OUT without $`\"\\.")
        # Without accounting, the executor would ask sacct about its jobs for ever.
        if self._arguments.executor == "slurm" and not _has_accounting():
            self._arguments.slurm_status_command = "squeue"
        self.only_looks = any(getattr(self._arguments, view) for view in VIEWS)

    def _waves(self, plan: Plan) -> list[list[str]]:
        """The targets of the passes that come before the one over the whole graph.

        Snakemake weighs every waiting job whenever one ends, so its work on one machine would grow
        with the square of the cohort. A cluster's jobs end in bunches, and need no waves.
        """
        arguments, last = self._arguments, STAGES[-1].name
        if self._on_cluster or any(getattr(arguments, c) for c in CHOICES):
            return []
        pending = [stamp(job.name) for job in plan.jobs if job.rule == last and job.why]
        size = SCANS_A_CORE_IN_A_WAVE * (arguments.cores or 1)
        return [pending[first : first + size] for first in range(0, len(pending) - size, size)]

    def _execute(self, targets: list[str] | None = None) -> bool:
        arguments = copy(self._arguments)
        arguments.targets = targets or arguments.targets
        try:
            with chdir(self._root):  # Snakemake leaves files wherever it starts
                return args_to_api(arguments, self._parser)
        except Exception as error:
            print_exception(error)
            return False

    def run(self, plan: Plan) -> bool:
        if self.only_looks:
            return self._execute()
        if not self._extra and not any(job.why for job in plan.jobs):
            print("All results are current.", file=sys.stderr)
            return True
        self.log.parent.mkdir(exist_ok=True)
        terminal = sys.stderr
        with (
            self.log.open("w", buffering=1, encoding="utf-8") as log,
            showing_progress(plan, terminal, log) as watcher,
            redirect_stderr(watcher),
        ):
            return all(map(self._execute, self._waves(plan))) and self._execute()
