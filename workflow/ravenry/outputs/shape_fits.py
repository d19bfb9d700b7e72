"""What the fit step found in one scan: each structure's surface, or why it has none."""

from dataclasses import dataclass
from typing import Literal

from ravenry.outputs.files import read_json, write_json
from ravenry.outputs.layout import ScanFiles

NAME = "shape"


@dataclass(frozen=True, kw_only=True)
class FittedShape:
    """The fields of `shape.spharm.Fit`, and any doubt about the fit."""

    coefficients: list[list[float]]
    mean_distance_mm: float
    flipped_triangles: int
    repaired_voxels: int
    volume_mm3: float
    area_distortion: float
    status: Literal["ok", "flagged"]
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class NoShape:
    status: Literal["excluded"] = "excluded"
    reason: str


@dataclass(frozen=True)
class ScanFits:
    """`source` of the masks is the atlas or the scan's own segmentation."""

    source: str
    structures: dict[str, FittedShape | NoShape]

    @classmethod
    def read(cls, files: ScanFiles) -> ScanFits:
        content = read_json(files.record(NAME))
        structures = {
            name: NoShape(**fit) if fit["status"] == "excluded" else FittedShape(**fit)
            for name, fit in content["structures"].items()
        }
        return cls(content["source"], structures)

    def write(self, files: ScanFiles) -> None:
        structures = {name: vars(fit) for name, fit in self.structures.items()}
        write_json(files.record(NAME), {"source": self.source, "structures": structures})

    @property
    def outcome(self) -> tuple[str, str | None]:
        """The scan's status and reason, where shapes are all that it is used for."""
        statuses = {fit.status for fit in self.structures.values()}
        reasons = {name: fit.reason for name, fit in self.structures.items() if fit.reason}
        if len(reasons) == len(self.structures) and len(set(reasons.values())) == 1:
            reason = next(iter(reasons.values()))
        else:
            reason = "; ".join(f"{name}: {text}" for name, text in reasons.items())
        return statuses.pop() if len(statuses) == 1 else "flagged", reason or None
