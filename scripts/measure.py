"""Compute one scan's RAVENS maps, volumes and QC figures."""

from ravenry.steps import measure as measure_stage
from ravenry.pipeline.scan_job import run_stage

run_stage("measure", measure_stage.run)
