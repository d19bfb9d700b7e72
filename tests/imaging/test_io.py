import gzip

import nibabel as nib
import numpy as np
import pytest

from ravenry.cohort.errors import UnusableScan
from ravenry.cohort.image_files import is_analyze
from ravenry.imaging.io import orientation_warning, read_image, read_labels, write_image
from ravenry.imaging.itk import to_itk_world
from ravenry.imaging.volume import Volume
from ravenry.pipeline.fingerprints import FileHashes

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


def odd_units():
    image = nifti()
    image.header["xyzt_units"] = 130
    return image


def long_quaternion(length, sform=0):
    """Half a turn about z, whose quaternion is (0, 0, 1)."""
    image = nifti().as_reoriented([[0, -1], [1, -1], [2, 1]])
    image.set_qform(image.affine, 1)
    image.set_sform(image.affine, sform)
    content = bytearray(image.to_bytes())
    content[256:268] = np.float32([0, 0, length]).tobytes()
    return bytes(content)


def without_ras():
    content = bytearray(nib.MGHImage(DATA, AFFINE).to_bytes())
    content[28:30] = bytes(2)
    return gzip.compress(content)


FORMS = {
    "odd_units.nii": odd_units,
    "pair.hdr": lambda: nib.Nifti1Pair(DATA, AFFINE),
    "PAIR.IMG": lambda: nib.Nifti1Pair(DATA, AFFINE),
    "pair.img.gz": lambda: nib.Nifti2Pair(DATA, AFFINE),
    "plain.mgh": lambda: nib.MGHImage(DATA, AFFINE),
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
    ("lost.mgz", without_ras, "goodRASFlag is 0.*left and right are unknown"),
    ("no_turn.nii", lambda: long_quaternion(1.5), "valid qform"),
    ("alone.hdr", lambda: nifti().header.binaryblock, "missing: .*alone.img"),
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


@pytest.mark.parametrize("length, sform", [(1.00001, 0), (1.00001, 1), (1.5, 1)])
def test_a_quaternion_that_is_too_long_does_not_cost_the_scan(tmp_path, length, sform):
    (path := tmp_path / "a.nii").write_bytes(long_quaternion(length, sform))
    image = read_image(path)
    np.testing.assert_array_equal(image.reoriented().data, DATA)
    np.testing.assert_allclose(image.reoriented().affine, AFFINE, atol=1e-4)
    np.testing.assert_array_equal(to_itk_world(path, image.grid), np.eye(4))
    assert bool(orientation_warning(path)) == (length == 1.5)


def test_an_analyze_file_is_radiological_unless_spm_says_otherwise(tmp_path):
    nib.save(nib.AnalyzeImage(DATA, AFFINE), path := tmp_path / "a.img")
    np.testing.assert_array_equal(read_image(path).reoriented().data, DATA[::-1])
    assert is_analyze(path) and "radiological" in orientation_warning(path)
    nib.save(nib.Spm2AnalyzeImage(DATA, AFFINE), path)
    np.testing.assert_allclose(read_image(path).affine, AFFINE)
    assert ".mat" in orientation_warning(path)
    nib.save(nib.Nifti1Pair(DATA, AFFINE), tmp_path / "b.img")
    assert not is_analyze(tmp_path / "b.img")


@pytest.mark.parametrize("named", ["a.hdr", "a.img"])
def test_the_hash_of_a_pair_follows_both_files(tmp_path, named):
    hashes = set()
    for data, affine in ((DATA, AFFINE), (DATA + 1, AFFINE), (DATA, np.eye(4))):
        nib.save(nib.Nifti1Pair(data, affine), tmp_path / "a.img")
        hashes.add(FileHashes(tmp_path).of(tmp_path / named))
    assert len(hashes) == 3
