import numpy as np
import pytest

from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.volume import Volume
from ravenry.registration.transform import Warp
from ravenry.registration.unfolding import LEAST_JACOBIAN, least_jacobian, unfold


def spike(height):
    field = np.zeros((9, 9, 9, 4), np.float32)
    field[4, 4, 4, 0] = height
    return field


def test_a_fold_between_nodes_is_found_although_central_differences_miss_it():
    assert Warp(np.eye(4), Volume(spike(1.25), np.eye(4))).jacobian().data.min() > 0
    assert least_jacobian(spike(1.25)).min() == pytest.approx(-0.25)


def test_a_linear_field_has_its_determinant_at_every_corner():
    matrix = np.random.default_rng(0).normal(0, 0.3, (3, 3))
    field = np.zeros((5, 6, 7, 4), np.float32)
    field[..., :3] = np.moveaxis(np.indices((5, 6, 7)), 0, -1) @ matrix.T
    inner = least_jacobian(field)[1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(inner, np.linalg.det(np.eye(3) + matrix), rtol=1e-4)


def test_a_fold_is_opened_and_not_smoothed_away():
    mended = unfold(spike(1.25))
    assert LEAST_JACOBIAN <= least_jacobian(mended).min() < 2 * LEAST_JACOBIAN
    assert mended[4, 4, 4, 0] > 0.85


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_unfolding_removes_every_fold_and_leaves_the_rest(seed, size):
    noise = smooth_voxels(np.random.default_rng(seed).normal(size=(10, 10, 10, 4)), 1)
    field = np.zeros((70, 24, 24, 4), np.float32)
    field[4:14, 7:17, 7:17] = size * noise / noise.std()
    field[60, 12, 12, 0] = 0.5
    assert least_jacobian(field).min() < 0
    mended = unfold(field)
    assert least_jacobian(mended).min() >= LEAST_JACOBIAN
    np.testing.assert_array_equal(mended[55:], field[55:])
