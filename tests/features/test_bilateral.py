from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from ravenry.features.bilateral import BilateralCells
from ravenry.features.space import FeatureSpace
from ravenry.features.store import FeatureStore
from ravenry.features.wavelets import WaveletBasis
from ravenry.imaging.filters import smooth_voxels
from ravenry.imaging.sampling import centres
from ravenry.imaging.volume import Grid, Volume
from ravenry.inference.design import Design
from ravenry.learning import metrics
from ravenry.learning.classifier import SearchGrid
from ravenry.learning.difference import difference_maps
from ravenry.learning.splits import Scheme
from ravenry.learning.validation import Procedure

# A box of 96 x 64 x 64 mm, whose midline is not at x = 0.
GRID = Grid((24, 16, 16), np.array([[4, 0, 0, 4], [0, 4, 0, 0], [0, 0, 4, 0], [0, 0, 0, 1.0]]))
BRAIN = Volume(np.ones(GRID.shape, np.float32), GRID.affine)
SPACE = FeatureSpace(GRID, WaveletBasis(BRAIN.data > 0, levels=2), BilateralCells.of(BRAIN))
LEFT = np.linalg.norm(centres(GRID).T - [24, 30, 30], axis=1).reshape(GRID.shape) < 14
Y = np.arange(60) % 2


def noise(rng):
    return 0.3 + 0.1 * np.stack([smooth_voxels(rng.normal(size=GRID.shape), 1) for _ in range(3)])


def features(maps):
    return SPACE.features(map(BRAIN.with_data, maps))


def procedure(effect, seed=0):
    rng = np.random.default_rng(seed)
    rows = np.stack([features(noise(rng) + y * np.multiply.outer([1, 0, 0], effect)) for y in Y])
    store = FeatureStore.of(rows, SPACE.coarse_count, SPACE.bilateral)
    return Procedure(store, SearchGrid((0,), (30.0,), (8.0,)), Scheme("folds", 5, 1, 3))


def scores(procedure, design):
    return procedure.out_of_fold(procedure.repeats(design, np.random.default_rng(0)))[0]


def test_cells_are_means_over_both_sides_and_then_shares():
    maps = noise(np.random.default_rng(0))
    cells = maps.reshape(3, 12, 2, 8, 2, 8, 2).mean(axis=(2, 4, 6))
    both = ((cells[:, :6] + cells[:, :5:-1]) / 2).reshape(3, -1)
    expected = np.hstack([both, both / both.sum(axis=0)])
    np.testing.assert_allclose(features(maps)[:, SPACE.basis.size :], expected, rtol=1e-5)
    np.testing.assert_allclose(SPACE.maps(features(maps)), maps, atol=1e-5)


def test_the_voxel_baseline_sees_only_the_maps():
    maps = np.stack([noise(np.random.default_rng(seed)) for seed in range(4)])
    store = FeatureStore.of(np.stack(list(map(features, maps))), 1, SPACE.bilateral)
    centred = (maps - maps.mean(axis=0)).reshape(4, -1)
    np.testing.assert_allclose(store.gram(), centred @ centred.T, atol=1e-3)


def test_weighting_by_relevance_finds_an_effect_that_equal_weights_drown():
    weighted, design = procedure(0.012 * (LEFT | LEFT[::-1])), Design.from_arrays(Y)
    cells = weighted.store.take(weighted.store.unranked)
    equal = replace(weighted, store=FeatureStore.of(cells[:, None]))
    found = [np.corrcoef(scores(each, design)[:, 0], Y)[0, 1] for each in (weighted, equal)]
    assert found[0] > found[1] + 0.05


def test_the_weighting_makes_nothing_of_noise():
    design = Design.from_arrays(Y)
    nulls = [procedure(0 * BRAIN.data, seed) for seed in range(6)]
    found = [metrics.main_figure(design, scores(each, design)) for each in nulls]
    assert np.mean(found) == pytest.approx(0.5, abs=0.07)


def test_the_weighting_never_reads_a_held_out_target():
    ours, design = procedure(0.02 * LEFT), Design.from_arrays(Y * 1.0, regression=True)
    ((_, splits),) = ours.repeats(design, np.random.default_rng(0))
    other = replace(design, y=np.where(splits[0].test, 7.0, design.y))
    before, after = (ours.out_of_fold([(each, splits[:1])]) for each in (design, other))
    np.testing.assert_array_equal(before, after)


def test_the_weighting_does_not_flatter_itself_in_the_inner_folds():
    ours = procedure(0 * BRAIN.data)
    _, (fit,) = ours.fit(Design.from_arrays(Y), np.random.default_rng(0))
    new = np.stack([features(noise(np.random.default_rng(100 + n))).ravel() for n in range(20)])
    assert np.abs(fit.svm.scores(new, None, None)).max() < 1.5


@pytest.mark.parametrize("corner", [(4, 4, 4), (5, 7, 6), (14, 6, 9)])
def test_a_few_wavelets_do_not_spill_a_change_beyond_its_place(corner):
    changed = np.zeros(GRID.shape, bool)
    changed[tuple(slice(start, start + 4) for start in corner)] = True
    people = [noise(np.random.default_rng(seed)) for seed in range(12)]
    rows = [features(maps * (1 - 0.2 * lost * changed)) for lost in (0, 1) for maps in people]
    store = FeatureStore.of(np.stack(rows), SPACE.coarse_count, SPACE.bilateral)
    design = Design.from_arrays(np.repeat([0, 1], 12), people=np.tile(np.arange(12), 2))
    ours = Procedure(store, SearchGrid((20,), (30.0,), (8.0,)), Scheme("folds", 4, 1, 3))
    (problem,), (fit,) = ours.fit(design, np.random.default_rng(0))
    energy = (difference_maps(SPACE, store, problem, fit) ** 2).sum(axis=0)
    assert changed.flat[energy.argmax()]
    assert energy[binary_dilation(changed, iterations=2)].sum() > 0.95 * energy.sum()


@pytest.mark.parametrize(("right", "expected"), [(0, 0), (1, 1)])
def test_the_difference_map_is_on_the_side_of_the_effect(right, expected):
    ours = procedure(-0.04 * (LEFT + right * LEFT[::-1]))
    (problem,), (fit,) = ours.fit(Design.from_arrays(Y), np.random.default_rng(0))
    grey = difference_maps(SPACE, ours.store, problem, fit)[0]
    assert -0.04 < grey[LEFT].mean() < -3 * grey[~LEFT & ~LEFT[::-1]].std()
    assert grey[LEFT[::-1]].mean() / grey[LEFT].mean() == pytest.approx(expected, abs=0.25)
