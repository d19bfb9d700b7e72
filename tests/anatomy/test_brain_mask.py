import numpy as np
import pytest

from ravenry.anatomy.brain_mask import brain_share, cortex_share, without_skull
from ravenry.anatomy.tissues import Intensities
from ravenry.imaging.volume import Volume

LEVELS = Intensities(csf=0.4, gm=0.8, spread=0.02)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("grey", [0.25, 0.5, 1.0])
def test_a_voxel_between_cortex_and_bone_gets_its_share_of_grey(axis, grey):
    mixed = grey * LEVELS.gm + (1 - grey) * LEVELS.csf / 2
    profile = np.float32([0, mixed, 0.8, 1, 0.8, 0.6, 0.4, 0.6, 0.8, mixed, 0])
    image = np.moveaxis(np.tile(profile, (3, 3, 1)), 2, axis)
    found = np.moveaxis(without_skull(image, LEVELS), axis, 2)[1, 1]
    np.testing.assert_allclose((found[[1, -2]] - 0.4) / 0.4, grey, atol=1e-6)
    np.testing.assert_array_equal(found[2:-2], profile[2:-2])


def test_tissue_beyond_the_templates_is_brain_only_beside_white_matter():
    prior, wm = np.zeros((2, 30, 5, 5), np.float32)
    prior[:12], wm[:11], wm[25] = 1, 1, 1
    share = brain_share(Volume(wm, np.eye(4)), prior)[:, 2, 2]
    assert (share[:14] == 1).all()
    assert not share[20:].any()


def test_a_sinus_beside_the_cortex_is_not_cortex_but_a_mixed_voxel_is():
    profile = np.float32([1, 0.8, 0.8, 0.6, 0.6, 0.6, 0.6, 0.4])
    image = Volume(np.tile(profile, (3, 3, 1)), np.diag([2.0, 2, 2, 1]))
    share = cortex_share(image, np.ones(image.grid.shape, bool), LEVELS)[1, 1]
    np.testing.assert_array_equal(share, [1, 1, 1, 1, 0, 0, 0, 0])
