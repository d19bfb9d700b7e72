"""Finding the Python that runs the ants engine, before any work starts."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from ravenry.cohort.errors import InputError
from ravenry.registration.ants_process import DEFAULT_PYTHON, AntsError, run_ants

INSTALL = "`ravenry install-ants` (in a clone, `make ants`)"


@dataclass(frozen=True)
class AntsPython:
    """A Python that imports ANTsPy, and ANTsPy's version. Where conda supplies it, no path."""

    path: str | None
    version: str


def find_ants(named: str | None) -> AntsPython:
    """The Python that the settings name, or else the installation's own. Raises InputError."""
    if not named and not DEFAULT_PYTHON.exists():
        raise InputError(
            f"The ants engine needs ANTsPy, in an environment of its own. Make it with {INSTALL}, "
            "or set registration.ants_python to a Python that has ANTsPy."
        )
    # Jobs run in another folder. Links stay as they are, since a venv's Python is one.
    path = str(Path(shutil.which(named) or named).absolute() if named else DEFAULT_PYTHON)
    try:
        return AntsPython(path, run_ants(path))
    except AntsError as error:
        if not named:
            raise InputError(f"{error}. Mend it with {INSTALL}.") from None
        raise InputError(
            f"Setting 'registration.ants_python' must name a Python that has ANTsPy, but {error}. "
            f"Name another, or leave the setting out and run {INSTALL}."
        ) from None
