import numpy as np

from ravenry.anatomy.lesions import islands
from ravenry.imaging.volume import Volume


def test_only_small_grey_patches_inside_white_matter_are_islands():
    gm, csf, nuclei = np.zeros((3, 40, 20, 20), np.float32)
    csf[:3] = gm[3:6] = 1
    gm[10:13, 8:11, 8:11] = 1
    gm[25:28, 8:11, 8:11] = nuclei[25:28, 8:11, 8:11] = 1
    found = islands(Volume(gm, np.eye(4)), 1 - gm - csf, nuclei)
    assert found[10:13, 8:11, 8:11].all() and not found[:8].any() and not found[16:].any()
