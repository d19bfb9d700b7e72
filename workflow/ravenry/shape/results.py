"""The names of the shape analysis's files. Declarations import it, so it loads no library."""

from pathlib import Path

from ravenry.outputs.layout import Layout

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


def sample_file(layout: Layout, structure: str) -> Path:
    """What the tests need of fits.tsv, with all its digits."""
    return layout.root / "work" / "shapes" / f"{structure}.json"
