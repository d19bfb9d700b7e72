"""The name of every file and folder in OUT."""

from dataclasses import dataclass
from pathlib import Path

TISSUES = ("GM", "WM", "CSF")
PROVENANCE = "provenance.json"


@dataclass(frozen=True)
class ScanFiles:
    """One scan's files. `name` is `sub-X` or `sub-X_ses-Y`."""

    root: Path
    space: str
    name: str

    def _anat(self, ending: str) -> Path:
        return self.root.joinpath(*self.name.split("_"), "anat", f"{self.name}_{ending}")

    @property
    def work(self) -> Path:
        return self.root / "work" / "scans" / self.name

    @property
    def brain_mask(self) -> Path:
        return self._anat("desc-brain_mask.nii.gz")

    def probseg(self, tissue: str) -> Path:
        return self._anat(f"label-{tissue}_probseg.nii.gz")

    @property
    def corrected(self) -> Path:
        """The bias-corrected brain."""
        return self._anat("desc-preproc_T1w.nii.gz")

    @property
    def to_template(self) -> Path:
        return self._anat(f"from-T1w_to-{self.space}_mode-image_xfm.nii.gz")

    @property
    def from_template(self) -> Path:
        return self._anat(f"from-{self.space}_to-T1w_mode-image_xfm.nii.gz")

    @property
    def warped(self) -> Path:
        """The bias-corrected brain on the template's grid."""
        return self._anat(f"space-{self.space}_desc-preproc_T1w.nii.gz")

    def ravens(self, tissue: str) -> Path:
        return self._anat(f"space-{self.space}_label-{tissue}_ravens.nii.gz")

    @property
    def atlas(self) -> Path:
        return self._anat("desc-atlas_dseg.nii.gz")

    def surface(self, structure: str) -> Path:
        return self._anat(f"desc-{structure}_spharm.ply")

    def coefficients(self, structure: str) -> Path:
        return self._anat(f"desc-{structure}_spharm.coef")

    def record(self, stage: str) -> Path:
        """What a stage returned, or why the scan is unusable. Written last."""
        return self.work / f"{stage}.json"

    @property
    def head_slices(self) -> Path:
        """For the QC picture: only the anatomy stage sees the head."""
        return self.work / "head.npz"

    @property
    def qc_slices(self) -> Path:
        return self.work / "qc_slices.npz"

    @property
    def features(self) -> Path:
        return self.work / "features.npy"

    @property
    def qc_picture(self) -> Path:
        return self.root / "figures" / "qc" / f"{self.name}.jpg"


@dataclass(frozen=True)
class Layout:
    """An output folder. `space` is the template's name."""

    root: Path
    space: str

    def scan(self, name: str) -> ScanFiles:
        return ScanFiles(self.root, self.space, name)

    @property
    def template(self) -> Path:
        return self.root / "work" / "template"

    @property
    def scans_table(self) -> Path:
        return self.root / "group" / "scans.tsv"

    @property
    def volumes_table(self) -> Path:
        return self.root / "group" / "volumes.tsv"

    @property
    def atlas_names(self) -> Path:
        return self.root / "desc-atlas_dseg.tsv"

    @property
    def shapes(self) -> Path:
        return self.root / "group" / "shape"

    def target(self, folder: str) -> Path:
        return self.root / "group" / folder

    def structure(self, structure: str) -> Path:
        return self.shapes / structure

    @property
    def predictions(self) -> Path:
        return self.root / "predictions.tsv"

    @property
    def figures(self) -> Path:
        return self.root / "figures"

    @property
    def report(self) -> Path:
        return self.root / "report.html"
