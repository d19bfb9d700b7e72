"""Making the environment in which the ants engine runs ANTsPy."""

import os
import subprocess
from pathlib import Path

from uv import find_uv_bin

from ravenry.cohort.errors import InputError
from ravenry.cohort.resources import ANTS_LOCK
from ravenry.registration.ants_process import DEFAULT_PYTHON, ENVIRONMENT, AntsError, run_ants

# ANTsPy has wheels for these. uv takes one that is installed, and fetches one otherwise.
PYTHONS = ">=3.11,<3.14"
BY_HAND = (
    "To make it yourself, run `pip install antspyx` in an environment of Python 3.11 to 3.13, and "
    "set registration.ants_python to that Python."
)


def _uv(*words: str | Path) -> None:
    subprocess.run([find_uv_bin(), "--quiet", "--system-certs", *words], check=True)


def _version() -> str | None:
    try:
        return run_ants(str(DEFAULT_PYTHON))
    except AntsError:
        return None


def install_ants() -> int:
    if not os.access(ENVIRONMENT.parent, os.W_OK):
        raise InputError(f"You may not write to {ENVIRONMENT.parent}. {BY_HAND}")
    print(f"Installing ANTsPy in {ENVIRONMENT}.")
    try:
        # One that works is kept, since a run may be using it.
        if not _version():
            _uv("venv", "--no-project", "--clear", "--force", "--python", PYTHONS, ENVIRONMENT)
        pinned = ("--require-hashes", "--only-binary", ":all:")
        _uv("pip", "sync", *pinned, "--python", DEFAULT_PYTHON, ANTS_LOCK)
        version = run_ants(str(DEFAULT_PYTHON))
    except (subprocess.CalledProcessError, AntsError) as error:
        cause = error if isinstance(error, AntsError) else "see above"
        raise OSError(f"ANTsPy's environment could not be made: {cause}. {BY_HAND}") from None
    print(f"The ants engine is ready: {DEFAULT_PYTHON} has ANTsPy {version}.")
    return 0
