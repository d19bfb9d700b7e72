"""The part of the page that sums up volumes.tsv."""

from dataclasses import dataclass
from functools import partial

from ravenry.cohort.terms import ICV
from ravenry.report import charts, tables
from ravenry.report import phrases as say
from ravenry.report.figures import Chart, Gallery, Saved
from ravenry.report.results import Results
from ravenry.report.tables import Table

NAMES = {tissue.lower(): name for tissue, name in say.TISSUE_NAMES.items()}


@dataclass(frozen=True)
class VolumeSection:
    chart: Saved
    table: Table


def build(results: Results, gallery: Gallery) -> VolumeSection:
    volumes = results.volumes
    totals = NAMES | {ICV: say.variable(ICV, results.study.icv_source)}
    draw = partial(charts.tissue_volumes, volumes[list(totals)], say.upper_first(totals[ICV]))
    names = (say.upper_first(totals[name]) if name in totals else name for name in volumes.columns)
    quantiles = {"Median": 0.5, "Lower quartile": 0.25, "Upper quartile": 0.75}
    columns = [
        tables.numbers(label, volumes.quantile(share), "mm³", decimals=0)
        for label, share in quantiles.items()
    ]
    return VolumeSection(
        gallery.save(Chart("volumes", "Each usable scan's tissue volumes.", draw)),
        Table([tables.words("Region", names), *columns]),
    )
