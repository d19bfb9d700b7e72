"""The files that the template and its atlas are built from."""

import hashlib
import importlib.util
from pathlib import Path

from ravenry.cohort.image_files import image_files
from ravenry.cohort.terms import TEMPLATE_FILES, Settings

DATA = Path(__file__).with_name("data")
CEREBRA = {
    "atlas": DATA / "tpl-MNI152NLin2009cSym_res-1_atlas-CerebrA_dseg.nii.gz",
    "atlas_names": DATA / "tpl-MNI152NLin2009cSym_atlas-CerebrA_dseg.tsv",
}
BRAIN = ("t1", "gm", "wm", "csf")


def source_files(chosen: Settings) -> dict[str, Path]:
    """The files that the `template` settings name, and the stock ones for the rest."""
    # Found without importing nilearn, which takes seconds.
    nilearn = importlib.util.find_spec("nilearn")
    assert nilearn is not None and nilearn.origin is not None
    folder = Path(nilearn.origin).parent / "datasets" / "data"
    paths = {
        key: folder / f"mni_icbm152_{key}_tal_nlin_sym_09a_converted.nii.gz" for key in BRAIN[:3]
    }
    if not chosen.get("atlas"):
        paths |= CEREBRA
    return paths | {key: Path(chosen[key]) for key in TEMPLATE_FILES if chosen.get(key)}


def atlas_files(chosen: Settings) -> dict[str, Path]:
    """The labels and, if there is one, the table of their names."""
    return {key: path for key, path in source_files(chosen).items() if key not in BRAIN}


def landmark_files(chosen: Settings) -> dict[str, Path]:
    """The atlas that tells where the template's landmarks are, such as the deep nuclei.

    For the stock brain that is always CerebrA, so its tissues do not depend on a user's atlas.
    """
    return atlas_files(chosen) if chosen.get("t1") else CEREBRA


def template_digest(chosen: Settings) -> str:
    """The hash by which a saved model knows its template and atlas."""
    files = (file for path in source_files(chosen).values() for file in image_files(path))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
