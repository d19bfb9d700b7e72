"""Gradient descent on a warp: small, smooth steps along the forces, composed one by one.

A warp is a displacement at each node of a regular grid, and lengths are in node spacings.
"""

from dataclasses import dataclass, replace

import numpy as np

from ravenry.imaging.compiled import jit_no_alloc, parallel_for
from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.trilinear import trilinear, triple_product
from ravenry.registration.forces import Forces

ADAM_BETA1, ADAM_BETA2 = 0.7, 0.99  # the decay of the mean force, and of its mean square
STABLE_BULK = 0.6  # a larger bulk modulus makes the descent oscillate


@dataclass(frozen=True)
class Schedule:
    """The settings of the descent at one level. Lengths are in node spacings.

    Each iteration smooths the forces by `force_sigma`, takes a step of at most about `step`, and
    smooths the warp by `warp_sigma`.

    `bulk` is a bulk modulus, which evens out the Jacobian. It resists compression but not shear,
    which keeps noise out of the RAVENS maps at little cost in fit. `damping` is Adam's epsilon,
    relative to the typical force: a force of that size moves its node half a step.
    """

    iterations: int
    step: float
    force_sigma: float
    warp_sigma: float
    bulk: float = 0.0
    damping: float = 1.0

    def smoother(self, factor: float) -> Schedule:
        """The schedule with `factor` times the regularisation."""
        bulk = min(self.bulk * factor**2, STABLE_BULK)
        return replace(self, warp_sigma=self.warp_sigma * factor, bulk=bulk)


@jit_no_alloc
def _zero_non_drivers(
    start: int, stop: int, start_times: np.ndarray, progress: float, force: np.ndarray
) -> None:
    for i in range(start, stop):
        for j in range(force.shape[1]):
            for k in range(force.shape[2]):
                for axis in range(3):
                    force[i, j, k, axis] *= start_times[i, j, k] <= progress


@jit_no_alloc
def _sum_of_squares(start: int, stop: int, force: np.ndarray, totals: np.ndarray) -> None:
    for i in range(start, stop):
        total, plane = np.float32(0), force[i]
        for n in range(len(plane)):
            total += plane[n] * plane[n]
        totals[i] = total


@jit_no_alloc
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


@jit_no_alloc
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
    """One Adam step, composed with the warp `field` into `out`.

    At each node, `state` has the running mean of the force (three channels) and of its squared
    length (the fourth). `pressure` is padded by one node.
    """
    rate1, rate2, step, damping, bulk = rates[0], rates[1], rates[2], rates[3], rates[4]
    for i in range(np.uint32(start), np.uint32(stop)):
        for j in range(np.uint32(field.shape[1])):
            for k in range(np.uint32(field.shape[2])):
                pull, mean, result = force[i, j, k], state[i, j, k], out[i, j, k]
                mean[3] += rate2 * (pull[0] ** 2 + pull[1] ** 2 + pull[2] ** 2 - mean[3])
                if mean[3] == 0:
                    for axis in range(3):
                        result[axis] = field[i, j, k, axis]
                    continue
                for axis in range(3):
                    mean[axis] += rate1 * (pull[axis] - mean[axis])
                scale = step / (np.sqrt(mean[3]) + damping)
                p, q, r = i + 1, j + 1, k + 1
                x = scale * mean[0] + bulk * (pressure[p + 1, q, r] - pressure[i, q, r])
                y = scale * mean[1] + bulk * (pressure[p, q + 1, r] - pressure[p, j, r])
                z = scale * mean[2] + bulk * (pressure[p, q, r + 1] - pressure[p, q, k])
                old = trilinear(field, np.float32(i) + x, np.float32(j) + y, np.float32(k) + z)
                result[0], result[1], result[2] = x + old[0], y + old[1], z + old[2]


def descend(
    field: np.ndarray, forces: Forces, schedule: Schedule, start_times: np.ndarray | None = None
) -> np.ndarray:
    """Improve displacements (x, y, z, 4), in units of nodes.

    `start_times` (x, y, z) is HAMMER's hierarchy: the share of the iterations after which each
    node's own force counts. Until then the node only follows its neighbours.
    """
    field = field.copy()
    force, spare, state = (np.zeros(field.shape, np.float32) for _ in range(3))
    pressure = np.zeros(np.add(field.shape[:3], 2), np.float32)
    totals = np.empty(len(field))
    active = (forces.inner[..., 1] - forces.inner[..., 0]).sum() / forces.factor**3
    for done in range(schedule.iterations):
        forces(field, spare)
        progress = done / schedule.iterations
        if start_times is not None and progress < start_times.max():
            parallel_for(_zero_non_drivers, len(field), start_times, progress, spare)
        smooth_voxels(spare, schedule.force_sigma, out=force)
        parallel_for(_sum_of_squares, len(force), force.reshape(len(force), -1), totals)
        if schedule.bulk:
            parallel_for(_pressure, len(field), field, state, pressure)
        # Adam's bias correction, folded into the rates of the two running means.
        rate1, rate2 = (
            (1 - decay) / (1 - decay ** (done + 1)) for decay in (ADAM_BETA1, ADAM_BETA2)
        )
        damping = schedule.damping * np.sqrt(totals.sum() / active)
        rates = np.array([rate1, rate2, schedule.step, damping, schedule.bulk / 2], np.float32)
        parallel_for(_step, len(field), force, state, rates, pressure, field, spare)
        smooth_voxels(spare, schedule.warp_sigma, out=field)
    return field
