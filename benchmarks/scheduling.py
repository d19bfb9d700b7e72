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
from ravenry.pipeline.stages import STAGES
from ravenry.pipeline.staging import plan_run, stage

# Runs a module, and reports that process's own cost without its jobs'.
MEASURED = """
import atexit, json, runpy, sys
from ravenry.pipeline.attempts import cost_so_far
def report():
    with open({path!r}, "w") as file:
        json.dump(cost_so_far(), file)
atexit.register(report)
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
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
    """Leave OUT as a finished participant run would, with empty files for its results."""
    plan = plan_run(check({"input": str(table), "output": str(out)}), dry_run=False)
    stage(plan)
    outputs = {step.name: step.outputs for step in STAGES}
    for job in plan.jobs:
        if job.subject in plan.scans:
            files = plan.request.layout.scan(job.subject)
            results = outputs[job.rule](files) if job.rule in outputs else []
            for path in results:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            names = [str(path.relative_to(out)) for path in results]
            write_json(files.record(job.rule), {"status": "ok", "basis": job.basis, "files": names})


def with_empty_jobs(folder: Path) -> Path:
    """A copy of the pipeline whose scripts do nothing."""
    folder.mkdir()
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(WORKFLOW / name, folder)
    for name in ("rules", "scripts", "envs", "workflow"):
        shutil.copytree(WORKFLOW / name, folder / name, ignore=shutil.ignore_patterns("*.nb?"))
    for script in (folder / "scripts").glob("*.py"):
        script.write_text("")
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
        seconds, megabytes = cost(tree, "ravenry", "run", table, out, "--cores", 2)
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
