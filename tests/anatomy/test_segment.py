import numpy as np
import pytest
from scipy.ndimage import affine_transform, distance_transform_edt

from ravenry.anatomy.cavity import cavity_share
from ravenry.anatomy.conform import conform
from ravenry.anatomy.segment import segment
from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.io import read_image, read_labels
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import centres, resample, resample_labels
from ravenry.imaging.volume import Grid, Volume, apply_affine
from ravenry.registration.affine import align, rotation
from ravenry.registration.rough import rough_warp

SIZE = 0.88
LEVELS = {"csf": 0.25, "gm": 0.65, "wm": 1.0}


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.fixture(scope="module")
def phantom(template):
    """A head with known fractions: the template's tissues, in a skull, a scalp and a long neck."""
    grid = template.grid.at(2.5).window((slice(-10, 74), slice(-10, 87), slice(-70, 77)))
    truth = {name: rebin(getattr(template, name), grid).data for name in LEVELS}
    brain = sum(LEVELS[name] * truth[name] for name in LEVELS)
    x, y, z = centres(grid).reshape(3, *grid.shape)
    outside = distance_transform_edt(brain < 0.1, 2.5)
    neck = (np.hypot(x, y + 20) < 60) & (z < -50) & (outside > 8)
    head = np.where(neck | ((outside > 8) & (outside < 15)), 0.9, brain)
    noisy = np.abs(head + np.random.default_rng(0).normal(0, 0.015, grid.shape))
    affine = np.diag([SIZE] * 3 + [1]) @ grid.affine
    return Volume(np.float32(noisy), affine), {k: Volume(v, affine) for k, v in truth.items()}


@pytest.fixture(scope="module")
def clean(phantom, template):
    return segment(conform(phantom[0]), template)


def litres(volume):
    return volume.data.sum() * volume.grid.voxel_volume / 1e6


def test_a_head_gives_its_true_pose_mask_and_tissues(phantom, clean, template):
    points = centres(template.grid, template.mask.data)[:, ::500]
    assert np.linalg.norm(apply_affine(clean.affine, points) - SIZE * points, axis=0).mean() < 1
    truth = {name: resample(volume, clean.gm.grid).data for name, volume in phantom[1].items()}
    assert dice(clean.mask.data, sum(truth.values()) > 0.5) > 0.93
    assert dice(clean.gm.data > 0.5, truth["gm"] > 0.5) > 0.93
    assert dice(clean.wm.data > 0.5, truth["wm"] > 0.5) > 0.93
    assert litres(clean.gm) == pytest.approx(litres(phantom[1]["gm"]), rel=0.05)
    assert not clean.stripped


def shaded(scan):
    x, y, z = centres(scan.grid).reshape(3, *scan.grid.shape)
    return scan.with_data(scan.data * np.exp(x / 200 + np.cos(y / 90) / 3 + z / 400))


def with_hot_voxels(scan):
    data = scan.data.copy()
    data.ravel()[np.random.default_rng(0).choice(data.size, 50)] = 1e6
    return scan.with_data(data)


def turned(scan):
    return resample(scan, scan.grid, rotation((15, 0, 30)))


HARDSHIPS = {
    "z-scored": (
        lambda scan: scan.with_data((scan.data - scan.data.mean()) / scan.data.std()),
        0.002,
    ),
    "lifted": (lambda scan: scan.with_data(1000 * scan.data + 2000), 0.002),
    "strong shading": (shaded, 0.02),
    "hot voxels": (with_hot_voxels, 0.005),
    "turned by 30 degrees": (turned, 0.06),
}


@pytest.mark.parametrize("name", HARDSHIPS)
def test_a_hardship_barely_changes_the_volumes(phantom, clean, template, name):
    change, tolerance = HARDSHIPS[name]
    result = segment(conform(change(phantom[0])), template)
    assert litres(result.gm) == pytest.approx(litres(clean.gm), rel=tolerance)
    assert litres(result.wm) == pytest.approx(litres(clean.wm), rel=tolerance)


def test_the_headers_pose_the_axis_order_and_the_scale_change_nothing(phantom, clean, template):
    pose = rotation((20, -10, 25))
    pose[:3, 3] = 200, -150, 90
    moved = Volume(phantom[0].data * np.float32(2**-20), pose @ phantom[0].affine)
    result = segment(conform(moved.reoriented(np.diag([-1, 1, -1, 1])[:, [2, 0, 1, 3]])), template)
    assert np.abs(result.gm.data - clean.gm.data).mean() < 1e-3
    np.testing.assert_allclose(result.affine, pose @ clean.affine, atol=0.02)


def test_a_stripped_brain_is_recognised_and_keeps_its_tissues(phantom, clean, template):
    scan, truth = phantom
    inside = sum(volume.data for volume in truth.values()) > 0.1
    result = segment(conform(scan.with_data(scan.data * inside)), template)
    assert result.stripped
    assert litres(result.gm) == pytest.approx(litres(clean.gm), rel=0.02)


@pytest.mark.parametrize("stripped", [False, True])
def test_negative_padding_is_no_offset(phantom, stripped):
    scan = phantom[0].with_data(phantom[0].data * ((phantom[1]["gm"].data > 0) | (not stripped)))
    inside = np.arange(scan.data.shape[2]) > 40
    padded, zeros = (scan.with_data(np.where(inside, scan.data, fill)) for fill in (-1, 0))
    np.testing.assert_array_equal(conform(padded).data, conform(zeros).data)


def test_a_floor_of_noise_is_no_offset(phantom):
    assert conform(phantom[0].with_data(np.hypot(phantom[0].data, 0.1))).data.min() > 0.09


def test_a_background_that_scaled_integers_left_just_above_zero_is_zero(phantom):
    stripped = phantom[0].with_data(phantom[0].data * (phantom[1]["gm"].data > 0))
    clean, lifted = conform(stripped), conform(stripped.with_data(stripped.data + np.float32(1e-5)))
    assert not lifted.data[stripped.data == 0].any()
    np.testing.assert_allclose(lifted.data, clean.data, atol=1e-3)


def test_zeros_that_pad_a_cut_off_head_count_as_the_images_edge_does(phantom, clean, template):
    scan, truth = phantom
    brain = sum(volume.data for volume in truth.values())
    top = np.flatnonzero(brain.any(axis=(0, 1)))[-1] - 8
    padded = scan.with_data(scan.data * (np.arange(scan.data.shape[2]) < top))
    assert clean.figures["out_of_view"] == 0
    for cut in (padded, scan.with_data(scan.data[..., :top])):
        found = segment(conform(cut), template).figures["out_of_view"]
        assert found == pytest.approx(brain[..., top:].sum() / brain.sum(), rel=0.35)


def test_the_noise_figure_is_the_noise_over_white_matter(phantom, template):
    scan = phantom[0]
    noisy = scan.with_data(scan.data + np.random.default_rng(1).normal(0, 0.1, scan.data.shape))
    assert segment(conform(noisy), template).figures["noise"] == pytest.approx(0.1, rel=0.15)


def test_large_ventricles_are_csf(phantom, template):
    scan, truth = phantom
    deep = rebin(template.depth, Grid(scan.data.shape, scan.affine / [[SIZE], [SIZE], [SIZE], [1]]))
    wide = distance_transform_edt((truth["csf"].data < 0.8) | (deep.data < 25), 2.2) < 7
    assert litres(scan.with_data(wide)) > 0.08
    changed = np.where(wide, LEVELS["csf"], scan.data)
    result = segment(conform(scan.with_data(changed)), template)
    inside = resample(scan.with_data(wide), result.gm.grid).data > 0.5
    assert result.mask.data[inside].all()
    assert (result.gm.data + result.wm.data)[inside].mean() < 0.1


def test_lost_grey_matter_stays_visible_despite_the_priors(phantom, clean, template):
    scan, truth = phantom
    region = np.linalg.norm(centres(scan.grid).T - [-40, -20, -10], axis=1) < 20
    lost = 0.3 * truth["gm"].data * region.reshape(scan.data.shape)
    # With white matter in the voxel too, one intensity cannot say which tissue was lost.
    lost *= truth["wm"].data < 0.1
    thinner = scan.with_data(scan.data - lost * (LEVELS["gm"] - LEVELS["csf"]))
    found = litres(clean.gm) - litres(segment(conform(thinner), template).gm)
    assert found > 0.7 * litres(scan.with_data(lost))


def as_t2(scan, truth):
    brain = sum(volume.data for volume in truth.values()) > 0.1
    return scan.with_data(np.where(brain, 1.35 - scan.data, 0.4 * scan.data))


def z_scored_in_a_mask(scan, truth):
    brain = sum(volume.data for volume in truth.values()) > 0.1
    return scan.with_data(brain * (scan.data - scan.data[brain].mean()) / scan.data[brain].std())


FAILURES = {
    "z-scoring": z_scored_in_a_mask,
    "orientation": lambda scan, _: Volume(scan.data, np.diag([1, 1, -1, 1]) @ scan.affine),
    "T2": as_t2,
    "empty": lambda scan, _: scan.with_data(0 * scan.data),
    "across": lambda scan, _: Volume(scan.data, np.diag([0.1, 0.1, 0.1, 1]) @ scan.affine),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_gross_failure_names_its_cause(phantom, template, cause):
    with pytest.raises(UnusableScan, match=cause):
        segment(conform(FAILURES[cause](*phantom)), template)


def test_real_tissues_agree_with_the_manual_ones(real_data, template):
    result = segment(conform(read_image(real_data / "oasis/1001_T1w.nii.gz")), template)
    manual = resample_labels(read_labels(real_data / "oasis/1001_tissues.nii.gz"), result.gm.grid)
    assert dice(result.gm.data > 0.5, manual.data == 2) > 0.84
    assert dice(result.wm.data > 0.5, manual.data == 3) > 0.91


def test_a_real_head_with_large_ventricles_keeps_no_skull_as_tissue(real_data, template):
    result = segment(conform(read_image(real_data / "ixi/IXI175_T1w.nii.gz")), template)
    labels = resample_labels(read_labels(real_data / "ixi/IXI175_dlmuse.nii.gz"), result.gm.grid)
    tissue = result.gm.data + result.wm.data
    assert dice(result.mask.data, labels.data > 0) > 0.96
    brain = ~np.isin(labels.data, (0, 1, 4, 11, 15, 46, 49, 50, 51, 52))
    assert dice(tissue > 0.5, brain) > 0.92
    assert tissue[labels.data == 0].sum() < 0.02 * tissue.sum()
    assert tissue[np.isin(labels.data, (51, 52))].mean() < 0.25


def test_the_priors_reach_the_edge_of_a_real_brain(real_data, template):
    scan = conform(read_image(real_data / "ixi/IXI033_T1w.nii.gz"))
    warp = rough_warp(scan, template, align(scan, template).affine)
    labels = resample_labels(read_labels(real_data / "ixi/IXI033_dlmuse.nii.gz"), scan.grid)
    depth = warp.inverse(scan.grid, 4.0).pull(template.depth, scan.grid, extend=True).data
    assert np.mean(depth[labels.data > 1] < -1) < 0.04


@pytest.mark.parametrize("name", ["highres", "thick_slices"])
def test_real_heads_of_fine_and_thick_voxels_have_usual_tissues(real_data, template, name):
    result = segment(conform(read_image(real_data / f"heads/{name}_T1w.nii.gz")), template)
    assert 1.1 < litres(result.mask) < 1.9
    assert 1.1 < litres(result.gm) / litres(result.wm) < 1.8
    assert result.figures["out_of_view"] < 0.01


def test_a_real_head_that_is_cut_off_is_measured_as_such(real_data, template):
    scan = read_image(real_data / "heads/lying_left_cut_off_T1w.nii.gz")
    assert 0.03 < segment(conform(scan), template).figures["out_of_view"] < 0.15


def cavity_litres(result, grid):
    return litres(cavity_share(result.cavity, result.mask, grid))


def test_the_cavity_stays_when_a_real_brain_shrinks_inside_it(real_data, template):
    scan = conform(read_image(real_data / "ixi/IXI013_T1w.nii.gz"))
    before = segment(scan, template)
    labels = resample_labels(read_labels(real_data / "ixi/IXI013_dlmuse.nii.gz"), scan.grid).data
    inside, centre = before.mask.pasted_into(scan.grid).data, np.argwhere(labels).mean(axis=0)
    brain, share = (
        affine_transform(np.float32(data), np.eye(3) / 0.96, centre - centre / 0.96, order=1)
        for data in (scan.data * inside, inside)
    )
    csf = np.percentile(scan.data[np.isin(labels, (51, 52))], 25)
    after = segment(
        scan.with_data(np.where(inside, brain + (1 - share) * csf, scan.data)), template
    )
    assert litres(after.gm) + litres(after.wm) < 0.92 * (litres(before.gm) + litres(before.wm))
    cavity = cavity_litres(before, scan.grid)
    assert cavity_litres(after, scan.grid) == pytest.approx(cavity, rel=0.015)
    assert cavity == pytest.approx(1.705, rel=0.1)  # FreeSurfer's estimate


def test_the_cavity_ends_at_the_bone_however_much_csf_lies_before_it(phantom, template):
    scan, truth = phantom
    outside = distance_transform_edt(sum(volume.data for volume in truth.values()) < 0.5, 2.5)
    head = np.where((outside > 0) & (outside < 5), LEVELS["csf"], scan.data)
    result = segment(conform(scan.with_data(head)), template)
    expected = litres(scan.with_data(outside < 5))
    assert cavity_litres(result, scan.grid) == pytest.approx(expected, rel=0.04)
    assert litres(result.mask) < 0.95 * expected


def test_lesions_count_as_white_matter_and_a_marked_one_may_lie_anywhere(phantom, template):
    scan = phantom[0]
    deep, cortical = (
        (np.linalg.norm(centres(scan.grid).T / SIZE - centre, axis=1) < 7).reshape(scan.grid.shape)
        for centre in ([26, -8, 32], [-50, -20, -10])
    )
    changed = scan.with_data(np.where(deep | cortical, LEVELS["gm"], scan.data))
    result = segment(conform(changed), template, lesions=cortical)
    gm, wm = (tissue.pasted_into(scan.grid).data for tissue in (result.gm, result.wm))
    assert gm[deep].mean() < 0.15 and wm[deep].mean() > 0.7
    assert not gm[cortical].any() and wm[cortical].mean() > 0.9
