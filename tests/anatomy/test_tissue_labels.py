from itertools import permutations

import numpy as np
import pytest

from ravenry.anatomy.tissue_labels import from_freesurfer, in_our_order
from ravenry.cohort.errors import UnusableScan

T1 = np.array([0, 0.2, 0.6, 1.0])  # background, CSF, GM and WM


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_only_our_order_and_bids_are_read(order):
    labels = np.array([0, *order])
    if order in ((1, 2, 3), (3, 1, 2)):
        assert in_our_order(labels, T1).tolist() == [0, 1, 2, 3]
    else:
        with pytest.raises(UnusableScan, match="do not match the scan"):
            in_our_order(labels, T1)


def test_freesurfers_structures_go_to_their_tissues():
    csf, gm, wm = [4, 43, 15, 24, 63], [3, 42, 8, 17, 53, 49, 1035, 12175], [2, 46, 16, 77, 251]
    labels = [0, *csf, *gm, *wm]
    found = from_freesurfer(np.array(labels), set(labels), "aseg.mgz")
    assert found.tolist() == [0] + [1] * len(csf) + [2] * len(gm) + [3] * len(wm)
    with pytest.raises(UnusableScan, match="no tissue of FreeSurfer's aseg: 165"):
        from_freesurfer(np.array([2, 41, 165]), {2, 41, 165}, "head.mgz")
