"""Calling ANTsPy, which has no build for our Python and so lives in an environment of its own."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ravenry.registration import ants_script

# Inside our own environment, so that each installation has one and it is removed with it.
ENVIRONMENT = Path(sys.prefix, "ravenry-ants")
DEFAULT_PYTHON = ENVIRONMENT / "bin" / "python"


class AntsError(Exception):
    """ANTsPy could not be started, or did not finish. The message is one line that says why."""


def run_ants(python: str, arguments: Sequence[str] = ()) -> str:
    """Run antsRegistration, if given arguments, and return ANTsPy's version. Raises AntsError."""
    try:
        result = subprocess.run(
            # Isolated, or it would load our own libraries, which are built for another Python.
            [python, "-I", ants_script.__file__, *arguments],
            # ITK's sums depend on the thread count, and so would the warp.
            env=os.environ | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise AntsError(f"{python} cannot be run: {error.strerror}") from None
    if result.returncode == 0 and result.stdout.strip():
        return result.stdout.split()[-1]
    if result.returncode < 0:
        cause = f"it was ended by a signal ({signal.strsignal(-result.returncode)})"
    else:
        cause = result.stderr.strip().rpartition("\n")[2] or "it gave no answer"
    failure = AntsError(f"{python} could not run ANTsPy: {cause}")
    failure.add_note(result.stdout + result.stderr)
    raise failure
