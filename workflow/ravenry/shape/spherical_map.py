"""A one-to-one, nearly equal-area map from a closed surface to the unit sphere.

The mesh is coarsened to a tetrahedron, which maps to the sphere plainly, and its vertices are put
back in rounds, each where it turns no triangle over. After each round the map is relaxed under an
energy that is infinite for a flat triangle, so none can ever flip. The coarse-to-fine scheme is
that of Praun and Hoppe, "Spherical parametrization and remeshing" (2003).
"""

import numpy as np

from ravenry.shape.decimation import Level, coarsen
from ravenry.shape.distortion import relax
from ravenry.shape.mesh import cone_volumes, face_areas

_TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 3**0.5
_ROUND_ITERATIONS = 20
_FINAL_ITERATIONS = 800


def map_to_sphere(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """A unit vector for each vertex of a mesh with the topology of a sphere."""
    rounds = []
    while len(vertices) > 4:
        level = coarsen(vertices, faces)
        rounds.append((vertices, faces, level))
        vertices, faces = vertices[level.kept], level.faces
    points = _TETRAHEDRON * np.sign(cone_volumes(_TETRAHEDRON, faces)[0])
    while rounds:
        vertices, faces, level = rounds.pop()
        points = _split_vertices(points, faces, level)
        relax(points, vertices, faces, _ROUND_ITERATIONS if rounds else _FINAL_ITERATIONS)
    return points


def _split_vertices(coarse: np.ndarray, faces: np.ndarray, level: Level) -> np.ndarray:
    """Undo one round of coarsening on the sphere.

    Each vertex that was removed starts at its parent, and moves out into the wedge where its two
    new faces open.
    """
    points = coarse[level.parent]
    corner = np.argwhere(~level.kept[faces])
    own, after, before = faces[corner[:, :1], (corner[:, 1:] + np.arange(3)) % 3].T
    owner = np.unique(own, return_inverse=True)[1]
    # A face stays the right way up while its new vertex has a positive product with this.
    inward = np.cross(points[after], points[before])
    inward /= np.linalg.norm(inward, axis=1, keepdims=True)
    opening = (level.parent[after] == level.parent[own]) | (
        level.parent[before] == level.parent[own]
    )
    direction = np.zeros((owner.max() + 1, 3))
    np.add.at(direction, owner[opening], inward[opening])
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    approach = -(inward * direction[owner]).sum(1)
    clearance = (inward * points[own]).sum(1)
    room = np.ones(len(direction))
    closing = approach > 0
    np.minimum.at(room, owner[closing], clearance[closing] / approach[closing])
    moved = points[~level.kept] + 0.45 * room[:, None] * direction
    points[~level.kept] = moved / np.linalg.norm(moved, axis=1, keepdims=True)
    return points


def area_distortion(points: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> float:
    """The SD over the surface of the log of the area ratio: zero for an equal-area map."""
    areas = face_areas(vertices, faces) + 1e-12
    log_ratio = np.log(face_areas(points, faces) / areas)
    return float(np.sqrt(np.cov(log_ratio, aweights=areas, ddof=0)))
