"""The names of the shape analysis's files. Light, for those who only read them."""

from typing import Any

from ravenry.outputs.files import read_json
from ravenry.outputs.layout import Layout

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


def read_summary(layout: Layout) -> dict[str, Any] | None:
    path = layout.shapes / SUMMARY
    return read_json(path) if path.exists() else None
