"""The atlas step: the regions on the template's grid, and the table of their names."""

import pandas as pd

from ravenry.imaging.template import load_template, save_atlas
from ravenry.imaging.template_building import build_atlas
from ravenry.outputs.files import write_table
from ravenry.outputs.jobs import TemplateJob


def run(job: TemplateJob) -> None:
    atlas = build_atlas(load_template(job.layout.template), job.settings["template"])
    save_atlas(atlas, job.layout.template)
    names = pd.DataFrame({"index": atlas.names.keys(), "name": atlas.names.values()})
    write_table(job.layout.atlas_names, names)
