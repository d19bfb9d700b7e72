"""The smallest change that makes a mask one solid with the topology of a ball.

Voxels of the solid are joined through faces, and those outside it through faces and edges. That
is how `surface.boundary` draws the surface, so a contact at an edge or a corner never pinches it.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ravenry.cohort.errors import UnusableScan
from ravenry.shape.growth import grow

MAX_REPAIR = 0.05
MARGIN = 2
_FACES_AND_EDGES = ndimage.generate_binary_structure(3, 2)
_ALL_NEIGHBOURS = np.ones((3, 3, 3), bool)
# Voxels visited while choosing between cuts and plugs; it bounds the time on any mask.
_MAX_WORK = 6e7


@dataclass(frozen=True)
class Repair:
    """`solid` is on the mask's grid, and differs from the mask in `changed` voxels."""

    solid: np.ndarray
    changed: int


def repair(mask: np.ndarray, spacing: np.ndarray) -> Repair:
    """Drop loose pieces, join those that hang by a corner, fill cavities, and undo handles.

    `mask` has an empty margin of `MARGIN` voxels. Raises UnusableScan if over `MAX_REPAIR` of its
    volume would change.
    """
    volume = np.count_nonzero(mask)
    # In a very coarse mask, a single voxel can be over the limit.
    allowed = max(MAX_REPAIR * volume, 1)

    def changes(solid: np.ndarray, step: str) -> int:
        changed = int(np.count_nonzero(solid != mask))
        if changed > allowed:
            raise UnusableScan(
                f"{step} would change {changed / volume:.1%} of the mask ({changed:,} voxels); "
                f"at most {MAX_REPAIR:.0%} is repaired"
            )
        return changed

    solid = _largest(mask, _ALL_NEIGHBOURS)
    changes(solid, "the mask is in separate pieces, and keeping the largest")
    solid = _largest(_joined(solid))
    changes(solid, "parts of the mask touch only at corners, and joining them")
    solid = _filled(solid)
    changes(solid, "the mask is hollow, and filling it")
    if euler_number(solid) != 1:
        box = tuple(slice(s.start - MARGIN, s.stop + MARGIN) for s in bounds(solid))
        solid[box] = _without_handles(solid[box], spacing)
    return Repair(solid, changes(solid, "the mask has holes through it, and mending them"))


def bounds(mask: np.ndarray) -> tuple[slice, ...]:
    """The box around a mask that is not empty."""
    used = [np.flatnonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    return tuple(slice(int(axis[0]), int(axis[-1]) + 1) for axis in used)


def euler_number(solid: np.ndarray) -> int:
    """Pieces less handles plus cavities: 1 for a ball."""
    cells = [(solid, 1)]
    for axis in range(3):
        low, high = (slice(None),) * axis + (slice(-1),), (slice(None),) * axis + (slice(1, None),)
        cells += [(cell[low] & cell[high], -sign) for cell, sign in cells]
    number = sum(sign * np.count_nonzero(cell) for cell, sign in cells)
    # Six voxels around two empty ones that touch at a corner make a disc, not a ring.
    corners = [
        solid[tuple(slice(1, None) if side else slice(-1) for side in corner)]
        for corner in itertools.product((0, 1), repeat=3)
    ]
    six = np.nonzero(sum(corner.view(np.uint8) for corner in corners) == 6)
    return int(number + sum(np.sum(~corners[i][six] & ~corners[7 - i][six]) for i in range(4)))


def _largest(mask: np.ndarray, neighbours: np.ndarray | None = None) -> np.ndarray:
    pieces, _ = ndimage.label(mask, neighbours)
    return pieces == np.bincount(pieces[mask]).argmax()


def _filled(solid: np.ndarray) -> np.ndarray:
    spaces, _ = ndimage.label(~solid, _FACES_AND_EDGES)
    return spaces != spaces[0, 0, 0]


def _joined(mask: np.ndarray) -> np.ndarray:
    """Bridge each piece that touches the largest at an edge or corner, unless it is smaller than its bridge."""
    pieces, count = ndimage.label(mask)
    if count == 1:
        return mask
    sizes = np.bincount(pieces[mask])
    loose = np.argwhere(mask & (pieces != sizes.argmax()))
    contacts: dict[int, list[tuple[int, list[tuple]]]] = {}
    offsets = np.argwhere(_ALL_NEIGHBOURS) - 1
    for offset in sorted(offsets, key=np.count_nonzero):
        own, other = pieces[tuple(loose.T)], pieces[tuple((loose + offset).T)]
        touching = np.flatnonzero((other > 0) & (other != own))
        _, firsts = np.unique(
            own[touching].astype(np.int64) * (count + 1) + other[touching], return_index=True
        )
        steps = np.cumsum(np.diag(offset)[offset != 0], axis=0)[:-1]
        for i in touching[firsts]:
            bridge = [tuple(voxel) for voxel in loose[i] + steps]
            contacts.setdefault(other[i], []).append((own[i], bridge))
    # A tree of contacts, from the largest piece outwards; a branch is kept if it is worth its bridge.
    root = sizes.argmax()
    order, link = [root], {root: (root, [])}  # type: list, dict
    for piece in order:
        for neighbour, bridge in contacts.get(piece, []):
            if neighbour not in link:
                link[neighbour] = piece, bridge
                order.append(neighbour)
    joined, worth = mask.copy(), sizes.copy()
    for piece in reversed(order[1:]):
        parent, bridge = link[piece]
        worth[piece] -= len(bridge)
        worth[parent] += max(worth[piece], 0)
    for piece in order[1:]:
        parent, bridge = link[piece]
        worth[piece] = worth[piece] if worth[parent] > 0 else 0
        for voxel in bridge if worth[piece] > 0 else []:
            joined[voxel] = True
    return joined


def _without_handles(solid: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Cut each handle or plug its hole, whichever takes fewer voxels.

    A ball grown inside the solid leaves out the cuts, and one shrunk onto it keeps the plugs.
    """
    trials = int(_MAX_WORK / solid.size)
    inner, outer = _inner_ball(solid, spacing), _outer_ball(solid, spacing)
    fallback = min(inner, outer, key=lambda ball: np.count_nonzero(ball != solid))
    mended, euler = solid, euler_number(solid)
    for defect in itertools.islice(_defects(solid & ~inner, outer & ~solid), trials):
        trial = mended.copy()
        trial[defect] = ~solid[defect]
        if euler_number(trial) > euler:
            trial = _filled(_largest(trial))
            mended, euler = trial, euler_number(trial)
        if euler == 1:
            break
    else:
        remaining = _inner_ball(mended, spacing), _outer_ball(mended, spacing)
        mended = min(remaining, key=lambda ball: np.count_nonzero(ball != solid))
    return min(mended, fallback, key=lambda ball: np.count_nonzero(ball != solid))


def _defects(cuts: np.ndarray, plugs: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """The voxels of each cut and plug, smallest first."""
    defects = []
    for voxels in (plugs, cuts):
        labels, _ = ndimage.label(voxels, _ALL_NEIGHBOURS)
        defects += ndimage.value_indices(labels, ignore_value=0).values()
    return iter(sorted(defects, key=lambda defect: defect[0].size))


def _inner_ball(solid: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    depth = _depth(solid, spacing)
    seed = np.zeros_like(solid)
    seed.flat[depth.argmax()] = True
    return grow(seed, solid & ~seed, depth)


def _outer_ball(solid: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    box = np.pad(np.ones(np.subtract(solid.shape, 2), bool), 1)
    return grow(box, box & ~solid, _depth(~solid, spacing))


def _depth(region: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Greatest deep inside, so that growth closes in on the narrowest place of a handle last."""
    bulk = ndimage.uniform_filter(ndimage.uniform_filter(region.astype(np.float32), 3), 3)
    distance = ndimage.distance_transform_edt(region, spacing / spacing.min())
    return np.where(region, distance + bulk, 0.0)
