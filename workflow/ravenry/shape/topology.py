"""The smallest change that makes a mask one solid with the topology of a ball.

Voxels of the solid are joined through faces, and those outside it through faces and edges. That
is how `surface.boundary` draws the surface, so a contact at an edge or a corner never pinches it.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ravenry.cohort.errors import UnusableScan
from ravenry.shape.growth import grow

MAX_REPAIR = 0.05
MAX_SOLID_BOX = 200**3
_MARGIN = 2
_FACES_AND_EDGES = ndimage.generate_binary_structure(3, 2)
_ALL_NEIGHBOURS = np.ones((3, 3, 3), bool)
# Voxels visited while choosing between cuts and plugs; it bounds the time on any mask.
_MAX_WORK = 4e7


@dataclass(frozen=True)
class Repair:
    """`solid` is cut out of the mask's grid, from the voxel `corner` on, with an empty margin."""

    solid: np.ndarray
    corner: np.ndarray
    changed: int


def repair(mask: np.ndarray, spacing: np.ndarray) -> Repair:
    """Drop loose pieces, join those that hang by a corner, fill cavities, and undo handles.

    Raises UnusableScan if over `MAX_REPAIR` of the mask's volume would change.
    """
    volume = int(np.count_nonzero(mask))

    def check(changed: int, step: str) -> int:
        if changed > MAX_REPAIR * volume:
            raise UnusableScan(
                f"{step} would change {changed / volume:.1%} of the mask ({changed:,} of "
                f"{volume:,} voxels); at most {MAX_REPAIR:.0%} is repaired"
            )
        return changed

    largest = _largest(mask, _ALL_NEIGHBOURS)
    dropped = volume - int(np.count_nonzero(largest))
    check(dropped, "the mask is in separate pieces, and keeping only the largest")
    box = bounds(largest, MAX_SOLID_BOX)
    given, solid = (np.pad(voxels[box], _MARGIN) for voxels in (mask, largest))

    def changes(solid: np.ndarray) -> int:
        return int(volume - np.count_nonzero(given) + np.count_nonzero(solid != given))

    solid = _largest(_joined(solid))
    check(changes(solid), "parts of the mask touch only at corners, and joining them")
    solid = _filled(solid)
    check(changes(solid), "the mask is hollow, and filling it")
    if euler_number(solid) != 1:
        solid = _without_handles(solid, spacing)
    changed = check(changes(solid), "the mask has holes through it, and mending them")
    return Repair(solid, np.array([side.start - _MARGIN for side in box]), changed)


def bounds(mask: np.ndarray, limit: float = np.inf) -> tuple[slice, ...]:
    """The box around a mask that is not empty. Raises UnusableScan if it is over `limit`."""
    used = [np.flatnonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(int(axis[0]), int(axis[-1]) + 1) for axis in used)
    if mask[box].size > limit:
        raise UnusableScan(
            f"the mask spreads over a box of {mask[box].size:,} voxels, and the limit is {limit:,}"
        )
    return box


def euler_number(solid: np.ndarray) -> int:
    """Pieces less handles plus cavities: 1 for a ball."""
    # Count voxels, less pairs, plus squares of four, less cubes of eight.
    elements = [(solid, 1)]
    for axis in range(3):
        low, high = (slice(None),) * axis + (slice(-1),), (slice(None),) * axis + (slice(1, None),)
        elements += [(present[low] & present[high], -sign) for present, sign in elements]
    number = sum(sign * np.count_nonzero(present) for present, sign in elements)
    # Six voxels around two empty ones that touch at a corner make a disc, not a ring.
    corners = [
        solid[tuple(slice(1, None) if side else slice(-1) for side in corner)]
        for corner in itertools.product((0, 1), repeat=3)
    ]
    six = np.nonzero(np.sum(corners, axis=0, dtype=np.uint8) == 6)
    return int(number + sum(np.sum(~corners[i][six] & ~corners[7 - i][six]) for i in range(4)))


def _largest(mask: np.ndarray, neighbours: np.ndarray | None = None) -> np.ndarray:
    pieces, _ = ndimage.label(mask, neighbours)
    return pieces == np.bincount(pieces[mask]).argmax()


def _filled(solid: np.ndarray) -> np.ndarray:
    spaces, _ = ndimage.label(~solid, _FACES_AND_EDGES)
    return spaces != spaces[0, 0, 0]


def _joined(mask: np.ndarray) -> np.ndarray:
    """Bridge the pieces that hang by an edge or a corner, where that is less than dropping them."""
    pieces, count = ndimage.label(mask)
    if count == 1:
        return mask
    worth = np.bincount(pieces[mask])
    root = int(worth.argmax())
    contacts = _contacts(pieces, root)
    order, links = [root], {}
    for piece in order:
        for neighbour, bridge in contacts[piece].items():
            if neighbour != root and neighbour not in links:
                links[neighbour] = piece, bridge
                order.append(neighbour)
    # A piece is worth its own voxels and those of the pieces that hang from it, less the bridges.
    for piece, (parent, bridge) in reversed(links.items()):
        worth[piece] -= len(bridge)
        worth[parent] += max(worth[piece], 0)
    joined, kept = mask.copy(), {root}
    for piece, (parent, bridge) in links.items():
        if parent in kept and worth[piece] > 0:
            kept.add(piece)
            joined[tuple(bridge.T)] = True
    return joined


def _contacts(pieces: np.ndarray, root: int) -> dict[int, dict[int, np.ndarray]]:
    """For each piece, the others but the root that touch it, with the shortest bridge's voxels."""
    loose = np.argwhere((pieces > 0) & (pieces != root))
    own = pieces[tuple(loose.T)]
    contacts: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for offset in sorted(np.argwhere(_ALL_NEIGHBOURS) - 1, key=np.count_nonzero):
        other = pieces[tuple((loose + offset).T)]
        touching = np.flatnonzero((other > 0) & (other != own))
        pairs, first = np.unique([other[touching], own[touching]], axis=1, return_index=True)
        steps = np.cumsum(np.diag(offset)[offset != 0], axis=0)[:-1]
        for (piece, neighbour), voxel in zip(pairs.T.tolist(), loose[touching[first]], strict=True):
            contacts[piece].setdefault(neighbour, voxel + steps)
    return contacts


def _without_handles(solid: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Cut each handle or plug its hole, whichever takes fewer voxels.

    A ball grown inside the solid leaves out the cuts, and one shrunk onto it keeps the plugs.
    """
    trials = int(_MAX_WORK / solid.size)
    inner, outer = _inner_ball(solid, spacing), _outer_ball(solid, spacing)
    fallback = min(inner, outer, key=lambda ball: np.count_nonzero(ball != solid))
    mended, euler = solid, euler_number(solid)
    for defect in _defects(solid & ~inner, outer & ~solid)[:trials]:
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


def _defects(cuts: np.ndarray, plugs: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """The voxels of each cut and plug, smallest first."""
    defects: list[tuple[np.ndarray, ...]] = []
    for voxels in (plugs, cuts):
        labels, _ = ndimage.label(voxels, _ALL_NEIGHBOURS)
        defects += ndimage.value_indices(labels, ignore_value=0).values()
    return sorted(defects, key=lambda defect: defect[0].size)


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
