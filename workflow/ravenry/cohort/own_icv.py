"""A table's own column of intracranial volumes, which replaces the measured ones."""

from statistics import median

from ravenry.cohort.errors import InputError
from ravenry.cohort.scans import Scan
from ravenry.cohort.terms import ICV
from ravenry.cohort.variables import Column

LITRES = (0.3, 3.5)  # no head lies outside these, so the numbers tell their own unit
MM3_IN = {"litres": 1e6, "ml": 1e3, "mm³": 1.0}


def own_icv(scans: list[Scan]) -> dict[str, float]:
    """The volumes in mm³ of the scans that have one. Raises InputError for an absurd one."""
    column = Column(ICV, ICV, scans)
    values = column.numbers(required=True) if column.texts else None
    if not values:
        return {}

    def fits(value: float, unit: str) -> bool:
        return LITRES[0] < value * MM3_IN[unit] / 1e6 < LITRES[1]

    usual = median(values.values())
    unit = next((unit for unit in MM3_IN if fits(usual, unit)), None)
    for scan, value in values.items():
        if unit is None or not fits(value, unit):
            raise InputError(
                f"'{ICV}' of {scan} is {column.texts[scan]}, which is no intracranial volume in "
                f"{unit or 'mm³, ml or litres'}. Correct it or write n/a, or rename the column to "
                "use the measured volumes."
            )
    assert unit is not None
    return {scan: value * MM3_IN[unit] for scan, value in values.items()}
