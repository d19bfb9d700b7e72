"""Growing or shrinking a solid one voxel at a time, without changing its topology.

The test for such a voxel is that of Bertrand, "Simple points, topological numbers and geodesic
neighborhoods in cubic grids" (1994), for a 6-connected solid in an 18-connected background. A
voxel's 3×3×3 neighbourhood is held as 27 bits.
"""

import numpy as np

from ravenry.imaging.compiled import jit

_OFFSETS = np.argwhere(np.ones((3, 3, 3))) - 1
_LEVELS = 1024


def _bits(chosen: np.ndarray) -> int:
    return int(np.sum(1 << np.flatnonzero(chosen)))


_STEPS = np.abs(_OFFSETS).sum(1)
_AROUND, _FACES, _FACES_AND_EDGES = (_bits((_STEPS > 0) & (most >= _STEPS)) for most in (3, 1, 2))
_APART = np.abs(_OFFSETS[:, None] - _OFFSETS)
_JOINED_INSIDE = np.array([_bits(apart.sum(1) <= 1) for apart in _APART])
_JOINED_OUTSIDE = np.array([_bits((apart.max(1) <= 1) & (apart.sum(1) <= 2)) for apart in _APART])


def grow(start: np.ndarray, free: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Switch the `free` voxels of `start`, highest `priority` first, where topology allows.

    No voxel on the grid's border is free.
    """
    state = start.flatten()
    # The square root gives most levels to the voxels near the boundary, where the order matters.
    levels = (np.sqrt(priority / priority.max()) * (_LEVELS - 1)).astype(np.int64).ravel()
    strides = np.array([start.shape[1] * start.shape[2], start.shape[2], 1])
    _grow(state, free.flatten(), levels, _OFFSETS @ strides)
    return state.reshape(start.shape)


@jit
def _grow(state: np.ndarray, waiting: np.ndarray, levels: np.ndarray, offsets: np.ndarray) -> None:
    # A priority queue: each level has a first-in, first-out list, linked through `behind`.
    first, last = np.empty(_LEVELS, np.int64), np.empty(_LEVELS, np.int64)
    behind = np.empty(state.size, np.int64)
    not_listed, end = -2, -1
    for level in range(_LEVELS):
        first[level] = end
    for voxel in range(state.size):
        behind[voxel] = not_listed
        if waiting[voxel]:
            level = levels[voxel]
            if first[level] == end:
                last[level] = voxel
            behind[voxel], first[level] = first[level], voxel
    top = _LEVELS - 1
    while top >= 0:
        voxel = first[top]
        if voxel == end:
            top -= 1
            continue
        first[top], behind[voxel] = behind[voxel], not_listed
        inside = 0
        for bit in range(27):
            inside |= state[voxel + offsets[bit]] << bit
        if not _is_simple(inside & _AROUND):
            continue
        state[voxel], waiting[voxel] = not state[voxel], False
        for bit in range(27):
            neighbour = voxel + offsets[bit]
            if waiting[neighbour] and behind[neighbour] == not_listed:
                level = levels[neighbour]
                if first[level] == end:
                    first[level] = neighbour
                else:
                    behind[last[level]] = neighbour
                last[level], behind[neighbour] = neighbour, end
                top = max(top, level)


@jit
def _is_simple(inside: int) -> bool:
    """Whether the solid and the background around a voxel are each one piece."""
    outside = ~inside & _AROUND
    if not inside & _FACES or not outside & _FACES_AND_EDGES:
        return False
    near = _dilate(_dilate(inside & _FACES, inside, _JOINED_INSIDE), inside, _JOINED_INSIDE)
    if not _is_connected(near, _JOINED_INSIDE):
        return False
    near = _dilate(outside & _FACES_AND_EDGES, outside, _JOINED_OUTSIDE)
    return _is_connected(near, _JOINED_OUTSIDE)


@jit
def _dilate(bits: int, within: int, joined: np.ndarray) -> int:
    """The voxels of `within` that are in `bits` or `joined` to one of them."""
    reached = 0
    for bit in range(27):
        reached |= joined[bit] & -(bits >> bit & 1)
    return reached & within


@jit
def _is_connected(bits: int, joined: np.ndarray) -> bool:
    reached = bits & -bits
    while reached != bits:
        further = _dilate(reached, bits, joined)
        if further == reached:
            return False
        reached = further
    return True
