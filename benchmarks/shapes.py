"""Shape analysis on traced hippocampi: fits, invariance, rescans, a planted bulge, false positives.

python -m benchmarks.shapes DATA [fits invariance rescans bulge nulls scale]
"""

import argparse
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from benchmarks.cohorts import SPLIT_TESTS, print_table
from benchmarks.shape_cases import SITES, bulge_centre, bulged, rotated
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from ravenry.inference.design import Design
from ravenry.learning.kfda import kfda_test
from ravenry.learning.split_tests import mean_difference_test, split_tests
from ravenry.shape import harmonics
from ravenry.shape.alignment import align, rms_distance
from ravenry.shape.comparison import descriptors, discriminative_deformation
from ravenry.shape.procrustes import best_rotation
from ravenry.shape.spharm import Fit, fit_mask, surface
from ravenry.shape.topology import bounds

DEGREE = 5
SIMULATIONS = 2000
COPIES = 40
SIDES = {"oasis, right": 47, "oasis, left": 48}
TRACED = "hippocampi"


class Cohort:
    """Masks with 1 mm voxels, each fitted once."""

    def __init__(self, masks: list[np.ndarray]) -> None:
        self.masks = [np.pad(mask[bounds(mask)], 2) for mask in masks]
        self.seconds: list[float] = []

    @cached_property
    def fits(self) -> list[Fit]:
        fits = []
        for mask in self.masks:
            start = time.process_time()
            fits.append(fit_mask(mask, np.eye(4)))
            self.seconds.append(time.process_time() - start)
        return fits

    @property
    def coefficients(self) -> np.ndarray:
        return np.array([fit.coefficients for fit in self.fits])

    @cached_property
    def aligned(self) -> np.ndarray:
        return align(self.coefficients).coefficients


def labels_in(path: Path) -> np.ndarray:
    return np.asarray(nib.as_closest_canonical(nib.load(path)).dataobj)


def fits(cohorts: dict[str, Cohort], _: pd.DataFrame) -> None:
    def rows() -> Iterator[tuple]:
        for name, cohort in cohorts.items():
            table = pd.DataFrame(cohort.fits).assign(seconds=cohort.seconds)
            spreads = (
                f"{table[column].median():.2f} / {table[column].max():.2f}"
                for column in ("mean_distance_mm", "area_distortion", "seconds")
            )
            yield (
                name,
                len(table),
                table["flipped_triangles"].sum(),
                table["repaired_voxels"].max(),
                *spreads,
            )

    spreads = [f"{name}, median / worst" for name in ("Distance in mm", "Area distortion", "CPU s")]
    print_table(["Masks", "Fitted", "Flipped triangles", "Most voxels repaired", *spreads], rows())


def invariance(cohorts: dict[str, Cohort], _: pd.DataFrame) -> None:
    def row(name: str, cohort: Cohort) -> list[str]:
        masks, cells = cohort.masks[:COPIES], [name, str(len(cohort.masks[:COPIES]))]
        header = np.eye(4)
        header[:3, :3] = Rotation.random(random_state=0).as_matrix()[:, [1, 2, 0]]
        reordered = [fit_mask(mask.transpose(1, 2, 0), header) for mask in masks[:5]]
        resampled = [fit_mask(rotated(mask, i), np.eye(4)) for i, mask in enumerate(masks)]
        for copies in (reordered, resampled):
            both = [*cohort.coefficients[:COPIES], *(fit.coefficients for fit in copies)]
            shapes = align(np.array(both)).coefficients
            apart = np.linalg.norm(surface(shapes[: len(copies)] - shapes[len(masks) :]), axis=2)
            cells.append(f"{np.median(apart.mean(1)):.2f} / {apart.mean(1).max():.2f}")
        return cells

    print_table(
        [
            "Masks",
            "Resampled copies",
            "Axes reordered and header rotated, mm",
            "Rotated and resampled, mm",
        ],
        (row(*entry) for entry in cohorts.items()),
    )


def rescans(cohorts: dict[str, Cohort], oasis: pd.DataFrame) -> None:
    people = oasis["participant_id"]
    again = people.duplicated().to_numpy()
    own = people[again].to_numpy()[:, None] == people[~again].to_numpy()
    apart = {}
    for name in SIDES:
        shapes = harmonics.at_degree(cohorts[name].aligned, DEGREE)
        apart[name] = rms_distance(shapes[again, None], shapes[~again])
    apart["both sides"] = np.sqrt(np.mean(np.square(list(apart.values())), axis=0))
    print_table(
        ["Own first scan / nearest other, mm", *people[again]],
        (
            [
                name,
                *(
                    f"{d[is_own][0]:.2f} / {d[~is_own].min():.2f}"
                    for d, is_own in zip(distances, own, strict=True)
                ),
            ]
            for name, distances in apart.items()
        ),
    )


def bulge(cohorts: dict[str, Cohort], _: pd.DataFrame) -> None:
    cohort = cohorts[TRACED]
    planted = np.random.default_rng(0).permutation(len(cohort.masks)) % 2 == 1
    design = Design.from_arrays(planted)

    def row(site: str) -> tuple:
        fitted = cohort.coefficients
        centres = np.array([bulge_centre(mask, site) for mask in cohort.masks])
        for i in np.flatnonzero(planted):
            fitted[i] = fit_mask(bulged(cohort.masks[i], centres[i]), np.eye(4)).coefficients
        shapes = align(fitted).coefficients
        features = descriptors(shapes, DEGREE)
        gram = features @ features.T
        (table,) = split_tests(gram, planted)
        signed = discriminative_deformation(shapes, design, DEGREE).signed_mm
        peak = np.abs(signed).argmax()
        peaks = [in_own_space(own, shape)[peak] for own, shape in zip(fitted, shapes, strict=True)]
        miss = np.linalg.norm(np.mean(peaks - centres, axis=0))
        p_values = [kfda_test(gram, design).p_value, *(table[test] for test in SPLIT_TESTS)]
        return site, *(f"{p:.1g}" for p in p_values), f"{signed[peak]:+.2f}", f"{miss:.1f}"

    print_table(
        ["Bulge", "Headline", *SPLIT_TESTS, "Peak, mm", "From the centre, mm"], map(row, SITES)
    )


def in_own_space(fitted: np.ndarray, aligned: np.ndarray) -> np.ndarray:
    """The aligned shape's vertices, each moved to the nearest on the surface that was fitted."""
    target, points = surface(fitted), surface(aligned)
    tree, points = cKDTree(target), points + target.mean(0)
    for _ in range(10):
        nearest, centred = target[tree.query(points[:162])[1]], points - points[:162].mean(0)
        points = centred @ best_rotation(centred[:162].T @ nearest) + nearest.mean(0)
    return target[tree.query(points)[1]]


def nulls(cohorts: dict[str, Cohort], _: pd.DataFrame) -> None:
    cohort = cohorts[TRACED]
    features = descriptors(cohort.aligned, DEGREE)
    volumes = np.array([fit.volume_mm3 for fit in cohort.fits])

    def row(name: str, sizes: tuple[int, int], confounded: bool) -> tuple:
        rng, rejected = np.random.default_rng(0), []
        group = np.repeat([0, 1], sizes)
        for seed in range(SIMULATIONS):
            chosen = rng.choice(len(features), len(group), replace=False)
            age = group + rng.normal(size=len(group)) if confounded else np.zeros(len(group))
            shapes = features[chosen] + np.outer(age, features[0] / 2)
            size = volumes[chosen] - volumes.mean() + 200 * age
            design, gram = Design.from_arrays(group, covariates=age), shapes @ shapes.T
            options = {"permutations": 199, "seed": seed}
            (table,) = split_tests(gram, group, age, **options)
            p_values = [
                kfda_test(gram, design, **options).p_value,
                mean_difference_test(np.outer(size, size), design, **options).p_value,
                *(table[test] for test in SPLIT_TESTS),
            ]
            rejected.append(np.array(p_values) <= 0.05)
        return name, *(f"{share:.1%}" for share in np.mean(rejected, axis=0))

    designs = [("22 and 22", (22, 22), False), ("10 and 26, confounded", (10, 26), True)]
    print_table(["Groups", "Headline", "Volume", *SPLIT_TESTS], (row(*each) for each in designs))


def scale(cohorts: dict[str, Cohort], _: pd.DataFrame) -> None:
    def row(count: int) -> tuple:
        rng, real = np.random.default_rng(0), cohorts[TRACED].coefficients
        shapes = rng.choice(real, count) + rng.normal(0, 0.03, (count, *real.shape[1:]))
        design, marks = Design.from_arrays(np.arange(count) % 2), [time.process_time()]
        shapes = align(shapes).coefficients
        marks.append(time.process_time())
        features = descriptors(shapes, DEGREE)
        kfda_test(features @ features.T, design)
        split_tests(features @ features.T, design.y)
        marks.append(time.process_time())
        discriminative_deformation(shapes, design, DEGREE)
        return f"{count:,}", *(f"{s:.1f}" for s in np.diff([*marks, time.process_time()]))

    print_table(["Shapes", "Alignment, CPU s", "Tests", "Deformation"], map(row, (200, 2000)))


def main() -> None:
    parts = {part.__name__: part for part in (fits, invariance, rescans, bulge, nulls, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with hippocampi/ and oasis/")
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    oasis = pd.read_csv(arguments.data / "oasis" / "scans.tsv", sep="\t")
    labels = [labels_in(arguments.data / "oasis" / name) for name in oasis["manual_labels"]]
    traced = sorted((arguments.data / TRACED).glob("*.nii.gz"))
    cohorts = {TRACED: Cohort([labels_in(path) > 0 for path in traced])}
    cohorts |= {name: Cohort([own == label for own in labels]) for name, label in SIDES.items()}
    # Compile, or load what was compiled, before anything is timed.
    fit_mask(
        np.pad(np.ones((9, 9, 9), bool), 1) & (np.indices((11,) * 3)[:2] != 5).any(0), np.eye(4)
    )
    with threadpool_limits(1):
        for name in arguments.parts:
            parts[name](cohorts, oasis)


if __name__ == "__main__":
    main()
