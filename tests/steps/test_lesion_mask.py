import numpy as np
import pytest

from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.io import write_image
from ravenry.imaging.volume import Grid, Volume
from ravenry.steps.lesion_mask import given_lesions

GRID = Grid((30, 30, 30), np.diag([4.0, 4, 4, 1]))


def read(folder, data, affine=GRID.affine):
    write_image(folder / "lesions.nii.gz", Volume(np.float32(data), affine))
    return given_lesions({"lesion_mask": folder / "lesions.nii.gz"}, GRID)


@pytest.mark.parametrize("value", [1, 255, 0.9])
def test_a_mask_may_have_any_value_and_order_of_axes(tmp_path, value):
    mask = np.zeros(GRID.shape)
    mask[3:6, 10:14, 20:22] = value
    flipped = Volume(mask, GRID.affine).reoriented(np.diag([-1, 1, -1, 1]))
    np.testing.assert_array_equal(read(tmp_path, flipped.data, flipped.affine), mask > 0)


def test_an_empty_mask_is_none_and_a_wrong_one_is_refused(tmp_path):
    assert read(tmp_path, np.zeros(GRID.shape)) is None
    with pytest.raises(UnusableScan, match="must be 0 in sound tissue"):
        read(tmp_path, np.ones(GRID.shape))
    with pytest.raises(UnusableScan, match="does not lie on the scan"):
        read(tmp_path, np.ones((3, 3, 3)), GRID.window((slice(50, 53),) * 3).affine)
