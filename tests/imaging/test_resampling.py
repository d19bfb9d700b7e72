import numpy as np
import pytest
from scipy import ndimage

from ravenry.imaging.filters import coarsen, convolve, denoise, dilate, erode, smooth
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import centres, interleave, resample, sample, sample_labels
from ravenry.imaging.synthetic import Region, before_resizing
from ravenry.imaging.volume import Volume, apply_affine


def random_volume(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3] += rng.normal(0, 0.2, (3, 4))
    return rng, Volume(rng.random(rng.integers(6, 15, 3), np.float32), affine)


@pytest.mark.parametrize("seed", range(5))
def test_sampling_agrees_with_scipy(seed):
    rng, volume = random_volume(seed)
    indices = rng.uniform(-2, 16, (3, 500))
    points = apply_affine(volume.affine, indices).astype(np.float32)
    inside = ((indices > -0.5) & (indices < np.array(volume.data.shape)[:, None] - 0.5)).all(0)
    expected = ndimage.map_coordinates(volume.data, indices, order=1, mode="nearest")
    np.testing.assert_allclose(sample(volume, points, extend=True), expected, atol=1e-4)
    np.testing.assert_allclose(sample(volume, points), expected * inside, atol=1e-4)
    stack = volume.with_data(interleave([volume.data, -volume.data]))
    np.testing.assert_allclose(sample(stack, points)[1], -expected * inside, atol=1e-4)
    labels = (volume.data * 50).astype(int)
    nearest = ndimage.map_coordinates(labels, indices, order=0, mode="nearest")
    np.testing.assert_array_equal(sample_labels(volume.with_data(labels), points), nearest * inside)


def test_points_that_are_not_finite_read_no_foreign_memory():
    _, volume = random_volume(0)
    points = np.array([[np.nan, np.inf, -np.inf, 1e30]] * 3, np.float32)
    assert not sample_labels(volume.with_data(np.ones((5, 5, 5), int)), points).any()
    assert not np.nan_to_num(sample(volume, points)).any()


@pytest.mark.parametrize("seed", range(5))
def test_rebinning_keeps_mass_at_any_voxel_size(seed):
    rng, volume = random_volume(seed)
    grid = volume.grid.at(rng.uniform(0.6, 3.5))
    result = rebin(volume, grid)
    mass = volume.data.sum() * volume.grid.voxel_volume
    assert result.data.sum() * grid.voxel_volume == pytest.approx(mass, rel=1e-3)
    as_in_nifti = volume.with_data(np.asfortranarray(volume.data))
    np.testing.assert_allclose(rebin(as_in_nifti, grid).data, result.data, atol=1e-6)


def test_rebinning_by_two_gives_block_means():
    data = np.random.default_rng(0).random((4, 6, 8), np.float32)
    volume = Volume(data, np.eye(4))
    expected = data.reshape(2, 2, 3, 2, 4, 2).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(rebin(volume, volume.grid.at(2)).data, expected, atol=1e-6)


def test_cropping_and_reordering_leave_voxels_where_they_are():
    _, volume = random_volume(1)
    part = volume.crop((slice(1, 5), slice(2, 6), slice(0, 4)))
    turned = part.reoriented(np.array([[0, 0, -1, 0], [1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]))
    np.testing.assert_allclose(resample(volume, turned.grid).data, turned.data, atol=1e-4)
    np.testing.assert_array_equal(part.pasted_into(volume.grid).data[1:5, 2:6, :4], part.data)


def test_convolution_agrees_with_scipy():
    rng = np.random.default_rng(0)
    data, taps = rng.random((7, 8, 9, 4), np.float32), [rng.random(n) for n in (3, 9, 5)]
    expected = data
    for axis, each in enumerate(taps):
        expected = ndimage.correlate1d(expected, each, axis, mode="nearest")
    np.testing.assert_allclose(convolve(data, taps), expected, rtol=1e-5)


@pytest.mark.parametrize("sigma", [0.4, 1.0, 3.0])
def test_smoothing_spreads_a_point_by_sigma_in_mm(sigma):
    point = Volume(np.pad(np.ones((1, 1, 1), np.float32), 12), np.diag([1, 1.5, 2, 1]))
    offsets = centres(point.grid) - np.array([[12], [18], [24]])
    np.testing.assert_allclose(np.sqrt(offsets**2 @ smooth(point, sigma).data.ravel()), sigma, 0.05)


def test_morphology_agrees_with_the_distance_transform():
    mask, spacing = np.random.default_rng(0).random((20, 21, 22)) > 0.997, np.array([1, 1.3, 2])
    distance = ndimage.distance_transform_edt(~mask, spacing)
    clear = np.abs(distance - 4.5) > 0.05
    np.testing.assert_array_equal(dilate(mask, 4.5, spacing)[clear], distance[clear] < 4.5)
    np.testing.assert_array_equal(erode(~mask, 4.5, spacing)[clear], distance[clear] > 4.5)


def test_denoising_removes_noise_and_keeps_an_edge():
    step = np.zeros((20, 20, 20))
    step[10:] = 1
    noisy = step + np.random.default_rng(0).normal(0, 0.05, step.shape)
    error = denoise(noisy, 0.2) - step
    assert error.std() < 0.03
    assert np.abs(error.mean(axis=(1, 2))).max() < 0.01


@pytest.mark.parametrize("change", [-0.3, 0.15])
def test_a_resized_ball_changes_by_its_share(change):
    distance = np.linalg.norm(np.indices((60,) * 3) - 30, axis=0)
    ball = Volume(np.clip(9.5 - distance, 0, 1), np.eye(4))
    resized = sample(ball, before_resizing(centres(ball.grid), [Region((30, 30, 30), 11, change)]))
    assert resized.sum() / ball.data.sum() == pytest.approx(1 + change, abs=0.01)


@pytest.mark.parametrize(("own", "wanted"), [(0.75, 1), (1.5, 2), (3, 4), (1, 2)])
def test_a_rounded_header_does_not_change_how_a_scan_is_coarsened(own, wanted):
    affines = [np.diag([own + error] * 3 + [1]) for error in (-1e-3, 1e-3)]
    spacings = [coarsen(Volume(np.ones((9, 9, 9)), a), wanted).grid.spacing for a in affines]
    np.testing.assert_allclose(*spacings, atol=3e-3)
