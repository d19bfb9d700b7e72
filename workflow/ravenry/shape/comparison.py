"""Whether aligned shapes differ with a target, and where."""

from dataclasses import dataclass, replace

import numpy as np

from ravenry.inference.design import Design
from ravenry.learning.kernels import squared_distances
from ravenry.learning.split_tests import group_pairs, tuned_kfda
from ravenry.shape import harmonics
from ravenry.shape.deformation import Discriminant
from ravenry.shape.mesh import vertex_normals
from ravenry.shape.spharm import surface, surface_faces


@dataclass(frozen=True)
class GroupDeformation:
    """Every shape, (n, K, 3), before and after it is moved towards the other group.

    `positive` marks those in the second of `groups`. `signed_mm` is the mean movement along the
    mean surface's outward normals, in the direction from the first group to the second.
    """

    groups: tuple[str, str]
    positive: np.ndarray
    scores: np.ndarray
    original: np.ndarray
    deformed: np.ndarray
    signed_mm: np.ndarray


def descriptors(coefficients: np.ndarray, degree: int) -> np.ndarray:
    """(n, 3·(degree + 1)²), scaled so that distances are root-mean-square millimetres."""
    low = harmonics.at_degree(coefficients, degree).reshape(len(coefficients), -1)
    # Identical shapes differ by rounding errors, which a kernel scaled to the data would magnify.
    return ((low - low.mean(0)) / np.sqrt(4 * np.pi)).round(7)


def normal_movement(shape: np.ndarray, movement: np.ndarray) -> np.ndarray:
    """How far a change of coefficients moves each vertex outwards, in mm."""
    return (surface(movement) * vertex_normals(surface(shape), surface_faces())).sum(1)


def discriminative_deformation(
    coefficients: np.ndarray, design: Design, degree: int, seed: int = 0
) -> GroupDeformation:
    """Move each aligned shape until its score has changed by the gap between the groups.

    Only degrees up to `degree` move, so each shape keeps its own fine detail. With more than two
    classes, the one that differs most is set against the rest.
    """
    points = design.residuals(descriptors(coefficients, degree))

    def explained(contrast: tuple[tuple[str, str], np.ndarray]) -> float:
        two_groups = replace(design, y=contrast[1].astype(int), classes=contrast[0])
        return float(np.linalg.norm(two_groups.contrast.T @ points))

    groups, positive = max(group_pairs(design), key=explained)
    sigma, mu = tuned_kfda(squared_distances(points @ points.T), positive, seed)
    discriminant = Discriminant.fit(points, positive, sigma, mu)
    signs = np.where(positive, -1.0, 1.0)
    moves = discriminant.deformed(points, signs * discriminant.gap) - points
    movements = harmonics.at_degree(
        moves.reshape(len(moves), -1, 3) * np.sqrt(4 * np.pi), harmonics.degree_of(coefficients)
    )
    signed = normal_movement(coefficients.mean(0), (signs[:, None, None] * movements).mean(0))
    return GroupDeformation(
        groups, positive, discriminant.own_scores, coefficients, coefficients + movements, signed
    )
