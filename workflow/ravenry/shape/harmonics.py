"""Real spherical harmonics, orthonormal over the sphere.

Coefficients have shape (..., (degree + 1)², 3). Row l² is order 0 of degree l, and rows
l² + 2m - 1 and l² + 2m are the cosine and sine of order m, with the Condon-Shortley sign.
"""

import math
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import sph_legendre_p_all


def degree_of(coefficients: np.ndarray) -> int:
    return math.isqrt(coefficients.shape[-2]) - 1


def at_degree(coefficients: np.ndarray, degree: int) -> np.ndarray:
    """A copy, cut off or padded with zeros."""
    resized = np.zeros((*coefficients.shape[:-2], (degree + 1) ** 2, 3))
    shared = min(resized.shape[-2], coefficients.shape[-2])
    resized[..., :shared, :] = coefficients[..., :shared, :]
    return resized


@cache
def indices(degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's degree and order, and whether it is a sine."""
    rows = np.arange((degree + 1) ** 2)
    degrees = np.sqrt(rows).astype(int)
    place = rows - degrees**2
    return degrees, (place + 1) // 2, (place > 0) & (place % 2 == 0)


def basis(points: np.ndarray, degree: int) -> np.ndarray:
    """(N, (degree + 1)²): every harmonic at N unit vectors."""
    return _partial_derivatives(points, degree, 0, 0)


def gradients(points: np.ndarray, degree: int) -> np.ndarray:
    """(2, N, (degree + 1)²): every harmonic's slope to the south and to the east, off the poles."""
    east = _partial_derivatives(points, degree, 0, 1) / np.hypot(*points.T[:2])[:, None]
    return np.stack([_partial_derivatives(points, degree, 1, 0), east])


def _partial_derivatives(points: np.ndarray, degree: int, polar: int, azimuthal: int) -> np.ndarray:
    degrees, orders, is_sine = indices(degree)
    x, y, z = points.T
    heights, ring = np.unique(z.clip(-1, 1), return_inverse=True)
    legendre = sph_legendre_p_all(degree, degree, np.arccos(heights), diff_n=polar)[polar]
    scales = np.where(orders > 0, math.sqrt(2), 1) * orders**azimuthal
    values = (legendre[degrees, orders].T * scales)[ring]
    angles = np.arctan2(y, x)[:, None] * np.arange(degree + 1) + azimuthal * np.pi / 2
    values *= np.hstack([np.cos(angles), np.sin(angles)])[:, orders + is_sine * (degree + 1)]
    return values


@cache
def quadrature(rings: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors by ascending z, and weights that integrate degrees below 2·rings exactly."""
    heights, weights = np.polynomial.legendre.leggauss(rings)
    z, angle = np.meshgrid(heights, np.arange(2 * rings) * np.pi / rings, indexing="ij")
    radius = np.sqrt(1 - z**2)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1)
    return points.reshape(-1, 3), np.repeat(weights * np.pi / rings, 2 * rings)


@cache
def projection(rings: int, degree: int) -> np.ndarray:
    """The matrix from values at `quadrature(rings)` to their least-squares coefficients."""
    points, weights = quadrature(rings)
    return basis(points, degree).T * weights


def reparameterised(coefficients: np.ndarray, rotation: Rotation) -> np.ndarray:
    """The same surfaces from a turned sphere: the result at u is the input at rotation·u.

    `rotation` is one rotation, or one for each of n surfaces of shape (n, K, 3).
    """
    x, y, z, w = rotation.as_quat().T
    # Euler angles about z, y and z, in a form that holds at the poles too.
    half_sum, half_difference = np.arctan2(z, w), np.arctan2(x, y)
    tilt = 2 * np.arctan2(np.hypot(x, y), np.hypot(w, z))
    quarter = _quarter_turn(degree_of(coefficients))
    turned = _rotated_about_z(coefficients, half_sum - half_difference)
    turned = quarter.T @ _rotated_about_z(quarter @ turned, tilt)
    return _rotated_about_z(turned, half_sum + half_difference)


def _rotated_about_z(coefficients: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Reparameterise by a turn about z, which mixes each cosine with its sine."""
    _, orders, is_sine = indices(degree_of(coefficients))
    side = np.where(is_sine, -1, 1) * (orders > 0)
    phase = np.multiply.outer(angle, orders * side)[..., None]
    partners = coefficients[..., np.arange(side.size) + side, :]
    return np.cos(phase) * coefficients + np.sin(phase) * partners


@cache
def _quarter_turn(degree: int) -> np.ndarray:
    """The reparameterisation by the rotation about x that takes z to y."""
    points, _ = quadrature(degree + 1)
    turned = Rotation.from_rotvec([-np.pi / 2, 0, 0]).apply(points)
    return projection(degree + 1, degree) @ basis(turned, degree)
