"""Finding the scans in a BIDS folder, raw or as sMRIPrep leaves it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ravenry.cohort.identity import natural_order
from ravenry.cohort.wording import suggestion

type Filter = dict[str, str]
SUFFIXES = {"t1w": "T1w|UNIT1", "segmentation": "dseg|mask"}
EXTENSIONS = r"\.(nii|nii\.gz|mgz)"
ENTITIES = ("ses", "task", "acq", "ce", "rec", "run", "echo", "part", "chunk", "suffix")
ENTITIES_OF_DERIVATIVES = ("space", "res", "desc", "label", "seg", "atlas", "hemi")
WITHOUT = ("none", "null", "~", "")  # as a filter's value: the images that lack the entity
NO_CONTRAST_AGENT = ("none", "no", "non", "pre", "native", "nocontrast", "precontrast")
OWN_SPACES = ("t1w", "orig", "native", "anat", "individual", "scanner", "fsnative", "acpc")
# What sMRIPrep and fMRIPrep write beside <scan>_desc-preproc_T1w.
PRECOMPUTED = {"brain_mask": "desc-brain_mask", "tissues": "dseg"}


def _entries(folder: Path, pattern: str) -> list[Path]:
    """The folder's entries whose names match, with the broken links that a glob would hide."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208
    return [folder / name for name in sorted(names) if re.fullmatch(pattern, name)]


def entities(path: Path) -> dict[str, str]:
    """The parts of a BIDS file name, such as {'sub': '01', 'run': '2', 'suffix': 'T1w'}."""
    suffix = path.name.rpartition("_")[2].partition(".")[0]
    return dict(re.findall(r"([a-zA-Z]+)-([^_.]+)", path.name)) | {"suffix": suffix}


def _is(found: str, key: str, wanted: str) -> bool:
    return found.casefold().lstrip("0") == wanted.removeprefix(f"{key}-").casefold().lstrip("0")


def _filtered(images: list[Path], wanted: Filter) -> list[Path]:
    """Those with the wanted entities or, failing that, those whose names do not mention them."""
    for key, value in ({"part": "mag"} | wanted).items():
        named = {image: found for image in images if (found := entities(image).get(key))}
        matching = [image for image, found in named.items() if _is(found, key, value)]
        images = matching or [image for image in images if image not in named]
    return images


def has_contrast_agent(image: Path) -> bool:
    return entities(image).get("ce", "none").casefold() not in NO_CONTRAST_AGENT


def is_normalised(image: Path) -> bool:
    """Whether the image is in a template's space, where it has lost its own size and shape."""
    return entities(image).get("space", "orig").casefold() not in OWN_SPACES


def is_mp2rage(image: Path) -> bool:
    return entities(image)["suffix"] == "UNIT1"


def chosen(images: list[Path], wanted: Filter) -> list[Path]:
    """Those of a session's images that pass the filter and, among them, suit morphometry best."""
    images = _filtered(images, wanted)
    for second_best in (is_normalised, has_contrast_agent, is_mp2rage):
        if len(images) > 1:
            images = [image for image in images if not second_best(image)] or images
    return images


def find_images(root: Path, role: str) -> dict[str, dict[str | None, list[Path]]]:
    """The images of each person by session. `role` is a key of SUFFIXES."""
    pattern = rf"sub-.*_({SUFFIXES[role]}){EXTENSIONS}"
    people = {}
    for person in filter(Path.is_dir, _entries(root, "sub-.+")):
        visits = {None: person} | {visit.name: visit for visit in _entries(person, "ses-.+")}
        people[person.name] = {
            session: _entries(folder / "anat", pattern) for session, folder in visits.items()
        }
    return people


def candidates(
    sessions: dict[str | None, list[Path]], wanted: Filter
) -> dict[str | None, list[Path]]:
    """The chosen images of each of a person's sessions.

    A session is left out if it has no image, or if a `ses` filter drops it. A person with no
    session left has one entry, with no image.
    """
    of_session = {key: value for key, value in wanted.items() if key == "ses"}
    found = {
        session: chosen(images, wanted)
        for session, everything in sessions.items()
        if (images := _filtered(everything, of_session))
    }
    return found or {None: []}


def filter_faults(wanted: Filter, images: list[Path]) -> Iterator[str]:
    """A sentence for each entity or value of the filter that no image has."""
    used = defaultdict(set)
    for image in images if wanted else ():
        for key, value in entities(image).items():
            used[key].add(value)
    for key, value in wanted.items():
        without = value.casefold() in WITHOUT
        if key not in used and not (without and key in ENTITIES + ENTITIES_OF_DERIVATIVES):
            hint = suggestion(key, sorted(used.keys() - {"sub"}))
            yield f"No image's name has the entity of bids_filter.{key}. {hint}"
        elif not without and not any(_is(found, key, value) for found in used[key]):
            yield (
                f"No image's name has the value '{value}' of bids_filter.{key}. "
                f"{suggestion(value, sorted(used[key]))} For the images without {key}, write none."
            )


def last_run(images: list[Path]) -> Path | None:
    """The image with the highest run number, since a scan is repeated when it is bad.

    None if the names differ in more than the run.
    """
    if len({re.sub(r"_run-\d+", "", image.name) for image in images}) > 1:
        return None
    return max(images, key=lambda image: natural_order(entities(image).get("run", "0")))


def precomputed(t1w: Path) -> dict[str, Path]:
    """The brain mask and the tissues that lie beside a preprocessed image, by their roles."""
    scan, preprocessed, _ = t1w.name.partition("desc-preproc_T1w.")
    return {
        role: found[0]
        for role, ending in (PRECOMPUTED.items() if preprocessed else ())
        if (found := _entries(t1w.parent, re.escape(scan + ending) + EXTENSIONS))
    }


def folder_of_tables(root: Path) -> Path:
    """Derivatives seldom have a participants.tsv. The raw data set that holds them has."""
    parent = Path(os.path.normpath(root)).parent
    folders = [root, parent.parent] if parent.name == "derivatives" else []
    return next((f for f in folders if os.path.lexists(f / "participants.tsv")), root)
