"""A fitted model, and its file: arrays and JSON, read without pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ravenry import __version__
from ravenry.cohort.algorithms import ALGORITHM_VERSIONS
from ravenry.cohort.errors import InputError
from ravenry.cohort.files import replacing
from ravenry.cohort.jobs import Settings
from ravenry.learning.confounds import Regressors
from ravenry.learning.machine import Machine
from ravenry.learning.novelty import Novelty

FORMAT = 1
SCAN_SETTINGS = ("resolution", "template", "registration", "features")
ENGINES = ("hammer", "ants")


@dataclass(frozen=True)
class Model:
    """`about` is the JSON part: the target, its classes, the covariates, the per-scan settings."""

    about: dict[str, Any]
    machines: list[Machine]
    regressors: Regressors | None
    novelty: Novelty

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
        """Raises InputError for a file that is no model, or one that this version cannot use."""
        with _opened(path) as (about, arrays):
            return cls(
                about,
                [_part(Machine, f"machine{i}", arrays) for i in range(about["machines"])],
                _part(Regressors, "regressors", arrays)
                if "regressors.site_shares" in arrays
                else None,
                _part(Novelty, "novelty", arrays),
            )


def provenance(settings: Settings, template_digest: str) -> dict[str, Any]:
    """How the features were made. New scans must be processed in just this way."""
    unused = set(ENGINES) - {settings["registration"]["engine"]}
    return {
        "ravenry_version": __version__,
        "scan_settings": {name: settings[name] for name in SCAN_SETTINGS},
        "template_digest": template_digest,
        "algorithms": {name: v for name, v in ALGORITHM_VERSIONS.items() if name not in unused},
    }


def scan_settings(path: Path) -> Settings:
    """The settings with which new scans must be processed for this model."""
    return dict(Model.load(path).about["scan_settings"])


def required_columns(path: Path) -> dict[str, str]:
    """The variables that new scans need, each a "number", a "category" or the "site"."""
    with _opened(path) as (about, _):
        columns = {
            name: "category" if levels else "number" for name, levels in about["coding"].items()
        }
        return columns | ({about["site"]: "site"} if about["site"] else {})


def refit_advice(about: Mapping[str, Any]) -> str:
    return (
        f"Refit it with `ravenry run INPUT OUT --target {about['target']}` on its training scans, "
        f"or predict with Ravenry {about['ravenry_version']} and the template that made it."
    )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    if not path.is_file():
        raise InputError(f"The model {path} is not a file. Give a run's group/<target>/model.npz.")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            about = json.loads(arrays["about"].item())
            _refuse_other_versions(path, about)
            yield about, arrays
    except PermissionError:
        raise InputError(f"No permission to read the model {path}.") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a Ravenry model, or it is cut off or damaged.") from error


def _refuse_other_versions(path: Path, about: dict[str, Any]) -> None:
    if about["format_version"] > FORMAT:
        raise InputError(
            f"The model {path} has format {about['format_version']}, from a newer Ravenry; "
            f"this one reads format {FORMAT}. Upgrade Ravenry."
        )
    changed = [
        f"{name} was version {version} and is now {ALGORITHM_VERSIONS.get(name, 'gone')}"
        for name, version in about["algorithms"].items()
        if ALGORITHM_VERSIONS.get(name) != version
    ]
    if changed:
        raise InputError(
            f"The model {path} was fitted on features from other algorithms "
            f"({'; '.join(changed)}). {refit_advice(about)}"
        )


def _part(kind: type, name: str, arrays: Mapping[str, np.ndarray]) -> Any:
    return kind(*(arrays[f"{name}.{field.name}"][()] for field in fields(kind)))
