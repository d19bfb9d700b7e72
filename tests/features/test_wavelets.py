import numpy as np
import pywt

from ravenry.features.wavelets import WaveletBasis


def test_wavelets_equal_pywavelets_from_coarse_to_fine():
    image = np.random.default_rng(0).random((16, 24, 16))
    basis = WaveletBasis(np.ones(image.shape, bool), "db2", 2)
    expected = pywt.ravel_coeffs(pywt.wavedecn(image, "db2", "periodization", 2))[0]
    np.testing.assert_allclose(basis.forward(image), expected, atol=1e-5)
    assert [basis.coarser_than(level) for level in (0, 1, 2, 3)] == [6144, 768, 96, 96]
