"""What the `hammer` engine's parts earn, and what its regularisation costs and gains.

    python -m benchmarks.engine DATA FOLDER [ablation] [smoothness]

FOLDER is that of `benchmarks.per_scan`, whose segmentations are used again.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.cohorts import features_of, print_table, processed, space_of
from benchmarks.per_scan import Benchmark, shown
from benchmarks.scoring import Scan, Scores, rescanned, scans_of

from ravenry.anatomy.ravens import ravens_maps
from ravenry.cohort.settings import default_settings, merged
from ravenry.features.store import FeatureStore
from ravenry.inference.design import Design
from ravenry.learning import metrics
from ravenry.learning.validation import Procedure
from ravenry.registration import hammer
from ravenry.registration.transform import Warp
from ravenry.steps.register import aligned_anatomy, register

ABLATIONS = {
    "Intensity only": {"tissues": 0, "edges": 0, "moments": 0, "hierarchy": 0},
    "With tissue fractions and edge types": {"moments": 0, "hierarchy": 0},
    "With moment invariants": {"hierarchy": 0},
}
SMOOTHNESSES = (0.7, 1.0, 1.4)
AGED = 60


def figures(bench: Benchmark, warp_of) -> list[str]:
    # The rescanned people, and the four oldest, whose ventricles are far from the template's.
    chosen = rescanned(bench.scans) + bench.people[-4:]
    scores = Scores(chosen, bench.template, warp_of)
    return [shown(scores.overlap(chosen), 4), shown(scores.rescan_ratio())]


def ablation(bench: Benchmark) -> None:
    def warp(changes: dict, scan: Scan) -> Warp:
        levels = [replace(level, **changes) for level in hammer.LEVELS]
        moving = aligned_anatomy(scan.layers, bench.template, scan.affine, 1.0)
        return Warp.after(scan.affine, hammer.register(moving, bench.template, 1.0, levels))

    warps = {name: partial(warp, changes) for name, changes in ABLATIONS.items()}
    warps["With the driving-voxel hierarchy (default)"] = partial(bench.warp, "hammer")
    rows = ([name, *figures(bench, each)] for name, each in warps.items())
    print_table(("Attributes", "Dice", "Rescan ratio"), rows)


def smoothness(bench: Benchmark) -> None:
    table, out = bench.data / "ixi" / "scans.tsv", bench.folder / "ixi"
    study, heads = processed(table, out, cached=True), scans_of(table, out)[:AGED]
    space = space_of(study)
    design = Design.from_arrays(study.variables["age"].to_numpy()[:AGED], regression=True)

    def warp(settings: dict, factor: float, scan: Scan) -> Warp:
        settings = merged(settings, {"registration": {"smoothness": factor}})
        return register(scan.layers, bench.template, scan.affine, settings)

    def features(factor: float, scan: Scan) -> np.ndarray:
        there = warp(study.settings, factor, scan)
        back = there.inverse(scan.layers[1].grid, 8.0)
        return space.features(ravens_maps(scan.layers[1:], there, back, space.grid))

    def row(factor: float) -> list[object]:
        if factor == 1:
            values, oasis = (
                features_of(study, study.scans.index[:AGED]),
                partial(bench.warp, "hammer"),
            )
        else:
            values = np.stack([features(factor, scan) for scan in heads])
            oasis = partial(warp, default_settings(), factor)
        store = FeatureStore.of(values, space.coarse_count, space.bilateral)
        procedure = Procedure.of(store, design, study.settings["learning"])
        ages = procedure.out_of_fold(procedure.repeats(design, np.random.default_rng(0)))
        error = metrics.main_figure(design, ages.mean(axis=0))
        return [factor, *figures(bench, oasis), shown(error, 2)]

    header = ("`registration.smoothness`", "Dice", "Rescan ratio", "Age error, years")
    print_table(header, map(row, SMOOTHNESSES))


def main() -> None:
    parts = {"ablation": ablation, "smoothness": smoothness}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    options = parser.parse_args()
    bench = Benchmark(options.data.resolve(), options.folder.resolve(), kept=True)
    for part in options.parts:
        parts[part](bench)


if __name__ == "__main__":
    main()
