"""The template step: the brain and its tissue priors, on the grid that every scan is warped to."""

from ravenry.imaging.template import save_template
from ravenry.imaging.template_building import build_template
from ravenry.outputs.jobs import TemplateJob


def run(job: TemplateJob) -> None:
    save_template(build_template(job.settings["template"]), job.layout.template)
