"""Reading images as labs have them, and writing NIfTI files."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.volume import Volume
from ravenry.outputs.files import replacing

MAX_VOXELS = 640**3
MAX_EXTENT_MM = 1000.0
TRAILING_BYTES = 1 << 24
MILLIMETRES_IN = {"meter": 1000.0, "micron": 0.001}
GIT_ANNEX_POINTER = b"/annex/objects/"


def read_image(path: Path) -> Volume:
    """A 3-D float32 image in the file's own axis order. Voxels that are not finite become 0."""
    with _explaining_errors(path):
        image, affine = _open(path)
        data = _voxels(image, path).reshape(image.shape[:3])
    finite = np.isfinite(data)
    return Volume(data if finite.all() else np.where(finite, data, np.float32(0)), affine)


def read_labels(path: Path) -> Volume:
    """A 3-D image of whole numbers, such as a mask or a segmentation."""
    image = read_image(path)
    rounded = np.rint(image.data)
    # Scaled integers miss whole numbers by a little.
    if np.abs(image.data - rounded).max() > 0.05:
        raise UnusableScan(f"{path.name} has fractional values, where labels are whole numbers")
    return image.with_data(rounded.astype(np.int32))


def orientation_warning(path: Path) -> str | None:
    """A note for the user where a readable file's two orientations disagree."""
    header = nib.load(path).header
    if not isinstance(header, nib.Nifti1Header) or not header["qform_code"] * header["sform_code"]:
        return None
    sform = header.get_sform()
    # A qform cannot hold shear, so it may lie a little off a good sform.
    tolerance = np.full((4, 4), 0.1 * np.abs(sform[:3, :3]).max())
    tolerance[:, 3] = 1.0
    if (np.abs(header.get_qform() - sform) <= tolerance).all():
        return None
    return f"the qform and sform of {path.name} disagree, and the sform was used"


def write_image(
    path: Path, volume: Volume, *, step: float | None = None, to_itk: np.ndarray | None = None
) -> None:
    """Write a .nii.gz file. With `step`, the stored integers stand for multiples of it.

    `to_itk`, from `itk.to_itk_world` of a scan, makes the file lie on that scan in ANTs too.
    """
    data = volume.data.view(np.uint8) if volume.data.dtype == bool else volume.data
    image = nib.Nifti1Image(data, volume.affine, dtype=data.dtype)
    if step is not None:
        image.header.set_slope_inter(step, 0)
    write_nifti(path, image, None if to_itk is None else to_itk @ volume.affine)


def write_nifti(path: Path, image: nib.Nifti1Image, qform: np.ndarray | None = None) -> None:
    image.header.set_xyzt_units("mm")
    image.set_qform(image.affine if qform is None else qform, code="aligned")
    with replacing(path) as partial:
        # ISA-L is several times faster than zlib. Without a date, equal maps are equal files.
        partial.write_bytes(igzip.compress(image.to_bytes(), compresslevel=2, mtime=0))


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read the image into an UnusableScan that says what is wrong."""
    no_content = f"{path.name} is a link without content: fetch it, as with `datalad get`"
    if not path.exists():
        raise UnusableScan(no_content if path.is_symlink() else f"the file is missing: {path}")
    if not path.is_file():
        raise UnusableScan(f"{path.name} is a folder, not an image")
    cut_off = f"{path.name} is cut off or damaged"
    try:
        yield
    except PermissionError:
        raise UnusableScan(f"no permission to read {path}") from None
    except (EOFError, zlib.error, isal_zlib.error) as error:  # type: ignore[misc]
        raise UnusableScan(f"{cut_off} ({error})") from error
    except OSError as error:
        # An error number means that the file system failed, and the file may be sound.
        if error.errno is not None:
            raise
        raise UnusableScan(f"{cut_off} ({str(error).splitlines()[0]})") from error
    except (ImageFileError, HeaderDataError, ValueError, KeyError, TypeError) as error:
        with path.open("rb") as file:
            if file.read(len(GIT_ANNEX_POINTER)) == GIT_ANNEX_POINTER:
                raise UnusableScan(no_content) from error
        raise UnusableScan(f"{path.name} is not a NIfTI or MGZ image, or is cut off") from error


def _voxels(image: Any, path: Path) -> np.ndarray:
    if not path.name.lower().endswith((".nii.gz", ".mgz")):
        return np.asarray(image.dataobj, dtype=np.float32)
    with igzip.open(path) as stream:
        data = np.asarray(type(image).from_stream(stream).dataobj, dtype=np.float32)
        # nibabel stops at the last voxel, short of the checksum that shows silent damage.
        stream.read(TRAILING_BYTES)
    return data


def _open(path: Path) -> tuple[Any, np.ndarray]:
    """The image and its affine in mm, after every check that needs only the header."""
    with path.open("rb"):  # nibabel reports a refusal as an unknown file type
        image: Any = nib.load(path, mmap=False)
    if not isinstance(image, nib.Nifti1Image | nib.MGHImage):
        raise UnusableScan(f"{path.name} is not a .nii, .nii.gz or .mgz file: convert it to one")
    shape = tuple(map(int, image.shape))
    size = " x ".join(map(str, shape))
    if math.prod(shape[3:]) > 1:
        raise UnusableScan(f"{path.name} is a 4-D series ({size}), not one 3-D image")
    if len(shape) < 3 or min(shape[:3]) < 2 or 0 in shape:
        raise UnusableScan(f"{path.name} is not a 3-D image ({size})")
    if math.prod(shape) > MAX_VOXELS:
        raise UnusableScan(f"{path.name} is too large: {size} voxels, over the limit of 640³")
    if image.get_data_dtype().kind not in "iuf":
        raise UnusableScan(f"{path.name} holds colours or complex numbers, not intensities")
    affine = np.array(image.affine, dtype=float)
    if isinstance(image, nib.Nifti1Image):
        if not image.header["qform_code"] and not image.header["sform_code"]:
            raise UnusableScan(
                f"{path.name} has neither qform nor sform set, so left and right are unknown"
            )
        affine[:3] *= MILLIMETRES_IN.get(image.header.get_xyzt_units()[0], 1.0)
    if not np.isfinite(affine).all() or np.linalg.cond(affine[:3, :3]) > 1e3:
        raise UnusableScan(f"{path.name} has an orientation matrix that cannot be inverted")
    extent = (np.linalg.norm(affine[:3, :3], axis=0) * shape[:3]).max()
    if extent > MAX_EXTENT_MM:
        raise UnusableScan(
            f"{path.name} is too large: {extent:.0f} mm across, over the limit of "
            f"{MAX_EXTENT_MM:.0f} mm; check its voxel size"
        )
    return image, affine
