"""Following the forces: small, smooth steps composed into a warp that does not fold."""

from dataclasses import dataclass

import numpy as np

from ravenry.imaging.compiled import in_parts, loop
from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.trilinear import trilinear
from ravenry.imaging.volume import bounding_box
from ravenry.registration.forces import Forces
from ravenry.registration.transform import least_jacobian

LEAST_JACOBIAN = 0.05


@dataclass(frozen=True)
class Pace:
    """How one level descends. Lengths are in nodes."""

    iterations: int
    step: float = 0.5
    force_sigma: float = 1.0
    warp_sigma: float = 0.7
    momentum: float = 0.9
    memory: float = 0.99
    # Forces weaker than this share of the typical one move their node less than a full step.
    damping: float = 0.1
    last_step: float = 1.0  # as a share of the first


@loop
def _energy(start: int, stop: int, force: np.ndarray, totals: np.ndarray) -> None:
    for i in range(start, stop):
        total = np.float32(0)
        for value in force[i]:
            total += value * value
        totals[i] = total


@loop
def _step(
    start: int,
    stop: int,
    force: np.ndarray,
    state: np.ndarray,
    rates: np.ndarray,
    field: np.ndarray,
    out: np.ndarray,
) -> None:
    """One Adam step, composed with the warp. `state` is the mean force and its mean square."""
    new, fresh, step, damping = rates[0], rates[1], rates[2], rates[3]
    for i in range(np.uint32(start), np.uint32(stop)):
        for j in range(np.uint32(field.shape[1])):
            for k in range(np.uint32(field.shape[2])):
                x, y, z = force[i, j, k, 0], force[i, j, k, 1], force[i, j, k, 2]
                square = state[i, j, k, 3] + fresh * (x * x + y * y + z * z - state[i, j, k, 3])
                if square == 0:
                    for axis in range(3):
                        out[i, j, k, axis] = field[i, j, k, axis]
                    continue
                x = state[i, j, k, 0] + new * (x - state[i, j, k, 0])
                y = state[i, j, k, 1] + new * (y - state[i, j, k, 1])
                z = state[i, j, k, 2] + new * (z - state[i, j, k, 2])
                state[i, j, k, 0], state[i, j, k, 1], state[i, j, k, 2] = x, y, z
                state[i, j, k, 3] = square
                scale = step / (np.sqrt(square) + damping)
                x, y, z = x * scale, y * scale, z * scale
                old = trilinear(field, np.float32(i) + x, np.float32(j) + y, np.float32(k) + z)
                out[i, j, k, 0], out[i, j, k, 1], out[i, j, k, 2] = (
                    x + old[0],
                    y + old[1],
                    z + old[2],
                )


def descend(
    field: np.ndarray, forces: Forces, pace: Pace, joins: np.ndarray | None = None
) -> np.ndarray:
    """Improve displacements (x, y, z, 4), in units of nodes.

    A node drives once the share of iterations done has reached its value in `joins` (x, y, z).
    Until then it only follows its neighbours.
    """
    field = field.copy()
    force, spare, state = (np.zeros_like(field) for _ in range(3))
    totals = np.empty(len(field))
    active = (forces.inner[..., 1] - forces.inner[..., 0]).sum() / forces.factor**3
    for done in range(pace.iterations):
        progress = done / pace.iterations
        forces(field, spare)
        if joins is not None and progress < joins.max():
            spare *= (joins <= progress)[..., None]
        smooth_voxels(spare, pace.force_sigma, out=force)
        in_parts(_energy, len(force), force.reshape(len(force), -1), totals)
        # These rates make running means exact from the first step on.
        new = (1 - pace.momentum) / (1 - pace.momentum ** (done + 1))
        fresh = (1 - pace.memory) / (1 - pace.memory ** (done + 1))
        step = pace.step * (1 + (pace.last_step - 1) * progress)
        damping = pace.damping * np.sqrt(totals.sum() / active)
        rates = np.array([new, fresh, step, damping], np.float32)
        in_parts(_step, len(field), force, state, rates, field, spare)
        smooth_voxels(spare, pace.warp_sigma, out=field)
    return field


def unfold(field: np.ndarray) -> np.ndarray:
    """Smooth displacements (x, y, z, 4), in units of nodes, just where a cell is nearly flat."""
    field = field.copy()
    part = field
    for attempt in range(1000):
        flat = least_jacobian(part) < LEAST_JACOBIAN
        if not flat.any():
            if part is field:
                return field
            part = field  # a last look at the whole
            continue
        reach = 1 + attempt // 10
        box = bounding_box(flat, 3 * reach + 3)
        part = part[box]
        share = np.minimum(smooth_voxels(flat[box], reach) * (3 * reach) ** 3, 1)[..., None]
        part += share * (smooth_voxels(part, 0.8 * reach) - part)
    raise FloatingPointError("the warp could not be unfolded")
