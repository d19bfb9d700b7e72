"""Following the forces: small, smooth steps composed into a warp."""

from dataclasses import dataclass, replace

import numpy as np

from ravenry.imaging.compiled import in_parts, loop
from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.trilinear import trilinear, triple_product
from ravenry.registration.forces import Forces

MOMENTUM, MEMORY = 0.7, 0.99  # Adam's two rates of decay
STABLE_BULK = 0.6  # above this, the pressure overshoots


@dataclass(frozen=True)
class Pace:
    """How one level descends. Lengths are in nodes.

    Each iteration smooths the forces, takes a step of at most about `step`, and smooths the warp.
    `bulk` evens out the Jacobian: it resists squeezing and not sliding, which keeps noise out of
    the RAVENS maps at little cost in fit. A force of `damping` times the typical one moves its
    node half a step.
    """

    iterations: int
    step: float
    force_sigma: float
    warp_sigma: float
    bulk: float = 0.0
    damping: float = 1.0

    def smoother(self, factor: float) -> Pace:
        bulk = min(self.bulk * factor**2, STABLE_BULK)
        return replace(self, warp_sigma=self.warp_sigma * factor, bulk=bulk)


@loop
def _silence(start: int, stop: int, joins: np.ndarray, progress: float, force: np.ndarray) -> None:
    for i in range(start, stop):
        for j in range(force.shape[1]):
            for k in range(force.shape[2]):
                for axis in range(3):
                    force[i, j, k, axis] *= joins[i, j, k] <= progress


@loop
def _energy(start: int, stop: int, force: np.ndarray, totals: np.ndarray) -> None:
    for i in range(start, stop):
        total, plane = np.float32(0), force[i]
        for n in range(len(plane)):
            total += plane[n] * plane[n]
        totals[i] = total


@loop
def _pressure(start: int, stop: int, field: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    """At each inner node that has felt a force, a bounded stand-in for the log Jacobian."""
    two, eight = np.float32(2), np.float32(8)
    for i in range(max(start, 1), min(stop, len(field) - 1)):
        for j in range(1, field.shape[1] - 1):
            for k in range(1, field.shape[2] - 1):
                if state[i, j, k, 3] == 0:
                    continue
                x, y, z = field[i + 1, j, k], field[i, j + 1, k], field[i, j, k + 1]
                u, v, w = field[i - 1, j, k], field[i, j - 1, k], field[i, j, k - 1]
                a = (x[0] - u[0] + two, x[1] - u[1], x[2] - u[2])
                b = (y[0] - v[0], y[1] - v[1] + two, y[2] - v[2])
                c = (z[0] - w[0], z[1] - w[1], z[2] - w[2] + two)
                jacobian = max(triple_product(a, b, c), np.float32(0))
                out[i + 1, j + 1, k + 1] = two * (jacobian - eight) / (jacobian + eight)


@loop
def _step(
    start: int,
    stop: int,
    force: np.ndarray,
    state: np.ndarray,
    rates: np.ndarray,
    pressure: np.ndarray,
    field: np.ndarray,
    out: np.ndarray,
) -> None:
    """One Adam step, composed with the warp.

    `state` is the mean force and its mean square. `pressure` is padded by one node.
    """
    new, fresh, step, damping, bulk = rates[0], rates[1], rates[2], rates[3], rates[4]
    for i in range(np.uint32(start), np.uint32(stop)):
        for j in range(np.uint32(field.shape[1])):
            for k in range(np.uint32(field.shape[2])):
                pull, mean, result = force[i, j, k], state[i, j, k], out[i, j, k]
                mean[3] += fresh * (pull[0] ** 2 + pull[1] ** 2 + pull[2] ** 2 - mean[3])
                if mean[3] == 0:
                    for axis in range(3):
                        result[axis] = field[i, j, k, axis]
                    continue
                for axis in range(3):
                    mean[axis] += new * (pull[axis] - mean[axis])
                scale = step / (np.sqrt(mean[3]) + damping)
                p, q, r = i + 1, j + 1, k + 1
                x = scale * mean[0] + bulk * (pressure[p + 1, q, r] - pressure[i, q, r])
                y = scale * mean[1] + bulk * (pressure[p, q + 1, r] - pressure[p, j, r])
                z = scale * mean[2] + bulk * (pressure[p, q, r + 1] - pressure[p, q, k])
                old = trilinear(field, np.float32(i) + x, np.float32(j) + y, np.float32(k) + z)
                result[0], result[1], result[2] = x + old[0], y + old[1], z + old[2]


def descend(
    field: np.ndarray, forces: Forces, pace: Pace, joins: np.ndarray | None = None
) -> np.ndarray:
    """Improve displacements (x, y, z, 4), in units of nodes.

    A node drives once the share of iterations done has reached its value in `joins` (x, y, z).
    Until then it only follows its neighbours.
    """
    field = field.copy()
    force, spare, state = (np.zeros(field.shape, np.float32) for _ in range(3))
    pressure = np.zeros(np.add(field.shape[:3], 2), np.float32)
    totals = np.empty(len(field))
    active = (forces.inner[..., 1] - forces.inner[..., 0]).sum() / forces.factor**3
    for done in range(pace.iterations):
        forces(field, spare)
        progress = done / pace.iterations
        if joins is not None and progress < joins.max():
            in_parts(_silence, len(field), joins, progress, spare)
        smooth_voxels(spare, pace.force_sigma, out=force)
        in_parts(_energy, len(force), force.reshape(len(force), -1), totals)
        if pace.bulk:
            in_parts(_pressure, len(field), field, state, pressure)
        # These rates make the running means exact from the first step on.
        new, fresh = ((1 - decay) / (1 - decay ** (done + 1)) for decay in (MOMENTUM, MEMORY))
        damping = pace.damping * np.sqrt(totals.sum() / active)
        rates = np.array([new, fresh, pace.step, damping, pace.bulk / 2], np.float32)
        in_parts(_step, len(field), force, state, rates, pressure, field, spare)
        smooth_voxels(spare, pace.warp_sigma, out=field)
    return field
