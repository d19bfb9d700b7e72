"""Snakemake, run in this process: whatever ends the command ends the scheduling too."""

import io
import sys
from contextlib import chdir, redirect_stderr
from pathlib import Path

from snakemake.cli import args_to_api, get_profile_dir, parse_args
from snakemake.exceptions import print_exception

from ravenry.cli.progress import showing_progress
from ravenry.cohort.errors import InputError
from ravenry.cohort.resources import PROFILES, SNAKEFILE
from ravenry.pipeline.graph import planned_argument
from ravenry.pipeline.planning import Plan

# With one of these, Snakemake prints something and runs no job.
VIEWS = (
    *("dryrun", "dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary", "lint"),
    *("list_rules", "list_target_rules", "list_conda_envs", "conda_create_envs_only", "unlock"),
)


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


class Scheduler:
    """Raises InputError if Snakemake does not accept the user's `extra` arguments."""

    def __init__(self, root: Path, cores: int, extra: list[str]) -> None:
        self.log = root / "logs" / "snakemake.log"
        words = ["--snakefile", str(SNAKEFILE), "--cores", str(cores), "--scheduler", "greedy"]
        words += ["--keep-going", "--nolock", "--drop-metadata", *_with_our_profiles(extra)]
        with redirect_stderr(io.StringIO()) as complaints:
            try:
                self._parser, self._arguments = parse_args(words)
            except SystemExit:
                last = complaints.getvalue().strip().rpartition("\n")[2]
                raise InputError(last.replace("snakemake: error:", "After --,")) from None
        if self._arguments.config or self._arguments.configfile:
            raise InputError("Give settings before --, with --set or --config.")
        self._arguments.config = [planned_argument(root)]
        self.only_looks = any(getattr(self._arguments, view) for view in VIEWS)

    def _execute(self) -> bool:
        try:
            with chdir(Path.cwd()):
                return args_to_api(self._arguments, self._parser)
        except Exception as error:
            print_exception(error)
            return False

    def run(self, plan: Plan) -> bool:
        if self.only_looks:
            return self._execute()
        self.log.parent.mkdir(exist_ok=True)
        terminal = sys.stderr
        with (
            self.log.open("w", buffering=1, encoding="utf-8") as log,
            showing_progress(plan, terminal, log) as watcher,
            redirect_stderr(watcher),
        ):
            return self._execute()
