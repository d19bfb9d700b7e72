import numpy as np
import pytest

from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.io import write_image
from ravenry.imaging.sampling import centres
from ravenry.imaging.volume import Grid, Volume
from ravenry.registration.affine import rotation
from ravenry.registration.transform import Warp, nodes_around, read_warp, write_warp

GRID = Grid((40, 44, 36), np.eye(4))


def smooth_noise(rng, shape, sigma, size):
    noise = smooth_voxels(np.pad(rng.standard_normal(shape), [(9, 9)] * 3 + [(0, 0)]), sigma)
    noise = noise[9:-9, 9:-9, 9:-9]
    return np.ascontiguousarray(noise * np.float32(size / noise.std()))


def random_warp(seed):
    rng = np.random.default_rng(seed)
    affine = rotation(tuple(rng.uniform(-30, 30, 3))) @ np.diag([*rng.uniform(0.8, 1.1, 3), 1])
    affine[:3, 3] = rng.uniform(-100, 100, 3)
    nodes = nodes_around(GRID, 2.0)
    return Warp.after(affine, Volume(smooth_noise(rng, (*nodes.shape, 4), 3, 1.2), nodes.affine))


@pytest.mark.parametrize("seed", range(4))
def test_the_inverse_undoes_the_warp(seed):
    warp = random_warp(seed)
    points = centres(GRID.window((slice(8, 30),) * 3))
    inverse = warp.inverse(Grid(GRID.shape, warp.affine), 1.0)
    assert np.linalg.norm(inverse(warp(points)) - points, axis=0).mean() < 0.02


def test_the_jacobian_of_an_affine_is_its_determinant():
    warp = random_warp(0)
    still = Warp(warp.affine, warp.field.with_data(0 * warp.field.data))
    np.testing.assert_allclose(still.jacobian().data, np.linalg.det(warp.affine), rtol=1e-3)


def test_ants_applies_a_stored_warp_and_its_inverse_as_we_do(ants_warped, tmp_path):
    warp = random_warp(1)
    rng = np.random.default_rng(0)
    near = Volume(smooth_noise(rng, (*GRID.shape, 1), 2, 1)[..., 0], GRID.affine)
    # The far image is oblique and left-handed, as scans often are.
    far_affine = warp.affine @ np.linalg.inv(
        np.diag([*np.linalg.norm(warp.affine[:3, :3], axis=0), 1])
    )
    far = Volume(near.data, far_affine).reoriented(np.diag([-1, 1, 1, 1]))
    for transform, source, target in ((warp, far, near), (warp.inverse(far.grid, 1.5), near, far)):
        for name, volume in (("source", source), ("target", target)):
            write_image(tmp_path / f"{name}.nii.gz", volume)
        write_warp(tmp_path / "warp.nii.gz", transform)
        theirs = ants_warped(*(tmp_path / f"{n}.nii.gz" for n in ("target", "source", "warp")))
        stored = read_warp(tmp_path / "warp.nii.gz").pull(source, target.grid).data
        assert stored.std() > 0.5
        assert np.percentile(np.abs(theirs - stored), 99.9) < 1e-3
        assert np.percentile(np.abs(transform.pull(source, target.grid).data - stored), 99) < 5e-3
