"""What each feature costs through each interface, on a small and a large input.

    python -m benchmarks.interfaces DATA WORK [--only PART...] [--full]

WORK/ixi holds the IXI scans at 2 mm, and is brought up to date first. All else goes to
WORK/interfaces. A command's CPU time includes its jobs', and its memory is that of its largest
process. A Python call is timed without its imports. Kernels have a cache of their own here, which
the part `first` empties, so the last column shows whether a row paid for compilation.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from benchmarks.cohorts import RESOLUTION, print_table, processed

from ravenry.cohort.resources import SNAKEFILE
from ravenry.cohort.terms import Settings
from ravenry.outputs.files import write_json, write_table
from ravenry.pipeline.cost import cost_so_far

COMMAND_LINE, SNAKEMAKE, PYTHON = INTERFACES = ("ravenry", "snakemake", "Python")
SMALL = 20
CORES = "2"
COARSE = {"resolution": RESOLUTION, "shape": {"enabled": False}}
HEADER = ("Feature", "Input", "Interface", "Wall s", "CPU s", "Peak MB", "Kernels compiled")
# A small process in between, since a child's peak memory starts from its parent's.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print([status, wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])
"""
type Cost = tuple[float, float, float]
type Case = tuple[str, str, str, Callable[[], Cost]]


@dataclass
class Bench:
    data: Path
    work: Path
    full: bool = False

    @property
    def folder(self) -> Path:
        return self.work / "interfaces"

    @property
    def kernels(self) -> Path:
        return self.folder / "kernels"

    @cached_property
    def people(self) -> pd.DataFrame:
        table = pd.read_csv(self.data / "ixi" / "scans.tsv", sep="\t")
        paths = [str(self.data / "ixi" / name) for name in table["t1w"]]
        return table.filter(["participant_id", "age", "sex"]).assign(t1w=paths)

    @cached_property
    def masks(self) -> list[Path]:
        return sorted((self.data / "hippocampi").glob("*.nii.gz"))

    def pairs(self, large: int, costly: bool = False) -> list[tuple[int, str]]:
        """Sizes and interfaces. Both run the same jobs, so a costly one is by default run once."""
        pairs = [(size, interface) for size in (SMALL, large) for interface in INTERFACES[:2]]
        return pairs[:-1] if costly and not self.full else pairs

    def empty(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def copy_of_ixi(self, name: str) -> Path:
        """Links do as copies: a run replaces its results, and never writes into one."""
        skipped = shutil.ignore_patterns("logs", "*lock", ".snakemake")
        source, out = self.work / "ixi", self.empty(name)
        return shutil.copytree(source, out, ignore=skipped, copy_function=os.link)

    def study(self, table: pd.DataFrame, out: Path, **settings: object) -> Settings:
        write_table(self.folder / "table.tsv", table)
        return {"input": self.folder / "table.tsv", "output": out} | settings

    def ixi(self, size: int, out: Path, **settings: object) -> Settings:
        return self.study(self.people[:size], out, **COARSE, **settings)

    def measure(self, interface: str, *words: object) -> Cost:
        command = [sys.executable, "-c", LAUNCHER, Path(sys.executable).with_name(interface)]
        with (self.folder / "commands.log").open("a") as log:
            print("\n$", interface, *words, file=log, flush=True)
            said = subprocess.check_output([*command, *words], stderr=log, cwd=self.folder)
        status, *cost = json.loads(said)
        if status not in (0, 3):
            raise RuntimeError(f"{interface} exited with {status}: see {log.name}")
        return tuple(cost)

    def run(self, interface: str, settings: Settings, *extra: str) -> Cost:
        file = self.folder / "settings.json"
        write_json(file, json.loads(json.dumps(settings, default=str)))
        if interface == SNAKEMAKE:
            words = ["--snakefile", SNAKEFILE, "--scheduler", "greedy", "--configfile", file]
        else:
            operands = [settings[key] for key in ("model", "input", "output") if key in settings]
            words = [settings.get("command", "run"), *operands, "--config", file]
        return self.measure(interface, *words, "--cores", CORES, *extra)

    def one_scan(self, interface: str) -> Cost:
        return self.run(interface, self.ixi(1, self.empty("out"), level="participant"))

    def analyse(self, size: int, interface: str, out: Path) -> Cost:
        return self.run(interface, self.ixi(size, out, targets=["sex"]))

    def analysed(self, size: int) -> Path:
        """An OUT with a current model and report, which costs little after the part `target`."""
        out = self.folder / f"target-{size}"
        self.analyse(size, COMMAND_LINE, out if out.exists() else self.copy_of_ixi(out.name))
        return out

    def shapes(self, size: int, interface: str) -> Cost:
        """The masks come without groups, so they are dealt into two."""
        rows = [(n, str(path), "ab"[n // 2 % 2]) for n, path in enumerate(self.masks[:size])]
        table = pd.DataFrame(rows, columns=["participant_id", "segmentation", "group"])
        study = self.study(table, self.empty("out"), command="shape", targets=["group"])
        return self.run(interface, study)

    def call(self, prepare: Callable, sizes: list[int]) -> Cost:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(timed_call, prepare, self, sizes).result()


def timed_call(prepare: Callable, bench: Bench, sizes: list[int]) -> Cost:
    """The cost of the last size's call. Those before it load the kernels."""
    for size in sizes:
        work = prepare(bench, size)
        wall, cpu = time.perf_counter(), time.process_time()
        work()
    return time.perf_counter() - wall, time.process_time() - cpu, cost_so_far()[1]


def estimators(bench: Bench, size: int) -> Callable:
    from sklearn.pipeline import make_pipeline

    from ravenry.learning.estimators import KFDA, QSelector, WaveletFeatures

    study = processed(bench.data / "ixi" / "scans.tsv", bench.work / "ixi", cached=True)
    people = bench.people[:size]
    paths = (study.layout.scan(name).ravens("GM") for name in people["participant_id"])
    maps = np.stack([nib.load(path).get_fdata(dtype=np.float32) for path in paths])
    model = make_pipeline(WaveletFeatures(mask=maps.mean(axis=0) > 0.05), QSelector(), KFDA())
    rows = maps.reshape(size, -1)
    return lambda: model.fit(rows, people["sex"]).predict(rows)


def exact_test(bench: Bench, size: int) -> Callable:
    from ravenry.inference.exact import permutation_test

    ages = [own.to_numpy() for _, own in bench.people[:size].groupby("sex")["age"]]
    return lambda: permutation_test(*ages)


def spharm_fits(bench: Bench, size: int) -> Callable:
    from ravenry.shape.spharm import fit_mask

    masks = [(image.get_fdata() > 0, image.affine) for image in map(nib.load, bench.masks[:size])]
    return lambda: [fit_mask(*mask) for mask in masks]


def first_runs(bench: Bench) -> Iterator[Case]:
    """Each compiles what those before it have not."""
    shutil.rmtree(bench.kernels, ignore_errors=True)
    out = bench.copy_of_ixi("first")
    for feature, given, work in (
        ("per-scan steps", "1 scan at 2 mm", partial(bench.one_scan, COMMAND_LINE)),
        ("a target", f"{SMALL} scans", partial(bench.analyse, SMALL, COMMAND_LINE, out)),
        ("shape", f"{SMALL} masks", partial(bench.shapes, SMALL, COMMAND_LINE)),
    ):
        yield f"First run: {feature}", given, COMMAND_LINE, work


def help_pages(bench: Bench) -> Iterator[Case]:
    for interface in INTERFACES[:2]:
        yield "`--help`", "", interface, partial(bench.measure, interface, "--help")


def dry_runs(bench: Bench) -> Iterator[Case]:
    for size, interface in bench.pairs(len(bench.people)):
        study = bench.ixi(size, bench.empty("out"), targets=["sex"])
        work = partial(bench.run, interface, study, "--dry-run")
        yield "Dry run", f"{size} new scans", interface, work


def scans(bench: Bench) -> Iterator[Case]:
    for interface in INTERFACES[:2]:
        yield "Per-scan steps", "1 scan at 2 mm", interface, partial(bench.one_scan, interface)
    source = bench.data / "ds002748"
    given = f"{len(list(source.glob('sub-*')))} scans at 1 mm, with shapes"
    for interface in INTERFACES[: 1 + bench.full]:
        study = {"input": source, "output": bench.empty("out"), "level": "participant"}
        yield "Per-scan steps", given, interface, partial(bench.run, interface, study)


def runs_again(bench: Bench) -> Iterator[Case]:
    for size, interface in bench.pairs(len(bench.people)):
        out, last = bench.copy_of_ixi("out"), bench.people["participant_id"][size - 1]
        for folder in (out / last, out / "work" / "scans" / last):
            shutil.rmtree(folder)
        work = partial(bench.run, interface, bench.ixi(size, out, level="participant"))
        yield "Adding one scan", f"{size} scans", interface, work
        yield "Nothing to do", f"{size} scans", interface, work


def targets(bench: Bench) -> Iterator[Case]:
    for size, interface in bench.pairs(len(bench.people), costly=True):
        work = partial(bench.analyse, size, interface, bench.copy_of_ixi(f"target-{size}"))
        yield "A target, with its report", f"{size} scans", interface, work


def reports(bench: Bench) -> Iterator[Case]:
    for size, interface in bench.pairs(len(bench.people), costly=True):
        out = bench.analysed(size)
        (out / "report.html").unlink()
        yield "The report", f"{size} scans", interface, partial(bench.analyse, size, interface, out)


def predictions(bench: Bench) -> Iterator[Case]:
    model = bench.analysed(SMALL) / "group" / "sex" / "model.npz"
    for size, interface in bench.pairs(len(bench.people)):
        study = bench.ixi(size, bench.copy_of_ixi("out"), command="predict", model=model)
        yield "Predict", f"{size} processed scans", interface, partial(bench.run, interface, study)


def shapes(bench: Bench) -> Iterator[Case]:
    for size, interface in bench.pairs(len(bench.masks), costly=True):
        work = partial(bench.shapes, size, interface)
        yield "Shape, with a target", f"{size} masks", interface, work


def python_calls(bench: Bench) -> Iterator[Case]:
    for feature, prepare, noun, small, large in (
        ("Wavelets, Q and KFDA: fit and predict", estimators, "GM maps", SMALL, len(bench.people)),
        ("Exact permutation test", exact_test, "ages", SMALL, len(bench.people)),
        ("SPHARM fit", spharm_fits, "masks", 2, 2 * SMALL),
    ):
        for sizes in ([small], [small, small], [small, large]):
            name = feature if sizes[1:] else f"First call: {feature}"
            yield name, f"{sizes[-1]} {noun}", PYTHON, partial(bench.call, prepare, sizes)


PARTS = {
    "first": first_runs,
    "help": help_pages,
    "dry": dry_runs,
    "scans": scans,
    "again": runs_again,
    "target": targets,
    "report": reports,
    "predict": predictions,
    "shape": shapes,
    "python": python_calls,
}


def rows(bench: Bench, parts: list[str], failed: list[str]) -> Iterator[tuple]:
    """Each case runs before its part prepares the next. A part that fails does not end the rest."""
    for part in parts:
        try:
            for *labels, work in PARTS[part](bench):
                before = set(bench.kernels.rglob("*.nbc"))
                wall, cpu, megabytes = work()
                compiled = len(set(bench.kernels.rglob("*.nbc")) - before)
                seconds = (f"{s:.{1 if s >= 1 else 3}f}" for s in (wall, cpu))
                yield *labels, *seconds, f"{megabytes:,.0f}", compiled or ""
        except Exception:
            traceback.print_exc()
            failed.append(part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder with ixi, ds002748 and hippocampi")
    parser.add_argument("work", type=Path, help="a folder for results, which are reused")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--full", action="store_true", help="all large inputs by Snakemake too")
    options = parser.parse_args()
    bench = Bench(options.data.resolve(), options.work.resolve(), options.full)
    processed(bench.data / "ixi" / "scans.tsv", bench.work / "ixi")
    bench.folder.mkdir(exist_ok=True)
    os.environ["NUMBA_CACHE_DIR"] = str(bench.kernels)
    failed: list[str] = []
    print_table(HEADER, rows(bench, options.only, failed))
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
