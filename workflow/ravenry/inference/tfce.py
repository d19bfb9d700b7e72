"""Threshold-free cluster enhancement, in one pass over the voxels.

Smith and Nichols, "Threshold-free cluster enhancement" (2009), with their E = 0.5 and H = 2.
"""

import numpy as np

from ravenry.imaging.compiled import jit_no_alloc

HEIGHT_STEP = 0.05
# Two thirds of a null map lie below this height, and h² gives them almost no weight.
LOWEST_HEIGHT = 1.0
LEVELS = 4096
_CUBES = (LOWEST_HEIGHT + np.arange(LEVELS) * HEIGHT_STEP) ** 3 / 3


def neighbours_of(mask: np.ndarray) -> np.ndarray:
    """(voxels, 6): each mask voxel's face neighbours among them, or itself where there is none."""
    own = np.arange(np.count_nonzero(mask), dtype=np.uint32)
    index = np.full(mask.shape, -1, np.int64)
    index[mask] = own
    padded, inside = np.pad(index, 1, constant_values=-1), np.pad(mask, 1)
    sides = [np.roll(padded, step, axis)[inside] for axis in range(3) for step in (1, -1)]
    return np.stack([np.where(side < 0, own, side) for side in sides], axis=1).astype(np.uint32)


@jit_no_alloc(forceinline=True)
def _root(roots: np.ndarray, voxel: int) -> int:
    """The voxel that stands for this one's cluster, in a union-find forest."""
    while roots[voxel] != voxel:
        roots[voxel] = roots[roots[voxel]]
        voxel = roots[voxel]
    return voxel


def enhance(statistic: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """∫ extent(h)^0.5 h² dh from 1 to each voxel's |statistic|; clusters are of one sign.

    Voxels join from the highest down. Each stands for its cluster from its own height to that of
    the next voxel to join, so a voxel's integral is its own part plus that successor's.
    """
    count = len(statistic)
    heights = (np.abs(statistic) - LOWEST_HEIGHT) * (1 / HEIGHT_STEP)
    levels = heights.clip(0, LEVELS - 1).astype(np.uint16)
    high = np.flatnonzero(levels > 0)
    order = high[np.argsort(LEVELS - levels[high], kind="stable")].astype(np.uint32)
    links = np.tile(np.arange(count, dtype=np.uint32), (3, 1))
    joined, sizes = np.zeros(count, np.int8), np.ones(count, np.uint32)
    integral = np.zeros(count)
    _integrate(statistic, neighbours, levels, order, links, joined, sizes, integral)
    return integral


@jit_no_alloc
def _integrate(
    statistic: np.ndarray,
    neighbours: np.ndarray,
    levels: np.ndarray,
    order: np.ndarray,
    links: np.ndarray,
    joined: np.ndarray,
    sizes: np.ndarray,
    integral: np.ndarray,
) -> None:
    """Fill `integral`, given the voxels in `order` from the highest down.

    The first loop merges clusters, and stores in `integral` the size of each voxel's cluster when
    it joins. The second goes back up, and replaces that by the integral. The rows of `links` are
    each voxel's root, each root's latest voxel, and each voxel's successor. `joined` has the signs
    of the voxels so far.
    """
    roots, latest, successors = links[0], links[1], links[2]
    for voxel in order:
        sign = 1 if statistic[voxel] > 0 else -1
        own = voxel
        for side in range(6):
            if joined[neighbours[voxel, side]] != sign:
                continue
            other = _root(roots, neighbours[voxel, side])
            if other != own:
                successors[latest[other]] = voxel
                if sizes[other] >= sizes[own]:
                    own, other = other, own
                roots[other] = own
                sizes[own] += sizes[other]
                latest[own] = voxel
        joined[voxel], integral[voxel] = sign, sizes[own]

    for voxel in order[::-1]:
        successor = successors[voxel]
        last = successor == voxel
        below = _CUBES[0 if last else levels[successor]]
        part = np.sqrt(integral[voxel]) * (_CUBES[levels[voxel]] - below)
        integral[voxel] = part if last else part + integral[successor]
