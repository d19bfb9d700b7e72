"""Lowering the distortion of a map from a mesh to the sphere.

A triangle whose area the map scales by d, through a Jacobian J, costs its own area times
AREA_WEIGHT·(d + 1/d) + |J|²/2d. The first term is least for equal areas, the second for equal
angles, and both are infinite when the triangle is flat.
"""

import math

import numpy as np

from ravenry.imaging.compiled import jit

AREA_WEIGHT = 4.0
_HISTORY = 5
_LONGEST_MOVE = 0.3
_CONVERGED = 1e-9
# Lengthens all sides a little, so that a flat triangle of the mesh still has angles.
_ROUNDING = 0.02


def relax(points: np.ndarray, vertices: np.ndarray, faces: np.ndarray, iterations: int) -> None:
    """Improve `points` (V, 3) in place. No triangle of theirs is flipped, before or after."""
    corners = vertices[faces]
    opposite = ((corners[:, [1, 2, 0]] - corners[:, [2, 0, 1]]) ** 2).sum(2)
    opposite += _ROUNDING * (opposite.mean(1, keepdims=True) + 0.1 * opposite.mean())
    adjacent = opposite.sum(1, keepdims=True) - 2 * opposite
    areas = np.sqrt((opposite * adjacent).sum(1)) / 4
    cotangents = adjacent / (4 * areas[:, None])
    areas *= 4 * np.pi / areas.sum()
    size = points.size
    _minimise(
        points.reshape(-1),
        faces.astype(np.uint32),
        np.column_stack([cotangents, areas]),
        iterations,
        np.zeros((5, size)),
        np.zeros((2, _HISTORY, size)),
    )


@jit
def _energy(
    points: np.ndarray,
    faces: np.ndarray,
    metric: np.ndarray,
    gradient: np.ndarray,
    stiffness: np.ndarray,
) -> float:
    """The energy of the map, or infinity if a triangle is flipped.

    It fills `gradient`, along the sphere, and `stiffness`, which ends as the inverse of each
    coordinate's curvature. A row of `metric` has a face's three cotangents and its area.
    """
    for i in range(points.size):
        gradient[i] = stiffness[i] = 0.0
    total = 0.0
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for f in range(faces.shape[0]):
        a, b, c = three * faces[f, 0], three * faces[f, 1], three * faces[f, 2]
        ax, ay, az = points[a], points[a + one], points[a + two]
        bx, by, bz = points[b], points[b + one], points[b + two]
        cx, cy, cz = points[c], points[c + one], points[c + two]
        # u, v and w are the sides opposite a, b and c.
        ux, uy, uz = cx - bx, cy - by, cz - bz
        vx, vy, vz = ax - cx, ay - cy, az - cz
        wx, wy, wz = bx - ax, by - ay, bz - az
        nx, ny, nz = by * cz - bz * cy, bz * cx - bx * cz, bx * cy - by * cx
        mapped = 0.5 * (ax * nx + ay * ny + az * nz)
        if not mapped > 0:
            return math.inf
        cot_a, cot_b, cot_c, area = metric[f, 0], metric[f, 1], metric[f, 2], metric[f, 3]
        uu, vv = ux * ux + uy * uy + uz * uz, vx * vx + vy * vy + vz * vz
        ww = wx * wx + wy * wy + wz * wz
        inverse = 1 / mapped
        pull = 0.5 * area * inverse
        barrier = AREA_WEIGHT * area * area * inverse + 0.5 * pull * (
            cot_a * uu + cot_b * vv + cot_c * ww
        )
        total += barrier + AREA_WEIGHT * mapped
        push = 0.5 * (AREA_WEIGHT - barrier * inverse)
        pa, pb, pc = pull * cot_a, pull * cot_b, pull * cot_c
        gradient[a] += push * nx + pb * vx - pc * wx
        gradient[a + one] += push * ny + pb * vy - pc * wy
        gradient[a + two] += push * nz + pb * vz - pc * wz
        gradient[b] += push * (cy * az - cz * ay) + pc * wx - pa * ux
        gradient[b + one] += push * (cz * ax - cx * az) + pc * wy - pa * uy
        gradient[b + two] += push * (cx * ay - cy * ax) + pc * wz - pa * uz
        gradient[c] += push * (ay * bz - az * by) + pa * ux - pb * vx
        gradient[c + one] += push * (az * bx - ax * bz) + pa * uy - pb * vy
        gradient[c + two] += push * (ax * by - ay * bx) + pa * uz - pb * vz
        bend = 0.25 * barrier * inverse * inverse
        stiffness[a] += bend * uu + pb + pc
        stiffness[b] += bend * vv + pc + pa
        stiffness[c] += bend * ww + pa + pb
    for i in range(0, points.size, 3):
        radial = 0.0
        for j in range(i, i + 3):
            radial += gradient[j] * points[j]
        softness = 1 / stiffness[i]
        for j in range(i, i + 3):
            gradient[j] -= radial * points[j]
            stiffness[j] = softness
    return total


@jit
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@jit
def _add(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(target.size):
        target[i] += factor * source[i]


@jit
def _minimise(
    points: np.ndarray,
    faces: np.ndarray,
    metric: np.ndarray,
    iterations: int,
    work: np.ndarray,
    history: np.ndarray,
) -> None:
    """L-BFGS on the sphere. scipy's cannot step back from an infinite energy."""
    gradient, softness, descent, trial, new_gradient = work[0], work[1], work[2], work[3], work[4]
    moves, changes = history[0], history[1]
    curvature, share = np.empty(_HISTORY), np.empty(_HISTORY)
    energy = _energy(points, faces, metric, gradient, softness)
    stored, scale = 0, 0.5
    for _ in range(iterations):
        for i in range(points.size):
            descent[i] = -gradient[i]
        oldest = max(stored - _HISTORY, 0)
        for age in range(stored - 1, oldest - 1, -1):
            h = age % _HISTORY
            share[h] = _dot(moves[h], descent) / curvature[h]
            _add(descent, -share[h], changes[h])
        for i in range(points.size):
            descent[i] *= scale * softness[i]
        for age in range(oldest, stored):
            h = age % _HISTORY
            _add(descent, share[h] - _dot(changes[h], descent) / curvature[h], moves[h])
        slope = _dot(descent, gradient)
        if not -slope > _CONVERGED * energy:
            return
        step = 1.0
        for i in range(points.size):
            if step * abs(descent[i]) > _LONGEST_MOVE:
                step = _LONGEST_MOVE / abs(descent[i])
        while True:
            for i in range(0, points.size, 3):
                x = points[i] + step * descent[i]
                y, z = points[i + 1] + step * descent[i + 1], points[i + 2] + step * descent[i + 2]
                shrink = 1 / math.sqrt(x * x + y * y + z * z)
                trial[i], trial[i + 1], trial[i + 2] = x * shrink, y * shrink, z * shrink
            lower = _energy(trial, faces, metric, new_gradient, softness)
            if lower <= energy + 1e-4 * step * slope:
                break
            step *= 0.4
            if step < 1e-12:
                return
        energy = lower
        h = stored % _HISTORY
        weighted = 0.0
        for i in range(points.size):
            moves[h, i], changes[h, i] = trial[i] - points[i], new_gradient[i] - gradient[i]
            points[i], gradient[i] = trial[i], new_gradient[i]
            weighted += changes[h, i] ** 2 * softness[i]
        curvature[h] = _dot(moves[h], changes[h])
        if curvature[h] > 0:
            stored, scale = stored + 1, curvature[h] / weighted
        else:
            stored, scale = 0, 0.5
