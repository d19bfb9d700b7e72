"""Ravenry's per-scan path beside ANTs and Greedy, on the same scans and one thread each.

    python -m benchmarks.per_scan DATA FOLDER [PART ...] [--kept]

Results are kept in FOLDER, and only missing ones are made: a first run takes three hours, nearly
all of it in the peers. `--kept` makes no more of the slow ones, and leaves their cells empty.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import resource
import shutil
import subprocess
import sys
import time
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from benchmarks.cohorts import print_table, processed, timed
from benchmarks.scoring import Scan, Scores, dice, layout_of, rescanned, scans_of

from ravenry.cohort.settings import default_settings
from ravenry.imaging.compiled import use_threads
from ravenry.imaging.io import read_labels
from ravenry.imaging.sampling import centres, resample_labels
from ravenry.imaging.template import Template, load_template
from ravenry.outputs.files import read_json, write_json
from ravenry.registration.ants_process import DEFAULT_PYTHON
from ravenry.registration.transform import Warp, read_warp, write_warp
from ravenry.steps.register import register

NAMES = {
    "hammer": "Ravenry, `hammer`",
    "ants": "Ravenry, `ants`",
    "greedy": "Greedy, default",
    "greedy-tuned": "Greedy, tuned",
    "ants-quick": "ANTs, default SyN",
    "ants-cc": "ANTs, SyN with CC",
}
MANUAL_HIPPOCAMPI = {48: 47, 99: 48}  # by the atlas's label
IXI_CSF_LABELS = (1, 4, 11, 15, 46, 49, 50, 51, 52)


def shown(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:,.{digits}f}"


class Benchmark:
    def __init__(self, data: Path, folder: Path, kept: bool) -> None:
        self.data, self.folder, self.kept = data, folder, kept
        self.out = folder / "oasis"
        self.scans = scans_of(data / "oasis" / "scans.tsv", self.out)
        self.people = [scan for scan in self.scans if not scan.is_rescan]
        self.four = self.people[:4]

    @cached_property
    def whole_path(self) -> dict[str, float]:
        """The cost a scan of `ravenry run ... participant` into a new folder, once compiled."""
        path = self.folder / "whole_path.json"
        if not path.exists():
            command = [Path(sys.executable).with_name("ravenry"), "run"]
            command += [self.data / "oasis" / "scans.tsv", self.out, "participant", "--cores", "1"]
            for options in (["--participant-label", self.scans[0].person], []):
                shutil.rmtree(self.out, ignore_errors=True)
                before = resource.getrusage(resource.RUSAGE_CHILDREN)
                subprocess.run(command + options, check=True, stdout=sys.stderr)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            size = sum(file.stat().st_size for file in self.out.rglob("*sub-*/**/*.*"))
            costs = {"seconds": seconds, "disk": size / 1e6}
            costs = {name: cost / len(self.scans) for name, cost in costs.items()}
            write_json(path, costs | {"memory": after.ru_maxrss / 1e3})
        return read_json(path)

    @cached_property
    def template(self) -> Template:
        assert self.whole_path
        return load_template(layout_of(self.out).template)

    def wanted(self, method: str) -> list[Scan]:
        """The slow methods run on four scans, and ANTs' default on the rescans too."""
        slow = {"ants": self.four, "ants-cc": self.four}
        return (slow | {"ants-quick": self.four + rescanned(self.scans)}).get(method, self.scans)

    def place(self, method: str, scan: Scan) -> Path:
        return self.folder / "peers" / scan.row["t1w"].split(".")[0] / method

    def registered(self, engine: str, scan: Scan) -> Warp:
        settings = default_settings()
        settings["registration"] |= {"engine": engine, "ants_python": str(DEFAULT_PYTHON)}
        return register(scan.layers, self.template, scan.affine, settings)

    def warp(self, method: str, scan: Scan) -> Warp | None:
        if method == "hammer":
            return read_warp(scan.files.to_template)
        place = self.place(method, scan)
        if not (place / "seconds.json").exists():
            if self.kept or scan not in self.wanted(method):
                return None
            if method == "ants":
                assert scan.layers
                warp, seconds = timed(partial(self.registered, method, scan))
                write_warp(place / "warp.nii.gz", warp)
                write_json(place / "seconds.json", {"deformable": seconds})
            else:
                peer = [sys.executable, "-m", "benchmarks.peers", method]
                subprocess.run([*peer, scan.folder / scan.row["t1w"], place.parent], check=True)
        return read_warp(place / "warp.nii.gz")

    def seconds(self, method: str) -> tuple[float | None, int]:
        """The median over the scans that have been timed, and their number."""
        paths = [self.place(method, scan) / "seconds.json" for scan in self.scans]
        steps = [read_json(path) for path in paths if path.exists()]
        totals = [each.get("deformable", sum(each.values())) for each in steps]
        return (float(np.median(totals)) if totals else None), len(totals)

    def speed(self) -> None:
        self.registered("hammer", self.four[0])
        cpu, gains = [], []
        for scan in self.four:
            walls, fields = [], []
            for threads in (2, 1):
                use_threads(threads)
                assert scan.layers
                start = time.perf_counter()
                warp, seconds = timed(partial(self.registered, "hammer", scan))
                walls.append(time.perf_counter() - start)
                fields.append(warp.field.data)
            assert np.array_equal(*fields)
            cpu.append(seconds)
            gains.append(walls[1] / walls[0])
        ours, whole = float(np.median(cpu)), self.whole_path
        rows = [("Deformable step", NAMES["hammer"], len(cpu), shown(ours, 1), "1")]
        rows.append(("Whole path", "Ravenry", len(self.scans), shown(whole["seconds"], 1), "1"))
        for method in list(NAMES)[1:]:
            for scan in self.wanted(method):
                self.warp(method, scan)
            seconds, count = self.seconds(method)
            step, name, base = "Deformable step", NAMES[method], ours
            if method == "ants-quick":
                step, name, base = "Whole path", "ANTs: N4, Atropos, SyN", whole["seconds"]
            rows.append(
                (step, name, count, shown(seconds, 1), shown(seconds and seconds / base, 1))
            )
        rows.sort(key=lambda row: row[0])
        print_table(("Step", "Method", "Scans", "CPU s a scan", "Times Ravenry's"), rows)
        print(
            f"Peak memory {whole['memory']:.0f} MB; {whole['disk']:.0f} MB kept a scan. Two "
            f"threads make the deformable step {np.median(gains):.2f} times as fast.\n"
        )

    def warps(self) -> None:
        ours = Scores(self.scans, self.template, partial(self.warp, "hammer"))
        rows = []
        for method, name in NAMES.items():
            scores = ours
            if method != "hammer":
                scores = Scores(self.scans, self.template, partial(self.warp, method))
            people = [scan for scan in self.people if scan in scores.labels]
            if len(people) > 1:
                overlaps = (shown(each.overlap(people), 4) for each in (scores, ours))
                ratio = shown(scores.rescan_ratio())
                rows.append((name, len(people), *overlaps, ratio, scores.folded))
        same = "`hammer` on the same people"
        print_table(("Method", "People", "Dice", same, "Rescan ratio", "Folded voxels"), rows)

    def anatomy(self) -> None:
        names = ("GM Dice", "WM Dice", "Hippocampus Dice", "Inverse error, mm")
        figures: dict[str, list[float]] = {name: [] for name in names}
        grey: dict[str, list[float]] = {}
        brain = centres(self.template.grid, self.template.mask.data)[:, ::7]
        for scan in self.scans:
            _, gm, wm, csf = scan.layers
            main = np.argmax([csf.data, gm.data, wm.data], axis=0) + 1
            manual = resample_labels(scan.labels("manual_tissues"), gm.grid).data
            atlas, traced = read_labels(scan.files.atlas).data, scan.labels("manual_labels").data
            there, back = read_warp(scan.files.to_template), read_warp(scan.files.from_template)
            values = (
                dice(main == 2, manual == 2),
                dice(main == 3, manual == 3),
                np.mean([dice(atlas == a, traced == b) for a, b in MANUAL_HIPPOCAMPI.items()]),
                np.linalg.norm(back(there(brain)) - brain, axis=0).mean(),
            )
            for name, value in zip(names, values, strict=True):
                figures[name].append(value)
            grey.setdefault(scan.person, []).append(gm.data.sum())
        changes = [100 * np.ptp(pair) / np.mean(pair) for pair in grey.values() if len(pair) == 2]
        self.print_spread(figures | {"GM volume between rescans, %": changes})

    def heads(self) -> None:
        table, out = self.data / "ixi" / "scans.tsv", self.folder / "ixi"
        processed(table, out, cached=self.kept)
        names = ("GM + WM Dice", "GM + WM inside the labels", "Brain mask Dice, with all labels")
        figures: dict[str, list[float]] = {name: [] for name in names}
        for scan in scans_of(table, out):
            corrected, gm, wm, _ = scan.layers
            labels = resample_labels(scan.labels("dlmuse"), gm.grid).data
            brain, tissue = (labels > 0) & ~np.isin(labels, IXI_CSF_LABELS), gm.data + wm.data
            values = (
                dice(tissue > 0.5, brain),
                brain[tissue > 0.5].mean(),
                dice(corrected.data > 0, labels > 0),
            )
            for name, value in zip(figures, values, strict=True):
                figures[name].append(value)
        self.print_spread(figures)

    @staticmethod
    def print_spread(figures: dict[str, list[float]]) -> None:
        rows = [
            (name, *(shown(summary(values)) for summary in (np.mean, np.median, min, max)))
            for name, values in figures.items()
        ]
        print_table(("Figure", "Mean", "Median", "Least", "Most"), rows)


def main() -> None:
    parts = ["speed", "warps", "anatomy", "heads"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=parts, help=f"of {', '.join(parts)}")
    parser.add_argument("--kept", action="store_true")
    options = parser.parse_args()
    benchmark = Benchmark(options.data.resolve(), options.folder.resolve(), options.kept)
    for part in options.parts:
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
