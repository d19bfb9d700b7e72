"""One structure's part of the page: its fits, its tests and its deformation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ravenry.report import charts, surfaces, tables
from ravenry.report import phrases as say
from ravenry.report.brain_maps import Scale
from ravenry.report.claims import Claim, about_shape, shape_group
from ravenry.report.figures import Gallery, Saved
from ravenry.report.results import ShapeTest, Structure
from ravenry.report.surfaces import Deformed
from ravenry.report.tables import Column, Table
from ravenry.shape import results as names
from ravenry.shape.mesh import vertex_normals


@dataclass(frozen=True)
class Viewer:
    labels: list[str]
    data: dict[str, Any]
    stills: list[Saved]


@dataclass(frozen=True)
class Comparison:
    test: ShapeTest
    found: bool
    null: Saved
    p_values: Table
    volumes: Table
    split_tests: Table | None
    viewer: Viewer | None
    left_out: Table


@dataclass(frozen=True)
class ShapeSection:
    """`mean` is shown where no comparison has a shape to turn."""

    structure: Structure
    comparisons: list[tuple[str, Claim, Comparison | None]]
    mean: Viewer | None
    fits: Table


def build(structure: Structure, gallery: Gallery) -> ShapeSection:
    comparisons = [
        (
            target.column,
            about_shape(structure, test),
            _comparison(test, gallery / target.folder) if test.ran else None,
        )
        for target, test in structure.tests.items()
    ]
    mean = None
    if structure.fitted and not any(own and own.viewer for _, _, own in comparisons):
        with np.load(structure.folder / names.MEAN) as mesh:
            mean = Viewer([], surfaces.mean_for_page(mesh["vertices"], mesh["faces"]), [])
    return ShapeSection(structure, comparisons, mean, _fits(structure))


def _comparison(test: ShapeTest, gallery: Gallery) -> Comparison:
    metrics = test.metrics
    found = say.significant(metrics["p_value_holm"])
    null = np.load(test.folder / names.NULL)
    figure = charts.null_distribution(null, metrics["statistic"], metrics["p_value"])
    caption = f"The shape test's null distribution, from {len(null):,} permutations; uncorrected p."
    both, volumes = (metrics, metrics["volume"]), metrics["volume"]["mean_mm3"]
    return Comparison(
        test=test,
        found=found,
        null=gallery.chart("null_test", figure, caption),
        p_values=Table(
            [
                tables.words("Test", ("Shape", "Volume")),
                tables.p_values("Alone", (own["p_value"] for own in both)),
                tables.p_values(
                    "Across structures", (own["p_value_holm"] for own in both), "Holm's p"
                ),
            ]
        ),
        volumes=Table(
            [
                tables.words("Group", (shape_group(metrics, name) for name in volumes)),
                Column("Mean volume", [*map(say.number, volumes.values())], unit="mm³, unadjusted"),
            ]
        ),
        split_tests=tables.split_tests(metrics),
        viewer=_deformation(test, gallery if found else None) if metrics["deformation"] else None,
        left_out=tables.left_out(metrics["left_out"]),
    )


def _deformation(test: ShapeTest, gallery: Gallery | None) -> Viewer:
    """Without a gallery no still is saved: a file would lose the page's warning."""
    metrics = test.metrics
    with np.load(test.folder / names.DEFORMATION) as file:
        arrays = dict(file)
    faces, mean, outward = arrays["faces"], arrays["mean"], arrays["signed_mm"]

    def deformed(who: str, start: str, end: str, *surface: np.ndarray) -> Deformed:
        start, end = shape_group(metrics, start), shape_group(metrics, end)
        limit = float(np.abs(surface[2]).max()) or 1.0
        scale = Scale(limit, "Outward movement (mm)", f"inwards in {end}", f"outwards in {end}")
        return Deformed(f"{who}: {start} towards {end}", scale, *surface)

    moved = mean + outward[:, None] * vertex_normals(mean, faces)
    start, end = metrics["deformation"]["from"], metrics["deformation"]["to"]
    keys = ("scans", "groups", "towards", "original", "deformed", "example_signed_mm")
    shapes = [
        deformed("Mean shape", start, end, mean, moved, outward),
        *(deformed(*example) for example in zip(*(arrays[key] for key in keys), strict=True)),
    ]
    stills = []
    if gallery:
        stills.append(gallery.picture("deformation", surfaces.still(shapes, faces), "Figure"))
    labels = [shape.label for shape in shapes]
    return Viewer(labels, surfaces.deformed_for_page(shapes, faces), stills)


def _fits(structure: Structure) -> Table:
    fits = tables.worst_first(structure.fits, structure.fits["distance_from_mean_mm"])
    return Table(
        [
            *tables.scan_columns(fits),
            tables.numbers("From the mean shape", fits["distance_from_mean_mm"], "mm", decimals=2),
            tables.numbers("From the mask", fits["mean_distance_mm"], "mm", decimals=2),
            tables.numbers("Repaired", fits["repaired_voxels"], "voxels", decimals=0),
            tables.numbers("Volume", fits["volume_mm3"], "mm³", decimals=0),
        ]
    )
