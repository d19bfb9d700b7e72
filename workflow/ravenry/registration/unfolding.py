"""Finding where a warp is nearly flat or folded, and opening it again.

Displacements are (x, y, z, 4), in units of nodes. The warp is trilinear in each cube of eight
nodes, and eight cubes meet at each inner node. The Jacobian is checked at every cube's corners,
because central differences average over the cubes and so miss folds that resampling does meet.
"""

import numpy as np

from ravenry.imaging.compiled import jit_no_alloc, parallel_for
from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.sampling import as_float32
from ravenry.imaging.trilinear import triple_product

LEAST_JACOBIAN = 0.15
OVERSHOOT = 1.3  # a corner opens this much further than it must, or its neighbours would undo it
SWEEPS = 60


@jit_no_alloc(forceinline=True)
def _corner(field: np.ndarray, i: int, j: int, k: int, corner: int) -> tuple:
    """The steps to a corner's three other nodes, and the warped edges that lead to them."""
    p, q, r = (corner & 4) // 2 - 1, (corner & 2) - 1, (corner & 1) * 2 - 1
    here, x, y, z = field[i, j, k], field[i + p, j, k], field[i, j + q, k], field[i, j, k + r]
    u, v, w = np.float32(p), np.float32(q), np.float32(r)
    a = (u * (x[0] - here[0] + u), u * (x[1] - here[1]), u * (x[2] - here[2]))
    b = (v * (y[0] - here[0]), v * (y[1] - here[1] + v), v * (y[2] - here[2]))
    c = (w * (z[0] - here[0]), w * (z[1] - here[1]), w * (z[2] - here[2] + w))
    return (p, q, r), a, b, c


@jit_no_alloc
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
    """At each inner node, the least Jacobian of the cubes that meet there."""
    least = np.ones(field.shape[:3], np.float32)
    parallel_for(_least_corners, len(least) - 2, as_float32(field), least)
    return least


@jit_no_alloc(forceinline=True)
def _cross(a: tuple, b: tuple, sign: int) -> tuple:
    return (
        sign * (a[1] * b[2] - a[2] * b[1]),
        sign * (a[2] * b[0] - a[0] * b[2]),
        sign * (a[0] * b[1] - a[1] * b[0]),
    )


@jit_no_alloc
def _open_corners(field: np.ndarray, to_check: np.ndarray) -> None:
    """Move the four nodes of each flat corner by the least amount that opens it."""
    for i in range(1, field.shape[0] - 1):
        for j in range(1, field.shape[1] - 1):
            for k in range(1, field.shape[2] - 1):
                if not to_check[i + 1, j + 1, k + 1]:
                    continue
                to_check[i + 1, j + 1, k + 1] = False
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
                    to_check[i - 1 : i + 4, j - 1 : j + 4, k - 1 : k + 4] = True


def unfold(field: np.ndarray) -> np.ndarray:
    """The nearest displacements whose every Jacobian is `LEAST_JACOBIAN` or more."""
    field = field.copy()
    inner = (slice(2, -2),) * 3
    for reach in range(1, 30):
        to_check = np.pad(least_jacobian(field) < LEAST_JACOBIAN, 1)
        for _ in range(SWEEPS):
            _open_corners(field, to_check)
            if not to_check[inner].any():
                return field
        # A fold across many cubes cannot be opened one corner at a time, so smooth around it.
        near = smooth_voxels(to_check[1:-1, 1:-1, 1:-1], reach)
        field += np.minimum(3 * near, 1)[..., None] * (smooth_voxels(field, reach) - field)
    raise FloatingPointError("the warp could not be unfolded")
