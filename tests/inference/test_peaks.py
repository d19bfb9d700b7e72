import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import peak_local_max

from ravenry.inference.peaks import RegionNames, local_maxima


@pytest.mark.filterwarnings("ignore:.*peak_local_max. is deprecated")
@pytest.mark.parametrize("reach", [1, 2, 4])
@pytest.mark.parametrize("digits", [2, 12], ids=["plateaus", "smooth"])
def test_peaks_are_those_of_scikit_image(reach, digits):
    noise = np.random.default_rng(reach).standard_normal((30, 34, 26))
    heights = ndimage.gaussian_filter(noise, 2).round(digits)
    expected = peak_local_max(heights, reach, threshold_abs=0, exclude_border=False, num_peaks=30)
    assert len(expected) > 5
    np.testing.assert_array_equal(local_maxima(heights, reach, 30), expected)


def test_a_map_with_nothing_positive_has_no_peak():
    assert local_maxima(np.zeros((5, 5, 5)), 2, 30).shape == (0, 3)


def test_only_a_peak_of_csf_is_named_after_a_ventricle(atlas):
    names, in_the_ventricle = RegionNames(atlas), np.array([6.0, 10, 14])
    assert names(in_the_ventricle, True) == "Right Lateral Ventricle"
    assert names(in_the_ventricle, False).endswith("Right Caudate")
