"""Classify or regress one target, and test it."""

from ravenry.steps import prediction as target_stage
from ravenry.pipeline.cohort_job import run_target

run_target(target_stage.run)
