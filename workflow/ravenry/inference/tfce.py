"""Threshold-free cluster enhancement, in one pass over the voxels.

Smith and Nichols, "Threshold-free cluster enhancement" (2009), with their E = 0.5 and H = 2.
"""

import numpy as np

from ravenry.imaging.compiled import kernel, loop

HEIGHT_STEP = 0.05
# Two thirds of a null map lie below this height, and h² gives them almost no weight.
LOWEST_HEIGHT = 1.0
LEVELS = 4096


def neighbours_of(mask: np.ndarray) -> np.ndarray:
    """(voxels, 6): each mask voxel's face neighbours among them, or itself where there is none."""
    own = np.arange(np.count_nonzero(mask), dtype=np.uint32)
    index = np.full(mask.shape, -1, np.int64)
    index[mask] = own
    padded, inside = np.pad(index, 1, constant_values=-1), np.pad(mask, 1)
    sides = [np.roll(padded, step, axis)[inside] for axis in range(3) for step in (1, -1)]
    return np.stack([np.where(side < 0, own, side) for side in sides], axis=1).astype(np.uint32)


@loop(forceinline=True)
def _root(roots: np.ndarray, voxel: int) -> int:
    while roots[voxel] != voxel:
        roots[voxel] = roots[roots[voxel]]
        voxel = roots[voxel]
    return voxel


@kernel
def enhance(statistic: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """∫ extent(h)^0.5 h² dh from 1 to each voxel's |statistic|; clusters are of one sign.

    Voxels join from the highest down. Each stands for its cluster from its own height to that of
    the next voxel to join, so a voxel's integral is its own part plus that successor's.
    """
    count = len(statistic)
    levels, starts = np.empty(count, np.uint16), np.zeros(LEVELS + 1, np.int64)
    for voxel in range(count):
        height = max(abs(statistic[voxel]) - LOWEST_HEIGHT, 0.0)
        levels[voxel] = min(height * (1 / HEIGHT_STEP), LEVELS - 1)
    high = np.flatnonzero(levels)
    for voxel in high:
        starts[LEVELS - levels[voxel]] += 1
    starts = np.cumsum(starts)
    order: np.ndarray = np.empty(len(high), np.uint32)
    for voxel in high:
        order[starts[LEVELS - 1 - levels[voxel]]] = voxel
        starts[LEVELS - 1 - levels[voxel]] += 1

    joined = np.zeros(count, np.int8)
    roots = np.arange(count).astype(np.uint32)
    latest, successors = roots.copy(), roots.copy()
    sizes, extents = np.ones(count, np.uint32), np.empty(count, np.float32)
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
        joined[voxel], extents[voxel] = sign, sizes[own]

    cubes = (LOWEST_HEIGHT + np.arange(LEVELS) * HEIGHT_STEP) ** 3 / 3
    integral = np.zeros(count)
    for voxel in order[::-1]:
        successor = successors[voxel]
        below = cubes[levels[successor] if successor != voxel else 0]
        part = np.sqrt(extents[voxel]) * (cubes[levels[voxel]] - below)
        integral[voxel] = integral[successor] + part
    return integral
