import gzip

import nibabel as nib
import numpy as np
import pytest

from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.io import orientation_warning, read_image, read_labels, write_image
from ravenry.imaging.volume import Volume

DATA = np.random.default_rng(0).integers(0, 200, (9, 11, 13)).astype(np.float32)
AFFINE = np.array([[1.0, 0, 0, -4], [0, 1.5, 0, 7], [0, 0, 2, 30], [0, 0, 0, 1]])


def nifti(data=DATA, affine=AFFINE, qform=1, sform=1):
    image = nib.Nifti1Image(data, None)
    image.set_qform(affine, qform)
    image.set_sform(affine, sform)
    return image


def scaled():
    image = nifti((2 * DATA - 6).astype(np.int16))
    image.header.set_slope_inter(0.5, 3)
    return image


def in_metres():
    image = nifti(affine=np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    return image


FORMS = {
    "plain.nii": nifti,
    "zipped.nii.gz": nifti,
    "second.nii": lambda: nib.Nifti2Image(DATA, AFFINE),
    "freesurfer.mgz": lambda: nib.MGHImage(DATA, AFFINE),
    "fourth_axis.nii": lambda: nifti(DATA[..., None]),
    "qform_only.nii": lambda: nifti(sform=0),
    "sform_only.nii": lambda: nifti(qform=0),
    "big_endian.nii": lambda: nib.Nifti1Image(DATA, AFFINE, nib.Nifti1Header(endianness=">")),
    "psl.nii": lambda: nifti().as_reoriented([[2, -1], [0, -1], [1, 1]]),
    "scaled.nii": scaled,
    "metres.nii": in_metres,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_image(tmp_path, name):
    nib.save(FORMS[name](), tmp_path / name)
    image = read_image(tmp_path / name).reoriented()
    np.testing.assert_array_equal(image.data, DATA)
    np.testing.assert_allclose(image.affine, AFFINE, atol=1e-4)
    assert orientation_warning(tmp_path / name) is None


def test_voxels_that_are_not_finite_become_zero(tmp_path):
    data = DATA.copy()
    data[0, 0, :3] = np.nan, np.inf, -np.inf
    nib.save(nifti(data), tmp_path / "a.nii")
    assert read_image(tmp_path / "a.nii").data[0, 0, :4].tolist() == [0, 0, 0, DATA[0, 0, 3]]


def test_the_sform_wins_and_the_user_is_told(tmp_path):
    image = nifti()
    image.set_qform(np.diag([-1, 1.5, 2, 1]), 1)
    nib.save(image, tmp_path / "a.nii")
    np.testing.assert_allclose(read_image(tmp_path / "a.nii").affine, AFFINE)
    assert "sform was used" in orientation_warning(tmp_path / "a.nii")


def huge_header():
    header = nifti().header
    header.set_data_shape((3000, 3000, 3000))
    return header.binaryblock + bytes(100)


def flipped_bit():
    content = bytearray(gzip.compress(nifti().to_bytes(), compresslevel=0))
    content[2000] ^= 1
    return bytes(content)


FAULTS = [
    ("series.nii", lambda: nifti(np.stack([DATA, DATA], -1)).to_bytes(), "4-D series"),
    ("slice.nii", lambda: nifti(DATA[:, :, :1]).to_bytes(), "not a 3-D image"),
    ("lost.nii", lambda: nifti(qform=0, sform=0).to_bytes(), "left and right are unknown"),
    ("short.nii", lambda: nifti().to_bytes()[:-100], "cut off"),
    ("short.nii.gz", lambda: gzip.compress(nifti().to_bytes())[:-200], "cut off"),
    ("rotten.nii.gz", flipped_bit, "damaged"),
    ("empty.nii.gz", lambda: b"", "not a NIfTI"),
    ("text.nii", lambda: b"hello" * 200, "not a NIfTI"),
    ("pointer.nii.gz", lambda: b"/annex/objects/MD5E-s1--0.nii.gz\n", "datalad get"),
    ("huge.nii", huge_header, "over the limit"),
    ("wide.nii", lambda: nifti(affine=np.diag([500, 500, 500, 1])).to_bytes(), "voxel size"),
    ("complex.nii", lambda: nifti(DATA.astype(np.complex64)).to_bytes(), "complex"),
]


@pytest.mark.parametrize(("name", "content", "cause"), FAULTS, ids=[f[0] for f in FAULTS])
def test_each_fault_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content())
    with pytest.raises(UnusableScan, match=cause):
        read_image(tmp_path / name)


def test_a_missing_file_and_a_link_without_content_are_told_apart(tmp_path):
    (tmp_path / "link.nii").symlink_to(tmp_path / "gone.nii")
    with pytest.raises(UnusableScan, match="missing"):
        read_image(tmp_path / "gone.nii")
    with pytest.raises(UnusableScan, match="without content"):
        read_image(tmp_path / "link.nii")


def test_fractional_labels_are_refused(tmp_path):
    nib.save(nifti(DATA / 3), tmp_path / "a.nii")
    with pytest.raises(UnusableScan, match="fractional"):
        read_labels(tmp_path / "a.nii")


def test_written_steps_read_back_as_their_values(tmp_path):
    write_image(tmp_path / "a.nii.gz", Volume(DATA.astype(np.uint8), AFFINE), step=1 / 255)
    image = nib.load(tmp_path / "a.nii.gz")
    np.testing.assert_allclose(image.get_fdata(), DATA / 255, rtol=1e-6)
    np.testing.assert_allclose(image.get_qform(), AFFINE)


def test_a_header_and_image_pair_is_refused_since_only_one_file_is_tracked(tmp_path):
    nib.save(nib.Nifti1Pair(DATA, AFFINE), tmp_path / "a.img")
    with pytest.raises(UnusableScan, match="convert it"):
        read_image(tmp_path / "a.hdr")
