"""The template: a brain, its tissue priors and an atlas, on one grid."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ravenry.cohort.files import read_json, replacing, write_json
from ravenry.imaging.volume import Grid, Volume

LAYERS = ("t1", "gm", "wm", "csf", "nuclei", "depth", "mask", "atlas")


@dataclass(frozen=True, eq=False)
class Template:
    """All layers share an RAS grid of 1 mm.

    `t1` is 1 in white matter and 0 outside `mask`. `gm`, `wm` and `csf` sum to 1 inside it.
    `nuclei` is the part of `gm` that looks almost like white matter: thalamus, putamen, pallidum.
    `depth` is the distance in mm from the edge of `mask`, negative outside.
    """

    t1: Volume
    gm: Volume
    wm: Volume
    csf: Volume
    nuclei: Volume
    depth: Volume
    mask: Volume
    atlas: Volume
    names: dict[int, str]
    digest: str

    @property
    def grid(self) -> Grid:
        return self.t1.grid


def save_template(template: Template, folder: Path) -> None:
    for layer in LAYERS:
        with replacing(folder / f"{layer}.npy") as partial:
            np.save(partial, getattr(template, layer).data)
    description = {
        "affine": template.grid.affine.tolist(),
        "names": template.names,
        "digest": template.digest,
    }
    write_json(folder / "template.json", description)


def load_template(folder: Path) -> Template:
    """Map a saved template into memory; only the layers that are used are read."""
    description = read_json(folder / "template.json")
    affine = np.array(description["affine"])
    layers = {
        layer: Volume(np.asarray(np.load(folder / f"{layer}.npy", mmap_mode="c")), affine)
        for layer in LAYERS
    }
    names = {int(label): name for label, name in description["names"].items()}
    return Template(**layers, names=names, digest=description["digest"])
