"""The surface of a solid of voxels."""

import numpy as np
from skimage.measure import marching_cubes

from ravenry.shape.mesh import cone_volumes


def boundary(solid: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mesh through the centres of the solid's outer voxel faces, in world millimetres."""
    # Lorensen's table joins voxels just as `topology` does. The default method opens tunnels.
    voxels, faces, _, _ = marching_cubes(solid.astype(np.float32), 0.5, method="lorensen")
    vertices = voxels.astype(np.float64) @ affine[:3, :3].T + affine[:3, 3]
    outward = cone_volumes(vertices - vertices[0], faces).sum() > 0
    return vertices, np.ascontiguousarray(faces if outward else faces[:, ::-1], np.int64)
