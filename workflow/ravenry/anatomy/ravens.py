"""RAVENS maps: each tissue's mass, carried to the template without loss.

After Davatzikos, Genc, Xu and Resnick, "Voxel-based morphometry using the RAVENS maps". A map is
the warped tissue times the Jacobian. Interpolation collects a little too much or too little from
each voxel of the scan; that is measured, and made good among the voxel's 26 neighbours. So mass is
kept in every region, without the stripes that come from pushing it.
"""

from collections.abc import Sequence

import numpy as np

from ravenry.imaging.compiled import jit_no_alloc, parallel_for
from ravenry.imaging.filters import convolve
from ravenry.imaging.sampling import as_float32, centres, interleave
from ravenry.imaging.trilinear import affine_point, bracket, trilinear, within
from ravenry.imaging.volume import Grid, Volume, apply_affine
from ravenry.registration.transform import Warp

# A template voxel is split until its parts lie at most this many scan voxels apart.
LONGEST_STEP = 1.25
BOX_FILTER = [np.ones(3) / 3] * 3


@jit_no_alloc(forceinline=True)
def _splat(coverage: np.ndarray, x: float, y: float, z: float, amount: float) -> None:
    """Share `amount` among the eight voxels around a position, by trilinear weights."""
    i, along_x = bracket(x, coverage.shape[0])
    j, along_y = bracket(y, coverage.shape[1])
    k, along_z = bracket(z, coverage.shape[2])
    for corner in range(8):
        p, q, r = corner >> 2, (corner >> 1) & 1, corner & 1
        weight = (along_x if p else 1 - along_x) * (along_y if q else 1 - along_y)
        coverage[i + p, j + q, k + r] += amount * weight * (along_z if r else 1 - along_z)


@jit_no_alloc
def _traverse(
    start: int,
    stop: int,
    to_nodes: np.ndarray,
    positions: np.ndarray,
    subdivisions: np.ndarray,
    coverage: np.ndarray,
    shares: np.ndarray,
    maps: np.ndarray,
    collect: bool,
) -> None:
    """Follow each part of each template voxel through the warp into the scan.

    Without `collect`, add to `coverage` how much of each scan voxel the parts pick up. With it, add
    the tissue that they pick up from `shares` to `maps`.

    `to_nodes` takes template indices to indices of the warp's nodes. At each node, `positions` has
    the scan indices and the Jacobian, and `subdivisions` the number of parts along each axis.
    """
    half = np.float32(0.5)
    for i in range(start, stop):
        for j in range(maps.shape[2]):
            for k in range(maps.shape[3]):
                u, v, w = affine_point(to_nodes, np.float32(i), np.float32(j), np.float32(k))
                node = subdivisions[
                    bracket(u + half, subdivisions.shape[0])[0],
                    bracket(v + half, subdivisions.shape[1])[0],
                    bracket(w + half, subdivisions.shape[2])[0],
                ]
                parts = np.float32(node[0] * node[1] * node[2])
                for a in range(node[0]):
                    along_x = np.float32(i + (a + half) / node[0] - half)
                    for b in range(node[1]):
                        along_y = np.float32(j + (b + half) / node[1] - half)
                        for c in range(node[2]):
                            along_z = np.float32(k + (c + half) / node[2] - half)
                            u, v, w = affine_point(to_nodes, along_x, along_y, along_z)
                            x, y, z, jacobian = trilinear(positions, u, v, w)
                            if not within(coverage, x, y, z):
                                continue
                            if collect:
                                share = trilinear(shares, x, y, z)
                                for tissue in range(len(maps)):
                                    maps[tissue, i, j, k] += share[tissue] * jacobian / parts
                            else:
                                _splat(coverage, x, y, z, jacobian / parts)


def ravens_maps(tissues: Sequence[Volume], warp: Warp, inverse: Warp, grid: Grid) -> list[Volume]:
    """The densities on `grid` of up to four tissues, whose fractions share one grid.

    `warp` takes template points to scan points, affine included, and has nodes along the axes of
    `grid`. A map's sum times its voxel volume is the tissue's volume in the scan.
    """
    scan = tissues[0].grid
    scan = scan.window(tuple(slice(-1, size + 1) for size in scan.shape))
    mass = interleave([np.pad(tissue.data, 1) for tissue in tissues])
    mass *= scan.voxel_volume / grid.voxel_volume

    nodes = warp.field.grid
    indices = apply_affine(np.linalg.inv(scan.affine), warp.positions().reshape(3, -1))
    indices = indices.reshape(3, *nodes.shape)
    positions = interleave([*indices, np.maximum(warp.jacobian().data, 1e-3)])
    steps = [
        np.abs(np.gradient(indices, axis=axis + 1)).max(axis=0) * ratio
        for axis, ratio in enumerate(grid.spacing / nodes.spacing)
    ]
    subdivisions = np.maximum(np.ceil(np.stack(steps, axis=-1) / LONGEST_STEP), 1).astype(np.int32)
    lattice = (as_float32(np.linalg.solve(nodes.affine, grid.affine)), positions, subdivisions)

    coverage = np.zeros(scan.shape, np.float32)
    maps = np.zeros((len(tissues), *grid.shape), np.float32)
    _traverse(0, grid.shape[0], *lattice, coverage, mass, maps, False)

    # Tissue that no template voxel reaches, as beyond the grid's box, goes to the nearest one.
    missed = (coverage < 1e-3) & np.pad(sum(tissue.data for tissue in tissues) > 0, 1)
    nearest = np.rint(
        apply_affine(np.linalg.inv(grid.affine), inverse(centres(scan, missed)))
    ).astype(int)
    flat = np.ravel_multi_index(tuple(nearest), grid.shape, mode="clip")
    for density, amounts in zip(maps, mass[missed].T, strict=False):
        np.add.at(density.reshape(-1), flat, amounts)

    mass[missed] = 0
    # Rescale each voxel's mass by the ratio of true to collected mass around it. Because the filter
    # is symmetric, the mass that is then collected equals the true total exactly.
    collected = convolve(mass * coverage[..., None], BOX_FILTER)
    np.divide(mass, collected, out=collected, where=collected > 0)
    mass *= convolve(collected, BOX_FILTER)
    parallel_for(_traverse, grid.shape[0], *lattice, coverage, mass, maps, True)
    return [Volume(density, grid.affine) for density in maps]
