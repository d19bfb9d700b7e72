"""RAVENS maps: each tissue's mass, carried to the template without loss.

After Davatzikos, Genc, Xu and Resnick, "Voxel-based morphometry using the RAVENS maps". A map is
the warped tissue times the Jacobian. Interpolation collects a little too much or too little from
each voxel of the scan; that is measured, and made good among the voxel's 26 neighbours. So mass is
kept in every region, without the stripes that come from pushing it.
"""

from collections.abc import Sequence

import numpy as np

from ravenry.imaging.compiled import in_parts, loop
from ravenry.imaging.filters import convolve
from ravenry.imaging.sampling import centres, interleave, single
from ravenry.imaging.trilinear import cell, moved, trilinear, within
from ravenry.imaging.volume import Grid, Volume, move
from ravenry.registration.transform import Warp

# A template voxel is split until its parts lie at most this many scan voxels apart.
LONGEST_STEP = 1.25
NEIGHBOURS = [np.ones(3) / 3] * 3


@loop(forceinline=True)
def _spread(cover: np.ndarray, x: float, y: float, z: float, amount: float) -> None:
    """The transpose of trilinear interpolation."""
    i, along_x = cell(x, cover.shape[0])
    j, along_y = cell(y, cover.shape[1])
    k, along_z = cell(z, cover.shape[2])
    for corner in range(8):
        p, q, r = corner >> 2, (corner >> 1) & 1, corner & 1
        weight = (along_x if p else 1 - along_x) * (along_y if q else 1 - along_y)
        cover[i + p, j + q, k + r] += amount * weight * (along_z if r else 1 - along_z)


@loop
def _visit(
    start: int,
    stop: int,
    to_nodes: np.ndarray,
    places: np.ndarray,
    splits: np.ndarray,
    cover: np.ndarray,
    shares: np.ndarray,
    maps: np.ndarray,
    collect: bool,
) -> None:
    """Walk over the parts of each template voxel, to add up `cover` or to collect `shares`."""
    half = np.float32(0.5)
    for i in range(start, stop):
        for j in range(maps.shape[2]):
            for k in range(maps.shape[3]):
                u, v, w = moved(to_nodes, np.float32(i), np.float32(j), np.float32(k))
                node = splits[
                    cell(u + half, splits.shape[0])[0],
                    cell(v + half, splits.shape[1])[0],
                    cell(w + half, splits.shape[2])[0],
                ]
                parts = np.float32(node[0] * node[1] * node[2])
                for a in range(node[0]):
                    along_x = np.float32(i + (a + half) / node[0] - half)
                    for b in range(node[1]):
                        along_y = np.float32(j + (b + half) / node[1] - half)
                        for c in range(node[2]):
                            along_z = np.float32(k + (c + half) / node[2] - half)
                            u, v, w = moved(to_nodes, along_x, along_y, along_z)
                            x, y, z, jacobian = trilinear(places, u, v, w)
                            if not within(cover, x, y, z):
                                continue
                            if collect:
                                share = trilinear(shares, x, y, z)
                                for tissue in range(len(maps)):
                                    maps[tissue, i, j, k] += share[tissue] * jacobian / parts
                            else:
                                _spread(cover, x, y, z, jacobian / parts)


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
    indices = move(np.linalg.inv(scan.affine), warp.positions().reshape(3, -1))
    indices = indices.reshape(3, *nodes.shape)
    places = interleave([*indices, np.maximum(warp.jacobian().data, 1e-3)])
    steps = [
        np.abs(np.gradient(indices, axis=axis + 1)).max(axis=0) * ratio
        for axis, ratio in enumerate(grid.spacing / nodes.spacing)
    ]
    splits = np.maximum(np.ceil(np.stack(steps, axis=-1) / LONGEST_STEP), 1).astype(np.int32)
    lattice = (single(np.linalg.solve(nodes.affine, grid.affine)), places, splits)

    cover = np.zeros(scan.shape, np.float32)
    maps = np.zeros((len(tissues), *grid.shape), np.float32)
    _visit(0, grid.shape[0], *lattice, cover, mass, maps, False)

    # Tissue that no template voxel reaches, as beyond the grid's box, goes to the nearest one.
    missed = (cover < 1e-3) & np.pad(sum(tissue.data for tissue in tissues) > 0, 1)
    nearest = np.rint(move(np.linalg.inv(grid.affine), inverse(centres(scan, missed)))).astype(int)
    flat = np.ravel_multi_index(tuple(nearest), grid.shape, mode="clip")
    for density, amounts in zip(maps, mass[missed].T, strict=False):
        np.add.at(density.reshape(-1), flat, amounts)

    mass[missed] = 0
    # With a symmetric filter, this factor makes the collected mass add up exactly.
    collected = convolve(mass * cover[..., None], NEIGHBOURS)
    np.divide(mass, collected, out=collected, where=collected > 0)
    mass *= convolve(collected, NEIGHBOURS)
    in_parts(_visit, grid.shape[0], *lattice, cover, mass, maps, True)
    return [Volume(density, grid.affine) for density in maps]
