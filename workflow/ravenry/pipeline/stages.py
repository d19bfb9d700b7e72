"""The per-scan stages: what each reads and writes. A stage is told no setting that is not here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ravenry.cohort.algorithms import ENGINES
from ravenry.outputs.layout import TISSUES, ScanFiles


@dataclass(frozen=True)
class Stage:
    """`algorithms`, `settings` and `inputs` are those that it adds to the earlier stages'."""

    name: str
    algorithms: tuple[str, ...]
    settings: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: Callable[[ScanFiles], list[Path]]


STAGES = (
    Stage(
        "anatomy",
        ("anatomy",),
        ("template",),
        ("t1w", "brain_mask", "tissues"),
        lambda f: [f.brain_mask, *map(f.probseg, TISSUES), f.corrected, f.head_slices],
    ),
    Stage(
        "register",
        ENGINES,
        ("resolution", "registration"),
        (),
        lambda f: [f.to_template, f.from_template],
    ),
    Stage(
        "measure",
        ("ravens",),
        (),
        (),
        lambda f: [*map(f.ravens, TISSUES), f.warped, f.atlas, f.qc_slices],
    ),
    Stage("features", ("features",), ("features",), (), lambda f: [f.features, f.qc_picture]),
)
FIT = "fit"
# What the shape fit is told. Only the structures and the degree change its result.
FIT_SETTINGS = ("command", "template", "shape")
