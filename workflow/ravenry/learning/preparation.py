"""The kind of input that a scan was. That alone changes its maps, so it can confound a target."""

from ravenry.outputs.layout import ScanFiles
from ravenry.outputs.measurements import Measurements


def preparation(files: ScanFiles) -> str:
    scan = Measurements.read(files)
    if scan.own_tissues:
        return "given tissue labels"
    if scan.own_brain_mask:
        return "a given brain mask"
    return "a stripped brain" if scan.stripped else "a whole head"
