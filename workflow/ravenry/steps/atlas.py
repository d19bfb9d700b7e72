"""The atlas step: the regions on the template's grid, their names, and both as NIfTI files."""

import numpy as np
import pandas as pd

from ravenry.imaging.io import write_image
from ravenry.imaging.template import Atlas, Template, load_template, save_atlas
from ravenry.imaging.template_building import build_atlas
from ravenry.outputs.files import write_json, write_table
from ravenry.outputs.jobs import TemplateJob
from ravenry.outputs.layout import Layout, sidecar
from ravenry.outputs.provenance import in_template_space

# Integers compress well. They stand for multiples of these.
STEPS = {"t1": 1e-3, "gm": 1 / 255, "wm": 1 / 255, "csf": 1 / 255}


def run(job: TemplateJob) -> None:
    template = load_template(job.layout.template)
    atlas = build_atlas(template, job.settings["template"])
    save_atlas(atlas, job.layout.template)
    names = pd.DataFrame({"index": atlas.names.keys(), "name": atlas.names.values()})
    write_table(job.layout.atlas_names, names)
    _write_images(template, atlas, job.layout)


def _write_images(template: Template, atlas: Atlas, layout: Layout) -> None:
    paths = layout.template_images
    write_image(paths["mask"], template.mask)
    write_image(paths["atlas"], atlas.labels)
    for layer, step in STEPS.items():
        volume = getattr(template, layer)
        stored = np.rint(volume.data / step).clip(0, np.iinfo(np.int16).max).astype(np.int16)
        write_image(paths[layer], volume.with_data(stored), step=step)
    brain = {"SkullStripped": True, "Description": "The template, with white matter at 1"}
    for layer, path in paths.items():
        write_json(sidecar(path), in_template_space(layout) | (brain if layer == "t1" else {}))
