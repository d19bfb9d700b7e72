"""The QC table, with the worst scans first and as many pictures as a mail can carry."""

import base64
from dataclasses import dataclass

import pandas as pd

from ravenry.anatomy.quality import QC_METRICS, severity
from ravenry.cohort.terms import ICV
from ravenry.outputs.files import has_content
from ravenry.outputs.measurements import icv_source
from ravenry.report import phrases as say
from ravenry.report import tables
from ravenry.report.links import link
from ravenry.report.results import Results
from ravenry.report.tables import Table

EMBEDDED_BYTES = 5 * 2**20


@dataclass(frozen=True)
class QualitySection:
    """Of all the `pictures`, the first `embedded` are inside the page, and the rest are links."""

    table: Table
    pictures: int
    embedded: int


def build(results: Results) -> QualitySection:
    scans = results.study.scans
    if results.command == "shape":
        # Masks have no QC figures but those in each structure's own table of fits.
        distances = [own.fits["distance_from_mean_mm"] for own in results.structures]
        worst = pd.DataFrame(distances, columns=scans.index).max()
        return QualitySection(Table(tables.scan_columns(tables.worst_first(scans, worst))), 0, 0)
    figures = pd.DataFrame(
        [scan.figures for scan in results.measured.values()],
        index=list(results.measured),
        columns=list(QC_METRICS),
    ).reindex(scans.index)
    scans = tables.worst_first(scans, severity(figures))
    # Rounded, or one tiny value in a column of zeros would give it many decimals.
    shown = figures.loc[scans.index].round(4)
    # QC judges the measured size, even where a table has its own.
    source = icv_source(results.measured.values())
    labels = {ICV: say.upper_first(say.variable(ICV, source))}
    columns = [
        tables.numbers(labels.get(name, figure.label), shown[name], figure.unit, figure.meaning)
        for name, figure in QC_METRICS.items()
        if figures[name].notna().any()
    ]
    sources, embedded = _pictures(results, scans.index)
    table = Table([*tables.scan_columns(scans), *columns], {"picture": sources})
    return QualitySection(table, len(sources) - sources.count(None), embedded)


def _pictures(results: Results, names: pd.Index) -> tuple[list[str | None], int]:
    layout = results.study.layout
    sources: list[str | None] = []
    room, embedded = EMBEDDED_BYTES, 0
    for name in names:
        path = layout.scan(name).qc_picture
        if name not in results.measured or not has_content(path):
            sources.append(None)
        elif room > 0:
            content = path.read_bytes()
            room, embedded = room - len(content), embedded + 1
            sources.append(f"data:image/jpeg;base64,{base64.b64encode(content).decode()}")
        else:
            sources.append(link(layout, path))
    return sources, embedded
