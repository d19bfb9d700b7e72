"""Real masks, changed in known ways, for the shape benchmarks and tests."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ravenry.shape.topology import bounds

# Where a bulge is planted: the share of the way from tail to head, and the side.
SITES = {"top of the head": (0.8, (0, 0, 1)), "side of the body": (0.45, (1, 0, 0))}
BULGE_RADIUS = 5.0


def rotated(mask: np.ndarray, seed: int) -> np.ndarray:
    """The mask turned at random, and resampled by nearest neighbour."""
    mask = np.pad(mask[bounds(mask)], 1)
    size = int(np.linalg.norm(mask.shape)) + 2
    turn = Rotation.random(random_state=seed).as_matrix()
    offset = np.divide(mask.shape, 2) - turn @ np.full(3, size / 2)
    return ndimage.affine_transform(mask, turn, offset, (size,) * 3, order=0)


def bulge_centre(mask: np.ndarray, site: str) -> np.ndarray:
    """The surface voxel at a site of a Decathlon hippocampus, whose head has the highest y."""
    share, side = SITES[site]
    voxels = np.argwhere(mask)
    level = round(share * voxels[:, 1].max() + (1 - share) * voxels[:, 1].min())
    section = voxels[voxels[:, 1] == level]
    offsets = section - section.mean(0)
    outwards = offsets @ side
    return section[(outwards - 2 * np.sqrt(np.abs((offsets**2).sum(1) - outwards**2))).argmax()]


def bulged(mask: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The mask with one more layer of voxels within `BULGE_RADIUS` voxels of `centre`."""
    near = np.linalg.norm(np.moveaxis(np.indices(mask.shape), 0, -1) - centre, axis=-1)
    return mask | (ndimage.binary_dilation(mask) & (near <= BULGE_RADIUS))
