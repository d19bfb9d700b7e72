"""Shapes: the shape viewer's data, and stills of the discriminative deformation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from ravenry.report.brain_maps import Scale
from ravenry.report.charts import wrapped
from ravenry.report.figures import ON_SURFACE, PAGE, ramp
from ravenry.report.packing import pack
from ravenry.shape.mesh import vertex_normals

SOLID, WIRE = "#f0be6e", "#004678"
# Each view's rightward, upward and outward directions in RAS, and the marks on its four edges.
VIEWS = {
    "From above": (np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]), "PARL"),
    "From below": (np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), "PALR"),
    "From the left": (np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]]), "APIS"),
    "From the right": (np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]]), "PAIS"),
}


@dataclass(frozen=True)
class Deformed:
    """A surface before and after it is moved, (vertices, 3) in mm, and how far outwards."""

    label: str
    scale: Scale
    before: np.ndarray
    after: np.ndarray
    outward: np.ndarray


def mean_for_page(vertices: np.ndarray, faces: np.ndarray) -> dict[str, Any]:
    return _scene(faces, [vertices], "From above") | {"shapes": [{"before": _floats(vertices)}]}


def deformed_for_page(shapes: Sequence[Deformed], faces: np.ndarray) -> dict[str, Any]:
    packed = [
        {name: _floats(getattr(shape, name)) for name in ("before", "after", "outward")}
        | {"scale": shape.scale.for_page()}
        for shape in shapes
    ]
    scene = _scene(faces, [shape.before for shape in shapes], _facing_the_peak(shapes[0], faces))
    return scene | {"shapes": packed, "ramp": ramp(ON_SURFACE)}


def _floats(values: np.ndarray) -> dict[str, Any]:
    # In 256ths of a millimetre the low bytes are zeros, which compress.
    return pack((np.rint(values * 256) / 256).astype(np.float32))


def _scene(faces: np.ndarray, surfaces: list[np.ndarray], view: str) -> dict[str, Any]:
    return {
        "faces": pack(faces.astype(np.uint16)),
        "radius": max(float(np.linalg.norm(surface, axis=1).max()) for surface in surfaces),
        "view": VIEWS[view][0].tolist(),
    }


def _facing_the_peak(shape: Deformed, faces: np.ndarray) -> str:
    normal = vertex_normals(shape.before, faces)[np.abs(shape.outward).argmax()]
    return max(VIEWS, key=lambda view: VIEWS[view][0][2] @ normal)


def still(shapes: Sequence[Deformed], faces: np.ndarray) -> Figure:
    """The first shape's signed map from four sides, over the paper's overlay of the others."""
    mean, *examples = shapes
    figure = Figure((PAGE, 4.9 if examples else 2.7))
    side, height = PAGE / 4, figure.get_figheight()
    reach = 1.15 * max(float(np.abs(shape.before).max()) for shape in shapes)

    def panel(column: int, top: float, view: str, title: str) -> Axes:
        axes = figure.add_axes((column / 4, (height - top - side) / height, 1 / 4, side / height))
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
        axes.set_axis_off()
        axes.set_title(wrapped(title, 28), size=8, y=0.97)
        spots = ((0.05, 0.5), (0.95, 0.5), (0.5, 0.05), (0.5, 0.92))
        for spot, mark in zip(spots, VIEWS[view][1], strict=True):
            axes.text(*spot, mark, transform=axes.transAxes, ha="center", size=7, color="#55616c")
        return axes

    colours = ON_SURFACE(0.5 + mean.outward[faces].mean(axis=1) / (2 * mean.scale.limit))
    for column, (view, (turn, _)) in enumerate(VIEWS.items()):
        corners = (mean.before @ turn.T)[faces]
        _draw(panel(column, 0.25, view, view), corners, _lit(corners, colours))
    figure.axes[0].plot([-0.9 * reach, -0.9 * reach + 10], [-0.95 * reach] * 2, "k", lw=1)
    figure.axes[0].text(-0.9 * reach, -0.9 * reach, "10 mm", size=7)
    bar = figure.add_axes((0.35, (height - side - 0.45) / height, 0.3, 0.1 / height))
    mean.scale.draw(figure, bar, ON_SURFACE)
    view = _facing_the_peak(mean, faces)
    for column, shape in enumerate(examples[:4]):
        _overlay(panel(column, 3.15, view, shape.label), shape, faces, VIEWS[view][0])
    return figure


def _lit(corners: np.ndarray, colours: np.ndarray) -> np.ndarray:
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = normals[:, 2] / np.linalg.norm(normals, axis=1)
    return np.c_[(0.5 + 0.5 * np.abs(facing))[:, None] * colours[..., :3], facing > 0]


def _overlay(axes: Axes, shape: Deformed, faces: np.ndarray, turn: np.ndarray) -> None:
    """The moved shape is solid, and the original's mesh shows where it lies outside."""
    solid, mesh = (shape.after @ turn.T)[faces], (shape.before @ turn.T)[faces]
    fill = _lit(solid, np.array(to_rgba(SOLID)))
    outside = (shape.outward[faces].mean(axis=1) < 0) & (_lit(mesh, np.zeros(3))[:, 3] > 0)
    wire = np.tile(to_rgba(WIRE), (outside.sum(), 1))
    # The mesh is moved a little towards the viewer, so that the solid just beneath it is painted
    # first. A part of the solid that truly lies in front still hides it.
    lifted = mesh[outside] + [0, 0, 1.5]
    _draw(axes, np.r_[solid, lifted], np.r_[fill, 0 * wire], np.r_[fill, wire])


def _draw(
    axes: Axes, corners: np.ndarray, fill: np.ndarray, edges: np.ndarray | None = None
) -> None:
    """Paint the triangles from the farthest to the nearest."""
    edges = fill if edges is None else edges
    order = np.argsort(corners[:, :, 2].mean(axis=1))
    order = order[edges[order, 3] > 0]
    triangles: Any = corners[order, :, :2]
    axes.add_collection(
        PolyCollection(triangles, fc=fill[order], ec=edges[order], lw=0.2, rasterized=True)
    )
