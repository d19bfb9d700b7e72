"""A fitted model, and its file: arrays and JSON, read without pickle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ravenry import __version__
from ravenry.cohort.algorithms import algorithms_of
from ravenry.cohort.terms import Settings, portable
from ravenry.learning.classifier import KernelSVM
from ravenry.learning.confounds import Regressors
from ravenry.learning.model_file import FORMAT, opened
from ravenry.learning.novelty import Novelty
from ravenry.outputs.files import replacing

SCAN_SETTINGS = ("resolution", "template", "registration", "features")


@dataclass(frozen=True)
class Model:
    """`about` is the JSON part: the target, its classes, the covariates, the per-scan settings."""

    about: dict[str, Any]
    machines: list[KernelSVM]
    regressors: Regressors | None
    novelty: Novelty

    @property
    def scan_settings(self) -> Settings:
        """The settings with which new scans must be processed. They never name a program to run."""
        return portable(self.about["scan_settings"])

    @property
    def required_columns(self) -> dict[str, str]:
        """The variables that new scans need, each a "number", a "category" or the "site"."""
        coding, site = self.about["coding"], self.about["site"]
        columns = {name: "category" if levels else "number" for name, levels in coding.items()}
        return columns | ({site: "site"} if site else {})

    def scores(self, flat: np.ndarray, covariates: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """(scans, contrasts) log odds or values, from (scans, all features).

        `sites` index `about["sites"]`, with -1 for any other.
        """
        regressors = covariates
        if self.regressors:
            regressors = self.regressors(sites, covariates)
            sites = self.regressors.harmonised_sites(sites)
        scores = [machine.scores(flat, regressors, sites) for machine in self.machines]
        return np.stack(scores, axis=1) * self.about["calibration"]

    def save(self, path: Path) -> None:
        parts: dict[str, Any] = {f"machine{i}": machine for i, machine in enumerate(self.machines)}
        parts |= {"regressors": self.regressors, "novelty": self.novelty}
        arrays = {
            f"{name}.{field.name}": getattr(part, field.name)
            for name, part in parts.items()
            if part is not None
            for field in fields(part)
        }
        about = {"format_version": FORMAT, **self.about, "machines": len(self.machines)}
        with replacing(path) as partial:
            np.savez(partial, about=json.dumps(about, allow_nan=False), **arrays)

    @classmethod
    def load(cls, path: Path) -> Model:
        """Any release's model up to this one. Raises InputError for any other file."""
        with opened(path) as (about, arrays):
            return cls(
                about,
                [_part(KernelSVM, f"machine{i}", arrays) for i in range(about["machines"])],
                _part(Regressors, "regressors", arrays)
                if "regressors.site_shares" in arrays
                else None,
                _part(Novelty, "novelty", arrays),
            )


def provenance(settings: Settings, template_digest: str) -> dict[str, Any]:
    """How the features were made. New scans must be processed in just this way."""
    return {
        "ravenry_version": __version__,
        "scan_settings": portable({name: settings[name] for name in SCAN_SETTINGS}),
        "template_digest": template_digest,
        "algorithms": algorithms_of(settings["registration"]["engine"]),
    }


def _part(kind: type, name: str, arrays: Mapping[str, np.ndarray]) -> Any:
    return kind(*(arrays[f"{name}.{field.name}"][()] for field in fields(kind)))
