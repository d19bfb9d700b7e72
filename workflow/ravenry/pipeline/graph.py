"""What the Snakefile and its rules ask. Every cluster job imports this again, so it is light."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ravenry.cohort.errors import Busy, InputError
from ravenry.cohort.resources import PACKAGE, SCRIPTS
from ravenry.outputs.files import home_expanded, read_json
from ravenry.pipeline.stages import FIT, STAGES
from ravenry.pipeline.workspace import ANTS_PYTHON, STAMPS, Workspace

# A scan's stages run their own threads. With BLAS on one, sums do not depend on the core count.
ONE_BLAS_THREAD = ("OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "MKL_NUM_THREADS=1")
MOST_THREADS_A_SCAN = 4
MOST_THREADS_A_TARGET = 16
THREADS_ON_A_CLUSTER = 4
LARGE_COHORT = 200
_locks: list[IO[str]] = []


def stamp(name: str) -> str:
    return f"{STAMPS}/{name}"


@dataclass(frozen=True)
class Graph:
    """`scans` are those with a T1 image; `batches` those whose shapes are fitted."""

    scans: list[str]
    batches: list[list[str]]
    steps: list[str]
    fits_from_atlas: bool
    pending_scans: int
    engine: str
    ants_from_conda: bool

    @property
    def fits(self) -> list[str]:
        return [stamp(f"{number}.{FIT}") for number in range(len(self.batches))]

    @property
    def per_scan(self) -> list[str]:
        """What the cohort's tables wait for."""
        return [stamp(f"{scan}.{STAGES[-1].name}") for scan in self.scans] or self.fits

    @property
    def analyses(self) -> list[str]:
        return [stamp(step) for step in self.steps if step not in ("template", "report")]

    @property
    def everything(self) -> list[str]:
        return [*map(stamp, self.steps), *self.fits]

    def labels_of(self, batch: str) -> list[str]:
        scans = self.batches[int(batch)] if self.fits_from_atlas else []
        return [stamp(f"{scan}.measure") for scan in scans]

    @property
    def size(self) -> int:
        return len(self.scans) or sum(map(len, self.batches))

    def threads(self, cores: int, on_cluster: bool) -> tuple[int, int]:
        """The threads of a scan's job, and of a target's.

        Scans side by side use cores best, so one gets only those that would be idle. On a cluster,
        a small cohort's analysis is done sooner than a wider job would start.
        """
        if on_cluster:
            return 1, 1 if self.size < LARGE_COHORT else THREADS_ON_A_CLUSTER
        idle = max(cores // max(self.pending_scans, 1), 1)
        return min(idle, MOST_THREADS_A_SCAN), min(cores, MOST_THREADS_A_TARGET)


def to_wait_for(stamps: list[str], root: Path, graph: Graph, workflow: Any) -> list[str]:
    """Snakemake spends milliseconds on each job that it is shown, done or not.

    So it does not see a large cohort's finished scans, unless the user chooses jobs among them.
    """
    chosen = workflow.dag_settings
    if graph.size < LARGE_COHORT or chosen.forceall or chosen.forcerun or chosen.batch:
        return stamps
    return [name for name in stamps if not (root / name).exists()]


def ants_environment(scan: str, root: Path, graph: Graph, workflow: Any) -> list[str]:
    """What a scan's registration waits for where conda supplies ANTsPy.

    A finished one does not wait for it, or Snakemake would repeat it in each run that makes it.
    """
    if not graph.ants_from_conda:
        return []
    chosen = workflow.dag_settings
    done = all((root / stamp(name)).exists() for name in ("template", f"{scan}.register"))
    forced = chosen.forceall or chosen.forcerun or chosen.forcetargets
    return [ANTS_PYTHON] if forced or not done else []


def _plan_here(config: dict[str, Any], dry_run: bool, conda: bool) -> Path:
    from snakemake.exceptions import WorkflowError

    from ravenry.pipeline.checking import check
    from ravenry.pipeline.staging import claim, plan_run, stage

    try:
        request = check(config, conda)
        _locks.append(claim(request.root))
    except (InputError, Busy) as error:
        raise WorkflowError(str(error)) from None
    for note in request.cohort.roster.notes:
        print(note, file=sys.stderr)
    stage(plan_run(request, dry_run), dry_run)
    return request.root


def open_graph(config: dict[str, Any], workflow: Any, conda: bool) -> tuple[Path, Graph]:
    """OUT and its graph. Plain Snakemake plans here; `ravenry` and a cluster job's parent have."""
    if "planned" in config:
        root = Path(os.fsdecode(bytes.fromhex(config["planned"].removeprefix("x"))))
    elif workflow.is_main_process:
        root = _plan_here(config, workflow.output_settings.dryrun, conda)
    else:
        root = home_expanded(str(config["output"])).absolute()
    return root, Graph(**read_json(Workspace(root).graph))


def say_what_is_missing(config: dict[str, Any], root: Path) -> None:
    """The last lines of plain Snakemake, whose exit status cannot tell. `ravenry` has its own."""
    if "planned" not in config and (root / stamp("tables")).exists():
        from ravenry.pipeline.losses import losses, problems
        from ravenry.pipeline.study import load_study

        for line in losses(load_study(root)) + problems(root):
            print(line, file=sys.stderr)


def planned_argument(root: Path) -> str:
    """For `--config`. In hexadecimal, any path survives the shells on the way to a cluster job."""
    return f"planned=x{os.fsencode(root).hex()}"


def _package_alone(root: Path) -> Path:
    """A folder with only this package in it: its real parent may be the host's site-packages."""
    link = Workspace(root).folder / "python" / PACKAGE.name
    if link.resolve() != PACKAGE:
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(PACKAGE)
    return link.parent.relative_to(root)


def script_prefix(root: Path, conda: bool, *variables: str) -> str:
    """The start of a job's command, to be followed by its script's name."""
    if conda:
        python = [
            "-u",
            "PYTHONHOME",
            f"PYTHONPATH={_package_alone(root)}",
            *variables,
            "python",
            "-s",
        ]
    else:
        # Snakemake may run from a checkout that is not installed.
        checkout = [] if SCRIPTS.is_relative_to(PACKAGE) else [str(PACKAGE.parent)]
        paths = os.pathsep.join(filter(None, [*checkout, os.environ.get("PYTHONPATH")]))
        python = [f"PYTHONPATH={paths}", *variables, sys.executable]
    return shlex.join(["exec", "env", *python, "-P", "-u", f"{SCRIPTS}/"])
