"""From a mask to its spherical harmonic description (SPHARM), with no manual step."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import from_matvec
from nibabel.orientations import apply_orientation, inv_ornt_aff
from scipy.spatial.transform import Rotation

from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.compiled import jit
from ravenry.shape import harmonics, mesh, topology
from ravenry.shape.decimation import coarsen
from ravenry.shape.spherical_map import area_distortion, map_to_sphere
from ravenry.shape.surface import boundary

__all__ = ["Fit", "fit_mask", "surface", "surface_faces"]

MIN_VOXELS = 8
MAX_MASK_BOX = 400**3
_MAPPED_VERTICES = 2000
_VERTICES_PER_HARMONIC = 6
_SMOOTHING_ROUNDS = 10
_MEASURED_POINTS = 3000
_FEWEST_RINGS = 48
_SUBDIVISIONS = 4


@dataclass(frozen=True)
class Fit:
    """`coefficients` ((degree + 1)², 3) give the surface in the mask's world millimetres."""

    coefficients: np.ndarray
    mean_distance_mm: float
    flipped_triangles: int
    repaired_voxels: int
    volume_mm3: float
    area_distortion: float


def fit_mask(mask: np.ndarray, affine: np.ndarray, degree: int = 15) -> Fit:
    """Repair a mask, map its surface to the sphere and expand it in harmonics.

    Raises UnusableScan, with the reason, for a mask that cannot be one solid.

    Parameters
    ----------
    mask : (x, y, z) boolean array
    affine : (4, 4) array
        Takes the mask's indices to world mm.
    degree : int
        The highest degree of the harmonics.

    Returns
    -------
    Fit
        The coefficients, ((degree + 1)², 3) in mm, and figures of the fit's quality.
    """
    mask, affine = _in_canonical_order(*_cropped(np.asarray(mask, bool), np.asarray(affine, float)))
    repair = topology.repair(mask, np.linalg.norm(affine[:3, :3], axis=0))
    affine = affine @ from_matvec(np.eye(3), repair.corner)
    outline = vertices, faces = boundary(repair.solid, affine)
    # Areas come from a smoothed surface: those of the voxels' steps depend on the head's pose.
    smooth = mesh.smoothed(vertices, faces, _SMOOTHING_ROUNDS)
    while len(vertices) > max(_MAPPED_VERTICES, _VERTICES_PER_HARMONIC * (degree + 1) ** 2):
        level = coarsen(smooth, faces)
        vertices, smooth, faces = vertices[level.kept], smooth[level.kept], level.faces
    points = map_to_sphere(smooth, faces)
    flipped = int(np.sum(~(mesh.cone_volumes(points, faces) > 0)))
    if flipped:
        raise UnusableScan(f"the surface could not be mapped to a sphere: {flipped} triangles flip")
    rings = max(_FEWEST_RINGS, degree * 4 // 3)
    samples = _sample(points, faces, vertices, harmonics.quadrature(rings)[0])
    coefficients = _on_ellipsoid_axes(harmonics.projection(rings, degree) @ samples)
    return Fit(
        coefficients,
        mean_distance_mm=_mean_distance(outline, (surface(coefficients), surface_faces())),
        flipped_triangles=flipped,
        repaired_voxels=repair.changed,
        volume_mm3=float(np.count_nonzero(repair.solid) * abs(np.linalg.det(affine[:3, :3]))),
        area_distortion=area_distortion(points, smooth, faces),
    )


def surface(coefficients: np.ndarray) -> np.ndarray:
    """The vertices of the surfaces that coefficients describe.

    Parameters
    ----------
    coefficients : (..., (degree + 1)², 3) array

    Returns
    -------
    (..., 2562, 3) array
        In mm. Once shapes are aligned, their vertices correspond.
    """
    return _surface_basis(harmonics.degree_of(coefficients)) @ coefficients


def surface_faces() -> np.ndarray:
    """(5120, 3): the triangles between the vertices of any `surface`."""
    return mesh.icosphere(_SUBDIVISIONS)[1]


@cache
def _surface_basis(degree: int) -> np.ndarray:
    return harmonics.basis(mesh.icosphere(_SUBDIVISIONS)[0], degree)


def _cropped(mask: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = np.count_nonzero(mask)
    if count == 0:
        raise UnusableScan("the mask is empty")
    if count < MIN_VOXELS:
        raise UnusableScan(f"a shape needs {MIN_VOXELS} voxels, and the mask has {count}")
    box = topology.bounds(mask, MAX_MASK_BOX)
    return mask[box], affine @ from_matvec(np.eye(3), [side.start for side in box])


def _in_canonical_order(mask: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order and flip the array's axes by the mask's moments, so the file's order has no effect."""
    moments = []
    for others in ((1, 2), (0, 2), (0, 1)):
        profile = mask.sum(others)
        offsets = np.arange(profile.size) - np.average(np.arange(profile.size), weights=profile)
        moments.append((profile @ offsets**2, profile @ offsets**3))
    spread, skew = np.transpose(moments)
    orientation = np.column_stack([np.argsort(np.argsort(spread)), np.where(skew < 0, -1, 1)])
    turned = np.ascontiguousarray(apply_orientation(mask, orientation))
    return turned, affine @ inv_ornt_aff(orientation, mask.shape)


def _sample(
    points: np.ndarray, faces: np.ndarray, vertices: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """The surface at each of the sphere's `nodes`, which are in ascending order of z."""
    corners = points[faces]
    sides = np.cross(corners[:, [1, 2, 0]], corners[:, [2, 0, 1]])
    # A spherical triangle bulges beyond its corners by at most this.
    bulge = ((corners - corners[:, [1, 2, 0]]) ** 2).sum(2).max(1) + 1e-9
    heights = corners[:, :, 2]
    first, last = np.searchsorted(nodes[:, 2], [heights.min(1) - bulge, heights.max(1) + bulge])
    face_of_node = np.full(len(nodes), -1)
    _locate(sides, first, last, nodes, face_of_node)
    weights = np.einsum("nci,ni->nc", sides[face_of_node], nodes)
    return np.einsum(
        "nc,nci->ni", weights / weights.sum(1, keepdims=True), vertices[faces[face_of_node]]
    )


@jit
def _locate(
    sides: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    nodes: np.ndarray,
    face_of_node: np.ndarray,
) -> None:
    """Find the spherical triangle that each node lies in. Face f tries nodes first[f]:last[f]."""
    for f in range(len(sides)):
        for n in range(first[f], last[f]):
            x, y, z = nodes[n, 0], nodes[n, 1], nodes[n, 2]
            least = math.inf
            for c in range(3):
                least = min(least, sides[f, c, 0] * x + sides[f, c, 1] * y + sides[f, c, 2] * z)
            if least > -1e-14:
                face_of_node[n] = f


def _on_ellipsoid_axes(coefficients: np.ndarray) -> np.ndarray:
    """Turn the sphere until its poles are the ends of the degree-1 ellipsoid, as in SPHARM-PDM."""
    cosine, sine, zonal = coefficients[[2, 3, 1]]
    axes = np.linalg.svd(np.stack([-cosine, -sine, zonal]))[0][:, ::-1]
    return harmonics.reparameterised(coefficients, Rotation.from_matrix(axes * np.linalg.det(axes)))


def _mean_distance(*meshes: tuple[np.ndarray, np.ndarray]) -> float:
    """The mean of both one-way means, each from one mesh's vertices to the other's faces."""
    one_way = []
    for (points, _), other in (meshes, meshes[::-1]):
        stride = math.ceil(len(points) / _MEASURED_POINTS)
        one_way.append(mesh.distances(points[::stride], *other).mean())
    return float(np.mean(one_way))
