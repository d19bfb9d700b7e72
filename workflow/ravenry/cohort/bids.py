"""Finding the scans in a BIDS folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ravenry.cohort.identity import natural_order

SUFFIXES = {"t1w": "T1w", "segmentation": "dseg|mask"}


def _entries(folder: Path, pattern: str) -> list[Path]:
    """The folder's entries whose names match, with the broken links that a glob would hide."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208
    return [folder / name for name in sorted(names) if re.fullmatch(pattern, name)]


def _entities(path: Path) -> dict[str, str]:
    """The key-value pairs in a BIDS file name, such as {'sub': '01', 'run': '2'}."""
    return dict(re.findall(r"([a-zA-Z]+)-([^_.]+)", path.name))


def _same(first: str, second: str) -> bool:
    return first.casefold().lstrip("0") == second.casefold().lstrip("0")


def _filtered(images: list[Path], wanted: dict[str, str]) -> list[Path]:
    """Those with the wanted entities or, failing that, those whose names do not mention them."""
    for key, value in ({"part": "mag"} | wanted).items():
        named = {image: found for image in images if (found := _entities(image).get(key))}
        label = value.removeprefix(f"{key}-")
        matching = [image for image, found in named.items() if _same(found, label)]
        images = matching or [image for image in images if image not in named]
    return images


def candidates(
    root: Path, role: str, wanted: dict[str, str]
) -> Iterator[tuple[str, str | None, list[Path]]]:
    """Each (person, session, images) of a BIDS folder, for the images that pass `wanted`.

    `role` is a key of SUFFIXES, and `wanted` maps entities to their values. A session is left out
    if it has no such image, or if a `ses` filter drops it. A person with no session left comes
    once, with no image.
    """
    pattern = rf"sub-.*_({SUFFIXES[role]})\.(nii|nii\.gz|mgz)"
    sessions = {key: value for key, value in wanted.items() if key == "ses"}
    for person in filter(Path.is_dir, _entries(root, "sub-.+")):
        visits = {None: person} | {visit.name: visit for visit in _entries(person, "ses-.+")}
        found = {
            session: _filtered(images, wanted)
            for session, folder in visits.items()
            if (images := _filtered(_entries(folder / "anat", pattern), sessions))
        }
        for session, images in (found or {None: []}).items():
            yield person.name, session, images


def entities_in(images: list[Path]) -> set[str]:
    return {key for image in images for key in _entities(image)}


def last_run(images: list[Path]) -> Path | None:
    """The image with the highest run number, since a scan is repeated when it is bad.

    None if the names differ in more than the run.
    """
    if len({re.sub(r"_run-\d+", "", image.name) for image in images}) > 1:
        return None
    return max(images, key=lambda image: natural_order(_entities(image).get("run", "0")))
