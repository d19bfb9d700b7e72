"""What OUT says of itself: BIDS metadata, versions, settings and the hashes of its inputs."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ravenry import __version__
from ravenry.cohort.algorithms import ALGORITHM_VERSIONS
from ravenry.cohort.errors import InputError
from ravenry.cohort.terms import Settings
from ravenry.cohort.wording import listing
from ravenry.outputs.files import update_json, update_text
from ravenry.outputs.layout import PROVENANCE
from ravenry.pipeline.workspace import FORMAT_VERSION, Workspace, read_record

DESCRIPTION = "dataset_description.json"
NAME = "Ravenry"
NOT_BIDS = (
    *("/work", "/logs", "/group", "/figures", "/report.html", "/predictions.tsv", f"/{PROVENANCE}"),
    *("*_xfm.*", "*_ravens.*", "*_spharm.*"),
)
SIDECARS = {
    "desc-brain_mask.json": {"Type": "Brain"},
    "desc-preproc_T1w.json": {"SkullStripped": True, "Description": "Corrected for shading"},
    "ravens.json": {
        "Description": "Tissue density: a map's sum times its voxel volume is the tissue's volume",
        "Units": "mm^3/mm^3",
    },
}
LIBRARIES = (
    *("snakemake", "numpy", "scipy", "numba", "nibabel", "nilearn", "PyWavelets"),
    *("nipype", "pandas", "scikit-learn", "scikit-image"),
)


def _names_in_use(root: Path) -> list[str]:
    """What lies in `root` under a name that a run writes to. Empty folders do not count."""
    names = [name[1:] for name in NOT_BIDS if name.startswith("/")]
    names += [*SIDECARS, ".bidsignore", "predictions.json", "desc-atlas_dseg.tsv"]
    paths = [*(root / name for name in names), *filter(Path.is_dir, root.glob("sub-*"))]
    return sorted(p.name for p in paths if p.is_file() or (p.is_dir() and any(p.iterdir())))


def check_ownership(root: Path) -> None:
    """Refuse to write over a user's files, another program's data set or a newer release's."""
    if not (root / DESCRIPTION).is_file():
        # A run that stopped before it described OUT has left its lock.
        if not Workspace(root).lock.exists() and (taken := _names_in_use(root)):
            raise InputError(
                f"{root} holds {listing(taken)}, which {NAME} did not write and could write "
                "over. Give another OUT."
            )
        return
    description = read_record(root / DESCRIPTION)
    if "RavenryFormatVersion" not in description:
        raise InputError(f"{root} holds a data set that {NAME} did not write. Give another OUT.")
    if description["RavenryFormatVersion"] > FORMAT_VERSION:
        raise InputError(f"{root} was written by a newer {NAME}. Upgrade, or give another OUT.")


def _installed() -> dict[str, str]:
    versions = {"ravenry": __version__, "python": platform.python_version()}
    for name in LIBRARIES:
        # With conda, the environment that runs Snakemake need not have those that jobs use.
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def write_provenance(
    root: Path, settings: Settings, files: dict[Path, str], ants_version: str | None
) -> None:
    description = {
        "Name": f"{NAME} morphometry" + (" of a synthetic cohort" if settings["synthetic"] else ""),
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": NAME, "Version": __version__}],
        "RavenryFormatVersion": FORMAT_VERSION,
    }
    update_json(root / DESCRIPTION, description)
    update_text(root / ".bidsignore", "\n".join(NOT_BIDS) + "\n")
    for name, content in SIDECARS.items() if settings["command"] != "shape" else ():
        update_json(root / name, content)
    provenance = {
        "format_version": FORMAT_VERSION,
        "versions": _installed() | ({"antspyx": ants_version} if ants_version else {}),
        "algorithms": ALGORITHM_VERSIONS,
        "settings": settings,
        "input_sha256": {str(path): sha for path, sha in sorted(files.items())},
    }
    update_json(root / PROVENANCE, provenance)
