"""What can be told of an image's files without a library for images."""

import gzip
import os
import re
from pathlib import Path

PAIR = re.compile(r"(.+)\.(hdr|img)(\.gz)?", re.IGNORECASE)
NIFTI_MAGIC = {344: b"ni1\0", 4: b"ni2\0"}  # by its place in the header of a pair


def image_files(path: Path) -> list[Path]:
    """The files that hold an image: itself, or a pair's .hdr and .img and any .mat of SPM's."""
    if not (match := PAIR.fullmatch(path.name)):
        return [path]
    stem, given, zipped = match.groups("")
    header, voxels, matrix = (
        path.with_name(f"{stem}.{ending.upper() if given.isupper() else ending}{zipped}")
        for ending in ("hdr", "img", "mat")
    )
    return [header, voxels, *([matrix] if os.path.lexists(matrix) else [])]


def is_analyze(path: Path) -> bool:
    """Whether this is a pair in the Analyze format, rather than a pair in NIfTI's."""
    header, *others = image_files(path)
    if not others:
        return False
    try:
        with (gzip.open if header.suffix.lower() == ".gz" else open)(header, "rb") as file:
            start = file.read(348)
    except OSError, EOFError:  # the scan's job explains this
        return False
    return not any(start.startswith(magic, place) for place, magic in NIFTI_MAGIC.items())


def identity(path: Path) -> str:
    """A name that all paths to one image share.

    git-annex, and so DataLad, links files of equal content to one object. They are still two files.
    """
    path = image_files(path)[0]
    target = os.path.realpath(path)
    return f"{os.path.realpath(path.parent)}/{path.name}" if "/annex/objects/" in target else target
