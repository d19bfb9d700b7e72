"""Sliding each shape's parameterisation over its surface, to match the mean's.

Equal areas leave a map free to twist, and a few voxels at one end shift it all along a structure.
That would pass for a difference in shape. Here each sphere follows a smooth flow that brings its
shape closest to the mean, while the surface itself stays where it is.

A flow is a sum of harmonics' gradients, and of those gradients turned by a right angle.
"""

from functools import cache

import numpy as np

from ravenry.shape import harmonics
from ravenry.shape.procrustes import best_rotation

_FLOW_DEGREE = 6
_SHAPE_DEGREE = 8
_STIFFNESS = 0.01  # the weight of the penalty on a flow's bending
_FASTEST = 0.6  # the furthest that a flow may move a point, in radians
_ROUNDS = 8
_SPARE_DEGREES = 4
_TAYLOR_TERMS = 6
_BATCH = 64


def refine_correspondence(coefficients: np.ndarray) -> np.ndarray:
    """Reparameterise centred shapes (n, K, 3), of one size and pose, to match their mean."""
    shapes = current = harmonics.at_degree(coefficients, _SHAPE_DEGREE)
    degrees = harmonics.indices(_FLOW_DEGREE)[0][1:]
    flows = np.zeros((len(shapes), 2 * len(degrees)))
    # Rotations of the sphere bend nothing, and are nearly free.
    laplacian = degrees * (degrees + 1.0)
    bending = np.concatenate([laplacian * (laplacian - 1.99), laplacian**2])
    unit_flows = _velocities(np.eye(flows.shape[1]), _SHAPE_DEGREE)
    for _ in range(_ROUNDS):
        mean = current.mean(0)
        rates = _rate(mean[None], unit_flows)
        # Moving or turning the shape in space is free too, so a flow need not undo that.
        rates[:, 0] = 0
        rates = rates.reshape(len(rates), -1)
        turning = np.linalg.qr(np.cross(mean, np.eye(3)[:, None]).reshape(3, -1).T)[0]
        rates -= rates @ turning @ turning.T
        penalty = _STIFFNESS * (mean**2).sum() / (4 * np.pi) * bending
        pull = (mean - current).reshape(len(shapes), -1) @ rates.T - penalty * flows
        flows += np.linalg.solve(rates @ rates.T + np.diag(penalty), pull.T).T
        flows -= flows.mean(0)
        flows /= np.maximum(np.hypot(*unit_flows @ flows.T).max(0) / _FASTEST, 1)[:, None]
        current = _advected(shapes, flows, _SHAPE_DEGREE, _SHAPE_DEGREE)
        poses = best_rotation(current.mT @ mean)
        current = current @ poses
    degree = harmonics.degree_of(coefficients)
    return _advected(coefficients, flows, degree + _SPARE_DEGREES, degree) @ poses


def _rings(degree: int) -> int:
    return degree + _FLOW_DEGREE // 2 + 2


@cache
def _slopes(rings: int, degree: int) -> np.ndarray:
    return harmonics.gradients(harmonics.quadrature(rings)[0], degree)


def _velocities(flows: np.ndarray, degree: int) -> np.ndarray:
    """(2, nodes, n): to the south and east, at the nodes that shapes of this degree need."""
    south, east = _slopes(_rings(degree), _FLOW_DEGREE)[:, :, 1:]
    return np.stack([np.hstack([-east, south]), np.hstack([south, east])]) @ flows.T


def _rate(shapes: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """How fast the coefficients change in these flows."""
    degree = harmonics.degree_of(shapes)
    slopes = np.tensordot(_slopes(_rings(degree), degree), shapes, (2, 1))
    along = slopes[0] * velocities[0, ..., None] + slopes[1] * velocities[1, ..., None]
    return np.tensordot(harmonics.projection(_rings(degree), degree), along, 1).swapaxes(0, 1)


def _advected(shapes: np.ndarray, flows: np.ndarray, working: int, degree: int) -> np.ndarray:
    """Each shape after unit time in its flow, centred and cut off at `degree`.

    The flow is integrated by a Taylor series, in harmonics up to the degree `working`.
    """
    carried = np.empty((len(shapes), (degree + 1) ** 2, 3))
    # Slow flows need fewer steps, so like speeds share a batch.
    order = np.argsort(np.abs(flows).sum(1))
    for first in range(0, len(shapes), _BATCH):
        rows = order[first : first + _BATCH]
        total = harmonics.at_degree(shapes[rows], working)
        velocities = _velocities(flows[rows], working)
        steps = int(np.hypot(*velocities).max() * working / 2) + 1
        for _ in range(steps):
            term = total
            for power in range(1, _TAYLOR_TERMS + 1):
                term = _rate(term, velocities) / (steps * power)
                total += term
        carried[rows] = harmonics.at_degree(total, degree)
    carried[:, 0] = 0
    return carried
