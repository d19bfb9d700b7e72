"""The template, a brain with its tissue priors, and the atlas that names its regions."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ravenry.imaging.volume import Grid, Volume
from ravenry.outputs.files import read_json, replacing, write_json
from ravenry.outputs.layout import TEMPLATE_LAYERS

VENTRICLE = re.compile("ventricle", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Template:
    """All layers share an RAS grid of 1 mm.

    `t1` is 1 in white matter and 0 outside `mask`. `gm`, `wm` and `csf` sum to 1 inside it.
    `nuclei` is the part of `gm` that looks almost like white matter: thalamus, putamen, pallidum.
    `caudate` and `hippocampus` are each voxel's share in those. `interior` is 1 in the white matter
    and ventricles where no one has grey matter, and `meninges` where dura or a sinus may lie.
    `depth` is the distance in mm from the edge of `mask`, negative outside.

    `image_corners` (3, 8) are those of the file that `t1` came from, which has a wider margin.
    """

    t1: Volume
    gm: Volume
    wm: Volume
    csf: Volume
    nuclei: Volume
    caudate: Volume
    hippocampus: Volume
    interior: Volume
    meninges: Volume
    depth: Volume
    mask: Volume
    image_corners: np.ndarray = field(kw_only=True)

    @property
    def grid(self) -> Grid:
        return self.t1.grid


@dataclass(frozen=True, eq=False)
class Atlas:
    """Labels on the template's grid, and the name of each label that occurs."""

    labels: Volume
    names: dict[int, str]

    def inside(self, pattern: re.Pattern) -> np.ndarray:
        """The voxels of the regions whose names match."""
        wanted = [label for label, name in self.names.items() if pattern.search(name)]
        return np.isin(self.labels.data, wanted)


def _save(path: Path, volume: Volume) -> None:
    with replacing(path) as partial:
        np.save(partial, volume.data)


def _mapped(path: Path, affine: list[list[float]]) -> Volume:
    """The file is mapped into memory, so a layer that is not used is never read."""
    return Volume(np.asarray(np.load(path, mmap_mode="c")), np.array(affine))


def save_template(template: Template, folder: Path) -> None:
    for layer in TEMPLATE_LAYERS:
        _save(folder / f"{layer}.npy", getattr(template, layer))
    write_json(
        folder / "template.json",
        {"affine": template.grid.affine.tolist(), "image_corners": template.image_corners.tolist()},
    )


def load_template(folder: Path) -> Template:
    description = read_json(folder / "template.json")
    return Template(
        *(_mapped(folder / f"{layer}.npy", description["affine"]) for layer in TEMPLATE_LAYERS),
        image_corners=np.array(description["image_corners"]),
    )


def save_atlas(atlas: Atlas, folder: Path) -> None:
    _save(folder / "atlas.npy", atlas.labels)
    write_json(
        folder / "atlas.json", {"affine": atlas.labels.affine.tolist(), "names": atlas.names}
    )


def load_atlas(folder: Path) -> Atlas:
    description = read_json(folder / "atlas.json")
    names = {int(label): name for label, name in description["names"].items()}
    return Atlas(_mapped(folder / "atlas.npy", description["affine"]), names)
