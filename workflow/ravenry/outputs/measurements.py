"""What the measure step found in one scan. It is stored in that job's record."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields

from ravenry.cohort.terms import IcvSource
from ravenry.outputs.files import read_json
from ravenry.outputs.jobs import Record
from ravenry.outputs.layout import ScanFiles


@dataclass(frozen=True)
class Measurements:
    """One scan's QC figures and volumes, and what kind of input it was.

    Attributes
    ----------
    qc
        By the names in `anatomy.quality.FIGURES`.
    volumes
        In mm³: `gm`, `wm`, `csf`, `icv` and each region of the atlas. If the scan is `stripped`,
        `icv` is only the size of its brain.
    stripped
        Whether the image came without a skull.
    notes
        On how the image was read.
    given
        The table's columns of images that the scan has, such as `brain_mask`.
    """

    qc: dict[str, float]
    volumes: dict[str, float]
    stripped: bool
    notes: list[str]
    given: list[str]

    @classmethod
    def read(cls, files: ScanFiles) -> Measurements:
        record = read_json(files.record("measure"))
        return cls(*(record[field.name] for field in fields(cls)))

    def as_record(self) -> Record:
        return asdict(self)

    @property
    def figures(self) -> dict[str, float]:
        """All that quality control judges."""
        return self.qc | self.volumes

    @property
    def own_tissues(self) -> bool:
        return "tissues" in self.given

    @property
    def own_brain_mask(self) -> bool:
        """Tissue labels outline the brain too."""
        return "brain_mask" in self.given or self.own_tissues


def icv_source(scans: Iterable[Measurements]) -> IcvSource:
    """What the measured `icv` of these scans is."""
    stripped = {scan.stripped for scan in scans}
    return "mixed" if len(stripped) > 1 else "brain" if True in stripped else "skull"
