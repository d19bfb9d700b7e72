"""Which structures are analysed, and their names in file names."""

import re
import unicodedata

from ravenry.cohort.errors import InputError
from ravenry.cohort.terms import Settings

_CEREBRA_HIPPOCAMPI = {"LeftHippocampus": [99], "RightHippocampus": [48]}
_WHOLE_MASK = "mask"


def structures(settings: Settings, own_segmentations: bool) -> dict[str, list[int] | None]:
    """Each structure's name in file names, and its labels. None means every non-zero voxel.

    Labels mean something else in a user's own atlas, so it has no default structures.
    """
    shape = settings["shape"]
    if settings["command"] == "predict" or (settings["command"] == "run" and not shape["enabled"]):
        return {}
    if shape["structures"]:
        return _named(shape["structures"])
    if own_segmentations:
        return {_WHOLE_MASK: None}
    return {} if settings["template"]["atlas"] else dict(_CEREBRA_HIPPOCAMPI)


def _named(given: dict[str, list[int] | int]) -> dict[str, list[int] | None]:
    named: dict[str, list[int] | None] = {}
    for text, labels in given.items():
        name = _bids_label(str(text))
        if not name:
            raise InputError(f"shape.structures: the name {text!r} needs a Latin letter or digit")
        if name.casefold() in map(str.casefold, named):
            raise InputError(f"shape.structures: two structures would be named {name!r} in files")
        named[name] = sorted(set(labels)) if isinstance(labels, list) else [labels]
    return named


def _bids_label(text: str) -> str:
    """Letters and digits only, as BIDS asks: "left_hippocampus" becomes "leftHippocampus"."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    first, *others = re.findall(r"[A-Za-z0-9]+", plain) or [""]
    return first + "".join(word[0].upper() + word[1:] for word in others)
