"""Closed triangle meshes: vertices (V, 3), and faces (F, 3) that run anticlockwise from outside."""

from functools import cache

import numpy as np
from scipy import sparse
from scipy.spatial import ConvexHull, cKDTree

# Taubin's pair of steps, which smooths without shrinking.
_SMOOTHING_STEPS = (0.63, -0.67)


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's outward normal times its area."""
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a) / 2


def face_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return np.linalg.norm(area_vectors(vertices, faces), axis=1)


def cone_volumes(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The signed volume between the origin and each face. Their sum is the mesh's volume."""
    return np.einsum("fi,fi->f", vertices[faces[:, 0]], area_vectors(vertices, faces)) / 3


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    normals = incidence(faces, len(vertices)) @ area_vectors(vertices, faces)
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def incidence(faces: np.ndarray, count: int) -> sparse.csr_array:
    """(V, F): one where a vertex is a corner of a face."""
    starts = np.arange(0, faces.size + 1, 3)
    return sparse.csc_array(
        (np.ones(faces.size), faces.ravel(), starts), (count, len(faces))
    ).tocsr()


def half_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and the end of every side of every face."""
    return faces.ravel(), faces[:, [1, 2, 0]].ravel()


def smoothed(vertices: np.ndarray, faces: np.ndarray, rounds: int) -> np.ndarray:
    start, end = half_edges(faces)
    neighbour_mean = sparse.csr_array((1 / np.bincount(start)[start], (start, end)))
    for step in _SMOOTHING_STEPS * rounds:
        vertices = vertices + step * (neighbour_mean @ vertices - vertices)
    return vertices


def distances(points: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each point's distance to a mesh, taken to the few faces with the nearest centres."""
    _, near = cKDTree(vertices[faces].mean(1)).query(points, 3)
    corners = vertices.T[:, faces.T[:, near.T]] - points.T[:, None, None]
    sides = np.roll(corners, -1, axis=1) - corners
    along = -(corners * sides).sum(0) / np.maximum((sides**2).sum(0), 1e-30)
    to_sides = ((corners + along.clip(0, 1) * sides) ** 2).sum(0).min(0)
    normal = np.cross(sides[:, 0], sides[:, 1], axis=0)
    above_face = ((np.cross(corners, sides, axis=0) * normal[:, None]).sum(0) > 0).all(0)
    to_plane = (corners[:, 0] * normal).sum(0) ** 2 / np.maximum((normal**2).sum(0), 1e-30)
    return np.sqrt(np.where(above_face, to_plane, to_sides).min(0))


@cache
def icosphere(subdivisions: int) -> tuple[np.ndarray, np.ndarray]:
    """The unit sphere, with 10·4ⁿ + 2 evenly spread vertices."""
    golden = (1 + 5**0.5) / 2
    rectangle = np.array([[0, a, b * golden] for a in (-1, 1) for b in (-1, 1)])
    points = np.concatenate([np.roll(rectangle, shift, axis=1) for shift in range(3)])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    faces = ConvexHull(points).simplices.astype(np.int64)
    faces = np.where(cone_volumes(points, faces)[:, None] > 0, faces, faces[:, ::-1])
    for _ in range(subdivisions):
        ends = np.sort(half_edges(faces), axis=0)
        edges, middles = np.unique(ends[0] * len(points) + ends[1], return_inverse=True)
        (a, b, c), (ab, bc, ca) = faces.T, middles.reshape(-1, 3).T + len(points)
        faces = np.hstack([[a, ab, ca], [b, bc, ab], [c, ca, bc], [ab, bc, ca]]).T.copy()
        points = np.concatenate([points, points[np.array(np.divmod(edges, len(points)))].sum(0)])
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points, faces
