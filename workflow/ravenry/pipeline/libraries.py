"""The libraries that results depend on, and their versions."""

import platform
import re
import sys
from pathlib import Path

from ravenry import __version__

# The name that each is imported by, and the one that it is installed by.
LIBRARIES = {
    **{name: name for name in ("numpy", "scipy", "numba", "llvmlite", "nibabel", "pandas")},
    **{name: name for name in ("statsmodels", "matplotlib", "nilearn", "jinja2", "nipype")},
    **{"pywt": "PyWavelets", "sklearn": "scikit-learn", "skimage": "scikit-image", "PIL": "pillow"},
}


def planned_versions(environment: Path | None) -> dict[str, str]:
    """By lower-case name, this conda environment's pins, or else what is installed."""
    if environment:
        return dict(re.findall(r"- ([\w-]+)==(\S+)", environment.read_text()))
    from importlib import metadata

    found = {
        name.lower(): next(iter(metadata.distributions(name=name)), None)
        for name in LIBRARIES.values()
    }
    return {name: package.version for name, package in found.items() if package}


def loaded_versions() -> dict[str, str]:
    """What this process has really run."""
    loaded = {
        name: sys.modules[key].__version__ for key, name in LIBRARIES.items() if key in sys.modules
    }
    return {"ravenry": __version__, "python": platform.python_version()} | loaded
