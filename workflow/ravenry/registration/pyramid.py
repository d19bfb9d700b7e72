"""The grids of a coarse-to-fine registration, and carrying a warp from one to the next."""

import numpy as np

from ravenry.imaging.sampling import resample
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Grid, Volume
from ravenry.registration.forces import BORDER


def level_grid(template: Template, spacing: float) -> Grid:
    """The template's box at this voxel size, with room for each voxel's neighbourhood."""
    grid = template.grid.at(spacing)
    return grid.window(tuple(slice(-BORDER, size + BORDER) for size in grid.shape))


def in_nodes(displacement: Volume | None, nodes: Grid) -> np.ndarray:
    """Displacements in mm, or none, as (x, y, z, 4) on other nodes and in their units."""
    if displacement is None:
        return np.zeros((*nodes.shape, 4), np.float32)
    return resample(displacement, nodes, extend=True).data / np.float32(nodes.spacing[0])


def in_millimetres(field: np.ndarray, nodes: Grid) -> Volume:
    return Volume(field * np.float32(nodes.spacing[0]), nodes.affine)


def finest_spacing(resolution: float) -> float:
    """The voxel size of the last level, 1, 2 or 4 mm, for maps of this resolution."""
    return float(2 ** np.clip(np.rint(np.log2(resolution)), 0, 2))


def node_spacing(spacing: float) -> float:
    """Warps are smooth over a few mm, so nodes closer than 2 mm would only cost time and disk."""
    return max(spacing, 2.0)
