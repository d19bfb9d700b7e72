"""The shell command that runs one of our scripts in a job."""

import os
import shlex
import sys
from pathlib import Path

from ravenry.cohort.resources import PACKAGE, SCRIPTS

# A scan's steps run their own threads. With BLAS on one, sums do not depend on the core count.
ONE_BLAS_THREAD = ("OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "MKL_NUM_THREADS=1")


def expose_package(root: Path) -> None:
    """For conda, make a folder with only this package in it: its parent may be site-packages."""
    link = root / "work" / "python" / PACKAGE.name
    if link.resolve() != PACKAGE:
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(PACKAGE)
    # Or pip would skip a library that the user has in ~/.local, where jobs do not look.
    os.environ["PIP_IGNORE_INSTALLED"] = "1"


def script_command(
    root: Path, conda: bool, words: tuple[str, ...], one_blas_thread: bool = False
) -> str:
    """`words` are the script's name and its arguments."""
    variables = ONE_BLAS_THREAD if one_blas_thread else ()
    if conda:
        python = ["-u", "PYTHONHOME", f"PYTHONPATH={root}/work/python", *variables, "python", "-s"]
    else:
        # Snakemake may run from a checkout that is not installed.
        checkout = [] if SCRIPTS.is_relative_to(PACKAGE) else [str(PACKAGE.parent)]
        paths = os.pathsep.join(filter(None, [*checkout, os.environ.get("PYTHONPATH")]))
        python = [f"PYTHONPATH={paths}", *variables, sys.executable]
    return shlex.join(["exec", "env", *python, "-P", "-u", f"{SCRIPTS}/{words[0]}", *words[1:]])
