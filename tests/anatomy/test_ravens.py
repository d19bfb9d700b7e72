import numpy as np
import pytest

from ravenry.anatomy.ravens import ravens_maps
from ravenry.imaging.sampling import as_volume, centres
from ravenry.imaging.synthetic import Region, before_resizing, random_field
from ravenry.imaging.volume import Grid, Volume, apply_affine, bounding_grid
from ravenry.registration.affine import rotation
from ravenry.registration.transform import Warp, nodes_around

BOX = np.array([[-32.0, 32.0]] * 3)


def maps_of(tissues, warp, spacing):
    grid = bounding_grid(BOX, spacing)
    return ravens_maps(tissues, warp, warp.inverse(tissues[0].grid, 2.0), grid)


def mass(volume, where=True):
    return float(np.sum(volume.data * where, dtype=float) * volume.grid.voxel_volume)


def radii(grid):
    return np.linalg.norm(centres(grid), axis=0).reshape(grid.shape)


@pytest.mark.parametrize("spacing", [1.0, 2.0, 3.0])
@pytest.mark.parametrize("compression", [0.5, 2.0, 4.0])
def test_a_compressed_sphere_and_its_shell_each_keep_their_mass(spacing, compression):
    nodes = nodes_around(bounding_grid(BOX, 1.0), 1.0)
    points = centres(nodes)
    shift = before_resizing(points, [Region((0, 0, 0), 12.0, 1 / compression - 1)]) - points
    warp = Warp(np.eye(4), as_volume(np.vstack([shift, 0 * shift[:1]]), nodes))
    scan = bounding_grid(BOX, 1.0)
    sphere, shell = radii(scan) < 11, (radii(scan) > 24) & (radii(scan) < 27)
    (density,) = maps_of([Volume(np.float32(sphere | shell), scan.affine)], warp, spacing)

    inner = radii(density.grid) < 18.5
    assert mass(density, inner) == pytest.approx(sphere.sum(), rel=1e-3)
    assert mass(density, ~inner) == pytest.approx(shell.sum(), rel=1e-3)
    np.testing.assert_allclose(density.data[radii(density.grid) < 3], compression, rtol=0.06)


@pytest.mark.parametrize("seed", range(6))
def test_any_warp_keeps_each_tissues_mass_and_makes_none_negative(seed):
    rng = np.random.default_rng(seed)
    affine = rotation(tuple(rng.uniform(-30, 30, 3))) @ np.diag([*rng.uniform(0.75, 1.2, 3), 1])
    field = random_field(bounding_grid(BOX, 1.0), rng, 8.0)
    warp = Warp.after(affine, field.with_data(1.5 * field.data))
    # Thick and thin voxels, and tissue that reaches past the template's box.
    scan = bounding_grid(BOX * 1.1, 1.0).at(rng.uniform(0.8, 3, 3))
    tissues = [Volume(np.float32(rng.random(scan.shape) > 0.7), scan.affine) for _ in range(3)]
    for tissue, density in zip(tissues, maps_of(tissues, warp, rng.uniform(1, 3)), strict=True):
        assert mass(density) == pytest.approx(mass(tissue), rel=1e-4)
        assert density.data.min() >= 0


def test_the_affine_part_counts_and_leaves_no_stripes():
    affine = rotation((10, 20, 30)) @ np.diag([0.9, 0.8, 0.85, 1])
    nodes = nodes_around(bounding_grid(BOX, 1.0), 2.0)
    warp = Warp(affine, Volume(np.zeros((*nodes.shape, 4), np.float32), nodes.affine))
    scan = Grid((60, 60, 60), bounding_grid(BOX * 60 / 64, 1.0).affine)
    (density,) = maps_of([Volume(np.float32(radii(scan) < 22), scan.affine)], warp, 1.0)
    deep = np.linalg.norm(apply_affine(affine, centres(density.grid)), axis=0) < 18
    np.testing.assert_allclose(density.data.ravel()[deep], 0.9 * 0.8 * 0.85, rtol=0.02)
