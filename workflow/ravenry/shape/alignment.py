"""Aligning a cohort's shapes, in space and on the sphere, so that their points correspond.

Each shape is turned in space and its sphere is turned under it until it is closest to the mean.
The search starts from all over the rotations, so flips are settled by the whole shape and not by
its degree-1 ellipsoid. `sliding` then refines the correspondence. No group label is used.

Here a "pose" is a rotation in space, and a "turn" one of the sphere. K is (degree + 1)².
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from ravenry.shape import harmonics, mesh
from ravenry.shape.procrustes import best_rotation
from ravenry.shape.sliding import refine_correspondence
from ravenry.shape.spharm import surface, surface_faces

__all__ = ["Alignment", "align", "rms_distance"]

DEGREE = 5  # poses are compared on the harmonics up to this degree
_CANDIDATES = 4
_DISTINCT_TRACE = 2.0  # of the rotation between two poses that are 60° apart
_SEARCHES = 2
_ROUNDS = 4
_STEPS = 12
_LONGEST_TURN = 0.3
# A pose unlike the others' in the scanner has to fit this much better, in squared distance.
_UNUSUAL_POSE = 1.15
# A shape is mirrored if its mirror image's squared distance from the mean is this share of its own.
_MIRROR_IMAGE = 0.5
# So many shapes are sorted into left and right, to find the mean of the commoner side.
_FEWEST_TO_SORT, _MOST_TO_SORT = 8, 40


@dataclass(frozen=True)
class Alignment:
    """`coefficients` (n, K, 3) are centred, on the axes that the scans have on average.

    `mirrored` marks shapes whose mirror image would fit the others much better.
    """

    coefficients: np.ndarray
    mirrored: np.ndarray

    @property
    def distances_from_mean(self) -> np.ndarray:
        """Each shape's root-mean-square distance from the mean, in mm."""
        return rms_distance(self.coefficients, self.coefficients.mean(0))


def rms_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between corresponding points of two surfaces, from their coefficients."""
    return np.sqrt(((first - second) ** 2).sum((-2, -1)) / (4 * np.pi))


def align(coefficients: np.ndarray, normalise_volume: bool = True) -> Alignment:
    """Align shapes so that their points correspond.

    Parameters
    ----------
    coefficients : (n, K, 3) array
        The `coefficients` of each shape's `spharm.fit_mask`, in mm.
    normalise_volume : bool
        Whether every shape is scaled to the mean volume. If not, each keeps its own size.

    Returns
    -------
    Alignment
        Its `coefficients` are (n, K, 3), in mm.
    """
    centred = np.array(coefficients, np.float64)
    centred[:, 0] = 0
    volumes = np.array([mesh.cone_volumes(surface(c), surface_faces()).sum() for c in centred])
    if not (volumes > 0).all():
        raise ValueError("A shape is inside out. To mirror one, mirror its mask and fit that.")
    scales = np.cbrt(volumes.mean() / volumes)[:, None, None]
    scaled = centred * scales
    shapes = harmonics.at_degree(scaled, DEGREE)
    mean = shapes[_most_typical(shapes)]
    for attempt in range(_ROUNDS):
        if attempt < _SEARCHES:
            turns = _search(shapes, mean)
        turns = _refined(shapes, turns, mean)
        posed, poses = _posed(shapes, turns, mean)
        usual_pose = Rotation.from_matrix(poses).mean().as_matrix()
        mean = posed.mean(0) @ usual_pose.T
    _, poses = _posed(shapes, turns, mean)
    whole = refine_correspondence(harmonics.reparameterised(scaled, turns) @ poses)
    return Alignment(whole if normalise_volume else whole / scales, _mirrored(shapes, mean))


def _most_typical(shapes: np.ndarray) -> int:
    """The index of the most central shape, by each degree's rotation-free singular values."""
    degrees = range(1, harmonics.degree_of(shapes) + 1)
    sizes = np.hstack([np.linalg.svdvals(shapes[:, d**2 : (d + 1) ** 2]) for d in degrees])
    return int(np.abs(sizes - np.median(sizes, axis=0)).sum(1).argmin())


def _mirror_images(shapes: np.ndarray) -> np.ndarray:
    # Through the centre, in space and on the sphere, so that the surface still faces outwards.
    degrees, _, _ = harmonics.indices(harmonics.degree_of(shapes))
    return -shapes * (-1.0) ** degrees[:, None]


def _posed_with_mirror_images(
    shapes: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The shapes and their mirror images, posed on `mean`, and their squared distances from it."""
    hands = (shapes, _mirror_images(shapes))
    posed = np.array([_posed(own, _search(own, mean), mean)[0] for own in hands])
    return posed, rms_distance(posed, mean) ** 2


def _mirrored(shapes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Which shapes would fit the mean much better as their mirror images."""
    if len(shapes) >= _FEWEST_TO_SORT:
        # The mean of as many left as right shapes is symmetric, and would fit both.
        some = shapes[np.unique(np.linspace(0, len(shapes) - 1, _MOST_TO_SORT).astype(int))]
        mean = some[_most_typical(some)]
        for _ in range(2):
            posed, squared = _posed_with_mirror_images(some, mean)
            hands = squared.argmin(axis=0)
            mean = posed[hands, np.arange(len(some))].mean(0)
        mean = _mirror_images(mean) if hands.mean() > 0.5 else mean
    own, mirrored = _posed_with_mirror_images(shapes, mean)[1]
    return mirrored < _MIRROR_IMAGE * own - 1e-6


def _posed(shapes: np.ndarray, turns: Rotation, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shapes after `turns` and then the poses that best fit `mean`, and those poses."""
    turned = harmonics.reparameterised(shapes, turns)
    poses = best_rotation(turned.mT @ mean)
    return turned @ poses, poses


@cache
def _starts() -> Rotation:
    """Turns of the sphere: its pole to 42 directions, with 8 spins about it."""
    x, y, z = mesh.icosphere(1)[0].T
    angles = np.broadcast_arrays(
        np.arctan2(y, x)[:, None], np.arccos(z)[:, None], np.arange(8) * np.pi / 4
    )
    return Rotation.from_euler("ZYZ", np.reshape(angles, (3, -1)).T)


def _search(shapes: np.ndarray, mean: np.ndarray) -> Rotation:
    """Each shape's best turn of the sphere, out of its best few distinct poses."""
    rows = np.arange(len(shapes))
    products = np.einsum(
        "nki,skj->nsij", shapes, harmonics.reparameterised(mean, _starts().inv()), optimize=True
    )
    poses = best_rotation(products)
    agreement = (products * poses).sum((-2, -1))
    candidates, costs = [], []
    for _ in range(_CANDIDATES):
        best = agreement.argmax(1)
        agreement[np.einsum("nsij,nij->ns", poses, poses[rows, best]) > _DISTINCT_TRACE] = -np.inf
        turns = _refined(shapes, _starts()[best], mean)
        posed, pose = _posed(shapes, turns, mean)
        unusual = np.trace(pose, axis1=1, axis2=2) < _DISTINCT_TRACE
        costs.append(rms_distance(posed, mean) ** 2 * np.where(unusual, _UNUSUAL_POSE, 1))
        candidates.append(turns.as_quat())
    return Rotation.from_quat(np.array(candidates)[np.argmin(costs, axis=0), rows])


def _refined(shapes: np.ndarray, turns: Rotation, mean: np.ndarray) -> Rotation:
    """Gauss-Newton on both rotations at once, since on a rounded shape each can mimic the other."""
    nudge = 1e-5
    nudges = Rotation.from_rotvec(nudge * np.eye(3))
    moved = np.concatenate([harmonics.reparameterised(mean, nudges), mean @ nudges.as_matrix()])
    jacobian = (moved - mean).reshape(6, -1) / nudge
    normal = jacobian @ jacobian.T
    solver = np.linalg.solve(normal + 1e-4 * normal.trace() * np.eye(6), jacobian)[:3]
    for _ in range(_STEPS):
        posed, _ = _posed(shapes, turns, mean)
        steps = (mean - posed).reshape(len(shapes), -1) @ solver.T
        steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True) / _LONGEST_TURN, 1)
        turns = turns * Rotation.from_rotvec(steps)
    return turns
