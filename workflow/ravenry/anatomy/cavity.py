"""The cranial cavity, found from the skull so that it does not shrink with the brain.

The template has no skull. Rays leave the warped template's surface, and the scan is read along
them: cortex, then CSF, then the darker bone, then marrow or scalp.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from ravenry.imaging.filters import coarsen, erode, smooth
from ravenry.imaging.sampling import centres, resample, sample
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Grid, Volume, bounding_grid
from ravenry.registration.transform import Warp

RAYS_MM = 4.0  # the distance between rays
STEP_MM = 0.5
STEPS = np.arange(-6, 20 + STEP_MM, STEP_MM)  # the places on a ray, in mm from the brain's surface
DEEPEST_MM = -2.0  # the skull lies no further inside the warped template
NEIGHBOURS = 20  # the rays that are averaged, or whose median is taken
# The air around a head is dark too. So a place counts as brighter, by these amounts, for each mm
# of white matter's intensity that lies before it, and for each mm of its distance.
TISSUE_COST, DISTANCE_COST = 0.15, 0.004
BONE = 0.65  # bone begins where the intensity falls to this, times CSF
LEAST_DIP = 0.06  # or else this far above the darkest place
CLEAR_DIP = 0.15  # a place this much darker than CSF is certainly bone
# Cortex that touches the skull blurs into it, which moves the edge by this for each unit of
# intensity above CSF.
BLUR_MM = 1.2
SKULL_MM = 4.5  # the usual width of the vault's dark band, for where bone and CSF look alike
SCALP_WEIGHT = 0.3  # how far that guess is trusted, against a clear edge


def cavity_depth(head: Volume, csf: float, warp: Warp, template: Template) -> Volume:
    """The distance in mm inside the skull's inner surface, negative outside.

    `head` is free of bias, with white matter at 1 and CSF at `csf`. `warp` leads from the
    template to it.
    """
    surface, outward = _surface(template)
    distances, neighbours = KDTree(surface.T).query(surface.T, NEIGHBOURS)
    # The warp follows the brain, and bends beyond it. So only the rays' starts go through it.
    starts = warp(surface)
    directions = np.linalg.inv(warp.affine[:3, :3]).T @ outward
    directions /= np.linalg.norm(directions, axis=0)
    points = starts[..., None] + directions[..., None] * STEPS
    profiles = sample(head, points.reshape(3, -1)).reshape(-1, len(STEPS))

    def averaged(sigma: float) -> np.ndarray:
        weights = np.exp(-0.5 * (distances / sigma) ** 2)
        weights /= weights.sum(axis=1, keepdims=True)
        rows = np.arange(0, weights.size + 1, NEIGHBOURS)
        return csr_array((weights.ravel(), neighbours.ravel(), rows)) @ profiles

    edges, clear = _inner_table(averaged(2.0), csf)
    scalp = _scalp(averaged(3.0), csf, _is_vault(surface, outward))
    edges += (1 - clear) * np.fmax(scalp - SKULL_MM - edges, 0)
    trust = np.maximum(clear, SCALP_WEIGHT * np.isfinite(scalp))
    edges = trust * edges + (1 - trust) * _trend(edges, outward, trust)
    return _depth_inside(starts + directions * np.median(edges[neighbours], axis=1), directions)


def cavity_share(depth: Volume, brain: Volume, grid: Grid) -> Volume:
    """Each voxel's share in the cavity, on the part of `grid` that holds it.

    `brain` is the brain mask, on another part of `grid`.
    """
    near = centres(depth.grid, depth.data > -RAYS_MM)
    window = grid.window(grid.box_around(np.c_[near, brain.grid.corners()]))
    share = resample(depth, window, extend=True).data
    share /= float(grid.spacing.mean())
    np.clip(share + 0.5, 0, 1, out=share)
    # Only the mask's rim can be bone, even where the rays went wrong.
    share[brain.with_data(erode(brain.data, RAYS_MM, grid.spacing)).pasted_into(window).data] = 1
    return Volume(share, window.affine)


def _surface(template: Template) -> tuple[np.ndarray, np.ndarray]:
    """Points (3, rays) on the template brain's smoothed surface, and the normals there."""
    depth = smooth(coarsen(template.depth, RAYS_MM), RAYS_MM)
    near = np.abs(depth.data) < RAYS_MM / 2
    outward = -np.stack(np.gradient(depth.data))[:, near]
    outward /= np.linalg.norm(outward, axis=0)
    return centres(depth.grid, near) + outward * depth.data[near], outward


def _is_vault(surface: np.ndarray, outward: np.ndarray) -> np.ndarray:
    """Where scalp covers the skull. Under the brain lie air, the eyes and muscle."""
    _, forward, up = surface - surface.mean(axis=1, keepdims=True)
    return ((outward[2] > -0.2) & (up > 0)) | ((forward < -40) & (up > -25))


def _last_fall(profiles: np.ndarray, levels: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The place in mm where each profile last falls through its level, before an index."""
    indices, rays = np.arange(len(STEPS)), np.arange(len(profiles))
    above = (profiles > levels[:, None]) & (indices < before[:, None])
    last = np.where(above, indices, 0).max(axis=1)
    high, low = profiles[rays, last], profiles[rays, last + 1]
    return STEPS[last] + STEP_MM * np.clip((high - levels) / np.maximum(high - low, 1e-6), 0, 1)


def _inner_table(profiles: np.ndarray, csf: float) -> tuple[np.ndarray, np.ndarray]:
    """Where bone begins on each ray, in mm, and how clearly it differs from CSF, from 0 to 1."""
    rays = np.arange(len(profiles))
    crossed = STEP_MM * np.cumsum(np.maximum(profiles - csf, 0) * (STEPS >= 0), axis=1)
    cost = profiles + TISSUE_COST * crossed + DISTANCE_COST * STEPS
    darkest = np.where(STEPS < DEEPEST_MM, np.inf, cost).argmin(axis=1)
    floor = profiles[rays, darkest]
    # Beyond grey marrow, the outer table may be darker than the inner.
    bone = (profiles < BONE * csf) & (STEPS >= DEEPEST_MM)
    first = np.where(bone.any(axis=1), bone.argmax(axis=1), darkest)
    levels = np.where(first < darkest, BONE * csf, np.maximum(floor + LEAST_DIP, BONE * csf))
    edges = _last_fall(profiles, levels, np.minimum(first, darkest))
    inner = profiles[rays, np.searchsorted(STEPS, edges - 2.0)]
    return edges - BLUR_MM * (inner - csf), np.clip((csf - floor) / CLEAR_DIP, 0, 1)


def _scalp(profiles: np.ndarray, csf: float, vault: np.ndarray) -> np.ndarray:
    """Where the dark band ends in marrow or scalp, in mm. NaN off the vault, or without one."""
    bright = min(float(np.median(profiles[vault][:, STEPS > 3].max(axis=1))), 1)
    level = (csf + bright) / 2
    # A mm of scalp must be crossed, so that the thin dura is not taken for it.
    crossed = STEP_MM * np.cumsum(np.maximum(profiles - level, 0) * (STEPS > 2), axis=1)
    reached = crossed > bright - level
    rises = _last_fall(-profiles, np.full(len(profiles), -level), reached.argmax(axis=1))
    return np.where(vault & reached.any(axis=1), rises, np.nan)


def _trend(edges: np.ndarray, outward: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The edges if the cavity were the brain, evenly widened and shifted: a robust fit."""
    design, weights = np.vstack([np.ones(len(edges)), outward]).T, trust
    for _ in range(4):
        root = np.sqrt(weights)
        fitted = design @ np.linalg.lstsq(design * root[:, None], edges * root)[0]
        weights = trust / (1 + ((edges - fitted) / 2) ** 2)
    return fitted


def _depth_inside(points: np.ndarray, normals: np.ndarray) -> Volume:
    """The signed distance from a closed surface, given as points (3, n) and outward normals."""
    box = bounding_grid(points, RAYS_MM)
    grid = box.window(tuple(slice(-2, size + 2) for size in box.shape))
    voxels = centres(grid)
    _, nearest = KDTree(points.T).query(voxels.T, 3, eps=0.5)
    depth = np.einsum("ivn,ivn->v", points[:, nearest] - voxels[..., None], normals[:, nearest]) / 3
    return Volume(depth.reshape(grid.shape).astype(np.float32), grid.affine)
