"""Build the template."""

from ravenry.imaging import template_building as template_stage
from ravenry.pipeline.cohort_job import run_template

run_template(template_stage.run)
