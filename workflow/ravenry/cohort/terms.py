"""The few types and words that every package shares."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

type Settings = dict[str, Any]

USABLE = ("ok", "flagged")
ICV = "icv"  # the covariate that is measured, unless the table has it
# Where it came from. A stripped scan has no skull, so only its brain's size can be measured.
type IcvSource = Literal["skull", "table", "brain", "mixed"]
ICV_NAMES: dict[IcvSource | None, str] = {
    None: "intracranial volume",
    "skull": "intracranial volume",
    "table": "intracranial volume",
    "brain": "brain size",
    "mixed": "intracranial volume or brain size",
}
MOTION = "head motion (from QC)"  # as a variable that a target may be confounded with
BY_REQUEST = "excluded in the settings"
TEMPLATE_FILES = ("t1", "gm", "wm", "csf", "atlas", "atlas_names")


@dataclass(frozen=True)
class Target:
    """A column to analyse. `folder` is its name in OUT, which no other output has."""

    column: str
    folder: str
    kind: Literal["classification", "regression"]


def selected(settings: Settings, names: Iterable[str]) -> Settings:
    """Only these sections or dotted names, in the settings' own order."""
    named = [name.partition(".") for name in names]
    chosen = {}
    for key, value in settings.items():
        if parts := [part for section, _, part in named if section == key]:
            chosen[key] = value if "" in parts else selected(value, parts)
    return chosen


def without_places(settings: Settings) -> Settings:
    """Without the paths of files, which count by their content wherever they lie."""
    template = {
        key: key not in TEMPLATE_FILES and value for key, value in settings["template"].items()
    }
    return portable(settings) | {"template": template, "model": None}


def portable(settings: Settings) -> Settings:
    """Without the place of ANTsPy's Python, which belongs to a machine and changes no result."""
    kept = {key: value for key, value in settings["registration"].items() if key != "ants_python"}
    return settings | {"registration": kept}
