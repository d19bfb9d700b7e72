"""The names of the files in a target's folder."""

from dataclasses import dataclass
from pathlib import Path

METRICS_FORMAT = 1


@dataclass(frozen=True)
class TargetFiles:
    """`contrast` is a class's index where there are more than two, and otherwise None."""

    root: Path
    name: str

    @property
    def folder(self) -> Path:
        return self.root / "group" / self.name

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.json"

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions.tsv"

    @property
    def model(self) -> Path:
        return self.folder / "model.npz"

    @property
    def nulls(self) -> Path:
        return self.folder / "nulls.npz"

    @property
    def peaks(self) -> Path:
        return self.folder / "peaks.tsv"

    def difference(self, contrast: int | None = None) -> Path:
        return self.folder / f"difference{_class_part(contrast)}.nii.gz"

    def tissue_difference(self, tissue: str, contrast: int | None = None) -> Path:
        return self.folder / f"difference{_class_part(contrast)}_label-{tissue}.nii.gz"

    def voxelwise(self, tissue: str, kind: str) -> Path:
        """`kind` is stat, or maxT or tfce for -log10 of the corrected p-values."""
        return self.folder / f"voxelwise_label-{tissue}_{kind}.nii.gz"

    @property
    def voxelwise_peaks(self) -> Path:
        return self.folder / "voxelwise_peaks.tsv"

    def scratch(self, name: str) -> Path:
        return self.folder / f".scratch-{name}"


def _class_part(contrast: int | None) -> str:
    return "" if contrast is None else f"_class-{contrast}"
