"""Where ITK, and so ANTs, places an image's voxels. That is not always where we place them.

We read a NIfTI file's sform. ITK reads its qform, unless the sform has no shear and is marked as
the scanner's own. It also takes the voxel size from `pixdim`, whichever form it reads.
"""

from pathlib import Path

import nibabel as nib
import numpy as np

from ravenry.imaging.io import has_qform, millimetres_per_unit, read_header
from ravenry.imaging.volume import Grid

SCANNER = 1  # the NIfTI code of a form that gives the scanner's coordinates
MOST_SHEAR = 1e-4  # ITK's limit
SAME_MM = 0.01  # worlds that are this close at the image's corners differ only by rounding


def to_itk_world(path: Path, grid: Grid) -> np.ndarray:
    """The (4, 4) affine from our world to ITK's, both in RAS mm, for a file that we put on `grid`.

    For most files it is the identity.
    """
    header = read_header(path)
    if not isinstance(header, nib.Nifti1Header):
        return np.eye(4)
    form = header.get_sform() if _prefers_sform(header) else header.get_qform()
    form[:3, :3] = Grid(grid.shape, form).axes * header["pixdim"][1:4]
    form[:3] *= millimetres_per_unit(header)
    if np.abs(Grid(grid.shape, form).corners() - grid.corners()).max() < SAME_MM:
        return np.eye(4)
    return form @ np.linalg.inv(grid.affine)


def _prefers_sform(header: nib.Nifti1Header) -> bool:
    if not has_qform(header) or header["sform_code"] != SCANNER:
        return not has_qform(header)
    axes = header.get_sform()[:3, :3]
    axes /= np.linalg.norm(axes, axis=0)
    return bool(np.abs(axes @ axes.T - np.eye(3)).max() <= MOST_SHEAR)
