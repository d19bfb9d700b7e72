import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from ravenry.cohort.errors import UnusableScan
from ravenry.shape import harmonics, mesh
from ravenry.shape.formats import read_coef, write_coef
from ravenry.shape.spharm import fit_mask, surface, surface_faces
from ravenry.shape.spherical_map import area_distortion, map_to_sphere
from ravenry.shape.surface import boundary


def test_harmonics_are_orthonormal():
    points, weights = harmonics.quadrature(9)
    values = harmonics.basis(points, 8)
    np.testing.assert_allclose(values.T * weights @ values, np.eye(81), atol=1e-12)


def test_gradients_have_the_laplacians_eigenvalues():
    points, weights = harmonics.quadrature(8)
    south, east = harmonics.gradients(points, 6)
    degrees = harmonics.indices(6)[0]
    products = south.T * weights @ south + east.T * weights @ east
    np.testing.assert_allclose(products, np.diag(degrees * (degrees + 1)), atol=1e-10)


@pytest.mark.parametrize("turn", [[0, 0, 0], [0, 0, 1], [np.pi, 0, 0], [0.3, -2, 1]])
def test_turning_the_sphere_is_exact(turn):
    coefficients = np.random.default_rng(0).normal(size=(64, 3))
    points, rotation = mesh.icosphere(1)[0], Rotation.from_rotvec(turn)
    np.testing.assert_allclose(
        harmonics.basis(points, 7) @ harmonics.reparameterised(coefficients, rotation),
        harmonics.basis(rotation.apply(points), 7) @ coefficients,
        atol=1e-7,
    )


def test_distances_to_a_mesh():
    vertices, faces = np.array([[0, 0, 0], [2, 0, 0], [0, 2, 0.0]]), np.array([[0, 1, 2]] * 3)
    points = np.array([[0.5, 0.5, 3], [1, -4, 3], [5, -4, 0], [2, 2, 0]])
    np.testing.assert_allclose(mesh.distances(points, vertices, faces), [3, 5, 5, 2**0.5])


def test_the_map_covers_the_sphere_once_with_nearly_equal_areas(bean):
    mask, affine = bean()
    vertices, faces = boundary(mask, affine)
    points = map_to_sphere(vertices, faces)
    a, b, c = points[faces.T]
    spans = 6 * mesh.cone_volumes(points, faces)
    solid_angles = 2 * np.arctan2(spans, 1 + (a * b + b * c + c * a).sum(1))
    assert spans.min() > 0
    assert solid_angles.sum() == pytest.approx(4 * np.pi)
    assert area_distortion(points, vertices, faces) < 0.2


@pytest.mark.parametrize("spacing", [(1, 1, 1), (-0.4, 0.4, 0.4), (0.8, 0.8, 2.5)])
def test_an_ellipsoid_is_fitted_where_it_lies_in_the_world(spacing):
    radii, centre = np.array([7, 14, 10]), np.array([-30.3, 12.1, 55.7])
    shape = (36 / np.abs(spacing)).astype(int)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec([0.2, 0.4, -0.3]).as_matrix() * spacing
    affine[:3, 3] = centre - affine[:3, :3] @ (shape / 2)
    world = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    fit = fit_mask(np.linalg.norm((world - centre) / radii, axis=-1) < 1, affine)
    vertices = surface(fit.coefficients) - centre
    off = np.linalg.norm(vertices, axis=1) * (1 - 1 / np.linalg.norm(vertices / radii, axis=1))
    volume = 4 / 3 * np.pi * radii.prod()
    assert np.abs(off).mean() < 0.2 * np.abs(spacing).mean() + 0.05
    assert mesh.cone_volumes(vertices, surface_faces()).sum() == pytest.approx(volume, rel=0.04)
    assert fit.volume_mm3 == pytest.approx(volume, rel=0.02)
    assert (fit.flipped_triangles, fit.repaired_voxels) == (0, 0)
    poles = harmonics.basis(np.array([[0, 0, 1.0]]), 15) @ fit.coefficients - centre
    assert np.abs(poles[0]) == pytest.approx([0, 14, 0], abs=1.5)


def test_the_order_of_a_files_axes_has_no_effect(bean):
    mask, affine = bean()
    image = nib.Nifti1Image(mask.astype(np.uint8), affine).as_reoriented([[2, -1], [0, 1], [1, 1]])
    np.testing.assert_allclose(
        fit_mask(image.get_fdata() > 0, image.affine).coefficients,
        fit_mask(mask, affine).coefficients,
        atol=1e-4,
    )


def test_higher_degrees_fit_more_closely(bean):
    distances = [fit_mask(*bean(), degree).mean_distance_mm for degree in (1, 5, 15, 22)]
    assert distances == sorted(distances, reverse=True)


@pytest.mark.parametrize("shape", [(2, 2, 2), (1, 1, 60), (1, 20, 20)])
def test_tiny_and_thin_solids_are_fitted(shape):
    assert fit_mask(np.ones(shape, bool), np.eye(4)).mean_distance_mm < 0.3


def test_masks_outside_the_limits_are_refused():
    spread = np.zeros((401, 401, 401), bool)
    spread[0, 0, :10] = spread[-1, -1, -1] = True
    for mask, cause in [
        (np.zeros((5, 5, 5)), "empty"),
        (np.ones((1, 2, 2)), "needs 8 voxels"),
        (spread, "limit is 64,000,000"),
    ]:
        with pytest.raises(UnusableScan, match=cause):
            fit_mask(mask, np.eye(4))


def test_coef_files_use_spharm_pdms_basis(tmp_path):
    coefficients = np.random.default_rng(1).normal(size=(16, 3))
    write_coef(tmp_path / "shape.coef", coefficients)
    text = (tmp_path / "shape.coef").read_text()
    stored = np.array(text.replace("{", "").replace("}", "").split(",")[1:], float).reshape(-1, 3)
    polar, azimuth, waves = 1.0, 2.0, []
    for degree in range(4):
        values = sph_harm_y(degree, np.arange(degree + 1), polar, azimuth)
        waves += [values[0].real, *np.column_stack([values.real, values.imag])[1:].ravel()]
    point = Rotation.from_euler("ZY", [azimuth, polar]).apply([[0, 0, 1]])
    assert waves @ stored == pytest.approx(harmonics.basis(point, 3)[0] @ coefficients, abs=1e-5)
    (tmp_path / "cut.coef").write_text(text[:200])
    with pytest.raises(ValueError, match="not a whole"):
        read_coef(tmp_path / "cut.coef")


def test_a_file_from_spharm_pdm_is_written_back_unchanged(real_data, tmp_path):
    theirs = real_data / "spharm_pdm" / "example.coef"
    write_coef(tmp_path / "ours.coef", read_coef(theirs))
    assert (tmp_path / "ours.coef").read_text() == theirs.read_text()


def test_traced_hippocampi_are_fitted(real_data):
    images = map(nib.load, sorted((real_data / "hippocampi").glob("*.nii.gz"))[:10])
    fits = [fit_mask(image.get_fdata() > 0, image.affine) for image in images]
    assert max(fit.mean_distance_mm for fit in fits) < 0.3
    assert max(fit.area_distortion for fit in fits) < 0.25
    assert 0 < max(fit.repaired_voxels for fit in fits) < 10
