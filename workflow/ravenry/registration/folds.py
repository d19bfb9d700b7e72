"""Finding the cells of a warp that are nearly flat or folded, and opening them again.

Displacements are (x, y, z, 4), in units of nodes. Eight trilinear cells meet at each inner node.
Central differences average over them, and so miss folds that resampling does meet.
"""

import numpy as np

from ravenry.imaging.compiled import in_parts, loop
from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.sampling import single
from ravenry.imaging.trilinear import triple_product

LEAST_JACOBIAN = 0.15
OVERSHOOT = 1.3  # a corner opens this much further than it must, or its neighbours would undo it
SWEEPS = 60


@loop(forceinline=True)
def _corner(field: np.ndarray, i: int, j: int, k: int, corner: int) -> tuple:
    """The steps to a corner's three other nodes, and the warped edges that lead to them."""
    p, q, r = (corner & 4) // 2 - 1, (corner & 2) - 1, (corner & 1) * 2 - 1
    here, x, y, z = field[i, j, k], field[i + p, j, k], field[i, j + q, k], field[i, j, k + r]
    u, v, w = np.float32(p), np.float32(q), np.float32(r)
    a = (u * (x[0] - here[0] + u), u * (x[1] - here[1]), u * (x[2] - here[2]))
    b = (v * (y[0] - here[0]), v * (y[1] - here[1] + v), v * (y[2] - here[2]))
    c = (w * (z[0] - here[0]), w * (z[1] - here[1]), w * (z[2] - here[2] + w))
    return (p, q, r), a, b, c


@loop
def _least_corners(start: int, stop: int, field: np.ndarray, least: np.ndarray) -> None:
    for i in range(start + 1, stop + 1):
        for j in range(1, field.shape[1] - 1):
            for k in range(1, field.shape[2] - 1):
                smallest = np.float32(np.inf)
                for corner in range(8):
                    _, a, b, c = _corner(field, i, j, k, corner)
                    smallest = min(smallest, triple_product(a, b, c))
                least[i, j, k] = smallest


def least_jacobian(field: np.ndarray) -> np.ndarray:
    """At each inner node, the least Jacobian of the cells that meet there."""
    least = np.ones(field.shape[:3], np.float32)
    in_parts(_least_corners, len(least) - 2, single(field), least)
    return least


@loop(forceinline=True)
def _cross(a: tuple, b: tuple, sign: int) -> tuple:
    return (
        sign * (a[1] * b[2] - a[2] * b[1]),
        sign * (a[2] * b[0] - a[0] * b[2]),
        sign * (a[0] * b[1] - a[1] * b[0]),
    )


@loop
def _open_corners(field: np.ndarray, doubtful: np.ndarray) -> None:
    """Move the four nodes of each flat corner by the least amount that opens it."""
    for i in range(1, field.shape[0] - 1):
        for j in range(1, field.shape[1] - 1):
            for k in range(1, field.shape[2] - 1):
                if not doubtful[i + 1, j + 1, k + 1]:
                    continue
                doubtful[i + 1, j + 1, k + 1] = False
                for corner in range(8):
                    (p, q, r), a, b, c = _corner(field, i, j, k, corner)
                    jacobian = triple_product(a, b, c)
                    if jacobian >= LEAST_JACOBIAN:
                        continue
                    u, v, w = _cross(b, c, p), _cross(c, a, q), _cross(a, b, r)
                    slope = 0.01
                    for n in range(3):
                        slope += u[n] ** 2 + v[n] ** 2 + w[n] ** 2 + (u[n] + v[n] + w[n]) ** 2
                    step = (OVERSHOOT * LEAST_JACOBIAN - jacobian) / slope
                    for n in range(3):
                        field[i + p, j, k, n] += step * u[n]
                        field[i, j + q, k, n] += step * v[n]
                        field[i, j, k + r, n] += step * w[n]
                        field[i, j, k, n] -= step * (u[n] + v[n] + w[n])
                    doubtful[i - 1 : i + 4, j - 1 : j + 4, k - 1 : k + 4] = True


def unfold(field: np.ndarray) -> np.ndarray:
    """The nearest displacements whose every Jacobian is `LEAST_JACOBIAN` or more."""
    field = field.copy()
    inner = (slice(2, -2),) * 3
    for reach in range(1, 30):
        doubtful = np.pad(least_jacobian(field) < LEAST_JACOBIAN, 1)
        for _ in range(SWEEPS):
            _open_corners(field, doubtful)
            if not doubtful[inner].any():
                return field
        # A knot of many cells does not come undone a corner at a time.
        near = smooth_voxels(doubtful[1:-1, 1:-1, 1:-1], reach)
        field += np.minimum(3 * near, 1)[..., None] * (smooth_voxels(field, reach) - field)
    raise FloatingPointError("the warp could not be unfolded")
