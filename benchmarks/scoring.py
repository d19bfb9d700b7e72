"""Scoring warps of the OASIS scans: label overlap, rescans and folds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from ravenry.anatomy.ravens import ravens_maps
from ravenry.cohort.settings import default_settings
from ravenry.imaging.filters import smooth
from ravenry.imaging.io import read_labels
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import resample_labels
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Volume
from ravenry.outputs.files import read_json
from ravenry.outputs.layout import Layout, ScanFiles
from ravenry.registration.transform import Warp
from ravenry.steps.segmented import read_segmented

LEAST_LABEL_VOXELS = 100
SMOOTHING_SIGMA = 4 / 2.355


@dataclass(frozen=True, eq=False)
class Scan:
    """A row of a table in `folder`, and what Ravenry made of it."""

    row: pd.Series
    folder: Path
    files: ScanFiles

    def labels(self, column: str) -> Volume:
        return read_labels(self.folder / self.row[column])

    @property
    def person(self) -> str:
        return self.row["participant_id"]

    @property
    def is_rescan(self) -> bool:
        return self.row.get("session_id", "ses-1") != "ses-1"

    @cached_property
    def layers(self) -> list[Volume]:
        """The corrected brain, GM, WM and CSF."""
        return read_segmented(self.files)[1]

    @property
    def affine(self) -> np.ndarray:
        return np.array(read_json(self.files.record("anatomy"))["affine"])


def layout_of(out: Path) -> Layout:
    return Layout(out, default_settings()["template"]["name"])


def scans_of(table: Path, out: Path) -> list[Scan]:
    rows = [row for _, row in pd.read_csv(table, sep="\t").iterrows()]
    names = ["_".join(row.filter(["participant_id", "session_id"])) for row in rows]
    files = map(layout_of(out).scan, names)
    return [Scan(row, table.parent, own) for row, own in zip(rows, files, strict=True)]


def rescanned(scans: list[Scan]) -> list[Scan]:
    """Both scans of everyone who has two."""
    twice = {scan.person for scan in scans if scan.is_rescan}
    return [scan for scan in scans if scan.person in twice]


def dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


class Scores:
    """One method's results on the scans for which `warp_of` gives a warp."""

    def __init__(
        self, scans: list[Scan], template: Template, warp_of: Callable[[Scan], Warp | None]
    ) -> None:
        self.labels, self.maps, self.folded = {}, {}, 0
        self.rescanned = rescanned(scans)
        for scan in scans:
            if (warp := warp_of(scan)) is None:
                continue
            carried = resample_labels(scan.labels("manual_labels"), template.grid, warp)
            self.labels[scan] = carried.data.astype(np.uint8).ravel()
            jacobian = warp.jacobian()
            brain = rebin(template.mask, jacobian.grid).data > 0.5
            self.folded += np.count_nonzero(jacobian.data[brain] <= 0)
            if scan in self.rescanned:
                # Peers store no inverse; it places only the tissue that lies beyond the grid.
                inverse = warp.inverse(scan.layers[1].grid, 8.0)
                (grey,) = ravens_maps([scan.layers[1]], warp, inverse, template.grid)
                self.maps[scan] = smooth(grey, SMOOTHING_SIGMA).data[template.mask.data]

    def overlap(self, scans: list[Scan]) -> float:
        """Mean Dice over all pairs of different people, and all labels that both have."""
        sizes = {scan: np.bincount(self.labels[scan], minlength=256)[1:] for scan in scans}
        means = []
        for one, other in combinations(scans, 2):
            if one.person != other.person:
                a, b = self.labels[one], self.labels[other]
                shared = np.bincount(a[(a == b) & (a > 0)], minlength=256)[1:]
                large = np.minimum(sizes[one], sizes[other]) >= LEAST_LABEL_VOXELS
                means.append(np.mean(2 * shared[large] / (sizes[one] + sizes[other])[large]))
        return float(np.mean(means))

    def rescan_ratio(self) -> float | None:
        """The RMS difference between a person's smoothed GM maps, over that between people."""
        if len(self.maps) < len(self.rescanned):
            return None
        same, different = [], []
        for one, other in combinations(self.maps, 2):
            distance = np.sqrt(np.mean((self.maps[one] - self.maps[other]) ** 2))
            (same if one.person == other.person else different).append(distance)
        return float(np.mean(same) / np.mean(different))
