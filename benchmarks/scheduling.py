"""What planning and scheduling cost: dry runs of a large cohort, and real runs of empty jobs.

python -m benchmarks.scheduling [--dry 10000] [--real 100 1000]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ravenry.cohort.resources import WORKFLOW
from ravenry.outputs.files import write_json
from ravenry.pipeline.checking import check
from ravenry.pipeline.planning import make_plan
from ravenry.pipeline.staging import claim, start

# Runs a module, and reports that process's own cost without its jobs'.
MEASURED = """
import atexit, json, runpy, sys
from ravenry.pipeline.cost import cost_so_far
def report():
    with open({path!r}, "w") as file:
        json.dump(cost_so_far(), file)
atexit.register(report)
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
"""
EMPTY_JOB = """
import sys
from pathlib import Path
from ravenry.pipeline.specifications import read_run
from ravenry.steps.declarations import Steps
out, name, subject = sys.argv[1:4]
setup = read_run(Path(out)).setup
step = Steps(setup)[name]
files = [*step.paths(setup, subject), step.record(setup, subject)]
for file in [setup.layout.batch(name, subject)] if subject.isdecimal() else files:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
"""


def cohort(folder: Path, size: int) -> Path:
    """Planning never opens an image as one, so a few bytes stand for each."""
    folder.mkdir()
    rows = ["participant_id\tt1w\tgroup"]
    for number in range(size):
        (folder / f"{number}.nii").write_text(str(number))
        rows.append(f"{number}\t{number}.nii\t{'ab'[number % 2]}")
    (folder / "scans.tsv").write_text("\n".join(rows))
    return folder / "scans.tsv"


def pretend_done(table: Path, out: Path) -> None:
    """Leave OUT as a finished run's scans would, with empty files for their results."""
    with claim(out):
        start(plan := make_plan(check({"input": str(table), "output": str(out)})))
    for job in plan.pending:
        if job.step.scope == "scan":
            results = job.step.paths(plan.steps.setup, job.subject)
            for path in results:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            sizes = {str(path.relative_to(out)): 0 for path in results}
            write_json(plan.record_path(job), {"status": "ok", "key": job.key, "files": sizes})


def with_empty_jobs(folder: Path) -> Path:
    """A copy of the pipeline whose jobs only make empty files."""
    folder.mkdir()
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(WORKFLOW / name, folder)
    for name in ("rules", "scripts", "envs", "profiles", "workflow"):
        shutil.copytree(WORKFLOW / name, folder / name, ignore=shutil.ignore_patterns("*.nb?"))
    (folder / "scripts" / "run_step.py").write_text(EMPTY_JOB)
    return folder


def cost(tree: Path, *command: object) -> tuple[float, float]:
    """CPU seconds and peak megabytes of `python -m command`."""
    with tempfile.NamedTemporaryFile() as result:
        subprocess.run(
            [sys.executable, "-c", MEASURED.format(path=result.name), *map(str, command)],
            cwd=tree,
            env=os.environ | {"PYTHONPATH": str(tree / "workflow")},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        return tuple(json.load(result))


def dry_runs(folder: Path, size: int) -> None:
    table, out = cohort(folder / "large", size), folder / "out"
    commands = {
        "`ravenry run --dry-run`": ("ravenry", "run", table, out, "--target", "group", "--dry-run"),
        "`snakemake -n`": (
            *("snakemake", "-n", "--cores", 2, "--config"),
            *(f"input={table}", f"output={out}", "targets=group"),
        ),
    }
    print(f"| Dry run of {size:,} scans | CPU seconds | Peak MB |\n|---|---|---|")
    for state in ("none done", "all done"):
        if state == "all done":
            pretend_done(table, out)
        for name, command in commands.items():
            seconds, megabytes = cost(WORKFLOW, *command)
            print(f"| {name}, {state} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


def real_runs(folder: Path, sizes: list[int]) -> None:
    tree = with_empty_jobs(folder / "tree")
    print("| Scans | Scheduler's CPU seconds | A scan | Peak MB |\n|---|---|---|---|")
    for size in sizes:
        table, out = cohort(folder / f"cohort{size}", size), folder / f"out{size}"
        seconds, megabytes = cost(
            tree, "ravenry", "run", table, out, "--cores", 2, "--", "--quiet", "host"
        )
        print(f"| {size:,} | {seconds:.1f} | {seconds / size:.3f} | {megabytes:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry", type=int, default=10_000, help="scans in the dry runs; 0 for none")
    parser.add_argument("--real", type=int, nargs="*", default=[100, 1000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.dry:
            dry_runs(Path(folder), options.dry)
            print()
        if options.real:
            real_runs(Path(folder), options.real)


if __name__ == "__main__":
    main()
