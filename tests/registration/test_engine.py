import numpy as np
from scipy import ndimage

from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.sampling import centres, interleave, sample
from ravenry.imaging.synthetic import random_field
from ravenry.imaging.volume import Grid, Volume
from ravenry.registration import hammer
from ravenry.registration.attributes import (
    MOMENT_SIGMA,
    Anatomy,
    distinctiveness,
    edge_types,
    moment_invariants,
)
from ravenry.registration.forces import VARIANCE_FLOOR, Forces
from ravenry.registration.transform import Warp
from ravenry.registration.unfolding import least_jacobian


def test_the_correlation_force_is_the_gradient_of_the_correlation():
    rng = np.random.default_rng(0)
    shape, voxel = (24, 24, 24), (12, 11, 13)
    fixed = 3 * smooth_voxels(rng.random(shape), 1)
    moving = fixed + 2 * smooth_voxels(rng.random(shape), 1)

    def correlation(image):
        def mean(values):
            return ndimage.uniform_filter(values.astype(float), 5)

        covariance = mean(fixed * image) - mean(fixed) * mean(image) + VARIANCE_FLOOR
        variances = [mean(x**2) - mean(x) ** 2 + VARIANCE_FLOOR for x in (np.float64(fixed), image)]
        return np.sum(covariance * np.abs(covariance) / variances[0] / variances[1])

    nudge = np.zeros(shape)
    nudge[voxel] = 1e-4
    slope = (correlation(moving + nudge) - correlation(moving - nudge)) / 2e-4
    forces = Forces(fixed[None], [interleave([moving])], np.ones(1), np.ones(shape), fixed > 0, 1)
    force = np.empty((*shape, 4), np.float32)
    forces(np.zeros_like(force), force)
    expected = slope * np.array([axis[voxel] for axis in np.gradient(moving)])
    np.testing.assert_allclose(force[voxel][:3], expected, rtol=0.02)


def test_moment_invariants_of_a_sheet_are_the_analytic_ones_at_any_tilt():
    offsets = np.indices((15, 15, 15)) - 7

    def at_centre(tissue):
        return np.array([invariant[7, 7, 7] for invariant in moment_invariants(tissue)])

    along = [np.tensordot(axis, offsets, 1) for axis in ([1, 0, 0], np.array([2, 1, 2]) / 3)]
    sheets = [at_centre(np.exp(-(x**2) / 2)) for x in along]
    # A Gaussian sheet in a Gaussian window: its moments are m along it, and m / widening across.
    widening = 1 + MOMENT_SIGMA**2
    m = widening**-0.5
    expected = [m, m * (2 + 1 / widening) / 3, m**2 * (1 + 2 / widening) / 3, m**3 / widening]
    np.testing.assert_allclose(sheets, [expected] * 2, rtol=0.07)
    np.testing.assert_allclose(at_centre(np.ones((15, 15, 15))), 1, rtol=1e-4)


def test_the_tip_of_a_gyrus_is_more_distinctive_than_a_flat_edge():
    wm = np.zeros((30, 30, 30), np.float32)
    wm[:10] = wm[:22, 14:17] = 1
    anatomy = Anatomy(Grid(wm.shape, np.eye(4)), wm, 1 - wm, wm, 0 * wm)
    cortex, outer, ventricles = edge_types(anatomy)
    assert cortex[10, 3, 15] > 0.3
    assert not outer.any() and not ventricles.any()
    distinct = distinctiveness(anatomy)
    assert distinct[22, 15, 15] > 1.3 * distinct[10, 3, 15] > 0 == distinct[3, 3, 15]


def test_a_known_warp_is_recovered_without_folds(template):
    grid = template.grid.at(2.0)
    field = random_field(grid, np.random.default_rng(0), 14.0)
    truth = Warp(np.eye(4), field.with_data(2.0 * field.data))
    layers = [Volume(layer, grid.affine) for layer in Anatomy.of(template).on(grid).layers]
    moving = Anatomy(grid, *(truth.pull(layer, grid).data for layer in layers))
    displacement = hammer.register(moving, template, 1.0)

    points = centres(template.grid, template.depth.data > 3)[:, ::50]
    before = np.linalg.norm(truth(points) - points, axis=0).mean()
    found = points + sample(displacement, points)[:3]
    assert before > 2.5
    assert np.linalg.norm(truth(found) - points, axis=0).mean() < before / 3
    assert least_jacobian(displacement.data / 2).min() > 0


def test_a_masked_lesion_does_not_pull_the_warp(template):
    grid = template.grid.at(4.0)
    sound = Anatomy.of(template).on(grid)
    ball = (np.linalg.norm(centres(grid).T - [35, -20, 30], axis=1) < 20).reshape(grid.shape)
    fluid = np.float32([0.3, 0, 0, 1])
    ill = Anatomy(grid, *map(np.where, [ball] * 4, fluid, sound.layers, strict=True))
    usual = hammer.register(sound, template, 1.0)

    def error(**lesions):
        found = hammer.register(ill, template, 1.0, **lesions)
        moved = sample(found.with_data(found.data - usual.data), centres(grid, ball))
        return np.linalg.norm(moved, axis=0).mean()

    assert error(lesions=Volume(np.float32(ball), grid.affine)) < min(1, error() / 3)
