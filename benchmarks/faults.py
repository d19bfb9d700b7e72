"""Each fault's figure and verdict, at several strengths on several heads, and the sound scans'.

    python -m benchmarks.faults DATA [--sound] [--heads ...] [--faults ...]

It runs the anatomy step's functions, since no check depends on the later registration.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from benchmarks.cohorts import print_table
from benchmarks.planted_faults import SoundScan

from ravenry.anatomy.conform import conform
from ravenry.anatomy.quality import QC_METRICS, failures, outliers
from ravenry.anatomy.repairs import repair
from ravenry.anatomy.segment import Segmentation, segment
from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.io import read_image
from ravenry.imaging.template import Template
from ravenry.imaging.template_building import build_template
from ravenry.imaging.volume import Volume

HEADS = ["ixi/IXI033", "ixi/IXI175", "oasis/1004"]
FAULTS = [name for name, metric in QC_METRICS.items() if metric.fault]
type Case = tuple[str, str | None, Callable[[], Volume]]


def cases(head: SoundScan) -> Iterator[Case]:
    """Each fault's name, the figure that should show it unless it is repaired, and its maker."""
    for rank in (90, 60, 5):
        yield f"capped at WM's {rank}th percentile", "capped", partial(head.capped, rank)
    for rank, bits in ((90, 16), (10, 16), (90, 8)):
        yield f"wrapped above WM's {rank}th, {bits} bits", None, partial(head.wrapped, rank, bits)
    for mm, axis in ((10, 0), (10, 1), (10, 2), (4, 2), (20, 2)):
        gap = partial(head.without_slices, mm, axis, (20, -30, 15))
        yield f"gap of {mm} mm along {'xyz'[axis]}", "slice_jump", gap
    for degrees, axis in ((1, 1), (2, 1), (4, 0), (4, 1), (4, 2)):
        moved = partial(head.moved, degrees, axis, seed=axis)
        yield f"motion of {degrees}° along {'xyz'[axis]}", "motion", moved
    if not head.found.stripped:
        yield "MP2RAGE", None, partial(head.as_mp2rage, 0.08)
        yield "MP2RAGE, more noise, offset", None, partial(head.as_mp2rage, 0.14, -0.5)
    places = {"deep": (30, -10, 30), "cortical": (-52, -25, 25), "cerebellar": (28, -62, -38)}
    for ml, place in (
        (10, "deep"),
        (30, "deep"),
        (30, "cortical"),
        (100, "cortical"),
        (15, "cerebellar"),
    ):
        yield (
            f"infarct of {ml} ml, {place}",
            "lesion",
            partial(head.with_infarct, ml, places[place]),
        )
    for mm, tilt in ((3, 0), (6, 0), (6, 15)):
        yield f"cut by {mm} mm at {tilt}°", "cut_area", partial(head.cut, mm, tilt)
    for grey in (1.05, 1.25):
        yield f"FLAIR, GM {grey} of WM", "grey_level", partial(head.as_flair, grey)


def segmented(scan: Volume, template: Template) -> Segmentation:
    return segment(conform(repair(scan)[0]), template)


def verdict(result: Segmentation) -> str:
    """By the named faults alone, with the figures that are past their limits."""
    figures = {name: result.figures[name] for name in FAULTS}
    if excluding := [name for name in FAULTS if failures({name: figures[name]})]:
        return f"excluded ({excluding[0]})"
    flags = [name for name in FAULTS if outliers(pd.DataFrame([{name: figures[name]}]))]
    return f"flagged ({', '.join(flags)})" if flags else "ok"


def planted_rows(path: Path, template: Template, wanted: list[str]) -> Iterator[list[str]]:
    scan = conform(read_image(path))
    clean = segment(scan, template)
    for name, figure, make in cases(SoundScan(scan, clean)):
        if not name.startswith(tuple(wanted)):
            continue
        try:
            result = segmented(make(), template)
        except UnusableScan as error:
            yield [path.name, name, "", "", f"excluded ({error})"]
            continue
        tissues = ((result.gm, clean.gm), (result.wm, clean.wm), (result.mask, clean.mask))
        changes = ", ".join(f"{new.data.sum() / old.data.sum() - 1:+.1%}" for new, old in tissues)
        shown = f"{clean.figures[figure]:.2f} → {result.figures[figure]:.2f}" if figure else ""
        yield [path.name, name, shown, changes, verdict(result)]


def sound_rows(data: Path, template: Template) -> Iterator[list[str]]:
    for path in sorted(data.rglob("*_T1w.nii.gz")):
        result = segmented(read_image(path), template)
        yield [path.name, *(f"{result.figures[name]:.2f}" for name in FAULTS), verdict(result)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sound", action="store_true", help="every scan in DATA, as it is")
    parser.add_argument("--heads", nargs="+", default=HEADS)
    parser.add_argument("--faults", nargs="+", default=[""], help="how their names start")
    chosen, template = parser.parse_args(), build_template()
    if chosen.sound:
        print_table(["Scan", *FAULTS, "Verdict"], sound_rows(chosen.data, template))
        return
    for head in chosen.heads:
        rows = planted_rows(chosen.data / f"{head}_T1w.nii.gz", template, chosen.faults)
        print_table(["Scan", "Fault", "Figure", "GM, WM, mask", "Verdict"], rows)


if __name__ == "__main__":
    main()
