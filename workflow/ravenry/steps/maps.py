"""A target's maps and their peaks: the classifier's differences and the voxel-wise tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ravenry.cohort.terms import Settings
from ravenry.features.space import FeatureSpace
from ravenry.features.store import FeatureStore, read_runs
from ravenry.imaging.compiled import each
from ravenry.imaging.filters import smooth
from ravenry.imaging.io import write_image
from ravenry.imaging.volume import Volume
from ravenry.inference.design import Design
from ravenry.inference.peaks import RegionNames, find_peaks
from ravenry.inference.permutations import SIGNIFICANT
from ravenry.inference.voxelwise import corrected, permute_maps
from ravenry.learning.classifier import Fit
from ravenry.learning.difference import difference_maps
from ravenry.learning.problems import Problem
from ravenry.outputs.analysis_files import TargetFiles
from ravenry.outputs.files import write_table
from ravenry.outputs.layout import TISSUES

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
LEAST_MEAN_DENSITY = 0.1  # voxels with less of a tissue are not tested
MAPS_AT_ONCE = 8


@dataclass(frozen=True)
class MapWriter:
    space: FeatureSpace
    names: RegionNames
    files: TargetFiles

    def differences(
        self, store: FeatureStore, contrasts: list[str], tasks: list[Problem], fits: list[Fit]
    ) -> list[dict[str, str]]:
        """Write each contrast's maps and all their peaks, and say which file is whose."""
        written, tables, lengths = [], [], []
        for index, (contrast, task, fit) in enumerate(zip(contrasts, tasks, fits, strict=True)):
            number = index if len(contrasts) > 1 else None
            maps = difference_maps(self.space, store, task, fit)
            lengths.append(np.linalg.norm(maps, axis=0))
            self._write(self.files.difference(number), lengths[-1])
            for tissue, change in zip(TISSUES, maps, strict=True):
                self._write(self.files.tissue_difference(tissue, number), change)
            at, table = find_peaks(self._volume(lengths[-1]), self.names)
            changes = np.stack([change[at] for change in maps])
            largest = np.abs(changes).argmax(axis=0)
            tables.append(
                table.assign(
                    tissue=np.array(TISSUES)[largest],
                    value=changes[largest, np.arange(len(table))],
                    strength=lengths[-1][at] / lengths[-1].max(),
                    contrast=contrast,
                )
            )
            written.append({"contrast": contrast, "file": self.files.difference(number).name})
        if len(contrasts) > 1:
            self._write(self.files.difference(), np.max(lengths, axis=0))
        write_table(self.files.peaks, pd.concat(tables))
        return written

    def voxelwise(self, paths: list[Path], design: Design, settings: Settings) -> dict[str, Any]:
        """Test the smoothed maps of these features files, write the results, and sum them up."""
        fwhm, count = settings["tests"]["smoothing"], settings["tests"]["voxelwise_permutations"]
        masks, tests = [], []
        for tissue in range(len(TISSUES)):
            with self._smoothed(paths, tissue, fwhm) as (mask, read):
                masks.append(mask)
                tests.append(
                    permute_maps(read, mask, design, permutations=count, seed=settings["seed"])
                )
        several = len(design.classes) > 2
        summaries, tables = {}, []
        for name, mask, test, (max_t, tfce) in zip(
            TISSUES, masks, tests, corrected(tests), strict=True
        ):
            statistic = _filled(mask, test.statistic**2 if several else test.statistic, 0)
            p = {"max_t": _filled(mask, max_t, 1), "tfce": _filled(mask, tfce, 1)}
            self._write(self.files.voxelwise(name, "stat"), statistic)
            self._write(self.files.voxelwise(name, "maxT"), np.abs(np.log10(p["max_t"])))
            self._write(self.files.voxelwise(name, "tfce"), np.abs(np.log10(p["tfce"])))
            found = {method: values <= SIGNIFICANT for method, values in p.items()}
            heights = np.abs(statistic) * (found["max_t"] | found["tfce"])
            at, table = find_peaks(self._volume(heights), self.names)
            at_peaks = {f"{method}_p": values[at] for method, values in p.items()}
            tables.append(table.assign(tissue=name, statistic=statistic[at], **at_peaks))
            summaries[name] = {
                f"{method}_p": float(values.min()) for method, values in p.items()
            } | {
                f"{method}_mm3": float(voxels.sum() * self.space.grid.voxel_volume)
                for method, voxels in found.items()
            }
        peaks = pd.concat([table for table in tables if len(table)] or tables[:1])
        write_table(
            self.files.voxelwise_peaks, peaks.sort_values("statistic", key=abs, ascending=False)
        )
        return {
            "permutations": count,
            "smoothing": fwhm,
            "statistic": "F" if several else "t",
            "covariates": list(design.coding),
            "tissues": summaries,
        }

    @contextmanager
    def _smoothed(self, paths: list[Path], tissue: int, fwhm: float) -> Iterator[tuple]:
        """The voxels to test, and a reader of everyone's smoothed maps there."""

        def image(coefficients: np.ndarray) -> np.ndarray:
            volume = self._volume(self.space.map(coefficients))
            return smooth(volume, fwhm / FWHM_PER_SIGMA).data if fwhm else volume.data

        def own(path: Path) -> np.ndarray:
            return np.load(path, mmap_mode="r")[tissue]

        mean = sum(map(own, paths), np.zeros(own(paths[0]).shape)) / len(paths)
        mask = self.space.basis.mask & (image(mean) > LEAST_MEAN_DENSITY)
        scratch = self.files.scratch("maps")
        try:
            with scratch.open("wb") as file:
                for some in batched(paths, MAPS_AT_ONCE, strict=False):
                    file.writelines(each(lambda path: image(own(path))[mask], some))
            yield mask, partial(_columns, scratch, (len(paths), int(mask.sum())))
        finally:
            scratch.unlink(missing_ok=True)

    def _volume(self, data: np.ndarray) -> Volume:
        return Volume(data.astype(np.float32), self.space.grid.affine)

    def _write(self, path: Path, data: np.ndarray) -> None:
        write_image(path, self._volume(data))


def _columns(path: Path, shape: tuple[int, int], voxels: slice) -> np.ndarray:
    start, stop, _ = voxels.indices(shape[1])
    return read_runs(path, np.arange(shape[0]) * shape[1] + start, stop - start)


def _filled(mask: np.ndarray, values: np.ndarray, outside: float) -> np.ndarray:
    image = np.full(mask.shape, float(outside))
    image[mask] = values
    return image
