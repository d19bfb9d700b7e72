"""Other programs' labels as our three tissues."""

import numpy as np

from ravenry.cohort.errors import UnusableScan
from ravenry.cohort.wording import listing

CSF, GM, WM = 1, 2, 3  # as FSL's FAST and ANTs' Atropos number them
FROM_BIDS = np.array([0, GM, WM, CSF])
# By FreeSurferColorLUT.txt. The brainstem is white matter, as in our template.
FREESURFER = {
    # Ventricles, CSF, vessels and choroid plexus.
    CSF: (4, 5, 14, 15, 24, 30, 31, 43, 44, 62, 63, 72),
    # Cortex, nuclei, ventral diencephalon, hypointensities in them, and aparc+aseg's parcels.
    GM: (
        *(3, 8, 9, 10, 11, 12, 13, 17, 18, 26, 27, 28),
        *(42, 47, 48, 49, 50, 51, 52, 53, 54, 58, 59, 60),
        *(80, 81, 82, *range(1000, 3000), *range(11100, 12200)),
    ),
    # With its lesions and hypointensities, the chiasm, the corpus callosum and wmparc's parcels.
    WM: (2, 7, 16, 25, 41, 46, 57, 77, 78, 79, 85, 192, *range(250, 256), *range(3000, 5003)),
}
UNDETERMINED = (0, 29, 61)
CEREBRAL_WHITE_MATTER = ({2, 41}, {5001, 5002})  # left and right, in an aseg and in a wmparc


def is_freesurfer(present: set[int]) -> bool:
    """Whether an image with these labels is an aseg, an aparc+aseg or a wmparc."""
    return any(sides <= present for sides in CEREBRAL_WHITE_MATTER)


def from_freesurfer(labels: np.ndarray, present: set[int], name: str) -> np.ndarray:
    """CSF, GM or WM for each voxel. `name` is the file's, for the message on unknown labels."""
    if unknown := present.difference(UNDETERMINED, *FREESURFER.values()):
        raise UnusableScan(
            f"{name} has labels that are no tissue of FreeSurfer's aseg: {listing(sorted(unknown))}"
        )
    table = np.zeros(max(map(max, FREESURFER.values())) + 1, np.int32)
    for tissue, members in FREESURFER.items():
        table[list(members)] = tissue
    return table[labels]


def in_our_order(labels: np.ndarray, t1: np.ndarray) -> np.ndarray:
    """Labels 1 to 3, in our order or in BIDS's, as ours. The T1 image's contrast tells which."""
    for tissues in (labels, FROM_BIDS[labels]):
        csf, gm, wm = (t1[tissues == tissue] for tissue in (CSF, GM, WM))
        brighter = gm.size and wm.size and gm.mean() < wm.mean()
        if brighter and (not csf.size or csf.mean() < gm.mean()):
            return tissues
    raise UnusableScan(
        "the tissue labels do not match the scan: 2 must be grey matter, between a darker 1 (CSF) "
        "and a brighter 3 (white matter), or they must be BIDS's 1 GM, 2 WM and 3 CSF"
    )
