import nibabel as nib
import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ravenry.shape import harmonics, mesh
from ravenry.shape.alignment import align, rms_distance
from ravenry.shape.procrustes import best_rotation
from ravenry.shape.spharm import fit_mask, surface, surface_faces


def volume(coefficients):
    return mesh.cone_volumes(surface(coefficients), surface_faces()).sum()


@pytest.fixture(scope="module")
def cohort(bean):
    return np.array([fit_mask(*bean(seed)).coefficients for seed in range(6)])


def test_any_pose_and_any_flip_of_the_sphere_are_undone(cohort):
    flips = Rotation.from_rotvec(np.pi * np.eye(3))
    turns = Rotation.concatenate([flips, Rotation.random(3, random_state=0)])
    moved = (
        harmonics.reparameterised(cohort, turns) @ Rotation.random(6, random_state=1).as_matrix()
    )
    moved[:, 0] += 100
    alignment = align(np.concatenate([cohort, 1.3 * moved]))
    assert rms_distance(*np.split(alignment.coefficients, 2)).max() < 0.03
    assert not alignment.mirrored.any()


def test_a_mask_drawn_in_another_pose_aligns_with_the_first(bean):
    turns = [None, *Rotation.random(3, random_state=2)]
    fits = [fit_mask(*bean(spacing=1.0, turn=turn)).coefficients for turn in turns]
    first, *others = align(np.array(fits)).coefficients
    assert rms_distance(np.array(others), first).max() < 0.3


def test_alignment_moves_points_along_the_surface_only(cohort):
    before = surface(cohort[0])
    points = surface(align(cohort, normalise_volume=False).coefficients[0]) + before.mean(0)
    for _ in range(30):
        nearest = before[cKDTree(before).query(points)[1]]
        centred = points - points.mean(0)
        points = centred @ best_rotation(centred.T @ nearest) + nearest.mean(0)
    assert mesh.distances(points, before, surface_faces()).mean() < 0.08


def test_volumes_are_made_equal_or_kept(cohort):
    sized = cohort * np.linspace(0.8, 1.3, len(cohort))[:, None, None]
    volumes = [volume(shape) for shape in sized]
    equal, kept = align(sized).coefficients, align(sized, normalise_volume=False).coefficients
    np.testing.assert_allclose([volume(shape) for shape in equal], np.mean(volumes), rtol=0.005)
    np.testing.assert_allclose([volume(shape) for shape in kept], volumes, rtol=0.005)


def test_the_order_of_the_cohort_has_no_effect(cohort):
    forwards, backwards = align(cohort).coefficients, align(cohort[::-1]).coefficients
    assert rms_distance(forwards, backwards[::-1]).max() < 1e-3


def test_a_mirror_image_is_noticed(cohort, bean):
    mask, affine = bean(9)
    other_side = fit_mask(mask[::-1], affine).coefficients
    assert align(np.array([*cohort, other_side])).mirrored.tolist() == [False] * 6 + [True]


@pytest.mark.parametrize("count", [0, 3, 5, 6])
def test_the_fewer_side_is_noticed_however_many_it_has(bean, count):
    drawn = [bean(seed) for seed in range(12)]
    masks = [(mask[::-1] if n < count else mask, affine) for n, (mask, affine) in enumerate(drawn)]
    found = align(np.array([fit_mask(*each, 8).coefficients for each in masks])).mirrored
    expected = np.arange(12) < count
    assert (found == expected).all() or (count == 6 and (found != expected).all())


def test_a_shape_that_is_inside_out_is_refused(cohort):
    with pytest.raises(ValueError, match="inside out"):
        align(np.array([*cohort, cohort[0] * [-1, 1, 1]]))


def test_shapes_that_are_the_same_both_ways_keep_the_scanners_pose():
    rng = np.random.default_rng(3)
    points, _ = harmonics.quadrature(8)
    shapes = harmonics.projection(8, 5) @ (points * [5, 8, 15]) + rng.normal(0, 0.2, (20, 36, 3))
    alignment = align(shapes)
    assert np.mean(rms_distance(alignment.coefficients, shapes) < 1) > 0.7
    assert not alignment.mirrored.any()


@pytest.mark.parametrize("degree", [2, 9])
def test_one_shape_stays_as_it_is(bean, degree):
    shape = fit_mask(*bean(), degree).coefficients
    shape[0] = 0
    assert rms_distance(align(shape[None]).coefficients, shape) < 1e-3


def test_rescans_are_nearest_to_their_first_scans(real_data):
    names = ["1003", "1004", "1005", "1000", "1006", "1008", "1116", "1023", "1024", "1025"]
    images = [nib.load(real_data / "oasis" / f"{name}_labels.nii.gz") for name in names]
    labels = [np.asarray(image.dataobj) for image in images]
    squared = 0
    for label in (47, 48):
        fits = [fit_mask(data == label, images[0].affine).coefficients for data in labels]
        shapes = harmonics.at_degree(align(np.array(fits)).coefficients, 5)
        squared += rms_distance(shapes[-3:, None], shapes[:-3]) ** 2
    assert squared.argmin(1).tolist() == [0, 1, 2]
