"""How a scan's tissues came about. Maps differ by this alone, so it must never pass unseen."""

from ravenry.outputs.files import read_json
from ravenry.outputs.layout import ScanFiles


def preparation(files: ScanFiles) -> str:
    record = read_json(files.record("measure"))
    if "tissues" in record["given"]:
        return "given tissue labels"
    if "brain_mask" in record["given"]:
        return "a given brain mask"
    return "a stripped brain" if record["stripped"] else "a whole head"
