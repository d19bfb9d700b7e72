"""The few types and words that every package shares."""

from dataclasses import dataclass
from typing import Any, Literal

type Settings = dict[str, Any]

USABLE = ("ok", "flagged")
ICV = "icv"  # the covariate that is measured rather than read from the table
BY_REQUEST = "excluded in the settings"
TEMPLATE_FILES = ("t1", "gm", "wm", "csf", "atlas", "atlas_names")


@dataclass(frozen=True)
class Target:
    """A column to analyse. `folder` is its name in OUT, which no other output has."""

    column: str
    folder: str
    kind: Literal["classification", "regression"]


def portable(settings: Settings) -> Settings:
    """Without the place of ANTsPy's Python, which belongs to a machine and changes no result."""
    kept = {key: value for key, value in settings["registration"].items() if key != "ants_python"}
    return settings | {"registration": kept}
