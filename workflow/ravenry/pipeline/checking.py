"""Checking everything that can be known before any work starts, and listing all faults at once."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ravenry.cohort.cohort import Cohort, collecting, read_cohort
from ravenry.cohort.errors import InputError
from ravenry.cohort.settings import TEMPLATE_FILES, complete_settings, merged
from ravenry.cohort.terms import ICV, Settings
from ravenry.cohort.wording import listing
from ravenry.outputs.layout import PROVENANCE, Layout
from ravenry.pipeline.ants_python import AntsPython, find_ants
from ravenry.pipeline.provenance import check_ownership
from ravenry.pipeline.study import assemble_study, describe_study
from ravenry.pipeline.workspace import read_record
from ravenry.shape.structures import structures

OUR_FILES = r"(work|group|figures|logs|sub-[^/]+)/|predictions\.tsv"


@dataclass(frozen=True)
class Request:
    """A run that has passed every check. `structures` are those whose shapes are fitted.

    `ants` is None where the ants engine does not run, or where conda will supply its Python.
    """

    settings: Settings
    cohort: Cohort
    structures: dict[str, list[int] | None]
    ants: AntsPython | None

    @property
    def root(self) -> Path:
        return Path(self.settings["output"])

    @property
    def layout(self) -> Layout:
        return Layout(self.root, self.settings["template"]["name"])

    @cached_property
    def fits_from_atlas(self) -> bool:
        return not any("segmentation" in scan.inputs for scan in self.cohort.active)


def _with_model(settings: Settings) -> Settings:
    """New scans must go through the per-scan settings of the scans that the model learnt from."""
    from ravenry.learning.refit import load_for_new_scans

    model = load_for_new_scans(Path(settings["model"]))
    own_files = {key: file for key in TEMPLATE_FILES if (file := settings["template"][key])}
    needed = model.required_columns
    kinds = {"number": "regression", "category": "classification"}
    columns = {
        "targets": [],
        "covariates": [name for name, use in needed.items() if use in kinds],
        "target_kinds": {name: kinds[use] for name, use in needed.items() if use in kinds},
        "site": next((name for name, use in needed.items() if use == "site"), None),
    }
    return merged(settings, model.scan_settings, {"template": own_files}, columns)


def _check_output(settings: Settings, cohort: Cohort) -> None:
    root = Path(os.path.realpath(settings["output"]))
    if root == Path(os.path.realpath(settings["input"])):
        raise InputError(
            f"OUT is the input itself. Give another, such as {root}/derivatives/ravenry."
        )
    existing = next(folder for folder in (root, *root.parents) if os.path.lexists(folder))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to OUT: {existing} is not a folder that you may write to.")
    check_ownership(root)
    earlier = read_record(root / PROVENANCE).get("settings", settings)["command"]
    if (earlier == "shape") != (settings["command"] == "shape"):
        raise InputError(
            f"{root} holds the results of `ravenry {earlier}`, which this would write over. "
            "Give another OUT."
        )
    images = (path for scan in cohort.scans for path in scan.inputs.values())
    ours = re.compile(re.escape(f"{root}/") + OUR_FILES)
    for path in (*cohort.roster.tables, *images):
        if ours.match(os.path.realpath(path)):
            raise InputError(f"The input {path} lies among OUT's results. Give another OUT.")


def _check_designs(settings: Settings, cohort: Cohort, problems: list[str]) -> None:
    """Refuse now what could not be analysed even if every scan turns out usable."""
    from ravenry.inference.design import prediction_design

    from_table = [name for name in settings["covariates"] if name != ICV or ICV in cohort.variables]
    study = assemble_study(describe_study(settings | {"covariates": from_table}, cohort), Path())
    for target in study.targets:
        with collecting(problems):
            prediction_design(study, target)


def _check_template(settings: Settings) -> None:
    from ravenry.imaging.template_building import build_template

    build_template(settings["template"])


def _structures(settings: Settings, cohort: Cohort) -> dict[str, list[int] | None]:
    without = [scan.name for scan in cohort.active if "segmentation" not in scan.inputs]
    found = structures(settings, own_segmentations=len(without) < len(cohort.active))
    if found and 0 < len(without) < len(cohort.active):
        cohort.roster.notes.append(f"No segmentation, and so no shapes, for {listing(without)}.")
    return found


def _ants(settings: Settings, conda: bool) -> AntsPython | None:
    chosen = settings["registration"]
    if chosen["engine"] != "ants" or settings["command"] == "shape":
        return None
    return None if conda and not chosen["ants_python"] else find_ants(chosen["ants_python"])


def check(changes: Settings, conda: bool = False) -> Request:
    """The run that `changes` to the default settings ask for. Raises InputError with all faults.

    `conda` says whether Snakemake will run the jobs in conda environments.
    """
    problems: list[str] = []
    settings = complete_settings(changes, problems)
    files = [Path(file) for key in TEMPLATE_FILES if (file := settings["template"][key])]
    if files and not problems:
        with collecting(problems):
            _check_template(settings)
    if settings["command"] == "predict" and settings["model"]:
        with collecting(problems):
            settings = _with_model(settings)
    found, ants = {}, None
    with collecting(problems):
        ants = _ants(settings, conda)
    with collecting(problems):
        if not settings["input"] or not settings["output"]:
            raise InputError
        cohort = read_cohort(settings, problems)
        if cohort.targets and settings["level"] == "group" and not problems:
            _check_designs(settings, cohort, problems)
        with collecting(problems):
            found = _structures(settings, cohort)
        _check_output(settings, cohort)
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return Request(settings, cohort, found, ants)
