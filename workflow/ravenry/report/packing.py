"""Arrays as text, for the page's script to unpack."""

import base64
import gzip
from typing import Any

import numpy as np

from ravenry.imaging.volume import Volume

type Packed = dict[str, Any]


def pack(array: np.ndarray) -> Packed:
    content = gzip.compress(array.astype(array.dtype.newbyteorder("<")).tobytes(), 4, mtime=0)
    return {"type": array.dtype.name, "gzip": base64.b64encode(content).decode()}


def pack_volume(volume: Volume) -> Packed:
    """For a volume whose axes are the world's."""
    return {
        "array": pack(volume.data),
        "shape": volume.data.shape,
        "origin": volume.affine[:3, 3].tolist(),
        "spacing": volume.grid.spacing.tolist(),
    }
