"""The names of the shape analysis's files. Light, for those who only read them."""

from typing import Any

from ravenry.outputs.files import read_json
from ravenry.outputs.layout import Layout, ScanFiles

RECORD = "shape"
SUMMARY = "summary.json"

# In a structure's folder.
FITS = "fits.tsv"
MEAN = "mean.npz"
MEAN_MESH = "mean.ply"
ALIGNED = "aligned.npz"
ALIGNED_FOLDER = "aligned"

# In a target's folder.
METRICS = "metrics.json"
NULL = "null.npy"
DEFORMATION = "deformation.npz"
DEFORMATION_MESH = "deformation.ply"
DEFORMED_FOLDER = "deformed"


def scan_outcome(files: ScanFiles) -> tuple[str, str | None]:
    """A scan's status and reason, where shapes are all that it is used for."""
    fits = read_json(files.record(RECORD))["structures"]
    statuses = {fit["status"] for fit in fits.values()}
    reasons = {name: fit["reason"] for name, fit in fits.items() if fit["reason"]}
    if len(reasons) == len(fits) and len(set(reasons.values())) == 1:
        reason = next(iter(reasons.values()))
    else:
        reason = "; ".join(f"{name}: {text}" for name, text in reasons.items())
    return statuses.pop() if len(statuses) == 1 else "flagged", reason or None


def read_summary(layout: Layout) -> dict[str, Any] | None:
    path = layout.shapes / SUMMARY
    return read_json(path) if path.exists() else None
