"""Meshes as PLY and GIFTI, coefficients as SPHARM-PDM's .coef, and arrays."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.gifti import GiftiDataArray, GiftiImage

from ravenry.outputs.files import replacing
from ravenry.shape.harmonics import degree_of, indices
from ravenry.shape.results import gifti_surface, gifti_values

__all__ = ["read_coef", "write_arrays", "write_coef", "write_mesh", "write_ply"]


def write_mesh(path: Path, vertices: np.ndarray, faces: np.ndarray, **scalars: np.ndarray) -> None:
    """Write a mesh to the PLY file `path`, and beside it as GIFTI.

    GIFTI's viewers take the surface from one file, and the values at its vertices from another.
    """
    write_ply(path, vertices, faces, **scalars)
    points = _gifti_array(vertices.astype(np.float32), "pointset", GeometricType="Anatomical")
    triangles = _gifti_array(faces.astype(np.int32), "triangle", TopologicalType="Closed")
    _write_gifti(gifti_surface(path), [points, triangles])
    if scalars:
        arrays = [_gifti_array(v.astype(np.float32), "shape", Name=k) for k, v in scalars.items()]
        _write_gifti(gifti_values(path), arrays)


def _gifti_array(data: np.ndarray, intent: str, **metadata: str) -> GiftiDataArray:
    array = GiftiDataArray(data, intent, encoding="B64BIN", meta=metadata)
    if intent != "pointset":  # the format allows a coordinate system only there
        array.coordsys = None
    return array


def _write_gifti(path: Path, arrays: list[GiftiDataArray]) -> None:
    with replacing(path) as partial:
        partial.write_bytes(GiftiImage(darrays=arrays).to_bytes())


def write_ply(path: Path, vertices: np.ndarray, faces: np.ndarray, **scalars: np.ndarray) -> None:
    """Write a mesh in RAS millimetres, with any further values for each vertex."""
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment SPACE=RAS",  # without it, Slicer takes the mesh to be in LPS
        f"element vertex {len(vertices)}",
        *(f"property float {name}" for name in ("x", "y", "z", *scalars)),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    triangles = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    triangles["count"], triangles["corners"] = 3, faces
    table = np.column_stack([vertices, *scalars.values()]).astype("<f4")
    with replacing(path) as partial:
        partial.write_bytes("\n".join(header).encode() + table.tobytes() + triangles.tobytes())


def write_coef(path: Path, coefficients: np.ndarray) -> None:
    rows = (coefficients * _scale(coefficients)).tolist()
    body = ",\n".join(f"{{{x:f}, {y:f}, {z:f}}}" for x, y, z in rows)
    with replacing(path) as partial:
        partial.write_text(f"{{ {len(rows)},{body}}}", encoding="ascii")


def read_coef(path: Path | str) -> np.ndarray:
    """Read a SPHARM-PDM .coef file. Raises ValueError if it is incomplete.

    Parameters
    ----------
    path : Path or str

    Returns
    -------
    ((degree + 1)², 3) array
        Coefficients in mm, in the orthonormal basis of `harmonics`.
    """
    text = Path(path).read_text(encoding="utf-8-sig")
    numbers = np.array(re.findall(r"[^\s{},]+", text), np.float64)
    count = (numbers.size - 1) / 3
    if not count > 0 or numbers[0] != count or count**0.5 % 1:
        raise ValueError(f"{path} is not a whole .coef file")
    stored = numbers[1:].reshape(-1, 3)
    return stored / _scale(stored)


def _scale(coefficients: np.ndarray) -> np.ndarray:
    """SPHARM-PDM's cosines and sines lack the √2 that makes them orthonormal."""
    _, orders, _ = indices(degree_of(coefficients))
    return np.where(orders > 0, np.sqrt(2), 1)[:, None]


def write_arrays(path: Path, **arrays: Any) -> None:
    with replacing(path) as partial:
        np.savez(partial, **arrays)
